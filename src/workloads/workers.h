/* Workers that run side by side, as threads or as forked processes. */
#pragma once

#include "base/error.h"

enum {
    WORKERS_MAX = 64
};
enum worker_mode {
    WORKERS_AS_THREADS,
    WORKERS_AS_PROCESSES
};

struct worker_group;

/* One worker's whole job. Returns 0, or fills ERR and returns -1. */
typedef int worker_function(struct worker_group *group, int index, void *context,
                            struct error *err);

/* Runs WORK once for each index below COUNT, and fails with the first error of any. A lone thread
 * is the caller's own. Processes cannot use CUDA if the caller has started it, and their results
 * must go to memory from shared_new() (base/child.h). */
int workers_run(enum worker_mode kind, int count, worker_function *work, void *context,
                struct error *err);

/* Waits until all workers are here. Fails, and does not hang, if one of them has failed or died. */
int workers_barrier(struct worker_group *group, struct error *err);
