/* --independent with --streams: moves each instance to a new stream, as a programmer would.
 *
 * The streams that instances come from are origins. An origin forks, with one event that each new
 * stream waits for before it takes the origin's work; and it joins, by waiting for those streams,
 * when the group ends or as soon as another thread relies on its order. So only the
 * order among a group's instances is lost. A command inside an instance, even a record or a sync,
 * speaks for that instance alone. */
#include "base/number.h"
#include "model/changes/rewrite.h"
#include "model/changes/roster.h"

struct origin {
    uint32_t fork;       /* the event that covers its work outside the group, or NONE */
    uint32_t worker;     /* whose group has taken work from it, or NONE */
    index_array holders; /* new streams with work that it has not joined */
};

struct group {
    uint32_t instance; /* the latest, or NONE */
    uint32_t count;
    uint32_t serial; /* counts all groups from 1 */
    index_array origins;
    struct command last; /* that belonged to it */
};

struct source {
    /* For an event that an instance recorded: its group's serial, else 0; and where it came from.
     */
    uint32_t serial, origin, fork;
    /* For one recorded between instances: the further events that cover what had left its stream.
     */
    uint32_t first_part, part_count;
};

struct spread {
    struct rewrite *rewrite;
    struct roster roster;
    uint32_t width;
    uint32_t *instances;    /* for each command, or NONE */
    struct origin *origins; /* for each stream that there was */
    struct group *groups;   /* for each worker */
    struct source *sources; /* for each event that there was */
    struct map streams;     /* (worker, device and place) to the new stream */
    struct map forks;       /* (new stream, origin) to the fork that it last waited for */
    uint32_t source_count;
    command_array commands;
    int64_t call_gap_ns;
    bool in_graph;
    uint32_t serial, largest; /* of the groups */
};

/* Numbers the instances of one selection: a range by its index, and an op after the ranges. */
static int instances_mark(struct spread *spread, const struct selection *selection)
{
    const struct graph *graph = spread->rewrite->graph;
    const struct trace *trace = graph->trace;
    uint32_t *ranges = ranges_of_calls(trace, &selection->ranges);
    uint32_t begin = NONE;
    bool all_selected = true;

    if (!ranges)
        return error_memory(spread->rewrite->err);
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t range = command->call == NONE ? NONE : ranges[command->call];
        bool selected = command_launches_one_of(graph, command, selection->ops);
        uint32_t own =
            selection->ranges.count ? range : trace->annotations.count + command->subject;

        if (command->kind == COMMAND_GRAPH_BEGIN) {
            begin = i;
            all_selected = true;
        }
        all_selected &= selected || command->kind != COMMAND_LAUNCH;
        if (selected)
            spread->instances[i] = MIN(spread->instances[i], own);
        else if (command->kind != COMMAND_LAUNCH && begin == NONE && selection->whole_ranges)
            spread->instances[i] = MIN(spread->instances[i], range);
        if (command->kind != COMMAND_GRAPH_END)
            continue;
        /* A graph launch that lies wholly in a range moves as one. */
        for (uint32_t j = begin; all_selected && range != NONE && j <= i; j++)
            spread->instances[j] = range;
        begin = NONE;
    }
    free(ranges);
    return 0;
}

static int instances_find(struct spread *spread)
{
    int rc = 0;

    array_each (change, &spread->rewrite->setting->changes) {
        struct selection selection = {0};

        if (!rc && change->kind == CHANGE_INDEPENDENT)
            rc = rewrite_select(&selection, spread->rewrite, change, false) ||
                         instances_mark(spread, &selection)
                     ? -1
                     : 0;
        selection_free(&selection);
    }
    return rc;
}

/* Adds a record or a wait, as a call of BESIDE's thread. */
static int call_add(struct spread *spread, const struct command *beside, enum command_kind kind,
                    uint32_t stream, uint32_t event)
{
    return array_push(&spread->commands, command_added(spread->rewrite, beside, kind, stream, event,
                                                       spread->call_gap_ns, spread->in_graph));
}

static int origin_join(struct spread *spread, uint32_t stream, const struct command *beside)
{
    struct origin *origin = &spread->origins[stream];

    array_each (holder, &origin->holders) {
        uint32_t event = spread->rewrite->graph->event_count++;

        if (call_add(spread, beside, COMMAND_RECORD, *holder, event) ||
            call_add(spread, beside, COMMAND_STREAM_WAIT, stream, event))
            return -1;
    }
    origin->holders.count = 0;
    return 0;
}

