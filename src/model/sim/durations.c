/* Fits each op's time alone: how long it would take with the GPU to itself.
 *
 * An op that ran alone took that time. The others were slowed, or waited for room, by an amount
 * that the trace does not give. They are rerun: put through the schedulers from their recorded
 * start to their recorded end, to see how much work the model gets done in that time. Ops of one
 * name and shape then correct each other. They show how far the model overrates or underrates their
 * sensitivity to concurrent ops, and the least disturbed of them count most. */
#include <assert.h>

#include "base/time.h"
#include "model/graph/collectives.h"
#include "model/sim/cache.h"
#include "model/sim/gpus.h"
#include "model/sim/least_times.h"

enum {
    ROUNDS = 2,
    MOST_ENGINES = 8,
    LARGE_COPY_BYTES = 1 << 20,
};

/* Standard deviations, of logarithms. */
#define TIMING_NOISE 0.005    /* of a duration */
#define DRIFT 0.04            /* of the same work's duration, with clocks and caches */
#define MODEL_ERROR 0.4       /* of an estimate, as a part of what it took off the recorded time */
#define SENSITIVITY_PRIOR 0.7 /* of a demand's sensitivity, before its ops are looked at */

/* Steps repeat the same situations, so further ops than these say nothing new. */
#define INDEPENDENT_OPS 30.0

/* The same kernel's slowest time over its quickest, where nothing else slows it. */
#define MOST_SCATTER 1.25

#define LEAST_SENSITIVITY_CHANGE 0.05
#define MOST_SENSITIVITY_CHANGE 2.0

/* An op that the model cannot start in this part of its recorded time was given room in a way that
 * the model does not know, such as a priority that the trace lacks. */
#define STARVED_PART 0.7

struct op_estimate {
    int64_t start_ns, end_ns; /* as recorded, without its overlap with the op before it */
    double alone_ns;          /* so far */
    uint32_t stream;
    uint32_t next; /* on that stream, or NONE; it starts no earlier than this one ends */
};

/* Sums over the ops of a demand. x is an op's interference, and y the logarithm of the estimate. */
struct demand_stats {
    double count, x, y, xx, xy, yy;
    double weight, weighted_y, variance;
};

static double recorded_ns(const struct op_estimate *estimate)
{
    return (double)(estimate->end_ns - estimate->start_ns);
}

/* An op that starts within this time of room coming free was waiting for it. */
static int64_t prompt_ns(const struct op_estimate *estimate)
{
    return MAX(15 * NS_PER_US, (estimate->end_ns - estimate->start_ns) / 10);
}

/* Cuts off the time in which an op overlapped the one before it, and links each stream's ops. */
static void estimates_init(struct op_estimate *estimates, uint32_t *firsts, struct model *model)
{
    uint32_t *lasts = indexes_new(model->graph->streams.count);

    array_each (command, &model->graph->commands) {
        if (command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t i = command_op(model->graph, command);
        uint32_t previous = lasts[command->stream];
        const struct op *op = &model->trace->ops.items[i];
        struct op_estimate *estimate = &estimates[i];

        *estimate =
            (struct op_estimate){op->start_ns, op->end_ns, .stream = command->stream, .next = NONE};
        if (previous == NONE) {
            firsts[estimate->stream] = i;
        } else {
            estimates[previous].next = i;
            estimate->start_ns = MAX(op->start_ns, estimates[previous].end_ns);
            estimate->end_ns = MAX(op->end_ns, estimate->start_ns);
            model->fit->ops[i].overlap_ns = (float)(estimate->start_ns - op->start_ns);
        }
        estimate->alone_ns = recorded_ns(estimate);
        lasts[command->stream] = i;
    }
    free(lasts);
}

/* Marks the ops that overlap or adjoin another stream's on their GPU, and returns whether there are
 * any. The trace's order is that of the recorded starts, so it is those that are compared. */
static bool concurrency_mark(struct model *model, const struct op_estimate *estimates)
{
    const struct trace *trace = model->trace;
    uint32_t *lasting = indexes_new(trace->devices.count); /* the op that ends last, so far */
    bool any = false;

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t *other = &lasting[op_gpu(trace, op)];

        if (*other != NONE && estimates[*other].stream != estimates[i].stream) {
            int64_t after_ns = op->start_ns - estimates[*other].end_ns;
            uint8_t flags = (after_ns < 0 ? FIT_CONCURRENT : 0) |
                            (after_ns < prompt_ns(&estimates[i]) ? FIT_NEAR_OTHERS : 0);

            model->fit->ops[i].flags |= flags;
            model->fit->ops[*other].flags |= flags;
            any |= flags;
        }
        if (*other == NONE || estimates[i].end_ns > estimates[*other].end_ns)
            *other = i;
    }
    free(lasting);
    return any;
}

