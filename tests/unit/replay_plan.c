/* Replay plans keep every dependency, however their threads interleave. */
#include "base/number.h"
#include "base/random.h"
#include "replay/plan/plan.h"
#include "support/gpu_costs.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/random_trace.h"
#include "support/unit.h"

enum {
    SEEDS = 60,
    INTERLEAVINGS = 3,
};

/* Writes down, as a graph, what the driver would make of a plan's calls. It knows only what the
 * executor passes on: streams, event slots and templates. */
struct driver {
    const struct plan *plan;
    struct graph *seen;
    uint32_t *slot_events; /* the latest record of each */
    bool *issued;          /* for each command */
};

static void call_note(struct driver *driver, struct command command, uint32_t *slot_events)
{
    const struct plan *plan = driver->plan;

    if (command.kind == COMMAND_RECORD) {
        uint32_t slot = plan->event_slots[command.operand];

        assert_int_equal(plan->slot_contexts.items[slot], plan->stream_contexts[command.stream]);
        command.operand = slot_events[slot] = driver->seen->event_count++;
    }
    if (command_awaits_event(&command))
        command.operand = slot_events[plan->event_slots[command.operand]];
    if (command_enqueues(&command))
        assert_int_not_equal(plan->stream_contexts[command.stream], NONE);
    if ((command.kind == COMMAND_STREAM_SYNC && plan->stream_contexts[command.stream] == NONE) ||
        (command.kind == COMMAND_DEVICE_SYNC &&
         plan->device_contexts[plan->graph->streams.items[command.stream].device] == NONE))
        return;
    array_push(&driver->seen->commands, command);
}

static void action_note(struct driver *driver, const struct action *action)
{
    const struct plan *plan = driver->plan;
    const struct command *commands = plan->graph->commands.items;
    uint32_t *captured = indexes_new(plan->slot_contexts.count), begin = action->command;

    require(captured);
    if (action->template != NONE)
        begin = plan->templates.items[action->template].begin;
    for (uint32_t i = action->command; i <= action->last; i++) {
        struct command command = commands[begin + (i - action->command)];

        if (command.kind == COMMAND_LAUNCH)
            command.operand = commands[i].operand;
        call_note(driver, command, action->template == NONE ? driver->slot_events : captured);
        driver->issued[i] = true;
    }
    free(captured);
}

static bool action_may_run(const struct driver *driver, const struct action *action)
{
    return (action->after[0] == NONE || driver->issued[action->after[0]]) &&
           (action->after[1] == NONE || driver->issued[action->after[1]]);
}

/* Each thread in turn runs for as long as it may, or for a few actions. */
static struct graph *plan_run(const struct plan *plan, struct random *random)
{
    const struct graph *graph = plan->graph;
    struct error err = {0};
    struct driver driver = {plan, graph_copy(graph), indexes_new(plan->slot_contexts.count),
                            zeroed_new(graph->commands.count, sizeof(bool))};
    uint32_t *done = zeroed_new(graph->threads.count, sizeof *done), left = 0;

    require(driver.seen && driver.slot_events && driver.issued && done);
    driver.seen->commands.count = driver.seen->event_count = 0;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        left += plan->threads[i].count;
    for (uint32_t idle_turns = 0; left; idle_turns++) {
        uint32_t thread = random_below(random, graph->threads.count);
        uint32_t turn = random_below(random, 2) ? UINT32_MAX : 1 + random_below(random, 4);
        const action_array *actions = &plan->threads[thread];

        require(idle_turns < 10000); /* a deadlock */
        for (; turn && done[thread] < actions->count &&
               action_may_run(&driver, &actions->items[done[thread]]);
             turn--, left--, idle_turns = 0)
            action_note(&driver, &actions->items[done[thread]++]);
    }
    free(done);
    free(driver.slot_events);
    free(driver.issued);
    require_ok(!graph_check(driver.seen, &err), &err);
    return driver.seen;
}

/* The pairs of tasks that WANTED orders and a run of PLAN does not. */
static uint32_t losses_count(const struct plan *plan, const struct oracle *wanted, uint32_t tasks,
                             struct random *random)
{
    struct graph *seen = plan_run(plan, random);
    struct oracle *got = oracle_new(seen);
    uint32_t lost = 0;

    for (uint32_t a = 0; a < tasks; a++) {
        for (uint32_t b = 0; b < tasks; b++)
            lost += oracle_orders(wanted, a, b) && !oracle_orders(got, a, b);
    }
    oracle_free(got);
    graph_free(seen);
    return lost;
}

