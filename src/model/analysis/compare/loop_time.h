/* All the time of a trace's main loop, step by step, and how uncertain its mean is. */
#pragma once

#include "model/analysis/breakdown/breakdown.h"

struct loop_step {
    int64_t end_ns;
    int64_t time_ns; /* since the end of its worker's previous step */
    bool steady;
};

struct loop_time {
    ARRAY(struct loop_step) steps; /* of all workers, by end; at least one */
    double mean_ns;                /* at least 1 */
    double margin;                 /* half the width of its 95% interval, as a share of it */
    double independent;            /* the count of independent steps that would tell as much */
    int64_t warm_up_ns;            /* by which the steps before the loop exceed steady ones */
    int64_t tail_ns;               /* from its last step to the trace's last op, likewise */
};

/* Fills a zeroed LOOP from BREAKDOWN, whose scope is the steady steps. Without steps, the whole
 * scope counts as one. WITH_IDLE includes the pauses that look like a server's waits for requests.
 * O(n log n). */
void loop_time_measure(struct loop_time *loop, const struct breakdown *breakdown, bool with_idle);
void loop_time_free(struct loop_time *loop);

/* Half the width of the 95% interval for the logarithm of the ratio of the two means. */
double loop_times_margin(const struct loop_time *a, const struct loop_time *b);
