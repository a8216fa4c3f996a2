/* Finds the steps of one thread while it runs. It needs only libc and base/, so that the injected
 * library can link it. A tracker has no lock: give each thread its own. */
#pragma once

#include "model/graph/steps/launch.h"

enum {
    STEP_TRACKER_BEGINS = 1 << 0,  /* this launch or range is the first of a step */
    STEP_TRACKER_REVISED = 1 << 1, /* what a step is has just changed, and so have their numbers */
};

struct step_state {
    bool known;            /* the loop is not one of layers, microbatches, set-up or autotuning */
    bool steady;           /* and the latest few steps were alike and evenly paced */
    bool previous_typical; /* the step that ended last was no prefill, evaluation or checkpoint */
    uint32_t steps;        /* begun so far, those before the decision included; 0 until known */
};

/* NULL when out of memory. */
struct step_tracker *step_tracker_new(void);

/* Accepts NULL. */
void step_tracker_free(struct step_tracker *tracker);

/* Call it just before LAUNCH takes effect; leave out launches into a stream capture. Takes
 * amortised constant time and bounded memory. Returns STEP_TRACKER_* flags, or -1 when out of
 * memory, after which the tracker can only be freed. */
int step_tracker_add(struct step_tracker *tracker, const struct launch *launch);

/* A range begins for whose NAME range_marks_step() holds. Of several kinds of such ranges, the
 * tracker follows one. Returns the same as step_tracker_add(). */
int step_tracker_mark(struct step_tracker *tracker, int64_t time_ns, const char *name);

struct step_state step_tracker_state(const struct step_tracker *tracker);

/* When STEP began, which must be below the state's `steps`. Only the first 2^20 are kept: a later
 * one gives the start of the latest step. */
int64_t step_tracker_start_ns(const struct step_tracker *tracker, uint32_t step);

/* The program ends: decides on what there is, as a reader of its trace would. Returns -1 when out
 * of memory. */
int step_tracker_finish(struct step_tracker *tracker);
