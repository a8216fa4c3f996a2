/* Steps of one process are much more alike than those of two, so the scatter is that of whole runs.
 * Rounds begin with the unchanged and the changed program in turn, which cancels a steady drift.
 * Steps may grow as a program goes on, and runs differ in when their loop is found or ended, so
 * only the steps that all runs have timed are compared.
 *
 * Watching the calls costs the host time in both, and making a change costs some more. Nothing
 * shows how much of that a step waits for, so the bounds allow for all of it and for none. */
#include "live/run/rounds.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "live/attempt.h"
#include "live/run/timing.h"
#include "record/launcher/locate.h"
#include "record/launcher/probe.h"
#include "trace/pace.h"

enum {
    FEWEST_STEPS = 3,
    ENOUGH_STEPS = 20,
    TIMEOUT_FACTOR = 20,
};

#define ENOUGH_NS (2 * NS_PER_S)
#define LONGEST_NS (15 * NS_PER_S) /* for which a run that may be ended is timed */
#define TIMEOUT_MARGIN_NS (20 * NS_PER_S)
#define STEP_SIZE_RATIO 1.25 /* of the launches in steps that are taken for the same */
#define COST_SHARE_MOST 0.99

/* The unchanged program or the changed one, and its runs so far. */
struct arm {
    const struct live_changes *changes;
    const char *name;
    ARRAY(char *) argv;
    ARRAY(struct timed_run) runs;

    /* From the steps that are compared. */
    ARRAY(struct summary) rounds;
    time_array intervals;
    double cost_share; /* the most that weir can have added to them, as a part of their time */
    double node_share; /* the same for CUPTI's cost in graph launches, which both arms pay alike */
};

struct live_comparison {
    const struct live_options *options;
    struct answer *answer;
    char recorder[PATH_MAX], cupti[PATH_MAX], copies[16];
    struct arm baseline, changed;
    struct recording_cost cost;
    int64_t timeout_ns;
    struct run_timing first;    /* of the first run, or zeroed */
    struct step_numbers common; /* to all runs so far */

    /* The run in progress. */
    struct arm *arm;
    struct rules rules;
    struct timed_run run;
    struct error refusal;
};

/* Copies are started by `weir run` itself, so that an attempt has one process to wait for. */
static void command_make(struct arm *arm, struct live_comparison *comparison)
{
    char *copier[] = {"/proc/self/exe", "run",       "--workers", comparison->copies,
                      "--as",           "processes", "--"};

    for (size_t i = 0; arm->changes->copies > 1 && i < LENGTH(copier); i++)
        array_push(&arm->argv, copier[i]);
    for (char *const *word = comparison->options->argv; *word; word++)
        array_push(&arm->argv, *word);
    array_push(&arm->argv, NULL);
}

/* 0 before the first run has shown it. */
static uint32_t workers_expected(const struct live_comparison *comparison)
{
    return comparison->first.summary.workers * comparison->arm->changes->copies;
}

static bool is_timed_enough(const struct live_comparison *comparison)
{
    struct step_numbers numbers = {comparison->common.first, UINT32_MAX};
    struct run_timing timing = run_timing_of(&comparison->run, numbers, NULL);

    return timing.summary.workers >= workers_expected(comparison) &&
           ((timing.fewest_steps >= ENOUGH_STEPS && timing.window_ns > ENOUGH_NS) ||
            (timing.fewest_steps >= FEWEST_STEPS && timing.window_ns > LONGEST_NS));
}

static bool run_look(void *context, const struct folder *folder, bool ended)
{
    struct live_comparison *comparison = context;
    struct error *refusal = &comparison->refusal;
    bool may_end = comparison->options->end_program;
    spool_array spools = {0};

    if (!refusal->status && !folder_list(folder, &spools, refusal) &&
        !live_changes_check(comparison->arm->changes, &spools, refusal) && (ended || may_end) &&
        !timed_run_read(&comparison->run, &spools, refusal) && spools.count)
        snprintf(comparison->cupti, sizeof comparison->cupti, "%s",
                 spools.items->header.cupti_path);
    spools_free(&spools);
    return may_end && (refusal->status || is_timed_enough(comparison));
}

static int attempt_check(const struct attempt *attempt, const struct live_comparison *comparison,
                         struct error *err)
{
    const struct arm *arm = comparison->arm;
    bool is_new = arm == &comparison->changed;

    if (comparison->refusal.status)
        return error_pass(err, &comparison->refusal);
    if (attempt->hung)
        return error_set(err, is_new ? STATUS_FINDING : STATUS_INPUT,
                         "the %s program had not ended after %s; --timeout allows it more",
                         arm->name, duration_show(comparison->timeout_ns).text);
    if (!attempt->status || attempt->stopped)
        return 0;
    text_print_lines(stderr, attempt->errors);
    return error_set(err, is_new ? STATUS_FINDING : STATUS_INPUT,
                     "the %s program ended with status %d", arm->name, attempt->status);
}

