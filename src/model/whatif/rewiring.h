/* Other edges for the CUDA graphs that a capture launches, which `weir tune` tries in a replay. It
 * has no option, as only a plan's rules can say that the edges are enough. */
#pragma once

#include "model/graph/graph.h"

struct rewired_edge {
    uint32_t from, to; /* captured ops of one launch */
    bool programmatic;
};

struct rewiring {
    bool keeps_cupti; /* so every graph launch costs the host CUPTI_NODE_NS a node */
    /* For each captured op that begins a launch with other edges, its count of ops; else 0. */
    uint32_t *launch_sizes;
    ARRAY(struct rewired_edge) edges;     /* by `to` */
    ARRAY(struct relocation) relocations; /* as a graph's */
    int64_t relocated_bytes;
};

/* Rewrites those launches of GRAPH, and the launches of other steps that repeat them. GRAPH must be
 * as recorded. O(n log n). */
void rewiring_apply(const struct rewiring *rewiring, struct graph *graph);

void rewiring_free(struct rewiring *rewiring);
