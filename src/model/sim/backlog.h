/* The work that the GPUs had yet to do when a recording began.
 *
 * A GPU-bound program runs ahead, so the first ops of a window wait for earlier ones that the trace
 * lacks. That looks like a stall, and gives the host a head start of many steps. A changed program
 * would not have it, and it would hide that the host has come to set the pace. */
#pragma once

#include "model/sim/model.h"

/* Takes out of a fitted MODEL as much of that head start as the recorded program never used. An
 * unchanged run so keeps its times, apart from a shift. O(n). */
void backlog_remove(struct model *model);
