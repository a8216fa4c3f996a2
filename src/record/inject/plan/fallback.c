#include "record/inject/plan/fallback.h"

#include <string.h>

#define CALLBACK(function) CUPTI_DRIVER_TRACE_CBID_##function

int fallback_prepare(struct fallback *fallback, const struct source_graph *graph, struct error *err)
{
    const struct graph_structure *structure = &graph->structure;

    fallback->cloned_nodes = zeroed_try_new(structure->node_count, sizeof *fallback->cloned_nodes);
    if (!fallback->cloned_nodes)
        return error_memory(err);
    if (CU(err, cuGraphClone, &fallback->clone, graph->handle))
        return -1;
    for (uint32_t i = 0; i < structure->node_count; i++) {
        CUgraphNode node = structure->nodes[i];

        if (CU(err, cuGraphNodeFindInClone, &fallback->cloned_nodes[i], node, fallback->clone))
            return -1;
        if (array_try_push(&fallback->nodes, node) ||
            map_try_put(&fallback->indexes, (uintptr_t)node, 0, i))
            return error_memory(err);
    }
    return 0;
}

void fallback_swap_clones(struct fallback *fallback, struct fallback *update)
{
    struct fallback old = *fallback;

    fallback->clone = update->clone;
    fallback->cloned_nodes = update->cloned_nodes;
    update->clone = old.clone;
    update->cloned_nodes = old.cloned_nodes;
}

bool callback_sets_node(uint32_t callback)
{
    return callback == CALLBACK(cuGraphExecKernelNodeSetParams) ||
           callback == CALLBACK(cuGraphExecKernelNodeSetParams_v2) ||
           callback == CALLBACK(cuGraphExecMemcpyNodeSetParams) ||
           callback == CALLBACK(cuGraphExecMemsetNodeSetParams) ||
           callback == CALLBACK(cuGraphExecNodeSetParams) ||
           callback == CALLBACK(cuGraphNodeSetEnabled);
}

static int nodes_enable(const struct fallback *fallback, CUgraphExec rewired, bool enabled,
                        struct error *err)
{
    array_each (node, &fallback->nodes)
        if (CU(err, cuGraphNodeSetEnabled, rewired, *node, enabled))
            return -1;
    return 0;
}

static int call_repeat(CUgraphExec executable, CUgraphNode node, uint32_t callback,
                       const void *arguments, struct error *err)
{
    const cuGraphExecKernelNodeSetParams_v2_params *kernel = arguments;
    const cuGraphExecMemcpyNodeSetParams_params *copy = arguments;
    const cuGraphExecMemsetNodeSetParams_params *set = arguments;
    const cuGraphExecNodeSetParams_params *any = arguments;
    const cuGraphNodeSetEnabled_params *enable = arguments;
    CUDA_KERNEL_NODE_PARAMS widened = {0};

    switch (callback) {
    case CALLBACK(cuGraphExecKernelNodeSetParams): /* whose structure is the start of today's */
        memcpy(&widened, kernel->nodeParams, sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
        return CU(err, cuGraphExecKernelNodeSetParams, executable, node, &widened);
    case CALLBACK(cuGraphExecKernelNodeSetParams_v2):
        return CU(err, cuGraphExecKernelNodeSetParams, executable, node, kernel->nodeParams);
    case CALLBACK(cuGraphExecMemcpyNodeSetParams):
        return CU(err, cuGraphExecMemcpyNodeSetParams, executable, node, copy->copyParams,
                  copy->ctx);
    case CALLBACK(cuGraphExecMemsetNodeSetParams):
        return CU(err, cuGraphExecMemsetNodeSetParams, executable, node, set->memsetParams,
                  set->ctx);
    case CALLBACK(cuGraphExecNodeSetParams):
        return CU(err, cuGraphExecNodeSetParams, executable, node, any->nodeParams);
    default:
        return CU(err, cuGraphNodeSetEnabled, executable, node, enable->isEnabled);
    }
}

int fallback_follow(struct fallback *fallback, CUgraphExec rewired, uint32_t callback,
                    const void *arguments, struct error *err)
{
    /* All these functions start with the same two arguments. */
    CUgraphNode node = ((const cuGraphNodeSetEnabled_params *)arguments)->hNode;
    uint32_t index = map_get(&fallback->indexes, (uintptr_t)node, 0);

    if (index == NONE)
        return error_set(err, STATUS_MISSING, "the node is not of the graph that was instantiated");
    if (!fallback->executable && (CU(err, cuGraphInstantiateWithFlags, &fallback->executable,
                                     fallback->clone, fallback->flags) ||
                                  nodes_enable(fallback, rewired, false, err)))
        return -1;
    return call_repeat(fallback->executable, fallback->cloned_nodes[index], callback, arguments,
                       err)
               ?: CU(err, cuGraphNodeSetEnabled, rewired, node, false);
}

int fallback_end(const struct fallback *fallback, CUgraphExec rewired, struct error *err)
{
    return fallback->executable ? nodes_enable(fallback, rewired, true, err) : 0;
}

void fallback_free(struct fallback *fallback)
{
    if (fallback->executable)
        cu.cuGraphExecDestroy(fallback->executable);
    if (fallback->clone)
        cu.cuGraphDestroy(fallback->clone);
    array_free(&fallback->nodes);
    free(fallback->cloned_nodes);
    map_free(&fallback->indexes);
    *fallback = (struct fallback){0};
}
