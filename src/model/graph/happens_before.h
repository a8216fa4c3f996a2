/* The happens-before relation between the ops of a capture: which must end before which start.
 *
 * It is the transitive closure of the dependency graph's guaranteed edges and of each thread's
 * order. What only came first by chance does not count. So a device sync covers what had to be
 * issued before it, and not what another thread happened to launch earlier. Overlapping launches
 * count as ordered. Ops are named by their index in the capture, and the copies of them that
 * --workers added are left out. */
#pragma once

#include "model/graph/graph.h"
#include "trace/capture/capture.h"

struct happens_before;

/* GRAPH is the model's or a change of it, and its trace has a capture. It may be freed before the
 * result, which the caller owns. Time and memory are the captured commands times their streams. */
struct happens_before *happens_before_new(const struct graph *graph);

/* Accepts NULL. */
void happens_before_free(struct happens_before *order);

/* Whether FIRST ends before SECOND starts, in every run. O(1). */
bool happens_before(const struct happens_before *order, uint32_t first, uint32_t second);

/* The ops lie on numbered chains, in each of which one happens before the next. An op that the
 * graph does not launch is on NONE. */
uint32_t happens_before_chain_count(const struct happens_before *order);
uint32_t happens_before_chain(const struct happens_before *order, uint32_t captured);

/* Whether the ops of CHAIN are of any interest beside CAPTURED. */
typedef bool chain_test(const void *context, uint32_t chain, uint32_t captured);

/* Replaces CONCURRENT with the ops that were issued before CAPTURED, and do not happen before it.
 * It may leave out the chains that fail MATTERS, and does so where they have many such ops. */
void happens_before_concurrent(const struct happens_before *order, uint32_t captured,
                               chain_test *matters, const void *context, index_array *concurrent);

/* For each of the COUNT captured ops, one that is no earlier: every op beyond it that follows the
 * op in BEFORE still does in AFTER. The caller frees the result. Takes a binary search for each op
 * and each pair of chains that have an op in common. */
uint32_t *happens_before_horizons(const struct happens_before *before,
                                  const struct happens_before *after, uint32_t count);

/* When the first host wait that covered CAPTURED returned, on any thread, in the trace's time.
 * Observed edges count here. INT64_MAX if the captured steps have no such wait. */
int64_t happens_before_awaited_ns(const struct happens_before *order, uint32_t captured);

/* The same without queries, which may have succeeded only by chance or thanks to another wait. */
int64_t happens_before_synced_ns(const struct happens_before *order, uint32_t captured);
