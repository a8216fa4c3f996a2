/* Steps from the loops in a trace's launches. */
#pragma once

#include "model/graph/steps/groups.h"

struct loop_finding {
    bool is_sure; /* the main loop is more than a guess */
    enum variation variation;
};

/* Makes the iterations of each busy worker's main loop the steps of TRACE, which has none, and
 * notes the loops inside and around it. O(n). */
void steps_from_loops(struct trace *trace, struct loop_finding *finding);
