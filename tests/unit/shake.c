#include "support/unit.h"

#include "base/number.h"
#include "base/time.h"
#include "live/shake/expectation.h"
#include "live/shake/shrink.h"
#include "model/graph/steps/steps.h"
#include "support/sketch.h"

static void only_what_varies_is_ignored(void **state)
{
    static const struct {
        const char *output;
        int differs;
    } cases[] = {
        {"pid 9 loss 2.5 in 7 ms\nat 3.1 tokens/s\nsum 3fa9\ndir /tmp/zzz\n", 0},
        {"sum   3fa9\npid 1 loss 2.5 in 5 ms\nat 1 tokens/s\n", 0},
        {"pid 1 loss 2.6 in 5 ms\nat 1 tokens/s\nsum 3fa9\n", 1},
        {"pid 1 loss nan in 5 ms\nat 1 tokens/s\nsum 3fa9\n", 1},
        {"pid 1 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fb9\n", 1},
        {"pid 1 loss 2.5 in 5 ms\nat 1 tokens/s\n", 1},
        {"pid 1 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fa9\ndir /tmp/zzz\nwrong\n", 1},
    };
    struct expectation expectation = {0};
    struct deviation deviation;
    char shown[256];

    (void)state;
    expectation_learn(&expectation,
                      "pid 1 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fa9\ndir /tmp/abc");
    expectation_learn(&expectation,
                      "pid 2 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fa9\ndir /tmp/def");
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(expectation_check(&expectation, cases[i].output, &deviation),
                         cases[i].differs);
    assert_string_equal(deviation.printed, "wrong");
    assert_true(expectation_ignores(&expectation, &expectation.lines.items[0], shown));
    assert_string_equal(shown, "pid * loss 2.5 in * ms");
    assert_false(expectation_ignores(&expectation, &expectation.lines.items[2], shown));
    expectation_free(&expectation);
}

static struct expectation learned(const char *first, const char *second)
{
    struct expectation expectation = {0};

    expectation_learn(&expectation, first);
    expectation_learn(&expectation, second);
    return expectation;
}

static void only_results_are_compared_with_serialised_runs(void **state)
{
    static const struct {
        const char *undisturbed[2], *serial[2];
        bool varies_with_order, contradicts;
    } cases[] = {
        {{"sum 1", "sum 2"}, {"sum 2", "sum 2"}, true, false},
        {{"wrong", "right"}, {"right", "right"}, true, false},
        {{"sum 1", "sum 2"}, {"sum 3", "sum 4"}, false, false},
        {{"pid 1 sum 1", "pid 2 sum 1"}, {"pid 3 sum 2", "pid 4 sum 2"}, false, true},
        {{"wrong", "wrong"}, {"right", "right"}, false, true},
        {{"wait_ms=1", "wait_ms=2"}, {"wait_ms=0", "wait_ms=0"}, false, false},
        {{"polls: 9", "polls: 9"}, {"polls: 0", "polls: 0"}, false, false},
        {{"[#  ] 30%", "[## ] 60%"}, {"[###] 99%", "[###] 99%"}, false, false},
        {{"at 5\nat 9", "at 7"}, {"at 1\nat 2\nat 3", "at 1\nat 2\nat 3"}, false, false},
    };
    struct deviation deviation;

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct expectation undisturbed = learned(cases[i].undisturbed[0], cases[i].undisturbed[1]);
        struct expectation serial = learned(cases[i].serial[0], cases[i].serial[1]);

        assert_int_equal(
            expectation_check_order(&serial, &undisturbed, cases[i].undisturbed[0], &deviation),
            cases[i].varies_with_order);
        assert_int_equal(expectation_contradicts(&serial, &undisturbed, &deviation),
                         cases[i].contradicts);
        expectation_free(&undisturbed);
        expectation_free(&serial);
    }
}

static bool is_held(const shake_delay_array *delays, int64_t stream, int64_t launch)
{
    array_each (delay, delays)
        if (delay->stream == stream && delay->first <= launch && launch <= delay->last)
            return true;
    return false;
}

static int needs_two(void *tests, const shake_delay_array *delays)
{
    ++*(int *)tests;
    return is_held(delays, 5, 77) && is_held(delays, 42, 1000);
}

static void shrinking_finds_the_two_delays_that_matter(void **state)
{
    shake_delay_array delays = {0};
    int tests = 0;

    (void)state;
    for (int stream = 0; stream < 64; stream++)
        array_push(&delays, (struct shake_delay){NS_PER_MS, stream, 1, .last = 1000});
    require(!shake_delays_shrink(&delays, needs_two, &tests) && delays.count == 2);
    assert_contains(shake_delay_show(&delays.items[0]).text, "stream:5=200000us@77");
    assert_true(delays.items[0].last == 77 && delays.items[1].first == 1000);
    assert_in_range(tests, 10, 60);
    array_free(&delays);
}

static struct trace *steps_on_streams(int steps, int streams)
{
    struct sketch sketch = sketch_new();
    struct error err = {0};

    for (int id = 0; id < streams; id++)
        sketch_stream(&sketch, 0, id, STREAM_NON_BLOCKING);
    for (int step = 0; step < steps; step++) {
        int64_t start_ns = sketch.now_ns;

        for (int stream = 0; stream < streams; stream++)
            sketch_kernel(&sketch, stream, "k", 1, 1000);
        sketch_range(&sketch, "step", start_ns);
    }

    struct trace *trace = sketch_finish(&sketch);

    require_ok(!steps_find(trace, NULL, NULL, &err), &err);
    return trace;
}

/* The streams, as bits, that DELAYS hold with no other during some step. */
static uint64_t held_alone(const shake_delay_array *delays, int steps, int streams)
{
    uint64_t alone = 0;

    for (int step = 1; step <= steps; step++) {
        uint64_t held = 0;

        for (int id = 0; id < streams; id++)
            held |= (uint64_t)is_held(delays, id, step) << id;
        alone |= __builtin_popcountll(held) == 1 ? held : 0;
    }
    return alone;
}

static void seven_runs_hold_each_stream_alone(void **state)
{
    enum {
        STEPS = 5
    };

    (void)state;
    for (int streams = 1; streams <= 7 * STEPS; streams++) {
        struct trace *trace = steps_on_streams(STEPS, streams);
        struct delay_sites sites = {0};
        shake_delay_array delays = {0};
        uint64_t alone = 0;

        delay_sites_find(&sites, trace);
        for (int run = 0; run < MIN(streams, 7); run++) {
            shake_delays_plan(&delays, &sites, streams, run);
            alone |= held_alone(&delays, STEPS, streams);
        }
        assert_int_equal(alone, (UINT64_C(1) << streams) - 1);
        array_free(&delays);
        delay_sites_free(&sites);
        trace_free(trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_varies_is_ignored),
        cmocka_unit_test(only_results_are_compared_with_serialised_runs),
        cmocka_unit_test(shrinking_finds_the_two_delays_that_matter),
        cmocka_unit_test(seven_runs_hold_each_stream_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
