#include "model/graph/worker_map.h"

/* A command with no call of its thread works for whom that thread last did. */
static uint32_t worker_of(const struct graph *graph, const struct command *command,
                          uint32_t *latest)
{
    const struct call *call =
        command->call == NONE ? NULL : &graph->trace->calls.items[command->call];
    uint32_t *worker = &latest[command->thread];

    if (call && call->thread == command->thread)
        *worker = call_worker(call);
    return *worker == NONE ? command->thread : *worker;
}

void worker_map_build(struct worker_map *map, const struct graph *graph)
{
    uint32_t *latest = indexes_new(graph->threads.count);
    uint32_t *givers = indexes_new(graph->token_count);

    *map = (struct worker_map){
        .workers = indexes_new(graph->commands.count),
        .givers = indexes_new(graph->token_count),
        .enqueues = zeroed_new(graph->threads.count, sizeof *map->enqueues),
    };
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t worker = map->workers[i] = worker_of(graph, command, latest);

        map->enqueues[worker] |= command_enqueues(command);
        if (command->kind == COMMAND_GIVE)
            givers[command->operand] = worker;
        if (command->kind == COMMAND_TAKE && givers[command->operand] != worker)
            map->givers[command->operand] = givers[command->operand];
    }
    free(latest);
    free(givers);
}

void worker_map_free(struct worker_map *map)
{
    free(map->workers);
    free(map->givers);
    free(map->enqueues);
}
