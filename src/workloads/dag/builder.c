#include "workloads/dag/builder.h"

#include "base/number.h"

enum {
    REUSE_CANDIDATES = 8 /* the most recently freed buffers that are looked at */
};

static void marks_merge(struct lane_marks *marks, const struct lane_marks *more)
{
    for (int lane = 0; lane < DAG_LANES_MAX; lane++)
        marks->ends[lane] = MAX(marks->ends[lane], more->ends[lane]);
}

/* The newest node of NEEDED that is not in PAST, or NONE. */
static uint32_t marks_newest_missing(const struct lane_marks *needed, const struct lane_marks *past)
{
    uint32_t end = 0;

    for (int lane = 0; lane < DAG_LANES_MAX; lane++)
        if (needed->ends[lane] > past->ends[lane])
            end = MAX(end, needed->ends[lane]);
    return end ? end - 1 : NONE;
}

static uint32_t buffer_take(struct builder *builder, int lane)
{
    struct dag *dag = builder->dag;
    index_array *freed = &builder->freed;
    int device = dag_lane_device(dag, lane);

    for (uint32_t age = 1; age <= MIN(freed->count, REUSE_CANDIDATES); age++) {
        uint32_t *place = &freed->items[freed->count - age], buffer = *place;
        const struct lane_marks *uses = &builder->buffers.items[buffer].all;

        if (dag->buffer_devices.items[buffer] == device &&
            (builder->reuse_waits || marks_newest_missing(uses, &builder->lanes[lane]) == NONE)) {
            *place = freed->items[--freed->count];
            return buffer;
        }
    }
    if (array_push(&builder->buffers, (struct buffer_uses){.writer = NONE}) ||
        array_push(&dag->buffer_devices, device))
        builder->failed = true;
    return builder->buffers.count - 1;
}

/* Has NODE, the next one, wait for all of NEEDED. The newest goes first, as it may already follow
 * the others, and none of them can follow it: so no wait is implied by the rest. */
static void waits_add(struct builder *builder, struct dag_node *node,
                      const struct lane_marks *needed)
{
    struct dag *dag = builder->dag;
    struct lane_marks *past = &builder->lanes[node->lane];
    uint32_t from;

    node->first_wait = dag->waits.count;
    while ((from = marks_newest_missing(needed, past)) != NONE) {
        if (array_push(&dag->waits, (struct dag_wait){.from = from, .to = dag->nodes.count}))
            builder->failed = true;
        dag->nodes.items[from].awaited = true;
        marks_merge(past, &builder->pasts.items[from]);
    }
    node->wait_count = dag->waits.count - node->first_wait;
}

static int value_lane(const struct builder *builder, uint32_t value)
{
    return builder->dag->nodes.items[builder->buffers.items[value].writer].lane;
}

/* Returns the node's output, which is a buffer of its own choice if that was NONE. */
static uint32_t node_add(struct builder *builder, struct dag_node node)
{
    uint32_t index = builder->dag->nodes.count;
    struct lane_marks needed = {0}, *past = &builder->lanes[node.lane];

    if (!builder->failed && node.output == NONE && node.kind != DAG_DOWNLOAD)
        node.output = buffer_take(builder, node.lane);
    if (builder->failed)
        return NONE;
    for (int i = 0; i < 2; i++) {
        if (node.inputs[i] == NONE)
            continue;

        struct buffer_uses *uses = &builder->buffers.items[node.inputs[i]];
        uint32_t *end = &needed.ends[value_lane(builder, node.inputs[i])];

        *end = MAX(*end, uses->writer + 1);
        uses->all.ends[node.lane] = index + 1;
    }
    if (node.output != NONE) {
        struct buffer_uses *uses = &builder->buffers.items[node.output];

        marks_merge(&needed, &uses->all);
        *uses = (struct buffer_uses){.writer = index};
        uses->all.ends[node.lane] = index + 1;
    }
    waits_add(builder, &node, &needed);
    past->ends[node.lane] = index + 1;
    if (array_push(&builder->pasts, *past) || array_push(&builder->dag->nodes, node))
        builder->failed = true;
    return builder->failed ? NONE : node.output;
}

static struct dag_node node_make(enum dag_kind kind, int lane, uint32_t a, uint32_t b)
{
    return (struct dag_node){.kind = kind, .lane = lane, .inputs = {a, b}, .output = NONE};
}

uint32_t builder_copy(struct builder *builder, int lane, uint32_t value)
{
    return node_add(builder, node_make(DAG_COPY, lane, value, NONE));
}

/* VALUE, or a copy of it on the device of LANE. */
static uint32_t value_near(struct builder *builder, int lane, uint32_t value)
{
    const struct dag *dag = builder->dag;

    if (value == NONE || dag->buffer_devices.items[value] == dag_lane_device(dag, lane))
        return value;
    return builder_copy(builder, lane, value);
}

uint32_t builder_kernel(struct builder *builder, int lane, uint32_t a, uint32_t b)
{
    uint32_t near_a = value_near(builder, lane, a);
    uint32_t near_b = value_near(builder, lane, b);
    uint32_t value = node_add(builder, node_make(DAG_KERNEL, lane, near_a, near_b));

    builder_release(builder, near_a == a ? NONE : near_a);
    builder_release(builder, near_b == b ? NONE : near_b);
    return value;
}

uint32_t builder_upload(struct builder *builder, int lane, enum dag_kind kind)
{
    return node_add(builder, node_make(kind, lane, NONE, NONE));
}

void builder_restage(struct builder *builder, uint32_t staging, enum dag_kind kind)
{
    if (builder->failed)
        return;

    struct dag *dag = builder->dag;
    struct dag_node node = node_make(kind, value_lane(builder, staging), NONE, NONE);
    uint32_t first_wait = dag->waits.count;

    node.output = staging;
    node_add(builder, node);
    for (uint32_t wait = first_wait; wait < dag->waits.count; wait++)
        dag->waits.items[wait].guards_staging = true;
}

void builder_download(struct builder *builder, uint32_t value)
{
    if (!builder->failed)
        node_add(builder, node_make(DAG_DOWNLOAD, value_lane(builder, value), value, NONE));
}

void builder_release(struct builder *builder, uint32_t value)
{
    if (value != NONE && array_push(&builder->freed, value))
        builder->failed = true;
}

void builder_free(struct builder *builder)
{
    array_free(&builder->pasts);
    array_free(&builder->buffers);
    array_free(&builder->freed);
}
