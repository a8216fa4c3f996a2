/* A GPU as one child process uses it: its context, weir's kernels, and memory to work on.
 *
 * Nothing here is ever given back: it lives until the child is stopped. All functions but
 * gpu_context_open() need the GPU's context to be the calling thread's current one. */
#pragma once

#include "gpu/work.h"
#include "kernels/delay.h"
#include "kernels/stand_in.h"

#define STAND_IN_COUNT_ONE(registers) +1 /* NOLINT(bugprone-macro-parentheses): a term of a sum */
enum {
    STAND_IN_KERNELS = 0 STAND_IN_REGISTERS(STAND_IN_COUNT_ONE)
};

struct buffer {
    CUdeviceptr address;
    int64_t size_bytes;
};

struct gpu_context {
    CUdevice device;
    CUcontext context;
    struct grid_limits limits;
    int lowest_priority, highest_priority; /* the second is the smaller number */
    bool overlaps;                         /* it can launch a kernel before its predecessor ends */
    CUfunction stand_ins[STAND_IN_KERNELS], delay;
    struct buffer source, target, pinned, pageable;
    CUdeviceptr stamps;
    volatile struct stamp *visible_stamp; /* in pinned memory */
};

/* Starts CUDA if need be, and makes the context of GPU number ORDINAL current. */
int gpu_context_open(struct gpu_context *gpu, int ordinal, struct error *err);

int gpu_context_attribute(const struct gpu_context *gpu, CUdevice_attribute attribute,
                          uint32_t *value, struct error *err);

/* Allocates COUNT stamps, once. */
int gpu_context_reserve_stamps(struct gpu_context *gpu, size_t count, struct error *err);

/* Allocates, once, for transfers of each kind of up to that many bytes. */
int gpu_context_reserve_transfers(struct gpu_context *gpu, const int64_t bytes[TRANSFER_KINDS],
                                  struct error *err);

static inline CUdeviceptr gpu_context_stamp(const struct gpu_context *gpu, size_t index)
{
    return gpu->stamps + index * sizeof(struct stamp);
}

/* Sets how many blocks of GRID the GPU holds at once; 0 if it cannot launch them. */
int gpu_context_resident(const struct gpu_context *gpu, const struct grid *grid, uint32_t *blocks,
                         struct error *err);

/* Launches the stand-in WORK. The hold in ARGUMENTS is ignored. */
int gpu_context_stand_in(const struct gpu_context *gpu, CUstream stream, const struct work *work,
                         struct stand_in_arguments arguments, struct error *err);

/* Launches the transfer WORK; a very large one goes in pieces. */
int gpu_context_transfer(const struct gpu_context *gpu, CUstream stream, const struct work *work,
                         struct error *err);

/* One moment on both clocks, to a microsecond or two. */
struct clock_reading {
    int64_t host_ns, gpu_ns;
};

int gpu_context_read_clocks(const struct gpu_context *gpu, struct clock_reading *pair,
                            struct error *err);
