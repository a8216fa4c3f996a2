/* Stretches: the only places in which more streams loosen a program's order.
 *
 * A stretch is launches with known footprints that one thread puts on one stream, in one step, with
 * nothing else on that stream between them, no wait of the host for it, and no call whose effect
 * the trace lacks. It forks at its start and joins at its end, so it stays ordered with everything
 * outside it as it was. */
#pragma once

#include "model/graph.h"
#include "trace/capture/capture.h"

struct stretch {
    uint32_t first, last; /* deeds */
    uint32_t stream;
    uint32_t command; /* that launches the last */
};
typedef ARRAY(struct stretch) stretch_array;

struct stretches {
    uint32_t *likes; /* for each op, as from likenesses_find() */

    stretch_array captured;
    uint32_t *of_deeds; /* for each deed, the one of those that holds it, or NONE */
    uint32_t *next;     /* for each deed, the one that follows it there, or NONE; always greater */

    /* Of all steps. Each repeats a captured one, or a part of it with no deed left out. */
    stretch_array all;
    uint32_t *of_commands; /* for each command, the one of those that holds it, or NONE */
};

/* Fills zeroed STRETCHES for GRAPH, whose task i is op i, in O(n). Returns -1 when out of memory.
 * Free them either way. */
int stretches_find(struct stretches *stretches, const struct graph *graph);
void stretches_free(struct stretches *stretches);

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define stretch_each(deed, stretch, stretches)                                                     \
    for (uint32_t deed = (stretch)->first; deed <= (stretch)->last; deed = (stretches)->next[deed])
/* NOLINTEND(bugprone-macro-parentheses) */
