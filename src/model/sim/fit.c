#include "model/sim/fit.h"

#include "base/time.h"
#include "model/sim/engine.h"
#include "model/sim/excerpt.h"

/* Parts of the recorded time. */
#define ALLOWED_MISS 0.01
#define NOTABLE_STALLS 0.02

/* Kinds, GPUs and flags that give an op with the same name and shape another demand. */
static uint64_t demand_variant(const struct trace *trace, const struct op *op)
{
    return (uint64_t)op_gpu(trace, op) << 32 | (uint64_t)op->kind << 16 |
           (uint64_t)copy_is_captured(trace, op) << 9 | (uint64_t)(op->collective != NONE) << 8 |
           (op->flags & (OP_MIGRATION | OP_STAND_IN));
}

static void demands_find(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    struct map known = {0};

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint64_t high = (uint64_t)op->name << 32 | op->shape, low = demand_variant(trace, op);
        uint32_t demand = map_get(&known, high, low);

        if (demand == NONE) {
            demand = fit->demands.count;
            array_push(&fit->demands, demand_of(trace, op, &model->gpus[op_gpu(trace, op)]));
            map_put(&known, high, low, demand);
        }
        fit->ops[i].demand = demand;
    }
    map_free(&known);
}

/* A stream may move between hardware queues. It counts as on the one that a majority vote finds. */
static void channels_find(struct model *model)
{
    const struct trace *trace = model->trace;
    uint16_t *channels = model->fit->channels;
    uint32_t *votes = zeroed_new(trace->streams.count, sizeof *votes);

    for (uint32_t i = 0; i < trace->streams.count; i++)
        channels[i] = NO_CHANNEL;
    array_each (op, &trace->ops) {
        if (op->kind != OP_KERNEL || op->node != NONE || op->channel == NO_CHANNEL)
            continue;
        if (!votes[op->stream])
            channels[op->stream] = op->channel;
        if (channels[op->stream] == op->channel)
            votes[op->stream]++;
        else
            votes[op->stream]--;
    }
    free(votes);
}

static void guesses_report(const struct model *model, int64_t span_ns, struct warnings *warnings)
{
    const struct trace *trace = model->trace;
    uint32_t shapeless = 0;

    array_each (op, &trace->ops)
        if ((op->kind == OP_KERNEL || op->kind == OP_GRAPH) &&
            !trace->shapes.items[op->shape].grid[0])
            shapeless += step_weight(trace, op->step);
    if (shapeless)
        warnings_note(
            warnings,
            "%u of the kernels and graphs have no launch shape: each is taken to need the "
            "whole GPU, which it shares evenly with others",
            shapeless);
    if ((double)model->fit->stalls_ns > NOTABLE_STALLS * (double)span_ns)
        warnings_add(warnings,
                     "the GPU waited %s in all for something that the trace does not show, such as "
                     "another program; no prediction shortens that time",
                     duration_show(model->fit->stalls_ns).text);
    if (model->fit->dropped.time_slicing)
        warnings_add(warnings,
                     "the recorded processes did not take turns on the GPU as the model does: a "
                     "simulation runs them side by side, and keeps the waits that were recorded");
    if (model->fit->dropped.barriers)
        warnings_add(
            warnings,
            "the waits in the trace and its collectives form a cycle, so some were matched "
            "wrongly; no delay passes through the collectives");
}

/* The part by which the longer of two times exceeds the other; 0 if either is missing. */
static double relative_error(int64_t a_ns, int64_t b_ns)
{
    return a_ns > 0 && b_ns > 0 ? (double)MAX(a_ns, b_ns) / (double)MIN(a_ns, b_ns) - 1 : 0;
}

/* Simulates the unchanged graph, to learn each op's concurrency as the engine counts it, and how
 * far the model misses the RECORDED run. A long set-up would hide an error in the steps from the
 * span. */
static int baseline_fit(struct model *model, const struct summary *recorded, struct error *err)
{
    const struct graph *graph = model->graph;
    uint16_t *concurrency = zeroed_new(graph->tasks.count, sizeof *concurrency);
    struct run *run = engine_run(model, graph, &ASSUMPTIONS_BEST,
                                 (struct engine_outputs){.concurrency = concurrency}, err);
    struct summary simulated = {0};
    int rc = run ? summary_of_run(&simulated, run, graph, NULL, err) : -1;

    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        struct op_fit *op = &model->fit->ops[graph->tasks.items[i].op];

        op->concurrency = MAX(concurrency[i], !!(op->flags & FIT_CROWDED));
    }
    model->fit_error = fmax(relative_error(simulated.span_ns, recorded->span_ns),
                            relative_error(simulated.step_ns, recorded->step_ns));
    run_free(run);
    free(concurrency);
    return rc;
}

/* Replaces MODEL's fit with one that lacks the DROPPED rules. */
static int fit_attempt(struct model *model, struct dropped_rules dropped,
                       const struct summary *recorded, struct warnings *warnings, struct error *err)
{
    const struct trace *trace = model->trace;

    fit_free(model->fit);

    struct fit *fit = model->fit = zeroed_new(1, sizeof *fit);

    fit->dropped = dropped;
    fit->ops = zeroed_new(trace->ops.count, sizeof *fit->ops);
    fit->gpus = zeroed_new(trace->devices.count, sizeof *fit->gpus);
    fit->channels = zeroed_new(trace->streams.count, sizeof *fit->channels);
    fit->unshared_queues = zeroed_new(trace->devices.count, sizeof *fit->unshared_queues);
    demands_find(model);
    channels_find(model);
    durations_fit(model, warnings);
    latencies_fit(model);
    return baseline_fit(model, recorded, err);
}

static bool processes_share_gpu(const struct trace *trace)
{
    array_each (device, &trace->devices)
        for (const struct device *other = trace->devices.items; other < device; other++)
            if (other->gpu == device->gpu && other->process != device->process)
                return true;
    return false;
}

/* Where the model cannot follow the recording, one of its rules did not hold there. */
int fit_build(struct model *model, struct warnings *warnings, struct error *err)
{
    struct dropped_rules dropped = {0};
    struct summary recorded;

    summary_of_trace(&recorded, model->trace, NULL);

    int rc = fit_attempt(model, dropped, &recorded, warnings, err);

    if (rc && err->kind == ERROR_DEADLOCK) {
        *err = (struct error){0}; /* the recorded program had none */
        dropped.barriers = true;
        rc = fit_attempt(model, dropped, &recorded, warnings, err);
    }
    if (!rc && model->fit_error > ALLOWED_MISS && processes_share_gpu(model->trace)) {
        struct dropped_rules as_under_mps = {.time_slicing = true, .barriers = dropped.barriers};
        double time_sliced_error = model->fit_error;

        rc = fit_attempt(model, as_under_mps, &recorded, warnings, err);
        if (!rc && model->fit_error >= time_sliced_error)
            rc = fit_attempt(model, dropped, &recorded, warnings, err);
    }
    if (rc)
        return -1;
    model->fit_error += model->trace->excerpt.whole ? EXCERPT_MARGIN : 0;
    guesses_report(model, recorded.span_ns, warnings);
    return 0;
}

void fit_free(struct fit *fit)
{
    if (!fit)
        return;
    array_free(&fit->demands);
    free(fit->ops);
    free(fit->gpus);
    free(fit->channels);
    free(fit->unshared_queues);
    free(fit->removed_ns);
    free(fit);
}