/* Counts the copies that ran at once in each direction, and notes if both directions did. */
static void engines_count(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    int64_t(*free_ns)[COPY_UNITS][MOST_ENGINES] = zeroed_new(trace->devices.count, sizeof *free_ns);

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t unit = fit->demands.items[fit->ops[i].demand].unit, engine = 0;

        if (unit >= COPY_UNITS)
            continue;

        uint32_t *count = &fit->gpus[op_gpu(trace, op)].engines[unit];
        int64_t *engines_ns = free_ns[op_gpu(trace, op)][unit];
        /* An engine takes the next copy while the last bytes of one are under way. */
        int64_t middle_ns = op->start_ns + (op->end_ns - op->start_ns) / 2;

        while (engine < *count && engine + 1 < MOST_ENGINES && engines_ns[engine] > middle_ns)
            engine++;
        *count = MAX(*count, engine + 1);
        engines_ns[engine] = op->end_ns;
        if (unit != UNIT_PEER && trace->shapes.items[op->shape].bytes >= LARGE_COPY_BYTES &&
            *free_ns[op_gpu(trace, op)][unit == UNIT_UPLOAD ? UNIT_DOWNLOAD : UNIT_UPLOAD] >
                middle_ns)
            fit->gpus[op_gpu(trace, op)].saw_duplex = true;
    }
    free(free_ns);
}

static void copy_rates_find(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    uint32_t(*counts)[COPY_UNITS] = zeroed_new(trace->devices.count, sizeof *counts);

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        const struct shape *shape = &trace->shapes.items[op->shape];
        uint32_t unit = fit->demands.items[fit->ops[i].demand].unit;

        if (unit >= COPY_UNITS || shape->bytes < LARGE_COPY_BYTES || op->end_ns == op->start_ns ||
            shape->flags & SHAPE_PAGEABLE || fit->ops[i].flags & FIT_CONCURRENT ||
            copy_is_captured(trace, op))
            continue;

        double rate = (double)shape->bytes * NS_PER_S / (double)(op->end_ns - op->start_ns);
        double *mean = &fit->gpus[op_gpu(trace, op)].copy_bytes_per_s[unit];

        *mean += (rate - *mean) / ++counts[op_gpu(trace, op)][unit];
    }
    free(counts);
}

struct rerun_stream {
    struct execution execution;
    uint32_t op; /* or NONE once the stream has no more */
};

struct rerun {
    struct op_estimate *estimates;
    struct model *model;
    struct sim_gpus gpus;
    struct rerun_stream *streams;
    struct event_queue timers; /* the GPUs', then the streams' for ends, then theirs for starts */
    uint32_t first_end, first_start;
};

/* Moves STREAM on to the first op from OP on that has to be rerun. */
static void rerun_seek(struct rerun *rerun, uint32_t stream, uint32_t op)
{
    while (op != NONE && !(rerun->model->fit->ops[op].flags & FIT_NEAR_OTHERS))
        op = rerun->estimates[op].next;
    rerun->streams[stream].op = op;
    if (op != NONE)
        event_queue_set(&rerun->timers, rerun->first_start + stream, rerun->estimates[op].start_ns);
}

