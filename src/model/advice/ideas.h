/* Where ideas come from. */
#pragma once

#include "model/advice.h"

/* Appends the ideas that are worth trying on MODEL, each with its setting. Those that differ only
 * in their count stand together, the smallest count first. */
int ideas_collect(struct advice *advice, const struct model *model,
                  const struct setting *independent, struct error *err);

/* Whether advice looks at work in STEP: a steady one, or any in a trace that has no steps. */
static inline bool step_matters(const struct trace *trace, uint32_t step)
{
    return step == NONE ? !trace->steps.count : trace->steps.items[step].flags & STEP_STEADY;
}

/* Something that takes time, for sorting by that. */
struct suspect {
    double time_ns;
    uint32_t name, range; /* names, or NONE */
    uint32_t count;
};
typedef ARRAY(struct suspect) suspect_array;

/* Each appends in no order, and returns -1 when out of memory. */

/* The kernels of the steady steps by `name`, with their time alone. */
int suspects_of_kernels(suspect_array *suspects, const struct model *model);

/* The calls that block in the steady steps, by `name` and by the innermost `range` that recurs. */
int suspects_of_waits(suspect_array *suspects, const struct trace *trace);

/* Each `range` whose instances follow one another within a step with no other work between them,
 * and hold no host wait or communication; with the GPU time of those and their greatest `count` in
 * a row. */
int suspects_of_branches(suspect_array *suspects, const struct trace *trace);

/* A short pattern, for the caller to free, that matches NAME and as few other names with a true
 * entry in RIVALS as a pattern can. It holds nothing that a selector or a terminal would act on.
 * With NULL for RIVALS it spells NAME out. NULL when out of memory. */
char *pattern_for_name(const struct trace *trace, uint32_t name, const bool *rivals);
