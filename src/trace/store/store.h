/* Traces as SQLite files. doc/format.md specifies them. */
#pragma once

#include <sqlite3.h>

#include "base/outfile.h"
#include "trace/trace.h"

#define TRACE_APPLICATION_ID 0x77656972 /* "weir" */
#define TRACE_FORMAT_VERSION 1
/* The newest. It differs only in a capture's chunks, so no other trace is marked with it. */
#define CAPTURE_FORMAT_VERSION 2

/* Whether PATH is a regular file that starts as a weir trace does, of any version. */
bool trace_is_stored(const char *path);

/* Loads and checks the weir trace at PATH, which need not be trusted, in O(n). The caller owns
 * the result. A damaged capture is left out, and does not fail the rest. */
struct trace *trace_load(const char *path, struct error *err);

/* The same, but errors do not name the file, which may be a temporary copy. */
struct trace *trace_read(const char *path, struct error *err);

/* Writes a finished trace to OUT and commits that. With a capture, only its owner can read it. */
int trace_save(const struct trace *trace, struct outfile *out, struct error *err);

/* Writes a finished trace, without its capture, into the empty database DB. */
int trace_write(const struct trace *trace, sqlite3 *db, struct error *err);

/* Opens the weir trace at PATH read-only, for queries; the caller closes it. Fails on a version
 * newer than this program's. */
sqlite3 *trace_open_database(const char *path, struct error *err);
