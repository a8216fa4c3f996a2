/* One run of the simulator: host threads issue commands to lanes, which hand their ops to cards.
 *
 * Only what competes is done in order of time. The rest is a matter of taking maxima, so the only
 * thread of a process issues as far ahead as it can, and lanes pass records and waits at once. */
#pragma once

#include "model/issue.h"
#include "model/sim/cards.h"
#include "model/sim/fit.h"
#include "model/sim/queues.h"
#include "model/simulate.h"

/* Factors on what a trace cannot show. 1 is the best guess. */
struct assumptions {
    double contention; /* how much neighbours slow each other */
    double overhead;   /* the profiler's cost */
    double guessed;    /* costs that the trace has no example of */
    double copies;     /* the time that copies to and from the host take */
    double stalls;     /* waits that nothing in the trace explains */
    double locks;      /* what added threads pay to share the driver's locks, and Python's */
    /* Not factors: the parts that added workers add to each other's host time, as processes on one
     * card and as threads. They depend on the host's CPU, of which a trace says nothing. */
    double crowded, threaded;
    bool stalls_stay; /* the stall of an op that then ran alone does not fade with its company */
};

#define ASSUMPTIONS_BEST ((struct assumptions){1, 1, 1, 1, 1, 1, .crowded = 0.18})

/* What a run depended on, so that no run is spent on an assumption that changes nothing. */
struct reliance {
    bool contention, copies, guessed, locks, crowded;
    bool fading; /* a stall that may stay has lost company */
    bool turns;  /* added processes took them on a card */
    /* The time alone of all kernels; of those in one wave that wait on memory's latency, which may
     * owe their speed to the L2 cache; and of the latter times the ops that ran as each came. */
    double kernels_ns, cached_ns, company_ns;
};

/* Runs GRAPH. The caller owns the result. RELIANCE and COURSES may be NULL. */
struct run *engine_run(const struct model *model, const struct graph *graph,
                       const struct assumptions *assumptions, struct reliance *reliance,
                       struct course *courses, struct error *err);

/* Runs MODEL's own graph while holding each op until its recorded end, and stores the corrections
 * that this took, and TRAIT_STARVED. Sets END_NS to when the last op ended, in the trace's time. */
int engine_calibrate(struct model *model, int64_t *end_ns, struct error *err);

/* The rest is shared by the engine's files. */

/* Commands in order of issue, linked through an array. */
struct chain {
    uint32_t first, last;
};

enum lane_state {
    LANE_EMPTY,
    LANE_RUNNABLE,
    LANE_WAITING, /* for an event */
    LANE_QUEUED,  /* behind another lane's command in its hardware queue */
    LANE_BUSY,    /* its first command's op is about to be ready, or on the card */
};

/* A stream, as it runs. */
struct lane {
    struct job job; /* first, so that a job leads to its lane */
    struct chain commands;
    int64_t end_ns;   /* of its last op */
    int64_t start_ns; /* from when the next may overlap that */
    int64_t ready_ns; /* of its next op */
    int64_t event_ns; /* the last that it has waited for */
    uint32_t issued, done;
    uint32_t calls_issued, calls_done; /* those that take a place in the launch queue */
    uint32_t sleepers;                 /* the first of the threads that wait for it */
    uint32_t following;                /* among the lanes that wait for one thing, or are to run */
    uint32_t device, card, queue;
    uint32_t sibling; /* in its device's list, if `listed` */
    uint32_t queue_depth;
    double company; /* how much of its recorded company its next op has, from 0 to 1 */
    bool listed;
    bool delayed;  /* a delay has done its next op's waiting */
    uint8_t state; /* enum lane_state */
};

struct queue {
    struct chain commands;
    int64_t passed_ns; /* when all that its last command waited for had ended */
};

struct event {
    int64_t time_ns;     /* NEVER until it happens */
    uint32_t lane, done; /* where it is recorded, and how many commands that has done by then */
    uint32_t waiters;    /* the first of the lanes that wait for it */
};

enum host_phase {
    HOST_BEFORE_GAP,
    HOST_BEFORE_CALL,
    HOST_IN_CALL,
};

struct host {
    int64_t now_ns;
    int64_t launching_ns;    /* until when it is in a launch */
    uint32_t command;        /* the one that it is at, or NONE once it has ended */
    uint32_t graph;          /* the GRAPH_BEGIN that it is inside, or NONE */
    uint32_t locked_to;      /* it has the interpreter's lock for the commands before this one */
    uint32_t sleepers;       /* the first of the threads that wait for it */
    uint32_t following;      /* among the threads that wait for one thing */
    uint32_t sibling;        /* the process's next thread, in a ring */
    const uint32_t *counter; /* it sleeps until this reaches `awaited` */
    uint32_t awaited;
    uint32_t issued; /* 1 more than the last command that it issued */
    uint8_t phase;   /* enum host_phase */
    bool crowded;    /* its process shares a card, and a change made that so */
    bool contends;   /* with threads that a change added */
};

/* One copy of a collective. */
struct meeting {
    uint32_t absent; /* ops that have yet to start */
    uint32_t lanes;  /* the first of those that have */
};

struct engine {
    const struct model *model;
    const struct graph *graph;
    struct assumptions assumptions;
    struct reliance reliance;
    struct traits *learning; /* where to store corrections, or NULL */
    struct course *courses;  /* or NULL */
    struct run *run;

    struct agenda agenda; /* the cards' timers, then the lanes', then the threads' */
    int64_t now_ns;
    uint32_t tasks_done;

    struct issue_order order;
    struct host *hosts;
    int64_t *locks_ns; /* for each process, when its interpreter's lock is free */

    struct queues layout;
    struct lane *lanes;
    uint32_t *used_lanes; /* for each device, a list that holds all its lanes that have commands */
    uint32_t runnable;    /* the first lane that can move on */
    uint32_t *lane_links, *queue_links;
    uint32_t *graphs; /* for each command on a lane, 1 more than its GRAPH_BEGIN, or 0 */
    struct queue *queues;
    struct event *events;

    struct cards cards;
    uint32_t *busy_lanes; /* for each card */
    ARRAY(struct meeting) meetings;
    uint32_t *meeting_of; /* for each task; NULL without collectives */
};

static inline uint32_t lane_timer(const struct engine *engine, uint32_t lane)
{
    return engine->cards.card_count + lane;
}

static inline uint32_t host_timer(const struct engine *engine, uint32_t thread)
{
    return engine->cards.card_count + engine->graph->streams.count + thread;
}

/* Runs THREAD until it sleeps, has to let others catch up, or ends. */
void host_run(struct engine *engine, uint32_t thread);

/* Wakes those of SLEEPERS whose counter has come far enough. */
void hosts_wake(struct engine *engine, uint32_t *sleepers);

/* Puts command INDEX, whose interval in the run is set, on its lane. GRAPH is as in struct host. */
void lane_append(struct engine *engine, uint32_t index, uint32_t graph);

/* Moves on all lanes that can. */
void lanes_run(struct engine *engine);

/* Handle the timers of a lane and of a card. */
void lane_submit(struct engine *engine, uint32_t index);
void card_run(struct engine *engine, uint32_t card);

/* The latencies of TASK, which is next on LANE. Returns the op that they were learnt from: its
 * own, the one that it delays, or NONE. */
uint32_t task_latencies(struct engine *engine, const struct task *task, struct lane *lane,
                        bool in_graph, int64_t latencies_ns[LATENCIES]);

/* Sets up LANE's job for TASK. */
void task_describe(struct engine *engine, const struct task *task, struct lane *lane);
