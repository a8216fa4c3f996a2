/* The graphs that one process instantiated, and the edges that they give its graph launches. */
#pragma once

#include "record/protocol/spool.h"
#include "trace/trace.h"

struct graph_topology {
    int64_t time_ns;
    uint32_t earlier; /* the topology that had its handle before, or NONE */
    uint32_t first_node, node_count;
    index_array order; /* its nodes, each after those it depends on; made on first use */
};

struct topology_node {
    uint32_t first_dependency;           /* that ends in it, or NONE */
    uint32_t op;                         /* in the launch at hand, or NONE */
    uint32_t first_source, source_count; /* the ops that what follows it must wait for */
    bool orders_outside, ordered;
};

struct topology_dependency {
    uint32_t from, next; /* a node, and the next dependency with the same end */
    bool programmatic;
};

/* A zeroed one is empty. */
struct topologies {
    ARRAY(struct graph_topology) graphs;
    ARRAY(struct topology_node) nodes;
    ARRAY(struct topology_dependency) dependencies;
    ARRAY(uint64_t) originals;
    struct map by_handle, node_index, clone_index;
};

struct graph_launch {
    uint64_t handle;
    uint32_t call;
};
typedef ARRAY(struct graph_launch) graph_launch_array;

struct graph_op {
    uint64_t node;
    uint32_t call, op;
};
typedef ARRAY(struct graph_op) graph_op_array;

/* Takes in a SPOOL_GRAPH, SPOOL_NODE, SPOOL_DEPENDENCY or SPOOL_CLONE record. */
void topologies_add(struct topologies *topologies, const struct spool_record *record);

/* Numbers the OPS of LAUNCHES, which are in order of call, and adds the edges between them. Those
 * of a launch that matches no topology are left without nodes. Sorts OPS. */
void topologies_apply(struct topologies *topologies, struct trace *trace,
                      const graph_launch_array *launches, graph_op_array *ops);

/* What MAP has for KEY and the node ID, or else for the node that it is a copy of; or NONE. */
uint32_t topologies_look_up(const struct topologies *topologies, const struct map *map,
                            uint64_t key, uint64_t id);

/* The node of which ID is a copy, however many copies lie between; or ID itself. */
uint64_t topologies_original(const struct topologies *topologies, uint64_t id);

void topologies_free(struct topologies *topologies);
