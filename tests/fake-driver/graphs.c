/* Graphs, which are made by capturing streams. Kernels and edges can then be added. */
#include "fake.h"

enum {
    SIDE_STREAM_IDS = 1000, /* a branch runs on a stream that the program does not know */
};

struct CUgraphNode_st {
    uint64_t id; /* 0 once its graph is destroyed */
    CUgraph graph;
    struct work work;
    index_array after;
    uint32_t side_stream; /* or 0 */
    CUgraphNode original; /* in an executable graph */
    bool followed;
    void *pointers[FAKE_MOST_PARAMETERS], *extra[5];
};

/* Its executable form is a copy. */
struct CUgraph_st {
    CUstream origin; /* NULL once it is destroyed */
    ARRAY(CUgraphNode) nodes;
    uint32_t latest_end; /* the mark of its latest launch, which the next follows on any stream */
};

static CUgraphNode node_add(CUgraph graph, const struct work *work, const index_array *after)
{
    static uint64_t latest_id;
    CUgraphNode node = fake_new(sizeof *node);

    node->id = ++latest_id;
    node->graph = graph;
    node->work = *work;
    array_append(&node->after, after);
    fake_push(&graph->nodes, node);
    fake_cupti_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
                        &(CUpti_GraphData){.graph = graph, .node = node});
    return node;
}

void fake_capture(CUstream stream, const struct work *work)
{
    CUgraph graph = stream->capture;

    array_each (index, &stream->frontier)
        graph->nodes.items[*index]->followed = true;
    node_add(graph, work, &stream->frontier)->side_stream =
        stream == graph->origin ? 0 : SIDE_STREAM_IDS + stream->id;
    stream->frontier.count = 0;
    fake_push(&stream->frontier, graph->nodes.count - 1);
}

static bool frontier_has(CUstream stream, uint32_t node)
{
    array_each (index, &stream->frontier) {
        if (*index == node)
            return true;
    }
    return false;
}

void fake_capture_follow(CUstream stream, const index_array *nodes)
{
    array_each (node, nodes) {
        if (!frontier_has(stream, *node))
            fake_push(&stream->frontier, *node);
    }
}

DRIVER(cuStreamBeginCapture, hStream, mode)
{
    CUstream stream = fake_stream(p->hStream);

    if (!stream || stream == stream->context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = fake_new(sizeof *stream->capture);
    stream->capture->origin = stream;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamEndCapture, hStream, phGraph)
{
    CUstream origin = fake_stream(p->hStream);
    CUgraph graph = *p->phGraph = origin ? origin->capture : NULL;
    CUresult result = CUDA_SUCCESS;

    if (!graph || graph->origin != origin)
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        if (!graph->nodes.items[i]->followed && !frontier_has(origin, i))
            result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    }
    array_each (stream, &origin->context->streams) {
        if ((*stream)->capture == graph) {
            (*stream)->capture = NULL;
            (*stream)->frontier.count = 0;
        }
    }
    return result;
}

static CUresult graph_check(CUgraph graph)
{
    return graph && graph->origin ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuGraphInstantiateWithFlags, phGraphExec, hGraph, flags)
{
    if (graph_check(p->hGraph))
        return CUDA_ERROR_INVALID_VALUE;

    CUgraph copy = fake_new(sizeof *copy);

    copy->origin = p->hGraph->origin;
    array_each (original, &p->hGraph->nodes) {
        CUpti_GraphData cloned = {.graph = copy,
                                  .originalGraph = p->hGraph,
                                  .node = node_add(copy, &(*original)->work, &(*original)->after),
                                  .originalNode = *original};

        cloned.node->original = *original;
        cloned.node->side_stream = (*original)->side_stream;
        fake_cupti_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &cloned);
    }
    fake_log("graph");
    *p->phGraphExec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

static CUresult graph_destroy(CUgraph graph)
{
    if (graph_check(graph))
        return CUDA_ERROR_INVALID_VALUE;
    array_each (node, &graph->nodes)
        (*node)->id = 0;
    graph->origin = NULL;
    return CUDA_SUCCESS;
}

DRIVER(cuGraphDestroy, hGraph)
{
    return graph_destroy(p->hGraph);
}

DRIVER(cuGraphExecDestroy, hGraphExec)
{
    return graph_destroy((CUgraph)p->hGraphExec);
}

DRIVER(cuGraphUpload, hGraph, hStream)
{
    return graph_check((CUgraph)p->hGraph);
}

