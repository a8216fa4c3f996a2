#include "trace/import/infer/actions.h"

#include <assert.h>

#include "base/number.h"
#include "trace/order.h"

enum {
    /* Fewer queries in a row than this are not a loop that waits for one event. */
    POLL_RUN = 4,
    /* How far the GPU's clock may run ahead of the host's. */
    CLOCK_SLACK_NS = 2000,
};

/* The latest calls of one thread. */
struct poll_run {
    uint32_t last, length; /* `length` calls in a row have had the last one's name */
};

struct action_lister {
    const struct trace *trace;
    action_array *actions;
    struct launches launches;
    /* For each call that ends a run of queries, when the query before it began. */
    int64_t *polled_since_ns;
    uint32_t frees[3]; /* the names of the calls that may wait for the device */
};

static void polls_find(struct action_lister *lister)
{
    const struct trace *trace = lister->trace;
    const struct call *calls = trace->calls.items;
    struct poll_run *runs = zeroed_new(trace->threads.count, sizeof *runs);

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        struct poll_run *run = &runs[calls[i].thread];
        bool goes_on = run->length && calls[run->last].name == calls[i].name;

        lister->polled_since_ns[i] = INT64_MAX;
        if (goes_on)
            lister->polled_since_ns[run->last] = INT64_MAX;
        if (goes_on && run->length + 1 >= POLL_RUN)
            lister->polled_since_ns[i] = calls[run->last].start_ns;
        *run = (struct poll_run){.last = i, .length = goes_on ? run->length + 1 : 1};
    }
    free(runs);
}

static void launch_describe(const struct action_lister *lister, struct sync_action *action)
{
    const struct launches *launches = &lister->launches;

    action->role = CALL_LAUNCH;
    action->start_ns = INT64_MAX;
    action->end_ns = INT64_MIN;
    for (uint32_t i = launches->first[action->call]; i < launches->first[action->call + 1]; i++) {
        const struct op *op = &lister->trace->ops.items[launches->ops[i]];

        action->start_ns = MIN(action->start_ns, op->start_ns);
        action->end_ns = MAX(action->end_ns, op->end_ns);
        action->name = op->name;
    }
}

/* False if CALL orders nothing. */
static bool action_describe(const struct action_lister *lister, const struct call *call,
                            struct sync_action *action)
{
    if (call_launches(call)) {
        launch_describe(lister, action);
        return action->start_ns != INT64_MAX;
    }
    action->start_ns = call->start_ns;
    action->end_ns = call->end_ns + CLOCK_SLACK_NS;
    if (call_is_query(call)) {
        bool stated = call->stream != NONE || call->record != NONE || action->stated.after != NONE;

        action->optional = true;
        action->start_ns = lister->polled_since_ns[action->call];
        return stated || action->start_ns != INT64_MAX;
    }
    for (size_t i = 0; i < LENGTH(lister->frees); i++) {
        if (call->role == CALL_OTHER && call->name == lister->frees[i]) {
            action->role = CALL_DEVICE_SYNC;
            action->optional = true;
        }
    }
    return action->role != CALL_OTHER;
}

static void actions_collect(struct action_lister *lister, const struct wait_hints *hints)
{
    const struct trace *trace = lister->trace;
    uint32_t next_hint = 0;

    array_each (call, &trace->calls) {
        struct sync_action action = {
            .call = array_index(&trace->calls, call),
            .thread = call->thread,
            .role = call->role,
            .event = -1,
            .joiner = NONE,
            .stated = {call->stream, NONE, NONE, call->record},
        };

        if (next_hint < hints->list.count && hints->list.items[next_hint].call == action.call) {
            const struct wait_hint *hint = &hints->list.items[next_hint++];

            action.event = hint->event;
            action.stated.source = hint->source;
            action.stated.after = call->record == NONE ? hint->after : call->record;
        }
        if (call->record != NONE && trace->calls.items[call->record].stream != NONE)
            action.stated.source = trace->calls.items[call->record].stream;
        if (action_describe(lister, call, &action))
            array_push(lister->actions, action);
    }
    assert(next_hint == hints->list.count); /* they are sorted, with at most one for a call */
}

static int action_compare(const void *left, const void *right, void *trace)
{
    const struct sync_action *a = left, *b = right;
    int order = COMPARE(action_process(trace, a), action_process(trace, b));

    return order ? order : COMPARE(a->call, b->call);
}

