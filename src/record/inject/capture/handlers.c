#include "record/inject/capture/handlers.h"

#include <string.h>

#include "base/text.h"
#include "base/time.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/graph_params.h"
#include "record/inject/capture/session.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/delays.h"
#include "record/inject/nccl.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

#define ARGUMENTS(function) ((const function##_params *)seen->data->functionParams)

/* The handles of memory that other processes have shared. */
static struct map imports;

static int allocation_add(const struct callback_data *seen, uint64_t address, size_t size,
                          enum region_kind kind)
{
    return memory_add(&session.memory,
                      (struct allocation){address, (int64_t)size, seen->data->context, .kind = kind,
                                          .nccls = nccl_is_allocating()});
}

static int device_allocated(const struct callback_data *seen)
{
    return allocation_add(seen, *ARGUMENTS(cuMemAlloc_v2)->dptr, ARGUMENTS(cuMemAlloc_v2)->bytesize,
                          REGION_DEVICE);
}

static int pitched_allocated(const struct callback_data *seen)
{
    const cuMemAllocPitch_v2_params *call = ARGUMENTS(cuMemAllocPitch_v2);

    return allocation_add(seen, *call->dptr, *call->pPitch * call->Height, REGION_DEVICE);
}

static int managed_allocated(const struct callback_data *seen)
{
    return allocation_add(seen, *ARGUMENTS(cuMemAllocManaged)->dptr,
                          ARGUMENTS(cuMemAllocManaged)->bytesize, REGION_FOREIGN);
}

static int pinned_allocated(const struct callback_data *seen)
{
    return allocation_add(seen, (uintptr_t)*ARGUMENTS(cuMemAllocHost_v2)->pp,
                          ARGUMENTS(cuMemAllocHost_v2)->bytesize, REGION_PINNED);
}

static int host_registered(const struct callback_data *seen)
{
    const cuMemHostRegister_v2_params *call = ARGUMENTS(cuMemHostRegister_v2);
    bool unwritable = call->Flags & (CU_MEMHOSTREGISTER_READ_ONLY | CU_MEMHOSTREGISTER_IOMEMORY);

    return memory_add(&session.memory,
                      (struct allocation){(uintptr_t)call->p, (int64_t)call->bytesize,
                                          seen->data->context, .kind = REGION_PINNED,
                                          .registered = true, .unwritable = unwritable});
}

static int shared_opened(const struct callback_data *seen)
{
    CUdeviceptr base = *ARGUMENTS(cuIpcOpenMemHandle_v2)->pdptr;
    size_t size = 1;

    cu.cuMemGetAddressRange(&base, &size, base);
    return allocation_add(seen, base, size, REGION_FOREIGN);
}

static int handle_imported(const struct callback_data *seen)
{
    return map_try_put(&imports, *ARGUMENTS(cuMemImportFromShareableHandle)->handle, 0, 0);
}

static int handle_created(const struct callback_data *seen)
{
    return map_try_put(&imports, *ARGUMENTS(cuMemCreate)->handle, 0, NONE);
}

static int range_mapped(const struct callback_data *seen)
{
    const cuMemMap_params *call = ARGUMENTS(cuMemMap);
    bool imported = map_get(&imports, call->handle, 0) != NONE;

    return memory_add(&session.memory,
                      (struct allocation){call->ptr, (int64_t)call->size, seen->data->context,
                                          .kind = imported ? REGION_FOREIGN : REGION_DEVICE,
                                          .outlives_context = true, .mapped = true,
                                          .nccls = nccl_is_allocating()});
}

/* What a program frees in a capture is part of what its steps wrote, so it is saved first. The work
 * on it has ended once STREAM has, or for NULL the device. */
static int contents_save(const struct callback_data *seen, struct allocation *freed,
                         CUstream stream)
{
    if (!session.memory.capturing || seen->data->context != session.builder.context ||
        captures_any())
        return 0;
    if (stream)
        cu.cuStreamSynchronize(stream);
    else
        device_drain();
    return snapshot_one(freed, SNAPSHOT_AFTER, session.builder.context, &session.failure);
}

static int range_unmapping(const struct callback_data *seen)
{
    const cuMemUnmap_params *call = ARGUMENTS(cuMemUnmap);

    array_each (mapping, &session.memory.live)
        if (mapping->address - call->ptr < call->size && contents_save(seen, mapping, NULL))
            return -1;
    return memory_remove(&session.memory, call->ptr, (int64_t)call->size)
               ? error_memory(&session.failure)
               : 0;
}

