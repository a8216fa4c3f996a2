/* The order that a program makes through host functions, as JAX does for all of its memory.
 *
 * A host function runs once its stream has got to it, and tells other threads by means that the
 * recorder cannot see. So it is an event record, and a thread that launches after the stream had
 * got that far is taken to have queried it. As for a real query, that may have been chance. */
#pragma once

#include "trace/trace.h"

/* Appends those queries to a finished TRACE. Returns whether there were any, in which case it must
 * be finished again. O(calls + launches * streams with host functions). */
bool host_function_queries_add(struct trace *trace);
