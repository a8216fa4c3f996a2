/* The way back for a rewired graph whose nodes the program changes.
 *
 * A plan says nothing about new parameters, and an executable graph can be given no new edges. So a
 * clone of the graph is kept as the program made it. At the first change, that is instantiated and
 * all nodes of the rewired graph are disabled. From then on the clone gets each change and each
 * launch too, and the program's own launch does nothing. All of this calls the driver. */
#pragma once

#include <cupti.h>

#include "record/inject/plan/source_graph.h"

struct fallback {
    ARRAY(CUgraphNode) nodes; /* the program's handles, which only its instantiated graph has */
    unsigned long long flags; /* of the instantiation */
    CUgraph clone;
    CUgraphNode *cloned_nodes;
    struct map indexes;     /* of `nodes` */
    CUgraphExec executable; /* of the clone, once it has taken over */
};

/* Fills a zeroed FALLBACK from GRAPH, which is as the program made it. The caller frees it either
 * way. */
int fallback_prepare(struct fallback *fallback, const struct source_graph *graph,
                     struct error *err);

/* Has FALLBACK use the clone of UPDATE, which gets the old one. */
void fallback_swap_clones(struct fallback *fallback, struct fallback *update);

/* Whether CALLBACK is of a function that changes a node of an executable graph. */
bool callback_sets_node(uint32_t callback);

/* Such a call, with these ARGUMENTS, has succeeded on the REWIRED graph. */
int fallback_follow(struct fallback *fallback, CUgraphExec rewired, uint32_t callback,
                    const void *arguments, struct error *err);

/* Lets the REWIRED graph do its own work again, if the clone had taken over. */
int fallback_end(const struct fallback *fallback, CUgraphExec rewired, struct error *err);

void fallback_free(struct fallback *fallback);
