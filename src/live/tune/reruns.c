/* The runs of the program that follow the capture.
 *
 * A kernel's arguments hold more than it uses: padding, addresses on the host, and the unused ends
 * of arrays, which have whatever was on the stack. Nothing tells those from real arguments, except
 * that they differ between runs of the same command. */
#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "live/run/rounds.h"
#include "live/run/timing.h"
#include "live/tune/tuning.h"
#include "model/whatif/verdict.h"
#include "record/launcher/locate.h"
#include "record/plan/match.h"

enum {
    RUN_LIMIT = 4, /* for learning, and again for confirming */
    CONFIRMING_STEPS = 3,
    MEASURING_ROUNDS = 3,
    TIMEOUT_FACTOR = 3, /* of the first run, which had the capture in it */

    /* Long arguments in which this many words differ have an uninitialised part. Any word of that
     * may differ next time, and nothing shows where it begins. */
    PADDED_WORDS = 4,
    PADDED_LEAST_WORDS = 32,
};

#define TIMEOUT_MARGIN_NS (20 * NS_PER_S)

struct program_rerun {
    struct tuning *tuning;
    bool confirms;
    uint32_t steps; /* that it has timed */
    struct error failure;
};

static int steps_count(struct program_rerun *rerun, spool_array *spools)
{
    struct timed_run timed = {0};
    int rc = timed_run_read(&timed, spools, &rerun->failure);

    rerun->steps = rc ? 0 : run_timing_of(&timed, ALL_STEPS, NULL).fewest_steps;
    timed_run_free(&timed);
    return rc;
}

static bool run_look(void *context, const struct folder *folder, bool ended)
{
    struct program_rerun *rerun = context;
    struct tuning *tuning = rerun->tuning;
    spool_array spools = {0};

    (void)ended;
    if (!folder_list(folder, &spools, &rerun->failure) &&
        !plan_job_collect(&tuning->job, folder, &rerun->failure) && rerun->confirms)
        steps_count(rerun, &spools);
    array_each (spool, &spools)
        if (spool->header.problem_claimed && *spool->header.problem)
            error_set(&rerun->failure, STATUS_MISSING, "%s", spool->header.problem);
    spools_free(&spools);
    return rerun->failure.status || (tuning->job.outlines.count >= tuning->first_outlines.count &&
                                     (!rerun->confirms || rerun->steps >= CONFIRMING_STEPS));
}

/* A run that only learns is watched no more than `weir run --plan` is, and one that CONFIRMS as
 * much as a comparison. That changes what is left on the stack. */
static int program_rerun(struct tuning *tuning, bool confirms, struct error *err)
{
    static struct rules no_rules;
    char recorder[PATH_MAX];
    struct program_rerun rerun = {.tuning = tuning, .confirms = confirms};
    struct attempt_observer observer = {tuning->control, run_look, &rerun};
    const struct program_under_test program = {
        .argv = tuning->argv,
        .recorder = recorder,
        .timeout_ns = TIMEOUT_FACTOR * tuning->first_run.elapsed_ns + TIMEOUT_MARGIN_NS,
        .observer = &observer,
        .plan = &tuning->job,
    };
    struct attempt attempt = {0};

    observer.control.times_steps = confirms;
    tuning->job.wants_outlines = true;

    int rc = recorder_locate(recorder, err)
                 ?: attempt_run(&attempt, &program, confirms ? &no_rules : NULL, 0, NULL, err);
    bool ran = attempt.hung ? !confirms || rerun.steps >= CONFIRMING_STEPS
                            : attempt.stopped || !attempt.status;

    if (!rc && rerun.failure.status)
        rc = error_pass(err, &rerun.failure);
    if (!rc && !ran) {
        const char *how = confirms ? "with the plan" : "again";
        enum status status = confirms ? STATUS_FINDING : STATUS_INPUT;

        text_print_lines(stderr, attempt.errors);
        rc = attempt.hung ? error_set(err, status, "run %s, the program made no steady steps in %s",
                                      how, duration_show(program.timeout_ns).text)
                          : error_set(err, status, "run %s, the program ended with status %d", how,
                                      attempt.status);
    }
    attempt_free(&attempt);
    return rc;
}

/* Padding is at the same place in each launch of a kernel, though it may differ in only a few. */
static void padding_pool(struct outline *outline)
{
    struct map halves = {0}; /* by kernel and word */

    for (int pass = 0; pass < 2; pass++) {
        array_each (node, &outline->nodes) {
            for (uint32_t i = 0; node->name && i < node->word_count; i++) {
                struct outline_word *word = &outline->words.items[node->first_word + i];
                uint32_t known = map_get(&halves, node->name, i);

                if (known != NONE && word->buffer == NONE)
                    word->ignored |= known;
                if (word->ignored)
                    map_put(&halves, node->name, i, word->ignored | (known == NONE ? 0 : known));
            }
        }
    }
    map_free(&halves);
}

