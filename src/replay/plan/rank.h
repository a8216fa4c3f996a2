/* Replaying one process of a job that has more GPUs than this machine. */
#pragma once

#include "model/sim/summary.h"
#include "model/whatif/change.h"

/* As setting_apply(), with only the commands and tasks of the processes of RANK and their copies;
 * with all if it is -1. In a trace without ranks, RANK counts from 0 the processes that used a GPU.
 * Fails if there is no such rank, and lists those there are. */
struct graph *rank_graph_new(const struct setting *setting, const struct model *model, int32_t rank,
                             struct warnings *warnings, struct error *err);

/* Drops the commands of GRAPH that are not KEPT, with their tasks. Fails unless the rest can run.
 */
int graph_keep_commands(struct graph *graph, const bool *kept, struct error *err);

/* Whether the capture of TRACE is of RANK; -1 on failure, as above. */
int rank_is_captured(const struct trace *trace, int32_t rank, struct error *err);

/* The summary of what the trace recorded for the commands of GRAPH, which no change has touched. */
int summary_of_recorded(struct summary *summary, const struct graph *graph, struct error *err);
