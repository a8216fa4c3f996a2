/* Which ops on different GPUs are one collective. */
#pragma once

#include "trace/import/anomalies.h"

/* Gives each kernel that meets its peers and has no collective one of its own, in no group. */
void collectives_describe(struct trace *trace);

/* Whether no profile named the group of COLLECTIVE, so that its members are a guess. */
bool collective_is_guessed(const struct trace *trace, const struct collective *collective);

/* Does the first, and replaces the collectives of TRACE, whose processes are on one clock. Each op
 * that finds no peer is a collective alone. O(n log n); may be repeated. */
void collectives_match(struct trace *trace, struct anomaly_counts *anomalies);

/* Matches the collectives of a finished recording of several ranks, unless that has been done. */
void recording_match_collectives(struct trace *trace);

/* Takes the kernels of a finished TRACE whose names match one of the COUNT GLOBS for collectives
 * too, and matches them. Fails if a glob matches none. */
int collectives_declare(struct trace *trace, const char *const *globs, size_t count,
                        struct error *err);

/* Says what is doubtful about the matches of TRACE. */
void collectives_warn(const struct trace *trace, struct warnings *warnings);
