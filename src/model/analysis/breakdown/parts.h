/* The parts of a breakdown. Each fills its fields from the trace and the scope that the breakdown
 * has. */
#pragma once

#include "model/analysis/breakdown/breakdown.h"
#include "model/graph/ranges.h"

/* Explains the trace as explanation_walk() does, for the caller to free. Without RANGES, the path
 * is measured only by part. */
struct explanation *path_measure(struct breakdown *breakdown, const struct model *model,
                                 const struct ranges *ranges, struct error *err);

void usage_measure(struct breakdown *breakdown, const struct explanation *explanation);
void gaps_measure(struct breakdown *breakdown);
void holdups_measure(struct breakdown *breakdown, const struct explanation *explanation);
void sites_measure(struct breakdown *breakdown, const struct explanation *explanation);
/* This needs the sites. */
void blocking_measure(struct breakdown *breakdown, const struct explanation *explanation);
void transfers_measure(struct breakdown *breakdown);
/* Needs the usage. */
void stragglers_measure(struct breakdown *breakdown, const struct explanation *explanation);

enum work_category op_work(const struct op *op);

/* Sorts TIMES. */
struct time_distribution distribution_of(time_array *times);

/* Tallies are gathered with one for each of NAMES, at its index. Closing them drops those that
 * stayed empty, and sorts the rest. */
void tallies_open(tally_array *tallies, const struct names *names);
void tallies_close(tally_array *tallies);

/* Adds to a total that absurd times must not overflow. */
static inline void total_add(int64_t *total, int64_t amount)
{
    if (__builtin_add_overflow(*total, amount, total))
        *total = INT64_MAX;
}
