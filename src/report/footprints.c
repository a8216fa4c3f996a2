#include "report/footprints.h"

#include "base/json.h"
#include "base/time.h"
#include "report/table.h"
#include "trace/capture/capture.h"

struct totals {
    int64_t bytes[LENGTH(access_names)][2]; /* summed over the ops: conservative, then exact */
    uint32_t conservative_ops, edges;
};

static struct totals totals_count(const struct trace *trace)
{
    struct totals totals = {0};
    uint32_t counted = NONE;

    array_each (touch, &trace->capture->touches) {
        for (size_t i = 0; i < LENGTH(access_names); i++) {
            int64_t *sum = &totals.bytes[i][touch->exact];

            if (touch->access >> i & 1 && __builtin_add_overflow(*sum, touch->size_bytes, sum))
                *sum = INT64_MAX;
        }
        if (!touch->exact && touch->deed != counted) {
            totals.conservative_ops++;
            counted = touch->deed;
        }
    }
    array_each (edge, &trace->edges)
        totals.edges += edge->kind == EDGE_DATA;
    return totals;
}

int footprints_print(FILE *out, const struct trace *trace, struct error *err)
{
    struct totals totals = totals_count(trace);
    struct table table = {.columns = "lrr"};

    fprintf(out, "Captured ops: %u, of which %u have a conservative range\n",
            trace->capture->deeds.count, totals.conservative_ops);
    fprintf(out, "Ranges: %u\nData edges: %u\n\n", trace->capture->touches.count, totals.edges);
    table_cells(&table, "access", "exact", "conservative");
    for (size_t i = 0; i < LENGTH(access_names); i++)
        table_cells(&table, access_names[i], size_show(totals.bytes[i][true]).text,
                    size_show(totals.bytes[i][false]).text);
    return table_print(&table, out, err);
}

void footprints_print_json(FILE *out, const struct trace *trace, const struct warnings *warnings)
{
    struct totals totals = totals_count(trace);
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_integer(&json, "ops", trace->capture->deeds.count);
    json_integer(&json, "conservative_ops", totals.conservative_ops);
    json_integer(&json, "ranges", trace->capture->touches.count);
    json_integer(&json, "data_edges", totals.edges);
    for (size_t i = 0; i < LENGTH(access_names); i++) {
        json_open_object(&json, access_names[i]);
        json_integer(&json, "exact_bytes", totals.bytes[i][true]);
        json_integer(&json, "conservative_bytes", totals.bytes[i][false]);
        json_close_object(&json);
    }
    json_warnings(&json, warnings);
    json_close_object(&json);
}
