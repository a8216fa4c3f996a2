#include "support/unit.h"

#include <math.h>

#include "model/whatif/verdict.h"

#define assert_near(got, want) assert_float_equal(got, want, 1e-4 * (want))

/* A step with one op. */
struct row {
    int64_t start_ns, end_ns, idle_ns;
    uint32_t thread;
    uint32_t group; /* 0 is the steady one */
};

#define SUMMARY(...)                                                                               \
    summary_of_rows((const struct row[]){__VA_ARGS__},                                             \
                    sizeof((const struct row[]){__VA_ARGS__}) / sizeof(struct row))
/* clang-format off */
#define STEP(worker, start, end, ...) \
    {.thread = (worker), .start_ns = (start), .end_ns = (end), __VA_ARGS__}
/* clang-format on */

static struct summary summary_of_rows(const struct row *rows, size_t count)
{
    struct trace *trace = trace_new();
    struct summary summary;

    require(trace);
    for (uint32_t i = 0; i < count; i++) {
        struct step step = {.thread = rows[i].thread, .group = rows[i].group};
        struct op op = OP_BLANK;

        step.idle_ns = rows[i].idle_ns;
        step.flags = step.group ? 0 : STEP_STEADY;
        op.start_ns = rows[i].start_ns;
        op.end_ns = rows[i].end_ns;
        op.step = i;
        while (trace->threads.count <= step.thread)
            array_push(&trace->threads, (struct thread){0});
        array_push(&trace->steps, step);
        array_push(&trace->ops, op);
    }
    summary_of_trace(&summary, trace, NULL);
    trace_free(trace);
    return summary;
}

static void a_step_lasts_from_one_end_to_the_next(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 10), STEP(0, 90, 110), STEP(0, 300, 410));

    assert_int_equal(got.span_ns, 410);
    assert_int_equal(got.steps, 3);
    assert_int_equal(got.step_ns, 200);
    assert_int_equal(got.step_p50_ns, 200);
    assert_int_equal(got.step_p99_ns, 298);
    assert_near(got.steps_per_s, 5e6);
}

static void a_single_step_lasts_as_long_as_its_ops(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 50, 150));

    assert_int_equal(got.step_ns, 100);
    assert_near(got.steps_per_s, 1e7);
}

static void unlike_steps_are_kept_apart(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 5000, .group = 1), STEP(0, 9000, 9100),
                                 STEP(0, 9100, 9200), STEP(0, 9200, 9900, .group = 2),
                                 STEP(0, 9900, 10800, .group = 2), STEP(0, 10800, 10900));

    assert_int_equal(got.steps, 3);
    assert_int_equal(got.step_ns, 100);
    assert_int_equal(got.other_steps, 3);
    assert_int_equal(got.group_count, 2);
    assert_int_equal(got.groups[0].steps, 2);
    assert_int_equal(got.groups[0].step_ns, 800);
    assert_int_equal(got.groups[1].step_ns, 5000);
}

static void steady_steps_that_never_meet_still_count(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 500, .group = 1), STEP(0, 510, 600),
                                 STEP(0, 600, 1100, .group = 1), STEP(0, 1110, 1200));

    assert_int_equal(got.step_ns, 100);
}

static void a_step_ends_no_sooner_than_the_one_before(void **state)
{
    (void)state;

    struct summary got =
        SUMMARY(STEP(0, 0, 100), STEP(0, 100, 350), STEP(0, 200, 300), STEP(0, 300, 400));

    assert_int_equal(got.step_ns, 100);
    assert_int_equal(got.step_p50_ns, 50);
    assert_near(got.steps_per_s, 1e7);
}

static void idle_time_is_what_the_gpu_also_waited(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 100), STEP(0, 1100, 1200, .idle_ns = 1000),
                                 STEP(0, 1200, 1300, .idle_ns = 50));

    assert_int_equal(got.idle_ns, 1000);
    assert_int_equal(got.step_ns, 100);
}

static void a_server_idles_only_while_all_its_workers_do(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 100), STEP(0, 1100, 1200, .idle_ns = 1000),
                                 STEP(1, 400, 500), STEP(1, 500, 700));

    assert_int_equal(got.idle_ns, 700);
}

static void workers_add_up_while_all_are_active(void **state)
{
    (void)state;

    /* The first slows down when the second begins. */
    struct summary got =
        SUMMARY(STEP(0, 0, 100), STEP(0, 100, 200), STEP(0, 200, 400), STEP(0, 400, 600),
                STEP(1, 100, 200), STEP(1, 200, 400), STEP(1, 400, 600), STEP(1, 600, 700));

    assert_int_equal(got.workers, 2);
    assert_near(got.steps_per_s, 1e7);
}

static void workers_that_take_turns_do_not_add_up(void **state)
{
    (void)state;

    struct summary got =
        SUMMARY(STEP(0, 0, 100), STEP(0, 100, 200), STEP(1, 900, 1000), STEP(1, 1000, 1100));

    assert_near(got.steps_per_s, 1e7);
}

