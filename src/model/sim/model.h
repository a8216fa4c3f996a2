/* A trace made ready for both engines: its graph, with each task's time alone and without the
 * profiler's cost, and the costs of its GPUs. Read-only once made, so threads may share it. */
#pragma once

#include "model/graph/graph.h"
#include "model/sim/gpu_profile.h"

struct model_options {
    bool keep_overhead;      /* answer for the profiled program */
    const char *gpu_profile; /* a file from `weir calibrate`, or NULL for the built-in ones */
    bool stated_order;       /* infer no waits for host functions, as they might hide a race */
};

struct model {
    const struct trace *trace; /* borrowed */
    struct graph *graph;       /* as recorded; task i is op i */
    struct gpu_profile *gpus;  /* for each `device.gpu` of the trace */
    int64_t overhead_ns;       /* the host time that was subtracted, over all threads */
    int64_t step_overhead_ns;  /* the GPU's too, in a steady step; without one, in the trace */
    double fit_error;          /* the part by which a run with no change misses the trace */
    struct fit *fit;           /* what else the simulator learnt */
    /* Owned: the models of the other readings of its threads' pauses, where they differ. */
    ARRAY(struct model *) alternatives;
};

/* TRACE needs its steps, and must outlive the result, which the caller owns. Fails if it has no
 * GPU work. */
struct model *model_new(const struct trace *trace, const struct model_options *options,
                        struct warnings *warnings, struct error *err);

/* The part of TASK's duration that it spends beside the op before it on its stream; 0 unless their
 * launches overlap. TASK is of MODEL's graph or of a change of it. */
int64_t model_hidden_ns(const struct model *model, const struct task *task);

/* Whether the recorded OP started late, after a wait that the trace does not explain. */
bool model_op_stalls(const struct model *model, uint32_t op);

/* Whether ranks shared a GPU, and a simulation keeps their waits for it as they were recorded. */
bool model_keeps_time_slices(const struct model *model);

/* Accepts NULL. */
void model_free(struct model *model);
