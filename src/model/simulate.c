#include "model/simulate.h"

#include "base/number.h"
#include "base/parallel.h"
#include "model/sim/engine.h"

/* Bounds are the extremes of runs under these assumptions. */
enum variant {
    VARIANT_BEST,
    VARIANT_MILD,  /* neighbours slow each other less */
    VARIANT_HARSH, /* or more */
    VARIANT_QUICK, /* all other doubts go one way */
    VARIANT_SLOW,  /* or the other */
    VARIANTS
};

/* What no variant covers: the scatter between runs of a program, and the order in which a GPU takes
 * ops that are ready together. */
#define RUN_SCATTER 0.015
#define ORDER_DOUBT 0.03

/* The share of the kernels' time from which the cache's doubt is worth a warning. */
#define CACHED_SHARE 0.25

/* Simulations that run at once hold no more ops than this together. */
#define MOST_OPS_AT_ONCE 8000000

struct prediction {
    struct summary variants[VARIANTS];
    bool contended;
    double company; /* the mean beside kernels that may count on the L2 cache; 0 if those are few */
    struct warnings warnings;
};

struct sweep {
    const struct model *model;
    const struct setting *settings;
    size_t count;
    struct prediction *predictions; /* the baseline's, and then one for each setting */
    size_t traced;                  /* the prediction that serves for the last setting */
    struct trace **trace;           /* where its run goes, or NULL */
    struct graph *unchanged;        /* the baseline's, once change_detect() has needed it */
};

static struct assumptions variant_assumptions(const struct model *model, enum variant variant)
{
    struct assumptions assumed = ASSUMPTIONS_BEST;
    double overhead_doubt = model->fit->overhead_guessed ? 0.25 : 0.15;

    if (variant == VARIANT_MILD || variant == VARIANT_HARSH)
        assumed.contention = variant == VARIANT_MILD ? 0.3 : 1.6;
    if (variant == VARIANT_QUICK)
        assumed = (struct assumptions){.contention = 1,
                                       .overhead = 1 + overhead_doubt,
                                       .guessed = 0.6,
                                       .copies = 0.87,
                                       .locks = 0,
                                       .crowded = 0};
    if (variant == VARIANT_SLOW)
        assumed = (struct assumptions){.contention = 1,
                                       .overhead = 1 - overhead_doubt,
                                       .guessed = 1.4,
                                       .copies = 1.12,
                                       .stalls = 1,
                                       .locks = 1.4,
                                       .crowded = 1.5,
                                       .threaded = 0.7,
                                       .stalls_stay = true};
    return assumed;
}

static bool variant_matters(const struct model *model, enum variant variant,
                            const struct reliance *on)
{
    if (variant == VARIANT_MILD || variant == VARIANT_HARSH)
        return on->contention;
    return on->copies || on->guessed || on->locks || on->crowded || model->overhead_ns ||
           (variant == VARIANT_QUICK ? model->fit->stalls_ns > 0 : on->fading);
}

struct run *simulate_graph(const struct model *model, const struct graph *graph, struct error *err)
{
    return engine_run(model, graph, &ASSUMPTIONS_BEST, NULL, NULL, err);
}

int simulate_summary(struct summary *summary, const struct model *model, const struct graph *graph,
                     struct error *err)
{
    struct run *run = simulate_graph(model, graph, err);
    int rc = run ? summary_of_run(summary, run, graph, NULL, err) : -1;

    run_free(run);
    return rc;
}

int simulate_courses(const struct model *model, const struct graph *graph, struct course *courses,
                     struct error *err)
{
    struct run *run = engine_run(model, graph, &ASSUMPTIONS_BEST, NULL, courses, err);
    int rc = run ? 0 : -1;

    run_free(run);
    return rc;
}

static int graph_predict(struct prediction *prediction, const struct model *model,
                         const struct graph *graph, struct trace **trace, struct error *err)
{
    struct reliance reliance = {0};

    for (enum variant variant = VARIANT_BEST; variant < VARIANTS; variant++) {
        bool best = variant == VARIANT_BEST;
        struct assumptions assumed = variant_assumptions(model, variant);

        if (!best && !variant_matters(model, variant, &reliance)) {
            prediction->variants[variant] = prediction->variants[VARIANT_BEST];
            continue;
        }

        struct run *run = engine_run(model, graph, &assumed, best ? &reliance : NULL, NULL, err);
        int rc = run ? summary_of_run(&prediction->variants[variant], run, graph, NULL, err) : -1;

        if (!rc && best && trace && !(*trace = run_to_trace(run, graph, "simulate", err)))
            rc = -1;
        run_free(run);
        if (rc)
            return -1;
    }
    prediction->contended = reliance.contention || reliance.turns;
    if (reliance.cached_ns > CACHED_SHARE * reliance.kernels_ns)
        prediction->company = reliance.company_ns / reliance.cached_ns;
    return 0;
}

