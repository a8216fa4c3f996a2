/* A run's tasks as ops, and the order inside its graph launches as edges. */
#include <string.h>

#include "base/text.h"
#include "model/sim/run_trace/writer.h"

/* The arrays for streams, events and commands hold commands inside graph launches, or NONE. */
struct op_walk {
    struct run_writer *writer;
    uint32_t begin;     /* the graph launch that the walk is in, or NONE */
    uint32_t nodes;     /* so far in that launch */
    uint32_t *latest;   /* for each stream */
    uint32_t *records;  /* for each event */
    uint32_t *previous; /* for each command: the one before it on its stream */
    uint32_t *seen_by;  /* for each command: the launch whose search last reached it */
    index_array pending;
    bool *used; /* for each recorded op: a task has stood for it */
};

static uint32_t shape_of(struct run_writer *writer, const struct task *task)
{
    if (task->op == NONE)
        return trace_add_shape(writer->trace,
                               &(struct shape){.grid = {1, 1, 1}, .block = {1, 1, 1}});

    struct shape shape = *task_shape(writer->graph, task);
    uint8_t recorded_flags = shape.flags;

    if (task->flags & TASK_PINNED)
        shape.flags &= ~SHAPE_PAGEABLE;
    if (task->flags & TASK_OVERLAPPED)
        shape.flags |= SHAPE_PROGRAMMATIC;
    else
        shape.flags &= ~SHAPE_PROGRAMMATIC;
    return shape.flags == recorded_flags ? writer->recorded->ops.items[task->op].shape
                                         : trace_add_shape(writer->trace, &shape);
}

/* Says that the op is no longer the recorded one, so that reports do not add the two up. */
static uint32_t fused_name(struct run_writer *writer, uint32_t op)
{
    const char *own = trace_op_name(writer->recorded, op);
    char *text = text_format("fused::%s", text_starts(own, "void ") ? own + strlen("void ") : own);
    uint32_t name = names_add(&writer->trace->names, text);

    free(text);
    return name;
}

static void op_fill(struct op_walk *walk, const struct command *command, uint32_t index)
{
    struct run_writer *writer = walk->writer;
    const struct task *task = &writer->graph->tasks.items[command->operand];
    struct interval when = writer_shift(writer, writer->run->tasks[command->operand]);
    struct op op = OP_BLANK;

    op.start_ns = when.start_ns;
    op.end_ns = when.end_ns;
    op.alone_ns = task->duration_ns;
    op.kind = task->kind;
    op.stream = command->stream;
    op.step = command->step;
    op.shape = shape_of(writer, task);
    op.call = writer->calls[index];
    op.correlation = op.call == NONE ? 0 : writer->trace->calls.items[op.call].correlation;
    op.node = walk->begin == NONE ? NONE : walk->nodes++;
    if (task->op == NONE) {
        op.name = names_add(&writer->trace->names, "delay");
    } else {
        const struct op *source = &writer->recorded->ops.items[task->op];

        op.name = task->flags & TASK_FUSED ? fused_name(writer, task->op) : source->name;
        op.flags =
            (source->flags & ~OP_OUT_OF_ORDER) | (task->flags & TASK_STAND_IN ? OP_STAND_IN : 0);
        op.stack = source->stack;
        /* A copy of a worker is no further peer of the recorded collective. */
        op.collective = walk->used[task->op] ? NONE : source->collective;
        walk->used[task->op] = true;
    }
    writer->trace->ops.items[command->operand] = op;
}

static void pending_add(struct op_walk *walk, uint32_t command, uint32_t launch)
{
    if (command == NONE || command < walk->begin || walk->seen_by[command] == launch)
        return;
    walk->seen_by[command] = launch;
    array_push(&walk->pending, command);
}

/* Searches back from the node that command LAUNCH adds, through records and waits, to the nodes
 * that it follows. */
static void node_link(struct op_walk *walk, uint32_t launch)
{
    const struct command *commands = walk->writer->graph->commands.items;
    bool guessed = commands[launch].flags & COMMAND_GUESSED;

    pending_add(walk, walk->previous[launch], launch);
    while (walk->pending.count) {
        uint32_t index = walk->pending.items[--walk->pending.count];
        const struct command *command = &commands[index];

        if (command->kind == COMMAND_LAUNCH) {
            struct edge edge = {command->operand, commands[launch].operand,
                                guessed ? EDGE_INFERRED : EDGE_GRAPH};

            array_push(&walk->writer->trace->edges, edge);
            continue;
        }
        guessed = guessed || command->flags & COMMAND_GUESSED;
        pending_add(walk, walk->previous[index], launch);
        if (command->kind == COMMAND_STREAM_WAIT)
            pending_add(walk, walk->records[command->operand], launch);
    }
}

static void command_visit(struct op_walk *walk, const struct command *command, uint32_t index)
{
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END) {
        walk->begin = command->kind == COMMAND_GRAPH_BEGIN ? index : NONE;
        walk->nodes = 0;
        return;
    }
    if (command->kind == COMMAND_LAUNCH)
        op_fill(walk, command, index);
    if (walk->begin == NONE)
        return;
    walk->previous[index] = walk->latest[command->stream];
    walk->latest[command->stream] = index;
    if (command->kind == COMMAND_RECORD)
        walk->records[command->operand] = index;
    if (command->kind == COMMAND_LAUNCH)
        node_link(walk, index);
}

void writer_add_ops(struct run_writer *writer)
{
    const struct graph *graph = writer->graph;
    struct op_walk walk = {
        .writer = writer,
        .begin = NONE,
        .latest = indexes_new(graph->streams.count),
        .records = indexes_new(graph->event_count),
        .previous = indexes_new(graph->commands.count),
        .seen_by = indexes_new(graph->commands.count),
        .used = zeroed_new(writer->recorded->ops.count, sizeof *walk.used),
    };

    array_reserve(&writer->trace->ops, graph->tasks.count);
    for (uint32_t i = 0; i < graph->commands.count; i++)
        command_visit(&walk, &graph->commands.items[i], i);
    writer->trace->ops.count = graph->tasks.count;
    free(walk.latest);
    free(walk.records);
    free(walk.previous);
    free(walk.seen_by);
    free(walk.used);
    array_free(&walk.pending);
}
