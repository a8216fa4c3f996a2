/* A run is judged by two norms. What the undisturbed runs agree on must stay as it is. What they
 * disagree on is either noise or a race that they sometimes lose, so it is compared with serialised
 * runs, which can lose none. Once a failure is proved, all further runs only explain it, and they
 * share a limit of time. */
#include "live/shake/shake.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "live/shake/shrink.h"
#include "model/graph/steps/steps.h"
#include "record/launcher/locate.h"

enum {
    UNSTEADY_BASELINES = 12, /* for a program that fails by itself, to learn how often */
    STREAK_LIMIT = 12,
    RATE_RUNS = 5,
    NOISE_RUNS = 12,     /* serialised, in all, to see whether output that differed once is noise */
    TIMEOUT_FACTOR = 20, /* serialised and recorded, a launch-bound program is many times slower */
    ORDER_ROUNDS = 24,   /* of a serialised run and another, to tell a race from noise */
    ORDER_REPEATS = 5,   /* differences in those rounds that settle it early */
    ORDER_PENALTY = 3,   /* further ones that it takes for each serialised run that differs */
    SERIAL_BASELINES = 3,
    SHRINK_RUNS = 10, /* the shrink time is at least that of so many undisturbed runs */
};

#define FIRST_TIMEOUT_NS (3600 * NS_PER_S)
#define TIMEOUT_MARGIN_NS (20 * NS_PER_S)
#define GIVEN_DELAYS_NS (60 * NS_PER_S) /* allowed for delays whose number is not known */
#define SHRINK_TIME_NS (60 * NS_PER_S)

/* The share of the shrink time, in percent, after which each stage starts no more runs. */
enum {
    SHRINK_SHARE = 60,
    REPRODUCE_SHARE = 75,
    SERIAL_SHARE = 90,
    WHOLE_SHARE = 100
};

/* The chance that failures of the program's own are taken for the work of some delays. */
#define FALSE_POSITIVE_RATE 0.02

enum run_mode {
    AS_IS,
    SERIAL,
    NO_PDL,
    UNDISTURBED
};

typedef ARRAY(struct attempt) attempt_array;

struct shaker {
    struct shake *shake;
    const struct shake_options *options;
    struct program_under_test program;
    struct rules *rules;
    uint32_t streak; /* failures in a row that are no coincidence */
    uint32_t noise_runs;
    attempt_array baselines;
    int64_t longest_ns;                     /* of those */
    struct expectation undisturbed, serial; /* the output of those alone, and of serialised runs */
    int64_t serial_ns;                      /* the time of the latest serialised run */
    bool serial_failed;                     /* one did, so there is nothing to compare with */
    bool suspects_order; /* some variation of the baselines has not been seen in a serialised run */
    int64_t failed_at_ns, stage_end_ns; /* both 0 until a failure is proved */
    struct warnings *warnings;
    struct error *err;
};

static bool attempt_succeeded(const struct attempt *attempt, int expected_status)
{
    return !attempt->hung && attempt->status == expected_status && !attempt->check_status;
}

static bool output_depends_on_order(struct shaker *shaker, const struct attempt *attempt,
                                    struct deviation *deviation)
{
    return attempt_succeeded(attempt, shaker->shake->expected_status) &&
           expectation_check_order(&shaker->serial, &shaker->undisturbed, attempt->output,
                                   deviation);
}

static bool output_differs(struct shaker *shaker, const struct attempt *attempt,
                           struct deviation *deviation)
{
    if (shaker->shake->varies_with_order)
        return output_depends_on_order(shaker, attempt, deviation);
    return expectation_check(&shaker->shake->expectation, attempt->output, deviation);
}

/* Fills SYMPTOM, and returns whether there is one. */
static bool attempt_classify(struct shaker *shaker, const struct attempt *attempt,
                             struct symptom *symptom)
{
    struct shake *shake = shaker->shake;

