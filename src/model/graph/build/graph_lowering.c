/* Covers the nodes with chains, each of which becomes a stream. A node joins a chain only if it
 * depends on that chain's last node anyway, so chains add no order of their own; else it opens one.
 *
 * Ancestry is kept as a vector clock: for each chain, one more than the position of the latest node
 * there that must have ended. The clocks also show which edges need no wait. */
#include "model/graph/build/graph_lowering.h"

#include <string.h>

#include "base/number.h"

/* Branches beyond these queue up behind others, as they would on any GPU. */
enum {
    CHAIN_LIMIT = 256
};

struct lowered_node {
    uint32_t op, chain;
    uint32_t event;        /* recorded after it, or NONE */
    uint32_t clock, width; /* a slice of `clocks` */
    uint32_t waits_end;    /* in `waits`, where those of the node before end too */
};

struct node_chain {
    uint32_t stream;
    uint32_t tail; /* node, or NONE */
};

struct graph_lowering {
    struct graph *graph;
    uint32_t *positions; /* for each op, among the nodes of its launch */
    bool *taken;         /* for each recorded stream: calls or chains use it */
    struct map streams;  /* (launch stream, device and chain) to the chain's stream */
    uint32_t *latest;    /* for each recorded stream, its last node so far */

    /* Of the launch in hand. */
    ARRAY(struct lowered_node) nodes;
    ARRAY(struct node_chain) chains;
    index_array clocks, waits, sources;
    uint32_t fork; /* the event at its start, or NONE */
};

struct graph_lowering *graph_lowering_new(struct graph *graph)
{
    const struct trace *trace = graph->trace;
    struct graph_lowering *lowering = zeroed_new(1, sizeof *lowering);

    lowering->graph = graph;
    lowering->positions = zeroed_new(trace->ops.count, sizeof(uint32_t));
    lowering->taken = zeroed_new(trace->streams.count, sizeof(bool));
    lowering->latest = indexes_new(trace->streams.count);
    array_each (call, &trace->calls)
        if (call->stream != NONE)
            lowering->taken[call->stream] = true;
    array_each (op, &trace->ops)
        if (op->call == NONE)
            lowering->taken[op->stream] = true;
    return lowering;
}

void graph_lowering_free(struct graph_lowering *lowering)
{
    if (!lowering)
        return;
    free(lowering->positions);
    free(lowering->taken);
    free(lowering->latest);
    map_free(&lowering->streams);
    array_free(&lowering->nodes);
    array_free(&lowering->chains);
    array_free(&lowering->clocks);
    array_free(&lowering->waits);
    array_free(&lowering->sources);
    free(lowering);
}

/* The index of the first edge into OP, or of where that would be. */
static uint32_t edges_into(const struct trace *trace, uint32_t op)
{
    return LEADING(trace->edges.count, trace->edges.items[at].dst < op);
}

static bool edge_is_inside(const struct trace *trace, const struct edge *edge)
{
    return edge->kind != EDGE_DATA &&
           trace->ops.items[edge->src].call == trace->ops.items[edge->dst].call;
}

/* Whether the launch has the graph's own edges. Guesses leave the order on each stream unsaid. */
static bool edges_are_complete(const struct trace *trace, const uint32_t *ops, uint32_t count)
{
    const struct edge *edges = trace->edges.items;
    bool any = false;

    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = edges_into(trace, ops[i]);
             j < trace->edges.count && edges[j].dst == ops[i]; j++) {
            if (edge_is_inside(trace, &edges[j]) && edges[j].kind != EDGE_GRAPH)
                return false;
            any |= edge_is_inside(trace, &edges[j]);
        }
    }
    return any;
}

/* Lists the nodes that OP waits for, roughly the latest last. */
static void sources_list(struct graph_lowering *lowering, uint32_t op, bool complete)
{
    const struct trace *trace = lowering->graph->trace;
    const struct edge *edges = trace->edges.items;
    uint32_t previous = lowering->latest[trace->ops.items[op].stream];

    lowering->sources.count = 0;
    if (!complete && previous != NONE)
        array_push(&lowering->sources, previous);
    for (uint32_t i = edges_into(trace, op); i < trace->edges.count && edges[i].dst == op; i++)
        if (edge_is_inside(trace, &edges[i]))
            array_push(&lowering->sources, lowering->positions[edges[i].src]);
}

