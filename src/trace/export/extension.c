#include "trace/export/extension.h"

#include <string.h>

#include "trace/store/store.h"

const struct stored_table *extension_table(enum event_table which)
{
    static const size_t offsets[EVENT_TABLES] = {
        offsetof(struct trace, annotations), offsetof(struct trace, calls),
        offsetof(struct trace, ops), offsetof(struct trace, edges)};
    const struct stored_table *table = stored_tables;

    while (table->array_offset != offsets[which])
        table++;
    return table;
}

static bool is_event_table(const struct stored_table *table)
{
    for (enum event_table which = 0; which < EVENT_TABLES; which++)
        if (table == extension_table(which))
            return true;
    return false;
}

static bool event_says(const struct column *column)
{
    return !strcmp(column->name, "name") || !strcmp(column->name, "start_ns") ||
           column->type == COLUMN_DURATION;
}

static void columns_write(struct json *json, const struct trace *trace,
                          const struct stored_table *table, uint32_t id, bool in_event)
{
    const char *row = stored_rows(trace, table).items + id * table->row_bytes;

    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        int64_t value;

        if (column_get(column, row, &value) && (value || column_is_optional(column)) &&
            !(in_event && event_says(column)))
            json_integer(json, column->name, value);
    }
}

void extension_write_head(struct json *json, const struct trace *trace, int64_t shift_ns)
{
    json_open_object(json, EXTENSION_KEY);
    json_integer(json, "version", TRACE_FORMAT_VERSION);
    json_integer(json, "shift_ns", shift_ns);
    json_break(json);
    json_open_array(json, "names");
    for (uint32_t name = 0; name < names_count(&trace->names); name++)
        json_string(json, NULL, trace_name(trace, name));
    json_close_array(json);
    for (const struct stored_table *table = stored_tables; table->name; table++) {
        if (is_event_table(table))
            continue;
        json_break(json);
        json_open_array(json, table->name);
        for (uint32_t id = 0; id < stored_rows(trace, table).count; id++) {
            json_open_object(json, NULL);
            columns_write(json, trace, table, id, false);
            json_close_object(json);
        }
        json_close_array(json);
    }
    json_close_object(json);
}

void extension_write_row(struct json *json, const struct trace *trace,
                         const struct stored_table *table, uint32_t id)
{
    json_open_object(json, EXTENSION_KEY);
    json_string(json, "table", table->name);
    json_integer(json, "id", id);
    columns_write(json, trace, table, id, true);
    json_close_object(json);
}