static double step_launches(const struct run_timing *timing)
{
    return timing->launches / MAX(timing->summary.steps, 1);
}

/* A ratio of unlike steps would be wrong by any factor. */
static int timing_check(const struct run_timing *timing, const struct live_comparison *comparison,
                        struct error *err)
{
    const struct arm *arm = comparison->arm;
    uint32_t expected = workers_expected(comparison);
    double launches = step_launches(timing), usual = step_launches(&comparison->first);

    if (timing->summary.workers < 2 && timing->fewest_steps < FEWEST_STEPS)
        return error_set(err, STATUS_INPUT,
                         "the %s program ran fewer than %d steady steps: give it more, or say what "
                         "starts one with --step",
                         arm->name, FEWEST_STEPS);
    if (timing->summary.workers < expected || timing->fewest_steps < FEWEST_STEPS)
        return error_set(err, STATUS_INPUT,
                         "the workers of the %s program did not run %d steady steps side by side: "
                         "give it more",
                         arm->name, FEWEST_STEPS);
    if (expected &&
        (timing->summary.workers != expected || fabs(log(launches / usual)) > log(STEP_SIZE_RATIO)))
        return error_set(err, STATUS_INPUT,
                         "two runs had unlike steps, of %.0f and of %.0f launches, so they cannot "
                         "be compared: say what starts a step with --step",
                         usual, launches);
    if (merges_any(&arm->changes->rules.merges) && !timing->switches)
        return error_set(err, STATUS_INPUT,
                         "%s changed nothing in the steady steps: they use no two streams that it "
                         "would merge",
                         arm->changes->rules.merges.folded ? "--streams" : "--merge");
    return 0;
}

/* A change that was never made must not pass for one that makes no difference. */
static int use_check(const struct live_comparison *comparison, struct error *err)
{
    const struct plan_job *plan = comparison->arm->changes->plan;
    struct warnings unused = {0};

    live_changes_find_unused(comparison->arm->changes, &comparison->rules, &unused);
    if (plan && !plan->result.fates[FATE_REWIRED]) {
        char *summary = plan_job_summary(plan);

        warnings_add(&unused, "%s", summary);
        free(summary);
    }
    if (unused.texts.count)
        error_set(err, STATUS_INPUT, "%s", *unused.texts.items);
    warnings_free(&unused);
    return err->status ? -1 : 0;
}

/* Copies begin at different times, so their steps are not chosen by number. */
static int run_keep(struct live_comparison *comparison, int64_t elapsed_ns, struct error *err)
{
    struct run_timing timing = run_timing_of(&comparison->run, ALL_STEPS, NULL);
    uint32_t copies = comparison->changed.changes->copies;
    struct arm *arm = comparison->arm;

    if (timing_check(&timing, comparison, err))
        return -1;
    if (!comparison->first.summary.workers)
        comparison->first = timing;
    if (!comparison->timeout_ns)
        comparison->timeout_ns = TIMEOUT_FACTOR * elapsed_ns * copies + TIMEOUT_MARGIN_NS;
    if (copies == 1) {
        comparison->common.first = MAX(comparison->common.first, timing.numbers.first);
        comparison->common.last = MIN(comparison->common.last, timing.numbers.last);
    }
    comparison->run.elapsed_ns = elapsed_ns;
    array_push(&arm->runs, comparison->run);
    comparison->run = (struct timed_run){0};
    diagnostic_print("round %u of %u, %s: %s a step", arm->runs.count, comparison->options->rounds,
                     arm->name, duration_show(timing.summary.step_ns).text);
    return 0;
}

static int arm_run(struct arm *arm, struct live_comparison *comparison, struct error *err)
{
    struct attempt_observer observer = {comparison->options->control, run_look, comparison};
    struct program_under_test program = {.argv = arm->argv.items,
                                         .recorder = comparison->recorder,
                                         .queues = arm->changes->queues,
                                         .timeout_ns = comparison->timeout_ns,
                                         .observer = &observer,
                                         .plan = arm->changes->plan};
    struct attempt attempt;

    observer.control.times_steps = true;
    comparison->arm = arm;
    comparison->rules = arm->changes->rules;

    bool failed = attempt_run(&attempt, &program, &comparison->rules, 0, NULL, err) ||
                  attempt_check(&attempt, comparison, err) || use_check(comparison, err) ||
                  run_keep(comparison, attempt.elapsed_ns, err);

    attempt_free(&attempt);
    return failed ? -1 : 0;
}

static int rounds_run(struct live_comparison *comparison, struct error *err)
{
    struct arm *arms[] = {&comparison->baseline, &comparison->changed};

    if (!comparison->options->end_program)
        diagnostic_print("running the program %u times to its end; --end would end each run once "
                         "its steps are timed",
                         2 * comparison->options->rounds);
    for (uint32_t round = 0; round < comparison->options->rounds; round++)
        if (arm_run(arms[round % 2], comparison, err) ||
            arm_run(arms[!(round % 2)], comparison, err) ||
            (!round &&
             probe_measure(&comparison->cost, comparison->recorder, comparison->cupti, err)))
            return -1;
    return 0;
}

