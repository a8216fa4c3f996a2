#include "record/inject/capture/graph_params.h"

#include <string.h>

#include "base/number.h"
#include "record/inject/graphs.h"
#include "record/inject/profiler.h"

static ARRAY(struct graph_params) graphs;
static struct map by_handle; /* a handle that comes back gets its old place */

static struct graph_params *graph_params_find(CUgraphExec executable)
{
    uint32_t index = map_get(&by_handle, (uintptr_t)executable, 0);

    return index == NONE ? NULL : &graphs.items[index];
}

const struct graph_params *graph_params_of(CUgraphExec executable)
{
    return graph_params_find(executable);
}

static void graph_params_free(struct graph_params *graph_params)
{
    array_each (node, &graph_params->nodes)
        launch_params_free(&node->params);
    array_free(&graph_params->nodes);
    map_free(&graph_params->firsts);
    array_free(&graph_params->allocations);
}

void graph_params_discard(CUgraphExec executable)
{
    struct graph_params *graph_params = graph_params_find(executable);

    if (graph_params)
        graph_params_free(graph_params);
}

static int graph_read(struct graph_params *graph_params, CUgraph graph, CUgraphNode outer);

/* A node that cannot be read is left out, and its op will have no captured op. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the program nests its graphs */
static int node_read(struct graph_params *graph_params, CUgraphNode node, CUgraphNode outer)
{
    struct graph_params_node read = {.handle = outer ? outer : node};
    struct launch_params *params = &read.params;
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_KERNEL_NODE_PARAMS kernel = {0};
    CUDA_MEM_ALLOC_NODE_PARAMS room = {0};
    CUgraph child;

    if (cu.cuGraphNodeGetType(node, &type) ||
        (!outer && cupti.cuptiGetGraphNodeId(node, &params->tag.node)))
        return 0;
    graph_params->orders_outside |= node_orders_outside(type);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH && !cu.cuGraphChildGraphNodeGetGraph(node, &child))
        return graph_read(graph_params, child, read.handle);
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && !cu.cuGraphMemAllocNodeGetParams(node, &room))
        return array_try_push(
            &graph_params->allocations,
            (struct allocation){room.dptr, (int64_t)room.bytesize, .kind = REGION_DEVICE});
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY && !cu.cuGraphMemcpyNodeGetParams(node, &params->copy))
        params->kind = CAPTURED_OP_COPY;
    else if (type == CU_GRAPH_NODE_TYPE_MEMSET &&
             !cu.cuGraphMemsetNodeGetParams(node, &params->set))
        params->kind = CAPTURED_OP_SET;
    else if (type != CU_GRAPH_NODE_TYPE_KERNEL || cu.cuGraphKernelNodeGetParams(node, &kernel))
        return 0;
    else if (launch_params_of_kernel_node(params, node, &kernel))
        return -1;

    uint32_t first =
        MIN(map_get(&graph_params->firsts, (uintptr_t)read.handle, 0), graph_params->nodes.count);

    if (!map_try_put(&graph_params->firsts, (uintptr_t)read.handle, 0, first) &&
        !array_try_push(&graph_params->nodes, read))
        return 0;
    launch_params_free(params);
    return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int graph_read(struct graph_params *graph_params, CUgraph graph, CUgraphNode outer)
{
    size_t count = 0;

    if (cu.cuGraphGetNodes(graph, NULL, &count) || !count)
        return 0;

    CUgraphNode *nodes = zeroed_try_new(count, sizeof *nodes);
    int rc = nodes ? 0 : -1;

    if (nodes && !cu.cuGraphGetNodes(graph, nodes, &count))
        for (size_t i = 0; !rc && i < count; i++)
            rc = node_read(graph_params, nodes[i], outer);
    free(nodes);
    return rc;
}

/* Moves the parameters of FRESH into the nodes at NODES, which ops go on naming by their old ids.
 */
static void nodes_refresh(struct graph_params_node *nodes, struct graph_params *fresh)
{
    array_each (node, &fresh->nodes) {
        struct launch_params old = nodes->params;

        node->params.tag.node = old.tag.node;
        nodes++->params = node->params;
        node->params = old;
    }
}

int graph_params_read(CUgraphExec executable, CUgraph graph, bool updated)
{
    struct graph_params fresh = {0};

    if (!graph_params_find(executable) &&
        (array_try_push(&graphs, fresh) ||
         map_try_put(&by_handle, (uintptr_t)executable, 0, graphs.count - 1)))
        return -1;

    struct graph_params *graph_params = graph_params_find(executable);
    int rc = graph_read(&fresh, graph, NULL);

    if (!rc && updated && fresh.nodes.count == graph_params->nodes.count) {
        nodes_refresh(graph_params->nodes.items, &fresh);
        graph_params_free(&fresh);
    } else {
        graph_params_free(graph_params);
        *graph_params = fresh;
    }
    return rc;
}

static int amendment_read(struct graph_params *fresh, CUgraphNode node,
                          const CUgraphNodeParams *parameters)
{
    struct graph_params_node read = {.params.kind = CAPTURED_OP_OPAQUE};
    CUDA_KERNEL_NODE_PARAMS kernel;

    /* Each structure here starts as its namesake outside the union does. */
    switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return graph_read(fresh, parameters->graph.graph, node);
    case CU_GRAPH_NODE_TYPE_KERNEL:
        memcpy(&kernel, &parameters->kernel, sizeof kernel);
        if (launch_params_of_kernel_node(&read.params, node, &kernel))
            return -1;
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        read.params.kind = CAPTURED_OP_COPY;
        read.params.copy = parameters->memcpy.copyParams;
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        read.params.kind = CAPTURED_OP_SET;
        memcpy(&read.params.set, &parameters->memset, sizeof read.params.set);
        break;
    default:
        return 0;
    }
    if (!array_try_push(&fresh->nodes, read))
        return 0;
    launch_params_free(&read.params);
    return -1;
}

int graph_params_amend(CUgraphExec executable, CUgraphNode node,
                       const CUgraphNodeParams *parameters)
{
    struct graph_params *graph_params = graph_params_find(executable), fresh = {0};

    if (!graph_params)
        return 0;

    uint32_t first =
        MIN(map_get(&graph_params->firsts, (uintptr_t)node, 0), graph_params->nodes.count);
    uint32_t count = 0;

    while (first + count < graph_params->nodes.count &&
           graph_params->nodes.items[first + count].handle == node)
        count++;

    int rc = amendment_read(&fresh, node, parameters);

    /* A graph that cannot be followed any more must not be replayed as it was. */
    if (!rc && fresh.nodes.count == count)
        nodes_refresh(graph_params->nodes.items + first, &fresh);
    else
        graph_params_free(graph_params);
    graph_params_free(&fresh);
    return rc;
}
