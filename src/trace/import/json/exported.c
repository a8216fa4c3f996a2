#include "trace/import/json/exported.h"

#include <inttypes.h>

#include "base/text.h"
#include "trace/export/extension.h"
#include "trace/import/json/events.h"
#include "trace/store/store.h"

enum {
    MOST_CELLS = 32 /* in a row; more than any table has columns */
};

/* An event, with the members of its row. */
struct exported_event {
    struct token phase, category, name, start, duration, table, id;
    struct token keys[MOST_CELLS], values[MOST_CELLS];
    int cell_count;
};

struct export_reader {
    struct trace *trace;
    struct lexer *lexer;
    struct anomaly_counts *anomalies;
    int64_t shift_ns;
    struct map indexes; /* (enum event_table, id) to an index, as events may have been removed */
};

bool exported_starts(const struct lexer *lexer)
{
    const char *brace = space_end(lexer->at);

    return *brace == '{' && text_starts(space_end(brace + 1), "\"" EXTENSION_KEY "\"");
}

static int damage_fail(const struct export_reader *reader)
{
    if (reader->lexer->fault)
        return lexer_fail(reader->lexer);
    return error_set(reader->lexer->err, STATUS_INPUT,
                     "line %" PRId64 " is not as `weir export` wrote it: without the key \"%s\" at "
                     "its top, the file is read as a PyTorch profile",
                     lexer_line(reader->lexer), EXTENSION_KEY);
}

/* Appends a row of NULLs and zeros. */
static void *row_add(struct export_reader *reader, const struct stored_table *table)
{
    void *row = stored_row_add(reader->trace, table);

    for (int i = 0; i < table->column_count; i++)
        if (column_is_optional(&table->columns[i]))
            column_set(&table->columns[i], row, NULL);
    return row;
}

#define TOKEN(literal) ((struct token){literal, sizeof(literal) - 1, TOKEN_STRING, false})

static const struct column *column_find(const struct stored_table *table, const struct token *key)
{
    for (int i = 0; i < table->column_count; i++)
        if (token_is(key, table->columns[i].name))
            return &table->columns[i];
    return NULL;
}

/* False if VALUE does not fit. A COLUMN of NULL, which a later weir may know, is passed over. */
static bool cell_set(const struct column *column, void *row, const struct token *value)
{
    int64_t number;

    return !column || (token_scaled(value, 0, &number) && column_set(column, row, &number));
}

static int table_read(struct export_reader *reader, const struct stored_table *table)
{
    struct lexer *lexer = reader->lexer;
    struct token key, value;

    lexer_expect(lexer, '[');
    while (lexer_item(lexer) && lexer_expect(lexer, '{')) {
        void *row = row_add(reader, table);

        while (lexer_key(lexer, &key)) {
            const struct column *column = column_find(table, &key);

            if (!lexer_value(lexer, &value) || !cell_set(column, row, &value))
                return damage_fail(reader);
        }
    }
    return 0;
}

static int names_read(struct export_reader *reader)
{
    struct lexer *lexer = reader->lexer;
    struct token text;

    lexer_expect(lexer, '[');
    for (uint32_t id = 0; lexer_item(lexer) && lexer_value(lexer, &text); id++) {
        uint32_t name = text.kind == TOKEN_STRING ? token_name(&text, &reader->trace->names) : 0;

        if (name != id)
            return damage_fail(reader);
    }
    return 0;
}

static int number_read(struct export_reader *reader, int64_t most, int64_t *number)
{
    struct token value;

    lexer_value(reader->lexer, &value);
    *number = token_integer(&value, 0, most, -1);
    return *number < 0 ? damage_fail(reader) : 0;
}

static int version_check(struct export_reader *reader)
{
    int64_t version;

    if (number_read(reader, INT64_MAX, &version))
        return -1;
    if (version <= TRACE_FORMAT_VERSION)
        return 0;
    return error_set(reader->lexer->err, STATUS_INPUT,
                     "it was exported in format version %" PRId64
                     ", and this weir reads up to version %d: upgrade weir",
                     version, TRACE_FORMAT_VERSION);
}

static int head_read(struct export_reader *reader)
{
    struct lexer *lexer = reader->lexer;
    struct token key;
    int rc = 0;

    reader->trace->shapes.count = 0; /* the file has the empty shape too */
    lexer_expect(lexer, '{');
    while (!rc && lexer_key(lexer, &key)) {
        const struct stored_table *table = stored_tables;

        while (table->name && !token_is(&key, table->name))
            table++;
        if (table->name)
            rc = table_read(reader, table);
        else if (token_is(&key, "names"))
            rc = names_read(reader);
        else if (token_is(&key, "version"))
            rc = version_check(reader);
        else if (token_is(&key, "shift_ns"))
            rc = number_read(reader, 2 * TRACE_TIME_LIMIT_NS, &reader->shift_ns);
        else
            lexer_skip(lexer);
    }
    return !rc && lexer->fault ? lexer_fail(lexer) : rc;
}

static void row_parse(struct lexer *lexer, struct exported_event *event)
{
    struct token key;

    while (lexer_key(lexer, &key)) {
        if (token_is(&key, "table")) {
            lexer_value(lexer, &event->table);
        } else if (token_is(&key, "id")) {
            lexer_value(lexer, &event->id);
        } else if (event->cell_count < MOST_CELLS) {
            event->keys[event->cell_count] = key;
            lexer_value(lexer, &event->values[event->cell_count++]);
        } else {
            lexer_skip(lexer);
        }
    }
}