    *symptom =
        (struct symptom){.status = attempt->status, .expected_status = shake->expected_status};
    memcpy(symptom->errors, attempt->errors, sizeof symptom->errors);
    if (attempt->hung) {
        symptom->kind = SYMPTOM_HANG;
    } else if (attempt->status != shake->expected_status) {
        symptom->kind = SYMPTOM_STATUS;
    } else if (attempt->check_status) {
        symptom->kind = SYMPTOM_CHECK;
        symptom->status = attempt->check_status;
        symptom->expected_status = 0;
    } else if (!shaker->program.check && output_differs(shaker, attempt, &symptom->deviation)) {
        symptom->kind = SYMPTOM_OUTPUT;
    }
    return symptom->kind != SYMPTOM_NONE;
}

/* Lets the runs that follow start until SHARE percent of the shrink time has passed. */
static void stage_begin(struct shaker *shaker, int share)
{
    int64_t shrink_time_ns = shaker->program.deadline_ns - shaker->failed_at_ns;

    shaker->stage_end_ns = shaker->failed_at_ns + shrink_time_ns / WHOLE_SHARE * share;
}

static bool time_is_up(struct shaker *shaker)
{
    bool is_up = shaker->failed_at_ns && time_now_ns() >= shaker->stage_end_ns;

    shaker->shake->out_of_time |= is_up;
    return is_up;
}

/* Sets the verdict. The first one is announced, and starts the shrink time. */
static void failure_declare(struct shaker *shaker, enum shake_verdict verdict)
{
    int64_t shrink_time_ns = shaker->options->shrink_time_ns;

    shaker->shake->verdict = verdict;
    if (shaker->failed_at_ns)
        return;
    if (shrink_time_ns < 0)
        shrink_time_ns = MAX(SHRINK_TIME_NS, SHRINK_RUNS * shaker->longest_ns);
    shaker->options->on_failure(shaker->shake);
    if (shrink_time_ns)
        diagnostic_print("looking for the cause, for at most %s",
                         duration_show(shrink_time_ns).text);
    shaker->failed_at_ns = time_now_ns();
    shaker->program.deadline_ns = shaker->failed_at_ns + shrink_time_ns;
    stage_begin(shaker, SHRINK_SHARE);
}

/* The user's delays, if any, take the place of an empty DELAYS. */
static int disturbed_attempt(struct shaker *shaker, const shake_delay_array *delays,
                             enum run_mode mode, struct attempt *attempt)
{
    struct rules *given = delays->count ? NULL : shaker->options->given;
    struct rules *rules = given ? given : shaker->rules;

    *attempt = (struct attempt){.hung = true, .cut_short = true};
    if (time_is_up(shaker))
        return 0;
    if (mode == UNDISTURBED)
        return attempt_run(attempt, &shaker->program, NULL, 0, NULL, shaker->err);
    memset(rules->branches, 0, sizeof rules->branches);
    if (!given) {
        rules->count = rules->text_used = 0;
        if (shake_delays_to_rules(delays, rules, shaker->err))
            return -1;
    }
    rules->serial = mode == SERIAL;
    rules->no_pdl = mode == NO_PDL || shaker->options->no_pdl;
    return attempt_run(attempt, &shaker->program, rules,
                       given ? GIVEN_DELAYS_NS : shake_delays_total_ns(delays), NULL, shaker->err);
}

/* Counts one run in RATE, unless time is up. The symptom of one that was only delayed is kept. */
static int disturbed_run(struct shaker *shaker, const shake_delay_array *delays, enum run_mode mode,
                         struct failure_rate *rate)
{
    struct attempt attempt;
    struct symptom symptom;
    int rc = disturbed_attempt(shaker, delays, mode, &attempt);

    if (!rc && !attempt.cut_short) {
        bool failed = attempt_classify(shaker, &attempt, &symptom);

        rate->runs++;
        rate->failed += failed;
        if (failed && mode == AS_IS) {
            shaker->shake->symptom = symptom;
            memcpy(shaker->shake->held, shaker->rules->branches, sizeof shaker->shake->held);
        }
    }
    attempt_free(&attempt);
    return rc;
}

