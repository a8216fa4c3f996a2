#include "replay/run/bounds.h"

#include <math.h>
#include <string.h>

#include "model/whatif/verdict.h"

/* A stand-in keeps its kernel's recorded time, which a change moves with the caches and clocks. */
#define STAND_IN_MARGIN 0.02

int replay_bounds_init(struct replay_bounds *bounds, const struct model *model,
                       const struct replay_run *baseline, struct error *err)
{
    *bounds = (struct replay_bounds){
        .known = KNOWN_GPU_COSTS | (replay_run_is_real(baseline) ? KNOWN_INTERFERENCE : 0)};
    return simulate_variants(&bounds->baseline, model, baseline->graph, bounds->known, NULL, err);
}

static bool runs_on_recorded_gpu(const struct replay_run *run)
{
    const struct trace *trace = run->graph->trace;
    const char *name =
        trace_name(trace, trace_stream_device(trace, trace->ops.items->stream)->name);

    return !*name || !strcmp(name, run->plan->costs->name);
}

/* The part by which the rounds of BASELINE differ from RECORDED, the unchanged simulation, which is
 * the recording without the profiler's cost. Real kernels on another GPU are meant to differ. */
static double baseline_miss(const struct replay_run *baseline, const struct summary *recorded)
{
    double recorded_ns = (double)(recorded->step_ns ?: recorded->span_ns + baseline->cropped_ns);
    double replayed_ns = 0;

    array_each (round, &baseline->rounds)
        replayed_ns +=
            (double)(recorded->step_ns ? round->step_ns : round->span_ns) / baseline->rounds.count;
    if (recorded_ns <= 0 || replayed_ns <= 0 ||
        (replay_run_is_real(baseline) && !runs_on_recorded_gpu(baseline)))
        return 0;
    return fmax(replayed_ns / recorded_ns, recorded_ns / replayed_ns) - 1;
}

int replay_bounds_widen(struct outcome *outcome, const struct replay_bounds *bounds,
                        const struct model *model, const struct replay_run *baseline,
                        const struct replay_run *run, struct error *err)
{
    const struct summary *unchanged = bounds->baseline.summaries;
    double miss = baseline_miss(baseline, &unchanged[VARIANT_BEST]);
    struct variant_runs changed = {0};
    struct outcome modelled;

    if (run != baseline && simulate_variants(&changed, model, run->graph, bounds->known, NULL, err))
        return -1;
    outcome_of_variants(&modelled, unchanged, run == baseline ? unchanged : changed.summaries,
                        VARIANTS);
    outcome_widen_like(outcome, &modelled);
    if (run != baseline && !replay_run_is_real(run))
        miss += STAND_IN_MARGIN;

    /* A plan leaves the host's work as it is, so a miss there only dilutes or inflates its gain. */
    double gain = outcome_gain(outcome).value;
    double gain_miss = run->graph->rewired ? miss * fmin(fabs(1 - 1 / gain), 1) : miss;

    outcome_widen(outcome, miss + RUN_SCATTER, run == baseline ? 0 : gain_miss);
    return 0;
}