/* Frees are followed before they run, as another thread may be given the address at once. */
static int memory_freeing(const struct callback_data *seen)
{
    struct allocation *freed = memory_find(&session.memory, ARGUMENTS(cuMemFree_v2)->dptr);

    /* The free waits for the uploads, and may take their source. */
    uploads_check(&session.builder.uploads, session.builder.manifest.capture, time_wall_ns());
    if (!freed)
        return 0;
    return contents_save(seen, freed, NULL) ? -1 : session_forget(freed);
}

/* The driver keeps an order, unasked, when it gives one stream the memory that another has freed. A
 * replay makes no allocations, so that order goes into the trace: a free as an event's record, and
 * an allocation as a wait for it. */
struct block {
    uint64_t start, end;
    CUstream stream;
};

static ARRAY(struct block) free_blocks;

/* The block's address serves as the event's handle. */
static void order_write(struct local *local, const CUpti_CallbackData *data, CUstream stream,
                        enum call_role role, uint64_t address)
{
    uint32_t window = window_current();

    if (!window)
        return;
    local_enter(local, window);

    int64_t now_ns = time_wall_ns();
    struct spool_call call = {
        .record.type = SPOOL_CALL,
        .name = spool_name(role == CALL_RECORD ? "cudaFreeAsync" : "cudaMallocAsync"),
        .start_ns = now_ns,
        .end_ns = now_ns,
        .handle = address,
        .place = stream_place(local, data, stream),
        .correlation = data->correlationId,
        .role = role,
    };

    local_put(local, &call, sizeof call, NULL);
}

static int pool_freed(struct local *local, const CUpti_CallbackData *call, CUstream stream,
                      uint64_t address, int64_t size_bytes)
{
    order_write(local, call, stream, CALL_RECORD, address);
    return array_try_push(&free_blocks,
                          (struct block){address, address + (uint64_t)size_bytes, stream});
}

static void pool_allocated(struct local *local, const CUpti_CallbackData *call, CUstream stream,
                           uint64_t address, int64_t size_bytes)
{
    uint64_t end = address + (uint64_t)size_bytes;

    for (uint32_t i = free_blocks.count; i--;) {
        struct block *block = &free_blocks.items[i];

        if (block->end <= address || end <= block->start)
            continue;
        if (block->stream != stream || stream == CU_STREAM_PER_THREAD)
            order_write(local, call, stream, CALL_STREAM_WAIT, block->start);
        if (address <= block->start && block->end <= end)
            *block = free_blocks.items[--free_blocks.count];
    }
}

/* NULL under stream capture, where the call only adds a node to a graph. */
static CUstream running_stream(const struct callback_data *seen, CUstream stream)
{
    if (!stream)
        stream = seen->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    return stream_is_capturing(stream) ? NULL : stream;
}

static int pooled_add(const struct callback_data *seen, CUstream handle)
{
    const cuMemAllocAsync_params *call = ARGUMENTS(cuMemAllocAsync);
    CUstream stream = running_stream(seen, handle);

    if (!stream)
        return 0;
    pool_allocated(seen->local, seen->data, stream, *call->dptr, (int64_t)call->bytesize);
    return memory_add(&session.memory,
                      (struct allocation){*call->dptr, (int64_t)call->bytesize, seen->data->context,
                                          .kind = REGION_DEVICE, .outlives_context = true,
                                          .nccls = nccl_is_allocating()});
}

static int pooled_allocated(const struct callback_data *seen)
{
    return pooled_add(seen, ARGUMENTS(cuMemAllocAsync)->hStream);
}

static int own_pool_allocated(const struct callback_data *seen)
{
    return pooled_add(seen, ARGUMENTS(cuMemAllocFromPoolAsync)->hStream);
}

static int pooled_freeing(const struct callback_data *seen)
{
    const cuMemFreeAsync_params *call = ARGUMENTS(cuMemFreeAsync);
    struct allocation *freed = memory_find(&session.memory, call->dptr);
    CUstream stream = running_stream(seen, call->hStream);

    if (!freed || !stream)
        return 0;
    if (contents_save(seen, freed, stream))
        return -1;
    if (pool_freed(seen->local, seen->data, stream, freed->address, freed->size_bytes) ||
        memory_remove(&session.memory, freed->address, 1))
        return error_memory(&session.failure);
    return 0;
}

static int module_loaded(const struct callback_data *seen)
{
    code_tie_module(*ARGUMENTS(cuModuleLoadData)->module);
    return 0;
}

static int function_got(const struct callback_data *seen)
{
    code_tie_kernel(*ARGUMENTS(cuKernelGetFunction)->pFunc);
    return 0;
}

