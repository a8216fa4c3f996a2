/* The fit: the simulator's parameters, as learnt from one trace.
 *
 * A recorded duration includes what concurrent ops did to it, and a recorded gap includes the wait
 * for whatever came last. Both change when the schedule does. The fit therefore splits them into
 * what belongs to the op (its demand, its time alone, its latencies) and what the engine brings
 * about anew. Fitting writes these structures, and the engine only reads them. */
#pragma once

#include "model/sim/model.h"
#include "model/sim/scheduler.h"

/* An op is ready at the latest of three times, each followed by its latency. */
enum latency {
    LATENCY_LAUNCH, /* the end of its call; it may be negative */
    LATENCY_STREAM, /* the end of the op before it */
    LATENCY_EVENT,  /* the last of the events that it waits for */
    LATENCIES
};

/* What the recording shows of an op. */
enum {
    FIT_CONCURRENT = 1 << 0,  /* it overlapped another stream's op on its GPU */
    FIT_NEAR_OTHERS = 1 << 1, /* it overlapped one, or ran promptly before or after one */
    FIT_QUEUED = 1 << 2,      /* it started as room, a copy engine or the GPU came free */
    FIT_UNRESERVED = 1 << 3,  /* it ran where the model has no room for it */
    FIT_IN_GRAPH = 1 << 4,    /* a CUDA graph launched it */
    FIT_COLLECTIVE = 1 << 5,  /* it met peers that the trace holds */
    FIT_SLICE_START = 1 << 6, /* it started as its GPU came back from another process */
    FIT_CROWDED = 1 << 7,     /* other streams' kernels ran all the while that it waited to start */
    /* An op with one of these may have waited for the others on its GPU. */
    FIT_CONTENDED = FIT_CONCURRENT | FIT_QUEUED | FIT_SLICE_START,
};

struct op_fit {
    uint32_t demand;
    float latencies_ns[LATENCIES];
    float overlap_ns;   /* by which it started before the op before it had ended */
    float interference; /* the part of its recorded time that concurrent ops are thought to add */
    /* Where the model overrates that: the part of its time alone that the op must lose, at its
     * recorded concurrency, to keep its recorded pace. Negative where it is known to underrate it.
     */
    float overrated;
    uint16_t concurrency; /* other streams with an op under way as it came up on its own */
    uint16_t flags;
};

struct gpu_fit {
    int64_t latencies_ns[LATENCIES];     /* of a typical op */
    uint32_t engines[COPY_UNITS];        /* the most copies that ran at once */
    double copy_bytes_per_s[COPY_UNITS]; /* the mean of large, undisturbed ones; 0 without any */
    uint32_t queue_depth;                /* launches that a stream takes before the host blocks */
    bool saw_duplex;                     /* a large upload and a download ran at once */
};

/* Rules of the model that a recording has been found to break. */
struct dropped_rules {
    bool time_slicing; /* processes that share a GPU run together instead, as under MPS */
    bool barriers;     /* the ops of a collective do not wait for each other */
};

struct fit {
    ARRAY(struct demand) demands;
    struct op_fit *ops;
    struct gpu_fit *gpus;  /* for each `device.gpu` */
    uint16_t *channels;    /* for each stream, its recorded hardware queue or NO_CHANNEL */
    bool *unshared_queues; /* for each device: the times show that no stream held up another */
    uint32_t *removed_ns;  /* for each call, the profiler's cost that was taken out; or NULL */
    bool overhead_guessed;
    struct dropped_rules dropped;
    int64_t stalls_ns; /* unexplained waits, over all ops */
};

/* Before anything that a stream has run or waited for. */
#define LONG_AGO_NS (-2 * TRACE_TIME_LIMIT_NS)

enum {
    /* What the recorded duration of a kernel holds of the gaps that a GPU profile gives. */
    DURATION_OVERLAP_NS = 800,
    /* An overlapping launch hides at most this much of a kernel's own work. The rest of the overlap
     * is spent waiting for the kernel before it. */
    PROLOGUE_NS = 2000,
    /* A latency this far above the typical one is a wait for something that the trace lacks. */
    STALL_NS = 50000,
};

/* Sets MODEL's fit, and the durations of its tasks. Its graph must still be as recorded. Fails only
 * if that graph cannot be simulated. */
int fit_build(struct model *model, struct warnings *warnings, struct error *err);

/* Accepts NULL. */
void fit_free(struct fit *fit);

/* Two stages of fit_build(). The first sets the tasks' durations, and what goes with them. The
 * second sets the latencies, the depth of the launch queues and unshared_queues. */
void durations_fit(struct model *model, struct warnings *warnings);
void latencies_fit(struct model *model);

/* Takes the profiler's cost out of a fitted MODEL. Fails if the trace misstates that cost. */
int overhead_subtract(struct model *model, struct warnings *warnings, struct error *err);

/* Whether OP is a copy in a step that a capture slowed. A capture reads an upload's source just
 * before the GPU does, and such copies say nothing of how fast the others are. */
static inline bool copy_is_captured(const struct trace *trace, const struct op *op)
{
    return op->kind == OP_COPY && op->step != NONE &&
           trace->steps.items[op->step].flags & STEP_CAPTURED;
}

/* By how much TASK starts before the op before it on its stream ends. */
static inline int64_t task_overlap_ns(const struct model *model, const struct task *task)
{
    if (task->op == NONE || model->fit->ops[task->op].overlap_ns <= 0)
        return 0;

    /* An overlap that the graph never had a flag for cannot have been turned off. */
    bool turned_off =
        graph_recorded_task(model->graph, task->op)->flags & ~task->flags & TASK_OVERLAPPED;

    return turned_off ? 0 : (int64_t)model->fit->ops[task->op].overlap_ns;
}

/* The part of TASK's duration that this overlap hides. */
static inline int64_t task_hidden_ns(const struct model *model, const struct task *task)
{
    int64_t overlap_ns = task_overlap_ns(model, task);

    return MIN(MIN(overlap_ns, PROLOGUE_NS), task->duration_ns);
}

/* Sets up EXECUTION to run the recorded OP for ALONE_NS on STREAM, but for its context and end. */
static inline void execution_init(struct execution *execution, const struct fit *fit, uint32_t op,
                                  double alone_ns, const struct stream *stream)
{
    const struct demand *demand = &fit->demands.items[fit->ops[op].demand];

    execution->demand = demand;
    execution->alone_ns = alone_ns;
    execution->sensitivity = demand->sensitivity;
    execution->priority = demand->priority ?: stream->priority;
    execution->unit = demand->unit;
    if (fit->ops[op].flags & FIT_UNRESERVED)
        execution->unit = demand->unit == UNIT_SMS ? UNIT_UNRESERVED : UNIT_NONE;
}
