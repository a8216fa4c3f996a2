#include "report/advice.h"

#include "base/text.h"
#include "report/figures.h"
#include "report/remedy.h"
#include "report/table.h"
#include "report/wording.h"

#define INDENT "   "
#define INDENT_WIDTH ((int)sizeof INDENT - 1)

/* The command that predicts IDEA alone, for the caller to free. NULL when out of memory. */
static char *command_new(const struct advice_report *report, const struct idea *idea)
{
    char *changes = setting_text(&idea->setting), *command = NULL;

    if (changes && asprintf(&command, "weir simulate %s %s", report->arguments, changes) < 0)
        command = NULL;
    free(changes);
    return command;
}

static bool steps_repeat(const struct summary *run)
{
    return run->steps > run->workers;
}

/* A step's time, or without steps the span. */
static struct shown pace_show(const struct summary *run)
{
    return duration_show(run->steps ? run->step_ns : run->span_ns);
}

/* What a speed-up leads to. That of several workers is in their throughput while all are active,
 * which their mean step need not mirror. */
static struct sentence result_show(const struct summary *run)
{
    struct sentence text = {0};

    if (steps_repeat(run) && run->workers > 1)
        sentence_add(&text, "%s steps a second", number_show(run->steps_per_s).text);
    else
        sentence_add(&text, "%s%s", pace_show(run).text, steps_repeat(run) ? " a step" : "");
    return text;
}

static void baseline_print(const struct summary *baseline, FILE *out)
{
    struct sentence workers = {0};

    if (baseline->workers > 1)
        sentence_add(&workers, " from %u workers", baseline->workers);
    if (steps_repeat(baseline))
        fprintf(out, "Unchanged, a step takes %s (%s steps a second%s, over %u steady steps).\n\n",
                duration_show(baseline->step_ns).text, number_show(baseline->steps_per_s).text,
                workers.text, baseline->steps);
    else
        fprintf(out, "Unchanged, the work takes %s (it has no repeating step).\n\n",
                pace_show(baseline).text);
}

static void replayed_print(const struct answer *replayed, FILE *out)
{
    struct gain gain = outcome_gain(replayed->changed.items);
    enum verdict verdict = gain_verdict(gain);

    paragraph_print(out, INDENT_WIDTH, "%s by replay: speed-up %s, %s.",
                    verdict == VERDICT_FASTER ? "Confirmed" : "NOT confirmed", gain_show(gain).text,
                    verdict_show(replayed, verdict));
}

static int idea_print(const struct advice_report *report, uint32_t index, FILE *out,
                      struct error *err)
{
    const struct idea *idea = &report->advice->ideas.items[index];
    struct remedy remedy = remedy_of(idea, report->model->trace);
    char *command = command_new(report, idea);

    if (!command)
        return error_memory(err);
    fprintf(out, "%u. ", index + 1);
    text_print(out, remedy.title);
    fprintf(out, "\n" INDENT "Speed-up %s, to %s.\n", gain_show(outcome_gain(&idea->outcome)).text,
            result_show(&idea->outcome.summary).text);
    if (idea->outcome.summary.other_steps)
        fprintf(out, INDENT "Over the whole trace, with its unlike steps: %s.\n",
                number_show(idea->outcome.speedup).text);
    if (!index && report->replayed)
        replayed_print(report->replayed, out);
    paragraph_print(out, INDENT_WIDTH, "%s", remedy.how);
    if (remedy.risk)
        paragraph_print(out, INDENT_WIDTH, "%s", remedy.risk);
    array_each (note, &idea->notes.texts)
        paragraph_print(out, INDENT_WIDTH, "Note: %s.", *note);
    fputs(INDENT "$ ", out);
    text_print(out, command);
    fputs("\n\n", out);
    free(command);
    return 0;
}

static int others_print(const struct advice_report *report, FILE *out, struct error *err)
{
    const struct advice *advice = report->advice;
    struct table table = {.columns = "ll", .indent = INDENT};
    uint32_t i = advice->advised;

    for (; i < advice->ideas.count && advice->ideas.items[i].state != IDEA_REFUSED; i++) {
        const struct idea *idea = &advice->ideas.items[i];
        struct gain gain = outcome_gain(&idea->outcome);

        table_cells(&table,
                    (idea->state == IDEA_BOUNDED ? gain_show(gain) : number_show(gain.value)).text,
                    remedy_of(idea, report->model->trace).title);
    }
    if (i > advice->advised)
        fputs("Tried, with no clear gain:\n", out);
    if (table_print(&table, out, err))
        return -1;
    if (i < advice->ideas.count)
        fputs("Could not be tried:\n", out);
    for (; i < advice->ideas.count; i++)
        array_each (note, &advice->ideas.items[i].notes.texts)
            paragraph_print(out, INDENT_WIDTH, "%s: %s.",
                            remedy_of(&advice->ideas.items[i], report->model->trace).title, *note);
    return 0;
}

