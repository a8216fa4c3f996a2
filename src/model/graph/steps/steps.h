/* Finding a trace's workers and their steps. doc/steps.md has the rules. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

/* The names of steps that no range or selector names. */
#define PERIOD_NAME "period"    /* found in the order of the launches */
#define PREFILL_NAME "prefill"  /* likewise, and reads a prompt */
#define WHOLE_STEP_NAME "trace" /* all that a worker did */

/* Keys of a trace's meta. The first says how its steps were found; the second has a line for each
 * loop that steps_other_loops() returns. */
#define META_STEP_SOURCE "step_source"
#define META_OTHER_LOOPS "other_loops"

/* Infers which threads work for which (call.owner), then replaces the steps of a finished TRACE,
 * and the step of each call and op. A step is an instance of what SELECTOR names. With NULL it is a
 * range that marks iterations, else an iteration of the main loop in the launches, else the whole
 * trace. Owners that the trace has already are kept. */
int steps_find(struct trace *trace, const char *selector, struct warnings *warnings,
               struct error *err);

/* The same for a trace that may have come from a file. Without a SELECTOR it keeps the steps that
 * it has, unless an earlier release guessed them. */
int steps_ensure(struct trace *trace, const char *selector, struct warnings *warnings,
                 struct error *err);

enum {
    OTHER_LOOP_LIMIT = 4,
    LOOP_SELECTOR_SIZE = 256
};

/* A loop inside or around that of the steps. */
struct other_loop {
    double per_step; /* its iterations in one step: below 1 for an outer loop */
    char selector[LOOP_SELECTOR_SIZE];
};

/* Fills LOOPS, the innermost first, and returns how many there are. */
uint32_t steps_other_loops(struct other_loop loops[OTHER_LOOP_LIMIT], const struct trace *trace);
