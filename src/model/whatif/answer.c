#include "model/whatif/answer.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/stats.h"

/* Times are at least 1 ns, so that ops without duration give no infinite ratio. */
static double span_speedup(const struct summary *baseline, const struct summary *changed)
{
    return (double)MAX(baseline->span_ns - baseline->idle_ns, 1) /
           (double)MAX(changed->span_ns - changed->idle_ns, 1);
}

static double step_speedup(const struct summary *baseline, const struct summary *changed)
{
    if (baseline->steps_per_s <= 0 || changed->steps_per_s <= 0)
        return NAN;
    return changed->steps_per_s / baseline->steps_per_s;
}

/* Workers that share a GPU finish steps in bursts. Whether a pause falls inside the measured
 * interval or just before it then matters, unless there are many steps. */
static void bursts_allow_for(struct outcome *outcome, const struct summary *baseline)
{
    struct summary *run = &outcome->summary;
    int64_t pause_ns =
        (run->step_p99_ns - run->step_p50_ns) - (baseline->step_p99_ns - baseline->step_p50_ns);

    if (run->workers < 2 || pause_ns <= 0 || !run->step_ns)
        return;

    double margin = 1 + (double)pause_ns * run->workers / ((double)run->step_ns * run->steps);

    run->steps_per_s_low /= margin;
    run->steps_per_s_high *= margin;
    outcome->step_speedup_low /= margin;
    outcome->step_speedup_high *= margin;
}

/* Widens the bounds of OUTCOME to cover those of OTHER. */
static void bounds_cover(struct outcome *outcome, const struct outcome *other)
{
    struct summary *run = &outcome->summary;

    run->span_low_ns = MIN(run->span_low_ns, other->summary.span_low_ns);
    run->span_high_ns = MAX(run->span_high_ns, other->summary.span_high_ns);
    run->steps_per_s_low = fmin(run->steps_per_s_low, other->summary.steps_per_s_low);
    run->steps_per_s_high = fmax(run->steps_per_s_high, other->summary.steps_per_s_high);
    outcome->speedup_low = fmin(outcome->speedup_low, other->speedup_low);
    outcome->speedup_high = fmax(outcome->speedup_high, other->speedup_high);
    outcome->step_speedup_low = fmin(outcome->step_speedup_low, other->step_speedup_low);
    outcome->step_speedup_high = fmax(outcome->step_speedup_high, other->step_speedup_high);
}

void outcome_of_variants(struct outcome *outcome, const struct summary *baseline,
                         const struct summary *changed, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double whole = span_speedup(&baseline[i], &changed[i]);
        double steady = step_speedup(&baseline[i], &changed[i]);
        struct outcome variant = {changed[i], whole, whole, whole, steady, steady, steady};

        if (i)
            bounds_cover(outcome, &variant);
        else
            *outcome = variant;
    }
    bursts_allow_for(outcome, baseline);
}

/* The mean of COUNT summaries of one graph, but for the percentiles. */
static struct summary summaries_mean(const struct summary *rounds, size_t count)
{
    struct moments span = {0}, idle = {0}, step = {0}, rate = {0}, groups[SUMMARY_GROUPS] = {0};
    struct summary mean = *rounds;

    for (const struct summary *round = rounds; round < rounds + count; round++) {
        moments_add(&span, (double)round->span_ns);
        moments_add(&idle, (double)round->idle_ns);
        moments_add(&step, (double)round->step_ns);
        moments_add(&rate, round->steps_per_s);
        for (uint32_t i = 0; i < mean.group_count; i++)
            moments_add(&groups[i], (double)round->groups[i].step_ns);
    }

    double margin_ns = moments_margin(&span);

    mean.span_ns = llround(span.mean);
    mean.span_low_ns = llround(fmax(span.mean - margin_ns, 0));
    mean.span_high_ns = llround(fmin(span.mean + margin_ns, 2.0 * TRACE_TIME_LIMIT_NS));
    mean.idle_ns = llround(idle.mean);
    mean.step_ns = llround(step.mean);
    mean.steps_per_s = rate.mean;
    mean.steps_per_s_low = fmax(rate.mean - moments_margin(&rate), 0);
    mean.steps_per_s_high = rate.mean + moments_margin(&rate);
    for (uint32_t i = 0; i < mean.group_count; i++)
        mean.groups[i].step_ns = llround(groups[i].mean);
    return mean;
}

/* The factor by which a speed-up is uncertain. Pairing the rounds cancels drift, and logarithms
 * make a slow-down as uncertain as its inverse. */
static double speedup_spread(double (*speedup)(const struct summary *, const struct summary *),
                             const struct summary *baseline, const struct summary *changed,
                             size_t count)
{
    struct moments logarithms = {0};

    if (baseline == changed)
        return 1;
    for (size_t i = 0; i < count; i++)
        moments_add(&logarithms, log(speedup(&baseline[i], &changed[i])));
    return exp(moments_margin(&logarithms));
}

