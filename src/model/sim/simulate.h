/* The simulator: runs graphs on a model of the GPU. Deterministic. doc/model.md describes it. */
#pragma once

#include "model/sim/model.h"
#include "model/sim/summary.h"

/* Runs GRAPH, which is MODEL's or a change of it. The caller owns the result. Safe to call from
 * several threads. */
struct run *simulate_graph(const struct model *model, const struct graph *graph, struct error *err);

/* The same, for the run's figures alone. */
int simulate_summary(struct summary *summary, const struct model *model, const struct graph *graph,
                     struct error *err);

/* What a task takes in a simulation, apart from its waits for room, a copy engine or a time slice.
 */
struct task_timing {
    /* Of a kernel, the time of its blocks beside concurrent ops, without what an overlapping
     * launch hides. Of a collective or any other op, the task's own. */
    int64_t duration_ns;
    int64_t gap_ns;   /* after the op before it on its stream; 0 if their launches overlap */
    int64_t stall_ns; /* a long wait that was recorded and that nothing explains; else 0 */
    bool wall_clock;  /* the duration includes the time slices of processes that shared the GPU */
};

/* Runs GRAPH as simulate_graph() does, and fills TIMINGS, which has one for each task. */
int simulate_task_timings(const struct model *model, const struct graph *graph,
                          struct task_timing *timings, struct error *err);

/* Bounds are the extremes of runs under these assumptions. */
enum bound_variant {
    VARIANT_BEST,
    VARIANT_MILD,  /* concurrent ops slow each other less */
    VARIANT_HARSH, /* or more */
    VARIANT_QUICK, /* all else that is uncertain goes one way */
    VARIANT_SLOW,  /* or the other */
    /* The same two with the other's host. A speed-up is least where the host is quick, which helps
     * the baseline most, and what a change brings with it is slow. */
    VARIANT_QUICK_HOST,
    VARIANT_SLOW_HOST,
    VARIANTS
};

struct variant_runs {
    struct summary summaries[VARIANTS];
    bool adds_gpus;
    bool contended; /* ops competed, or added processes shared a GPU */
};

/* What need not vary, because a replay has measured it or the question leaves it out. */
enum {
    KNOWN_INTERFERENCE = 1 << 0, /* what concurrent kernels do to each other */
    KNOWN_GPU_COSTS = 1 << 1,    /* copies, graph launches and time slices */
    KNOWN_HOST_SPEED = 1 << 2,   /* the question is about the very run that was recorded */
};

/* Runs GRAPH under each variant, in which all but the KNOWN varies, and fills RUNS, which must be
 * zeroed. Unless TRACE is NULL, it gets the run of VARIANT_BEST, for the caller to free. */
int simulate_variants(struct variant_runs *runs, const struct model *model,
                      const struct graph *graph, unsigned known, struct trace **trace,
                      struct error *err);
