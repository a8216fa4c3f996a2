/* Where the host was between its calls. */
#pragma once

#include "base/time.h"
#include "trace/trace.h"

/* The recorder and the importers try to have a sample in any gap that is longer. */
#define SHORT_GAP_NS (300 * NS_PER_US)

/* Sorts the samples. Each then ends where the next begins at the latest, and is joined to that if
 * it has the same stack. */
void samples_sort(struct trace *trace);

bool thread_is_sampled(const struct trace *trace, uint32_t thread);

/* The stack in which the host was at TIME_NS, in the gap before CALL; NONE if that is not known.
 * Lowers *UNTIL_NS to the time at which this changes. Samples tell it; a short time that has none
 * counts as the work that leads to what comes next. Ask from the gap's start on. O(log n). */
uint32_t gap_stack_at(const struct trace *trace, const struct call *call, int64_t time_ns,
                      int64_t *until_ns);
