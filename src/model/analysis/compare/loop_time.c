/* A report describes the steady steps, but a program is slower wherever its loop loses time: in an
 * evaluation, a checkpoint or a pause. So a comparison times every step from the end of the
 * warm-up on, each from the end of the one before.
 *
 * Such steps differ by design, and that must not pass for noise, or no loop that evaluates could
 * ever be judged. Two things tell design from noise: what comes back in a fixed cycle, and what
 * both traces have at the same step. */
#include "model/analysis/compare/loop_time.h"

#include <assert.h>
#include <string.h>

#include "base/number.h"
#include "base/series.h"
#include "base/stats.h"
#include "base/text.h"
#include "model/graph/steps/steps.h"

enum {
    LONGEST_CYCLE = 512, /* in steps */
    LEAST_CYCLES = 3,    /* fewer are too easily chance */
    CYCLE_GAIN = 8,      /* the factor by which a cycle must lower the variance */
};

/* A time that was measured once shows no noise, and is trusted to within this factor. */
#define LONE_STEP_FACTOR 1.5

/* A step that takes this many times the median holds a pause. */
#define PAUSE_FACTOR 10

#define PROFILER_STEP "ProfilerStep#"

typedef const struct step_interval *interval_ref;
typedef ARRAY(interval_ref) interval_refs;

struct loop_walk {
    const struct trace *trace;
    uint32_t *op_counts;   /* for each step */
    uint32_t *group_sizes; /* scratch, for each group */
    int64_t *savings_ns;   /* for each step: what is to be taken off its time */
    double steady_ns;      /* the mean of the steady steps */
    bool with_idle;
};

static const struct step *step_of(const struct loop_walk *walk, interval_ref interval)
{
    return &walk->trace->steps.items[interval->step];
}

/* The position among a worker's STEPS of the one that ends the warm-up: the first that is steady,
 * or that is one of several which do other work, as training does before a longer evaluation. */
static uint32_t warm_up_end(const struct loop_walk *walk, const interval_refs *steps)
{
    uint32_t steady = 0;

    while (!step_is_typical(step_of(walk, steps->items[steady])))
        steady++;

    uint32_t steady_ops = walk->op_counts[steps->items[steady]->step], first = 0;

    array_each (interval, steps)
        walk->group_sizes[step_of(walk, *interval)->group] = 0;
    array_each (interval, steps)
        if (!(step_of(walk, *interval)->flags & STEP_CAPTURED))
            walk->group_sizes[step_of(walk, *interval)->group] +=
                walk->op_counts[(*interval)->step] != steady_ops;
    while (first < steady && walk->group_sizes[step_of(walk, steps->items[first])->group] < 2)
        first++;
    return first;
}

/* Whether the time from the end of BEFORE to that of STEP is the program's own. A capture holds it
 * up, and PyTorch's profiler leaves out the steps between its cycles. */
static bool follows_directly(const struct trace *trace, const struct step *before,
                             const struct step *step)
{
    const char *earlier = trace_name(trace, before->name), *later = trace_name(trace, step->name);
    int64_t from, to;

    if ((before->flags | step->flags) & STEP_CAPTURED)
        return false;
    return !text_starts(earlier, PROFILER_STEP) || !text_starts(later, PROFILER_STEP) ||
           !integer_parse(earlier + strlen(PROFILER_STEP), 0, INT32_MAX, &from) ||
           !integer_parse(later + strlen(PROFILER_STEP), 0, INT32_MAX, &to) ||
           to - from <= (int64_t)step->number - before->number;
}

/* A step with none to follow is timed from its own start, on the host if that is marked. */
static void lone_step_add(struct loop_time *loop, const struct loop_walk *walk,
                          interval_ref interval)
{
    const struct step *step = step_of(walk, interval);
    struct interval time = {interval->start_ns, interval->end_ns};

    if (strcmp(trace_name(walk->trace, step->name), WHOLE_STEP_NAME) != 0)
        time =
            (struct interval){MIN(time.start_ns, step->start_ns), MAX(time.end_ns, step->end_ns)};
    array_push(&loop->steps, (struct loop_step){time.end_ns, time.end_ns - time.start_ns, true});
}

/* The loop is timed from the end of step LAST on, so a pause before that step counts here. */
static int64_t warm_up_excess_ns(const struct loop_walk *walk, const interval_refs *steps,
                                 uint32_t last)
{
    int64_t excess_ns = 0;

    for (uint32_t i = 0; last && i <= last; i++) {
        interval_ref interval = steps->items[i], before = steps->items[i ? i - 1 : 0];
        int64_t from_ns = i && walk->with_idle ? before->end_ns : interval->start_ns;
        int64_t time_ns = interval->end_ns - from_ns - walk->savings_ns[interval->step];

        if (follows_directly(walk->trace, step_of(walk, before), step_of(walk, interval)))
            excess_ns += MAX(time_ns - (int64_t)walk->steady_ns, 0);
    }
    return excess_ns;
}

/* An unlike step that is quicker than a steady one cannot hold that one's work. Unless the program
 * marked it as a step, it adds to the time and not to the count. As the last, it was cut short. */
