/* List scheduling of each captured fork-join region onto branches. Branch 0 is the region's own
 * stream, and the others are new streams. Captured ops keep their order of issue.
 *
 * The scheduler assumes a GPU with no limits and a host that keeps ahead of it. So it only
 * proposes, and the simulator judges the result. */
#pragma once

#include "model/whatif/spread/original.h"

enum {
    BRANCH_LIMIT = 32 /* of one region: no GPU has more hardware queues */
};

struct index_slice {
    uint32_t first, count;
};

struct sched_node {
    int64_t duration_ns;      /* with the gap to the next on its stream */
    double room;              /* the share of its time that it can gain by running beside others */
    struct index_slice needs; /* the captured ops of its region that it must follow */
};

/* A node's `room`, for an OP of TRACE. */
double sched_room_of(const struct trace *trace, const struct op *op);

/* The scheduler's input, which serves for schedules at every price. */
struct sched_graph {
    const struct fork_regions *regions; /* borrowed */
    uint32_t captured_op_count;
    struct sched_node *of_captured_ops;
    index_array needs;
    uint32_t *widths; /* each stream's count of branches: itself, and its share of the new ones */
};

/* Fills zeroed NODES, for up to EXTRA new streams. */
void sched_graph_build(struct sched_graph *nodes, const struct original_order *original,
                       const struct rewrite *rewrite, uint32_t extra);
void sched_graph_free(struct sched_graph *nodes);

struct sched_placement {
    uint32_t branch;
    uint32_t first_waiter; /* the first captured op to wait for it, or NONE */
    struct index_slice
        waits; /* the captured ops on other branches that it waits for, none implied */
};

struct stream_schedule {
    struct sched_placement *placements; /* for each captured op */
    index_array waits;
};

/* Fills a zeroed SCHEDULE. A captured op leaves the branch on which it needs the fewest waits only
 * to gain more than PRICE_NS for each further wait. */
void schedule_build(struct stream_schedule *schedule, const struct sched_graph *nodes,
                    int64_t price_ns);
void schedule_free(struct stream_schedule *schedule);