/* Schedules node INDEX after its dependencies, unless MARKS has it already. Returns its mark. */
/* NOLINTNEXTLINE(misc-no-recursion): only an added edge can lead to a later node */
static uint32_t node_schedule(CUgraph graph, uint32_t index, CUstream stream, uint32_t begin,
                              uint32_t *marks)
{
    CUgraphNode node = graph->nodes.items[index];
    const struct origin origin = {stream->context,
                                  node->side_stream ? node->side_stream : stream->id,
                                  fake_correlation, node->id};
    index_array after = {0};

    if (marks[index])
        return marks[index];
    fake_push(&after, begin);
    array_each (dependency, &node->after)
        fake_push(&after, node_schedule(graph, *dependency, stream, begin, marks));
    return marks[index] = fake_schedule(&node->work, after, origin);
}

DRIVER(cuGraphLaunch, hGraph, hStream)
{
    CUgraph graph = (CUgraph)p->hGraph;
    CUstream stream = fake_stream(p->hStream);
    index_array marks = {0};

    if (graph_check(graph) || !stream || stream->capture)
        return CUDA_ERROR_INVALID_VALUE;
    fake_log("graph-launch");
    fake_sleep_until(fake_now_ns() + FAKE_LAUNCH_NS);

    uint32_t begin = fake_stream_queue(stream, FAKE_NO_WORK, fake_marks_of(graph->latest_end));

    while (marks.count < graph->nodes.count)
        fake_push(&marks, 0);
    for (uint32_t i = 0; i < marks.count; i++)
        node_schedule(graph, i, stream, begin, marks.items);
    graph->latest_end = fake_stream_queue(stream, FAKE_NO_WORK, marks);
    return CUDA_SUCCESS;
}

DRIVER(cuGraphGetNodes, hGraph, nodes, numNodes)
{
    for (size_t i = 0; p->nodes && i < MIN(*p->numNodes, p->hGraph->nodes.count); i++)
        p->nodes[i] = p->hGraph->nodes.items[i];
    *p->numNodes = p->hGraph->nodes.count;
    return graph_check(p->hGraph);
}

DRIVER(cuGraphGetEdges_v2, hGraph, from, to, edgeData, numEdges)
{
    size_t count = 0;

    array_each (node, &p->hGraph->nodes) {
        array_each (index, &(*node)->after) {
            if (p->from && count < *p->numEdges) {
                p->from[count] = p->hGraph->nodes.items[*index];
                p->to[count] = *node;
                p->edgeData[count] = (CUgraphEdgeData){0};
            }
            count++;
        }
    }
    *p->numEdges = count;
    return graph_check(p->hGraph);
}

static uint32_t node_index(CUgraphNode node)
{
    return LEADING(node->graph->nodes.count, node->graph->nodes.items[at]->id < node->id);
}

/* NULL if there is no such edge. */
static uint32_t *edge_find(CUgraphNode from, CUgraphNode to)
{
    array_each (index, &to->after)
        if (*index == node_index(from))
            return index;
    return NULL;
}

static void edge_remove(CUgraphNode from, CUgraphNode to)
{
    uint32_t *edge = edge_find(from, to);

    if (edge)
        *edge = to->after.items[--to->after.count];
}

DRIVER(cuGraphAddKernelNode_v2, phGraphNode, hGraph, dependencies, numDependencies, nodeParams)
{
    const CUDA_KERNEL_NODE_PARAMS *given = p->nodeParams;
    const CUlaunchConfig config = {given->gridDimX,
                                   given->gridDimY,
                                   given->gridDimZ,
                                   given->blockDimX,
                                   given->blockDimY,
                                   given->blockDimZ,
                                   .sharedMemBytes = given->sharedMemBytes};
    struct work work;

    if (graph_check(p->hGraph) ||
        fake_kernel_prepare(&work, &config, given->func, given->kernelParams, given->extra))
        return CUDA_ERROR_INVALID_VALUE;

    CUgraphNode node = *p->phGraphNode = node_add(p->hGraph, &work, &(index_array){0});

    node->side_stream = 2 * SIDE_STREAM_IDS + node_index(node);
    for (size_t i = 0; i < p->numDependencies; i++)
        fake_push(&node->after, node_index(p->dependencies[i]));
    return CUDA_SUCCESS;
}

DRIVER(cuGraphAddDependencies_v2, hGraph, from, to, edgeData, numDependencies)
{
    for (size_t i = 0; i < p->numDependencies; i++) {
        if (p->from[i]->graph != p->hGraph || edge_find(p->from[i], p->to[i]))
            return CUDA_ERROR_INVALID_VALUE;
        fake_push(&p->to[i]->after, node_index(p->from[i]));
    }
    return CUDA_SUCCESS;
}

