/* A trace as a timing graph, as in the critical path method: its nodes are the starts and ends of
 * ops and calls at their recorded times, and its edges lead from what each had to wait for.
 *
 * An edge arrives at its node at some time, and the last to arrive is the critical one. What lies
 * between that arrival and the node is the node's own work, which would follow a later arrival too.
 * So an edge can be late, at no cost, by as much as it arrived before the critical one.
 *
 * A trace has four or more nodes for each op, so a node stores little more than its critical edge.
 * Its number says what it is, and the trace has its time. Only slack needs the other edges. */
#pragma once

#include "trace/trace.h"

enum node_kind {
    NODE_OP_START,
    NODE_OP_END,
    NODE_CALL_START,
    NODE_CALL_END,
    NODE_JOIN, /* the latest of several nodes, and nothing of its own */
};

struct timing_edge {
    int64_t arrival_ns;
    uint32_t from, next;
};

/* The nodes of the ops come first, then those of the calls, and then the joins. */
struct timing_graph {
    const struct trace *trace;
    index_array critical;  /* for each node: the one, never a join, that that edge came from */
    int64_t *op_ready_ns;  /* for each op: when the critical edge arrived at its start */
    bool *arrives_on_time; /* for each other node but a join: that was at the node's own time */
    bool has_edges;
    index_array first_edges; /* for each node, the first of those into it, or NONE */
    ARRAY(struct timing_edge) edges;
    int64_t start_ns, end_ns; /* the span */
};

static inline uint32_t op_start(uint32_t op)
{
    return 2 * op;
}

static inline uint32_t op_end(uint32_t op)
{
    return 2 * op + 1;
}

static inline uint32_t call_start(const struct timing_graph *timing, uint32_t call)
{
    return 2 * (timing->trace->ops.count + call);
}

static inline uint32_t call_end(const struct timing_graph *timing, uint32_t call)
{
    return call_start(timing, call) + 1;
}

static inline enum node_kind node_kind_of(const struct timing_graph *timing, uint32_t node)
{
    if (node >= call_start(timing, timing->trace->calls.count))
        return NODE_JOIN;
    return (node < call_start(timing, 0) ? NODE_OP_START : NODE_CALL_START) + node % 2;
}

/* The op or the call of NODE, which is no join. */
static inline uint32_t node_subject(const struct timing_graph *timing, uint32_t node)
{
    return (node < call_start(timing, 0) ? node : node - call_start(timing, 0)) / 2;
}

/* NODE, or for a join the latest of those that it joins. */
static inline uint32_t node_resolve(const struct timing_graph *timing, uint32_t node)
{
    return node_kind_of(timing, node) == NODE_JOIN ? timing->critical.items[node] : node;
}

static inline int64_t node_time_ns(const struct timing_graph *timing, uint32_t node)
{
    const struct trace *trace = timing->trace;
    uint32_t own = node_resolve(timing, node), subject = node_subject(timing, own);

    if (own < call_start(timing, 0))
        return own % 2 ? trace->ops.items[subject].end_ns : trace->ops.items[subject].start_ns;
    return own % 2 ? trace->calls.items[subject].end_ns : trace->calls.items[subject].start_ns;
}

/* Starts TIMING with the nodes of TRACE, and each op's end linked to its start. */
void timing_init(struct timing_graph *timing, const struct trace *trace, bool for_slack);
void timing_free(struct timing_graph *timing);

/* The rest take NONE for a node that does not exist, and ignore it. */

/* A node for the later of A and B. */
uint32_t timing_join(struct timing_graph *timing, uint32_t a, uint32_t b);

/* An arrival after the time of TO counts as that time. Of equal arrivals, the first is critical.
 * Except at an op's start, an edge arrives at the time of one of its two nodes. */
void timing_link_at(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t arrival_ns);

/* An edge that arrives at the time of FROM. */
void timing_link(struct timing_graph *timing, uint32_t from, uint32_t to);

/* TO comes at least LAG_NS after FROM, but is not known to have waited for it. That counts for
 * slack alone. Add this after the other edges into TO. */
void timing_limit(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t lag_ns);

/* For each node, how much later it could be with the span's end where it is. The caller frees the
 * result. TIMING was started for this. O(n). */
int64_t *timing_slack_new(const struct timing_graph *timing);
