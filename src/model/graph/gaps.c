#include "model/graph/gaps.h"

#include "base/number.h"
#include "base/timeset.h"

int64_t *gap_starts_new(const struct trace *trace)
{
    int64_t *starts_ns = zeroed_new(trace->calls.count, sizeof *starts_ns);
    uint32_t *latest =
        indexes_new(trace->threads.count); /* the call of each worker that ends last */

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        uint32_t *slot = &latest[call_worker(call)];
        const struct call *before = *slot == NONE ? NULL : &trace->calls.items[*slot];
        const struct step *step = call->step == NONE ? NULL : &trace->steps.items[call->step];
        int64_t start_ns = before ? before->end_ns : call->start_ns;

        if (before && step && before->step != call->step)
            start_ns += step->idle_ns;
        starts_ns[i] = MIN(start_ns, call->start_ns);
        if (!before || before->end_ns < call->end_ns)
            *slot = i;
    }
    free(latest);
    return starts_ns;
}

float *gap_shares_new(const struct trace *trace, const index_array *ranges)
{
    timeset *covered = zeroed_new(trace->threads.count, sizeof *covered);
    int64_t *starts_ns = gap_starts_new(trace);
    float *shares = zeroed_new(trace->calls.count, sizeof *shares);

    array_each (index, ranges) {
        const struct annotation *range = &trace->annotations.items[*index];

        timeset_add(&covered[range->thread], range->start_ns, range->end_ns);
    }
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        int64_t own_ns = timeset_within(&covered[call->thread], starts_ns[i], call->start_ns);
        int64_t owners_ns =
            timeset_within(&covered[call_worker(call)], starts_ns[i], call->start_ns);

        shares[i] =
            (float)((double)MAX(own_ns, owners_ns) / (double)MAX(call->start_ns - starts_ns[i], 1));
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&covered[i]);
    free(covered);
    free(starts_ns);
    return shares;
}
