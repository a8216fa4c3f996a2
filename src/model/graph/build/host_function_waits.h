/* Where a thread's pause was a wait for a host function. */
#pragma once

#include "model/graph/graph.h"

/* The thread of `call` waits, before it, for the host function that an earlier call launched. */
struct host_function_wait {
    int64_t reached_ns; /* when the function could run */
    uint32_t call, function;
};
typedef ARRAY(struct host_function_wait) host_function_wait_array;

/* Appends the waits that READING finds in TRACE, which has its steps, in order of `call` and then
 * of time. O(n log n). */
void host_function_waits_find(host_function_wait_array *waits, const struct trace *trace,
                              enum pause_reading reading);
