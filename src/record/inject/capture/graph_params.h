/* What the nodes of each instantiated graph do. They are read when it is made or updated, as its
 * source may be gone by the time that it is launched. The caller keeps other threads out. Functions
 * that return int give -1 when out of memory. */
#pragma once

#include "record/inject/capture/launch_params.h"
#include "record/inject/capture/memory.h"

struct graph_params_node {
    struct launch_params params;
    CUgraphNode handle; /* of the node, or of the child graph's node that it is inside */
};

struct graph_params {
    ARRAY(struct graph_params_node) nodes; /* kernels, copies and sets, in order of creation */
    struct map firsts;                     /* from a handle to the first of its nodes */
    allocation_array allocations;          /* that its nodes make */
    bool orders_outside; /* a node runs host code, or records or awaits something outside */
};

/* EXECUTABLE has been made from GRAPH; or with UPDATED, has taken its parameters. */
int graph_params_read(CUgraphExec executable, CUgraph graph, bool updated);

/* One NODE of it has been given PARAMETERS. */
int graph_params_amend(CUgraphExec executable, CUgraphNode node,
                       const CUgraphNodeParams *parameters);

void graph_params_discard(CUgraphExec executable);

/* NULL for a graph that was not seen. */
const struct graph_params *graph_params_of(CUgraphExec executable);
