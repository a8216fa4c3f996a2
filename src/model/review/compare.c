#include "model/compare.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/review/ranges.h"
#include "model/review/spending.h"

/* Threads that reach less than this share of the processes' throughput contend. */
#define CONTENTION_BELOW 0.95
/* Steps whose counts of ops differ by more than this factor may not be the same unit of work. */
#define UNLIKE_STEPS_FROM 1.5

const char *const judgement_names[JUDGEMENTS] = {"same", "faster", "slower", "regression",
                                                 "unknown"};

static struct estimate estimate_around(double value, double relative_margin)
{
    if (!isfinite(relative_margin))
        return (struct estimate){value, -INFINITY, INFINITY};
    return (struct estimate){value, value * exp(-relative_margin), value * exp(relative_margin)};
}

static int processes_count(struct side *side, const struct review *review)
{
    const struct trace *trace = review->trace;
    bool *seen = zeroed_new(trace->processes.count, sizeof *seen);

    if (!seen)
        return -1;
    array_each (interval, &review->scope.steps) {
        uint32_t process = trace->threads.items[trace->steps.items[interval->step].thread].process;

        side->processes += !seen[process];
        seen[process] = true;
    }
    side->processes = MAX(side->processes, 1);
    free(seen);
    return 0;
}

/* Fills SIDE, and *MARGIN with half the width of its mean's interval, as a share of that. */
static int side_measure(struct side *side, const struct study *study, double *margin)
{
    const struct review *review = study_review(study);
    time_array times = {0};

    if (processes_count(side, review) || array_reserve(&times, review->scope.steps.count + 1))
        return -1;
    array_each (interval, &review->scope.steps)
        times.items[times.count++] = interval->end_ns - interval->start_ns;
    if (!times.count)
        times.items[times.count++] = timeset_length(&review->scope.time);

    struct series_mean series = series_mean_of(times.items, times.count);
    double step_ns = MAX(series.mean, 1);

    *margin = series.margin / step_ns;
    side->study = study;
    side->steps = times.count;
    side->workers = MAX(review->scope.workers, 1);
    side->step_ns = estimate_around(step_ns, *margin);
    side->steps_per_s = estimate_around(
        review->steps_per_s > 0 ? review->steps_per_s : NS_PER_S / step_ns, *margin);
    times_sort(times.items, times.count);
    side->p50_ns = series_percentile(times.items, times.count, 0.5, series.independent);
    side->p95_ns = series_percentile(times.items, times.count, 0.95, series.independent);
    side->p99_ns = series_percentile(times.items, times.count, 0.99, series.independent);
    array_free(&times);
    return 0;
}

/* Subtracting one profiler's cost errs alike in two traces, and so hardly moves their ratio. */
static double subtraction_doubt(const struct study *a, const struct study *b)
{
    bool alike = a->unprofiled && b->unprofiled && a->estimated == b->estimated;

    return alike ? fabs(a->doubt - b->doubt) : hypot(a->doubt, b->doubt);
}

static enum judgement judgement_of(struct estimate ratio, double threshold)
{
    if (ratio.low > 1)
        return JUDGEMENT_FASTER;
    if (ratio.high < 1)
        return ratio.value < 1 - threshold ? JUDGEMENT_REGRESSION : JUDGEMENT_SLOWER;
    return isfinite(ratio.high) && fabs(ratio.value - 1) <= threshold ? JUDGEMENT_SAME
                                                                      : JUDGEMENT_UNKNOWN;
}

static int difference_compare(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    double a_ns = fabs(a->time_ns[1] - a->time_ns[0]), b_ns = fabs(b->time_ns[1] - b->time_ns[0]);

    return a_ns != b_ns ? COMPARE(b_ns, a_ns) : strcmp(a->name, b->name);
}

