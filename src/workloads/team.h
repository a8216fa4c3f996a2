/* Workers that run side by side, as threads or as forked processes. */
#pragma once

#include "base/error.h"

enum {
    TEAM_MAX = 64
};
enum team_kind {
    TEAM_THREADS,
    TEAM_PROCESSES
};

struct team;

/* One worker's whole job. Returns 0, or fills ERR and returns -1. */
typedef int team_work(struct team *team, int index, void *context, struct error *err);

/* Runs WORK once for each index below COUNT, and fails with the first error of any. A lone thread
 * is the caller's own. Processes cannot use CUDA if the caller has started it, and their results
 * must go to memory from shared_new() (base/child.h). */
int team_run(enum team_kind kind, int count, team_work *work, void *context, struct error *err);

/* Waits until all workers are here. Fails, and does not hang, if one of them has failed or died. */
int team_line_up(struct team *team, struct error *err);