/* A failure_test. A race may be lost by a hair, so one pass after the first failure is forgiven. */
static int failure_confirm(void *context, const shake_delay_array *delays)
{
    struct shaker *shaker = context;

    for (struct failure_rate rate = {0}; rate.failed < shaker->streak;) {
        if (time_is_up(shaker))
            return 0;
        if (disturbed_run(shaker, delays, AS_IS, &rate))
            return -1;
        if (!rate.failed || rate.runs - rate.failed > 1)
            return 0;
    }
    return 1;
}

static int rate_measure(struct shaker *shaker, enum run_mode mode, uint32_t runs,
                        struct failure_rate *rate)
{
    for (*rate = (struct failure_rate){0}; rate->runs < runs && !time_is_up(shaker);)
        if (disturbed_run(shaker, &shaker->shake->delays, mode, rate))
            return -1;
    return 0;
}

/* Runs more of them once they disagree. Success is expected if any run had it. A run that failed
 * may have done so early, so the timeout waits for one that succeeds, or for the last. */
static int baselines_run(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    attempt_array *attempts = &shaker->baselines;
    uint32_t wanted = shaker->options->baselines;

    for (uint32_t i = 0; i < wanted; i++) {
        array_push(attempts, (struct attempt){0});

        struct attempt *attempt = &attempts->items[i];

        diagnostic_print("undisturbed run %u of %u", i + 1, wanted);
        if (attempt_run(attempt, &shaker->program, NULL, 0, NULL, shaker->err))
            return -1;
        if (!i || !attempt->status)
            shake->expected_status = attempt->status;
        if (!attempt_succeeded(attempt, attempts->items[0].status))
            wanted = MAX(wanted, UNSTEADY_BASELINES);
        shaker->longest_ns = MAX(shaker->longest_ns, attempt->hung ? 0 : attempt->elapsed_ns);
        if (!shaker->options->program.timeout_ns && shaker->longest_ns &&
            (attempt_succeeded(attempt, 0) || i + 1 == wanted))
            shaker->program.timeout_ns = TIMEOUT_FACTOR * shaker->longest_ns + TIMEOUT_MARGIN_NS;
    }
    return 0;
}

/* A program may lose its race every time. If it succeeds serialised, those runs are the norm. */
static int serial_baselines_run(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    bool succeeded = true;
    int rc = 0;

    array_each (attempt, &shaker->baselines)
        if (attempt_succeeded(attempt, 0))
            return 0;
    for (uint32_t i = 0; !rc && succeeded && i < shaker->options->baselines; i++) {
        struct attempt attempt;

        diagnostic_print("serialised run %u, as no undisturbed one succeeded", i + 1);
        rc = disturbed_attempt(shaker, &shake->delays, SERIAL, &attempt);
        succeeded = !rc && attempt_succeeded(&attempt, 0);
        if (succeeded && !shaker->program.check)
            expectation_learn(&shake->expectation, attempt.output);
        attempt_free(&attempt);
    }
    shake->needs_serial = succeeded;
    if (succeeded) {
        shake->expected_status = 0;
    } else {
        expectation_free(&shake->expectation);
        shake->expectation = (struct expectation){0};
    }
    return rc;
}

static void streak_choose(struct shaker *shaker)
{
    struct failure_rate rate = shaker->shake->undisturbed;
    double chance = (rate.failed + 0.5) / (rate.runs + 1);

    shaker->streak = (uint32_t)MIN(ceil(log(FALSE_POSITIVE_RATE) / log(chance)), STREAK_LIMIT);
}

static int baselines_learn(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;

    array_each (attempt, &shaker->baselines) {
        shake->undisturbed.runs++;
        if (!attempt_succeeded(attempt, shake->expected_status)) {
            shake->undisturbed.failed++;
            attempt_classify(shaker, attempt, &shake->symptom);
        } else if (!shaker->program.check) {
            expectation_learn(&shake->expectation, attempt->output);
            expectation_learn(&shaker->undisturbed, attempt->output);
        }
    }
    if (shake->undisturbed.failed == shake->undisturbed.runs && !shake->needs_serial)
        return error_set(
            shaker->err, STATUS_INPUT, "no undisturbed run %s, so there is nothing to compare with",
            shake->symptom.kind == SYMPTOM_HANG ? "ended in time" : "passed the check");
    streak_choose(shaker);
    return 0;
}

