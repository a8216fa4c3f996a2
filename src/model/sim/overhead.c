/* Takes a profiler's own cost out of a model, so that answers are for the unprofiled program.
 *
 * That cost can make a GPU-bound program launch-bound, and so change which what-if helps. `weir
 * record` measures it for each call. For other profilers it is estimated from what they log. */
#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "model/sim/excerpt.h"
#include "model/sim/fit.h"

/* What a profiler that did not measure its cost is taken to add to each thing that it logs. */
static const struct profiler_costs {
    const char *producer, *name;
    int64_t launch_ns, call_ns;
    int64_t framework_ns, python_ns;
} profilers[] = {
    {"pytorch", "PyTorch's profiler", 4500, 2500, 2900, 1000},
    {"nsys", "Nsight Systems", 1500, 500, 200, 0},
    {"xla", "XLA's profiler", 1500, 500, 200, 1000},
};

/* A guess never takes more than this part of an interval of host time. */
#define MOST_GUESSED_PART 0.75

enum {
    /* What tracing is taken to add between two kernels where that was not measured. */
    GUESSED_OP_NS = 150,
    /* Cost that did not fit before one call is taken from the next ones, up to this much. */
    MOST_OWED_NS = 200000,
};

static const struct profiler_costs *costs_find(const struct trace *trace)
{
    const char *producer = trace_meta(trace, META_PRODUCER);

    for (size_t i = 0; producer && i < LENGTH(profilers); i++)
        if (!strcmp(producer, profilers[i].producer))
            return &profilers[i];
    return NULL;
}

static int64_t overhead_guess(const struct profiler_costs *costs, const struct call *call)
{
    return (call_launches(call) ? costs->launch_ns : costs->call_ns) +
           call->framework_events * costs->framework_ns + call->python_events * costs->python_ns;
}

/* Tracing a graph costs time for each node, which swamps the cost of its launch. */
static int64_t graph_excess_ns(const struct model *model, const struct command *begin)
{
    const struct gpu_profile *gpu =
        &model->gpus[trace_stream_device(model->trace, begin->stream)->gpu];
    int64_t plain_ns = gpu->graph_launch_ns;

    for (const struct command *inside = begin; inside->kind != COMMAND_GRAPH_END; inside++)
        plain_ns += inside->kind == COMMAND_LAUNCH ? gpu->graph_launch_node_ns : 0;
    return MAX(begin->cost_ns - 2 * plain_ns, 0);
}

/* Takes up to WANTED_NS, and at most PART, from HOLDER's gap and COMMAND's cost in proportion. */
static int64_t command_shorten(struct command *holder, struct command *command, int64_t wanted_ns,
                               double part)
{
    double gap_ns = holder->flags & COMMAND_IDLE ? 0 : (double)holder->gap_ns;
    double all_ns = gap_ns + (double)command->cost_ns;
    int64_t taken_ns = (int64_t)MIN((double)wanted_ns, part * all_ns);

    if (taken_ns <= 0)
        return 0;

    int64_t from_gap_ns = (int64_t)((double)taken_ns * gap_ns / all_ns);
    int64_t from_cost_ns = MIN(taken_ns - from_gap_ns, command->cost_ns);

    holder->gap_ns -= from_gap_ns;
    command->cost_ns -= from_cost_ns;
    return from_gap_ns + from_cost_ns;
}

struct thread_debt {
    int64_t owed_ns;
    uint32_t next_call;      /* calls before it have been charged */
    struct command *implied; /* of the implied calls since the last real one, with most gap */
};

/* The command that has the gap before COMMAND's call. An implied call, which the program never
 * made, has the gap of the call that it was put before. */
static struct command *gap_holder_find(struct thread_debt *debt, const struct call *call,
                                       struct command *command)
{
    struct command *holder =
        debt->implied && debt->implied->gap_ns > command->gap_ns ? debt->implied : command;

    if (call->flags & CALL_IMPLIED && !(command->flags & COMMAND_WOKEN))
        debt->implied = holder;
    else if (!(command->flags & COMMAND_IMPLICIT))
        debt->implied = NULL;
    return holder;
}

