/* One setting on the GPU: its plan, the processes that run it, and what its rounds measured.
 *
 * Each run has processes of its own. Its streams so get the hardware queues that they would in a
 * fresh program, whatever else a sweep holds. */
#pragma once

#include "base/child.h"
#include "model/sim/summary.h"
#include "replay/run/shm.h"
#include "replay/verify/verify_state.h"

struct replay_run {
    /* The caller's to set before it is opened. */
    struct binding_options options;
    const struct crop *crop;          /* borrowed; the part to replay, or NULL for all */
    const struct verify_state *state; /* borrowed; of a verification, or NULL */

    struct graph *graph;
    int64_t cropped_ns, cropped_idle_ns; /* what the rest adds to the span, as simulated */
    struct task_timing *timings;
    struct binding *bindings;
    struct plan *plan;
    struct replay_shm *shm; /* its run is the latest round's */
    struct child *children; /* one for each process of the plan; NULL while they do not run */

    ARRAY(struct summary) rounds;
    time_array intervals;       /* of the steps of all rounds */
    int64_t round_ns;           /* how long the latest round took */
    int64_t played_ns, lost_ns; /* all rounds' time, and the most that a thread lost in each */
    bool faulted;               /* a round with real ops has failed */
};

/* Cost tables the GPUs for TRACE, in a child, unless the last call did. The caller frees the
 * result. */
struct gpu_costs *gpu_costs_new(const struct trace *trace, struct error *err);

/* Plans GRAPH, a change of MODEL's, which RUN then owns. Fails with STATUS_MISSING if
 * COSTS tell of too few GPUs. Close the run either way. */
int replay_run_open(struct replay_run *run, const struct model *model, struct graph *graph,
                    const struct gpu_costs *costs, struct error *err);

/* Starts the processes of those of COUNT runs that have none, all at once, and has each run
 * warm up with a round that does not count. */
int replay_runs_start(struct replay_run *runs, size_t count, struct error *err);

/* Runs a timed round of a started run. */
int replay_run_measure(struct replay_run *run, struct error *err);

/* Runs a round of a started run that is a verification, and fills its `scheduled`
 * findings. */
int replay_run_inspect(struct replay_run *run, struct error *err);

/* Whether any op of an open run is the program's own. */
bool replay_run_is_real(const struct replay_run *run);

/* Ends the processes of COUNT runs, which keep their results. */
void replay_runs_stop(struct replay_run *runs, size_t count);

/* Also stops them, and leaves them zeroed. */
void replay_runs_close(struct replay_run *runs, size_t count);
