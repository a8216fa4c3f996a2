#include "workloads/gpu.h"

#include <nvtx3/nvToolsExt.h>

#include "base/embed.h"
#include "base/number.h"

EMBED(workload_fatbin, "workload.fatbin");
extern const char workload_fatbin[];

enum {
    WARP = 32,
    BLOCK_THREADS = 256
};

static const char *const kernel_names[KERNELS] = {
#define KERNEL(name) #name,
#include "kernels/workloads/workload.def"
#undef KERNEL
};

/* Releases go unchecked: by then the results are in, or the first error is. */

static void module_release(void *module)
{
    cu.cuModuleUnload(module);
}

static void memory_release(void *memory)
{
    cu.cuMemFree((CUdeviceptr)memory);
}

static void pinned_release(void *memory)
{
    cu.cuMemFreeHost(memory);
}

static void event_release(void *event)
{
    cu.cuEventDestroy(event);
}

static void stream_release(void *stream)
{
    cu.cuStreamDestroy(stream);
}

static void graph_release(void *graph)
{
    cu.cuGraphDestroy(graph);
}

static void graph_exec_release(void *graph)
{
    cu.cuGraphExecDestroy(graph);
}

int gpu_count(int needed, struct error *err)
{
    int count;

    if (driver_open(err) || CU(err, cuDeviceGetCount, &count))
        return -1;
    if (count < needed)
        return error_set(err, STATUS_MISSING, "--devices asks for %d GPUs, and this machine has %d",
                         needed, count);
    return count;
}

int gpu_open(struct workload_gpu *gpu, int ordinal, struct error *err)
{
    CUdevice device;
    CUmodule module;

    *gpu = (struct workload_gpu){.err = err};
    if (driver_open(err) || CU(err, cuDeviceGet, &device, ordinal) ||
        CU(err, cuDevicePrimaryCtxRetain, &gpu->context, device) ||
        CU(err, cuCtxSetCurrent, gpu->context) ||
        CU(err, cuModuleLoadData, &module, workload_fatbin) ||
        !gpu_own(gpu, module, module_release))
        return -1;
    for (int kernel = 0; kernel < KERNELS; kernel++)
        if (CU(err, cuModuleGetFunction, &gpu->kernels[kernel], module, kernel_names[kernel]))
            return -1;
    norm_load(&gpu->norm, err);
    gpu_own(gpu, gpu->norm.module, module_release);
    return gpu_status(gpu);
}

void gpu_close(struct workload_gpu *gpu)
{
    if (gpu->context) {
        cu.cuCtxSetCurrent(gpu->context);
        cu.cuCtxSynchronize();
    }
    for (uint32_t i = gpu->resources.count; i--;)
        gpu->resources.items[i].release(gpu->resources.items[i].handle);
    array_free(&gpu->resources);
}

void *gpu_own(struct workload_gpu *gpu, void *handle, void (*release)(void *handle))
{
    if (handle)
        array_push(&gpu->resources, (struct gpu_resource){release, handle});
    return handle;
}

void *gpu_memory(struct workload_gpu *gpu, size_t size_bytes)
{
    CUdeviceptr memory;

    if (GPU(gpu, cuMemAlloc, &memory, MAX(size_bytes, 1)))
        return NULL;
    return gpu_own(gpu, (void *)memory, memory_release);
}

void *gpu_pinned_memory(struct workload_gpu *gpu, size_t size_bytes)
{
    void *memory;

    if (GPU(gpu, cuMemHostAlloc, &memory, MAX(size_bytes, 1), CU_MEMHOSTALLOC_PORTABLE))
        return NULL;
    return gpu_own(gpu, memory, pinned_release);
}

void *gpu_host_memory(struct workload_gpu *gpu, size_t size_bytes)
{
    void *memory = gpu_status(gpu) ? NULL : zeroed_try_new(size_bytes, 1);

    if (!memory)
        error_memory(gpu->err);
    return gpu_own(gpu, memory, free);
}

CUevent gpu_event(struct workload_gpu *gpu, CUevent_flags flags)
{
    CUevent event;

    return GPU(gpu, cuEventCreate, &event, flags) ? NULL : gpu_own(gpu, event, event_release);
}

void stream_open(struct gpu_stream *stream, struct workload_gpu *gpu)
{
    CUstream handle;

    *stream = (struct gpu_stream){.gpu = gpu, .event = gpu_event(gpu, CU_EVENT_DISABLE_TIMING)};
    if (!GPU(gpu, cuStreamCreateWithPriority, &handle, CU_STREAM_NON_BLOCKING, 0))
        stream->handle = gpu_own(gpu, handle, stream_release);
}

void stream_follow(struct gpu_stream *stream, struct gpu_stream *leader)
{
    if (stream == leader)
        return;
    GPU(leader->gpu, cuEventRecord, leader->event, leader->handle);
    GPU(stream->gpu, cuStreamWaitEvent, stream->handle, leader->event, 0);
}

int stream_finish(struct gpu_stream *stream)
{
    return GPU(stream->gpu, cuStreamSynchronize, stream->handle);
}

void stream_copy(struct gpu_stream *stream, void *to, const void *from, size_t size_bytes)
{
    GPU(stream->gpu, cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, size_bytes, stream->handle);
}

void stream_fill(struct gpu_stream *stream, void *to, uint8_t byte, size_t size_bytes)
{
    GPU(stream->gpu, cuMemsetD8Async, (CUdeviceptr)to, byte, size_bytes, stream->handle);
}

void stream_norm(struct gpu_stream *stream, const struct norm_args *args)
{
    if (!gpu_status(stream->gpu))
        norm_launch(&stream->gpu->norm, args, stream->handle, stream->gpu->err);
}

struct launch_grid grid_by_element(int64_t count)
{
    return (struct launch_grid){DIVIDE_UP(count, BLOCK_THREADS), BLOCK_THREADS, 1};
}

struct launch_grid grid_warp_per_row(int64_t rows)
{
    return (struct launch_grid){DIVIDE_UP(rows, BLOCK_THREADS / WARP), WARP, BLOCK_THREADS / WARP};
}

struct launch_grid grid_block_per_row(int64_t rows, int threads)
{
    return (struct launch_grid){rows, threads, 1};
}

void stream_launch(struct gpu_stream *stream, enum kernel kernel, struct launch_grid grid,
                   void *args)
{
    struct workload_gpu *gpu = stream->gpu;

    if (gpu_status(gpu))
        return;
    if (grid.blocks > INT32_MAX)
        error_set(gpu->err, STATUS_INPUT, "more blocks than a grid holds");
    if (GPU(gpu, cuLaunchKernel, gpu->kernels[kernel], grid.blocks, 1, 1, grid.block_x,
            grid.block_y, 1, 0, stream->handle, &args, NULL))
        error_prefix(gpu->err, "kernel %s", kernel_names[kernel]);
}

CUgraphExec stream_capture(struct gpu_stream *stream, void (*work)(void *context), void *context)
{
    struct workload_gpu *gpu = stream->gpu;
    CUgraph graph;
    CUgraphExec exec;

    if (GPU(gpu, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return NULL;
    work(context);
    /* A capture must end even if its work failed. */
    if (CU(gpu->err, cuStreamEndCapture, stream->handle, &graph) ||
        !gpu_own(gpu, graph, graph_release) ||
        GPU(gpu, cuGraphInstantiateWithFlags, &exec, graph, 0))
        return NULL;
    return gpu_own(gpu, exec, graph_exec_release);
}

void range_open(const char *name)
{
    nvtxRangePushA(name);
}

void range_close(void)
{
    nvtxRangePop();
}
