/* --priority SEL=P: sets the priority of every stream that runs a matching op. */
#include "model/whatif/rewrite.h"

enum {
    RUNS_SELECTED = 1 << 0,
    RUNS_OTHERS = 1 << 1,
};

int priority_apply(struct rewrite *rewrite, const struct change *change)
{
    struct graph *graph = rewrite->graph;
    int32_t priority = (int32_t)change->number;
    uint8_t *runs = zeroed_new(graph->streams.count, sizeof *runs);
    bool changed = false, shared = false, overridden = false;

    array_each (command, &graph->commands) {
        bool selected = command_matches(rewrite, command);

        if (command->kind == COMMAND_LAUNCH)
            runs[command->stream] |= selected ? RUNS_SELECTED : RUNS_OTHERS;
        if (selected)
            overridden |= task_shape(graph, &graph->tasks.items[command->operand])->priority != 0;
    }
    for (uint32_t i = 0; i < graph->streams.count; i++) {
        if (runs[i] & RUNS_SELECTED) {
            changed |= graph->streams.items[i].priority != priority;
            shared |= runs[i] & RUNS_OTHERS;
            graph->streams.items[i].priority = priority;
        }
    }
    free(runs);
    if (!changed)
        warnings_add(rewrite->warnings, "--priority changes nothing: '%s' has priority %d already",
                     change->selector, priority);
    if (changed && shared)
        warnings_add(rewrite->warnings,
                     "a priority is a whole stream's, so other ops than '%s' get it too",
                     change->selector);
    if (changed && overridden)
        warnings_add(rewrite->warnings,
                     "some ops of '%s' were launched with a priority of their own, which stays",
                     change->selector);
    return 0;
}
