/* The answer for one setting. */
#include "report/prediction.h"

#include "base/text.h"
#include "report/arrangement.h"
#include "report/figures.h"
#include "report/shorten.h"
#include "report/table.h"
#include "report/verification.h"

enum {
    STEP_NAME_WIDTH = 32
};

/* The runs that are shown side by side. */
struct runs {
    const struct summary *summaries[3];
    uint32_t count;
};

static const char *const run_names[] = {"recorded", "baseline", "changed"};

static void headline_print(const struct answer *answer, const char *changes, FILE *out)
{
    const struct outcome *outcome = answer->changed.items;
    const struct summary *baseline = &answer->baseline.summary;
    struct gain gain = outcome_gain(outcome);
    struct gain whole = {outcome->speedup, outcome->speedup_low, outcome->speedup_high};
    bool more_work = outcome->summary.workers > baseline->workers;
    bool stepped = baseline->steps && baseline->step_ns < baseline->span_ns;

    text_print(out, changes);
    fprintf(out, "\n%s: speed-up %s, %s.\n", stepped ? "Steady steps" : "Whole trace",
            gain_show(gain).text, verdict_show(answer, gain_verdict(gain)));
    if (more_work)
        fprintf(out, "That is in steps a second, of the %u workers together.\n",
                outcome->summary.workers);
    else if (stepped)
        fprintf(out, "Whole trace%s: %s.\n", baseline->idle_ns ? ", without idle time" : "",
                gain_show(whole).text);
    fputc('\n', out);
}

static int runs_print(const struct runs *runs, FILE *out, struct error *err)
{
    struct table table = {.columns = "lrrrrrrrl"};

    table_cells(&table, "", "steps", "steps/s", "step", "p50", "p95", "p99", "span", "");
    for (uint32_t i = 0; i < runs->count; i++) {
        const struct summary *run = runs->summaries[i];

        table_cell(&table, "%s", run_names[i]);
        table_cell(&table, "%u", run->steps);
        if (run->steps)
            table_cells(&table, number_show(run->steps_per_s).text,
                        duration_show(run->step_ns).text, duration_show(run->step_p50_ns).text,
                        duration_show(run->step_p95_ns).text, duration_show(run->step_p99_ns).text);
        else
            table_cells(&table, "-", "-", "-", "-", "-");
        table_cells(&table, duration_show(run->span_ns).text);
        if (run->span_high_ns > TRACE_TIME_LIMIT_NS || run->span_low_ns == run->span_high_ns)
            table_cells(&table, "");
        else
            table_cell(&table, "(%s to %s)", duration_show(run->span_low_ns).text,
                       duration_show(run->span_high_ns).text);
    }
    return table_print(&table, out, err);
}

static void group_cell(struct table *table, const struct summary *run, uint32_t group)
{
    for (uint32_t i = 0; i < run->group_count; i++) {
        if (run->groups[i].group == group) {
            table_cells(table, duration_show(run->groups[i].step_ns).text);
            return;
        }
    }
    table_cells(table, "-");
}

/* What the steady steps leave out: unlike steps, and idle time. */
static int others_print(const struct runs *runs, const struct trace *trace, FILE *out,
                        struct error *err)
{
    const struct summary *baseline = runs->summaries[1];
    struct table table = {.columns = runs->count == 3 ? "lrrrrr" : "lrrrr"};
    uint32_t unlisted = baseline->other_steps;

    if (!baseline->group_count && !baseline->idle_ns)
        return 0;
    table_cells(&table, "not steady", "steps", "ops");
    for (uint32_t i = 0; i < runs->count; i++)
        table_cells(&table, run_names[i]);
    for (uint32_t g = 0; g < baseline->group_count; g++) {
        const struct step_group *group = &baseline->groups[g];

        table_cell(&table, "like %s",
                   name_cut(trace_name(trace, group->name), STEP_NAME_WIDTH).text);
        table_cell(&table, "%u", group->steps);
        table_cell(&table, "%u", group->ops);
        for (uint32_t i = 0; i < runs->count; i++)
            group_cell(&table, runs->summaries[i], group->group);
        unlisted -= group->steps;
    }
    if (baseline->idle_ns) {
        table_cells(&table, "idle between requests, in all", "", "");
        for (uint32_t i = 0; i < runs->count; i++)
            table_cells(&table, duration_show(runs->summaries[i]->idle_ns).text);
    }
    if (unlisted) {
        table_cells(&table, "of rarer kinds");
        table_cell(&table, "%u", unlisted);
    }
    fputc('\n', out);
    return table_print(&table, out, err);
}

int prediction_print(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    char *changes = setting_text(prediction->settings);

    if (!changes)
        return error_memory(err);

    struct runs runs = {
        {&answer->recorded, &answer->baseline.summary, &answer->changed.items->summary},
        *changes ? 3 : 2,
    };

    if (*changes)
        headline_print(answer, changes, out);
    free(changes);
    if (runs_print(&runs, out, err) || others_print(&runs, prediction->model->trace, out, err))
        return -1;
    fputc('\n', out);
    if (arrangement_print(out, prediction->settings, prediction->model, err) ||
        verifications_print(prediction, out, err))
        return -1;
    provenance_print(out, answer, prediction->model);
    return 0;
}

int prediction_print_json(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    const struct trace *trace = prediction->model->trace;
    char *changes = setting_text(prediction->settings);
    struct json json = {.out = out};

    if (!changes)
        return error_memory(err);
    json_open_object(&json, NULL);
    json_provenance(&json, answer, prediction->model);
    json_string(&json, "changes", changes);
    json_summary(&json, "recorded", &answer->recorded, trace);
    json_summary(&json, "baseline", &answer->baseline.summary, trace);
    json_summary(&json, "changed", &answer->changed.items->summary, trace);
    json_speedups(&json, answer->changed.items);
    json_verification(&json, "baseline_verification", prediction, 0);
    json_verification(&json, "verification", prediction, 1);
    free(changes);
    if (json_arrangement(&json, prediction->settings, prediction->model, err))
        return -1;
    json_warnings(&json, prediction->warnings);
    json_close_object(&json);
    return 0;
}