static void worker_add(struct loop_time *loop, const struct loop_walk *walk,
                       const interval_refs *steps)
{
    uint32_t first = warm_up_end(walk, steps), count_before = loop->steps.count;
    int64_t carried_ns = 0;

    loop->warm_up_ns += warm_up_excess_ns(walk, steps, first);
    for (uint32_t i = first + 1; i < steps->count; i++) {
        interval_ref before = steps->items[i - 1], interval = steps->items[i];
        const struct step *step = step_of(walk, interval);
        int64_t idle_ns = MIN(step->idle_ns, interval->start_ns - before->end_ns);
        int64_t time_ns = interval->end_ns - before->end_ns - (walk->with_idle ? 0 : idle_ns) -
                          walk->savings_ns[interval->step];
        bool steady = step->flags & STEP_STEADY;
        bool partial = !steady && (double)time_ns < walk->steady_ns;

        if (!follows_directly(walk->trace, step_of(walk, before), step) ||
            (partial && i + 1 == steps->count))
            continue;
        if (partial && !strcmp(trace_name(walk->trace, step->name), PERIOD_NAME)) {
            carried_ns += time_ns;
            continue;
        }
        array_push(&loop->steps, (struct loop_step){interval->end_ns, time_ns + carried_ns,
                                                    steady && !carried_ns});
        carried_ns = 0;
    }
    for (uint32_t i = first; loop->steps.count == count_before; i++)
        if (steps->items[i]->counted)
            lone_step_add(loop, walk, steps->items[i]);
    loop->steps.items[loop->steps.count - 1].time_ns += carried_ns;
}

static bool has_counted_step(const interval_refs *steps)
{
    array_each (interval, steps)
        if ((*interval)->counted)
            return true;
    return false;
}

static int loop_step_compare(const void *left, const void *right)
{
    const struct loop_step *a = left, *b = right;

    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->time_ns, b->time_ns);
}

/* Where only an excerpt was SIMULATED, each recorded step is taken to save what its representative
 * does. So the steps keep their own noise, on which the verdict rests. */
static int64_t *savings_new(const struct trace *simulated)
{
    const struct excerpt *excerpt = &simulated->excerpt;
    int64_t *savings_ns = zeroed_new(simulated->steps.count, sizeof *savings_ns);
    step_interval_array before = {0}, after = {0};

    if (!excerpt->whole)
        return savings_ns;
    summary_step_intervals(&before, excerpt->whole);
    summary_step_intervals(&after, simulated);
    array_each (interval, &before)
        savings_ns[interval->step] += interval->end_ns - interval->start_ns;
    array_each (interval, &after)
        savings_ns[interval->step] -= interval->end_ns - interval->start_ns;
    for (uint32_t i = 0; i < excerpt->steps.count; i++)
        savings_ns[i] = savings_ns[excerpt->steps.items[i].representative];
    array_free(&before);
    array_free(&after);
    return savings_ns;
}

static void steps_collect(struct loop_time *loop, const struct breakdown *breakdown, bool with_idle)
{
    const struct trace *trace = trace_whole(breakdown->trace);
    struct loop_walk walk = {
        .trace = trace,
        .op_counts = zeroed_new(trace->steps.count, sizeof *walk.op_counts),
        .group_sizes = zeroed_new(trace->steps.count, sizeof *walk.group_sizes),
        .savings_ns = savings_new(breakdown->trace),
        .steady_ns = (double)breakdown_step_ns(breakdown),
        .with_idle = with_idle,
    };
    interval_refs *workers = zeroed_new(trace->threads.count, sizeof *workers);
    step_interval_array intervals = {0};

    array_each (op, &trace->ops)
        if (op->step != NONE)
            walk.op_counts[op->step]++;
    summary_step_intervals(&intervals, trace);
    array_each (interval, &intervals)
        array_push(&workers[step_of(&walk, interval)->thread], interval);

    int64_t end_ns = INT64_MIN; /* of the last step, though that be cut short or captured */

    for (uint32_t i = 0; i < trace->threads.count; i++) {
        if (has_counted_step(&workers[i])) {
            worker_add(loop, &walk, &workers[i]);
            end_ns = MAX(end_ns, workers[i].items[workers[i].count - 1]->end_ns);
        }
        array_free(&workers[i]);
    }
    array_sort(&loop->steps, loop_step_compare);
    array_each (op, &trace->ops)
        if (loop->steps.count)
            loop->tail_ns = MAX(loop->tail_ns, op->end_ns - end_ns);
    array_free(&intervals);
    free(workers);
    free(walk.op_counts);
    free(walk.group_sizes);
    free(walk.savings_ns);
}

/* Fills PHASES with the moments of the steps at each place in a cycle of LENGTH. Returns the
 * variance that is left within them. */
static double cycle_fit(struct moments *phases, const struct loop_time *loop, uint32_t length)
{
    double squares = 0;

    memset(phases, 0, length * sizeof *phases);
    for (uint32_t i = 0; i < loop->steps.count; i++)
        moments_add(&phases[i % length], (double)loop->steps.items[i].time_ns);
    for (uint32_t i = 0; i < length; i++)
        squares += phases[i].squares;
    return squares / MAX(loop->steps.count - length, 1);
}

