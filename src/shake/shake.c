#include "shake/shake.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/steps.h"
#include "record/locate.h"
#include "shake/shrink.h"

enum {
    UNSTEADY_BASELINES = 12, /* for a program that fails by itself, to learn how often */
    STREAK_LIMIT = 12,
    RATE_RUNS = 5,
    NOISE_RUNS = 12,     /* serialised, in all, to see whether output that differed once is noise */
    TIMEOUT_FACTOR = 20, /* serialised and recorded, a launch-bound program is many times slower */
};

#define FIRST_TIMEOUT_NS (3600 * NS_PER_S)
#define TIMEOUT_MARGIN_NS (20 * NS_PER_S)
#define GIVEN_DELAYS_NS (60 * NS_PER_S) /* allowed for delays whose number is not known */

/* The chance that failures of the program's own are taken for the work of some delays. */
#define COINCIDENCE 0.02

enum manner {
    AS_IS,
    SERIAL,
    NO_PDL
};

struct bench {
    struct shake *shake;
    const struct shake_options *options;
    struct subject_program program;
    struct rules *rules;
    uint32_t streak; /* failures in a row that are no coincidence */
    uint32_t noise_runs;
    struct warnings *warnings;
    struct error *err;
};

static bool attempt_is_sound(const struct attempt *attempt, int expected_status)
{
    return !attempt->hung && attempt->status == expected_status && !attempt->check_status;
}

/* Fills SYMPTOM, and returns whether there is one; -1 on error. */
static int attempt_judge(struct bench *bench, const struct attempt *attempt,
                         struct symptom *symptom)
{
    struct shake *shake = bench->shake;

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
    } else if (!bench->program.check) {
        int differs = expectation_check(&shake->expectation, attempt->output, &symptom->deviation);

        if (differs < 0)
            return error_memory(bench->err);
        symptom->kind = differs ? SYMPTOM_OUTPUT : SYMPTOM_NONE;
    }
    return symptom->kind != SYMPTOM_NONE;
}

static int disturbed_attempt(struct bench *bench, const hold_array *holds, enum manner manner,
                             struct attempt *attempt)
{
    struct rules *given = bench->options->given, *rules = given ? given : bench->rules;

    *attempt = (struct attempt){0};
    if (!given) {
        rules->count = rules->text_used = 0;
        if (holds_to_rules(holds, rules, bench->err))
            return -1;
    }
    rules->serial = manner == SERIAL;
    rules->no_pdl = manner == NO_PDL || bench->options->no_pdl;
    return attempt_run(attempt, &bench->program, rules,
                       given ? GIVEN_DELAYS_NS : holds_total_ns(holds), NULL, bench->err);
}

/* Returns whether the run failed, or -1. The symptom of one that was only delayed is kept. */
static int disturbed_run(struct bench *bench, const hold_array *holds, enum manner manner)
{
    struct attempt attempt;
    struct symptom symptom;
    int failed = disturbed_attempt(bench, holds, manner, &attempt)
                     ? -1
                     : attempt_judge(bench, &attempt, &symptom);

    if (failed > 0 && manner == AS_IS)
        bench->shake->symptom = symptom;
    attempt_free(&attempt);
    return failed;
}

/* A failure_test. A race may be lost by a hair, so one pass after the first failure is forgiven. */
static int failure_confirm(void *context, const hold_array *holds)
{
    struct bench *bench = context;

    for (uint32_t failures = 0, passes = 0; failures < bench->streak;) {
        int failed = disturbed_run(bench, holds, AS_IS);

        if (failed < 0 || (!failed && (!failures || ++passes > 1)))
            return failed;
        failures += failed;
    }
    return 1;
}

static int rate_measure(struct bench *bench, enum manner manner, uint32_t runs, struct rate *rate)
{
    for (*rate = (struct rate){0}; rate->runs < runs; rate->runs++) {
        int failed = disturbed_run(bench, &bench->shake->holds, manner);

        if (failed < 0)
            return -1;
        rate->failed += failed;
    }
    return 0;
}

typedef ARRAY(struct attempt) attempt_array;

/* Runs more of them once they disagree. Success is expected if any run had it. A run that failed
 * may have done so early, so the timeout waits for one that succeeds, or for the last. */
static int baselines_run(struct bench *bench, attempt_array *attempts)
{
    struct shake *shake = bench->shake;
    uint32_t wanted = bench->options->baselines;
    int64_t longest_ns = 0;

    for (uint32_t i = 0; i < wanted; i++) {
        if (array_push(attempts, (struct attempt){0}))
            return error_memory(bench->err);

        struct attempt *attempt = &attempts->items[i];

        diagnostic_print("undisturbed run %u of %u", i + 1, wanted);
        if (attempt_run(attempt, &bench->program, NULL, 0, NULL, bench->err))
            return -1;
        if (!i || !attempt->status)
            shake->expected_status = attempt->status;
        if (!attempt_is_sound(attempt, attempts->items[0].status))
            wanted = MAX(wanted, UNSTEADY_BASELINES);
        longest_ns = MAX(longest_ns, attempt->hung ? 0 : attempt->elapsed_ns);
        if (!bench->options->program.timeout_ns && longest_ns &&
            (attempt_is_sound(attempt, 0) || i + 1 == wanted))
            bench->program.timeout_ns = TIMEOUT_FACTOR * longest_ns + TIMEOUT_MARGIN_NS;
    }
    return 0;
}

