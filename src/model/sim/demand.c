#include "model/sim/demand.h"

#include "base/time.h"
#include "model/sim/occupancy.h"

/* Pressure when every thread slot of the GPU is taken. Threads that loop keep about one load in
 * flight. Threads that issue all their loads and exit keep several, far more than memory needs. */
#define LOOPING_PRESSURE 1.2
#define STREAMING_PRESSURE 8.0

/* Kernels that work on tiles in registers and shared memory fetch ahead. */
#define TILED_MEMORY_BOUND 0.07

/* An SM's arithmetic is busy once this part of its room for a kernel is filled. */
#define SATURATING_FILL 0.5

enum {
    TILED_REGISTERS = 96,
    TILED_SHARED_BYTES = 64, /* for each thread */
    STREAMING_BLOCK_NS = 20000,
    FIXED_NS = 1500, /* of a kernel's duration, to start and to end, which no other op slows */
};

const struct demand demand_of_delay = {
    .blocks = 1, .wave_blocks = 1, .waves = 1, .unit = UNIT_UNRESERVED};

static double variable_part(int64_t duration_ns)
{
    return duration_ns > FIXED_NS ? 1 - (double)FIXED_NS / (double)duration_ns : 0;
}

static struct demand kernel_demand(const struct shape *shape, const struct device *device,
                                   int64_t duration_ns)
{
    struct occupancy occupancy = occupancy_of(shape, device);

    if (!occupancy.known)
        return (struct demand){.blocks = 1,
                               .wave_blocks = 1,
                               .waves = 1,
                               .compute = 1,
                               .sensitivity = 1,
                               .unit = UNIT_UNRESERVED};

    double threads = (double)shape->block[0] * MAX(shape->block[1], 1) * MAX(shape->block[2], 1);
    uint64_t wave = MIN(occupancy.blocks, (uint64_t)occupancy.blocks_per_sm * occupancy.sm_count);
    uint64_t full_waves = occupancy.blocks / wave, rest = occupancy.blocks % wave;
    bool tiled =
        shape->registers >= TILED_REGISTERS || shape->shared_bytes >= TILED_SHARED_BYTES * threads;
    bool streaming =
        !tiled && full_waves >= 2 && (uint64_t)duration_ns / occupancy.waves < STREAMING_BLOCK_NS;
    struct demand demand = {
        .blocks = occupancy.blocks,
        .wave_blocks = wave,
        .blocks_per_sm = occupancy.blocks_per_sm,
        .sm_share = 1.0 / occupancy.blocks_per_sm,
        .pressure = (streaming ? STREAMING_PRESSURE : LOOPING_PRESSURE) * occupancy.threads /
                    occupancy.sm_count,
        .memory_bound = tiled ? TILED_MEMORY_BOUND : 1,
        .sensitivity = variable_part(duration_ns),
        .priority = shape->priority,
        .unit = UNIT_SMS,
        .cooperative = shape->flags & SHAPE_COOPERATIVE && occupancy.waves == 1,
    };

    demand.waves = (double)full_waves + (rest ? demand_tail(&demand, rest) : 0);
    demand.compute =
        MIN(MIN(demand.sm_share / SATURATING_FILL, 1) / occupancy.sm_count, 1 / (double)wave);
    return demand;
}

/* A memset or a copy within the GPU, which moves BYTES through its memory. */
static struct demand memory_demand(double bytes, int64_t duration_ns, const struct gpu_profile *gpu)
{
    struct demand demand = demand_of_delay;
    double used = bytes * NS_PER_S / (double)MAX(duration_ns, 1) / (double)gpu->memory_bytes_per_s;

    /* The queue's throughput at pressure p is p / (1 + p) of the most that it can do. */
    used = MIN(used, STREAMING_PRESSURE / (1 + STREAMING_PRESSURE));
    demand.pressure = used / (1 - used);
    demand.memory_bound = 1;
    demand.sensitivity = variable_part(duration_ns);
    return demand;
}

struct demand demand_of(const struct trace *trace, const struct op *op,
                        const struct gpu_profile *gpu)
{
    static const uint8_t copy_units[DIRECTIONS] = {
        [DIRECTION_NONE] = UNIT_NONE,     [DIRECTION_HTOD] = UNIT_UPLOAD,
        [DIRECTION_DTOH] = UNIT_DOWNLOAD, [DIRECTION_HTOH] = UNIT_NONE,
        [DIRECTION_PEER] = UNIT_PEER,
    };
    const struct shape *shape = &trace->shapes.items[op->shape];
    int64_t duration_ns = op->alone_ns > 0 ? op->alone_ns : op->end_ns - op->start_ns;
    double bytes = (double)MAX(shape->bytes, 0);
    struct demand demand = demand_of_delay;

    if (op->flags & OP_MIGRATION) {
        demand.unit = UNIT_NONE;
    } else if (op->kind == OP_KERNEL || op->kind == OP_GRAPH) {
        demand = kernel_demand(shape, trace_stream_device(trace, op->stream), duration_ns);
    } else if (op->kind == OP_SET) {
        demand = memory_demand(bytes, duration_ns, gpu);
    } else if (op->kind == OP_COPY && shape->direction == DIRECTION_DTOD) {
        demand = memory_demand(2 * bytes, duration_ns, gpu);
    } else if (op->kind == OP_COPY) {
        demand.unit = copy_units[shape->direction];
        if (demand.unit == UNIT_DOWNLOAD &&
            device_has_one_copy_engine(trace_stream_device(trace, op->stream)))
            demand.unit = UNIT_UPLOAD;
        demand.sensitivity = variable_part(duration_ns);
    }
    /* Both only watch a clock or their peers. */
    if (op->flags & OP_STAND_IN || (op->collective != NONE && demand.unit >= UNIT_SMS))
        demand.pressure = demand.compute = demand.sensitivity = 0;
    return demand;
}
