/* The structure of CUDA graphs, which activity records lack. It is written whether or not a window
 * is open, as a graph may be launched long after it was built. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* A graph's own nodes and edges, as the driver lists them. */
struct graph_structure {
    CUgraphNode *nodes;
    size_t node_count;
    CUgraphNode *from, *to; /* of each edge */
    CUgraphEdgeData *edge_data;
    size_t edge_count;
};

/* Fills zeroed STRUCTURE, which the caller frees either way, and returns whether it could. */
bool graph_structure_read(struct graph_structure *structure, CUgraph graph);
void graph_structure_free(struct graph_structure *structure);

/* GRAPH has been instantiated as EXECUTABLE. Calls the driver. */
void graph_describe(CUgraphExec executable, CUgraph graph);

/* How many nodes EXECUTABLE has; 0 unless steps are timed. */
uint32_t graph_node_count(CUgraphExec executable);

/* Notes the Python stack at which a node is made, which for a stream capture is its launch's; and
 * the collective that it runs. */
void graph_node_created(const CUpti_GraphData *data);

void graph_node_cloned(const CUpti_GraphData *data);

/* Whether such a node runs host code, or records or awaits something outside its graph. */
bool node_orders_outside(CUgraphNodeType type);
