/* The steady steps of one run, from the times that its processes have spooled. */
#pragma once

#include "model/sim/summary.h"
#include "record/protocol/reader.h"

struct timed_loop {
    ARRAY(struct spool_step) steps; /* in order, and at least one */
    uint64_t launches;
};

/* Start from a zeroed one. */
struct timed_run {
    ARRAY(struct timed_loop) loops;
    int64_t elapsed_ns;
    char gpu[128];
};

/* Replaces RUN with what SPOOLS hold so far. */
int timed_run_read(struct timed_run *run, spool_array *spools, struct error *err);
void timed_run_free(struct timed_run *run);

/* Of a loop's steps, from the first to the last. */
struct step_numbers {
    uint32_t first, last;
};

#define ALL_STEPS ((struct step_numbers){0, UINT32_MAX})

struct run_timing {
    struct summary summary;      /* without percentiles; it has no workers if nothing was timed */
    struct step_numbers numbers; /* of the main loop's steps that were taken */
    uint32_t fewest_steps;       /* of one worker */
    int64_t window_ns;           /* in which all workers were timed */
    double total_ns, spent_ns, launches, nodes, calls, switches; /* sums over the steps */
};

/* Sums RUN for the time in which its main loop was at NUMBERS. Appends each step's time to
 * INTERVALS, unless that is NULL. O(n). */
struct run_timing run_timing_of(const struct timed_run *run, struct step_numbers numbers,
                                time_array *intervals);
