/* An allocator asks whether an event is over, and goes on either way. If such a query held the host
 * up, any change that makes the GPU later would stop the host from running ahead, as it does not in
 * the program. So the query becomes host time, and streams wait for the event in its place: those
 * of the thread that asked, and of every thread that the order of issue puts behind it. */
#include "base/number.h"
#include "model/changes/rewrite.h"
#include "model/changes/roster.h"
#include "model/issue.h"

enum {
    /* A worker polls if more than one of this many of its event queries waited. */
    POLLER_RATIO = 10
};

struct querier {
    uint32_t glances, polls;
};

/* A sight is what a thread knows to be over by glances: the latest such record of each stream, in
 * order of streams and ended by NONE. It is named by its place in `sights`, and never changes.
 * Sight 0 is empty. */
struct glancing {
    const struct graph *graph;
    struct roster roster;
    struct issue_order order;
    struct querier *queriers; /* for each worker */
    uint32_t *records;        /* for each event */
    index_array sights;
    uint32_t *known; /* for each command, its thread's sight: before it, and once issued, after */
    struct map awaited; /* (stream, other stream) to the latest record there that it awaits */
    command_array commands;
};

static bool is_event_query(const struct command *command)
{
    return command->kind == COMMAND_EVENT_SYNC && command->flags & COMMAND_POLLED;
}

static bool querier_glances(const struct querier *querier)
{
    return (uint64_t)querier->polls * POLLER_RATIO <= (uint64_t)querier->glances + querier->polls;
}

static void queriers_survey(struct glancing *glancing)
{
    const struct graph *graph = glancing->graph;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        struct querier *querier = &glancing->queriers[glancing->roster.workers[i]];

        if (is_event_query(command))
            ++*(command->flags & COMMAND_GLANCE ? &querier->glances : &querier->polls);
        else if (command->kind == COMMAND_RECORD)
            glancing->records[command->subject] = i;
    }
}

/* NONE at the end of a sight. */
static uint32_t stream_at(const struct glancing *glancing, uint32_t place)
{
    uint32_t record = glancing->sights.items[place];

    return record == NONE ? NONE : glancing->graph->commands.items[record].stream;
}

/* Makes SIGHT one that has all of OTHER too. */
static int sight_widen(struct glancing *glancing, uint32_t *sight, uint32_t other)
{
    index_array *sights = &glancing->sights;
    uint32_t ours = *sight, theirs = other, joined = sights->count;
    bool leads = false, lags = false;

    while (sights->items[ours] != NONE || sights->items[theirs] != NONE) {
        uint32_t stream = MIN(stream_at(glancing, ours), stream_at(glancing, theirs));
        int64_t a = stream_at(glancing, ours) == stream ? (int64_t)sights->items[ours++] : -1;
        int64_t b = stream_at(glancing, theirs) == stream ? (int64_t)sights->items[theirs++] : -1;

        leads |= a > b;
        lags |= a < b;
        if (array_push(sights, MAX(a, b)))
            return -1;
    }
    if (leads && lags) {
        *sight = joined;
        return array_push(sights, NONE);
    }
    *sight = lags ? other : *sight;
    sights->count = joined;
    return 0;
}

static int glance_free(struct glancing *glancing, struct command *command, uint32_t *sight)
{
    uint32_t record = glancing->records[command->subject], seen = glancing->sights.count;

    command->kind = COMMAND_GAP;
    command->subject = NONE;
    command->flags &= ~(COMMAND_POLLED | COMMAND_GLANCE);
    if (array_push(&glancing->sights, record) || array_push(&glancing->sights, NONE))
        return -1;
    return sight_widen(glancing, sight, seen);
}

/* Makes the stream of COMMAND wait for what it does not yet follow of SIGHT. */
static int waits_add(struct glancing *glancing, const struct command *command, uint32_t sight)
{
    uint32_t stream = command->stream;

    for (const uint32_t *seen = &glancing->sights.items[sight]; *seen != NONE; seen++) {
        const struct command *record = &glancing->graph->commands.items[*seen];
        uint32_t latest = map_get(&glancing->awaited, stream, record->stream);

        if (record->stream == stream || (latest != NONE && latest >= *seen))
            continue;
        if (map_put(&glancing->awaited, stream, record->stream, *seen) ||
            array_push(&glancing->commands,
                       command_implicit(command, COMMAND_STREAM_WAIT, stream, record->subject)))
            return -1;
    }
    return 0;
}

/* A device sync covers only what has been issued, so SYNC must still come after the records of
 * other workers that WORKER has seen. The host blocks here anyway. */
static int syncs_add(struct glancing *glancing, struct command *sync, uint32_t worker,
                     uint32_t sight)
{
    for (const uint32_t *seen = &glancing->sights.items[sight]; *seen != NONE; seen++) {
        uint32_t event = glancing->graph->commands.items[*seen].subject;
        struct command prelude = command_implicit(sync, COMMAND_EVENT_SYNC, NONE, event);

        if (glancing->roster.workers[*seen] == worker)
            continue;
        prelude.gap_ns = sync->gap_ns;
        sync->gap_ns = 0;
        if (array_push(&glancing->commands, prelude))
            return -1;
    }
    return 0;
}

/* The thread of command INDEX learns from those that it had to follow, and keeps what it knows. */
static int sight_pass(struct glancing *glancing, uint32_t index)
{
    const struct issue_order *order = &glancing->order;
    struct issue_after after =
        order->after ? order->after[index] : (struct issue_after){NONE, NONE};
    uint32_t *known = glancing->known;

    if ((after.stream != NONE && sight_widen(glancing, &known[index], known[after.stream])) ||
        (after.subject != NONE && sight_widen(glancing, &known[index], known[after.subject])))
        return -1;
    if (order->next[index] != NONE)
        known[order->next[index]] = known[index];
    return 0;
}

static int commands_rewrite(struct glancing *glancing, uint32_t *freed)
{
    const struct graph *graph = glancing->graph;
    bool inside = false;
    int rc = array_push(&glancing->sights, NONE);

    queriers_survey(glancing);
    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        struct command command = graph->commands.items[i];
        uint32_t worker = glancing->roster.workers[i], *sight = &glancing->known[i];

        if (command.flags & COMMAND_GLANCE && querier_glances(&glancing->queriers[worker])) {
            rc = glance_free(glancing, &command, sight);
            ++*freed;
        } else if (command_enqueues(&command) && !inside) {
            rc = waits_add(glancing, &command, *sight);
        } else if (command.kind == COMMAND_DEVICE_SYNC) {
            rc = syncs_add(glancing, &command, worker, *sight);
        }
        inside = command_leaves_graph_open(&command, inside);
        rc = rc || sight_pass(glancing, i) ? -1 : array_push(&glancing->commands, command);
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
        .known = zeroed_new(graph->commands.count, sizeof *glancing.known),
    };
    uint32_t freed = 0;
    bool failed = roster_take(&glancing.roster, graph) ||
                  issue_order_build(&glancing.order, graph, rewrite->err) || !glancing.queriers ||
                  !glancing.records || !glancing.known || commands_rewrite(&glancing, &freed);

    roster_free(&glancing.roster);
    issue_order_free(&glancing.order);
    free(glancing.queriers);
    free(glancing.records);
    array_free(&glancing.sights);
    free(glancing.known);
    map_free(&glancing.awaited);
    if (freed && rewrite->setting->changes.count)
        warnings_add(rewrite->warnings,
                     "event queries that succeeded at once are taken for an allocator's, which "
                     "never waits for them; a host that would poll until they succeed is slower");
    return rewrite_commit(rewrite, &glancing.commands, failed);
}
