/* A stretch that repeats only part of a captured one keeps the waits inside that part. Its fork and
 * its join stand for the others. */
#include "model/spread/forks.h"

#include <string.h>

struct scribe {
    struct rewrite *rewrite;
    const struct stretches *stretches;
    const struct lanes *lanes;
    command_array commands;
    struct map streams; /* (captured stream, lane) to the new stream */
    int64_t call_gap_ns;
    bool in_graph;
    /* For each deed, in the stretch that is open: the fork that it waits for, or NONE; and the
     * event after it. */
    uint32_t *forks, *events;
    /* For each old stream: where its latest launch went; NONE if a call was added since. */
    uint32_t *followed;
};

/* NONE when out of memory. */
static uint32_t stream_of(struct scribe *scribe, const struct stretch *stretch, uint32_t deed)
{
    const struct stretches *stretches = scribe->stretches;
    uint32_t lane = scribe->lanes->seats[deed].lane;
    uint32_t origin = stretches->captured.items[stretches->of_deeds[deed]].stream;
    uint32_t stream = lane ? map_get(&scribe->streams, origin, lane) : stretch->stream;

    if (stream != NONE)
        return stream;
    stream = graph_add_stream(scribe->rewrite->graph, origin);
    return stream == NONE || map_put(&scribe->streams, origin, lane, stream) ? NONE : stream;
}

/* LAUNCH, here and below, is a command of the stretch that is still on its old stream. */
static int call_add(struct scribe *scribe, const struct command *launch, enum command_kind kind,
                    uint32_t stream, uint32_t event)
{
    if (stream == NONE)
        return -1;
    scribe->followed[launch->stream] = NONE;
    return array_push(&scribe->commands, command_added(scribe->rewrite, launch, kind, stream, event,
                                                       scribe->call_gap_ns, scribe->in_graph));
}

static int record_add(struct scribe *scribe, const struct command *launch, uint32_t stream,
                      uint32_t *event)
{
    *event = scribe->rewrite->graph->event_count++;
    return call_add(scribe, launch, COMMAND_RECORD, stream, *event);
}

static bool waits_within(const struct lanes *lanes, uint32_t deed, const struct stretch *stretch)
{
    struct slice waits = lanes->seats[deed].waits;

    for (uint32_t i = 0; i < waits.count; i++)
        if (lanes->waits.items[waits.first + i] >= stretch->first)
            return true;
    return false;
}

static int stretch_fork(struct scribe *scribe, const struct stretch *stretch,
                        const struct command *launch)
{
    bool begun[LANE_LIMIT] = {true};
    uint32_t fork = NONE;

    stretch_each (deed, stretch, scribe->stretches) {
        uint32_t lane = scribe->lanes->seats[deed].lane;
        bool forks = !begun[lane] && !waits_within(scribe->lanes, deed, stretch);

        if (forks && fork == NONE && record_add(scribe, launch, stretch->stream, &fork))
            return -1;
        scribe->forks[deed] = forks ? fork : NONE;
        begun[lane] = true;
    }
    return 0;
}

/* A lane that another has waited for is joined through that one. */
static int stretch_join(struct scribe *scribe, const struct stretch *stretch,
                        const struct command *launch)
{
    uint32_t tails[LANE_LIMIT], event;

    memset(tails, 0xff, sizeof tails);
    stretch_each (deed, stretch, scribe->stretches)
        tails[scribe->lanes->seats[deed].lane] = deed;
    for (const uint32_t *tail = tails + 1; tail < tails + LANE_LIMIT; tail++) {
        if (*tail == NONE || scribe->lanes->seats[*tail].first_waiter <= stretch->last)
            continue;
        if (record_add(scribe, launch, stream_of(scribe, stretch, *tail), &event) ||
            call_add(scribe, launch, COMMAND_STREAM_WAIT, stretch->stream, event))
            return -1;
    }
    return 0;
}

/* A kernel may overlap only the one that it was written to overlap. */
static int launch_add(struct scribe *scribe, struct command launch, uint32_t stream)
{
    uint32_t *followed = &scribe->followed[launch.stream];

    if (*followed != stream)
        scribe->rewrite->graph->tasks.items[launch.subject].flags &= ~TASK_OVERLAPPED;
    launch.stream = *followed = stream;
    return array_push(&scribe->commands, launch);
}

static int deed_write(struct scribe *scribe, const struct stretch *stretch,
                      const struct command *launch)
{
    uint32_t deed = scribe->stretches->likes[launch->subject];
    uint32_t stream = stream_of(scribe, stretch, deed);
    const struct seat *seat = &scribe->lanes->seats[deed];

    if (stream == NONE || (deed == stretch->first && stretch_fork(scribe, stretch, launch)))
        return -1;
    if (scribe->forks[deed] != NONE &&
        call_add(scribe, launch, COMMAND_STREAM_WAIT, stream, scribe->forks[deed]))
        return -1;
    for (uint32_t i = 0; i < seat->waits.count; i++) {
        uint32_t source = scribe->lanes->waits.items[seat->waits.first + i];

        if (source >= stretch->first &&
            call_add(scribe, launch, COMMAND_STREAM_WAIT, stream, scribe->events[source]))
            return -1;
    }
    if (launch_add(scribe, *launch, stream) ||
        (seat->first_waiter <= stretch->last &&
         record_add(scribe, launch, stream, &scribe->events[deed])))
        return -1;
    return deed == stretch->last ? stretch_join(scribe, stretch, launch) : 0;
}

int forks_write(struct rewrite *rewrite, const struct stretches *stretches,
                const struct lanes *lanes)
{
    const struct graph *graph = rewrite->graph;
    uint32_t deed_count = rewrite->trace->capture->deeds.count;
    struct scribe scribe = {
        .rewrite = rewrite,
        .stretches = stretches,
        .lanes = lanes,
        .call_gap_ns = rewrite_call_gap_ns(rewrite, stretches->of_commands),
        .forks = indexes_new(deed_count),
        .events = indexes_new(deed_count),
        .followed = indexes_new(graph->streams.count),
    };
    int rc = scribe.forks && scribe.events && scribe.followed ? 0 : -1;

    for (uint32_t i = 0; !rc && i < graph->streams.count; i++)
        scribe.followed[i] = i;
    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];

        if (stretches->of_commands[i] != NONE)
            rc = deed_write(&scribe, &stretches->all.items[stretches->of_commands[i]], command);
        else if (command->kind == COMMAND_LAUNCH)
            rc = launch_add(&scribe, *command, command->stream);
        else
            rc = array_push(&scribe.commands, *command);
        scribe.in_graph = command_leaves_graph_open(command, scribe.in_graph);
    }
    map_free(&scribe.streams);
    free(scribe.forks);
    free(scribe.events);
    free(scribe.followed);
    return rewrite_commit(rewrite, &scribe.commands, rc) || inner_streams_separate(rewrite) ? -1
                                                                                            : 0;
}
