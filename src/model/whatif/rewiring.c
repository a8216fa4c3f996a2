#include "model/whatif/rewiring.h"

#include "model/graph/build/graph_lowering.h"
#include "model/graph/captured_match.h"
#include "trace/pace.h"

struct launch_rewriter {
    const struct rewiring *rewiring;
    struct graph *graph;
    struct graph_lowering *lowering;
    uint32_t *captured_ops; /* for each op */
    index_array ops;        /* of the launch in hand */
    ARRAY(struct edge) edges;
};

/* Lists the ops of the launch that starts at BEGIN, and returns its end. */
static const struct command *ops_list(struct launch_rewriter *rewriter, const struct command *begin)
{
    rewriter->ops.count = 0;
    for (; begin->kind != COMMAND_GRAPH_END; begin++)
        if (begin->kind == COMMAND_LAUNCH)
            array_push(&rewriter->ops, command_op(rewriter->graph, begin));
    return begin;
}

/* The first captured op of the rewired launch that the one in hand repeats, or NONE. */
static uint32_t model_find(const struct launch_rewriter *rewriter)
{
    const index_array *ops = &rewriter->ops;
    uint32_t first = ops->count ? rewriter->captured_ops[*ops->items] : NONE;

    if (first == NONE || rewriter->rewiring->launch_sizes[first] != ops->count)
        return NONE;
    for (uint32_t i = 0; i < ops->count; i++)
        if (rewriter->captured_ops[ops->items[i]] != first + i)
            return NONE;
    return first;
}

static void launch_rewire(struct launch_rewriter *rewriter, const struct command *begin,
                          uint32_t first)
{
    const struct rewired_edge *edges = rewriter->rewiring->edges.items;
    const uint32_t count = rewriter->rewiring->edges.count, *ops = rewriter->ops.items;

    rewriter->edges.count = 0;
    array_each (op, &rewriter->ops)
        graph_recorded_task(rewriter->graph, *op)->flags &= ~TASK_OVERLAPPED;
    for (uint32_t i = LEADING(count, edges[at].to < first);
         i < count && edges[i].to < first + rewriter->ops.count; i++) {
        struct edge edge = {ops[edges[i].from - first], ops[edges[i].to - first], EDGE_GRAPH};

        array_push(&rewriter->edges, edge);
        if (edges[i].programmatic)
            graph_recorded_task(rewriter->graph, edge.dst)->flags |= TASK_OVERLAPPED;
    }
    array_push(&rewriter->graph->commands, *begin);
    graph_lowering_run_with(rewriter->lowering, begin, ops, rewriter->ops.count,
                            rewriter->edges.items, rewriter->edges.count);
}

void rewiring_apply(const struct rewiring *rewiring, struct graph *graph)
{
    struct launch_rewriter rewriter = {.rewiring = rewiring,
                                       .graph = graph,
                                       .lowering = graph_lowering_new(graph),
                                       .captured_ops = captured_ops_match(graph->trace)};
    command_array old = graph->commands;

    graph->commands = (command_array){0};
    for (uint32_t i = 0; i < old.count; i++) {
        const struct command *command = &old.items[i];
        const struct command *end =
            command->kind == COMMAND_GRAPH_BEGIN ? ops_list(&rewriter, command) : NULL;
        uint32_t first = end ? model_find(&rewriter) : NONE;

        if (end && rewiring->keeps_cupti)
            old.items[i].gap_ns += (int64_t)rewriter.ops.count * CUPTI_NODE_NS;
        if (first == NONE) {
            array_push(&graph->commands, *command);
            continue;
        }
        launch_rewire(&rewriter, command, first);
        i = array_index(&old, end);
    }
    array_append(&graph->relocations, &rewiring->relocations);
    graph->rewired = true;
    graph->relocated_bytes = rewiring->relocated_bytes;
    array_free(&old);
    array_free(&rewriter.ops);
    array_free(&rewriter.edges);
    free(rewriter.captured_ops);
    graph_lowering_free(rewriter.lowering);
}

void rewiring_free(struct rewiring *rewiring)
{
    free(rewiring->launch_sizes);
    array_free(&rewiring->edges);
    array_free(&rewiring->relocations);
    *rewiring = (struct rewiring){0};
}
