#include "report/advice.h"

#include "base/number.h"
#include "base/text.h"
#include "report/format/figures.h"
#include "report/format/site.h"
#include "report/format/table.h"
#include "report/format/wording.h"
#include "report/live.h"
#include "report/remedy.h"

#define INDENT "   "
#define INDENT_WIDTH ((int)sizeof INDENT - 1)

enum {
    FAILED_IDEAS_SHOWN = 5,
    IDEAS_IN_FULL = 4 /* the rest get a line each, unless the user asks for more */
};

/* The command that predicts IDEA alone, for the caller to free. */
static char *command_new(const struct advice_report *report, const struct idea *idea)
{
    char *changes = setting_text(&idea->setting);
    char *command = text_format("weir simulate %s %s", report->arguments, changes);

    free(changes);
    return command;
}

/* A step's time, or without steps the span. */
static int64_t pace_ns(const struct summary *run)
{
    return run->steps ? run->step_ns : run->span_ns;
}

/* What a speed-up leads to. That of several workers is in their throughput while all are active,
 * which their mean step need not mirror. */
static struct sentence result_show(const struct summary *run)
{
    struct sentence text = {0};

    if (run->workers > 1)
        sentence_add(&text, "%s steps a second", number_show(summary_job_steps_per_s(run)).text);
    else
        sentence_add(&text, "%s a step", duration_show(run->step_ns).text);
    return text;
}

static void baseline_print(const struct summary *baseline, FILE *out)
{
    struct sentence workers = {0};

    if (baseline->workers > 1)
        sentence_add(&workers, " from %u workers", baseline->workers);
    if (steps_repeat(baseline))
        fprintf(out, "Unchanged, a step takes %s (%s steps a second%s, over %u steady steps).\n\n",
                duration_show(baseline->step_ns).text,
                number_show(summary_job_steps_per_s(baseline)).text, workers.text, baseline->steps);
    else
        fprintf(out,
                "Unchanged, the work takes %s. No step repeats, so it may be done only once.\n\n",
                duration_show(pace_ns(baseline)).text);
}

static void replayed_print(const struct answer *replayed, FILE *out)
{
    struct gain gain = outcome_gain(replayed->changed.items);
    enum verdict verdict = gain_verdict(gain);

    paragraph_print(out, INDENT_WIDTH, "%s by replay: speed-up %s, %s.",
                    verdict == VERDICT_FASTER ? "Confirmed" : "NOT confirmed", gain_show(gain).text,
                    verdict_show(replayed, verdict));
}

/* A ratio would make much of work that is done once, however little time that takes. */
static struct sentence gain_describe(const struct advice *advice, const struct idea *idea)
{
    const struct summary *baseline = &advice->answer.baseline.summary;
    struct gain gain = outcome_gain(&idea->outcome);
    double time_ns = (double)pace_ns(baseline);
    struct sentence text = {0};

    if (steps_repeat(baseline))
        sentence_add(&text, "Speed-up %s, to %s", gain_show(gain).text,
                     result_show(&idea->outcome.summary).text);
    else
        sentence_add(&text, "Saves %s of that (%s to %s)",
                     mean_show(time_ns - time_ns / gain.value).text,
                     mean_show(time_ns - time_ns / gain.low).text,
                     mean_show(time_ns - time_ns / gain.high).text);
    return text;
}

static void command_print(const struct advice_report *report, const struct idea *idea, FILE *out)
{
    char *command = command_new(report, idea);

    fputs(INDENT "$ ", out);
    text_print(out, command);
    fputs("\n\n", out);
    free(command);
}

static void remarks_print(const text_array *texts, FILE *out)
{
    array_each (text, texts)
        paragraph_print(out, INDENT_WIDTH, "Note: %s.", *text);
}

/* The risk of these says in the user's terms all that their what-ifs warn of. */
static bool risk_restates_warnings(const struct idea *idea)
{
    return idea->kind == IDEA_GRAPH || idea->kind == IDEA_DROP_SYNC || idea->kind == IDEA_PIN;
}

