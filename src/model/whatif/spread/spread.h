/* --streams with more streams than were recorded, filled as a capture's footprints allow. */
#pragma once

#include "model/whatif/rewrite.h"

/* Spreads the captured steps, and those like them, over up to EXTRA new streams. Takes up to six
 * simulations. */
int spread_apply(struct rewrite *rewrite, uint32_t extra);
