/* Moving arrays and names between memory and SQLite, as trace/store/schema.h describes them. Lists
 * of tables and of words end in an entry with no name. Reading checks that each value fits its
 * field, and nothing more. */
#pragma once

#include <sqlite3.h>

#include "trace/store/schema.h"

/* Each creates its tables and fills them. OWNER is the structure that has the arrays. */
int names_write(sqlite3 *db, const char *table, const struct names *names, struct error *err);
int words_write(sqlite3 *db, const struct stored_words *lists, struct error *err);
int tables_write(sqlite3 *db, const void *owner, const struct stored_table *tables,
                 struct error *err);

/* NAMES must be empty. The arrays are replaced. */
int names_read(struct names *names, sqlite3 *db, const char *table, struct error *err);
int tables_read(void *owner, sqlite3 *db, const struct stored_table *tables, struct error *err);

/* Hides each table that lacks added columns, or was added itself, behind a temporary view that has
 * them all. Queries then need not know how old the file is. */
int tables_complete(sqlite3 *db, const struct stored_table *tables, struct error *err);

/* A statement that inserts ROWS rows of an id and COLUMNS more values. The caller finalizes it. */
sqlite3_stmt *insert_prepare(sqlite3 *db, const char *table, int columns, uint32_t rows,
                             struct error *err);

/* Runs a statement that returns no rows, and resets it. */
int statement_run(sqlite3 *db, sqlite3_stmt *statement, struct error *err);
