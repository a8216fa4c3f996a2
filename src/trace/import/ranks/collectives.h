/* Which ops on different GPUs are one collective, and what that says about their hosts' clocks. */
#pragma once

#include "trace/import/flaws.h"

/* Ends the name of a group whose ops each concern two of its ranks, and so match no order. */
#define PAIRWISE_SUFFIX " send/recv"

/* Puts each kernel of NCCL or RCCL that has no collective into a group guessed from its stream. An
 * op is in the group of its collective. Returns -1 when out of memory. */
int collectives_group(struct trace *trace);

/* Does that, and replaces the collectives of TRACE, whose ops are in order on each device. The n-th
 * op of a group on each device is taken for the same collective if they all ran at one time. FLAWS
 * may be NULL. Returns -1 when out of memory. */
int collectives_match(struct trace *trace, struct flaws *flaws);

/* Process i of TRACE, whose ops are grouped and in order on each device, is on the clock CLOCKS[i],
 * which is below COUNT. Sets SHIFTS_NS[c] to what must be added to clock c for the ops of each
 * collective to end together. It is 0 for the first of any clocks that collectives tie together.
 * Returns -1 when out of memory. */
int collectives_align(const struct trace *trace, const uint32_t *clocks, uint32_t count,
                      int64_t *shifts_ns);
