/* Which copies held up the host. */
#pragma once

#include "trace/trace.h"

/* Sets CALL_BLOCKS or CALL_DRAINS on each launch of a copy or set that CUDA's rules allow to block
 * and whose times show that it did, and clears both on the other launches of copies.
 *
 * The rules need the op's shape (direction, SHAPE_PAGEABLE, bytes) and the call's canonical name.
 * TRACE need not be sorted or finished, but its indexes must be in range. O(n log n). */
void trace_mark_blocking(struct trace *trace);
