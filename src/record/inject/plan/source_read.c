/* Makes the outline of a source graph. */
#include <string.h>

#include "base/digest.h"
#include "base/number.h"
#include "record/inject/capture/code.h"
#include "record/inject/plan/blocks.h"
#include "record/inject/plan/source_graph.h"

enum {
    LOWEST_ADDRESS = 1 << 16
};

struct buffer_finder {
    struct outline *outline;
    CUdevice device;
    graph_block_array blocks;
    index_array placed; /* blocks by address, each until a later one takes some of its room */
    struct map buffers; /* (address, end) of an allocation, or (block, 0), to its buffer */
};

_Static_assert(sizeof(void *) == sizeof(CUdeviceptr), "a host's address is read as a word");

CUdeviceptr *copy_end(CUDA_MEMCPY3D *copy, uint32_t end)
{
    if (end)
        return copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (void *)&copy->srcHost
                                                         : &copy->srcDevice;
    return copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (void *)&copy->dstHost : &copy->dstDevice;
}

#define DIGEST(...) digest_of((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__})).low

/* A window of the L2 cache is only a hint, and holds an address. */
static uint64_t kernel_shape(const struct launch_params *params)
{
    const uint32_t *grid = params->tag.grid, *block = params->tag.block;
    uint64_t shape = DIGEST(grid[0], grid[1], grid[2], block[0], block[1], block[2],
                            params->shared_bytes, params->argument_bytes);

    for (size_t i = 0; i < params->attribute_count; i++) {
        CUlaunchAttribute attribute;

        memcpy(&attribute, params->bytes + params->argument_bytes + i * ATTRIBUTE_BYTES,
               ATTRIBUTE_BYTES);
        if (attribute.id != CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW)
            shape = DIGEST(shape, attribute.id, attribute.value.clusterDim.x,
                           attribute.value.clusterDim.y, attribute.value.clusterDim.z);
    }
    return shape;
}

static uint64_t transfer_shape(const struct launch_params *params)
{
    const CUDA_MEMSET_NODE_PARAMS *set = &params->set;
    const CUDA_MEMCPY3D *copy = &params->copy;

    if (params->kind == CAPTURED_OP_SET)
        return DIGEST(set->value, set->elementSize, set->width, set->height,
                      set->height > 1 ? set->pitch : 0);
    return DIGEST(copy->srcXInBytes, copy->srcY, copy->srcZ, copy->srcPitch, copy->srcHeight,
                  copy->dstXInBytes, copy->dstY, copy->dstZ, copy->dstPitch, copy->dstHeight,
                  copy->WidthInBytes, copy->Height, copy->Depth);
}

/* The driver gives only the sizes of parameters. One of a single byte is often an empty functor. */
static void structs_mark(struct outline_word *words, const struct launch_params *params)
{
    size_t offset, size;

    for (size_t i = 0; kernel_parameter_find(params->kernel, i, &offset, &size); i++) {
        size_t end = MIN(offset + size, params->argument_bytes);

        if (size == sizeof(uint16_t) || size == sizeof(uint32_t) || size == sizeof(uint64_t))
            continue;
        for (size_t half = offset / sizeof(uint32_t); half * sizeof(uint32_t) < end; half++)
            words[half / 2].in_struct |= half % 2 ? IGNORE_HIGH_HALF : IGNORE_LOW_HALF;
    }
}

static int node_add(struct outline *outline, struct launch_params *params)
{
    bool is_kernel = params->kind == CAPTURED_OP_KERNEL;
    const char *name = is_kernel ? kernel_name(params->kernel) : NULL;
    struct outline_node node = {
        .name = name ? digest_of(name, strlen(name)).low : 0,
        .shape = is_kernel ? kernel_shape(params) : transfer_shape(params),
        .first_word = outline->words.count,
        .word_count = is_kernel ? DIVIDE_UP(params->argument_bytes, sizeof(uint64_t))
                                : 1U + (params->kind == CAPTURED_OP_COPY),
        .kind = params->kind,
    };

    for (uint32_t i = 0; i < node.word_count; i++) {
        struct outline_word word = {.buffer = NONE};
        size_t at = i * sizeof word.value;

        if (is_kernel)
            memcpy(&word.value, params->bytes + at,
                   MIN(sizeof word.value, params->argument_bytes - at));
        else if (params->kind == CAPTURED_OP_COPY)
            memcpy(&word.value, copy_end(&params->copy, i), sizeof word.value);
        else
            word.value = params->set.dst;
        if (array_try_push(&outline->words, word))
            return -1;
    }
    if (is_kernel && node.word_count)
        structs_mark(&outline->words.items[node.first_word], params);
    return array_try_push(&outline->nodes, node);
}

