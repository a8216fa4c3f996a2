#include "base/stats.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/number.h"

enum {
    RADIX_SORT_FROM = 1024 /* times; a trace may have one for each op */
};

static int time_compare(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* Sorts by one byte after another of the distance from the least time, as far as any has one. */
static void times_radix_sort(int64_t *times, int64_t *spare, size_t count)
{
    int64_t least = times[0], most = times[0];

    for (size_t i = 0; i < count; i++) {
        least = MIN(least, times[i]);
        most = MAX(most, times[i]);
    }
    for (int shift = 0; shift < 64 && ((uint64_t)most - (uint64_t)least) >> shift; shift += 8) {
        size_t places[256 + 1] = {0};

        for (size_t i = 0; i < count; i++)
            places[(uint8_t)(((uint64_t)times[i] - (uint64_t)least) >> shift) + 1]++;
        for (int byte = 1; byte < 256; byte++)
            places[byte] += places[byte - 1];
        for (size_t i = 0; i < count; i++)
            spare[places[(uint8_t)(((uint64_t)times[i] - (uint64_t)least) >> shift)]++] = times[i];
        memcpy(times, spare, count * sizeof *times);
    }
}

void times_sort(int64_t *times, size_t count)
{
    int64_t *spare = count >= RADIX_SORT_FROM ? zeroed_try_new(count, sizeof *spare) : NULL;

    if (spare)
        times_radix_sort(times, spare, count);
    else if (count > 1)
        qsort(times, count, sizeof *times, time_compare);
    free(spare);
}

int64_t times_percentile(const int64_t *sorted, size_t count, double share)
{
    if (!count)
        return 0;

    double place = share * (double)(count - 1);
    size_t below = (size_t)place, above = MIN(below + 1, count - 1);

    return sorted[below] +
           llround((place - floor(place)) * (double)(sorted[above] - sorted[below]));
}

int64_t times_median(int64_t *times, size_t count)
{
    times_sort(times, count);
    return times_percentile(times, count, 0.5);
}

void moments_add(struct moments *moments, double value)
{
    double offset = value - moments->mean;

    moments->mean += offset / (double)++moments->count;
    moments->squares += offset * (value - moments->mean);
}

double moments_variance(const struct moments *moments)
{
    return moments->count < 2 ? 0 : moments->squares / (double)(moments->count - 1);
}

double moments_margin(const struct moments *moments)
{
    double count = (double)moments->count;

    return count < 2 ? INFINITY : student_t95(count - 1) * sqrt(moments_variance(moments) / count);
}

double student_t95(double freedom)
{
    static const double few[] = {12.706, 4.303, 3.182, 2.776};

    if (freedom < 5)
        return few[freedom < 1 ? 0 : (int)freedom - 1];
    /* The first terms of the expansion around the normal distribution. */
    return 1.96 + 2.372 / freedom + 2.823 / (freedom * freedom);
}
