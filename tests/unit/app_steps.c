/* The steps of real, unmarked programs, held to the counts in their source and to their own clocks.
 * They are tests/programs/apps/, recorded on an H200. */
#include "support/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/time.h"
#include "model/graph/steps/steps.h"
#include "model/sim/summary.h"
#include "support/recorded_app.h"
#include "support/tracking.h"

struct app {
    const char *name;
    uint32_t steps, workers, prefills;
    uint32_t inner; /* layers or microbatches in a step, if the report must name them */
    uint32_t slow;  /* first steps that its own clock shows to be compiling */
};

static const struct app apps[] = {
    {"compiled", 80, .workers = 1},
    {"experts", 40, .workers = 1},
    {"flax_train", 100, .workers = 1},
    {"generate", 96, .workers = 1, .prefills = 3, .inner = 8, .slow = 31},
    {"lightning_train", 60, .workers = 1},
    {"server", 100, .workers = 2, .inner = 6, .slow = 4},
    {"solver", 100, .workers = 1},
    {"static", 96, .workers = 1, .prefills = 3},
    {"timm_train", 50, .workers = 1},
    {"trainer", 36, .workers = 1, .inner = 4},
};

static struct summary summary_of(struct trace *trace, const char *selector)
{
    struct summary summary;
    struct error err = {0};

    require_ok(!steps_find(trace, selector, NULL, &err), &err);
    summary_of_trace(&summary, trace, NULL);
    return summary;
}

static void assert_tracked(struct trace *trace, uint32_t thread)
{
    struct tracking tracking = tracking_run(trace, thread, true);

    assert_in_range(tracking.known_after, 2, 6);
    assert_in_range(tracking.steady_after, 3, 9);
    assert_int_equal(tracking.revisions, 0);
    assert_int_equal(tracking.missed, 0);
    /* What follows the loop begins like one more step. */
    assert_in_range(tracking.begun, tracking.matched, tracking.matched + 1);
}

static void assert_inner_loop_is_named(struct trace *trace, const struct app *app)
{
    struct other_loop loops[OTHER_LOOP_LIMIT];
    uint32_t count = steps_other_loops(loops, trace), i = 0;

    while (i < count && loops[i].per_step != app->inner)
        i++;
    require(i < count);
    summary_of(trace, loops[i].selector);
    assert_int_equal(trace->steps.count, app->steps * app->inner);
}

/* The mean of the program's last STEPS times, but for one: the first step only starts the clock. */
static int64_t own_mean_ns(const time_array *own_ns, uint32_t steps)
{
    int64_t total_ns = 0;

    require(steps > 1 && steps - 1 <= own_ns->count);
    for (uint32_t i = 1; i < steps; i++)
        total_ns += own_ns->items[own_ns->count - i];
    return total_ns / (steps - 1);
}

static void a_whole_run_has_the_program_s_steps(void **state)
{
    const struct app *app = *state;
    time_array own_ns = {0};
    struct trace *trace = recorded_app_load(app->name, NULL, &own_ns);
    struct summary summary = summary_of(trace, NULL);
    /* A server's times are not in the order of its steps. */
    int64_t mean_ns =
        own_mean_ns(&own_ns, app->workers > 1 ? own_ns.count + 1 - app->slow : summary.steps);
    uint32_t prefills = 0;

    assert_string_equal(trace_meta(trace, META_STEP_SOURCE), "loop");
    /* A first step that is mostly autotuning counts as set-up. */
    assert_in_range(trace->steps.count, app->steps - 1, app->steps);
    assert_int_equal(summary.workers, app->workers);
    assert_in_range(summary.steps, (app->steps - app->slow) * 9 / 10, app->steps - app->prefills);
    assert_in_range(summary.step_ns, mean_ns * 95 / 100, mean_ns * 105 / 100);
    array_each (step, &trace->steps) {
        prefills += !strcmp(trace_name(trace, step->name), PREFILL_NAME);
        if (!step->number)
            assert_tracked(trace, step->thread);
    }
    assert_int_equal(prefills, app->prefills);
    if (app->inner)
        assert_inner_loop_is_named(trace, app);
    array_free(&own_ns);
    trace_free(trace);
}

/* Checks a window of COUNT steps from FIRST, in which a capture holds up the fifth and sixth. */
static void assert_window_agrees(const struct app *app, const struct trace *whole, uint32_t first,
                                 uint32_t count)
{
    const struct step *steps = &whole->steps.items[first];
    struct app_window window = {steps[0].start_ns, steps[count].start_ns, steps[4].start_ns + 1,
                                5 * NS_PER_S};
    time_array own_ns = {0};
    struct trace *trace = recorded_app_load(app->name, &window, &own_ns);

    trace_set_meta(trace, META_CAPTURE_FROM_NS, "%" PRId64, steps[4].start_ns);
    trace_set_meta(trace, META_CAPTURE_UNTIL_NS, "%" PRId64, steps[5].end_ns + window.delay_ns);

    struct summary summary = summary_of(trace, NULL);

    assert_string_equal(trace_meta(trace, META_STEP_SOURCE), "loop");
    assert_int_equal(trace->steps.count, count);
    assert_in_range(summary.steps, count - 3, count - 2);
    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(trace->steps.items[i].start_ns,
                         steps[i].start_ns + (i > 4 ? window.delay_ns : 0));
    array_free(&own_ns);
    trace_free(trace);
}

static void a_window_has_the_steps_of_the_whole_run(void **state)
{
    const struct app *app = *state;
    time_array own_ns = {0};
    struct trace *whole = recorded_app_load(app->name, NULL, &own_ns);

    summary_of(whole, NULL);
    assert_window_agrees(app, whole, 7, 8);
    assert_window_agrees(app, whole, 16, 12);
    array_free(&own_ns);
    trace_free(whole);
}

int main(void)
{
    int failures = 0;

    for (size_t i = 0; i < LENGTH(apps); i++) {
        struct app app = apps[i];
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(a_whole_run_has_the_program_s_steps, &app),
            cmocka_unit_test_prestate(a_window_has_the_steps_of_the_whole_run, &app),
        };

        /* A window cuts the steps of all workers but one. */
        printf("%s\n", app.name);
        failures += _cmocka_run_group_tests(app.name, tests, app.workers > 1 ? 1 : 2, NULL, NULL);
    }
    return failures;
}
