#include "record/inject/capture/followers.h"

#include <string.h>

#include "base/text.h"
#include "base/time.h"
#include "record/inject/capture/blueprints.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/pools.h"
#include "record/inject/capture/session.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/delays.h"
#include "record/inject/streams.h"

#define ARGUMENTS(function) ((const function##_params *)sighting->data->functionParams)

/* The handles of memory that other processes have shared. */
static struct map imports;

static int allocation_add(const struct sighting *sighting, uint64_t address, size_t size,
                          enum region_kind kind)
{
    return memory_add(&session.memory, (struct allocation){address, (int64_t)size,
                                                           sighting->data->context, .kind = kind});
}

static int lasting_add(const struct sighting *sighting, uint64_t address, size_t size,
                       enum region_kind kind)
{
    return memory_add(&session.memory,
                      (struct allocation){address, (int64_t)size, sighting->data->context,
                                          .kind = kind, .outlives_context = true});
}

static int device_allocated(const struct sighting *sighting)
{
    return allocation_add(sighting, *ARGUMENTS(cuMemAlloc_v2)->dptr,
                          ARGUMENTS(cuMemAlloc_v2)->bytesize, REGION_DEVICE);
}

static int pitched_allocated(const struct sighting *sighting)
{
    const cuMemAllocPitch_v2_params *call = ARGUMENTS(cuMemAllocPitch_v2);

    return allocation_add(sighting, *call->dptr, *call->pPitch * call->Height, REGION_DEVICE);
}

static int managed_allocated(const struct sighting *sighting)
{
    return allocation_add(sighting, *ARGUMENTS(cuMemAllocManaged)->dptr,
                          ARGUMENTS(cuMemAllocManaged)->bytesize, REGION_FOREIGN);
}

static int pinned_allocated(const struct sighting *sighting)
{
    return allocation_add(sighting, (uintptr_t)*ARGUMENTS(cuMemAllocHost_v2)->pp,
                          ARGUMENTS(cuMemAllocHost_v2)->bytesize, REGION_PINNED);
}

static int host_registered(const struct sighting *sighting)
{
    return allocation_add(sighting, (uintptr_t)ARGUMENTS(cuMemHostRegister_v2)->p,
                          ARGUMENTS(cuMemHostRegister_v2)->bytesize, REGION_PINNED);
}

static int shared_opened(const struct sighting *sighting)
{
    CUdeviceptr base = *ARGUMENTS(cuIpcOpenMemHandle_v2)->pdptr;
    size_t size = 1;

    cu.cuMemGetAddressRange(&base, &size, base);
    return allocation_add(sighting, base, size, REGION_FOREIGN);
}

static int handle_imported(const struct sighting *sighting)
{
    return map_put(&imports, *ARGUMENTS(cuMemImportFromShareableHandle)->handle, 0, 0);
}

static int handle_created(const struct sighting *sighting)
{
    return map_put(&imports, *ARGUMENTS(cuMemCreate)->handle, 0, NONE);
}

static int range_mapped(const struct sighting *sighting)
{
    const cuMemMap_params *call = ARGUMENTS(cuMemMap);

    return lasting_add(sighting, call->ptr, call->size,
                       map_get(&imports, call->handle, 0) == NONE ? REGION_DEVICE : REGION_FOREIGN);
}

static int range_unmapping(const struct sighting *sighting)
{
    return memory_remove(&session.memory, ARGUMENTS(cuMemUnmap)->ptr,
                         (int64_t)ARGUMENTS(cuMemUnmap)->size)
               ? error_memory(&session.failure)
               : 0;
}

/* Frees are followed before they run, as another thread may be given the address at once. What a
 * program frees in a capture may be its result, so that is kept. */
static int memory_freeing(const struct sighting *sighting)
{
    struct allocation *freed = memory_find(&session.memory, ARGUMENTS(cuMemFree_v2)->dptr);

    /* The free waits for the uploads, and may take their source. */
    uploads_check(&session.ledger.uploads, session.ledger.manifest.capture, time_wall_ns());
    if (!freed)
        return 0;
    if (session.memory.capturing && sighting->data->context == session.ledger.context &&
        !captures_any()) {
        device_drain();
        if (snapshot_one(freed, MOMENT_AFTER, session.ledger.context, &session.failure))
            return -1;
    }
    return session_forget(freed);
}

/* NULL under stream capture, where the call only adds a node to a graph. */
static CUstream running_stream(const struct sighting *sighting, CUstream stream)
{
    if (!stream)
        stream = sighting->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    return stream_is_capturing(stream) ? NULL : stream;
}

