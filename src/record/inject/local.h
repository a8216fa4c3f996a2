/* What the recorder keeps for each of the program's threads. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "base/number.h"
#include "record/inject/nccl.h"
#include "record/inject/writer.h"

/* A pushed NVTX range. Its text is in `range_texts`. */
struct open_range {
    uint64_t id;
    int64_t start_ns;
    const void *domain;
    uint32_t text;
};

struct local {
    struct writer writer;
    uint32_t window; /* the latest in which it wrote */
    bool busy;       /* inside the recorder, whose own driver calls are not the program's */
    uint32_t own_correlation; /* of the latest of those that was seen */

    /* The call in progress, and what the next one written has to account for. */
    uint32_t correlation, stack, own_ns, skipped;
    int64_t entered_ns;

    /* A run of queries that found their work unfinished. */
    uint64_t polled;
    int64_t polling_since_ns, polled_ns;

    /* The streams that it has used in this window. */
    struct map stream_index;
    ARRAY(struct spool_place) streams;
    uint32_t streams_epoch;

    ARRAY(struct open_range) ranges; /* by id */
    ARRAY(char) range_texts;
    uint64_t written_range; /* the latest whose beginning it has put into this window */

    /* The calls to NCCL whose kernels are yet to be launched, and whether that lacks some. */
    ARRAY(struct nccl_call) nccl_calls;
    bool nccl_calls_lost;

    bool marks_ranges; /* it has opened one that a rule names */
};

/* The calling thread's state, made on first use; NULL when out of memory. */
struct local *local_get(void);

/* Whether the calling thread runs PyTorch's backward pass, while the caller's thread waits. */
bool thread_runs_backward(void);

/* Makes LOCAL's records go to WINDOW, which first gets the open ranges that it lacks. */
void local_enter(struct local *local, uint32_t window);

/* Counts DURATION_NS as the recorder's own time before LOCAL's next call. */
static inline void local_charge(struct local *local, int64_t duration_ns)
{
    local->own_ns = (uint32_t)CLAMP(local->own_ns + duration_ns, 0, INT32_MAX);
}

/* Writes a record of the window that was entered last. */
static inline void local_put(struct local *local, const void *record, size_t size, const char *text)
{
    writer_put(&local->writer, local->window, record, size, text);
}
