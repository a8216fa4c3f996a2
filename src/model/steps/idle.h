/* A server's wait for requests. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

/* Sets the idle time before each step of TRACE, whose steps are in order of time and whose calls
 * know theirs. Returns -1 when out of memory. */
int steps_find_idle(struct trace *trace, struct warnings *warnings);
