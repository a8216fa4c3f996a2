/* One file, of whichever format its content shows. */
#pragma once

#include "base/progress.h"
#include "base/warnings.h"
#include "trace/trace.h"

/* Reads the profile or weir trace at PATH, or at "-" standard input, for the caller to free. Fails
 * with ERROR_NOT_A_PROFILE if the file is something else altogether, such as a log. */
struct trace *profile_read(const char *path, struct progress *progress, struct warnings *warnings,
                           struct error *err);

/* How messages name PATH. */
const char *profile_title(const char *path);
