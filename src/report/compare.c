/* A comparison as text. */
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "report/breakdown.h"
#include "report/findings.h"
#include "report/format/shorten.h"
#include "report/format/table.h"
#include "report/format/wording.h"

enum {
    NAME_WIDTH = 52
};

/* The ratio of the mean step to the steady one from which both are shown. */
#define OTHER_TIME_SHOWN_FROM 1.01

static const char *const spending_phrases[SPENDINGS] = {
    "inside driver calls", "between calls (in Python, the interpreter's lock)",
    "waiting for the GPU: time slicing", "waiting for the GPU: the rest"};

static struct sentence workers_describe(const struct compared_side *side)
{
    struct sentence text = {0};

    if (side->workers == 1)
        sentence_add(&text, "one worker");
    else if (side->processes == 1 || side->processes == side->workers)
        sentence_add(&text, "%u %s", side->workers, side->processes == 1 ? "threads" : "processes");
    else
        sentence_add(&text, "%u threads in %u processes", side->workers, side->processes);
    return text;
}

static void side_print(FILE *out, const char *label, const struct compared_side *side,
                       const char *path)
{
    const struct report_data *data = side->data;
    struct sentence text = {0};

    sentence_add(&text, "%s: %u step%s of %s", path, side->steps, plural(side->steps),
                 workers_describe(side).text);
    if (data->unprofiled && verbose_output)
        sentence_add(&text, ", less the profiler's %s cost (%s a step with it)",
                     data->estimated ? "estimated" : "measured",
                     mean_show(breakdown_per_step_ns(data->recorded)).text);
    entry_print(out, label, "%s", text.text);
}

static bool has_other_time(const struct compared_side *side)
{
    return side->steps > side->workers &&
           side->step_ns.value > OTHER_TIME_SHOWN_FROM * side->steady_step_ns;
}

static void verdict_print(FILE *out, const struct comparison *comparison)
{
    static const char *const verdicts[JUDGEMENTS] = {
        "no change beyond the noise", "B is faster", "B is slower, but within the threshold",
        "a regression", "cannot tell whether B has regressed"};
    const struct compared_side *a = &comparison->sides[0], *b = &comparison->sides[1];
    struct estimate ratio = comparison->ratio;

    entry_print(out, "Verdict", "%s: a step takes %s in A and %s in B",
                verdicts[comparison->judgement], mean_show(a->step_ns.value).text,
                mean_show(b->step_ns.value).text);
    entry_print(out, "",
                "B has %.3f times A's throughput (%.3f to %.3f); below %.3f is a regression",
                ratio.value, ratio.low, ratio.high, 1 - comparison->threshold);
    if (has_other_time(a) || has_other_time(b))
        entry_print(out, "", "without rare steps and pauses, a step takes %s in A and %s in B",
                    mean_show(a->steady_step_ns).text, mean_show(b->steady_step_ns).text);
    if (comparison->contended >= 0)
        entry_print(out, "", "the threads reach %.2f of the processes' throughput, so they contend",
                    comparison->contended ? ratio.value : 1 / ratio.value);
}

static void estimate_row(struct table *table, const char *name, struct estimate a,
                         struct estimate b, struct shown (*show)(double))
{
    const struct estimate sides[] = {a, b};

    table_cells(table, name);
    for (size_t i = 0; i < LENGTH(sides); i++) {
        table_cells(table, show(sides[i].value).text);
        table_cell(table, "%s to %s", isfinite(sides[i].low) ? show(sides[i].low).text : "?",
                   isfinite(sides[i].high) ? show(sides[i].high).text : "?");
    }
    if (a.value > 0)
        table_cell(table, "%+.1f%%", 100 * (b.value / a.value - 1));
    else
        table_cells(table, "");
}

static void estimates_print(FILE *out, const struct compared_side *a, const struct compared_side *b)
{
    struct table table = {.columns = "lrlrlr"};

    table_cells(&table, "", "A", "95% interval", "B", "95% interval", "change");
    estimate_row(&table, "steps/s", a->steps_per_s, b->steps_per_s, amount_show);
    estimate_row(&table, "step, mean", a->step_ns, b->step_ns, mean_show);
    if (a->steps > 1 && b->steps > 1) {
        estimate_row(&table, "step, p50", a->p50_ns, b->p50_ns, mean_show);
        estimate_row(&table, "step, p95", a->p95_ns, b->p95_ns, mean_show);
        estimate_row(&table, "step, p99", a->p99_ns, b->p99_ns, mean_show);
    }
    fputc('\n', out);
    table_print(&table, out);
}

