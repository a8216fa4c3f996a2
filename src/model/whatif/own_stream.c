/* --own-stream SEL: moves ops to a side stream, as async_op=True does for a collective.
 *
 * A moved op waits for all that came before it on its stream. That stream joins the side stream
 * before its first op that shares bytes with a moved one, that communicates or whose bytes are not
 * known, and at the end of the step. An event that is recorded meanwhile covers both streams. So
 * only order that no data needs is lost. An op that nothing would overtake stays where it is. */
#include "model/graph/captured_match.h"
#include "model/graph/conflict.h"
#include "model/whatif/rewrite.h"

enum {
    PENDING_LIMIT = 64, /* moved ops that each later one is compared with */
};

struct forked_stream {
    uint32_t side;       /* or NONE */
    index_array pending; /* the moved commands that it has not joined */
};

struct stream_mover {
    struct rewrite *rewrite;
    struct footprint_table footprints;
    uint32_t *captured_ops; /* for each op, one that has its footprint, or NONE */
    uint32_t borrowed;      /* how many have that of another rank's op */
    uint32_t *moved;        /* for each command, NONE unless it moves */
    bool *overtaken;        /* for each command */
    bool *ends_step;        /* for each command: no later launch of its step is on its stream */
    struct forked_stream *streams;
    uint32_t stream_count;
    uint32_t *side_events; /* for each event, the one that covers the side stream, or NONE */
    bool writes;           /* else the pass only finds what is overtaken */
    command_array commands;
    int64_t call_gap_ns;
};

/* A capture has one rank. After a collective, the others are taken to touch the same bytes for as
 * long as they launch the same kernels. */
static void peers_footprints_borrow(struct stream_mover *mover)
{
    const struct trace *trace = mover->rewrite->trace;
    const struct op *ops = trace->ops.items;
    uint32_t *next = indexes_new(trace->ops.count), *firsts = indexes_new(trace->streams.count);
    uint32_t *lenders = indexes_new(trace->collectives.count);

    for (uint32_t i = trace->ops.count; i--;) {
        next[i] = firsts[ops[i].stream];
        firsts[ops[i].stream] = i;
        if (ops[i].collective != NONE && mover->captured_ops[i] != NONE)
            lenders[ops[i].collective] = i;
    }
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t lender = ops[i].collective == NONE ? NONE : lenders[ops[i].collective];

        for (uint32_t op = i;
             op != NONE && lender != NONE && ops[op].name == ops[lender].name &&
             ops[op].shape == ops[lender].shape && mover->captured_ops[op] == NONE &&
             (op == i || ops[op].collective == NONE);
             op = next[op], lender = next[lender]) {
            mover->captured_ops[op] = mover->captured_ops[lender];
            mover->borrowed++;
        }
    }
    free(next);
    free(firsts);
    free(lenders);
}

/* The captured op that has all the bytes of the launch COMMAND, or NONE. */
static uint32_t footprint_of(const struct stream_mover *mover, const struct command *command)
{
    const struct graph *graph = mover->rewrite->graph;
    const struct task *task = &graph->tasks.items[command->operand];
    uint32_t index =
        task->op == NONE || task->flags & TASK_FUSED || command_hides_order(graph, command)
            ? NONE
            : mover->captured_ops[task->op];

    return index == NONE ||
                   graph->trace->capture->captured_ops.items[index].kind == CAPTURED_OP_OPAQUE
               ? NONE
               : index;
}

/* Atomic updates do not conflict with each other, but their order decides how floats round. A copy
 * from pageable memory may block the host until its stream is idle. */
static bool may_move(const struct stream_mover *mover, const struct command *launch)
{
    const struct graph *graph = mover->rewrite->graph;
    const struct footprint_table *footprints = &mover->footprints;
    uint32_t own = footprint_of(mover, launch);

    if (own == NONE ||
        task_shape(graph, &graph->tasks.items[launch->operand])->flags & SHAPE_PAGEABLE)
        return false;
    for (uint32_t i = footprints->first[own]; i < footprints->first[own + 1]; i++)
        if (footprints->accesses.items[i].access & ACCESS_ATOMIC)
            return false;
    return true;
}

