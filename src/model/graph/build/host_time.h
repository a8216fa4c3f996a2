/* The host's own time in each call, without the time that it spent blocked on the GPU. */
#pragma once

#include "model/graph/build/inferred_launches.h"
#include "trace/order.h"

struct host_time {
    int64_t cost_ns;
    int64_t done_ns; /* from which its thread's next gap counts */
    bool waited;     /* a host wait, whose work had not ended when it began */
    bool blocks;     /* a launch that held the host until its op had ended, or nearly */
    bool queue_full; /* it waited for room in its stream's launch queue */
};

/* What the graph is built from, besides the trace's own rows. */
struct graph_sources {
    const struct trace *trace;
    struct launches launches;
    legacy_wait_array legacy;
    inferred_launch_array inferred;
};

/* One for each call, for the caller to free. O(n). */
struct host_time *host_times_new(const struct graph_sources *sources);