static void differences_ignore(struct outline *outline, const uint8_t *differing)
{
    struct map padded = {0};

    array_each (word, &outline->words)
        word->ignored |= differing[array_index(&outline->words, word)];
    padding_pool(outline);
    array_each (node, &outline->nodes) {
        uint32_t count = 0;

        outline_each_word(word, outline, node)
        {
            word->use = word->ignored ? POINTER_UNKNOWN : word->use;
            count += word->ignored != 0;
        }
        if (count >= PADDED_WORDS && node->word_count >= PADDED_LEAST_WORDS)
            map_put(&padded, node->name, 0, 0);
    }
    array_each (node, &outline->nodes)
        node->padded |= map_get(&padded, node->name, 0) != NONE;
    map_free(&padded);
}

/* Has GRAPH match the most like it of those that were SEEN. Returns whether that took a change. */
static bool graph_widen(struct tuned_graph *graph, const outline_array *seen)
{
    const struct outline *nearest = NULL;
    uint32_t fewest = NONE;

    array_each (outline, seen) {
        uint32_t count = outline_differences(&graph->outline, outline, NULL);

        if (count < fewest) {
            fewest = count;
            nearest = outline;
        }
    }
    if (!nearest || nearest->updated) {
        graph->refusal = nearest ? REFUSAL_UPDATED : REFUSAL_UNSTEADY;
        return false;
    }

    uint8_t *differing = zeroed_new(graph->outline.words.count, sizeof *differing);

    outline_differences(&graph->outline, nearest, differing);
    differences_ignore(&graph->outline, differing);
    free(differing);
    return fewest;
}

static bool graphs_widen(struct tuning *tuning)
{
    bool changed = false;

    array_each (graph, &tuning->graphs)
        if (!graph->refusal)
            changed |= graph_widen(graph, &tuning->job.outlines);
    return changed;
}

int variation_learn(struct tuning *tuning, struct error *err)
{
    bool unsettled = false;

    array_each (graph, &tuning->graphs)
        unsettled |= !graph->refusal;
    for (int run = 0; unsettled && run < RUN_LIMIT; run++) {
        diagnostic_print("running the program again, to see what differs from run to run");
        if (program_rerun(tuning, false, err))
            return -1;
        unsettled = graphs_widen(tuning);
    }
    return 0;
}

static void plan_make(struct tuning *tuning)
{
    outlines_free(&tuning->job.plan);
    array_each (graph, &tuning->graphs) {
        struct outline copy;

        if (graph->refusal)
            continue;
        memory_check(outline_copy(&copy, &graph->outline));
        array_push(&tuning->job.plan, copy);
    }
}

int plan_confirm(struct tuning *tuning, struct error *err)
{
    const struct plan_job *job = &tuning->job;

    for (int run = 0; run < RUN_LIMIT; run++) {
        plan_make(tuning);
        diagnostic_print("running the program with the plan");
        if (program_rerun(tuning, true, err))
            return -1;
        if (graphs_widen(tuning))
            continue;
        if (job->result.fates[FATE_REWIRED] >= job->plan.count && !job->result.fates[FATE_FAILED] &&
            !job->result.restored && !job->result.refused_updates)
            return 0;
        break;
    }

    char *summary = plan_job_summary(job);

    error_set(err, STATUS_FINDING, "no plan was written, as in the program itself %s", summary);
    free(summary);
    return -1;
}

/* A replay's bounds also allow for all in which it differs from the program, and so can be wider
 * than a gain that is well worth having. */
int plan_measure(struct tuning *tuning, struct error *err)
{
    static struct live_changes changes;
    static const struct setting unchanged;
    const struct live_options options = {.argv = tuning->argv,
                                         .control = tuning->control,
                                         .rounds = tuning->rounds ?: MEASURING_ROUNDS,
                                         .end_program = true};
    struct answer *answer = &tuning->answer, live = {0};

    diagnostic_print("the replay's gain may be noise, so the program itself is timed");
    tuning->job.wants_outlines = false;
    changes.plan = &tuning->job;

    int rc = live_changes_make(&changes, &unchanged, err)
                 ?: live_compare(&live, &changes, &options, tuning->warnings, err);

    changes.plan = NULL;
    if (!rc) {
        answer->engine = live.engine;
        answer->baseline = live.baseline;
        *answer->changed.items = *live.changed.items;
        tuning->result = gain_verdict(outcome_gain(answer->changed.items)) == VERDICT_FASTER
                             ? TUNING_KEPT
                             : TUNING_NO_GAIN;
    }
    if (tuning->result != TUNING_KEPT) {
        outlines_free(&tuning->job.plan);
        tuning->job.result.added_bytes = 0;
    }
    answer_free(&live);
    return rc;
}