/* Ties each action to its neighbours. */
static void actions_chain(action_array *actions, const struct trace *trace)
{
    uint32_t *of_call = indexes_new(trace->calls.count);
    uint32_t *before = indexes_new(trace->threads.count);
    uint32_t *by_thread = indexes_new(trace->threads.count);
    uint32_t *by_stream = indexes_new(trace->streams.count);
    uint32_t *by_process = indexes_new(trace->processes.count);

    for (uint32_t i = 0; i < actions->count; i++) {
        struct sync_action *action = &actions->items[i];
        uint32_t record = trace->calls.items[action->call].record;

        of_call[action->call] = i;
        action->stated.record = record == NONE ? NONE : of_call[record];
        action->previous = before[action->thread];
        before[action->thread] = i;
    }
    for (uint32_t i = actions->count; i--;) {
        struct sync_action *action = &actions->items[i];
        uint32_t *of_process = &by_process[action_process(trace, action)];

        action->next_launch =
            by_thread[action->thread] != NONE ? by_thread[action->thread] : *of_process;
        if (action->role != CALL_LAUNCH)
            continue;
        action->next_on_stream = by_stream[action->stated.stream];
        if (action->next_on_stream != NONE)
            action->start_ns =
                MIN(action->start_ns, actions->items[action->next_on_stream].start_ns);
        by_stream[action->stated.stream] = by_thread[action->thread] = *of_process = i;
    }
    free(of_call);
    free(before);
    free(by_thread);
    free(by_stream);
    free(by_process);
}

/* Visits the launches before the action END, back to the last one on JOINER or to an earlier row of
 * waits. Returns the number of their streams, and with MARK notes where their branches end. */
static uint32_t branches_visit(action_array *actions, uint32_t end, uint32_t joiner, uint32_t *seen,
                               bool mark)
{
    uint32_t streams = 0, later = NONE, waits = 0;

    for (uint32_t i = end; i != NONE && waits < 2; i = actions->items[i].previous) {
        struct sync_action *action = &actions->items[i];

        if (action->role != CALL_LAUNCH) {
            waits += later != NONE && action->role == CALL_STREAM_WAIT;
            continue;
        }
        if (action->stated.stream == joiner)
            break;
        if (mark && action->stated.stream != later)
            action->joiner = joiner;
        later = action->stated.stream;
        streams += seen[later] != end;
        seen[later] = end;
        waits = 0;
    }
    return streams;
}

/* A row of as many waits as a thread has just used streams is taken to join those. Its branches are
 * then unlikely to have waited for each other, as joining the last would have been enough. */
static void joins_find(action_array *actions, const struct trace *trace)
{
    uint32_t *seen = indexes_new(trace->streams.count);
    uint32_t *row_waits = zeroed_new(trace->threads.count, sizeof *row_waits);

    for (uint32_t i = 0; i < actions->count; i++) {
        const struct sync_action *action = &actions->items[i];
        uint32_t *waits = &row_waits[action->thread];

        if (action->role == CALL_LAUNCH && *waits >= 2) {
            uint32_t streams =
                branches_visit(actions, action->previous, action->stated.stream, seen, false);

            if (streams >= 2 && streams <= *waits)
                branches_visit(actions, action->previous, action->stated.stream, seen, true);
        }
        *waits = action->role == CALL_LAUNCH ? 0 : *waits + (action->role == CALL_STREAM_WAIT);
    }
    free(seen);
    free(row_waits);
}

void actions_list(action_array *actions, const struct trace *trace, const struct wait_hints *hints)
{
    struct action_lister lister = {
        .trace = trace,
        .actions = actions,
        .polled_since_ns = zeroed_new(trace->calls.count, sizeof(int64_t)),
        .frees = {names_find(&trace->names, "cudaFree"), names_find(&trace->names, "cudaFreeHost"),
                  names_find(&trace->names, "hipFree")},
    };

    launches_index(&lister.launches, trace);
    polls_find(&lister);
    actions_collect(&lister, hints);
    free(lister.polled_since_ns);
    launches_free(&lister.launches);
    if (trace->processes.count > 1 && actions->count)
        qsort_r(actions->items, actions->count, sizeof *actions->items, action_compare,
                (void *)trace);
    actions_chain(actions, trace);
    joins_find(actions, trace);
}
