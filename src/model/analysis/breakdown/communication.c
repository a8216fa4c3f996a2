/* Communication within the scope: how fast each kind of collective transfers, and which rank keeps
 * the others waiting, and why. */
#include "base/number.h"
#include "base/stats.h"
#include "model/analysis/breakdown/parts.h"
#include "model/graph/collectives.h"

const char *const lateness_names[LATENESSES] = {"compute", "copy", "host", "unknown"};

/* An excess that explains less of the others' waiting than this is not named as its reason. */
#define EXPLAINING_SHARE 0.25

void transfers_measure(struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;
    struct collective_times *times = collective_times_new(trace);
    bool *counted = zeroed_new(trace->collectives.count, sizeof *counted);

    array_each (op, &trace->ops) {
        if (op->collective == NONE || counted[op->collective] ||
            !breakdown->scope.ops[array_index(&trace->ops, op)])
            continue;

        const struct collective *collective = &trace->collectives.items[op->collective];
        const struct collective_times *all = &times[op->collective];
        struct transfer_total *total = &breakdown->transfers[collective->kind];
        int64_t time_ns = all->complete ? all->last_end_ns - all->last_start_ns + all->buffered_ns
                                        : op->end_ns - op->start_ns;
        double bus_bytes = collective_bus_bytes(collective);

        counted[op->collective] = true;
        total->count++;
        total->incomplete += !all->complete;
        total_add(&total->time_ns, time_ns);
        total->bus_bytes += bus_bytes;
        total->sized_ns += bus_bytes > 0 ? (double)time_ns : 0;
    }
    free(counted);
    free(times);
}

/* What GPU spends on CAUSE in a step. */
static int64_t spent_ns(const struct gpu_usage *gpu, enum lateness cause)
{
    int64_t time_ns = cause == LATE_HOST   ? gpu->idle_cause_ns[CAUSE_HOST]
                      : cause == LATE_COPY ? gpu->usage.work_ns[WORK_COPY]
                                           : gpu->usage.work_ns[WORK_COMPUTE];

    return (int64_t)MIN((double)time_ns / gpu->turns, TRACE_TIME_LIMIT_NS);
}

/* The reason is what its GPU has most of beyond the median of the others. */
static void straggler_explain(struct straggler *straggler, const struct breakdown *breakdown)
{
    const struct gpu_usage *own = breakdown_gpu_of(breakdown, straggler->process);
    double least_ns = EXPLAINING_SHARE * straggler_step_wait_ns(breakdown, straggler);
    time_array others = {0};

    straggler->reason = LATE_UNKNOWN;
    for (enum lateness cause = 0; own && cause < LATE_UNKNOWN; cause++) {
        others.count = 0;
        array_each (gpu, &breakdown->gpus)
            if (gpu != own)
                array_push(&others, spent_ns(gpu, cause));

        int64_t excess_ns = spent_ns(own, cause) - times_median(others.items, others.count);

        if (others.count && (double)excess_ns >= least_ns && excess_ns > straggler->excess_ns) {
            straggler->reason = cause;
            straggler->excess_ns = excess_ns;
        }
    }
    array_free(&others);
}

const struct gpu_usage *breakdown_gpu_of(const struct breakdown *breakdown, uint32_t process)
{
    array_each (gpu, &breakdown->gpus)
        if (gpu->processes == 1 && breakdown->trace->devices.items[gpu->device].process == process)
            return gpu;
    return NULL;
}

static int straggler_compare(const void *left, const void *right)
{
    const struct straggler *a = left, *b = right;

    return a->wait_ns != b->wait_ns ? COMPARE(b->wait_ns, a->wait_ns)
                                    : COMPARE(a->process, b->process);
}

/* For each collective, whether several ops were the last to join it: then none is to blame. */
static bool *ties_find(const struct trace *trace, const uint32_t *stragglers)
{
    bool *tied = zeroed_new(trace->collectives.count, sizeof *tied);

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t last = op->collective == NONE ? NONE : stragglers[op->collective];

        if (last != NONE && last != i && trace->ops.items[last].start_ns == op->start_ns)
            tied[op->collective] = true;
    }
    return tied;
}

void stragglers_measure(struct breakdown *breakdown, const struct explanation *explanation)
{
    const struct trace *trace = breakdown->trace;
    struct straggler *all = zeroed_new(trace->processes.count, sizeof *all);
    bool *counted = zeroed_new(trace->collectives.count, sizeof *counted);
    bool *tied = ties_find(trace, explanation->stragglers);

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t index = op->collective == NONE ? NONE : explanation->stragglers[op->collective];

        if (index == NONE || !breakdown->scope.ops[i] || op->flags & OP_BUFFERED ||
            counted[op->collective])
            continue;

        const struct op *last = &trace->ops.items[index];
        struct straggler *straggler = &all[op_process(trace, last)];

        counted[op->collective] = true;
        breakdown->collectives++;
        if (tied[op->collective])
            continue;
        straggler->collectives++;
        total_add(&straggler->wait_ns, MIN(last->start_ns, op->end_ns) - op->start_ns);
    }
    for (uint32_t i = 0; i < trace->processes.count; i++) {
        all[i].process = i;
        if (!all[i].collectives)
            continue;
        straggler_explain(&all[i], breakdown);
        array_push(&breakdown->stragglers, all[i]);
    }
    array_sort(&breakdown->stragglers, straggler_compare);
    free(all);
    free(counted);
    free(tied);
}
