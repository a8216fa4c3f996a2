/* Ties the injected delays to the calls that the recorder wrote for them. They are launched from
 * inside CUPTI's callback for another call, so their correlation ids cannot be relied on. */
#include "base/number.h"
#include "record/convert/source.h"

static int start_compare(const void *left, const void *right)
{
    const struct op *a = left, *b = right;

    return a->stream != b->stream ? COMPARE(a->stream, b->stream)
                                  : COMPARE(a->start_ns, b->start_ns);
}

/* On each stream, the delays ran in the order of their calls. */
void source_add_delays(struct source *source)
{
    struct trace *trace = source->trace;
    const struct op *ops = source->delay_ops.items;
    uint32_t count = source->delay_ops.count, *next = indexes_new(trace->streams.count);

    array_sort(&source->delay_ops, start_compare);
    for (uint32_t i = count; i--;)
        next[ops[i].stream] = i;
    for (uint32_t i = 0; i < source->delay_calls.count; i++) {
        const struct call *call = &trace->calls.items[source->delay_calls.items[i]];
        uint32_t at = call->stream == NONE ? NONE : next[call->stream];

        while (at < count && ops[at].stream == call->stream &&
               ops[at].start_ns < call->start_ns - CLOCK_SLACK_NS)
            at++;
        if (at >= count || ops[at].stream != call->stream)
            continue;

        struct op op = ops[at];

        next[call->stream] = at + 1;
        op.call = source->delay_calls.items[i];
        array_push(&trace->ops, op);
    }
    free(next);
}
