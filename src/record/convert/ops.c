/* What the GPU did. */
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "record/convert/source.h"

/* No call launches so many kernels, but for a graph's. */
enum {
    STUCK_KERNELS = 16
};

/* As PyTorch's profiler names them, so that one selector serves both. */
static uint32_t transfer_name(struct trace *trace, const struct spool_op *seen)
{
    const char *host = seen->shape_flags & SHAPE_PAGEABLE ? "Pageable" : "Pinned";
    bool from_host = seen->direction == DIRECTION_HTOD || seen->direction == DIRECTION_HTOH;
    bool to_host = seen->direction == DIRECTION_DTOH || seen->direction == DIRECTION_HTOH;
    char name[64];

    if (seen->kind == OP_SET)
        snprintf(name, sizeof name, "Memset (%s)", to_host ? host : "Device");
    else
        snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", direction_names[seen->direction],
                 from_host ? host : "Device", to_host ? host : "Device");
    return names_add(&trace->names, name);
}

static uint32_t shape_of(struct source *source, const struct spool_op *seen, uint32_t call)
{
    uint32_t attributes = map_get(&source->launch_attributes, call, 0);
    struct shape shape = {.direction = seen->kind == OP_COPY ? seen->direction : DIRECTION_NONE,
                          .flags = seen->shape_flags};

    if (seen->kind != OP_KERNEL) {
        shape.bytes = MAX(seen->bytes, 0);
        return trace_add_shape(source->trace, &shape);
    }
    for (int i = 0; i < 3; i++) {
        shape.grid[i] = seen->grid[i];
        shape.block[i] = seen->block[i];
        shape.cluster[i] = seen->cluster[i];
    }
    shape.registers = seen->registers;
    shape.shared_bytes = seen->shared_bytes;
    if (attributes != NONE) {
        shape.flags |= attributes & 0xff;
        shape.priority = (int16_t)(attributes >> 8);
    }
    return trace_add_shape(source->trace, &shape);
}

static bool is_delay(const struct source *source, const struct spool_op *seen)
{
    return seen->kind == OP_KERNEL &&
           !strcmp(trace_name(source->trace, source_name(source, seen->name)), SPOOL_DELAY_KERNEL);
}

static struct op op_make(struct source *source, const struct spool_op *seen, uint32_t call)
{
    struct op op = OP_BLANK;

    op.name = seen->kind == OP_KERNEL ? source_name(source, seen->name)
                                      : transfer_name(source->trace, seen);
    op.kind = is_delay(source, seen) ? OP_DELAY : seen->kind;
    op.call = call;
    op.start_ns = seen->start_ns;
    op.end_ns = seen->end_ns;
    op.correlation = seen->correlation;
    op.channel = seen->channel;
    op.stream = source_stream(source, seen->place, seen->device);
    op.shape = shape_of(source, seen, call);
    return op;
}

void source_add_tied(struct source *source, const struct spool_op *seen, uint32_t call)
{
    struct trace *trace = source->trace;

    array_push(&trace->ops, op_make(source, seen, call));
    if (call != NONE && trace->calls.items[call].role == CALL_GRAPH_LAUNCH)
        array_push(&source->graph_ops, (struct graph_op){seen->node, call, trace->ops.count - 1});
}

void source_add_untied(struct source *source, const struct spool_op *seen)
{
    if (seen->start_ns < source->trace->calls.items[source->first_call].start_ns)
        return;
    source->losses.untied++;
    source_add_tied(source, seen, NONE);
}

/* CUPTI may also stop reporting the calls of a thread whose id is stuck. Its kernels show it. */
static void unclaimed_note(struct source *source, const struct spool_op *seen)
{
    uint32_t count = map_get(&source->unclaimed, seen->correlation, 0);

    if (seen->kind != OP_KERNEL || seen->node || !seen->correlation)
        return;
    count = count == NONE ? 1 : count + 1;
    map_put(count < STUCK_KERNELS ? &source->unclaimed : &source->stuck, seen->correlation, 0,
            count);
}

void source_add_op(struct source *source, const struct spool_op *seen)
{
    if (!time_is_sound(seen->start_ns) || !time_is_sound(seen->end_ns) ||
        seen->end_ns < seen->start_ns || seen->kind > OP_SET || seen->direction >= DIRECTIONS) {
        source->losses.unsound++;
        return;
    }
    if (is_delay(source, seen) && !seen->node) {
        array_push(&source->delay_ops, op_make(source, seen, NONE));
        return;
    }
    if (source_is_stuck(source, seen->correlation)) {
        if (seen->node)
            source_add_untied(source, seen);
        else
            array_push(&source->strays, *seen);
        return;
    }

    uint32_t call = map_get(&source->launches, seen->correlation, 0);

    if (call == NONE && map_get(&source->own_calls, seen->correlation, 0) != NONE)
        return;
    if (call == NONE)
        unclaimed_note(source, seen);
    /* CUPTI goes on collecting for a moment after a window has closed. */
    if (call == NONE && (source->control->mode != WINDOW_WHOLE || source->spool->header.from_ns))
        return;
    source->losses.callless += call == NONE;
    source_add_tied(source, seen, call);
}

/* A free counts as a wait for the device if work was running when it began, and none that had been
 * launched before was when it returned. */
void source_settle_frees(struct source *source)
{
    struct trace *trace = source->trace;
    uint32_t count = trace->calls.count - source->first_call, next_free = 0;
    struct call *calls = trace->calls.items + source->first_call;
    int64_t *ends_ns = zeroed_new(count, sizeof *ends_ns);
    int64_t *busy_until_ns = zeroed_new(trace->devices.count, sizeof *busy_until_ns);

    for (uint32_t i = source->first_op; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];

        if (op->call != NONE && ends_ns[op->call - source->first_call] < op->end_ns)
            ends_ns[op->call - source->first_call] = op->end_ns;
    }
    for (uint32_t i = 0; next_free < source->frees.count; i++) {
        bool frees = source->frees.items[next_free] == source->first_call + i;

        next_free += frees;
        if (calls[i].stream == NONE)
            continue;

        int64_t *until_ns = &busy_until_ns[trace->streams.items[calls[i].stream].device];

        if (frees && *until_ns > calls[i].start_ns && *until_ns <= calls[i].end_ns)
            calls[i].role = CALL_DEVICE_SYNC;
        *until_ns = MAX(*until_ns, ends_ns[i]);
    }
    free(ends_ns);
    free(busy_until_ns);
}

/* CUPTI prepares each node at each launch, which then takes many times as long. That cost is at
 * most the launch's own time, whatever the recorder has spent before the launch. */
void source_charge_graphs(struct source *source)
{
    struct trace *trace = source->trace;
    int64_t node_ns = CLAMP(source->control->cost.node_ns, 0, NS_PER_MS);
    uint32_t *nodes = zeroed_new(trace->calls.count, sizeof *nodes); /* charged so far */

    for (uint32_t i = source->first_op; i < trace->ops.count; i++) {
        uint32_t index = trace->ops.items[i].call;
        struct call *call = index == NONE ? NULL : &trace->calls.items[index];

        if (!call || call->role != CALL_GRAPH_LAUNCH)
            continue;

        int64_t left_ns = call->end_ns - call->start_ns - nodes[index]++ * node_ns;

        call->overhead_ns = MIN(call->overhead_ns + CLAMP(left_ns, 0, node_ns), UINT32_MAX);
    }
    free(nodes);
}
