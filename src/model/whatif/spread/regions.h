/* Fork-join regions: the only places in which more streams relax a program's order.
 *
 * A region is a sequence of launches with known footprints that one thread puts on one stream in
 * one step. Between them there is nothing else on that stream, no host wait for it, and no call
 * whose effect the trace lacks. A region forks at its start and joins at its end, so it stays
 * ordered with everything outside it. */
#pragma once

#include "model/graph/graph.h"
#include "trace/capture/capture.h"

struct fork_region {
    uint32_t first, last; /* captured ops */
    uint32_t stream;
    uint32_t command; /* that launches the last */
};
typedef ARRAY(struct fork_region) fork_region_array;

struct fork_regions {
    uint32_t *op_captured_ops; /* for each op, as from captured_ops_match() */

    fork_region_array captured;
    uint32_t *of_captured_ops; /* for each captured op, the one of those that holds it, or NONE */
    uint32_t
        *next; /* for each captured op, the one that follows it there, or NONE; always greater */

    /* Of all steps. Each repeats a captured one, or a part of it with no captured op left out. */
    fork_region_array all;
    uint32_t *of_commands; /* for each command, the one of those that holds it, or NONE */
};

/* Fills zeroed REGIONS for GRAPH in O(n). */
void fork_regions_find(struct fork_regions *regions, const struct graph *graph);
void fork_regions_free(struct fork_regions *regions);

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define fork_region_each(captured_op, region, regions)                                             \
    for (uint32_t captured_op = (region)->first; captured_op <= (region)->last;                    \
         captured_op = (regions)->next[captured_op])
/* NOLINTEND(bugprone-macro-parentheses) */
