/* Waits that no data needs. Each is taken out of every step, and stays out if the captured steps
 * are as safe without it and without those before it. So all that are found can go together. */
#include "base/number.h"
#include "base/text.h"
#include "model/analysis/races/race_check.h"
#include "model/graph/dependencies.h"
#include "model/graph/hidden_order.h"
#include "model/graph/host_order.h"

struct removable_wait {
    uint32_t command;  /* its latest in the capture, or NONE */
    uint32_t captured; /* how many it has there */
    /* In all steps, with the waits that their calls bring about between the legacy stream and the
     * blocking ones. */
    index_array commands;
};

struct wait_search {
    const struct race_check *check;
    struct wait_removal *removal;      /* without the waits that were found so far */
    struct removable_wait *candidates; /* for each match key */
    struct dep_graph deps;             /* of the recorded graph */
    struct map fields, groups;
    ARRAY(index_array) group_commands; /* for each needless wait in the list */
};

static void candidate_extend(struct removable_wait *candidate, const struct command *commands,
                             uint32_t at)
{
    array_push(&candidate->commands, at);
    for (uint32_t i = at; i-- && commands[i].call == commands[at].call &&
                          commands[i].kind == COMMAND_STREAM_WAIT &&
                          commands[i].flags & COMMAND_IMPLICIT;)
        array_push(&candidate->commands, i);
}

static void candidates_list(struct wait_search *search)
{
    const struct race_check *check = search->check;

    for (uint32_t key = 0; key < check->matcher.position_count; key++)
        search->candidates[key] = (struct removable_wait){.command = NONE};
    for (uint32_t i = 0; i < check->graph->commands.count; i++) {
        const struct command *command = &check->graph->commands.items[i];

        if (check->positions[i] == NONE || command->kind == COMMAND_LAUNCH)
            continue;

        struct removable_wait *candidate = &search->candidates[check->positions[i]];

        candidate_extend(candidate, check->graph->commands.items, i);
        if (in_captured_step(check, i)) {
            candidate->command = i;
            candidate->captured++;
        }
    }
}

/* A wait for the first op of a race may be how another thread follows that. */
static void host_order_require(struct wait_search *search, bool queries_count)
{
    const struct race_check *check = search->check;
    int64_t *deadlines_ns = host_deadlines_new(check->capture, check->order, queries_count);

    array_each (race, &check->races->races)
        array_each (wait, &race->waits)
            deadlines_ns[wait->first] =
                (queries_count ? happens_before_awaited_ns : happens_before_synced_ns)(check->order,
                                                                                       wait->first);
    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++)
        if (deadlines_ns[captured] != INT64_MAX)
            wait_removal_require_awaited(search->removal, captured, deadlines_ns[captured],
                                         queries_count);
    free(deadlines_ns);
}

/* Whether the program as it is may have a race beyond the capture. */
static bool unordered_ops_may_conflict_later(const struct race_check *check)
{
    index_array concurrent = {0};
    bool found = false;

    for (uint32_t second = 0; !found && second < check->capture->captured_ops.count; second++) {
        race_candidates_find(check, second, &concurrent);
        for (uint32_t i = 0; !found && i < concurrent.count; i++)
            found = may_conflict_later(check, concurrent.items[i], second);
    }
    array_free(&concurrent);
    return found;
}

/* The record that WAIT, a command of the recorded graph, waits for. */
static uint32_t record_of(const struct wait_search *search, const struct command *wait)
{
    return dep_record(&search->deps, array_index(&search->check->graph->commands, wait));
}

/* CUDA does not promise that a download to pageable memory blocks, though it may have. */
static bool follows_download(const struct race_check *check, const struct command *sync)
{
    const struct graph *graph = check->graph;

    for (uint32_t i = array_index(&graph->commands, sync); i--;) {
        const struct command *command = &graph->commands.items[i];

        if (command->thread == sync->thread && command->kind == COMMAND_LAUNCH) {
            const struct shape *shape = task_shape(graph, &graph->tasks.items[command->operand]);

            return shape->direction == DIRECTION_DTOH && shape->flags & SHAPE_PAGEABLE;
        }
    }
    return false;
}

/* Such a wait is more likely misplaced than needless. */
static bool joins_racing_streams(const struct wait_search *search, const struct command *wait)
{
    const struct race_check *check = search->check;
    uint32_t source = check->graph->commands.items[record_of(search, wait)].stream;

    array_each (race, &check->races->races)
        if (!race_has_host(race) && launch_of(check, race->conflict.first)->stream == source &&
            launch_of(check, race->conflict.second)->stream == wait->stream)
            return true;
    return false;
}

/* The capture must hold what it waits for, and the step that follows it. A call that waits only in
 * passing, as one that frees or allocates memory may, is not there to be removed. */