/* Whether warm-up and rare steps leave less than half of IDEA's gain to the trace as a whole. */
static bool gain_is_diluted(const struct idea *idea)
{
    const struct outcome *outcome = &idea->outcome;

    return outcome->speedup - 1 < (outcome_gain(outcome).value - 1) / 2;
}

/* Not wrapped, so that an editor can follow FILE:LINE. */
static void frame_print(const struct trace *trace, const char *lead, uint32_t frame, FILE *out)
{
    struct sentence source = frame_source(trace, frame);

    fprintf(out, INDENT "%s ", lead);
    text_print(out, frame_show(trace, frame).text);
    fputs(source.length ? ": " : "", out);
    text_print(out, source.text);
    fputc('\n', out);
}

static void site_print(const struct trace *trace, const struct idea *idea, FILE *out)
{
    struct site site = idea->site;
    struct sentence lead = {0};
    bool titled =
        site.library == NONE && (idea->kind == IDEA_DROP_SYNC || idea->kind == IDEA_FASTER_SITE);

    if (idea->site_share <= 0 || (titled && !frame_source(trace, site.frame).length))
        return;
    if (idea->site_share < 0.95)
        sentence_add(&lead, "%s of it %s", share_show(idea->site_share, 1).text,
                     site.frame == NONE ? "in" : "at");
    else
        sentence_add(&lead, site.frame == NONE ? "In" : "At");
    frame_print(trace, lead.text, site.frame == NONE ? site.operation : site.frame, out);
    if (site.library != NONE)
        frame_print(trace, "  through", site.library, out);
}

static void idea_print(const struct advice_report *report, uint32_t index, FILE *out)
{
    const struct idea *idea = &report->advice->ideas.items[index];
    struct remedy remedy = remedy_of(report->advice, idea, report->model->trace);

    fprintf(out, "%u. ", index + 1);
    text_print(out, remedy.title);
    fprintf(out, "\n" INDENT "%s.\n", gain_describe(report->advice, idea).text);
    site_print(report->model->trace, idea, out);
    if (idea->outcome.summary.other_steps && (verbose_output || gain_is_diluted(idea)))
        fprintf(out, INDENT "Over the whole trace, with warm-up and rare steps: %s.\n",
                number_show(idea->outcome.speedup).text);
    if (!index && report->replayed) {
        replayed_print(report->replayed, out);
        live_command_print(out, INDENT, report->replayed->changed.items, &idea->setting,
                           report->model);
    }
    paragraph_print(out, INDENT_WIDTH, "%s", remedy.how);
    if (remedy.risk)
        paragraph_print(out, INDENT_WIDTH, "%s", remedy.risk);
    if (!risk_restates_warnings(idea) || verbose_output)
        remarks_print(&idea->notes.texts, out);
    if (verbose_output)
        remarks_print(&idea->notes.notes, out);
    command_print(report, idea, out);
}

/* A line for each idea from FIRST up to END. */
static void brief_print(const struct advice_report *report, const char *heading, uint32_t first,
                        uint32_t end, FILE *out)
{
    const struct advice *advice = report->advice;
    struct table table = {.columns = "ll", .indent = INDENT};

    if (first == end)
        return;
    for (uint32_t i = first; i < end; i++) {
        const struct idea *idea = &advice->ideas.items[i];
        struct remedy remedy = remedy_of(report->advice, idea, report->model->trace);
        struct gain gain = outcome_gain(&idea->outcome);

        if (idea->state == IDEA_ADVISED) {
            table_cell(&table, "%u. %s", i + 1, remedy.title);
            table_cells(&table, gain_describe(advice, idea).text);
        } else {
            table_cells(
                &table,
                (idea->state == IDEA_BOUNDED ? gain_show(gain) : number_show(gain.value)).text,
                remedy.title);
        }
    }
    fprintf(out, "%s:\n", heading);
    table_print(&table, out);
    fputc('\n', out);
}

static void together_print(const struct advice_report *report, FILE *out)
{
    const struct advice *advice = report->advice;
    uint32_t left = advice->together.count;

    fputs("Changes ", out);
    for (uint32_t i = 0; left; i++) {
        if (!advice->ideas.items[i].combined)
            continue;
        left--;
        fprintf(out, "%u%s", i + 1, left > 1 ? ", " : left ? " and " : " together\n");
    }
    fprintf(out, INDENT "%s.\n", gain_describe(advice, &advice->together).text);
    command_print(report, &advice->together, out);
}

