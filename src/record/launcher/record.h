/* Runs a program under the recorder, and hands over a trace for each window. */
#pragma once

#include <stdbool.h>

#include "base/warnings.h"
#include "record/launcher/plan_job.h"
#include "record/protocol/capture_request.h"
#include "record/protocol/control.h"
#include "record/protocol/rules.h"
#include "trace/trace.h"

struct record_options {
    char *const *argv;
    const char *spool_folder; /* to use and to keep; NULL for a temporary one */
    struct control control;   /* the mode, and what goes with it */
    struct rules *rules;      /* to follow, or NULL; gets how often each was applied */
    struct plan_job *plan;    /* or NULL; gets its results when the program has ended */
    struct capture_request
        *capture;          /* of a capture, or NULL; is up to date when a trace is stored */
    int64_t after_ns;      /* for WINDOW_TIMED, from the program's start */
    int64_t duration_ns;   /* the same; 0 for the rest of the run */
    bool keep_overhead;    /* do not measure the recorder's cost */
    bool end_program;      /* once its window is over; its status then counts as 0 */
    bool stdout_to_stderr; /* for the program */
    /* Stores the TRACE of WINDOW, which counts from 1. Returns where, or NULL. */
    const char *(*store)(void *context, struct trace *trace, uint32_t window, struct error *err);
    void *context;
};

/* Sets OPTIONS' marker from the selector of a step, which must be one that a running program can
 * be matched against. */
int record_set_marker(struct record_options *options, const char *selector, struct error *err);

/* Returns after the program has ended, with its status, as from waitpid(), in *WAIT_STATUS, also
 * when a trace failed. That is -1 if the program never ran. Tells the user on stderr what happens.
 * It changes the environment, and forks. */
int record_program(const struct record_options *options, int *wait_status, struct error *err);

/* Stores the windows that an earlier run left in OPTIONS' folder, from the last to the first. */
int record_recover(const struct record_options *options, struct error *err);
