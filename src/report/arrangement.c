/* Users know segments as pieces, numbered from 1. Piece 0 is the work before the step. */
#include "report/arrangement.h"

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "model/arrangement.h"
#include "report/figures.h"
#include "report/shorten.h"
#include "report/table.h"
#include "report/wording.h"

#define INDENT "  "

enum {
    SHOWN_SEGMENTS = 32,
    LEAD_SEGMENTS = 4, /* of those, before the first on a new stream */
    SHOWN_TRANSPLANTS = 4,
    RANGE_WIDTH = 24,
    OP_WIDTH = 36,
};

static uint32_t awaited_piece(const struct segment_wait *wait)
{
    return wait->segment == NONE ? 0 : wait->segment + 1;
}

/* The program's own waits stand in brackets. */
static void waits_cell(struct table *table, const struct arrangement *arrangement,
                       const struct segment *segment)
{
    char text[512] = "";
    size_t size = 0;

    for (uint32_t i = 0; i < segment->wait_count && size < sizeof text; i++) {
        const struct segment_wait *wait = &arrangement->waits.items[segment->first_wait + i];
        char piece[16] = "start";

        if (awaited_piece(wait))
            snprintf(piece, sizeof piece, "%u", awaited_piece(wait));
        size += snprintf(text + size, sizeof text - size, wait->added ? " %s" : " (%s)", piece);
    }
    table_cells(table, text + (size > 0));
}

static void segment_add(struct table *table, const struct arrangement *arrangement, uint32_t index,
                        const struct trace *trace)
{
    const struct segment *segment = &arrangement->segments.items[index];

    table_cell(table, "%u", index + 1);
    table_cell(table, "%" PRId64 "%s", segment->stream_id, segment->added_stream ? " new" : "");
    waits_cell(table, arrangement, segment);
    if (!segment->op_count) {
        table_cells(table, "", "", "", "(only waits)");
        return;
    }
    if (segment->range == NONE)
        table_cells(table, "-");
    else
        table_cell(table, "%s #%u", name_cut(trace_name(trace, segment->range), RANGE_WIDTH).text,
                   segment->instance);
    if (segment->op_count == 1)
        table_cell(table, "%u", segment->position);
    else
        table_cell(table, "%u-%u", segment->position, segment->position + segment->op_count - 1);
    table_cells(table, duration_show(segment->duration_ns).text,
                name_shorten(trace_op_name(trace, segment->op), OP_WIDTH).text);
}

static int segments_print(FILE *out, const struct arrangement *arrangement,
                          const struct trace *trace, struct error *err)
{
    struct table table = {.columns = "rlllrrl", .indent = INDENT};
    uint32_t count = arrangement->segments.count, first = 0;

    while (first < count && !arrangement->segments.items[first].added_stream)
        first++;
    first = count > SHOWN_SEGMENTS && first > LEAD_SEGMENTS
                ? MIN(first - LEAD_SEGMENTS, count - SHOWN_SEGMENTS)
                : 0;
    table_cells(&table, "piece", "stream", "waits for", "range", "ops", "time", "first op");
    for (uint32_t i = first; i < MIN(count, first + SHOWN_SEGMENTS); i++)
        segment_add(&table, arrangement, i, trace);
    if (table_print(&table, out, err))
        return -1;
    if (count > SHOWN_SEGMENTS)
        fprintf(out, INDENT "and %u more pieces, which --json lists\n", count - SHOWN_SEGMENTS);
    return 0;
}

static bool is_verified(const struct arrangement *arrangement, const struct setting *setting)
{
    return setting->vetted && !arrangement->unpaid;
}

static bool is_in_step(const struct transplant *transplant, const struct arrangement *arrangement,
                       const struct trace *trace)
{
    return trace->ops.items[transplant->op].step == arrangement->step;
}

/* Lists the step's temporaries by the name of the op that writes them. */
static int transplants_print(FILE *out, const struct arrangement *arrangement,
                             const struct trace *trace, bool verified, struct error *err)
{
    uint32_t *counts = zeroed_new(names_count(&trace->names), sizeof *counts), total = 0, rows = 0;
    struct table table = {.columns = "rl", .indent = INDENT, .failed = !counts};

    array_each (transplant, &arrangement->transplants) {
        if (counts && is_in_step(transplant, arrangement, trace)) {
            counts[trace->ops.items[transplant->op].name]++;
            total++;
        }
    }
    fputc('\n', out);
    paragraph_print(out, 0,
                    "That takes %s more memory (%s), for temporaries that would share a block or a "
                    "workspace with work on another stream:",
                    size_show(arrangement->relocated_bytes).text,
                    verified ? "verified" : "unverified");
    for (uint32_t name = 0; total && name < names_count(&trace->names); name++) {
        if (!counts[name])
            continue;

        bool rest = rows++ == SHOWN_TRANSPLANTS;

        table_cell(&table, "%u", rest ? total : counts[name]);
        table_cell(&table, "written by %s",
                   rest ? "other ops"
                        : name_shorten(trace_name(trace, name), SHORT_NAME_WIDTH).text);
        total -= rest ? total : counts[name];
    }
    free(counts);
    return table_print(&table, out, err);
}

