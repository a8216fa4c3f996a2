/* Graphs, which are made by capturing streams. Kernels and edges can then be added, and nodes
 * changed. A programmatic edge is kept as such, but orders all that a full one does. */
#include "fake.h"

enum {
    SIDE_STREAM_IDS = 1000, /* a branch runs on a stream that the program does not know */
};

struct CUgraphNode_st {
    uint64_t id; /* 0 once its graph is destroyed */
    CUgraph graph;
    struct work work;
    index_array after;
    CUgraphNode programmatic; /* the one of those whose edge is so, or NULL */
    uint32_t side_stream;     /* or 0 */
    CUgraphNode original;     /* in an executable graph or a clone */
    bool followed, disabled;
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

static bool work_is_programmatic(const struct work *work)
{
    const struct kernel *kernel = &work->kernel;

    for (unsigned i = 0; work->type == CU_GRAPH_NODE_TYPE_KERNEL && i < kernel->config.numAttrs;
         i++)
        if (kernel->attributes[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return kernel->attributes[i].value.programmaticStreamSerializationAllowed;
    return false;
}

void fake_capture(CUstream stream, const struct work *work)
{
    CUgraph graph = stream->capture;
    CUgraphNode previous =
        stream->frontier.count ? graph->nodes.items[*stream->frontier.items] : NULL;

    array_each (index, &stream->frontier)
        graph->nodes.items[*index]->followed = true;

    CUgraphNode node = node_add(graph, work, &stream->frontier);

    node->side_stream = stream == graph->origin ? 0 : SIDE_STREAM_IDS + stream->id;
    if (previous && previous->work.type == CU_GRAPH_NODE_TYPE_KERNEL && work_is_programmatic(work))
        node->programmatic = previous;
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

static uint32_t node_index(CUgraphNode node)
{
    return LEADING(node->graph->nodes.count, node->graph->nodes.items[at]->id < node->id);
}

static CUgraph graph_copy(CUgraph graph)
{
    CUgraph copy = fake_new(sizeof *copy);

    copy->origin = graph->origin;
    array_each (original, &graph->nodes) {
        CUpti_GraphData cloned = {.graph = copy,
                                  .originalGraph = graph,
                                  .node = node_add(copy, &(*original)->work, &(*original)->after),
                                  .originalNode = *original};

        cloned.node->original = *original;
        cloned.node->side_stream = (*original)->side_stream;
        fake_cupti_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &cloned);
    }
    array_each (node, &copy->nodes)
        if ((*node)->original->programmatic)
            (*node)->programmatic = copy->nodes.items[node_index((*node)->original->programmatic)];
    return copy;
}

DRIVER(cuGraphInstantiateWithFlags, phGraphExec, hGraph, flags)
{
    uint32_t edges = 0, programmatic = 0;

    if (graph_check(p->hGraph))
        return CUDA_ERROR_INVALID_VALUE;
    array_each (node, &p->hGraph->nodes) {
        edges += (*node)->after.count;
        programmatic += (*node)->programmatic != NULL;
    }
    *p->phGraphExec = (CUgraphExec)graph_copy(p->hGraph);
    fake_log("graph");
    fake_log("edges %u %u", edges, programmatic);
    return CUDA_SUCCESS;
}

DRIVER(cuGraphClone, phGraphClone, originalGraph)
{
    if (graph_check(p->originalGraph))
        return CUDA_ERROR_INVALID_VALUE;
    *p->phGraphClone = graph_copy(p->originalGraph);
    return CUDA_SUCCESS;
}

/* The node of COPY that was made from ORIGINAL, which must still exist; or NULL. */
static CUgraphNode node_in_copy(void *copy, CUgraphNode original)
{
    if (graph_check(copy) || !original->id)
        return NULL;
    array_each (node, &((CUgraph)copy)->nodes)
        if ((*node)->original == original)
            return *node;
    return NULL;
}

DRIVER(cuGraphNodeFindInClone, phNode, hOriginalNode, hClonedGraph)
{
    *p->phNode = node_in_copy(p->hClonedGraph, p->hOriginalNode);
    return *p->phNode ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuGraphNodeSetEnabled, hGraphExec, hNode, isEnabled)
{
    CUgraphNode node = node_in_copy(p->hGraphExec, p->hNode);

    if (!node || node->work.type > CU_GRAPH_NODE_TYPE_MEMSET)
        return CUDA_ERROR_INVALID_VALUE;
    node->disabled = !p->isEnabled;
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
    return marks[index] = fake_schedule(node->disabled ? FAKE_NO_WORK : &node->work, after, origin);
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
    const CUgraphEdgeData programmatic = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                          .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    size_t count = 0;

    array_each (node, &p->hGraph->nodes) {
        array_each (index, &(*node)->after) {
            if (p->from && count < *p->numEdges) {
                p->from[count] = p->hGraph->nodes.items[*index];
                p->to[count] = *node;
                p->edgeData[count] =
                    p->from[count] == (*node)->programmatic ? programmatic : (CUgraphEdgeData){0};
            }
            count++;
        }
    }
    *p->numEdges = count;
    return graph_check(p->hGraph);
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
    if (to->programmatic == from)
        to->programmatic = NULL;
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

/* Only kernels can have a programmatic edge. */
DRIVER(cuGraphAddDependencies_v2, hGraph, from, to, edgeData, numDependencies)
{
    for (size_t i = 0; i < p->numDependencies; i++) {
        CUgraphNode from = p->from[i], to = p->to[i];
        bool programmatic = p->edgeData && p->edgeData[i].type;

        if (from->graph != p->hGraph || to->graph != p->hGraph || edge_find(from, to) ||
            (programmatic && (from->work.type != CU_GRAPH_NODE_TYPE_KERNEL ||
                              to->work.type != CU_GRAPH_NODE_TYPE_KERNEL)))
            return CUDA_ERROR_INVALID_VALUE;
        fake_push(&to->after, node_index(from));
        to->programmatic = programmatic ? from : to->programmatic;
    }
    return CUDA_SUCCESS;
}

/* An edge must be there, with the data that is given. */
DRIVER(cuGraphRemoveDependencies_v2, hGraph, from, to, edgeData, numDependencies)
{
    for (size_t i = 0; i < p->numDependencies; i++) {
        if (!edge_find(p->from[i], p->to[i]) ||
            (p->to[i]->programmatic == p->from[i]) != (p->edgeData && p->edgeData[i].type))
            return CUDA_ERROR_INVALID_VALUE;
        edge_remove(p->from[i], p->to[i]);
    }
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

/* Of a kernel, only the arguments may change; and of a copy or memset, only the addresses. */
static CUresult kernel_set(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params)
{
    if (!node || node_check(node, CU_GRAPH_NODE_TYPE_KERNEL))
        return CUDA_ERROR_INVALID_VALUE;
    return fake_arguments_take(&node->work.kernel, params->kernelParams, params->extra);
}

DRIVER(cuGraphKernelNodeSetParams, hNode, nodeParams)
{
    return kernel_set(p->hNode, p->nodeParams);
}

DRIVER(cuGraphExecKernelNodeSetParams, hGraphExec, hNode, nodeParams)
{
    return kernel_set(node_in_copy(p->hGraphExec, p->hNode), p->nodeParams);
}

DRIVER(cuGraphMemcpyNodeSetParams, hNode, nodeParams)
{
    if (node_check(p->hNode, CU_GRAPH_NODE_TYPE_MEMCPY))
        return CUDA_ERROR_INVALID_VALUE;
    p->hNode->work.copy.srcDevice = p->nodeParams->srcDevice;
    p->hNode->work.copy.dstDevice = p->nodeParams->dstDevice;
    return CUDA_SUCCESS;
}

DRIVER(cuGraphMemsetNodeSetParams, hNode, nodeParams)
{
    if (node_check(p->hNode, CU_GRAPH_NODE_TYPE_MEMSET))
        return CUDA_ERROR_INVALID_VALUE;
    p->hNode->work.set.dst = p->nodeParams->dst;
    return CUDA_SUCCESS;
}

/* Edges are paired by their order. */
static bool edges_are_equal(CUgraphNode a, CUgraphNode b)
{
    bool equal = a->after.count == b->after.count && !a->programmatic == !b->programmatic;

    for (uint32_t i = 0; equal && i < a->after.count; i++)
        equal = a->after.items[i] == b->after.items[i];
    return equal;
}

DRIVER(cuGraphExecUpdate, hGraphExec, hGraph, resultInfo)
{
    CUgraph executable = (CUgraph)p->hGraphExec;

    if (graph_check(p->hGraph) || executable->nodes.count != p->hGraph->nodes.count)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    for (uint32_t i = 0; i < executable->nodes.count; i++)
        if (!edges_are_equal(executable->nodes.items[i], p->hGraph->nodes.items[i]))
            return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    for (uint32_t i = 0; i < executable->nodes.count; i++)
        executable->nodes.items[i]->work = p->hGraph->nodes.items[i]->work;
    return CUDA_SUCCESS;
}

/* No kernel here reads a texture. */
DRIVER(cuTexObjectCreate, pTexObject, pResDesc, pTexDesc, pResViewDesc)
{
    *p->pTexObject = 1;
    return CUDA_SUCCESS;
}
