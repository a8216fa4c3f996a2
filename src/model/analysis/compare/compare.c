/* Steps vary, and consecutive ones are correlated, so each side's mean has a confidence interval.
 * The verdict comes from the interval of their ratio, widened by what subtracting the profiler's
 * cost may have got wrong. B passes only if all of that interval is within the threshold. */
#include "model/analysis/compare/compare.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/analysis/compare/loop_time.h"
#include "model/analysis/compare/spending.h"
#include "model/graph/ranges.h"

/* Threads that reach less than this share of the processes' throughput contend. */
#define CONTENTION_BELOW 0.95
/* Steps whose counts of ops differ by more than this factor may not be the same unit of work. */
#define UNLIKE_STEPS_FROM 1.5

const char *const judgement_names[JUDGEMENTS] = {"same", "faster", "slower", "regression",
                                                 "unknown"};

static struct estimate estimate_around(double value, double relative_margin)
{
    return (struct estimate){value, value * exp(-relative_margin), value * exp(relative_margin)};
}

static void processes_count(struct compared_side *side, const struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;
    bool *seen = zeroed_new(trace->processes.count, sizeof *seen);

    array_each (interval, &breakdown->scope.steps) {
        uint32_t process = trace->threads.items[trace->steps.items[interval->step].thread].process;

        side->processes += !seen[process];
        seen[process] = true;
    }
    side->processes = MAX(side->processes, 1);
    free(seen);
}

static void side_measure(struct compared_side *side, const struct report_data *data,
                         const struct loop_time *loop)
{
    const struct breakdown *breakdown = report_data_breakdown(data);
    time_array times = {0};

    *side = (struct compared_side){
        .data = data,
        .steps = loop->steps.count,
        .workers = MAX(breakdown->scope.workers, 1),
        .step_ns = estimate_around(loop->mean_ns, loop->margin),
        .steady_step_ns = loop->mean_ns,
        .warm_up_ns = loop->warm_up_ns,
        .tail_ns = loop->tail_ns,
    };
    processes_count(side, breakdown);
    if (breakdown->steps.count)
        side->steady_step_ns = (double)breakdown->steps.total_ns / breakdown->steps.count;

    /* Workers may take turns, so the steady steps say how many are at work at once. */
    double at_once = side->workers > 1 && breakdown->steps_per_s > 0
                         ? breakdown->steps_per_s * MAX(side->steady_step_ns, 1) / NS_PER_S
                         : 1;

    side->steps_per_s = estimate_around(at_once * NS_PER_S / loop->mean_ns, loop->margin);
    array_each (step, &loop->steps)
        array_push(&times, step->time_ns);
    times_sort(times.items, times.count);
    side->p50_ns = series_percentile(times.items, times.count, 0.5, loop->independent);
    side->p95_ns = series_percentile(times.items, times.count, 0.95, loop->independent);
    side->p99_ns = series_percentile(times.items, times.count, 0.99, loop->independent);
    array_free(&times);
}

/* Subtracting one profiler's cost errs alike in two traces, and so hardly moves their ratio. */
static double subtraction_margin(const struct report_data *a, const struct report_data *b)
{
    bool alike = a->unprofiled && b->unprofiled && a->estimated == b->estimated;

    return alike ? fabs(a->margin - b->margin) : hypot(a->margin, b->margin);
}

static enum judgement judgement_of(struct estimate ratio, double threshold)
{
    if (ratio.low >= 1 - threshold)
        return ratio.low > 1    ? JUDGEMENT_FASTER
               : ratio.high < 1 ? JUDGEMENT_SLOWER
                                : JUDGEMENT_SAME;
    return ratio.high < 1 && ratio.value < 1 - threshold ? JUDGEMENT_REGRESSION : JUDGEMENT_UNKNOWN;
}

