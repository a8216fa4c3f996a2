#include "model/whatif/verdict.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/time.h"

/* Bounds can be narrower than what either engine gets right, so a smaller ratio is not believed. */
static const double RESOLUTION = 1.01;
/* The ratio by which a baseline may miss the recording without a warning. */
static const double TOLERATED_MISS = 1.10;

static const struct gain no_gain = {1, 1, 1};

const char *const verdict_names[] = {"faster", "slower", "same", "unclear"};

struct gain outcome_gain(const struct outcome *outcome)
{
    if (outcome->step_speedup > 0)
        return (struct gain){outcome->step_speedup, outcome->step_speedup_low,
                             outcome->step_speedup_high};
    return (struct gain){outcome->speedup, outcome->speedup_low, outcome->speedup_high};
}

/* Whether A is above B by more than their bounds, and by more than an engine can resolve. */
static bool gain_beats(struct gain a, struct gain b)
{
    return a.low > b.high * RESOLUTION;
}

enum verdict gain_verdict(struct gain gain)
{
    if (gain_beats(gain, no_gain))
        return VERDICT_FASTER;
    if (gain_beats(no_gain, gain))
        return VERDICT_SLOWER;
    return gain.high < GAIN_WORTH_A_CHANGE && gain.low > 1 / GAIN_WORTH_A_CHANGE ? VERDICT_SAME
                                                                                 : VERDICT_UNCLEAR;
}

bool answer_leads(const struct answer *answer, uint32_t index)
{
    struct gain own = outcome_gain(answer_outcome(answer, index));

    for (uint32_t i = 0; i <= answer->changed.count; i++)
        if (gain_beats(outcome_gain(answer_outcome(answer, i)), own))
            return false;
    return true;
}

uint32_t answer_best(const struct answer *answer)
{
    uint32_t best = NONE;

    for (uint32_t i = 0; i <= answer->changed.count; i++) {
        if (!answer_leads(answer, i))
            continue;
        if (best != NONE)
            return NONE;
        best = i;
    }
    return best;
}

/* The value of SETTING's change of KIND, or 0. */
static int64_t count_of(const struct setting *setting, enum change_kind kind)
{
    const struct change *change = setting_find(setting, kind);

    return change ? change->number : 0;
}

/* For two settings of one sweep, which list the same changes. */
static bool alike_but_for(const struct setting *a, const struct setting *b, enum change_kind kind)
{
    for (uint32_t i = 0; i < a->changes.count && i < b->changes.count; i++) {
        const struct change *left = &a->changes.items[i], *right = &b->changes.items[i];

        if (left->kind != kind && left->value && right->value &&
            strcmp(left->value, right->value) != 0)
            return false;
    }
    return true;
}

double answer_efficiency(const struct answer *answer, const struct setting *settings,
                         uint32_t index)
{
    static const enum change_kind counted[] = {CHANGE_WORKERS, CHANGE_STREAMS, CHANGE_DEVICES};

    for (const enum change_kind *kind = counted; kind < counted + LENGTH(counted); kind++) {
        int64_t own = count_of(&settings[index], *kind), least = own;
        uint32_t reference = index;
        bool varies = false;

        for (uint32_t i = 0; own && i < answer->changed.count; i++) {
            int64_t count = count_of(&settings[i], *kind);

            if (count == own || !alike_but_for(&settings[i], &settings[index], *kind))
                continue;
            varies = true;
            reference = count < least ? i : reference;
            least = MIN(least, count);
        }
        if (varies)
            return outcome_gain(&answer->changed.items[index]).value /
                   outcome_gain(&answer->changed.items[reference]).value * (double)least /
                   (double)own;
    }
    return NAN;
}

void answer_add_warnings(const struct answer *answer, const struct model *model,
                         struct warnings *warnings)
{
    const struct summary *recorded = &answer->recorded, *baseline = &answer->baseline.summary;
    const char *producer = trace_meta(model->trace, META_PRODUCER);
    bool stepped = recorded->step_ns && baseline->step_ns;
    int64_t recorded_ns = stepped ? recorded->step_ns : recorded->span_ns;
    int64_t baseline_ns = stepped ? baseline->step_ns : baseline->span_ns;
    /* A baseline is meant to be faster by the profiler's cost, which workers may pay in turn. */
    double excused_ns = (double)model->step_overhead_ns * MAX(recorded->workers, 1);
    bool too_slow = (double)baseline_ns > (double)recorded_ns * TOLERATED_MISS;
    bool too_fast = (double)baseline_ns + excused_ns < (double)recorded_ns / TOLERATED_MISS;

    if (producer && (!strcmp(producer, "simulate") || !strcmp(producer, "replay")))
        warnings_add(warnings,
                     "this trace came from `weir %s`, not from the program: the bounds leave out "
                     "the error that it already holds",
                     producer);
    if (model->alternatives.count && answer->changed.count)
        warnings_add(warnings,
                     "the trace does not show whether a thread works or sleeps until a host "
                     "function has run, so the bounds cover both");
    if (too_slow || too_fast)
        warnings_add(warnings,
                     "with no change, %s takes %s where the trace took %s: something in this "
                     "program is not reproduced, so the speed-ups may be off by more than their "
                     "bounds",
                     stepped ? "a step" : "the run", duration_show(baseline_ns).text,
                     duration_show(recorded_ns).text);
}
