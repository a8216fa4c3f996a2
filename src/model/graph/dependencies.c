/* One pass over the commands, which remembers the latest on each stream, event, token and device.
 */
#include "model/graph/dependencies.h"

#include <assert.h>

/* What a device's next sync will cover. */
struct unsynced_work {
    uint32_t after;      /* one more than its previous sync; 0 before the first */
    index_array streams; /* that were given something since */
};

struct dep_builder {
    const struct graph *graph;
    struct dep_graph deps;
    uint32_t *stream_tails, *records, *gives; /* commands, or NONE */
    struct unsynced_work *devices;
    index_array *members; /* for each collective, its launches */
    bool in_cuda_graph;
};

static inline void edge_add(struct dep_builder *builder, uint32_t from, enum dep_kind kind,
                            bool guaranteed)
{
    if (from != NONE)
        array_push(&builder->deps.edges, (struct dep_edge){from, kind, guaranteed});
}

static struct unsynced_work *unsynced_on(const struct dep_builder *builder, uint32_t stream)
{
    return &builder->devices[builder->graph->streams.items[stream].device];
}

static void enqueue_add(struct dep_builder *builder, const struct command *command, uint32_t index)
{
    const struct graph *graph = builder->graph;
    struct unsynced_work *unsynced = unsynced_on(builder, command->stream);
    uint32_t *tail = &builder->stream_tails[command->stream];

    edge_add(builder, *tail, builder->in_cuda_graph ? DEP_GRAPH : DEP_STREAM, true);
    if (*tail == NONE || *tail < unsynced->after)
        array_push(&unsynced->streams, command->stream);
    *tail = index;

    if (command->kind == COMMAND_RECORD) {
        builder->records[command->operand] = index;
    } else if (command->kind == COMMAND_STREAM_WAIT) {
        edge_add(builder, builder->records[command->operand],
                 builder->in_cuda_graph ? DEP_GRAPH : DEP_EVENT, true);
    } else if (command->kind != COMMAND_LAUNCH) {
        builder->in_cuda_graph = command->kind == COMMAND_GRAPH_BEGIN;
    } else if (graph->trace->collectives.count) {
        uint32_t op = command_op(graph, command);
        uint32_t collective = op == NONE ? NONE : graph->trace->ops.items[op].collective;

        if (collective == NONE)
            return;
        if (!(graph->trace->ops.items[op].flags & OP_BUFFERED))
            edge_add(builder, graph->commands.count + collective, DEP_COLLECTIVE, true);
        array_push(&builder->members[collective], index);
    }
}

static void device_sync_add(struct dep_builder *builder, const struct command *sync, uint32_t index)
{
    const struct command *commands = builder->graph->commands.items;
    struct unsynced_work *unsynced = unsynced_on(builder, sync->stream);

    if (unsynced->after)
        edge_add(builder, unsynced->after - 1, DEP_HOST_WAIT,
                 commands[unsynced->after - 1].thread == sync->thread);
    array_each (stream, &unsynced->streams) {
        uint32_t tail = builder->stream_tails[*stream];

        edge_add(builder, tail, DEP_HOST_WAIT, commands[tail].thread == sync->thread);
    }
    unsynced->after = index + 1;
    unsynced->streams.count = 0;
}

static void command_add(struct dep_builder *builder, uint32_t index)
{
    const struct command *command = &builder->graph->commands.items[index];

    if (command_enqueues(command))
        enqueue_add(builder, command, index);
    else if (command->kind == COMMAND_EVENT_SYNC)
        edge_add(builder, builder->records[command->operand], DEP_HOST_WAIT, true);
    else if (command->kind == COMMAND_STREAM_SYNC)
        edge_add(builder, builder->stream_tails[command->stream], DEP_HOST_WAIT, true);
    else if (command->kind == COMMAND_DEVICE_SYNC)
        device_sync_add(builder, command, index);
    else if (command->kind == COMMAND_GIVE)
        builder->gives[command->operand] = index;
    else if (command->kind == COMMAND_TAKE)
        edge_add(builder, builder->gives[command->operand], DEP_HANDOFF, true);
}

struct dep_graph dep_graph_build_range(const struct graph *graph, uint32_t begin, uint32_t end)
{
    uint32_t collective_count = graph->trace->collectives.count;
    struct dep_builder builder = {
        .graph = graph,
        .deps.node_count = graph->commands.count + collective_count,
        .stream_tails = indexes_new(graph->streams.count),
        .records = indexes_new(graph->event_count),
        .gives = indexes_new(graph->token_count),
        .devices = zeroed_new(graph->devices.count, sizeof *builder.devices),
        .members = zeroed_new(collective_count, sizeof *builder.members),
    };
    struct dep_graph *deps = &builder.deps;

    assert(begin <= end && end <= graph->commands.count);
    deps->first = zeroed_new((size_t)deps->node_count + 1, sizeof *deps->first);
    array_reserve(&deps->edges, end - begin);
    for (uint32_t i = begin; i < end; i++) {
        command_add(&builder, i);
        deps->first[i + 1] = deps->edges.count;
    }
    deps->first[graph->commands.count] = deps->edges.count;
    for (uint32_t i = 0; i < collective_count; i++) {
        array_each (member, &builder.members[i])
            edge_add(&builder, *member, DEP_COLLECTIVE, true);
        deps->first[graph->commands.count + i + 1] = deps->edges.count;
        array_free(&builder.members[i]);
    }

    for (uint32_t i = 0; i < graph->devices.count; i++)
        array_free(&builder.devices[i].streams);
    free(builder.devices);
    free(builder.members);
    free(builder.stream_tails);
    free(builder.records);
    free(builder.gives);
    return builder.deps;
}

struct dep_graph dep_graph_build(const struct graph *graph)
{
    return dep_graph_build_range(graph, 0, graph->commands.count);
}

void dep_graph_free(struct dep_graph *deps)
{
    array_free(&deps->edges);
    free(deps->first);
    deps->first = NULL;
}