static void arguments_parse(struct lexer *lexer, struct exported_event *event)
{
    struct token key;

    while (lexer_key(lexer, &key)) {
        if (token_is(&key, EXTENSION_KEY) && lexer_enter(lexer, '{'))
            row_parse(lexer, event);
        else
            lexer_skip(lexer);
    }
}

static void event_parse(struct lexer *lexer, void *context)
{
    struct exported_event *event = context;
    struct token key;

    *event = (struct exported_event){0};
    while (lexer_key(lexer, &key)) {
        if (token_is(&key, "ph"))
            lexer_value(lexer, &event->phase);
        else if (token_is(&key, "cat"))
            lexer_value(lexer, &event->category);
        else if (token_is(&key, "name"))
            lexer_value(lexer, &event->name);
        else if (token_is(&key, "ts"))
            lexer_value(lexer, &event->start);
        else if (token_is(&key, "dur"))
            lexer_value(lexer, &event->duration);
        else if (token_is(&key, "args") && lexer_enter(lexer, '{'))
            arguments_parse(lexer, event);
        else
            lexer_skip(lexer);
    }
}

/* Sets the columns that EVENT gives by its own members. */
static int slice_fill(struct export_reader *reader, const struct stored_table *table, void *row,
                      const struct exported_event *event)
{
    int64_t name = token_name(&event->name, &reader->trace->names), start_ns, duration_ns;

    if (!token_scaled(&event->start, 3, &start_ns) ||
        !token_scaled(&event->duration, 3, &duration_ns) ||
        __builtin_sub_overflow(start_ns, reader->shift_ns, &start_ns) ||
        !column_set(column_find(table, &TOKEN("name")), row, &name) ||
        !column_set(column_find(table, &TOKEN("start_ns")), row, &start_ns) ||
        !column_set(column_find(table, &TOKEN("duration_ns")), row, &duration_ns))
        return damage_fail(reader);
    return 0;
}

static int event_add(struct export_reader *reader, const struct exported_event *event)
{
    enum event_table which = 0;

    while (which < EVENT_TABLES && !token_is(&event->table, extension_table(which)->name))
        which++;
    if (which == EVENT_TABLES) {
        reader->anomalies->counts[ANOMALY_UNREADABLE_EVENT] +=
            token_is(&event->phase, "X") && !token_is(&event->category, "cuda_sync");
        return 0;
    }

    const struct stored_table *table = extension_table(which);
    uint32_t index = stored_rows(reader->trace, table).count;
    void *row = row_add(reader, table);

    for (int i = 0; i < event->cell_count; i++)
        if (!cell_set(column_find(table, &event->keys[i]), row, &event->values[i]))
            return damage_fail(reader);
    if (which == EVENTS_EDGE)
        return 0;
    map_put(&reader->indexes, which, token_integer(&event->id, 0, NONE - 1, -1), index);
    return slice_fill(reader, table, row, event);
}

static int events_read(struct export_reader *reader)
{
    struct exported_event event;

    lexer_expect(reader->lexer, '[');
    while (lexer_item(reader->lexer)) {
        enum event_outcome outcome = event_read(reader->lexer, event_parse, &event);

        if (outcome == EVENT_READ && event_add(reader, &event))
            return -1;
        reader->anomalies->counts[ANOMALY_UNREADABLE_EVENT] += outcome == EVENT_LOST;
    }
    return 0;
}

/* Turns the id at REFERENCE into an index. True if its row is missing. */
static bool reference_loses(const struct export_reader *reader, enum event_table which,
                            uint32_t *reference)
{
    if (*reference == NONE)
        return false;
    *reference = map_get(&reader->indexes, which, *reference);
    return *reference == NONE;
}

static void references_resolve(struct export_reader *reader)
{
    struct trace *trace = reader->trace;
    int64_t *counts = reader->anomalies->counts;
    uint32_t kept = 0;

    array_each (op, &trace->ops)
        counts[ANOMALY_OP_WITHOUT_CALL] += reference_loses(reader, EVENTS_CALL, &op->call);
    array_each (call, &trace->calls)
        counts[ANOMALY_UNBOUND_WAIT] += reference_loses(reader, EVENTS_CALL, &call->record);
    array_each (edge, &trace->edges)
        if (!reference_loses(reader, EVENTS_OP, &edge->src) &&
            !reference_loses(reader, EVENTS_OP, &edge->dst))
            trace->edges.items[kept++] = *edge;
    trace->edges.count = kept;
}

static int document_read(struct export_reader *reader)
{
    struct lexer *lexer = reader->lexer;
    struct token key;

    if (!lexer_expect(lexer, '{') || !lexer_key(lexer, &key))
        return lexer_fail(lexer);
    if (head_read(reader))
        return -1;
    while (lexer_key(lexer, &key)) {
        if (!token_is(&key, "traceEvents"))
            lexer_skip(lexer);
        else if (events_read(reader))
            return -1;
    }
    lexer_finish(lexer);
    return lexer->fault && lexer->fault != FAULT_CUT ? lexer_fail(lexer) : 0;
}

struct trace *exported_read(struct lexer *lexer, struct anomaly_counts *anomalies)
{
    struct export_reader reader = {.trace = trace_new(), .lexer = lexer, .anomalies = anomalies};
    int rc = document_read(&reader);

    if (!rc) {
        references_resolve(&reader);
        events_count_repairs(lexer, anomalies, reader.trace);
        anomalies_store(anomalies, reader.trace);
    }
    map_free(&reader.indexes);
    if (!rc && !trace_finish(reader.trace, lexer->err))
        return reader.trace;
    trace_free(reader.trace);
    return NULL;
}
