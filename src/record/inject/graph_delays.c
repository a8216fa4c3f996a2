/* A graph has no streams, so it is divided into branches that take their place: chains of nodes,
 * each of which depends on the one before. Two nodes that may run at once are then on different
 * branches, and holding each branch in turn lets either overtake the other. */
#include "record/inject/graph_delays.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/number.h"
#include "kernels/driver.h"
#include "record/inject/capture/code.h"
#include "record/inject/delays.h"
#include "record/inject/graphs.h"
#include "record/inject/writer.h"
#include "trace/demangle.h"

struct branch_node {
    ARRAY(CUgraphNode) dependencies;
    uint32_t followed; /* how many of those the sort has gone into */
    bool seen;
    uint32_t branch, position;          /* from 0, and from 1 */
    uint32_t clock[GRAPH_BRANCH_LIMIT]; /* the nodes of each branch that end no later than it */
};

struct branched_graph {
    struct graph_structure structure;
    struct branch_node *nodes; /* as in `structure` */
    struct map indexes;        /* of their handles */
    index_array order;         /* topological, and otherwise as they were made */
    uint32_t lengths[GRAPH_BRANCH_LIMIT];
};

struct added_edge {
    CUgraphNode from, to;
};

static _Thread_local struct {
    CUgraph graph;
    ARRAY(CUgraphNode) nodes;
    ARRAY(struct added_edge) edges; /* between the program's own nodes */
} added;

static uint32_t index_of(const struct branched_graph *graph, CUgraphNode handle)
{
    return map_get(&graph->indexes, (uintptr_t)handle, 0);
}

/* Depth first along the dependencies. */
static int nodes_sort(struct branched_graph *graph)
{
    size_t count = graph->structure.node_count;
    uint32_t *path = indexes_try_new(count);
    int rc = path ? array_try_reserve(&graph->order, count) : -1;

    for (uint32_t root = 0, depth = 0; !rc && root < count; root++) {
        if (!graph->nodes[root].seen)
            path[depth++] = root;
        while (depth) {
            struct branch_node *node = &graph->nodes[path[depth - 1]];

            node->seen = true;
            if (node->followed == node->dependencies.count) {
                graph->order.items[graph->order.count++] = path[--depth];
                continue;
            }

            uint32_t next = index_of(graph, node->dependencies.items[node->followed++]);

            if (!graph->nodes[next].seen)
                path[depth++] = next;
        }
    }
    free(path);
    return rc;
}

/* A node joins the first branch all of whose nodes precede it. The last branch takes the rest. */
static void branch_assign(struct branched_graph *graph, struct branch_node *node)
{
    array_each (dependency, &node->dependencies) {
        const uint32_t *clock = graph->nodes[index_of(graph, *dependency)].clock;

        for (uint32_t i = 0; i < GRAPH_BRANCH_LIMIT; i++)
            node->clock[i] = MAX(node->clock[i], clock[i]);
    }
    while (node->branch < GRAPH_BRANCH_LIMIT - 1 &&
           node->clock[node->branch] < graph->lengths[node->branch])
        node->branch++;
    node->position = node->clock[node->branch] = ++graph->lengths[node->branch];
}

/* Fails when out of memory. */
static int branches_find(struct branched_graph *graph)
{
    const struct graph_structure *structure = &graph->structure;

    if (!(graph->nodes = zeroed_try_new(structure->node_count, sizeof *graph->nodes)))
        return -1;
    for (uint32_t i = 0; i < structure->node_count; i++)
        if (map_try_put(&graph->indexes, (uintptr_t)structure->nodes[i], 0, i))
            return -1;
    for (size_t i = 0; i < structure->edge_count; i++) {
        struct branch_node *node = &graph->nodes[index_of(graph, structure->to[i])];

        if (array_try_push(&node->dependencies, structure->from[i]))
            return -1;
    }
    if (nodes_sort(graph))
        return -1;
    array_each (index, &graph->order)
        branch_assign(graph, &graph->nodes[*index]);
    return 0;
}

static void branched_graph_free(struct branched_graph *graph)
{
    for (size_t i = 0; graph->nodes && i < graph->structure.node_count; i++)
        array_free(&graph->nodes[i].dependencies);
    free(graph->nodes);
    map_free(&graph->indexes);
    array_free(&graph->order);
    graph_structure_free(&graph->structure);
}

static void branch_note(struct graph_branch *branch, uint32_t length)
{
    uint32_t most = branch->nodes;

    while (most < length && !atomic_compare_exchange_weak(&branch->nodes, &most, length))
        continue;
}

