/* SQLite, as every reader of somebody else's file needs it. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "base/error.h"

/* Opens PATH read-only, with triggers and the schema's functions off, and its views off unless
 * VIEWS. PATH is a plain file name, never a URI. Reads wait a while for a writer. The caller closes
 * the result. */
sqlite3 *database_open_untrusted(const char *path, bool views, struct error *err);

/* Opens PATH as distrustfully, but to write. Nothing reaches the file before a commit, which waits
 * a while for readers. */
sqlite3 *database_open_to_amend(const char *path, struct error *err);

/* Opens the empty file PATH for one quick write with no journal and no locks, as suits a file that
 * is published by rename. */
sqlite3 *database_open_fresh(const char *path, struct error *err);

bool database_has_table(sqlite3 *db, const char *table);

/* Fills ERR with DB's latest error. Returns -1. */
int database_fail(sqlite3 *db, struct error *err);

/* Runs statements that return no rows. */
int database_run(sqlite3 *db, const char *sql, struct error *err);

/* The caller finalizes the result. */
sqlite3_stmt *database_prepare(sqlite3 *db, const char *sql, struct error *err);

/* The same for SQL that was built piece by piece, which this frees. */
sqlite3_stmt *database_prepare_built(sqlite3 *db, sqlite3_str *sql, struct error *err);
