/* A report_data as one screen of text: the verdicts, the tables, and what else deserves a look. */
#include "report/breakdown.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/steps/marks.h"
#include "model/graph/steps/steps.h"
#include "report/findings.h"
#include "report/format/shorten.h"
#include "report/format/table.h"
#include "report/format/wording.h"
#include "report/sites.h"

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

static double scope_ns(const struct breakdown *breakdown)
{
    return (double)timeset_length(&breakdown->scope.time);
}

static void title_print(FILE *out, const struct breakdown *breakdown, const char *path)
{
    static const char *const origins[][2] = {
        {"record", "recorded by weir"}, {"simulate", "a simulation"},
        {"replay", "a replay"},         {"pytorch", "a PyTorch profile"},
        {"xla", "an XLA profile"},      {"nsys", "an Nsight Systems profile"}};
    const struct trace *trace = breakdown->trace;
    const char *producer = trace_meta(trace, META_PRODUCER), *origin = "of unknown origin";
    uint32_t gpu = trace_stream_device(trace, trace->ops.items[0].stream)->name;

    for (size_t i = 0; producer && i < LENGTH(origins); i++)
        if (!strcmp(producer, origins[i][0]))
            origin = origins[i][1];
    entry_print(out, "Trace", "%s, %s: %u op%s in %s%s%s", path, origin, trace->ops.count,
                plural(trace->ops.count), duration_show(breakdown->summary.span_ns).text,
                gpu ? " on " : "", trace_name(trace, gpu));
}

static void other_loops_print(FILE *out, const struct trace *trace)
{
    struct other_loop loops[OTHER_LOOP_LIMIT];
    uint32_t count = steps_other_loops(loops, trace);

    for (uint32_t i = 0; i < count; i++) {
        /* Not wrapped, so that the option can be copied. */
        fprintf(out, "%-*s", ENTRY_INDENT, i ? "" : "Loops");
        if (loops[i].per_step > 1)
            fprintf(out, "an inner one runs %.0f times a step: --step ", loops[i].per_step);
        else
            fprintf(out, "an outer one spans %.0f steps: --step ", 1 / loops[i].per_step);
        text_print_quoted(out, loops[i].selector);
        fputc('\n', out);
    }
}

/* Prefills are the other half of a generator's work, and get a line of their own. */
static bool is_prefill(const struct breakdown *breakdown, const struct step_group *group)
{
    return !strcmp(trace_name(breakdown->trace, group->name), PREFILL_NAME);
}

static void prefills_print(FILE *out, const struct breakdown *breakdown)
{
    struct sentence text = {0};

    for (uint32_t i = 0; i < breakdown->summary.group_count; i++) {
        const struct step_group *group = &breakdown->summary.groups[i];

        if (is_prefill(breakdown, group))
            sentence_item(&text, "%u of %u ops take%s %s%s", group->steps, group->ops,
                          group->steps > 1 ? "" : "s", duration_show(group->step_ns).text,
                          group->steps > 1 ? " each" : "");
    }
    if (text.length)
        entry_print(out, "Prefill", "%s; the steps above decode", text.text);
}

