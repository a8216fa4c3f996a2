#include "trace/store/tables.h"

#include <assert.h>

#include "trace/store/database.h"

/* Many rows a statement write twice as fast as one. */
enum {
    BATCH_ROWS = 64
};

int statement_run(sqlite3 *db, sqlite3_stmt *statement, struct error *err)
{
    if (sqlite3_step(statement) != SQLITE_DONE)
        return database_fail(db, err);
    sqlite3_reset(statement);
    return 0;
}

/* Takes SQL and runs it once. */
static int built_run(sqlite3 *db, sqlite3_str *sql, struct error *err)
{
    sqlite3_stmt *statement = database_prepare_built(db, sql, err);
    int rc = statement ? statement_run(db, statement, err) : -1;

    sqlite3_finalize(statement);
    return rc;
}

sqlite3_stmt *insert_prepare(sqlite3 *db, const char *table, int columns, uint32_t rows,
                             struct error *err)
{
    sqlite3_str *sql = sqlite3_str_new(db);

    sqlite3_str_appendf(sql, "insert into %s values", table);
    for (uint32_t row = 0; row < rows; row++) {
        sqlite3_str_appendall(sql, row ? ",(?" : "(?");
        for (int column = 0; column < columns; column++)
            sqlite3_str_appendall(sql, ",?");
        sqlite3_str_appendall(sql, ")");
    }
    return database_prepare_built(db, sql, err);
}

/* Writes rows FIRST up to END, a whole number of batches of BATCH rows. */
static int batches_write(sqlite3 *db, const struct stored_table *table, const char *rows,
                         uint32_t first, uint32_t end, uint32_t batch, struct error *err)
{
    sqlite3_stmt *insert = insert_prepare(db, table->name, table->column_count, batch, err);
    int rc = insert ? 0 : -1, place = 1;

    for (uint32_t id = first; !rc && id < end; id++) {
        /* Only the first row needs its id. SQLite appends faster when it picks the others. */
        rc = id ? sqlite3_bind_null(insert, place++) : sqlite3_bind_int(insert, place++, 0);
        for (int i = 0; !rc && i < table->column_count; i++, place++) {
            int64_t value;

            rc = column_get(&table->columns[i], rows + id * table->row_bytes, &value)
                     ? sqlite3_bind_int64(insert, place, value)
                     : sqlite3_bind_null(insert, place);
        }
        if (rc) {
            rc = database_fail(db, err);
        } else if ((id - first + 1) % batch == 0) {
            rc = statement_run(db, insert, err);
            place = 1;
        }
    }
    sqlite3_finalize(insert);
    return rc;
}

static int table_write(sqlite3 *db, const void *owner, const struct stored_table *table,
                       struct error *err)
{
    sqlite3_str *sql = sqlite3_str_new(db);
    struct rows rows = stored_rows(owner, table);

    sqlite3_str_appendf(sql, "create table %s (id integer primary key", table->name);
    for (int i = 0; i < table->column_count; i++)
        sqlite3_str_appendf(sql, ", %s integer", table->columns[i].name);
    sqlite3_str_appendall(sql, ")");
    if (built_run(db, sql, err))
        return -1;

    uint32_t batched = rows.count - rows.count % BATCH_ROWS;

    if (batched && batches_write(db, table, rows.items, 0, batched, BATCH_ROWS, err))
        return -1;
    return batches_write(db, table, rows.items, batched, rows.count, 1, err);
}

/* Writes a table of texts. The first is given apart, as `struct names` does not store its "". */
static int texts_write(sqlite3 *db, const char *table, const char *first, const char *const *rest,
                       uint32_t count, struct error *err)
{
    sqlite3_str *sql = sqlite3_str_new(db);

    sqlite3_str_appendf(sql, "create table %s (id integer primary key, text text)", table);

    sqlite3_stmt *insert = built_run(db, sql, err) ? NULL : insert_prepare(db, table, 1, 1, err);
    int rc = insert ? 0 : -1;

    for (uint32_t id = 0; !rc && id < count; id++)
        rc = sqlite3_bind_int64(insert, 1, id) ||
                     sqlite3_bind_text(insert, 2, id ? rest[id - 1] : first, -1, SQLITE_STATIC)
                 ? database_fail(db, err)
                 : statement_run(db, insert, err);
    sqlite3_finalize(insert);
    return rc;
}

int names_write(sqlite3 *db, const char *table, const struct names *names, struct error *err)
{
    return texts_write(db, table, "", (const char *const *)names->texts.items, names_count(names),
                       err);
}

int words_write(sqlite3 *db, const struct stored_words *lists, struct error *err)
{
    for (const struct stored_words *list = lists; list->name; list++)
        if (texts_write(db, list->name, list->words[0], list->words + 1, list->count, err))
            return -1;
    return 0;
}

int tables_write(sqlite3 *db, const void *owner, const struct stored_table *tables,
                 struct error *err)
{
    for (const struct stored_table *table = tables; table->name; table++)
        if (table_write(db, owner, table, err))
            return -1;
    return 0;
}

static int row_fail(const char *table, uint32_t id, struct error *err)
{
    return error_set(err, STATUS_INPUT, "the trace is damaged: row %u of %s is missing or wrong",
                     id, table);
}

