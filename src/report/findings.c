#include "report/findings.h"

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "report/sites.h"

const char *const cause_phrases[CAUSES] = {
    [CAUSE_HOST] = "waiting for the host",
    [CAUSE_STREAM] = "between the ops of a stream",
    [CAUSE_EVENT] = "waiting for another stream",
    [CAUSE_QUEUE] = "behind another stream in a hardware queue",
    [CAUSE_SMS] = "waiting for other kernels to free SMs",
    [CAUSE_COPY_ENGINE] = "waiting for another copy",
    [CAUSE_PROCESS] = "waiting for another process",
    [CAUSE_UNKNOWN] = "waiting for something not in the trace",
};

struct short_name *tallies_shorten(const tally_array *tallies, uint32_t count,
                                   name_shortener *shorten)
{
    const char **names = zeroed_new(count, sizeof *names);

    for (uint32_t i = 0; i < count; i++)
        names[i] = tallies->items[i].name;

    struct short_name *shorts = names_shorten(names, count, SHORT_NAME_WIDTH, shorten);

    free(names);
    return shorts;
}

struct sentence gpu_label(const struct breakdown *breakdown, const struct gpu_usage *gpu)
{
    const struct trace *trace = breakdown->trace;
    const struct device *device = &trace->devices.items[gpu->device];
    const struct process *process = &trace->processes.items[device->process];
    struct sentence label = {0};

    sentence_add(&label, "GPU %d", device->ordinal);
    if (gpu->processes > 1)
        sentence_item(&label, "%u processes", gpu->processes);
    else if (process->rank >= 0)
        sentence_item(&label, "rank %d", process->rank);
    else if (trace->processes.count > 1)
        sentence_item(&label, "pid %" PRId64, process->pid);
    return label;
}

struct sentence stream_label(const struct trace *trace, const struct gpu_usage *gpu,
                             uint32_t stream)
{
    const struct device *device = trace_stream_device(trace, stream);
    struct sentence label = {0};

    if (gpu->processes > 1)
        sentence_add(&label, "%" PRId64 "/%d/", trace->processes.items[device->process].pid,
                     device->ordinal);
    sentence_add(&label, "%" PRId64, trace->streams.items[stream].id);
    return label;
}

static const char *per_step(const struct breakdown *breakdown)
{
    return breakdown->steps.count ? " a step" : "";
}

struct sentence frequency_show(const struct breakdown *breakdown, int64_t count)
{
    struct sentence text = {0};

    if (count < breakdown->steps.count)
        sentence_add(&text, "%" PRId64 " in %u steps", count, breakdown->steps.count);
    else
        sentence_add(&text, "%s%s",
                     amount_show((double)count / MAX(breakdown->steps.count, 1)).text,
                     per_step(breakdown));
    return text;
}

static void idle_print(FILE *out, const struct breakdown *breakdown)
{
    double cause_ns[CAUSES] = {0}, idle_ns = 0;
    struct sentence causes = {0};

    array_each (gpu, &breakdown->gpus) {
        for (int cause = 0; cause < CAUSES; cause++)
            cause_ns[cause] += (double)gpu->idle_cause_ns[cause] / gpu->turns;
        idle_ns += (double)gpu->usage.idle_ns / gpu->turns;
    }
    for (;;) {
        int most = 0;

        for (int cause = 1; cause < CAUSES; cause++)
            most = cause_ns[cause] > cause_ns[most] ? cause : most;
        if (cause_ns[most] <= NOTABLE_SHARE * idle_ns)
            break;
        sentence_item(&causes, "%s %s", share_show(cause_ns[most], idle_ns).text,
                      cause_phrases[most]);
        cause_ns[most] = 0;
    }
    if (causes.length)
        entry_print(out, "Idle", "%s%s%s: %s", mean_show(idle_ns / breakdown->gpus.count).text,
                    per_step(breakdown), breakdown->gpus.count > 1 ? " for the mean GPU" : "",
                    causes.text);
}

static void gaps_print(FILE *out, const struct breakdown *breakdown)
{
    const struct time_distribution *gaps[] = {&breakdown->gaps_within, &breakdown->gaps_across};
    const char *label = "Gaps";

    for (size_t i = 0; i < LENGTH(gaps); i++) {
        if (!gaps[i]->count)
            continue;
        entry_print(out, label, "%s: %s, p50 %s, p95 %s, longest %s",
                    i ? "from an op to one that waits for it on another stream"
                      : "from an op to the next on its stream",
                    frequency_show(breakdown, gaps[i]->count).text,
                    duration_show(gaps[i]->p50_ns).text, duration_show(gaps[i]->p95_ns).text,
                    duration_show(gaps[i]->max_ns).text);
        label = "";
    }
}

