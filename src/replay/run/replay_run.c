#include "replay/run/replay_run.h"

#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "gpu/phase.h"
#include "replay/machine.h"
#include "replay/run/settle.h"
#include "replay/run/turns.h"

enum round_request {
    REQUEST_PREPARE,
    REQUEST_REWIND,
    REQUEST_PLAY,
    REQUEST_COLLECT,
    REQUEST_INSPECT,
};

/* A child's own copy. */
struct part {
    const struct replay_run *run;
    uint32_t process;
    struct executor *executor;
};

struct measuring {
    struct gpu_costs *costs;
    const struct trace *trace;
};

static int costs_serve(void *context, uint8_t request, struct error *err)
{
    const struct measuring *measuring = context;

    (void)request;
    return gpu_costs_measure(measuring->costs, measuring->trace, err);
}

/* Starting CUDA takes about a second, and a verification is followed by a replay of its trace. */
struct gpu_costs *gpu_costs_new(const struct trace *trace, struct error *err)
{
    static struct measuring latest;
    size_t size = gpu_costs_size(trace);

    if (latest.trace != trace) {
        phase_enter("measuring the GPU");
        shared_free(latest.costs);
        latest = (struct measuring){shared_new(size), trace};
        if (child_run(costs_serve, &latest, "measuring the GPU", err)) {
            latest.trace = NULL;
            return NULL;
        }
    }
    return memcpy(zeroed_new(1, size), latest.costs, size);
}

static int request_serve(void *context, uint8_t request, struct error *err)
{
    struct part *part = context;

    switch (request) {
    case REQUEST_PREPARE:
        return machine_prepare(&part->executor, part->run->plan, part->run->shm, part->process,
                               part->run->state, err);
    case REQUEST_REWIND:
        return machine_rewind(part->executor, err);
    case REQUEST_INSPECT:
        return machine_inspect(part->executor, err);
    case REQUEST_PLAY:
        return machine_play(part->executor, err);
    default:
        return machine_collect(part->executor, err);
    }
}

static int gpus_check(const struct plan *plan, struct error *err)
{
    const struct graph *graph = plan->graph;
    const char *remedy = "simulate it";

    if (plan->gpu_count <= plan->costs->gpus)
        return 0;
    if (graph->devices.count > graph->trace->devices.count)
        remedy = "ask for fewer --devices, or simulate it";
    else if (plan->processes.count > 1)
        remedy = "replay one of its processes with --rank N, or simulate it";
    return error_set(err, STATUS_MISSING, "this replay needs %u GPUs, and this machine has %u: %s",
                     plan->gpu_count, plan->costs->gpus, remedy);
}

/* Whoever reads the trace of a detailed run subtracts a marker's cost from every kernel. */
static void stand_ins_burden(struct replay_run *run, const struct gpu_costs *costs)
{
    for (uint32_t i = 0; i < run->graph->tasks.count; i++)
        if (run->bindings[i].captured_op == NONE && run->graph->tasks.items[i].kind == OP_KERNEL)
            run->timings[i].duration_ns += marker_cost_ns(costs);
}

static int run_crop(struct replay_run *run, const struct model *model, struct error *err)
{
    struct summary whole, part;

    if (simulate_summary(&whole, model, run->graph, err) ||
        graph_crop(run->graph, *run->crop, err) || simulate_summary(&part, model, run->graph, err))
        return -1;
    run->cropped_ns = MAX(whole.span_ns - part.span_ns, 0);
    run->cropped_idle_ns = CLAMP(whole.idle_ns - part.idle_ns, 0, run->cropped_ns);
    return 0;
}

/* Ranks that share a GPU pass work on as their turns come, so the order of turns sets their pace.
 * The driver gives turns in the order in which the contexts were made, so they start one by one. */
static bool starts_in_order(const struct plan *plan)
{
    return plan->arrival_count && plan_shares_gpu(plan);
}

int replay_run_open(struct replay_run *run, const struct model *model, struct graph *graph,
                    const struct gpu_costs *costs, struct error *err)
{
    run->graph = graph;
    if ((run->crop && run_crop(run, model, err)) ||
        !(run->timings = task_timings_new(model, graph, err)))
        return -1;
    run->bindings = bindings_new(graph, run->options);
    if (run->options.detailed)
        stand_ins_burden(run, costs);
    if (!(run->plan = plan_new(graph, run->timings, run->bindings, costs, err)) ||
        gpus_check(run->plan, err))
        return -1;
    if (starts_in_order(run->plan))
        turns_order(&run->plan->processes, model);
    run->shm = replay_shm_new(run->plan);
    return 0;
}

