#include "trace/capture/store.h"

#include <string.h>

#include "base/digest.h"
#include "base/embed.h"
#include "base/text.h"
#include "trace/store/database.h"
#include "trace/store/tables.h"

EMBED(capture_views_sql, "trace/capture/views.sql");
EMBED(footprint_views_sql, "trace/capture/footprints.sql");

/* A row for each region that was freed. It has a table of its own, which older traces lack. */
struct free {
    int64_t time_ns;
    uint32_t region, blob;
};

struct frees {
    ARRAY(struct free) rows;
};

/* clang-format off */
#define NAMED STORED_NAMED
#define FIELD STORED_FIELD
#define TABLE(row, array) STORED_TABLE(capture, row, array)
/* For a table that the format names otherwise than its structure. */
#define NAMED_TABLE(name, row, array, columns) \
    {name, offsetof(struct capture, array), sizeof(struct row), columns, LENGTH(columns)}

static const struct column chunk_columns[] = {
    FIELD(chunk, size_bytes, U32),
    FIELD(chunk, hash, I64),
};

static const struct column piece_columns[] = {
    FIELD(piece, chunk, INDEX),
};

static const struct column blob_columns[] = {
    FIELD(blob, size_bytes, I64),
    FIELD(blob, first_piece, U32),
};

static const struct column module_columns[] = {
    FIELD(module, code, U32),
};

static const struct column function_columns[] = {
    FIELD(function, module, U32),
    FIELD(function, name, U32),
    FIELD(function, shared_limit_bytes, I32),
    FIELD(function, carveout, I32),
    FIELD(function, large_clusters, U8),
};

static const struct column region_columns[] = {
    FIELD(region, address, I64),
    FIELD(region, size_bytes, I64),
    FIELD(region, kind, U8),
    NAMED("blob_before", region, before, INDEX),
    NAMED("blob_after", region, after, INDEX),
    FIELD(region, module, INDEX),
    FIELD(region, name, U32),
};

static const struct column captured_op_columns[] = {
    FIELD(captured_op, op, U32),
    FIELD(captured_op, kind, U8),
    FIELD(captured_op, reason, U32),
    FIELD(captured_op, function, INDEX),
    FIELD(captured_op, dynamic_shared_bytes, U32),
    FIELD(captured_op, arguments, U32),
    FIELD(captured_op, argument_bytes, U32),
    FIELD(captured_op, attribute_count, U32),
    NAMED("to_address", captured_op, to.address, I64),
    NAMED("to_row_bytes", captured_op, to.row_bytes, I64),
    NAMED("to_slice_bytes", captured_op, to.slice_bytes, I64),
    NAMED("from_address", captured_op, from.address, I64),
    NAMED("from_row_bytes", captured_op, from.row_bytes, I64),
    NAMED("from_slice_bytes", captured_op, from.slice_bytes, I64),
    FIELD(captured_op, width_bytes, I64),
    NAMED("row_count", captured_op, rows, I64),
    NAMED("slice_count", captured_op, slices, I64),
    FIELD(captured_op, value, U32),
    FIELD(captured_op, value_bytes, U32),
    FIELD(captured_op, data, INDEX),
    FIELD(captured_op, rewritten_ns, I64),
    STORED_ADDED(captured_op, watched_ns, I64),
};

static const struct column frame_columns[] = {
    NAMED("deed", frame, captured_op, U32),
    FIELD(frame, function, U32),
    FIELD(frame, file, U32),
    FIELD(frame, line, U32),
};

static const struct column mem_access_columns[] = {
    NAMED("deed", mem_access, captured_op, U32),
    FIELD(mem_access, address, I64),
    FIELD(mem_access, size_bytes, I64),
    FIELD(mem_access, access, U8),
    FIELD(mem_access, exact, U8),
};

static const struct column checkpoint_columns[] = {
    NAMED("deed", checkpoint, captured_op, U32),
    FIELD(checkpoint, address, I64),
    FIELD(checkpoint, blob, U32),
};

static const struct column host_access_columns[] = {
    STORED_ADDED(host_access, time_ns, I64),
    NAMED("deed", host_access, captured_op, U32),
    FIELD(host_access, address, I64),
    FIELD(host_access, size_bytes, I64),
    FIELD(host_access, access, U8),
    FIELD(host_access, stack, INDEX),
};

static const struct column collective_buffer_columns[] = {
    STORED_ADDED(collective_buffer, address, I64),
    FIELD(collective_buffer, size_bytes, I64),
    NAMED("deed", collective_buffer, captured_op, U32),
    FIELD(collective_buffer, data, INDEX),
};

static const struct column free_columns[] = {
    FIELD(free, region, U32),
    FIELD(free, time_ns, I64),
    FIELD(free, blob, INDEX),
};

static const struct stored_table capture_tables[] = {
    TABLE(chunk, chunks),
    TABLE(piece, pieces),
    TABLE(blob, blobs),
    TABLE(module, modules),
    TABLE(function, functions),
    TABLE(region, regions),
    NAMED_TABLE("stored_deed", captured_op, captured_ops, captured_op_columns),
    TABLE(frame, frames),
    TABLE(host_access, host_accesses),
    TABLE(collective_buffer, collective_buffers),
    {0},
};

static const struct stored_table footprint_tables[] = {
    NAMED_TABLE("stored_touch", mem_access, mem_accesses, mem_access_columns),
    {0},
};

static const struct stored_table checkpoint_tables[] = {
    TABLE(checkpoint, checkpoints),
    {0},
};

static const struct stored_table free_tables[] = {
    STORED_TABLE(frees, free, rows),
    {0},
};

static const struct stored_words capture_words[] = {
    {"stored_region_kind", region_kind_names, REGION_KINDS},
    {"stored_deed_kind", captured_op_kind_names, CAPTURED_OP_KINDS},
    {0},
};
/* clang-format on */

