/* The operators and Python functions that a profiler logged on the host, and the stacks that they
 * make. A profile has millions, so the trace keeps only the stack of each call, and samples of the
 * long gaps between calls. */
#pragma once

#include "trace/trace.h"

struct host_event {
    int64_t start_ns, end_ns;
    /* In `labels`. An event with no name only counts towards the profiler's cost. The callers are
     * an operator's "Call stack", which PyTorch wrote before it logged Python functions. */
    uint32_t name, callers;
};
typedef ARRAY(struct host_event) host_event_array;

struct thread_events {
    host_event_array framework, python;
};

/* A zeroed one is empty. */
struct host_events {
    ARRAY(struct thread_events) threads; /* one for each of the trace's */
    struct names labels;
};

/* Whether the Python event with the SIZE bytes of NAME has a part in stacks. */
bool python_event_is_needed(const char *name, size_t size);

void host_events_shift(struct host_events *events, int64_t shift_ns);

/* Gives each call of TRACE, which must be in order, its stack and the counts of the events before
 * it, and adds the samples. Frees EVENTS. O(n log n). */
void host_events_apply(struct host_events *events, struct trace *trace);

void host_events_free(struct host_events *events);
