/* Why each op started when it did, and why each GPU idled.
 *
 * An op that started promptly has the cause of its critical edge. For one that did not, the ops
 * around it on the GPU are searched for one that explains the delay. */
#include "base/number.h"
#include "base/time.h"
#include "model/analysis/critical_path/stages.h"
#include "model/sim/demand.h"
#include "model/sim/occupancy.h"

enum {
    CONCURRENT_LIMIT = 256 /* ops that are searched; a GPU runs half as many at once */
};

/* A GPU that is busy copying was seen to take nearly this long to start an op that nothing held.
 */
#define REACTION_NS (50 * NS_PER_US)

struct gpu_activity {
    index_array recent; /* ops by start: all that are running or have just ended, and some others */
    uint32_t sweep_at;  /* the count at which the others are next swept out */
    int64_t busy_until_ns;
};

struct cause_search {
    struct explanation *explanation;
    struct timing_graph *timing;
    const struct model *model;
    const struct trace *trace;
    struct gpu_activity *gpus;
    int64_t *stream_free_ns; /* when each stream's ops so far had ended; INT64_MIN before any */
    uint32_t *streams_used;  /* so far, on each device */
};

/* Of the ops around a delayed one, the likeliest to have held it in each way; NONE for none. */
struct blockers {
    uint32_t process, copy, queue, kernel;
    double share; /* of the SMs, that kernels held just before it started */
};

static double share_of(const struct trace *trace, const struct op *op)
{
    const struct shape *shape = &trace->shapes.items[op->shape];
    bool on_sms = op->kind != OP_COPY || shape->direction == DIRECTION_DTOD;

    if (op->kind == OP_DELAY || !on_sms)
        return 0;
    return occupancy_of(shape, trace_stream_device(trace, op->stream)).share;
}

/* The direction of the copies that share an engine with COPY. */
static enum direction engine_of(const struct trace *trace, const struct op *copy)
{
    enum direction direction = trace->shapes.items[copy->shape].direction;
    bool shared = device_has_one_copy_engine(trace_stream_device(trace, copy->stream));

    return shared && direction == DIRECTION_DTOH ? DIRECTION_HTOD : direction;
}

static bool share_engine(const struct trace *trace, const struct op *a, const struct op *b)
{
    return a->kind == OP_COPY && b->kind == OP_COPY && engine_of(trace, a) == engine_of(trace, b);
}

/* Without the channels, only a long wait among more streams than queues suggests that A, which was
 * ready at READY_NS, shares one with B. */
static bool may_share_queue(const struct cause_search *search, const struct op *a,
                            const struct op *b, int64_t ready_ns)
{
    const struct trace *trace = search->trace;
    uint32_t device = trace->streams.items[a->stream].device;
    uint32_t queues = process_queues(&trace->processes.items[trace->devices.items[device].process]);

    if (a->channel != NO_CHANNEL && b->channel != NO_CHANNEL)
        return a->channel == b->channel;
    return a->start_ns - ready_ns > REACTION_NS && search->streams_used[device] > queues;
}

/* Of two ops that may have held up OP, the one that ended nearest to its start. */
static uint32_t nearer(const struct trace *trace, const struct op *op, uint32_t a, uint32_t b)
{
    const struct op *ops = trace->ops.items;

    return a != NONE && llabs(ops[a].end_ns - op->start_ns) <= llabs(ops[b].end_ns - op->start_ns)
               ? a
               : b;
}

