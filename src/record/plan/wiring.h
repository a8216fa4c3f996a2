/* The edges and the relocations that a plan gives a graph.
 *
 * A plan stores neither. They are worked out from the addresses that the graph has in this run, so
 * that every conflict is ordered whichever blocks the allocator has reused, and whichever branches
 * the plan asks for. */
#pragma once

#include "record/plan/outline.h"

enum {
    /* An address keeps its remainder, and so any alignment that kernels need. */
    RELOCATION_ALIGNMENT = 1024,
    NOT_RELOCATED = -1,
};

struct wiring {
    outline_edge_array edges; /* in the order of outline_edge_compare() */
    int64_t *offsets;         /* of each buffer in memory of their own, or NOT_RELOCATED */
    int64_t relocated_bytes;  /* the size of that memory */
};

/* Fills a zeroed WIRING, which the caller frees either way. Nodes that OUTLINE's edges leave
 * unordered stay so. */
int wiring_make(struct wiring *wiring, const struct outline *outline);
void wiring_free(struct wiring *wiring);
