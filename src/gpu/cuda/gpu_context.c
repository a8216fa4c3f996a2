#include "gpu/cuda/gpu_context.h"

#include <string.h>

#include "base/child.h"
#include "base/embed.h"
#include "base/number.h"
#include "base/time.h"

EMBED(stand_in_fatbin, "stand_in.fatbin");
extern const char stand_in_fatbin[];

enum {
    /* Larger transfers go in pieces. These are too large for any cache, and take long enough for
     * the gaps between them not to count. */
    DEVICE_PIECE_BYTES = 256 << 20,
    HOST_PIECE_BYTES = 64 << 20,
    PORTABLE_CLUSTER = 8,
    CLOCK_SAMPLES = 8,
    CLOCK_PATIENCE_NS = 20 * NS_PER_MS,
};

static const struct {
    uint32_t registers;
    const char *name;
} stand_ins[] = {
#define STAND_IN(registers) {registers, "weir_stand_in_" #registers},
    STAND_IN_REGISTERS(STAND_IN)
#undef STAND_IN
};

int gpu_context_attribute(const struct gpu_context *gpu, CUdevice_attribute attribute,
                          uint32_t *value, struct error *err)
{
    return CU(err, cuDeviceGetAttribute, (int *)value, attribute, gpu->device);
}

static int limits_read(struct gpu_context *gpu, struct error *err)
{
    struct grid_limits *limits = &gpu->limits;
    uint32_t major;

    if (gpu_context_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major, err) ||
        gpu_context_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &limits->sm_count,
                              err) ||
        gpu_context_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                              &limits->threads_per_sm, err) ||
        gpu_context_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                              &limits->shared_bytes, err) ||
        CU(err, cuCtxGetStreamPriorityRange, &gpu->lowest_priority, &gpu->highest_priority))
        return -1;
    gpu->overlaps = major >= 9;
    limits->cluster = major >= 9 ? PORTABLE_CLUSTER : 1;
    return 0;
}

static int kernels_load(struct gpu_context *gpu, struct error *err)
{
    CUmodule module;

    if (delay_load(&gpu->delay, err) || CU(err, cuModuleLoadData, &module, stand_in_fatbin)) {
        error_prefix(err, "weir's kernels need a GPU from Turing on, and a driver for CUDA %d.%d",
                     CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
        return -1;
    }
    for (int i = 0; i < STAND_IN_KERNELS; i++) {
        if (CU(err, cuModuleGetFunction, &gpu->stand_ins[i], module, stand_ins[i].name) ||
            CU(err, cuFuncSetAttribute, gpu->stand_ins[i],
               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu->limits.shared_bytes))
            return -1;
    }
    return 0;
}

int gpu_context_open(struct gpu_context *gpu, int ordinal, struct error *err)
{
    void *pinned;

    *gpu = (struct gpu_context){0};
    if (driver_open(err) || CU(err, cuDeviceGet, &gpu->device, ordinal) ||
        CU(err, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device) ||
        CU(err, cuCtxSetCurrent, gpu->context) || limits_read(gpu, err) || kernels_load(gpu, err) ||
        CU(err, cuMemHostAlloc, &pinned, sizeof(struct stamp), CU_MEMHOSTALLOC_DEVICEMAP))
        return -1;
    gpu->visible_stamp = pinned;
    child_pulse();
    return 0;
}

int gpu_context_reserve_stamps(struct gpu_context *gpu, size_t count, struct error *err)
{
    return CU(err, cuMemAlloc, &gpu->stamps, MAX(count, 1) * sizeof(struct stamp));
}

static int64_t piece_bytes(enum work_kind kind, int64_t bytes)
{
    return MIN(bytes, kind >= WORK_DEVICE_COPY ? DEVICE_PIECE_BYTES : HOST_PIECE_BYTES);
}

/* The buffers of GPU that each kind of transfer reads and writes. A set reads none. */
#define TRANSFER_FROM(gpu, kind)                                                                   \
    ((kind) == WORK_UPLOAD            ? &(gpu)->pinned                                             \
     : (kind) == WORK_PAGEABLE_UPLOAD ? &(gpu)->pageable                                           \
     : (kind) == WORK_SET             ? &(gpu)->target                                             \
                                      : &(gpu)->source)
#define TRANSFER_TO(gpu, kind)                                                                     \
    ((kind) == WORK_DOWNLOAD            ? &(gpu)->pinned                                           \
     : (kind) == WORK_PAGEABLE_DOWNLOAD ? &(gpu)->pageable                                         \
                                        : &(gpu)->target)

int gpu_context_reserve_transfers(struct gpu_context *gpu, const int64_t bytes[TRANSFER_KINDS],
                                  struct error *err)
{
    struct buffer *source = &gpu->source, *target = &gpu->target;
    void *pinned = NULL, *pageable;

    for (int kind = 0; kind < TRANSFER_KINDS; kind++) {
        struct buffer *from = TRANSFER_FROM(gpu, kind), *to = TRANSFER_TO(gpu, kind);

        from->size_bytes = MAX(from->size_bytes, piece_bytes(kind, bytes[kind]));
        to->size_bytes = MAX(to->size_bytes, piece_bytes(kind, bytes[kind]));
    }
    if ((source->size_bytes && CU(err, cuMemAlloc, &source->address, source->size_bytes)) ||
        (target->size_bytes && CU(err, cuMemAlloc, &target->address, target->size_bytes)) ||
        (gpu->pinned.size_bytes && CU(err, cuMemHostAlloc, &pinned, gpu->pinned.size_bytes, 0)))
        return -1;
    gpu->pinned.address = (CUdeviceptr)pinned;
    if (!(pageable = zeroed_try_new(gpu->pageable.size_bytes, 1)))
        return error_memory(err);
    /* Untouched pages are all one page of zeros, which copies faster than real data. */
    memset(pageable, 1, gpu->pageable.size_bytes);
    gpu->pageable.address = (CUdeviceptr)pageable;
    return 0;
}

int gpu_context_transfer(const struct gpu_context *gpu, CUstream stream, const struct work *work,
                         struct error *err)
{
    CUdeviceptr from = TRANSFER_FROM(gpu, work->kind)->address;
    CUdeviceptr to = TRANSFER_TO(gpu, work->kind)->address;

    for (int64_t left = work->bytes, piece; left > 0; left -= piece) {
        piece = piece_bytes(work->kind, left);
        if (work->kind == WORK_SET ? CU(err, cuMemsetD8Async, to, 0, piece, stream)
                                   : CU(err, cuMemcpyAsync, to, from, piece, stream))
            return -1;
    }
    return 0;
}

static CUfunction kernel_of(const struct gpu_context *gpu, const struct grid *grid)
{
    int i = 0;

    while (i < STAND_IN_KERNELS - 1 && stand_ins[i].registers < grid->registers)
        i++;
    return gpu->stand_ins[i];
}

/* ATTRIBUTES has room for all that a launch may need. */
static CUlaunchConfig config_of(const struct grid *grid, CUlaunchAttribute *attributes)
{
    CUlaunchConfig config = {
        .gridDimX = grid->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = grid->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = grid->shared_bytes,
        .attrs = attributes,
    };

    if (grid->cluster > 1)
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {grid->cluster, 1, 1}};
    return config;
}

