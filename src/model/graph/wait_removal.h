/* Takes waits out of a graph, a few at a time, as long as some required order stays.
 *
 * It gives the answers that happens_before_new() would give for each changed graph. But a trial
 * computes again only the clocks that change, which is usually up to the next wait of the same
 * kind, and it stops at the first requirement that fails. Ops are named by their index in the
 * capture. */
#pragma once

#include "model/graph/graph.h"

struct wait_removal;

/* GRAPH's trace has a capture. GRAPH is not changed, and must outlive the result, which the caller
 * owns. Time and memory are the captured commands times their streams. */
struct wait_removal *wait_removal_new(const struct graph *graph);
void wait_removal_free(struct wait_removal *removal);

/* FIRST happens before SECOND, and must go on doing so. */
void wait_removal_require(struct wait_removal *removal, uint32_t first, uint32_t second);

/* A host wait that covers CAPTURED returns by DEADLINE_NS, and one must go on doing so. See
 * happens_before_awaited_ns(); or if queries do not count, happens_before_synced_ns(). */
void wait_removal_require_awaited(struct wait_removal *removal, uint32_t captured,
                                  int64_t deadline_ns, bool queries_count);

/* Returns whether all requirements hold without WAITS, which are syncs and stream waits outside
 * CUDA graphs. If so they stay out, and if not nothing has changed. */
bool wait_removal_try(struct wait_removal *removal, const index_array *waits);