static void rerun_start(struct rerun *rerun, uint32_t stream)
{
    const struct trace *trace = rerun->model->trace;
    uint32_t op = rerun->streams[stream].op;
    const struct op_estimate *estimate = &rerun->estimates[op];
    struct op_fit *fit = &rerun->model->fit->ops[op];
    struct execution *execution = &rerun->streams[stream].execution;

    execution_init(execution, rerun->model->fit, op, estimate->alone_ns,
                   &trace->streams.items[trace->ops.items[op].stream]);
    execution->end = END_WHEN_WITHDRAWN;

    struct sim_scheduler *scheduler = gpus_scheduler_of(&rerun->gpus, execution);
    bool queued = scheduler->paused;

    if (scheduler->paused) /* the recording shows that its process had the GPU */
        gpus_switch_to(&rerun->gpus, execution->context, estimate->start_ns);
    scheduler_submit(scheduler, execution, estimate->start_ns);
    if (execution->unit <= UNIT_SMS)
        queued |= !execution->started ||
                  estimate->start_ns - scheduler->full_ns[execution->unit] < prompt_ns(estimate);
    fit->flags = queued ? fit->flags | FIT_QUEUED : fit->flags & ~FIT_QUEUED;
    event_queue_set(&rerun->timers, rerun->first_end + stream, estimate->end_ns);
}

static void rerun_end(struct rerun *rerun, uint32_t stream)
{
    struct op_estimate *estimate = &rerun->estimates[rerun->streams[stream].op];
    struct op_fit *fit = &rerun->model->fit->ops[rerun->streams[stream].op];
    struct execution *op = &rerun->streams[stream].execution;
    double done = scheduler_withdraw(gpus_scheduler_of(&rerun->gpus, op), op, estimate->end_ns);

    if (!op->started ||
        (double)(op->start_ns - estimate->start_ns) > STARVED_PART * recorded_ns(estimate)) {
        fit->flags |= FIT_UNRESERVED;
        estimate->alone_ns = recorded_ns(estimate);
    } else {
        estimate->alone_ns =
            op->alone_ns > 0 ? MIN(op->alone_ns * done, recorded_ns(estimate)) : op->progress_ns;
    }
    fit->interference =
        op->ran_ns > op->progress_ns ? (float)(1 - op->progress_ns / op->ran_ns) : 0;
    rerun_seek(rerun, stream, estimate->next);
}

static void rerun_loop(struct rerun *rerun)
{
    for (struct timer_event next; (next = event_queue_next(&rerun->timers)).time_ns != NEVER;) {
        uint32_t gpu = next.timer;

        if (next.timer < rerun->first_end) {
            gpus_advance(&rerun->gpus, gpu, next.time_ns);
        } else {
            bool starts = next.timer >= rerun->first_start;
            uint32_t stream = next.timer - (starts ? rerun->first_start : rerun->first_end);

            event_queue_set(&rerun->timers, next.timer, NEVER);
            if (starts)
                rerun_start(rerun, stream);
            else
                rerun_end(rerun, stream);
            gpu = rerun->gpus.contexts[rerun->streams[stream].execution.context].gpu;
        }
        event_queue_set(&rerun->timers, gpu, gpus_next_event_ns(&rerun->gpus, gpu, next.time_ns));
    }
}

/* Reruns the ops with FIT_NEAR_OTHERS, and replaces their alone_ns, interference and FIT_QUEUED.
 * FIRSTS has the first op on each stream. */
static void estimates_rerun(struct op_estimate *estimates, const uint32_t *firsts,
                            struct model *model)
{
    const struct graph *graph = model->graph;
    struct rerun rerun = {.estimates = estimates,
                          .model = model,
                          .gpus = gpus_new(model, graph),
                          .streams = zeroed_new(graph->streams.count, sizeof *rerun.streams)};