/* The join is made by the thread of BESIDE, and counts to the step of the group. */
static int group_close(struct spread *spread, uint32_t worker, const struct command *beside)
{
    struct group *group = &spread->groups[worker];
    const struct command *by = beside->thread == group->last.thread ? &group->last : beside;

    array_each (stream, &group->origins) {
        struct origin *origin = &spread->origins[*stream];

        if (origin->worker != worker)
            continue;
        if (origin_join(spread, *stream, by))
            return -1;
        origin->fork = origin->worker = NONE;
    }
    group->origins.count = group->count = 0;
    group->instance = NONE;
    return 0;
}

/* The new stream for the group's latest instance; NONE when out of memory. */
static uint32_t stream_for(struct spread *spread, uint32_t worker, uint32_t origin)
{
    struct graph *graph = spread->rewrite->graph;
    uint32_t place = (spread->groups[worker].count - 1) % spread->width;
    uint64_t key = (uint64_t)graph->streams.items[origin].device << 32 | place;
    uint32_t stream = map_get(&spread->streams, worker, key);

    if (stream == NONE) {
        stream = graph_add_stream(graph, origin);
        if (stream != NONE && map_put(&spread->streams, worker, key, stream))
            return NONE;
    }
    return stream;
}

/* Makes STREAM ready to take COMMAND from its origin. */
static int origin_fork(struct spread *spread, uint32_t worker, const struct command *command,
                       uint32_t stream)
{
    struct origin *origin = &spread->origins[command->stream];
    bool holds = false;

    if (origin->worker != worker) {
        if (origin_join(spread, command->stream, command) ||
            array_push(&spread->groups[worker].origins, command->stream))
            return -1;
        origin->worker = worker;
        origin->fork = NONE;
    }
    if (origin->fork == NONE) {
        origin->fork = spread->rewrite->graph->event_count++;
        if (call_add(spread, command, COMMAND_RECORD, command->stream, origin->fork))
            return -1;
    }
    if (map_get(&spread->forks, stream, command->stream) != origin->fork &&
        (call_add(spread, command, COMMAND_STREAM_WAIT, stream, origin->fork) ||
         map_put(&spread->forks, stream, command->stream, origin->fork)))
        return -1;
    for (uint32_t i = origin->holders.count; i-- && !holds;)
        holds = origin->holders.items[i] == stream;
    return holds ? 0 : array_push(&origin->holders, stream);
}

/* Appends COMMAND, which waits for its event's parts as well if it waits for an event. */
static int command_emit(struct spread *spread, struct command command)
{
    const struct source *source =
        command_awaits_event(&command) && command.subject < spread->source_count
            ? &spread->sources[command.subject]
            : NULL;

    if (array_push(&spread->commands, command))
        return -1;
    for (uint32_t i = 0; source && i < source->part_count; i++) {
        struct command part =
            command_implicit(&command, command.kind, command.stream, source->first_part + i);

        part.flags |= command.flags & (COMMAND_POLLED | COMMAND_GLANCE);
        if (array_push(&spread->commands, part))
            return -1;
    }
    return 0;
}

/* Joining the origin for RECORD would put its later instances behind the earlier ones. */
static int parts_record(struct spread *spread, const struct command *record)
{
    struct graph *graph = spread->rewrite->graph;
    const index_array *holders = &spread->origins[record->stream].holders;

    spread->sources[record->subject].first_part = graph->event_count;
    spread->sources[record->subject].part_count = holders->count;
    array_each (holder, holders)
        if (array_push(&spread->commands,
                       command_implicit(record, COMMAND_RECORD, *holder, graph->event_count++)))
            return -1;
    return 0;
}

/* Later instances relied on WAIT too, for as much of it as lies outside the group. */
static int wait_pass_on(struct spread *spread, const struct group *group,
                        const struct command *wait, uint32_t origin)
{
    const struct source *source = &spread->sources[wait->subject];
    bool own = source->serial == group->serial;

    if (own && source->origin == origin)
        return 0;
    spread->origins[origin].fork = NONE;
    return command_emit(spread, command_implicit(wait, COMMAND_STREAM_WAIT, origin,
                                                 own ? source->fork : wait->subject));
}

static int instance_visit(struct spread *spread, uint32_t worker, struct command command,
                          uint32_t instance)
{
    struct group *group = &spread->groups[worker];
    uint32_t origin = command.stream;

    if (!group->count)
        group->serial = ++spread->serial;
    group->count += instance != group->instance;
    group->instance = instance;
    group->last = command;
    spread->largest = MAX(spread->largest, group->count);

    uint32_t stream = stream_for(spread, worker, origin);

    if (stream == NONE || origin_fork(spread, worker, &command, stream))
        return -1;
    command.stream = stream;
    if (command.kind == COMMAND_RECORD)
        spread->sources[command.subject] =
            (struct source){group->serial, origin, spread->origins[origin].fork, 0, 0};
    if (command_emit(spread, command))
        return -1;
    return command.kind == COMMAND_STREAM_WAIT ? wait_pass_on(spread, group, &command, origin) : 0;
}