/* A comparison with only its sides, ratio and judgement, which needs no freeing. */
static struct comparison throughput_judge(const struct report_data *a, const struct report_data *b,
                                          double threshold, bool with_idle)
{
    struct comparison comparison = {.threshold = threshold, .with_idle = with_idle};
    const struct report_data *data[2] = {a, b};
    struct compared_side *sides = comparison.sides;
    struct loop_time loops[2] = {0};

    for (int side = 0; side < 2; side++) {
        loop_time_measure(&loops[side], report_data_breakdown(data[side]), with_idle);
        side_measure(&sides[side], data[side], &loops[side]);
    }
    comparison.ratio =
        estimate_around(sides[1].steps_per_s.value / sides[0].steps_per_s.value,
                        hypot(loop_times_margin(&loops[0], &loops[1]), subtraction_margin(a, b)));
    comparison.judgement = judgement_of(comparison.ratio, threshold);
    loop_time_free(&loops[0]);
    loop_time_free(&loops[1]);
    return comparison;
}

static bool is_worse(const struct comparison *one, const struct comparison *other)
{
    if ((one->judgement == JUDGEMENT_REGRESSION) != (other->judgement == JUDGEMENT_REGRESSION))
        return one->judgement == JUDGEMENT_REGRESSION;
    return one->ratio.low < other->ratio.low;
}

/* Irregular pauses may be a slow data loader's, and then they count. Or they may be a server's
 * waits for requests, which shrink as its steps get slower and so hide that. B has to pass both
 * with them and without. */
static struct comparison worse_judgement(const struct report_data *a, const struct report_data *b,
                                         const struct comparison_options *options)
{
    struct comparison busy = throughput_judge(a, b, options->threshold, false);

    if (options->ignore_idle ||
        (!report_data_breakdown(a)->summary.idle_ns && !report_data_breakdown(b)->summary.idle_ns))
        return busy;

    struct comparison all = throughput_judge(a, b, options->threshold, true);

    return is_worse(&all, &busy) ? all : busy;
}

static int difference_compare(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    double a_ns = fabs(a->time_ns[1] - a->time_ns[0]), b_ns = fabs(b->time_ns[1] - b->time_ns[0]);

    return a_ns != b_ns ? COMPARE(b_ns, a_ns) : strcmp(a->name, b->name);
}

/* Pairs up by name the TALLIES of the two SIDES. */
static void differences_find(difference_array *differences, const struct compared_side sides[2],
                             const tally_array *const tallies[2])
{
    struct names names = {0}; /* difference i has the name i */

    array_push(differences, (struct difference){.name = ""});
    for (int side = 0; side < 2; side++) {
        array_each (tally, tallies[side]) {
            double steps = MAX(sides[side].data->recorded->steps.count, 1);
            uint32_t index = names_add(&names, tally->name);

            if (index == differences->count)
                array_push(differences, (struct difference){.name = tally->name});
            differences->items[index].count[side] = (double)tally->count / steps;
            differences->items[index].time_ns[side] = (double)tally->time_ns / steps;
        }
    }
    if (!differences->items[0].count[0] && !differences->items[0].count[1])
        differences->items[0] = differences->items[--differences->count];
    array_sort(differences, difference_compare);
    names_free(&names);
}

static void causes_compare(struct comparison *comparison)
{
    for (int cause = 0; cause <= CAUSES; cause++) {
        struct difference difference = {.name = cause < CAUSES ? cause_names[cause] : "busy"};

        for (int side = 0; side < 2; side++) {
            const struct breakdown *breakdown = report_data_breakdown(comparison->sides[side].data);

            array_each (gpu, &breakdown->gpus)
                difference.time_ns[side] +=
                    (double)(cause < CAUSES ? gpu->idle_cause_ns[cause] : gpu->usage.busy_ns) /
                    breakdown->gpus.count / breakdown->scope.turns;
        }
        if (difference.time_ns[0] > 0 || difference.time_ns[1] > 0)
            array_push(&comparison->causes, difference);
    }
    array_sort(&comparison->causes, difference_compare);
}

/* Adds to STARRED the names of RANGES that have a `*`. */
static void starred_gather(struct names *starred, const tally_array *ranges)
{
    array_each (range, ranges)
        if (strchr(range->name, '*'))
            names_add(starred, range->name);
}

/* The index among STARRED of NAME with `*` for its numbers, or NONE. */
static uint32_t pattern_find(const struct names *starred, const char *name)
{
    if (names_count(starred) == 1)
        return NONE;

    struct names scratch = {0};
    uint32_t pattern = label_add(&scratch, name, true);

    pattern = names_find(starred, names_get(&scratch, pattern));
    names_free(&scratch);
    return pattern;
}

