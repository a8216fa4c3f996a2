/* Excerpts: a few stretches of a long loop, which are simulated in place of all of its steps.
 *
 * The loop is divided into stretches of consecutive steps. Stretches that issue the same work and
 * took much the same time form a cluster, and the one nearest to its mean represents them all, as
 * in SimPoint. A stretch with a rare step or a pause is like no other, and so represents itself.
 *
 * An excerpt is a trace of the representatives, each after the stretch that preceded it, which
 * fills the launch queues as they were filled in the program. It keeps every row of `steps`, so
 * that a step has one index in both traces, and says in `excerpt` what each stands for. */
#pragma once

#include "base/number.h"
#include "model/sim/run.h"

/* The part by which an excerpt may miss a total of its trace, or a run of it gain or lose backlog.
 * Bounds are widened by the sum of the two. */
#define EXCERPT_TOLERANCE 0.005
#define EXCERPT_MARGIN (2 * EXCERPT_TOLERANCE)

/* Whether all of TRACE's steps are those of one thread. */
bool trace_has_one_worker(const struct trace *trace);

/* An excerpt of TRACE, which needs its steps and must outlive the result. The caller owns that.
 * NULL if TRACE has several workers or a capture, or if more than half of it would be kept. O(n).
 */
struct trace *excerpt_new(const struct trace *trace);

uint32_t excerpt_count_representatives(const struct trace *excerpt);

/* SUM_NS and, as often as STEP counts, TIME_NS; at most TRACE_TIME_LIMIT_NS. */
static inline int64_t weighted_sum_ns(int64_t sum_ns, int64_t time_ns, const struct trace *trace,
                                      uint32_t step)
{
    return (int64_t)MIN(sum_ns + (__int128)time_ns * step_weight(trace, step), TRACE_TIME_LIMIT_NS);
}

/* Whether SELECTOR names the same work in each step as in the one that represents it, and about as
 * much time in all, even once that is multiplied by FACTOR. O(n) in the whole trace. */
bool excerpt_covers_selector(const struct trace *excerpt, const char *selector, double factor);

/* Fails if GRAPH is of an excerpt, and RUN shows that its stretches do not add up to the loop. That
 * happens where the host gets ahead of the GPU over many stretches, and pauses then use that up. */
int excerpt_check_run(const struct run *run, const struct graph *graph, struct error *err);
