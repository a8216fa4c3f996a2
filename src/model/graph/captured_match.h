/* Which captured op stands for each op of the steps that were not captured.
 *
 * The other steps of a captured worker take its captured steps in turn, forwards and backwards from
 * them, so that buffers which alternate go on doing so.
 *
 * Kernels drift: their grids grow with a cache or follow the size of a request, and a library then
 * picks another variant. So two steps that launch the same kinds of op on the same streams, in the
 * same order and mostly under the same names, match op for op whatever their shapes. Steps that
 * differ more are matched by model/graph/step_match.h, which leaves out what has no exact match. */
#pragma once

#include "trace/capture/capture.h"

/* For each op of TRACE, which has a capture and its steps, the captured op that does the same; or
 * NONE. A captured op has its own. The caller frees the result. O(n). */
uint32_t *captured_ops_match(const struct trace *trace);
