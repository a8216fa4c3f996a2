/* The delay that flips a race, and what its replay showed. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "base/time.h"
#include "model/races/inquest.h"
#include "model/simulate.h"

/* The search for a delay ends within this of the smallest, or after these simulations. */
#define DELAY_STEP_NS NS_PER_US
enum {
    DELAY_TRIES = 5
};

#define DELAY_LIMIT_NS (3600 * NS_PER_S)
#define REPLAY_MARGIN_NS (500 * NS_PER_US)

static int setting_add_delay(struct setting *setting, uint32_t op, int64_t delay_ns,
                             struct error *err)
{
    char argument[64];

    snprintf(argument, sizeof argument, "sql:id=%u=%" PRId64 "ns", op, delay_ns);
    return setting_add(setting, CHANGE_DELAY, argument, err);
}

static bool race_can_replay(const struct race *race)
{
    return race->studied && !race_is_rewrite(race);
}

int races_list_replays(const struct races *races, const struct capture *capture,
                       setting_array *settings, struct error *err)
{
    array_each (race, &races->races) {
        if (!race_can_replay(race))
            continue;
        if (array_push(settings, (struct setting){0}))
            return error_memory(err);
        if (setting_add_delay(&settings->items[settings->count - 1],
                              capture->deeds.items[race->conflict.first].op, race->replay_delay_ns,
                              err))
            return -1;
    }
    return 0;
}

void races_note_replays(struct races *races, const struct verification *verifications)
{
    array_each (race, &races->races) {
        if (!race_can_replay(race))
            continue;
        race->verification = *verifications++;
        race->replay = race->verification.faulted           ? RACE_FAULTED
                       : race->verification.differing_bytes ? RACE_CHANGED
                                                            : RACE_SAME;
    }
}

/* How much later the first op would have to start for the second to end before it. */
static int64_t shortfall_ns(const struct graph *graph, const struct run *run, struct twins twins)
{
    return run->tasks[graph->commands.items[twins.second].subject].end_ns -
           run->tasks[graph->commands.items[twins.first].subject].start_ns;
}

static int twins_compare(const void *left, const void *right, void *context)
{
    const struct inquest *inquest = context;
    int64_t a_ns = shortfall_ns(inquest->graph, inquest->run, *(const struct twins *)left);
    int64_t b_ns = shortfall_ns(inquest->graph, inquest->run, *(const struct twins *)right);

    return COMPARE(a_ns, b_ns);
}

/* One step may have been disturbed, so PAIR moves to the step with the median shortfall. */
static int typical_find(const struct inquest *inquest, struct twins *pair)
{
    twins_array all = {0};
    int rc = inquest_twins(inquest, *pair, &all);

    if (!rc && all.count) {
        qsort_r(all.items, all.count, sizeof *all.items, twins_compare, (void *)inquest);
        *pair = all.items[(all.count - 1) / 2];
    }
    array_free(&all);
    return rc;
}

/* A delay may hold up the second op as well, as when they share a hardware queue. */
static int delay_refine(const struct inquest *inquest, struct race *race, struct twins pair,
                        struct graph *graph, struct error *err)
{
    int64_t *tried_ns = &graph->tasks.items[graph->tasks.count - 1].duration_ns;
    uint32_t first = inquest->graph->commands.items[pair.first].subject;

    for (int i = 0; i < DELAY_TRIES; i++) {
        struct run *run = simulate_graph(inquest->model, graph, err);

        if (!run)
            return -1;

        int64_t short_ns = shortfall_ns(inquest->graph, run, pair);
        int64_t moved_ns = run->tasks[first].start_ns - inquest->run->tasks[first].start_ns;

        run_free(run);
        /* A recorded stall, which the model keeps, has swallowed it: the estimate stands. */
        if (moved_ns < *tried_ns / 2) {
            race->flips = true;
            break;
        }
        if (short_ns <= 0 && (!race->flips || *tried_ns < race->delay_ns)) {
            race->flips = true;
            race->delay_ns = *tried_ns;
        }
        if (short_ns <= 0 && short_ns >= -DELAY_STEP_NS)
            break;
        *tried_ns = CLAMP(*tried_ns + short_ns + DELAY_STEP_NS / 2, 1, DELAY_LIMIT_NS);
    }
    return 0;
}

static int ops_delay_find(const struct inquest *inquest, struct race *race, struct error *err)
{
    struct twins pair = {inquest->launches[race->conflict.first],
                         inquest->launches[race->conflict.second]};
    int64_t captured_ns = shortfall_ns(inquest->graph, inquest->run, pair);
    struct setting setting = {0};
    struct graph *graph = NULL;

    if (typical_find(inquest, &pair))
        return error_memory(err);
    race->delay_ns = CLAMP(shortfall_ns(inquest->graph, inquest->run, pair), 0, DELAY_LIMIT_NS);
    race->replay_delay_ns =
        CLAMP(captured_ns, race->delay_ns, DELAY_LIMIT_NS) * 3 / 2 + REPLAY_MARGIN_NS;
    race->flips = !race->delay_ns;
    if (race->flips)
        return 0;
    if (!setting_add_delay(&setting, inquest->graph->commands.items[pair.first].subject,
                           race->delay_ns, err))
        graph = setting_apply(&setting, inquest->model, NULL, err);

    int rc = graph ? delay_refine(inquest, race, pair, graph, err) : -1;

    graph_free(graph);
    setting_free(&setting);
    return rc;
}

/* The host had rewritten the source by the time of the call at which that was seen. */
static void rewrite_delay_find(const struct inquest *inquest, struct race *race)
{
    const struct deed *deed = &inquest->capture->deeds.items[race->conflict.first];
    const struct graph *graph = inquest->graph;
    uint32_t call = trace_call_at(inquest->trace, deed->rewritten_ns);
    uint32_t at = inquest->launches[race->conflict.first];

    while (at + 1 < graph->commands.count &&
           (graph->commands.items[at].call == NONE || graph->commands.items[at].call < call))
        at++;
    race->flips = true;
    race->delay_ns =
        MAX(inquest->run->commands[at].start_ns - inquest->run->tasks[deed->op].start_ns, 0);
}

int race_delay(const struct inquest *inquest, struct race *race, struct error *err)
{
    if (!race_is_rewrite(race))
        return ops_delay_find(inquest, race, err);
    rewrite_delay_find(inquest, race);
    return 0;
}