static int sites_record(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    struct attempt attempt;
    int rc = attempt_run(&attempt, &shaker->program, shaker->rules, 0, &shake->trace, shaker->err);

    attempt_free(&attempt);
    if (rc)
        return -1;
    if (!shake->trace)
        return error_set(shaker->err, STATUS_INPUT,
                         "the program did no work on a GPU, so there is nothing to shake; it ended "
                         "with status %d%s%s",
                         attempt.status, *attempt.errors ? ", and said: " : "", attempt.errors);
    if (steps_find(shake->trace, NULL, NULL, shaker->err))
        return -1;
    delay_sites_find(&shake->sites, shake->trace);
    delay_sites_add_branches(&shake->sites, shaker->rules->branches);
    return 0;
}

/* Streams that share a hardware queue hold each other back, which would hide their races. Each
 * queue adds about 30 ms to the start of every run, so it first tries just enough. */
static int queues_choose(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    uint32_t *queues = &shaker->program.queues;

    while (!getenv(ENV_QUEUES) && *queues < MOST_QUEUES &&
           !delay_sites_have_own_queues(&shake->sites)) {
        /* The legacy stream has one, used or not. */
        uint32_t enough = MIN(shake->sites.streams.count + 1, MOST_QUEUES);

        *queues = enough > MAX(*queues, DEFAULT_QUEUES) ? enough : MOST_QUEUES;
        delay_sites_free(&shake->sites);
        trace_free(shake->trace);
        shake->trace = NULL;
        if (sites_record(shaker))
            return -1;
    }
    return 0;
}

/* Whether a baseline from FIRST on differs from the serialised runs in something that varies among
 * the baselines. Fills DEVIATION for the first that does. */
static bool baselines_deviate_from(struct shaker *shaker, uint32_t first,
                                   struct deviation *deviation)
{
    for (uint32_t i = first; i < shaker->baselines.count; i++)
        if (output_depends_on_order(shaker, &shaker->baselines.items[i], deviation))
            return true;
    return false;
}

static bool baselines_deviate(struct shaker *shaker, struct deviation *deviation)
{
    return !shaker->serial_failed && baselines_deviate_from(shaker, 0, deviation);
}

static bool baselines_contradict(struct shaker *shaker, struct deviation *deviation)
{
    return !shaker->serial_failed &&
           expectation_contradicts(&shaker->serial, &shaker->undisturbed, deviation);
}

/* Learns from one more serialised run. Returns whether it differed from the earlier ones, or -1. */
static int serial_learn(struct shaker *shaker, const shake_delay_array *delays)
{
    struct attempt attempt;
    int rc = disturbed_attempt(shaker, delays, SERIAL, &attempt);

    if (!rc && attempt_succeeded(&attempt, shaker->shake->expected_status)) {
        rc = output_depends_on_order(shaker, &attempt, &(struct deviation){0});
        expectation_learn(&shaker->serial, attempt.output);
        shaker->serial_ns = attempt.elapsed_ns;
    } else if (!rc) {
        shaker->serial_failed = true;
        warnings_add(shaker->warnings, "a run with one op at a time failed, so output that depends "
                                       "on the order of the ops may have gone unnoticed");
    }
    attempt_free(&attempt);
    return rc;
}

/* Makes a few serialised runs, for as long as the baselines DIFFER from them, and returns whether
 * they still do; or -1. The last run takes twice as long, so that even a coarse timing changes. */
static int serial_compare(struct shaker *shaker,
                          bool (*differ)(struct shaker *, struct deviation *),
                          struct deviation *deviation)
{
    shake_delay_array delays = {0};
    int rc = 0;

    while (rc >= 0 && !shaker->serial_failed && shaker->serial.runs < SERIAL_BASELINES &&
           (!shaker->serial.runs || differ(shaker, deviation))) {
        if (shaker->serial.runs == SERIAL_BASELINES - 1)
            shake_delays_plan_even(&delays, &shaker->shake->sites,
                                   MAX(shaker->serial_ns, NS_PER_S));
        diagnostic_print("serialised run %u, to compare the output with", shaker->serial.runs + 1);
        rc = serial_learn(shaker, &delays);
    }
    array_free(&delays);
    return rc < 0 ? -1 : differ(shaker, deviation);
}