/* With COSTS the overhead is guessed, and without it is the measured one. */
static void host_subtract(struct model *model, const struct profiler_costs *costs)
{
    const struct trace *trace = model->trace;
    struct thread_debt *debts = zeroed_new(trace->threads.count, sizeof *debts);
    uint32_t *removed_ns = zeroed_new(trace->calls.count, sizeof *removed_ns);

    model->fit->removed_ns = removed_ns;
    array_each (command, &model->graph->commands) {
        if (command->call == NONE)
            continue;

        const struct call *call = &trace->calls.items[command->call];
        struct thread_debt *debt = &debts[call->thread];
        int64_t excess_ns = 0;

        if (command->call >= debt->next_call) {
            debt->next_call = command->call + 1;
            debt->owed_ns = MIN(debt->owed_ns, MOST_OWED_NS) +
                            (costs ? overhead_guess(costs, call) : call->overhead_ns);
        }
        if (costs && command->kind == COMMAND_GRAPH_BEGIN)
            excess_ns = graph_excess_ns(model, command);
        command->cost_ns -= excess_ns;

        int64_t paid_ns = command_shorten(gap_holder_find(debt, call, command), command,
                                          debt->owed_ns, costs ? MOST_GUESSED_PART : 1);

        debt->owed_ns -= paid_ns;
        removed_ns[command->call] =
            (uint32_t)MIN(removed_ns[command->call] + paid_ns + excess_ns, UINT32_MAX);
        model->overhead_ns =
            weighted_sum_ns(model->overhead_ns, paid_ns + excess_ns, trace, call->step);
    }
    free(debts);
}

/* Takes EACH_NS from the gap before each kernel, and what that lacks from the kernel itself. */
static void gpu_subtract(struct model *model, int64_t each_ns)
{
    struct fit *fit = model->fit;

    for (uint32_t i = 0; i < model->trace->devices.count; i++) {
        int64_t *typical_ns = &fit->gpus[i].latencies_ns[LATENCY_STREAM];

        *typical_ns = MAX(*typical_ns - each_ns, 0);
    }
    array_each (task, &model->graph->tasks) {
        float *gap_ns = &fit->ops[task->op].latencies_ns[LATENCY_STREAM];
        int64_t from_gap_ns = (int64_t)CLAMP(*gap_ns, 0, (float)each_ns);

        if (task->kind != OP_KERNEL)
            continue;
        *gap_ns -= (float)from_gap_ns;
        task->duration_ns -= MIN(each_ns - from_gap_ns, task->duration_ns / 2);
    }
}

/* What lies between steps is counted too: it may lengthen a steady step's interval. */
static bool step_is_left_out(const struct trace *trace, uint32_t step, uint32_t steady_steps)
{
    return steady_steps && step != NONE && !step_is_typical(&trace->steps.items[step]);
}

static int64_t step_overhead_ns(const struct model *model, int64_t each_ns)
{
    const struct trace *trace = model->trace;
    uint32_t steady = 0;
    double sum_ns = 0;

    array_each (step, &trace->steps)
        steady += step_is_typical(step);
    array_each (call, &trace->calls)
        if (!step_is_left_out(trace, call->step, steady))
            sum_ns += (double)model->fit->removed_ns[array_index(&trace->calls, call)] *
                      step_weight(trace, call->step);
    array_each (op, &trace->ops)
        if (op->kind == OP_KERNEL && !step_is_left_out(trace, op->step, steady))
            sum_ns += (double)each_ns * step_weight(trace, op->step);
    return (int64_t)MIN(sum_ns / MAX(steady, 1), (double)TRACE_TIME_LIMIT_NS);
}

int overhead_subtract(struct model *model, struct warnings *warnings, struct error *err)
{
    const struct trace *trace = model->trace;
    const char *known = trace_meta(trace, META_OVERHEAD);
    const char *each = trace_meta(trace, META_OP_OVERHEAD_NS);
    const struct profiler_costs *costs = known ? NULL : costs_find(trace);
    int64_t each_ns = costs ? GUESSED_OP_NS : 0;

    if (!costs && (!known || strcmp(known, "measured") != 0)) {
        if (!known)
            warnings_note(warnings, "the profiler's own cost is unknown, and was left in");
        return 0;
    }
    if (each && !integer_parse(each, 0, NS_PER_MS, &each_ns))
        return error_set(err, STATUS_INPUT, "the trace's %s is not a time below 1 ms: %.40s",
                         META_OP_OVERHEAD_NS, each);
    host_subtract(model, costs);
    gpu_subtract(model, each_ns);
    model->step_overhead_ns = step_overhead_ns(model, each_ns);
    model->fit->overhead_guessed = costs;
    if (costs && model->overhead_ns)
        warnings_note(warnings,
                      "%s is estimated to have cost the host %s, which was subtracted; "
                      "--keep-overhead leaves it in",
                      costs->name, duration_show(model->overhead_ns).text);
    return 0;
}
