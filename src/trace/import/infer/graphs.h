/* The edges inside graph launches, which no profile holds. */
#pragma once

#include "trace/import/anomalies.h"

/* Gives each graph launch whose ops have no nodes its stream, its nodes and EDGE_INFERRED edges.
 * Launches of one graph get the same edges, and each edge agrees with the times of all of them.
 * TRACE need not be sorted. */
void graphs_infer(struct trace *trace, struct anomaly_counts *anomalies);
