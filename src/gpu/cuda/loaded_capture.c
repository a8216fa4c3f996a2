#include "gpu/cuda/loaded_capture.h"

#include <string.h>

#include "base/child.h"
#include "base/number.h"
#include "gpu/cuda/replay_memory.h"
#include "gpu/phase.h"
#include "kernels/ranges.h"

enum {
    STAGING_ALIGNMENT = 256,
};

/* A captured op's ends and arguments, as they are here. */
struct patched_op {
    CUdeviceptr to, from;
    size_t staged; /* where its host data lies in either staging area */
};

struct loaded_capture {
    const struct trace *trace;
    const struct capture *capture;
    const struct graph *graph; /* or NULL */
    struct replay_memory memory;
    char **images; /* which the driver may go on reading, as it loads functions when needed */
    CUmodule *modules;
    CUfunction *functions;
    struct patched_op *patches;
    uint8_t *bytes; /* the capture's, with the pointers changed that had to be */
    CUdeviceptr relocated;
    int64_t relocated_bytes;
    /* What copies read from the host, after room for what they write to pageable memory. */
    char *pageable, *pinned;
    CUdeviceptr *received; /* for each buffer that a collective writes, where its data lies */
};

static const struct op *captured_op_op(const struct loaded_capture *loaded,
                                       const struct captured_op *captured_op)
{
    return &loaded->trace->ops.items[captured_op->op];
}

