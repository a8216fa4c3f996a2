/* Links the moments of a trace by walking its graph's commands in order of issue. */
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/change.h"
#include "model/explain/network.h"

/* A launch takes longer than this to reach an idle GPU only for some other reason. */
#define LATENCY_LIMIT_NS (50 * NS_PER_US)

/* Fields that are not said to be otherwise are moments, or NONE. */
struct lane {
    uint32_t tail;      /* all that the stream has been given is done */
    uint32_t last_op;   /* an op */
    uint32_t graph;     /* in a lane that exists within a graph launch, the command that began it */
    uint32_t issuer;    /* the thread that last put something on it */
    uint32_t issued;    /* the start of that call */
    uint32_t oldest_op; /* the first op that was unfinished at the latest launch */
    uint32_t backlog;   /* the count of such ops */
    bool unsynced;      /* it is in its device's list */
};

struct host {
    uint32_t call;       /* the latest, in the trace */
    uint32_t start, end; /* of that call */
    uint32_t taken;      /* what it has been handed since */
    uint32_t polling;    /* the start of the first of the failed queries that it last made */
};

struct device_state {
    int64_t latency_ns;   /* how much longer a launch takes to act than an op's end does */
    uint32_t drained;     /* all is done that it had been given at its latest synchronisation */
    index_array unsynced; /* streams that were given more since */
};

struct builder {
    struct network *network;
    const struct model *model;
    const struct graph *graph;
    const struct trace *trace;
    struct lane *lanes, *graph_lanes; /* for each stream: outside and inside graph launches */
    index_array *launched;            /* for each stream: the ops that passed its launch queue */
    struct host *hosts;
    struct device_state *devices;
    uint32_t *events, *tokens;
    uint32_t *next_op;          /* for each op, the next on its lane */
    const struct command *open; /* the GRAPH_BEGIN whose end is yet to come, or NULL */
};

static const struct lane blank_lane = {NONE, NONE, NONE, NONE, NONE, NONE, 0, false};

static int64_t time_of(const struct builder *builder, uint32_t moment)
{
    return builder->network->moments.items[moment].time_ns;
}

static const struct gpu_profile *gpu_of(const struct builder *builder, uint32_t stream)
{
    const struct graph *graph = builder->graph;

    return &builder->model->gpus[graph->devices.items[graph->streams.items[stream].device].gpu];
}

/* Takes each device's launch latency from the ops that found it idle, which also absorbs a small
 * offset between the host's clock and the GPU's. */
static int latencies_measure(struct builder *builder)
{
    const struct trace *trace = builder->trace;
    struct {
        time_array delays;
        int64_t busy_until_ns;
    } *seen = zeroed_new(trace->devices.count, sizeof *seen);
    int rc = seen ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t device = trace->streams.items[op->stream].device;
        int64_t *busy_until_ns = &seen[trace->devices.items[device].gpu].busy_until_ns;
        int64_t start_ns = op->start_ns - builder->network->start_ns;
        const struct gpu_profile *gpu = gpu_of(builder, op->stream);

        if (op->call != NONE && op->kind == OP_KERNEL &&
            start_ns - *busy_until_ns > 2 * gpu->wide_kernel_gap_ns)
            rc =
                array_push(&seen[device].delays,
                           op->start_ns - trace->calls.items[op->call].end_ns - gpu->kernel_gap_ns);
        *busy_until_ns = MAX(*busy_until_ns, op->end_ns - builder->network->start_ns);
    }
    for (uint32_t i = 0; seen && i < trace->devices.count; i++) {
        time_array *delays = &seen[i].delays;

        times_sort(delays->items, delays->count);

        int64_t latency_ns = times_percentile(delays->items, delays->count, 0.25);

        builder->devices[i].latency_ns = latency_ns > LATENCY_LIMIT_NS ? 0 : MAX(latency_ns, 0);
        array_free(delays);
    }
    free(seen);
    return rc;
}

/* Whether CALL is a query that found its work unfinished, given the query NEXT that follows it. */
static bool poll_failed(const struct call *call, const struct call *next)
{
    return call->role == CALL_OTHER && call->name == next->name;
}