static void a_thread_with_one_step_is_no_worker_beside_a_loop(void **state)
{
    (void)state;

    struct summary got = SUMMARY(STEP(0, 0, 100), STEP(0, 100, 200), STEP(1, 150, 151));

    assert_int_equal(got.workers, 1);
    assert_int_equal(got.steps, 2);
    assert_near(got.steps_per_s, 1e7);
}

static void the_longest_steps_of_many_workers_do_not_overflow(void **state)
{
    (void)state;

    struct row rows[200];

    for (uint32_t i = 0; i < LENGTH(rows); i++)
        rows[i] = (struct row)STEP(i, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS);
    assert_int_equal(summary_of_rows(rows, LENGTH(rows)).step_ns, 2 * TRACE_TIME_LIMIT_NS);
}

/* Ten steps after a set-up of 9000. */
static struct summary run_of(int64_t step_ns)
{
    int64_t span_ns = 9000 + 10 * step_ns;

    return (struct summary){.span_ns = span_ns,
                            .span_low_ns = span_ns,
                            .span_high_ns = span_ns,
                            .step_ns = step_ns,
                            .steps_per_s = 1e9 / (double)step_ns};
}

static void variants_bound_the_first_of_them(void **state)
{
    (void)state;

    const struct summary baseline[] = {run_of(100), run_of(100), run_of(200)};
    const struct summary changed[] = {run_of(50), run_of(80), run_of(40)};
    struct outcome got;

    outcome_of_variants(&got, baseline, changed, LENGTH(baseline));
    assert_near(got.speedup, 10000.0 / 9500);
    assert_near(got.step_speedup, 2);
    assert_near(got.step_speedup_low, 1.25);
    assert_near(got.step_speedup_high, 5);
    assert_int_equal(got.summary.span_low_ns, 9400);
    assert_int_equal(got.summary.span_high_ns, 9800);
}

static enum verdict verdict_of_rounds(const struct summary *baseline, const struct summary *changed,
                                      size_t count)
{
    struct outcome outcome;

    outcome_of_rounds(&outcome, baseline, changed, count, &(time_array){0});
    return gain_verdict(outcome_gain(&outcome));
}

static void rounds_tell_a_gain_from_noise_and_from_drift(void **state)
{
    (void)state;

    const struct summary drifting[] = {run_of(1000), run_of(2000), run_of(3000)};
    const struct summary faster[] = {run_of(900), run_of(1801), run_of(2699)};
    const struct summary noisy[] = {run_of(700), run_of(2100), run_of(2600)};
    const struct summary same[] = {run_of(1001), run_of(1999), run_of(3001)};

    assert_int_equal(verdict_of_rounds(drifting, faster, 3), VERDICT_FASTER);
    assert_int_equal(verdict_of_rounds(faster, drifting, 3), VERDICT_SLOWER);
    assert_int_equal(verdict_of_rounds(drifting, noisy, 3), VERDICT_UNCLEAR);
    assert_int_equal(verdict_of_rounds(drifting, same, 3), VERDICT_SAME);
    assert_int_equal(verdict_of_rounds(drifting, faster, 1), VERDICT_UNCLEAR);
}

static uint32_t best_of(struct gain first, struct gain second)
{
    struct outcome changed[] = {
        {.speedup = first.value, .speedup_low = first.low, .speedup_high = first.high},
        {.speedup = second.value, .speedup_low = second.low, .speedup_high = second.high},
    };
    struct answer answer = {.baseline = {.speedup = 1, .speedup_low = 1, .speedup_high = 1},
                            .changed = {changed, 2, 2}};

    return answer_best(&answer);
}

static void the_best_beats_all_others_beyond_their_bounds(void **state)
{
    (void)state;

    const struct gain twice = {2, 1.9, 2.1}, half = {0.5, 0.4, 0.6};

    assert_int_equal(best_of(twice, (struct gain){3, 2.5, 3.5}), 2);
    assert_int_equal(best_of(twice, (struct gain){3, 2, 4}), NONE);
    assert_int_equal(best_of(half, (struct gain){1.005, 1.005, 1.005}), NONE);
    assert_int_equal(best_of(half, half), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_lasts_from_one_end_to_the_next),
        cmocka_unit_test(a_single_step_lasts_as_long_as_its_ops),
        cmocka_unit_test(unlike_steps_are_kept_apart),
        cmocka_unit_test(steady_steps_that_never_meet_still_count),
        cmocka_unit_test(a_step_ends_no_sooner_than_the_one_before),
        cmocka_unit_test(idle_time_is_what_the_gpu_also_waited),
        cmocka_unit_test(a_server_idles_only_while_all_its_workers_do),
        cmocka_unit_test(workers_add_up_while_all_are_active),
        cmocka_unit_test(workers_that_take_turns_do_not_add_up),
        cmocka_unit_test(a_thread_with_one_step_is_no_worker_beside_a_loop),
        cmocka_unit_test(the_longest_steps_of_many_workers_do_not_overflow),
        cmocka_unit_test(variants_bound_the_first_of_them),
        cmocka_unit_test(rounds_tell_a_gain_from_noise_and_from_drift),
        cmocka_unit_test(the_best_beats_all_others_beyond_their_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