static void steps_print(FILE *out, const struct breakdown *breakdown,
                        const struct scope_options *scope)
{
    const struct time_distribution *steps = &breakdown->steps;
    const struct summary *summary = &breakdown->summary;
    struct sentence text = {0};

    if (steps->count > 1)
        sentence_add(
            &text, "%u%s steps take %s each (p50 %s, p95 %s, p99 %s): %s steps/s", steps->count,
            scope->by_step ? "" : " steady", duration_show(breakdown_step_ns(breakdown)).text,
            duration_show(steps->p50_ns).text, duration_show(steps->p95_ns).text,
            duration_show(steps->p99_ns).text, amount_show(breakdown->job_steps_per_s).text);
    else if (steps->count)
        sentence_add(&text, "one step takes %s", duration_show(steps->total_ns).text);
    else
        sentence_add(&text, "none were found, so times are totals over the whole trace");
    if (breakdown->scope.workers > 1)
        sentence_add(
            &text, summary->of_job ? " for the job, in the steps of %u ranks" : " from %u workers",
            breakdown->scope.workers);
    entry_print(out, "Steps", "%s", text.text);
    if (!scope->by_step)
        prefills_print(out, breakdown);
    other_loops_print(out, breakdown->trace);

    text = (struct sentence){0};
    if (scope->by_rank)
        sentence_item(&text, "rank %d", scope->rank);
    if (scope->range)
        sentence_item(&text, "the %s%s in which the work of range %s ran",
                      mean_show(breakdown_per_step_ns(breakdown)).text,
                      steps->count ? " a step" : "", scope->range);
    if (text.length)
        entry_print(out, "Only", "%s", text.text);
    if (!steps->count || scope->by_step || scope->by_rank || scope->range ||
        scope_ns(breakdown) == (double)summary->span_ns)
        return;

    for (uint32_t i = 0, shown = 0; i < summary->group_count && shown < 2; i++) {
        if (is_prefill(breakdown, &summary->groups[i]))
            continue;
        shown++;
        sentence_item(&text, "%u step%s of %u ops and %s%s", summary->groups[i].steps,
                      plural(summary->groups[i].steps), summary->groups[i].ops,
                      duration_show(summary->groups[i].step_ns).text,
                      summary->groups[i].steps > 1 ? " each" : "");
    }
    if (summary->idle_ns)
        sentence_item(&text, "%s between requests", duration_show(summary->idle_ns).text);
    entry_print(out, "Left out", "%s outside these steps (see --whole)%s%s",
                mean_show((double)summary->span_ns - scope_ns(breakdown)).text,
                text.length ? ", with " : "", text.text);
}

static void pace_print(FILE *out, const struct report_data *report_data)
{
    const struct breakdown *breakdown = report_data->recorded;
    double busy_ns = 0, starved_ns = 0, switching_ns = 0;
    struct sentence text = {0}, reason = {0};

    array_each (gpu, &breakdown->gpus) {
        double weight = scope_ns(breakdown) / (double)MAX(gpu->time_ns, 1) / breakdown->gpus.count;

        busy_ns += (double)gpu->usage.busy_ns * weight;
        starved_ns += (double)gpu->idle_cause_ns[CAUSE_HOST] * weight;
        switching_ns += (double)gpu->idle_cause_ns[CAUSE_PROCESS] * weight;
    }
    if (switching_ns >= NOTABLE_SHARE * scope_ns(breakdown) && switching_ns > 0)
        sentence_add(&text, " switches between processes %s,",
                     share_show(switching_ns, scope_ns(breakdown)).text);
    /* A host that only just keeps the GPU fed shows in no idle time. */
    if (breakdown->pace == PACE_BOTH)
        sentence_add(&reason, "; the host is %s of the critical path",
                     share_show((double)breakdown_host_ns(breakdown), scope_ns(breakdown)).text);
    entry_print(out, "Pace", "%s%s: the %sGPU works %s of the time,%s and waits for the host %s%s",
                report_data_breakdown(report_data)->pace != breakdown->pace ? "as profiled, " : "",
                pace_phrases[breakdown->pace], breakdown->gpus.count > 1 ? "mean " : "",
                share_show(busy_ns, scope_ns(breakdown)).text, text.text,
                share_show(starved_ns, scope_ns(breakdown)).text, reason.text);
}