/* Finds the launches that could move, and those that end their steps. */
static void launches_mark(struct stream_mover *mover)
{
    const struct graph *graph = mover->rewrite->graph;
    uint32_t *later_steps = indexes_new(graph->streams.count);
    bool in_graph = false;

    for (uint32_t i = graph->commands.count; i--;) {
        const struct command *command = &graph->commands.items[i];

        in_graph = command->kind == COMMAND_GRAPH_END ||
                   (in_graph && command->kind != COMMAND_GRAPH_BEGIN);
        if (command->kind != COMMAND_LAUNCH || in_graph)
            continue;
        mover->ends_step[i] =
            command->step == NONE || later_steps[command->stream] != command->step;
        later_steps[command->stream] = command->step;
        if (command_matches(mover->rewrite, command) && may_move(mover, command))
            mover->moved[i] = i;
    }
    free(later_steps);
}

static void command_emit(struct stream_mover *mover, struct command command)
{
    if (mover->writes)
        array_push(&mover->commands, command);
}

/* Makes WAITER wait for what AWAITED has been given, with two calls of BESIDE's thread. */
static void order_add(struct stream_mover *mover, uint32_t awaited, uint32_t waiter,
                      const struct command *beside)
{
    struct rewrite *rewrite = mover->rewrite;

    if (!mover->writes)
        return;

    uint32_t event = rewrite->graph->event_count++;

    command_emit(mover, command_added(rewrite, beside, COMMAND_RECORD, awaited, event,
                                      mover->call_gap_ns, false));
    command_emit(mover, command_added(rewrite, beside, COMMAND_STREAM_WAIT, waiter, event,
                                      mover->call_gap_ns, false));
}

static void stream_join(struct stream_mover *mover, uint32_t stream, const struct command *beside)
{
    struct forked_stream *forked = &mover->streams[stream];

    if (forked->pending.count)
        order_add(mover, forked->side, stream, beside);
    forked->pending.count = 0;
}

static bool may_overtake(const struct stream_mover *mover, const struct command *launch)
{
    const struct graph *graph = mover->rewrite->graph;
    uint32_t own = footprint_of(mover, launch);
    struct conflict conflict;

    if (own == NONE || op_communicates(&graph->trace->ops.items[command_op(graph, launch)]))
        return false;
    array_each (earlier, &mover->streams[launch->stream].pending) {
        const struct command *moved = &graph->commands.items[*earlier];

        if (moved->step != launch->step ||
            conflict_between(&conflict, &mover->footprints, footprint_of(mover, moved), own))
            return false;
    }
    return true;
}

static void launch_visit(struct stream_mover *mover, uint32_t index)
{
    const struct command *launch = &mover->rewrite->graph->commands.items[index];
    struct forked_stream *forked = &mover->streams[launch->stream];
    struct command placed = *launch;

    if (mover->moved[index] == NONE ? !may_overtake(mover, launch)
                                    : forked->pending.count == PENDING_LIMIT)
        stream_join(mover, launch->stream, launch);
    if (mover->moved[index] == NONE) {
        array_each (earlier, &forked->pending)
            mover->overtaken[*earlier] = true;
    } else {
        if (mover->writes && forked->side == NONE)
            forked->side = graph_add_stream(mover->rewrite->graph, launch->stream);
        order_add(mover, launch->stream, forked->side, launch);
        array_push(&forked->pending, index);
        placed.stream = forked->side;
    }
    command_emit(mover, placed);
    if (mover->ends_step[index])
        stream_join(mover, launch->stream, launch);
}

