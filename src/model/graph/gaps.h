/* The host's time before each call: from the end of its worker's previous call, on whichever
 * thread, to its start. A server's wait for a request is no part of it.
 *
 * A gap can open with a sleep, until a host function has run or another thread has work to hand
 * out. The graph has a wait in its place, and takes only the rest for the host's work. */
#pragma once

#include "base/timeset.h"
#include "model/graph/pause_reading.h"
#include "trace/trace.h"

/* For each call, the start of that time, for the caller to free. O(n). */
int64_t *gap_starts_new(const struct trace *trace);

struct gap {
    const struct call *call;
    int64_t start_ns;
    int64_t awake_ns; /* the end of its sleep */
    /* For a thread with no steps and no samples, such as one of XLA's pool: the worker that it
     * follows. The time is that worker's, and counts in its gaps too. Else NONE. */
    uint32_t leader;
    bool woken; /* by another thread, which had work for it */
};

struct gaps {
    const struct trace *trace;
    int64_t *starts_ns;
    ARRAY(struct gap) sleeps; /* those that have one or a leader, in the order of their calls */
    timeset *pending;         /* as from pending_times_new() */
};

/* TRACE must outlive the result. O(n log n). */
struct gaps gaps_find(const struct trace *trace, enum pause_reading reading);

void gaps_free(struct gaps *gaps);

struct gap gap_before(const struct gaps *gaps, const struct call *call);

/* The part of the time from START_NS to END_NS in GAP in which its thread worked. A thread that
 * seems to sleep until its own upload has run is still preparing that. O(log n). */
int64_t gap_work_ns(const struct gaps *gaps, const struct gap *gap, int64_t start_ns,
                    int64_t end_ns);

/* A part of a gap in which the host was in one stack. */
struct gap_part {
    int64_t start_ns, end_ns;
    uint32_t stack; /* or NONE */
};

/* The part of GAP that starts at TIME_NS, before its call. O(log n). */
struct gap_part gap_part_at(const struct trace *trace, const struct gap *gap, int64_t time_ns);

/* Visits the parts of GAP from FROM_NS on. */
#define gap_each_part(part, trace, gap, from_ns)                                                   \
    for (struct gap_part part = {.end_ns = (from_ns)};                                             \
         (part).end_ns < (gap)->call->start_ns &&                                                  \
         ((part) = gap_part_at(trace, gap, (part).end_ns), true);)

/* The share that TIME_NS has of the work in GAP. */
float gap_share(const struct gap *gap, int64_t time_ns);

/* For each call, the share of its gap's work which lies in RANGES of its thread, or of that
 * thread's owner or leader. RANGES are annotations, in their order. The caller frees the result.
 * O(n log n). */
float *gap_shares_new(const struct trace *trace, const index_array *ranges,
                      enum pause_reading reading);
