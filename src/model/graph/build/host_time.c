/* Walks the calls with the recorded times, knowing when each stream's work so far would end.
 *
 * The host is blocked in a wait until its work ends, in a loop of queries until one succeeds, and
 * in any call on a stream whose queue is full. The last shows only as a slow call behind a long
 * backlog, which is marked and given the usual cost of its kind. No other place judges that. */
#include "model/graph/build/host_time.h"

#include "base/number.h"
#include "base/stats.h"
#include "model/graph/launch_queue.h"
#include "trace/callname.h"

enum {
    BACKLOG = 128,    /* ops; a queue takes about 1,000 small launches, and fewer large ones */
    SAMPLES = 1023,   /* of a call's duration, from which its usual cost is taken */
    SLOW_RATIO = 2,   /* to the usual cost */
    POLL_QUERIES = 3, /* that fail in a row; an allocator asks once and goes on */
    LEAST_STAGING_NS = 50000, /* a copy that overlaps its call for less may do so by chance */
};

#define LONG_AGO_NS (-TRACE_TIME_LIMIT_NS)

/* The latest SAMPLES durations of some call. */
struct time_ring {
    time_array times_ns;
    uint32_t oldest;
};

struct scanned_stream {
    int64_t ready_ns;
    struct launch_queue launches;
};

struct poll_loop {
    uint32_t latest, count; /* failed queries in a row */
    int64_t start_ns;
};

struct call_scan {
    const struct graph_sources *sources;
    struct host_time *times;
    struct scanned_stream *streams; /* for each stream */
    int64_t *device_ready_ns;       /* for each device */
    int64_t *process_ready_ns;
    int64_t *call_ready_ns;      /* for each call, its stream's after it */
    struct time_ring *durations; /* for each name, of calls that met no backlog */
    bool *is_query;              /* for each name */
    struct poll_loop *loops;     /* for each thread */
    uint32_t *previous;          /* for each failed query, the one before it in its row */
    index_array backlogged;      /* calls */
    uint32_t legacy, launch;     /* the next of each */
};

static void ring_add(struct time_ring *ring, int64_t time_ns)
{
    if (ring->times_ns.count < SAMPLES) {
        array_push(&ring->times_ns, time_ns);
        return;
    }
    ring->times_ns.items[ring->oldest] = time_ns;
    ring->oldest = (ring->oldest + 1) % SAMPLES;
}

static void time_raise(int64_t *time_ns, int64_t to_ns)
{
    *time_ns = MAX(*time_ns, to_ns);
}

static void op_enqueue(struct call_scan *scan, uint32_t stream, const struct op *op)
{
    const struct trace *trace = scan->sources->trace;
    uint32_t device = trace->streams.items[stream].device;

    time_raise(&scan->streams[stream].ready_ns, op->end_ns);
    time_raise(&scan->device_ready_ns[device], op->end_ns);
    time_raise(&scan->process_ready_ns[trace->devices.items[device].process], op->end_ns);
    array_push(&scan->streams[stream].launches.ops, array_index(&trace->ops, op));
}

static void inferred_launches_enqueue(struct call_scan *scan, uint32_t call)
{
    const inferred_launch_array *inferred = &scan->sources->inferred;

    for (; scan->launch < inferred->count && inferred->items[scan->launch].call == call;
         scan->launch++) {
        const struct inferred_launch *launch = &inferred->items[scan->launch];
        const struct op *op = &scan->sources->trace->ops.items[launch->op];

        if (launch->place != LAUNCH_AFTER_LAST_CALL)
            op_enqueue(scan, op->stream, op);
    }
}

/* When the work ends that the host wait CALL names. */
static int64_t awaited_ns(const struct call_scan *scan, const struct call *call)
{
    const struct trace *trace = scan->sources->trace;

    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY)
        return call->record == NONE ? LONG_AGO_NS : scan->call_ready_ns[call->record];
    if (call->role != CALL_DEVICE_SYNC)
        return call->stream == NONE ? LONG_AGO_NS : scan->streams[call->stream].ready_ns;
    return call->stream == NONE ? scan->process_ready_ns[trace->threads.items[call->thread].process]
                                : scan->device_ready_ns[trace->streams.items[call->stream].device];
}

