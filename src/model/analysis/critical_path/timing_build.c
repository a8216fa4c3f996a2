/* Lays the dependency graph over the recorded times.
 *
 * Each command completes at some node of the timing graph, and an edge from that command becomes an
 * edge from that node. To those are added what only the times can tell: when a launch took effect,
 * whether a query had been polling, and which op's end let a blocked call into the launch queue. */
#include "base/number.h"
#include "model/analysis/critical_path/stages.h"
#include "model/graph/dependencies.h"
#include "model/graph/launch_queue.h"
#include "model/sim/fit.h"

struct linked_stream {
    uint32_t last_op;             /* or NONE */
    uint32_t issuer;              /* the thread that last put something on it */
    uint32_t issued;              /* the node at which that call started, or NONE */
    struct launch_queue given;    /* the ops of all calls on it, graph launches too */
    struct launch_queue launches; /* those that take a place in the engines' launch queue */
};

/* All but the first are nodes, or NONE. */
struct linked_thread {
    uint32_t call;       /* the latest, in the trace */
    uint32_t start, end; /* of that call */
    uint32_t taken;      /* what it has been handed since */
    uint32_t polling;    /* the start of the first of the failed queries that it last made */
};

struct timing_builder {
    struct timing_graph *timing;
    const struct model *model;
    const struct graph *graph;
    const struct trace *trace;
    struct dep_graph deps;
    uint32_t *completed; /* for each command, the node at which it completes, or NONE */
    struct linked_stream *streams;
    struct linked_thread *threads;
    const struct command *open; /* the GRAPH_BEGIN whose end is yet to come, or NULL */
};

static int64_t time_of(const struct timing_builder *builder, uint32_t node)
{
    return node_time_ns(builder->timing, node);
}

static uint32_t gpu_of(const struct timing_builder *builder, uint32_t stream)
{
    return builder->graph->devices.items[builder->graph->streams.items[stream].device].gpu;
}

/* Whether CALL is a query that found its work unfinished, given the query NEXT that follows it. */
static bool poll_failed(const struct call *call, const struct call *next)
{
    return call->role == CALL_OTHER && call->name == next->name;
}

/* Makes COMMAND's call the latest of its thread, unless it is already. */
static void call_enter(struct timing_builder *builder, const struct command *command)
{
    struct timing_graph *timing = builder->timing;
    struct linked_thread *thread = &builder->threads[command->thread];

    if (command->call == NONE || command->call == thread->call)
        return;

    const struct call *calls = builder->trace->calls.items, *call = &calls[command->call];
    uint32_t start = call_start(timing, command->call);

    if (thread->call == NONE || !poll_failed(&calls[thread->call], call))
        thread->polling = NONE;
    else if (thread->polling == NONE)
        thread->polling = thread->start;
    timing_link(timing, thread->end, start);
    timing_link(timing, thread->taken, start);
    thread->call = command->call;
    thread->start = start;
    thread->end = call_end(timing, command->call);
    thread->taken = NONE;
    timing_link(timing, start, thread->end);
}

/* Links a call that puts something on a stream to what may have held it up on the host: another
 * thread's call on that stream, and the op whose end made room in a full launch queue. */
static void enqueue_link(struct timing_builder *builder, const struct command *command)
{
    const struct linked_thread *thread = &builder->threads[command->thread];
    struct linked_stream *stream = &builder->streams[command->stream];
    struct launch_queue *given = &stream->given;

    if (stream->issuer != command->thread)
        timing_limit(builder->timing, stream->issued, thread->start, 0);
    stream->issuer = command->thread;
    stream->issued = thread->start;
    if (!(command->flags & COMMAND_QUEUE_FULL))
        return;
    launch_queue_advance(given, builder->trace, time_of(builder, thread->end));
    if (given->finished)
        timing_link(builder->timing, op_end(given->ops.items[given->finished - 1]), thread->end);
}

