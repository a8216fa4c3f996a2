/* The steps that a capture slowed. */
#pragma once

#include "trace/trace.h"

/* Flags each numbered step of TRACE that the capture overlaps, counting from the end of its
 * worker's previous step: so also the one after the captured ones.
 */
void steps_flag_slowed(struct trace *trace);
