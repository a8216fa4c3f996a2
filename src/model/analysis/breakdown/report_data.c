#include "model/analysis/breakdown/report_data.h"

#include <string.h>

#include "base/number.h"
#include "model/whatif/predict.h"

static double margin_of(const struct summary *summary)
{
    if (summary->steps_per_s > 0)
        return MAX(summary->steps_per_s_high - summary->steps_per_s,
                   summary->steps_per_s - summary->steps_per_s_low) /
               summary->steps_per_s;
    return (double)MAX(summary->span_high_ns - summary->span_ns,
                       summary->span_ns - summary->span_low_ns) /
           (double)MAX(summary->span_ns, 1);
}

/* The simulator's bounds also cover much that the profiler has no part in, such as waits that the
 * trace does not explain. Subtracting a cost errs by no more than that cost. */
static double margin_limit(const struct report_data *data)
{
    double before_ns = (double)breakdown_time_ns(data->recorded);
    double after_ns = (double)MAX(breakdown_time_ns(data->unprofiled), 1);

    return MAX((double)data->overhead_ns, fabs(before_ns - after_ns)) / after_ns;
}

static int unprofiled_break_down(struct report_data *data, const struct model *model,
                                 const struct scope_options *options, struct error *err)
{
    struct answer answer = {0};

    if (!simulate_settings(&answer, model, NULL, 0, true, NULL, err)) {
        data->margin = margin_of(&answer.baseline.summary);
        data->simulated = answer.trace;
        answer.trace = NULL;
    }
    answer_free(&answer);
    if (!data->simulated)
        return -1;
    data->unprofiled = breakdown_of_trace(data->simulated, model, options, BREAKDOWN_PACE, err);
    return data->unprofiled ? 0 : -1;
}

/* What fails on an excerpt may not on the whole trace, so here it is an error. */
static int excerpt_break_down(struct report_data *data, const struct model *model,
                              const struct scope_options *options, struct error *err)
{
    bool steady = !options->whole && !options->by_step && !options->range;

    if (steady && unprofiled_break_down(data, model, options, err))
        return -1;
    if (!steady || !data->unprofiled->steps.count)
        return error_set(err, STATUS_UNDECIDED, "an excerpt serves only for the steady steps");
    return 0;
}

int report_data_build(struct report_data *data, const struct model *model,
                      const struct scope_options *options, struct warnings *warnings,
                      struct error *err)
{
    const char *overhead = trace_meta(model->trace, META_OVERHEAD);
    struct error failure = {0};

    if (model->overhead_ns && model->trace->excerpt.whole &&
        excerpt_break_down(data, model, options, err))
        return -1;
    data->recorded =
        breakdown_of_trace(trace_whole(model->trace), model, options, BREAKDOWN_DETAILED, err);
    if (!data->recorded)
        return -1;
    if (!model->overhead_ns)
        return 0;
    if (!data->unprofiled && unprofiled_break_down(data, model, options, &failure)) {
        warnings_add(warnings, "the profiler's cost was not subtracted: %s", failure.text);
        data->margin = 0;
        return 0;
    }
    data->overhead_ns = model->overhead_ns;
    data->margin = MIN(data->margin, margin_limit(data));
    data->estimated = !overhead || strcmp(overhead, "measured") != 0;
    return 0;
}

void report_data_free(struct report_data *data)
{
    breakdown_free(data->recorded);
    breakdown_free(data->unprofiled);
    trace_free(data->simulated);
    *data = (struct report_data){0};
}
