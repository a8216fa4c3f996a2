#include "record/convert/topologies.h"

#include "base/number.h"

/* Clones of clones come from cudaGraphClone(). */
enum {
    CLONE_DEPTH_LIMIT = 32
};

static void graph_add(struct topologies *topologies, const struct spool_graph *graph)
{
    struct graph_topology topology = {.time_ns = graph->time_ns,
                                      .earlier = map_get(&topologies->by_handle, graph->handle, 0),
                                      .first_node = topologies->nodes.count};

    array_push(&topologies->graphs, topology);
    map_put(&topologies->by_handle, graph->handle, 0, topologies->graphs.count - 1);
}

static void node_add(struct topologies *topologies, const struct spool_node *node)
{
    uint32_t topology = topologies->graphs.count - 1;
    struct topology_node added = {.first_dependency = NONE, .orders_outside = node->orders_outside};

    array_push(&topologies->nodes, added);
    topologies->graphs.items[topology].node_count++;
    map_put(&topologies->node_index, topology, node->id, topologies->nodes.count - 1);
}

static void dependency_add(struct topologies *topologies, const struct spool_dependency *dependency)
{
    uint32_t topology = topologies->graphs.count - 1;
    uint32_t from = map_get(&topologies->node_index, topology, dependency->from);
    uint32_t to = map_get(&topologies->node_index, topology, dependency->to);

    if (from == NONE || to == NONE)
        return;

    uint32_t *first = &topologies->nodes.items[to].first_dependency;
    struct topology_dependency added = {from, *first, dependency->programmatic};

    array_push(&topologies->dependencies, added);
    *first = topologies->dependencies.count - 1;
}

void topologies_add(struct topologies *topologies, const struct spool_record *record)
{
    const void *fields = record;

    if (record->type == SPOOL_GRAPH) {
        graph_add(topologies, fields);
    } else if (record->type == SPOOL_CLONE) {
        const struct spool_clone *clone = fields;

        array_push(&topologies->originals, clone->original);
        map_put(&topologies->clone_index, clone->id, 0, topologies->originals.count - 1);
    } else if (topologies->graphs.count && record->type == SPOOL_NODE) {
        node_add(topologies, fields);
    } else if (topologies->graphs.count) {
        dependency_add(topologies, fields);
    }
}

/* A node whose dependencies are being put in order, and the next of them. */
struct search_frame {
    uint32_t node, dependency;
};

/* A depth-first search, with a stack of its own, as a chain may be very long. */
static void topology_order(struct topologies *topologies, struct graph_topology *topology)
{
    struct topology_node *nodes = topologies->nodes.items;
    struct search_frame *stack = zeroed_new(topology->node_count, sizeof *stack);
    uint32_t depth = 0, root = topology->first_node, end = root + topology->node_count;

    array_reserve(&topology->order, topology->node_count);
    while (depth || root < end) {
        struct search_frame *top = depth ? &stack[depth - 1] : NULL;

        if (top && top->dependency == NONE) {
            topology->order.items[topology->order.count++] = stack[--depth].node;
            continue;
        }

        uint32_t next = top ? topologies->dependencies.items[top->dependency].from : root++;

        if (top)
            top->dependency = topologies->dependencies.items[top->dependency].next;
        if (!nodes[next].ordered)
            stack[depth++] = (struct search_frame){next, nodes[next].first_dependency};
        nodes[next].ordered = true;
    }
    free(stack);
}

uint32_t topologies_look_up(const struct topologies *topologies, const struct map *map,
                            uint64_t key, uint64_t id)
{
    for (int depth = 0; depth < CLONE_DEPTH_LIMIT; depth++) {
        uint32_t node = map_get(map, key, id);
        uint32_t original = map_get(&topologies->clone_index, id, 0);

        if (node != NONE || original == NONE)
            return node;
        id = topologies->originals.items[original];
    }
    return NONE;
}

uint64_t topologies_original(const struct topologies *topologies, uint64_t id)
{
    for (int depth = 0; depth < CLONE_DEPTH_LIMIT; depth++) {
        uint32_t original = map_get(&topologies->clone_index, id, 0);

        if (original == NONE)
            break;
        id = topologies->originals.items[original];
    }
    return id;
}

