/* A capture as tables of its trace's file. doc/format.md specifies them. */
#pragma once

#include <sqlite3.h>

#include "trace/capture/capture.h"

/* The public views over those tables, and over the footprints. */
extern const char capture_views_sql[], footprint_views_sql[];

/* Adds all of CAPTURE to DB, in a transaction of its own, with progress on a terminal. */
int capture_write(const struct capture *capture, sqlite3 *db, struct error *err);

/* Adds its footprints to a DB that has the rest of it, in the caller's transaction. */
int capture_write_footprints(const struct capture *capture, sqlite3 *db, struct error *err);

/* Gives the checked TRACE the capture that DB has, if any; PATH is DB's file. If that is damaged,
 * it gets `capture_damage`. Fails only when out of memory. */
int capture_load(struct trace *trace, sqlite3 *db, const char *path, struct error *err);

/* Adds the chunks' bytes, for capture_write(). */
int chunks_write(const struct capture *capture, sqlite3 *db, struct error *err);

/* tables_complete() for a DB that has a capture. */
int capture_complete(sqlite3 *db, struct error *err);
