/* Gives temporaries memory of their own where a new order puts them in another value's way. Those
 * that still follow each other share a slot, as they would under an allocator for each stream. */
#pragma once

#include "model/graph/happens_before.h"
#include "model/whatif/spread/layout.h"
#include "model/whatif/spread/temporaries.h"

/* Adds relocations to GRAPH, whose order was BEFORE and is now AFTER. Lists them in LAYOUT, unless
 * that is NULL. */
void temporaries_relocate(struct graph *graph, struct stream_layout *layout,
                          const struct temporaries *temporaries,
                          const struct happens_before *before, const struct happens_before *after);