static void profiler_print(FILE *out, const struct report_data *report_data,
                           const struct scope_options *scope)
{
    const struct breakdown *breakdown = report_data->recorded,
                           *unprofiled = report_data->unprofiled;
    const char *cost = report_data->estimated ? "estimated cost" : "measured cost";
    double profiled_ns = breakdown_per_step_ns(breakdown),
           time_ns = breakdown_per_step_ns(unprofiled);
    struct sentence text = {0};

    if (fabs(time_ns - profiled_ns) < NOTABLE_SHARE * profiled_ns &&
        unprofiled->pace == breakdown->pace) {
        if (verbose_output)
            entry_print(out, "Profiler", "its %s makes no difference here", cost);
        return;
    }

    const char *whole = unprofiled->steps.count ? "a step" : "this";

    sentence_add(&text, "%s would take about %s", scope->range ? "that work" : whole,
                 duration_show(llround(time_ns)).text);
    if (report_data->margin >= NOTABLE_SHARE)
        sentence_add(&text, " (give or take %.0f%%)", 100 * report_data->margin);
    if (unprofiled->pace != breakdown->pace)
        sentence_add(&text, ", and then %s", pace_phrases[unprofiled->pace]);
    entry_print(out, "Profiler", "without its %s, %s; all other figures include that cost", cost,
                text.text);
}