/* A program may lose its race every time. If it succeeds serialised, those runs are the norm. */
static int serial_baselines_run(struct bench *bench, const attempt_array *undisturbed)
{
    struct shake *shake = bench->shake;
    bool sound = true;
    int rc = 0;

    array_each (attempt, undisturbed)
        if (attempt_is_sound(attempt, 0))
            return 0;
    for (uint32_t i = 0; !rc && sound && i < bench->options->baselines; i++) {
        struct attempt attempt;

        diagnostic_print("serialised run %u, as no undisturbed one succeeded", i + 1);
        rc = disturbed_attempt(bench, &shake->holds, SERIAL, &attempt);
        sound = !rc && attempt_is_sound(&attempt, 0);
        if (sound && !bench->program.check &&
            expectation_learn(&shake->expectation, attempt.output))
            rc = error_memory(bench->err);
        attempt_free(&attempt);
    }
    shake->needs_serial = sound;
    if (sound) {
        shake->expected_status = 0;
    } else {
        expectation_free(&shake->expectation);
        shake->expectation = (struct expectation){0};
    }
    return rc;
}

static int baselines_learn(struct bench *bench, const attempt_array *attempts)
{
    struct shake *shake = bench->shake;

    array_each (attempt, attempts) {
        shake->undisturbed.runs++;
        if (!attempt_is_sound(attempt, shake->expected_status)) {
            shake->undisturbed.failed++;
            if (attempt_judge(bench, attempt, &shake->symptom) < 0)
                return -1;
        } else if (!bench->program.check &&
                   expectation_learn(&shake->expectation, attempt->output)) {
            return error_memory(bench->err);
        }
    }
    if (shake->undisturbed.failed == shake->undisturbed.runs && !shake->needs_serial)
        return error_set(
            bench->err, STATUS_INPUT, "no undisturbed run %s, so there is nothing to compare with",
            shake->symptom.kind == SYMPTOM_HANG ? "ended in time" : "passed the check");

    double chance = (shake->undisturbed.failed + 0.5) / (shake->undisturbed.runs + 1);

    bench->streak = (uint32_t)MIN(ceil(log(COINCIDENCE) / log(chance)), STREAK_LIMIT);
    return 0;
}

static int baselines_take(struct bench *bench)
{
    attempt_array attempts = {0};
    int rc = baselines_run(bench, &attempts) || serial_baselines_run(bench, &attempts)
                 ? -1
                 : baselines_learn(bench, &attempts);

    array_each (attempt, &attempts)
        attempt_free(attempt);
    array_free(&attempts);
    return rc;
}

static int terrain_take(struct bench *bench)
{
    struct shake *shake = bench->shake;
    struct attempt attempt;
    int rc = attempt_run(&attempt, &bench->program, bench->rules, 0, &shake->trace, bench->err);

    attempt_free(&attempt);
    if (rc)
        return -1;
    if (!shake->trace)
        return error_set(bench->err, STATUS_INPUT,
                         "the program did no work on a GPU, so there is nothing to shake; it ended "
                         "with status %d%s%s",
                         attempt.status, *attempt.errors ? ", and said: " : "", attempt.errors);
    if (steps_find(shake->trace, NULL, NULL, bench->err))
        return -1;
    return terrain_survey(&shake->terrain, shake->trace) ? error_memory(bench->err) : 0;
}

/* Streams that share a hardware queue hold each other back, which would hide their races. Each
 * queue adds about 30 ms to the start of every run, so it first tries just enough. */
static int queues_choose(struct bench *bench)
{
    struct shake *shake = bench->shake;
    uint32_t *queues = &bench->program.queues;

    while (!getenv(ENV_QUEUES) && *queues < MOST_QUEUES) {
        int own = terrain_has_own_queues(&shake->terrain);
        /* The legacy stream has one, used or not. */
        uint32_t enough = MIN(shake->terrain.tracks.count + 1, MOST_QUEUES);

        if (own)
            return own < 0 ? error_memory(bench->err) : 0;
        *queues = enough > MAX(*queues, DEFAULT_QUEUES) ? enough : MOST_QUEUES;
        terrain_free(&shake->terrain);
        trace_free(shake->trace);
        shake->trace = NULL;
        if (terrain_take(bench))
            return -1;
    }
    return 0;
}

/* Output that also changes when the same delays can reorder nothing is a timing, not a result.
 * Learns that from one run, and judges SHAKEN again, which had SYMPTOM in its output. */
static int output_rejudge(struct bench *bench, const struct attempt *shaken,
                          struct symptom *symptom)
{
    struct shake *shake = bench->shake;
    struct deviation deviation = symptom->deviation;
    struct attempt attempt;
    int rc = disturbed_attempt(bench, &shake->holds, SERIAL, &attempt);

