/* The order that the nodes of an outline need, by whole buffers.
 *
 * Order is relaxed only inside a region: nodes that the program has chained one after another, with
 * no fork or join between them. A node that keeps its order is a region by itself. */
#pragma once

#include "record/plan/outline.h"

/* Two nodes of one region whose buffers overlap, and of which one may write. */
struct node_conflict {
    uint32_t from, to;
    uint32_t from_buffer, to_buffer;
};
typedef ARRAY(struct node_conflict) node_conflict_array;

struct node_place {
    uint32_t region, next; /* the first node of its region; the one after it there, or NONE */
    uint32_t chain;        /* the first node of the regions that follow each other with its own */
};

struct conflict_finder {
    const struct outline *outline; /* borrowed */
    struct node_place *places;     /* for each node */
    bool *movable;                 /* for each buffer: other memory would do as well for it */
    ARRAY(uint64_t) borders;       /* of all buffers, in order. A cell lies between two. */
};

/* Fills a zeroed FINDER, which the caller frees either way. */
int conflict_finder_open(struct conflict_finder *finder, const struct outline *outline);
void conflict_finder_free(struct conflict_finder *finder);

/* Replaces CONFLICTS with enough of them to imply all, if the buffers that MOVED says have memory
 * of their own. They come region by region, and there by `to`. O(pointers * cells of a buffer). */
int node_conflicts_find(node_conflict_array *conflicts, const struct conflict_finder *finder,
                        const bool *moved);