/* Sees whether what varies undisturbed is steady serialised. */
static int variation_examine(struct shaker *shaker)
{
    if (!expectation_varies(&shaker->undisturbed))
        return 0;

    int differs = serial_compare(shaker, baselines_deviate, &(struct deviation){0});

    shaker->suspects_order = differs > 0;
    return MIN(differs, 0);
}

/* From now on the serialised runs are the norm, by which some undisturbed ones have failed. */
static void order_dependence_declare(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    struct symptom symptom;

    shake->varies_with_order = true;
    shaker->suspects_order = false;
    array_each (attempt, &shaker->baselines) {
        if (attempt_classify(shaker, attempt, &symptom)) {
            shake->undisturbed.failed++;
            shake->symptom = symptom;
        }
    }
    shake->needs_serial = shake->undisturbed.failed == shake->undisturbed.runs;
    streak_choose(shaker);
    failure_declare(shaker, SHAKE_UNSTEADY);
}

/* If ATTEMPT, a run in MODE, differs from the serialised ones, alternates the two kinds. Noise is
 * as likely in either, so it is a race if MODE goes on differing far more often, or if many
 * serialised runs never do. It is not enough that some field stays steady: among many noisy ones,
 * some will by chance. */
static int order_dependence_test(struct shaker *shaker, const struct attempt *attempt,
                                 enum run_mode mode)
{
    const shake_delay_array *delays = &shaker->shake->delays;
    struct deviation deviation;
    uint32_t repeats = 0, serial_differences = 0;

    if (!shaker->suspects_order || shake_failed(shaker->shake) ||
        !output_depends_on_order(shaker, attempt, &deviation))
        return 0;
    diagnostic_print("that run differs from the serialised ones; seeing whether by chance");
    for (uint32_t round = 0; repeats < ORDER_REPEATS + ORDER_PENALTY * serial_differences;
         round++) {
        if (round == ORDER_ROUNDS && !serial_differences)
            break;
        /* Too few rounds are left to outweigh the noise. */
        if (repeats + ORDER_ROUNDS - round < ORDER_REPEATS + ORDER_PENALTY * serial_differences &&
            serial_differences) {
            shaker->suspects_order = false;
            return 0;
        }

        int differs = serial_learn(shaker, delays);

        if (differs < 0)
            return -1;
        serial_differences += differs;
        shaker->suspects_order = baselines_deviate(shaker, &deviation);
        if (!shaker->suspects_order || !output_depends_on_order(shaker, attempt, &deviation))
            return 0;

        struct attempt again;
        int rc = disturbed_attempt(shaker, delays, mode, &again);

        repeats += !rc && output_depends_on_order(shaker, &again, &deviation);
        attempt_free(&again);
        if (rc)
            return -1;
    }
    order_dependence_declare(shaker);
    return 0;
}

/* No shaken run has repeated what an undisturbed one printed, but the recorder may hide a race. */
static int undisturbed_retry(struct shaker *shaker)
{
    uint32_t runs = 2 * shaker->options->baselines;
    int rc = 0;

    for (uint32_t i = 0; !rc && shaker->suspects_order && i < runs; i++) {
        struct attempt attempt;

        diagnostic_print("further undisturbed run %u of %u, as the output varied", i + 1, runs);
        rc = disturbed_attempt(shaker, &shaker->shake->delays, UNDISTURBED, &attempt)
                 ? -1
                 : order_dependence_test(shaker, &attempt, UNDISTURBED);
        attempt_free(&attempt);
    }
    return rc;
}

/* No run has failed. Sees whether that is a pass. A program that loses its race every time is as
 * steady as one that has none, until it is serialised. */
