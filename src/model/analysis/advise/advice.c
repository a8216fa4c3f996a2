/* Bounds take several simulations, so each idea is first screened with one, and only those that
 * gain get them. Gains do not simply multiply: once one limit is gone, another takes over. So the
 * best ideas are also simulated together. */
#include <string.h>

#include "base/number.h"
#include "base/parallel.h"
#include "model/analysis/advise/ideas.h"
#include "model/graph/select.h"
#include "model/sim/simulate.h"
#include "model/whatif/predict.h"

/* More streams are advised only if they gain this much over fewer. */
static const double WORTH_MORE_STREAMS = 1.05;

/* Each thread holds a copy of the graph, so large traces get few. */
static const size_t COMMANDS_AT_ONCE = 20000000;

enum {
    MOST_COMBINED = 3,
    PARTNERS = 5, /* that are tried for each place in the combination */
};

const char *const idea_kind_names[] = {
    "graph",         "more_streams",  "spread",      "own_stream",
    "fewer_streams", "queues",        "drop_sync",   "pin",
    "faster_host",   "faster_range",  "faster_site", "load_ahead",
    "fuse",          "faster_kernel", "faster_copy", "faster_communication",
    "balance",       "together"};

struct screening {
    const struct model *model;
    struct idea *ideas;
    uint32_t count;
    struct summary baseline;
};

/* Takes FAILURE for the reason why IDEA cannot be tried, unless it is this machine's fault. */
static int idea_refuse(struct idea *idea, const struct error *failure, struct error *err)
{
    if (failure->status != STATUS_INPUT)
        return error_pass(err, failure);
    idea->state = IDEA_REFUSED;
    warnings_free(&idea->notes);
    warnings_add(&idea->notes, "%s", failure->text);
    return 0;
}

static int setting_screen(struct summary *summary, const struct setting *setting,
                          const struct model *model, struct warnings *warnings, struct error *err)
{
    struct graph *graph = setting_apply(setting, model, warnings, err);
    int rc = graph ? simulate_summary(summary, model, graph, err) : -1;

    graph_free(graph);
    return rc;
}

/* The job after the last idea's is the baseline's. */
static int idea_screen(void *context, size_t index, struct error *err)
{
    struct screening *screening = context;

    if (index == screening->count)
        return setting_screen(&screening->baseline, &(struct setting){0}, screening->model, NULL,
                              err);

    struct idea *idea = &screening->ideas[index];
    struct error failure = {0};

    idea->state = IDEA_SCREENED;
    if (setting_screen(&idea->outcome.summary, &idea->setting, screening->model, &idea->notes,
                       &failure))
        return idea_refuse(idea, &failure, err);
    return 0;
}

static int ideas_screen(struct idea *ideas, uint32_t count, const struct model *model,
                        struct error *err)
{
    struct screening screening = {model, ideas, count, {0}};
    size_t threads = 1 + COMMANDS_AT_ONCE / (model->graph->commands.count + 1);

    if (parallel_run(idea_screen, &screening, count + 1, threads, err))
        return -1;
    for (struct idea *idea = ideas; idea < ideas + count; idea++)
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

static int idea_compare(const void *left, const void *right)
{
    const struct idea *a = left, *b = right;

    if (a->state != b->state)
        return COMPARE(a->state, b->state);
    if (idea_gain(a) != idea_gain(b))
        return COMPARE(idea_gain(b), idea_gain(a));
    if (a->kind != b->kind || a->count != b->count)
        return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->count, b->count);
    if (a->site.frame != b->site.frame)
        return COMPARE(a->site.frame, b->site.frame);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->range, b->range);
}

/* Gives COUNT screened IDEAS their bounds, and ANSWER the baseline's. */
static int batch_bound(struct answer *answer, struct idea *ideas, uint32_t count,
                       const struct model *model, struct warnings *warnings, struct error *err)
{
    struct setting *settings = zeroed_new(count, sizeof *settings); /* borrowed from the ideas */

    for (uint32_t i = 0; i < count; i++)
        settings[i] = ideas[i].setting;

    int rc = simulate_settings(answer, model, settings, count, false, warnings, err);

    for (uint32_t i = 0; !rc && i < count; i++) {
        ideas[i].outcome = answer->changed.items[i];
        ideas[i].state = gain_verdict(outcome_gain(&ideas[i].outcome)) == VERDICT_FASTER
                             ? IDEA_ADVISED
                             : IDEA_BOUNDED;
    }
    array_free(&answer->changed);
    free(settings);
    return rc;
}

/* The same, but an idea that fails under some of the bounds' assumptions is only refused. */
static int ideas_bound(struct answer *answer, struct idea *ideas, uint32_t count,
                       const struct model *model, struct warnings *warnings, struct error *err)
{
    if (!batch_bound(answer, ideas, count, model, warnings, &(struct error){0}))
        return 0;
    for (struct idea *idea = ideas; idea < ideas + count; idea++) {
        struct error failure = {0};

        if (batch_bound(answer, idea, 1, model, warnings, &failure) &&
            idea_refuse(idea, &failure, err))
            return -1;
    }
    return batch_bound(answer, NULL, 0, model, warnings, err);
}