static int outsider_visit(struct spread *spread, uint32_t worker, const struct command *command)
{
    bool ends_group = command->kind == COMMAND_LAUNCH || command_syncs(command) ||
                      command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END;

    if (ends_group && group_close(spread, worker, command))
        return -1;
    if (command->stream != NONE) {
        struct origin *origin = &spread->origins[command->stream];
        bool own = origin->worker == worker, only_reads = own && command->kind == COMMAND_RECORD;
        bool joins = !own || command->kind != COMMAND_STREAM_WAIT;

        if (only_reads ? parts_record(spread, command)
                       : joins && origin_join(spread, command->stream, command))
            return -1;
        if (command_enqueues(command) && !only_reads)
            origin->fork = NONE;
    }
    spread->in_graph = command_leaves_graph_open(command, spread->in_graph);
    return command_emit(spread, *command);
}

/* Copies the rest of the graph launch that began at *INDEX and has just moved. */
static int launch_follow(struct spread *spread, uint32_t *index)
{
    const struct command *commands = spread->rewrite->graph->commands.items;
    uint32_t from = commands[*index].stream;
    uint32_t to = spread->commands.items[spread->commands.count - 1].stream;

    while (commands[*index].kind != COMMAND_GRAPH_END) {
        struct command command = commands[++*index];

        command.stream = command.stream == from ? to : command.stream;
        if (array_push(&spread->commands, command))
            return -1;
    }
    return 0;
}

static int spread_run(struct spread *spread)
{
    const struct graph *graph = spread->rewrite->graph;
    int rc = array_reserve(&spread->commands, graph->commands.count);

    for (uint32_t i = 0; i < graph->streams.count; i++)
        spread->origins[i].fork = spread->origins[i].worker = NONE;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        spread->groups[i].instance = NONE;
    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t worker = spread->roster.workers[i];
        uint32_t instance = spread->instances[i];

        if (instance != NONE && command_syncs(command) && command->kind != COMMAND_STREAM_SYNC)
            rc = command_emit(spread, *command);
        else if (instance == NONE || command->stream == NONE)
            rc = outsider_visit(spread, worker, command);
        else if (!(rc = instance_visit(spread, worker, *command, instance)) &&
                 command->kind == COMMAND_GRAPH_BEGIN)
            rc = launch_follow(spread, &i);
    }
    for (uint32_t i = 0; !rc && i < graph->threads.count; i++)
        rc = group_close(spread, i, &spread->groups[i].last);
    return rewrite_commit(spread->rewrite, &spread->commands, rc);
}

static void spread_report(const struct spread *spread)
{
    struct warnings *warnings = spread->rewrite->warnings;

    if (spread->largest < 2)
        warnings_add(warnings, "--independent spreads nothing: another op or a host wait comes "
                               "between every two of its pieces");
    else if (spread->largest < spread->width)
        warnings_add(warnings,
                     "--independent finds at most %u pieces in a row, so more streams stay unused",
                     spread->largest);
}

int independent_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct graph *graph = rewrite->graph;
    uint32_t stream_count = graph->streams.count;
    struct spread spread = {
        .rewrite = rewrite,
        .width = (uint32_t)change_value(setting_find(rewrite->setting, CHANGE_STREAMS)).number,
        .instances = indexes_new(graph->commands.count),
        .origins = zeroed_new(stream_count, sizeof *spread.origins),
        .groups = zeroed_new(graph->threads.count, sizeof *spread.groups),
        .source_count = graph->event_count,
        .sources = zeroed_new(graph->event_count, sizeof *spread.sources),
    };
    int rc = !roster_take(&spread.roster, graph) && spread.instances && spread.origins &&
                     spread.groups && spread.sources
                 ? instances_find(&spread)
                 : error_memory(rewrite->err);

    (void)change;
    if (!rc) {
        spread.call_gap_ns = rewrite_call_gap_ns(rewrite, spread.instances);
        rc = spread_run(&spread) || inner_streams_separate(rewrite) ? -1 : 0;
        spread_report(&spread);
    }
    for (uint32_t i = 0; spread.origins && i < stream_count; i++)
        array_free(&spread.origins[i].holders);
    for (uint32_t i = 0; spread.groups && i < graph->threads.count; i++)
        array_free(&spread.groups[i].origins);
    roster_free(&spread.roster);
    free(spread.instances);
    free(spread.origins);
    free(spread.groups);
    free(spread.sources);
    map_free(&spread.streams);
    map_free(&spread.forks);
    return rc;
}
