#include "replay/run/settle.h"

#include "base/number.h"
#include "model/graph/dependencies.h"

enum {
    ENGINES = 2, /* copy engines of a GPU: up and down */
};

/* Bounds on time, carried forwards and then backwards along the dependency graph. */
struct time_bounds {
    const struct plan *plan;
    struct run *run;
    struct dep_graph deps;
    int64_t *completed_ns; /* for each command: at the soonest, and going backwards, the latest */
    int64_t *engines_ns;
    int64_t *earliest_ns; /* for each task, the start that its predecessors allow */
};

/* The margin is only the cost table's estimate, so it moves no start to before FREE_NS. */
static void stand_in_settle(struct interval *times, const struct replay_shm *shm,
                            const struct work *work, int64_t free_ns)
{
    int64_t stamped_ns = replay_shm_time_ns(shm, times->start_ns);
    int64_t after_ns = MAX(work->margin_ns, 0) / 2;
    int64_t end_ns = MAX(stamped_ns, replay_shm_time_ns(shm, times->end_ns)) + after_ns;
    /* What a stand-in held for in place of a gap comes off its start. */
    int64_t start_ns = MAX(stamped_ns - (work->margin_ns - after_ns), MIN(stamped_ns, free_ns));

    *times = (struct interval){MIN(start_ns, end_ns), end_ns};
}

/* The bound of the copy engine that LAUNCH uses; UNSHARED_NS for a transfer within the GPU. */
static int64_t *engine_of(struct time_bounds *bounds, const struct planned_launch *launch,
                          int64_t *unshared_ns)
{
    size_t gpu = bounds->plan->contexts.items[launch->context].gpu;
    uint8_t kind = launch->work.kind;

    if (kind >= WORK_DEVICE_COPY)
        return unshared_ns;
    return &bounds->engines_ns[gpu * ENGINES +
                               (kind == WORK_DOWNLOAD || kind == WORK_PAGEABLE_DOWNLOAD)];
}

/* Returns the soonest that it can have ended: its wait for the engine is only a guess. */
static int64_t transfer_place(struct time_bounds *bounds, const struct replay_shm *shm,
                              uint32_t task, int64_t earliest_ns)
{
    const struct plan *plan = bounds->plan;
    const struct planned_launch *launch = &plan->launches[task];
    struct interval *times = &bounds->run->tasks[task];
    int64_t unshared_ns = 0, *engine_ns = engine_of(bounds, launch, &unshared_ns);
    int64_t duration_ns = work_transfer_ns(&launch->work, plan->costs);
    int64_t end_ns = launch->stamp == NONE
                         ? MAX(earliest_ns, *engine_ns) + duration_ns
                         : replay_shm_time_ns(shm, times->start_ns) - plan->costs->gap_ns;

    end_ns = MAX(end_ns, earliest_ns);
    *times = (struct interval){MAX(end_ns - duration_ns, earliest_ns), end_ns};
    *engine_ns = MAX(*engine_ns, end_ns);
    bounds->earliest_ns[task] = earliest_ns;
    return MIN(end_ns, earliest_ns + duration_ns);
}

/* Places a real op that a marker follows, and returns when its stream goes on. A marker that had to
 * wait for its own launch tells only that the op had ended by then. */
static int64_t marked_place(struct time_bounds *bounds, const struct replay_shm *shm, uint32_t task,
                            int64_t earliest_ns, struct interval call)
{
    const struct gpu_costs *costs = bounds->plan->costs;
    struct interval *times = &bounds->run->tasks[task];
    int64_t marker_ns = replay_shm_time_ns(shm, times->start_ns) - costs->smallest.margin_ns / 2;
    int64_t end_ns = MAX(marker_ns - costs->gap_ns, call.start_ns);
    int64_t start_ns = MIN(earliest_ns, end_ns);

    if (marker_ns < call.end_ns + 2 * costs->wake_ns)
        start_ns =
            MAX(start_ns, end_ns - work_transfer_ns(&bounds->plan->launches[task].work, costs));
    *times = (struct interval){start_ns, end_ns};
    bounds->earliest_ns[task] = start_ns;
    return marker_ns + costs->smallest.fixed_ns;
}

/* Places TASK, which CALL launched and its stream allows at READY_NS. Returns when the stream goes
 * on. */
