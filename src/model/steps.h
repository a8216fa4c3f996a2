/* Finding a trace's workers and their steps. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

/* The name of steps that were found in the order of the kernels. */
#define PERIOD_NAME "period"

/* Infers which threads work for which (call.owner), then replaces the steps of a finished TRACE,
 * and the step of each call and op. A step is an instance of what SELECTOR names. With NULL it is
 * `range:ProfilerStep#*`, else `range:step`, else the period found in the ops, else the whole
 * trace. Owners that the trace has already are kept. doc/changes.md has the rules. */
int steps_find(struct trace *trace, const char *selector, struct warnings *warnings,
               struct error *err);
