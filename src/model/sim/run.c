#include "model/sim/run.h"

struct run *run_new(const struct graph *graph)
{
    struct run *run = zeroed_new(1, sizeof *run);

    run->commands = zeroed_new(graph->commands.count, sizeof *run->commands);
    run->tasks = zeroed_new(graph->tasks.count, sizeof *run->tasks);
    return run;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    free(run->commands);
    free(run->tasks);
    free(run);
}

static int intervals_check(const struct interval *intervals, uint32_t count, struct error *err)
{
    for (const struct interval *at = intervals; at < intervals + count; at++) {
        if (at->start_ns < -TRACE_TIME_LIMIT_NS || at->end_ns > TRACE_TIME_LIMIT_NS)
            return error_set(err, STATUS_INPUT, "the run would take more than three years");
        if (at->start_ns > at->end_ns)
            return error_set(err, STATUS_INPUT, "the run has times that go backwards");
    }
    return 0;
}

int run_check(const struct run *run, const struct graph *graph, struct error *err)
{
    if (intervals_check(run->commands, graph->commands.count, err))
        return -1;
    return intervals_check(run->tasks, graph->tasks.count, err);
}
