/* Selectors: the words by which users name ops, calls and gaps. doc/changes.md has the grammar. */
#pragma once

#include "model/graph/pause_reading.h"
#include "trace/trace.h"

/* What a selector matched in one trace. */
struct selection {
    bool *ops;   /* for each op; NULL when the selector names host time */
    bool *calls; /* for each call; NULL when it names ops */
    bool gaps;   /* it names the gaps before those calls, not the calls */
    /* For each call, the share of its gap that is named; NULL if that is all of those of `calls`.
     * A range covers only a part of the gaps at its ends. */
    float *gap_shares;
    index_array ranges; /* the matching annotations that hold a match, if it has a `range:` term */
    index_array first_calls; /* for each of `ranges`, the call of its first match */
    bool whole_ranges;       /* it names those ranges, with no term that picks ops or calls out */
    /* If it names the ops of at:, func: or operator: with no term that picks some out: for each
     * call, whether the program enters that code there. Else NULL. */
    bool *entries;
};

/* Fails on bad syntax, and when nothing matches, listing near names. Free SELECTION either way.
 * O(n) for each term but `sql:`, which copies the trace into a database. */
int selection_find(struct selection *selection, const struct trace *trace, const char *selector,
                   struct error *err);

/* The same, for gaps as READING has them. With WANTS_CALLS the result is always calls: those in a
 * range, on a stream, or that launched a matching op. */
int selection_find_as(struct selection *selection, const struct trace *trace, const char *selector,
                      bool wants_calls, enum pause_reading reading, struct error *err);

void selection_free(struct selection *selection);

/* Fails on bad syntax, which needs no trace. Else *NAMES_HOST says whether it names host time. */
int selector_check(const char *selector, bool *names_host, struct error *err);

/* For each call, the outermost of RANGES that holds it, or NONE. RANGES are annotations, in their
 * order. The caller frees the result. */
uint32_t *ranges_of_calls(const struct trace *trace, const index_array *ranges);