    rerun.first_end = rerun.gpus.count;
    rerun.first_start = rerun.first_end + graph->streams.count;
    rerun.timers = event_queue_new((size_t)rerun.first_start + graph->streams.count);
    for (uint32_t i = 0; i < graph->streams.count; i++) {
        rerun.streams[i].execution.context = rerun.gpus.context_of[graph->streams.items[i].device];
        rerun_seek(&rerun, i, firsts[i]);
    }
    rerun_loop(&rerun);
    event_queue_free(&rerun.timers);
    gpus_free(&rerun.gpus);
    free(rerun.streams);
}

static double logarithm(double duration_ns)
{
    return log(MAX(duration_ns, 1));
}

/* The variance of ESTIMATE. */
static double variance_of(const struct op_estimate *estimate)
{
    double taken = logarithm(recorded_ns(estimate)) - logarithm(estimate->alone_ns);

    return MODEL_ERROR * MODEL_ERROR * taken * taken;
}

static void stats_sum(struct demand_stats *stats, const struct model *model,
                      const struct op_estimate *estimates)
{
    const struct fit *fit = model->fit;

    for (uint32_t i = 0; i < fit->demands.count; i++)
        stats[i] = (struct demand_stats){0};
    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        struct demand_stats *sums = &stats[fit->ops[i].demand];
        double x = fit->ops[i].interference, y = logarithm(estimates[i].alone_ns);
        double variance = variance_of(&estimates[i]), weight = 1 / (variance + DRIFT * DRIFT);

        sums->count++;
        sums->x += x;
        sums->y += y;
        sums->xx += x * x;
        sums->xy += x * y;
        sums->yy += y * y;
        sums->weight += weight;
        sums->weighted_y += weight * y;
        sums->variance += variance;
    }
}

/* If estimates rise with how much the ops were slowed, they were slowed more than the model says.
 * The slope of that line, weighed against its uncertainty, is by how much. */
static void sensitivities_learn(struct fit *fit, const struct demand_stats *stats)
{
    for (uint32_t i = 0; i < fit->demands.count; i++) {
        const struct demand_stats *sums = &stats[i];
        double n = sums->count;
        double xx = sums->xx - sums->x * sums->x / n, xy = sums->xy - sums->x * sums->y / n;
        double yy = sums->yy - sums->y * sums->y / n;

        if (n < 3 || xx < 1e-9)
            continue;

        double noise = MAX((yy - xy * xy / xx) / (n - 2), TIMING_NOISE * TIMING_NOISE) *
                       MAX(n / INDEPENDENT_OPS, 1);
        double slope = xy / (xx + noise / (SENSITIVITY_PRIOR * SENSITIVITY_PRIOR));

        fit->demands.items[i].sensitivity *=
            CLAMP(1 + slope, LEAST_SENSITIVITY_CHANGE, MOST_SENSITIVITY_CHANGE);
    }
}

/* What a measurement of OP says of its time alone, without its overlap. */
static double measured_ns(const struct model *model, uint32_t op)
{
    double alone_ns = (double)MIN(model->trace->ops.items[op].alone_ns, TRACE_TIME_LIMIT_NS);

    return MAX(alone_ns - MIN(model->fit->ops[op].overlap_ns, PROLOGUE_NS), 0);
}

/* Draws each estimate towards the mean of its demand's, as far as their scatter can be put down to
 * uncertain estimates and not to unlike work. A concurrent op's that is far above its LEAST_NS is
 * cut to that. */
