#include "model/whatif/predict.h"

#include "base/number.h"
#include "base/parallel.h"
#include "model/sim/excerpt.h"
#include "model/sim/simulate.h"

/* No variant covers the order in which a GPU takes ops that are ready together. */
#define ORDER_MARGIN 0.03

/* A change can make a rank miss its time slice on a shared GPU, and wait for all the others'. */
#define TIME_SLICE_MARGIN 0.25

/* Simulations that run at once hold no more ops than this together. */
#define MOST_OPS_AT_ONCE 8000000

struct prediction_sweep {
    const struct model *model;
    const struct setting *settings;
    size_t count;
    bool names_settings;              /* in errors, as the user gave several */
    struct variant_runs *predictions; /* the baseline's, and then one for each setting */
    struct warnings *warnings;        /* for each prediction */
    size_t traced;                    /* the prediction that serves for the last setting */
    struct trace **trace;             /* where its run goes, or NULL */
    struct graph *unchanged;          /* the baseline's, once change_detect() has needed it */
};

static int setting_predict(void *context, size_t index, struct error *err)
{
    const struct prediction_sweep *sweep = context;
    const struct setting *setting = index ? &sweep->settings[index - 1] : &(struct setting){0};
    struct variant_runs *prediction = &sweep->predictions[index];
    struct trace **trace = index == sweep->traced ? sweep->trace : NULL;
    /* With no setting at all, the caller asks about the recorded run and not about another. */
    unsigned known = sweep->count ? 0 : KNOWN_HOST_SPEED;

    if (index && !setting->changes.count)
        return 0; /* the baseline's prediction serves */

    struct graph *graph = setting_apply(setting, sweep->model, &sweep->warnings[index], err);
    int rc = graph ? simulate_variants(prediction, sweep->model, graph, known, trace, err) : -1;
    char *text =
        rc && setting->changes.count && sweep->names_settings ? setting_text(setting) : NULL;

    if (text)
        error_prefix(err, "%s", text);
    free(text);
    graph_free(graph);
    return rc;
}

/* Adds what the variants do not cover. The scatter between runs leaves speed-ups as they are,
 * unless they rest on other GPUs. The model's error on the recording does not, as a change may take
 * away the ops that have it. */
static void margins_add(struct outcome *outcome, const struct variant_runs *prediction,
                        const struct model *model, bool changed)
{
    double fit_error = model->fit_error;
    double order = !changed                         ? 0
                   : model_keeps_time_slices(model) ? TIME_SLICE_MARGIN
                   : prediction->contended          ? ORDER_MARGIN
                                                    : 0;
    double gain_margin = order + fit_error + (prediction->adds_gpus ? RUN_SCATTER : 0);

    outcome_widen(outcome, order + fit_error + RUN_SCATTER, changed ? gain_margin : 0);
}

/* Whether the setting of prediction INDEX rewrites anything. Graphs are too large to keep, so they
 * are made again where the results leave it open; the baseline's only once. */
static int change_detect(bool *changed, struct prediction_sweep *sweep, size_t index,
                         struct error *err)
{
    *changed = index && sweep->settings[index - 1].changes.count;
    if (!*changed || sweep->predictions[index].summaries[VARIANT_BEST].span_ns !=
                         sweep->predictions->summaries[VARIANT_BEST].span_ns)
        return 0;
    if (!sweep->unchanged &&
        !(sweep->unchanged = setting_apply(&(struct setting){0}, sweep->model, NULL, err)))
        return -1;

    struct graph *graph = setting_apply(&sweep->settings[index - 1], sweep->model, NULL, err);

    if (!graph)
        return -1;
    *changed = !graphs_are_equal(sweep->unchanged, graph);
    graph_free(graph);
    return 0;
}

static int answer_fill(struct answer *answer, struct prediction_sweep *sweep,
                       struct warnings *warnings, struct error *err)
{
    const struct variant_runs *baseline = sweep->predictions;

    array_reserve(&answer->changed, sweep->count);
    for (size_t i = 0; i <= sweep->count; i++) {
        const struct variant_runs *prediction = &sweep->predictions[i];
        struct outcome *outcome =
            i ? &answer->changed.items[answer->changed.count++] : &answer->baseline;
        bool changed;

        if (change_detect(&changed, sweep, i, err))
            return -1;
        warnings_merge(warnings, &sweep->warnings[i], "");
        outcome_of_variants(outcome, baseline->summaries,
                            (changed ? prediction : baseline)->summaries, VARIANTS);
        margins_add(outcome, prediction, sweep->model, changed);
    }
    return 0;
}

int simulate_settings(struct answer *answer, const struct model *model,
                      const struct setting *settings, size_t count, bool want_trace,
                      struct warnings *warnings, struct error *err)
{
    const struct trace *trace = model->trace;
    setting_array all = settings_with_extremes(settings, count);
    struct prediction_sweep sweep = {
        .model = model,
        .settings = all.items,
        .count = all.count,
        .names_settings = count > 1,
        .predictions = zeroed_new(all.count + 1, sizeof *sweep.predictions),
        .warnings = zeroed_new(all.count + 1, sizeof *sweep.warnings),
        .traced = count && settings[count - 1].changes.count ? all.count : 0,
        .trace = want_trace ? &answer->trace : NULL};
    size_t threads = MAX(MOST_OPS_AT_ONCE / trace->ops.count, 1);

    answer->engine = "simulate";
    snprintf(answer->gpu, sizeof answer->gpu, "%s",
             model->gpus[op_gpu(trace, trace->ops.items)].name);
    summary_of_trace(&answer->recorded, trace_whole(trace), NULL);

    bool failed = parallel_run(setting_predict, &sweep, all.count + 1, threads, err) ||
                  answer_fill(answer, &sweep, warnings, err);

    if (!failed)
        answer_fold_extremes(answer, settings, count);
    for (size_t i = 0; i <= all.count; i++)
        warnings_free(&sweep.warnings[i]);
    graph_free(sweep.unchanged);
    free(sweep.predictions);
    free(sweep.warnings);
    array_free(&all);
    return failed ? -1 : alternatives_cover(answer, model, settings, count, err);
}

/* Added workers drift apart, so a step of one meets any step of another. */
int setting_check_excerpt(const struct setting *setting, const struct model *model,
                          struct error *err)
{
    if (!model->trace->excerpt.whole)
        return 0;
    array_each (change, &setting->changes) {
        const struct change_type *type = &change_types[change->kind];
        double factor = type->value == VALUE_FACTOR ? change->factor : 1;

        if (change->kind == CHANGE_WORKERS ||
            (change->selector && !excerpt_covers_selector(model->trace, change->selector, factor)))
            return error_set(err, STATUS_UNDECIDED, "%s needs every step", type->option);
    }
    return 0;
}

int alternatives_cover(struct answer *answer, const struct model *model,
                       const struct setting *settings, size_t count, struct error *err)
{
    int rc = 0;

    for (uint32_t i = 0; !rc && count && i < model->alternatives.count; i++) {
        struct answer other = {0};

        rc = simulate_settings(&other, model->alternatives.items[i], settings, count, false, NULL,
                               err);
        if (!rc)
            answer_cover(answer, &other);
        answer_free(&other);
    }
    return rc;
}
