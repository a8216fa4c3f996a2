/* Gives a source graph other edges and pointers, and takes them back. */
#include <string.h>

#include "record/inject/plan/source_graph.h"

/* The arguments go back in the form in which they came, as the program may yet read them. */
static int arguments_set(CUgraphNode node, const struct launch_params *old, uint8_t *bytes,
                         struct error *err)
{
    CUDA_KERNEL_NODE_PARAMS params = {0};
    size_t size = old->argument_bytes, offset, parameter_bytes;
    void *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                      CU_LAUNCH_PARAM_END};
    ARRAY(void *) pointers = {0};
    int rc = CU(err, cuGraphKernelNodeGetParams, node, &params);

    while (!rc && params.kernelParams &&
           kernel_parameter_find(old->kernel, pointers.count, &offset, &parameter_bytes))
        rc = array_try_push(&pointers, bytes + offset) ? error_memory(err) : 0;
    params.kernelParams = pointers.items;
    params.extra = pointers.items ? NULL : packed;
    rc = rc ?: CU(err, cuGraphKernelNodeSetParams, node, &params);
    array_free(&pointers);
    return rc;
}

/* Nothing documents that a node keeps its attributes, such as the size of its clusters. */
static int kernel_check(CUgraphNode node, const struct launch_params *old, const uint8_t *bytes,
                        struct error *err)
{
    CUDA_KERNEL_NODE_PARAMS params = {0};
    struct launch_params now = {0};

    if (CU(err, cuGraphKernelNodeGetParams, node, &params))
        return -1;
    if (launch_params_of_kernel_node(&now, node, &params))
        return error_memory(err);

    size_t size = old->argument_bytes;
    bool kept = now.bytes && now.argument_bytes == size &&
                now.attribute_count == old->attribute_count && !memcmp(now.bytes, bytes, size) &&
                !memcmp(now.bytes + size, old->bytes + size,
                        (size_t)old->attribute_count * ATTRIBUTE_BYTES);

    launch_params_free(&now);
    return kept ? 0 : error_set(err, STATUS_MISSING, "a node did not take its arguments as given");
}

static int words_set(CUgraphNode node, const struct launch_params *old, uint64_t *words,
                     struct error *err)
{
    CUDA_MEMSET_NODE_PARAMS set = old->set;
    CUDA_MEMCPY3D copy = old->copy;

    switch (old->kind) {
    case CAPTURED_OP_SET:
        set.dst = *words;
        return CU(err, cuGraphMemsetNodeSetParams, node, &set);
    case CAPTURED_OP_COPY:
        for (uint32_t end = 0; end < 2; end++)
            memcpy(copy_end(&copy, end), &words[end], sizeof *words);
        return CU(err, cuGraphMemcpyNodeSetParams, node, &copy);
    default:
        return arguments_set(node, old, (uint8_t *)words, err);
    }
}

static bool word_moves(const struct outline_word *word, const struct wiring *wiring)
{
    return wiring && word->buffer != NONE && wiring->offsets[word->buffer] != NOT_RELOCATED;
}

/* With no WIRING, the node gets the pointers that it had. With one, there is room to note it as
 * changed. */
static int pointers_set(struct source_graph *graph, uint32_t index, const struct wiring *wiring,
                        CUdeviceptr base, struct error *err)
{
    const struct outline *outline = &graph->outline;
    const struct outline_node *node = &outline->nodes.items[index];
    uint64_t *words = zeroed_try_new(node->word_count, sizeof *words), *next = words;

    if (!words)
        return error_memory(err);
    outline_each_word(word, outline, node) *next++ =
        word_moves(word, wiring) ? base + (uint64_t)wiring->offsets[word->buffer] +
                                       (word->value - outline->buffers.items[word->buffer].address)
                                 : word->value;

    int rc = words_set(graph->structure.nodes[index], &graph->params[index], words, err);

    if (!rc && wiring)
        graph->changed_nodes.items[graph->changed_nodes.count++] = index;
    if (!rc && node->kind == CAPTURED_OP_KERNEL)
        rc = kernel_check(graph->structure.nodes[index], &graph->params[index], (uint8_t *)words,
                          err);
    free(words);
    return rc;
}

/* Replaces whatever edges GRAPH has by those of WANTED. An update pairs edges by their order, so it
 * must be the same each time. */
static int edges_set(CUgraph graph, const struct graph_structure *wanted, struct error *err)
{
    struct graph_structure now = {0};
    int rc = graph_structure_read(&now, graph)
                 ? 0
                 : error_set(err, STATUS_MISSING, "the graph's edges cannot be read");

    if (!rc && now.edge_count)
        rc = CU(err, cuGraphRemoveDependencies, graph, now.from, now.to, now.edge_data,
                now.edge_count);
    if (!rc && wanted->edge_count)
        rc = CU(err, cuGraphAddDependencies, graph, wanted->from, wanted->to, wanted->edge_data,
                wanted->edge_count);
    graph_structure_free(&now);
    return rc;
}

static int edges_change(struct source_graph *graph, const outline_edge_array *edges,
                        struct error *err)
{
    const struct graph_structure *old = &graph->structure;
    struct graph_structure wanted = {
        .from = zeroed_try_new(edges->count, sizeof *wanted.from),
        .to = zeroed_try_new(edges->count, sizeof *wanted.to),
        .edge_data = zeroed_try_new(edges->count, sizeof *wanted.edge_data),
        .edge_count = edges->count,
    };
    struct map old_edges = {0};
    bool failed = !wanted.from || !wanted.to || !wanted.edge_data;

    for (uint32_t i = 0; !failed && i < old->edge_count; i++)
        failed = map_try_put(&old_edges, (uintptr_t)old->from[i], (uintptr_t)old->to[i], i);
    for (uint32_t i = 0; !failed && i < edges->count; i++) {
        wanted.from[i] = old->nodes[edges->items[i].from];
        wanted.to[i] = old->nodes[edges->items[i].to];
        if (edges->items[i].kind != OUTLINE_EDGE_FULL)
            wanted.edge_data[i] = old->edge_data[map_get(&old_edges, (uintptr_t)wanted.from[i],
                                                         (uintptr_t)wanted.to[i])];
    }
    graph->edges_changed = !failed;

    int rc = failed ? error_memory(err) : edges_set(graph->handle, &wanted, err);

    map_free(&old_edges);
    graph_structure_free(&wanted);
    return rc;
}

int source_graph_change(struct source_graph *graph, const struct wiring *wiring, CUdeviceptr base,
                        struct error *err)
{
    const struct outline *outline = &graph->outline;

    if (array_try_reserve(&graph->changed_nodes, outline->nodes.count))
        return error_memory(err);
    for (uint32_t i = 0; i < outline->nodes.count; i++) {
        bool moves = false;

        outline_each_word(word, outline, &outline->nodes.items[i]) moves |=
            word_moves(word, wiring);
        if (moves && pointers_set(graph, i, wiring, base, err))
            return -1;
    }
    return edges_change(graph, &wiring->edges, err);
}

int source_graph_restore(struct source_graph *graph, struct error *err)
{
    int rc = graph->edges_changed ? edges_set(graph->handle, &graph->structure, err) : 0;

    array_each (index, &graph->changed_nodes)
        rc |= pointers_set(graph, *index, NULL, 0, err);
    graph->edges_changed = false;
    graph->changed_nodes.count = 0;
    return rc;
}
