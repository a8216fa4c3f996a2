/* Writes the inferred links into the calls, and takes back any that the times contradict. */
#include "trace/import/infer/infer.h"

#include <assert.h>

#include "base/number.h"
#include "trace/import/infer/actions.h"
#include "trace/order.h"

enum {
    /* Taking a guess back can uncover another that is wrong. After this many rounds all go. */
    RETRACTION_ROUNDS = 4
};

/* A record that was not logged. */
struct missing_record {
    uint32_t after, stream, wait;
};

typedef ARRAY(struct missing_record) missing_array;

static void action_apply(struct trace *trace, const struct sync_action *action,
                         const struct sync_action *actions, missing_array *missing)
{
    struct call *call = &trace->calls.items[action->call];
    const struct wait_link *link = &action->link, *stated = &action->stated;
    bool for_event = action_awaits_event(action);

    if (action->role == CALL_LAUNCH || (for_event ? link->source : link->stream) == NONE)
        return;
    if (link->stream != stated->stream ||
        (for_event && (link->source != stated->source || link->after != stated->after)))
        call->flags |= CALL_INFERRED;
    call->role = action->role;
    call->stream = link->stream;
    if (for_event && link->record == NONE)
        array_push(missing, (struct missing_record){link->after, link->source, action->call});
    else if (for_event)
        call->record = actions[link->record].call;
}

static int missing_compare(const void *left, const void *right)
{
    const struct missing_record *a = left, *b = right;

    return a->after != b->after ? COMPARE(a->after, b->after) : COMPARE(a->stream, b->stream);
}

/* A record that takes no time, between the call AFTER and the next. */
static struct call record_make(const struct trace *trace, const struct missing_record *missing,
                               uint32_t name)
{
    assert(missing->after < missing->wait); /* so a call follows it */

    const struct call *after = &trace->calls.items[missing->after];
    struct call record = CALL_BLANK;

    record.start_ns = record.end_ns = MIN(after->end_ns, after[1].start_ns);
    record.name = name;
    record.thread = after->thread;
    record.stream = missing->stream;
    record.role = CALL_RECORD;
    record.flags = CALL_INFERRED;
    return record;
}

/* Moves the first COUNT calls to the places in MOVED, and those after them in between. */
static void calls_spread(struct trace *trace, const uint32_t *moved, uint32_t count)
{
    struct call *calls = trace->calls.items;
    uint32_t added = trace->calls.count - count;
    struct call *records = zeroed_new(added, sizeof *records);

    array_each (call, &trace->calls)
        if (call->record != NONE)
            call->record = moved[call->record];
    array_each (op, &trace->ops)
        if (op->call != NONE)
            op->call = moved[op->call];
    for (uint32_t i = 0; i < added; i++)
        records[i] = calls[count + i];
    for (uint32_t i = count; i--;)
        calls[moved[i]] = calls[i];
    for (uint32_t i = 0; i < added; i++)
        calls[moved[count + i]] = records[i];
    free(records);
}

/* Sorting by time would not do, as a record may tie with the calls on both its sides. */
static void records_add(struct trace *trace, missing_array *missing,
                        struct anomaly_counts *anomalies)
{
    uint32_t count = trace->calls.count, next = 0, place = 0;
    uint32_t name = names_add(&trace->names, "cudaEventRecord");
    uint32_t *moved = indexes_new((size_t)count + missing->count);

    array_reserve(&trace->calls, missing->count);
    array_sort(missing, missing_compare);
    for (uint32_t call = 0; call < count; call++) {
        moved[call] = place++;
        for (; next < missing->count && missing->items[next].after == call; next++) {
            const struct missing_record *one = &missing->items[next];

            if (!next || missing_compare(one, one - 1)) {
                moved[trace->calls.count] = place++;
                trace->calls.items[trace->calls.count++] = record_make(trace, one, name);
            }
            trace->calls.items[one->wait].record = trace->calls.count - 1;
        }
    }
    anomalies->counts[ANOMALY_ADDED_RECORD] += trace->calls.count - count;
    calls_spread(trace, moved, count);
    free(moved);
}

static void links_apply(struct trace *trace, const action_array *actions,
                        struct anomaly_counts *anomalies)
{
    missing_array missing = {0};

    /* Those that succeeded get their role back. */
    array_each (call, &trace->calls) {
        if (call_is_query(call)) {
            call->role = CALL_OTHER;
            call->stream = call->record = NONE;
        }
    }
    array_each (action, actions)
        action_apply(trace, action, actions->items, &missing);
    if (missing.count)
        records_add(trace, &missing, anomalies);
    array_free(&missing);
}

static void guess_retract(struct call *call)
{
    if (!(call->flags & CALL_INFERRED) || call->role == CALL_RECORD || call_launches(call))
        return;
    if (call->role != CALL_STREAM_WAIT)
        call->stream = NONE;
    /* With no stream, a device sync would wait for more and not for less. */
    if (call->role == CALL_DEVICE_SYNC || call_is_query(call))
        call->role = CALL_OTHER;
    call->record = NONE;
    call->flags &= ~CALL_INFERRED;
}

/* Binding checks each guess against the next op of its stream. A guess can also reach an op
 * through a stated wait, the host or the legacy stream; then all that lie between the two ops'
 * launches are taken back. Returns how many edges were wrong. */
static int64_t contradictions_retract(struct trace *trace, bool all)
{
    uint32_t *reach = zeroed_new(trace->calls.count, sizeof *reach), end = 0;
    int64_t wrong = 0;

    array_each (edge, &trace->edges) {
        const struct op *src = &trace->ops.items[edge->src], *dst = &trace->ops.items[edge->dst];

        if (edge->kind == EDGE_INFERRED && src->end_ns > dst->start_ns && src->call < dst->call) {
            reach[src->call] = MAX(reach[src->call], dst->call);
            wrong++;
        }
    }
    for (uint32_t i = 0; wrong && i < trace->calls.count; i++) {
        if (all || i < end)
            guess_retract(&trace->calls.items[i]);
        end = MAX(end, reach[i]);
    }
    free(reach);
    return wrong;
}

static void outcomes_count(const struct trace *trace, struct anomaly_counts *anomalies)
{
    array_each (call, &trace->calls) {
        bool on_stream = call->role == CALL_STREAM_WAIT;
        bool unbound = call->role == CALL_STREAM_SYNC               ? call->stream == NONE
                       : on_stream || call->role == CALL_EVENT_SYNC ? call->record == NONE
                                                                    : false;

        if (unbound)
            anomalies->counts[on_stream ? ANOMALY_UNBOUND_WAIT : ANOMALY_UNBOUND_SYNC]++;
        else if (call->flags & CALL_INFERRED && (on_stream || call_waits(call)))
            anomalies->counts[on_stream ? ANOMALY_INFERRED_WAIT : ANOMALY_INFERRED_SYNC]++;
    }
}

int waits_infer(struct trace *trace, const struct wait_hints *hints,
                struct anomaly_counts *anomalies, struct error *err)
{
    action_array actions = {0};

    actions_list(&actions, trace, hints);
    actions_bind(&actions, trace, hints->count_records);
    links_apply(trace, &actions, anomalies);
    array_free(&actions);
    if (trace_finish(trace, err))
        return -1;
    for (int round = 0; round <= RETRACTION_ROUNDS; round++) {
        if (!contradictions_retract(trace, round == RETRACTION_ROUNDS))
            break;
        trace_derive_edges(trace);
    }
    outcomes_count(trace, anomalies);
    return 0;
}
