/* The engine: one run of a graph, as a discrete-event simulation. It learns nothing, and changes
 * neither the model nor the graph, so several threads may run it on them at once.
 *
 * Host threads (host.c) issue commands to streams (stream.c), which submit their ops to the
 * schedulers of the GPUs (gpus.h, scheduler.h). Only what competes is done in order of time. The
 * rest is a matter of taking maxima, so the only thread of a process issues as far ahead as it can,
 * and streams pass records and waits at once. That keeps a run to a few events for each op. */
#pragma once

#include "model/sim/simulate.h"

/* Factors on what a trace cannot show. 1 is the best guess. */
struct assumptions {
    double interference; /* how much concurrent ops slow each other */
    double overhead;     /* the profiler's cost */
    double host;         /* the host's time in another run of the program */
    double added_work;   /* the program's own time around the calls that a change adds */
    double guessed;      /* the driver's and the GPU's costs that the trace has no example of */
    double copies;       /* the time that copies to and from the host take */
    double pinned;       /* the same for those that a change has pinned */
    double stalls;       /* waits that nothing in the trace explains */
    double locks;        /* what added threads pay to share the driver's locks */
    double gil_handover; /* the time in which the GIL changes hands */
    double shared_link;  /* the time of copies to and from the host, once a change adds GPUs */
    /* Not factors: the parts that added workers add to each other's host time, as processes on one
     * GPU and otherwise, where that was not measured. */
    double process_slowdown, worker_slowdown;
    double duplex_slowdown; /* where the trace does not show it; 0 for the profile's */
    int slowdown_side;      /* where it was: below 0 for no slowdown, and above for the most */
    /* The part by which a kernel slows if its data leaves the L2 cache: where the size of that is
     * estimated, and where a footprint gives it. */
    double miss_costs[2];
    bool stalls_persist; /* the stall of an op that then ran alone does not fade with concurrency */
    bool gil_unused;     /* where the trace does not say which gaps hold the GIL, none does */
};

#define ASSUMPTIONS_BEST                                                                           \
    ((struct assumptions){1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, .process_slowdown = 0.18,               \
                          .miss_costs = {0, 0.5}})

/* What a run depended on, so that no run is spent on an assumption that changes nothing. */
struct assumptions_used {
    bool interference, added_gpus;
    bool time_slicing; /* between processes that a change added */
};

/* Where a run is to report more than its times. Each may be NULL. */
struct engine_outputs {
    struct assumptions_used *used;
    struct task_timing *timings; /* for each task */
    uint16_t *concurrency;       /* for each task, as in struct op_fit */
};

/* Runs GRAPH. The caller owns the result. Fails with ERROR_DEADLOCK if the ops of a collective
 * cannot all start, and also if the run would outlast TRACE_TIME_LIMIT_NS. */
struct run *engine_run(const struct model *model, const struct graph *graph,
                       const struct assumptions *assumptions, struct engine_outputs outputs,
                       struct error *err);