static void clock_merge(uint32_t *clock, const struct graph_lowering *lowering, uint32_t position)
{
    if (position == NONE)
        return;

    const struct lowered_node *node = &lowering->nodes.items[position];
    const uint32_t *other = &lowering->clocks.items[node->clock];

    for (uint32_t i = 0; i < node->width; i++)
        clock[i] = MAX(clock[i], other[i]);
}

/* A chain keeps its stream from launch to launch: the recorded one, if nothing else uses that. */
static void chain_open(struct graph_lowering *lowering, uint32_t recorded)
{
    struct graph *graph = lowering->graph;
    uint32_t launch_stream = lowering->chains.items[0].stream;
    uint64_t key = (uint64_t)graph->streams.items[recorded].device << 32 | lowering->chains.count;
    uint32_t stream = map_get(&lowering->streams, launch_stream, key);

    if (stream == NONE) {
        stream = lowering->taken[recorded] ? graph_add_stream(graph, recorded) : recorded;
        lowering->taken[recorded] = true;
        map_put(&lowering->streams, launch_stream, key, stream);
    }
    array_push(&lowering->chains, (struct node_chain){stream, NONE});
}

/* Prefers the chain that has OP's recorded stream, then the one used last. */
static uint32_t chain_choose(struct graph_lowering *lowering, const struct op *op,
                             const uint32_t *clock)
{
    const struct graph *graph = lowering->graph;
    uint32_t best = NONE, oldest = NONE;
    int64_t best_score = -1;

    for (uint32_t i = 0; i < lowering->chains.count; i++) {
        const struct node_chain *chain = &lowering->chains.items[i];
        uint32_t reach = chain->tail + 1; /* 0 for none */
        uint32_t recorded =
            reach ? graph->trace->ops.items[lowering->nodes.items[chain->tail].op].stream : NONE;
        int64_t score = recorded == op->stream || chain->stream == op->stream ? NONE : reach;

        if (graph->streams.items[chain->stream].device != graph->streams.items[op->stream].device)
            continue;
        if (oldest == NONE || chain->tail < lowering->chains.items[oldest].tail)
            oldest = i;
        if (clock[i] == reach && score > best_score) {
            best = i;
            best_score = score;
        }
    }
    if (best != NONE)
        return best;
    if (lowering->chains.count == CHAIN_LIMIT)
        return oldest == NONE ? 0 : oldest;
    chain_open(lowering, op->stream);
    return lowering->chains.count - 1;
}

/* Makes a chain that knows CLOCK wait for the node at POSITION, unless that is implied. */
static void node_await(struct graph_lowering *lowering, uint32_t *clock, uint32_t position)
{
    struct lowered_node *node = &lowering->nodes.items[position];

    if (clock[node->chain] > position)
        return;
    if (node->event == NONE)
        node->event = lowering->graph->event_count++;
    clock_merge(clock, lowering, position);
    array_push(&lowering->waits, node->event);
}

/* OP waits for the nodes in `sources`. */
static void node_place(struct graph_lowering *lowering, uint32_t op)
{
    const struct op *recorded = &lowering->graph->trace->ops.items[op];
    uint32_t position = lowering->nodes.count;
    size_t clock_bytes = (lowering->chains.count + 1) * sizeof(uint32_t);

    array_reserve(&lowering->clocks, lowering->chains.count + 1);

    uint32_t *clock = memset(&lowering->clocks.items[lowering->clocks.count], 0, clock_bytes);

    array_each (source, &lowering->sources)
        clock_merge(clock, lowering, *source);

    uint32_t chosen = chain_choose(lowering, recorded, clock);
    struct node_chain *chain = &lowering->chains.items[chosen];

    memset(clock, 0, clock_bytes);
    clock_merge(clock, lowering, chain->tail);
    for (uint32_t i = lowering->sources.count; i--;)
        node_await(lowering, clock, lowering->sources.items[i]);
    if (chosen && chain->tail == NONE && !lowering->sources.count) {
        if (lowering->fork == NONE)
            lowering->fork = lowering->graph->event_count++;
        array_push(&lowering->waits, lowering->fork);
    }

    struct lowered_node node = {
        op, chosen, NONE, lowering->clocks.count, lowering->chains.count, lowering->waits.count};

    clock[chosen] = position + 1;
    lowering->clocks.count += node.width;
    chain->tail = lowering->positions[op] = lowering->latest[recorded->stream] = position;
    array_push(&lowering->nodes, node);
}

