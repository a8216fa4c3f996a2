/* A study as one screen of text: the verdicts, the tables, and what else deserves a look. */
#include "report/review.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/steps/marks.h"
#include "report/findings.h"
#include "report/shorten.h"
#include "report/table.h"
#include "report/wording.h"

static const char *const part_phrases[PARTS] = {"kernels",
                                                "copies",
                                                "communication",
                                                "between ops",
                                                "host work between calls",
                                                "CUDA calls",
                                                "launch and wake-up latency",
                                                "unexplained",
                                                "other ranks"};

static const char *const pace_phrases[PACES] = {
    "the GPU sets the pace", "the host and the GPU both set the pace", "the host sets the pace",
    "other ranks set the pace", "the trace does not show what sets the pace"};

static double scope_ns(const struct review *review)
{
    return (double)timeset_length(&review->scope.time);
}

static void title_print(FILE *out, const struct review *review, const char *path)
{
    static const char *const origins[][2] = {{"record", "recorded by weir"},
                                             {"simulate", "a simulation"},
                                             {"replay", "a replay"},
                                             {"pytorch", "a PyTorch profile"},
                                             {"nsys", "an Nsight Systems profile"}};
    const struct trace *trace = review->trace;
    const char *producer = trace_meta(trace, META_PRODUCER), *origin = "of unknown origin";
    uint32_t card = trace_stream_device(trace, trace->ops.items[0].stream)->name;

    for (size_t i = 0; producer && i < LENGTH(origins); i++)
        if (!strcmp(producer, origins[i][0]))
            origin = origins[i][1];
    entry_print(out, "Trace", "%s, %s: %u op%s in %s%s%s", path, origin, trace->ops.count,
                plural(trace->ops.count), duration_show(review->summary.span_ns).text,
                card ? " on " : "", trace_name(trace, card));
}

static void steps_print(FILE *out, const struct review *review, const struct scope_options *scope)
{
    const struct spread *steps = &review->steps;
    const struct summary *summary = &review->summary;
    struct sentence text = {0};

    if (steps->count > 1)
        sentence_add(&text, "%u%s steps take %s each (p50 %s, p95 %s, p99 %s): %s steps/s",
                     steps->count, scope->by_step ? "" : " steady",
                     duration_show(review_step_ns(review)).text, duration_show(steps->p50_ns).text,
                     duration_show(steps->p95_ns).text, duration_show(steps->p99_ns).text,
                     amount_show(review->steps_per_s).text);
    else if (steps->count)
        sentence_add(&text, "one step takes %s", duration_show(steps->total_ns).text);
    else
        sentence_add(&text, "not told apart: times are totals over the whole trace");
    if (review->scope.workers > 1)
        sentence_add(&text, " from %u workers", review->scope.workers);
    entry_print(out, "Steps", "%s", text.text);

    text = (struct sentence){0};
    if (scope->by_rank)
        sentence_item(&text, "rank %d", scope->rank);
    if (scope->range)
        sentence_item(&text, "the %s%s in which the work of range %s ran",
                      mean_show(review_turn_ns(review)).text, steps->count ? " a step" : "",
                      scope->range);
    if (text.length)
        entry_print(out, "Only", "%s", text.text);
    if (!steps->count || scope->by_step || scope->by_rank || scope->range ||
        scope_ns(review) == (double)summary->span_ns)
        return;

    for (uint32_t i = 0; i < MIN(summary->group_count, 2); i++)
        sentence_item(&text, "%u step%s of %u ops and %s%s", summary->groups[i].steps,
                      plural(summary->groups[i].steps), summary->groups[i].ops,
                      duration_show(summary->groups[i].step_ns).text,
                      summary->groups[i].steps > 1 ? " each" : "");
    if (summary->idle_ns)
        sentence_item(&text, "%s between requests", duration_show(summary->idle_ns).text);
    entry_print(out, "Left out", "%s outside these steps (see --whole)%s%s",
                mean_show((double)summary->span_ns - scope_ns(review)).text,
                text.length ? ", with " : "", text.text);
}

