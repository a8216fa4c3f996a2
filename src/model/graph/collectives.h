/* What the ops of each collective show together.
 *
 * An op of a collective first waits until the last of its peers has started, and only then
 * transfers. Where a peer is not in the trace, the two parts cannot be told apart. An op that is
 * OP_BUFFERED only transfers. */
#pragma once

#include "trace/trace.h"

struct collective_times {
    int64_t last_start_ns, last_end_ns;
    int64_t first_end_ns; /* of an op that waits */
    int64_t buffered_ns;  /* the time of one that does not */
    uint32_t ops;
    bool complete; /* the trace has all its ranks, and none that waits ended too early */
};

/* One for each collective of TRACE, for the caller to free. O(n). */
struct collective_times *collective_times_new(const struct trace *trace);

/* When OP, whose collective has TIMES, stopped waiting for its peers. */
static inline int64_t transfer_start_ns(const struct collective_times *times, const struct op *op)
{
    return op->flags & OP_BUFFERED ? op->start_ns : times->last_start_ns;
}

/* The bytes that each rank sends, by which nccl-tests define bus bandwidth; 0 if unknown. */
double collective_bus_bytes(const struct collective *collective);

/* Whether TRACE holds several ranks of one job, whose steps are then the same steps. */
bool trace_is_job(const struct trace *trace);

/* For each process, the time of its first call, range or op, for the caller to free. The trace does
 * not show what it did before, as each rank starts its profiler when it gets there. O(n). */
int64_t *process_starts_new(const struct trace *trace);
