/* Settings from text, for tests. */
#pragma once

#include "model/whatif/change.h"

/* Adds the changes in OPTIONS, such as "--streams 2 --graph", in which only single spaces part the
 * words. Aborts on an option that does not exist. */
int setting_from_options(struct setting *setting, const char *options, struct error *err);

/* MODEL's graph with OPTIONS applied, for the caller to free; NULL on failure. */
struct graph *graph_with_options(const struct model *model, const char *options,
                                 struct warnings *warnings, struct error *err);