static struct blockers blockers_find(const struct cause_search *search, const struct op *op,
                                     int64_t ready_ns)
{
    const struct trace *trace = search->trace;
    const struct device *device = trace_stream_device(trace, op->stream);
    const index_array *recent = &search->gpus[device->gpu].recent;
    int64_t lately_ns = MAX(ready_ns, op->start_ns - REACTION_NS);
    struct blockers blockers = {NONE, NONE, NONE, NONE, 0};

    for (uint32_t i = recent->count; i && recent->count - i < CONCURRENT_LIMIT; i--) {
        uint32_t index = recent->items[i - 1];
        const struct op *other = &trace->ops.items[index];

        if (op_process(trace, other) != device->process) {
            int64_t switch_ns = search->model->gpus[device->gpu].switch_ns;

            if (other->end_ns > MAX(ready_ns - switch_ns, lately_ns - 2 * switch_ns))
                blockers.process = nearer(trace, op, blockers.process, index);
            continue;
        }
        if (other->stream == op->stream || other->end_ns <= lately_ns)
            continue;
        if (share_engine(trace, op, other) && other->end_ns <= op->start_ns)
            blockers.copy = nearer(trace, op, blockers.copy, index);
        if (blockers.queue == NONE && other->start_ns > lately_ns && other->call < op->call &&
            may_share_queue(search, op, other, ready_ns))
            blockers.queue = index;

        double share = other->start_ns < op->start_ns ? share_of(trace, other) : 0;

        if (share > 0)
            blockers.kernel = nearer(trace, op, blockers.kernel, index);
        blockers.share += share;
    }
    return blockers;
}

/* What held up OP after READY_NS. The blocker is NONE if nothing did. */
static struct op_reason contention_find(const struct cause_search *search, const struct op *op,
                                        int64_t ready_ns)
{
    struct blockers blockers = blockers_find(search, op, ready_ns);
    double share = share_of(search->trace, op);
    bool sms_full = share > 0 && blockers.share + share > 1;

    if (blockers.process != NONE)
        return (struct op_reason){.cause = CAUSE_PROCESS, .blocker = blockers.process};
    if (blockers.copy != NONE)
        return (struct op_reason){.cause = CAUSE_COPY_ENGINE, .blocker = blockers.copy};
    if (blockers.queue != NONE && !sms_full)
        return (struct op_reason){.cause = CAUSE_QUEUE, .blocker = blockers.queue};
    return (struct op_reason){.cause = CAUSE_SMS, .blocker = sms_full ? blockers.kernel : NONE};
}

/* The reason that the critical edge of OP gives. */
static struct op_reason reason_of_edge(const struct cause_search *search, uint32_t op)
{
    const struct op *ops = search->trace->ops.items;
    uint32_t critical = search->timing->critical.items[op_start(op)];

    if (critical == NONE)
        return (struct op_reason){.cause = CAUSE_UNKNOWN, .blocker = NONE};
    if (node_kind_of(search->timing, critical) == NODE_CALL_START)
        return (struct op_reason){.cause = CAUSE_HOST, .blocker = NONE};

    uint32_t blocker = node_subject(search->timing, critical);
    bool same_stream = ops[blocker].stream == ops[op].stream;

    return (struct op_reason){.cause = same_stream ? CAUSE_STREAM : CAUSE_EVENT,
                              .blocker = blocker};
}

static void idle_add(struct cause_search *search, struct idle idle)
{
    if (idle.start_ns < idle.end_ns)
        array_push(&search->explanation->idle, idle);
}

static void activity_add(struct cause_search *search, uint32_t gpu, uint32_t op)
{
    const struct gpu_profile *profile = &search->model->gpus[gpu];
    const struct op *ops = search->trace->ops.items;
    struct gpu_activity *activity = &search->gpus[gpu];

    activity->busy_until_ns = MAX(activity->busy_until_ns, ops[op].end_ns);
    if (activity->recent.count >= activity->sweep_at) {
        int64_t forget_ns = ops[op].start_ns - REACTION_NS - 2 * profile->switch_ns;
        uint32_t kept = 0;

        array_each (other, &activity->recent)
            if (ops[*other].end_ns > forget_ns)
                activity->recent.items[kept++] = *other;
        activity->recent.count = kept;
        activity->sweep_at = 2 * kept + 8;
    }
    array_push(&activity->recent, op);
}

