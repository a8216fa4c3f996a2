#include "report/sites.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "report/findings.h"
#include "report/format/site.h"
#include "report/format/table.h"

static bool is_notable(const struct breakdown *breakdown, const struct site_total *total)
{
    double workers = MAX(breakdown->scope.workers, 1);

    return (double)cost_in_step_ns(&total->cost) >=
           NOTABLE_SHARE * workers * (double)timeset_length(&breakdown->scope.time);
}

static void row_add(struct table *table, const struct breakdown *breakdown, const char *indent,
                    const char *label, const struct site_cost *cost)
{
    double steps = breakdown->scope.turns * MAX(breakdown->scope.workers, 1);

    table_cell(table, "%s%s", indent, label);
    table_cells(table, cost->count ? amount_show((double)cost->count / steps).text : "-",
                mean_show((double)cost->gpu_ns / steps).text,
                mean_show((double)cost->host_ns / steps).text,
                mean_show((double)cost->idle_ns / steps).text);
}

/* Each line gets the library's heaviest line below it. The others, ROWS in all, go to whichever
 * lines have the heaviest: under a trainer, one line of the user's is the whole step. */
static void library_rows_add(struct table *table, const struct breakdown *breakdown, uint32_t frame,
                             uint32_t rows)
{
    bool first = true;

    array_each (total, &breakdown->library_lines.rows) {
        if (!is_notable(breakdown, total))
            break;
        if (total->site.frame != frame)
            continue;
        if (first || array_index(&breakdown->library_lines.rows, total) < rows)
            row_add(table, breakdown, "    ",
                    frame_show(breakdown->trace, total->site.library).text, &total->cost);
        first = false;
    }
}

/* In a C program only the blocking calls may have lines, and those are listed with them. */
static bool lines_tell(const struct breakdown *breakdown)
{
    double known = 0, all = 0;

    array_each (total, &breakdown->lines.rows) {
        known += total->site.frame == NONE ? 0 : (double)total->cost.count;
        all += (double)total->cost.count;
    }
    return known > all / 10;
}

static void heading_add(struct table *table, const struct breakdown *breakdown, const char *by)
{
    table_cell(table, "%s, by %s", breakdown->steps.count ? "A step" : "In all", by);
    table_cells(table, "ops", "GPU", "host", "GPU idle");
}

void sites_print(FILE *out, const struct breakdown *breakdown, uint32_t rows)
{
    const struct trace *trace = breakdown->trace;
    const struct site_total *lines = breakdown->lines.rows.items;
    const struct site_total *operators = breakdown->operators.rows.items;
    uint32_t line_count = lines_tell(breakdown) ? MIN(breakdown->lines.rows.count, rows + 1) : 0;
    struct table table = {.columns = "lrrrr"};

    for (uint32_t i = 0; i < line_count && is_notable(breakdown, &lines[i]); i++) {
        uint32_t frame = lines[i].site.frame;

        if (!i)
            heading_add(&table, breakdown, "source line");
        row_add(&table, breakdown, "  ",
                frame == NONE ? "(no line)" : frame_show(trace, frame).text, &lines[i].cost);
        library_rows_add(&table, breakdown, frame, rows + 1);
    }
    for (uint32_t i = 0;
         i < MIN(breakdown->operators.rows.count, rows) && is_notable(breakdown, &operators[i]);
         i++) {
        if (!i)
            heading_add(&table, breakdown, "operator");
        row_add(&table, breakdown, "  ", frame_show(trace, operators[i].site.operation).text,
                &operators[i].cost);
    }
    if (table.cells.count)
        fputc('\n', out);
    table_print(&table, out);
}

/* Not wrapped, so that an editor can follow FILE:LINE. */
void sites_of_name_print(FILE *out, const struct breakdown *breakdown,
                         const struct site_table *sites, const char *name, uint32_t rows)
{
    const struct trace *trace = breakdown->trace;
    uint32_t wanted = names_find(&trace->names, name), count = 0, shown = 0;

    array_each (total, &sites->rows)
        count += total->name == wanted && total->cost.count;
    array_each (total, &sites->rows) {
        const struct site_cost *cost = &total->cost;
        struct sentence text = total->name == wanted && cost->count && shown < rows
                                   ? site_show(trace, total->site)
                                   : (struct sentence){0};

        if (!text.length)
            continue;
        shown++;
        if (count > 1)
            sentence_add(&text, ": %s, %s each", frequency_show(breakdown, cost->count).text,
                         duration_show(cost_in_all_ns(cost) / cost->count).text);
        if (shown == rows && count > rows)
            sentence_add(&text, "; and %u more", count - rows);
        fprintf(out, "%*s", ENTRY_INDENT + 2, "");
        text_print(out, text.text);
        fputc('\n', out);
    }
}

static void totals_write(struct json *json, const char *key, const struct trace *trace,
                         const struct site_table *table)
{
    json_open_array(json, key);
    array_each (total, &table->rows) {
        const struct site_cost *cost = &total->cost;

        json_open_object(json, NULL);
        json_site(json, trace, total->site);
        if (total->name == NONE) {
            json_integer(json, "ops", cost->count);
            json_integer(json, "gpu_ns", cost->gpu_ns);
            json_integer(json, "host_ns", cost->host_ns);
            json_integer(json, "wait_ns", cost->wait_ns);
        } else {
            json_string(json, "name", trace_name(trace, total->name));
            json_integer(json, "count", cost->count);
            json_integer(json, "time_ns", cost_in_all_ns(cost));
            json_integer(json, "bytes", cost->bytes);
        }
        json_integer(json, "gpu_idle_ns", cost->idle_ns);
        json_close_object(json);
    }
    json_close_array(json);
}

void sites_write(struct json *json, const struct breakdown *breakdown)
{
    totals_write(json, "sites", breakdown->trace, &breakdown->lines);
    totals_write(json, "library_sites", breakdown->trace, &breakdown->library_lines);
    totals_write(json, "operators", breakdown->trace, &breakdown->operators);
    totals_write(json, "blocking_sites", breakdown->trace, &breakdown->blocking_sites);
    totals_write(json, "pageable_sites", breakdown->trace, &breakdown->pageable_sites);
}