static int found_print(FILE *out, const struct arrangement *arrangement,
                       const struct setting *setting, const struct trace *trace, struct error *err)
{
    if (arrangement->unpaid)
        paragraph_print(out, 0,
                        "This work is independent, but stays where it is: the simulator finds no "
                        "gain in spreading it. If the host sets the pace, add --graph.");
    paragraph_print(out, 0, "A step %s %u new stream%s, with %u event%s and %u wait%s:",
                    arrangement->unpaid ? "could use" : "uses", arrangement->added_streams,
                    plural(arrangement->added_streams), arrangement->added_events,
                    plural(arrangement->added_events), arrangement->added_waits,
                    plural(arrangement->added_waits));
    if (segments_print(out, arrangement, trace, err) ||
        (arrangement->transplants.count &&
         transplants_print(out, arrangement, trace, is_verified(arrangement, setting), err)))
        return -1;
    fputc('\n', out);
    return 0;
}

int arrangement_print(FILE *out, const struct setting *setting, const struct model *model,
                      struct error *err)
{
    struct arrangement arrangement = {0};
    int rc = arrangement_find(&arrangement, setting, model, err);

    if (!rc && arrangement.added_streams)
        rc = found_print(out, &arrangement, setting, model->trace, err);
    arrangement_free(&arrangement);
    return rc;
}

static void waits_write(struct json *json, const char *key, const struct arrangement *arrangement,
                        const struct segment *segment, bool added)
{
    json_open_array(json, key);
    for (uint32_t i = segment->first_wait; i < segment->first_wait + segment->wait_count; i++)
        if (arrangement->waits.items[i].added == added)
            json_integer(json, NULL, awaited_piece(&arrangement->waits.items[i]));
    json_close_array(json);
}

static void segment_write(struct json *json, const struct arrangement *arrangement,
                          const struct segment *segment, const struct trace *trace)
{
    json_break(json);
    json_open_object(json, NULL);
    json_integer(json, "piece", array_index(&arrangement->segments, segment) + 1);
    json_integer(json, "stream", segment->stream_id);
    json_boolean(json, "new_stream", segment->added_stream);
    waits_write(json, "waits_for", arrangement, segment, true);
    waits_write(json, "already_waits_for", arrangement, segment, false);
    json_integer(json, "ops", segment->op_count);
    if (segment->op_count) {
        json_string(json, "range",
                    segment->range == NONE ? NULL : trace_name(trace, segment->range));
        json_integer(json, "instance", segment->instance);
        json_integer(json, "position", segment->position);
        json_integer(json, "op", segment->op);
        json_string(json, "name", trace_op_name(trace, segment->op));
        json_integer(json, "duration_ns", segment->duration_ns);
    }
    json_close_object(json);
}

static void found_write(struct json *json, const struct arrangement *arrangement,
                        const struct setting *setting, const struct trace *trace)
{
    json_open_object(json, "layout");
    json_boolean(json, "applied", !arrangement->unpaid);
    json_integer(json, "new_streams", arrangement->added_streams);
    json_integer(json, "events", arrangement->added_events);
    json_integer(json, "waits", arrangement->added_waits);
    json_open_array(json, "pieces");
    array_each (segment, &arrangement->segments)
        segment_write(json, arrangement, segment, trace);
    json_close_array(json);
    json_integer(json, "relocated_bytes", arrangement->relocated_bytes);
    json_boolean(json, "relocations_verified", is_verified(arrangement, setting));
    json_open_array(json, "relocations");
    array_each (transplant, &arrangement->transplants) {
        if (!is_in_step(transplant, arrangement, trace))
            continue;
        json_open_object(json, NULL);
        json_integer(json, "op", transplant->op);
        json_string(json, "name", trace_op_name(trace, transplant->op));
        json_integer(json, "bytes", transplant->size_bytes);
        json_close_object(json);
    }
    json_close_array(json);
    json_string(json, "conflict", *arrangement->conflict ? arrangement->conflict : NULL);
    json_close_object(json);
}

int json_arrangement(struct json *json, const struct setting *setting, const struct model *model,
                     struct error *err)
{
    struct arrangement arrangement = {0};
    int rc = arrangement_find(&arrangement, setting, model, err);

    if (!rc && arrangement.found)
        found_write(json, &arrangement, setting, model->trace);
    arrangement_free(&arrangement);
    return rc;
}