int gpu_context_resident(const struct gpu_context *gpu, const struct grid *grid, uint32_t *blocks,
                         struct error *err)
{
    CUlaunchAttribute attribute;
    CUlaunchConfig config = config_of(grid, &attribute);
    CUfunction kernel = kernel_of(gpu, grid);
    int count;

    if (CU(err, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, kernel, grid->threads,
           grid->shared_bytes))
        return -1;
    *blocks = count * gpu->limits.sm_count;
    /* A cluster must fit in one group of SMs, so some SMs stay empty. */
    if (count && grid->cluster > 1) {
        if (CU(err, cuOccupancyMaxActiveClusters, &count, kernel, &config))
            return -1;
        *blocks = count * grid->cluster;
    }
    return 0;
}

int gpu_context_stand_in(const struct gpu_context *gpu, CUstream stream, const struct work *work,
                         struct stand_in_arguments arguments, struct error *err)
{
    CUlaunchAttribute attributes[3];
    CUlaunchConfig config = config_of(&work->grid, attributes);

    config.hStream = stream;
    if (work->priority)
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_PRIORITY,
            .value.priority = CLAMP(work->priority, gpu->highest_priority, gpu->lowest_priority)};
    if (work->overlapped && gpu->overlaps)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    arguments.hold_ns = work->hold_ns;
    arguments.wall_clock = work->wall_clock;
    return CU(err, cuLaunchKernelEx, &config, kernel_of(gpu, &work->grid), (void *[]){&arguments},
              NULL);
}

/* The host sees a stamp only after it was taken, so the sample that it saw soonest is the best. */
int gpu_context_read_clocks(const struct gpu_context *gpu, struct clock_reading *pair,
                            struct error *err)
{
    const struct stand_in_arguments arguments = {.stamp = (CUdeviceptr)gpu->visible_stamp};

    for (int i = 0; i < CLOCK_SAMPLES; i++) {
        int64_t limit_ns = time_now_ns() + CLOCK_PATIENCE_NS;

        gpu->visible_stamp->start_ns = 0;
        if (gpu_context_stand_in(gpu, NULL, &WORK_MARKER, arguments, err))
            return -1;
        while (!gpu->visible_stamp->start_ns && time_now_ns() < limit_ns)
            continue;

        bool seen = gpu->visible_stamp->start_ns;
        int64_t seen_ns = time_now_ns();

        if (CU(err, cuStreamSynchronize, NULL))
            return -1;

        struct clock_reading sample = {seen ? seen_ns : time_now_ns(),
                                       gpu->visible_stamp->start_ns};

        if (!i || sample.host_ns - pair->host_ns < sample.gpu_ns - pair->gpu_ns)
            *pair = sample;
    }
    return 0;
}
