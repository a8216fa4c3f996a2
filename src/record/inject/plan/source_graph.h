/* A graph that the program is about to instantiate, or to update an executable graph from. It is
 * changed just before that call and changed back just after, so the program never sees the change,
 * and its handles of nodes stay good. All of this calls the driver. */
#pragma once

#include "record/inject/capture/launch_params.h"
#include "record/inject/graphs.h"
#include "record/plan/wiring.h"
#include "record/protocol/plan_request.h"

struct source_graph {
    CUgraph handle;
    struct graph_structure structure;
    struct launch_params *params; /* for each node */
    struct outline outline;

    /* What source_graph_change() has done so far. */
    bool edges_changed;
    index_array changed_nodes;
};

/* Fills a zeroed GRAPH, which the caller frees either way. Yields FATE_UNMATCHED if it has got its
 * outline, and otherwise why not. */
enum graph_fate source_graph_read(struct source_graph *graph, CUgraph handle, struct error *err);
void source_graph_free(struct source_graph *graph);

/* Gives GRAPH the edges of WIRING, and moves its relocated buffers to the memory at BASE. After a
 * failure too, source_graph_restore() undoes what was done. */
int source_graph_change(struct source_graph *graph, const struct wiring *wiring, CUdeviceptr base,
                        struct error *err);
int source_graph_restore(struct source_graph *graph, struct error *err);

/* The field of COPY that holds its destination, for END 0, or its source. */
CUdeviceptr *copy_end(CUDA_MEMCPY3D *copy, uint32_t end);
