#include "replay/run/transcript.h"

#include <inttypes.h>

#include "gpu/phase.h"
#include "model/graph/captured_match.h"
#include "replay/machine.h"

struct trace *transcript_of(const struct replay_run *run, struct error *err)
{
    int64_t transfers = 0, marked = 0;

    array_each (task, &run->graph->tasks) {
        uint32_t index = array_index(&run->graph->tasks, task);
        bool stood_in = run->plan->launches[index].work.kind == WORK_STAND_IN;

        task->flags |= stood_in && task->kind != OP_DELAY ? TASK_STAND_IN : 0;
        marked += run->bindings[index].marked;
        transfers += !stood_in && !run->bindings[index].marked;
    }

    struct trace *trace = run_to_trace(&run->shm->run, run->graph, "replay", err);

    if (!trace)
        return NULL;
    trace_add_anomaly(trace, "transfer_times_inferred", transfers,
                      "a replay does not time copies and sets: they stand between the kernels "
                      "and waits that it timed");
    trace_add_anomaly(trace, "start_inferred", marked,
                      "of a real op, a replay times only the end: it starts when all that it "
                      "waits for has ended, and so includes any wait for room on the GPU");
    if (marked) {
        trace_set_meta(trace, META_OVERHEAD, "measured");
        trace_set_meta(trace, META_OP_OVERHEAD_NS, "%" PRId64, marker_cost_ns(run->plan->costs));
    }
    return trace;
}

struct timing {
    int64_t *alone_ns; /* shared; for each captured op */
    const struct trace *trace;
    const struct gpu_costs *costs;
};

static int timing_serve(void *context, uint8_t request, struct error *err)
{
    const struct timing *timing = context;

    (void)request;
    return machine_time_alone(timing->alone_ns, timing->trace, timing->costs, err);
}

/* A task's duration becomes its op's `alone_ns`. */
static int durations_measure(struct graph *graph, const struct gpu_costs *costs, struct error *err)
{
    const struct trace *trace = graph->trace;
    struct timing timing = {shared_new(trace->capture->captured_ops.count * sizeof(int64_t)), trace,
                            costs};
    uint32_t *matches = captured_ops_match(trace);
    int rc = child_run(timing_serve, &timing, "timing the kernels alone", err);

    array_each (task, &graph->tasks) {
        uint32_t captured_op =
            rc || task->op == NONE || task->flags & TASK_SCALED ? NONE : matches[task->op];

        if (captured_op != NONE && timing.alone_ns[captured_op])
            task->duration_ns = timing.alone_ns[captured_op];
    }
    free(matches);
    shared_free(timing.alone_ns);
    return rc;
}

struct trace *transcript_measure(const struct model *model, struct graph *graph,
                                 enum kernel_mode mode, const struct gpu_costs *costs,
                                 struct error *err)
{
    struct replay_run run = {.options = {mode, .detailed = true}, .graph = graph};

    phase_enter("timing each kernel");

    bool failed = durations_measure(graph, costs, err) ||
                  replay_run_open(&run, model, graph, costs, err) ||
                  replay_runs_start(&run, 1, err) || replay_run_measure(&run, err);
    struct trace *trace = failed ? NULL : transcript_of(&run, err);

    replay_runs_close(&run, 1);
    return trace;
}
