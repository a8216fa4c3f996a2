/* --independent with --streams: moves each instance to a new stream, as a programmer would.
 *
 * The streams that instances come from are origins. An origin forks, with one event that each new
 * stream waits for before it takes the origin's work; and it joins, by waiting for those streams,
 * when the group ends or as soon as another thread relies on its order. So only the
 * order among a group's instances is lost. A command inside an instance, even a record or a sync,
 * speaks for that instance alone. */
#include "base/number.h"
#include "model/graph/worker_map.h"
#include "model/whatif/rewrite.h"
#include "model/whatif/spread/original.h"

struct origin_stream {
    uint32_t fork;        /* the event that covers its work outside the group, or NONE */
    uint32_t worker;      /* whose group has taken work from it, or NONE */
    index_array unjoined; /* new streams with work that it has not joined */
};

struct instance_group {
    uint32_t instance; /* the latest, or NONE */
    uint32_t count;
    uint32_t serial; /* counts all groups from 1 */
    index_array origins;
    struct command last; /* that belonged to it */
};

struct event_source {
    /* For an event that an instance recorded: its group's serial, else 0; and where it came from.
     */
    uint32_t serial, origin, fork;
    /* For one recorded between instances: the further events that cover what had left its stream.
     */
    uint32_t first_part, part_count;
};

struct instance_mover {
    struct rewrite *rewrite;
    struct worker_map map;
    uint32_t width;
    uint32_t *instances;           /* for each command, or NONE */
    struct origin_stream *origins; /* for each stream that there was */
    struct instance_group *groups; /* for each worker */
    struct event_source *sources;  /* for each event that there was */
    struct map streams;            /* (worker, device and place) to the new stream */
    struct map forks;              /* (new stream, origin) to the fork that it last waited for */
    uint32_t source_count;
    command_array commands;
    int64_t call_gap_ns;
    bool in_graph;
    uint32_t serial, largest; /* of the groups */
};

/* Numbers the instances of one selection: a range by its index, and a task after the ranges. */
static void instances_mark(struct instance_mover *mover)
{
    const struct selection *selection = &mover->rewrite->selection;
    const struct graph *graph = mover->rewrite->graph;
    const struct trace *trace = graph->trace;
    uint32_t *ranges = ranges_of_calls(trace, &selection->ranges);
    uint32_t begin = NONE;
    bool all_selected = true;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t range = command->call == NONE ? NONE : ranges[command->call];
        bool selected = command_matches(mover->rewrite, command);
        uint32_t own =
            selection->ranges.count ? range : trace->annotations.count + command->operand;

        if (command->kind == COMMAND_GRAPH_BEGIN) {
            begin = i;
            all_selected = true;
        }
        all_selected &= selected || command->kind != COMMAND_LAUNCH;
        if (selected)
            mover->instances[i] = MIN(mover->instances[i], own);
        else if (command->kind != COMMAND_LAUNCH && begin == NONE && selection->whole_ranges)
            mover->instances[i] = MIN(mover->instances[i], range);
        if (command->kind != COMMAND_GRAPH_END)
            continue;
        /* A graph launch that lies wholly in a range moves as one. */
        for (uint32_t j = begin; all_selected && range != NONE && j <= i; j++)
            mover->instances[j] = range;
        begin = NONE;
    }
    free(ranges);
}

static int instances_find(struct instance_mover *mover)
{
    array_each (change, &mover->rewrite->setting->changes) {
        if (change->kind != CHANGE_INDEPENDENT)
            continue;
        if (rewrite_select(mover->rewrite, change, false))
            return -1;
        instances_mark(mover);
    }
    return 0;
}

/* Adds a record or a wait, as a call of BESIDE's thread. */
static void call_add(struct instance_mover *mover, const struct command *beside,
                     enum command_kind kind, uint32_t stream, uint32_t event)
{
    array_push(&mover->commands, command_added(mover->rewrite, beside, kind, stream, event,
                                               mover->call_gap_ns, mover->in_graph));
}

static void origin_join(struct instance_mover *mover, uint32_t stream, const struct command *beside)
{
    struct origin_stream *origin = &mover->origins[stream];

    array_each (branch, &origin->unjoined) {
        uint32_t event = mover->rewrite->graph->event_count++;

        call_add(mover, beside, COMMAND_RECORD, *branch, event);
        call_add(mover, beside, COMMAND_STREAM_WAIT, stream, event);
    }
    origin->unjoined.count = 0;
}

/* The join is made by the thread of BESIDE, and counts to the step of the group. */
static void group_close(struct instance_mover *mover, uint32_t worker, const struct command *beside)
{
    struct instance_group *group = &mover->groups[worker];
    const struct command *by = beside->thread == group->last.thread ? &group->last : beside;

    array_each (stream, &group->origins) {
        struct origin_stream *origin = &mover->origins[*stream];

        if (origin->worker != worker)
            continue;
        origin_join(mover, *stream, by);
        origin->fork = origin->worker = NONE;
    }
    group->origins.count = group->count = 0;
    group->instance = NONE;
}

