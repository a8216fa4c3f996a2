/* Graphs as short text, for tests to compare. */
#pragma once

#include "model/graph/graph.h"

/* GRAPH's commands without their times, in a buffer that the next call reuses.
 *
 *   a@7 launch of op `a` on the stream with id 7     r0@7, w0@7 record of and wait for event 0
 *   e0, s@7, d@7 event, stream and device sync       g0, t0 give and take     [7 ... ] graph launch
 *   . gap      T1: what follows is on thread 1
 *
 * Events and tokens are numbered as they appear. */
const char *graph_listing(const struct graph *graph);
