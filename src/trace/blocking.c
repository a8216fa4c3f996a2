/* The times alone would not do: a short asynchronous copy often ends before its call returns. Nor
 * would the rules, as they say of several cases only that they may block. */
#include "trace/blocking.h"

#include <string.h>

#include "base/text.h"
#include "trace/order.h"

enum {
    /* How far the GPU's clock may run ahead of the host's: where only the times can tell, and
     * where they merely have to agree with a rule. */
    CLOCK_SLACK_NS = 2000,
    CLOCK_TOLERANCE_NS = 50000,
    /* A call that waited for less than this may just have been slow. */
    CLEAR_WAIT_NS = 30000,
    /* The driver sends a pageable upload up to this size along with its command. */
    INLINE_BYTES = 64 << 10,
};

/* EARLIER_END_NS is when the stream's previous op ended. */
static uint8_t copy_flags(const struct trace *trace, const struct op *copy, const struct call *call,
                          int64_t earlier_end_ns)
{
    const struct shape *shape = &trace->shapes.items[copy->shape];
    const char *name = trace_name(trace, call->name);
    bool synchronous = strstr(name, "Memcpy") && !strstr(name, "Async");
    bool pageable = shape->flags & SHAPE_PAGEABLE;
    bool on_device = shape->direction == DIRECTION_DTOD || shape->direction == DIRECTION_PEER;
    bool ended = copy->end_ns <= call->end_ns + CLOCK_SLACK_NS;
    bool drained = earlier_end_ns <= call->end_ns + CLOCK_SLACK_NS;
    /* A capture slows calls, and a wait that is guessed wrongly would hide races in it. */
    bool waited = !trace->capture && drained && earlier_end_ns > call->start_ns + CLEAR_WAIT_NS;

    /* HIP does not say whether host memory is pinned. */
    if (text_starts(name, "hip"))
        return ended && (synchronous || (waited && !on_device)) ? CALL_BLOCKS : 0;
    if (on_device)
        return 0;
    if (pageable && shape->direction == DIRECTION_HTOD) {
        bool staged = shape->bytes > INLINE_BYTES;

        if (ended && staged)
            return CALL_BLOCKS;
        return drained && (synchronous || staged || waited) ? CALL_DRAINS : 0;
    }
    if (synchronous || pageable || shape->direction == DIRECTION_HTOH)
        return copy->end_ns <= call->end_ns + CLOCK_TOLERANCE_NS ? CALL_BLOCKS : 0;
    return 0;
}

/* Only a synchronous memset of pinned memory blocks. */
static uint8_t set_flags(const struct trace *trace, const struct op *set, const struct call *call)
{
    const char *name = trace_name(trace, call->name);
    bool blocks = strstr(name, "Memset") && !strstr(name, "Async") &&
                  text_ends(trace_name(trace, set->name), "(Pinned)");

    return blocks && set->end_ns <= call->end_ns + CLOCK_TOLERANCE_NS ? CALL_BLOCKS : 0;
}

void trace_mark_blocking(struct trace *trace)
{
    uint32_t *order = ops_by_stream(trace);

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[order[i]];

        if ((op->kind != OP_COPY && op->kind != OP_SET) || op->call == NONE)
            continue;

        const struct op *earlier = i ? &trace->ops.items[order[i - 1]] : NULL;
        int64_t earlier_end_ns =
            earlier && earlier->stream == op->stream ? earlier->end_ns : INT64_MIN;
        struct call *call = &trace->calls.items[op->call];

        /* Of a call with several copies, the last decides. */
        if (call->role == CALL_LAUNCH)
            call->flags = (call->flags & ~(CALL_BLOCKS | CALL_DRAINS)) |
                          (op->kind == OP_SET ? set_flags(trace, op, call)
                                              : copy_flags(trace, op, call, earlier_end_ns));
    }
    free(order);
}
