/* What a recording lacks, told to the user and kept in the trace. */
#pragma once

#include "base/warnings.h"
#include "record/convert/source.h"

/* For one spool, once it has been read. */
void losses_note(const struct source *source, uint32_t window, struct warnings *warnings);

/* For processes that could make no spool. */
void losses_note_absent(struct trace *trace, const struct control *control,
                        struct warnings *warnings);

/* Why TRACE has no ops: an error if recording failed, else a warning. */
int emptiness_explain(const struct trace *trace, const spool_array *spools,
                      const struct control *control, struct warnings *warnings, struct error *err);
