/* Finding the bytes that each captured op of a capture touches. doc/footprints.md has the method.
 */
#pragma once

#include "base/warnings.h"
#include "trace/capture/capture.h"

/* Gives TRACE's capture its footprints, and TRACE their `data` edges. The caller has called
 * room_is_free(). It forks, so call it with no other threads and before any use of CUDA. */
int footprints_find(struct trace *trace, struct warnings *warnings, struct error *err);

/* Warns of what the footprints of TRACE's capture are known to miss. */
void footprints_warn(const struct trace *trace, struct warnings *warnings);

/* Fails, with how to get it, unless this machine has the Sanitizer API. It forks. */
int footprints_check(struct error *err);
