/* Holding the program up, as the launcher's rules ask. These run inside its calls, and call the
 * driver. */
#pragma once

#include <cupti.h>

#include "record/inject/local.h"

/* Spins or sleeps on this thread. */
void delay_host(int64_t duration_ns);

/* Loads the delay kernel, also into CONTEXT unless that is NULL. Loading may wait for the GPU, so
 * the first call for a context should come before its first launch, and before any capture. */
void delay_prepare(CUcontext context);

/* Puts a delay kernel on STREAM, which is no null handle, and returns whether it did. On a stream
 * under capture it becomes a node of the graph. */
bool delay_stream(CUstream stream, int64_t duration_ns);

/* Adds a delay kernel to GRAPH as *NODE, in the current context and after COUNT DEPENDENCIES. */
int delay_node_add(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                   int64_t duration_ns, struct error *err);

/* Waits for the device, unless a capture is under way, which that would ruin. */
void device_drain(void);
