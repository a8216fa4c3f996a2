/* The stages of an explanation that have a file of their own, in their order. */
#pragma once

#include "model/analysis/critical_path/explanation.h"
#include "model/analysis/critical_path/timing_graph.h"

/* Links what GRAPH, which is of TIMING's trace, orders; and finds the STRAGGLERS of its
 * collectives. MODEL describes the GPUs. */
void timing_build(struct timing_graph *timing, const struct model *model, const struct graph *graph,
                  uint32_t *stragglers);

/* Finds each op's cause and the idle time, and links the ops that competed for a GPU. */
void causes_find(struct explanation *explanation, struct timing_graph *timing,
                 const struct model *model);
