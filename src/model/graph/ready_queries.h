/* Event queries that succeeded at once, as those of a caching allocator do.
 *
 * An allocator asks whether an event is over, and goes on either way. If such a query were a host
 * wait, any change that makes the GPU later would stop the host from running ahead, which it does
 * not in the program. So the query becomes host time, and streams wait for the event in its place:
 * those of the thread that asked, and of every thread that the order of issue puts behind it. */
#pragma once

#include "model/graph/graph.h"

bool graph_has_ready_queries(const struct graph *graph);

/* Rewrites the ready queries of the workers that do not poll. Returns whether there were any. The
 * workers of GRAPH must not have been copied yet. */
bool graph_relax_ready_queries(struct graph *graph);
