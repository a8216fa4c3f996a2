#include "record/inject/graphs.h"

#include "base/array.h"
#include "base/map.h"
#include "base/time.h"
#include "kernels/driver.h"
#include "record/inject/nccl.h"
#include "record/inject/profiler.h"
#include "record/inject/stacks.h"
#include "record/inject/writer.h"

static struct map node_counts; /* by executable graph; under definitions_lock() */

/* Gathered first and written after, so that the driver is never called under our lock. */
struct topology_records {
    ARRAY(struct spool_node) nodes;
    ARRAY(struct spool_dependency) dependencies;
};

bool node_orders_outside(CUgraphNodeType type)
{
    return type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY &&
           type != CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_GRAPH &&
           type != CU_GRAPH_NODE_TYPE_EMPTY && type != CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
           type != CU_GRAPH_NODE_TYPE_MEM_FREE;
}

bool graph_structure_read(struct graph_structure *structure, CUgraph graph)
{
    size_t *nodes = &structure->node_count, *edges = &structure->edge_count;

    if (cu.cuGraphGetNodes(graph, NULL, nodes) ||
        cu.cuGraphGetEdges(graph, NULL, NULL, NULL, edges))
        return false;
    structure->nodes = zeroed_try_new(*nodes, sizeof *structure->nodes);
    structure->from = zeroed_try_new(*edges, sizeof *structure->from);
    structure->to = zeroed_try_new(*edges, sizeof *structure->to);
    structure->edge_data = zeroed_try_new(*edges, sizeof *structure->edge_data);
    return structure->nodes && structure->from && structure->to && structure->edge_data &&
           (!*nodes || !cu.cuGraphGetNodes(graph, structure->nodes, nodes)) &&
           (!*edges || !cu.cuGraphGetEdges(graph, structure->from, structure->to,
                                           structure->edge_data, edges));
}

void graph_structure_free(struct graph_structure *structure)
{
    free(structure->nodes);
    free(structure->from);
    free(structure->to);
    free(structure->edge_data);
}

/* Child graphs are not entered: the driver gives their nodes new ids, and does not tell which. */
static bool graph_gather(struct topology_records *records, CUgraph graph)
{
    struct graph_structure structure = {0};
    bool sound = graph_structure_read(&structure, graph);

    for (size_t i = 0; sound && i < structure.node_count; i++) {
        struct spool_node node = {.record.type = SPOOL_NODE};
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;

        sound = !cupti.cuptiGetGraphNodeId(structure.nodes[i], &node.id) &&
                !cu.cuGraphNodeGetType(structure.nodes[i], &type);
        node.orders_outside = node_orders_outside(type);
        sound = sound && !array_try_push(&records->nodes, node);
    }
    for (size_t i = 0; sound && i < structure.edge_count; i++) {
        struct spool_dependency dependency = {
            .record.type = SPOOL_DEPENDENCY,
            .programmatic = structure.edge_data[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};

        sound = !cupti.cuptiGetGraphNodeId(structure.from[i], &dependency.from) &&
                !cupti.cuptiGetGraphNodeId(structure.to[i], &dependency.to) &&
                !array_try_push(&records->dependencies, dependency);
    }
    graph_structure_free(&structure);
    return sound;
}

/* A graph that cannot be read is written with no nodes, so that its launches are not taken for
 * those of an earlier one with the same handle. */
void graph_describe(CUgraphExec executable, CUgraph graph)
{
    struct topology_records records = {0};
    bool sound = graph_gather(&records, graph);
    struct spool_graph record = {
        .record.type = SPOOL_GRAPH, .handle = (uintptr_t)executable, .time_ns = time_wall_ns()};
    struct writer *writer = definitions_lock();

    writer_put(writer, SPOOL_ALWAYS, &record, sizeof record, NULL);
    if (control->times_steps && map_try_put(&node_counts, record.handle, 0, records.nodes.count))
        spool_fail("out of memory");
    if (sound) {
        array_each (node, &records.nodes)
            writer_put(writer, SPOOL_ALWAYS, node, sizeof *node, NULL);
        array_each (dependency, &records.dependencies)
            writer_put(writer, SPOOL_ALWAYS, dependency, sizeof *dependency, NULL);
    }
    definitions_unlock();
    array_free(&records.nodes);
    array_free(&records.dependencies);
}

uint32_t graph_node_count(CUgraphExec executable)
{
    definitions_lock();

    uint32_t count = map_get(&node_counts, (uintptr_t)executable, 0);

    definitions_unlock();
    return count == NONE ? 0 : count;
}

void graph_node_created(const CUpti_GraphData *data)
{
    struct spool_node_stack created = {.record.type = SPOOL_NODE_STACK,
                                       .frame =
                                           stacks_see_python() ? stack_current(NATIVE_NEVER) : 0};

    if (cupti.cuptiGetGraphNodeId(data->node, &created.node))
        return;
    nccl_node_write(created.node);
    if (!created.frame)
        return;
    writer_put(definitions_lock(), SPOOL_ALWAYS, &created, sizeof created, NULL);
    definitions_unlock();
}

void graph_node_cloned(const CUpti_GraphData *data)
{
    struct spool_clone clone = {.record.type = SPOOL_CLONE};

    if (cupti.cuptiGetGraphNodeId(data->node, &clone.id) ||
        cupti.cuptiGetGraphNodeId(data->originalNode, &clone.original))
        return;
    writer_put(definitions_lock(), SPOOL_ALWAYS, &clone, sizeof clone, NULL);
    definitions_unlock();
}
