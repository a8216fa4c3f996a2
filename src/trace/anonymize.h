/* Takes host names, GPU UUIDs and folders out of what is meant to be shared. */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

/* Rewrites the names of TRACE, which keep their indexes. Each folder becomes a number, as in
 * "folder2/model.py", so that files stay apart. The names of ops and calls stay, and so do those of
 * ranges unless they name a Python file. */
void trace_anonymize(struct trace *trace);

/* TEXT, which is a title or a warning about TRACE as read from PATH, without folders and without
 * the names of its hosts. Call it before trace_anonymize(). The caller frees the result. */
char *text_anonymize(const char *text, const struct trace *trace, const char *path);

/* Does that to each of WARNINGS. */
void warnings_anonymize(struct warnings *warnings, const struct trace *trace, const char *path);
