/* Totals by name, and percentiles, for the parts of a breakdown. */
#include <string.h>

#include "base/number.h"
#include "base/stats.h"
#include "model/analysis/breakdown/parts.h"

struct time_distribution distribution_of(time_array *times)
{
    struct time_distribution spread = {.count = times->count};

    spread.p50_ns = times_median(times->items, times->count);
    spread.p95_ns = times_percentile(times->items, times->count, 0.95);
    spread.p99_ns = times_percentile(times->items, times->count, 0.99);
    spread.max_ns = times_percentile(times->items, times->count, 1);
    array_each (time_ns, times)
        total_add(&spread.total_ns, *time_ns);
    return spread;
}

void tallies_open(tally_array *tallies, const struct names *names)
{
    array_reserve(tallies, names_count(names));
    for (uint32_t i = 0; i < names_count(names); i++)
        tallies->items[tallies->count++] = (struct named_total){.name = names_get(names, i)};
}

static int tally_compare(const void *left, const void *right)
{
    const struct named_total *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns) : strcmp(a->name, b->name);
}

void tallies_close(tally_array *tallies)
{
    uint32_t kept = 0;

    array_each (tally, tallies)
        if (tally->count || tally->time_ns)
            tallies->items[kept++] = *tally;
    /* There was room for every name, and most are of other things. */
    tallies->count = kept;
    tallies->capacity = MAX(kept, 1);
    tallies->items =
        memory_need(reallocarray(tallies->items, tallies->capacity, sizeof *tallies->items));
    array_sort(tallies, tally_compare);
}
