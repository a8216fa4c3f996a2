#include "workloads/dag/builder.h"

#include "base/number.h"

enum {
    REUSE_CANDIDATES = 8 /* the most recently freed buffers that are looked at */
};

static void clock_merge(struct stream_clock *marks, const struct stream_clock *more)
{
    for (int stream = 0; stream < DAG_STREAMS_MAX; stream++)
        marks->ends[stream] = MAX(marks->ends[stream], more->ends[stream]);
}

/* The newest node of NEEDED that is not in PAST, or NONE. */
static uint32_t clock_newest_missing(const struct stream_clock *needed,
                                     const struct stream_clock *past)
{
    uint32_t end = 0;

    for (int stream = 0; stream < DAG_STREAMS_MAX; stream++)
        if (needed->ends[stream] > past->ends[stream])
            end = MAX(end, needed->ends[stream]);
    return end ? end - 1 : NONE;
}

static uint32_t buffer_take(struct dag_builder *builder, int stream)
{
    struct dag *dag = builder->dag;
    index_array *freed = &builder->freed;
    int device = dag_stream_device(dag, stream);

    for (uint32_t age = 1; age <= MIN(freed->count, REUSE_CANDIDATES); age++) {
        uint32_t *place = &freed->items[freed->count - age], buffer = *place;
        const struct stream_clock *uses = &builder->buffers.items[buffer].all;

        if (dag->buffer_devices.items[buffer] == device &&
            (builder->reuse_waits ||
             clock_newest_missing(uses, &builder->streams[stream]) == NONE)) {
            *place = freed->items[--freed->count];
            return buffer;
        }
    }
    array_push(&builder->buffers, (struct buffer_uses){.writer = NONE});
    array_push(&dag->buffer_devices, device);
    return builder->buffers.count - 1;
}

/* Has NODE, the next one, wait for all of NEEDED. The newest goes first, as it may already follow
 * the others, and none of them can follow it: so no wait is implied by the rest. */
static void waits_add(struct dag_builder *builder, struct dag_node *node,
                      const struct stream_clock *needed)
{
    struct dag *dag = builder->dag;
    struct stream_clock *past = &builder->streams[node->stream];
    uint32_t from;

    node->first_wait = dag->waits.count;
    while ((from = clock_newest_missing(needed, past)) != NONE) {
        array_push(&dag->waits, (struct dag_wait){.from = from, .to = dag->nodes.count});
        dag->nodes.items[from].awaited = true;
        clock_merge(past, &builder->pasts.items[from]);
    }
    node->wait_count = dag->waits.count - node->first_wait;
}

static int value_stream(const struct dag_builder *builder, uint32_t value)
{
    return builder->dag->nodes.items[builder->buffers.items[value].writer].stream;
}

/* Returns the node's output, which is a buffer of its own choice if that was NONE. */
static uint32_t node_add(struct dag_builder *builder, struct dag_node node)
{
    uint32_t index = builder->dag->nodes.count;
    struct stream_clock needed = {0}, *past = &builder->streams[node.stream];

    if (node.output == NONE && node.kind != DAG_DOWNLOAD)
        node.output = buffer_take(builder, node.stream);
    for (int i = 0; i < 2; i++) {
        if (node.inputs[i] == NONE)
            continue;

        struct buffer_uses *uses = &builder->buffers.items[node.inputs[i]];
        uint32_t *end = &needed.ends[value_stream(builder, node.inputs[i])];

        *end = MAX(*end, uses->writer + 1);
        uses->all.ends[node.stream] = index + 1;
    }
    if (node.output != NONE) {
        struct buffer_uses *uses = &builder->buffers.items[node.output];

        clock_merge(&needed, &uses->all);
        *uses = (struct buffer_uses){.writer = index};
        uses->all.ends[node.stream] = index + 1;
    }
    waits_add(builder, &node, &needed);
    past->ends[node.stream] = index + 1;
    array_push(&builder->pasts, *past);
    array_push(&builder->dag->nodes, node);
    return node.output;
}

static struct dag_node node_make(enum dag_kind kind, int stream, uint32_t a, uint32_t b)
{
    return (struct dag_node){.kind = kind, .stream = stream, .inputs = {a, b}, .output = NONE};
}

uint32_t builder_copy(struct dag_builder *builder, int stream, uint32_t value)
{
    return node_add(builder, node_make(DAG_COPY, stream, value, NONE));
}

/* VALUE, or a copy of it on the device of STREAM. */
static uint32_t value_near(struct dag_builder *builder, int stream, uint32_t value)
{
    const struct dag *dag = builder->dag;

    if (value == NONE || dag->buffer_devices.items[value] == dag_stream_device(dag, stream))
        return value;
    return builder_copy(builder, stream, value);
}

uint32_t builder_kernel(struct dag_builder *builder, int stream, uint32_t a, uint32_t b)
{
    uint32_t near_a = value_near(builder, stream, a);
    uint32_t near_b = value_near(builder, stream, b);
    uint32_t value = node_add(builder, node_make(DAG_KERNEL, stream, near_a, near_b));

    builder_release(builder, near_a == a ? NONE : near_a);
    builder_release(builder, near_b == b ? NONE : near_b);
    return value;
}

uint32_t builder_upload(struct dag_builder *builder, int stream, enum dag_kind kind)
{
    return node_add(builder, node_make(kind, stream, NONE, NONE));
}

void builder_restage(struct dag_builder *builder, uint32_t staging, enum dag_kind kind)
{
    struct dag *dag = builder->dag;
    struct dag_node node = node_make(kind, value_stream(builder, staging), NONE, NONE);
    uint32_t first_wait = dag->waits.count;

    node.output = staging;
    node_add(builder, node);
    for (uint32_t wait = first_wait; wait < dag->waits.count; wait++)
        dag->waits.items[wait].guards_staging = true;
}

void builder_download(struct dag_builder *builder, uint32_t value)
{
    node_add(builder, node_make(DAG_DOWNLOAD, value_stream(builder, value), value, NONE));
}

void builder_release(struct dag_builder *builder, uint32_t value)
{
    if (value != NONE)
        array_push(&builder->freed, value);
}

void builder_free(struct dag_builder *builder)
{
    array_free(&builder->pasts);
    array_free(&builder->buffers);
    array_free(&builder->freed);
}
