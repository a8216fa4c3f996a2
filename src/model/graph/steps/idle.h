/* A server's wait for requests. */
#pragma once

#include "trace/trace.h"

/* Sets the idle time before each step of TRACE, whose steps are in order of time and whose calls
 * know theirs. */
void steps_find_idle(struct trace *trace);
