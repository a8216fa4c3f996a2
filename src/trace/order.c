/* Indexes over the ops of a trace, and the rule of the legacy default stream. */
#include "trace/order.h"

#include <assert.h>

#include "base/number.h"

static int place_compare(const void *left, const void *right, void *ops)
{
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct op *a = (const struct op *)ops + i, *b = (const struct op *)ops + j;

    if (a->stream != b->stream)
        return COMPARE(a->stream, b->stream);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(i, j);
}

uint32_t *ops_by_stream(const struct trace *trace)
{
    uint32_t *order = indexes_new(trace->ops.count);

    for (uint32_t i = 0; i < trace->ops.count; i++)
        order[i] = i;
    qsort_r(order, trace->ops.count, sizeof *order, place_compare, trace->ops.items);
    return order;
}

static int node_compare(const void *left, const void *right, void *ops)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct op *op = ops;

    return op[a].node != op[b].node ? COMPARE(op[a].node, op[b].node) : COMPARE(a, b);
}

void launches_index(struct launches *launches, const struct trace *trace)
{
    uint32_t *first = launches->first = zeroed_new((size_t)trace->calls.count + 2, sizeof *first);
    uint32_t *ops = launches->ops = indexes_new(trace->ops.count);

    /* A counting sort, whose cursors stand one place up and end as the starts. */
    array_each (op, &trace->ops)
        if (op->call != NONE)
            first[op->call + 2]++;
    for (uint32_t call = 0; call < trace->calls.count; call++)
        first[call + 2] += first[call + 1];
    array_each (op, &trace->ops)
        if (op->call != NONE)
            ops[first[op->call + 1]++] = array_index(&trace->ops, op);
    for (uint32_t call = 0; call < trace->calls.count; call++)
        if (first[call + 1] - first[call] > 1)
            qsort_r(ops + first[call], first[call + 1] - first[call], sizeof *ops, node_compare,
                    trace->ops.items);
    assert(first[trace->calls.count] <= trace->ops.count);
}

void launches_free(struct launches *launches)
{
    free(launches->first);
    free(launches->ops);
    *launches = (struct launches){0};
}

/* The legacy default stream: its work waits for the blocking streams of its context, and theirs
 * for it. */

struct legacy_stream_state {
    uint32_t legacy;       /* of a blocking stream: its context's legacy stream, or NONE */
    uint32_t awaited;      /* of a blocking stream: the legacy stream's call it last waited for */
    uint32_t latest;       /* the last call that put something on it */
    bool listed;           /* it stands in its legacy stream's `unawaited` */
    index_array unawaited; /* of a legacy stream: blocking streams with newer work */
};

static void legacy_streams_link(struct legacy_stream_state *states, const struct trace *trace)
{
    struct map legacy_of = {0};

    array_each (stream, &trace->streams)
        if (stream->kind == STREAM_LEGACY)
            map_put(&legacy_of, stream->device, stream->context,
                    array_index(&trace->streams, stream));
    array_each (stream, &trace->streams) {
        bool blocking = stream->kind == STREAM_BLOCKING;

        states[array_index(&trace->streams, stream)] = (struct legacy_stream_state){
            .legacy = blocking ? map_get(&legacy_of, stream->device, stream->context) : NONE,
            .awaited = NONE,
            .latest = NONE,
        };
    }
    map_free(&legacy_of);
}

static void call_visit(legacy_wait_array *waits, struct legacy_stream_state *states,
                       const struct call *call, uint32_t index)
{
    struct legacy_stream_state *state = &states[call->stream];
    bool puts = call_launches(call) || call->role == CALL_RECORD || call->role == CALL_STREAM_WAIT;

    if (!puts && call->role != CALL_STREAM_SYNC && call->role != CALL_STREAM_QUERY)
        return;
    array_each (other, &state->unawaited) {
        array_push(waits, (struct legacy_wait){index, states[*other].latest});
        states[*other].listed = false;
    }
    state->unawaited.count = 0;
    if (!puts)
        return;
    state->latest = index;
    if (state->legacy == NONE)
        return;

    struct legacy_stream_state *legacy = &states[state->legacy];

    if (legacy->latest != state->awaited)
        array_push(waits, (struct legacy_wait){index, legacy->latest});
    state->awaited = legacy->latest;
    if (state->listed)
        return;
    state->listed = true;
    array_push(&legacy->unawaited, call->stream);
}

void legacy_waits_find(legacy_wait_array *waits, const struct trace *trace)
{
    struct legacy_stream_state *states = zeroed_new(trace->streams.count, sizeof *states);

    legacy_streams_link(states, trace);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (trace->calls.items[i].stream != NONE)
            call_visit(waits, states, &trace->calls.items[i], i);
    for (uint32_t i = 0; i < trace->streams.count; i++)
        array_free(&states[i].unawaited);
    free(states);
}
