/* --scale SEL=FACTOR: multiplies the duration of ops, the host's time in calls, or its gaps. */
#include <math.h>

#include "base/number.h"
#include "model/graph/collectives.h"
#include "model/whatif/rewrite.h"

static int time_scale(int64_t *time_ns, double factor, struct error *err)
{
    double scaled_ns = round((double)*time_ns * factor);

    if (scaled_ns > TRACE_TIME_LIMIT_NS)
        return error_set(err, STATUS_INPUT, "the factor makes something last for years");
    *time_ns = (int64_t)scaled_ns;
    return 0;
}

static int tasks_scale(struct rewrite *rewrite, double factor)
{
    struct collective_times *times = collective_times_new(rewrite->trace);
    bool scales_waiting = false;
    int rc = 0;

    array_each (task, &rewrite->graph->tasks) {
        if (rc || !rewrite->matches[array_index(&rewrite->graph->tasks, task)])
            continue;

        const struct op *op = &rewrite->trace->ops.items[task->op];

        scales_waiting |=
            op_is_collective(op) && (op->collective == NONE || !times[op->collective].complete);
        task->flags |= TASK_SCALED;
        rc = time_scale(&task->duration_ns, factor, rewrite->err);
    }
    free(times);
    if (scales_waiting)
        warnings_add(
            rewrite->warnings,
            "--scale also scales the time in which collectives wait for ranks that are not "
            "in the trace, which a faster network would not; --network allows for that");
    return rc;
}

/* Goes backwards, because an op without a call splits the gap of the call that follows it. */
static int host_scale(struct rewrite *rewrite, double factor, int64_t leftover_ns)
{
    const struct selection *selection = &rewrite->selection;
    double share = 0;

    for (uint32_t i = rewrite->graph->commands.count; i--;) {
        struct command *command = &rewrite->graph->commands.items[i];

        if (command->call != NONE)
            share = selection->gap_shares ? selection->gap_shares[command->call]
                                          : (float)selection->calls[command->call];
        if (share <= 0 || command->flags & COMMAND_IDLE)
            continue;

        int64_t *time_ns = selection->gaps ? &command->gap_ns : &command->cost_ns;
        double least = MIN((double)leftover_ns / MAX(share * (double)*time_ns, 1), 1);

        if (time_scale(time_ns, 1 - share + share * MAX(factor, least), rewrite->err))
            return -1;
    }
    return 0;
}

int scale_apply(struct rewrite *rewrite, const struct change *change)
{
    if (change->factor == 1)
        return 0;
    if (rewrite->selection.ops)
        return tasks_scale(rewrite, change->factor);
    return host_scale(rewrite, change->factor,
                      rewrite->setting->estimate == ESTIMATE_SLOWEST ? change->leftover_ns : 0);
}
