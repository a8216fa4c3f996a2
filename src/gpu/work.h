/* The work that weir itself puts on a GPU, and what that work was measured to cost. A stand-in is a
 * kernel of weir's that takes the place of one of the program's: it has the same launch shape, and
 * its blocks hold their SMs for a given time. */
#pragma once

#include "base/error.h"
#include "trace/trace.h"

/* A launch shape in one dimension, within the limits of the GPU at hand. */
struct grid {
    uint32_t blocks, threads, shared_bytes;
    uint16_t registers, cluster;
};

#define GRID_SMALLEST ((struct grid){.blocks = 1, .threads = 1, .registers = 32, .cluster = 1})

/* What a GPU allows a launch. */
struct grid_limits {
    uint32_t sm_count, threads_per_sm, shared_bytes, cluster;
};

/* The grid that takes as much of each SM as SHAPE. A kernel of unknown shape fills the GPU. */
struct grid grid_of(const struct shape *shape, const struct grid_limits *limits);

/* What stand-ins on one grid were measured to cost. */
struct grid_cost {
    struct grid grid;
    uint32_t resident; /* the blocks that the GPU holds at once */
    int64_t fixed_ns;  /* of a duration, beyond the hold of one wave */
    int64_t wave_ns;   /* more for each further wave */
    int64_t margin_ns; /* the part of fixed_ns that lies outside the stand-in's own stamps */
};

enum work_kind {
    WORK_UPLOAD,
    WORK_DOWNLOAD,
    WORK_PAGEABLE_UPLOAD,
    WORK_PAGEABLE_DOWNLOAD,
    WORK_DEVICE_COPY,
    WORK_SET,
    TRANSFER_KINDS,
    WORK_STAND_IN = TRANSFER_KINDS,
    WORK_OTHER, /* a real op that is none of the transfers: a kernel, as a rule */
};

struct transfer_cost {
    int64_t latency_ns;
    double ns_per_byte;
};

/* The GPUs of this machine, and what the work of one trace costs on the first. */
struct gpu_costs {
    uint32_t gpus;
    bool exclusive; /* a GPU admits one process at a time */
    bool cramped;   /* it has no room for copies of what the captured steps change */
    char name[128];
    int64_t free_bytes;
    int64_t launch_ns; /* the host's time in a launch */
    int64_t wake_ns;   /* from the end of a kernel to the return of a wait for it */
    int64_t gap_ns;    /* between two kernels of a stream, outside their durations */
    /* The same before a launch that may overlap, in a stream and in a graph; perhaps negative. */
    int64_t overlapped_gap_ns, overlapped_graph_gap_ns;
    struct transfer_cost transfers[TRANSFER_KINDS];
    struct grid_cost smallest;
    struct grid_cost shapes[]; /* for each shape of the trace that a kernel has */
};

static inline size_t gpu_costs_size(const struct trace *trace)
{
    return sizeof(struct gpu_costs) + trace->shapes.count * sizeof(struct grid_cost);
}

/* Fills zeroed COSTS, which have room for the shapes of TRACE. Takes about a millisecond for each
 * kind of grid. Call it only in a child process (base/child.h). */
int gpu_costs_measure(struct gpu_costs *costs, const struct trace *trace, struct error *err);

/* Of the gap between two nodes of a graph, the part that a profiler leaves out of their durations,
 * as CUPTI did on an H100. The rest is a kernel's start and end. */
#define GRAPH_GAP_NS 200

struct work {
    union {
        int64_t hold_ns; /* of each block of a stand-in; the time to expect of WORK_OTHER */
        int64_t bytes;
    };
    int64_t stall_ns; /* a delay before it, for a wait whose cause the trace does not show */
    struct grid grid;
    int32_t margin_ns; /* to add to its stamps, for a duration as a profiler would give it */
    int16_t priority;  /* the launch's own, or 0 */
    uint8_t kind;      /* enum work_kind */
    bool overlapped;
    bool wall_clock; /* a stand-in's hold includes other processes' time slices */
    /* It is `captured_op` of the capture, and a copy perhaps `pinned` that was not. A collective is
     * both: a stand-in takes its time, and the captured op delivers its results. */
    bool real;
    bool pinned;
    uint32_t captured_op;
};

/* A stand-in that only tells the time. */
#define WORK_MARKER ((struct work){.kind = WORK_STAND_IN, .grid = GRID_SMALLEST})

/* What one adds to a stream's time. */
static inline int64_t marker_cost_ns(const struct gpu_costs *costs)
{
    return costs->smallest.fixed_ns + costs->gap_ns;
}

/* The transfer that an op of KIND and SHAPE is, or WORK_STAND_IN if it cannot be made for real. */
enum work_kind work_kind_of(enum op_kind kind, const struct shape *shape, bool pinned);

/* How long WORK, which is no stand-in, should take. */
int64_t work_transfer_ns(const struct work *work, const struct gpu_costs *costs);
