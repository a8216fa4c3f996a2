/* Measures what stand-ins and transfers cost, so that a plan can allow for it. */
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "gpu/cuda/microbench.h"

enum {
    LONG_CHAIN = 128,
    SHORT_CHAIN = 13,
    MEASURED_WAVES = 4,
    WAVE_HOLD_NS = 10 * NS_PER_US,
    SMALL_TRANSFER_BYTES = 256,
    LARGE_TRANSFER_BYTES = 32 << 20,
    /* Grids whose counts of blocks agree in this many leading bits are measured once. */
    SIGNIFICANT_BITS = 4,
};

static int basics_measure(struct microbench *bench, struct gpu_costs *costs, struct error *err)
{
    struct work work = {.grid = GRID_SMALLEST, .hold_ns = MICROBENCH_HOLD_NS};
    struct chain plain, graphed, overlapped, both;

    /* The first chain warms the driver up. */
    for (int i = 0; i < 2; i++) {
        if (microbench_time_chain(bench, &work, LONG_CHAIN, LINK_STREAM, &plain, err))
            return -1;
    }
    if (microbench_time_chain(bench, &work, LONG_CHAIN, LINK_GRAPH, &graphed, err))
        return -1;
    work.overlapped = true;
    if (microbench_time_chain(bench, &work, LONG_CHAIN, LINK_STREAM, &overlapped, err) ||
        microbench_time_chain(bench, &work, LONG_CHAIN, LINK_GRAPH, &both, err))
        return -1;

    int64_t duration_ns = MIN(graphed.period_ns - GRAPH_GAP_NS, plain.period_ns);

    costs->launch_ns = plain.call_ns;
    costs->gap_ns = plain.period_ns - duration_ns;
    costs->overlapped_gap_ns = overlapped.period_ns - duration_ns;
    costs->overlapped_graph_gap_ns = both.period_ns - duration_ns;
    costs->smallest = (struct grid_cost){
        .grid = GRID_SMALLEST,
        .resident = 1,
        .fixed_ns = duration_ns - MICROBENCH_HOLD_NS,
        .margin_ns = MAX(duration_ns - plain.stamped_ns, 0),
    };
    return 0;
}

static int wake_measure(struct microbench *bench, struct gpu_costs *costs, struct error *err)
{
    const struct work work = {.grid = GRID_SMALLEST, .hold_ns = WAVE_HOLD_NS};
    int64_t times[SHORT_CHAIN];
    struct clock_reading clocks;

    if (gpu_context_read_clocks(&bench->gpu, &clocks, err))
        return -1;
    for (int i = 0; i < SHORT_CHAIN; i++) {
        if (microbench_launch(bench, 0, &work, i, err) ||
            CU(err, cuStreamSynchronize, bench->streams[0]))
            return -1;
        times[i] = time_now_ns() - clocks.host_ns;
    }
    if (microbench_collect(bench, SHORT_CHAIN, err))
        return -1;
    for (int i = 0; i < SHORT_CHAIN; i++)
        times[i] -= bench->stamps[i].end_ns - clocks.gpu_ns;
    costs->wake_ns = MAX(times_median(times, SHORT_CHAIN), NS_PER_US);
    return 0;
}

/* A shape from another kind of GPU, or a damaged one, may not fit this one. */
static int grid_fit(const struct gpu_context *gpu, struct grid_cost *cost, struct error *err)
{
    if (gpu_context_resident(gpu, &cost->grid, &cost->resident, err))
        return -1;
    if (cost->resident)
        return 0;
    cost->grid.registers = 0;
    cost->grid.cluster = 1;
    if (gpu_context_resident(gpu, &cost->grid, &cost->resident, err))
        return -1;
    return cost->resident
               ? 0
               : error_set(err, STATUS_MISSING, "this GPU cannot run blocks of %u threads",
                           cost->grid.threads);
}

static int grid_measure(struct microbench *bench, struct grid_cost *cost, int64_t gap_ns,
                        struct error *err)
{
    struct work work = {.grid = cost->grid, .hold_ns = MICROBENCH_HOLD_NS};
    struct chain chain;

    work.grid.blocks = MIN(work.grid.blocks, cost->resident);
    if (microbench_time_chain(bench, &work, SHORT_CHAIN, LINK_STREAM, &chain, err))
        return -1;
    cost->fixed_ns = MAX(chain.period_ns - gap_ns - work.hold_ns, 0);
    cost->margin_ns = MAX(chain.period_ns - gap_ns - chain.stamped_ns, 0);
    if (cost->grid.blocks <= cost->resident)
        return 0;
    work.grid.blocks = MEASURED_WAVES * cost->resident;
    work.hold_ns = WAVE_HOLD_NS;
    if (microbench_time_chain(bench, &work, SHORT_CHAIN, LINK_STREAM, &chain, err))
        return -1;