/* Pairs up by name the TALLIES of the two SIDES. */
static int differences_find(difference_array *differences, const struct side sides[2],
                            const tally_array *const tallies[2])
{
    struct names names = {0}; /* difference i has the name i */
    int rc = array_push(differences, (struct difference){.name = ""});

    for (int side = 0; side < 2; side++) {
        array_each (tally, tallies[side]) {
            double steps = MAX(sides[side].study->recorded->steps.count, 1);
            uint32_t index = rc ? NONE : names_add(&names, tally->name);

            if (index == NONE ||
                (index == differences->count &&
                 array_push(differences, (struct difference){.name = tally->name}))) {
                rc = -1;
                break;
            }
            differences->items[index].count[side] = (double)tally->count / steps;
            differences->items[index].time_ns[side] = (double)tally->time_ns / steps;
        }
    }
    if (!rc && !differences->items[0].count[0] && !differences->items[0].count[1])
        differences->items[0] = differences->items[--differences->count];
    array_sort(differences, difference_compare);
    names_free(&names);
    return rc;
}

static int causes_compare(struct comparison *comparison)
{
    for (int cause = 0; cause <= CAUSES; cause++) {
        struct difference difference = {.name = cause < CAUSES ? cause_names[cause] : "busy"};

        for (int side = 0; side < 2; side++) {
            const struct review *review = study_review(comparison->sides[side].study);

            array_each (card, &review->cards)
                difference.time_ns[side] +=
                    (double)(cause < CAUSES ? card->idle_cause_ns[cause] : card->usage.busy_ns) /
                    review->cards.count / review->scope.turns;
        }
        if ((difference.time_ns[0] > 0 || difference.time_ns[1] > 0) &&
            array_push(&comparison->causes, difference))
            return -1;
    }
    array_sort(&comparison->causes, difference_compare);
    return 0;
}

/* Lists those of RANGES that OTHERS lack. A label with `*` for its numbers stands for any that
 * differs from it only in those. */
static int missing_find(tally_array *missing, const tally_array *ranges, const tally_array *others)
{
    struct names exact = {0}, folded = {0}, scratch = {0};
    int rc = 0;

    array_each (other, others)
        if (names_add(&exact, other->name) == NONE || label_add(&folded, other->name, true) == NONE)
            rc = -1;
    for (uint32_t i = 0; !rc && i < ranges->count; i++) {
        const char *name = ranges->items[i].name;
        uint32_t pattern = label_add(&scratch, name, true);

        if (pattern == NONE)
            rc = -1;
        else if (names_find(&exact, name) == NONE && names_find(&folded, name) == NONE &&
                 names_find(&exact, names_get(&scratch, pattern)) == NONE)
            rc = array_push(missing, ranges->items[i]);
    }
    names_free(&exact);
    names_free(&folded);
    names_free(&scratch);
    return rc;
}

/* With N workers whose steps take T, the throughput is N / T. So B's less A's is
 * (N_b - N_a) / T_a + N_b (T_a - T_b) / (T_a T_b), and T_a - T_b is a sum over the spendings. */
