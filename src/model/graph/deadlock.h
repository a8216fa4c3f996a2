/* Whether collectives wait for each other forever. A change that puts two streams' work on one can
 * queue two ranks' collectives in opposite orders, which is a cycle in the dependency graph. */
#pragma once

#include "model/graph/graph.h"

/* Fails with ERROR_DEADLOCK if CHANGED deadlocks. If RECORDED, of which it is a change, does too,
 * the trace's collectives were matched wrongly, and that is only a warning. O(n). */
int deadlock_check(const struct graph *changed, const struct graph *recorded,
                   struct warnings *warnings, struct error *err);