static bool kernel_is_device_updatable(CUgraphNode node)
{
    CUkernelNodeAttrValue value = {0};

    return !cu.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                                             &value) &&
           value.deviceUpdatableKernelNode.deviceUpdatable;
}

/* Leaves PARAMS opaque for a node that an outline cannot have. Fails when out of memory. */
static int params_read(struct launch_params *params, CUgraphNode node)
{
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_KERNEL_NODE_PARAMS kernel = {0};

    params->kind = CAPTURED_OP_OPAQUE;
    cu.cuGraphNodeGetType(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_MEMSET && !cu.cuGraphMemsetNodeGetParams(node, &params->set))
        params->kind = CAPTURED_OP_SET;
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY && !cu.cuGraphMemcpyNodeGetParams(node, &params->copy) &&
        params->copy.srcMemoryType != CU_MEMORYTYPE_ARRAY &&
        params->copy.dstMemoryType != CU_MEMORYTYPE_ARRAY)
        params->kind = CAPTURED_OP_COPY;
    if (type != CU_GRAPH_NODE_TYPE_KERNEL || kernel_is_device_updatable(node) ||
        cu.cuGraphKernelNodeGetParams(node, &kernel))
        return 0;
    return launch_params_of_kernel_node(params, node, &kernel);
}

static enum outline_edge_kind edge_kind(const CUgraphEdgeData *data)
{
    if (!memcmp(data, &(CUgraphEdgeData){0}, sizeof *data))
        return OUTLINE_EDGE_FULL;
    return data->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                   data->from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
               ? OUTLINE_EDGE_PROGRAMMATIC
               : OUTLINE_EDGE_OTHER;
}

static int edges_add(struct source_graph *graph)
{
    const struct graph_structure *structure = &graph->structure;
    struct map indexes = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < structure->node_count; i++)
        rc = map_try_put(&indexes, (uintptr_t)structure->nodes[i], 0, i);
    for (size_t i = 0; !rc && i < structure->edge_count; i++)
        rc = array_try_push(
            &graph->outline.edges,
            (struct outline_edge){map_get(&indexes, (uintptr_t)structure->from[i], 0),
                                  map_get(&indexes, (uintptr_t)structure->to[i], 0),
                                  edge_kind(&structure->edge_data[i])});
    map_free(&indexes);
    array_sort(&graph->outline.edges, outline_edge_compare);
    return rc;
}

/* As those of a stream capture are: each goes forward, and no two join the same nodes. */
static bool edges_are_plain(const outline_edge_array *edges)
{
    array_each (edge, edges)
        if (edge->from >= edge->to ||
            (edge > edges->items && !outline_edge_compare(edge - 1, edge)))
            return false;
    return true;
}

static const struct graph_block *placed_block(const struct buffer_finder *finder, uint32_t place)
{
    return &finder->blocks.items[finder->placed.items[place]];
}

/* Of the first block that ends beyond ADDRESS. */
static uint32_t place_find(const struct buffer_finder *finder, uint64_t address)
{
    return LEADING(finder->placed.count, placed_block(finder, at)->end <= address);
}

/* There is room for all blocks. */
static void block_place(struct buffer_finder *finder, uint32_t index)
{
    const struct graph_block *block = &finder->blocks.items[index];
    index_array *placed = &finder->placed;
    uint32_t first = place_find(finder, block->address), end = first;

    while (end < placed->count && placed_block(finder, end)->address < block->end)
        end++;
    memmove(placed->items + first + 1, placed->items + end, (placed->count - end) * sizeof index);
    placed->items[first] = index;
    placed->count += first + 1 - end;
}

/* False unless ADDRESS is in memory that CUDA knows. */
static bool allocation_find(struct outline_buffer *buffer, uint64_t address, CUdevice own)
{
    CUdeviceptr start;
    size_t size_bytes;
    unsigned type = 0, managed = 0;
    int device = own;

    if (address < LOWEST_ADDRESS || address >= ADDRESS_LIMIT ||
        cu.cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address) ||
        cu.cuPointerGetAttribute(&size_bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address) ||
        address - start >= size_bytes)
        return false;
    cu.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    cu.cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
    cu.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);

    bool is_own = type == CU_MEMORYTYPE_DEVICE && !managed && device == own;

    *buffer = (struct outline_buffer){
        start, start + size_bytes, NONE, NONE, is_own ? BUFFER_ALLOCATION : BUFFER_SHARED, false};
    return true;
}