static void chains_join(struct graph_lowering *lowering)
{
    uint32_t clock[CHAIN_LIMIT] = {0};

    clock_merge(clock, lowering, lowering->chains.items[0].tail);
    for (uint32_t i = lowering->nodes.count; i--;)
        if (lowering->chains.items[lowering->nodes.items[i].chain].tail == i)
            node_await(lowering, clock, i);
}

static void commands_append(struct graph_lowering *lowering, const struct command *begin)
{
    command_array *commands = &lowering->graph->commands;
    const uint32_t *waits = lowering->waits.items;
    uint32_t wait = 0;

    array_reserve(commands, 2 * (size_t)lowering->nodes.count + lowering->waits.count + 2);

    struct command *out = commands->items + commands->count;

    if (lowering->fork != NONE)
        *out++ = command_implicit(begin, COMMAND_RECORD, begin->stream, lowering->fork);
    array_each (node, &lowering->nodes) {
        uint32_t stream = lowering->chains.items[node->chain].stream;

        for (; wait < node->waits_end; wait++)
            *out++ = command_implicit(begin, COMMAND_STREAM_WAIT, stream, waits[wait]);
        *out++ = command_implicit(begin, COMMAND_LAUNCH, stream, node->op);
        if (node->event != NONE)
            *out++ = command_implicit(begin, COMMAND_RECORD, stream, node->event);
    }
    for (; wait < lowering->waits.count; wait++)
        *out++ = command_implicit(begin, COMMAND_STREAM_WAIT, begin->stream, waits[wait]);
    *out++ = command_implicit(begin, COMMAND_GRAPH_END, begin->stream, NONE);
    commands->count = out - commands->items;
}

static void launch_open(struct graph_lowering *lowering, const struct command *begin)
{
    lowering->nodes.count = lowering->chains.count = 0;
    lowering->clocks.count = lowering->waits.count = 0;
    lowering->fork = NONE;
    array_push(&lowering->chains, (struct node_chain){begin->stream, NONE});
}

static void launch_close(struct graph_lowering *lowering, const struct command *begin)
{
    array_each (node, &lowering->nodes)
        lowering->latest[lowering->graph->trace->ops.items[node->op].stream] = NONE;
    chains_join(lowering);
    commands_append(lowering, begin);
}

void graph_lowering_run(struct graph_lowering *lowering, const struct command *begin,
                        const uint32_t *ops, uint32_t count)
{
    bool complete = edges_are_complete(lowering->graph->trace, ops, count);

    launch_open(lowering, begin);
    for (uint32_t i = 0; i < count; i++) {
        sources_list(lowering, ops[i], complete);
        node_place(lowering, ops[i]);
    }
    launch_close(lowering, begin);
}

void graph_lowering_run_with(struct graph_lowering *lowering, const struct command *begin,
                             const uint32_t *ops, uint32_t count, const struct edge *edges,
                             uint32_t edge_count)
{
    launch_open(lowering, begin);
    for (uint32_t i = 0, edge = 0; i < count; i++) {
        lowering->taken[lowering->graph->trace->ops.items[ops[i]].stream] = true;
        for (lowering->sources.count = 0; edge < edge_count && edges[edge].dst == ops[i]; edge++)
            array_push(&lowering->sources, lowering->positions[edges[edge].src]);
        node_place(lowering, ops[i]);
    }
    launch_close(lowering, begin);
}
