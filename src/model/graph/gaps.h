/* The host's time before each call: from the end of its worker's previous call, on whichever
 * thread, to its start. A server's wait for a request is no part of it. */
#pragma once

#include "trace/trace.h"

/* For each call, the start of that time, for the caller to free. O(n). */
int64_t *gap_starts_new(const struct trace *trace);

/* For each call, the share of that time which lies in RANGES of its thread or of that thread's
 * owner. RANGES are annotations, in their order. The caller frees the result. O(n log n). */
float *gap_shares_new(const struct trace *trace, const index_array *ranges);