static int arm_sum(struct arm *arm, struct live_comparison *comparison, struct error *err)
{
    const struct plan_job *plan = arm->changes->plan;
    double cost_ns = 0, nodes = 0, total_ns = 0;

    comparison->arm = arm;
    array_each (run, &arm->runs) {
        struct run_timing timing = run_timing_of(run, comparison->common, &arm->intervals);

        if (timing_check(&timing, comparison, err))
            return -1;
        array_push(&arm->rounds, timing.summary);
        cost_ns += timing.spent_ns + timing.calls * (double)comparison->cost.watch_ns;
        nodes += timing.nodes;
        total_ns += timing.total_ns;
    }
    /* A plan that keeps CUPTI pays that cost when it is not compared, too. */
    if (!plan || !plan->result.keeps_cupti)
        arm->node_share = CLAMP(nodes * CUPTI_NODE_NS / total_ns, 0, COST_SHARE_MOST);
    arm->cost_share = CLAMP(cost_ns / total_ns, 0, COST_SHARE_MOST);
    /* A stream that waits may lose its time slice to another copy. */
    if (arm->changes->copies > 1 && merges_any(&arm->changes->rules.merges))
        arm->cost_share = COST_SHARE_MOST;
    return 0;
}

static void answer_fill(struct live_comparison *comparison, struct warnings *warnings)
{
    struct arm *baseline = &comparison->baseline, *changed = &comparison->changed;
    double baseline_share = baseline->cost_share, changed_share = changed->cost_share;
    double node_factor = (1 - baseline->node_share) / (1 - changed->node_share);
    double lower = (1 - baseline_share) * fmin(node_factor, 1);
    double higher = fmax(node_factor, 1) / (1 - changed_share);
    struct answer *answer = comparison->answer;
    struct outcome outcome;

    answer->engine = "live";
    answer->kernels = "real";
    snprintf(answer->gpu, sizeof answer->gpu, "%s", baseline->runs.items->gpu);
    answer->rounds = comparison->options->rounds;
    outcome_of_rounds(&answer->baseline, baseline->rounds.items, baseline->rounds.items,
                      answer->rounds, &baseline->intervals);
    outcome_of_rounds(&outcome, baseline->rounds.items, changed->rounds.items, answer->rounds,
                      &changed->intervals);
    answer->baseline.summary.steps_per_s_high /= (1 - baseline_share) * (1 - baseline->node_share);
    outcome.summary.steps_per_s_high /= (1 - changed_share) * (1 - changed->node_share);
    outcome.step_speedup_low *= lower;
    outcome.step_speedup_high *= higher;
    outcome.speedup_low *= lower;
    outcome.speedup_high *= higher;
    if (comparison->options->end_program)
        outcome.speedup = outcome.speedup_low = outcome.speedup_high = NAN;
    array_push(&answer->changed, outcome);
    warnings_note(warnings,
                  "weir itself took at most %.1f%% of an unchanged step and %.1f%% of a changed "
                  "one, which the bounds allow for",
                  100 * (baseline_share + baseline->node_share),
                  100 * (changed_share + changed->node_share));
}

static void arm_free(struct arm *arm)
{
    array_free(&arm->argv);
    array_each (run, &arm->runs)
        timed_run_free(run);
    array_free(&arm->runs);
    array_free(&arm->rounds);
    array_free(&arm->intervals);
}

int live_compare(struct answer *answer, const struct live_changes *changes,
                 const struct live_options *options, struct warnings *warnings, struct error *err)
{
    struct live_comparison *comparison = zeroed_new(1, sizeof *comparison);
    struct live_changes *none = zeroed_new(1, sizeof *none);
    const struct setting unchanged = {0};

    comparison->options = options;
    comparison->answer = answer;
    comparison->common = ALL_STEPS;
    comparison->timeout_ns = options->timeout_ns;
    comparison->baseline = (struct arm){.changes = none, .name = "unchanged"};
    comparison->changed = (struct arm){.changes = changes, .name = "changed"};
    snprintf(comparison->copies, sizeof comparison->copies, "%u", changes->copies);
    command_make(&comparison->baseline, comparison);
    command_make(&comparison->changed, comparison);

    bool failed = live_changes_make(none, &unchanged, err) || recorder_check_alone(err) ||
                  recorder_locate(comparison->recorder, err) || rounds_run(comparison, err) ||
                  arm_sum(&comparison->baseline, comparison, err) ||
                  arm_sum(&comparison->changed, comparison, err);

    if (!failed)
        answer_fill(comparison, warnings);
    arm_free(&comparison->baseline);
    arm_free(&comparison->changed);
    timed_run_free(&comparison->run);
    free(comparison);
    free(none);
    return failed ? -1 : 0;
}
