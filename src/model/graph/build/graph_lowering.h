/* A graph launch's nodes and edges, as the commands that stream capture would have seen. */
#pragma once

#include "model/graph/graph.h"

struct graph_lowering;

/* Appends to GRAPH, which must outlive the result. */
struct graph_lowering *graph_lowering_new(struct graph *graph);

/* Appends what follows BEGIN, up to its GRAPH_END, for the COUNT > 0 OPS of its call in their order
 * of nodes. O((nodes + edges) * branches). */
void graph_lowering_run(struct graph_lowering *lowering, const struct command *begin,
                        const uint32_t *ops, uint32_t count);

/* The same with the EDGE_COUNT EDGES between OPS in place of the trace's, in the order of their
 * ends in OPS. All of the launch's streams but its own are then new ones. */
void graph_lowering_run_with(struct graph_lowering *lowering, const struct command *begin,
                             const uint32_t *ops, uint32_t count, const struct edge *edges,
                             uint32_t edge_count);

/* Accepts NULL. */
void graph_lowering_free(struct graph_lowering *lowering);
