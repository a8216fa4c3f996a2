#include "model/whatif/spread/regions.h"

#include "model/graph/captured_match.h"
#include "model/whatif/rewrite.h"

/* One pass over the commands. The first learns the captured regions, and the second finds them
 * again in all steps. */
struct region_pass {
    const struct graph *graph;
    struct fork_regions *regions;
    bool learns;
    fork_region_array *found;
    uint32_t *open;  /* for each stream, the region that may go on there, or NONE */
    uint32_t closed; /* regions below this were ended on all streams at once */
    bool in_graph;
};

/* The captured op that COMMAND launches, if that can go to another stream; else NONE. */
static uint32_t captured_op_of(const struct region_pass *pass, const struct command *command)
{
    const struct graph *graph = pass->graph;

    if (command_op(graph, command) == NONE ||
        (command->flags & COMMAND_IMPLICIT && !pass->in_graph))
        return NONE;

    const struct task *task = &graph->tasks.items[command->operand];
    uint32_t index = pass->regions->op_captured_ops[task->op];

    if (index == NONE)
        return NONE;

    const struct captured_op *captured_op = &graph->trace->capture->captured_ops.items[index];
    bool may_block =
        task_shape(graph, task)->flags & SHAPE_PAGEABLE && !(task->flags & TASK_PINNED);

    if (captured_op->kind == CAPTURED_OP_OPAQUE || captured_op->kind == CAPTURED_OP_COLLECTIVE ||
        may_block)
        return NONE;
    return (pass->learns ? captured_op->op == task->op
                         : pass->regions->of_captured_ops[index] != NONE)
               ? index
               : NONE;
}

static bool goes_on(const struct region_pass *pass, uint32_t open, const struct command *command,
                    uint32_t captured_op)
{
    if (open == NONE || open < pass->closed)
        return false;

    const struct fork_region *region = &pass->found->items[open];
    const struct command *previous = &pass->graph->commands.items[region->command];

    return previous->thread == command->thread && previous->step == command->step &&
           (pass->learns ? captured_op > region->last
                         : captured_op == pass->regions->next[region->last]);
}

static void launch_visit(struct region_pass *pass, uint32_t index, uint32_t captured_op)
{
    const struct command *command = &pass->graph->commands.items[index];
    struct fork_regions *regions = pass->regions;
    uint32_t *open = &pass->open[command->stream];

    if (goes_on(pass, *open, command, captured_op)) {
        struct fork_region *region = &pass->found->items[*open];

        regions->next[region->last] = captured_op;
        region->last = captured_op;
        region->command = index;
    } else {
        *open = pass->found->count;
        array_push(pass->found,
                   (struct fork_region){captured_op, captured_op, command->stream, index});
    }
    *(pass->learns ? &regions->of_captured_ops[captured_op] : &regions->of_commands[index]) = *open;
}

static void pass_run(struct fork_regions *regions, const struct graph *graph, bool learns)
{
    struct region_pass pass = {
        .graph = graph,
        .regions = regions,
        .learns = learns,
        .found = learns ? &regions->captured : &regions->all,
        .open = indexes_new(graph->streams.count),
    };

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t captured_op = captured_op_of(&pass, command);

        if (command->kind == COMMAND_DEVICE_SYNC || command_hides_order(graph, command))
            pass.closed = pass.found->count;
        else if (captured_op != NONE)
            launch_visit(&pass, i, captured_op);
        else if (command->stream != NONE)
            pass.open[command->stream] = NONE;
        pass.in_graph = command_leaves_graph_open(command, pass.in_graph);
    }
    free(pass.open);
}

void fork_regions_find(struct fork_regions *regions, const struct graph *graph)
{
    uint32_t captured_op_count = graph->trace->capture->captured_ops.count;

    regions->op_captured_ops = captured_ops_match(graph->trace);
    regions->of_captured_ops = indexes_new(captured_op_count);
    regions->next = indexes_new(captured_op_count);
    regions->of_commands = indexes_new(graph->commands.count);
    pass_run(regions, graph, true);
    pass_run(regions, graph, false);
}

void fork_regions_free(struct fork_regions *regions)
{
    free(regions->op_captured_ops);
    array_free(&regions->captured);
    free(regions->of_captured_ops);
    free(regions->next);
    array_free(&regions->all);
    free(regions->of_commands);
}
