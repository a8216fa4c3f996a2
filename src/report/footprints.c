#include "report/footprints.h"

#include "base/json.h"
#include "base/time.h"
#include "report/format/table.h"
#include "trace/capture/capture.h"

struct footprint_totals {
    int64_t bytes[LENGTH(access_names)][2]; /* summed over the ops: conservative, then exact */
    uint32_t conservative_ops, edges;
};

static struct footprint_totals totals_count(const struct trace *trace)
{
    struct footprint_totals totals = {0};
    uint32_t counted = NONE;

    array_each (mem_access, &trace->capture->mem_accesses) {
        for (size_t i = 0; i < LENGTH(access_names); i++) {
            int64_t *sum = &totals.bytes[i][mem_access->exact];

            if (mem_access->access >> i & 1 &&
                __builtin_add_overflow(*sum, mem_access->size_bytes, sum))
                *sum = INT64_MAX;
        }
        if (!mem_access->exact && mem_access->captured_op != counted) {
            totals.conservative_ops++;
            counted = mem_access->captured_op;
        }
    }
    array_each (edge, &trace->edges)
        totals.edges += edge->kind == EDGE_DATA;
    return totals;
}

void footprints_print(FILE *out, const struct trace *trace)
{
    struct footprint_totals totals = totals_count(trace);
    struct table table = {.columns = "lrr"};

    fprintf(out, "Captured ops: %u, of which %u have a conservative range\n",
            trace->capture->captured_ops.count, totals.conservative_ops);
    fprintf(out, "Ranges: %u\nData edges: %u\n\n", trace->capture->mem_accesses.count,
            totals.edges);
    table_cells(&table, "access", "exact", "conservative");
    for (size_t i = 0; i < LENGTH(access_names); i++)
        table_cells(&table, access_names[i], size_show(totals.bytes[i][true]).text,
                    size_show(totals.bytes[i][false]).text);
    table_print(&table, out);
}

void footprints_print_json(FILE *out, const struct trace *trace, const struct warnings *warnings)
{
    struct footprint_totals totals = totals_count(trace);
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_integer(&json, "ops", trace->capture->captured_ops.count);
    json_integer(&json, "conservative_ops", totals.conservative_ops);
    json_integer(&json, "ranges", trace->capture->mem_accesses.count);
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
