#include "trace/import/nsys/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/limits.h"
#include "trace/store/database.h"

enum {
    LATEST_VERSION = 9,
    /* A row takes no less room than this, so a file with more has pages that are linked twice. */
    ROW_LEAST_BYTES = 4,
    PROGRESS_ROWS = 1 << 14,
    TYPICAL_ROW_BYTES = 64,
};

/* Views and virtual tables have no root page. */
static int tables_list(struct nsys_file *file)
{
    sqlite3_stmt *list = database_prepare(
        file->db, "select name from sqlite_master where type = 'table' and rootpage > 0",
        file->err);
    int status = SQLITE_ERROR;

    while (list && (status = sqlite3_step(list)) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(list, 0);

        if (name)
            names_add(&file->tables, name);
    }
    if (status != SQLITE_DONE)
        database_fail(file->db, file->err);
    sqlite3_finalize(list);
    return status == SQLITE_DONE ? 0 : -1;
}

int nsys_file_open(struct nsys_file *file, const char *path, struct progress *progress,
                   struct error *err)
{
    struct stat status;

    *file = (struct nsys_file){.progress = progress, .err = err};
    if (stat(path, &status))
        return error_system(err, errno, "cannot open");
    file->file_bytes = status.st_size;
    file->db = database_open_untrusted(path, false, err);
    if (file->db)
        sqlite3_limit(file->db, SQLITE_LIMIT_LENGTH, LIMIT_EVENT_BYTES);
    if (file->db && !tables_list(file))
        return 0;
    error_prefix(err, "cannot read the SQLite database's list of tables");
    return -1;
}

void nsys_file_close(struct nsys_file *file)
{
    sqlite3_close(file->db);
    file->db = NULL;
    names_free(&file->tables);
}

bool nsys_file_has(const struct nsys_file *file, const char *table)
{
    return names_find(&file->tables, table) != NONE;
}

/* Generated columns are expressions of the file's own, and so count as missing. */
static int columns_list(struct nsys_file *file, const char *table, struct names *columns)
{
    enum {
        NAME = 1,
        HIDDEN = 6
    };
    sqlite3_str *sql = sqlite3_str_new(file->db);

    sqlite3_str_appendf(sql, "pragma table_xinfo(%Q)", table);

    sqlite3_stmt *list = database_prepare_built(file->db, sql, file->err);
    int rc = list ? 0 : -1, status = SQLITE_DONE;

    while (!rc && (status = sqlite3_step(list)) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(list, NAME);

        if (name && !sqlite3_column_int(list, HIDDEN))
            names_add(columns, name);
    }
    if (!rc && status != SQLITE_DONE)
        rc = database_fail(file->db, file->err);
    sqlite3_finalize(list);
    return rc;
}

static sqlite3_stmt *select_prepare(struct nsys_file *file, const char *table, const char *columns)
{
    struct names present = {0};
    sqlite3_str *sql = sqlite3_str_new(file->db);
    int rc = columns_list(file, table, &present);

    for (const char *at = columns; !rc && *at; at += strspn(at, "! ")) {
        char name[64];
        int size = strcspn(at, "! ");

        snprintf(name, sizeof name, "%.*s", size, at);
        sqlite3_str_appendall(sql, at == columns ? "select " : ", ");
        at += size;
        if (names_find(&present, name) != NONE)
            sqlite3_str_appendf(sql, "\"%w\"", name);
        else if (*at != '!')
            sqlite3_str_appendall(sql, "null");
        else
            rc = error_set(file->err, STATUS_INPUT, "it has no column %s", name);
    }
    names_free(&present);
    if (rc) {
        sqlite3_free(sqlite3_str_finish(sql));
        return NULL;
    }
    sqlite3_str_appendf(sql, " from \"%w\" not indexed", table);
    return database_prepare_built(file->db, sql, file->err);
}

static int table_read(struct nsys_file *file, const char *table, const char *columns,
                      row_reader *read, void *context)
{
    sqlite3_stmt *select = select_prepare(file, table, columns);
    int64_t before = file->row_count;
    int rc = select ? 0 : -1, status = SQLITE_DONE;

    while (!rc && (status = sqlite3_step(select)) == SQLITE_ROW) {
        if (++file->row_count % PROGRESS_ROWS == 0)
            progress_update(file->progress, file->row_count * TYPICAL_ROW_BYTES, file->file_bytes);
        if (file->row_count - before > file->file_bytes / ROW_LEAST_BYTES)
            error_set(file->err, STATUS_INPUT, "it has more rows than the file can hold");
        else
            read(context, select);
        rc = file->err->status ? -1 : 0;
    }
    if (!rc && status != SQLITE_DONE)
        rc = database_fail(file->db, file->err);
    sqlite3_finalize(select);
    if (rc)
        error_prefix(file->err, "table %s, after %lld rows", table,
                     (long long)(file->row_count - before));
    return rc;
}

int nsys_file_each_row(struct nsys_file *file, const char *table, const char *columns,
                       row_reader *read, void *context)
{
    int64_t before = file->row_count;

    for (int version = LATEST_VERSION; version && file->row_count == before; version--) {
        char name[128];

        if (version > 1)
            snprintf(name, sizeof name, "%s_V%d", table, version);
        else
            snprintf(name, sizeof name, "%s", table);
        if (nsys_file_has(file, name) && table_read(file, name, columns, read, context))
            return -1;
    }
    return 0;
}

int64_t row_integer(sqlite3_stmt *row, int column, int64_t low, int64_t high, int64_t otherwise)
{
    if (sqlite3_column_type(row, column) != SQLITE_INTEGER)
        return otherwise;

    int64_t value = sqlite3_column_int64(row, column);

    return value >= low && value <= high ? value : otherwise;
}