DRIVER(cuGraphRemoveDependencies_v2, hGraph, from, to, edgeData, numDependencies)
{
    for (size_t i = 0; i < p->numDependencies; i++)
        edge_remove(p->from[i], p->to[i]);
    return CUDA_SUCCESS;
}

DRIVER(cuGraphDestroyNode, hNode)
{
    CUgraph graph = p->hNode->graph;
    uint32_t gone = node_index(p->hNode);

    array_each (node, &graph->nodes) {
        edge_remove(p->hNode, *node);
        array_each (index, &(*node)->after)
            *index -= *index > gone;
    }
    graph->nodes.count--;
    for (uint32_t i = gone; i < graph->nodes.count; i++)
        graph->nodes.items[i] = graph->nodes.items[i + 1];
    p->hNode->id = 0;
    return CUDA_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *nodeId)
{
    return (*nodeId = node->id) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

static CUresult node_check(CUgraphNode node, CUgraphNodeType type)
{
    return node->id && node->work.type == type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuGraphNodeGetType, hNode, type)
{
    *p->type = p->hNode->work.type;
    return node_check(p->hNode, *p->type);
}

/* The arguments come in the form in which they were given. */
DRIVER(cuGraphKernelNodeGetParams, hNode, nodeParams)
{
    CUgraphNode node = p->hNode;
    struct kernel *kernel = &node->work.kernel;
    const CUlaunchConfig *config = &kernel->config;

    if (node_check(node, CU_GRAPH_NODE_TYPE_KERNEL))
        return CUDA_ERROR_INVALID_VALUE;
    fake_arguments_point(node->pointers, kernel);
    node->extra[0] = CU_LAUNCH_PARAM_BUFFER_POINTER;
    node->extra[1] = kernel->arguments;
    node->extra[2] = CU_LAUNCH_PARAM_BUFFER_SIZE;
    node->extra[3] = &kernel->function->argument_bytes;
    *p->nodeParams =
        (CUDA_KERNEL_NODE_PARAMS){kernel->function,
                                  config->gridDimX,
                                  config->gridDimY,
                                  config->gridDimZ,
                                  config->blockDimX,
                                  config->blockDimY,
                                  config->blockDimZ,
                                  config->sharedMemBytes,
                                  .kernelParams = kernel->packed ? NULL : node->pointers,
                                  .extra = kernel->packed ? node->extra : NULL};
    return CUDA_SUCCESS;
}

/* One that was not set is all zeros. */
DRIVER(cuGraphKernelNodeGetAttribute, hNode, attr, value_out)
{
    const struct kernel *kernel = &p->hNode->work.kernel;

    if (node_check(p->hNode, CU_GRAPH_NODE_TYPE_KERNEL))
        return CUDA_ERROR_INVALID_VALUE;
    *p->value_out = (CUkernelNodeAttrValue){0};
    for (unsigned i = 0; i < kernel->config.numAttrs; i++) {
        if (kernel->attributes[i].id == p->attr)
            *p->value_out = kernel->attributes[i].value;
    }
    return CUDA_SUCCESS;
}

DRIVER(cuGraphMemcpyNodeGetParams, hNode, nodeParams)
{
    *p->nodeParams = p->hNode->work.copy;
    return node_check(p->hNode, CU_GRAPH_NODE_TYPE_MEMCPY);
}

DRIVER(cuGraphMemsetNodeGetParams, hNode, nodeParams)
{
    *p->nodeParams = p->hNode->work.set;
    return node_check(p->hNode, CU_GRAPH_NODE_TYPE_MEMSET);
}

/* Only the arguments may change. */
DRIVER(cuGraphExecKernelNodeSetParams, hGraphExec, hNode, nodeParams)
{
    array_each (node, &((CUgraph)p->hGraphExec)->nodes) {
        if ((*node)->original == p->hNode && !node_check(p->hNode, CU_GRAPH_NODE_TYPE_KERNEL))
            return fake_arguments_take(&(*node)->work.kernel, p->nodeParams->kernelParams,
                                       p->nodeParams->extra);
    }
    return CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuGraphExecUpdate, hGraphExec, hGraph, resultInfo)
{
    CUgraph executable = (CUgraph)p->hGraphExec;

    if (graph_check(p->hGraph) || executable->nodes.count != p->hGraph->nodes.count)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    for (uint32_t i = 0; i < executable->nodes.count; i++)
        if (executable->nodes.items[i]->after.count != p->hGraph->nodes.items[i]->after.count)
            return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    for (uint32_t i = 0; i < executable->nodes.count; i++)
        executable->nodes.items[i]->work = p->hGraph->nodes.items[i]->work;
    return CUDA_SUCCESS;
}
