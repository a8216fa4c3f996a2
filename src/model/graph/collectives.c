#include "model/graph/collectives.h"

#include "base/number.h"

struct collective_times *collective_times_new(const struct trace *trace)
{
    struct collective_times *all = zeroed_new(trace->collectives.count, sizeof *all);

    if (!trace->collectives.count)
        return all;
    array_each (op, &trace->ops) {
        if (op->collective == NONE)
            continue;

        struct collective_times *times = &all[op->collective];
        uint32_t ranks = trace->collectives.items[op->collective].ranks ?: 2;

        if (!times->ops)
            *times =
                (struct collective_times){.first_end_ns = INT64_MAX, .last_end_ns = op->end_ns};
        if (op->flags & OP_BUFFERED)
            times->buffered_ns = op->end_ns - op->start_ns;
        else
            times->first_end_ns = MIN(times->first_end_ns, op->end_ns);
        times->last_start_ns = op->start_ns;
        times->last_end_ns = MAX(times->last_end_ns, op->end_ns);
        times->complete = ++times->ops >= ranks && times->last_start_ns < times->first_end_ns;
    }
    return all;
}

double collective_bus_bytes(const struct collective *collective)
{
    double bytes = (double)MAX(collective->bytes, 0);
    double others = collective->ranks ? 1 - 1.0 / collective->ranks : 0;

    switch (collective->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return 2 * others * bytes;
    case COLLECTIVE_ALL_GATHER:
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_ALL_TO_ALL:
        return others * bytes;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_SEND_RECV:
        return bytes;
    default:
        return 0;
    }
}

bool trace_is_job(const struct trace *trace)
{
    uint32_t ranks = 0;

    array_each (process, &trace->processes)
        ranks += process->rank >= 0;
    return ranks > 1 && trace->collectives.count;
}

static void start_note(int64_t *start_ns, int64_t time_ns)
{
    *start_ns = MIN(*start_ns, time_ns);
}

int64_t *process_starts_new(const struct trace *trace)
{
    int64_t *starts_ns = zeroed_new(trace->processes.count, sizeof *starts_ns);
    const struct thread *threads = trace->threads.items;

    for (uint32_t i = 0; i < trace->processes.count; i++)
        starts_ns[i] = TRACE_TIME_LIMIT_NS;
    array_each (call, &trace->calls)
        start_note(&starts_ns[threads[call->thread].process], call->start_ns);
    array_each (range, &trace->annotations)
        start_note(&starts_ns[threads[range->thread].process], range->start_ns);
    array_each (op, &trace->ops)
        start_note(&starts_ns[op_process(trace, op)], op->start_ns);
    return starts_ns;
}
