/* Turns what a trace holds into settings to try. */
#pragma once

#include "model/analysis/advise/advice.h"

/* Appends the ideas that are worth trying on MODEL, each with its setting. Those that differ only
 * in their count stand together, the smallest count first. */
void ideas_collect(struct advice *advice, const struct model *model,
                   const struct setting *independent);

/* Adds the changes of FROM to SETTING. */
void changes_copy(struct setting *setting, const struct setting *from);
