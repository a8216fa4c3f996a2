/* The blocks of PyTorch's caching allocator, and when each lived. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#include "base/array.h"

/* A block that was in use while the nodes from `first_node` to `last_node` of a graph were made. */
struct graph_block {
    uint64_t address, end;
    uint32_t first_node, last_node;
    bool temporary; /* it was allocated during the capture, and freed before the last node */
};
typedef ARRAY(struct graph_block) graph_block_array;

/* Starts to follow the allocator, if the program has one. */
void blocks_attach(void);

/* For CUPTI's callbacks. They call no driver function. */
void blocks_capture_begun(void);
void blocks_node_created(const CUpti_GraphData *data);
void blocks_node_cloned(const CUpti_GraphData *data);

/* Nodes will be made unseen, and may get the handles of those so far. */
void blocks_forget_nodes(void);

/* Appends the blocks of a graph with these COUNT > 0 NODES, by first node and then by address. It
 * has none unless a stream capture made all its nodes, in that order. Fails when out of memory. */
int blocks_of_graph(graph_block_array *blocks, const CUgraphNode *nodes, uint32_t count);
