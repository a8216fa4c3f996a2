#include "report/html/timeline.h"

#include <assert.h>
#include <string.h>

#include "base/embed.h"
#include "model/graph/collectives.h"
#include "report/format/shorten.h"
#include "report/html/html.h"
#include "report/html/pack.h"
#include "trace/import/ranks/collectives.h"

#define PAGE_FILE(name, file)                                                                      \
    EMBED(name, "report/html/page/" file);                                                         \
    extern const char(name)[]

PAGE_FILE(timeline_html, "timeline.html");
PAGE_FILE(timeline_css, "timeline.css");
PAGE_FILE(data_js, "data.js");
PAGE_FILE(format_js, "format.js");
PAGE_FILE(tracks_js, "tracks.js");
PAGE_FILE(rows_js, "rows.js");
PAGE_FILE(palette_js, "palette.js");
PAGE_FILE(axis_js, "axis.js");
PAGE_FILE(strips_js, "strips.js");
PAGE_FILE(pane_js, "pane.js");
PAGE_FILE(details_js, "details.js");
PAGE_FILE(search_js, "search.js");
PAGE_FILE(timeline_js, "timeline.js");
PAGE_FILE(address_js, "address.js");
PAGE_FILE(controls_js, "controls.js");
PAGE_FILE(main_js, "main.js");

/* Each uses only those before it. */
static const char *const scripts[] = {data_js,     format_js,  tracks_js,   rows_js,    palette_js,
                                      axis_js,     strips_js,  pane_js,     details_js, search_js,
                                      timeline_js, address_js, controls_js, main_js};

static const struct column reason_columns[] = {
    STORED_FIELD(op_reason, wait_ns, I64),
    STORED_FIELD(op_reason, slack_ns, I64),
    STORED_FIELD(op_reason, blocker, INDEX),
    STORED_FIELD(op_reason, cause, U8),
};

static const struct column segment_columns[] = {
    STORED_FIELD(path_segment, start_ns, I64),
    STORED_NAMED("duration_ns", path_segment, end_ns, DURATION),
    STORED_FIELD(path_segment, op, INDEX),
    STORED_FIELD(path_segment, call, INDEX),
    STORED_FIELD(path_segment, kind, U8),
};

/* How far the ops that a trace gives one collective can be trusted to be all of it. */
struct collective_match {
    bool complete, guessed;
};

static const struct column match_columns[] = {
    STORED_FIELD(collective_match, complete, U8),
    STORED_FIELD(collective_match, guessed, U8),
};

static const struct stored_table match_table = {.row_bytes = sizeof(struct collective_match),
                                                .columns = match_columns,
                                                .column_count = LENGTH(match_columns)};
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

static void matches_pack(struct pack *pack, struct json *json, const struct trace *trace)
{
    struct collective_times *times = collective_times_new(trace);
    struct collective_match *matches = zeroed_new(trace->collectives.count, sizeof *matches);

    for (uint32_t i = 0; i < trace->collectives.count; i++) {
        matches[i].complete = times[i].complete;
        matches[i].guessed = collective_is_guessed(trace, &trace->collectives.items[i]);
    }
    pack_table(pack, json, "collective_match", &match_table, matches, trace->collectives.count);
    free(matches);
    free(times);
}

static void tables_pack(struct pack *pack, struct json *json, const struct timeline_trace *shown)
{
    const struct explanation *why = shown->explanation ?: &(const struct explanation){0};
    uint32_t explained = shown->explanation ? shown->trace->ops.count : 0;

    json_open_object(json, "tables");
    for (const struct stored_table *table = stored_tables; table->name; table++) {
        struct rows rows = stored_rows(shown->trace, table);

        pack_table(pack, json, unprefixed(table->name), table, rows.items, rows.count);
    }
    pack_table(pack, json, "reason", &reason_table, why->ops, explained);
    pack_table(pack, json, "segment", &segment_table, why->path.items, why->path.count);
    matches_pack(pack, json, shown->trace);
    json_close_object(json);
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
    words_write(json, "collective_kind", collective_kind_names, COLLECTIVE_KINDS);
    json_close_object(json);

    json_open_array(json, "names");
    for (uint32_t name = 0; name < names_count(&trace->names); name++)
        json_string(json, NULL, trace_name(trace, name));
    json_close_array(json);
}

static void short_names_write(struct json *json, const struct trace *trace)
{
    uint32_t *places = indexes_new(names_count(&trace->names)); /* of each name, in op_names */
    ARRAY(const char *) op_names = {0};

    array_each (op, &trace->ops) {
        if (places[op->name] != NONE)
            continue;
        places[op->name] = op_names.count;
        array_push(&op_names, trace_name(trace, op->name));
    }

    struct short_name *shorts =
        names_shorten(op_names.items, op_names.count, SHORT_NAME_WIDTH_LIMIT, name_shorten);

    json_open_array(json, "short_names");
    for (uint32_t name = 0; name < names_count(&trace->names); name++) {
        const char *text = trace_name(trace, name);
        struct short_name shorter =
            places[name] == NONE ? name_cut(text, SHORT_NAME_WIDTH_LIMIT) : shorts[places[name]];

        json_string(json, NULL, strcmp(shorter.text, text) ? shorter.text : NULL);
    }
    json_close_array(json);
    free(shorts);
    array_free(&op_names);
    free(places);
}

/* Writes two elements: the description, and the bytes. */
static void trace_embed(FILE *out, const struct timeline_trace *shown)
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
    short_names_write(&json, shown->trace);
    tables_pack(&pack, &json, shown);
    json_close_object(&json);
    fputs("</script>\n<script type=\"application/octet-stream\">", out);
    pack_write(&pack, out);
    fputs("</script>\n", out);
    pack_free(&pack);
}

void timeline_write(FILE *out, const struct timeline_trace *traces, size_t count)
{
    assert(count > 0);
    html_begin(out, traces[0].title, timeline_css);
    fputs(timeline_html, out);
    for (size_t i = 0; i < count; i++)
        trace_embed(out, &traces[i]);
    for (size_t i = 0; i < LENGTH(scripts); i++)
        fprintf(out, "<script>\n%s</script>\n", scripts[i]);
    html_end(out);
}
