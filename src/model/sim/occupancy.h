/* How much of a GPU a kernel takes. */
#pragma once

#include "trace/trace.h"

struct occupancy {
    uint64_t blocks;        /* in the grid */
    uint64_t waves;         /* rounds in which those run when the kernel is alone */
    uint32_t sm_count;      /* of the device */
    uint32_t blocks_per_sm; /* that can be resident together */
    double threads;         /* the part of an SM's threads that a block holds */
    double share; /* of the GPU's room for such blocks that the first wave takes; at most 1 */
    bool known;   /* false without a launch shape: the kernel is then one wave that fills the GPU */
};

/* The counts are at least 1. Properties that DEVICE lacks are those of its architecture, or else an
 * H100's. */
struct occupancy occupancy_of(const struct shape *shape, const struct device *device);
