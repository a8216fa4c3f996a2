/* Fits the latencies: how long each op took to start once all that it waited for had happened.
 *
 * A start shows only the latency after the cause that came last. The op keeps that one, and gets
 * the GPU's typical latencies for the other two, since a change may make one of those come last. */
#include "base/number.h"
#include "base/stats.h"
#include "model/graph/dependencies.h"
#include "model/graph/launch_queue.h"
#include "model/sim/excerpt.h"
#include "model/sim/fit.h"
#include "model/sim/hardware_queues.h"

enum {
    /* A cause counts as the only one if the others came this much earlier. */
    CLEAR_NS = 20000,
    LEAST_SAMPLES = 3,
    MOST_SAMPLES = 4096,
    /* The GPU's timestamps and the host's may disagree by this much. */
    CLOCK_NOISE_NS = 1000,
};

/* The recorded state of a stream, as of a command. */
struct recorded_stream {
    int64_t end_ns;  /* of its latest op */
    int64_t held_ns; /* until when another stream last held it up in their hardware queue */
    struct launch_queue launches;
};

/* A pass along the dependency graph, with the ops at their recorded times. */
struct recording_pass {
    struct model *model;
    const struct dep_graph *deps;
    struct hardware_queues queues;
    struct recorded_stream *streams;
    int64_t *completed_ns; /* for each command */
    int64_t *threads_ns, *queues_ns;
    bool in_cuda_graph;
    bool contradicted; /* a guess about a queue was, and has been mended */
};

static int64_t *times_new(size_t count, int64_t time_ns)
{
    int64_t *times = zeroed_new(count, sizeof *times);

    for (size_t i = 0; i < count; i++)
        times[i] = time_ns;
    return times;
}

/* When the stream's launch queue has a free slot for LAUNCH. The queue is at least as deep as the
 * number of launches that it was seen to hold. */
static int64_t launch_queue_enter(struct recording_pass *pass, const struct command *launch)
{
    const struct trace *trace = pass->model->trace;
    uint32_t op = command_op(pass->model->graph, launch);
    struct launch_queue *queue = &pass->streams[launch->stream].launches;
    uint32_t *depth = &pass->model->fit->gpus[op_gpu(trace, &trace->ops.items[op])].queue_depth;
    uint32_t held = launch_queue_advance(queue, trace, trace->calls.items[launch->call].end_ns) + 1;

    if (held > *depth) {
        *depth = held;
        pass->contradicted = true;
    }

    uint32_t blocker = launch_queue_blocker(queue, *depth);

    array_push(&queue->ops, op);
    return blocker == NONE ? LONG_AGO_NS : trace->ops.items[blocker].end_ns;
}

/* Returns when COMMAND, which its stream allows at READY_NS, gets through its hardware queue. */
static int64_t hardware_queue_pass(struct recording_pass *pass, const struct command *command,
                                   int64_t ready_ns)
{
    const struct graph *graph = pass->model->graph;
    struct recorded_stream *stream = &pass->streams[command->stream];
    uint32_t queue = hardware_queue_of(&pass->queues, graph, command);

    if (queue == NONE || pass->in_cuda_graph)
        return ready_ns;

    int64_t *passed_ns = &pass->queues_ns[queue];

    if (*passed_ns > ready_ns)
        stream->held_ns = *passed_ns;
    if (command->kind == COMMAND_LAUNCH && stream->held_ns > stream->end_ns &&
        graph->trace->ops.items[command_op(graph, command)].start_ns + CLOCK_NOISE_NS <
            stream->held_ns) {
        pass->model->fit->unshared_queues[graph->streams.items[command->stream].device] = true;
        pass->contradicted = true;
    }
    return *passed_ns = MAX(*passed_ns, ready_ns);
}

/* Leaves in the op's latencies how long after each of its three causes it started. Returns when its
 * stream goes on. */
static int64_t launch_observe(struct recording_pass *pass, const struct command *launch,
                              int64_t ready_ns)
{
    uint32_t index = command_op(pass->model->graph, launch);
    const struct op *op = &pass->model->trace->ops.items[index];
    struct recorded_stream *stream = &pass->streams[launch->stream];
    float *latencies_ns = pass->model->fit->ops[index].latencies_ns;
    int64_t start_ns = MAX(op->start_ns, stream->end_ns);

    if (pass->in_cuda_graph)
        pass->model->fit->ops[index].flags |= FIT_IN_GRAPH;
    latencies_ns[LATENCY_LAUNCH] = (float)(start_ns - pass->threads_ns[launch->thread]);
    latencies_ns[LATENCY_STREAM] = (float)(start_ns - stream->end_ns);
    latencies_ns[LATENCY_EVENT] =
        (float)(start_ns - (ready_ns > stream->end_ns ? ready_ns : LONG_AGO_NS));
    stream->end_ns = MAX(op->end_ns, start_ns);
    return MAX(ready_ns, stream->end_ns);
}

