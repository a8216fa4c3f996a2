/* The inference's view of a trace. A synchronisation action is a call that orders GPU work: a
 * launch, an event record, a stream wait, or a sync or query on the host. */
#pragma once

#include "trace/import/infer/infer.h"

/* What a record, wait or sync is tied to. NONE stands for unknown. */
struct wait_link {
    uint32_t stream; /* its own */
    uint32_t record; /* an action; NONE too where the record was not logged */
    uint32_t source; /* the record's stream */
    uint32_t after;  /* the call that is the record, or that it followed */
};

struct sync_action {
    /* Of a launch: when its stream next starts an op, from this one on, and when its ops end.
     * Of a host wait: between which times the awaited work ended, if the host had to wait. */
    int64_t start_ns, end_ns;
    int64_t event; /* below 0 if unknown */
    struct wait_link stated, link;
    uint32_t call, thread;
    uint32_t name;           /* of a launch's op */
    uint32_t previous;       /* the thread's action before it */
    uint32_t next_launch;    /* the thread's, else the process's */
    uint32_t next_on_stream; /* of a launch */
    uint32_t place; /* of a record among the records; of a first wait among the single-use events */
    uint32_t likely_stream; /* of a record: where its thread was working */
    uint32_t joiner; /* of a launch that ends one of several branches: the stream that joins them */
    uint8_t role;    /* enum call_role; CALL_LAUNCH for a graph too */
    bool optional;   /* a call that is a host wait only if the times say so */
    bool claimed;    /* a record that some wait is bound to */
    bool spare;      /* a record that no wait claimed in the round before */
};

typedef ARRAY(struct sync_action) action_array;

/* Lists the actions by process, and then in order of issue. */
void actions_list(action_array *actions, const struct trace *trace, const struct wait_hints *hints);

/* Fills in each action's `link`. A wait for an event is bound if that has a source, and another
 * host wait if it has a stream. */
void actions_bind(action_array *actions, const struct trace *trace, bool count_records);

static inline uint32_t action_process(const struct trace *trace, const struct sync_action *action)
{
    return trace->threads.items[action->thread].process;
}

static inline bool action_awaits_event(const struct sync_action *action)
{
    return action->role == CALL_STREAM_WAIT || action->role == CALL_EVENT_SYNC ||
           action->role == CALL_EVENT_QUERY;
}

static inline bool call_is_query(const struct call *call)
{
    return call->role == CALL_EVENT_QUERY || call->role == CALL_STREAM_QUERY;
}
