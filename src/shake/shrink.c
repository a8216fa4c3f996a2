#include "shake/shrink.h"

#include "base/number.h"
#include "base/time.h"

enum {
    TEST_LIMIT = 120
};

/* A stream's delays add up. Fewer of them must be longer to hold it as far back. */
#define LONGEST_NS (200 * NS_PER_MS)

struct search {
    hold_array *holds, candidate;
    failure_test *test;
    void *context;
    uint32_t tests;
};

/* Adopts the candidate if the program fails under it. Returns as the test does. */
static int candidate_try(struct search *search)
{
    int fails =
        search->tests++ < TEST_LIMIT ? search->test(search->context, &search->candidate) : 0;

    if (fails > 0) {
        hold_array adopted = search->candidate;

        search->candidate = *search->holds;
        *search->holds = adopted;
    }
    return fails;
}

/* Makes the candidate a copy without holds FIRST up to END. Both arrays have room for all. */
static void candidate_cut(struct search *search, uint32_t first, uint32_t end)
{
    search->candidate.count = 0;
    for (uint32_t i = 0; i < search->holds->count; i++)
        if (i < first || i >= end)
            search->candidate.items[search->candidate.count++] = search->holds->items[i];
}

/* Delta debugging: drops runs of holds, ever shorter ones. */
static int number_shrink(struct search *search)
{
    const hold_array *holds = search->holds;

    for (uint32_t run = (holds->count + 1) / 2; holds->count > 1; run = (run + 1) / 2) {
        for (uint32_t first = 0; first < holds->count && run < holds->count + first;) {
            candidate_cut(search, first, first + run);

            int fails = candidate_try(search);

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
static int launches_shrink(struct search *search, uint32_t index)
{
    for (int half = 0; half < 2;) {
        struct hold hold = search->holds->items[index];
        int64_t middle = hold.first + (hold.last - hold.first) / 2;

        if (hold.first == hold.last)
            break;
        *(half ? &hold.first : &hold.last) = middle + half;
        hold.duration_ns = MAX(hold.duration_ns, MIN(2 * hold.duration_ns, LONGEST_NS));
        candidate_cut(search, 0, 0);
        search->candidate.items[index] = hold;

        int fails = candidate_try(search);

        if (fails < 0)
            return -1;
        half = fails ? 0 : half + 1;
    }
    return 0;
}

int holds_shrink(hold_array *holds, failure_test *test, void *context, struct error *err)
{
    struct search search = {.holds = holds, .test = test, .context = context};
    int rc =
        array_reserve(&search.candidate, holds->count) ? error_memory(err) : number_shrink(&search);

    for (uint32_t i = 0; !rc && i < holds->count; i++)
        rc = launches_shrink(&search, i);
    array_free(&search.candidate);
    return rc;
}
