#include <math.h>

#include "base/number.h"
#include "base/random.h"
#include "base/series.h"
#include "base/stats.h"
#include "base/timeset.h"
#include "support/unit.h"

enum {
    TRIALS = 1000,
    LONGEST = 1000,
    MEAN = 1000000
};

/* Each value keeps CORRELATION of the last one's distance from the mean. */
static void series_draw(int64_t *times, size_t count, double correlation, struct random *random)
{
    double offset = 0;

    for (int i = -100; i < (int)count; i++) {
        offset = correlation * offset + random_real(random) + random_real(random) - 1;
        if (i >= 0)
            times[i] = MEAN + llround(10000 * offset);
    }
}

static void intervals_hold_the_truth_however_steps_correlate(void **state)
{
    static const struct {
        size_t count;
        double correlation;
    } cases[] = {{3, 0}, {9, 0}, {9, 0.3}, {30, 0.6}, {200, 0}, {200, 0.9}, {LONGEST, 0.97}};
    struct random random = {1};
    int64_t times[LONGEST];

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        size_t means = 0, medians = 0, count = cases[i].count;

        for (int trial = 0; trial < TRIALS; trial++) {
            series_draw(times, count, cases[i].correlation, &random);

            struct series_mean series = series_mean_of(times, count);

            times_sort(times, count);

            struct estimate median = series_percentile(times, count, 0.5, series.independent);

            means += fabs(series.mean - MEAN) <= series.margin;
            medians += median.low <= MEAN && median.high >= MEAN;
        }
        assert_in_range(means, 0.9 * TRIALS, 0.99 * TRIALS);
        assert_in_range(medians, 0.9 * TRIALS, TRIALS);
    }
}

static void few_values_give_no_bounds(void **state)
{
    const int64_t times[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    struct estimate tail = series_percentile(times, LENGTH(times), 0.99, 10);

    (void)state;
    assert_true(isinf(series_mean_of(times, 1).margin));
    assert_true(isinf(tail.high) && tail.low > 5 && tail.low < tail.value);
}

static void sets_of_time_agree_with_counting(void **state)
{
    struct random random = {2};

    (void)state;
    for (int trial = 0; trial < 200; trial++) {
        timeset sets[2] = {0}, both = {0};
        uint64_t bits[2] = {0};

        for (int i = 0; i < 12; i++) {
            int64_t start = random_below(&random, 56), length = random_below(&random, 8);

            timeset_add_unordered(&sets[i % 2], start - 9, start + length - 9);
            bits[i % 2] |= ((UINT64_C(1) << length) - 1) << start;
        }
        timeset_normalize(&sets[0]);
        timeset_normalize(&sets[1]);
        array_append(&both, &sets[0]);
        timeset_intersect(&both, &sets[1]);
        assert_int_equal(timeset_length(&sets[0]), __builtin_popcountll(bits[0]));
        assert_int_equal(timeset_within(&sets[0], -1, 23),
                         __builtin_popcountll(bits[0] & 0xffffff00));
        assert_int_equal(timeset_length(&both), __builtin_popcountll(bits[0] & bits[1]));
        assert_int_equal(timeset_common(&sets[0], &sets[1]), timeset_length(&both));
        array_free(&sets[0]);
        array_free(&sets[1]);
        array_free(&both);
    }
}

static int time_compare(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void many_times_are_sorted_whatever_their_range(void **state)
{
    struct random random = {0};
    int64_t times[5000], expected[LENGTH(times)];

    (void)state;
    for (int shift = 0; shift < 64; shift += 7) {
        for (size_t i = 0; i < LENGTH(times); i++)
            times[i] = expected[i] = (int64_t)random_next(&random) >> shift;
        qsort(expected, LENGTH(expected), sizeof *expected, time_compare);
        times_sort(times, LENGTH(times));
        assert_memory_equal(times, expected, sizeof times);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_hold_the_truth_however_steps_correlate),
        cmocka_unit_test(few_values_give_no_bounds),
        cmocka_unit_test(many_times_are_sorted_whatever_their_range),
        cmocka_unit_test(sets_of_time_agree_with_counting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
