/* What an import dropped, repaired or guessed. Each becomes a row of `anomaly`. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

enum anomaly_kind {
    /* Damage, of which the user is warned. */
    ANOMALY_CUT,
    ANOMALY_UNREADABLE_EVENT,
    ANOMALY_BAD_TEXT,
    ANOMALY_BARE_BACKSLASH,
    ANOMALY_BARE_QUOTE,
    ANOMALY_BAD_NUMBER,
    ANOMALY_BAD_TIME,
    ANOMALY_ZERO_TIME,
    ANOMALY_NEGATIVE_DURATION,
    ANOMALY_NO_STREAM,
    ANOMALY_NO_NAME,
    ANOMALY_OVERLONG_OP,
    ANOMALY_LOST_OP,
    ANOMALY_OTHER_PROCESS,
    ANOMALY_REORDERED_EXPORT,
    ANOMALY_DAMAGE_KINDS,

    /* Routine: what sound profiles have too, and no answer depends on. */
    ANOMALY_UNKNOWN_CATEGORY = ANOMALY_DAMAGE_KINDS,
    ANOMALY_OPEN_RANGE,
    ANOMALY_CALL_TWICE,
    ANOMALY_UNFINISHED_LAUNCH,
    ANOMALY_WAIT_WITHOUT_CALL,
    ANOMALY_ADDED_RECORD,
    ANOMALY_ROUTINE_END,

    /* Gaps and guesses, which sound profiles have too. */
    ANOMALY_OP_WITHOUT_CALL = ANOMALY_ROUTINE_END,
    ANOMALY_OP_BEFORE_CALL,
    ANOMALY_INFERRED_WAIT,
    ANOMALY_UNBOUND_WAIT,
    ANOMALY_INFERRED_SYNC,
    ANOMALY_UNBOUND_SYNC,
    ANOMALY_INFERRED_GRAPH,
    ANOMALY_ASSUMED_DEVICE,
    ANOMALY_GUESSED_RANK,
    ANOMALY_GUESSED_GROUP,
    ANOMALY_UNMATCHED_COLLECTIVE,
    ANOMALY_SHIFTED_CLOCK,
    ANOMALY_KINDS
};

/* A zeroed one has none. */
struct anomaly_counts {
    int64_t counts[ANOMALY_KINDS];
};

/* Its `kind` in the table. */
const char *anomaly_name(enum anomaly_kind kind);

/* Whether KIND, from the table, is one that text shows only with --verbose. */
bool anomaly_is_routine(const char *kind);

/* Adds them to the anomalies of TRACE. */
void anomalies_store(const struct anomaly_counts *anomalies, struct trace *trace);

/* Adds one warning that lists the damage to the file NAME, if there is more of it than a cut. */
void anomalies_warn(const struct anomaly_counts *anomalies, const char *name,
                    struct warnings *warnings);
