/* Ties a capture's captured ops to the ops that they made. */
#include <inttypes.h>

#include "base/number.h"
#include "record/convert/source.h"
#include "trace/demangle.h"

struct started_op {
    int64_t start_ns;
    uint64_t node;
    uint32_t op;
};

struct tying {
    struct source *source;
    struct capture *capture;
    const struct tag *tags;
    uint32_t tag_count;
    struct map
        by_call; /* a correlation to the first of its captured ops, which follow each other */
    struct map by_node; /* (correlation, node) to the captured op */
    ARRAY(struct started_op) ops;
    int64_t guessed;
};

static bool is_captured(const struct manifest *manifest, const struct call *call)
{
    return call->start_ns >= manifest->from_ns && call->start_ns < manifest->until_ns;
}

static int start_compare(const void *left, const void *right)
{
    const struct started_op *a = left, *b = right;

    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(a->op, b->op);
}

static void tying_prepare(struct tying *tying)
{
    const struct source *source = tying->source;
    const struct trace *trace = source->trace;
    struct map places = {0};

    for (uint32_t i = tying->tag_count; i--;) {
        map_put(&tying->by_call, tying->tags[i].correlation, 0, i);
        map_put(&tying->by_node, tying->tags[i].correlation, tying->tags[i].node, i);
    }
    for (uint32_t i = source->first_op; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];

        if (op->call != NONE && op->kind != OP_DELAY &&
            is_captured(source->manifest, &trace->calls.items[op->call])) {
            map_put(&places, i, 0, tying->ops.count);
            array_push(&tying->ops, (struct started_op){op->start_ns, 0, i});
        }
    }
    array_each (node, &source->graph_ops)
        if (map_get(&places, node->op, 0) < tying->ops.count)
            tying->ops.items[map_get(&places, node->op, 0)].node = node->node;
    map_free(&places);
    array_sort(&tying->ops, start_compare);
}

/* The driver may run a graph's copy or set as a kernel, so only a kernel's captured op is
 * particular. */
static bool captured_op_suits(const struct tying *tying, uint32_t captured_op, const struct op *op)
{
    const struct shape *shape = &tying->source->trace->shapes.items[op->shape];
    const struct tag *tag = &tying->tags[captured_op];

    if (tying->capture->captured_ops.items[captured_op].op != NONE)
        return false;
    for (int i = 0; tag->grid[0] && i < 3; i++)
        if (op->kind != OP_KERNEL || shape->grid[i] != tag->grid[i] ||
            shape->block[i] != tag->block[i])
            return false;
    return true;
}

static bool captured_op_resembles(const struct tying *tying, const struct captured_op *captured_op,
                                  const struct op *op)
{
    struct trace *trace = tying->source->trace;
    const struct capture *capture = tying->capture;

    if (captured_op->function < capture->functions.count) {
        uint32_t name = capture->functions.items[captured_op->function].name;

        return name < names_count(&capture->names) &&
               names_add_demangled(&trace->names, capture_name(capture, name)) == op->name;
    }
    return (captured_op->kind == CAPTURED_OP_COPY ? OP_COPY : OP_SET) == op->kind &&
           (captured_op->kind == CAPTURED_OP_COPY || captured_op->kind == CAPTURED_OP_SET) &&
           (double)captured_op->width_bytes * (double)captured_op->rows *
                   (double)captured_op->slices ==
               (double)trace->shapes.items[op->shape].bytes;
}

/* An op names its call, and in a graph its node. Inside a child graph it names none that is known:
 * the first to start is then taken for the first that resembles it. */
static uint32_t captured_op_find(struct tying *tying, const struct started_op *captured)
{
    const struct trace *trace = tying->source->trace;
    const struct op *op = &trace->ops.items[captured->op];
    const struct call *call = &trace->calls.items[op->call];
    uint64_t correlation = (uint64_t)call->correlation;
    uint32_t captured_op = map_get(&tying->by_call, correlation, 0), own = captured_op;

    if (call->role == CALL_GRAPH_LAUNCH)
        own = topologies_look_up(&tying->source->topologies, &tying->by_node, correlation,
                                 captured->node);
    if (own != NONE && (call->role != CALL_GRAPH_LAUNCH || captured->node))
        return captured_op_suits(tying, own, op) ? own : NONE;
    for (; captured_op < tying->tag_count && tying->tags[captured_op].correlation == correlation;
         captured_op++) {
        if (!tying->tags[captured_op].node && captured_op_suits(tying, captured_op, op) &&
            captured_op_resembles(tying, &tying->capture->captured_ops.items[captured_op], op)) {
            tying->guessed++;
            return captured_op;
        }
    }
    return NONE;
}

static void captured_ops_tie(struct tying *tying)
{
    struct capture *capture = tying->capture;
    struct captured_op unknown = CAPTURED_OP_BLANK;

    unknown.kind = CAPTURED_OP_OPAQUE;
    unknown.reason =
        names_add(&capture->names, "ops of another GPU, or of a kind that a capture cannot hold");
    array_each (captured, &tying->ops) {
        uint32_t captured_op = captured_op_find(tying, captured);

        unknown.op = captured->op;
        if (captured_op != NONE)
            capture->captured_ops.items[captured_op].op = captured->op;
        else
            array_push(&capture->captured_ops, unknown);
    }
}

/* A captured op without an op was a call that failed or moved no bytes; or its op was lost. Returns
 * how many kernels were. */