/* Lists those of RANGES that OTHERS lack. A label with `*` for its numbers stands for any that
 * differs from it only in those. */
static void missing_find(tally_array *missing, const tally_array *ranges, const tally_array *others)
{
    struct names present = {0}, starred = {0}, starred_others = {0};
    uint32_t kept = 0;

    array_each (other, others)
        names_add(&present, other->name);
    array_each (range, ranges)
        if (names_find(&present, range->name) == NONE)
            array_push(missing, *range);
    names_free(&present);
    if (!missing->count)
        return;
    starred_gather(&starred, missing);
    starred_gather(&starred_others, others);
    array_each (other, others) {
        uint32_t pattern = pattern_find(&starred, other->name);

        if (pattern != NONE)
            names_add(&present, names_get(&starred, pattern));
    }
    array_each (range, missing)
        if (names_find(&present, range->name) == NONE &&
            pattern_find(&starred_others, range->name) == NONE)
            missing->items[kept++] = *range;
    missing->count = kept;
    names_free(&present);
    names_free(&starred);
    names_free(&starred_others);
}

/* With N workers whose steps take T, the throughput is N / T. So B's less A's is
 * (N_b - N_a) / T_a + N_b (T_a - T_b) / (T_a T_b), and T_a - T_b is a sum over the spendings. */
static int workers_compare(struct comparison *comparison, struct error *err)
{
    struct compared_side *a = &comparison->sides[0], *b = &comparison->sides[1];
    double step_ns[2];

    for (int i = 0; i < 2; i++) {
        struct compared_side *side = &comparison->sides[i];

        if (spending_measure(side->spent_ns, report_data_breakdown(side->data), err))
            return -1;
        step_ns[i] = side->workers * (double)NS_PER_S / side->steps_per_s.value;
        for (int part = 0; part < SPENDINGS; part++)
            side->spent_ns[part] *= step_ns[i];
    }
    for (int part = 0; part < SPENDINGS; part++)
        comparison->by_spending_per_s[part] =
            b->steps_per_s.value * (a->spent_ns[part] - b->spent_ns[part]) / step_ns[0];
    comparison->by_workers_per_s = ((double)b->workers - a->workers) * NS_PER_S / step_ns[0];

    struct estimate ratio = comparison->ratio;

    if (a->workers != b->workers)
        return 0;
    if (a->processes == 1 && b->processes == b->workers && 1 / ratio.value < CONTENTION_BELOW &&
        ratio.low > 1)
        comparison->contended = 0;
    if (b->processes == 1 && a->processes == a->workers && ratio.value < CONTENTION_BELOW &&
        ratio.high < 1)
        comparison->contended = 1;
    return 0;
}

static void comparability_warn(const struct comparison *comparison, struct warnings *warnings)
{
    const struct compared_side *sides = comparison->sides;
    double ops[2] = {0};
    const char *gpu_names[2] = {"", ""};

    for (int side = 0; side < 2; side++) {
        const struct breakdown *breakdown = report_data_breakdown(sides[side].data);

        array_each (difference, &comparison->ops)
            ops[side] += difference->count[side];
        if (breakdown->gpus.count)
            gpu_names[side] =
                trace_name(breakdown->trace,
                           breakdown->trace->devices.items[breakdown->gpus.items[0].device].name);
        array_each (gpu, &breakdown->gpus)
            if (gpu->processes > 1)
                warnings_note(
                    warnings,
                    "processes share a GPU in %c: assuming no MPS, they took turns, and a "
                    "kernel's time includes the others' turns",
                    "AB"[side]);
        if (sides[side].steps < 2)
            warnings_note(warnings,
                          "%c has one timed step, so only a large change can be told from noise",
                          "AB"[side]);
    }
    if (MAX(ops[0], ops[1]) > UNLIKE_STEPS_FROM * MIN(ops[0], ops[1]))
        warnings_add(warnings,
                     "a step has %.0f ops in A and %.0f in B: check that it is the same unit of "
                     "work in both, or set --step",
                     ops[0], ops[1]);
    if (*gpu_names[0] && *gpu_names[1] && strcmp(gpu_names[0], gpu_names[1]) != 0)
        warnings_add(warnings, "A ran on %s and B on %s", gpu_names[0], gpu_names[1]);
}

