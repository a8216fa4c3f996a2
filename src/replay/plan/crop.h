/* Replaying only the part of a trace around its capture.
 *
 * Real kernels run in a few steps, and the rest of a trace may be minutes of set-up and of further
 * steps. Replaying those as stand-ins in every round would measure nothing new. */
#pragma once

#include "model/graph/graph.h"

/* The launches whose calls start from `from_ns` to `until_ns`, and what is between them. */
struct crop {
    int64_t from_ns, until_ns;
};

/* The captured ops of TRACE, with two more steps on each side to fill the GPU's queues. */
struct crop crop_of_capture(const struct trace *trace);

/* Drops the commands and tasks of GRAPH outside CROP. Earlier records and gives that are waited for
 * stay, and take no time. A step that loses ops is no longer steady. O(n). */
int graph_crop(struct graph *graph, struct crop crop, struct error *err);
