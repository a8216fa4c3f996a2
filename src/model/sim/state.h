/* The state of one run of the engine. engine.c calls host.c and stream.c, and host.c calls
 * stream.c. A stream never calls a thread: it wakes one by setting its timer.
 *
 * Lists are linked by index through their members, and end in NONE, so a run allocates nothing. */
#pragma once

#include "model/graph/issue_order.h"
#include "model/sim/engine.h"
#include "model/sim/gpus.h"
#include "model/sim/hardware_queues.h"

/* Commands in order of issue, linked through an array. */
struct command_fifo {
    uint32_t first, last;
};

enum sim_stream_state {
    SIM_STREAM_EMPTY,
    SIM_STREAM_RUNNABLE,
    SIM_STREAM_WAITING, /* for an event */
    SIM_STREAM_QUEUED,  /* behind another stream's command in its hardware queue */
    SIM_STREAM_BUSY,    /* its first command's op is about to be ready, or on the GPU */
};

struct sim_stream {
    struct execution execution; /* first, so that an execution leads to its stream */
    struct command_fifo commands;
    int64_t end_ns;                          /* of its last op */
    int64_t start_ns;                        /* from when the next may overlap that */
    int64_t event_ns;                        /* the last that it has waited for */
    uint32_t issued, done;                   /* commands */
    uint32_t launches_issued, launches_done; /* those that use the launch queue */
    uint32_t sleepers;                       /* the first of the threads that wait for it */
    uint32_t next;        /* among the streams that wait for one thing, or are runnable */
    uint32_t next_active; /* in its device's list, if `active` */
    uint32_t device, gpu;
    uint32_t launch_queue_depth;
    uint32_t concurrency;    /* the other streams that had an op under way as its op came up */
    double concurrency_kept; /* the part of its recorded concurrency that its op has; 0 if alone */
    bool active;
    bool delayed;  /* a delay has done its next op's waiting */
    uint8_t state; /* enum sim_stream_state */
};

struct sim_hardware_queue {
    struct command_fifo commands;
    int64_t passed_ns; /* when all that its last command waited for had ended */
};

/* A CUDA event. */
struct sim_event {
    int64_t time_ns;       /* NEVER until it happens */
    uint32_t stream, done; /* where it is recorded, and how many commands that has done by then */
    uint32_t waiters;      /* the first of the streams that wait for it */
};

enum sim_thread_phase {
    SIM_THREAD_BEFORE_GAP,
    SIM_THREAD_BEFORE_CALL,
    SIM_THREAD_IN_CALL,
};

/* A ticket lock. */
struct sim_gil {
    const struct sim_thread *holder; /* the latest */
    int64_t released_ns;
    uint32_t tickets, releases;
    uint32_t sleepers; /* the first of the threads that wait for it */
};

struct sim_thread {
    struct sim_gil *gil;     /* its process's */
    int64_t now_ns;          /* its own clock, which may be ahead of the engine's */
    double host_scale;       /* the assumed factor on its host time */
    int64_t launching_ns;    /* until when it is in a launch */
    uint32_t command;        /* the one that it is at, or NONE once it has ended */
    uint32_t graph_begin;    /* of the CUDA graph launch that it is inside, or NONE */
    uint32_t gil_ticket;     /* the count of releases at which its turn comes, or NONE */
    uint32_t sleepers;       /* the first of the threads that wait for it */
    uint32_t next;           /* among the threads that wait for one thing */
    uint32_t sibling;        /* the process's next thread, in a ring */
    const uint32_t *counter; /* it sleeps until this reaches `awaited` */
    uint32_t awaited;
    uint32_t issued; /* 1 more than the last command that it issued */
    uint8_t phase;   /* enum sim_thread_phase */
    bool contends;   /* with threads that a change added */
    bool has_gil;
};

/* Where the ops of one collective wait for each other. */
struct sim_barrier {
    uint32_t absent;  /* ops that have yet to start */
    uint32_t streams; /* the first of those that have, and wait */
};

struct sim {
    const struct model *model;
    const struct graph *graph;
    struct assumptions assumed;
    struct assumptions_used used;
    struct engine_outputs outputs;
    struct run *run;

    struct event_queue timers; /* the GPUs', then the streams', then the threads' */
    int64_t now_ns;
    uint32_t tasks_done;

    struct issue_order order;
    struct sim_thread *threads;
    struct sim_gil *gils; /* for each process */

    struct sim_stream *streams;
    uint32_t *active_streams; /* for each device, a list that holds all that have commands */
    uint32_t runnable;        /* the first stream that can move on */
    uint32_t *stream_links, *hardware_queue_links;
    uint32_t *graph_begins; /* for each command on a stream, 1 more than its GRAPH_BEGIN, or 0 */
    struct hardware_queues assigned_queues;
    struct sim_hardware_queue *hardware_queues;
    struct sim_event *events;

    struct sim_gpus gpus;
    double link_scale;      /* the factor on the time of copies whose GPUs may share a link */
    uint32_t *busy_streams; /* for each GPU */
    ARRAY(struct sim_barrier) barriers;
    uint32_t *barrier_of; /* for each task; NULL without collectives */
};

static inline uint32_t sim_stream_timer(const struct sim *sim, uint32_t stream)
{
    return sim->gpus.count + stream;
}

static inline uint32_t sim_thread_timer(const struct sim *sim, uint32_t thread)
{
    return sim->gpus.count + sim->graph->streams.count + thread;
}

/* Wakes those of the threads in the list SLEEPERS whose counter has come far enough. */
static inline void sim_threads_wake(struct sim *sim, uint32_t *sleepers)
{
    while (*sleepers != NONE) {
        uint32_t index = *sleepers;
        struct sim_thread *thread = &sim->threads[index];

        if (*thread->counter < thread->awaited) {
            sleepers = &thread->next;
            continue;
        }
        *sleepers = thread->next;
        event_queue_set(&sim->timers, sim_thread_timer(sim, index), sim->now_ns);
    }
}

/* Puts command INDEX, whose interval in the run is set, on its stream. */
void sim_stream_append(struct sim *sim, uint32_t index, uint32_t graph_begin);

/* Moves on all streams that can. */
void sim_streams_run(struct sim *sim);

/* The handlers of the three kinds of timer. A GPU's ends blocks or a time slice. A stream's submits
 * its op. A thread's runs it until it sleeps, has to let others catch up, or ends. */
void sim_gpu_advance(struct sim *sim, uint32_t gpu);
void sim_stream_submit(struct sim *sim, uint32_t index);
void sim_thread_run(struct sim *sim, uint32_t index);
