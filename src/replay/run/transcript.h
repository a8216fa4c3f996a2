/* What a replay did, as a trace. The caller owns each result. */
#pragma once

#include "replay/run/replay_run.h"

/* The latest round of RUN. */
struct trace *transcript_of(const struct replay_run *run, struct error *err);

/* Times each captured kernel alone, and then runs GRAPH, which this frees, with every real op
 * timed. The captured steps are not repeated, as the trace would show the restores. */
struct trace *transcript_measure(const struct model *model, struct graph *graph,
                                 enum kernel_mode mode, const struct gpu_costs *costs,
                                 struct error *err);
