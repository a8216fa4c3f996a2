/* Infers what a profile leaves open: which stream waited, for which event record, and on which
 * stream that record was. doc/import.md explains the method.
 *
 * actions.c lists the calls that order something. bind.c goes through them in order of issue, and
 * binds each wait to the best candidate that candidates.c finds, helped by event_ids.c. infer.c
 * writes the result into the trace. Binding is greedy, because a search over all assignments would
 * not be linear in the calls; a guess that later contradicts the times is retracted. */
#pragma once

#include "trace/import/anomalies.h"

/* What is known of one wait, sync or query besides the fields of its call. */
struct wait_hint {
    int64_t event; /* the producer's id, or below 0 */
    uint32_t call;
    uint32_t source; /* the stream of the record, or NONE */
    uint32_t after;  /* if the record is not among the calls, the call that it followed, or NONE */
};

/* A zeroed one has none. */
struct wait_hints {
    ARRAY(struct wait_hint) list; /* by call; one for each at most */
    bool count_records;           /* an event id names one record, and each record adds 1 */
};

/* Fills in the streams and records that the waits and syncs of a finished TRACE lack, flags them
 * CALL_INFERRED, and leaves it finished. No edge that follows from a guess contradicts the times.
 *
 * Adds a call for each record that was not logged, so the calls' indexes may change. A query stays
 * one only if the times show that it succeeded. Time is linear in the calls and in the streams. */
int waits_infer(struct trace *trace, const struct wait_hints *hints,
                struct anomaly_counts *anomalies, struct error *err);
