/* Pieces are numbered from 1. Piece 0 is the work before the step. */
#include "report/layout.h"

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "model/whatif/spread/layout.h"
#include "report/format/figures.h"
#include "report/format/shorten.h"
#include "report/format/site.h"
#include "report/format/table.h"
#include "report/format/wording.h"
#include "report/layout_lines.h"

#define INDENT "  "

enum {
    SHOWN_PIECES = 32,
    LEAD_PIECES = 4, /* of those, before the first on a new stream */
    SHOWN_WRITERS = 4,
    RANGE_WIDTH = 24,
    OP_WIDTH = 36,
};

static uint32_t awaited_piece(const struct layout_wait *wait)
{
    return wait->piece == NONE ? 0 : wait->piece + 1;
}

/* The program's own waits stand in brackets. */
static void waits_cell(struct table *table, const struct stream_layout *layout,
                       const struct layout_piece *piece)
{
    char text[512] = "";
    size_t size = 0;

    for (uint32_t i = 0; i < piece->wait_count && size < sizeof text; i++) {
        const struct layout_wait *wait = &layout->waits.items[piece->first_wait + i];
        char name[16] = "start";

        if (awaited_piece(wait))
            snprintf(name, sizeof name, "%u", awaited_piece(wait));
        size += snprintf(text + size, sizeof text - size, wait->added ? " %s" : " (%s)", name);
    }
    table_cells(table, text + (size > 0));
}

static void piece_add(struct table *table, const struct stream_layout *layout, uint32_t index,
                      const struct trace *trace)
{
    const struct layout_piece *piece = &layout->pieces.items[index];

    table_cell(table, "%u", index + 1);
    table_cell(table, "%" PRId64 "%s", piece->stream_id, piece->added_stream ? " new" : "");
    waits_cell(table, layout, piece);
    if (!piece->op_count) {
        table_cells(table, "", "", "", "(only waits)");
        return;
    }
    if (piece->range == NONE)
        table_cells(table, "-");
    else
        table_cell(table, "%s #%u", name_cut(trace_name(trace, piece->range), RANGE_WIDTH).text,
                   piece->instance);
    if (piece->op_count == 1)
        table_cell(table, "%u", piece->position);
    else
        table_cell(table, "%u-%u", piece->position, piece->position + piece->op_count - 1);
    table_cells(table, duration_show(piece->duration_ns).text,
                name_shorten(trace_op_name(trace, piece->op), OP_WIDTH).text);
}

static void pieces_print(FILE *out, const struct stream_layout *layout, const struct trace *trace)
{
    struct table table = {.columns = "rlllrrl", .indent = INDENT};
    uint32_t count = layout->pieces.count, first = 0;

    while (first < count && !layout->pieces.items[first].added_stream)
        first++;
    first = count > SHOWN_PIECES && first > LEAD_PIECES
                ? MIN(first - LEAD_PIECES, count - SHOWN_PIECES)
                : 0;
    table_cells(&table, "piece", "stream", "waits for", "range", "ops", "time", "first op");
    for (uint32_t i = first; i < MIN(count, first + SHOWN_PIECES); i++)
        piece_add(&table, layout, i, trace);
    table_print(&table, out);
    if (count > SHOWN_PIECES)
        fprintf(out, INDENT "and %u more pieces, which --json lists\n", count - SHOWN_PIECES);
}

static bool is_verified(const struct stream_layout *layout, const struct setting *setting)
{
    return setting->vetted && !layout->unapplied;
}

static bool is_in_step(const struct relocated_value *value, const struct stream_layout *layout,
                       const struct trace *trace)
{
    return trace->ops.items[value->op].step == layout->step;
}

/* Lists the step's temporaries by the name of the op that writes them. */
static void relocations_print(FILE *out, const struct stream_layout *layout,
                              const struct trace *trace, bool verified)
{
    uint32_t *counts = zeroed_new(names_count(&trace->names), sizeof *counts), total = 0, rows = 0;
    struct table table = {.columns = "rl", .indent = INDENT};

    array_each (value, &layout->relocated) {
        if (is_in_step(value, layout, trace)) {
            counts[trace->ops.items[value->op].name]++;
            total++;
        }
    }
    fputc('\n', out);
    paragraph_print(out, 0,
                    "That takes %s more memory (%s), for temporaries that would share a block or a "
                    "workspace with work on another stream:",
                    size_show(layout->relocated_bytes).text, verified ? "verified" : "unverified");
    for (uint32_t name = 0; total && name < names_count(&trace->names); name++) {
        if (!counts[name])
            continue;

        bool rest = rows++ == SHOWN_WRITERS;

        table_cell(&table, "%u", rest ? total : counts[name]);
        table_cell(&table, "written by %s",
                   rest ? "other ops"
                        : name_shorten(trace_name(trace, name), SHORT_NAME_WIDTH).text);
        total -= rest ? total : counts[name];
    }
    free(counts);
    table_print(&table, out);
}