/* A loop of queries is one wait, which the last of them stands for. */
static void wait_visit(struct call_scan *scan, const struct call *call, uint32_t index)
{
    const struct call *calls = scan->sources->trace->calls.items;
    const struct poll_loop *loop = &scan->loops[call->thread];
    int64_t start_ns = call->start_ns, until_ns = awaited_ns(scan, call);

    if (scan->is_query[call->name] && loop->count >= POLL_QUERIES && until_ns > loop->start_ns) {
        uint32_t next = index;

        for (uint32_t i = loop->latest; i != NONE; next = i, i = scan->previous[i])
            scan->times[i] = (struct host_time){.done_ns = calls[next].start_ns};
        start_ns = loop->start_ns;
    }
    scan->times[index].waited = until_ns > start_ns;
    time_raise(&start_ns, until_ns);
    scan->times[index].cost_ns = MAX(call->end_ns - start_ns, 0);
}

/* The driver stages a large pageable upload piece by piece, and returns as it hands the GPU the
 * last one. The call then lasts as long as the copy does, although it does not order anything after
 * it. In a captured step, such a wait would hide races. */
static bool call_stages(const struct trace *trace, const struct call *call, const struct op *copy)
{
    bool captured = call->step != NONE ? trace->steps.items[call->step].flags & STEP_CAPTURED
                                       : trace->capture != NULL;

    return !captured && trace->shapes.items[copy->shape].flags & SHAPE_PAGEABLE &&
           call->end_ns - copy->start_ns > MAX(copy->end_ns - call->end_ns, LEAST_STAGING_NS);
}

/* A copy that blocks costs what comes before its op. What comes after joins the next gap. */
static void blocking_copy_visit(struct call_scan *scan, const struct call *call, uint32_t index,
                                int64_t ready_ns)
{
    const struct trace *trace = scan->sources->trace;
    const struct launches *launches = &scan->sources->launches;
    struct host_time *time = &scan->times[index];
    int64_t start_ns = CLAMP(ready_ns, call->start_ns, call->end_ns), began_ns = call->end_ns;

    time->blocks = call->flags & CALL_BLOCKS;
    if (launches->first[index] < launches->first[index + 1]) {
        const struct op *copy = &trace->ops.items[launches->ops[launches->first[index]]];

        began_ns = copy->start_ns;
        time->blocks |= call_stages(trace, call, copy);
    }
    time->done_ns = CLAMP(began_ns, start_ns, call->end_ns);
    time->cost_ns = time->done_ns - start_ns;
    if (time->blocks)
        time_raise(&time->done_ns, scan->streams[call->stream].ready_ns);
}

static void enqueue_visit(struct call_scan *scan, const struct call *call, uint32_t index)
{
    const struct graph_sources *sources = scan->sources;
    struct scanned_stream *stream = &scan->streams[call->stream];
    uint32_t blocker = launch_queue_blocker(&stream->launches, BACKLOG);
    int64_t ready_ns = stream->ready_ns;
    bool backlogged = blocker != NONE && sources->trace->ops.items[blocker].end_ns > call->start_ns;

    if (call->role == CALL_STREAM_WAIT && call->record != NONE)
        time_raise(&stream->ready_ns, scan->call_ready_ns[call->record]);
    for (uint32_t i = sources->launches.first[index]; i < sources->launches.first[index + 1]; i++)
        op_enqueue(scan, call->stream, &sources->trace->ops.items[sources->launches.ops[i]]);
    scan->call_ready_ns[index] = stream->ready_ns;
    if (call->flags & (CALL_BLOCKS | CALL_DRAINS))
        blocking_copy_visit(scan, call, index, ready_ns);
    else if (backlogged)
        array_push(&scan->backlogged, index);
    else
        ring_add(&scan->durations[call->name], scan->times[index].cost_ns);
}