/* Makes COMMAND's call the latest of its thread, unless it is already. */
static struct host *call_enter(struct builder *builder, const struct command *command)
{
    struct network *network = builder->network;
    struct host *host = &builder->hosts[command->thread];

    if (command->call == NONE || command->call == host->call)
        return host;

    const struct call *calls = builder->trace->calls.items, *call = &calls[command->call];
    uint32_t start = network_add(network, MOMENT_CALL_START, command->call, call->start_ns);

    if (host->call == NONE || !poll_failed(&calls[host->call], call))
        host->polling = NONE;
    else if (host->polling == NONE)
        host->polling = host->start;
    network_link(network, host->end, start);
    network_link(network, host->taken, start);
    host->call = command->call;
    host->start = start;
    host->end = network_add(network, MOMENT_CALL_END, command->call, call->end_ns);
    host->taken = NONE;
    network_link(network, start, host->end);
    return host;
}

/* The lane that COMMAND puts something on. */
static struct lane *lane_enter(struct builder *builder, const struct command *command)
{
    const struct host *host = &builder->hosts[command->thread];
    struct lane *lane = &builder->lanes[command->stream];

    if (builder->open && command->stream != builder->open->stream) {
        uint32_t launch = array_index(&builder->graph->commands, builder->open);

        lane = &builder->graph_lanes[command->stream];
        if (lane->graph != launch)
            *lane = blank_lane;
        lane->graph = launch;
        return lane;
    }
    if (!(command->flags & (COMMAND_IMPLICIT | COMMAND_RELEASED))) {
        if (lane->issuer != command->thread)
            network_limit(builder->network, lane->issued, host->start, 0);
        lane->issuer = command->thread;
        lane->issued = host->start;
    }
    if (!lane->unsynced) {
        uint32_t device = builder->graph->streams.items[command->stream].device;

        lane->unsynced = true;
        builder->network->failed |= array_push(&builder->devices[device].unsynced, command->stream);
    }
    return lane;
}

/* A launch that took long behind many unfinished ops waited for one of them to make room. Events
 * and large arguments fill a queue well before it holds as many ops as it can. */
static void backlog_follow(struct builder *builder, struct lane *lane, const struct command *launch)
{
    const struct op *ops = builder->trace->ops.items;
    const struct host *host = &builder->hosts[launch->thread];
    const struct call *call = &builder->trace->calls.items[host->call];
    const struct gpu_profile *gpu = gpu_of(builder, launch->stream);
    bool blocked = lane->backlog >= gpu->launch_queue_depth / 8 &&
                   call->end_ns - call->start_ns > 2 * launch->cost_ns;
    uint32_t finished = NONE;

    for (; lane->backlog && ops[lane->oldest_op].end_ns <= call->end_ns; lane->backlog--) {
        finished = lane->oldest_op;
        lane->oldest_op = builder->next_op[finished];
    }
    if (blocked && finished != NONE)
        network_link(builder->network, op_end(finished), host->end);
}

/* A delay that fills the launch queue holds up the host, though the trace shows no such wait. */
static void depth_limit(struct builder *builder, const struct command *launch, uint32_t op)
{
    index_array *launched = &builder->launched[launch->stream];
    int64_t depth = gpu_of(builder, launch->stream)->launch_queue_depth;
    uint32_t returned = builder->hosts[launch->thread].end;

    if (launched->count >= depth && returned != NONE) {
        uint32_t freed = op_end(launched->items[launched->count - depth]);

        if (time_of(builder, freed) <= time_of(builder, returned))
            network_limit(builder->network, freed, returned, launch->cost_ns);
    }
    builder->network->failed |= array_push(launched, op);
}

/* Links OP to what its lane was given before. */
static void order_link(struct builder *builder, const struct lane *lane, uint32_t op)
{
    struct network *network = builder->network;
    const struct op *ops = builder->trace->ops.items;

    if (lane->tail == NONE || time_of(builder, lane->tail) <= ops[op].start_ns) {
        network_link(network, lane->tail, op_start(op));
        return;
    }
    /* It overlapped the previous op, or else a guessed wait cannot have been one. */
    if (lane->last_op != NONE && ops[lane->last_op].end_ns <= ops[op].start_ns)
        network_link(network, op_end(lane->last_op), op_start(op));
    else if (lane->last_op != NONE && lane->last_op < op)
        network_link_at(network, op_start(lane->last_op), op_start(op), ops[op].start_ns);
    if (time_of(builder, lane->tail) <= ops[op].end_ns)
        network_link(network, lane->tail, op_end(op));
}

