/* What takes a trace's time, found from its structure. Names only tell which things are alike, so
 * that the advice works for any program. */
#pragma once

#include "model/analysis/advise/range_groups.h"
#include "model/analysis/sites/costs.h"
#include "model/sim/model.h"

/* Whether advice looks at work in STEP: a steady one, or any in a trace that has no steps. */
static inline bool step_matters(const struct trace *trace, uint32_t step)
{
    return step == NONE ? !trace->steps.count : trace->steps.items[step].flags & STEP_STEADY;
}

struct hotspot {
    double time_ns;
    uint32_t name, range; /* names, or NONE; that of a range stands for its group */
    uint32_t count;
    struct site site; /* or NO_SITE */
};
typedef ARRAY(struct hotspot) hotspot_array;

/* Each returns hotspots for the caller to free, the longest first. */

/* The steady steps' ops of KIND by `name`, with their time alone; communication is left out. */
hotspot_array hotspots_of_ops(const struct model *model, enum op_kind kind);

/* The host's time between the steady steps' calls, by the innermost `range` that is no step. */
hotspot_array hotspots_of_host(const struct trace *trace, const struct range_group *groups);

/* The calls that block in the steady steps, by the innermost `range` that recurs, and by `site` or
 * failing that by `name`: one .item() is a copy and a synchronisation. */
hotspot_array hotspots_of_waits(const struct trace *trace, const struct range_group *groups,
                                const struct site *sites);

/* Each `range` whose instances follow one another within a step with no other work between them,
 * and hold no host wait or communication; with the GPU time of those and their greatest `count` in
 * a row. */
hotspot_array hotspots_of_branches(const struct trace *trace, const struct range_group *groups);
