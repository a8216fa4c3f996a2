#include "live/shake/shrink.h"

#include "base/number.h"
#include "base/time.h"

enum {
    TEST_LIMIT = 120
};

/* A stream's delays add up. Fewer of them must be longer to hold it as far back. */
#define LONGEST_NS (200 * NS_PER_MS)

struct shrinker {
    shake_delay_array *delays, candidate;
    failure_test *test;
    void *context;
    uint32_t tests;
};

/* Adopts the candidate if the program fails under it. Returns as the test does. */
static int candidate_try(struct shrinker *shrinker)
{
    int fails = shrinker->tests++ < TEST_LIMIT
                    ? shrinker->test(shrinker->context, &shrinker->candidate)
                    : 0;

    if (fails > 0) {
        shake_delay_array adopted = shrinker->candidate;

        shrinker->candidate = *shrinker->delays;
        *shrinker->delays = adopted;
    }
    return fails;
}

/* Makes the candidate a copy without the delays FIRST up to END. Both arrays have room for all. */
static void candidate_cut(struct shrinker *shrinker, uint32_t first, uint32_t end)
{
    shrinker->candidate.count = 0;
    for (uint32_t i = 0; i < shrinker->delays->count; i++)
        if (i < first || i >= end)
            shrinker->candidate.items[shrinker->candidate.count++] = shrinker->delays->items[i];
}

/* Delta debugging: drops runs of delays, ever shorter ones. */
static int number_shrink(struct shrinker *shrinker)
{
    const shake_delay_array *delays = shrinker->delays;

    for (uint32_t run = (delays->count + 1) / 2; delays->count > 1; run = (run + 1) / 2) {
        for (uint32_t first = 0; first < delays->count && run < delays->count + first;) {
            candidate_cut(shrinker, first, first + run);

            int fails = candidate_try(shrinker);

            if (fails < 0)
                return -1;
            first += fails ? 0 : run;
        }
        if (run == 1)
            break;
    }
    return 0;
}

/* The earlier half is tried first, so that it is a race's first instance that is named. */
static int launches_shrink(struct shrinker *shrinker, uint32_t index)
{
    for (int half = 0; half < 2;) {
        struct shake_delay delay = shrinker->delays->items[index];
        int64_t middle = delay.first + (delay.last - delay.first) / 2;

        if (delay.first == delay.last)
            break;
        *(half ? &delay.first : &delay.last) = middle + half;
        delay.duration_ns = MAX(delay.duration_ns, MIN(2 * delay.duration_ns, LONGEST_NS));
        candidate_cut(shrinker, 0, 0);
        shrinker->candidate.items[index] = delay;

        int fails = candidate_try(shrinker);

        if (fails < 0)
            return -1;
        half = fails ? 0 : half + 1;
    }
    return 0;
}

int shake_delays_shrink(shake_delay_array *delays, failure_test *test, void *context)
{
    struct shrinker shrinker = {.delays = delays, .test = test, .context = context};

    array_reserve(&shrinker.candidate, delays->count);

    int rc = number_shrink(&shrinker);

    for (uint32_t i = 0; !rc && i < delays->count; i++)
        rc = launches_shrink(&shrinker, i);
    array_free(&shrinker.candidate);
    return rc;
}
