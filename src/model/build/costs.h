/* The host's own time in each call, without the time that it spent blocked on the GPU. */
#pragma once

#include "model/build/releases.h"
#include "trace/order.h"

struct host_time {
    int64_t cost_ns;
    int64_t done_ns; /* from which its thread's next gap counts */
    bool waited;     /* a host wait, whose work had not ended when it began */
};

/* What the graph is built from, besides the trace's own rows. */
struct sources {
    const struct trace *trace;
    struct launches launches;
    legacy_wait_array legacy;
    release_array releases;
};

/* One for each call, for the caller to free; NULL when out of memory. O(n). */
struct host_time *host_times_new(const struct sources *sources);