int names_read(struct names *names, sqlite3 *db, const char *table, struct error *err)
{
    sqlite3_str *sql = sqlite3_str_new(db);

    sqlite3_str_appendf(sql, "select id, text from %s order by 1", table);

    sqlite3_stmt *select = database_prepare_built(db, sql, err);
    int rc = select ? 0 : -1, state = SQLITE_DONE;

    for (uint32_t id = 0; !rc && (state = sqlite3_step(select)) == SQLITE_ROW; id++) {
        const char *text = (const char *)sqlite3_column_text(select, 1);
        uint32_t name = text ? names_add(names, text) : 0;

        if (!text || name != id || sqlite3_column_int64(select, 0) != id)
            rc = row_fail(table, id, err);
    }
    if (!rc && state != SQLITE_DONE)
        rc = database_fail(db, err);
    sqlite3_finalize(select);
    return rc;
}

struct table_reader {
    void *owner;
    const struct stored_table *table;
    uint32_t count;
    bool damaged;
};

static bool row_read(const struct stored_table *table, sqlite3_value **cells, void *row)
{
    for (int i = 0; i < table->column_count; i++) {
        int type = sqlite3_value_type(cells[i]);
        int64_t value = type == SQLITE_INTEGER ? sqlite3_value_int64(cells[i]) : 0;

        if (type == SQLITE_INTEGER && !value && table->columns[i].type != COLUMN_DURATION)
            continue; /* the row is zeroed */
        if ((type != SQLITE_INTEGER && type != SQLITE_NULL) ||
            !column_set(&table->columns[i], row, type == SQLITE_NULL ? NULL : &value))
            return false;
    }
    return true;
}

/* An aggregate function of a row's id and columns. */
static void row_take(sqlite3_context *context, int count, sqlite3_value **cells)
{
    struct table_reader *reader = sqlite3_user_data(context);

    assert(count == reader->table->column_count + 1);
    reader->damaged =
        sqlite3_value_int64(cells[0]) != reader->count ||
        !row_read(reader->table, cells + 1, stored_row_add(reader->owner, reader->table));
    if (reader->damaged)
        sqlite3_result_error_code(context, SQLITE_CORRUPT);
    else
        reader->count++;
}

static void rows_taken(sqlite3_context *context)
{
    sqlite3_result_null(context);
}

/* SQLite hands rows to a function in far less time than it takes to return them one by one. With no
 * index, they come in the order of their ids. */
static int table_read(void *owner, sqlite3 *db, const struct stored_table *table, struct error *err)
{
    struct table_reader reader = {.owner = owner, .table = table};
    const int flags = SQLITE_UTF8 | SQLITE_DIRECTONLY;

    if (sqlite3_create_function(db, "row_take", -1, flags, &reader, NULL, row_take, rows_taken))
        return database_fail(db, err);

    sqlite3_str *sql = sqlite3_str_new(db);

    sqlite3_str_appendall(sql, "select row_take(id");
    for (int i = 0; i < table->column_count; i++)
        sqlite3_str_appendf(sql, ", %s", table->columns[i].name);
    sqlite3_str_appendf(sql, ") from %s not indexed", table->name);
    stored_rows_clear(owner, table);

    sqlite3_stmt *select = database_prepare_built(db, sql, err);
    int rc = select ? 0 : -1;

    if (select && sqlite3_step(select) != SQLITE_ROW)
        rc = reader.damaged ? row_fail(table->name, reader.count, err) : database_fail(db, err);
    sqlite3_finalize(select);
    sqlite3_create_function(db, "row_take", -1, flags, NULL, NULL, NULL, NULL);
    return rc;
}

int tables_read(void *owner, sqlite3 *db, const struct stored_table *tables, struct error *err)
{
    for (const struct stored_table *table = tables; table->name; table++)
        if (table_read(owner, db, table, err))
            return -1;
    return 0;
}

static bool column_is_lacking(sqlite3 *db, const struct stored_table *table,
                              const struct column *column)
{
    return sqlite3_table_column_metadata(db, "main", table->name, column->name, NULL, NULL, NULL,
                                         NULL, NULL);
}

static int table_complete(sqlite3 *db, const struct stored_table *table, struct error *err)
{
    bool absent = table->columns->added && !database_has_table(db, table->name), whole = true;
    sqlite3_str *sql = sqlite3_str_new(db);

    sqlite3_str_appendf(sql, "create temp view %s as select %s", table->name,
                        absent ? "0 as id" : "*");
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];

        if (absent || (column->added && column_is_lacking(db, table, column))) {
            sqlite3_str_appendf(sql, ", %s as %s", column_is_optional(column) ? "null" : "0",
                                column->name);
            whole = false;
        }
    }
    sqlite3_str_appendf(sql, absent ? " where 0" : " from main.%s", table->name);
    if (!whole)
        return built_run(db, sql, err);
    sqlite3_free(sqlite3_str_finish(sql));
    return 0;
}

int tables_complete(sqlite3 *db, const struct stored_table *tables, struct error *err)
{
    for (const struct stored_table *table = tables; table->name; table++)
        if (table_complete(db, table, err))
            return -1;
    return 0;
}