static int children_start(struct replay_run *run, struct error *err)
{
    const index_array *processes = &run->plan->processes;

    run->children = zeroed_new(processes->count, sizeof *run->children);
    for (uint32_t i = 0; i < processes->count; i++) {
        struct part part = {run, processes->items[i], NULL};

        if (child_start(&run->children[i], request_serve, &part, err))
            return -1;
    }
    return 0;
}

bool replay_run_is_real(const struct replay_run *run)
{
    array_each (context, &run->plan->contexts)
        if (context->real)
            return true;
    return false;
}

static int run_ask(const struct replay_run *run, enum round_request request, struct error *err)
{
    return children_ask(run->children, run->plan->processes.count, request, run->plan->patience_ns,
                        "the replay", err);
}

/* A round ends when its work on the GPU has, so that is where a kernel's fault shows. */
static int round_play(struct replay_run *run, struct error *err)
{
    if (replay_run_is_real(run) && run_ask(run, REQUEST_REWIND, err))
        return -1;

    int64_t start_ns = time_now_ns();

    replay_shm_reset(run->shm);
    if (run_ask(run, REQUEST_PLAY, err)) {
        run->faulted = replay_run_is_real(run);
        return -1;
    }
    run->round_ns = time_now_ns() - start_ns;
    if (run->shm->arrivals[0])
        return error_set(err, STATUS_INPUT,
                         "a collective waited in vain for its peers: the ranks deadlock when their "
                         "streams and hardware queues are laid out like this");
    return 0;
}

static int children_prepare(const struct child *children, size_t count, struct error *err)
{
    return children_ask(children, count, REQUEST_PREPARE, 0, "the replay's set-up", err);
}

int replay_runs_start(struct replay_run *runs, size_t count, struct error *err)
{
    ARRAY(struct child) started = {0};
    int rc = 0;

    for (struct replay_run *run = runs; !rc && run < runs + count; run++) {
        if (run->children)
            continue;
        phase_enter("starting CUDA");
        run->round_ns = 0;
        rc = children_start(run, err);
        for (uint32_t i = 0; !rc && i < run->plan->processes.count; i++) {
            if (starts_in_order(run->plan))
                rc = children_prepare(&run->children[i], 1, err);
            else
                array_push(&started, run->children[i]);
        }
    }
    if (!rc)
        rc = children_prepare(started.items, started.count, err);
    array_free(&started);
    for (struct replay_run *run = runs; !rc && run < runs + count; run++) {
        if (run->round_ns)
            continue;
        phase_enter("warming up");
        rc = round_play(run, err);
    }
    return rc;
}

int replay_run_measure(struct replay_run *run, struct error *err)
{
    struct replay_shm *shm = run->shm;
    struct summary summary;
    int64_t lost_ns = 0;

    if (round_play(run, err) || run_ask(run, REQUEST_COLLECT, err))
        return -1;
    run_settle(shm, run->plan);
    if (summary_of_run(&summary, &shm->run, run->graph, &run->intervals, err))
        return -1;
    summary.span_low_ns = summary.span_high_ns = summary.span_ns +=
        run->cropped_ns - shm->restoring_ns;
    summary.idle_ns += run->cropped_idle_ns;
    for (uint32_t i = 0; i < shm->thread_state_count; i++)
        lost_ns = MAX(lost_ns, shm->thread_states[i].lost_ns);
    run->lost_ns += lost_ns;
    run->played_ns += run->round_ns;
    array_push(&run->rounds, summary);
    return 0;
}

int replay_run_inspect(struct replay_run *run, struct error *err)
{
    phase_enter("running the steps under the schedule");
    return round_play(run, err) ? -1 : run_ask(run, REQUEST_INSPECT, err);
}

void replay_runs_stop(struct replay_run *runs, size_t count)
{
    for (struct replay_run *run = runs; run < runs + count; run++) {
        if (run->children)
            children_kill(run->children, run->plan->processes.count);
    }
    for (struct replay_run *run = runs; run < runs + count; run++) {
        if (run->children)
            children_stop(run->children, run->plan->processes.count);
        free(run->children);
        run->children = NULL;
    }
}

void replay_runs_close(struct replay_run *runs, size_t count)
{
    replay_runs_stop(runs, count);
    for (struct replay_run *run = runs; run < runs + count; run++) {
        replay_shm_free(run->shm);
        plan_free(run->plan);
        free(run->bindings);
        free(run->timings);
        graph_free(run->graph);
        array_free(&run->rounds);
        array_free(&run->intervals);
        memset(run, 0, sizeof *run);
    }
}
