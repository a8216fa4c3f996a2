/* Telling unlike steps apart. */
#pragma once

#include "trace/trace.h"

/* How the usual steps of a loop are known to differ from each other. */
enum variation {
    VARIATION_NONE,
    VARIATION_SHAPES, /* in the sizes of their kernels, and in which a library chooses for them */
    VARIATION_COUNTS, /* in the number of their kernels too */
};

/* Sets the group and the flags of each step of TRACE, whose steps are in order of time and whose
 * ops know theirs, and which have their idle times and STEP_CAPTURED. O(n). */
void steps_group(struct trace *trace, enum variation variation);

/* A hash of NAME without its numbers. */
uint64_t name_label(const struct trace *trace, uint32_t name);

/* For each thread, the indexes of its steps. */
index_array *worker_steps_new(const struct trace *trace);
void worker_steps_free(index_array *steps, const struct trace *trace);
