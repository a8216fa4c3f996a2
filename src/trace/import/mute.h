/* What is called while a stream is captured orders the graph, and nothing that runs now. */
#pragma once

#include "trace/trace.h"

/* Takes the role from the launches, records and stream waits that went into a graph. The calls must
 * be sorted, and the ops linked to them. Returns -1 when out of memory. */
int stream_captures_mute(struct trace *trace);
