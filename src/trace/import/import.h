/* Imports the profiles of other tools. A file goes through these stages:
 *
 * 1. profile.c tells its format from its content, since names and extensions are unreliable.
 * 2. A reader (kineto/, xla.c, nsys/) adds its rows to a builder (builder.h), as the file gives
 * them.
 * 3. finish.c normalises the times, links what the file states (link.h), and infers the rest
 *    (infer/). These stages are shared, so that a new format needs only a reader.
 * 4. If there are several files, ranks/ joins them on one clock.
 *
 * Real profiles are often damaged, so every stage keeps what it can and counts what it drops,
 * repairs or infers (anomalies.h). */
#pragma once

#include "base/warnings.h"
#include "trace/trace.h"

/* Reads PATHS, a list that ends in NULL, into one finished trace on one clock, for the caller to
 * free. Each is a profile, a weir trace, a folder of them, or "-" for standard input. The trace has
 * no steps yet. A long import shows its progress if stderr is a terminal. */
struct trace *trace_import(const char *const *paths, struct warnings *warnings, struct error *err);

/* The same, but hosts' clocks are also aligned by collectives whose groups are a guess. */
struct trace *trace_import_guessing_clocks(const char *const *paths, struct warnings *warnings,
                                           struct error *err);
