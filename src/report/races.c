#include "report/races.h"

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "base/wrap.h"
#include "report/format/figures.h"
#include "report/format/shorten.h"
#include "report/format/table.h"
#include "report/format/wording.h"
#include "trace/stacks.h"

/* A needless wait gets a row if it costs this share of a step. */
#define WORTH_A_ROW 0.001
enum {
    WAIT_ROWS = 10,
    SHOWN_FRAMES = 3,
};

static const char *const uncertainty_phrases[UNCERTAINTIES] = {
    [UNCERTAINTY_CONSERVATIVE] =
        "a footprint there is a bound, so they may touch no byte in common",
    [UNCERTAINTY_OPAQUE] = "one of them cannot be replayed, so its footprint is a guess",
    [UNCERTAINTY_FREED] =
        "memory was freed between them, for which the driver may wait for the GPU",
    [UNCERTAINTY_THREADS] = "another thread had waited for the first, and may have passed that on",
    [UNCERTAINTY_UNMODELLED] =
        "a call between them orders work in a way that the trace does not show",
    [UNCERTAINTY_FLAG] =
        "the host shares pinned memory with a running kernel, which may be how the two synchronise",
};

static const char *const access_phrases[ACCESS_ALL + 1] = {
    [ACCESS_READ] = "reads",
    [ACCESS_WRITE] = "writes",
    [ACCESS_READ | ACCESS_WRITE] = "reads and writes",
    [ACCESS_ATOMIC] = "updates atomically",
    [ACCESS_ATOMIC | ACCESS_READ] = "reads and updates atomically",
    [ACCESS_ATOMIC | ACCESS_WRITE] = "writes and updates atomically",
    [ACCESS_ALL] = "reads, writes and updates atomically",
};

static uint32_t op_index(const struct races_report *report, uint32_t captured)
{
    return report->trace->capture->captured_ops.items[captured].op;
}

static const struct op *op_of(const struct races_report *report, uint32_t captured)
{
    return &report->trace->ops.items[op_index(report, captured)];
}

static int64_t stream_id(const struct races_report *report, uint32_t stream)
{
    return report->trace->streams.items[stream].id;
}

static struct short_name op_name(const struct races_report *report, uint32_t op)
{
    return name_shorten(trace_name(report->trace, report->trace->ops.items[op].name),
                        SHORT_NAME_WIDTH);
}

static struct short_name captured_name(const struct races_report *report, uint32_t captured)
{
    return op_name(report, op_index(report, captured));
}

static struct sentence ranges_show(const struct races_report *report, uint32_t call)
{
    const struct trace *trace = report->trace;
    struct sentence path = {0};
    uint32_t enclosing[RANGE_DEPTH];

    for (uint32_t i = ranges_around(&report->races->ranges, call, enclosing); i--;)
        sentence_add(&path, "%s%s", trace_name(trace, trace->annotations.items[enclosing[i]].name),
                     i ? " > " : "");
    return path;
}

static struct phrase cost_show(const struct races *races, int64_t cost_ns)
{
    struct phrase phrase;

    snprintf(phrase.text, sizeof phrase.text, "%s %s (%s)", duration_show(MAX(cost_ns, 0)).text,
             races->per_step ? "a step" : "in all",
             share_show((double)cost_ns, (double)races->pace_ns).text);
    return phrase;
}

/* Not wrapped, so that an editor can follow FILE:LINE. */
static void frame_print(bool innermost, const char *file, uint32_t line, const char *function,
                        FILE *out)
{
    fprintf(out, "%*s%s ", ENTRY_INDENT, "", innermost ? "at" : "from");
    text_print(out, file);
    if (line)
        fprintf(out, ":%u", line);
    fputs(*function ? " in " : "", out);
    text_print(out, name_shorten(function, SHORT_NAME_WIDTH).text);
    fputc('\n', out);
}

static void frames_print(const struct capture *capture, uint32_t captured, FILE *out)
{
    uint32_t first = capture_first_frame(capture, captured);
    uint32_t end = MIN(capture_first_frame(capture, captured + 1), first + SHOWN_FRAMES);

    for (uint32_t i = first; i < end; i++) {
        const struct frame *frame = &capture->frames.items[i];

        frame_print(i == first, capture_name(capture, frame->file), frame->line,
                    capture_name(capture, frame->function), out);
    }
}

static void side_print(const struct races_report *report, const char *label, uint32_t captured,
                       uint8_t access, FILE *out)
{
    const struct op *op = op_of(report, captured);
    struct sentence where = {0}, ranges = ranges_show(report, op->call);

    sentence_add(&where, "op %u, stream %" PRId64, op_index(report, captured),
                 stream_id(report, op->stream));
    if (op->step != NONE)
        sentence_item(&where, "step %u", report->trace->steps.items[op->step].number);
    if (ranges.length)
        sentence_item(&where, "in %s", ranges.text);
    entry_print(out, label, "%s %s", captured_name(report, captured).text, access_phrases[access]);
    entry_print(out, "", "%s", where.text);
    frames_print(report->trace->capture, captured, out);
}

