/* What a kernel may lose in the L2 cache when a change gives it more concurrent ops than it had.
 *
 * A kernel that runs in one wave and waits on memory may owe its speed to data that stays in the
 * cache. Whether it does, no trace shows: footprints give the size of its data, but not how often
 * that is used again. So the slow bound takes the most that it can lose. The best guess takes half
 * of that where the size is known, and nothing where even that is a guess. */
#pragma once

#include "model/sim/model.h"

/* Sets `cache_share` and `cache_share_known` in each of the demands of MODEL's fit. */
void cache_shares_fit(struct model *model);

struct demand;

/* The factor on the time of a kernel of DEMAND that was recorded beside RECORDED ops, and now runs
 * beside CONCURRENT ones. Those are taken to be like it. A miss adds MISS_COST to a load's time. */
double cache_slowdown(const struct demand *demand, uint32_t recorded, uint32_t concurrent,
                      double miss_cost);
