#include "model/study.h"

#include <string.h>

#include "base/number.h"
#include "model/simulate.h"

static double doubt_of(const struct summary *summary)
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
static double doubt_limit(const struct study *study)
{
    double before_ns = (double)timeset_length(&study->recorded->scope.time);
    double after_ns = (double)MAX(timeset_length(&study->unprofiled->scope.time), 1);

    return MAX((double)study->overhead_ns, fabs(before_ns - after_ns)) / after_ns;
}

static int unprofiled_review(struct study *study, const struct model *model,
                             const struct scope_options *options, struct error *err)
{
    struct answer answer = {0};

    if (!simulate_settings(&answer, model, NULL, 0, true, NULL, err)) {
        study->doubt = doubt_of(&answer.baseline.summary);
        study->simulated = answer.trace;
        answer.trace = NULL;
    }
    answer_free(&answer);
    if (!study->simulated)
        return -1;

    /* A review needs only a graph and the cards' costs, and those are MODEL's. */
    struct model simulated = {.trace = study->simulated, .gpus = model->gpus};

    simulated.graph = graph_build(study->simulated, NULL, err);
    if (simulated.graph)
        study->unprofiled = review_new(&simulated, options, err);
    graph_free(simulated.graph);
    return study->unprofiled ? 0 : -1;
}

int study_make(struct study *study, const struct model *model, const struct scope_options *options,
               struct warnings *warnings, struct error *err)
{
    const char *overhead = trace_meta(model->trace, META_OVERHEAD);
    struct error failure = {0};

    study->recorded = review_new(model, options, err);
    if (!study->recorded)
        return -1;
    if (!model->overhead_ns)
        return 0;
    if (unprofiled_review(study, model, options, &failure)) {
        warnings_add(warnings, "the profiler's cost was not subtracted: %s", failure.text);
        study->doubt = 0;
        return 0;
    }
    study->overhead_ns = model->overhead_ns;
    study->doubt = MIN(study->doubt, doubt_limit(study));
    study->estimated = !overhead || strcmp(overhead, "measured") != 0;
    return 0;
}

void study_free(struct study *study)
{
    review_free(study->recorded);
    review_free(study->unprofiled);
    trace_free(study->simulated);
    *study = (struct study){0};
}