static void holdups_print(FILE *out, const struct breakdown *breakdown)
{
    const char *label = "Delays";

    for (int cause = CAUSE_QUEUE; cause < CAUSES; cause++) {
        const struct named_total *held = &breakdown->held[cause];

        if (!held->count ||
            (double)held->time_ns < NOTABLE_SHARE * (double)timeset_length(&breakdown->scope.time))
            continue;
        entry_print(out, label, "ops that were ready to run (%s) each spent %s %s",
                    frequency_show(breakdown, held->count).text,
                    duration_show(held->time_ns / held->count).text, cause_phrases[cause]);
        label = "";
    }
}

/* Whether the streams of GPU would overlap were it not for the profiler. */
static bool overlaps_unprofiled(const struct report_data *data, const struct gpu_usage *gpu)
{
    if (data->unprofiled)
        array_each (other, &data->unprofiled->gpus)
            if (other->device == gpu->device)
                return other->streams.count > 1 && !gpu_is_serial(other);
    return false;
}

static struct sentence overlap_describe(const struct report_data *data, const struct gpu_usage *gpu,
                                        uint32_t rows)
{
    const struct usage *usage = &gpu->usage;
    struct sentence text = {0}, lonely = {0};
    uint32_t lonely_count = 0;

    if (gpu->processes > 1) {
        sentence_add(&text, "without MPS, processes take turns, and a kernel's time includes the "
                            "others' turns: their overlap is only apparent");
        return text;
    }
    if (gpu_is_serial(gpu)) {
        sentence_add(&text, "the %u streams %s overlap", gpu->streams.count,
                     usage->overlap_ns ? "hardly ever" : "never");
        if (gpu_is_chain(gpu))
            sentence_add(&text, ": each waits for the one before, so they are a chain that buys "
                                "nothing over one stream");
        else if (overlaps_unprofiled(data, gpu))
            sentence_add(&text, " as profiled, but would without the profiler's cost");
        else if (data->recorded->pace == PACE_HOST)
            sentence_add(&text, ", as the host launches work more slowly than the GPU runs it");
        return text;
    }
    for (enum work_category work = WORK_COPY; work < WORKS; work++)
        if ((double)usage->work_ns[work] >= NOTABLE_SHARE * (double)usage->busy_ns &&
            usage->work_ns[work])
            sentence_item(
                &text, "compute hides %s of the %s",
                share_show((double)gpu->hidden_ns[work], (double)usage->work_ns[work]).text,
                work == WORK_COPY ? "copying" : "communication");
    array_each (stream, &gpu->streams)
        if (!stream->usage.overlap_ns &&
            (double)stream->usage.busy_ns >= NOTABLE_SHARE * (double)usage->busy_ns &&
            lonely_count++ < rows)
            sentence_item(&lonely, "%s",
                          stream_label(data->recorded->trace, gpu, stream->stream).text);
    if (lonely_count > rows)
        sentence_add(&lonely, " and %u more", lonely_count - rows);
    if (lonely_count)
        sentence_item(&text, "nothing ever overlaps stream%s %s", plural(lonely_count),
                      lonely.text);
    return text;
}

static void overlap_print(FILE *out, const struct report_data *data, uint32_t rows)
{
    const struct breakdown *breakdown = data->recorded;
    uint32_t printed = 0;

    array_each (gpu, &breakdown->gpus) {
        if (gpu->streams.count < 2 || printed > rows / 2)
            continue;

        struct sentence text = overlap_describe(data, gpu, rows);
        bool several = breakdown->gpus.count > 1;

        if (text.length)
            entry_print(out, printed++ ? "" : "Overlap", "%s%s%s",
                        several ? gpu_label(breakdown, gpu).text : "", several ? ": " : "",
                        text.text);
    }
}