    int64_t extra_ns = chain.period_ns - gap_ns - cost->fixed_ns - MEASURED_WAVES * work.hold_ns;

    cost->wave_ns = MAX(extra_ns / (MEASURED_WAVES - 1), 0);
    return 0;
}

/* MEASURED maps each kind of grid to a shape that has it. */
static int shape_measure(struct microbench *bench, struct gpu_costs *costs,
                         const struct trace *trace, uint32_t shape, struct map *measured,
                         struct error *err)
{
    struct grid_cost *cost = &costs->shapes[shape];

    cost->grid = grid_of(&trace->shapes.items[shape], &bench->gpu.limits);
    if (grid_fit(&bench->gpu, cost, err))
        return -1;

    struct grid grid = cost->grid;
    int dropped_bits = MAX(32 - __builtin_clz(grid.blocks) - SIGNIFICANT_BITS, 0);
    uint64_t blocks =
        grid.blocks > cost->resident ? 0 : grid.blocks >> dropped_bits << dropped_bits;
    uint64_t high = blocks << 32 | grid.threads;
    uint64_t low = (uint64_t)grid.shared_bytes << 32 | grid.registers << 16 | grid.cluster;
    uint32_t alike = map_get(measured, high, low);

    if (alike != NONE) {
        *cost = costs->shapes[alike];
        cost->grid = grid;
        return 0;
    }
    map_put(measured, high, low, shape);
    return grid_measure(bench, cost, costs->gap_ns, err);
}

static int shapes_measure(struct microbench *bench, struct gpu_costs *costs,
                          const struct trace *trace, struct error *err)
{
    struct map measured = {0};
    int rc = 0;

    array_each (op, &trace->ops) {
        if (!rc && (op->kind == OP_KERNEL || op->kind == OP_GRAPH) &&
            !costs->shapes[op->shape].resident)
            rc = shape_measure(bench, costs, trace, op->shape, &measured, err);
    }
    map_free(&measured);
    return rc;
}

static int transfers_measure(struct microbench *bench, struct gpu_costs *costs,
                             const struct trace *trace, struct error *err)
{
    int64_t largest[TRANSFER_KINDS] = {0};

    array_each (op, &trace->ops) {
        const struct shape *shape = &trace->shapes.items[op->shape];
        int64_t bytes = CLAMP(shape->bytes, SMALL_TRANSFER_BYTES, LARGE_TRANSFER_BYTES);

        for (int pinned = 0; pinned < 2; pinned++) {
            enum work_kind kind = work_kind_of(op->kind, shape, pinned);

            if (kind != WORK_STAND_IN)
                largest[kind] = MAX(largest[kind], bytes);
        }
    }
    if (gpu_context_reserve_transfers(&bench->gpu, largest, err))
        return -1;
    for (int kind = 0; kind < TRANSFER_KINDS; kind++) {
        struct work small = {.kind = kind, .bytes = SMALL_TRANSFER_BYTES};
        struct work large = {.kind = kind, .bytes = largest[kind]};
        int64_t small_ns, large_ns;

        if (!largest[kind])
            continue;
        if (microbench_time_transfer(bench, &small, NULL, SHORT_CHAIN, &small_ns, err) ||
            microbench_time_transfer(bench, &large, NULL, 4, &large_ns, err))
            return -1;
        costs->transfers[kind] = (struct transfer_cost){
            /* Sets in a row follow each other more closely than kernels do. */
            .latency_ns = MAX(small_ns - costs->gap_ns, costs->smallest.fixed_ns),
            .ns_per_byte = (double)MAX(large_ns - small_ns, 0) / large.bytes,
        };
    }
    return 0;
}

int gpu_costs_measure(struct gpu_costs *costs, const struct trace *trace, struct error *err)
{
    static struct microbench bench;
    uint32_t mode;
    size_t free_bytes, total_bytes;

    if (microbench_open(&bench, 0, err) || CU(err, cuDeviceGetCount, (int *)&costs->gpus) ||
        CU(err, cuDeviceGetName, costs->name, sizeof costs->name, bench.gpu.device) ||
        gpu_context_attribute(&bench.gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode, err) ||
        CU(err, cuMemGetInfo, &free_bytes, &total_bytes))
        return -1;
    costs->exclusive = mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    costs->free_bytes = free_bytes;
    if (basics_measure(&bench, costs, err) || wake_measure(&bench, costs, err) ||
        shapes_measure(&bench, costs, trace, err))
        return -1;
    return transfers_measure(&bench, costs, trace, err);
}
