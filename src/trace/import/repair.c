#include "trace/import/repair.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "trace/order.h"

/* Clocks that differ by less than this change no answer. */
#define CLOCK_TOLERANCE_NS (10 * NS_PER_US)

/* The share of the samples that may come from a wrong link or a wrong time. */
#define OUTLIERS 0.1

enum {
    LEAST_EARLY_KERNELS = 3
};

/* Where the next op ends later, it may have been launched to overlap. Ops without a call may be the
 * branches of a graph, all logged on one stream. */
void overlong_ops_trim(struct trace *trace)
{
    uint32_t *order = ops_by_stream(trace);

    for (uint32_t i = 1; i < trace->ops.count; i++) {
        struct op *op = &trace->ops.items[order[i - 1]];
        const struct op *next = &trace->ops.items[order[i]];

        if (op->flags & OP_OUT_OF_ORDER && op->call != NONE && op->stream == next->stream &&
            op->end_ns > next->end_ns)
            op->end_ns = next->start_ns;
    }
    free(order);
}

/* By how much kernels start before their launches do; 0 if hardly any does. */
static int64_t kernel_lead_ns(const struct trace *trace)
{
    time_array leads = {0};

    array_each (op, &trace->ops)
        if (op->kind == OP_KERNEL && op->call != NONE &&
            op->start_ns < trace->calls.items[op->call].start_ns)
            array_push(&leads, trace->calls.items[op->call].start_ns - op->start_ns);
    times_sort(leads.items, leads.count);

    int64_t lead_ns = leads.count < LEAST_EARLY_KERNELS
                          ? 0
                          : times_percentile(leads.items, leads.count, 1 - OUTLIERS);

    array_free(&leads);
    return lead_ns;
}

/* By how much ops could be later, and still end before the host waits for them return. */
static int64_t sync_slack_ns(const struct trace *trace)
{
    uint32_t *latest = indexes_new(trace->streams.count), last = NONE; /* the ops that end last */
    const struct op *ops = trace->ops.items;
    struct launches launches = {0};
    time_array slacks = {0};

    launches_index(&launches, trace);
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        uint32_t awaited = NONE;

        for (uint32_t j = launches.first[i]; j < launches.first[i + 1]; j++) {
            uint32_t op = latest[ops[launches.ops[j]].stream] = launches.ops[j];

            last = last == NONE || ops[op].end_ns > ops[last].end_ns ? op : last;
        }
        if (call->role == CALL_STREAM_SYNC && call->stream != NONE)
            awaited = latest[call->stream];
        else if (call->role == CALL_DEVICE_SYNC && trace->devices.count == 1)
            awaited = last;
        if (awaited != NONE)
            array_push(&slacks, call->end_ns - ops[awaited].end_ns);
    }
    times_sort(slacks.items, slacks.count);

    int64_t slack_ns =
        slacks.count ? times_percentile(slacks.items, slacks.count, OUTLIERS) : INT64_MAX;

    array_free(&slacks);
    launches_free(&launches);
    free(latest);
    return slack_ns;
}

/* Left alone, the difference would count as host time in every wait for the GPU. */
void gpu_clock_align(struct trace *trace)
{
    int64_t shift_ns = kernel_lead_ns(trace);

    if (shift_ns > CLOCK_TOLERANCE_NS) {
        int64_t slack_ns = sync_slack_ns(trace);

        shift_ns = MIN(shift_ns, slack_ns);
    }
    if (shift_ns <= CLOCK_TOLERANCE_NS)
        return;
    array_each (op, &trace->ops) {
        op->start_ns += shift_ns;
        op->end_ns += shift_ns;
    }
    trace_add_anomaly(trace, "shifted_op", trace->ops.count,
                      "ops moved later, as the GPU's clock was behind the host's");
}
