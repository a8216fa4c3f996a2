/* The launcher's side of a run in which CUDA graphs are rewired, or outlined for `weir tune`. */
#pragma once

#include "record/launcher/folder.h"
#include "record/plan/outline.h"
#include "record/protocol/plan_request.h"

/* Start from a zeroed one. It serves for any number of runs. */
struct plan_job {
    const char *path; /* of the plan, for messages */
    outline_array plan;
    bool wants_outlines;

    /* Of the latest run, as far as it has been collected. */
    struct plan_request result;
    outline_array outlines; /* by process, then in order of instantiation */

    bool has_rewired; /* in any run */
};

/* Reads the plan at PATH, which JOB borrows. */
int plan_job_open(struct plan_job *job, const char *path, struct error *err);
void plan_job_free(struct plan_job *job);

/* Gives JOB to the processes that start in FOLDER from now on; and replaces its results by what
 * they have done so far. Both do nothing for NULL. */
int plan_job_give(const struct plan_job *job, const struct folder *folder, struct error *err);
int plan_job_collect(struct plan_job *job, const struct folder *folder, struct error *err);

/* "the plan rewired 2 graphs, and left 1 alone: ...", for the caller to free. */
char *plan_job_summary(const struct plan_job *job);
