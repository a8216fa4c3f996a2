#include "model/sim/cache.h"

#include "model/sim/fit.h"
#include "trace/capture/capture.h"

/* An H100's, for traces that do not say. */
#define USUAL_L2_BYTES (50 << 20)

/* A large L2 cache has two partitions, and each keeps a copy of what its SMs use. */
#define USABLE_PART 0.5

/* An SM loads at most 64 bytes a clock. */
#define SM_BYTES_PER_NS 100.0

static bool may_rely_on_cache(const struct demand *demand)
{
    return demand->unit == UNIT_SMS && demand->memory_bound == 1 &&
           demand->blocks == demand->wave_blocks && demand->sensitivity > 0;
}

/* A demand keeps the largest share of its ops, and a known one in place of any estimate. */
static void share_note(struct model *model, uint32_t index, double bytes, bool known)
{
    const struct op *op = &model->trace->ops.items[index];
    const struct device *device = trace_stream_device(model->trace, op->stream);
    struct demand *demand = &model->fit->demands.items[model->fit->ops[index].demand];
    double share = bytes / (USABLE_PART * (double)(device->l2_bytes ?: USUAL_L2_BYTES));

    if (!may_rely_on_cache(demand))
        return;
    if (known != demand->cache_share_known || share > demand->cache_share)
        demand->cache_share = share;
    demand->cache_share_known = known;
}

/* A footprint with a range that is not exact says only what the kernel may have used. */
static void footprints_note(struct model *model)
{
    const struct capture *capture = model->trace->capture;

    for (uint32_t i = 0; i < capture->captured_ops.count; i++) {
        uint32_t end = capture_first_mem_access(capture, i + 1);
        double bytes = 0;
        bool exact = true;

        for (uint32_t j = capture_first_mem_access(capture, i); j < end; j++) {
            bytes += (double)capture->mem_accesses.items[j].size_bytes;
            exact &= capture->mem_accesses.items[j].exact;
        }
        if (exact)
            share_note(model, capture->captured_ops.items[i].op, bytes, true);
    }
}

void cache_shares_fit(struct model *model)
{
    const struct trace *trace = model->trace;

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        const struct demand *demand = &model->fit->demands.items[model->fit->ops[i].demand];

        /* A kernel's blocks may outnumber the SMs, which only makes the estimate larger. */
        share_note(model, i,
                   (double)demand->blocks * (double)(op->end_ns - op->start_ns) * SM_BYTES_PER_NS,
                   false);
    }
    if (trace_has_footprints(trace))
        footprints_note(model);
}

/* Data that needs SHARE times the cache is found there in proportion. */
static double miss_ratio(double share)
{
    return share > 1 ? 1 - 1 / share : 0;
}

/* What the scheduler makes of DEMAND beside OTHERS like it. */
static double queueing_slowdown(const struct demand *demand, uint32_t others)
{
    double pressure = demand->pressure * (double)demand->blocks;
    struct sm_load load = {.pressure = pressure * (others + 1)};

    return 1 +
           demand->sensitivity * (demand_slowdown(demand, pressure, 1 / (1 + pressure), load) - 1);
}

double cache_slowdown(const struct demand *demand, uint32_t recorded, uint32_t concurrent,
                      double miss_cost)
{
    double share = demand->cache_share;

    if (concurrent <= recorded || share == 0)
        return 1;
    /* Of the sizes up to an estimate, the one that just fitted before loses most. */
    if (!demand->cache_share_known)
        share = MIN(share, 1.0 / (recorded + 1));

    double misses = miss_ratio(share * (concurrent + 1)) - miss_ratio(share * (recorded + 1));
    /* The scheduler's constants come from kernels that evicted each other's data, so as far as it
     * slows this one, it has counted that already. */
    double counted = queueing_slowdown(demand, concurrent) / queueing_slowdown(demand, recorded);

    return MAX((1 + miss_cost * misses) / counted, 1);
}
