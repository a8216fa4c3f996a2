/* Reads a trace from SQLite, trusting nothing in it. */
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/capture/store.h"
#include "trace/database.h"
#include "trace/store.h"
#include "trace/tables.h"

/* The start of an SQLite file. Its numbers are big-endian. */
struct header {
    char magic[16];
    uint16_t page_size;
    char unused_18[42];
    uint32_t user_version;
    uint32_t unused_64;
    uint32_t application_id;
};

/* pread() fails on a pipe, and so takes nothing out of it. */
static bool header_read(const char *path, struct header *header)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool whole = pread(fd, header, sizeof *header, 0) == sizeof *header;

    close(fd);
    return whole && !memcmp(header->magic, "SQLite format 3", sizeof header->magic) &&
           be32toh(header->application_id) == TRACE_APPLICATION_ID;
}

bool trace_is_stored(const char *path)
{
    struct header header;

    return header_read(path, &header);
}

/* SQLite notices a missing page, but reads the rest of a partial one as zeros. */
static bool page_is_cut(const char *path, const struct header *header)
{
    uint32_t page_bytes = be16toh(header->page_size) == 1 ? 65536 : be16toh(header->page_size);
    struct stat file;

    return page_bytes && !stat(path, &file) && file.st_size % page_bytes;
}

/* A generated column or a virtual table would run the file's own code for each row. */
static int tables_check(sqlite3 *db, struct error *err)
{
    sqlite3_stmt *select = database_prepare(
        db,
        "select name from sqlite_master t where type = 'table' and name like 'stored%' and"
        " (not rootpage or exists (select 1 from pragma_table_xinfo(t.name) where hidden))",
        err);
    int state = select ? sqlite3_step(select) : SQLITE_ERROR;

    if (state == SQLITE_ROW)
        error_set(err, STATUS_INPUT, "the trace is damaged: %s is not a plain table",
                  sqlite3_column_text(select, 0));
    else if (state != SQLITE_DONE)
        database_fail(db, err);
    sqlite3_finalize(select);
    return state == SQLITE_DONE ? 0 : -1;
}

static sqlite3 *stored_open(const char *path, bool views, struct error *err)
{
    struct header header;
    sqlite3 *db = NULL;

    if (!header_read(path, &header))
        error_set(err, STATUS_INPUT, "not a weir trace");
    else if (be32toh(header.user_version) > TRACE_FORMAT_VERSION)
        error_set(err, STATUS_INPUT,
                  "it has format version %u, and this weir reads up to version %d: upgrade weir",
                  be32toh(header.user_version), TRACE_FORMAT_VERSION);
    else if (page_is_cut(path, &header))
        error_set(err, STATUS_INPUT, "the trace is damaged: the file was cut short");
    else
        db = database_open_untrusted(path, views, err);
    if (db && tables_check(db, err)) {
        sqlite3_close(db);
        db = NULL;
    }
    if (!db)
        error_prefix(err, "%s", path);
    return db;
}

sqlite3 *trace_open_database(const char *path, struct error *err)
{
    return stored_open(path, true, err);
}

struct trace *trace_load(const char *path, struct error *err)
{
    sqlite3 *db = stored_open(path, false, err);

    if (!db)
        return NULL;

    struct trace *trace = trace_new(err);
    /* In one transaction, so that footprints that are added meanwhile come with their edges. */
    bool failed = !trace || database_run(db, "begin", err) ||
                  names_read(&trace->names, db, "stored_name", err) ||
                  tables_read(trace, db, stored_tables, err) || trace_check(trace, err) ||
                  capture_load(trace, db, path, err);

    sqlite3_close(db);
    if (failed) {
        error_prefix(err, "%s", path);
        trace_free(trace);
        return NULL;
    }
    return trace;
}
