/* Walks the calls with the recorded times, knowing when each stream's work so far would end.
 *
 * The host is blocked in a wait until its work ends, in a loop of queries until one succeeds, and
 * in any call on a stream whose queue is full. The last shows only as a slow call behind a long
 * backlog, which is given the usual cost of its kind. */
#include "model/build/costs.h"

#include "base/number.h"
#include "base/stats.h"
#include "trace/callname.h"

enum {
    BACKLOG = 128,    /* ops; a queue takes about 1,000 small launches, and fewer large ones */
    SAMPLES = 1023,   /* of a call's duration, from which its usual cost is taken */
    SLOW_RATIO = 2,   /* to the usual cost */
    SPIN_QUERIES = 3, /* that fail in a row; an allocator asks once and goes on */
};

#define LONG_AGO_NS (-TRACE_TIME_LIMIT_NS)

/* The latest times of some kind, up to a limit. */
struct ring {
    time_array times_ns;
    uint32_t oldest;
};

struct queue {
    int64_t ready_ns;
    struct ring ends; /* of its ops */
};

struct spin {
    uint32_t latest, count; /* failed queries in a row */
    int64_t start_ns;
};

struct walk {
    const struct sources *sources;
    struct host_time *times;
    struct queue *queues;     /* for each stream */
    int64_t *device_ready_ns; /* for each device */
    int64_t *process_ready_ns;
    int64_t *call_ready_ns;   /* for each call, its stream's after it */
    struct ring *durations;   /* for each name, of calls that met no backlog */
    bool *is_query;           /* for each name */
    struct spin *spins;       /* for each thread */
    uint32_t *previous;       /* for each failed query, the one before it in its row */
    index_array backlogged;   /* calls */
    uint32_t legacy, release; /* the next of each */
};

static int ring_add(struct ring *ring, uint32_t limit, int64_t time_ns)
{
    if (ring->times_ns.count < limit)
        return array_push(&ring->times_ns, time_ns);
    ring->times_ns.items[ring->oldest] = time_ns;
    ring->oldest = (ring->oldest + 1) % limit;
    return 0;
}

static void time_raise(int64_t *time_ns, int64_t to_ns)
{
    *time_ns = MAX(*time_ns, to_ns);
}

static int op_enqueue(struct walk *walk, uint32_t stream, const struct op *op)
{
    const struct trace *trace = walk->sources->trace;
    uint32_t device = trace->streams.items[stream].device;

    time_raise(&walk->queues[stream].ready_ns, op->end_ns);
    time_raise(&walk->device_ready_ns[device], op->end_ns);
    time_raise(&walk->process_ready_ns[trace->devices.items[device].process], op->end_ns);
    return ring_add(&walk->queues[stream].ends, BACKLOG, op->end_ns);
}

static int releases_enqueue(struct walk *walk, uint32_t call)
{
    const release_array *releases = &walk->sources->releases;

    for (; walk->release < releases->count && releases->items[walk->release].call == call;
         walk->release++) {
        const struct release *release = &releases->items[walk->release];
        const struct op *op = &walk->sources->trace->ops.items[release->op];

        if (release->place != RELEASE_AFTER && op_enqueue(walk, op->stream, op))
            return -1;
    }
    return 0;
}

/* When the work ends that the host wait CALL names. */
static int64_t awaited_ns(const struct walk *walk, const struct call *call)
{
    const struct trace *trace = walk->sources->trace;

    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY)
        return call->record == NONE ? LONG_AGO_NS : walk->call_ready_ns[call->record];
    if (call->role != CALL_DEVICE_SYNC)
        return call->stream == NONE ? LONG_AGO_NS : walk->queues[call->stream].ready_ns;
    return call->stream == NONE ? walk->process_ready_ns[trace->threads.items[call->thread].process]
                                : walk->device_ready_ns[trace->streams.items[call->stream].device];
}

/* A loop of queries is one wait, which the last of them stands for. */
static void wait_visit(struct walk *walk, const struct call *call, uint32_t index)
{
    const struct call *calls = walk->sources->trace->calls.items;
    const struct spin *spin = &walk->spins[call->thread];
    int64_t start_ns = call->start_ns, until_ns = awaited_ns(walk, call);

    if (walk->is_query[call->name] && spin->count >= SPIN_QUERIES && until_ns > spin->start_ns) {
        uint32_t next = index;

        for (uint32_t i = spin->latest; i != NONE; next = i, i = walk->previous[i])
            walk->times[i] = (struct host_time){.done_ns = calls[next].start_ns};
        start_ns = spin->start_ns;
    }
    walk->times[index].waited = until_ns > start_ns;
    time_raise(&start_ns, until_ns);
    walk->times[index].cost_ns = MAX(call->end_ns - start_ns, 0);
}

/* A copy that blocks costs what comes before its op. What comes after joins the next gap. */
static void blocking_copy_visit(struct walk *walk, const struct call *call, uint32_t index,
                                int64_t ready_ns)
{
    const struct launches *launches = &walk->sources->launches;
    struct host_time *time = &walk->times[index];
    int64_t start_ns = CLAMP(ready_ns, call->start_ns, call->end_ns), began_ns = call->end_ns;

    if (launches->first[index] < launches->first[index + 1])
        began_ns = walk->sources->trace->ops.items[launches->ops[launches->first[index]]].start_ns;
    time->done_ns = CLAMP(began_ns, start_ns, call->end_ns);
    time->cost_ns = time->done_ns - start_ns;
    if (call->flags & CALL_BLOCKS)
        time_raise(&time->done_ns, walk->queues[call->stream].ready_ns);
}