static void host_print(const struct trace *trace, const struct race *race, FILE *out)
{
    uint32_t at = frame_shown(trace, race->host ? race->host->stack : NONE);

    entry_print(out, "Second", "the host %s that pinned memory, and has not waited",
                access_phrases[race->conflict.second_access]);
    for (int shown = 0; shown < SHOWN_FRAMES && at != NONE; shown++) {
        const struct stack_frame *frame = &trace->frames.items[at];

        frame_print(!shown, trace_name(trace, frame->file), frame->line,
                    trace_name(trace, frame->function), out);
        at = frame_shown_next(trace, at);
    }
}

static void delay_print(const struct race *race, FILE *out)
{
    struct shown delay = duration_show(race->delay_ns);

    if (race_has_host(race) && race->delay_ns)
        entry_print(out, "Flips", "if the first starts %s late; less may do", delay.text);
    else if (race_has_host(race))
        entry_print(out, "Flips", "with no delay: the first starts after the host's access");
    else if (!race->flips)
        entry_print(out, "Flips",
                    "not in the simulator, where a delay of the first holds up the "
                    "second too, as on a shared hardware queue");
    else if (race->delay_ns)
        entry_print(out, "Flips", "if the first starts %s late", delay.text);
    else
        entry_print(out, "Flips", "with no delay: the second already ends before the first starts");
}

static void replay_print(const struct races_report *report, const struct race *race, FILE *out)
{
    const struct verification *seen = &race->verification;
    struct shown delay = duration_show(race->replay_delay_ns);

    if (race_has_host(race))
        entry_print(out, "Replay", "not possible: a replay does not run the host's code");
    else if (race->replay == RACE_NOT_REPLAYED)
        entry_print(out, "Replay", "not replayed");
    else if (race->replay == RACE_FAULTED)
        entry_print(out, "Replay", "a delay of %s made an op FAIL or hang", delay.text);
    else if (race->replay == RACE_SAME)
        entry_print(out, "Replay",
                    "a delay of %s left the result the same (%s of the written bytes checked)",
                    delay.text,
                    share_show((double)seen->checked_bytes, (double)seen->written_bytes).text);
    else
        entry_print(out, "Replay", "a delay of %s CHANGED %s of the result%s%s%s", delay.text,
                    size_show(seen->differing_bytes).text,
                    seen->op == NONE ? "" : ", first in the output of ",
                    seen->op == NONE ? "" : op_name(report, seen->op).text,
                    seen->after_atomics ? "; the order of atomic updates may explain that" : "");
}

static void fix_print(const struct races_report *report, const struct race *race, FILE *out)
{
    const struct captured_pair *wait = race->waits.items;
    struct phrase cost = cost_show(report->races, race->cost_ns);

    if (race->fixed_with != NONE) {
        entry_print(out, "Fix", "that of race %u fixes this one too", race->fixed_with + 1);
    } else if (race_has_host(race)) {
        entry_print(out, "Fix",
                    "record an event after the first, and have the host wait for it before it "
                    "%s. Costs at most %s",
                    access_phrases[race->conflict.second_access], cost.text);
    } else if (op_of(report, wait->first)->call == op_of(report, wait->second)->call) {
        entry_print(out, "Fix", "add an edge from %s to %s in their graph. Costs %s",
                    captured_name(report, wait->first).text,
                    captured_name(report, wait->second).text, cost.text);
    } else {
        const struct call *calls = report->trace->calls.items;

        entry_print(out, "Fix",
                    "record an event on stream %" PRId64 " after the first, and have stream "
                    "%" PRId64 " wait for it before the second. Costs %s",
                    stream_id(report, calls[op_of(report, wait->first)->call].stream),
                    stream_id(report, calls[op_of(report, wait->second)->call].stream), cost.text);
    }
}

static void race_print(const struct races_report *report, const struct race *race, FILE *out)
{
    const struct conflict *conflict = &race->conflict;

    fprintf(out, "\n%s %u: %s%s at %#" PRIx64, race->uncertainty ? "Possible race" : "Race",
            array_index(&report->races->races, race) + 1, conflict->exact ? "" : "up to ",
            size_show(conflict->size_bytes).text, conflict->address);
    if (race->pair_count > 1)
        fprintf(out, ", one of %" PRId64 " alike", race->pair_count);
    fputc('\n', out);
    side_print(report, "First", conflict->first, conflict->first_access, out);
    if (race_has_host(race))
        host_print(report->trace, race, out);
    else
        side_print(report, "Second", conflict->second, conflict->second_access, out);
    if (race->uncertainty)
        entry_print(out, "Doubt", "%s", uncertainty_phrases[race->uncertainty]);
    delay_print(race, out);
    replay_print(report, race, out);
    fix_print(report, race, out);
}

