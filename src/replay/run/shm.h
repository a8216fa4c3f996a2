/* What the processes of one replay share: a clock, each thread's progress, and the results.
 *
 * The clock counts from the start of a round. When every thread is waiting and no GPU has work, it
 * skips to just before the first of them is due. Set-up and idle time so keep their place in the
 * results, and take no time to replay. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "model/sim/run.h"
#include "replay/plan/plan.h"

/* A wait ends when the clock reaches `until_ns`, or else when `*counter` exceeds `value`. */
struct wait {
    int64_t until_ns;
    const _Atomic uint32_t *counter; /* in the shared state, or NULL */
    uint32_t value;
};

#define NEVER INT64_MAX

/* A thread's place in the shared state. */
struct thread_state {
    alignas(64) _Atomic uint32_t issued; /* its commands below this index have been */
    struct wait rest;                    /* what it waits for, while it rests */
    int64_t lost_ns;                     /* how far it fell behind for want of a CPU */
};

struct skip {
    int64_t host_ns;  /* when, by time_now_ns() */
    int64_t total_ns; /* skipped until then, this one included */
};

struct replay_shm {
    uint32_t thread_state_count,
        active_count; /* the graph's threads, and those of them with actions */
    bool crowded;     /* they are more than the CPUs */
    _Atomic uint32_t arrived;
    _Atomic int64_t origin_ns, skipped_ns;
    _Atomic int64_t restoring_ns; /* of the round, spent on the capture's memory */

    atomic_flag busy; /* guards the thread states' rests and these */
    uint32_t resting;
    uint32_t skip_count, skip_capacity;
    struct skip *skips;

    struct thread_state *thread_states;
    int64_t *graph_calls_ns;      /* for each template, its quickest launch so far, or 0 */
    _Atomic uint32_t *unlockings; /* for each process, of its interpreter's lock */
    uint32_t *arrivals; /* the plan's, after one word that says that a collective gave up */
    size_t arrivals_bytes;
    struct run run; /* commands by the shared state's clock; stamped tasks by time_now_ns() */
};

/* The shared memory for PLAN, for the caller to free. */
struct replay_shm *replay_shm_new(const struct plan *plan);

/* Accepts NULL. */
void replay_shm_free(struct replay_shm *shm);

/* Makes SHM ready for a round. No thread may be using it. */
void replay_shm_reset(struct replay_shm *shm);

/* Each thread that has actions calls this once a round. It returns when all have, just before time
 * 0. */
void replay_shm_enter(struct replay_shm *shm);

int64_t replay_shm_now_ns(const struct replay_shm *shm);

/* After a round: what the shared state's clock said at HOST_NS. O(log skips). */
int64_t replay_shm_time_ns(const struct replay_shm *shm, int64_t host_ns);

bool replay_shm_wait_is_over(const struct replay_shm *shm, const struct wait *wait);

/* Tells that THREAD does nothing until WAIT is over, and that all it gave to a GPU is done. */
void replay_shm_rest(struct replay_shm *shm, uint32_t thread, const struct wait *wait);
void replay_shm_rise(struct replay_shm *shm);