/* A delay that fills the launch queue holds up the host, though the trace shows no such wait. */
static void queue_depth_limit(struct timing_builder *builder, const struct command *launch,
                              uint32_t op)
{
    struct launch_queue *queue = &builder->streams[launch->stream].launches;
    uint32_t depth = builder->model->fit->gpus[gpu_of(builder, launch->stream)].queue_depth;
    uint32_t blocker = launch_queue_blocker(queue, depth);
    uint32_t returned = builder->threads[launch->thread].end;

    if (blocker != NONE && time_of(builder, op_end(blocker)) <= time_of(builder, returned))
        timing_limit(builder->timing, op_end(blocker), returned, launch->cost_ns);
    array_push(&queue->ops, op);
}

/* Links OP to the node READY, at which its stream allowed it. PREVIOUS is that stream's last op. */
static void stream_order_link(struct timing_builder *builder, uint32_t ready, uint32_t previous,
                              uint32_t op)
{
    struct timing_graph *timing = builder->timing;
    const struct op *ops = builder->trace->ops.items;

    if (ready == NONE || time_of(builder, ready) <= ops[op].start_ns) {
        timing_link(timing, ready, op_start(op));
        return;
    }
    /* It overlapped the previous op, or else a guessed wait cannot have been one. */
    if (previous != NONE && ops[previous].end_ns <= ops[op].start_ns)
        timing_link(timing, op_end(previous), op_start(op));
    else if (previous < op)
        timing_link_at(timing, op_start(previous), op_start(op), ops[op].start_ns);
    if (time_of(builder, ready) <= ops[op].end_ns)
        timing_link(timing, ready, op_end(op));
}

/* Links OP to its call. Comes after stream_order_link(). */
static void launch_call_link(struct timing_builder *builder, const struct command *launch,
                             uint32_t op)
{
    const struct linked_thread *thread = &builder->threads[launch->thread];
    const struct call *call = &builder->trace->calls.items[thread->call];
    int64_t start_ns = time_of(builder, op_start(op)), ready_ns = builder->timing->op_ready_ns[op];
    bool linked = builder->timing->critical.items[op_start(op)] != NONE;
    uint32_t gpu = gpu_of(builder, launch->stream);
    const struct gpu_profile *profile = &builder->model->gpus[gpu];
    int64_t latency_ns = builder->model->fit->gpus[gpu].latencies_ns[LATENCY_LAUNCH];
    /* An edge from an op's end arrives a kernel gap before the next op can start. So must this. */
    int64_t arrival_ns = call->end_ns + MAX(latency_ns - profile->kernel_gap_ns, 0);
    bool back_to_back = linked && start_ns - ready_ns <= 2 * profile->wide_kernel_gap_ns;

    /* A call that outlasts the op's start, or launches many, acted at some unknown point. */
    if (back_to_back && (call->end_ns > start_ns || builder->open))
        arrival_ns = MIN(call->end_ns, call->start_ns + profile->launch_ns);
    /* One that waited for the stream would have come to the same, had it begun later. */
    if (call->flags & (CALL_BLOCKS | CALL_DRAINS) && linked && ready_ns > call->start_ns)
        arrival_ns = call->start_ns;
    timing_link_at(builder->timing, thread->start, op_start(op), arrival_ns);
}

/* Returns the node at which LAUNCH completes. */
static uint32_t launch_link(struct timing_builder *builder, const struct command *launch,
                            uint32_t ready)
{
    const struct command *caller = builder->open ? builder->open : launch;
    const struct linked_thread *thread = &builder->threads[launch->thread];
    struct linked_stream *stream = &builder->streams[launch->stream];
    uint32_t op = command_op(builder->graph, launch);

    stream_order_link(builder, ready, stream->last_op, op);
    if (builder->trace->ops.items[op].call != NONE) {
        launch_call_link(builder, launch, op);
    } else {
        /* The graph's guess at where it was launched, which the engines follow. */
        timing_limit(builder->timing, timing_join(builder->timing, thread->end, thread->taken),
                     op_start(op), launch->gap_ns);
    }
    if (!(launch->flags & COMMAND_IMPLICIT) && builder->timing->has_edges)
        queue_depth_limit(builder, launch, op);
    array_push(&builder->streams[caller->stream].given.ops, op);
    stream->last_op = op;
    return op_end(op);
}

