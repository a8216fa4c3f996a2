/* Waits cost host time, so the finest schedule is seldom the fastest. This makes schedules at
 * several prices for a wait, simulates each, and keeps the one with the fewest waits that none with
 * more clearly beats. */
#include "model/whatif/spread/spread.h"

#include "model/sim/simulate.h"
#include "model/whatif/spread/forks.h"
#include "model/whatif/verdict.h"

static const int64_t prices_ns[] = {256000, 32000, 4000, 500, 0};

/* What a plan must gain over one with fewer waits, and over none. */
#define WORTH_MORE_WAITS 1.01

enum {
    PLANS = LENGTH(prices_ns)
};

struct layout_search {
    struct rewrite *rewrite;
    struct original_order original;
    struct sched_graph nodes;
    struct stream_schedule plans[PLANS];
};

/* A rewrite of a copy of the graph, which warns of nothing; the caller frees its graph. The copy
 * follows SCHEDULE, unless that is NULL. */
static struct rewrite candidate_make(const struct layout_search *search,
                                     const struct stream_schedule *schedule)
{
    const struct rewrite *rewrite = search->rewrite;
    struct rewrite candidate = {
        .setting = rewrite->setting,
        .model = rewrite->model,
        .trace = rewrite->trace,
        .graph = graph_copy(rewrite->graph),
        .err = rewrite->err,
        .layout = rewrite->layout,
    };

    if (schedule)
        forks_write(&candidate, &search->original.regions, schedule);
    return candidate;
}

/* Of the changes that are still to come, only --graph decides what pays: it makes waits free. */
static int plan_simulate(struct summary *summary, const struct layout_search *search,
                         const struct stream_schedule *schedule)
{
    const struct change *graphed = setting_find(search->rewrite->setting, CHANGE_GRAPH);
    struct rewrite candidate = candidate_make(search, schedule);
    int rc = graphed && cuda_graph_apply(&candidate, graphed)
                 ? -1
                 : simulate_summary(summary, candidate.model, candidate.graph, candidate.err);

    graph_free(candidate.graph);
    return rc;
}

/* Whether PLAN differs from OTHER, which is NULL for one that leaves all on branch 0. */
static bool plan_differs(const struct stream_schedule *plan, const struct stream_schedule *other,
                         uint32_t captured_op_count)
{
    for (uint32_t i = 0; i < captured_op_count; i++)
        if (plan->placements[i].branch != (other ? other->placements[i].branch : 0))
            return true;
    return false;
}

/* Sets *BEST to the plan that pays and *FINEST to the last that moves anything, where there is one.
 */
static int plans_judge(struct layout_search *search, const struct stream_schedule **best,
                       const struct stream_schedule **finest)
{
    struct summary plain, spread;
    struct outcome outcome;
    double best_gain = 1;

    for (struct stream_schedule *plan = search->plans; plan < search->plans + PLANS; plan++) {
        schedule_build(plan, &search->nodes, prices_ns[plan - search->plans]);
        if (!plan_differs(plan, *finest, search->nodes.captured_op_count))
            continue;
        if ((!*finest && plan_simulate(&plain, search, NULL)) ||
            plan_simulate(&spread, search, plan))
            return -1;
        *finest = plan;
        outcome_of_variants(&outcome, &plain, &spread, 1);
        if (outcome_gain(&outcome).value > best_gain * WORTH_MORE_WAITS) {
            best_gain = outcome_gain(&outcome).value;
            *best = plan;
        }
    }
    return 0;
}

/* Shows what is independent, though it stays where it is. SCHEDULE is NULL if nothing is. */
static void unapplied_describe(const struct layout_search *search,
                               const struct stream_schedule *schedule)
{
    struct rewrite candidate = candidate_make(search, schedule);

    original_order_check(&search->original, &candidate);
    graph_free(candidate.graph);
    search->rewrite->layout->unapplied = true;
}

static void unmatched_warn(const struct layout_search *search)
{
    const struct trace *trace = search->rewrite->trace;
    uint32_t steady = 0, unmatched = 0;

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t step = trace->ops.items[i].step;

        if (step != NONE && trace->steps.items[step].flags & STEP_STEADY) {
            steady++;
            unmatched += search->original.regions.op_captured_ops[i] == NONE;
        }
    }
    if (unmatched)
        warnings_add(search->rewrite->warnings,
                     "%u of the steady steps' %u ops are like no captured one, so they stay on "
                     "their streams, in order with all around them",
                     unmatched, steady);
}

static int search_run(struct layout_search *search, uint32_t extra)
{
    struct rewrite *rewrite = search->rewrite;
    long wanted = setting_find(rewrite->setting, CHANGE_STREAMS)->number;
    const struct stream_schedule *best = NULL, *finest = NULL;

    original_order_save(&search->original, rewrite);
    sched_graph_build(&search->nodes, &search->original, rewrite, extra);
    if (plans_judge(search, &best, &finest))
        return -1;
    unmatched_warn(search);
    if (best) {
        forks_write(rewrite, &search->original.regions, best);
        original_order_check(&search->original, rewrite);
        return 0;
    }
    warnings_add(rewrite->warnings, "--streams %ld changes nothing: %s", wanted,
                 finest ? "some work is independent, but spreading it would not pay"
                        : "between two waits, each op needs the one before it");
    if (rewrite->layout)
        unapplied_describe(search, finest);
    return 0;
}

int spread_apply(struct rewrite *rewrite, uint32_t extra)
{
    struct layout_search search = {.rewrite = rewrite};
    int rc = search_run(&search, extra);

    for (size_t i = 0; i < PLANS; i++)
        schedule_free(&search.plans[i]);
    sched_graph_free(&search.nodes);
    original_order_free(&search.original);
    return rc;
}
