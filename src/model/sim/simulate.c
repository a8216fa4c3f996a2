#include "model/sim/simulate.h"

#include <string.h>

#include "model/sim/engine.h"
#include "model/sim/fit.h"

/* Shared hosts were seen to run code this many times as slowly for seconds at a time, and a
 * recording does not show whether it was made then. */
#define NOISY_NEIGHBOUR_SLOWDOWN 1.45

static const struct assumptions quick = {
    .interference = 1,
    .host = 0.9,
    .added_work = 0.6,
    .guessed = 0.6,
    .copies = 0.87,
    .pinned = 0.75,      /* hosts with the same GPU move from 40 to 55 GB/s */
    .gil_handover = 0.4, /* a thread wakes far sooner outside a virtual machine */
    .shared_link = 1,
    .slowdown_side = -1,
    .gil_unused = true,
};

static const struct assumptions slow = {
    .interference = 1,
    .host = 1.1,
    .added_work = 2, /* a program may fork and join for each piece, and with new events */
    .guessed = 1.4,
    .copies = 1.12,
    .pinned = 1.4,
    .stalls = 1,
    .locks = 1.4,
    .gil_handover = 1.4,
    .shared_link = 2, /* two GPUs often hang on one PCIe switch */
    .process_slowdown = 1.5,
    .worker_slowdown = 1, /* two hyperthreads of one core */
    .slowdown_side = 1,
    .miss_costs = {1,
                   1}, /* a load from memory takes about twice as long as one from the L2 cache */
    .stalls_persist = true,
};

/* The variant that assumes the same as VARIANT about all that the recorded program does too. */
static enum bound_variant like_variant(enum bound_variant variant)
{
    return variant == VARIANT_QUICK_HOST  ? VARIANT_QUICK
           : variant == VARIANT_SLOW_HOST ? VARIANT_SLOW
                                          : variant;
}

/* Whether GRAPH has streams, workers, calls or copies whose costs the trace does not show. */
static bool adds_costs(const struct model *model, const struct graph *graph)
{
    array_each (command, &graph->commands)
        if (command->flags & COMMAND_ADDED && command->kind != COMMAND_LAUNCH)
            return true;
    array_each (task, &graph->tasks)
        if (task->flags & TASK_PINNED)
            return true;
    return graph->streams.count > model->graph->streams.count;
}

static struct assumptions variant_assumptions(const struct model *model, enum bound_variant variant,
                                              unsigned known)
{
    struct assumptions assumed = ASSUMPTIONS_BEST;
    double overhead_error = model->fit->overhead_guessed ? 0.25 : 0.15;

    if (variant == VARIANT_MILD || variant == VARIANT_HARSH) {
        assumed.interference = variant == VARIANT_MILD ? 0.3 : 1.6;
        if (!(known & KNOWN_GPU_COSTS))
            assumed.duplex_slowdown = variant == VARIANT_MILD ? 1 : 2;
    }
    if (variant >= VARIANT_QUICK) {
        const struct assumptions *recorded =
            like_variant(variant) == VARIANT_QUICK ? &quick : &slow;

        assumed = variant == VARIANT_QUICK || variant == VARIANT_SLOW_HOST ? quick : slow;
        assumed.overhead = recorded == &quick ? 1 + overhead_error : 1 - overhead_error;
        assumed.host = recorded->host;
        /* Where the profiler's cost is a guess, its own range is about as wide already. */
        if (model->overhead_ns && !model->fit->overhead_guessed)
            assumed.host =
                recorded == &quick ? 1 / NOISY_NEIGHBOUR_SLOWDOWN : NOISY_NEIGHBOUR_SLOWDOWN;
        assumed.copies = recorded->copies;
        assumed.stalls = recorded->stalls;
        assumed.stalls_persist = recorded->stalls_persist;
    }
    if (known & KNOWN_INTERFERENCE)
        memcpy(assumed.miss_costs, ASSUMPTIONS_BEST.miss_costs, sizeof assumed.miss_costs);
    if (known & KNOWN_GPU_COSTS)
        assumed.guessed = assumed.pinned = assumed.copies = assumed.shared_link = 1;
    if (known & KNOWN_HOST_SPEED)
        assumed.host = 1;
    return assumed;
}

struct run *simulate_graph(const struct model *model, const struct graph *graph, struct error *err)
{
    return engine_run(model, graph, &ASSUMPTIONS_BEST, (struct engine_outputs){0}, err);
}

int simulate_summary(struct summary *summary, const struct model *model, const struct graph *graph,
                     struct error *err)
{
    struct run *run = simulate_graph(model, graph, err);
    int rc = run ? summary_of_run(summary, run, graph, NULL, err) : -1;

    run_free(run);
    return rc;
}

int simulate_task_timings(const struct model *model, const struct graph *graph,
                          struct task_timing *timings, struct error *err)
{
    struct run *run = engine_run(model, graph, &ASSUMPTIONS_BEST,
                                 (struct engine_outputs){.timings = timings}, err);
    int rc = run ? 0 : -1;

    run_free(run);
    return rc;
}

int simulate_variants(struct variant_runs *runs, const struct model *model,
                      const struct graph *graph, unsigned known, struct trace **trace,
                      struct error *err)
{
    struct assumptions_used used = {0};
    bool crossed = adds_costs(model, graph);

    for (enum bound_variant variant = VARIANT_BEST; variant < VARIANTS; variant++) {
        bool best = variant == VARIANT_BEST;
        struct assumptions assumed = variant_assumptions(model, variant, known);

        if ((variant == VARIANT_MILD || variant == VARIANT_HARSH) &&
            (!used.interference || known & KNOWN_INTERFERENCE)) {
            runs->summaries[variant] = runs->summaries[VARIANT_BEST];
            continue;
        }
        if (like_variant(variant) != variant && !crossed) {
            runs->summaries[variant] = runs->summaries[like_variant(variant)];
            continue;
        }

        struct run *run = engine_run(model, graph, &assumed,
                                     (struct engine_outputs){.used = best ? &used : NULL}, err);
        int rc = run ? summary_of_run(&runs->summaries[variant], run, graph, NULL, err) : -1;

        if (!rc && best && trace && !(*trace = run_to_trace(run, graph, "simulate", err)))
            rc = -1;
        run_free(run);
        if (rc)
            return -1;
    }
    runs->adds_gpus = used.added_gpus;
    runs->contended = used.interference || used.time_slicing;
    return 0;
}