static void op_visit(struct cause_search *search, uint32_t index)
{
    const struct op *ops = search->trace->ops.items, *op = &ops[index];
    uint32_t gpu = op_gpu(search->trace, op);
    const struct gpu_profile *profile = &search->model->gpus[gpu];
    int64_t ready_ns = search->timing->op_ready_ns[index];
    int64_t *free_ns = &search->stream_free_ns[op->stream];
    struct op_reason linked = reason_of_edge(search, index), reason = linked;

    if (*free_ns == INT64_MIN)
        search->streams_used[search->trace->streams.items[op->stream].device]++;
    if (op->start_ns - ready_ns > 2 * profile->wide_kernel_gap_ns) {
        struct op_reason held = contention_find(search, op, ready_ns);

        if (held.blocker != NONE) {
            bool ended = ops[held.blocker].end_ns <= op->start_ns;

            timing_link_at(search->timing, ended ? op_end(held.blocker) : op_start(held.blocker),
                           op_start(index), op->start_ns);
            reason = held;
        } else if (op->call == NONE || op->start_ns - ready_ns > REACTION_NS) {
            /* A call that lasted until then was at work, as in staging a pageable copy. */
            bool in_call = op->call != NONE &&
                           search->trace->calls.items[op->call].end_ns > op->start_ns - REACTION_NS;

            reason =
                (struct op_reason){.cause = in_call ? CAUSE_HOST : CAUSE_UNKNOWN, .blocker = NONE};
        }
    }
    reason.wait_ns = *free_ns == INT64_MIN ? 0 : MAX(op->start_ns - *free_ns, 0);
    reason.held_ns = op->start_ns - ready_ns;
    search->explanation->ops[index] = reason;
    *free_ns = MAX(*free_ns, op->end_ns);

    int64_t idle_from_ns = search->gpus[gpu].busy_until_ns;
    int64_t split_ns = reason.cause == linked.cause ? idle_from_ns : MAX(ready_ns, idle_from_ns);

    idle_add(search, (struct idle){idle_from_ns, split_ns, gpu, index, linked.cause});
    idle_add(search, (struct idle){split_ns, op->start_ns, gpu, index, reason.cause});
    activity_add(search, gpu, index);
}

static void search_run(struct cause_search *search)
{
    const struct trace *trace = search->trace;

    for (uint32_t gpu = 0; gpu < trace->devices.count; gpu++)
        search->gpus[gpu].busy_until_ns = search->timing->start_ns;
    for (uint32_t stream = 0; stream < trace->streams.count; stream++)
        search->stream_free_ns[stream] = INT64_MIN;
    for (uint32_t op = 0; op < trace->ops.count; op++)
        op_visit(search, op);
    for (uint32_t gpu = 0; gpu < trace->devices.count; gpu++) {
        const struct gpu_activity *activity = &search->gpus[gpu];
        struct idle rest = {activity->busy_until_ns, search->timing->end_ns, gpu, NONE, CAUSE_HOST};

        if (activity->recent.count)
            idle_add(search, rest);
    }
}

void causes_find(struct explanation *explanation, struct timing_graph *timing,
                 const struct model *model)
{
    const struct trace *trace = timing->trace;
    struct cause_search search = {
        .explanation = explanation,
        .timing = timing,
        .model = model,
        .trace = trace,
        .gpus = zeroed_new(trace->devices.count, sizeof *search.gpus),
        .stream_free_ns = zeroed_new(trace->streams.count, sizeof *search.stream_free_ns),
        .streams_used = zeroed_new(trace->devices.count, sizeof *search.streams_used),
    };

    search_run(&search);
    for (uint32_t gpu = 0; gpu < trace->devices.count; gpu++)
        array_free(&search.gpus[gpu].recent);
    free(search.gpus);
    free(search.stream_free_ns);
    free(search.streams_used);
}