static int64_t task_place(struct time_bounds *bounds, const struct replay_shm *shm, uint32_t task,
                          int64_t ready_ns, struct interval call)
{
    const struct plan *plan = bounds->plan;
    const struct work *work = &plan->launches[task].work;
    int64_t sent_ns = MIN(call.start_ns + plan->costs->launch_ns, call.end_ns);
    int64_t earliest_ns = MAX(ready_ns + plan->costs->gap_ns, sent_ns) + work->stall_ns;

    if (work->kind == WORK_STAND_IN) {
        stand_in_settle(&bounds->run->tasks[task], shm, work,
                        work->overlapped ? call.start_ns : MAX(call.start_ns, ready_ns));
        return bounds->run->tasks[task].end_ns;
    }
    if (work->real && plan->launches[task].stamp != NONE)
        return marked_place(bounds, shm, task, earliest_ns, call);
    return transfer_place(bounds, shm, task, earliest_ns);
}

static void earliest_times_find(struct time_bounds *bounds, const struct replay_shm *shm)
{
    const struct graph *graph = bounds->plan->graph;
    struct interval call = {0};
    bool in_cuda_graph = false;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        int64_t ready_ns = dep_latest_ns(&bounds->deps, i, bounds->completed_ns, 0);

        if (in_cuda_graph)
            bounds->run->commands[i] = (struct interval){call.end_ns, call.end_ns};
        else
            call = bounds->run->commands[i];
        in_cuda_graph ^= command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END;
        bounds->completed_ns[i] = command->kind == COMMAND_LAUNCH
                                      ? task_place(bounds, shm, command->operand, ready_ns, call)
                                      : ready_ns;
    }
}

/* Makes a task end by LIMIT_NS. A stand-in gives up no more than its margin. */
static void task_limit(struct time_bounds *bounds, uint32_t task, int64_t limit_ns)
{
    const struct planned_launch *launch = &bounds->plan->launches[task];
    const struct work *work = &launch->work;
    struct interval *times = &bounds->run->tasks[task];
    int64_t excess_ns = times->end_ns - MIN(times->end_ns, limit_ns);

    if (work->kind == WORK_STAND_IN) {
        times->end_ns = MAX(times->end_ns - CLAMP(work->margin_ns, 0, excess_ns), times->start_ns);
        return;
    }

    int64_t unshared_ns = NEVER, *engine_ns = engine_of(bounds, launch, &unshared_ns);
    int64_t duration_ns = times->end_ns - times->start_ns, earliest_ns = bounds->earliest_ns[task];

    times->end_ns -= excess_ns;
    /* It makes way for the next on its engine, as far as it can have run sooner. */
    if (launch->stamp == NONE)
        times->end_ns = MIN(times->end_ns, MAX(*engine_ns, earliest_ns + duration_ns));
    times->start_ns = MIN(MAX(times->end_ns - duration_ns, earliest_ns), times->end_ns);
    *engine_ns = MIN(*engine_ns, times->start_ns);
}

static void latest_times_apply(struct time_bounds *bounds)
{
    const struct graph *graph = bounds->plan->graph;

    for (uint32_t i = 0; i < graph->commands.count; i++)
        bounds->completed_ns[i] = NEVER;
    for (size_t i = 0; i < (size_t)bounds->plan->gpu_count * ENGINES; i++)
        bounds->engines_ns[i] = NEVER;
    for (uint32_t i = graph->commands.count; i-- > 0;) {
        const struct command *command = &graph->commands.items[i];
        int64_t limit_ns = bounds->completed_ns[i];

        if (command_syncs(command)) {
            limit_ns = MIN(limit_ns, bounds->run->commands[i].end_ns);
        } else if (command->kind == COMMAND_LAUNCH) {
            task_limit(bounds, command->operand, limit_ns);
            limit_ns = bounds->run->tasks[command->operand].start_ns;
        }
        dep_each (edge, &bounds->deps, i)
            if (edge->kind != DEP_COLLECTIVE)
                bounds->completed_ns[edge->from] = MIN(bounds->completed_ns[edge->from], limit_ns);
    }
}

void run_settle(struct replay_shm *shm, const struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct time_bounds bounds = {
        .plan = plan,
        .run = &shm->run,
        .deps = dep_graph_build(graph),
        .completed_ns = zeroed_new(graph->commands.count, sizeof(int64_t)),
        .engines_ns = zeroed_new((size_t)plan->gpu_count * ENGINES, sizeof(int64_t)),
        .earliest_ns = zeroed_new(graph->tasks.count, sizeof(int64_t)),
    };

    earliest_times_find(&bounds, shm);
    latest_times_apply(&bounds);
    dep_graph_free(&bounds.deps);
    free(bounds.completed_ns);
    free(bounds.engines_ns);
    free(bounds.earliest_ns);
}
