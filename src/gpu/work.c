#include "gpu/work.h"

#include "base/number.h"

enum {
    MOST_THREADS = 1024,
    MOST_BLOCKS = 1 << 30,
    MOST_REGISTERS = 255,
    WARP_THREADS = 32,
    /* Thirty blocks that spin on one SM were seen to take twice their time. Blocks with fewer
     * threads than this are joined where there are more of them than that for each SM. */
    FEWEST_THREADS = 128,
    MOST_THIN_BLOCKS = 10,
};

/* The product of DIMENSIONS, where 0 counts as 1, or LIMIT if that is less. */
static uint32_t volume(const uint32_t dimensions[3], uint32_t limit)
{
    uint64_t product = 1;

    for (int i = 0; i < 3; i++)
        product = MIN(product * MAX(dimensions[i], 1), limit);
    return product;
}

struct grid grid_of(const struct shape *shape, const struct grid_limits *limits)
{
    if (!shape->grid[0] || !shape->block[0]) {
        uint32_t threads = MOST_THREADS / 2;

        return (struct grid){.blocks = limits->sm_count * (limits->threads_per_sm / threads),
                             .threads = threads,
                             .cluster = 1};
    }

    struct grid grid = {
        .blocks = volume(shape->grid, MOST_BLOCKS),
        .threads = volume(shape->block, MOST_THREADS),
        .shared_bytes = MIN(shape->shared_bytes, limits->shared_bytes),
        .registers = MIN(shape->registers, MOST_REGISTERS),
        .cluster = volume(shape->cluster, limits->cluster),
    };

    if (grid.blocks % grid.cluster)
        grid.cluster = 1;

    uint32_t warps = (grid.threads + WARP_THREADS - 1) / WARP_THREADS;
    uint32_t joined = (FEWEST_THREADS / WARP_THREADS + warps - 1) / warps;

    if (joined > 1 && grid.cluster == 1 && grid.blocks > MOST_THIN_BLOCKS * limits->sm_count &&
        grid.shared_bytes * MOST_THIN_BLOCKS < limits->shared_bytes) {
        grid.blocks = (grid.blocks + joined - 1) / joined;
        grid.threads = joined * warps * WARP_THREADS;
        grid.shared_bytes *= joined;
    }
    return grid;
}

enum work_kind work_kind_of(enum op_kind kind, const struct shape *shape, bool pinned)
{
    bool pageable = shape->flags & SHAPE_PAGEABLE && !pinned;

    if (shape->bytes <= 0 || (kind != OP_COPY && kind != OP_SET))
        return WORK_STAND_IN;
    if (kind == OP_SET)
        return WORK_SET;
    switch (shape->direction) {
    case DIRECTION_HTOD:
        return pageable ? WORK_PAGEABLE_UPLOAD : WORK_UPLOAD;
    case DIRECTION_DTOH:
        return pageable ? WORK_PAGEABLE_DOWNLOAD : WORK_DOWNLOAD;
    case DIRECTION_DTOD:
        return WORK_DEVICE_COPY;
    default:
        return WORK_STAND_IN;
    }
}

int64_t work_transfer_ns(const struct work *work, const struct gpu_costs *costs)
{
    if (work->kind == WORK_OTHER)
        return work->hold_ns;

    const struct transfer_cost *cost = &costs->transfers[work->kind];

    return cost->latency_ns + (int64_t)MIN(work->bytes * cost->ns_per_byte, TRACE_TIME_LIMIT_NS);
}
