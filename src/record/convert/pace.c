/* The program's own pace, from the steps that were timed outside the window. */
#include <inttypes.h>
#include <math.h>

#include "base/number.h"
#include "base/stats.h"
#include "record/convert/source.h"
#include "trace/pace.h"

/* For normal scatter, the standard error of a median is this part of the interquartile range over
 * the root of the count. */
#define ERROR_PER_RANGE 0.93

void source_add_pace(struct source *source)
{
    struct spool_pace pace = source->spool->header.pace;

    pace.steps = MIN(pace.steps, (uint32_t)SPOOL_PACE_STEPS);
    if (pace.steps < SPOOL_PACE_STEPS_LEAST || source->control->cost.typical_ns <= 0 ||
        trace_meta(source->trace, META_PACE_NS))
        return;

    int64_t skipped_ns = pace.skipped * source->watch_ns;

    for (uint32_t i = 0; i < pace.steps; i++)
        pace.intervals_ns[i] =
            MAX(MIN(pace.intervals_ns[i], TRACE_TIME_LIMIT_NS), skipped_ns) - skipped_ns;

    int64_t median_ns = times_median(pace.intervals_ns, pace.steps);
    int64_t range_ns = times_percentile(pace.intervals_ns, pace.steps, 0.75) -
                       times_percentile(pace.intervals_ns, pace.steps, 0.25);

    trace_set_meta(source->trace, META_PACE_NS, "%" PRId64, median_ns);
    trace_set_meta(source->trace, META_PACE_ERROR_NS, "%.0f",
                   ERROR_PER_RANGE * (double)range_ns / sqrt(pace.steps));
    trace_set_meta(source->trace, META_PACE_WATCH_NS, "%" PRId64, source->watch_ns);
}