static void usage_cells(struct table *table, const struct usage *usage, double turns)
{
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

/* The GPU in row INDEX of COUNT. They are the first ones, but the straggler always has a row. */
static const struct gpu_usage *row_gpu(const struct breakdown *breakdown, uint32_t index,
                                       uint32_t count)
{
    const struct gpu_usage *gpu = &breakdown->gpus.items[index];
    const struct gpu_usage *late =
        breakdown->stragglers.count
            ? breakdown_gpu_of(breakdown, breakdown->stragglers.items->process)
            : NULL;

    return late && late > gpu && index + 1 == count ? late : gpu;
}

/* Streams share the rows that the gpus leave. */
static void usage_print(FILE *out, const struct breakdown *breakdown, uint32_t rows)
{
    const struct trace *trace = breakdown->trace;
    uint32_t gpus = MIN(breakdown->gpus.count, rows), streams = rows / MAX(gpus, 1);
    struct table table = {.columns = "lrrrrrrr"};

    table_cells(&table, breakdown->steps.count ? "A step" : "In all", "ops", "busy", "idle",
                "compute", "copy", "comm", "overlap");
    for (uint32_t i = 0; i < gpus; i++) {
        const struct gpu_usage *gpu = row_gpu(breakdown, i, gpus);
        uint32_t shown =
            streams > 1 && gpu->streams.count > 1 ? MIN(gpu->streams.count, streams) : 0;
        struct sentence label = gpu_label(breakdown, gpu);

        if (gpu->streams.count == 1)
            sentence_item(&label, "stream %s",
                          stream_label(trace, gpu, gpu->streams.items[0].stream).text);
        table_cells(&table, label.text);
        usage_cells(&table, &gpu->usage, gpu->turns);
        for (uint32_t j = 0; j < shown; j++) {
            table_cell(&table, "  stream %s",
                       stream_label(trace, gpu, gpu->streams.items[j].stream).text);
            usage_cells(&table, &gpu->streams.items[j].usage, gpu->turns);
        }
        more_row(&table, shown ? gpu->streams.count - shown : 0, "  ", "stream");
    }
    more_row(&table, breakdown->gpus.count - gpus, "", "GPU");
    fputc('\n', out);
    table_print(&table, out);
}

static void communication_print(FILE *out, const struct breakdown *breakdown, uint32_t rows)
{
    uint32_t gpus = MIN(breakdown->gpus.count, rows);
    struct table table = {.columns = "lrrr"};
    bool notable = false;

    array_each (gpu, &breakdown->gpus)
        notable |= (double)gpu_exposed_ns(gpu) > NOTABLE_SHARE * (double)gpu->time_ns;
    if (!notable)
        return;
    table_cells(&table, "Communication that compute does not hide",
                breakdown->steps.count ? "a step" : "in all", "waiting for peers", "transfer");
    for (uint32_t i = 0; i < gpus; i++) {
        const struct gpu_usage *gpu = row_gpu(breakdown, i, gpus);
        double exposed_ns = (double)gpu_exposed_ns(gpu) / gpu->turns;
        double wait_ns = (double)gpu->peer_wait_ns / gpu->turns;

        table_cell(&table, "  %s", gpu_label(breakdown, gpu).text);
        table_cells(&table, mean_show(exposed_ns).text);
        if (gpu->lacks_peers && !gpu->peer_wait_ns) {
            table_cells(&table, "unknown", "unknown");
            continue;
        }
        table_cell(&table, "%s%s", gpu->lacks_peers ? "at least " : "", mean_show(wait_ns).text);
        table_cell(&table, "%s%s", gpu->lacks_peers ? "at most " : "",
                   mean_show(exposed_ns - wait_ns).text);
    }
    more_row(&table, breakdown->gpus.count - gpus, "  ", "GPU");
    fputc('\n', out);
    table_print(&table, out);
}

static void path_row(struct table *table, const struct breakdown *breakdown, const char *indent,
                     const char *name, int64_t time_ns)
{
    table_cell(table, "%s%s", indent, name);
    table_cells(table, mean_show((double)time_ns / breakdown->scope.turns).text,
                share_show((double)time_ns, scope_ns(breakdown)).text);
}

/* Up to ROWS of TALLIES, leaving out those too small to matter. */
static void path_rows(struct table *table, const struct breakdown *breakdown,
                      const tally_array *tallies, uint32_t rows, const char *indent,
                      name_shortener *shorten)
{
    struct short_name *shorts = tallies_shorten(tallies, MIN(tallies->count, rows), shorten);

    for (uint32_t i = 0; i < MIN(tallies->count, rows); i++) {
        const struct named_total *tally = &tallies->items[i];

        if ((double)tally->time_ns >= NOTABLE_SHARE * scope_ns(breakdown))
            path_row(table, breakdown, indent, *tally->name ? shorts[i].text : "(no range)",
                     tally->time_ns);
    }
    free(shorts);
}

/* Whether any range on the path is more than the mark of a step. */
static bool ranges_tell(const struct breakdown *breakdown)
{
    array_each (range, &breakdown->path_ranges)
        if ((double)range->time_ns >= NOTABLE_SHARE * scope_ns(breakdown) && *range->name &&
            !range_marks_step(range->name))
            return true;
    return false;
}

static void path_print(FILE *out, const struct breakdown *breakdown, uint32_t rows)
{
    struct table table = {.columns = "lrr"};

    table_cells(&table, "Critical path", breakdown->steps.count ? "a step" : "in all", "share");
    for (int part = 0; part < PARTS; part++) {
        if ((double)breakdown->path_ns[part] < NOTABLE_SHARE * scope_ns(breakdown) ||
            !breakdown->path_ns[part])
            continue;
        path_row(&table, breakdown, "  ", part_phrases[part], breakdown->path_ns[part]);
        if (part < WORKS)
            path_rows(&table, breakdown, &breakdown->path_ops[part],
                      part == WORK_COMPUTE ? rows : rows / 2, "    ", name_shorten);
        else if (part == PART_HOST_CALLS)
            path_rows(&table, breakdown, &breakdown->path_calls, rows / 2, "    ", name_shorten);
    }
    if (ranges_tell(breakdown)) {
        table_cells(&table, "By innermost range", "", "");
        path_rows(&table, breakdown, &breakdown->path_ranges, rows, "  ", name_cut);
    }
    fputc('\n', out);
    table_print(&table, out);
}

void breakdown_print(FILE *out, const struct report_data *report_data,
                     const struct breakdown_layout *layout)
{
    const struct breakdown *breakdown = report_data->recorded;

    steps_print(out, breakdown, layout->scope);
    pace_print(out, report_data);
    if (report_data->unprofiled)
        profiler_print(out, report_data, layout->scope);
    sites_print(out, breakdown, layout->rows);
    usage_print(out, breakdown, layout->rows);
    communication_print(out, breakdown, layout->rows);
    path_print(out, breakdown, layout->rows);
    fputc('\n', out);
    findings_print(out, report_data, layout->rows);
    title_print(out, breakdown, layout->path);
}
