/* Calls that are made while a stream is being captured build a CUDA graph. They order nothing that
 * runs at that time. */
#pragma once

#include "trace/trace.h"

/* Takes the role from the launches, records and stream waits that went into a graph. The calls must
 * be sorted, and the ops linked to them. */
void captured_calls_exclude(struct trace *trace);
