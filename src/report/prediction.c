/* The answer for one setting. */
#include "report/prediction.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "model/graph/steps/steps.h"
#include "report/format/figures.h"
#include "report/format/shorten.h"
#include "report/format/table.h"
#include "report/layout.h"
#include "report/live.h"
#include "report/verification.h"

enum {
    STEP_NAME_WIDTH = 32
};

/* The runs that are shown side by side. */
struct shown_runs {
    const struct summary *summaries[3];
    uint32_t count;
};

static const char *const run_names[] = {"recorded", "baseline", "changed"};

void headline_print(const struct answer *answer, const char *changes, const char *source, FILE *out)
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
    else if (stepped && isnan(whole.value))
        fprintf(out, "A step goes from %s to %s.\n", duration_show(baseline->step_ns).text,
                duration_show(outcome->summary.step_ns).text);
    else if (stepped)
        fprintf(out, "A step goes from %s to %s. For the whole %s%s the speed-up is %s.\n",
                duration_show(baseline->step_ns).text, duration_show(outcome->summary.step_ns).text,
                source, baseline->idle_ns ? " without idle time" : "", gain_show(whole).text);
    else
        fprintf(out, "It goes from %s to %s.\n", duration_show(baseline->span_ns).text,
                duration_show(outcome->summary.span_ns).text);
}

void runs_print(const struct summary *const *runs, const char *const *names, uint32_t count,
                FILE *out)
{
    struct table table = {.columns = "lrrrrrrrl"};

    table_cells(&table, "", "steps", "steps/s", "step", "p50", "p95", "p99", "span", "");
    for (uint32_t i = 0; i < count; i++) {
        const struct summary *run = runs[i];

        table_cell(&table, "%s", names[i]);
        table_cell(&table, "%u", run->steps);
        if (run->steps)
            table_cells(&table, number_show(summary_job_steps_per_s(run)).text,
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
    table_print(&table, out);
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

/* A group goes by its first step, unless weir itself cut the steps and so has no name for them. */
static void group_name_cell(struct table *table, const struct step_group *group,
                            const struct trace *trace)
{
    const char *name = trace_name(trace, group->name);

    if (!strcmp(name, PERIOD_NAME) || !strcmp(name, WHOLE_STEP_NAME))
        table_cells(table, "  warm-up or other work");
    else
        table_cell(table, "  %s%s", name_cut(name, STEP_NAME_WIDTH).text,
                   group->steps > 1 && strcmp(name, PREFILL_NAME) != 0 ? " and others" : "");
}

/* What the steady steps leave out: unlike steps, and idle time. */
static void others_print(const struct shown_runs *runs, const struct trace *trace, FILE *out)
{
    const struct summary *baseline = runs->summaries[1];
    struct table table = {.columns = runs->count == 3 ? "lrrrrr" : "lrrrr"};
    uint32_t unlisted = baseline->other_steps;

    if (!baseline->group_count && !baseline->idle_ns)
        return;
    table_cells(&table, "Other steps", "count", "ops");
    for (uint32_t i = 0; i < runs->count; i++)
        table_cells(&table, run_names[i]);
    for (uint32_t g = 0; g < baseline->group_count; g++) {
        const struct step_group *group = &baseline->groups[g];

        group_name_cell(&table, group, trace);
        table_cell(&table, "%u", group->steps);
        table_cell(&table, "%u", group->ops);
        for (uint32_t i = 0; i < runs->count; i++)
            group_cell(&table, runs->summaries[i], group->group);
        unlisted -= group->steps;
    }
    if (baseline->idle_ns) {
        table_cells(&table, "  idle between requests, in all", "", "");
        for (uint32_t i = 0; i < runs->count; i++)
            table_cells(&table, duration_show(runs->summaries[i]->idle_ns).text);
    }
    if (unlisted) {
        table_cells(&table, "  of rarer kinds");
        table_cell(&table, "%u", unlisted);
    }
    fputc('\n', out);
    table_print(&table, out);
}

int prediction_print(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    char *changes = setting_text(prediction->settings);
    struct shown_runs runs = {
        {&answer->recorded, &answer->baseline.summary, &answer->changed.items->summary},
        *changes ? 3 : 2,
    };

    if (*changes) {
        headline_print(answer, changes, "trace", out);
        live_command_print(out, "", answer->changed.items, prediction->settings, prediction->model);
        fputc('\n', out);
    }
    free(changes);
    runs_print(runs.summaries, run_names, runs.count, out);
    others_print(&runs, prediction->model->trace, out);
    fputc('\n', out);
    if (layout_print(out, prediction->settings, prediction->model, err))
        return -1;
    verifications_print(prediction, out);
    provenance_print(out, answer, prediction->model);
    return 0;
}

int prediction_print_json(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    const struct trace *trace = prediction->model->trace;
    char *changes = setting_text(prediction->settings);
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_provenance(&json, answer, prediction->model);
    json_string(&json, "changes", changes);
    json_summary(&json, "recorded", &answer->recorded, trace);
    json_summary(&json, "baseline", &answer->baseline.summary, trace);
    json_summary(&json, "changed", &answer->changed.items->summary, trace);
    json_speedups(&json, answer->changed.items);
    json_live_command(&json, answer->changed.items, prediction->settings, prediction->model);
    json_verification(&json, "baseline_verification", prediction, 0);
    json_verification(&json, "verification", prediction, 1);
    free(changes);
    if (json_layout(&json, prediction->settings, prediction->model, err))
        return -1;
    json_warnings(&json, prediction->warnings);
    json_close_object(&json);
    return 0;
}
