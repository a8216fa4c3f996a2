/* What changed between two traces, A and B, and whether that is more than noise. */
#pragma once

#include "base/series.h"
#include "model/analysis/breakdown/report_data.h"

/* The first three rule out a loss beyond the threshold. */
enum judgement {
    JUDGEMENT_SAME,       /* within the noise */
    JUDGEMENT_FASTER,     /* B is, beyond the noise */
    JUDGEMENT_SLOWER,     /* beyond the noise, but not the threshold */
    JUDGEMENT_REGRESSION, /* beyond both */
    JUDGEMENT_UNKNOWN,    /* a loss beyond the threshold is neither shown nor ruled out */
    JUDGEMENTS
};

extern const char *const judgement_names[JUDGEMENTS];

/* How a worker's host spends a step. */
enum spending {
    SPENDING_CALLS,   /* inside driver calls, without waiting for the GPU */
    SPENDING_BETWEEN, /* between them */
    SPENDING_SLICING, /* waiting for the GPU while another process has it */
    SPENDING_GPU,     /* waiting for it otherwise */
    SPENDINGS
};

extern const char *const spending_names[SPENDINGS];

/* One of the two traces, over all the time of its loop (loop_time.h). */
struct compared_side {
    const struct report_data *data; /* borrowed */
    uint32_t steps, workers;
    uint32_t processes; /* that those workers are in */
    struct estimate steps_per_s, step_ns, p50_ns, p95_ns, p99_ns;
    double steady_step_ns;      /* the mean of the steady steps alone, without idle time */
    int64_t warm_up_ns;         /* before the loop, over all workers */
    int64_t tail_ns;            /* after it */
    double spent_ns[SPENDINGS]; /* adding up to workers / steps_per_s; 0 unless `several` */
};

/* Something that takes time in either trace, for each steady step. */
struct difference {
    const char *name; /* lives as long as both traces' data */
    double count[2], time_ns[2];
};
typedef ARRAY(struct difference) difference_array;

struct comparison {
    struct compared_side sides[2];
    struct estimate ratio; /* of B's throughput to A's */
    double threshold;
    enum judgement judgement;
    bool with_idle; /* the figures include pauses that look like a server's waits for requests */

    /* The greatest change first. The causes are "busy" and those of idle time, as means over the
     * GPUs; they add up to the time that the scope has for each step. */
    difference_array ops, ranges, causes;
    difference_array functions; /* empty unless both traces have stacks */
    tally_array only[2];        /* ranges that launched work in that trace and none in the other */

    /* Where either has several workers, B's throughput less A's is the sum of these. */
    bool several;
    double by_spending_per_s[SPENDINGS], by_workers_per_s;
    /* The side, if any, on which threads fall clearly short of as many processes; else -1. */
    int contended;
};

struct comparison_options {
    double threshold; /* the share of A's throughput that B may lose */
    bool ignore_idle; /* the programs are servers, whose waits for requests are not their doing */
    bool loop_only; /* they pay only once for their warm-up, and for what follows their last step */
};

/* Fills a zeroed COMPARISON, which the caller frees either way. */
int comparison_make(struct comparison *comparison, const struct report_data *a,
                    const struct report_data *b, const struct comparison_options *options,
                    struct warnings *warnings, struct error *err);
void comparison_free(struct comparison *comparison);