/* Passes on those of ALL that are about the trace, and not about one idea. */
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

static int ideas_rank(struct advice *advice, const struct model *model, struct warnings *warnings,
                      struct error *err)
{
    if (ideas_screen(advice->ideas.items, advice->ideas.count, model, err))
        return -1;
    stream_counts_choose(advice);
    array_sort(&advice->ideas, idea_compare);

    struct idea *ideas = advice->ideas.items;
    uint32_t promising = LEADING(advice->ideas.count, idea_gain(&ideas[at]) >= GAIN_WORTH_A_CHANGE);
    struct warnings all = {0};
    int rc = ideas_bound(&advice->answer, ideas, promising, model, &all, err);

    warnings_sift(warnings, &all, advice);
    warnings_free(&all);
    array_sort(&advice->ideas, idea_compare);
    advice->advised = LEADING(advice->ideas.count, ideas[at].state == IDEA_ADVISED);
    return rc;
}

static bool cuts_host_time(const struct idea *idea)
{
    return idea->kind >= IDEA_FASTER_HOST && idea->kind <= IDEA_LOAD_AHEAD;
}

/* Two ideas cannot both set the count of streams, nor cut what may be the same time. */
static bool can_join(const struct advice *advice, const struct idea *idea)
{
    array_each (part, &advice->ideas)
        if (part->combined && ((cuts_host_time(part) && cuts_host_time(idea)) ||
                               (setting_find(&part->setting, CHANGE_STREAMS) &&
                                setting_find(&idea->setting, CHANGE_STREAMS))))
            return false;
    return !idea->combined && !idea_is_guess(idea);
}

/* Adds to the combination the advised idea that gains most with it, if that is worth a change. */
static int together_extend(struct advice *advice, const struct model *model, struct error *err)
{
    struct idea *together = &advice->together, trials[PARTNERS], *partners[PARTNERS];
    uint32_t count = 0, best = 0;

    for (uint32_t i = 0; i < advice->advised && count < PARTNERS; i++) {
        if (!can_join(advice, &advice->ideas.items[i]))
            continue;
        partners[count] = &advice->ideas.items[i];
        trials[count] = (struct idea){
            .kind = IDEA_TOGETHER, .name = NONE, .range = NONE, .count = together->count + 1};
        array_each (idea, &advice->ideas)
            if (idea->combined || idea == partners[count])
                changes_copy(&trials[count].setting, &idea->setting);
        count++;
    }

    int rc = count ? ideas_screen(trials, count, model, err) : 0;

    for (uint32_t i = 1; i < count; i++)
        best = idea_gain(&trials[i]) > idea_gain(&trials[best]) ? i : best;
    if (!rc && count && idea_gain(&trials[best]) >= idea_gain(together) * GAIN_WORTH_A_CHANGE) {
        idea_free(together);
        *together = trials[best];
        trials[best] = (struct idea){0};
        partners[best]->combined = true;
    }
    for (uint32_t i = 0; i < count; i++)
        idea_free(&trials[i]);
    return rc;
}

static int together_find(struct advice *advice, const struct model *model, struct error *err)
{
    struct idea *together = &advice->together;

    for (uint32_t i = 0; i < advice->advised && !together->count; i++) {
        struct idea *first = &advice->ideas.items[i];

        first->combined = can_join(advice, first);
        *together = (struct idea){.count = first->combined, .outcome = first->outcome};
    }
    for (uint32_t parts = 1; parts < MOST_COMBINED && together->count == parts; parts++)
        if (together_extend(advice, model, err))
            return -1;
    if (together->count > 1 && ideas_bound(&advice->answer, together, 1, model, NULL, err))
        return -1;
    if (together->count < 2 || together->state != IDEA_ADVISED)
        together->count = 0;
    return 0;
}

/* A mistake in the user's own words is an error, and not just an idea that cannot be tried. */
static int independent_check(const struct setting *independent, const struct trace *trace,
                             struct error *err)
{
    array_each (change, &independent->changes) {
        struct selection selection;
        int rc = selection_find(&selection, trace, change->selector, err);

        selection_free(&selection);
        if (rc) {
            error_prefix(err, "%s", change_types[change->kind].option);
            return -1;
        }
    }
    return 0;
}

int advice_find(struct advice *advice, const struct model *model, const struct setting *independent,
                struct warnings *warnings, struct error *err)
{
    if (independent_check(independent, model->trace, err))
        return -1;
    ideas_collect(advice, model, independent);
    if (ideas_rank(advice, model, warnings, err) || together_find(advice, model, err))
        return -1;
    if (!steps_repeat(&advice->answer.baseline.summary))
        warnings_note(warnings, "no step repeats; record several, or name them with --step");
    answer_add_warnings(&advice->answer, model, warnings);
    return 0;
}

void advice_free(struct advice *advice)
{
    array_each (idea, &advice->ideas)
        idea_free(idea);
    array_free(&advice->ideas);
    idea_free(&advice->together);
    answer_free(&advice->answer);
}