static int graph_instantiated(const struct callback_data *seen)
{
    const cuGraphInstantiateWithFlags_params *call = ARGUMENTS(cuGraphInstantiateWithFlags);

    return graph_params_read(*call->phGraphExec, call->hGraph, false);
}

static int graph_updated(const struct callback_data *seen)
{
    return graph_params_read(ARGUMENTS(cuGraphExecUpdate_v2)->hGraphExec,
                             ARGUMENTS(cuGraphExecUpdate_v2)->hGraph, true);
}

static int graph_destroying(const struct callback_data *seen)
{
    graph_params_discard(ARGUMENTS(cuGraphExecDestroy)->hGraphExec);
    return 0;
}

/* Every way to amend a node starts with the same two arguments. */
static int node_amend(const struct callback_data *seen, const CUgraphNodeParams *parameters)
{
    return graph_params_amend(ARGUMENTS(cuGraphExecNodeSetParams)->hGraphExec,
                              ARGUMENTS(cuGraphExecNodeSetParams)->hNode, parameters);
}

static int node_amended(const struct callback_data *seen)
{
    return node_amend(seen, ARGUMENTS(cuGraphExecNodeSetParams)->nodeParams);
}

static int kernel_amended(const struct callback_data *seen)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_KERNEL};

    memcpy(&node.kernel, ARGUMENTS(cuGraphExecKernelNodeSetParams_v2)->nodeParams,
           sizeof(CUDA_KERNEL_NODE_PARAMS));
    return node_amend(seen, &node);
}

static int copy_amended(const struct callback_data *seen)
{
    return node_amend(
        seen, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                                   .memcpy.copyParams =
                                       *ARGUMENTS(cuGraphExecMemcpyNodeSetParams)->copyParams});
}

static int set_amended(const struct callback_data *seen)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_MEMSET};

    memcpy(&node.memset, ARGUMENTS(cuGraphExecMemsetNodeSetParams)->memsetParams,
           sizeof(CUDA_MEMSET_NODE_PARAMS));
    return node_amend(seen, &node);
}

static int child_amended(const struct callback_data *seen)
{
    return node_amend(
        seen, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_GRAPH,
                                   .graph.graph =
                                       ARGUMENTS(cuGraphExecChildGraphNodeSetParams)->childGraph});
}

/* Functions that share an entry start with the same arguments. */
static const struct call_handler handlers[] = {
    {"cuMemAlloc_v2", .after = device_allocated},
    {"cuMemAllocPitch_v2", .after = pitched_allocated},
    {"cuMemAllocManaged", .after = managed_allocated},
    {"cuMemAllocHost_v2", .after = pinned_allocated},
    {"cuMemHostAlloc", .after = pinned_allocated},
    {"cuMemHostRegister_v2", .after = host_registered},
    {"cuIpcOpenMemHandle*", .after = shared_opened},
    {"cuMemImportFromShareableHandle", .after = handle_imported},
    {"cuMemCreate", .after = handle_created},
    {"cuMemMap", .after = range_mapped},
    {"cuMemAllocAsync", .after = pooled_allocated},
    {"cuMemAllocFromPoolAsync", .after = own_pool_allocated},
    {"cuMemFree_v2", .before = memory_freeing},
    {"cuMemFreeHost", .before = memory_freeing},
    {"cuMemHostUnregister", .before = memory_freeing},
    {"cuIpcCloseMemHandle", .before = memory_freeing},
    {"cuMemUnmap", .before = range_unmapping},
    {"cuMemFreeAsync", .before = pooled_freeing},
    {"cuModuleLoad*", .after = module_loaded},
    {"cuLibraryGetModule", .after = module_loaded},
    {"cuKernelGetFunction", .after = function_got},
    {"cuGraphInstantiate*", .after = graph_instantiated},
    {"cuGraphExecUpdate*", .after = graph_updated},
    {"cuGraphExecNodeSetParams", .after = node_amended},
    {"cuGraphExecKernelNodeSetParams_v2", .after = kernel_amended},
    {"cuGraphExecMemcpyNodeSetParams", .after = copy_amended},
    {"cuGraphExecMemsetNodeSetParams", .after = set_amended},
    {"cuGraphExecChildGraphNodeSetParams", .after = child_amended},
    {"cuGraphExecDestroy", .before = graph_destroying},
    {"cuCtxDestroy*", .ends_capture = true},
    {"cuDevicePrimaryCtxReset*", .ends_capture = true},
};

const struct call_handler *call_handler_of(const char *function)
{
    for (size_t i = 0; i < LENGTH(handlers); i++)
        if (text_matches(handlers[i].pattern, function))
            return &handlers[i];
    return NULL;
}
