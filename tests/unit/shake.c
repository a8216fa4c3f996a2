#include "support/unit.h"

#include "base/number.h"
#include "base/time.h"
#include "model/steps.h"
#include "shake/expectation.h"
#include "shake/shrink.h"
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
    require(!expectation_learn(&expectation,
                               "pid 1 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fa9\ndir /tmp/abc"));
    require(!expectation_learn(&expectation,
                               "pid 2 loss 2.5 in 5 ms\nat 1 tokens/s\nsum 3fa9\ndir /tmp/def"));
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(expectation_check(&expectation, cases[i].output, &deviation),
                         cases[i].differs);
    assert_string_equal(deviation.printed, "wrong");
    assert_true(expectation_ignores(&expectation, &expectation.lines.items[0], shown));
    assert_string_equal(shown, "pid * loss 2.5 in * ms");
    assert_false(expectation_ignores(&expectation, &expectation.lines.items[2], shown));
    expectation_free(&expectation);
}

static bool is_held(const hold_array *holds, int64_t stream, int64_t launch)
{
    array_each (hold, holds)
        if (hold->stream == stream && hold->first <= launch && launch <= hold->last)
            return true;
    return false;
}

static int needs_two(void *tests, const hold_array *holds)
{
    ++*(int *)tests;
    return is_held(holds, 5, 77) && is_held(holds, 42, 1000);
}

static void shrinking_finds_the_two_delays_that_matter(void **state)
{
    struct error err = {0};
    hold_array holds = {0};
    int tests = 0;

    (void)state;
    for (int stream = 0; stream < 64; stream++)
        require(!array_push(&holds, (struct hold){NS_PER_MS, stream, 1, 1000, false}));
    require_ok(!holds_shrink(&holds, needs_two, &tests, &err) && holds.count == 2, &err);
    assert_contains(hold_show(&holds.items[0]).text, "stream:5=200000us@77");
    assert_true(holds.items[0].last == 77 && holds.items[1].first == 1000);
    assert_in_range(tests, 10, 60);
    array_free(&holds);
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

/* The streams, as bits, that HOLDS hold with no other during some step. */
static uint64_t held_alone(const hold_array *holds, int steps, int streams)
{
    uint64_t alone = 0;

    for (int step = 1; step <= steps; step++) {
        uint64_t held = 0;

        for (int id = 0; id < streams; id++)
            held |= (uint64_t)is_held(holds, id, step) << id;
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
        struct terrain terrain = {0};
        hold_array holds = {0};
        uint64_t alone = 0;

        require(!terrain_survey(&terrain, trace));
        for (int run = 0; run < MIN(streams, 7); run++) {
            require(!holds_plan(&holds, &terrain, streams, run));
            alone |= held_alone(&holds, STEPS, streams);
        }
        assert_int_equal(alone, (UINT64_C(1) << streams) - 1);
        array_free(&holds);
        terrain_free(&terrain);
        trace_free(trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_varies_is_ignored),
        cmocka_unit_test(shrinking_finds_the_two_delays_that_matter),
        cmocka_unit_test(seven_runs_hold_each_stream_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
