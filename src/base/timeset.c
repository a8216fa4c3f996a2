#include "base/timeset.h"

#include <assert.h>
#include <stdbool.h>

#include "base/number.h"

/* Whether the last interval of SET could take in ADDED, or nothing needed to. */
static bool timeset_extend(timeset *set, struct timeset_interval added)
{
    struct timeset_interval *last = set->count ? &set->items[set->count - 1] : NULL;

    if (added.start_ns >= added.end_ns)
        return true;
    if (!last || added.start_ns > last->end_ns)
        return false;
    assert(added.start_ns >= last->start_ns);
    last->end_ns = MAX(last->end_ns, added.end_ns);
    return true;
}

void timeset_add(timeset *set, int64_t start_ns, int64_t end_ns)
{
    struct timeset_interval added = {start_ns, end_ns, timeset_length(set)};

    if (!timeset_extend(set, added))
        array_push(set, added);
}

void timeset_add_unordered(timeset *set, int64_t start_ns, int64_t end_ns)
{
    array_push(set, (struct timeset_interval){start_ns, end_ns, 0});
}

static int interval_compare(const void *a, const void *b)
{
    return COMPARE(((const struct timeset_interval *)a)->start_ns,
                   ((const struct timeset_interval *)b)->start_ns);
}

void timeset_normalize(timeset *set)
{
    uint32_t count = set->count, sorted = 1;

    while (sorted < count && set->items[sorted - 1].start_ns <= set->items[sorted].start_ns)
        sorted++;
    if (sorted < count)
        array_sort(set, interval_compare);
    set->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct timeset_interval added = {set->items[i].start_ns, set->items[i].end_ns,
                                         timeset_length(set)};

        if (!timeset_extend(set, added))
            set->items[set->count++] = added;
    }
}

void timeset_intersect(timeset *set, const timeset *other)
{
    timeset both = {0};

    for (uint32_t i = 0, j = 0; i < set->count && j < other->count;) {
        const struct timeset_interval *a = &set->items[i], *b = &other->items[j];

        timeset_add(&both, MAX(a->start_ns, b->start_ns), MIN(a->end_ns, b->end_ns));
        ++*(a->end_ns < b->end_ns ? &i : &j);
    }
    array_free(set);
    *set = both;
}

/* How much of SET lies before TIME_NS. */
static int64_t timeset_before(const timeset *set, int64_t time_ns)
{
    uint32_t begun = LEADING(set->count, set->items[at].start_ns < time_ns);

    if (!begun)
        return 0;

    const struct timeset_interval *last = &set->items[begun - 1];

    return last->before_ns + MIN(time_ns, last->end_ns) - last->start_ns;
}

int64_t timeset_length(const timeset *set)
{
    const struct timeset_interval *last = set->count ? &set->items[set->count - 1] : NULL;

    return last ? last->before_ns + last->end_ns - last->start_ns : 0;
}

int64_t timeset_within(const timeset *set, int64_t start_ns, int64_t end_ns)
{
    if (start_ns >= end_ns || !set->count)
        return 0;

    /* Most intervals that are asked about reach no further than one of the set's. */
    const struct timeset_interval *first =
        &set->items[LEADING(set->count - 1, set->items[at].end_ns <= start_ns)];
    int64_t from_ns = CLAMP(start_ns, first->start_ns, first->end_ns);

    if (end_ns <= first->end_ns)
        return MAX(end_ns, from_ns) - from_ns;
    return timeset_before(set, end_ns) - first->before_ns - (from_ns - first->start_ns);
}

int64_t timeset_common(const timeset *a, const timeset *b)
{
    const timeset *fewer = a->count < b->count ? a : b, *more = fewer == a ? b : a;
    int64_t common_ns = 0;

    array_each (interval, fewer)
        common_ns += timeset_within(more, interval->start_ns, interval->end_ns);
    return common_ns;
}