static int arguments_write(const struct capture *capture, sqlite3 *db, struct error *err)
{
    const void *bytes = capture->bytes.count ? capture->bytes.items : (const void *)"";

    if (database_run(
            db, "create table stored_arguments (id integer primary key, hash integer, data blob)",
            err))
        return -1;

    sqlite3_stmt *insert = insert_prepare(db, "stored_arguments", 2, 1, err);
    int rc = insert ? 0 : -1;

    if (insert)
        rc = sqlite3_bind_int(insert, 1, 0) ||
                     sqlite3_bind_int64(insert, 2,
                                        (int64_t)digest_of(bytes, capture->bytes.count).low) ||
                     sqlite3_bind_blob64(insert, 3, bytes, capture->bytes.count, SQLITE_STATIC)
                 ? database_fail(db, err)
                 : statement_run(db, insert, err);
    sqlite3_finalize(insert);
    return rc;
}

static int frees_write(const struct capture *capture, sqlite3 *db, struct error *err)
{
    struct frees frees = {0};
    int rc = 0;

    array_each (region, &capture->regions) {
        struct free row = {region->freed_ns, array_index(&capture->regions, region),
                           region->at_free};

        if (!rc && region->freed_ns)
            array_push(&frees.rows, row);
    }
    rc = rc ? rc : tables_write(db, &frees, free_tables, err);
    array_free(&frees.rows);
    return rc;
}

int capture_write_footprints(const struct capture *capture, sqlite3 *db, struct error *err)
{
    if (tables_write(db, capture, footprint_tables, err) ||
        database_run(db,
                     "create index stored_touch_by_deed on stored_touch (deed);"
                     "create index stored_deed_by_op on stored_deed (op);"
                     "create index stored_region_by_address on stored_region (address)",
                     err))
        return -1;
    return database_run(db, footprint_views_sql, err);
}

int capture_write(const struct capture *capture, sqlite3 *db, struct error *err)
{
    if (database_run(db, "begin", err) ||
        names_write(db, "stored_capture_name", &capture->names, err) ||
        words_write(db, capture_words, err) || tables_write(db, capture, capture_tables, err) ||
        frees_write(capture, db, err) || tables_write(db, capture, checkpoint_tables, err) ||
        arguments_write(capture, db, err) || database_run(db, capture_views_sql, err) ||
        (capture->has_footprints && capture_write_footprints(capture, db, err)) ||
        chunks_write(capture, db, err))
        return -1;
    return database_run(db, "commit", err);
}

static int arguments_read(struct capture *capture, sqlite3 *db, struct error *err)
{
    sqlite3_stmt *select = database_prepare(db, "select hash, data from stored_arguments", err);
    int state = select ? sqlite3_step(select) : SQLITE_ERROR, rc = 0;

    if (state == SQLITE_ROW) {
        const void *bytes = sqlite3_column_blob(select, 1);
        uint32_t size = (uint32_t)sqlite3_column_bytes(select, 1);

        if (digest_of(bytes, size).low != (uint64_t)sqlite3_column_int64(select, 0))
            rc = error_set(err, STATUS_INPUT, "its arguments are not those that were stored");
        else if (array_try_reserve(&capture->bytes, size))
            rc = error_memory(err);
        else if (size)
            memcpy(capture->bytes.items, bytes, capture->bytes.count = size);
    } else {
        rc = state == SQLITE_DONE ? error_set(err, STATUS_INPUT, "its arguments are missing")
                                  : database_fail(db, err);
    }
    sqlite3_finalize(select);
    return rc;
}

static int frees_read(struct capture *capture, sqlite3 *db, struct error *err)
{
    struct frees frees = {0};
    int rc = tables_read(&frees, db, free_tables, err);

    for (uint32_t i = 0; !rc && i < frees.rows.count; i++) {
        const struct free *row = &frees.rows.items[i];

        if (row->region < capture->regions.count) {
            capture->regions.items[row->region].freed_ns = row->time_ns;
            capture->regions.items[row->region].at_free = row->blob;
        } else {
            rc = error_set(err, STATUS_INPUT, "free %u is not sound", i);
        }
    }
    array_free(&frees.rows);
    return rc;
}

int capture_complete(sqlite3 *db, struct error *err)
{
    return tables_complete(db, capture_tables, err);
}

static int capture_read(struct trace *trace, sqlite3 *db, const char *path, struct error *err)
{
    struct capture *capture = trace->capture = zeroed_new(1, sizeof *capture);

    capture->path = text_copy(path);
    capture->has_footprints = database_has_table(db, footprint_tables->name);
    if (capture_complete(db, err) || names_read(&capture->names, db, "stored_capture_name", err) ||
        tables_read(capture, db, capture_tables, err) || arguments_read(capture, db, err) ||
        (database_has_table(db, free_tables->name) && frees_read(capture, db, err)) ||
        (database_has_table(db, checkpoint_tables->name) &&
         tables_read(capture, db, checkpoint_tables, err)) ||
        (capture->has_footprints && tables_read(capture, db, footprint_tables, err)))
        return -1;
    capture_index_regions(capture);
    return capture_check(trace, err);
}

int capture_load(struct trace *trace, sqlite3 *db, const char *path, struct error *err)
{
    struct error damage = {0};

    if (!database_has_table(db, "stored_deed") || !capture_read(trace, db, path, &damage))
        return 0;
    capture_free(trace->capture);
    trace->capture = NULL;
    if (damage.status != STATUS_INPUT)
        return error_pass(err, &damage);
    error_prefix_kind(&damage, ERROR_CAPTURE, "the capture in %s is damaged", path);
    trace->capture_damage = text_copy(damage.text);
    return 0;
}