/* Gives each op a node of its own. False if one has none, as inside a child graph. */
static bool ops_place(struct topologies *topologies, uint32_t index, const struct graph_op *ops,
                      uint32_t count)
{
    const struct graph_topology *topology = &topologies->graphs.items[index];

    for (uint32_t i = 0; i < topology->node_count; i++) {
        struct topology_node *node = &topologies->nodes.items[topology->first_node + i];

        node->op = NONE;
        node->source_count = 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = topologies_look_up(topologies, &topologies->node_index, index, ops[i].node);

        if (node == NONE || topologies->nodes.items[node].op != NONE)
            return false;
        topologies->nodes.items[node].op = ops[i].op;
    }
    return true;
}

static void op_make_programmatic(struct trace *trace, struct op *op)
{
    struct shape shape = trace->shapes.items[op->shape];

    shape.flags |= SHAPE_PROGRAMMATIC;
    op->shape = trace_add_shape(trace, &shape);
}

/* Appends OP to the sources from FIRST on, unless it is among them. */
static void source_add(index_array *sources, uint32_t first, uint32_t op)
{
    for (uint32_t i = first; i < sources->count; i++)
        if (sources->items[i] == op)
            return;
    array_push(sources, op);
}

/* A node that ran no op passes on what it waited for. */
static void node_link(const struct topologies *topologies, struct topology_node *node,
                      struct trace *trace, index_array *sources)
{
    node->first_source = sources->count;
    for (uint32_t at = node->first_dependency; at != NONE;) {
        const struct topology_dependency *dependency = &topologies->dependencies.items[at];
        const struct topology_node *from = &topologies->nodes.items[dependency->from];

        for (uint32_t i = 0; i < from->source_count; i++) {
            uint32_t op = sources->items[from->first_source + i];

            if (node->op == NONE)
                source_add(sources, node->first_source, op);
            else
                array_push(&trace->edges, (struct edge){op, node->op, EDGE_GRAPH});
        }
        if (node->op != NONE && dependency->programmatic)
            op_make_programmatic(trace, &trace->ops.items[node->op]);
        at = dependency->next;
    }
    if (node->op != NONE)
        array_push(sources, node->op);
    node->source_count = sources->count - node->first_source;
}

static void launch_link(struct topologies *topologies, struct graph_topology *topology,
                        struct trace *trace)
{
    index_array sources = {0};
    uint32_t number = 0;
    int64_t unmodelled = 0;

    if (!topology->order.count)
        topology_order(topologies, topology);
    for (uint32_t i = 0; i < topology->order.count; i++) {
        struct topology_node *node = &topologies->nodes.items[topology->order.items[i]];

        if (node->op != NONE)
            trace->ops.items[node->op].node = number++;
        unmodelled += node->orders_outside;
        node_link(topologies, node, trace, &sources);
    }
    array_free(&sources);
    trace_add_anomaly(trace, "unmodelled_node", unmodelled,
                      "graph nodes that run host code, branch, or order work outside "
                      "their graph; what they order there is not in the trace");
}

static int call_compare(const void *left, const void *right)
{
    const struct graph_op *a = left, *b = right;

    return a->call != b->call ? COMPARE(a->call, b->call) : COMPARE(a->op, b->op);
}

static void launch_apply(struct topologies *topologies, struct trace *trace,
                         const struct graph_launch *launch, const struct graph_op *ops,
                         uint32_t count)
{
    uint32_t index = map_get(&topologies->by_handle, launch->handle, 0);

    while (index != NONE &&
           topologies->graphs.items[index].time_ns > trace->calls.items[launch->call].start_ns)
        index = topologies->graphs.items[index].earlier;
    if (index != NONE && ops_place(topologies, index, ops, count))
        launch_link(topologies, &topologies->graphs.items[index], trace);
}

void topologies_apply(struct topologies *topologies, struct trace *trace,
                      const graph_launch_array *launches, graph_op_array *ops)
{
    uint32_t end = 0;

    array_sort(ops, call_compare);
    array_each (launch, launches) {
        uint32_t first = end;

        while (end < ops->count && ops->items[end].call == launch->call)
            end++;
        if (end > first)
            launch_apply(topologies, trace, launch, ops->items + first, end - first);
    }
}

void topologies_free(struct topologies *topologies)
{
    array_each (topology, &topologies->graphs)
        array_free(&topology->order);
    array_free(&topologies->graphs);
    array_free(&topologies->nodes);
    array_free(&topologies->dependencies);
    array_free(&topologies->originals);
    map_free(&topologies->by_handle);
    map_free(&topologies->node_index);
    map_free(&topologies->clone_index);
}
