/* The figures by which runs are compared.
 *
 * A step ends when its last op does, or its worker's previous step if that is later. Its interval
 * is the time since that previous end, without the worker's idle time. Only intervals between two
 * steady steps count; failing those, the intervals of steady steps after unlike ones; and where no
 * worker has either, a steady step counts from the start of its first op. */
#pragma once

#include "model/sim/run.h"

/* Alike steps that are not steady, such as warm-up or prefill. */
struct step_group {
    uint32_t group; /* as in `struct step` */
    uint32_t name;  /* of its first step */
    uint32_t steps;
    uint32_t ops;    /* in a step, on average */
    int64_t step_ns; /* the mean interval */
};

enum {
    SUMMARY_GROUPS = 8
};

struct summary {
    int64_t span_ns;                   /* from the first op's start to the last op's end */
    int64_t span_low_ns, span_high_ns; /* its bounds; the span itself until an engine widens them */
    int64_t idle_ns;                   /* the part of it between a server's requests */
    uint32_t steps;                    /* steady ones, of all workers */
    uint32_t workers;                  /* those whose intervals count */
    /* The intervals between the ends of a worker's steady steps: their mean and percentiles. */
    int64_t step_ns, step_p50_ns, step_p95_ns, step_p99_ns;
    double steps_per_s;                       /* summed over the workers while all are active */
    double steps_per_s_low, steps_per_s_high; /* bounds, as for the span */
    bool of_job; /* the workers are ranks, which make each step together */

    uint32_t other_steps; /* that launched work, and are neither steady nor captured */
    uint32_t group_count;
    struct step_group groups[SUMMARY_GROUPS]; /* the most frequent of those */
};

/* The steps a second that a user counts: one that all the ranks of a job make is a single step. */
static inline double summary_job_steps_per_s(const struct summary *summary)
{
    return summary->steps_per_s / (summary->of_job && summary->workers ? summary->workers : 1);
}

/* Each also appends the step intervals to INTERVALS, unless that is NULL. The figures of an
 * excerpt are those of the whole trace that it stands for. O(n). */
void summary_of_trace(struct summary *summary, const struct trace *trace, time_array *intervals);
int summary_of_run(struct summary *summary, const struct run *run, const struct graph *graph,
                   time_array *intervals, struct error *err);

struct step_interval {
    int64_t start_ns, end_ns; /* without idle time */
    uint32_t step;
    uint32_t weight; /* how many steps it stands for */
    bool counted;    /* in the summary's step times */
};
typedef ARRAY(struct step_interval) step_interval_array;

/* Appends the interval of each step that launched work, in the order of the steps. In an excerpt,
 * only representatives have one. */
void summary_step_intervals(step_interval_array *intervals, const struct trace *trace);

/* Sorts INTERVALS, which may come from several runs, and sets SUMMARY's percentiles from them. */
void summary_set_percentiles(struct summary *summary, time_array *intervals);
