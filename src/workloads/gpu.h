/* A GPU as the workloads use it: what they allocate on it, its streams, and kernel launches.
 *
 * Errors stick. After a failure has filled `gpu->err`, every function here does nothing and returns
 * NULL or -1, so a step reads as a plain list of launches that is checked once, at its end. */
#pragma once

#include "base/array.h"
#include "kernels/norm.h"
#include "kernels/workloads/workload_args.h"

enum kernel {
#define KERNEL(name) KERNEL_##name,
#include "kernels/workloads/workload.def"
#undef KERNEL
    KERNELS
};

struct gpu_resource {
    void (*release)(void *handle);
    void *handle;
};

/* Belongs to one thread. Threads that open the same GPU share its context. */
struct workload_gpu {
    struct error *err;
    CUcontext context;
    CUfunction kernels[KERNELS];
    struct norm_kernels norm;
    ARRAY(struct gpu_resource) resources;
};

/* For the output of a run that uses several. */
#define NOTE_SEVERAL_GPUS "running on several GPUs has been tested on emulated ones only"

/* Starts CUDA, and returns the number of GPUs. Fails with STATUS_MISSING below NEEDED. */
int gpu_count(int needed, struct error *err);

/* Makes GPU number ORDINAL the thread's current one. Call gpu_close() whether or not it fails. */
int gpu_open(struct workload_gpu *gpu, int ordinal, struct error *err);

/* Waits for the GPU, and releases all that it owns. Accepts a zeroed one. */
void gpu_close(struct workload_gpu *gpu);

/* -1 after any failure, else 0. */
static inline int gpu_status(const struct workload_gpu *gpu)
{
    return gpu->err->status ? -1 : 0;
}

/* As CU(), but it is skipped after a failure. */
#define GPU(gpu, ...) (gpu_status(gpu) ? error_result() : CU((gpu)->err, __VA_ARGS__))

/* Has gpu_close() call RELEASE on HANDLE. Returns HANDLE, which may be NULL. */
void *gpu_own(struct workload_gpu *gpu, void *handle, void (*release)(void *handle));

/* All of these belong to the GPU. Only plain host memory starts as zeros. */
void *gpu_memory(struct workload_gpu *gpu, size_t size_bytes);
void *gpu_pinned_memory(struct workload_gpu *gpu, size_t size_bytes);
void *gpu_host_memory(struct workload_gpu *gpu, size_t size_bytes);
CUevent gpu_event(struct workload_gpu *gpu, CUevent_flags flags);

/* A stream, which does not synchronise with the legacy one. */
struct gpu_stream {
    struct workload_gpu *gpu;
    CUstream handle;
    CUevent event;              /* for stream_follow() */
    struct cublasContext *blas; /* see blas.h */
};

void stream_open(struct gpu_stream *stream, struct workload_gpu *gpu);

/* Orders STREAM's next work after all that LEADER has been given. Nothing to do if they are one. */
void stream_follow(struct gpu_stream *stream, struct gpu_stream *leader);

/* Blocks the host until the stream is idle. */
int stream_finish(struct gpu_stream *stream);

/* Either address may be the host's or any GPU's. */
void stream_copy(struct gpu_stream *stream, void *to, const void *from, size_t size_bytes);
void stream_fill(struct gpu_stream *stream, void *to, uint8_t byte, size_t size_bytes);
void stream_norm(struct gpu_stream *stream, const struct norm_args *args);

struct launch_grid {
    int64_t blocks;
    int block_x, block_y;
};

struct launch_grid grid_by_element(int64_t count);
struct launch_grid grid_warp_per_row(int64_t rows);

/* For THREADS of 32 to 1,024, in whole warps. */
struct launch_grid grid_block_per_row(int64_t rows, int threads);

/* Launches a kernel of workload.def; the members of its arguments follow. */
#define LAUNCH(stream, kernel, grid, ...)                                                          \
    stream_launch(stream, KERNEL_##kernel, grid, &(struct kernel##_args){__VA_ARGS__})
void stream_launch(struct gpu_stream *stream, enum kernel kernel, struct launch_grid grid,
                   void *args);

/* Captures what WORK gives to the stream, which must be work that it has done before, as libraries
 * set themselves up on first use. The graph belongs to the GPU. */
CUgraphExec stream_capture(struct gpu_stream *stream, void (*work)(void *context), void *context);

/* NVTX ranges of the calling thread. */
void range_open(const char *name);
void range_close(void);
