#include "replay/plan/crop.h"

#include "base/number.h"
#include "replay/plan/rank.h"
#include "trace/capture/capture.h"

enum {
    MARGIN_STEPS = 2
};

/* The step of OP's worker that is OFFSET after OP's own, or NULL. */
static const struct step *step_beside(const struct trace *trace, const struct op *op, int offset)
{
    const struct step *own = op->step == NONE ? NULL : &trace->steps.items[op->step];

    array_each (step, &trace->steps)
        if (own && step->thread == own->thread && step->number == own->number + offset)
            return step;
    return NULL;
}

struct crop crop_of_capture(const struct trace *trace)
{
    const struct capture *capture = trace->capture;
    const struct op *first = &trace->ops.items[capture->captured_ops.items[0].op];
    const struct op *last =
        &trace->ops.items[capture->captured_ops.items[capture->captured_ops.count - 1].op];
    const struct step *before = step_beside(trace, first, -MARGIN_STEPS);
    const struct step *after = step_beside(trace, last, MARGIN_STEPS);

    return (struct crop){
        before ? MIN(before->start_ns, trace->calls.items[first->call].start_ns) : INT64_MIN,
        after ? MAX(after->end_ns, trace->calls.items[last->call].start_ns) : INT64_MAX};
}

/* The commands from `first` up to `end`. */
struct command_range {
    uint32_t first, end;
};

/* A graph launch is inside or outside as a whole. */
static struct command_range commands_find(const struct graph *graph, struct crop crop)
{
    const struct trace *trace = graph->trace;
    struct command_range range = {NONE, 0};
    uint32_t launch = NONE; /* the GRAPH_BEGIN of the current graph launch */
    bool wanted = false;

    array_each (command, &graph->commands) {
        uint32_t index = array_index(&graph->commands, command);
        uint32_t op =
            command->kind == COMMAND_LAUNCH ? graph->tasks.items[command->operand].op : NONE;
        uint32_t call = op == NONE ? NONE : trace->ops.items[op].call;

        launch = command->kind == COMMAND_GRAPH_BEGIN ? index : launch;
        wanted |= call != NONE && trace->calls.items[call].start_ns >= crop.from_ns &&
                  trace->calls.items[call].start_ns <= crop.until_ns;
        if (wanted)
            range = (struct command_range){MIN(range.first, MIN(launch, index)), index + 1};
        launch = command->kind == COMMAND_GRAPH_END ? NONE : launch;
        wanted &= launch != NONE;
    }
    if (crop.from_ns == INT64_MIN || !range.end)
        range.first = 0;
    if (crop.until_ns == INT64_MAX || !range.end)
        range.end = graph->commands.count;
    return range;
}

/* The waits and other calls around a step's launches belong to it. */
static void steps_complete(struct command_range *range, const struct graph *graph)
{
    const struct command *commands = graph->commands.items;

    if (!range->end)
        return;

    uint32_t first_step = commands[range->first].step, last_step = commands[range->end - 1].step;

    while (first_step != NONE && range->first && commands[range->first - 1].step == first_step)
        range->first--;
    while (last_step != NONE && range->end < graph->commands.count &&
           commands[range->end].step == last_step)
        range->end++;
}

/* Goes backwards, noting in EVENTS and TOKENS those that are waited for. */
static void commands_choose(bool *kept, struct graph *graph, struct command_range range,
                            bool *events, bool *tokens)
{
    for (uint32_t i = graph->commands.count; i--;) {
        struct command *command = &graph->commands.items[i];

        if (i >= range.first && i < range.end) {
            kept[i] = true;
            if (command_awaits_event(command) || command->kind == COMMAND_TAKE)
                (command->kind == COMMAND_TAKE ? tokens : events)[command->operand] = true;
            continue;
        }
        if (command->step != NONE && command->kind == COMMAND_LAUNCH)
            graph->steps.items[command->step].flags &= ~STEP_STEADY;
        kept[i] = (command->kind == COMMAND_RECORD && events[command->operand]) ||
                  (command->kind == COMMAND_GIVE && tokens[command->operand]);
        *command = command_implicit(command, command->kind, command->stream, command->operand);
        command->step = NONE;
    }
}

/* A thread's first gap may have begun long before the crop. */
static void first_gaps_shorten(struct graph *graph, struct command_range range, int64_t from_ns,
                               bool *started)
{
    for (uint32_t i = range.first; range.first && i < range.end; i++) {
        struct command *command = &graph->commands.items[i];

        if (!started[command->thread] && command->call != NONE)
            command->gap_ns = CLAMP(graph->trace->calls.items[command->call].start_ns - from_ns, 0,
                                    command->gap_ns);
        started[command->thread] |= command->gap_ns || !(command->flags & COMMAND_IMPLICIT);
    }
}

int graph_crop(struct graph *graph, struct crop crop, struct error *err)
{
    struct command_range range = commands_find(graph, crop);
    bool *kept = zeroed_new(graph->commands.count, sizeof *kept);
    bool *events = zeroed_new(graph->event_count, sizeof *events);
    bool *tokens = zeroed_new(graph->token_count, sizeof *tokens);
    bool *started = zeroed_new(graph->threads.count, sizeof *started);
    int rc = 0;

    if (!rc) {
        steps_complete(&range, graph);
        commands_choose(kept, graph, range, events, tokens);
        first_gaps_shorten(graph, range, crop.from_ns, started);
        rc = graph_keep_commands(graph, kept, err);
    }
    free(kept);
    free(events);
    free(tokens);
    free(started);
    return rc;
}
