/* Telling unlike steps apart. */
#pragma once

#include "trace/trace.h"

/* Sets the group and the flags of each step of TRACE, whose steps are in order of time and whose
 * ops know theirs. O(n). Returns -1 when out of memory. */
int steps_group(struct trace *trace);

/* For each thread, the indexes of its steps. NULL when out of memory. */
index_array *worker_steps_new(const struct trace *trace);
void worker_steps_free(index_array *steps, const struct trace *trace);
