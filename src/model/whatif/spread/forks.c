/* A region that repeats only part of a captured one keeps the waits inside that part. Its fork and
 * its join stand for the others. */
#include "model/whatif/spread/forks.h"

#include <string.h>

struct fork_emitter {
    struct rewrite *rewrite;
    const struct fork_regions *regions;
    const struct stream_schedule *schedule;
    command_array commands;
    struct map streams; /* (captured stream, branch) to the new stream */
    int64_t call_gap_ns;
    bool in_graph;
    /* For each captured op, in the region that is open: the fork that it waits for, or NONE; and
     * the event after it. */
    uint32_t *forks, *events;
    /* For each old stream: where its latest launch went; NONE if a call was added since. */
    uint32_t *followed;
    uint32_t *current; /* the same, whatever was added since */
};

static uint32_t stream_of(struct fork_emitter *emitter, const struct fork_region *region,
                          uint32_t captured_op)
{
    const struct fork_regions *regions = emitter->regions;
    uint32_t branch = emitter->schedule->placements[captured_op].branch;
    uint32_t origin = regions->captured.items[regions->of_captured_ops[captured_op]].stream;
    uint32_t stream = branch ? map_get(&emitter->streams, origin, branch) : region->stream;

    if (stream == NONE) {
        stream = graph_add_stream(emitter->rewrite->graph, origin);
        map_put(&emitter->streams, origin, branch, stream);
    }
    return stream;
}

/* LAUNCH, here and below, is a command of the region that is still on its old stream. */
static void call_add(struct fork_emitter *emitter, const struct command *launch,
                     enum command_kind kind, uint32_t stream, uint32_t event)
{
    emitter->followed[launch->stream] = NONE;
    array_push(&emitter->commands, command_added(emitter->rewrite, launch, kind, stream, event,
                                                 emitter->call_gap_ns, emitter->in_graph));
}

/* Returns the new event. */
static uint32_t record_add(struct fork_emitter *emitter, const struct command *launch,
                           uint32_t stream)
{
    uint32_t event = emitter->rewrite->graph->event_count++;

    call_add(emitter, launch, COMMAND_RECORD, stream, event);
    return event;
}

static bool waits_within(const struct stream_schedule *schedule, uint32_t captured_op,
                         const struct fork_region *region)
{
    struct index_slice waits = schedule->placements[captured_op].waits;

    for (uint32_t i = 0; i < waits.count; i++)
        if (schedule->waits.items[waits.first + i] >= region->first)
            return true;
    return false;
}

static void region_fork(struct fork_emitter *emitter, const struct fork_region *region,
                        const struct command *launch)
{
    bool begun[BRANCH_LIMIT] = {true};
    uint32_t fork = NONE;

    fork_region_each (captured_op, region, emitter->regions) {
        uint32_t branch = emitter->schedule->placements[captured_op].branch;
        bool forks = !begun[branch] && !waits_within(emitter->schedule, captured_op, region);

        if (forks && fork == NONE)
            fork = record_add(emitter, launch, region->stream);
        emitter->forks[captured_op] = forks ? fork : NONE;
        begun[branch] = true;
    }
}

/* A branch that another has waited for is joined through that one. */
static void region_join(struct fork_emitter *emitter, const struct fork_region *region,
                        const struct command *launch)
{
    uint32_t tails[BRANCH_LIMIT];

    memset(tails, 0xff, sizeof tails);
    fork_region_each (captured_op, region, emitter->regions)
        tails[emitter->schedule->placements[captured_op].branch] = captured_op;
    for (const uint32_t *tail = tails + 1; tail < tails + BRANCH_LIMIT; tail++) {
        if (*tail == NONE || emitter->schedule->placements[*tail].first_waiter <= region->last)
            continue;
        call_add(emitter, launch, COMMAND_STREAM_WAIT, region->stream,
                 record_add(emitter, launch, stream_of(emitter, region, *tail)));
    }
}

/* A kernel may overlap only the one that it was written to overlap. */
static void launch_add(struct fork_emitter *emitter, struct command launch, uint32_t stream)
{
    uint32_t *followed = &emitter->followed[launch.stream];

    /* Going back to the old stream is part of the switch that left it. */
    if (stream != launch.stream && stream != emitter->current[launch.stream] &&
        emitter->call_gap_ns && !emitter->in_graph)
        array_push(&emitter->commands, command_stream_switch(&launch, emitter->call_gap_ns));
    emitter->current[launch.stream] = stream;
    if (*followed != stream)
        emitter->rewrite->graph->tasks.items[launch.operand].flags &= ~TASK_OVERLAPPED;
    launch.stream = *followed = stream;
    array_push(&emitter->commands, launch);
}

static void captured_op_write(struct fork_emitter *emitter, const struct fork_region *region,
                              const struct command *launch)
{
    uint32_t captured_op =
        emitter->regions->op_captured_ops[command_op(emitter->rewrite->graph, launch)];
    uint32_t stream = stream_of(emitter, region, captured_op);
    const struct sched_placement *placement = &emitter->schedule->placements[captured_op];

    assert(captured_op >= region->first && captured_op <= region->last);
    if (captured_op == region->first)
        region_fork(emitter, region, launch);
    if (emitter->forks[captured_op] != NONE)
        call_add(emitter, launch, COMMAND_STREAM_WAIT, stream, emitter->forks[captured_op]);
    for (uint32_t i = 0; i < placement->waits.count; i++) {
        uint32_t source = emitter->schedule->waits.items[placement->waits.first + i];

        if (source >= region->first)
            call_add(emitter, launch, COMMAND_STREAM_WAIT, stream, emitter->events[source]);
    }
    launch_add(emitter, *launch, stream);
    if (placement->first_waiter <= region->last)
        emitter->events[captured_op] = record_add(emitter, launch, stream);
    if (captured_op == region->last)
        region_join(emitter, region, launch);
}

void forks_write(struct rewrite *rewrite, const struct fork_regions *regions,
                 const struct stream_schedule *schedule)
{
    const struct graph *graph = rewrite->graph;
    uint32_t captured_op_count = rewrite->trace->capture->captured_ops.count;
    struct fork_emitter emitter = {
        .rewrite = rewrite,
        .regions = regions,
        .schedule = schedule,
        .call_gap_ns = rewrite_call_gap_ns(rewrite, regions->of_commands),
        .forks = indexes_new(captured_op_count),
        .events = indexes_new(captured_op_count),
        .followed = identity_new(graph->streams.count),
        .current = identity_new(graph->streams.count),
    };

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];

        if (regions->of_commands[i] != NONE)
            captured_op_write(&emitter, &regions->all.items[regions->of_commands[i]], command);
        else if (command->kind == COMMAND_LAUNCH)
            launch_add(&emitter, *command, command->stream);
        else
            array_push(&emitter.commands, *command);
        emitter.in_graph = command_leaves_graph_open(command, emitter.in_graph);
    }
    map_free(&emitter.streams);
    free(emitter.forks);
    free(emitter.events);
    free(emitter.followed);
    free(emitter.current);
    rewrite_replace_commands(rewrite, &emitter.commands);
    inner_streams_separate(rewrite->graph);
}