static void others_print(const struct advice_report *report, FILE *out)
{
    const struct advice *advice = report->advice;
    const struct idea *ideas = advice->ideas.items;
    uint32_t tried = LEADING(advice->ideas.count, ideas[at].state != IDEA_REFUSED);
    uint32_t shown = verbose_output ? tried : MIN(tried, advice->advised + FAILED_IDEAS_SHOWN);

    brief_print(report,
                shown < tried ? "Tried, with no clear gain (--verbose lists more)"
                              : "Tried, with no clear gain",
                advice->advised, shown, out);
    if (tried == advice->ideas.count)
        return;
    fputs("Could not be tried:\n", out);
    for (uint32_t i = tried; i < advice->ideas.count; i++)
        array_each (reason, &ideas[i].notes.texts)
            paragraph_print(out, INDENT_WIDTH, "%s: %s.",
                            remedy_of(report->advice, &ideas[i], report->model->trace).title,
                            *reason);
    fputc('\n', out);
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
        if (idea->state <= IDEA_BOUNDED && idea->kind < IDEA_FASTER_KERNEL)
            return true;
    return false;
}

void advice_print(const struct advice_report *report, FILE *out)
{
    const struct advice *advice = report->advice;
    uint32_t in_full = verbose_output ? advice->advised : MIN(advice->advised, IDEAS_IN_FULL);

    baseline_print(&advice->answer.baseline.summary, out);
    if (!advice->advised)
        fputs("Nothing that was tried clearly helps.\n\n", out);
    else if (!schedule_can_gain(advice))
        fputs("No change of schedule that was tried helps, only less work on the GPU does.\n\n",
              out);
    for (uint32_t i = 0; i < in_full; i++)
        idea_print(report, i, out);
    brief_print(report, "Smaller gains (--verbose says how)", in_full, advice->advised, out);
    if (advice->together.count)
        together_print(report, out);
    others_print(report, out);
    if (!tried_more_streams(advice))
        fputs("To try more streams, record with --capture, or mark independent work as ranges and "
              "name them with\n--independent.\n",
              out);
    provenance_print(out, &advice->answer, report->model);
    if (report->replayed)
        provenance_print(out, report->replayed, report->model);
    if (advice->advised)
        fputs("To measure a gain on a GPU, run its command with `replay` for `simulate`.\n", out);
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

static void idea_write(struct json *json, const char *key, const struct advice_report *report,
                       const struct idea *idea)
{
    struct remedy remedy = remedy_of(report->advice, idea, report->model->trace);
    char *changes = setting_text(&idea->setting), *command = command_new(report, idea);

    json_open_object(json, key);
    json_string(json, "kind", idea_kind_names[idea->kind]);
    json_string(json, "title", remedy.title);
    json_string(json, "changes", changes);
    json_string(json, "command", command);
    if (idea->site_share > 0) {
        json_open_object(json, "site");
        json_site(json, report->model->trace, idea->site);
        json_real(json, "share", idea->site_share);
        json_close_object(json);
    }
    if (idea->state != IDEA_REFUSED)
        gain_write(json, idea);
    if (idea->state == IDEA_ADVISED) {
        json_string(json, "how", remedy.how);
        json_string(json, "risk", remedy.risk);
    }
    if (idea->state == IDEA_ADVISED && idea->kind != IDEA_TOGETHER) {
        json_boolean(json, "combined", idea->combined && report->advice->together.count);
    }
    if (report->replayed && idea == report->advice->ideas.items)
        replayed_write(json, report);
    json_warnings(json, &idea->notes);
    json_close_object(json);
    free(changes);
    free(command);
}

void advice_print_json(const struct advice_report *report, FILE *out)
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
            idea_write(&json, NULL, report, &advice->ideas.items[next++]);
        json_close_array(&json);
    }
    if (advice->together.count)
        idea_write(&json, "together", report, &advice->together);
    else
        json_string(&json, "together", NULL);
    json_warnings(&json, report->warnings);
    json_close_object(&json);
}