static void workers_print(FILE *out, const struct comparison *comparison)
{
    const struct compared_side *a = &comparison->sides[0], *b = &comparison->sides[1];
    struct table table = {.columns = "lrrr"};

    table_cells(&table, "A worker's step, on the host", "A", "B", "steps/s, B less A");
    for (int part = 0; part < SPENDINGS; part++) {
        table_cell(&table, "  %s", spending_phrases[part]);
        table_cells(&table, mean_show(a->spent_ns[part]).text, mean_show(b->spent_ns[part]).text);
        table_cell(&table, "%+.1f", comparison->by_spending_per_s[part]);
    }
    if (a->workers != b->workers) {
        table_cells(&table, "  the count of workers", amount_show(a->workers).text,
                    amount_show(b->workers).text);
        table_cell(&table, "%+.1f", comparison->by_workers_per_s);
    }
    table_cells(&table, "  in all", "", "");
    table_cell(&table, "%+.1f", b->steps_per_s.value - a->steps_per_s.value);
    fputc('\n', out);
    table_print(&table, out);
}

static struct short_name cause_describe(const char *name, size_t width)
{
    struct sentence text = {0};

    for (int cause = 0; cause < CAUSES; cause++)
        if (!strcmp(name, cause_names[cause]))
            sentence_add(&text, "idle, %s", cause_phrases[cause]);
    return name_cut(text.length ? text.text : name, width);
}

static void difference_rows(struct table *table, const char *title,
                            const difference_array *differences, uint32_t rows,
                            name_shortener *describe)
{
    uint32_t count = MIN(differences->count, rows);
    const char **names = zeroed_new(count, sizeof *names);

    for (uint32_t i = 0; i < count; i++)
        names[i] = differences->items[i].name;

    struct short_name *shorts = names_shorten(names, count, NAME_WIDTH, describe);

    for (uint32_t i = 0; i < count; i++) {
        const struct difference *row = &differences->items[i];
        double change_ns = round(row->time_ns[1] - row->time_ns[0]);

        if (!change_ns)
            break;
        if (!i)
            table_cells(table, title, "A", "B", "change", "");
        table_cell(table, "  %s", shorts[i].text);
        table_cells(table, mean_show(row->time_ns[0]).text, mean_show(row->time_ns[1]).text);
        table_cell(table, "%s%s", change_ns > 0 ? "+" : "", mean_show(change_ns).text);
        if (strcmp(amount_show(row->count[0]).text, amount_show(row->count[1]).text) != 0)
            table_cell(table, "%s to %s ops", amount_show(row->count[0]).text,
                       amount_show(row->count[1]).text);
        else
            table_cells(table, "");
    }
    free(shorts);
    free(names);
}

static void only_print(FILE *out, const char *label, const tally_array *ranges, uint32_t rows)
{
    struct sentence text = {0};

    for (uint32_t i = 0; i < MIN(ranges->count, rows); i++)
        sentence_item(&text, "%s (%s op%s)", name_cut(ranges->items[i].name, NAME_WIDTH).text,
                      amount_show((double)ranges->items[i].count).text,
                      plural(ranges->items[i].count));
    if (ranges->count > rows)
        sentence_add(&text, " and %u more", ranges->count - rows);
    if (ranges->count)
        entry_print(out, label, "work was launched in range%s %s", plural(ranges->count),
                    text.text);
}

void comparison_print(FILE *out, const struct comparison *comparison, const char *const paths[2],
                      uint32_t rows)
{
    const struct compared_side *a = &comparison->sides[0], *b = &comparison->sides[1];
    struct table table = {.columns = "lrrrl"};

    verdict_print(out, comparison);
    side_print(out, "A", a, paths[0]);
    side_print(out, "B", b, paths[1]);
    only_print(out, "Only in A", &comparison->only[0], rows);
    only_print(out, "Only in B", &comparison->only[1], rows);
    estimates_print(out, a, b);
    if (comparison->several)
        workers_print(out, comparison);
    difference_rows(&table, "The GPU in a steady step, by cause", &comparison->causes, rows,
                    cause_describe);
    difference_rows(&table, "GPU and idle time, by function", &comparison->functions, rows,
                    name_cut);
    difference_rows(&table, "Ops in a steady step, by kernel", &comparison->ops, rows,
                    name_shorten);
    difference_rows(&table, "Ops in a steady step, by range", &comparison->ranges, rows, name_cut);
    if (table.cells.count)
        fputc('\n', out);
    table_print(&table, out);
}
