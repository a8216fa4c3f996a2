/* An allocator asks whether an event is over, and goes on either way. If such a query held the host
 * up, any change that makes the GPU later would stop the host from running ahead, as it does not in
 * the program. So the query becomes host time, and the worker's streams wait for the event in its
 * place. That keeps its order on the GPU, though not that of another worker which merely came after
 * it on a stream that they share. */
#include "model/changes/rewrite.h"
#include "model/changes/roster.h"

enum {
    /* A worker polls if more than one of this many of its event queries waited. */
    POLLER_RATIO = 10
};

struct querier {
    uint32_t glances, polls;
    bool signals;     /* it wakes another worker, whose GPU work may rest on its queries */
    index_array seen; /* the records of the events that it has glanced at */
};

struct glancing {
    const struct graph *graph;
    struct roster roster;
    struct querier *queriers; /* for each worker */
    uint32_t *records;        /* for each event */
    struct map heeded;        /* (worker, stream) to how many of `seen` the stream follows */
    struct map awaited;       /* (stream, other stream) to the latest record there that it awaits */
    command_array commands;
};

static bool is_event_query(const struct command *command)
{
    return command->kind == COMMAND_EVENT_SYNC && command->flags & COMMAND_POLLED;
}

static bool querier_glances(const struct querier *querier)
{
    return !querier->signals &&
           (uint64_t)querier->polls * POLLER_RATIO <= (uint64_t)querier->glances + querier->polls;
}

static void queriers_survey(struct glancing *glancing)
{
    const struct graph *graph = glancing->graph;
    const struct roster *roster = &glancing->roster;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t worker = roster->workers[i];
        uint32_t giver = command->kind == COMMAND_TAKE ? roster->givers[command->subject] : NONE;
        struct querier *querier = &glancing->queriers[worker];

        if (is_event_query(command))
            ++*(command->flags & COMMAND_GLANCE ? &querier->glances : &querier->polls);
        else if (command->kind == COMMAND_RECORD)
            glancing->records[command->subject] = i;
        else if (giver != NONE && giver != worker && roster->enqueues[worker])
            glancing->queriers[giver].signals = true;
    }
}

/* Makes the stream of COMMAND wait for what WORKER has seen since it last gave it something. */
static int waits_add(struct glancing *glancing, const struct command *command, uint32_t worker)
{
    const index_array *seen = &glancing->queriers[worker].seen;
    uint32_t stream = command->stream, heeded = map_get(&glancing->heeded, worker, stream);

    for (uint32_t i = seen->count; i > (heeded == NONE ? 0 : heeded); i--) {
        uint32_t index = seen->items[i - 1];
        const struct command *record = &glancing->graph->commands.items[index];
        uint32_t latest = map_get(&glancing->awaited, stream, record->stream);

        if (record->stream == stream || (latest != NONE && latest >= index))
            continue;
        if (map_put(&glancing->awaited, stream, record->stream, index) ||
            array_push(&glancing->commands,
                       command_implicit(command, COMMAND_STREAM_WAIT, stream, record->subject)))
            return -1;
    }
    return map_put(&glancing->heeded, worker, stream, seen->count);
}

static int commands_rewrite(struct glancing *glancing, uint32_t *freed)
{
    const struct graph *graph = glancing->graph;
    bool inside = false;
    int rc = 0;

    queriers_survey(glancing);
    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        struct command command = graph->commands.items[i];
        uint32_t worker = glancing->roster.workers[i];
        struct querier *querier = &glancing->queriers[worker];

        if (command.flags & COMMAND_GLANCE && querier_glances(querier)) {
            rc = array_push(&querier->seen, glancing->records[command.subject]);
            command.kind = COMMAND_GAP;
            command.subject = NONE;
            command.flags &= ~(COMMAND_POLLED | COMMAND_GLANCE);
            ++*freed;
        } else if (command_enqueues(&command) && !inside && querier->seen.count) {
            rc = waits_add(glancing, &command, worker);
        }
        inside = command_leaves_graph_open(&command, inside);
        rc = rc ? rc : array_push(&glancing->commands, command);
    }
    return rc;
}

static bool graph_has_glances(const struct graph *graph)
{
    array_each (command, &graph->commands)
        if (command->flags & COMMAND_GLANCE)
            return true;
    return false;
}

int glances_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct graph *graph = rewrite->graph;

    (void)change;
    if (!graph_has_glances(graph))
        return 0;

    struct glancing glancing = {
        .graph = graph,
        .queriers = zeroed_new(graph->threads.count, sizeof *glancing.queriers),
        .records = indexes_new(graph->event_count),
    };
    uint32_t freed = 0;
    bool failed = roster_take(&glancing.roster, graph) || !glancing.queriers || !glancing.records ||
                  commands_rewrite(&glancing, &freed);

    for (uint32_t i = 0; glancing.queriers && i < graph->threads.count; i++)
        array_free(&glancing.queriers[i].seen);
    roster_free(&glancing.roster);
    free(glancing.queriers);
    free(glancing.records);
    map_free(&glancing.heeded);
    map_free(&glancing.awaited);
    if (freed && rewrite->setting->changes.count)
        warnings_add(rewrite->warnings,
                     "event queries that succeeded at once are taken for an allocator's, which "
                     "never waits for them; a host that would poll until they succeed is slower");
    return rewrite_commit(rewrite, &glancing.commands, failed);
}
