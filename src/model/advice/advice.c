/* Bounds take several simulations, so each idea is first screened with one, and only those that
 * gain get them. */
#include <string.h>

#include "base/number.h"
#include "base/parallel.h"
#include "model/advice/ideas.h"
#include "model/simulate.h"

/* More streams are advised only if they gain this much over fewer. */
static const double WORTH_MORE_STREAMS = 1.05;

/* Each thread holds a copy of the graph, so large traces get few. */
static const size_t COMMANDS_AT_ONCE = 20000000;

const char *const idea_kind_names[] = {"graph",         "more_streams", "spread",
                                       "fewer_streams", "queues",       "drop_sync",
                                       "pin",           "faster_host",  "faster_kernel"};

struct screening {
    struct advice *advice;
    const struct model *model;
    struct summary baseline;
};

static bool is_users(const struct idea *idea)
{
    return idea->kind == IDEA_MORE_STREAMS && idea->range == NONE;
}

static int baseline_screen(struct screening *screening, struct error *err)
{
    struct graph *graph = baseline_new(screening->model, err);
    int rc = graph ? simulate_summary(&screening->baseline, screening->model, graph, err) : -1;

    graph_free(graph);
    return rc;
}

/* The job after the last idea's is the baseline's. */
static int idea_screen(void *context, size_t index, struct error *err)
{
    struct screening *screening = context;
    const struct model *model = screening->model;

    if (index == screening->advice->ideas.count)
        return baseline_screen(screening, err);

    struct idea *idea = &screening->advice->ideas.items[index];
    struct graph *graph = setting_apply(&idea->setting, model, &idea->notes, err);
    int rc = graph ? simulate_summary(&idea->outcome.summary, model, graph, err) : -1;

    graph_free(graph);
    idea->state = rc ? IDEA_REFUSED : IDEA_SCREENED;
    if (!rc || err->status != STATUS_INPUT || is_users(idea))
        return rc;
    warnings_free(&idea->notes);
    warnings_add(&idea->notes, "%s", err->text);
    return 0;
}

static int ideas_screen(struct advice *advice, const struct model *model, struct error *err)
{
    struct screening screening = {advice, model, {0}};
    size_t threads = 1 + COMMANDS_AT_ONCE / (model->graph->commands.count + 1);

    if (parallel_run(idea_screen, &screening, advice->ideas.count + 1, threads, err))
        return -1;
    array_each (idea, &advice->ideas)
        if (idea->state != IDEA_REFUSED)
            outcome_of_variants(&idea->outcome, &screening.baseline, &idea->outcome.summary, 1);
    return 0;
}

static double idea_gain(const struct idea *idea)
{
    return idea->state == IDEA_REFUSED ? 0 : outcome_gain(&idea->outcome).value;
}

static void idea_free(struct idea *idea)
{
    setting_free(&idea->setting);
    warnings_free(&idea->notes);
}

/* Keeps one count of streams for each set of ranges. */
static void stream_counts_choose(struct advice *advice)
{
    uint32_t kept = 0;

    array_each (idea, &advice->ideas) {
        struct idea *fewer = kept ? &advice->ideas.items[kept - 1] : NULL;

        if (!fewer || !idea_adds_streams(idea) || fewer->kind != idea->kind ||
            fewer->range != idea->range) {
            advice->ideas.items[kept++] = *idea;
        } else if (idea_gain(idea) > idea_gain(fewer) * WORTH_MORE_STREAMS) {
            idea_free(fewer);
            *fewer = *idea;
        } else {
            idea_free(idea);
        }
    }
    advice->ideas.count = kept;
}

static bool is_promising(const struct idea *idea)
{
    return idea_gain(idea) >= GAIN_WORTH_A_CHANGE;
}

/* Passes on the warnings that are about the trace, and not about one idea. */
static void warnings_sift(struct warnings *warnings, const struct warnings *all,
                          const struct advice *advice)
{
    array_each (text, &all->texts) {
        bool noted = false;

        array_each (idea, &advice->ideas)
            array_each (note, &idea->notes.texts)
                noted = noted || !strcmp(*note, *text);
        if (!noted)
            warnings_add(warnings, "%s", *text);
    }
}

static int ideas_bound(struct advice *advice, const struct model *model, struct warnings *warnings,
                       struct error *err)
{
    setting_array settings = {0}; /* borrowed from the ideas */
    struct warnings all = {0};
    uint32_t next = 0;
    int rc = 0;

    array_each (idea, &advice->ideas)
        if (is_promising(idea) && array_push(&settings, idea->setting))
            rc = error_memory(err);
    if (!rc)
        rc = simulate_settings(&advice->answer, model, settings.items, settings.count, false, &all,
                               err);
    array_each (idea, &advice->ideas) {
        if (rc || !is_promising(idea))
            continue;
        idea->outcome = advice->answer.changed.items[next++];

        bool sure = gain_verdict(outcome_gain(&idea->outcome)) == VERDICT_FASTER;

        idea->state = sure ? IDEA_ADVISED : IDEA_BOUNDED;
        advice->advised += sure;
    }
    warnings_sift(warnings, &all, advice);
    warnings_free(&all);
    array_free(&settings);
    array_free(&advice->answer.changed);
    return rc;
}

static int idea_compare(const void *left, const void *right)
{
    const struct idea *a = left, *b = right;

    if (a->state != b->state)
        return COMPARE(a->state, b->state);
    if (idea_gain(a) != idea_gain(b))
        return COMPARE(idea_gain(b), idea_gain(a));
    if (a->kind != b->kind || a->count != b->count)
        return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->count, b->count);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->range, b->range);
}

int advice_find(struct advice *advice, const struct model *model, const struct setting *independent,
                struct warnings *warnings, struct error *err)
{
    if (ideas_collect(advice, model, independent, err) || ideas_screen(advice, model, err))
        return -1;
    stream_counts_choose(advice);
    if (ideas_bound(advice, model, warnings, err))
        return -1;
    array_sort(&advice->ideas, idea_compare);
    if (advice->answer.baseline.summary.steps <= advice->answer.baseline.summary.workers)
        warnings_add(warnings, "no step repeats, so the advice may be about work that the program "
                               "does only once; record several steps, or name them with --step");
    answer_review(&advice->answer, model, warnings);
    return 0;
}

void advice_free(struct advice *advice)
{
    array_each (idea, &advice->ideas)
        idea_free(idea);
    array_free(&advice->ideas);
    answer_free(&advice->answer);
}
