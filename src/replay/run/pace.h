/* A thread of a replay: it issues its actions at the recorded pace.
 *
 * The thread keeps a schedule of when each call is due, and spins until then. The time that its own
 * calls take is so part of the recorded time, not added to it. When it falls a little behind it
 * catches up in the next gaps; when a call blocks, the schedule moves. */
#pragma once

#include <pthread.h>

#include "replay/run/shm.h"

/* The lock that the threads of a Python process take turns with. */
struct interpreter {
    pthread_mutex_t mutex;
    pthread_cond_t unlocked;
    bool locked;
    uint32_t starving;          /* threads that have waited for longer than the switch interval */
    const struct pacer *holder; /* the latest in this round, or NULL */
    int64_t released_ns;
};

#define INTERPRETER_NEW                                                                            \
    ((struct interpreter){.mutex = PTHREAD_MUTEX_INITIALIZER, .unlocked = PTHREAD_COND_INITIALIZER})

struct pacer {
    const struct plan *plan;
    struct replay_shm *shm;
    struct interpreter *interpreter; /* its process's */
    uint32_t thread;

    /* The GPU's side. None returns after a failure. */
    void (*issue)(struct pacer *pacer, const struct action *action);
    bool (*is_idle)(struct pacer *pacer); /* all that it has issued is done */
    /* Waits for the GPU, and restores the capture's memory. Returns the time of the second. */
    int64_t (*restore)(struct pacer *pacer, uint32_t captured_op);

    bool has_gil; /* false between rounds */
};

/* Runs one round of the thread, and returns when its work on the GPU is done. */
void pacer_run(struct pacer *pacer);
