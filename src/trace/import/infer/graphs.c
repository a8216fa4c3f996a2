/* The driver runs each chain of a graph's nodes on a stream of its own, so the order on a stream is
 * taken for edges. A node that starts a chain, or that left its stream idle, waited for the node
 * that ended last before it, and for the other chains that had come to rest by then. */
#include "trace/import/infer/graphs.h"

#include "base/number.h"

enum {
    /* A node follows its chain's previous one within this, unless something else holds it. */
    CHAIN_GAP_NS = 3000,
    /* How many chains are searched for a node's sources, and how far back in each. */
    CHAIN_LIMIT = 512,
    DEPTH_LIMIT = 8,
};

/* A launch's ops are ops[first] onwards, by stream and start. A node is a place among them. */
struct graph_instance {
    uint64_t signature;
    uint32_t first, count;
};

struct stream_chain {
    uint32_t first, end; /* the nodes that have been visited */
};

struct inferred_node {
    uint32_t chain;
    uint32_t rank; /* in order of start */
    bool awaited;
};

struct graph_inference {
    struct trace *trace;
    index_array ops;
    ARRAY(struct graph_instance) instances;
    bool *ordinary; /* for each stream: it has launches that are not graphs */

    /* Of the graph in hand. */
    const struct graph_instance *alike;
    uint32_t alike_count;
    ARRAY(struct inferred_node) nodes;
    ARRAY(struct stream_chain) chains;
    index_array by_start;
};

static struct op *node_op(const struct graph_inference *graph, uint32_t instance, uint32_t node)
{
    return &graph->trace->ops.items[graph->ops.items[graph->alike[instance].first + node]];
}

static bool always_precedes(const struct graph_inference *graph, uint32_t src, uint32_t dst)
{
    for (uint32_t i = 0; i < graph->alike_count; i++)
        if (node_op(graph, i, src)->end_ns > node_op(graph, i, dst)->start_ns)
            return false;
    return true;
}

static void edge_add(struct graph_inference *graph, uint32_t src, uint32_t dst)
{
    graph->nodes.items[src].awaited = true;
    for (uint32_t i = 0; i < graph->alike_count; i++) {
        const uint32_t *ops = graph->ops.items + graph->alike[i].first;

        array_push(&graph->trace->edges, (struct edge){ops[src], ops[dst], EDGE_INFERRED});
    }
}

/* The last visited node of CHAIN that ends before DST starts, or NONE. */
static uint32_t source_find(const struct graph_inference *graph, const struct stream_chain *chain,
                            uint32_t dst)
{
    for (uint32_t node = chain->end; node-- > chain->first && chain->end - node <= DEPTH_LIMIT;)
        if (always_precedes(graph, node, dst))
            return node;
    return NONE;
}

/* Whether the stream of NODE ran nothing more before DST started. */
static bool is_idle_until(const struct graph_inference *graph, uint32_t node, uint32_t dst)
{
    const struct inferred_node *nodes = graph->nodes.items;

    return node + 1 == graph->nodes.count || nodes[node + 1].chain != nodes[node].chain ||
           nodes[node + 1].rank > nodes[dst].rank;
}

static void node_visit(struct graph_inference *graph, uint32_t dst)
{
    struct stream_chain *own = &graph->chains.items[graph->nodes.items[dst].chain];
    uint32_t previous = source_find(graph, own, dst), cause = NONE;
    uint32_t searched = MIN(graph->chains.count, CHAIN_LIMIT), sources[CHAIN_LIMIT];
    int64_t free_ns = previous == NONE ? INT64_MIN : node_op(graph, 0, previous)->end_ns;
    bool overlaps = own->end > own->first && previous != dst - 1;
    bool held = previous == NONE || node_op(graph, 0, dst)->start_ns > free_ns + CHAIN_GAP_NS;

    own->end++;
    if (previous != NONE)
        edge_add(graph, previous, dst);
    if (overlaps || !held)
        return;
    for (uint32_t i = 0; i < searched; i++) {
        const struct stream_chain *chain = &graph->chains.items[i];

        sources[i] = chain == own ? NONE : source_find(graph, chain, dst);
        if (sources[i] != NONE && node_op(graph, 0, sources[i])->end_ns > free_ns) {
            cause = sources[i];
            free_ns = node_op(graph, 0, cause)->end_ns;
        }
    }
    for (uint32_t i = 0; i < searched; i++) {
        uint32_t src = sources[i];
        bool joins =
            src != NONE && !graph->nodes.items[src].awaited && is_idle_until(graph, src, dst);

        if (src != NONE && (src == cause || joins))
            edge_add(graph, src, dst);
    }
}

