#include "replay/run/caveats.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/time.h"

/* The shares of a time from which a difference is worth a warning. */
#define NOTICEABLE 0.02
#define LARGE 0.2

static void gpus_judge(struct warnings *warnings, const struct plan *plan, bool real)
{
    const struct graph *graph = plan->graph;

    array_each (stream, &plan->streams) {
        const struct device *device = &graph->devices.items[graph->streams.items[*stream].device];
        const char *name = trace_name(graph->trace, device->name);

        if (*name && strcmp(name, plan->costs->name) != 0)
            warnings_add(warnings,
                         "recorded on %s and replayed on %s: %s keep their recorded times, "
                         "while launches, copies and room on the SMs are this GPU's",
                         name, plan->costs->name, real ? "any stand-ins" : "kernels");
    }
    if (plan->gpu_count > 1)
        warnings_add(warnings, "replay on several GPUs has only been tested on a simulated driver");
    if (plan_shares_gpu(plan))
        warnings_note(warnings,
                      "processes that share a GPU take turns as this machine has them do: "
                      "the result holds under MPS only if it runs here too");
}

static void tasks_judge(struct warnings *warnings, const struct replay_run *run)
{
    const struct graph *graph = run->graph;
    uint32_t shapeless = 0, uncopied = 0, lonely = 0;
    double recorded_ns = 0, replayed_ns = 0;

    array_each (task, &graph->tasks) {
        const struct planned_launch *launch =
            &run->plan->launches[array_index(&graph->tasks, task)];

        if (launch->work.kind == WORK_OTHER)
            continue;
        if (launch->work.kind != WORK_STAND_IN) {
            recorded_ns += task->duration_ns;
            replayed_ns += work_transfer_ns(&launch->work, run->plan->costs);
        } else if (task->kind == OP_COPY || task->kind == OP_SET) {
            uncopied++;
        } else if (task->kind != OP_DELAY) {
            shapeless += !task_shape(graph, task)->grid[0];
            lonely += graph->trace->ops.items[task->op].collective != NONE && !launch->arrivals;
        }
    }
    if (shapeless)
        warnings_note(warnings, "%u kernels or graphs have no launch shape, and filled the GPU",
                      shapeless);
    if (uncopied)
        warnings_add(warnings,
                     "%u copies or sets are of unknown size, between GPUs or within the host, and "
                     "ran as delays of their recorded length",
                     uncopied);
    if (lonely)
        warnings_add(warnings, "%u collectives ran without their peers, and so waited for none",
                     lonely);

    const struct summary *first = run->rounds.items;
    double apart_ns = fabs(replayed_ns - recorded_ns);

    if (apart_ns > LARGE * recorded_ns && apart_ns > NOTICEABLE * (first->span_ns - first->idle_ns))
        warnings_add(warnings,
                     "the copies and sets take %s on this machine, and took %s as recorded",
                     duration_show(replayed_ns).text, duration_show(recorded_ns).text);
}

static void host_judge(struct warnings *warnings, const struct replay_run *run)
{
    const struct plan *plan = run->plan;

    if (run->lost_ns > NOTICEABLE * run->played_ns)
        warnings_add(warnings, "threads of the replay lacked a CPU for part of its time, which "
                               "slowed it: give it a free CPU for each recorded thread");
    for (uint32_t thread = 0; thread < plan->graph->threads.count; thread++) {
        double allowed_ns = 0, needed_ns = 0;

        array_each (action, &plan->threads[thread]) {
            const struct command *command = &plan->graph->commands.items[action->command];

            allowed_ns += command->gap_ns + command->cost_ns;
            needed_ns += command->kind == COMMAND_LAUNCH ? plan->costs->launch_ns : 0;
        }
        if (needed_ns - allowed_ns > NOTICEABLE * run->round_ns)
            warnings_add(warnings,
                         "a launch takes %s here, which is more than the recorded host needed: "
                         "where launches set the pace, the replay is too slow",
                         duration_show(plan->costs->launch_ns).text);
    }
}

/* Says how much of the kernels' time is the simulator's word and not the GPU's. */
static void interference_judge(struct warnings *warnings, const struct replay_run *run)
{
    const struct graph *graph = run->graph;
    double alone_ns = 0, together_ns = 0;
    bool real = replay_run_is_real(run);

    array_each (command, &graph->commands) {
        /* Beside real kernels, the stand-ins of warm-up do not count. */
        if (command->kind != COMMAND_LAUNCH ||
            (real &&
             (command->step == NONE || !(graph->steps.items[command->step].flags & STEP_STEADY))))
            continue;

        int64_t duration_ns = graph->tasks.items[command->operand].duration_ns;
        bool estimated = !run->plan->launches[command->operand].work.real;

        alone_ns += duration_ns;
        together_ns += MAX(estimated ? run->timings[command->operand].duration_ns : 0, duration_ns);
    }
    if (together_ns - alone_ns > NOTICEABLE * alone_ns)
        warnings_add(warnings,
                     "kernels overlap, and stand-ins compete only for room on the SMs: what the "
                     "real ones lose by sharing arithmetic, bandwidth and cache is the simulator's "
                     "estimate, and widens the bounds");
}

void caveats_add(struct warnings *warnings, const struct replay_run *run, bool is_baseline)
{
    gpus_judge(warnings, run->plan, replay_run_is_real(run));
    host_judge(warnings, run);
    interference_judge(warnings, run);
    if (is_baseline)
        tasks_judge(warnings, run);
    if (is_baseline && replay_run_is_real(run))
        bindings_judge(warnings, run->graph, run->bindings);
}
