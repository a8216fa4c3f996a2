/* Which of a Python worker's host time it spends holding the GIL, for --as gil-threads.
 *
 * Much of a gap is native code that has released it, such as PyTorch's dispatcher, and a data
 * loader may sleep. The recorder's samples say how much. A short gap has too few of its own, so
 * those share theirs. A trace without samples holds the GIL throughout its gaps. */
#pragma once

#include "model/whatif/rewrite.h"

/* Sets COMMAND_LOCKED and COMMAND_KEEPS_GIL in the rewrite's graph, and splits the gaps that hold
 * the GIL only in part. Returns the share of the steady steps' host time that holds it. O(n). */
double gil_mark(struct rewrite *rewrite, uint32_t workers);