static int workers_compare(struct comparison *comparison, struct error *err)
{
    struct side *a = &comparison->sides[0], *b = &comparison->sides[1];
    double step_ns[2];

    for (int i = 0; i < 2; i++) {
        struct side *side = &comparison->sides[i];

        if (spending_measure(side->spent_ns, study_review(side->study), err))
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

static void doubts_warn(const struct comparison *comparison, struct warnings *warnings)
{
    const struct side *sides = comparison->sides;
    double ops[2] = {0};
    const char *cards[2] = {"", ""};

    for (int side = 0; side < 2; side++) {
        const struct review *review = study_review(sides[side].study);

        array_each (difference, &comparison->ops)
            ops[side] += difference->count[side];
        if (review->cards.count)
            cards[side] = trace_name(
                review->trace, review->trace->devices.items[review->cards.items[0].device].name);
        array_each (card, &review->cards)
            if (card->processes > 1)
                warnings_add(warnings,
                             "processes share a GPU in %c: assuming no MPS, they took turns, and a "
                             "kernel's time includes the others' turns",
                             "AB"[side]);
        if (sides[side].steps < 2)
            warnings_add(warnings,
                         "%c has fewer than two timed steps, so its noise is unknown; --step says "
                         "what starts a step",
                         "AB"[side]);
    }
    if (MAX(ops[0], ops[1]) > UNLIKE_STEPS_FROM * MIN(ops[0], ops[1]))
        warnings_add(warnings,
                     "a step has %.0f ops in A and %.0f in B: check that it is the same unit of "
                     "work in both, or set --step",
                     ops[0], ops[1]);
    if (*cards[0] && *cards[1] && strcmp(cards[0], cards[1]) != 0)
        warnings_add(warnings, "A ran on %s and B on %s", cards[0], cards[1]);
}

/* The share of its steps' time that REVIEW's trace spends in those that are not steady. */
static double unlike_share(const struct review *review)
{
    const struct summary *summary = &review->summary;
    double unlike_ns = 0;

    for (uint32_t i = 0; i < summary->group_count; i++)
        unlike_ns += (double)summary->groups[i].step_ns * summary->groups[i].steps;
    return unlike_ns / MAX(unlike_ns + (double)summary->step_ns * summary->steps, 1);
}

/* Work that is added to some steps makes them unlike the rest, and takes them out of the verdict.
 */
static void unlike_warn(const struct comparison *comparison, struct warnings *warnings)
{
    double a = unlike_share(study_review(comparison->sides[0].study));
    double b = unlike_share(study_review(comparison->sides[1].study));

    if (1 - MAX(a, b) < (1 - MIN(a, b)) * (1 - comparison->threshold))
        warnings_add(warnings,
                     "the verdict leaves out steps that are not steady, which take %.0f%% of the "
                     "time in A and %.0f%% in B; `weir report` lists them",
                     100 * a, 100 * b);
}

/* Status 0 must not pass for proof where a regression would have gone unseen. */
static void blindness_warn(const struct comparison *comparison, bool noisy,
                           struct warnings *warnings)
{
    struct estimate ratio = comparison->ratio;

    if (isfinite(ratio.high) && ratio.high >= 1 && ratio.low < 1 - comparison->threshold)
        warnings_add(warnings, "B may have lost up to %.0f%% of A's throughput: %s",
                     ceil(100 * (1 - ratio.low)),
                     noisy ? "the steps vary too much for so few; record more of them"
                           : "the profiler's cost is too uncertain; --keep-overhead compares the "
                             "times as they are");
}

int comparison_make(struct comparison *comparison, const struct study *a, const struct study *b,
                    double threshold, struct warnings *warnings, struct error *err)
{
    /* The profiler's cost falls on the host, so the ops need no simulation. */
    const struct review *first = a->recorded, *second = b->recorded;
    struct side *sides = comparison->sides;
    double margins[2];

    if (side_measure(&sides[0], a, &margins[0]) || side_measure(&sides[1], b, &margins[1]) ||
        differences_find(&comparison->ops, sides,
                         (const tally_array *[]){&first->ops, &second->ops}) ||
        differences_find(&comparison->ranges, sides,
                         (const tally_array *[]){&first->ranges, &second->ranges}) ||
        causes_compare(comparison) ||
        missing_find(&comparison->only[0], &first->all_ranges, &second->all_ranges) ||
        missing_find(&comparison->only[1], &second->all_ranges, &first->all_ranges))
        return error_memory(err);

    double noise = hypot(margins[0], margins[1]), doubt = subtraction_doubt(a, b);

    comparison->threshold = threshold;
    comparison->ratio = estimate_around(sides[1].steps_per_s.value / sides[0].steps_per_s.value,
                                        hypot(noise, doubt));
    comparison->judgement = judgement_of(comparison->ratio, threshold);
    comparison->several = sides[0].workers > 1 || sides[1].workers > 1;
    comparison->contended = -1;
    doubts_warn(comparison, warnings);
    unlike_warn(comparison, warnings);
    blindness_warn(comparison, noise >= doubt, warnings);
    return comparison->several ? workers_compare(comparison, err) : 0;
}

void comparison_free(struct comparison *comparison)
{
    array_free(&comparison->ops);
    array_free(&comparison->ranges);
    array_free(&comparison->causes);
    array_free(&comparison->only[0]);
    array_free(&comparison->only[1]);
}
