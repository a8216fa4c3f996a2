/* Writes a trace into SQLite, and reads one back without trusting anything in the file. */
#include "trace/store/store.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/capture/store.h"
#include "trace/communication.h"
#include "trace/store/database.h"
#include "trace/store/host_joins.h"
#include "trace/store/tables.h"

/* The ids of the calls that start within each range, which spare `call` an index on its times. */
static int annotation_calls_write(sqlite3 *db, const struct trace *trace, struct error *err)
{
    if (database_run(db,
                     "create table stored_annotation_calls"
                     " (id integer primary key, first_call integer, end_call integer)",
                     err))
        return -1;

    sqlite3_stmt *insert = insert_prepare(db, "stored_annotation_calls", 2, 1, err);
    int rc = insert ? 0 : -1;

    for (uint32_t id = 0; !rc && id < trace->annotations.count; id++) {
        const struct annotation *range = &trace->annotations.items[id];

        rc = sqlite3_bind_int64(insert, 1, id) ||
                     sqlite3_bind_int64(insert, 2, trace_call_at(trace, range->start_ns)) ||
                     sqlite3_bind_int64(insert, 3, trace_call_at(trace, range->end_ns))
                 ? database_fail(db, err)
                 : statement_run(db, insert, err);
    }
    sqlite3_finalize(insert);
    return rc;
}

static int timeline_write(const struct trace *trace, int version, sqlite3 *db, struct error *err)
{
    char header[128];

    sqlite3_snprintf(sizeof header, header,
                     "begin; pragma application_id = %d; pragma user_version = %d",
                     TRACE_APPLICATION_ID, version);
    if (database_run(db, header, err) || names_write(db, "stored_name", &trace->names, err) ||
        words_write(db, stored_words, err) || tables_write(db, trace, stored_tables, err) ||
        annotation_calls_write(db, trace, err) || database_run(db, schema_indexes_sql, err) ||
        database_run(db, schema_views_sql, err) || host_joins_write(db, trace, err))
        return -1;
    return database_run(db, "commit", err);
}

int trace_write(const struct trace *trace, sqlite3 *db, struct error *err)
{
    return timeline_write(trace, TRACE_FORMAT_VERSION, db, err);
}

/* A capture holds the program's data and code, and its chunks are read fastest from large pages. */
static int capture_prepare(sqlite3 *db, struct outfile *out, struct error *err)
{
    if (fchmod(fileno(outfile_stream(out)), S_IRUSR | S_IWUSR))
        return error_system(err, errno, "cannot make it private");
    return database_run(db, "pragma page_size = 32768", err);
}

int trace_save(const struct trace *trace, struct outfile *out, struct error *err)
{
    const struct capture *capture = trace->capture;
    sqlite3 *db = database_open_fresh(outfile_temporary_path(out), err);
    bool failed =
        !db || (capture && capture_prepare(db, out, err)) ||
        timeline_write(trace, capture ? CAPTURE_FORMAT_VERSION : TRACE_FORMAT_VERSION, db, err) ||
        (capture && capture_write(capture, db, err));

    sqlite3_close(db);
    if (failed) {
        error_prefix(err, "cannot write %s", outfile_path(out));
        return -1;
    }
    return outfile_commit(out, err);
}

/* The start of an SQLite file. Its numbers are big-endian. */
struct sqlite_header {
    char magic[16];
    uint16_t page_size;
    char unused_18[42];
    uint32_t user_version;
    uint32_t unused_64;
    uint32_t application_id;
};

/* pread() fails on a pipe, and so takes nothing out of it. */
static bool header_read(const char *path, struct sqlite_header *header)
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
    struct sqlite_header header;

    return header_read(path, &header);
}

/* SQLite notices a missing page, but reads the rest of a partial one as zeros. */
static bool page_is_cut(const char *path, const struct sqlite_header *header)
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
    struct sqlite_header header;
    sqlite3 *db = NULL;

    if (!header_read(path, &header))
        error_set(err, STATUS_INPUT, "not a weir trace");
    else if (be32toh(header.user_version) > CAPTURE_FORMAT_VERSION)
        error_set(err, STATUS_INPUT,
                  "it has format version %u, and this weir reads up to version %d: upgrade weir",
                  be32toh(header.user_version), CAPTURE_FORMAT_VERSION);
    else if (page_is_cut(path, &header))
        error_set(err, STATUS_INPUT, "the trace is damaged: the file was cut short");
    else
        db = database_open_untrusted(path, views, err);
    if (db && (tables_check(db, err) || tables_complete(db, stored_tables, err))) {
        sqlite3_close(db);
        db = NULL;
    }
    return db;
}

sqlite3 *trace_open_database(const char *path, struct error *err)
{
    sqlite3 *db = stored_open(path, true, err);

    if (!db)
        error_prefix(err, "%s", path);
    return db;
}

struct trace *trace_read(const char *path, struct error *err)
{
    sqlite3 *db = stored_open(path, false, err);

    if (!db)
        return NULL;

    struct trace *trace = trace_new();
    /* In one transaction, so that footprints that are added meanwhile come with their edges. */
    bool failed = database_run(db, "begin", err) ||
                  names_read(&trace->names, db, "stored_name", err) ||
                  tables_read(trace, db, stored_tables, err) || trace_check(trace, err) ||
                  capture_load(trace, db, path, err);

    sqlite3_close(db);
    if (failed) {
        trace_free(trace);
        return NULL;
    }
    trace_mark_communication(trace); /* an earlier weir knew fewer libraries */
    return trace;
}

struct trace *trace_load(const char *path, struct error *err)
{
    struct trace *trace = trace_read(path, err);

    if (!trace)
        error_prefix(err, "%s", path);
    return trace;
}
