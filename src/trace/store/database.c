#include "trace/store/database.h"

#include <limits.h>
#include <stdio.h>

#include "base/memory.h"

/* A reader outlasts another process's amendment: its wait for earlier readers, and its commit. */
enum {
    AMEND_PATIENCE_MS = 5000,
    READ_PATIENCE_MS = 30000
};

/* The connection does not learn of a write that fails during a commit, but the file does. */
static int errno_find(sqlite3 *db)
{
    int number = sqlite3_system_errno(db);

    if (!number)
        sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
    return number;
}

int database_fail(sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db);

    if (code == SQLITE_NOMEM)
        return error_memory(err);
    if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        return error_system(err, errno_find(db), "%s", sqlite3_errmsg(db));
    return error_set(err, STATUS_INPUT, "%s", sqlite3_errmsg(db));
}

bool database_has_table(sqlite3 *db, const char *table)
{
    return !sqlite3_table_column_metadata(db, "main", table, NULL, NULL, NULL, NULL, NULL, NULL);
}

int database_run(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_fail(db, err);
}

sqlite3_stmt *database_prepare(sqlite3 *db, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;

    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        database_fail(db, err);
    return statement;
}

sqlite3_stmt *database_prepare_built(sqlite3 *db, sqlite3_str *sql, struct error *err)
{
    char *text = memory_need(sqlite3_str_finish(sql));
    sqlite3_stmt *statement = database_prepare(db, text, err);

    sqlite3_free(text);
    return statement;
}

static sqlite3 *database_open(const char *path, int flags, const char *vfs, struct error *err)
{
    char plain[PATH_MAX + 2];
    sqlite3 *db = NULL;

    /* SQLite gives names such as "file:x" and ":memory:" a meaning. */
    snprintf(plain, sizeof plain, "%s%s", *path == '/' ? "" : "./", path);
    if (sqlite3_open_v2(plain, &db, flags | SQLITE_OPEN_NOMUTEX, vfs) == SQLITE_OK)
        return db;
    database_fail(db, err);
    sqlite3_close(db);
    return NULL;
}

static sqlite3 *untrusted_open(const char *path, int flags, bool views, struct error *err)
{
    int patience_ms = flags & SQLITE_OPEN_READONLY ? READ_PATIENCE_MS : AMEND_PATIENCE_MS;
    sqlite3 *db = database_open(path, flags, NULL, err);

    if (db && (sqlite3_busy_timeout(db, patience_ms) ||
               sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) ||
               sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) ||
               sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) ||
               sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, views, NULL) ||
               database_run(db, "pragma cell_size_check = on", err))) {
        database_fail(db, err);
        sqlite3_close(db);
        return NULL;
    }
    return db;
}

sqlite3 *database_open_untrusted(const char *path, bool views, struct error *err)
{
    return untrusted_open(path, SQLITE_OPEN_READONLY, views, err);
}

sqlite3 *database_open_to_amend(const char *path, struct error *err)
{
    sqlite3 *db = untrusted_open(path, SQLITE_OPEN_READWRITE, false, err);

    if (db && database_run(db, "pragma cache_spill = off", err)) {
        sqlite3_close(db);
        return NULL;
    }
    return db;
}

sqlite3 *database_open_fresh(const char *path, struct error *err)
{
    sqlite3 *db = database_open(path, SQLITE_OPEN_READWRITE, "unix-none", err);

    if (db && database_run(db,
                           "pragma journal_mode = off; pragma synchronous = off;"
                           "pragma cache_size = -16384",
                           err)) {
        sqlite3_close(db);
        return NULL;
    }
    return db;
}
