/* The warnings that say where a replay is not the program. */
#pragma once

#include "replay/run/replay_run.h"

/* Adds those that hold for RUN, after its rounds. Those about the trace come with the baseline.
 */
void caveats_add(struct warnings *warnings, const struct replay_run *run, bool is_baseline);
