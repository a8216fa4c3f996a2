/* Host functions: those that a stream runs on the host, once it has done its earlier work. */
#pragma once

#include "base/timeset.h"
#include "trace/trace.h"

/* Whether CALL gives a known stream a host function to run. */
bool call_launches_host_function(const struct trace *trace, const struct call *call);

/* For each call on a stream: when that stream had done all up to and including it. No trace shows a
 * host function run, but it could from then on. The caller frees the result. O(n). */
int64_t *reached_times_new(const struct trace *trace);

/* For each process, the time in which a host function waited for the GPU; NULL if TRACE has none.
 * The caller frees each set, and the result. O(n log n). */
timeset *pending_times_new(const struct trace *trace);