static int doubt_find(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;
    struct deviation *deviation = &shake->symptom.deviation;
    int contradicts = 0;

    if (shaker->suspects_order && baselines_deviate_from(shaker, 1, deviation))
        shake->doubt = SHAKE_DIFFERED_ONCE;
    else if (shaker->undisturbed.lines.count &&
             (contradicts = serial_compare(shaker, baselines_contradict, deviation)))
        shake->doubt = SHAKE_SERIAL_DIFFERS;
    else if (expectation_ignores_all(&shake->expectation))
        shake->doubt = SHAKE_ALL_IGNORED;
    else if (shaker->suspects_order && baselines_deviate(shaker, deviation))
        warnings_add(shaker->warnings,
                     "\"%s\" differed only in the first run, and was taken for an effect of "
                     "starting cold. If it is a result, use --check",
                     *deviation->printed ? deviation->printed : deviation->expected);
    shake->verdict = shake->doubt ? SHAKE_UNCLEAR : SHAKE_STEADY;
    shake->symptom.kind = shake->doubt > SHAKE_ALL_IGNORED ? SYMPTOM_OUTPUT : SYMPTOM_NONE;
    return MIN(contradicts, 0);
}

/* Output that also changes when the same delays can reorder nothing is a timing, not a result.
 * Learns that from such runs until one brings nothing new, and judges SHAKEN again, which had
 * SYMPTOM in its output. */
static int output_reclassify(struct shaker *shaker, const struct attempt *shaken,
                             struct symptom *symptom)
{
    struct shake *shake = shaker->shake;
    struct deviation deviation = symptom->deviation, other;
    int rc = 0;

    for (uint32_t runs = 0, is_new = true; is_new && runs < NOISE_RUNS; runs++) {
        struct attempt attempt;

        rc = disturbed_attempt(shaker, &shake->delays, SERIAL, &attempt);
        is_new = false;
        if (!rc && attempt_succeeded(&attempt, shake->expected_status)) {
            is_new = output_differs(shaker, &attempt, &other);
            expectation_learn(&shake->expectation, attempt.output);
        }
        is_new = is_new && output_differs(shaker, shaken, &other);
        attempt_free(&attempt);
    }
    if (!rc && !(rc = attempt_classify(shaker, shaken, symptom)))
        warnings_add(shaker->warnings,
                     "\"%s\" differed under delays, and was taken for a timing, as it changes with "
                     "one op at a time too. If it is a result, the undisturbed runs may be the "
                     "wrong ones: use --check",
                     *deviation.printed ? deviation.printed : deviation.expected);
    return rc;
}

/* Counts the first run with `delays`. Returns whether it failed, and they do that again; or -1. */
static int shaken_classify(struct shaker *shaker, const struct attempt *attempt)
{
    struct shake *shake = shaker->shake;

    if (order_dependence_test(shaker, attempt, AS_IS))
        return -1;

    struct symptom symptom, earlier = shake->symptom;
    int failed = attempt_classify(shaker, attempt, &symptom);
    bool may_be_noise = symptom.kind == SYMPTOM_OUTPUT && !shake->varies_with_order;

    if (may_be_noise)
        failed = output_reclassify(shaker, attempt, &symptom);

    int confirmed = failed > 0 && !shake->needs_serial ? failure_confirm(shaker, &shake->delays)
                                                       : MIN(failed, 0);

    while (!confirmed && failed > 0 && may_be_noise && shaker->noise_runs++ < NOISE_RUNS)
        failed = output_reclassify(shaker, attempt, &symptom);
    shake->shaken.failed += failed > 0;
    shake->symptom = failed ? symptom : earlier;
    if (failed < 0 || confirmed < 0)
        return -1;
    if (failed)
        failure_declare(shaker, confirmed ? SHAKE_EXPOSED : SHAKE_UNSTEADY);
    return confirmed;
}

/* Returns whether some run's delays, which are left in `delays`, make the program fail; or -1. */
static int runs_try(struct shaker *shaker)
{
    const struct shake_options *options = shaker->options;
    struct shake *shake = shaker->shake;

    while (shake->shaken.runs < options->runs && !shake->needs_serial && !time_is_up(shaker)) {
        if (!options->given)
            shake_delays_plan(&shake->delays, &shake->sites, options->seed, shake->shaken.runs);
        diagnostic_print("shaken run %u of %u", shake->shaken.runs + 1, options->runs);

        struct attempt attempt;
        int failed = disturbed_attempt(shaker, &shake->delays, AS_IS, &attempt);

        if (!failed && !attempt.cut_short) {
            shake->shaken.runs++;
            failed = shaken_classify(shaker, &attempt);
        }
        attempt_free(&attempt);
        if (failed)
            return failed;
    }
    shake->delays.count = 0;
    return 0;
}

