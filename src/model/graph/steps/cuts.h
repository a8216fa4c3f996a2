/* Where each iteration of a loop begins. A rule looks only at the launch in hand and those before
 * it, so that a running program is cut at the same launches as its trace. */
#pragma once

#include "model/graph/steps/loops.h"

/* An entry, told by its name and by how many of that name lie between the anchor and itself. */
struct cue {
    uint64_t key;
    uint32_t skipped;
    uint32_t awaited; /* entries of that name; 0 before the anchor */
};

enum {
    CUE_LAUNCH, /* the step's first launch */
    CUE_WAIT,   /* the wait or download before it, if any */
    CUES
};

/* The anchor is a marker that comes once a step, shortly before or at its start. After it, the step
 * begins with the first launch at or after either cue: a prefill begins with another launch than a
 * decode step, and some waits come in the first steps only. The keys are those of markers. */
struct cut_rule {
    uint64_t anchor_key;

    struct cue cues[CUES];
    enum marker_kind anchor_kind;
    uint32_t least_kernels; /* in a step: anything shorter joins the next */

    uint32_t lacking; /* kernels, before the current step has its least */
    bool is_due;      /* a cue has come */
    uint32_t latest;  /* the entry of the latest cut */
};

/* Sets RULE for LOOP. Fills the empty CUTS with the entry that begins each of its steps, and then
 * the end of the last; or nothing, if it has no step. Leaves RULE ready for the history's next
 * entry. O(n). Returns -1 when out of memory. */
int cuts_find(index_array *cuts, struct cut_rule *rule, struct launch_history *history,
              const struct loop *loop);

/* Whether ENTRY begins a step. Call it once for each entry, in order. */
bool cut_rule_advance(struct cut_rule *rule, const struct launch_history *history, uint32_t entry);

/* How many steps RULE would begin in SEGMENT. O(its length). */
uint32_t cut_rule_count(struct cut_rule rule, struct launch_history *history,
                        struct segment segment);