/* Moves COMMAND's thread past it, as the engine would. Returns when COMMAND completes. */
static int64_t command_follow(struct recording_pass *pass, uint32_t index)
{
    const struct command *command = &pass->model->graph->commands.items[index];
    int64_t ready_ns = dep_latest_ns(pass->deps, index, pass->completed_ns, LONG_AGO_NS);
    int64_t *now_ns = &pass->threads_ns[command->thread];
    int64_t unblocked_ns = !command_enqueues(command)           ? ready_ns
                           : command_uses_launch_queue(command) ? launch_queue_enter(pass, command)
                                                                : LONG_AGO_NS;

    *now_ns = MAX(*now_ns + command->gap_ns, unblocked_ns) + command->cost_ns;
    *now_ns = MIN(*now_ns, 2 * TRACE_TIME_LIMIT_NS);
    if (!command_enqueues(command))
        return command->kind == COMMAND_GIVE ? *now_ns : ready_ns;
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        pass->in_cuda_graph = command->kind == COMMAND_GRAPH_BEGIN;
    ready_ns = hardware_queue_pass(pass, command, ready_ns);
    return command->kind == COMMAND_LAUNCH ? launch_observe(pass, command, ready_ns) : ready_ns;
}

/* Returns whether it has to be repeated, as what is known of the queues has changed. */
static bool recording_follow(struct model *model, const struct dep_graph *deps)
{
    const struct graph *graph = model->graph;
    struct recording_pass pass = {
        .model = model,
        .deps = deps,
        .queues = hardware_queues_assign(model, graph),
        .streams = zeroed_new(graph->streams.count, sizeof *pass.streams),
        .completed_ns = zeroed_new(graph->commands.count, sizeof *pass.completed_ns),
        .threads_ns = times_new(graph->threads.count, graph->origin_ns),
    };

    pass.queues_ns = times_new(pass.queues.count, LONG_AGO_NS);
    for (uint32_t i = 0; i < graph->streams.count; i++)
        pass.streams[i].end_ns = pass.streams[i].held_ns = LONG_AGO_NS;
    for (uint32_t i = 0; i < graph->commands.count; i++)
        pass.completed_ns[i] = command_follow(&pass, i);

    for (uint32_t i = 0; i < graph->streams.count; i++)
        array_free(&pass.streams[i].launches.ops);
    hardware_queues_free(&pass.queues);
    free(pass.streams);
    free(pass.completed_ns);
    free(pass.threads_ns);
    free(pass.queues_ns);
    return pass.contradicted;
}

/* The cause that, with its typical latency, leaves the least of an op's wait unexplained. */
static int cause_of(const float *observed_ns, const int64_t *typical_ns)
{
    int cause = 0;

    for (int i = 1; i < LATENCIES; i++)
        if (observed_ns[i] - (float)typical_ns[i] < observed_ns[cause] - (float)typical_ns[cause])
            cause = i;
    return cause;
}

static bool cause_is_clear(const float *observed_ns, int cause)
{
    /* An event only counts when it comes after the op before, and so is clear of that. */
    for (int i = 0; i < LATENCIES; i++)
        if (i != cause && observed_ns[i] < observed_ns[cause] + CLEAR_NS &&
            !(cause == LATENCY_EVENT && i == LATENCY_STREAM) &&
            !(cause == LATENCY_LAUNCH && observed_ns[i] > CLEAR_NS / 4.0F))
            return false;
    return observed_ns[cause] < CLEAR_NS && (cause == LATENCY_LAUNCH || observed_ns[cause] >= 0);
}

/* The medians over undisturbed ops, or else what the GPU's profile implies. */
static void typicals_find(struct model *model)
{
    const struct trace *trace = model->trace;
    time_array(*samples)[LATENCIES] = zeroed_new(trace->devices.count, sizeof *samples);

    for (uint32_t i = 0; i < trace->devices.count; i++) {
        const struct gpu_profile *gpu = &model->gpus[i];
        int64_t *typical_ns = model->fit->gpus[i].latencies_ns;

        /* The rest of a round trip is the way back to the host. */
        typical_ns[LATENCY_LAUNCH] = MAX(gpu->round_trip_ns - gpu->launch_ns, 0) / 2;
        typical_ns[LATENCY_STREAM] =
            MAX((gpu->kernel_gap_ns + gpu->wide_kernel_gap_ns) / 2 - DURATION_OVERLAP_NS, 0);
        typical_ns[LATENCY_EVENT] = gpu->hop_ns;
    }
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op_fit *op_fit = &model->fit->ops[i];
        uint32_t gpu = op_gpu(trace, &trace->ops.items[i]);
        int cause = cause_of(op_fit->latencies_ns, model->fit->gpus[gpu].latencies_ns);

        if (!(op_fit->flags & (FIT_CONCURRENT | FIT_IN_GRAPH)) && op_fit->overlap_ns <= 0 &&
            trace->ops.items[i].call != NONE && samples[gpu][cause].count < MOST_SAMPLES &&
            cause_is_clear(op_fit->latencies_ns, cause))
            array_push(&samples[gpu][cause], (int64_t)op_fit->latencies_ns[cause]);
    }
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        for (int cause = 0; cause < LATENCIES; cause++) {
            time_array *times = &samples[i][cause];
            int64_t *typical_ns = &model->fit->gpus[i].latencies_ns[cause];
            /* The ops that follow a join of many streams show the time of many waits. */
            int64_t most_ns = cause == LATENCY_EVENT ? 2 * *typical_ns : CLEAR_NS;

            if (times->count >= LEAST_SAMPLES) {
                int64_t median_ns = times_median(times->items, times->count);

                *typical_ns = MIN(median_ns, most_ns);
            }
            array_free(times);
        }
    }
    free(samples);
}