static int delays_minimize(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;

    if (!shaker->options->given && !time_is_up(shaker)) {
        diagnostic_print("shrinking that run's %u delay%s", shake->delays.count,
                         plural(shake->delays.count));

        int unaided = failure_confirm(shaker, &(shake_delay_array){0});

        if (unaided > 0)
            shake->delays.count = 0;
        if (unaided < 0 || shake_delays_shrink(&shake->delays, failure_confirm, shaker))
            return -1;
    }
    stage_begin(shaker, REPRODUCE_SHARE);
    if (rate_measure(shaker, AS_IS, RATE_RUNS, &shake->reproduced))
        return -1;
    if (shake->reproduced.failed == shake->reproduced.runs || !shake->delays.count ||
        time_is_up(shaker))
        return 0;
    /* They are only just long enough. */
    array_each (delay, &shake->delays)
        delay->duration_ns *= 4;
    return rate_measure(shaker, AS_IS, RATE_RUNS, &shake->reproduced);
}

static int shaker_run(struct shaker *shaker)
{
    struct shake *shake = shaker->shake;

    if (baselines_run(shaker) || serial_baselines_run(shaker) || baselines_learn(shaker) ||
        sites_record(shaker) || queues_choose(shaker))
        return -1;
    if (shake->expected_status)
        warnings_add(shaker->warnings,
                     "no undisturbed run succeeded, so status %d is taken as normal",
                     shake->expected_status);
    if (shaker->rules->unread_graphs)
        warnings_add(shaker->warnings, "a CUDA graph could not be read, so it is delayed only as a "
                                       "whole. Reading one takes a driver of CUDA 12.3 or later");
    if (shake->undisturbed.failed)
        failure_declare(shaker, SHAKE_UNSTEADY);
    else if (variation_examine(shaker))
        return -1;

    int exposed = runs_try(shaker);

    if (exposed < 0 || (exposed && delays_minimize(shaker)))
        return -1;
    if (!shake_failed(shake) && undisturbed_retry(shaker))
        return -1;
    if (!shake_failed(shake))
        return doubt_find(shaker);

    bool is_settled = shake->varies_with_order || (exposed && !shake->undisturbed.failed);
    uint32_t runs = is_settled ? 2 : UNSTEADY_BASELINES;

    stage_begin(shaker, SERIAL_SHARE);
    if (!time_is_up(shaker))
        diagnostic_print("running it serialised, and with no overlapping launches");
    if (rate_measure(shaker, SERIAL, runs, &shake->serial))
        return -1;
    stage_begin(shaker, WHOLE_SHARE);
    return rate_measure(shaker, NO_PDL, runs, &shake->no_pdl);
}

int shake_program(struct shake *shake, const struct shake_options *options,
                  struct warnings *warnings, struct error *err)
{
    char recorder[PATH_MAX];
    struct shaker shaker = {.shake = shake,
                            .options = options,
                            .program = options->program,
                            .warnings = warnings,
                            .err = err};

    if (recorder_locate(recorder, err))
        return -1;
    shaker.program.recorder = recorder;
    if (!shaker.program.timeout_ns)
        shaker.program.timeout_ns = FIRST_TIMEOUT_NS;
    shaker.rules = zeroed_new(1, sizeof *shaker.rules);

    int rc = shaker_run(&shaker);

    if (shake->varies_with_order) {
        expectation_free(&shake->expectation);
        shake->expectation = shaker.serial;
    } else {
        expectation_free(&shaker.serial);
    }
    expectation_free(&shaker.undisturbed);
    array_each (attempt, &shaker.baselines)
        attempt_free(attempt);
    array_free(&shaker.baselines);
    free(shaker.rules);
    return rc;
}

void shake_free(struct shake *shake)
{
    array_free(&shake->delays);
    expectation_free(&shake->expectation);
    delay_sites_free(&shake->sites);
    trace_free(shake->trace);
}
