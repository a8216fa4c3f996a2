#include "model/sim/fit.h"

#include "base/number.h"
#include "base/time.h"
#include "model/sim/engine.h"

/* Parts of the recorded span. */
#define ALLOWED_LAG 0.003
#define NOTABLE_STALLS 0.02

/* A part of the ops' durations. */
#define ALLOWED_STRAIN 0.05

enum {
    ADMISSIONS = 4
};

/* Kinds, cards and flags that give an op with the same name and shape another demand. */
static uint64_t circumstances(const struct trace *trace, const struct op *op)
{
    return (uint64_t)op_gpu(trace, op) << 32 | (uint64_t)op->kind << 16 |
           (uint64_t)copy_is_captured(trace, op) << 9 | (uint64_t)(op->collective != NONE) << 8 |
           (op->flags & (OP_MIGRATION | OP_STAND_IN));
}

static int demands_find(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    struct map known = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint64_t high = (uint64_t)op->name << 32 | op->shape, low = circumstances(trace, op);
        uint32_t demand = map_get(&known, high, low);

        if (demand == NONE) {
            demand = fit->demands.count;
            rc = array_push(&fit->demands, demand_of(trace, op, &model->gpus[op_gpu(trace, op)])) ||
                 map_put(&known, high, low, demand);
        }
        fit->ops[i].demand = demand;
    }
    map_free(&known);
    return rc ? -1 : 0;
}

/* A stream may move between hardware queues. It counts as on the one that a majority vote finds. */
static int channels_find(struct model *model)
{
    const struct trace *trace = model->trace;
    uint16_t *channels = model->fit->channels;
    uint32_t *votes = zeroed_new(trace->streams.count, sizeof *votes);

    if (!votes)
        return -1;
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
    return 0;
}

static struct interval recorded_span(const struct trace *trace)
{
    struct interval span = {trace->ops.items[0].start_ns, trace->ops.items[0].end_ns};

    array_each (op, &trace->ops)
        span.end_ns = MAX(span.end_ns, op->end_ns);
    return span;
}

static void guesses_report(const struct model *model, int64_t span_ns, struct warnings *warnings)
{
    const struct trace *trace = model->trace;
    uint32_t shapeless = 0;

    array_each (op, &trace->ops)
        shapeless += (op->kind == OP_KERNEL || op->kind == OP_GRAPH) &&
                     !trace->shapes.items[op->shape].grid[0];
    if (shapeless)
        warnings_add(warnings,
                     "%u of the kernels and graphs have no launch shape: each is taken to need the "
                     "whole GPU, which it shares evenly with others",
                     shapeless);
    if ((double)model->fit->stalls_ns > NOTABLE_STALLS * (double)span_ns)
        warnings_add(warnings,
                     "ops waited %s in all for nothing that the trace shows (a wait that it lacks, "
                     "or another program); the model keeps these waits",
                     duration_show(model->fit->stalls_ns).text);
    if (model->fit->waived.turns)
        warnings_add(warnings,
                     "the recorded processes did not take turns on the GPU as the model does: a "
                     "simulation runs them side by side, and keeps the waits that were recorded");
    if (model->fit->waived.meetings)
        warnings_add(
            warnings,
            "the waits in the trace and its collectives form a cycle, so some were matched "
            "wrongly; no delay passes through the collectives");
}

/* Replaces MODEL's fit. Sets END_NS as engine_calibrate() does. */
static int fit_attempt(struct model *model, struct waivers waived, int64_t *end_ns,
                       struct warnings *warnings, struct error *err)
{
    const struct trace *trace = model->trace;

    fit_free(model->fit);

    struct fit *fit = model->fit = zeroed_new(1, sizeof *fit);

    if (!fit)
        return error_memory(err);
    fit->waived = waived;
    fit->ops = zeroed_new(trace->ops.count, sizeof *fit->ops);
    fit->gpus = zeroed_new(trace->devices.count, sizeof *fit->gpus);
    fit->channels = zeroed_new(trace->streams.count, sizeof *fit->channels);
    fit->unshared_queues = zeroed_new(trace->devices.count, sizeof *fit->unshared_queues);
    if (!fit->ops || !fit->gpus || !fit->channels || !fit->unshared_queues || demands_find(model) ||
        channels_find(model) || alone_estimate(model, warnings) || latencies_fit(model))
        return error_memory(err);
    return engine_calibrate(model, end_ns, err);
}

static bool cards_are_shared(const struct trace *trace)
{
    array_each (device, &trace->devices)
        for (const struct device *other = trace->devices.items; other < device; other++)
            if (other->gpu == device->gpu && other->process != device->process)
                return true;
    return false;
}

/* Whether it took large corrections to keep up with the recording. */
static bool is_strained(const struct model *model)
{
    double corrections_ns = 0, durations_ns = 0;

    array_each (task, &model->graph->tasks) {
        corrections_ns += fabsf(model->fit->ops[task->op].correction.extra_ns);
        durations_ns += (double)task->duration_ns;
    }
    return corrections_ns > ALLOWED_STRAIN * durations_ns;
}

/* Lets the ops that have TRAIT run without room. Returns whether there were any. */
static bool starved_admit(struct model *model, uint8_t trait)
{
    bool any = false;

    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        if (model->fit->ops[i].flags & trait) {
            model->fit->ops[i].flags |= TRAIT_OVERTAKES;
            any = true;
        }
    }
    return any;
}

/* Where the model cannot keep up with the recording, one of its limits did not hold there. */
int fit_build(struct model *model, struct warnings *warnings, struct error *err)
{
    struct interval span = recorded_span(model->trace);
    int64_t span_ns = span.end_ns - span.start_ns, end_ns;
    int64_t allowed_ns = span.end_ns + (int64_t)(ALLOWED_LAG * (double)span_ns);
    struct waivers waived = {0};
    int rc = fit_attempt(model, waived, &end_ns, warnings, err);

    if (rc && err->status == STATUS_INPUT && model->trace->collectives.count) {
        *err = (struct error){0}; /* a deadlock, which the recorded program did not have */
        waived.meetings = true;
        rc = fit_attempt(model, waived, &end_ns, warnings, err);
    }
    if (!rc && cards_are_shared(model->trace) && (end_ns > allowed_ns || is_strained(model))) {
        waived.turns = true;
        rc = fit_attempt(model, waived, &end_ns, warnings, err);
    }
    for (int i = 0; !rc && i < ADMISSIONS; i++) {
        if (!starved_admit(model, end_ns > allowed_ns ? TRAIT_STARVED : TRAIT_ERASED))
            break;
        rc = engine_calibrate(model, &end_ns, err);
    }
    if (!rc)
        guesses_report(model, span_ns, warnings);
    return rc;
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