static int start_compare(const void *left, const void *right, void *graph)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = COMPARE(node_op(graph, 0, a)->start_ns, node_op(graph, 0, b)->start_ns);

    return order ? order : COMPARE(a, b);
}

static void nodes_arrange(struct graph_inference *graph)
{
    uint32_t count = graph->alike->count;

    graph->nodes.count = graph->chains.count = graph->by_start.count = 0;
    for (uint32_t node = 0; node < count; node++) {
        bool starts =
            !node || node_op(graph, 0, node)->stream != node_op(graph, 0, node - 1)->stream;

        if (starts)
            array_push(&graph->chains, (struct stream_chain){node, node});
        array_push(&graph->nodes, (struct inferred_node){.chain = graph->chains.count - 1});
        array_push(&graph->by_start, node);
    }
    qsort_r(graph->by_start.items, count, sizeof(uint32_t), start_compare, graph);
    for (uint32_t rank = 0; rank < count; rank++)
        graph->nodes.items[graph->by_start.items[rank]].rank = rank;
}

/* A graph's own streams serve nothing else, so the launch was on one that does, if there is one. */
static uint32_t launch_stream_find(const struct graph_inference *graph)
{
    array_each (node, &graph->by_start)
        if (graph->ordinary[node_op(graph, 0, *node)->stream])
            return node_op(graph, 0, *node)->stream;
    return node_op(graph, 0, graph->by_start.items[0])->stream;
}

static void graph_infer(struct graph_inference *graph)
{
    nodes_arrange(graph);

    uint32_t stream = launch_stream_find(graph);

    for (uint32_t i = 0; i < graph->alike_count; i++) {
        struct call *launch = &graph->trace->calls.items[node_op(graph, i, 0)->call];

        if (launch->stream == NONE)
            launch->stream = stream;
        for (uint32_t node = 0; node < graph->nodes.count; node++)
            node_op(graph, i, node)->node = graph->nodes.items[node].rank;
    }
    array_each (node, &graph->by_start)
        node_visit(graph, *node);
}

static int op_compare(const void *left, const void *right, void *ops)
{
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct op *a = (const struct op *)ops + i, *b = (const struct op *)ops + j;

    if (a->call != b->call)
        return COMPARE(a->call, b->call);
    if (a->stream != b->stream)
        return COMPARE(a->stream, b->stream);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(i, j);
}

static int instance_compare(const void *left, const void *right)
{
    const struct graph_instance *a = left, *b = right;

    if (a->signature != b->signature)
        return COMPARE(a->signature, b->signature);
    return a->count != b->count ? COMPARE(a->count, b->count) : COMPARE(a->first, b->first);
}

/* Lists the launches, with those of one graph together. */
static void instances_find(struct graph_inference *graph)
{
    struct trace *trace = graph->trace;
    uint32_t call = NONE;

    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;
        if (trace->calls.items[op->call].role != CALL_GRAPH_LAUNCH)
            graph->ordinary[op->stream] = true;
        else if (op->kind != OP_GRAPH && op->node == NONE)
            array_push(&graph->ops, array_index(&trace->ops, op));
    }
    if (graph->ops.count)
        qsort_r(graph->ops.items, graph->ops.count, sizeof(uint32_t), op_compare, trace->ops.items);
    for (uint32_t i = 0; i < graph->ops.count; i++) {
        const struct op *op = &trace->ops.items[graph->ops.items[i]];

        if (!i || op->call != call)
            array_push(&graph->instances, (struct graph_instance){.first = i});
        call = op->call;

        struct graph_instance *instance = &graph->instances.items[graph->instances.count - 1];

        instance->signature =
            hash_mix(instance->signature + ((uint64_t)op->stream << 32 | op->name));
        instance->count++;
    }
    array_sort(&graph->instances, instance_compare);
}

void graphs_infer(struct trace *trace, struct anomaly_counts *anomalies)
{
    struct graph_inference graph = {.trace = trace,
                                    .ordinary = zeroed_new(trace->streams.count, sizeof(bool))};

    instances_find(&graph);
    for (uint32_t i = 0; i < graph.instances.count; i += graph.alike_count) {
        const struct graph_instance *alike = graph.alike = &graph.instances.items[i];

        for (graph.alike_count = 1; i + graph.alike_count < graph.instances.count &&
                                    alike[graph.alike_count].signature == alike->signature &&
                                    alike[graph.alike_count].count == alike->count;)
            graph.alike_count++;
        if (alike->count > 1)
            anomalies->counts[ANOMALY_INFERRED_GRAPH] += graph.alike_count;
        graph_infer(&graph);
    }
    free(graph.ordinary);
    array_free(&graph.ops);
    array_free(&graph.instances);
    array_free(&graph.nodes);
    array_free(&graph.chains);
    array_free(&graph.by_start);
}
