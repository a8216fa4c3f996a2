/* What the simulator learns from a trace: what each op needs, how long it takes alone, and how long
 * things took on the machine that it was recorded on. */
#pragma once

#include "model/model.h"
#include "model/sim/job.h"

/* An op is ready at the latest of three times, each followed by its latency. */
enum latency {
    LATENCY_LAUNCH, /* the end of its call; it may be negative */
    LATENCY_STREAM, /* the end of the op before it */
    LATENCY_EVENT,  /* the last of the events that it waits for */
    LATENCIES
};

enum {
    TRAIT_ACCOMPANIED = 1 << 0, /* recorded beside another stream's op on its card */
    TRAIT_NEIGHBOURED = 1 << 1, /* recorded beside one, or promptly before or after one */
    TRAIT_QUEUED = 1 << 2,      /* recorded to start as room, an engine or a turn came free */
    TRAIT_OVERTAKES = 1 << 3,   /* recorded to run where the model has no room for it */
    TRAIT_IN_GRAPH = 1 << 4,    /* launched by a CUDA graph */
    TRAIT_COLLECTIVE = 1 << 5,  /* ends together with peers that the trace holds */
    TRAIT_STARVED = 1 << 6,     /* the last calibration found no room for it in time */
    TRAIT_ERASED = 1 << 7,      /* nor for any of it, so that its correction leaves it no time */
    TRAIT_TURN = 1 << 8,        /* recorded to start as its card came back from another process */
    /* An op with one of these may have waited for the others on its card. */
    TRAITS_HINDERED = TRAIT_ACCOMPANIED | TRAIT_QUEUED | TRAIT_TURN,
};

struct traits {
    uint32_t demand;
    float latencies_ns[LATENCIES];
    float lead_ns; /* by which it started before the op before it had ended */
    /* The part of its recorded time that its neighbours are thought to have added by slowing it. */
    float slowed;
    float hurried; /* the part of its time alone that it must lose to keep its recorded pace */
    struct correction correction;
    uint16_t company; /* other streams with an op under way as it became ready */
    uint16_t flags;
};

struct gpu_fit {
    int64_t latencies_ns[LATENCIES];     /* of a typical op */
    uint32_t engines[COPY_UNITS];        /* the most copies that ran at once */
    double copy_bytes_per_s[COPY_UNITS]; /* the mean of large, undisturbed ones; 0 without any */
    uint32_t queue_depth;                /* launches that a stream takes before the host blocks */
};

/* Rules of the model that a recording has been found to break. */
struct waivers {
    bool turns;    /* processes that share a card run together, as under MPS */
    bool meetings; /* the ops of a collective do not wait for each other */
};

struct fit {
    ARRAY(struct demand) demands;
    struct traits *ops;
    struct gpu_fit *gpus;  /* for each `device.gpu` */
    uint16_t *channels;    /* for each stream, its recorded hardware queue or NO_CHANNEL */
    bool *unshared_queues; /* for each device: the times show that no stream held up another */
    uint32_t *removed_ns;  /* for each call, the profiler's cost that was taken out; or NULL */
    bool overhead_guessed;
    struct waivers waived;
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

/* Sets MODEL's fit, and the durations of its tasks. Its graph must still be as recorded. */
int fit_build(struct model *model, struct warnings *warnings, struct error *err);

/* Accepts NULL or a partly built fit. */
void fit_free(struct fit *fit);

/* The stages of fit_build(), in order. Each returns -1 when out of memory. */

/* Finds the ops that had company, and sets the tasks' durations. */
int alone_estimate(struct model *model, struct warnings *warnings);

/* Sets the latencies, the depth of the launch queues and unshared_queues. */
int latencies_fit(struct model *model);

/* Takes the profiler's cost out of a fitted MODEL. */
int overhead_subtract(struct model *model, struct warnings *warnings, struct error *err);

/* Whether OP is a copy in a step that a capture slowed. A capture reads an upload's source just
 * before the GPU does, and such copies say nothing of how fast the others are. */
static inline bool copy_is_captured(const struct trace *trace, const struct op *op)
{
    return op->kind == OP_COPY && op->step != NONE &&
           trace->steps.items[op->step].flags & STEP_CAPTURED;
}

/* By how much TASK starts before the op before it on its stream ends. */
static inline int64_t task_lead_ns(const struct model *model, const struct task *task)
{
    if (task->op == NONE || model->fit->ops[task->op].lead_ns <= 0)
        return 0;

    /* An overlap that the graph never had a flag for cannot have been turned off. */
    bool turned_off = model->graph->tasks.items[task->op].flags & ~task->flags & TASK_OVERLAPPED;

    return turned_off ? 0 : (int64_t)model->fit->ops[task->op].lead_ns;
}

/* Sets up JOB to run the recorded OP for ALONE_NS, but for its context and its ending. */
static inline void job_describe(struct job *job, const struct fit *fit, uint32_t op,
                                double alone_ns)
{
    const struct traits *traits = &fit->ops[op];

    job->demand = &fit->demands.items[traits->demand];
    job->alone_ns = alone_ns;
    job->response = job->demand->response;
    job->correction = traits->correction;
    job->unit = job->demand->unit;
    if (traits->flags & TRAIT_OVERTAKES)
        job->unit = job->unit == UNIT_SMS ? UNIT_BESIDE : UNIT_NONE;
}