/* The length of the cycle in the steps' times, or 1. Leaves its fit in PHASES. */
static uint32_t cycle_find(struct moments phases[LONGEST_CYCLE], const struct loop_time *loop)
{
    double least = cycle_fit(phases, loop, 1);
    uint32_t best = 1;

    for (uint32_t length = 2; length <= MIN(loop->steps.count / LEAST_CYCLES, LONGEST_CYCLE);
         length++) {
        double variance = cycle_fit(phases, loop, length);

        if (variance * CYCLE_GAIN < least) {
            least = variance;
            best = length;
        }
    }
    cycle_fit(phases, loop, best);
    return best;
}

/* A lone pause that outweighs all the steps leaves their scatter without a useful bound. But it was
 * measured, and so is trusted as far as a lone step is. */
static double margin_limit(const struct loop_time *loop)
{
    time_array times = {0};

    array_each (step, &loop->steps)
        array_push(&times, step->time_ns);
    times_sort(times.items, times.count);

    double limit_ns = PAUSE_FACTOR * (double)times_percentile(times.items, times.count, 0.5);

    times.count = 0;
    array_each (step, &loop->steps)
        if ((double)step->time_ns <= limit_ns)
            array_push(&times, step->time_ns);

    struct series_mean usual = series_mean_of(times.items, times.count);
    double margin = times.count < 2 ? 0 : usual.margin / MAX(usual.mean, 1);

    array_free(&times);
    return hypot(log(LONE_STEP_FACTOR), margin);
}

/* The mean is that of a whole cycle, wherever in it the trace begins and ends. */
static void mean_estimate(struct loop_time *loop)
{
    struct moments phases[LONGEST_CYCLE];
    uint32_t count = loop->steps.count, length = cycle_find(phases, loop);
    int64_t *residuals_ns = zeroed_new(count, sizeof *residuals_ns);

    assert(length);
    for (uint32_t i = 0; i < length; i++)
        loop->mean_ns += phases[i].mean / length;
    loop->mean_ns = MAX(loop->mean_ns, 1);
    for (uint32_t i = 0; i < count; i++)
        residuals_ns[i] = loop->steps.items[i].time_ns - llround(phases[i % length].mean);

    struct series_mean noise = series_mean_of(residuals_ns, count);

    loop->independent = noise.independent;
    loop->margin = margin_limit(loop);
    if (count > 1)
        loop->margin = fmin(loop->margin,
                            noise.margin * sqrt((count - 1.0) / (count - length)) / loop->mean_ns);
    free(residuals_ns);
}

void loop_time_measure(struct loop_time *loop, const struct breakdown *breakdown, bool with_idle)
{
    if (breakdown->scope.steps.count)
        steps_collect(loop, breakdown, with_idle);
    else
        array_push(&loop->steps, (struct loop_step){
                                     .time_ns = timeset_length(&breakdown->scope.time),
                                     .steady = true,
                                 });
    mean_estimate(loop);
}

void loop_time_free(struct loop_time *loop)
{
    array_free(&loop->steps);
}

/* How step I differs, as a share of the mean step, beyond the ratio of the means. */
static double pair_difference(const struct loop_time *a, const struct loop_time *b, uint32_t i)
{
    return (double)b->steps.items[i].time_ns / b->mean_ns -
           (double)a->steps.items[i].time_ns / a->mean_ns;
}

static bool pair_is_rare(const struct loop_time *a, const struct loop_time *b, uint32_t i)
{
    return !a->steps.items[i].steady && !b->steps.items[i].steady;
}

/* Compares step with step. Those that are unlike the rest in both traces may change by a factor of
 * their own. */
static double paired_margin(const struct loop_time *a, const struct loop_time *b)
{
    const double unit = 1e9; /* a series is of integers */
    uint32_t count = a->steps.count;
    int64_t *residuals = zeroed_new(count, sizeof *residuals);
    struct moments kinds[2] = {0}; /* the usual steps, and the rare ones */
    double lone = 0;

    for (uint32_t i = 0; i < count; i++)
        moments_add(&kinds[pair_is_rare(a, b, i)], pair_difference(a, b, i));
    for (uint32_t i = 0; i < count; i++)
        residuals[i] =
            llround(unit * (pair_difference(a, b, i) - kinds[pair_is_rare(a, b, i)].mean));
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (kinds[i].count == 1)
            lone += log(LONE_STEP_FACTOR) * fabs(kinds[i].mean) / count;

    double margin = hypot(series_mean_of(residuals, count).margin / unit, lone);

    free(residuals);
    return margin;
}

double loop_times_margin(const struct loop_time *a, const struct loop_time *b)
{
    double apart = hypot(a->margin, b->margin);

    return a->steps.count == b->steps.count && a->steps.count > 2 ? MIN(apart, paired_margin(a, b))
                                                                  : apart;
}
