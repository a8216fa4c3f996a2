/* What a race's waits cost, once they are in every step. */
#include "model/analysis/races/race_check.h"

/* The records and waits to add to a graph. Each array has an entry for each command. */
struct added_waits {
    uint32_t *events; /* recorded after it, or NONE */
    uint32_t *awaits; /* the command whose event it waits for first, or NONE */
    bool by_host;     /* each event is waited for by the host at once */
};

/* The command of KIND, at the edge of the graph launch that AT is inside; else AT. */
static uint32_t launch_edge(const struct graph *graph, uint32_t at, enum command_kind kind)
{
    const struct command *commands = graph->commands.items;
    int step = kind == COMMAND_GRAPH_END ? 1 : -1;

    for (uint32_t i = at; i < graph->commands.count && commands[i].call == commands[at].call;
         i += step)
        if (commands[i].kind == kind)
            return i;
    return at;
}

/* FIRST and SECOND are launches; SECOND is NONE for the host. */
static void fix_note(struct added_waits *fix, struct graph *graph, uint32_t first, uint32_t second)
{
    const struct command *commands = graph->commands.items;

    if (second == NONE || commands[first].call != commands[second].call) {
        first = launch_edge(graph, first, COMMAND_GRAPH_END);
        second = second == NONE ? NONE : launch_edge(graph, second, COMMAND_GRAPH_BEGIN);
    }
    if (fix->events[first] == NONE)
        fix->events[first] = graph->event_count++;
    if (second != NONE && (fix->awaits[second] == NONE || fix->awaits[second] < first))
        fix->awaits[second] = first;
}

/* Repeats WAIT in every step that has its two ops. */
static void fix_repeat(struct added_waits *fix, struct graph *graph, const struct race_check *check,
                       const struct captured_pair *wait)
{
    struct launch_pair pair = {check->launches[wait->first],
                               check->launches[fix->by_host ? wait->first : wait->second]};
    launch_pair_array all = {0};

    repeats_find(check, pair, &all);
    array_each (repeat, &all)
        fix_note(fix, graph, repeat->first, fix->by_host ? NONE : repeat->second);
    array_free(&all);
}

static struct command command_added(const struct command *beside, enum command_kind kind,
                                    uint32_t event, int64_t cost_ns)
{
    struct command added =
        command_implicit(beside, kind, kind == COMMAND_EVENT_SYNC ? NONE : beside->stream, event);

    added.flags = COMMAND_ADDED | (cost_ns ? 0 : COMMAND_IMPLICIT);
    added.cost_ns = cost_ns;
    return added;
}

static void fix_apply(const struct added_waits *fix, struct graph *graph,
                      const struct gpu_profile *gpu)
{
    command_array commands = {0};
    bool outside = true; /* of a graph launch, where calls cost time */

    array_reserve(&commands, 4 * (size_t)graph->commands.count);
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        struct command command = graph->commands.items[i];

        if (fix->awaits[i] != NONE) {
            commands.items[commands.count] =
                command_added(&command, COMMAND_STREAM_WAIT, fix->events[fix->awaits[i]],
                              outside * gpu->stream_wait_ns);
            commands.items[commands.count++].gap_ns = command.gap_ns;
            command.gap_ns = 0;
        }
        commands.items[commands.count++] = command;
        outside ^= command.kind == COMMAND_GRAPH_BEGIN || command.kind == COMMAND_GRAPH_END;
        if (fix->events[i] == NONE)
            continue;
        commands.items[commands.count++] =
            command_added(&command, COMMAND_RECORD, fix->events[i], outside * gpu->record_ns);
        if (fix->by_host)
            commands.items[commands.count++] =
                command_added(&command, COMMAND_EVENT_SYNC, fix->events[i], gpu->stream_wait_ns);
    }
    array_free(&graph->commands);
    graph->commands = commands;
}

int race_cost(const struct race_check *check, struct race *race, struct error *err)
{
    uint32_t stream = op_of(check, race->conflict.first)->stream;
    uint32_t gpu = trace_stream_device(check->trace, stream)->gpu;
    struct graph *graph = graph_copy(check->graph);
    struct added_waits fix = {indexes_new(check->graph->commands.count),
                              indexes_new(check->graph->commands.count), race_has_host(race)};

    for (uint32_t i = 0; i < race->waits.count; i++)
        fix_repeat(&fix, graph, check, &race->waits.items[i]);
    fix_apply(&fix, graph, &check->model->gpus[gpu]);

    int rc = change_cost(check, graph, &race->cost_ns, err);

    free(fix.events);
    free(fix.awaits);
    graph_free(graph);
    return rc;
}