/* No two tasks write one stamp, or a graph's counter. */
static void stamps_check(const struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct map taken = {0};

    array_each (template, &plan->templates) {
        for (uint32_t i = template->begin; i < template->end; i++) {
            const struct command *command = &graph->commands.items[i];
            const struct planned_launch *launch =
                command->kind == COMMAND_LAUNCH ? &plan->launches[command->operand] : NULL;

            if (launch)
                map_put(&taken, launch->context, launch->stamp - 1, 0);
        }
    }
    for (const struct planned_launch *launch = plan->launches;
         launch < plan->launches + graph->tasks.count; launch++) {
        if (launch->stamp == NONE && launch->work.kind != WORK_STAND_IN)
            continue;
        assert_true(launch->stamp < plan->contexts.items[launch->context].stamp_count);
        assert_int_equal(map_get(&taken, launch->context, launch->stamp), NONE);
        map_put(&taken, launch->context, launch->stamp, 0);
    }
    map_free(&taken);
}

static const char *const settings[] = {
    "",
    "--streams 1",
    "--streams 2",
    "--merge 10,11",
    "--delay kernel:*=10us",
    "--scale kernel:*=0.5 --queues 1 --priority kernel:*=-1 --no-pdl",
    "--graph",
    "--graph --streams 2 --delay kernel:*=1us",
    "--workers 2 --as threads",
    "--workers 2 --as processes --streams 1",
};

static void plan_check(const struct graph *graph, const struct model *model,
                       const struct oracle *recorded, struct random *random)
{
    struct error err = {0};
    struct gpu_costs *costs = gpu_costs_invent(model->trace);
    struct task_timing *timings = task_timings_new(model, graph, &err);
    struct plan *plan = timings ? plan_new(graph, timings, NULL, costs, &err) : NULL;
    struct oracle *changed = oracle_new(graph);

    require_ok(plan, &err);
    stamps_check(plan);
    assert_int_equal(losses_count(plan, recorded, model->graph->tasks.count, random), 0);
    for (int i = 1; i < INTERLEAVINGS; i++)
        assert_int_equal(losses_count(plan, changed, graph->tasks.count, random), 0);
    oracle_free(changed);
    plan_free(plan);
    free(timings);
    free(costs);
}

static void no_change_loses_a_dependency(void **state)
{
    uint32_t applied[LENGTH(settings)] = {0};

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct error err = {0};
        struct random random = {seed};
        struct trace *trace = random_trace(seed);
        struct model *model = model_new(trace, &(struct model_options){0}, NULL, &err);

        require_ok(model, &err);

        struct oracle *recorded = oracle_new(model->graph);

        for (size_t i = 0; i < LENGTH(settings); i++) {
            struct graph *graph = graph_with_options(model, settings[i], NULL, &(struct error){0});

            /* Some traces do not suit some changes. */
            applied[i] += graph != NULL;
            if (graph)
                plan_check(graph, model, recorded, &random);
            graph_free(graph);
        }
        oracle_free(recorded);
        model_free(model);
        trace_free(trace);
    }
    for (size_t i = 0; i < LENGTH(settings); i++)
        assert_in_range(applied[i], SEEDS / 4, seeds_wanted(SEEDS));
}

/* The check above can fail: with all of a context's events in one slot, it does. */
static void a_slot_reused_too_soon_is_caught(void **state)
{
    uint32_t lost = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct error err = {0};
        struct trace *trace = random_trace(seed);
        struct graph *graph = graph_build(trace, NULL, &err);
        struct gpu_costs *costs = gpu_costs_invent(trace);
        struct task_timing *timings = graph ? task_timings_invent(graph) : NULL;
        struct plan *plan = graph ? plan_new(graph, timings, NULL, costs, &err) : NULL;

        require_ok(plan, &err);
        if (plan->contexts.count == 1 && !plan->templates.count) {
            struct oracle *wanted = oracle_new(graph);

            memset(plan->event_slots, 0, graph->event_count * sizeof *plan->event_slots);
            lost += losses_count(plan, wanted, graph->tasks.count, &(struct random){seed});
            oracle_free(wanted);
        }
        plan_free(plan);
        free(timings);
        free(costs);
        graph_free(graph);
        trace_free(trace);
    }
    assert_true(lost > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_change_loses_a_dependency),
        cmocka_unit_test(a_slot_reused_too_soon_is_caught),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