void outcome_of_rounds(struct outcome *outcome, const struct summary *baseline,
                       const struct summary *changed, size_t count, time_array *intervals)
{
    struct summary before = summaries_mean(baseline, count), after = summaries_mean(changed, count);
    double whole = span_speedup(&before, &after), steady = step_speedup(&before, &after);
    double whole_spread = speedup_spread(span_speedup, baseline, changed, count);
    double steady_spread = speedup_spread(step_speedup, baseline, changed, count);

    summary_set_percentiles(&after, intervals);
    *outcome = (struct outcome){
        .summary = after,
        .speedup = whole,
        .speedup_low = whole / whole_spread,
        .speedup_high = whole * whole_spread,
        .step_speedup = steady,
        .step_speedup_low = steady / steady_spread,
        .step_speedup_high = steady * steady_spread,
    };
    if (baseline != changed)
        bursts_allow_for(outcome, &before);
}

static int64_t time_times(int64_t time_ns, double factor)
{
    return llround(fmin((double)time_ns * factor, 2.0 * TRACE_TIME_LIMIT_NS));
}

void outcome_widen(struct outcome *outcome, double time_margin, double gain_margin)
{
    struct summary *run = &outcome->summary;

    run->span_low_ns = MIN(time_times(run->span_low_ns, 1 / (1 + time_margin)), run->span_ns);
    run->span_high_ns = MAX(time_times(run->span_high_ns, 1 + time_margin), run->span_ns);
    run->steps_per_s_low /= 1 + time_margin;
    run->steps_per_s_high *= 1 + time_margin;
    outcome->speedup_low /= 1 + gain_margin;
    outcome->speedup_high *= 1 + gain_margin;
    outcome->step_speedup_low /= 1 + gain_margin;
    outcome->step_speedup_high *= 1 + gain_margin;
}

/* BOUND over VALUE; 1 where there is no value. */
static double bound_factor(double bound, double value)
{
    return value > 0 && bound > 0 ? bound / value : 1;
}

void outcome_widen_like(struct outcome *outcome, const struct outcome *other)
{
    const struct summary *like = &other->summary;
    struct summary *run = &outcome->summary;
    double span_ns = (double)like->span_ns;

    run->span_low_ns =
        time_times(run->span_low_ns, bound_factor((double)like->span_low_ns, span_ns));
    run->span_high_ns =
        time_times(run->span_high_ns, bound_factor((double)like->span_high_ns, span_ns));
    run->steps_per_s_low *= bound_factor(like->steps_per_s_low, like->steps_per_s);
    run->steps_per_s_high *= bound_factor(like->steps_per_s_high, like->steps_per_s);
    outcome->speedup_low *= bound_factor(other->speedup_low, other->speedup);
    outcome->speedup_high *= bound_factor(other->speedup_high, other->speedup);
    outcome->step_speedup_low *= bound_factor(other->step_speedup_low, other->step_speedup);
    outcome->step_speedup_high *= bound_factor(other->step_speedup_high, other->step_speedup);
}

static bool setting_has_extremes(const struct setting *setting)
{
    array_each (change, &setting->changes)
        if (change_types[change->kind].has_extremes || change->leftover_ns)
            return true;
    return false;
}

setting_array settings_with_extremes(const struct setting *settings, size_t count)
{
    setting_array all = {0};

    for (size_t i = 0; i < count; i++) {
        struct setting extreme = settings[i];

        if (!setting_has_extremes(&extreme))
            continue;
        extreme.estimate = ESTIMATE_FASTEST;
        array_push(&all, extreme);
        extreme.estimate = ESTIMATE_SLOWEST;
        array_push(&all, extreme);
    }
    for (size_t i = 0; i < count; i++)
        array_push(&all, settings[i]);
    return all;
}

void answer_fold_extremes(struct answer *answer, const struct setting *settings, size_t count)
{
    if (answer->changed.count == count)
        return;

    const struct outcome *extreme = answer->changed.items;
    struct outcome *outcomes = answer->changed.items + answer->changed.count - count;

    for (size_t i = 0; i < count; i++) {
        if (setting_has_extremes(&settings[i])) {
            bounds_cover(&outcomes[i], extreme++);
            bounds_cover(&outcomes[i], extreme++);
        }
    }
    assert(extreme == outcomes);
    memmove(answer->changed.items, outcomes, count * sizeof *outcomes);
    answer->changed.count = count;
}

void answer_cover(struct answer *answer, const struct answer *other)
{
    assert(answer->changed.count == other->changed.count);
    for (uint32_t i = 0; i < answer->changed.count; i++)
        bounds_cover(&answer->changed.items[i], &other->changed.items[i]);
}

void answer_free(struct answer *answer)
{
    array_free(&answer->changed);
    array_free(&answer->verifications);
    trace_free(answer->trace);
    answer->trace = NULL;
}
