#include "report/findings.h"

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"

const char *const cause_phrases[CAUSES] = {"host late",      "stream order", "event",
                                           "hardware queue", "SMs full",     "copy engine busy",
                                           "other process",  "unexplained"};

struct sentence card_label(const struct review *review, const struct card_usage *card)
{
    const struct trace *trace = review->trace;
    const struct device *device = &trace->devices.items[card->device];
    const struct process *process = &trace->processes.items[device->process];
    struct sentence label = {0};

    sentence_add(&label, "GPU %d", device->ordinal);
    if (card->processes > 1)
        sentence_item(&label, "%u processes", card->processes);
    else if (process->rank >= 0)
        sentence_item(&label, "rank %d", process->rank);
    else if (trace->processes.count > 1)
        sentence_item(&label, "pid %" PRId64, process->pid);
    return label;
}

struct sentence stream_label(const struct trace *trace, const struct card_usage *card,
                             uint32_t stream)
{
    const struct device *device = trace_stream_device(trace, stream);
    struct sentence label = {0};

    if (card->processes > 1)
        sentence_add(&label, "%" PRId64 "/%d/", trace->processes.items[device->process].pid,
                     device->ordinal);
    sentence_add(&label, "%" PRId64, trace->streams.items[stream].id);
    return label;
}

static const char *per_step(const struct review *review)
{
    return review->steps.count ? " a step" : "";
}

/* How often something happened, COUNT times in the steps of all workers. */
static struct sentence frequency_show(const struct review *review, int64_t count)
{
    struct sentence text = {0};

    if (count < review->steps.count)
        sentence_add(&text, "%" PRId64 " in %u steps", count, review->steps.count);
    else
        sentence_add(&text, "%s%s", amount_show((double)count / MAX(review->steps.count, 1)).text,
                     per_step(review));
    return text;
}

static void idle_print(FILE *out, const struct review *review)
{
    double cause_ns[CAUSES] = {0}, idle_ns = 0;
    struct sentence causes = {0};

    array_each (card, &review->cards) {
        for (int cause = 0; cause < CAUSES; cause++)
            cause_ns[cause] += (double)card->idle_cause_ns[cause];
        idle_ns += (double)card->usage.idle_ns;
    }
    for (;;) {
        int most = 0;

        for (int cause = 1; cause < CAUSES; cause++)
            most = cause_ns[cause] > cause_ns[most] ? cause : most;
        if (cause_ns[most] <= 0)
            break;
        sentence_item(&causes, "%s %s", cause_phrases[most],
                      share_show(cause_ns[most], idle_ns).text);
        cause_ns[most] = 0;
    }
    if (causes.length)
        entry_print(out, "Idle", "%s%s%s: %s",
                    mean_show(idle_ns / review->cards.count / review->scope.turns).text,
                    per_step(review), review->cards.count > 1 ? " for the mean GPU" : "",
                    causes.text);
}

static void gaps_print(FILE *out, const struct review *review)
{
    const struct spread *gaps[] = {&review->gaps_within, &review->gaps_across};
    const char *label = "Gaps";

    for (size_t i = 0; i < LENGTH(gaps); i++) {
        if (!gaps[i]->count)
            continue;
        entry_print(out, label, "%s: %s, p50 %s, p95 %s, longest %s",
                    i ? "across streams" : "within streams",
                    frequency_show(review, gaps[i]->count).text,
                    duration_show(gaps[i]->p50_ns).text, duration_show(gaps[i]->p95_ns).text,
                    duration_show(gaps[i]->max_ns).text);
        label = "";
    }
}

static void holdups_print(FILE *out, const struct review *review)
{
    const char *label = "Held up";

    for (int cause = CAUSE_QUEUE; cause < CAUSES; cause++) {
        const struct tally *held = &review->held[cause];

        if (!held->count ||
            (double)held->time_ns < NOTABLE_SHARE * (double)timeset_length(&review->scope.time))
            continue;
        entry_print(out, label, "%s: of the ready ops, %s, for %s each", cause_phrases[cause],
                    frequency_show(review, held->count).text,
                    duration_show(held->time_ns / held->count).text);
        label = "";
    }
}

/* Whether the streams of CARD would overlap were it not for the profiler. */
static bool overlaps_unprofiled(const struct study *study, const struct card_usage *card)
{
    if (study->unprofiled)
        array_each (other, &study->unprofiled->cards)
            if (other->device == card->device)
                return other->streams.count > 1 && !card_is_serial(other);
    return false;
}

