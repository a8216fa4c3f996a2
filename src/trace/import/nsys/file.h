/* Reads the plain tables of somebody else's SQLite file, whatever columns they have. The file is
 * not trusted: nothing in its schema runs, and the work is bounded by its size. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "base/names.h"
#include "base/progress.h"

struct nsys_file {
    sqlite3 *db;
    struct progress *progress;
    struct error *err;
    struct names tables;
    int64_t file_bytes, row_count;
};

/* Takes one row, whose column i is the i-th that was asked for. To stop the reading, it fills the
 * file's error. */
typedef void row_reader(void *context, sqlite3_stmt *row);

/* PROGRESS may be NULL. Close FILE whether or not this fails. Errors do not name the file. */
int nsys_file_open(struct nsys_file *file, const char *path, struct progress *progress,
                   struct error *err);
void nsys_file_close(struct nsys_file *file);

bool nsys_file_has(const struct nsys_file *file, const char *table);

/* Has READ take each row of TABLE, or of its latest version such as TABLE_V2 that has rows. A table
 * that is missing has no rows. COLUMNS are separated by spaces; one that the table lacks is NULL,
 * and an error if its name has a `!` after it. */
int nsys_file_each_row(struct nsys_file *file, const char *table, const char *columns,
                       row_reader *read, void *context);

/* A column's value if it is an integer from LOW to HIGH, or else OTHERWISE. */
int64_t row_integer(sqlite3_stmt *row, int column, int64_t low, int64_t high, int64_t otherwise);