static void estimates_shrink(struct op_estimate *estimates, const struct model *model,
                             const struct demand_stats *stats, const int64_t *least_ns)
{
    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        const struct demand_stats *sums = &stats[model->fit->ops[i].demand];
        struct op_estimate *estimate = &estimates[i];

        if (!(model->fit->ops[i].flags & FIT_NEAR_OTHERS))
            continue;

        double variance = variance_of(estimate), mean = sums->y / sums->count;
        double scatter = sums->yy / sums->count - mean * mean;
        double unlike = MAX(scatter - sums->variance / sums->count, TIMING_NOISE * TIMING_NOISE);
        double own = unlike / (unlike + variance);
        double shrunk_ns =
            exp(own * logarithm(estimate->alone_ns) + (1 - own) * sums->weighted_y / sums->weight);

        shrunk_ns = variance > 0 ? MIN(shrunk_ns, recorded_ns(estimate)) : estimate->alone_ns;

        bool underrated = model->fit->ops[i].flags & FIT_CONCURRENT && least_ns[i] &&
                          (double)least_ns[i] * MOST_SCATTER < shrunk_ns &&
                          model->trace->ops.items[i].alone_ns <= 0;

        if (underrated)
            shrunk_ns = MAX((double)least_ns[i], shrunk_ns / MOST_SENSITIVITY_CHANGE);
        if (model->trace->ops.items[i].alone_ns > 0)
            shrunk_ns = measured_ns(model, i);
        model->fit->ops[i].overrated = underrated || shrunk_ns > estimate->alone_ns
                                           ? (float)(1 - estimate->alone_ns / shrunk_ns)
                                           : 0;
        estimate->alone_ns = shrunk_ns;
    }
}

static void estimates_refine(struct op_estimate *estimates, const uint32_t *firsts,
                             struct model *model)
{
    struct demand_stats *stats = zeroed_new(model->fit->demands.count, sizeof *stats);
    int64_t *least_ns = least_times_new(model);

    for (int round = 0; round <= ROUNDS; round++) {
        estimates_rerun(estimates, firsts, model);
        stats_sum(stats, model, estimates);
        if (round < ROUNDS)
            sensitivities_learn(model->fit, stats);
        estimates_shrink(estimates, model, stats, least_ns);
    }
    free(least_ns);
    free(stats);
}

/* An op of a collective works only from when the last of them starts. */
static void collectives_trim(struct op_estimate *estimates, struct model *model,
                             struct warnings *warnings)
{
    const struct trace *trace = model->trace;
    struct collective_times *times = collective_times_new(trace);
    uint32_t apart = 0;

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t collective = trace->ops.items[i].collective;
        const struct collective_times *all = collective == NONE ? NULL : &times[collective];

        if (!all || all->ops < 2 || model->fit->dropped.barriers)
            continue;
        if (all->last_start_ns >= all->first_end_ns) {
            apart++;
            continue;
        }
        model->fit->ops[i].flags |= FIT_COLLECTIVE;
        model->fit->ops[i].overrated = 0;
        estimates[i].alone_ns =
            (double)(estimates[i].end_ns -
                     MAX(transfer_start_ns(all, &trace->ops.items[i]), estimates[i].start_ns));
    }
    if (apart)
        warnings_add(
            warnings,
            "%u ops of collectives did not run at the same time as their peers, as happens "
            "when the ranks' clocks disagree; no delay passes through them",
            apart);
    free(times);
}

static void durations_set(struct model *model, const struct op_estimate *estimates)
{
    array_each (task, &model->graph->tasks) {
        const struct op *op = &model->trace->ops.items[task->op];
        struct op_fit *fit = &model->fit->ops[task->op];
        int64_t alone_ns =
            (int64_t)(estimates[task->op].alone_ns + 0.5 + MIN(fit->overlap_ns, PROLOGUE_NS));

        /* Alone, an op of a collective had no peers to exchange data with. */
        if (op->alone_ns > 0 && !(fit->flags & FIT_COLLECTIVE)) {
            alone_ns = MIN(op->alone_ns, TRACE_TIME_LIMIT_NS);
            fit->interference = 0;
        }
        assert(alone_ns >= 0);
        task->duration_ns = alone_ns;
    }
}

void durations_fit(struct model *model, struct warnings *warnings)
{
    struct op_estimate *estimates = zeroed_new(model->trace->ops.count, sizeof *estimates);
    uint32_t *firsts = indexes_new(model->graph->streams.count);

    estimates_init(estimates, firsts, model);

    bool any_near = concurrency_mark(model, estimates);

    engines_count(model);
    copy_rates_find(model);
    cache_shares_fit(model);
    if (any_near)
        estimates_refine(estimates, firsts, model);
    collectives_trim(estimates, model, warnings);
    durations_set(model, estimates);
    free(estimates);
    free(firsts);
}
