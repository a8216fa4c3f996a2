/* The live engine: runs a program with and without changes, in turns, and times its steps. */
#pragma once

#include "live/run/changes.h"
#include "model/whatif/answer.h"
#include "record/protocol/control.h"

struct live_options {
    char *const *argv;
    struct control control; /* with the marker of a step */
    uint32_t rounds;        /* at least 2 */
    bool end_program;       /* once enough steps are timed; the answer then has no spans' ratio */
    int64_t timeout_ns;     /* of a run; 0 for one that follows from the first run's time */
};

/* Fills a zeroed ANSWER, which the caller frees either way. Fails if a run does, if a change could
 * not be made or did nothing, or if the runs cannot be compared. Tells its progress on stderr. */
int live_compare(struct answer *answer, const struct live_changes *changes,
                 const struct live_options *options, struct warnings *warnings, struct error *err);