static struct sentence overlap_describe(const struct study *study, const struct card_usage *card,
                                        uint32_t rows)
{
    const struct usage *usage = &card->usage;
    struct sentence text = {0}, lonely = {0};
    uint32_t lonely_count = 0;

    if (card->processes > 1) {
        sentence_add(&text, "without MPS, processes take turns, and a kernel's time includes the "
                            "others' turns: their overlap is only apparent");
        return text;
    }
    if (card_is_serial(card)) {
        sentence_add(&text, "the %u streams %s overlap", card->streams.count,
                     usage->overlap_ns ? "hardly ever" : "never");
        if (card_is_chain(card))
            sentence_add(&text, ": each waits for the one before, so they are a chain that buys "
                                "nothing over one stream");
        else if (overlaps_unprofiled(study, card))
            sentence_add(&text, " as profiled, but would without the profiler's cost");
        else if (study->recorded->pace == PACE_HOST)
            sentence_add(&text, ", as the host launches work more slowly than the GPU runs it");
        return text;
    }
    for (enum work work = WORK_COPY; work < WORKS; work++)
        if ((double)usage->work_ns[work] >= NOTABLE_SHARE * (double)usage->busy_ns &&
            usage->work_ns[work])
            sentence_item(
                &text, "compute hides %s of the %s",
                share_show((double)card->hidden_ns[work], (double)usage->work_ns[work]).text,
                work == WORK_COPY ? "copying" : "communication");
    array_each (stream, &card->streams)
        if (!stream->usage.overlap_ns &&
            (double)stream->usage.busy_ns >= NOTABLE_SHARE * (double)usage->busy_ns &&
            lonely_count++ < rows)
            sentence_item(&lonely, "%s",
                          stream_label(study->recorded->trace, card, stream->stream).text);
    if (lonely_count > rows)
        sentence_add(&lonely, " and %u more", lonely_count - rows);
    if (lonely_count)
        sentence_item(&text, "nothing ever overlaps stream%s %s", plural(lonely_count),
                      lonely.text);
    return text;
}

static void overlap_print(FILE *out, const struct study *study, uint32_t rows)
{
    const struct review *review = study->recorded;
    uint32_t printed = 0;

    array_each (card, &review->cards) {
        if (card->streams.count < 2 || printed > rows / 2)
            continue;

        struct sentence text = overlap_describe(study, card, rows);
        bool several = review->cards.count > 1;

        if (text.length)
            entry_print(out, printed++ ? "" : "Overlap", "%s%s%s",
                        several ? card_label(review, card).text : "", several ? ": " : "",
                        text.text);
    }
}

static void blocking_print(FILE *out, const struct review *review, uint32_t rows)
{
    for (uint32_t i = 0; i < MIN(review->blocking_calls.count, rows); i++) {
        const struct tally *call = &review->blocking_calls.items[i];
        struct sentence text = {0};

        sentence_add(&text, "%s: %s, %s each", call->name, frequency_show(review, call->count).text,
                     duration_show(call->time_ns / call->count).text);
        if (call->idle_ns)
            sentence_item(&text, "leaving the GPU idle for %s",
                          duration_show(call->idle_ns / call->count).text);
        entry_print(out, i ? "" : "Blocking", "%s", text.text);
    }
    for (uint32_t i = 0; i < MIN(review->pageable_copies.count, rows); i++) {
        const struct tally *copy = &review->pageable_copies.items[i];

        entry_print(out, i ? "" : "Pageable", "%s: %s, %s%s%s each", copy->name,
                    frequency_show(review, copy->count).text,
                    copy->bytes ? size_show(copy->bytes / copy->count).text : "",
                    copy->bytes ? " in " : "", duration_show(copy->time_ns / copy->count).text);
    }
}

static void straggler_print(FILE *out, const struct review *review)
{
    if (!review->stragglers.count)
        return;

    const struct straggler *worst = &review->stragglers.items[0];
    const struct process *process = &review->trace->processes.items[worst->process];
    bool several_hosts = false;

    array_each (other, &review->trace->processes)
        several_hosts = several_hosts || other->host != process->host;
    entry_print(
        out, "Straggler",
        "%s %" PRId64
        " is the last to join %u of %u collectives, and keeps others waiting for %s%s%s",
        process->rank < 0 ? "pid" : "rank", process->rank < 0 ? process->pid : process->rank,
        worst->collectives, review->collectives,
        worst->wait_ns ? mean_show((double)worst->wait_ns / review->scope.turns).text : "no time",
        per_step(review), several_hosts ? ", if the hosts' clocks agree" : "");
}

static void anomalies_print(FILE *out, const struct trace *trace)
{
    struct sentence text = {0};

    array_each (anomaly, &trace->anomalies)
        sentence_item(&text, "%s %" PRId64, trace_name(trace, anomaly->kind), anomaly->count);
    if (text.length)
        entry_print(out, "Records", "lost, repaired or guessed: %s (--json has the details)",
                    text.text);
    else
        entry_print(out, "Records", "none %s lost, repaired or guessed",
                    trace_meta(trace, META_CUT) ? "before the cut was" : "was");
}

void findings_print(FILE *out, const struct study *study, uint32_t rows)
{
    const struct review *review = study->recorded;

    idle_print(out, review);
    gaps_print(out, review);
    holdups_print(out, review);
    overlap_print(out, study, rows);
    straggler_print(out, review);
    blocking_print(out, review, (rows + 1) / 2);
    anomalies_print(out, review->trace);
}
