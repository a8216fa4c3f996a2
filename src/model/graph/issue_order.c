#include "model/graph/issue_order.h"

#include "model/graph/dependencies.h"

static void other_threads_follow(struct issue_order *order, const struct graph *graph)
{
    const struct command *commands = graph->commands.items;
    struct dep_graph deps = dep_graph_build(graph);

    _Static_assert(sizeof *order->after == 2 * sizeof(uint32_t), "made as pairs of indexes");
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        dep_each (edge, &deps, i) {
            if (!dep_orders_threads(graph, edge, i))
                continue;
            if (!order->after)
                order->after = (void *)indexes_new(2 * (size_t)graph->commands.count);
            if (edge->kind == DEP_STREAM || edge->kind == DEP_GRAPH ||
                commands[i].kind == COMMAND_STREAM_SYNC)
                order->after[i].stream = edge->from;
            else
                order->after[i].operand = edge->from;
        }
    }
    dep_graph_free(&deps);
}

void issue_order_build(struct issue_order *order, const struct graph *graph)
{
    uint32_t active_threads = 0;

    *order = (struct issue_order){.first = indexes_new(graph->threads.count),
                                  .next = zeroed_new(graph->commands.count, sizeof *order->next)};
    for (uint32_t i = graph->commands.count; i--;) {
        uint32_t *first = &order->first[graph->commands.items[i].thread];

        active_threads += *first == NONE;
        order->next[i] = *first;
        *first = i;
    }
    if (active_threads > 1)
        other_threads_follow(order, graph);
}

void issue_order_free(struct issue_order *order)
{
    free(order->first);
    free(order->next);
    free(order->after);
    *order = (struct issue_order){0};
}
