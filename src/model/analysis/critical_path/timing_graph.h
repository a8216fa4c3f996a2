/* A trace as a timing graph, as in the critical path method: its nodes are the starts and ends of
 * ops and calls at their recorded times, and its edges lead from what each had to wait for.
 *
 * An edge arrives at its node at some time, and the last to arrive is the critical one. What lies
 * between that arrival and the node is the node's own work, which would follow a later arrival too.
 * So an edge can be late, at no cost, by as much as it arrived before the critical one. */
#pragma once

#include "trace/trace.h"

enum node_kind {
    NODE_OP_START,
    NODE_OP_END,
    NODE_CALL_START,
    NODE_CALL_END,
    NODE_JOIN, /* the latest of several nodes, and nothing of its own */
};

struct timing_node {
    int64_t time_ns;
    int64_t ready_ns;  /* when the critical edge arrived; not after time_ns */
    uint32_t critical; /* the node, never a join, that that edge came from; or NONE */
    uint32_t edges;    /* the first of those into it, or NONE */
    uint32_t subject;  /* the op or the call */
    uint8_t kind;      /* enum node_kind */
};

struct timing_edge {
    int64_t arrival_ns;
    uint32_t from, next;
};

/* The nodes of the ops come first, at op_start() and op_end(). */
struct timing_graph {
    const struct trace *trace;
    ARRAY(struct timing_node) nodes;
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

/* Starts TIMING with the ops of TRACE, each end linked to its start. */
void timing_init(struct timing_graph *timing, const struct trace *trace);
void timing_free(struct timing_graph *timing);

/* Returns the new node. */
uint32_t timing_add(struct timing_graph *timing, enum node_kind kind, uint32_t subject,
                    int64_t time_ns);

/* The rest take NONE for a node that does not exist, and ignore it. */

/* A node for the later of A and B. */
uint32_t timing_join(struct timing_graph *timing, uint32_t a, uint32_t b);

/* An arrival after the time of TO counts as that time. Of equal arrivals, the first is critical. */
void timing_link_at(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t arrival_ns);

/* An edge that arrives at the time of FROM. */
void timing_link(struct timing_graph *timing, uint32_t from, uint32_t to);

/* TO comes at least LAG_NS after FROM, but is not known to have waited for it. That counts for
 * slack alone. Add this after the other edges into TO. */
void timing_limit(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t lag_ns);

/* For each node, how much later it could be with the span's end where it is. The caller frees the
 * result. O(n). */
int64_t *timing_slack_new(const struct timing_graph *timing);
