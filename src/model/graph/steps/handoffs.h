/* Threads that work for others, as PyTorch's does that launches the backward pass. */
#pragma once

#include "trace/trace.h"

/* Sets call.owner where a thread works for another that waits, and derives the edges again. Does
 * nothing to a trace that has owners. O(n). */
void handoffs_find(struct trace *trace);