/* Links OP to its call. Comes after order_link(). */
static void launch_link(struct builder *builder, const struct command *launch, uint32_t op)
{
    const struct host *host = &builder->hosts[launch->thread];
    const struct call *call = &builder->trace->calls.items[host->call];
    const struct moment *start = &builder->network->moments.items[op_start(op)];
    const struct gpu_profile *gpu = gpu_of(builder, launch->stream);
    uint32_t device = builder->graph->streams.items[launch->stream].device;
    int64_t arrival_ns = call->end_ns + builder->devices[device].latency_ns;
    bool back_to_back =
        start->binding != NONE && start->time_ns - start->ready_ns <= 2 * gpu->wide_kernel_gap_ns;

    /* A call that outlasts the op's start, or launches many, acted at some unknown point. */
    if (back_to_back && (call->end_ns > start->time_ns || builder->open))
        arrival_ns = MIN(call->end_ns, call->start_ns + gpu->launch_ns);
    /* One that waited for the stream would have come to the same, had it begun later. */
    if (call->flags & (CALL_BLOCKS | CALL_DRAINS) && start->binding != NONE &&
        start->ready_ns > call->start_ns)
        arrival_ns = call->start_ns;
    network_link_at(builder->network, host->start, op_start(op), arrival_ns);
}

static void launch_visit(struct builder *builder, const struct command *launch)
{
    uint32_t op = builder->graph->tasks.items[launch->subject].op;
    bool called = builder->trace->ops.items[op].call != NONE;
    const struct host *host = call_enter(builder, builder->open ? builder->open : launch);
    struct lane *lane = lane_enter(builder, launch);

    order_link(builder, lane, op);
    if (called && host->call != NONE) {
        launch_link(builder, launch, op);
        if (!builder->open) {
            backlog_follow(builder, lane, launch);
            depth_limit(builder, launch, op);
        }
    } else {
        /* The graph's guess at where it was launched, which the engines follow. */
        network_limit(builder->network, network_join(builder->network, host->end, host->taken),
                      op_start(op), launch->gap_ns);
    }
    if (lane->last_op != NONE)
        builder->next_op[lane->last_op] = op;
    if (!lane->backlog++)
        lane->oldest_op = op;
    lane->last_op = op;
    lane->tail = op_end(op);
}

static uint32_t device_drain(struct builder *builder, uint32_t stream)
{
    struct device_state *device = &builder->devices[builder->graph->streams.items[stream].device];

    array_each (unsynced, &device->unsynced) {
        struct lane *lane = &builder->lanes[*unsynced];

        device->drained = network_join(builder->network, device->drained, lane->tail);
        lane->unsynced = false;
    }
    device->unsynced.count = 0;
    return device->drained;
}

static void sync_visit(struct builder *builder, const struct command *sync, uint32_t awaited)
{
    const struct host *host = call_enter(builder, sync);

    if (awaited == NONE || host->end == NONE)
        return;

    int64_t arrival_ns = time_of(builder, awaited);

    /* A host that polled was waiting, though its last query began after the work had ended. */
    if (sync->flags & COMMAND_POLLED && host->polling != NONE &&
        arrival_ns > time_of(builder, host->polling))
        arrival_ns = time_of(builder, host->end);
    network_link_at(builder->network, awaited, host->end, arrival_ns);
}

