/* The scheduler of ops that compete: one process's kernels for the SMs, or all processes' copies
 * for a GPU's copy engines. It decides when each op starts, and how fast it runs.
 *
 * Kernels get room in order of stream priority, and then of arrival. The kernel at the head of the
 * queue places all its blocks before the next places any, even if the next would fit. This is how
 * NVIDIA's block scheduler behaves, and it is why a second stream gains nothing behind a kernel
 * that fills the GPU, but does gain during that kernel's last wave. Blocks are never preempted: a
 * kernel of higher priority gets room only as running blocks end. Copies take an engine of their
 * direction in order of arrival.
 *
 * SMs are counted, and not tracked one by one. A trace does not say where blocks ran, so tracking
 * them would cost time without adding accuracy. For the same reason, blocks that are placed
 * together end together, and a kernel has at most two such batches. Runs of full waves are skipped
 * in one event, so a kernel takes a few events however large its grid.
 *
 * An op's progress is measured in the time that it would have taken alone. Running ops slow each
 * other as demand_slowdown() says, so when the load changes only their rates change, and not the
 * progress at which their blocks end. Rates are recomputed only when they would move by 2%. An
 * event costs O(running ops) at worst. */
#pragma once

#include "model/sim/demand.h"
#include "model/sim/event_queue.h"

/* Blocks that end together, when their op's progress reaches end_ns. */
struct block_batch {
    int64_t blocks;
    double end_ns;
};

enum execution_end {
    END_WITH_BLOCKS,
    END_WHEN_WITHDRAWN, /* it keeps its last blocks until scheduler_withdraw() */
    END_AFTER_BARRIER,  /* it holds its room, and works only from scheduler_release() on */
};

/* An op, from its submission until it ends. */
struct execution {
    /* For the submitter to set. */
    const struct demand *demand;
    double alone_ns;
    double sensitivity; /* in place of the demand's */
    uint32_t context;   /* on its GPU */
    int32_t priority;
    uint8_t unit; /* in place of the demand's */
    uint8_t end;  /* enum execution_end */

    /* For the submitter to read. */
    bool started;
    int64_t start_ns;
    double progress_ns; /* as of updated_ns */
    double ran_ns;      /* the time that this took, without other processes' time slices */

    /* The rest is the scheduler's. */
    double updated_ns, slowdown;      /* a slowdown of 0: it stands still */
    double pressure, inverse_latency; /* as demand_slowdown() takes them */
    double wave_ns;
    double target_ns; /* the progress at which something next happens */
    double sms;       /* that its blocks are spread over */
    struct block_batch early, late;
    int64_t waiting_blocks;
    int64_t skipped_waves;  /* after the one that is running; `early` stands for them too */
    uint32_t slot;          /* in `running` */
    struct execution *next; /* in its ready queue, or in `at_barrier` */
};

/* Ops with blocks that have yet to be placed. */
struct ready_queue {
    struct execution *first, *last;
};

struct sim_scheduler {
    /* For the owner to set. */
    uint32_t sm_count;            /* 0 for copy engines */
    uint32_t engines[COPY_UNITS]; /* copies that may run at once */
    double duplex_slowdown;       /* of a copy while one runs the other way */

    /* For the owner to read. */
    int64_t due_ns;                  /* of the next event, or NEVER */
    uint32_t op_count;               /* queued or running */
    uint32_t running_count;          /* of those */
    int64_t full_ns[COPY_UNITS + 1]; /* by unit, when an op last left it while it was full */
    struct execution *at_barrier;    /* ops that have got there, for the owner to take */
    bool paused;

    struct ready_queue ready[UNIT_UNRESERVED + 1];
    uint32_t busy[UNIT_NONE + 1]; /* running ops, by unit */
    struct execution **running;
    int64_t *dues_ns; /* for each of those */
    uint32_t capacity, due_slot;
    double used_sms, touched_sms;    /* SMs' worth of room, and the SMs that it is spread over */
    struct sm_load load, rated_load; /* now, and when all rates were last computed */
};

/* A scheduler for up to CAPACITY ops at once, for the caller to free. */
struct sim_scheduler scheduler_new(uint32_t capacity);
void scheduler_free(struct sim_scheduler *scheduler);

/* OP must stay where it is until it has ended or is withdrawn. Times never go backwards. */
void scheduler_submit(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns);

/* Handles the event at due_ns. Returns the op that ended, if one did. */
struct execution *scheduler_advance(struct sim_scheduler *scheduler);

/* Lets OP, which waits at its barrier, do its work. */
void scheduler_release(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns);

/* Takes OP away, ended or not. Returns its progress over what it needed; 0 if it never started. */
double scheduler_withdraw(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns);

/* While paused, no op starts or makes progress. */
void scheduler_pause(struct sim_scheduler *scheduler, bool paused, int64_t now_ns);
