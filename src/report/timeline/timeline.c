#include "report/timeline/timeline.h"

#include <string.h>

#include "base/embed.h"
#include "report/html.h"
#include "report/shorten.h"
#include "report/timeline/pack.h"

#define PAGE_FILE(name, file)                                                                      \
    EMBED(name, "report/page/" file);                                                              \
    extern const char(name)[]

PAGE_FILE(timeline_html, "timeline.html");
PAGE_FILE(timeline_css, "timeline.css");
PAGE_FILE(data_js, "data.js");
PAGE_FILE(format_js, "format.js");
PAGE_FILE(lanes_js, "lanes.js");
PAGE_FILE(rows_js, "rows.js");
PAGE_FILE(palette_js, "palette.js");
PAGE_FILE(axis_js, "axis.js");
PAGE_FILE(strips_js, "strips.js");
PAGE_FILE(pane_js, "pane.js");
PAGE_FILE(details_js, "details.js");
PAGE_FILE(search_js, "search.js");
PAGE_FILE(timeline_js, "timeline.js");
PAGE_FILE(controls_js, "controls.js");
PAGE_FILE(main_js, "main.js");

/* Each uses only those before it. */
static const char *const scripts[] = {data_js,     format_js,   lanes_js, rows_js,    palette_js,
                                      axis_js,     strips_js,   pane_js,  details_js, search_js,
                                      timeline_js, controls_js, main_js};

static const struct column reason_columns[] = {
    {"wait_ns", offsetof(struct op_reason, wait_ns), COLUMN_I64},
    {"slack_ns", offsetof(struct op_reason, slack_ns), COLUMN_I64},
    {"blocker", offsetof(struct op_reason, blocker), COLUMN_INDEX},
    {"cause", offsetof(struct op_reason, cause), COLUMN_U8},
};

static const struct column segment_columns[] = {
    {"start_ns", offsetof(struct path_segment, start_ns), COLUMN_I64},
    {"duration_ns", offsetof(struct path_segment, end_ns), COLUMN_DURATION},
    {"op", offsetof(struct path_segment, op), COLUMN_INDEX},
    {"call", offsetof(struct path_segment, call), COLUMN_INDEX},
    {"kind", offsetof(struct path_segment, kind), COLUMN_U8},
};

static const struct stored_table reason_table = {.row_bytes = sizeof(struct op_reason),
                                                 .columns = reason_columns,
                                                 .column_count = LENGTH(reason_columns)};
static const struct stored_table segment_table = {.row_bytes = sizeof(struct path_segment),
                                                  .columns = segment_columns,
                                                  .column_count = LENGTH(segment_columns)};

static const char *unprefixed(const char *table)
{
    return table + strlen("stored_");
}

/* Returns -1 when out of memory. */
static int tables_pack(struct pack *pack, struct json *json, const struct timeline_trace *shown)
{
    const struct explanation *why = shown->explanation ?: &(const struct explanation){0};
    uint32_t explained = shown->explanation ? shown->trace->ops.count : 0;

    json_open_object(json, "tables");
    for (const struct stored_table *table = stored_tables; table->name; table++) {
        struct rows rows = stored_rows(shown->trace, table);

        if (pack_table(pack, json, unprefixed(table->name), table, rows.items, rows.count))
            return -1;
    }
    if (pack_table(pack, json, "reason", &reason_table, why->ops, explained) ||
        pack_table(pack, json, "segment", &segment_table, why->path.items, why->path.count))
        return -1;
    json_close_object(json);
    return 0;
}

static void words_write(struct json *json, const char *key, const char *const *words, int count)
{
    json_open_array(json, key);
    for (int i = 0; i < count; i++)
        json_string(json, NULL, words[i]);
    json_close_array(json);
}

static void texts_write(struct json *json, const struct trace *trace)
{
    json_open_object(json, "words");
    for (const struct stored_words *list = stored_words; list->name; list++)
        words_write(json, unprefixed(list->name), list->words, list->count);
    words_write(json, "cause", cause_names, CAUSES);
    words_write(json, "segment_kind", segment_kind_names, SEGMENT_KINDS);
    json_close_object(json);

    json_open_array(json, "names");
    for (uint32_t name = 0; name < names_count(&trace->names); name++)
        json_string(json, NULL, trace_name(trace, name));
    json_close_array(json);
}

/* Returns -1 when out of memory. */
static int short_names_write(struct json *json, const struct trace *trace)
{
    bool *of_op = zeroed_new(names_count(&trace->names), sizeof *of_op);

    if (!of_op)
        return -1;
    array_each (op, &trace->ops)
        of_op[op->name] = true;
    json_open_array(json, "short_names");
    for (uint32_t name = 0; name < names_count(&trace->names); name++) {
        name_shortener *shorten = of_op[name] ? name_shorten : name_cut;
        struct short_name shorter = shorten(trace_name(trace, name), SHORT_NAME_WIDTH_LIMIT);

        json_string(json, NULL,
                    strcmp(shorter.text, trace_name(trace, name)) ? shorter.text : NULL);
    }
    json_close_array(json);
    free(of_op);
    return 0;
}

/* Writes two elements: the description, and the bytes. Returns -1 when out of memory. */
static int trace_embed(FILE *out, const struct timeline_trace *shown)
{
    struct json json = {.out = out};
    struct pack pack = {0};

    fputs("<script class=\"trace\" type=\"application/json\">", out);
    json_open_object(&json, NULL);
    json_string(&json, "title", shown->title);
    json_integer(&json, "span_ns", shown->summary.span_ns);
    json_integer(&json, "step_ns", shown->summary.step_ns);
    json_warnings(&json, &shown->warnings);
    texts_write(&json, shown->trace);

    int rc = short_names_write(&json, shown->trace) ? -1 : tables_pack(&pack, &json, shown);

    json_close_object(&json);
    fputs("</script>\n<script type=\"application/octet-stream\">", out);
    if (!rc)
        rc = pack_write(&pack, out);
    fputs("</script>\n", out);
    pack_free(&pack);
    return rc;
}

int timeline_write(FILE *out, const struct timeline_trace *traces, size_t count, struct error *err)
{
    html_begin(out, traces[0].title, timeline_css);
    fputs(timeline_html, out);
    for (size_t i = 0; i < count; i++)
        if (trace_embed(out, &traces[i]))
            return error_memory(err);
    for (size_t i = 0; i < LENGTH(scripts); i++)
        fprintf(out, "<script>\n%s</script>\n", scripts[i]);
    html_end(out);
    return 0;
}