/* The new stream for the group's latest instance. */
static uint32_t stream_for(struct instance_mover *mover, uint32_t worker, uint32_t origin)
{
    struct graph *graph = mover->rewrite->graph;
    uint32_t place = (mover->groups[worker].count - 1) % mover->width;
    uint64_t key = (uint64_t)graph->streams.items[origin].device << 32 | place;
    uint32_t stream = map_get(&mover->streams, worker, key);

    if (stream == NONE) {
        stream = graph_add_stream(graph, origin);
        map_put(&mover->streams, worker, key, stream);
    }
    return stream;
}

/* Makes STREAM ready to take COMMAND from its origin. */
static void origin_fork(struct instance_mover *mover, uint32_t worker,
                        const struct command *command, uint32_t stream)
{
    struct origin_stream *origin = &mover->origins[command->stream];
    bool holds = false;

    if (origin->worker != worker) {
        origin_join(mover, command->stream, command);
        array_push(&mover->groups[worker].origins, command->stream);
        origin->worker = worker;
        origin->fork = NONE;
    }
    if (origin->fork == NONE) {
        origin->fork = mover->rewrite->graph->event_count++;
        call_add(mover, command, COMMAND_RECORD, command->stream, origin->fork);
    }
    if (map_get(&mover->forks, stream, command->stream) != origin->fork) {
        call_add(mover, command, COMMAND_STREAM_WAIT, stream, origin->fork);
        map_put(&mover->forks, stream, command->stream, origin->fork);
    }
    for (uint32_t i = origin->unjoined.count; i-- && !holds;)
        holds = origin->unjoined.items[i] == stream;
    if (!holds)
        array_push(&origin->unjoined, stream);
}

/* Appends COMMAND, which waits for its event's parts as well if it waits for an event. */
static void command_emit(struct instance_mover *mover, struct command command)
{
    const struct event_source *source =
        command_awaits_event(&command) && command.operand < mover->source_count
            ? &mover->sources[command.operand]
            : NULL;

    array_push(&mover->commands, command);
    for (uint32_t i = 0; source && i < source->part_count; i++) {
        struct command part =
            command_implicit(&command, command.kind, command.stream, source->first_part + i);

        part.flags |= command.flags & (COMMAND_POLLED | COMMAND_READY_QUERY);
        array_push(&mover->commands, part);
    }
}

/* Joining the origin for RECORD would put its later instances behind the earlier ones. */
static void parts_record(struct instance_mover *mover, const struct command *record)
{
    struct graph *graph = mover->rewrite->graph;
    const index_array *unjoined = &mover->origins[record->stream].unjoined;

    mover->sources[record->operand].first_part = graph->event_count;
    mover->sources[record->operand].part_count = unjoined->count;
    array_each (branch, unjoined)
        array_push(&mover->commands,
                   command_implicit(record, COMMAND_RECORD, *branch, graph->event_count++));
}

/* Later instances relied on WAIT too, for as much of it as lies outside the group. */
static void wait_pass_on(struct instance_mover *mover, const struct instance_group *group,
                         const struct command *wait, uint32_t origin)
{
    const struct event_source *source = &mover->sources[wait->operand];
    bool own = source->serial == group->serial;

    if (own && source->origin == origin)
        return;
    mover->origins[origin].fork = NONE;
    command_emit(mover, command_implicit(wait, COMMAND_STREAM_WAIT, origin,
                                         own ? source->fork : wait->operand));
}

static void instance_visit(struct instance_mover *mover, uint32_t worker, struct command command,
                           uint32_t instance)
{
    struct instance_group *group = &mover->groups[worker];
    uint32_t origin = command.stream;

    if (!group->count)
        group->serial = ++mover->serial;
    if (instance != group->instance && mover->call_gap_ns && !mover->in_graph)
        array_push(&mover->commands, command_stream_switch(&command, mover->call_gap_ns));
    group->count += instance != group->instance;
    group->instance = instance;
    group->last = command;
    mover->largest = MAX(mover->largest, group->count);

    uint32_t stream = stream_for(mover, worker, origin);

    origin_fork(mover, worker, &command, stream);
    command.stream = stream;
    if (command.kind == COMMAND_RECORD)
        mover->sources[command.operand] =
            (struct event_source){group->serial, origin, mover->origins[origin].fork, 0, 0};
    command_emit(mover, command);
    if (command.kind == COMMAND_STREAM_WAIT)
        wait_pass_on(mover, group, &command, origin);
}

static void other_visit(struct instance_mover *mover, uint32_t worker,
                        const struct command *command)
{
    bool ends_group = command->kind == COMMAND_LAUNCH || command_syncs(command) ||
                      command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END;

    if (ends_group)
        group_close(mover, worker, command);
    if (command->stream != NONE) {
        struct origin_stream *origin = &mover->origins[command->stream];
        bool own = origin->worker == worker, only_reads = own && command->kind == COMMAND_RECORD;
        bool joins = !own || command->kind != COMMAND_STREAM_WAIT;

        if (only_reads)
            parts_record(mover, command);
        else if (joins)
            origin_join(mover, command->stream, command);
        if (command_enqueues(command) && !only_reads)
            origin->fork = NONE;
    }
    mover->in_graph = command_leaves_graph_open(command, mover->in_graph);
    command_emit(mover, *command);
}