static void command_visit(struct builder *builder, const struct command *command)
{
    struct network *network = builder->network;
    struct host *host = &builder->hosts[command->thread];
    struct lane *lane;

    if (!(command->flags & COMMAND_IMPLICIT))
        call_enter(builder, command);
    switch (command->kind) {
    case COMMAND_LAUNCH:
        launch_visit(builder, command);
        break;
    case COMMAND_RECORD:
        builder->events[command->subject] = lane_enter(builder, command)->tail;
        break;
    case COMMAND_STREAM_WAIT:
        lane = lane_enter(builder, command);
        lane->tail = network_join(network, lane->tail, builder->events[command->subject]);
        break;
    case COMMAND_EVENT_SYNC:
        sync_visit(builder, command, builder->events[command->subject]);
        break;
    case COMMAND_STREAM_SYNC:
        sync_visit(builder, command, builder->lanes[command->stream].tail);
        break;
    case COMMAND_DEVICE_SYNC:
        sync_visit(builder, command, device_drain(builder, command->stream));
        break;
    case COMMAND_GIVE:
        builder->tokens[command->subject] = network_join(network, host->end, host->taken);
        break;
    case COMMAND_TAKE:
        host->taken = network_join(network, host->taken, builder->tokens[command->subject]);
        break;
    case COMMAND_GRAPH_BEGIN:
        lane_enter(builder, command);
        builder->open = command;
        break;
    case COMMAND_GRAPH_END:
        builder->open = NULL;
        break;
    default:
        break;
    }
}

/* An op of a collective ends only once all have started, unless the times say otherwise, as they
 * may for the root of a broadcast. */
static int collectives_link(struct network *network, uint32_t *stragglers)
{
    const struct trace *trace = network->trace;
    uint32_t *joined = indexes_new(trace->collectives.count);

    if (!joined)
        return -1;
    array_each (op, &trace->ops) {
        uint32_t index = array_index(&trace->ops, op);

        if (op->collective == NONE)
            continue;
        if (joined[op->collective] != NONE)
            stragglers[op->collective] = index;
        joined[op->collective] = network_join(network, joined[op->collective], op_start(index));
    }
    array_each (op, &trace->ops) {
        uint32_t last = op->collective == NONE ? NONE : stragglers[op->collective];

        if (last != NONE && trace->ops.items[last].start_ns <= op->end_ns)
            network_link(network, joined[op->collective], op_end(array_index(&trace->ops, op)));
    }
    free(joined);
    return 0;
}

static int builder_run(struct builder *builder)
{
    const struct graph *graph = builder->graph;

    for (uint32_t i = 0; i < graph->streams.count; i++)
        builder->lanes[i] = builder->graph_lanes[i] = blank_lane;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        builder->hosts[i] = (struct host){NONE, NONE, NONE, NONE, NONE};
    for (uint32_t i = 0; i < graph->devices.count; i++)
        builder->devices[i].drained = NONE;
    if (latencies_measure(builder))
        return -1;
    for (uint32_t i = 0; i < graph->commands.count && !builder->network->failed; i++)
        command_visit(builder, &graph->commands.items[i]);
    return 0;
}

int network_build(struct network *network, const struct model *model, uint32_t *stragglers)
{
    struct graph *graph = baseline_new(model, &(struct error){0});

    if (!graph)
        return -1;

    struct builder builder = {
        .network = network,
        .model = model,
        .graph = graph,
        .trace = model->trace,
        .lanes = zeroed_new(graph->streams.count, sizeof *builder.lanes),
        .graph_lanes = zeroed_new(graph->streams.count, sizeof *builder.graph_lanes),
        .launched = zeroed_new(graph->streams.count, sizeof *builder.launched),
        .hosts = zeroed_new(graph->threads.count, sizeof *builder.hosts),
        .devices = zeroed_new(graph->devices.count, sizeof *builder.devices),
        .events = indexes_new(graph->event_count),
        .tokens = indexes_new(graph->token_count),
        .next_op = indexes_new(model->trace->ops.count),
    };
    int rc = -1;

    if (builder.lanes && builder.graph_lanes && builder.launched && builder.hosts &&
        builder.devices && builder.events && builder.tokens && builder.next_op &&
        !builder_run(&builder))
        rc = collectives_link(network, stragglers);
    for (uint32_t i = 0; builder.devices && i < graph->devices.count; i++)
        array_free(&builder.devices[i].unsynced);
    for (uint32_t i = 0; builder.launched && i < graph->streams.count; i++)
        array_free(&builder.launched[i]);
    free(builder.launched);
    free(builder.lanes);
    free(builder.graph_lanes);
    free(builder.hosts);
    free(builder.devices);
    free(builder.events);
    free(builder.tokens);
    free(builder.next_op);
    graph_free(graph);
    return network->failed ? -1 : rc;
}
