/* What an import dropped, repaired or guessed. Each becomes a row of `anomaly`. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

enum flaw {
    /* Damage, of which the user is warned. */
    FLAW_CUT,
    FLAW_UNREADABLE_EVENT,
    FLAW_BAD_TEXT,
    FLAW_BARE_BACKSLASH,
    FLAW_BARE_QUOTE,
    FLAW_BAD_NUMBER,
    FLAW_BAD_TIME,
    FLAW_ZERO_TIME,
    FLAW_NEGATIVE_DURATION,
    FLAW_NO_STREAM,
    FLAW_NO_NAME,
    FLAW_OVERLONG_OP,
    FLAW_OTHER_PROCESS,
    FLAW_REORDERED_EXPORT,
    FLAWS_OF_DAMAGE,

    /* What sound profiles have too. */
    FLAW_UNKNOWN_CATEGORY = FLAWS_OF_DAMAGE,
    FLAW_OPEN_RANGE,
    FLAW_CALL_TWICE,
    FLAW_OP_WITHOUT_CALL,
    FLAW_OP_BEFORE_CALL,
    FLAW_WAIT_WITHOUT_CALL,
    FLAW_INFERRED_WAIT,
    FLAW_UNBOUND_WAIT,
    FLAW_INFERRED_SYNC,
    FLAW_UNBOUND_SYNC,
    FLAW_ADDED_RECORD,
    FLAW_INFERRED_GRAPH,
    FLAW_ASSUMED_DEVICE,
    FLAW_GUESSED_RANK,
    FLAW_GUESSED_GROUP,
    FLAW_UNMATCHED_COLLECTIVE,
    FLAW_SHIFTED_CLOCK,
    FLAWS
};

/* A zeroed one has none. */
struct flaws {
    int64_t counts[FLAWS];
};

/* Adds them to the anomalies of TRACE. Returns -1 when out of memory. */
int flaws_store(const struct flaws *flaws, struct trace *trace);

/* Adds one warning that lists the damage to the file NAME, if there is more of it than a cut. */
void flaws_warn(const struct flaws *flaws, const char *name, struct warnings *warnings);
