/* The answer for many settings. */
#include <math.h>

#include "base/text.h"
#include "report/format/csv.h"
#include "report/format/figures.h"
#include "report/format/table.h"
#include "report/layout.h"
#include "report/live.h"
#include "report/prediction.h"
#include "report/verification.h"

static double row_efficiency(const struct prediction *sweep, uint32_t row)
{
    return row ? answer_efficiency(sweep->answer, sweep->settings, row - 1) : NAN;
}

static bool all_lead(const struct answer *answer)
{
    for (uint32_t i = 0; i <= answer->changed.count; i++)
        if (!answer_leads(answer, i))
            return false;
    return true;
}

/* The columns that say something only in some sweeps. */
struct optional_columns {
    bool marks; /* on the leaders */
    bool efficiency;
    bool whole; /* the span's speed-up, where the steady steps are not all */
};

static void row_add(struct table *table, const struct prediction *sweep, uint32_t row,
                    struct optional_columns extras)
{
    const struct outcome *outcome = answer_outcome(sweep->answer, row);
    const struct summary *run = &outcome->summary;
    struct gain gain = outcome_gain(outcome);
    double efficiency = row_efficiency(sweep, row);
    char *changes = row_changes(sweep->settings, row);

    table_cell(table, "%c %s", extras.marks && answer_leads(sweep->answer, row) ? '*' : ' ',
               row ? changes : "baseline");
    free(changes);
    if (run->steps)
        table_cells(table, number_show(summary_job_steps_per_s(run)).text,
                    duration_show(run->step_p50_ns).text, duration_show(run->step_p95_ns).text,
                    duration_show(run->step_p99_ns).text);
    else
        table_cells(table, "-", "-", "-", "-");
    if (extras.efficiency && isfinite(efficiency))
        table_cell(table, "%.0f%%", 100 * efficiency);
    else if (extras.efficiency)
        table_cells(table, "");
    if (extras.whole)
        table_cells(table, outcome->summary.workers > sweep->answer->baseline.summary.workers
                               ? "-"
                               : number_show(outcome->speedup).text);
    table_cells(table, row ? gain_show(gain).text : "1.00",
                row ? verdict_show(sweep->answer, gain_verdict(gain)) : "");
}

static int conclusion_print(const struct prediction *sweep, FILE *out, struct error *err)
{
    const struct answer *answer = sweep->answer;
    uint32_t best = answer_best(answer);
    const char *margin = answer->kernels ? "noise" : "bounds";

    if (best == 0) {
        fputs("Best: the baseline. Every setting is slower.\n", out);
    } else if (best != NONE) {
        char *changes = row_changes(sweep->settings, best);

        fputs("Best: ", out);
        text_print(out, changes);
        fputs(row_failed_verification(answer, best) ? ", but it FAILED verification\n"
              : row_is_unverified(answer, best)     ? ", but it is not verified\n"
                                                    : "\n",
              out);
        free(changes);
        return layout_print(out, &sweep->settings[best - 1], sweep->model, err);
    } else if (answer_leads(answer, 0)) {
        fputs("No setting is clearly faster than the baseline.\n", out);
    } else {
        fprintf(out, "No single best: the differences between those marked * are inside the %s.\n",
                margin);
    }
    return 0;
}

/* Of the settings that may be the best, the first whose gain is in doubt and can be measured live.
 */
static void doubt_print(const struct prediction *sweep, FILE *out)
{
    for (uint32_t row = 1; row <= sweep->answer->changed.count; row++)
        if (answer_leads(sweep->answer, row) &&
            live_command_print(out, "", answer_outcome(sweep->answer, row),
                               &sweep->settings[row - 1], sweep->model))
            return;
}

int sweep_print(const struct prediction *sweep, FILE *out, struct error *err)
{
    const struct summary *baseline = &sweep->answer->baseline.summary;
    static const char *const columns[] = {"lrrrrll", "lrrrrrll", "lrrrrrrll"};
    struct optional_columns extras = {!all_lead(sweep->answer), isfinite(row_efficiency(sweep, 1)),
                                      baseline->steps && baseline->other_steps};
    struct table table = {.columns = columns[extras.efficiency + extras.whole]};

    table_cells(&table, "", "steps/s", "p50", "p95", "p99");
    if (extras.efficiency)
        table_cells(&table, "efficiency");
    if (extras.whole)
        table_cells(&table, "whole trace");
    table_cells(&table, "speed-up", "");
    for (uint32_t row = 0; row <= sweep->answer->changed.count; row++)
        row_add(&table, sweep, row, extras);
    table_print(&table, out);
    fputc('\n', out);
    verifications_print(sweep, out);
    if (conclusion_print(sweep, out, err))
        return -1;
    doubt_print(sweep, out);
    if (extras.whole)
        fprintf(out,
                "But for the whole trace's speed-up, the figures are those of the %u steady steps "
                "of %u.\n",
                baseline->steps, baseline->steps + baseline->other_steps);
    provenance_print(out, sweep->answer, sweep->model);
    return 0;
}

