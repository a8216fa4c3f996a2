#include "model/sim/backlog.h"

#include "base/number.h"
#include "model/sim/fit.h"

/* For each worker, its first call that waits for the GPU, and so ends its head start. */
static uint32_t *first_waits_find(const struct trace *trace)
{
    uint32_t *firsts = indexes_new(trace->threads.count);

    for (uint32_t i = trace->calls.count; i--;) {
        const struct call *call = &trace->calls.items[i];

        if ((call->role >= CALL_EVENT_SYNC && call->role <= CALL_DEVICE_SYNC) ||
            call->flags & (CALL_BLOCKS | CALL_DRAINS))
            firsts[call_worker(call)] = i;
    }
    return firsts;
}

static bool has_head_start(const struct trace *trace, const uint32_t *first_waits,
                           const struct op *op)
{
    return op->call != NONE && op->call < first_waits[call_worker(&trace->calls.items[op->call])];
}

static int64_t typical_latency_ns(const struct model *model, const struct op *op)
{
    return model->fit->gpus[op_gpu(model->trace, op)].latencies_ns[LATENCY_LAUNCH];
}

void backlog_remove(struct model *model)
{
    const struct trace *trace = model->trace;
    uint32_t *first_waits = first_waits_find(trace);
    int64_t unused_ns = has_head_start(trace, first_waits, trace->ops.items) ? INT64_MAX : 0;

    array_each (op, &trace->ops)
        if (has_head_start(trace, first_waits, op))
            unused_ns = MIN(unused_ns, op->start_ns - trace->calls.items[op->call].end_ns -
                                           typical_latency_ns(model, op));
    for (uint32_t i = 0; unused_ns > STALL_NS && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        float *latency_ns = &model->fit->ops[i].latencies_ns[LATENCY_LAUNCH];
        double typical_ns = (double)typical_latency_ns(model, op);

        if (has_head_start(trace, first_waits, op) && *latency_ns > typical_ns)
            *latency_ns = (float)MAX(*latency_ns - (double)unused_ns, typical_ns);
    }
    free(first_waits);
}
