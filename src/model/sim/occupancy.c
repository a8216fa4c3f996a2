#include "model/sim/occupancy.h"

#include "base/number.h"

enum {
    WARP_THREADS = 32,
    REGISTER_UNIT = 256, /* a warp's registers are rounded up to this */
    SM_PARTITIONS = 4,   /* each has a quarter of the registers, and holds whole warps */
    SHARED_UNIT = 128,
    SHARED_RESERVED = 1024, /* for each block, from compute capability 8.0 */
    DEFAULT_SM_COUNT = 132,
    DEFAULT_REGISTERS = 65536,
};

/* More would not fit any GPU, and products of these cannot overflow. */
#define MOST_BLOCKS (UINT64_C(1) << 40)
#define MOST_THREADS (UINT64_C(1) << 16)

/* By compute capability, from NVIDIA's programming guide. A row holds until the next. */
static const struct architecture {
    uint32_t capability, threads, blocks, shared_kib;
} architectures[] = {
    {0, 2048, 32, 228},  {30, 2048, 16, 48},   {50, 2048, 32, 64},  {70, 2048, 32, 96},
    {75, 1024, 16, 64},  {80, 2048, 32, 164},  {86, 1536, 16, 100}, {89, 1536, 24, 100},
    {90, 2048, 32, 228}, {120, 1536, 24, 100},
};

static uint64_t volume(const uint32_t sides[3], uint64_t limit)
{
    double product = (double)sides[0] * MAX(sides[1], 1) * MAX(sides[2], 1);

    return product < (double)limit ? (uint64_t)product : limit;
}

static struct device device_completed(const struct device *device)
{
    const struct architecture *row = architectures;
    uint64_t capability = (uint64_t)device->compute_major * 10 + device->compute_minor;
    struct device full = *device;

    while (row + 1 < architectures + LENGTH(architectures) && row[1].capability <= capability)
        row++;
    full.sm_count = full.sm_count ?: DEFAULT_SM_COUNT;
    full.threads_per_sm = full.threads_per_sm ?: row->threads;
    full.blocks_per_sm = full.blocks_per_sm ?: row->blocks;
    full.registers_per_sm = full.registers_per_sm ?: DEFAULT_REGISTERS;
    full.shared_bytes_per_sm = full.shared_bytes_per_sm ?: row->shared_kib << 10;
    return full;
}

struct occupancy occupancy_of(const struct shape *shape, const struct device *device)
{
    struct device sm = device_completed(device);
    uint64_t blocks = volume(shape->grid, MOST_BLOCKS);
    uint64_t threads = volume(shape->block, MOST_THREADS), warps = DIVIDE_UP(threads, WARP_THREADS);

    if (!blocks || !warps)
        return (struct occupancy){.blocks = sm.sm_count,
                                  .waves = 1,
                                  .sm_count = sm.sm_count,
                                  .blocks_per_sm = 1,
                                  .threads = 1,
                                  .share = 1};

    uint64_t warp_registers =
        DIVIDE_UP((uint64_t)shape->registers * WARP_THREADS, REGISTER_UNIT) * REGISTER_UNIT;
    uint64_t shared = DIVIDE_UP((uint64_t)shape->shared_bytes, SHARED_UNIT) * SHARED_UNIT +
                      (sm.compute_major >= 8 ? SHARED_RESERVED : 0);
    uint64_t resident = MIN(sm.blocks_per_sm, sm.threads_per_sm / WARP_THREADS / warps);

    if (warp_registers)
        resident = MIN(resident, sm.registers_per_sm / SM_PARTITIONS / warp_registers *
                                     SM_PARTITIONS / warps);
    if (shared)
        resident = MIN(resident, sm.shared_bytes_per_sm / shared);
    resident = MAX(resident, 1); /* it did run */

    uint64_t room = MIN(resident * sm.sm_count, MOST_BLOCKS);
    double most = 1.0 / (double)resident;

    return (struct occupancy){
        .blocks = blocks,
        .waves = DIVIDE_UP(blocks, room),
        .sm_count = sm.sm_count,
        .blocks_per_sm = (uint32_t)resident,
        .threads = MIN((double)(warps * WARP_THREADS) / sm.threads_per_sm, most),
        .share = MIN((double)blocks / (double)room, 1.0),
        .known = true,
    };
}