static void sync_link(struct timing_builder *builder, const struct command *sync, uint32_t awaited)
{
    const struct linked_thread *thread = &builder->threads[sync->thread];

    call_enter(builder, sync);
    if (awaited == NONE || thread->end == NONE)
        return;

    int64_t arrival_ns = time_of(builder, awaited);

    /* A host that polled was waiting, though its last query began after the work had ended. */
    if (sync->flags & COMMAND_POLLED && thread->polling != NONE &&
        arrival_ns > time_of(builder, thread->polling))
        arrival_ns = time_of(builder, thread->end);
    timing_link_at(builder->timing, awaited, thread->end, arrival_ns);
}

/* Returns the node at which command INDEX completes. */
static uint32_t command_link(struct timing_builder *builder, uint32_t index)
{
    const struct command *command = &builder->graph->commands.items[index];
    struct linked_thread *thread = &builder->threads[command->thread];
    uint32_t ready = NONE;

    if (!(command->flags & COMMAND_IMPLICIT)) {
        call_enter(builder, command);
        if (command_enqueues(command))
            enqueue_link(builder, command);
    }
    dep_each (edge, &builder->deps, index)
        if (edge->kind != DEP_COLLECTIVE)
            ready = timing_join(builder->timing, ready, builder->completed[edge->from]);

    if (command->kind == COMMAND_LAUNCH)
        return launch_link(builder, command, ready);
    if (command->kind == COMMAND_GIVE)
        return timing_join(builder->timing, thread->end, thread->taken);
    if (command->kind == COMMAND_TAKE || command->flags & COMMAND_WOKEN)
        thread->taken = timing_join(builder->timing, thread->taken, ready);
    else if (command_syncs(command))
        sync_link(builder, command, ready);
    else if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        builder->open = command->kind == COMMAND_GRAPH_BEGIN ? command : NULL;
    return ready;
}

static uint32_t member_op(const struct timing_builder *builder, const struct dep_edge *member)
{
    return command_op(builder->graph, &builder->graph->commands.items[member->from]);
}

/* An op of a collective ends only once all have started, unless it is buffered or the times say
 * otherwise. Returns the last to start, or NONE if no other waits for it. */
static uint32_t barrier_link(struct timing_builder *builder, uint32_t barrier)
{
    const struct op *ops = builder->trace->ops.items;
    uint32_t joined = NONE, last = 0, count = 0, straggler = NONE;

    dep_each (member, &builder->deps, barrier) {
        joined = timing_join(builder->timing, joined, op_start(member_op(builder, member)));
        last = MAX(last, member_op(builder, member));
        count++;
    }
    if (count < 2)
        return NONE;
    dep_each (member, &builder->deps, barrier) {
        uint32_t op = member_op(builder, member);

        if (ops[op].flags & OP_BUFFERED)
            continue;
        if (ops[last].start_ns <= ops[op].end_ns)
            timing_link(builder->timing, joined, op_end(op));
        if (op != last)
            straggler = last;
    }
    return straggler;
}

void timing_build(struct timing_graph *timing, const struct model *model, const struct graph *graph,
                  uint32_t *stragglers)
{
    struct timing_builder builder = {
        .timing = timing,
        .model = model,
        .graph = graph,
        .trace = graph->trace,
        .deps = dep_graph_build(graph),
        .completed = zeroed_new(graph->commands.count, sizeof *builder.completed),
        .streams = zeroed_new(graph->streams.count, sizeof *builder.streams),
        .threads = zeroed_new(graph->threads.count, sizeof *builder.threads),
    };

    for (uint32_t i = 0; i < graph->streams.count; i++)
        builder.streams[i] =
            (struct linked_stream){.last_op = NONE, .issuer = NONE, .issued = NONE};
    for (uint32_t i = 0; i < graph->threads.count; i++)
        builder.threads[i] = (struct linked_thread){NONE, NONE, NONE, NONE, NONE};
    for (uint32_t i = 0; i < graph->commands.count; i++)
        builder.completed[i] = command_link(&builder, i);
    for (uint32_t i = 0; i < graph->trace->collectives.count; i++)
        stragglers[i] = barrier_link(&builder, graph->commands.count + i);

    for (uint32_t i = 0; i < graph->streams.count; i++) {
        array_free(&builder.streams[i].given.ops);
        array_free(&builder.streams[i].launches.ops);
    }
    dep_graph_free(&builder.deps);
    free(builder.completed);
    free(builder.streams);
    free(builder.threads);
}
