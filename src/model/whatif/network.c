/* --network FACTOR: multiplies the time in which communication transfers, and not that in which it
 * waits for its peers.
 *
 * Where the trace has all the ranks of a collective, a task's duration is its transfer already.
 * Elsewhere it may be nearly all waiting, so the transfer is only bracketed: it takes at least what
 * its bytes need on the fastest link, and at most the whole duration. */
#include <math.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/collectives.h"
#include "model/whatif/rewrite.h"

/* NVLink 5 in one direction, and the time of the smallest collective on it. */
#define FASTEST_BYTES_PER_NS 900.0
#define LEAST_TRANSFER_NS (5.0 * NS_PER_US)

/* The part of DURATION_NS in which an op of the incomplete COLLECTIVE, or of none, transfers. */
static double transfer_guess_ns(const struct rewrite *rewrite, uint32_t collective,
                                double duration_ns, double factor)
{
    enum estimate_kind estimate = rewrite->setting->estimate;
    double bytes = collective == NONE
                       ? 0
                       : collective_bus_bytes(&rewrite->trace->collectives.items[collective]);
    double least_ns = MIN(LEAST_TRANSFER_NS + bytes / FASTEST_BYTES_PER_NS, duration_ns);

    if (estimate == ESTIMATE_BEST)
        return sqrt(least_ns * duration_ns);
    return (estimate == ESTIMATE_FASTEST) == (factor < 1) ? duration_ns : least_ns;
}

int network_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct trace *trace = rewrite->trace;
    struct collective_times *times = collective_times_new(trace);
    uint32_t count = 0, guessed = 0;
    int rc = 0;

    array_each (task, &rewrite->graph->tasks) {
        const struct op *op = task->op == NONE ? NULL : &trace->ops.items[task->op];

        if (rc || !op || !op_is_collective(op))
            continue;

        bool complete = op->collective != NONE && times[op->collective].complete;
        double duration_ns = (double)task->duration_ns;
        double transfer_ns =
            complete ? duration_ns
                     : transfer_guess_ns(rewrite, op->collective, duration_ns, change->factor);

        count += step_weight(rewrite->trace, op->step);
        guessed += !complete * step_weight(rewrite->trace, op->step);
        rc = task_set_duration(rewrite, task, duration_ns + transfer_ns * (change->factor - 1));
    }
    free(times);
    if (!count)
        return error_set(rewrite->err, STATUS_INPUT,
                         "the trace has no collectives; --comm GLOB names kernels that are");
    if (guessed && change->factor != 1)
        warnings_add(rewrite->warnings,
                     "%u of %u collective ops lack peers in the trace, so their waiting cannot be "
                     "told from their transfer, and the bounds allow for either: `weir import` the "
                     "profiles of all ranks to settle it",
                     guessed, count);
    return rc;
}