static int enqueue_visit(struct walk *walk, const struct call *call, uint32_t index)
{
    const struct sources *sources = walk->sources;
    struct queue *queue = &walk->queues[call->stream];
    const struct ring *ends = &queue->ends;
    int64_t ready_ns = queue->ready_ns;
    bool backlogged =
        ends->times_ns.count == BACKLOG && ends->times_ns.items[ends->oldest] > call->start_ns;

    if (call->role == CALL_STREAM_WAIT && call->record != NONE)
        time_raise(&queue->ready_ns, walk->call_ready_ns[call->record]);
    for (uint32_t i = sources->launches.first[index]; i < sources->launches.first[index + 1]; i++)
        if (op_enqueue(walk, call->stream, &sources->trace->ops.items[sources->launches.ops[i]]))
            return -1;
    walk->call_ready_ns[index] = queue->ready_ns;
    if (call->flags & (CALL_BLOCKS | CALL_DRAINS)) {
        blocking_copy_visit(walk, call, index, ready_ns);
        return 0;
    }
    return backlogged ? array_push(&walk->backlogged, index)
                      : ring_add(&walk->durations[call->name], SAMPLES, walk->times[index].cost_ns);
}

static int call_visit(struct walk *walk, uint32_t index)
{
    const legacy_wait_array *legacy = &walk->sources->legacy;
    const struct call *call = &walk->sources->trace->calls.items[index];
    struct spin *spin = &walk->spins[call->thread];

    walk->times[index] =
        (struct host_time){.cost_ns = call->end_ns - call->start_ns, .done_ns = call->end_ns};
    walk->call_ready_ns[index] = LONG_AGO_NS;
    if (releases_enqueue(walk, index))
        return -1;
    for (; walk->legacy < legacy->count && legacy->items[walk->legacy].call == index;
         walk->legacy++)
        time_raise(&walk->queues[call->stream].ready_ns,
                   walk->call_ready_ns[legacy->items[walk->legacy].after]);
    if (call->role == CALL_OTHER && walk->is_query[call->name]) {
        walk->previous[index] = spin->count ? spin->latest : NONE;
        *spin =
            (struct spin){index, spin->count + 1, spin->count ? spin->start_ns : call->start_ns};
        return 0;
    }
    if (call_waits(call))
        wait_visit(walk, call, index);
    spin->count = 0;
    if (call_waits(call) || call->role == CALL_OTHER || call->stream == NONE)
        return 0;
    return enqueue_visit(walk, call, index);
}

static int walk_run(struct walk *walk)
{
    const struct trace *trace = walk->sources->trace;

    for (uint32_t i = 0; i < names_count(&trace->names); i++) {
        enum call_role role = call_name_role(trace_name(trace, i));

        walk->is_query[i] = role == CALL_EVENT_QUERY || role == CALL_STREAM_QUERY;
    }
    for (uint32_t i = 0; i < trace->streams.count; i++)
        walk->queues[i].ready_ns = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->devices.count; i++)
        walk->device_ready_ns[i] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->processes.count; i++)
        walk->process_ready_ns[i] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (call_visit(walk, i))
            return -1;
    for (uint32_t i = 0; i < names_count(&trace->names); i++)
        times_sort(walk->durations[i].times_ns.items, walk->durations[i].times_ns.count);
    array_each (index, &walk->backlogged) {
        const time_array *sorted = &walk->durations[trace->calls.items[*index].name].times_ns;
        int64_t usual_ns = times_percentile(sorted->items, sorted->count, 0.5);

        if (sorted->count && walk->times[*index].cost_ns > SLOW_RATIO * usual_ns)
            walk->times[*index].cost_ns = usual_ns;
    }
    return 0;
}

struct host_time *host_times_new(const struct sources *sources)
{
    const struct trace *trace = sources->trace;
    struct walk walk = {
        .sources = sources,
        .times = zeroed_new(trace->calls.count, sizeof *walk.times),
        .queues = zeroed_new(trace->streams.count, sizeof *walk.queues),
        .device_ready_ns = zeroed_new(trace->devices.count, sizeof(int64_t)),
        .process_ready_ns = zeroed_new(trace->processes.count, sizeof(int64_t)),
        .call_ready_ns = zeroed_new(trace->calls.count, sizeof(int64_t)),
        .durations = zeroed_new(names_count(&trace->names), sizeof *walk.durations),
        .is_query = zeroed_new(names_count(&trace->names), sizeof(bool)),
        .spins = zeroed_new(trace->threads.count, sizeof *walk.spins),
        .previous = zeroed_new(trace->calls.count, sizeof(uint32_t)),
    };

    if (!walk.times || !walk.queues || !walk.device_ready_ns || !walk.process_ready_ns ||
        !walk.call_ready_ns || !walk.durations || !walk.is_query || !walk.spins || !walk.previous ||
        walk_run(&walk)) {
        free(walk.times);
        walk.times = NULL;
    }
    for (uint32_t i = 0; walk.queues && i < trace->streams.count; i++)
        array_free(&walk.queues[i].ends.times_ns);
    for (uint32_t i = 0; walk.durations && i < names_count(&trace->names); i++)
        array_free(&walk.durations[i].times_ns);
    free(walk.queues);
    free(walk.device_ready_ns);
    free(walk.process_ready_ns);
    free(walk.call_ready_ns);
    free(walk.durations);
    free(walk.is_query);
    free(walk.spins);
    free(walk.previous);
    array_free(&walk.backlogged);
    return walk.times;
}