static int64_t loose_captured_ops_drop(struct capture *capture)
{
    uint32_t kept = 0;
    int64_t kernels = 0;

    array_each (captured_op, &capture->captured_ops) {
        kernels += captured_op->op == NONE && captured_op->kind == CAPTURED_OP_KERNEL;
        if (captured_op->op != NONE)
            capture->captured_ops.items[kept++] = *captured_op;
    }
    capture->captured_ops.count = kept;
    return kernels;
}

void source_add_captured_ops(struct source *source)
{
    struct manifest *manifest = source->manifest;
    struct trace *trace = source->trace;

    if (!source_capture(source))
        return;

    struct tying tying = {source, manifest->capture, manifest->tags.items,
                          .tag_count = manifest->tags.count};

    tying_prepare(&tying);
    captured_ops_tie(&tying);

    /* A free waits for the device, whether or not that had work: the address may be used again. */
    array_each (index, &source->frees)
        if (is_captured(manifest, &trace->calls.items[*index]))
            trace->calls.items[*index].role = CALL_DEVICE_SYNC;
    trace->capture = manifest->capture;
    manifest->capture = NULL;
    if (*source->spool->header.host_unwatched)
        trace_set_meta(trace, META_HOST_UNWATCHED, "%s", source->spool->header.host_unwatched);
    map_free(&tying.by_call);
    map_free(&tying.by_node);
    array_free(&tying.ops);
    trace_add_anomaly(trace, "captured_kernel_without_op", loose_captured_ops_drop(trace->capture),
                      "kernels that were captured but not seen to run; a replay lacks them");
    trace_add_anomaly(trace, "captured_node_guessed", tying.guessed,
                      "ops in child graphs, which were tied to their arguments by "
                      "name, shape and order");
}

static int captured_op_compare(const void *left, const void *right, void *trace)
{
    return capture_op_compare(trace, ((const struct captured_op *)left)->op,
                              ((const struct captured_op *)right)->op);
}

static int checkpoint_compare(const void *left, const void *right)
{
    const struct checkpoint *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->address, b->address);
}

static int host_access_compare(const void *left, const void *right)
{
    const struct host_access *a = left, *b = right;

    return COMPARE(a->captured_op, b->captured_op) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->address, b->address);
}

static int buffer_compare(const void *left, const void *right)
{
    const struct collective_buffer *a = left, *b = right;

    return COMPARE(a->captured_op, b->captured_op) ?: COMPARE(a->address, b->address) ?: COMPARE(a->data, b->data);
}

/* Rows name captured ops by their serials, and some of those ops have been dropped. An opaque op
 * has no rows. */
static void rows_renumber(struct capture *capture)
{
    struct map indexes = {0};
    uint32_t checkpoints = 0, accesses = 0, buffers = 0;

    array_each (captured_op, &capture->captured_ops)
        if (captured_op->kind != CAPTURED_OP_OPAQUE)
            map_put(&indexes, captured_op->serial, 0,
                    array_index(&capture->captured_ops, captured_op));
    array_each (checkpoint, &capture->checkpoints) {
        checkpoint->captured_op = map_get(&indexes, checkpoint->captured_op, 0);
        if (checkpoint->captured_op != NONE &&
            capture->captured_ops.items[checkpoint->captured_op].kind == CAPTURED_OP_KERNEL)
            capture->checkpoints.items[checkpoints++] = *checkpoint;
    }
    array_each (access, &capture->host_accesses)
        if ((access->captured_op = map_get(&indexes, access->captured_op, 0)) != NONE)
            capture->host_accesses.items[accesses++] = *access;
    array_each (buffer, &capture->collective_buffers)
        if ((buffer->captured_op = map_get(&indexes, buffer->captured_op, 0)) != NONE)
            capture->collective_buffers.items[buffers++] = *buffer;
    capture->collective_buffers.count = buffers;
    capture->checkpoints.count = checkpoints;
    capture->host_accesses.count = accesses;
    array_sort(&capture->collective_buffers, buffer_compare);
    array_sort(&capture->checkpoints, checkpoint_compare);
    array_sort(&capture->host_accesses, host_access_compare);
    map_free(&indexes);
}

/* Moves *TIME_NS to the trace's clock. It is 0 for never, and stays so only then. */
static void time_rebase(int64_t *time_ns, int64_t origin_ns)
{
    if (*time_ns)
        *time_ns = MAX(*time_ns, origin_ns + 1) - origin_ns;
}

void captured_ops_settle(struct trace *trace, const struct manifest *manifest, int64_t origin_ns,
                         struct warnings *warnings)
{
    struct capture *capture = trace->capture;
    struct error defect = {0};

    if (!capture)
        return;
    if (capture->captured_ops.count)
        qsort_r(capture->captured_ops.items, capture->captured_ops.count,
                sizeof *capture->captured_ops.items, captured_op_compare, trace);
    array_each (captured_op, &capture->captured_ops) {
        captured_op->watched_ns = MIN(captured_op->watched_ns, manifest->until_ns);
        time_rebase(&captured_op->watched_ns, origin_ns);
        time_rebase(&captured_op->rewritten_ns, origin_ns);
    }
    array_each (access, &capture->host_accesses)
        time_rebase(&access->time_ns, origin_ns);
    array_each (region, &capture->regions)
        time_rebase(&region->freed_ns, origin_ns);
    rows_renumber(capture);
    capture_index_regions(capture);
    if (capture_check(trace, &defect)) {
        warnings_add(warnings, "no capture: %s", defect.text);
        capture_free(capture);
        trace->capture = NULL;
    }
    trace_set_meta(trace, META_CAPTURE_FROM_NS, "%" PRId64, manifest->from_ns - origin_ns);
    trace_set_meta(trace, META_CAPTURE_UNTIL_NS, "%" PRId64, manifest->until_ns - origin_ns);
}
