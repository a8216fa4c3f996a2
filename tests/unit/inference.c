/* The inference of waits, on generated programs whose links were taken out. */
#include "support/idioms.h"
#include "support/random_trace.h"
#include "support/unit.h"
#include "support/unlinked.h"

static void no_guess_contradicts_the_times(void **state)
{
    (void)state;
    for (int kind = 0; kind < UNLINKED_KINDS; kind++) {
        struct inference_score score = {0};

        for (uint64_t seed = 0; seed < seeds_wanted(100); seed++) {
            struct trace *trace = random_trace(seed);

            inference_measure(trace, kind, &score);
            trace_free(trace);
        }
        assert_true(score.inferred > 0);
        assert_int_equal(score.contradicting, 0);
    }
}

static void the_waits_that_delayed_an_op_are_found(void **state)
{
    (void)state;
    for (int idiom = 0; idiom < IDIOMS; idiom++) {
        for (int kind = 0; kind < UNLINKED_KINDS; kind++) {
            struct inference_score score = {0};

            for (uint64_t seed = 0; seed < seeds_wanted(10); seed++) {
                struct trace *trace = idiom_trace(idiom, seed);

                inference_measure(trace, kind, &score);
                trace_free(trace);
            }
            if (!score.delaying || 10 * score.delaying_found < 9 * score.delaying ||
                score.contradicting)
                fail_msg("%s, unlinked in way %d", idiom_names[idiom], kind);
        }
    }
}

static void they_are_found_among_many_streams_too(void **state)
{
    (void)state;
    for (int idiom = 0; idiom < IDIOMS; idiom++) {
        struct inference_score score = {0};

        for (uint64_t seed = 0; seed < seeds_wanted(3); seed++) {
            struct trace *trace = idiom_trace_wide(idiom, seed, 64);

            for (int kind = 0; kind < UNLINKED_KINDS; kind++)
                inference_measure(trace, kind, &score);
            trace_free(trace);
        }
        if (!score.delaying || 10 * score.delaying_found < 9 * score.delaying ||
            3 * score.waits_found < 2 * score.waits || score.contradicting)
            fail_msg("%s", idiom_names[idiom]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_guess_contradicts_the_times),
        cmocka_unit_test(the_waits_that_delayed_an_op_are_found),
        cmocka_unit_test(they_are_found_among_many_streams_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