static int pooled_add(const struct sighting *sighting, CUstream handle)
{
    const cuMemAllocAsync_params *call = ARGUMENTS(cuMemAllocAsync);
    CUstream stream = running_stream(sighting, handle);

    if (!stream)
        return 0;
    pool_allocated(sighting->local, sighting->data, stream, *call->dptr, (int64_t)call->bytesize);
    return lasting_add(sighting, *call->dptr, call->bytesize, REGION_DEVICE);
}

static int pooled_allocated(const struct sighting *sighting)
{
    return pooled_add(sighting, ARGUMENTS(cuMemAllocAsync)->hStream);
}

static int own_pool_allocated(const struct sighting *sighting)
{
    return pooled_add(sighting, ARGUMENTS(cuMemAllocFromPoolAsync)->hStream);
}

static int pooled_freeing(const struct sighting *sighting)
{
    const cuMemFreeAsync_params *call = ARGUMENTS(cuMemFreeAsync);
    const struct allocation *freed = memory_find(&session.memory, call->dptr);
    CUstream stream = running_stream(sighting, call->hStream);

    if (freed && stream &&
        (pool_freed(sighting->local, sighting->data, stream, freed->address, freed->size_bytes) ||
         memory_remove(&session.memory, freed->address, 1)))
        return error_memory(&session.failure);
    return 0;
}

static int module_loaded(const struct sighting *sighting)
{
    code_tie_module(*ARGUMENTS(cuModuleLoadData)->module);
    return 0;
}

static int function_got(const struct sighting *sighting)
{
    code_tie_kernel(*ARGUMENTS(cuKernelGetFunction)->pFunc);
    return 0;
}

static int graph_instantiated(const struct sighting *sighting)
{
    const cuGraphInstantiateWithFlags_params *call = ARGUMENTS(cuGraphInstantiateWithFlags);

    return blueprint_draw(*call->phGraphExec, call->hGraph, false);
}

static int graph_updated(const struct sighting *sighting)
{
    return blueprint_draw(ARGUMENTS(cuGraphExecUpdate_v2)->hGraphExec,
                          ARGUMENTS(cuGraphExecUpdate_v2)->hGraph, true);
}

static int graph_destroying(const struct sighting *sighting)
{
    blueprint_discard(ARGUMENTS(cuGraphExecDestroy)->hGraphExec);
    return 0;
}

/* Every way to amend a node starts with the same two arguments. */
static int node_amend(const struct sighting *sighting, const CUgraphNodeParams *parameters)
{
    return blueprint_amend(ARGUMENTS(cuGraphExecNodeSetParams)->hGraphExec,
                           ARGUMENTS(cuGraphExecNodeSetParams)->hNode, parameters);
}

static int node_amended(const struct sighting *sighting)
{
    return node_amend(sighting, ARGUMENTS(cuGraphExecNodeSetParams)->nodeParams);
}

static int kernel_amended(const struct sighting *sighting)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_KERNEL};

    memcpy(&node.kernel, ARGUMENTS(cuGraphExecKernelNodeSetParams_v2)->nodeParams,
           sizeof(CUDA_KERNEL_NODE_PARAMS));
    return node_amend(sighting, &node);
}

static int copy_amended(const struct sighting *sighting)
{
    return node_amend(
        sighting, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                                       .memcpy.copyParams =
                                           *ARGUMENTS(cuGraphExecMemcpyNodeSetParams)->copyParams});
}

static int set_amended(const struct sighting *sighting)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_MEMSET};

    memcpy(&node.memset, ARGUMENTS(cuGraphExecMemsetNodeSetParams)->memsetParams,
           sizeof(CUDA_MEMSET_NODE_PARAMS));
    return node_amend(sighting, &node);
}

static int child_amended(const struct sighting *sighting)
{
    return node_amend(
        sighting, &(CUgraphNodeParams){
                      .type = CU_GRAPH_NODE_TYPE_GRAPH,
                      .graph.graph = ARGUMENTS(cuGraphExecChildGraphNodeSetParams)->childGraph});
}

/* Functions that share an entry start with the same arguments. */
static const struct follower followers[] = {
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

const struct follower *follower_of(const char *function)
{
    for (size_t i = 0; i < LENGTH(followers); i++)
        if (text_matches(followers[i].pattern, function))
            return &followers[i];
    return NULL;
}
