/* Who works for whom in a graph whose workers have not been copied. */
#pragma once

#include "model/graph.h"

struct roster {
    uint32_t *workers; /* for each command, the thread that it works for */
    uint32_t *givers;  /* for each token, the worker that gives it; NONE if no other takes it */
    bool *enqueues;    /* for each worker: it puts something on a stream */
};

/* O(n). Returns -1 when out of memory. Free ROSTER either way. */
int roster_take(struct roster *roster, const struct graph *graph);
void roster_free(struct roster *roster);
