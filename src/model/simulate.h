/* The simulator: runs graphs on a model of the GPU. Deterministic. doc/model.md describes it. */
#pragma once

#include "model/answer.h"

/* Runs GRAPH, which is MODEL's or a change of it. The caller owns the result. Safe to call from
 * several threads. */
struct run *simulate_graph(const struct model *model, const struct graph *graph, struct error *err);

/* The same, for the run's figures alone. */
int simulate_summary(struct summary *summary, const struct model *model, const struct graph *graph,
                     struct error *err);

/* What a task takes in a simulation, apart from its waits for room, an engine or a turn. */
struct course {
    /* Of a kernel, the time of its blocks beside their neighbours, without what an overlapping
     * launch hides. Of a collective or any other op, the task's own. */
    int64_t duration_ns;
    int64_t gap_ns;   /* after the op before it on its stream; 0 if their launches overlap */
    int64_t stall_ns; /* a long wait that was recorded and that nothing explains; else 0 */
};

/* Runs GRAPH as simulate_graph() does, and fills COURSES, which has one for each task. */
int simulate_courses(const struct model *model, const struct graph *graph, struct course *courses,
                     struct error *err);

/* Predicts the baseline and each of COUNT settings, with bounds, on all cores. Fills a zeroed
 * ANSWER, which the caller frees either way. Without settings, the trace is the baseline's. */
int simulate_settings(struct answer *answer, const struct model *model,
                      const struct setting *settings, size_t count, bool want_trace,
                      struct warnings *warnings, struct error *err);
