#include "replay/casting.h"

#include "model/likeness.h"

static uint32_t first_captured_call(const struct trace *trace)
{
    return trace->ops.items[trace->capture->deeds.items[0].op].call;
}

static int deeds_cast(struct role *roles, const struct graph *graph, enum repertoire repertoire)
{
    const struct trace *trace = graph->trace;
    uint32_t *likenesses = likenesses_find(trace);

    if (!likenesses)
        return -1;
    array_each (task, &graph->tasks) {
        uint32_t index =
            task->op == NONE || task->flags & TASK_SCALED ? NONE : likenesses[task->op];
        const struct deed *deed = index == NONE ? NULL : &trace->capture->deeds.items[index];

        if (deed && deed->kind != DEED_OPAQUE &&
            (repertoire == REPERTOIRE_LOOPED
                 ? trace->ops.items[task->op].call >= first_captured_call(trace)
                 : deed->op == task->op))
            roles[array_index(&graph->tasks, task)].deed = index;
    }
    free(likenesses);
    return 0;
}

/* What the steps of a worker have, as flags. */
enum {
    HAS_REAL = 1 << 0,
    HAS_TIMED = 1 << 1, /* a step that has real ops, and counts as it is */
};

/* The captured steps have another's pace, and so count only where no later step can. */
static int steps_choose(struct graph *graph, const struct role *roles)
{
    uint8_t *workers = zeroed_new(graph->threads.count, sizeof *workers);
    bool *real = zeroed_new(graph->steps.count, sizeof *real);
    int rc = workers && real ? 0 : -1;

    array_each (command, &graph->commands) {
        if (rc || command->kind != COMMAND_LAUNCH || command->step == NONE ||
            roles[command->subject].deed == NONE)
            continue;

        const struct step *step = &graph->steps.items[command->step];
        bool timed = step_is_typical(step);

        real[command->step] = true;
        workers[step->thread] |= HAS_REAL | (timed ? HAS_TIMED : 0);
    }
    array_each (step, &graph->steps) {
        if (rc || !workers[step->thread])
            continue;
        if (!real[array_index(&graph->steps, step)])
            step->flags &= ~STEP_STEADY;
        else if (!(workers[step->thread] & HAS_TIMED))
            step->flags &= ~STEP_CAPTURED;
    }
    free(workers);
    free(real);
    return rc;
}

/* Goes backwards, keeping for each stream and event 1 + the step of a timed task that waits for it.
 */
static int marks_place(struct role *roles, const struct graph *graph, bool every)
{
    uint64_t *streams = zeroed_new(graph->streams.count, sizeof *streams);
    uint64_t *events = zeroed_new(graph->event_count, sizeof *events);
    int rc = streams && events ? 0 : -1;

    for (uint32_t i = graph->commands.count; !rc && i--;) {
        const struct command *command = &graph->commands.items[i];
        uint64_t step = 1 + (uint64_t)command->step;

        if (command->kind == COMMAND_STREAM_WAIT && streams[command->stream] == step)
            events[command->subject] = step;
        if (command->kind == COMMAND_RECORD && events[command->subject] == step)
            streams[command->stream] = step;
        if (command->kind != COMMAND_LAUNCH || roles[command->subject].deed == NONE)
            continue;
        roles[command->subject].marked = every || streams[command->stream] != step;
        streams[command->stream] = step;
    }
    free(streams);
    free(events);
    return rc;
}

struct role *roles_new(struct graph *graph, enum repertoire repertoire, bool every,
                       struct error *err)
{
    struct role *roles = zeroed_new(graph->tasks.count, sizeof *roles);

    for (uint32_t i = 0; roles && i < graph->tasks.count; i++)
        roles[i].deed = NONE;
    if (roles && (repertoire == REPERTOIRE_STAND_INS ||
                  !(deeds_cast(roles, graph, repertoire) || steps_choose(graph, roles) ||
                    marks_place(roles, graph, every))))
        return roles;
    free(roles);
    error_memory(err);
    return NULL;
}

static void opaque_judge(struct warnings *warnings, const struct trace *trace)
{
    const struct capture *capture = trace->capture;
    struct map counts = {0};

    array_each (deed, &capture->deeds)
        if (deed->kind == DEED_OPAQUE)
            map_put(&counts, deed->reason, 0, map_get(&counts, deed->reason, 0) + 1);
    array_each (deed, &capture->deeds) {
        uint32_t more = deed->kind == DEED_OPAQUE ? map_get(&counts, deed->reason, 0) : NONE;

        if (more == NONE)
            continue;
        warnings_add(warnings, "%s run as stand-ins: %u of the captured ops, such as %.100s",
                     capture_name(capture, deed->reason), more + 1, trace_op_name(trace, deed->op));
        map_put(&counts, deed->reason, 0, NONE);
    }
    map_free(&counts);
}

void roles_judge(struct warnings *warnings, const struct graph *graph, const struct role *roles)
{
    const struct trace *trace = graph->trace;
    uint32_t *likenesses = likenesses_find(trace);
    uint32_t unlike = 0, counted = 0, example = NONE;

    opaque_judge(warnings, trace);
    array_each (command, &graph->commands) {
        if (!likenesses || command->kind != COMMAND_LAUNCH || command->step == NONE ||
            !(graph->steps.items[command->step].flags & STEP_STEADY))
            continue;

        const struct task *task = &graph->tasks.items[command->subject];

        counted++;
        if (task->kind == OP_KERNEL && roles[command->subject].deed == NONE &&
            likenesses[task->op] == NONE && !unlike++)
            example = task->op;
    }
    if (unlike)
        warnings_add(warnings,
                     "kernels that are like none in the capture run as stand-ins: %u of the %u ops "
                     "of the steady steps, such as %.100s",
                     unlike, counted, trace_op_name(trace, example));
    free(likenesses);
}
