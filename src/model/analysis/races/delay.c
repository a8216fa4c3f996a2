/* The smallest delay that flips a race, found by simulating a typical step with it. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "base/time.h"
#include "model/analysis/races/race_check.h"
#include "model/sim/simulate.h"

/* The search for a delay ends within this of the smallest, or after these simulations. */
#define DELAY_STEP_NS NS_PER_US
enum {
    DELAY_TRIES = 5
};

#define DELAY_LIMIT_NS (3600 * NS_PER_S)

/* The replay's host thread may lose its CPU between the two launches. The delay must outlast that.
 */
#define REPLAY_MARGIN_NS (100 * NS_PER_MS)

int setting_add_delay(struct setting *setting, uint32_t op, int64_t delay_ns, struct error *err)
{
    char argument[64];

    snprintf(argument, sizeof argument, "sql:id=%u=%" PRId64 "ns", op, delay_ns);
    return setting_add(setting, CHANGE_DELAY, argument, err);
}

/* How much later the first op would have to start for the second to end before it. */
static int64_t shortfall_ns(const struct graph *graph, const struct run *run,
                            struct launch_pair pair)
{
    return run->tasks[graph->commands.items[pair.second].operand].end_ns -
           run->tasks[graph->commands.items[pair.first].operand].start_ns;
}

static int shortfall_compare(const void *left, const void *right, void *context)
{
    const struct race_check *check = context;
    int64_t a_ns = shortfall_ns(check->graph, check->run, *(const struct launch_pair *)left);
    int64_t b_ns = shortfall_ns(check->graph, check->run, *(const struct launch_pair *)right);

    return COMPARE(a_ns, b_ns);
}

/* One step may have been disturbed, so PAIR moves to the step with the median shortfall. */
static void typical_find(const struct race_check *check, struct launch_pair *pair)
{
    launch_pair_array all = {0};
    repeats_find(check, *pair, &all);

    if (all.count) {
        qsort_r(all.items, all.count, sizeof *all.items, shortfall_compare, (void *)check);
        *pair = all.items[(all.count - 1) / 2];
    }
    array_free(&all);
}

/* A delay may hold up the second op as well, as when they share a hardware queue. */
static int delay_refine(const struct race_check *check, struct race *race, struct launch_pair pair,
                        struct graph *graph, struct error *err)
{
    int64_t *tried_ns = &graph->tasks.items[graph->tasks.count - 1].duration_ns;
    uint32_t first = check->graph->commands.items[pair.first].operand;

    assert(graph->tasks.count == check->graph->tasks.count + 1); /* the others keep their indexes */
    for (int i = 0; i < DELAY_TRIES; i++) {
        struct run *run = simulate_graph(check->model, graph, err);

        if (!run)
            return -1;

        int64_t short_ns = shortfall_ns(check->graph, run, pair);
        int64_t moved_ns = run->tasks[first].start_ns - check->run->tasks[first].start_ns;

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

static int ops_delay_find(const struct race_check *check, struct race *race, struct error *err)
{
    struct launch_pair pair = {check->launches[race->conflict.first],
                               check->launches[race->conflict.second]};
    int64_t captured_ns = shortfall_ns(check->graph, check->run, pair);
    struct setting setting = {0};
    struct graph *graph = NULL;

    typical_find(check, &pair);
    race->delay_ns = CLAMP(shortfall_ns(check->graph, check->run, pair), 0, DELAY_LIMIT_NS);
    race->replay_delay_ns =
        CLAMP(captured_ns, race->delay_ns, DELAY_LIMIT_NS) * 3 / 2 + REPLAY_MARGIN_NS;
    race->flips = !race->delay_ns;
    if (race->flips)
        return 0;
    if (!setting_add_delay(&setting,
                           command_op(check->graph, &check->graph->commands.items[pair.first]),
                           race->delay_ns, err))
        graph = setting_apply(&setting, check->model, NULL, err);

    int rc = graph ? delay_refine(check, race, pair, graph, err) : -1;

    graph_free(graph);
    setting_free(&setting);
    return rc;
}

/* The host had made its access by the time of the next call. */
static void host_delay_find(const struct race_check *check, struct race *race)
{
    const struct captured_op *captured = &check->capture->captured_ops.items[race->conflict.first];
    const struct graph *graph = check->graph;
    uint32_t call =
        trace_call_at(check->trace, race->host ? race->host->time_ns : captured->rewritten_ns);
    uint32_t at = check->launches[race->conflict.first];

    while (at + 1 < graph->commands.count &&
           (graph->commands.items[at].call == NONE || graph->commands.items[at].call < call))
        at++;
    race->flips = true;
    race->delay_ns =
        MAX(check->run->commands[at].start_ns - times_of(check, race->conflict.first).start_ns, 0);
}

int race_delay(const struct race_check *check, struct race *race, struct error *err)
{
    if (!race_has_host(race))
        return ops_delay_find(check, race, err);
    host_delay_find(check, race);
    return 0;
}
