/* The order in which threads may issue a graph's commands, in the form that both engines need: each
 * thread's list, and the guaranteed edges of the dependency graph that join two threads. */
#pragma once

#include "model/graph/graph.h"

/* Commands of other threads that must have been issued first; NONE where there is none. */
struct issue_after {
    uint32_t stream;  /* the one that last put something on its stream */
    uint32_t operand; /* the record or give that it names */
};

struct issue_order {
    uint32_t *first;           /* for each thread, its first command or NONE */
    uint32_t *next;            /* for each command, its thread's next or NONE */
    struct issue_after *after; /* for each command; NULL if no thread ever waits for another */
};

/* Fills ORDER, for the caller to free. O(n). */
void issue_order_build(struct issue_order *order, const struct graph *graph);
void issue_order_free(struct issue_order *order);
