/* Which worker each command is issued for. A helper thread, such as PyTorch's autograd thread,
 * works for the thread that handed it the work. The graph's workers must not have been copied. */
#pragma once

#include "model/graph/graph.h"

struct worker_map {
    uint32_t *workers; /* for each command, the thread that it works for */
    uint32_t *givers;  /* for each token, the worker that gives it; NONE if no other takes it */
    bool *enqueues;    /* for each worker: it puts something on a stream */
};

/* O(n). */
void worker_map_build(struct worker_map *map, const struct graph *graph);
void worker_map_free(struct worker_map *map);
