/* The dependency graph: what each command has to wait for, as typed happens-before edges.
 *
 * CUDA's ordering rules are applied to a graph's commands here and nowhere else. The order of
 * issue, the race check, the critical path, the deadlock check, latency fitting and replay each
 * carry something of their own along these edges, such as a time or a vector clock.
 *
 * Node i is command i. A command that puts something on a stream completes when the stream has got
 * past it, a host wait completes when all that it waits for has, and a give when it is issued. An
 * edge says that a command cannot take effect until an earlier one has completed, so the order of
 * the array is a topological order. Each thread's own order needs no edges: it is the array's.
 *
 * A collective is a barrier, with a node of its own after those of the commands. The barrier is
 * passed once every member has started, and only a buffered one ends before then. These are the
 * only edges that can point backwards, and so the only ones that can close a cycle. */
#pragma once

#include "model/graph/graph.h"

enum dep_kind {
    DEP_STREAM,     /* from the previous command on its stream */
    DEP_EVENT,      /* into a stream wait, from the record */
    DEP_HOST_WAIT,  /* into a synchronisation or a successful query, from what it covers */
    DEP_HANDOFF,    /* into a take, from the give */
    DEP_GRAPH,      /* either of the first two, inside a CUDA graph launch */
    DEP_COLLECTIVE, /* into a barrier from a member's start, or into a member's end from it */
};

/* A guaranteed edge holds in every run. Where it joins two threads, they must also issue its two
 * commands in order. An edge is only observed if it leads from one thread's command into another's
 * device sync, which covers that command only if it happens to have been issued by then. Whether
 * hand-offs ensure that is for happens_before.h to say. */
struct dep_edge {
    uint32_t from; /* a node */
    uint8_t kind;  /* enum dep_kind */
    bool guaranteed;
};

/* The edge from a command's own stream comes first. A device sync has edges from the device's
 * previous sync and from the streams that were used since, which keeps their number linear. */
struct dep_graph {
    ARRAY(struct dep_edge) edges; /* by the node that they lead into */
    uint32_t *first;              /* for each node and one more, its first edge */
    uint32_t node_count;
};

/* The edges of GRAPH, for the caller to free. O(n), and about 13 bytes a command. */
struct dep_graph dep_graph_build(const struct graph *graph);

/* Only the edges among the commands from BEGIN up to END, in time proportional to those. Ask it
 * about no other commands. */
struct dep_graph dep_graph_build_range(const struct graph *graph, uint32_t begin, uint32_t end);

void dep_graph_free(struct dep_graph *deps);

/* Declares EDGE, a pointer that visits each edge into NODE. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define dep_each(edge, deps, node)                                                                 \
    for (const struct dep_edge *edge = (deps)->edges.items + (deps)->first[node],                  \
                               *edge##_end = (deps)->edges.items + (deps)->first[(node) + 1];      \
         edge < edge##_end; edge++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether EDGE, into COMMAND, makes its thread wait until another thread has issued its source. */
static inline bool dep_orders_threads(const struct graph *graph, const struct dep_edge *edge,
                                      uint32_t command)
{
    return edge->guaranteed && edge->kind != DEP_COLLECTIVE &&
           graph->commands.items[edge->from].thread != graph->commands.items[command].thread;
}

/* The record that COMMAND waits for. COMMAND is a stream wait or an event sync. */
static inline uint32_t dep_record(const struct dep_graph *deps, uint32_t command)
{
    return deps->edges.items[deps->first[command + 1] - 1].from;
}

/* The latest of TIMES_NS, which has a time for each command, over the commands that COMMAND waits
 * for; FLOOR_NS if that is later. */
static inline int64_t dep_latest_ns(const struct dep_graph *deps, uint32_t command,
                                    const int64_t *times_ns, int64_t floor_ns)
{
    dep_each (edge, deps, command)
        if (edge->kind != DEP_COLLECTIVE && times_ns[edge->from] > floor_ns)
            floor_ns = times_ns[edge->from];
    return floor_ns;
}
