/* The host's pace in the steps that a capture slowed. */
#pragma once

#include "model/graph/graph.h"

/* Gives the calls of each such step of a recorded GRAPH the gaps and costs that they have in a
 * typical step of its worker: the nth call of a thread and name takes those of the nth. REMOVED_NS,
 * the profiler's cost that was taken from each call, is lent with them; it may be NULL. O(n log n).
 */
void pace_borrow(struct graph *graph, uint32_t *removed_ns, struct warnings *warnings);
