/* Programs that use events in the ways that real ones do, with seeded sizes and durations. */
#pragma once

#include "trace/trace.h"

enum idiom {
    IDIOM_FORK_FIRST, /* one record, all the waits, the branches, then wait_stream() for each */
    IDIOM_FORK_EACH,  /* wait_stream() before each branch, and a row of waits for their records */
    IDIOM_PIPELINE,   /* micro-batches pass from stage to stage */
    IDIOM_PREFETCH,   /* two buffers, loaded on a stream of their own */
    IDIOM_BUCKETS,    /* gradients are reduced on the side, and awaited at the end */
    IDIOM_DAG,        /* each node waits for its inputs, and records if it is one */
    IDIOMS
};

extern const char *const idiom_names[IDIOMS];

/* A finished trace of eight like steps, for the caller to free. The seed decides whether the GPU or
 * the host sets the pace, and whether a library records events of its own. Aborts on failure. */
struct trace *idiom_trace(enum idiom idiom, uint64_t seed);

/* The same with four steps, on STREAMS streams of which nearly all take part; 8 to 256. */
struct trace *idiom_trace_wide(enum idiom idiom, uint64_t seed, uint32_t streams);