static void side_cell(struct table *table, const struct races_report *report, uint32_t captured)
{
    if (captured == NONE)
        table_cell(table, "the host");
    else
        table_cell(table, "op %u %s", op_index(report, captured),
                   name_shorten(captured_name(report, captured).text, SHORT_NAME_WIDTH / 2).text);
}

static void others_print(const struct races_report *report, FILE *out)
{
    struct table table = {.columns = "lllrl"};

    array_each (race, &report->races->races) {
        if (race->analysed)
            continue;
        if (!table.cells.count) {
            fputc('\n', out);
            table_cells(&table, "Race", "first", "second", "bytes", "fixed with");
        }
        table_cell(&table, "%u%s", array_index(&report->races->races, race) + 1,
                   race->uncertainty ? " (possible)" : "");
        side_cell(&table, report, race->conflict.first);
        side_cell(&table, report, race->conflict.second);
        table_cell(&table, "%s", size_show(race->conflict.size_bytes).text);
        if (race->fixed_with == NONE)
            table_cell(&table, "-");
        else
            table_cell(&table, "%u", race->fixed_with + 1);
    }
    table_print(&table, out);
}

static void wait_cells(struct table *table, const struct races_report *report,
                       const struct needless_wait *wait)
{
    const struct call *call = &report->trace->calls.items[wait->call];
    struct sentence what = {0};

    sentence_add(&what, "%s", trace_name(report->trace, call->name));
    if (call->role == CALL_STREAM_WAIT)
        sentence_add(&what, " of stream %" PRId64, stream_id(report, call->stream));
    if (wait->source != NONE)
        sentence_add(&what, " for stream %" PRId64, stream_id(report, wait->source));
    table_cell(table, "%s", cost_show(report->races, wait->gain_ns).text);
    table_cell(table, "%u", wait->count);
    table_cell(table, "%u", wait->call);
    table_cells(table, what.text, ranges_show(report, wait->call).text);
}

static void needless_print(const struct races_report *report, FILE *out)
{
    const struct races *races = report->races;
    struct table table = {.columns = "lrrll", .indent = "  "};
    uint32_t rows = 0, others = 0;

    array_each (wait, &races->needless) {
        if (rows == WAIT_ROWS || (double)wait->gain_ns <= WORTH_A_ROW * (double)races->pace_ns) {
            others += wait->count;
            continue;
        }
        if (!rows++) {
            fputs("\nWaits that no data of the captured steps needs:\n", out);
            table_cells(&table, "gain without it", "count", "call", "wait", "in");
        }
        wait_cells(&table, report, wait);
    }
    table_print(&table, out);
    if (others)
        fprintf(out, "%s%u %swait%s that no data needs would gain %s; --json lists them.\n",
                rows ? "  Removing " : "\nRemoving ", others, rows ? "more " : "", plural(others),
                rows ? "less" : "next to nothing");
    if (rows)
        fputs("  Timing, set-up, other kinds of step or the code after the loop may still need "
              "one.\n",
              out);
}

static void headline_print(const struct races_report *report, FILE *out)
{
    const struct races *races = report->races;
    uint32_t possible = races->races.count - races->certain;

    if (races->certain)
        fprintf(out, "%u race%s", races->certain, plural(races->certain));
    if (possible)
        fprintf(out, "%s%u possible race%s", races->certain ? " and " : "", possible,
                plural(possible));
    fprintf(out, "%s among the %u ops of %u captured step%s.\n",
            races->races.count ? "" : "No race", report->trace->capture->captured_ops.count,
            races->steps, plural(races->steps));
    if (!races->certain && races_proven(races))
        fputs("A replay with a delay changed the result, so the program does have a race.\n", out);
}

void races_print(const struct races_report *report, FILE *out)
{
    const struct races *races = report->races;

    headline_print(report, out);
    array_each (race, &races->races)
        if (race->analysed)
            race_print(report, race, out);
    others_print(report, out);
    needless_print(report, out);
    fputs("\nNot checked:\n", out);
    array_each (text, &races->unchecked.texts)
        wrap_print(out, "  -", 4, *text);
    if (report->no_replay)
        running_print(out, "  -", 4, "Whether the delays change the result: %s", report->no_replay);
    if (races->races.count && !report->trace->capture->frames.count)
        fputs("\nWith `weir record --capture --stacks`, each op shows its file and line.", out);
    if (races->races.count || races->needless.count)
        fputs("\nDelays, costs and gains are simulated, for the program as it runs unrecorded.\n",
              out);
}