/* The warm-up and what follows the last step may be paid once. But they may also be a rare part of
 * the loop, such as a checkpoint, that the trace happens to begin or end with. So B passes only if
 * it would with their growth counted. */
static void ends_judge(struct comparison *comparison, bool loop_only, struct warnings *warnings)
{
    const struct compared_side *a = &comparison->sides[0], *b = &comparison->sides[1];
    int64_t warm_up_ns = MAX(b->warm_up_ns - a->warm_up_ns, 0);
    int64_t tail_ns = MAX(b->tail_ns - a->tail_ns, 0);
    double loop_ns = b->step_ns.value * b->steps;
    double low = comparison->ratio.low * loop_ns / (loop_ns + (double)(warm_up_ns + tail_ns));
    bool late = tail_ns > warm_up_ns;

    if (comparison->judgement == JUDGEMENT_REGRESSION ||
        comparison->judgement == JUDGEMENT_UNKNOWN || low >= 1 - comparison->threshold)
        return;
    if (!loop_only)
        comparison->judgement = JUDGEMENT_UNKNOWN;
    warnings_add(warnings, "the figures leave out %s, which adds %s in A and %s in B%s",
                 late ? "the work after the last step" : "the warm-up",
                 duration_show(late ? a->tail_ns : a->warm_up_ns).text,
                 duration_show(late ? b->tail_ns : b->warm_up_ns).text,
                 loop_only ? ""
                           : ". B has regressed if that recurs; if the program pays it only once, "
                             "give --loop-only");
}

/* Says what would settle an unknown verdict, or overturn one that rests on idle time. */
static void remedy_warn(const struct comparison *comparison, struct warnings *warnings)
{
    struct estimate ratio = comparison->ratio;
    double subtraction = subtraction_margin(comparison->sides[0].data, comparison->sides[1].data);
    const char *remedy = "the steps are too few for their noise; record more of them";

    if (log(ratio.high / ratio.value) < M_SQRT2 * subtraction)
        remedy =
            "the profiler's cost is too uncertain; --keep-overhead compares the times as they are";
    else if (MIN(comparison->sides[0].steps, comparison->sides[1].steps) < 2)
        remedy =
            "one step does not show its noise; record more, or say with --step what starts one";
    if (comparison->judgement == JUDGEMENT_UNKNOWN)
        warnings_add(warnings, "B may have lost up to %.0f%% of A's throughput: %s",
                     ceil(100 * (1 - ratio.low)), remedy);
    if (comparison->with_idle && ratio.low < 1 - comparison->threshold)
        warnings_add(warnings, "the verdict counts irregular pauses; if those are a server's waits "
                               "for requests, --ignore-idle leaves them out");
}

int comparison_make(struct comparison *comparison, const struct report_data *a,
                    const struct report_data *b, const struct comparison_options *options,
                    struct warnings *warnings, struct error *err)
{
    /* The profiler's cost falls on the host, so the ops need no simulation. */
    const struct breakdown *first = a->recorded, *second = b->recorded;
    struct compared_side *sides = comparison->sides;

    *comparison = worse_judgement(a, b, options);
    differences_find(&comparison->ops, sides, (const tally_array *[]){&first->ops, &second->ops});
    differences_find(&comparison->ranges, sides,
                     (const tally_array *[]){&first->ranges, &second->ranges});
    if (first->functions.count && second->functions.count)
        differences_find(&comparison->functions, sides,
                         (const tally_array *[]){&first->functions, &second->functions});
    causes_compare(comparison);
    missing_find(&comparison->only[0], &first->all_ranges, &second->all_ranges);
    missing_find(&comparison->only[1], &second->all_ranges, &first->all_ranges);
    comparison->several = sides[0].workers > 1 || sides[1].workers > 1;
    comparison->contended = -1;
    comparability_warn(comparison, warnings);
    remedy_warn(comparison, warnings);
    ends_judge(comparison, options->loop_only, warnings);
    return comparison->several ? workers_compare(comparison, err) : 0;
}

void comparison_free(struct comparison *comparison)
{
    array_free(&comparison->ops);
    array_free(&comparison->ranges);
    array_free(&comparison->functions);
    array_free(&comparison->causes);
    array_free(&comparison->only[0]);
    array_free(&comparison->only[1]);
}