/* Marks the ops with which a process's time slice on a GPU began. */
static void slice_starts_mark(struct model *model)
{
    const struct trace *trace = model->trace;
    uint32_t *firsts = indexes_new(trace->devices.count); /* the first op of each GPU's slice */

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *ops = trace->ops.items;
        const struct device *device = trace_stream_device(trace, ops[i].stream);
        uint32_t *first = &firsts[device->gpu];

        if (*first == NONE) {
            *first = i;
        } else if (op_process(trace, &ops[*first]) != device->process) {
            *first = i;
            model->fit->ops[i].flags |= FIT_SLICE_START;
        } else if (ops[i].start_ns - ops[*first].start_ns < STALL_NS) {
            model->fit->ops[i].flags |= model->fit->ops[*first].flags & FIT_SLICE_START;
        }
    }
    free(firsts);
}

/* Marks the kernels that waited for long while their GPU was never without a kernel. The model has
 * found room for most of those, but the GPU's own scheduler did not. */
static void crowded_mark(struct model *model)
{
    const struct trace *trace = model->trace;
    struct interval *busy =
        zeroed_new(trace->devices.count, sizeof *busy); /* for each, the latest */

    for (uint32_t i = 0; i < trace->devices.count; i++)
        busy[i].end_ns = LONG_AGO_NS;
    array_each (op, &trace->ops) {
        struct op_fit *fit = &model->fit->ops[array_index(&trace->ops, op)];
        struct interval *period = &busy[trace->streams.items[op->stream].device];
        const int64_t *typical_ns = model->fit->gpus[op_gpu(trace, op)].latencies_ns;
        double waited_ns = fit->latencies_ns[cause_of(fit->latencies_ns, typical_ns)];

        if (op->kind != OP_KERNEL || op_is_collective(op))
            continue;
        if (op->start_ns > period->end_ns + CLEAR_NS)
            period->start_ns = op->start_ns;
        else if (waited_ns > STALL_NS &&
                 (double)(op->start_ns - period->start_ns + CLEAR_NS) >= waited_ns)
            fit->flags |= FIT_CROWDED;
        period->end_ns = MAX(period->end_ns, op->end_ns);
    }
    free(busy);
}

/* Turns the observations into latencies. An op keeps the one that it showed, for its cause, and
 * gets typical ones for the others. A wait for room or a time slice is the model's to bring about,
 * but ops must come to wait in the order in which they were seen to start. */
static void latencies_assign(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    int64_t(*joined_ns)[UNIT_NONE + 1] = zeroed_new(trace->devices.count, sizeof *joined_ns);

    for (uint32_t i = 0; i < trace->devices.count; i++)
        for (int unit = 0; unit <= UNIT_NONE; unit++)
            joined_ns[i][unit] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        struct op_fit *op_fit = &fit->ops[i];
        const int64_t *typical_ns = fit->gpus[op_gpu(trace, op)].latencies_ns;
        int64_t *last_ns = &joined_ns[trace->streams.items[op->stream].device]
                                     [fit->demands.items[op_fit->demand].unit];
        int cause = cause_of(op_fit->latencies_ns, typical_ns);
        double unexplained_ns = op_fit->latencies_ns[cause] - (double)typical_ns[cause];
        double queued_ns = 0;

        if (op_fit->flags & FIT_QUEUED && unexplained_ns > 0)
            queued_ns = CLAMP((double)(op->start_ns - *last_ns - 1), 0, unexplained_ns);
        *last_ns = op->start_ns - (int64_t)queued_ns;
        for (int other = 0; other < LATENCIES; other++)
            if (other != cause)
                op_fit->latencies_ns[other] =
                    MIN(op_fit->latencies_ns[other], (float)typical_ns[other]);
        op_fit->latencies_ns[cause] -= (float)queued_ns;
        if (i && !(op_fit->flags & FIT_CONTENDED) && unexplained_ns > STALL_NS)
            fit->stalls_ns =
                weighted_sum_ns(fit->stalls_ns, (int64_t)unexplained_ns, trace, op->step);
    }
    free(joined_ns);
}

void latencies_fit(struct model *model)
{
    struct dep_graph deps = dep_graph_build(model->graph);

    for (uint32_t i = 0; i < model->trace->devices.count; i++)
        model->fit->gpus[i].queue_depth = (uint32_t)MAX(model->gpus[i].launch_queue_depth, 1);
    while (recording_follow(model, &deps))
        continue;
    dep_graph_free(&deps);
    typicals_find(model);
    slice_starts_mark(model);
    crowded_mark(model);
    latencies_assign(model);
}
