/* Ranges whose names differ only in their numbers, as `layer 1` and `layer 2` do, come from one
 * place in the code. Advice treats them as one group, which goes by the first of those names. */
#pragma once

#include "trace/trace.h"

struct range_group {
    uint32_t first; /* name */
    uint32_t instances;
    bool numbered;   /* it has several names */
    bool marks_step; /* so it says nothing about where in a step something happens */
};

/* For each name of TRACE, the group of the ranges that have it, for the caller to free. O(n). */
struct range_group *range_groups_new(const struct trace *trace);