/* Copies the rest of the graph launch that began at *INDEX and has just moved. */
static void launch_follow(struct instance_mover *mover, uint32_t *index)
{
    const struct command *commands = mover->rewrite->graph->commands.items;
    uint32_t from = commands[*index].stream;
    uint32_t to = mover->commands.items[mover->commands.count - 1].stream;

    while (commands[*index].kind != COMMAND_GRAPH_END) {
        struct command command = commands[++*index];

        command.stream = command.stream == from ? to : command.stream;
        array_push(&mover->commands, command);
    }
}

static void commands_move(struct instance_mover *mover)
{
    const struct graph *graph = mover->rewrite->graph;

    array_reserve(&mover->commands, graph->commands.count);
    for (uint32_t i = 0; i < graph->streams.count; i++)
        mover->origins[i].fork = mover->origins[i].worker = NONE;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        mover->groups[i].instance = NONE;
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t worker = mover->map.workers[i];
        uint32_t instance = mover->instances[i];

        if (instance != NONE && command_syncs(command) && command->kind != COMMAND_STREAM_SYNC) {
            command_emit(mover, *command);
        } else if (instance == NONE || command->stream == NONE) {
            other_visit(mover, worker, command);
        } else {
            instance_visit(mover, worker, *command, instance);
            if (command->kind == COMMAND_GRAPH_BEGIN)
                launch_follow(mover, &i);
        }
    }
    for (uint32_t i = 0; i < graph->threads.count; i++)
        group_close(mover, i, &mover->groups[i].last);
    rewrite_replace_commands(mover->rewrite, &mover->commands);
}

static void usage_warn(const struct instance_mover *mover)
{
    struct warnings *warnings = mover->rewrite->warnings;

    if (mover->largest < 2)
        warnings_add(warnings, "--independent spreads nothing: another op or a host wait comes "
                               "between every two of its pieces");
    else if (mover->largest < mover->width)
        warnings_add(warnings,
                     "--independent finds at most %u pieces in a row, so more streams stay unused",
                     mover->largest);
}

static int instances_move(struct rewrite *rewrite)
{
    const struct graph *graph = rewrite->graph;
    uint32_t stream_count = graph->streams.count;
    struct instance_mover mover = {
        .rewrite = rewrite,
        .width = (uint32_t)setting_find(rewrite->setting, CHANGE_STREAMS)->number,
        .instances = indexes_new(graph->commands.count),
        .origins = zeroed_new(stream_count, sizeof *mover.origins),
        .groups = zeroed_new(graph->threads.count, sizeof *mover.groups),
        .source_count = graph->event_count,
        .sources = zeroed_new(graph->event_count, sizeof *mover.sources),
    };
    int rc = instances_find(&mover);

    if (!rc) {
        worker_map_build(&mover.map, graph);
        mover.call_gap_ns = rewrite_call_gap_ns(rewrite, mover.instances);
        commands_move(&mover);
        inner_streams_separate(rewrite->graph);
        usage_warn(&mover);
    }
    for (uint32_t i = 0; i < stream_count; i++)
        array_free(&mover.origins[i].unjoined);
    for (uint32_t i = 0; i < graph->threads.count; i++)
        array_free(&mover.groups[i].origins);
    worker_map_free(&mover.map);
    free(mover.instances);
    free(mover.origins);
    free(mover.groups);
    free(mover.sources);
    map_free(&mover.streams);
    map_free(&mover.forks);
    return rc;
}

/* Whether the footprints cover all that went to the new streams. */
static bool pieces_are_known(const struct original_order *original, const struct graph *graph)
{
    array_each (command, &graph->commands) {
        if (command_op(graph, command) == NONE || command->stream < original->stream_count)
            continue;

        uint32_t captured_op = original->regions.op_captured_ops[command_op(graph, command)];

        if (captured_op == NONE ||
            graph->trace->capture->captured_ops.items[captured_op].kind == CAPTURED_OP_OPAQUE)
            return false;
    }
    return true;
}

static void trust_warn(struct rewrite *rewrite)
{
    warnings_add(rewrite->warnings,
                 "--independent is taken on trust: if its pieces share data or a library's "
                 "workspace, the changed program has a race");
}

/* Where the trace has footprints, they check the user's word. */
int independent_apply(struct rewrite *rewrite, const struct change *change)
{
    (void)change;
    if (!setting_find(rewrite->setting, CHANGE_STREAMS))
        return error_set(rewrite->err, STATUS_INPUT,
                         "it needs --streams N, to say how far to spread the work");
    if (!trace_has_footprints(rewrite->trace)) {
        trust_warn(rewrite);
        return instances_move(rewrite);
    }

    struct original_order original = {0};

    original_order_save(&original, rewrite);

    int rc = instances_move(rewrite);

    if (!rc && original_order_check(&original, rewrite) &&
        !pieces_are_known(&original, rewrite->graph))
        trust_warn(rewrite);
    original_order_free(&original);
    return rc;
}