static bool tried_more_streams(const struct advice *advice)
{
    array_each (idea, &advice->ideas)
        if (idea_adds_streams(idea))
            return true;
    return false;
}

static bool schedule_can_gain(const struct advice *advice)
{
    array_each (idea, &advice->ideas)
        if (idea->state <= IDEA_BOUNDED && idea->kind != IDEA_FASTER_KERNEL)
            return true;
    return false;
}

int advice_print(const struct advice_report *report, FILE *out, struct error *err)
{
    const struct advice *advice = report->advice;

    baseline_print(&advice->answer.baseline.summary, out);
    if (!advice->advised)
        fputs("Nothing that was tried clearly helps.\n\n", out);
    else if (!schedule_can_gain(advice))
        fputs("No change of schedule that was tried helps, only faster kernels do.\n\n", out);
    for (uint32_t i = 0; i < advice->advised; i++)
        if (idea_print(report, i, out, err))
            return -1;
    if (others_print(report, out, err))
        return -1;
    if (!tried_more_streams(advice))
        fputs("To try more streams, record with --capture, or mark independent work as ranges and "
              "name them with\n--independent.\n",
              out);
    fputc('\n', out);
    provenance_print(out, &advice->answer, report->model);
    if (report->replayed)
        provenance_print(out, report->replayed, report->model);
    if (advice->advised)
        fputs("Each gain is for that change alone. With `replay` for `simulate`, a command "
              "measures it on a GPU.\n",
              out);
    return 0;
}

static void replayed_write(struct json *json, const struct advice_report *report)
{
    const struct answer *replayed = report->replayed;

    json_open_object(json, "replay");
    json_provenance(json, replayed, report->model);
    json_summary(json, "baseline", &replayed->baseline.summary, report->model->trace);
    json_summary(json, "changed", &replayed->changed.items->summary, report->model->trace);
    json_speedups(json, replayed->changed.items);
    json_close_object(json);
}

static void gain_write(struct json *json, const struct idea *idea)
{
    if (idea->state == IDEA_SCREENED) {
        json_real(json, "speedup", idea->outcome.speedup);
        json_real(json, "step_speedup", idea->outcome.step_speedup);
    } else {
        json_speedups(json, &idea->outcome);
    }
    json_integer(json, "step_ns", idea->outcome.summary.step_ns);
}

static int idea_write(struct json *json, const struct advice_report *report,
                      const struct idea *idea)
{
    struct remedy remedy = remedy_of(idea, report->model->trace);
    char *changes = setting_text(&idea->setting), *command = command_new(report, idea);
    int rc = changes && command ? 0 : -1;

    json_open_object(json, NULL);
    json_string(json, "kind", idea_kind_names[idea->kind]);
    json_string(json, "title", remedy.title);
    json_string(json, "changes", changes);
    json_string(json, "command", command);
    if (idea->state != IDEA_REFUSED)
        gain_write(json, idea);
    if (idea->state == IDEA_ADVISED) {
        json_string(json, "how", remedy.how);
        json_string(json, "risk", remedy.risk);
    }
    if (report->replayed && idea == report->advice->ideas.items)
        replayed_write(json, report);
    json_warnings(json, &idea->notes);
    json_close_object(json);
    free(changes);
    free(command);
    return rc;
}

int advice_print_json(const struct advice_report *report, FILE *out, struct error *err)
{
    static const struct {
        const char *key;
        enum idea_state last;
    } lists[] = {{"advice", IDEA_ADVISED}, {"tried", IDEA_SCREENED}, {"refused", IDEA_REFUSED}};
    const struct advice *advice = report->advice;
    struct json json = {.out = out};
    uint32_t next = 0;

    json_open_object(&json, NULL);
    json_provenance(&json, &advice->answer, report->model);
    json_summary(&json, "recorded", &advice->answer.recorded, report->model->trace);
    json_summary(&json, "baseline", &advice->answer.baseline.summary, report->model->trace);
    for (size_t i = 0; i < LENGTH(lists); i++) {
        json_open_array(&json, lists[i].key);
        while (next < advice->ideas.count && advice->ideas.items[next].state <= lists[i].last)
            if (idea_write(&json, report, &advice->ideas.items[next++]))
                return error_memory(err);
        json_close_array(&json);
    }
    json_warnings(&json, report->warnings);
    json_close_object(&json);
    return 0;
}
