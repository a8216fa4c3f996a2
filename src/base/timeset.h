/* A union of time intervals. They are kept sorted and disjoint, each with the length of those
 * before it, so that the part of any interval that lies in the set takes two binary searches. A
 * zeroed set is empty, and array_free() frees one. */
#pragma once

#include "base/array.h"

struct timeset_interval {
    int64_t start_ns, end_ns;
    int64_t before_ns; /* the length of the set's earlier intervals */
};

typedef ARRAY(struct timeset_interval) timeset;

/* Adds the time from START_NS to END_NS, if any. No earlier addition may have started later. */
void timeset_add(timeset *set, int64_t start_ns, int64_t end_ns);

/* The same in any order, but SET is of no use until it has been normalised. That is O(n log n). */
void timeset_add_unordered(timeset *set, int64_t start_ns, int64_t end_ns);
void timeset_normalize(timeset *set);

/* Leaves in SET only what OTHER has too. O(n). */
void timeset_intersect(timeset *set, const timeset *other);

int64_t timeset_length(const timeset *set);

/* How much of the time from START_NS to END_NS is in SET. O(log n). */
int64_t timeset_within(const timeset *set, int64_t start_ns, int64_t end_ns);

/* How much time A and B have in common. Takes a search for each interval of the smaller. */
int64_t timeset_common(const timeset *a, const timeset *b);
