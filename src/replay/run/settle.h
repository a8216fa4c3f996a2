/* Turning what a round left in the shared state into a whole run. */
#pragma once

#include "replay/run/shm.h"

/* Puts all of the shared state's run on its clock. Stand-ins get the times that a profiler would
 * give.
 *
 * Transfers are not timed. Each is placed after what it waits for and after the previous one on its
 * copy engine, with the duration that the cost table has, and is then made to end before anything
 * timed that waits for it. One that ends its stream ends when the stamp after it says. The
 * program's own ops are placed likewise, with the simulator's durations, unless they are marked.
 * O(n). */
void run_settle(struct replay_shm *shm, const struct plan *plan);
