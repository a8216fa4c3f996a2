/* The order between ops that a trace's calls imply. */
#pragma once

#include "trace/trace.h"

/* The ops that each call launched: call i has ops[first[i]] to ops[first[i + 1] - 1], by node and
 * then by start. */
struct launches {
    uint32_t *first, *ops;
};

/* TRACE must be sorted. O(n). The caller frees LAUNCHES. */
void launches_index(struct launches *launches, const struct trace *trace);
void launches_free(struct launches *launches);

/* The indexes of all ops, by stream and then by start, for the caller to free. TRACE need not be
 * sorted. O(n log n). */
uint32_t *ops_by_stream(const struct trace *trace);

/* The legacy stream's rule, spelled out: before `call` acts, its stream waits for all that the
 * stream of the earlier call `after` had been given up to and including that call. */
struct legacy_wait {
    uint32_t call, after;
};
typedef ARRAY(struct legacy_wait) legacy_wait_array;

/* Appends the waits of a sorted TRACE, in order of `call`, without those that an earlier one
 * implies. */
void legacy_waits_find(legacy_wait_array *waits, const struct trace *trace);

/* Replaces the edges that follow from the calls: events, the legacy stream and host waits. Leaves
 * out most of those that follow from others, and of a host join keeps only the edge from the op
 * that ended last. trace_finish() calls this. */
void trace_derive_edges(struct trace *trace);

/* An op that a worker waited for. A worker's rows are consecutive, in the order of its waits. */
struct awaited_op {
    uint32_t op;
    uint32_t superseded; /* the row of its stream's next launch, or else the end of the worker's */
    uint8_t kind;        /* EDGE_HOST or EDGE_INFERRED */
};

/* An op that was launched after host waits for many streams. It has an edge from each awaited op
 * in the rows from `first` up to `end` that is not superseded before `end`. */
struct host_join {
    uint32_t op, first, end;
};

struct host_joins {
    ARRAY(struct awaited_op) awaited;
    ARRAY(struct host_join) joins;
};

/* Fills zeroed JOINS for a finished TRACE, in O(n). The caller frees them. */
void host_joins_find(struct host_joins *joins, const struct trace *trace);
void host_joins_free(struct host_joins *joins);

/* Sorts the edges, and drops repeats. */
void edges_sort(struct trace *trace);
