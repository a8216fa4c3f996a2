/* From spools to a trace. Needs no GPU. */
#pragma once

#include "base/warnings.h"
#include "record/protocol/control.h"
#include "record/protocol/manifest.h"
#include "record/protocol/reader.h"
#include "trace/trace.h"

/* Makes one finished trace, for the caller to free, of what all SPOOLS hold of WINDOW. If that is
 * no GPU work, *TRACE is NULL and a warning says why; it is an error if the recorder was at fault.
 * The trace takes the capture of MANIFEST, which may be NULL or zeroed. */
int spools_convert(struct trace **trace, spool_array *spools, const struct control *control,
                   uint32_t window, struct manifest *manifest, struct warnings *warnings,
                   struct error *err);
