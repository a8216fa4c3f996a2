#include "report/sql/results.h"

#include <string.h>

#include "base/json.h"
#include "base/names.h"
#include "base/text.h"
#include "report/format/csv.h"
#include "report/format/table.h"
#include "trace/store/database.h"

/* A table is aligned this many rows at a time. */
enum {
    BLOCK_ROWS = 10000
};

struct results {
    sqlite3_stmt *statement;
    int columns;
    const char **titles;
    struct names distinct; /* holds the titles */
    FILE *out;
    int state; /* of the latest step */
};

static void titles_find(struct results *results)
{
    for (int i = 0; i < results->columns; i++) {
        const char *name = sqlite3_column_name(results->statement, i);

        memory_check(!name);

        uint32_t known = names_count(&results->distinct);
        uint32_t title = names_add(&results->distinct, name);

        for (int repeat = 1; title < known; repeat++) {
            char *numbered = text_format("%s:%d", name, repeat);

            title = names_add(&results->distinct, numbered);
            free(numbered);
        }
        results->titles[i] = names_get(&results->distinct, title);
    }
}

/* The value in COLUMN as text for the caller to free, "" for a NULL. */
static char *cell_text(sqlite3_stmt *statement, int column)
{
    bool blob = sqlite3_column_type(statement, column) == SQLITE_BLOB;
    const unsigned char *bytes = sqlite3_column_blob(statement, column);
    size_t size = sqlite3_column_bytes(statement, column);

    memory_check(!bytes && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM);
    if (!blob || !bytes)
        return utf8_repair((const char *)bytes, bytes ? size : 0);

    char *hex = zeroed_new(2 * size + 1, 1);

    for (size_t i = 0; i < size; i++)
        snprintf(hex + 2 * i, 3, "%02x", bytes[i]);
    return hex;
}

static bool row_waits(const struct results *results)
{
    return results->state == SQLITE_ROW && !ferror(results->out);
}

/* Columns of numbers stand to the right. */
static void block_print(struct results *results, char *alignments)
{
    struct table table = {.columns = alignments};

    memset(alignments, 'r', results->columns);
    for (int i = 0; i < results->columns; i++)
        table_cell(&table, "%s", results->titles[i]);
    for (int row = 0; row < BLOCK_ROWS && row_waits(results); row++) {
        for (int i = 0; i < results->columns; i++) {
            int type = sqlite3_column_type(results->statement, i);
            char *text = cell_text(results->statement, i);

            if (type == SQLITE_TEXT || type == SQLITE_BLOB)
                alignments[i] = 'l';
            table_cell(&table, "%s", text);
            free(text);
        }
        results->state = sqlite3_step(results->statement);
    }
    table_print(&table, results->out);
}

static void table_results_print(struct results *results)
{
    char *alignments = zeroed_new(results->columns + 1, 1);

    block_print(results, alignments);

    while (row_waits(results)) {
        fputc('\n', results->out);
        block_print(results, alignments);
    }
    free(alignments);
}

/* Writes one value to whichever of CSV and JSON is not NULL.  */
static void cell_write(const struct results *results, int column, struct csv *csv,
                       struct json *json)
{
    sqlite3_stmt *row = results->statement;
    const char *title = results->titles[column];
    int type = sqlite3_column_type(row, column);

    if (type == SQLITE_INTEGER) {
        int64_t value = sqlite3_column_int64(row, column);

        csv ? csv_integer(csv, value) : json_integer(json, title, value);
    } else if (type == SQLITE_FLOAT) {
        double value = sqlite3_column_double(row, column);

        csv ? csv_real(csv, value) : json_real(json, title, value);
    } else {
        char *text = type == SQLITE_NULL ? NULL : cell_text(row, column);

        csv ? csv_text(csv, text) : json_string(json, title, text);
        free(text);
    }
}

static void csv_results_print(struct results *results)
{
    struct csv csv = {.out = results->out};

    for (int i = 0; i < results->columns; i++)
        csv_text(&csv, results->titles[i]);
    csv_end_row(&csv);
    for (; row_waits(results); results->state = sqlite3_step(results->statement)) {
        for (int i = 0; i < results->columns; i++)
            cell_write(results, i, &csv, NULL);
        csv_end_row(&csv);
    }
}

/* After an error the array stays open, so that nobody takes it for the whole. */
static void json_results_print(struct results *results)
{
    struct json json = {.out = results->out};

    json_open_array(&json, NULL);
    for (; row_waits(results); results->state = sqlite3_step(results->statement)) {
        json_open_object(&json, NULL);
        for (int i = 0; i < results->columns; i++)
            cell_write(results, i, NULL, &json);
        json_close_object(&json);
    }
    if (results->state == SQLITE_DONE)
        json_close_array(&json);
}

static int state_check(const struct results *results, struct error *err)
{
    if (results->state == SQLITE_ROW || results->state == SQLITE_DONE)
        return 0;
    return database_fail(sqlite3_db_handle(results->statement), err);
}

int results_print(sqlite3_stmt *statement, enum results_format format, FILE *out, struct error *err)
{
    struct results results = {.statement = statement, .out = out, .state = sqlite3_step(statement)};

    if (state_check(&results, err))
        return -1;
    results.columns = sqlite3_column_count(statement);
    results.titles = zeroed_new(results.columns, sizeof *results.titles);
    titles_find(&results);
    if (format == RESULTS_CSV)
        csv_results_print(&results);
    else if (format == RESULTS_JSON)
        json_results_print(&results);
    else
        table_results_print(&results);
    free(results.titles);
    names_free(&results.distinct);
    return state_check(&results, err);
}
