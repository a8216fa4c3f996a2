#include "model/changes/roster.h"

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

int roster_take(struct roster *roster, const struct graph *graph)
{
    uint32_t *latest = indexes_new(graph->threads.count);
    uint32_t *givers = indexes_new(graph->token_count);

    *roster = (struct roster){
        .workers = indexes_new(graph->commands.count),
        .givers = indexes_new(graph->token_count),
        .enqueues = zeroed_new(graph->threads.count, sizeof *roster->enqueues),
    };

    int rc = latest && givers && roster->workers && roster->givers && roster->enqueues ? 0 : -1;

    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t worker = roster->workers[i] = worker_of(graph, command, latest);

        roster->enqueues[worker] |= command_enqueues(command);
        if (command->kind == COMMAND_GIVE)
            givers[command->subject] = worker;
        if (command->kind == COMMAND_TAKE && givers[command->subject] != worker)
            roster->givers[command->subject] = givers[command->subject];
    }
    free(latest);
    free(givers);
    return rc;
}

void roster_free(struct roster *roster)
{
    free(roster->workers);
    free(roster->givers);
    free(roster->enqueues);
}