static void blocking_print(FILE *out, const struct breakdown *breakdown, uint32_t rows)
{
    for (uint32_t i = 0; i < MIN(breakdown->blocking_calls.count, rows); i++) {
        const struct named_total *call = &breakdown->blocking_calls.items[i];
        struct sentence text = {0};

        sentence_add(&text, "%s: %s, %s each", call->name,
                     frequency_show(breakdown, call->count).text,
                     duration_show(call->time_ns / call->count).text);
        if (call->idle_ns)
            sentence_item(&text, "leaving the GPU idle for %s",
                          duration_show(call->idle_ns / call->count).text);
        entry_print(out, i ? "" : "Blocking", "%s", text.text);
        sites_of_name_print(out, breakdown, &breakdown->blocking_sites, call->name, rows);
    }
    for (uint32_t i = 0; i < MIN(breakdown->pageable_copies.count, rows); i++) {
        const struct named_total *copy = &breakdown->pageable_copies.items[i];

        entry_print(out, i ? "" : "Pageable", "%s: %s, %s%s%s each", copy->name,
                    frequency_show(breakdown, copy->count).text,
                    copy->bytes ? size_show(copy->bytes / copy->count).text : "",
                    copy->bytes ? " in " : "", duration_show(copy->time_ns / copy->count).text);
        sites_of_name_print(out, breakdown, &breakdown->pageable_sites, copy->name, rows);
    }
}

static void transfers_print(FILE *out, const struct breakdown *breakdown)
{
    struct sentence text = {0};

    for (int kind = 0; kind < COLLECTIVE_KINDS; kind++) {
        const struct transfer_total *total = &breakdown->transfers[kind];

        if (total->sized_ns > 0)
            sentence_item(&text, "%s %s%s GB/s", collective_kind_names[kind],
                          total->incomplete ? "at least " : "",
                          amount_show(transfer_bytes_per_s(total) / 1e9).text);
    }
    if (text.length)
        entry_print(out, "Network", "bus bandwidth of %s", text.text);
}

static struct sentence lateness_describe(const struct breakdown *breakdown,
                                         const struct straggler *straggler)
{
    static const char *const phrases[] = {
        [LATE_COMPUTE] = "computes", [LATE_COPY] = "copies", [LATE_HOST] = "waits for its host"};
    struct sentence text = {0};

    if (straggler->reason != LATE_UNKNOWN)
        sentence_add(&text, "; its GPU %s for %s%s longer than the others'",
                     phrases[straggler->reason], duration_show(straggler->excess_ns).text,
                     per_step(breakdown));
    return text;
}

static void straggler_print(FILE *out, const struct breakdown *breakdown)
{
    if (!breakdown->stragglers.count)
        return;

    const struct straggler *worst = &breakdown->stragglers.items[0];
    const struct process *process = &breakdown->trace->processes.items[worst->process];
    bool several_hosts = false;

    array_each (other, &breakdown->trace->processes)
        several_hosts = several_hosts || other->host != process->host;
    entry_print(
        out, "Straggler",
        "%s %" PRId64
        " is the last to join %u of %u collectives, and keeps others waiting for %s%s%s%s",
        process->rank < 0 ? "pid" : "rank", process->rank < 0 ? process->pid : process->rank,
        worst->collectives, breakdown->collectives,
        worst->wait_ns ? mean_show(straggler_step_wait_ns(breakdown, worst)).text : "no time",
        per_step(breakdown), several_hosts ? ", if the hosts' clocks agree" : "",
        lateness_describe(breakdown, worst).text);
}

/* What nearly every sound trace has some of. */
static bool anomaly_is_routine(const char *kind)
{
    static const char *const patterns[] = {
        "*inferred*", "*guessed*",     "added_record",     "assumed_device",   "call_twice",
        "open_range", "shifted_clock", "unknown_category", "wait_without_call"};

    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (text_matches(patterns[i], kind))
            return true;
    return false;
}

static void anomalies_print(FILE *out, const struct trace *trace)
{
    const char *label = "Records";

    array_each (anomaly, &trace->anomalies) {
        if (anomaly_is_routine(trace_name(trace, anomaly->kind)) && !verbose_output)
            continue;
        entry_print(out, label, "%s (%" PRId64 ")",
                    trace_name(trace, anomaly->detail ?: anomaly->kind), anomaly->count);
        label = "";
    }
    if (!trace->anomalies.count && verbose_output)
        entry_print(out, label, "none %s lost, repaired or guessed",
                    trace_meta(trace, META_CUT) ? "before the cut was" : "was");
}

void findings_print(FILE *out, const struct report_data *data, uint32_t rows)
{
    const struct breakdown *breakdown = data->recorded;

    idle_print(out, breakdown);
    if (verbose_output)
        gaps_print(out, breakdown);
    holdups_print(out, breakdown);
    overlap_print(out, data, rows);
    transfers_print(out, breakdown);
    straggler_print(out, breakdown);
    blocking_print(out, breakdown, (rows + 1) / 2);
    anomalies_print(out, breakdown->trace);
}
