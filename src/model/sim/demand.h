/* The resources that an op demands of a GPU, and how much concurrent ops slow it down.
 *
 * A trace has no performance counters, so a kernel's use of memory is judged by its launch shape.
 * Memory is modelled as one queue. Its latency grows in proportion to the requests in flight, which
 * we call pressure, so throughput levels off as they mount up. A kernel slows down as far as it
 * waits on that latency. Arithmetic is shared evenly once the kernels want more than there is. */
#pragma once

#include <math.h>

#include "base/number.h"
#include "model/sim/gpu_profile.h"

/* Where an op runs. The copy engines come first. */
enum unit {
    UNIT_UPLOAD,
    UNIT_DOWNLOAD,
    UNIT_PEER,
    COPY_UNITS,
    UNIT_SMS = COPY_UNITS, /* queues for room on the SMs */
    UNIT_UNRESERVED, /* on the SMs, without reserving room: a memset, a delay, an unknown shape */
    UNIT_NONE,       /* needs nothing that others do, and runs through others' time slices */
};

/* Whether uploads and downloads exclude each other on DEVICE. Both then count as UNIT_UPLOAD. */
static inline bool device_has_one_copy_engine(const struct device *device)
{
    return device->copy_engines == 1;
}

/* Shared by the ops with one name and shape on one GPU. */
struct demand {
    int64_t blocks;         /* in the grid */
    int64_t wave_blocks;    /* resident together when it is alone */
    double waves;           /* its time alone over that of one full wave */
    double blocks_per_sm;   /* that fit an SM */
    double sm_share;        /* the part of an SM that one block takes */
    double pressure;        /* what a running block adds to memory latency; 1 doubles that */
    double compute;         /* the part of the GPU's arithmetic that a running block keeps busy */
    double memory_bound;    /* the part of its time that grows with memory latency */
    double sensitivity;     /* scales its slowdown; fitted to its recorded durations */
    double cache_share;     /* the part of the L2 cache that its data needs; see cache.h */
    bool cache_share_known; /* from a footprint; otherwise it is an upper limit */
    int32_t priority;       /* the launch's own, or 0 */
    uint8_t unit;           /* enum unit */
    bool cooperative;       /* all its blocks must be resident at once */
};

/* Of a delay that a change added. */
extern const struct demand demand_of_delay;

struct demand demand_of(const struct trace *trace, const struct op *op,
                        const struct gpu_profile *gpu);

/* The length of a last wave of BLOCKS, as a part of a full one's. */
static inline double demand_tail(const struct demand *demand, int64_t blocks)
{
    /* Fewer blocks share the SMs and the memory, but each still has its own work to do. */
    return blocks < demand->wave_blocks ? 0.5 + 0.5 * (double)blocks / (double)demand->wave_blocks
                                        : 1;
}

/* Sums over the blocks that are running on the SMs. */
struct sm_load {
    double pressure;
    double compute; /* above 1, blocks wait for each other */
};

/* Concurrent ops evict a kernel's data from the L2 cache. That adds up to EVICTION_COST to its
 * latency, and half of it when their pressure is EVICTION_PRESSURE. */
#define EVICTION_COST 0.1
#define EVICTION_PRESSURE 0.01

/* Whether no op's speed differs by much more than PART between A and B. */
static inline bool sm_loads_are_alike(struct sm_load a, struct sm_load b, double part)
{
    double shared = MIN(a.pressure, b.pressure) + EVICTION_PRESSURE;
    double compute = MAX(a.compute, 1);

    /* The change in pressure times the slope of latency, without its division. */
    return fabs(a.pressure - b.pressure) * (shared * shared + EVICTION_COST * EVICTION_PRESSURE) <=
               part * (1 + a.pressure) * shared * shared &&
           fabs(compute - MAX(b.compute, 1)) <= part * compute;
}

/* The time that a kernel's running blocks take under LOAD, over their time alone. PRESSURE is their
 * part of LOAD. INVERSE_LATENCY is 1 over the latency that the kernel would meet alone. */
static inline double demand_slowdown(const struct demand *demand, double pressure,
                                     double inverse_latency, struct sm_load load)
{
    double others = MAX(load.pressure - pressure, 0);
    double eviction = EVICTION_COST * others / (others + EVICTION_PRESSURE);
    double latency = (1 + load.pressure + eviction) * inverse_latency;
    double memory = 1 + demand->memory_bound * (latency - 1);

    return demand->compute > 0 && load.compute > 1 ? MAX(memory, load.compute) : memory;
}
