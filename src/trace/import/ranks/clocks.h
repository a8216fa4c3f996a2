/* What collectives say about the clocks of their hosts. */
#pragma once

#include "trace/trace.h"

/* Process i of TRACE, whose collectives are described, is on the clock CLOCKS[i], which is below
 * COUNT. Sets SHIFTS_NS[c] to what must be added to clock c for the ops of each collective to end
 * together. It is 0 for the first of any clocks that collectives tie together. Collectives whose
 * groups are a guess count only if it GUESSES. */
void clocks_find_shifts(const struct trace *trace, const uint32_t *clocks, uint32_t count,
                        bool guesses, int64_t *shifts_ns);