static int setting_predict(void *context, size_t index, struct error *err)
{
    const struct sweep *sweep = context;
    const struct setting *setting = index ? &sweep->settings[index - 1] : &(struct setting){0};
    struct prediction *prediction = &sweep->predictions[index];
    struct trace **trace = index == sweep->traced ? sweep->trace : NULL;

    if (index && !setting->changes.count)
        return 0; /* the baseline's prediction serves */

    struct graph *graph = setting_apply(setting, sweep->model, &prediction->warnings, err);
    int rc = graph ? graph_predict(prediction, sweep->model, graph, trace, err) : -1;
    char *text = rc && setting->changes.count && sweep->count > 1 ? setting_text(setting) : NULL;

    if (text)
        error_prefix(err, "%s", text);
    free(text);
    graph_free(graph);
    return rc;
}

/* Adds what the variants do not cover. The scatter between runs leaves speed-ups as they are. */
static void outcome_widen(struct outcome *outcome, double doubt)
{
    struct summary *summary = &outcome->summary;
    double both = 1 + doubt + RUN_SCATTER;

    summary->span_low_ns = (int64_t)((double)summary->span_low_ns / both + 0.5);
    summary->span_high_ns = MAX((int64_t)((double)summary->span_high_ns * both), summary->span_ns);
    summary->steps_per_s_low /= both;
    summary->steps_per_s_high *= both;
    outcome->speedup_low /= 1 + doubt;
    outcome->speedup_high *= 1 + doubt;
    outcome->step_speedup_low /= 1 + doubt;
    outcome->step_speedup_high *= 1 + doubt;
}

/* Whether the setting of prediction INDEX rewrites anything. Graphs are too large to keep, so they
 * are made again where the results leave it open; the baseline's only once. */
static int change_detect(bool *changed, struct sweep *sweep, size_t index, struct error *err)
{
    *changed = index && sweep->settings[index - 1].changes.count;
    if (!*changed || sweep->predictions[index].variants[VARIANT_BEST].span_ns !=
                         sweep->predictions->variants[VARIANT_BEST].span_ns)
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

static int answer_fill(struct answer *answer, struct sweep *sweep, struct warnings *warnings,
                       struct error *err)
{
    const struct prediction *baseline = sweep->predictions;

    if (array_reserve(&answer->changed, sweep->count))
        return error_memory(err);
    for (size_t i = 0; i <= sweep->count; i++) {
        const struct prediction *prediction = &sweep->predictions[i];
        struct outcome *outcome =
            i ? &answer->changed.items[answer->changed.count++] : &answer->baseline;
        bool changed;

        if (change_detect(&changed, sweep, i, err))
            return -1;
        array_each (text, &prediction->warnings.texts)
            warnings_add(warnings, "%s", *text);
        if (changed && prediction->company >= baseline->company + 1)
            warnings_add(warnings,
                         "more kernels run side by side than the trace shows; if their data then "
                         "outgrows the L2 cache, the gain is less than the bounds allow. A replay "
                         "of `weir record --capture` measures that");
        outcome_of_variants(outcome, baseline->variants,
                            (changed ? prediction : baseline)->variants, VARIANTS);
        outcome_widen(outcome, changed && prediction->contended ? ORDER_DOUBT : 0);
    }
    return 0;
}

int simulate_settings(struct answer *answer, const struct model *model,
                      const struct setting *settings, size_t count, bool want_trace,
                      struct warnings *warnings, struct error *err)
{
    const struct trace *trace = model->trace;
    struct sweep sweep = {.model = model,
                          .settings = settings,
                          .count = count,
                          .predictions = zeroed_new(count + 1, sizeof *sweep.predictions),
                          .traced = count && settings[count - 1].changes.count ? count : 0,
                          .trace = want_trace ? &answer->trace : NULL};
    size_t threads = MAX(MOST_OPS_AT_ONCE / trace->ops.count, 1);

    if (!sweep.predictions)
        return error_memory(err);
    answer->engine = "simulate";
    snprintf(answer->gpu, sizeof answer->gpu, "%s",
             model->gpus[op_gpu(trace, trace->ops.items)].name);

    bool failed = parallel_run(setting_predict, &sweep, count + 1, threads, err) ||
                  summary_of_trace(&answer->recorded, trace, NULL, err) ||
                  answer_fill(answer, &sweep, warnings, err);

    for (size_t i = 0; i <= count; i++)
        warnings_free(&sweep.predictions[i].warnings);
    graph_free(sweep.unchanged);
    free(sweep.predictions);
    return failed ? -1 : 0;
}