static int row_write_json(struct json *json, const char *key, const struct prediction *sweep,
                          uint32_t row, struct error *err)
{
    const struct outcome *outcome = answer_outcome(sweep->answer, row);
    char *changes = row_changes(sweep->settings, row);

    json_open_object(json, key);
    json_string(json, "changes", changes);
    json_summary(json, "changed", &outcome->summary, sweep->model->trace);
    json_speedups(json, outcome);
    json_live_command(json, outcome, row ? &sweep->settings[row - 1] : &(struct setting){0},
                      sweep->model);
    json_real(json, "efficiency", row_efficiency(sweep, row));
    json_boolean(json, "leads", answer_leads(sweep->answer, row));
    json_verification(json, "verification", sweep, row);
    free(changes);
    if (row && json_layout(json, &sweep->settings[row - 1], sweep->model, err))
        return -1;
    json_close_object(json);
    return 0;
}

int sweep_print_json(const struct prediction *sweep, FILE *out, struct error *err)
{
    const struct answer *answer = sweep->answer;
    uint32_t best = answer_best(answer);
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_provenance(&json, answer, sweep->model);
    json_summary(&json, "recorded", &answer->recorded, sweep->model->trace);
    json_summary(&json, "baseline", &answer->baseline.summary, sweep->model->trace);
    json_open_array(&json, "settings");
    for (uint32_t row = 0; row <= answer->changed.count; row++)
        if (row_write_json(&json, NULL, sweep, row, err))
            return -1;
    json_close_array(&json);
    if (best == NONE)
        json_string(&json, "best", NULL);
    else if (row_write_json(&json, "best", sweep, best, err))
        return -1;
    json_warnings(&json, sweep->warnings);
    json_close_object(&json);
    return 0;
}

static void row_write_csv(struct csv *csv, const struct prediction *sweep, uint32_t row)
{
    const struct outcome *outcome = answer_outcome(sweep->answer, row);
    const struct summary *run = &outcome->summary;
    const int64_t times[] = {run->span_ns, run->step_ns, run->step_p50_ns, run->step_p95_ns,
                             run->step_p99_ns};
    const double ratios[] = {run->steps_per_s,           outcome->speedup,
                             outcome->speedup_low,       outcome->speedup_high,
                             outcome->step_speedup,      outcome->step_speedup_low,
                             outcome->step_speedup_high, row_efficiency(sweep, row)};

    csv_text(csv, sweep->answer->engine);
    for (size_t i = 0; i < LENGTH(times); i++)
        csv_integer(csv, times[i]);
    for (size_t i = 0; i < LENGTH(ratios); i++)
        csv_real(csv, ratios[i]);
    csv_text(csv, verdict_names[gain_verdict(outcome_gain(outcome))]);
    csv_integer(csv, answer_leads(sweep->answer, row));
    if (sweep->answer->verifications.count)
        csv_integer(csv, !row_is_unverified(sweep->answer, row));
}

int sweep_print_csv(const struct prediction *sweep, FILE *out, struct error *err)
{
    struct csv csv = {.out = out};

    (void)err;
    fputs("changes,engine,span_ns,step_ns,step_p50_ns,step_p95_ns,step_p99_ns,steps_per_s,speedup,"
          "speedup_low,speedup_high,step_speedup,step_speedup_low,step_speedup_high,efficiency,"
          "verdict,leads",
          out);
    fputs(sweep->answer->verifications.count ? ",verified\n" : "\n", out);
    for (uint32_t row = 0; row <= sweep->answer->changed.count; row++) {
        char *changes = row_changes(sweep->settings, row);

        csv_text(&csv, row ? changes : "baseline");
        free(changes);
        row_write_csv(&csv, sweep, row);
        csv_end_row(&csv);
    }
    return 0;
}