static void other_visit(struct stream_mover *mover, const struct command *command)
{
    struct graph *graph = mover->rewrite->graph;

    for (uint32_t i = 0; command_hides_order(graph, command) && i < mover->stream_count; i++)
        if (graph->devices.items[graph->streams.items[i].device].process ==
            graph->threads.items[command->thread].process)
            stream_join(mover, i, command);
    if (command->kind == COMMAND_STREAM_SYNC || command->kind == COMMAND_GRAPH_BEGIN)
        stream_join(mover, command->stream, command);
    command_emit(mover, *command);
    if (!mover->writes)
        return;
    if (command->kind == COMMAND_RECORD && mover->streams[command->stream].pending.count) {
        mover->side_events[command->operand] = graph->event_count++;
        command_emit(mover,
                     command_implicit(command, COMMAND_RECORD, mover->streams[command->stream].side,
                                      mover->side_events[command->operand]));
    } else if (command_awaits_event(command) && mover->side_events[command->operand] != NONE) {
        struct command wait = command_implicit(command, command->kind, command->stream,
                                               mover->side_events[command->operand]);

        wait.flags |= command->flags & (COMMAND_POLLED | COMMAND_READY_QUERY);
        command_emit(mover, wait);
    }
}

static void commands_visit(struct stream_mover *mover)
{
    const struct graph *graph = mover->rewrite->graph;
    bool in_graph = false;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];

        if (in_graph)
            command_emit(mover, *command);
        else if (command->kind == COMMAND_LAUNCH)
            launch_visit(mover, i);
        else
            other_visit(mover, command);
        in_graph = command_leaves_graph_open(command, in_graph);
    }
}

static void ops_move(struct stream_mover *mover)
{
    struct rewrite *rewrite = mover->rewrite;
    uint32_t count = 0;

    for (uint32_t i = 0; i < mover->stream_count; i++)
        mover->streams[i].side = NONE;
    launches_mark(mover);
    commands_visit(mover);
    for (uint32_t i = 0; i < rewrite->graph->commands.count; i++) {
        mover->moved[i] = mover->overtaken[i] ? i : NONE;
        count += mover->overtaken[i];
    }
    if (!count) {
        warnings_add(rewrite->warnings,
                     "--own-stream changes nothing: no op that follows a match on its stream is "
                     "known to be independent of it");
        return;
    }
    if (mover->borrowed)
        warnings_add(rewrite->warnings,
                     "--own-stream takes the ranks that were not captured to touch the same bytes "
                     "as the one that was, where they launch the same kernels");
    mover->writes = true;
    mover->call_gap_ns = rewrite_call_gap_ns(rewrite, mover->moved);
    commands_visit(mover);
    rewrite_replace_commands(rewrite, &mover->commands);
}

int own_stream_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct graph *graph = rewrite->graph;

    (void)change;
    if (!trace_has_footprints(rewrite->trace))
        return error_set(rewrite->err, STATUS_INPUT,
                         "it needs the bytes that each op touches: record with --capture, and run "
                         "`weir footprints`");

    struct stream_mover mover = {
        .rewrite = rewrite,
        .captured_ops = captured_ops_match(rewrite->trace),
        .moved = indexes_new(graph->commands.count),
        .overtaken = zeroed_new(graph->commands.count, sizeof *mover.overtaken),
        .ends_step = zeroed_new(graph->commands.count, sizeof *mover.ends_step),
        .streams = zeroed_new(graph->streams.count, sizeof *mover.streams),
        .stream_count = graph->streams.count,
        .side_events = indexes_new(graph->event_count),
    };

    footprint_table_build(&mover.footprints, graph);
    peers_footprints_borrow(&mover);
    ops_move(&mover);
    for (uint32_t i = 0; i < mover.stream_count; i++)
        array_free(&mover.streams[i].pending);
    footprint_table_free(&mover.footprints);
    free(mover.captured_ops);
    free(mover.moved);
    free(mover.overtaken);
    free(mover.ends_step);
    free(mover.streams);
    free(mover.side_events);
    return 0;
}
