/* --delay SEL=TIME: puts a one-thread kernel of that length before each matching op, or before the
 * first op of each matching range; or makes the host pause before each matching call. */
#include "model/whatif/rewrite.h"

/* The delay goes before whatever the call waits for or does, but after a hand-off. */
static void host_delay(struct rewrite *rewrite, int64_t delay_ns)
{
    bool *calls = rewrite->selection.calls;
    bool in_step = false;

    array_each (command, &rewrite->graph->commands) {
        bool leads = command->flags & COMMAND_IMPLICIT
                         ? command->kind == COMMAND_STREAM_SYNC || command->kind == COMMAND_GAP
                         : !(command->flags & COMMAND_ADDED);

        if (leads && command->call != NONE && calls[command->call]) {
            command->gap_ns += delay_ns;
            calls[command->call] = false;
            in_step |= command->step != NONE;
        }
    }
    if (in_step && setting_find(rewrite->setting, CHANGE_GRAPH))
        warnings_add(rewrite->warnings,
                     "--graph removes the host's time inside steps, and a --delay there with it");
}

/* Appends a delay for COMMAND, which is to follow it. The delay takes over the command's host time,
 * so that it is launched when the op would have been and the host loses nothing. */
static void delay_insert(command_array *commands, struct graph *graph, struct command *command,
                         int64_t delay_ns)
{
    struct command delay = *command;

    delay.kind = COMMAND_LAUNCH;
    delay.operand = graph->tasks.count;
    delay.flags = COMMAND_ADDED | (command->flags & COMMAND_IMPLICIT);
    command->gap_ns = 0;
    if (command->kind == COMMAND_LAUNCH) {
        command->cost_ns = 0;
        graph->tasks.items[command->operand].flags &= ~TASK_OVERLAPPED;
    } else {
        delay.cost_ns = 0; /* a graph launch costs more than a kernel's, and keeps its cost */
    }
    array_push(&graph->tasks, (struct task){delay_ns, NONE, OP_DELAY, 0});
    array_push(commands, delay);
}

/* Narrows a selection of whole ranges to the first op of each. Where a range starts with a graph
 * launch, the whole launch is delayed instead, and its call is left set in FIRST_CALLS. */
static void first_ops_keep(struct rewrite *rewrite, bool *first_calls)
{
    const struct graph *recorded = rewrite->model->graph;
    bool *ops = rewrite->selection.ops, in_graph = false;

    array_each (call, &rewrite->selection.first_calls)
        first_calls[*call] = true;
    array_each (command, &recorded->commands) {
        uint32_t op = command_op(recorded, command);

        in_graph = command_leaves_graph_open(command, in_graph);
        if (op == NONE || !ops[op])
            continue;
        ops[op] = !in_graph && first_calls[command->call];
        first_calls[command->call] &= in_graph;
    }
    rewrite_count_matches(rewrite);
}

/* A task that runs several matching ops gets the delays of them all. */
static void ops_delay(struct rewrite *rewrite, int64_t delay_ns)
{
    struct graph *graph = rewrite->graph;
    command_array commands = {0};
    bool *first_calls = zeroed_new(rewrite->trace->calls.count, sizeof *first_calls);

    if (rewrite->selection.whole_ranges)
        first_ops_keep(rewrite, first_calls);
    array_reserve(&commands, graph->commands.count);
    array_each (command, &graph->commands) {
        uint32_t delays = command->kind == COMMAND_GRAPH_BEGIN ? first_calls[command->call]
                                                               : command_matches(rewrite, command);

        while (delays--)
            delay_insert(&commands, graph, command, delay_ns);
        array_push(&commands, *command);
    }
    free(first_calls);
    rewrite_replace_commands(rewrite, &commands);
}

int delay_apply(struct rewrite *rewrite, const struct change *change)
{
    if (change->number)
        (rewrite->selection.ops ? ops_delay : host_delay)(rewrite, change->number);
    return 0;
}