static void found_print(FILE *out, const struct stream_layout *layout,
                        const struct setting *setting, const struct trace *trace)
{
    if (layout->unapplied)
        paragraph_print(out, 0,
                        "This work is independent, but stays where it is: the simulator finds no "
                        "gain in spreading it. If the host sets the pace, add --graph.");
    paragraph_print(out, 0, "A step %s %u new stream%s, with %u event%s and %u wait%s:",
                    layout->unapplied ? "could use" : "uses", layout->added_streams,
                    plural(layout->added_streams), layout->added_events,
                    plural(layout->added_events), layout->added_waits, plural(layout->added_waits));
    if (layout_lines_print(out, layout, trace) && layout->pieces.count > SHOWN_PIECES &&
        !verbose_output)
        fprintf(out, INDENT "--json lists all %u pieces, with their streams and waits\n",
                layout->pieces.count);
    else
        pieces_print(out, layout, trace);
    if (layout->relocated.count)
        relocations_print(out, layout, trace, is_verified(layout, setting));
    fputc('\n', out);
}

int layout_print(FILE *out, const struct setting *setting, const struct model *model,
                 struct error *err)
{
    struct stream_layout layout = {0};
    int rc = layout_find(&layout, setting, model, err);

    if (!rc && layout.added_streams)
        found_print(out, &layout, setting, model->trace);
    layout_free(&layout);
    return rc;
}

static void waits_write(struct json *json, const char *key, const struct stream_layout *layout,
                        const struct layout_piece *piece, bool added)
{
    json_open_array(json, key);
    for (uint32_t i = piece->first_wait; i < piece->first_wait + piece->wait_count; i++)
        if (layout->waits.items[i].added == added)
            json_integer(json, NULL, awaited_piece(&layout->waits.items[i]));
    json_close_array(json);
}

static void piece_write(struct json *json, const struct stream_layout *layout,
                        const struct layout_piece *piece, const struct trace *trace)
{
    json_break(json);
    json_open_object(json, NULL);
    json_integer(json, "piece", array_index(&layout->pieces, piece) + 1);
    json_integer(json, "stream", piece->stream_id);
    json_boolean(json, "new_stream", piece->added_stream);
    waits_write(json, "waits_for", layout, piece, true);
    waits_write(json, "already_waits_for", layout, piece, false);
    json_integer(json, "ops", piece->op_count);
    if (piece->op_count) {
        json_string(json, "range", piece->range == NONE ? NULL : trace_name(trace, piece->range));
        json_integer(json, "instance", piece->instance);
        json_integer(json, "position", piece->position);
        json_integer(json, "op", piece->op);
        json_string(json, "name", trace_op_name(trace, piece->op));
        json_integer(json, "duration_ns", piece->duration_ns);
        json_site(json, trace, (struct site){piece_frame(trace, piece), NONE, NONE});
    }
    json_close_object(json);
}

static void found_write(struct json *json, const struct stream_layout *layout,
                        const struct setting *setting, const struct trace *trace)
{
    json_open_object(json, "layout");
    json_boolean(json, "applied", !layout->unapplied);
    json_integer(json, "new_streams", layout->added_streams);
    json_integer(json, "events", layout->added_events);
    json_integer(json, "waits", layout->added_waits);
    json_open_array(json, "pieces");
    array_each (piece, &layout->pieces)
        piece_write(json, layout, piece, trace);
    json_close_array(json);
    json_integer(json, "relocated_bytes", layout->relocated_bytes);
    json_boolean(json, "relocations_verified", is_verified(layout, setting));
    json_open_array(json, "relocations");
    array_each (value, &layout->relocated) {
        if (!is_in_step(value, layout, trace))
            continue;
        json_open_object(json, NULL);
        json_integer(json, "op", value->op);
        json_string(json, "name", trace_op_name(trace, value->op));
        json_integer(json, "bytes", value->size_bytes);
        json_close_object(json);
    }
    json_close_array(json);
    json_string(json, "conflict", *layout->conflict ? layout->conflict : NULL);
    json_close_object(json);
}

int json_layout(struct json *json, const struct setting *setting, const struct model *model,
                struct error *err)
{
    struct stream_layout layout = {0};
    int rc = layout_find(&layout, setting, model, err);

    if (!rc && layout.found)
        found_write(json, &layout, setting, model->trace);
    layout_free(&layout);
    return rc;
}
