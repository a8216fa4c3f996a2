#include "model/spread/stretches.h"

#include "model/changes/rewrite.h"
#include "model/likeness.h"
#include "model/unseen.h"

/* One pass over the commands. The first learns the captured stretches, and the second finds them
 * again in all steps. */
struct pass {
    const struct graph *graph;
    struct stretches *stretches;
    bool learns;
    stretch_array *found;
    uint32_t *open;  /* for each stream, the stretch that may go on there, or NONE */
    uint32_t closed; /* stretches below this were ended on all streams at once */
    bool in_graph;
};

/* Whether COMMAND's call gives the GPU work or order that the trace lacks, on whichever stream. */
static bool command_is_obscure(const struct graph *graph, const struct command *command)
{
    const struct trace *trace = graph->trace;
    const struct call *call = command->call == NONE ? NULL : &trace->calls.items[command->call];
    bool empty = command->kind == COMMAND_GAP && !(command->flags & COMMAND_IMPLICIT);

    return call && ((empty && call_launches(call)) || call_hides_order(trace, call));
}

/* The deed that COMMAND launches, if that can go to another stream; else NONE. */
static uint32_t deed_of(const struct pass *pass, const struct command *command)
{
    const struct graph *graph = pass->graph;

    if (command->kind != COMMAND_LAUNCH || (command->flags & COMMAND_IMPLICIT && !pass->in_graph))
        return NONE;

    const struct task *task = &graph->tasks.items[command->subject];
    uint32_t index = pass->stretches->likes[task->op];

    if (index == NONE)
        return NONE;

    const struct deed *deed = &graph->trace->capture->deeds.items[index];
    bool may_block =
        task_shape(graph, task)->flags & SHAPE_PAGEABLE && !(task->flags & TASK_PINNED);

    if (deed->kind == DEED_OPAQUE || may_block)
        return NONE;
    return (pass->learns ? deed->op == task->op : pass->stretches->of_deeds[index] != NONE) ? index
                                                                                            : NONE;
}

static bool goes_on(const struct pass *pass, uint32_t open, const struct command *command,
                    uint32_t deed)
{
    if (open == NONE || open < pass->closed)
        return false;

    const struct stretch *stretch = &pass->found->items[open];
    const struct command *previous = &pass->graph->commands.items[stretch->command];

    return previous->thread == command->thread && previous->step == command->step &&
           (pass->learns ? deed > stretch->last : deed == pass->stretches->next[stretch->last]);
}

static int launch_visit(struct pass *pass, uint32_t index, uint32_t deed)
{
    const struct command *command = &pass->graph->commands.items[index];
    struct stretches *stretches = pass->stretches;
    uint32_t *open = &pass->open[command->stream];

    if (goes_on(pass, *open, command, deed)) {
        struct stretch *stretch = &pass->found->items[*open];

        stretches->next[stretch->last] = deed;
        stretch->last = deed;
        stretch->command = index;
    } else {
        *open = pass->found->count;
        if (array_push(pass->found, (struct stretch){deed, deed, command->stream, index}))
            return -1;
    }
    *(pass->learns ? &stretches->of_deeds[deed] : &stretches->of_commands[index]) = *open;
    return 0;
}

static int pass_run(struct stretches *stretches, const struct graph *graph, bool learns)
{
    struct pass pass = {
        .graph = graph,
        .stretches = stretches,
        .learns = learns,
        .found = learns ? &stretches->captured : &stretches->all,
        .open = indexes_new(graph->streams.count),
    };
    int rc = pass.open ? 0 : -1;

    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t deed = deed_of(&pass, command);

        if (command->kind == COMMAND_DEVICE_SYNC || command_is_obscure(graph, command))
            pass.closed = pass.found->count;
        else if (deed != NONE)
            rc = launch_visit(&pass, i, deed);
        else if (command->stream != NONE)
            pass.open[command->stream] = NONE;
        pass.in_graph = command_leaves_graph_open(command, pass.in_graph);
    }
    free(pass.open);
    return rc;
}

int stretches_find(struct stretches *stretches, const struct graph *graph)
{
    uint32_t deed_count = graph->trace->capture->deeds.count;

    stretches->likes = likenesses_find(graph->trace);
    stretches->of_deeds = indexes_new(deed_count);
    stretches->next = indexes_new(deed_count);
    stretches->of_commands = indexes_new(graph->commands.count);
    if (!stretches->likes || !stretches->of_deeds || !stretches->next || !stretches->of_commands)
        return -1;
    return pass_run(stretches, graph, true) || pass_run(stretches, graph, false) ? -1 : 0;
}

void stretches_free(struct stretches *stretches)
{
    free(stretches->likes);
    array_free(&stretches->captured);
    free(stretches->of_deeds);
    free(stretches->next);
    array_free(&stretches->all);
    free(stretches->of_commands);
}
