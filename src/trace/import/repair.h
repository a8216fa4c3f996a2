/* Mends the times of imported ops where the rest of the profile shows that they cannot be true. */
#pragma once

#include "trace/trace.h"

/* Ends each op that is marked OP_OUT_OF_ORDER, and outlasts the whole of its stream's next op,
 * where that one starts. O(n log n). */
void overlong_ops_trim(struct trace *trace);

/* Moves all ops later if the GPU's clock was behind the host's, so that kernels seem to start
 * before their launches, and counts them as an anomaly. The calls must be sorted, and the ops
 * linked to them. O(n log n). */
void gpu_clock_align(struct trace *trace);
