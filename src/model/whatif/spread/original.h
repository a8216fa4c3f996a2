/* Keeps more streams from breaking a program. It remembers the order that a graph had, and once the
 * graph has its new streams, checks every order that was lost against the capture's footprints.
 * Both --streams, which finds its own pieces, and --independent, which is told them, use it. */
#pragma once

#include "model/graph/happens_before.h"
#include "model/whatif/rewrite.h"
#include "model/whatif/spread/temporaries.h"

/* What was true of a graph before it got more streams. */
struct original_order {
    struct fork_regions regions;
    struct temporaries temporaries;
    struct happens_before *order;
    uint32_t stream_count;
};

/* Fills a zeroed ORIGINAL, which the caller frees. The trace must have footprints. */
void original_order_save(struct original_order *original, const struct rewrite *rewrite);

/* For a graph that has since got its streams: relocates the temporaries that are now in each
 * other's way, and fills the rewrite's layout, if it has one. Returns false, with a warning, if ops
 * that share bytes have lost their order all the same. */
bool original_order_check(const struct original_order *original, struct rewrite *rewrite);

void original_order_free(struct original_order *original);