static void pace_print(FILE *out, const struct study *study)
{
    const struct review *review = study->recorded;
    double busy_ns = 0, starved_ns = 0, switching_ns = 0;
    struct sentence text = {0}, reason = {0};

    array_each (card, &review->cards) {
        busy_ns += (double)card->usage.busy_ns / review->cards.count;
        starved_ns += (double)card->idle_cause_ns[CAUSE_HOST] / review->cards.count;
        switching_ns += (double)card->idle_cause_ns[CAUSE_PROCESS] / review->cards.count;
    }
    if (switching_ns >= NOTABLE_SHARE * scope_ns(review) && switching_ns > 0)
        sentence_add(&text, " switches between processes %s,",
                     share_show(switching_ns, scope_ns(review)).text);
    /* A host that only just keeps the GPU fed shows in no idle time. */
    if (review->pace == PACE_BOTH)
        sentence_add(&reason, "; the host is %s of the critical path",
                     share_show((double)review_host_ns(review), scope_ns(review)).text);
    entry_print(out, "Pace", "%s%s: the %sGPU works %s of the time,%s and waits for the host %s%s",
                study_review(study)->pace != review->pace ? "as profiled, " : "",
                pace_phrases[review->pace], review->cards.count > 1 ? "mean " : "",
                share_show(busy_ns, scope_ns(review)).text, text.text,
                share_show(starved_ns, scope_ns(review)).text, reason.text);
}

static void profiler_print(FILE *out, const struct study *study, const struct scope_options *scope)
{
    const struct review *review = study->recorded, *unprofiled = study->unprofiled;
    const char *cost = study->estimated ? "estimated cost" : "measured cost";
    double profiled_ns = review_turn_ns(review), time_ns = review_turn_ns(unprofiled);
    struct sentence text = {0};

    if (fabs(time_ns - profiled_ns) < NOTABLE_SHARE * profiled_ns &&
        unprofiled->pace == review->pace) {
        entry_print(out, "Profiler", "its %s makes no difference here", cost);
        return;
    }

    const char *whole = unprofiled->steps.count ? "a step" : "this";

    sentence_add(&text, "%s would take about %s", scope->range ? "that work" : whole,
                 duration_show(llround(time_ns)).text);
    if (study->doubt >= NOTABLE_SHARE)
        sentence_add(&text, " (give or take %.0f%%)", 100 * study->doubt);
    if (unprofiled->pace != review->pace)
        sentence_add(&text, ", and then %s", pace_phrases[unprofiled->pace]);
    entry_print(out, "Profiler", "without its %s, %s; all other figures include that cost", cost,
                text.text);
}

static void usage_cells(struct table *table, const struct review *review, const struct usage *usage)
{
    double turns = review->scope.turns;

    table_cells(table, amount_show(usage->ops / turns).text,
                mean_show((double)usage->busy_ns / turns).text,
                mean_show((double)usage->idle_ns / turns).text);
    for (int work = 0; work < WORKS; work++)
        table_cells(table, mean_show((double)usage->work_ns[work] / turns).text);
    table_cells(table, mean_show((double)usage->overlap_ns / turns).text);
}

static void more_row(struct table *table, uint32_t count, const char *indent, const char *noun)
{
    if (!count)
        return;
    table_cell(table, "%s%u more %s%s", indent, count, noun, plural(count));
    for (size_t i = 1; i < strlen(table->columns); i++)
        table_cells(table, "");
}

