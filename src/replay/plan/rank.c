#include "replay/plan/rank.h"

#include "base/number.h"
#include "trace/capture/capture.h"

/* Sets, for each process of TRACE, whether it is of RANK. */
static int recorded_choose(const struct trace *trace, int32_t rank, bool *chosen, struct error *err)
{
    int32_t lowest = INT32_MAX, highest = -1, counted = 0;
    bool ranked = false, found = false;

    array_each (op, &trace->ops) {
        chosen[op_process(trace, op)] = true;
        ranked |= trace->processes.items[op_process(trace, op)].rank >= 0;
    }
    for (uint32_t i = 0; i < trace->processes.count; i++) {
        if (!chosen[i])
            continue;

        int32_t own = ranked ? trace->processes.items[i].rank : counted++;

        lowest = own < 0 ? lowest : MIN(lowest, own);
        highest = MAX(highest, own);
        chosen[i] = own == rank;
        found |= chosen[i];
    }
    return found ? 0
                 : error_set(err, STATUS_INPUT, "no rank %d in this trace: it has ranks %d to %d",
                             rank, lowest, highest);
}

int graph_keep_commands(struct graph *graph, const bool *kept, struct error *err)
{
    __typeof__(graph->tasks) tasks = {0};
    uint32_t count = 0;

    array_reserve(&tasks, graph->tasks.count);
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        struct command command = graph->commands.items[i];

        if (!kept[i])
            continue;
        if (command.kind == COMMAND_LAUNCH) {
            tasks.items[tasks.count] = graph->tasks.items[command.operand];
            command.operand = tasks.count++;
        }
        graph->commands.items[count++] = command;
    }
    graph->commands.count = count;
    array_free(&graph->tasks);
    graph->tasks = tasks;
    return graph_check(graph, err);
}

static int graph_keep_rank(struct graph *graph, int32_t rank, struct error *err)
{
    bool *chosen = zeroed_new(graph->trace->processes.count, sizeof *chosen);
    bool *kept = zeroed_new(graph->processes.count, sizeof *kept);
    bool *commands = zeroed_new(graph->commands.count, sizeof *commands);
    int rc = recorded_choose(graph->trace, rank, chosen, err);

    array_each (command, &graph->commands) {
        uint32_t op =
            command->kind == COMMAND_LAUNCH ? graph->tasks.items[command->operand].op : NONE;

        if (!rc && op != NONE && chosen[op_process(graph->trace, &graph->trace->ops.items[op])])
            kept[graph->threads.items[command->thread].process] = true;
    }
    for (uint32_t i = 0; !rc && i < graph->commands.count; i++)
        commands[i] = kept[graph->threads.items[graph->commands.items[i].thread].process];
    if (!rc && (rc = graph_keep_commands(graph, commands, err)))
        error_prefix(err, "this rank cannot run without the others");
    free(commands);
    free(chosen);
    free(kept);
    return rc;
}

struct graph *rank_graph_new(const struct setting *setting, const struct model *model, int32_t rank,
                             struct warnings *warnings, struct error *err)
{
    struct graph *graph = setting_apply(setting, model, warnings, err);

    if (graph && rank >= 0 && graph_keep_rank(graph, rank, err)) {
        graph_free(graph);
        return NULL;
    }
    return graph;
}

int rank_is_captured(const struct trace *trace, int32_t rank, struct error *err)
{
    const struct op *op = &trace->ops.items[trace->capture->captured_ops.items[0].op];
    bool *chosen = zeroed_new(trace->processes.count, sizeof *chosen);
    int rc = recorded_choose(trace, rank, chosen, err);

    if (!rc)
        rc = chosen[op_process(trace, op)];
    free(chosen);
    return rc;
}

int summary_of_recorded(struct summary *summary, const struct graph *graph, struct error *err)
{
    const struct trace *trace = graph->trace;
    struct run *run = run_new(graph);

    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        const struct op *op = &trace->ops.items[graph->tasks.items[i].op];

        run->tasks[i] = (struct interval){op->start_ns, op->end_ns};
    }
    for (uint32_t i = 0; i < graph->commands.count; i++) {
        uint32_t call = graph->commands.items[i].call;

        if (call != NONE)
            run->commands[i] = (struct interval){trace->calls.items[call].start_ns,
                                                 trace->calls.items[call].end_ns};
    }

    int rc = summary_of_run(summary, run, graph, NULL, err);

    run_free(run);
    return rc;
}