/* Narrows BUFFER to the block that held ADDRESS when NODE was made, and returns that; or to the
 * room between the blocks on either side, and returns NONE. */
static uint32_t buffer_narrow(struct outline_buffer *buffer, const struct buffer_finder *finder,
                              uint64_t address, uint32_t node)
{
    uint32_t after = place_find(finder, address), before = after;

    while (after < finder->placed.count && placed_block(finder, after)->last_node < node)
        after++;

    const struct graph_block *next =
        after < finder->placed.count ? placed_block(finder, after) : NULL;

    if (next && next->address <= address) {
        *buffer = (struct outline_buffer){next->address,
                                          next->end,
                                          next->temporary ? next->first_node : NONE,
                                          next->temporary ? next->last_node : NONE,
                                          BUFFER_BLOCK,
                                          false};
        return finder->placed.items[after];
    }
    while (before && placed_block(finder, before - 1)->last_node < node)
        before--;
    buffer->end = next ? MIN(buffer->end, next->address) : buffer->end;
    buffer->address =
        before ? MAX(buffer->address, placed_block(finder, before - 1)->end) : buffer->address;
    return NONE;
}

static int word_resolve(struct buffer_finder *finder, struct outline_word *word, uint32_t node)
{
    struct outline_buffer buffer;

    if (!allocation_find(&buffer, word->value, finder->device))
        return 0;

    uint32_t block =
        buffer.kind == BUFFER_SHARED ? NONE : buffer_narrow(&buffer, finder, word->value, node);
    uint64_t high = block == NONE ? buffer.address : block, low = block == NONE ? buffer.end : 0;

    word->buffer = map_get(&finder->buffers, high, low);
    if (word->buffer != NONE)
        return 0;
    word->buffer = finder->outline->buffers.count;
    return map_try_put(&finder->buffers, high, low, word->buffer)
               ?: array_try_push(&finder->outline->buffers, buffer);
}

static int buffers_add(struct source_graph *graph, CUdevice device)
{
    struct outline *outline = &graph->outline;
    struct buffer_finder finder = {.outline = outline, .device = device};
    bool failed = blocks_of_graph(&finder.blocks, graph->structure.nodes, outline->nodes.count) ||
                  array_try_reserve(&finder.placed, finder.blocks.count);

    for (uint32_t node = 0, block = 0; !failed && node < outline->nodes.count; node++) {
        for (; block < finder.blocks.count && finder.blocks.items[block].first_node == node;
             block++)
            block_place(&finder, block);
        outline_each_word(word, outline, &outline->nodes.items[node]) failed =
            failed || word_resolve(&finder, word, node);
    }
    array_free(&finder.blocks);
    array_free(&finder.placed);
    map_free(&finder.buffers);
    return failed ? -1 : 0;
}

static enum graph_fate outline_make(struct source_graph *graph, CUdevice device)
{
    const struct graph_structure *structure = &graph->structure;

    if (!(graph->params = zeroed_try_new(structure->node_count, sizeof *graph->params)))
        return FATE_FAILED;
    for (size_t i = 0; i < structure->node_count; i++) {
        if (params_read(&graph->params[i], structure->nodes[i]))
            return FATE_FAILED;
        if (graph->params[i].kind == CAPTURED_OP_OPAQUE)
            return FATE_UNSUPPORTED;
        if (node_add(&graph->outline, &graph->params[i]))
            return FATE_FAILED;
    }
    if (edges_add(graph))
        return FATE_FAILED;
    if (!edges_are_plain(&graph->outline.edges))
        return FATE_UNSUPPORTED;
    return buffers_add(graph, device) ? FATE_FAILED : FATE_UNMATCHED;
}

enum graph_fate source_graph_read(struct source_graph *graph, CUgraph handle, struct error *err)
{
    CUdevice device;

    graph->handle = handle;
    if (!handle || cu.cuCtxGetDevice(&device) || !graph_structure_read(&graph->structure, handle) ||
        !graph->structure.node_count)
        return FATE_UNSUPPORTED;

    enum graph_fate fate = outline_make(graph, device);

    if (fate == FATE_FAILED)
        error_memory(err);
    return fate;
}

void source_graph_free(struct source_graph *graph)
{
    for (size_t i = 0; graph->params && i < graph->structure.node_count; i++)
        launch_params_free(&graph->params[i]);
    free(graph->params);
    graph_structure_free(&graph->structure);
    outline_free(&graph->outline);
    array_free(&graph->changed_nodes);
    *graph = (struct source_graph){0};
}