static int architecture_check(const struct loaded_capture *loaded, struct error *err)
{
    const struct device *recorded = NULL;
    CUdevice device;
    int major, minor;

    array_each (captured_op, &loaded->capture->captured_ops)
        if (!recorded && captured_op->kind == CAPTURED_OP_KERNEL)
            recorded =
                trace_stream_device(loaded->trace, captured_op_op(loaded, captured_op)->stream);
    if (CU(err, cuCtxGetDevice, &device) ||
        CU(err, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
           device) ||
        CU(err, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
        return -1;
    if (!recorded || !recorded->compute_major ||
        (recorded->compute_major == (uint32_t)major && recorded->compute_minor <= (uint32_t)minor))
        return 0;
    return error_set(err, STATUS_MISSING,
                     "its code is for the architecture sm_%u%u, and this GPU is sm_%d%d",
                     recorded->compute_major, recorded->compute_minor, major, minor);
}

static int modules_load(struct loaded_capture *loaded, struct error *err)
{
    if (!(loaded->images = module_images_read(loaded->memory.readers, err)))
        return -1;
    for (uint32_t i = 0; i < loaded->capture->modules.count; i++, child_pulse())
        if (CU(err, cuModuleLoadData, &loaded->modules[i], loaded->images[i]))
            return -1;
    return 0;
}

static int function_load(struct loaded_capture *loaded, uint32_t index, struct error *err)
{
    const struct function *wanted = &loaded->capture->functions.items[index];
    const char *name = capture_name(loaded->capture, wanted->name);
    CUfunction *function = &loaded->functions[index];

    child_pulse();
    if (CU(err, cuModuleGetFunction, function, loaded->modules[wanted->module], name) ||
        (wanted->shared_limit_bytes > 0 &&
         CU(err, cuFuncSetAttribute, *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            wanted->shared_limit_bytes)) ||
        (wanted->carveout >= 0 &&
         CU(err, cuFuncSetAttribute, *function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            wanted->carveout)) ||
        (wanted->large_clusters && CU(err, cuFuncSetAttribute, *function,
                                      CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1))) {
        error_prefix(err, "cannot load %.200s", name);
        return -1;
    }
    return 0;
}

CUdeviceptr loaded_capture_locate(const struct loaded_capture *loaded, uint32_t captured_op,
                                  uint64_t address, int64_t *size_bytes)
{
    const struct relocation *moves = loaded->graph ? loaded->graph->relocations.items : NULL;
    uint32_t count = loaded->graph ? loaded->graph->relocations.count : 0;
    uint32_t i =
        LEADING(count, moves[at].captured_op < captured_op ||
                           (moves[at].captured_op == captured_op &&
                            moves[at].address + (uint64_t)moves[at].size_bytes <= address));
    const struct relocation *next =
        i < count && moves[i].captured_op == captured_op ? &moves[i] : NULL;

    if (next && next->address <= address) {
        *size_bytes = MIN(*size_bytes, next->size_bytes - (int64_t)(address - next->address));
        return loaded->relocated + (uint64_t)next->offset + (address - next->address);
    }
    if (next)
        *size_bytes = MIN(*size_bytes, (int64_t)(next->address - address));
    return replay_memory_address(&loaded->memory, address);
}

static CUdeviceptr address_move(const struct loaded_capture *loaded, uint32_t captured_op,
                                uint64_t address)
{
    return loaded_capture_locate(loaded, captured_op, address, &(int64_t){1});
}

static void pointers_move(struct loaded_capture *loaded, uint32_t index)
{
    const struct captured_op *captured_op = &loaded->capture->captured_ops.items[index];

    loaded->patches[index].to = address_move(loaded, index, captured_op->to.address);
    loaded->patches[index].from = address_move(loaded, index, captured_op->from.address);
    for (uint64_t word, at = 0; at + sizeof word <= captured_op->argument_bytes;
         at += sizeof word) {
        memcpy(&word, captured_op_arguments(loaded->capture, captured_op) + at, sizeof word);
        word = address_move(loaded, index, word);
        memcpy(loaded->bytes + captured_op->arguments + at, &word, sizeof word);
    }
}

static size_t copy_bytes(const struct captured_op *captured_op)
{
    return (size_t)(captured_op->width_bytes * captured_op->rows * captured_op->slices);
}

static bool may_pin(const struct graph *graph)
{
    array_each (command, &graph->commands)
        if (command->kind == COMMAND_GRAPH_BEGIN ||
            (command->kind == COMMAND_LAUNCH &&
             graph->tasks.items[command->operand].flags & TASK_PINNED))
            return true;
    return false;
}

/* Each upload reads its own data, so that nothing has to be written to the host's memory in time.
 */
static int uploads_shm(struct loaded_capture *loaded, bool all_pinned, struct error *err)
{
    const struct capture *capture = loaded->capture;
    size_t size = 0;
    bool pins = all_pinned;
    void *pinned = NULL;

    array_each (captured_op, &capture->captured_ops)
        if (captured_op->kind == CAPTURED_OP_COPY && !captured_op->to.address)
            size = MAX(size, copy_bytes(captured_op));
    array_each (captured_op, &capture->captured_ops) {
        if (captured_op->kind != CAPTURED_OP_COPY || captured_op->data == NONE)
            continue;
        size = DIVIDE_UP(size, STAGING_ALIGNMENT) * STAGING_ALIGNMENT;
        loaded->patches[array_index(&capture->captured_ops, captured_op)].staged = size;
        size += copy_bytes(captured_op);
        pins |= captured_op->from.address != 0;
    }
    if (!(loaded->pageable = zeroed_try_new(size, 1)))
        return error_memory(err);
    if (size && pins && CU(err, cuMemHostAlloc, &pinned, size, 0))
        return -1;
    loaded->pinned = pinned;
    array_each (captured_op, &capture->captured_ops) {
        size_t staged = loaded->patches[array_index(&capture->captured_ops, captured_op)].staged;

        if (captured_op->kind != CAPTURED_OP_COPY || captured_op->data == NONE)
            continue;

        char *home = (captured_op->from.address ? loaded->pinned : loaded->pageable) + staged;

        child_pulse();
        if (blob_read(chunk_reader_pool_first(loaded->memory.readers), captured_op->data, 0,
                      (int64_t)copy_bytes(captured_op), home, err))
            return -1;
        if (loaded->pinned && !captured_op->from.address)
            memcpy(loaded->pinned + staged, home, copy_bytes(captured_op));
    }
    return 0;
}

/* The data of collectives lies on the GPU, unless it would take much of the room that is left. */
static int received_load(struct loaded_capture *loaded, struct error *err)
{
    const struct capture *capture = loaded->capture;
    chunk_place_array places = {0};
    size_t size = 0, free_bytes = 0;
    CUdeviceptr room = 0;

    array_each (buffer, &capture->collective_buffers) {
        loaded->received[array_index(&capture->collective_buffers, buffer)] = size;
        if (buffer->data == NONE)
            continue;
        chunk_places_add(&places, capture, buffer->data, size, NULL);
        size += DIVIDE_UP((size_t)buffer->size_bytes, STAGING_ALIGNMENT) * STAGING_ALIGNMENT;
    }

    int rc = size ? CU(err, cuMemGetInfo, &free_bytes, &(size_t){0}) : 0;

    if (!rc && size && (size > free_bytes / 4 || cu.cuMemAlloc(&room, size)))
        rc = CU(err, cuMemHostAlloc, (void **)&room, size, CU_MEMHOSTALLOC_DEVICEMAP);
    array_each (place, &places)
        place->address += room;
    for (uint32_t i = 0; i < capture->collective_buffers.count; i++)
        loaded->received[i] += room;
    if (!rc && size)
        rc = replay_memory_upload(&loaded->memory, &places, err);
    array_free(&places);
    return rc;
}

static int relocated_poison(const struct loaded_capture *loaded, struct error *err)
{
    if (loaded->relocated &&
        CU(err, cuMemsetD8Async, loaded->relocated, POISON, (size_t)loaded->relocated_bytes, NULL))
        return -1;
    return CU(err, cuCtxSynchronize);
}

static int everything_load(struct loaded_capture *loaded, const struct graph *graph,
                           struct error *err)
{
    const struct capture *capture = loaded->capture;

    phase_mute_kernels();
    phase_enter("mapping the capture's memory");
    if (architecture_check(loaded, err) || replay_memory_open(&loaded->memory, capture, err))
        return -1;
    phase_enter("loading the capture's code");
    if (modules_load(loaded, err))
        return -1;
    for (uint32_t i = 0; i < capture->functions.count; i++)
        if (function_load(loaded, i, err))
            return -1;
    phase_enter("loading the capture's memory");
    if (replay_memory_fill(&loaded->memory, loaded->modules, err) ||
        (loaded->relocated_bytes &&
         CU(err, cuMemAlloc, &loaded->relocated, (size_t)loaded->relocated_bytes)))
        return -1;
    for (uint32_t i = 0; i < capture->captured_ops.count; i++)
        pointers_move(loaded, i);
    if (uploads_shm(loaded, graph && may_pin(graph), err) || received_load(loaded, err))
        return -1;
    return relocated_poison(loaded, err);
}

struct loaded_capture *loaded_capture_open(const struct trace *trace, const struct graph *graph,
                                           struct error *err)
{
    static struct loaded_capture loaded; /* a process has room for one */
    const struct capture *capture = trace->capture;

    loaded = (struct loaded_capture){
        .trace = trace,
        .capture = capture,
        .graph = graph,
        .modules = zeroed_new(capture->modules.count, sizeof *loaded.modules),
        .functions = zeroed_new(capture->functions.count, sizeof *loaded.functions),
        .patches = zeroed_new(capture->captured_ops.count, sizeof *loaded.patches),
        .bytes = zeroed_new(capture->bytes.count, 1),
        .received = zeroed_new(capture->collective_buffers.count, sizeof *loaded.received),
        .relocated_bytes = graph ? graph->relocated_bytes : 0,
    };
    if (capture->bytes.count)
        memcpy(loaded.bytes, capture->bytes.items, capture->bytes.count);
    if (!everything_load(&loaded, graph, err))
        return &loaded;
    error_prefix_kind(err, ERROR_CAPTURE, "cannot set the capture up");
    return NULL;
}

int loaded_capture_back_up(struct loaded_capture *loaded, bool all, struct error *err)
{
    return replay_memory_back_up(&loaded->memory, all, err);
}

int loaded_capture_restore(struct loaded_capture *loaded, struct error *err)
{
    return replay_memory_restore(&loaded->memory, err) ? -1 : relocated_poison(loaded, err);
}

static int kernel_launch(const struct loaded_capture *loaded, const struct captured_op *captured_op,
                         CUstream stream, struct launch_options options, struct error *err)
{
    const struct shape *shape =
        &loaded->trace->shapes.items[captured_op_op(loaded, captured_op)->shape];
    CUlaunchAttribute attributes[ATTRIBUTE_LIMIT + 2];
    CUlaunchConfig config = {
        shape->grid[0],
        shape->grid[1],
        shape->grid[2],
        shape->block[0],
        shape->block[1],
        shape->block[2],
        captured_op->dynamic_shared_bytes,
        stream,
        attributes,
        captured_op->attribute_count,
    };
    size_t size = captured_op->argument_bytes;
    uint8_t *arguments = loaded->bytes + captured_op->arguments;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};

    memcpy(attributes, arguments + size, captured_op->attribute_count * sizeof *attributes);
    if (options.priority)
        attributes[config.numAttrs++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PRIORITY,
                                                            .value.priority = options.priority};
    /* Only a kernel that was launched so is known to wait for its predecessor by itself. */
    if (options.overlapped && shape->flags & SHAPE_PROGRAMMATIC)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    return CU(err, cuLaunchKernelEx, &config, loaded->functions[captured_op->function], NULL,
              size ? extra : NULL);
}

/* The host's end of a copy is staged without gaps. */
static struct place place_here(const struct captured_op *captured_op, const struct place *recorded,
                               CUdeviceptr here, const char *staged)
{
    int64_t row_bytes =
        staged || !recorded->row_bytes ? captured_op->width_bytes : recorded->row_bytes;

    return (struct place){staged ? (CUdeviceptr)staged : here, row_bytes,
                          staged || !recorded->slice_bytes ? row_bytes * captured_op->rows
                                                           : recorded->slice_bytes};
}

static int copy_launch(const struct loaded_capture *loaded, const struct captured_op *captured_op,
                       const struct patched_op *patch, CUstream stream, bool pinned,
                       struct error *err)
{
    const char *source = pinned || captured_op->from.address ? loaded->pinned : loaded->pageable;
    const char *target = pinned ? loaded->pinned : loaded->pageable;
    struct place from = place_here(captured_op, &captured_op->from, patch->from,
                                   captured_op->data == NONE ? NULL : source + patch->staged);
    struct place to = place_here(captured_op, &captured_op->to, patch->to,
                                 captured_op->to.address ? NULL : target);

    if (captured_op->rows * captured_op->slices == 1)
        return CU(err, cuMemcpyAsync, to.address, from.address, (size_t)captured_op->width_bytes,
                  stream);

    const CUDA_MEMCPY3D copy = {
        .srcMemoryType = captured_op->data == NONE ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST,
        .srcDevice = from.address,
        .srcHost = (const void *)from.address,
        .srcPitch = (size_t)from.row_bytes,
        .srcHeight = (size_t)(from.slice_bytes / from.row_bytes),
        .dstMemoryType = captured_op->to.address ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST,
        .dstDevice = to.address,
        .dstHost = (void *)to.address,
        .dstPitch = (size_t)to.row_bytes,
        .dstHeight = (size_t)(to.slice_bytes / to.row_bytes),
        .WidthInBytes = (size_t)captured_op->width_bytes,
        .Height = (size_t)captured_op->rows,
        .Depth = (size_t)captured_op->slices,
    };

    return CU(err, cuMemcpy3DAsync, &copy, stream);
}

static int set_launch(const struct captured_op *captured_op, CUdeviceptr to, CUstream stream,
                      struct error *err)
{
    size_t count = (size_t)captured_op->width_bytes / captured_op->value_bytes;
    size_t pitch = (size_t)captured_op->to.row_bytes, rows = (size_t)captured_op->rows;

    switch (captured_op->value_bytes) {
    case 1:
        return rows == 1
                   ? CU(err, cuMemsetD8Async, to, captured_op->value, count, stream)
                   : CU(err, cuMemsetD2D8Async, to, pitch, captured_op->value, count, rows, stream);
    case 2:
        return rows == 1 ? CU(err, cuMemsetD16Async, to, captured_op->value, count, stream)
                         : CU(err, cuMemsetD2D16Async, to, pitch, captured_op->value, count, rows,
                              stream);
    default:
        return rows == 1 ? CU(err, cuMemsetD32Async, to, captured_op->value, count, stream)
                         : CU(err, cuMemsetD2D32Async, to, pitch, captured_op->value, count, rows,
                              stream);
    }
}

/* A collective's buffers are never relocated, as it belongs to no fork-join region. */
static int collective_launch(const struct loaded_capture *loaded, uint32_t index, CUstream stream,
                             struct error *err)
{
    const struct capture *capture = loaded->capture;

    collective_buffer_each (buffer, capture, index)
        if (buffer->data != NONE &&
            CU(err, cuMemcpyAsync, buffer->address,
               loaded->received[array_index(&capture->collective_buffers, buffer)],
               (size_t)buffer->size_bytes, stream))
            return -1;
    return 0;
}

int loaded_capture_launch(const struct loaded_capture *loaded, uint32_t index, CUstream stream,
                          struct launch_options options, struct error *err)
{
    const struct captured_op *captured_op = &loaded->capture->captured_ops.items[index];
    const struct patched_op *patch = &loaded->patches[index];

    if (!(captured_op->kind == CAPTURED_OP_KERNEL
              ? kernel_launch(loaded, captured_op, stream, options, err)
          : captured_op->kind == CAPTURED_OP_COLLECTIVE
              ? collective_launch(loaded, index, stream, err)
          : captured_op->kind == CAPTURED_OP_COPY
              ? copy_launch(loaded, captured_op, patch, stream, options.pinned, err)
              : set_launch(captured_op, patch->to, stream, err)))
        return 0;
    error_prefix(err, "at op %u, %.100s", captured_op->op,
                 trace_name(loaded->trace, captured_op_op(loaded, captured_op)->name));
    return -1;
}

int loaded_capture_run(const struct loaded_capture *loaded, uint32_t end, struct error *err)
{
    for (uint32_t i = 0; i < end; i++)
        if (loaded->capture->captured_ops.items[i].kind != CAPTURED_OP_OPAQUE &&
            loaded_capture_launch(loaded, i, NULL, (struct launch_options){0}, err))
            return -1;
    return CU(err, cuCtxSynchronize);
}

CUmodule loaded_capture_module(const struct loaded_capture *loaded, uint32_t module)
{
    return loaded->modules[module];
}

CUfunction loaded_capture_function(const struct loaded_capture *loaded, uint32_t function)
{
    return loaded->functions[function];
}

CUdeviceptr loaded_capture_region_address(const struct loaded_capture *loaded, uint32_t region)
{
    return loaded->memory.addresses[region];
}

const struct replay_memory *loaded_capture_memory(const struct loaded_capture *loaded)
{
    return &loaded->memory;
}