    if (!rc && attempt_is_sound(&attempt, shake->expected_status) &&
        expectation_learn(&shake->expectation, attempt.output))
        rc = error_memory(bench->err);
    attempt_free(&attempt);
    if (!rc && !(rc = attempt_judge(bench, shaken, symptom)))
        warnings_add(bench->warnings,
                     "\"%s\" differed under delays, and was taken for a timing, as it changes with "
                     "one op at a time too. If it is a result, the undisturbed runs may be the "
                     "wrong ones: use --check",
                     *deviation.printed ? deviation.printed : deviation.expected);
    return rc;
}

/* Counts the first run with `holds`. Returns whether it failed, and they do that again; or -1. */
static int shaken_judge(struct bench *bench, const struct attempt *attempt)
{
    struct shake *shake = bench->shake;
    struct symptom symptom, earlier = shake->symptom;
    int failed = attempt_judge(bench, attempt, &symptom);

    if (failed > 0 && symptom.kind == SYMPTOM_OUTPUT)
        failed = output_rejudge(bench, attempt, &symptom);

    int confirmed = failed > 0 ? failure_confirm(bench, &shake->holds) : failed;

    while (!confirmed && failed > 0 && symptom.kind == SYMPTOM_OUTPUT &&
           bench->noise_runs++ < NOISE_RUNS)
        failed = output_rejudge(bench, attempt, &symptom);
    shake->shaken.failed += failed > 0;
    shake->symptom = failed ? symptom : earlier;
    return failed < 0 ? -1 : confirmed;
}

/* Returns whether some run's delays, which are left in `holds`, make the program fail; or -1. */
static int runs_try(struct bench *bench)
{
    const struct shake_options *options = bench->options;
    struct shake *shake = bench->shake;

    while (shake->shaken.runs < options->runs) {
        if (!options->given &&
            holds_plan(&shake->holds, &shake->terrain, options->seed, shake->shaken.runs))
            return error_memory(bench->err);
        diagnostic_print("shaken run %u of %u", ++shake->shaken.runs, options->runs);

        struct attempt attempt;
        int failed = disturbed_attempt(bench, &shake->holds, AS_IS, &attempt)
                         ? -1
                         : shaken_judge(bench, &attempt);

        attempt_free(&attempt);
        if (failed)
            return failed;
    }
    shake->holds.count = 0;
    return 0;
}

static int holds_settle(struct bench *bench)
{
    struct shake *shake = bench->shake;

    if (!bench->options->given) {
        diagnostic_print("that run differed; shrinking its %u delay%s", shake->holds.count,
                         plural(shake->holds.count));

        int unaided = failure_confirm(bench, &(hold_array){0});

        if (unaided > 0)
            shake->holds.count = 0;
        if (unaided < 0 || holds_shrink(&shake->holds, failure_confirm, bench, bench->err))
            return -1;
    }
    if (rate_measure(bench, AS_IS, RATE_RUNS, &shake->reproduced))
        return -1;
    if (shake->reproduced.failed == shake->reproduced.runs || !shake->holds.count)
        return 0;
    /* They are only just long enough. */
    array_each (hold, &shake->holds)
        hold->duration_ns *= 4;
    return rate_measure(bench, AS_IS, RATE_RUNS, &shake->reproduced);
}

static int bench_run(struct bench *bench)
{
    struct shake *shake = bench->shake;

    if (baselines_take(bench) || terrain_take(bench) || queues_choose(bench))
        return -1;
    if (shake->expected_status)
        warnings_add(bench->warnings,
                     "no undisturbed run succeeded, so status %d is taken as normal",
                     shake->expected_status);

    int exposed = shake->needs_serial ? 0 : runs_try(bench);

    if (exposed < 0 || (exposed && holds_settle(bench)))
        return -1;
    if (!exposed && !shake->undisturbed.failed && !shake->shaken.failed)
        return 0;
    shake->verdict = exposed ? SHAKE_EXPOSED : SHAKE_UNSTEADY;
    diagnostic_print("running it serialised, and with no overlapping launches");

    uint32_t runs = exposed && !shake->undisturbed.failed ? 2 : UNSTEADY_BASELINES;

    if (rate_measure(bench, SERIAL, runs, &shake->serial))
        return -1;
    return rate_measure(bench, NO_PDL, runs, &shake->no_pdl);
}

int shake_program(struct shake *shake, const struct shake_options *options,
                  struct warnings *warnings, struct error *err)
{
    char recorder[PATH_MAX];
    struct bench bench = {.shake = shake,
                          .options = options,
                          .program = options->program,
                          .warnings = warnings,
                          .err = err};

    if (recorder_locate(recorder, err))
        return -1;
    bench.program.recorder = recorder;
    if (!bench.program.timeout_ns)
        bench.program.timeout_ns = FIRST_TIMEOUT_NS;
    bench.rules = calloc(1, sizeof *bench.rules);

    int rc = bench.rules ? bench_run(&bench) : error_memory(err);

    free(bench.rules);
    return rc;
}

void shake_free(struct shake *shake)
{
    array_free(&shake->holds);
    expectation_free(&shake->expectation);
    terrain_free(&shake->terrain);
    trace_free(shake->trace);
}
