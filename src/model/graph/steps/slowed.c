#include "model/graph/steps/slowed.h"

void steps_flag_slowed(struct trace *trace)
{
    int64_t from_ns, until_ns;

    if (!trace_capture_times(trace, &from_ns, &until_ns))
        return;

    int64_t *ends_ns = zeroed_new(trace->threads.count, sizeof *ends_ns);

    array_each (step, &trace->steps) {
        int64_t since_ns = step->number ? ends_ns[step->thread] : step->start_ns;

        if (since_ns < until_ns && step->end_ns > from_ns)
            step->flags |= STEP_CAPTURED;
        ends_ns[step->thread] = step->end_ns;
    }
    free(ends_ns);
}