static bool candidate_can_be_judged(const struct wait_search *search,
                                    const struct removable_wait *candidate)
{
    const struct race_check *check = search->check;
    const struct command *command = &check->graph->commands.items[candidate->command];
    const char *name = trace_name(check->trace, check->trace->calls.items[command->call].name);

    if (!text_ends(name, command_syncs(command) ? "Synchronize" : "WaitEvent"))
        return false;
    if (command_syncs(command) ? follows_download(check, command)
                               : joins_racing_streams(search, command))
        return false;
    if (command_awaits_event(command) && !in_captured_step(check, record_of(search, command)))
        return false;
    return candidate->captured > 1 || check->trace->steps.count == 1;
}

static void candidate_record(struct wait_search *search, const struct removable_wait *candidate)
{
    const struct race_check *check = search->check;
    const struct command *commands = check->graph->commands.items;
    const struct command *command = &commands[candidate->command];
    struct needless_wait wait = {.call = command->call, .source = NONE};
    uint32_t label = range_label_of(check, command->call);

    if (command->kind != COMMAND_DEVICE_SYNC)
        wait.source = command_awaits_event(command) ? commands[record_of(search, command)].stream
                                                    : command->stream;

    const uint32_t fields[] = {command->kind, command->stream, wait.source, label};
    uint32_t key = tuple_number(&search->fields, fields, LENGTH(fields));
    uint32_t group = map_get(&search->groups, key, 0);

    if (group == NONE) {
        group = check->races->needless.count;
        array_push(&check->races->needless, wait);
        array_push(&search->group_commands, (index_array){0});
        map_put(&search->groups, key, 0, group);
    }
    check->races->needless.items[group].count++;
    array_append(&search->group_commands.items[group], &candidate->commands);
}

/* Of two waits that do the same job, the host's costs more, and so is tried first. */
static void waits_try(struct wait_search *search, bool of_host)
{
    const struct race_check *check = search->check;

    for (uint32_t key = 0; key < check->matcher.position_count; key++) {
        const struct removable_wait *candidate = &search->candidates[key];

        if (candidate->command != NONE &&
            command_syncs(&check->graph->commands.items[candidate->command]) == of_host &&
            candidate_can_be_judged(search, candidate) &&
            wait_removal_try(search->removal, &candidate->commands))
            candidate_record(search, candidate);
    }
}

static int gain_find(struct wait_search *search, uint32_t group, struct error *err)
{
    const struct race_check *check = search->check;
    struct graph *graph = graph_copy(check->graph);
    int64_t cost_ns = 0;

    array_each (command, &search->group_commands.items[group])
        command_drop(&graph->commands.items[*command]);

    int rc = change_cost(check, graph, &cost_ns, err);

    check->races->needless.items[group].gain_ns = -cost_ns;
    graph_free(graph);
    return rc;
}

static int wait_compare(const void *left, const void *right)
{
    const struct needless_wait *a = left, *b = right;

    return a->gain_ns != b->gain_ns ? COMPARE(b->gain_ns, a->gain_ns) : COMPARE(a->call, b->call);
}

/* Why no wait can be judged, or NULL. */
static const char *obstacle_find(const struct race_check *check)
{
    if (unordered_ops_may_conflict_later(check))
        return "buffers take turns beyond the captured steps";
    if (check->uncaptured_ops)
        return "some ops of the captured steps have no footprints";
    if (trace_anomaly_count(check->trace, "launch_without_op"))
        return "some kernels were not recorded";
    if (trace_hides_order(check->trace))
        return "the trace lacks some of the program's order";
    if (check->races->steps == 1 && check->trace->steps.count > 1)
        return "that takes two captured steps";
    return NULL;
}

static int search_run(struct wait_search *search, struct error *err)
{
    struct races *races = search->check->races;

    candidates_list(search);
    host_order_require(search, true);
    host_order_require(search, false);
    needed_order_require(search->check, search->removal);
    waits_try(search, true);
    waits_try(search, false);
    for (uint32_t group = 0; group < search->group_commands.count; group++)
        if (gain_find(search, group, err))
            return -1;
    array_sort(&races->needless, wait_compare);
    return 0;
}

int needless_find(const struct race_check *check, struct error *err)
{
    const char *obstacle = obstacle_find(check);

    if (obstacle) {
        warnings_add(&check->races->unchecked, "Which waits are needless: %s", obstacle);
        return 0;
    }

    struct wait_search search = {
        .check = check,
        .removal = wait_removal_new(check->graph),
        .candidates = zeroed_new(check->matcher.position_count, sizeof *search.candidates),
        .deps = dep_graph_build(check->graph),
    };
    int rc = search_run(&search, err);

    wait_removal_free(search.removal);
    for (uint32_t key = 0; key < check->matcher.position_count; key++)
        array_free(&search.candidates[key].commands);
    free(search.candidates);
    dep_graph_free(&search.deps);
    map_free(&search.fields);
    map_free(&search.groups);
    array_each (commands, &search.group_commands)
        array_free(commands);
    array_free(&search.group_commands);
    return rc;
}