/* Streams share the rows that the cards leave. */
static int usage_print(FILE *out, const struct review *review, uint32_t rows, struct error *err)
{
    const struct trace *trace = review->trace;
    uint32_t cards = MIN(review->cards.count, rows), streams = rows / MAX(cards, 1);
    struct table table = {.columns = "lrrrrrrr"};

    table_cells(&table, review->steps.count ? "A step" : "In all", "ops", "busy", "idle", "compute",
                "copy", "comm", "overlap");
    for (uint32_t i = 0; i < cards; i++) {
        const struct card_usage *card = &review->cards.items[i];
        uint32_t shown =
            streams > 1 && card->streams.count > 1 ? MIN(card->streams.count, streams) : 0;
        struct sentence label = card_label(review, card);

        if (card->streams.count == 1)
            sentence_item(&label, "stream %s",
                          stream_label(trace, card, card->streams.items[0].stream).text);
        table_cells(&table, label.text);
        usage_cells(&table, review, &card->usage);
        for (uint32_t j = 0; j < shown; j++) {
            table_cell(&table, "  stream %s",
                       stream_label(trace, card, card->streams.items[j].stream).text);
            usage_cells(&table, review, &card->streams.items[j].usage);
        }
        more_row(&table, shown ? card->streams.count - shown : 0, "  ", "stream");
    }
    more_row(&table, review->cards.count - cards, "", "GPU");
    fputc('\n', out);
    return table_print(&table, out, err);
}

static void path_row(struct table *table, const struct review *review, const char *indent,
                     const char *name, int64_t time_ns)
{
    table_cell(table, "%s%s", indent, name);
    table_cells(table, mean_show((double)time_ns / review->scope.turns).text,
                share_show((double)time_ns, scope_ns(review)).text);
}

/* Up to ROWS of TALLIES, leaving out those too small to matter. */
static void path_rows(struct table *table, const struct review *review, const tally_array *tallies,
                      uint32_t rows, const char *indent, name_shortener *shorten)
{
    for (uint32_t i = 0; i < MIN(tallies->count, rows); i++) {
        const struct tally *tally = &tallies->items[i];

        if ((double)tally->time_ns >= NOTABLE_SHARE * scope_ns(review))
            path_row(table, review, indent,
                     *tally->name ? shorten(tally->name, SHORT_NAME_WIDTH).text : "(no range)",
                     tally->time_ns);
    }
}

/* Whether any range on the path is more than the mark of a step. */
static bool ranges_tell(const struct review *review)
{
    array_each (range, &review->path_ranges)
        if ((double)range->time_ns >= NOTABLE_SHARE * scope_ns(review) && *range->name &&
            !range_marks_step(range->name))
            return true;
    return false;
}

static int path_print(FILE *out, const struct review *review, uint32_t rows, struct error *err)
{
    struct table table = {.columns = "lrr"};

    table_cells(&table, "Critical path", review->steps.count ? "a step" : "in all", "share");
    for (int part = 0; part < PARTS; part++) {
        if ((double)review->path_ns[part] < NOTABLE_SHARE * scope_ns(review) ||
            !review->path_ns[part])
            continue;
        path_row(&table, review, "  ", part_phrases[part], review->path_ns[part]);
        if (part < WORKS)
            path_rows(&table, review, &review->path_ops[part],
                      part == WORK_COMPUTE ? rows : rows / 2, "    ", name_shorten);
        else if (part == PART_HOST_CALLS)
            path_rows(&table, review, &review->path_calls, rows / 2, "    ", name_shorten);
    }
    if (ranges_tell(review)) {
        table_cells(&table, "By innermost range", "", "");
        path_rows(&table, review, &review->path_ranges, rows, "  ", name_cut);
    }
    fputc('\n', out);
    return table_print(&table, out, err);
}

int review_print(FILE *out, const struct study *study, const struct review_layout *layout,
                 struct error *err)
{
    const struct review *review = study->recorded;

    title_print(out, review, layout->path);
    steps_print(out, review, layout->scope);
    pace_print(out, study);
    if (study->unprofiled)
        profiler_print(out, study, layout->scope);
    if (usage_print(out, review, layout->rows, err) || path_print(out, review, layout->rows, err))
        return -1;
    fputc('\n', out);
    findings_print(out, study, layout->rows);
    return 0;
}
