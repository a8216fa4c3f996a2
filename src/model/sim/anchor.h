/* Fits the recorder's cost to the pace at which the program ran before it was recorded. */
#pragma once

#include "trace/trace.h"

/* Scales each call.overhead_ns of TRACE, which has its steps, so that an unchanged simulation keeps
 * the pace in META_PACE_NS; the factor goes to META_OVERHEAD_SCALE. Does nothing without a pace, or
 * where the recorder's cost cannot explain the difference. Runs about ten simulations. */
int overhead_anchor(struct trace *trace, struct error *err);