static void call_visit(struct call_scan *scan, uint32_t index)
{
    const legacy_wait_array *legacy = &scan->sources->legacy;
    const struct call *call = &scan->sources->trace->calls.items[index];
    struct poll_loop *loop = &scan->loops[call->thread];

    scan->times[index] =
        (struct host_time){.cost_ns = call->end_ns - call->start_ns, .done_ns = call->end_ns};
    scan->call_ready_ns[index] = LONG_AGO_NS;
    inferred_launches_enqueue(scan, index);
    for (; scan->legacy < legacy->count && legacy->items[scan->legacy].call == index;
         scan->legacy++)
        time_raise(&scan->streams[call->stream].ready_ns,
                   scan->call_ready_ns[legacy->items[scan->legacy].after]);
    if (call->role == CALL_OTHER && scan->is_query[call->name]) {
        scan->previous[index] = loop->count ? loop->latest : NONE;
        *loop = (struct poll_loop){index, loop->count + 1,
                                   loop->count ? loop->start_ns : call->start_ns};
        return;
    }
    if (call_waits(call))
        wait_visit(scan, call, index);
    loop->count = 0;
    if (call_waits(call) || call->role == CALL_OTHER || call->stream == NONE)
        return;
    enqueue_visit(scan, call, index);
}

static void scan_run(struct call_scan *scan)
{
    const struct trace *trace = scan->sources->trace;

    for (uint32_t i = 0; i < names_count(&trace->names); i++) {
        enum call_role role = call_name_role(trace_name(trace, i));

        scan->is_query[i] = role == CALL_EVENT_QUERY || role == CALL_STREAM_QUERY;
    }
    for (uint32_t i = 0; i < trace->streams.count; i++)
        scan->streams[i].ready_ns = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->devices.count; i++)
        scan->device_ready_ns[i] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->processes.count; i++)
        scan->process_ready_ns[i] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(scan, i);
    for (uint32_t i = 0; i < names_count(&trace->names); i++)
        times_sort(scan->durations[i].times_ns.items, scan->durations[i].times_ns.count);
    array_each (index, &scan->backlogged) {
        const time_array *sorted = &scan->durations[trace->calls.items[*index].name].times_ns;
        int64_t usual_ns = times_percentile(sorted->items, sorted->count, 0.5);

        if (sorted->count && scan->times[*index].cost_ns > SLOW_RATIO * usual_ns) {
            scan->times[*index].cost_ns = usual_ns;
            scan->times[*index].queue_full = true;
        }
    }
}

struct host_time *host_times_new(const struct graph_sources *sources)
{
    const struct trace *trace = sources->trace;
    struct call_scan scan = {
        .sources = sources,
        .times = zeroed_new(trace->calls.count, sizeof *scan.times),
        .streams = zeroed_new(trace->streams.count, sizeof *scan.streams),
        .device_ready_ns = zeroed_new(trace->devices.count, sizeof(int64_t)),
        .process_ready_ns = zeroed_new(trace->processes.count, sizeof(int64_t)),
        .call_ready_ns = zeroed_new(trace->calls.count, sizeof(int64_t)),
        .durations = zeroed_new(names_count(&trace->names), sizeof *scan.durations),
        .is_query = zeroed_new(names_count(&trace->names), sizeof(bool)),
        .loops = zeroed_new(trace->threads.count, sizeof *scan.loops),
        .previous = zeroed_new(trace->calls.count, sizeof(uint32_t)),
    };

    scan_run(&scan);
    for (uint32_t i = 0; i < trace->streams.count; i++)
        array_free(&scan.streams[i].launches.ops);
    for (uint32_t i = 0; i < names_count(&trace->names); i++)
        array_free(&scan.durations[i].times_ns);
    free(scan.streams);
    free(scan.device_ready_ns);
    free(scan.process_ready_ns);
    free(scan.call_ready_ns);
    free(scan.durations);
    free(scan.is_query);
    free(scan.loops);
    free(scan.previous);
    array_free(&scan.backlogged);
    return scan.times;
}
