/* The least time that each kernel took in any nearby step, which its time alone cannot exceed.
 *
 * Kernels of one name and shape may do unlike work. Those at one place in steps that have all the
 * same shapes do not, and some step is likely to have run one with little beside it. */
#pragma once

#include "model/sim/fit.h"

/* For each op, that time, or 0 if there is none; for the caller to free. Needs the ops' demands and
 * overlaps. O(n). */
int64_t *least_times_new(const struct model *model);
