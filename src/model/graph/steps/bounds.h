/* The ways of cutting a trace into steps. Each appends steps with their times, name and worker, so
 * that a worker's do not overlap. */
#pragma once

#include "model/graph/select.h"
#include "model/graph/steps/marks.h"

/* One step for each outermost range of SELECTION. */
void steps_from_ranges(struct trace *trace, const struct selection *selection);

/* One step from each call or op of SELECTION to the next; a host wait ends its step instead. */
void steps_from_markers(struct trace *trace, const struct selection *selection);

/* One step from each of RANGES, the annotations that are a MARK, or none if they launch little. */
void steps_from_marks(struct trace *trace, enum mark mark, const index_array *ranges);

/* One step for each busy worker, with all that it did; if no op has a call, for each process. */
void steps_from_whole(struct trace *trace);
