/* Which tasks of a graph must end before which start, by brute force and from the rules in graph.h
 * alone. For graphs of up to a few thousand tasks. Every function aborts on failure.
 *
 * A device sync covers what must have been issued before it, and no more: work that another thread
 * only happened to launch earlier is not waited for. Overlapping launches count as ordered. */
#pragma once

#include "model/graph/graph.h"

struct oracle;

/* GRAPH must pass graph_check(). It may be freed before the result. */
struct oracle *oracle_new(const struct graph *graph);
bool oracle_orders(const struct oracle *oracle, uint32_t earlier_task, uint32_t later_task);
void oracle_free(struct oracle *oracle);
