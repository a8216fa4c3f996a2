/* Delays inside CUDA graphs, and graphs that run one node at a time, as the launcher's rules ask.
 *
 * A graph is changed just before a call instantiates it or updates an executable graph from it, and
 * changed back just after. So it does not matter how the program built it, and the program never
 * sees the change. Equal topologies get equal changes, which an update needs. */
#pragma once

#include <cuda.h>

#include "record/protocol/rules.h"

/* Notes the branches of the graph HANDLE in RULES, and applies those to it. Calls the driver. */
void graph_delays_insert(CUgraph handle, struct rules *rules);

/* Undoes this thread's latest insertion, if any, and returns whether that had changed the graph. */
bool graph_delays_remove(void);