static const char *node_name(CUgraphNode node)
{
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_KERNEL_NODE_PARAMS kernel = {0};
    const char *name = NULL;

    cu.cuGraphNodeGetType(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET)
        return type == CU_GRAPH_NODE_TYPE_MEMCPY ? "Memcpy" : "Memset";
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && !cu.cuGraphKernelNodeGetParams(node, &kernel))
        name = kernel_name(kernel.func ? kernel.func : (CUfunction)kernel.kern);
    return name ? name : "Node";
}

/* The first to come, of all threads and processes, names the node. */
static void held_note(struct graph_branch *branch, CUgraphNode node, uint32_t position)
{
    struct names names = {0};

    if (!atomic_compare_exchange_strong(&branch->held_node, &(uint32_t){0}, position))
        return;

    uint32_t name = names_add_demangled(&names, node_name(node));

    if (name != NONE)
        snprintf(branch->held_name, sizeof branch->held_name, "%s", names_get(&names, name));
    names_free(&names);
}

/* Counts NODE as a match of each rule that it meets, and returns their delays. */
static int64_t node_delay_ns(struct rules *rules, const struct branch_node *node)
{
    int64_t delay_ns = 0;

    for (struct rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (rule->conditions[0].kind == CONDITION_BRANCH &&
            rule->conditions[0].number == node->branch + 1 && rule->first <= node->position &&
            node->position <= rule->last) {
            delay_ns += rule->duration_ns;
            rule->applied++;
        }
    }
    return delay_ns;
}

/* Has NODE follow PREVIOUS too, unless it does already. */
static int edge_add(struct branch_node *node, CUgraphNode handle, CUgraphNode previous,
                    struct error *err)
{
    array_each (dependency, &node->dependencies)
        if (*dependency == previous)
            return 0;
    if (array_try_push(&node->dependencies, previous) ||
        array_try_push(&added.edges, (struct added_edge){previous, handle}))
        return error_memory(err);
    return CU(err, cuGraphAddDependencies, added.graph, &previous, &handle, NULL, 1);
}

/* The delay starts when the node could have. */
static int delay_add(const struct branch_node *node, CUgraphNode handle, int64_t delay_ns,
                     struct error *err)
{
    CUgraphNode delay;

    if (delay_node_add(&delay, added.graph, node->dependencies.items, node->dependencies.count,
                       delay_ns, err))
        return -1;
    if (array_try_push(&added.nodes, delay))
        return error_memory(err);
    return CU(err, cuGraphAddDependencies, added.graph, &delay, &handle, NULL, 1);
}

static int graph_change(struct branched_graph *graph, struct rules *rules, struct error *err)
{
    CUgraphNode previous = NULL;

    for (uint32_t i = 0; i < GRAPH_BRANCH_LIMIT; i++)
        branch_note(&rules->branches[i], graph->lengths[i]);
    array_each (index, &graph->order) {
        struct branch_node *node = &graph->nodes[*index];
        CUgraphNode handle = graph->structure.nodes[*index];
        int64_t delay_ns = node_delay_ns(rules, node);

        if (rules->serial && previous && edge_add(node, handle, previous, err))
            return -1;
        if (delay_ns) {
            held_note(&rules->branches[node->branch], handle, node->position);
            if (delay_add(node, handle, delay_ns, err))
                return -1;
        }
        previous = handle;
    }
    return 0;
}

void graph_delays_insert(CUgraph handle, struct rules *rules)
{
    struct branched_graph graph = {0};
    struct error err = {0};

    added.graph = handle;
    if (!graph_structure_read(&graph.structure, handle))
        rules->unread_graphs++;
    else if (branches_find(&graph))
        spool_fail("out of memory");
    else if (graph.lengths[1] && graph_change(&graph, rules, &err))
        spool_fail("a delay could not be injected into a CUDA graph: %s", err.text);
    branched_graph_free(&graph);
}

/* CUDA removes nothing from a graph that allocates memory. What stays there only slows it. */
bool graph_delays_remove(void)
{
    bool changed = added.nodes.count || added.edges.count;

    array_each (node, &added.nodes)
        cu.cuGraphDestroyNode(*node);
    array_each (edge, &added.edges)
        cu.cuGraphRemoveDependencies(added.graph, &edge->from, &edge->to, NULL, 1);
    array_free(&added.nodes);
    array_free(&added.edges);
    return changed;
}
