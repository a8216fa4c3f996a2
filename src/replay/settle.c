#include "replay/settle.h"

#include "base/number.h"

enum {
    ENGINES = 2, /* of a card: up and down */
};

/* A bound on time for each stream and event, carried forwards or backwards through the commands. */
struct sweep {
    const struct plan *plan;
    struct run *run;
    int64_t *streams_ns; /* twice: a graph's side streams are not the streams of the same number */
    int64_t *events_ns;
    int64_t *engines_ns;
    int64_t *earliest_ns;   /* for each task, the start that its predecessors allow */
    uint32_t launch_stream; /* inside a graph launch; else NONE */
};

/* Notes where graph launches begin and end, and returns the bound of COMMAND's stream, if any. */
static int64_t *sweep_step(struct sweep *sweep, const struct command *command)
{
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        sweep->launch_stream = sweep->launch_stream == NONE ? command->stream : NONE;
    if (command->stream == NONE)
        return NULL;

    bool aside = sweep->launch_stream != NONE && sweep->launch_stream != command->stream;

    return &sweep->streams_ns[2 * (size_t)command->stream + aside];
}

/* The margin is only the survey's estimate, so it moves no start to before FREE_NS. */
static void stand_in_settle(struct interval *times, const struct stage *stage,
                            const struct work *work, int64_t free_ns)
{
    int64_t stamped_ns = stage_time_ns(stage, times->start_ns);
    int64_t after_ns = MAX(work->margin_ns, 0) / 2;
    int64_t end_ns = MAX(stamped_ns, stage_time_ns(stage, times->end_ns)) + after_ns;
    /* What a stand-in held for in place of a gap comes off its start. */
    int64_t start_ns = MAX(stamped_ns - (work->margin_ns - after_ns), MIN(stamped_ns, free_ns));

    *times = (struct interval){MIN(start_ns, end_ns), end_ns};
}

/* The bound of the copy engine that LAUNCH uses; UNSHARED_NS for a transfer within the card. */
static int64_t *engine_of(struct sweep *sweep, const struct launch *launch, int64_t *unshared_ns)
{
    size_t card = sweep->plan->contexts.items[launch->context].card;
    uint8_t kind = launch->work.kind;

    if (kind >= WORK_DEVICE_COPY)
        return unshared_ns;
    return &sweep->engines_ns[card * ENGINES +
                              (kind == WORK_DOWNLOAD || kind == WORK_PAGEABLE_DOWNLOAD)];
}

/* Returns the soonest that it can have ended: its wait for the engine is only a guess. */
static int64_t transfer_place(struct sweep *sweep, const struct stage *stage, uint32_t task,
                              int64_t earliest_ns)
{
    const struct plan *plan = sweep->plan;
    const struct launch *launch = &plan->launches[task];
    struct interval *times = &sweep->run->tasks[task];
    int64_t unshared_ns = 0, *engine_ns = engine_of(sweep, launch, &unshared_ns);
    int64_t duration_ns = work_transfer_ns(&launch->work, plan->survey);
    int64_t end_ns = launch->stamp == NONE
                         ? MAX(earliest_ns, *engine_ns) + duration_ns
                         : stage_time_ns(stage, times->start_ns) - plan->survey->gap_ns;

    end_ns = MAX(end_ns, earliest_ns);
    *times = (struct interval){MAX(end_ns - duration_ns, earliest_ns), end_ns};
    *engine_ns = MAX(*engine_ns, end_ns);
    sweep->earliest_ns[task] = earliest_ns;
    return MIN(end_ns, earliest_ns + duration_ns);
}

/* Places a real op that a marker follows, and returns when its stream goes on. A marker that had to
 * wait for its own launch tells only that the op had ended by then. */
static int64_t marked_place(struct sweep *sweep, const struct stage *stage, uint32_t task,
                            int64_t earliest_ns, struct interval call)
{
    const struct survey *survey = sweep->plan->survey;
    struct interval *times = &sweep->run->tasks[task];
    int64_t marker_ns = stage_time_ns(stage, times->start_ns) - survey->smallest.margin_ns / 2;
    int64_t end_ns = MAX(marker_ns - survey->gap_ns, call.start_ns);
    int64_t start_ns = MIN(earliest_ns, end_ns);

    if (marker_ns < call.end_ns + 2 * survey->wake_ns)
        start_ns =
            MAX(start_ns, end_ns - work_transfer_ns(&sweep->plan->launches[task].work, survey));
    *times = (struct interval){start_ns, end_ns};
    sweep->earliest_ns[task] = start_ns;
    return marker_ns + survey->smallest.fixed_ns;
}

static void sweep_forwards(struct sweep *sweep, const struct stage *stage)
{
    const struct plan *plan = sweep->plan;
    struct interval call = {0};

    array_each (command, &plan->graph->commands) {
        struct interval *host = &sweep->run->commands[array_index(&plan->graph->commands, command)];

        if (sweep->launch_stream == NONE)
            call = *host;
        else
            *host = (struct interval){call.end_ns, call.end_ns};

        int64_t *ready_ns = sweep_step(sweep, command);

        if (!ready_ns)
            continue;
        if (command->kind == COMMAND_RECORD)
            sweep->events_ns[command->subject] = *ready_ns;
        if (command->kind == COMMAND_STREAM_WAIT)
            *ready_ns = MAX(*ready_ns, sweep->events_ns[command->subject]);
        if (command->kind != COMMAND_LAUNCH)
            continue;

        const struct work *work = &plan->launches[command->subject].work;
        int64_t sent_ns = MIN(call.start_ns + plan->survey->launch_ns, call.end_ns);
        int64_t earliest_ns = MAX(*ready_ns + plan->survey->gap_ns, sent_ns) + work->stall_ns;

        if (work->kind == WORK_STAND_IN) {
            stand_in_settle(&sweep->run->tasks[command->subject], stage, work,
                            work->overlapped ? call.start_ns : MAX(call.start_ns, *ready_ns));
            *ready_ns = sweep->run->tasks[command->subject].end_ns;
        } else if (work->real && plan->launches[command->subject].stamp != NONE) {
            *ready_ns = marked_place(sweep, stage, command->subject, earliest_ns, call);
        } else {
            *ready_ns = transfer_place(sweep, stage, command->subject, earliest_ns);
        }
    }
}

/* Makes a task end by LIMIT_NS. A stand-in gives up no more than its margin. */
static void task_limit(struct sweep *sweep, uint32_t task, int64_t limit_ns)
{
    const struct launch *launch = &sweep->plan->launches[task];
    const struct work *work = &launch->work;
    struct interval *times = &sweep->run->tasks[task];
    int64_t excess_ns = times->end_ns - MIN(times->end_ns, limit_ns);

    if (work->kind == WORK_STAND_IN) {
        times->end_ns = MAX(times->end_ns - CLAMP(work->margin_ns, 0, excess_ns), times->start_ns);
        return;
    }

    int64_t unshared_ns = NEVER, *engine_ns = engine_of(sweep, launch, &unshared_ns);
    int64_t duration_ns = times->end_ns - times->start_ns, earliest_ns = sweep->earliest_ns[task];

    times->end_ns -= excess_ns;
    /* It makes way for the next on its engine, as far as it can have run sooner. */
    if (launch->stamp == NONE)
        times->end_ns = MIN(times->end_ns, MAX(*engine_ns, earliest_ns + duration_ns));
    times->start_ns = MIN(MAX(times->end_ns - duration_ns, earliest_ns), times->end_ns);
    *engine_ns = MIN(*engine_ns, times->start_ns);
}

static void device_limit(struct sweep *sweep, uint32_t device, int64_t limit_ns)
{
    const struct plan *plan = sweep->plan;

    array_each (stream, &plan->streams) {
        int64_t *stream_ns = &sweep->streams_ns[2 * (size_t)*stream];

        if (plan->graph->streams.items[*stream].device == device)
            *stream_ns = MIN(*stream_ns, limit_ns);
    }
}

static void sweep_backwards(struct sweep *sweep)
{
    const struct graph *graph = sweep->plan->graph;

    for (size_t i = 0; i < 2 * (size_t)graph->streams.count; i++)
        sweep->streams_ns[i] = NEVER;
    for (uint32_t i = 0; i < graph->event_count; i++)
        sweep->events_ns[i] = NEVER;
    for (size_t i = 0; i < (size_t)sweep->plan->card_count * ENGINES; i++)
        sweep->engines_ns[i] = NEVER;
    for (uint32_t i = graph->commands.count; i-- > 0;) {
        const struct command *command = &graph->commands.items[i];
        int64_t *limit_ns = sweep_step(sweep, command),
                returned_ns = sweep->run->commands[i].end_ns;
        int64_t *events_ns = sweep->events_ns;
        uint32_t subject = command->subject;

        if (command->kind == COMMAND_EVENT_SYNC)
            events_ns[subject] = MIN(events_ns[subject], returned_ns);
        if (!limit_ns)
            continue;
        if (command->kind == COMMAND_STREAM_WAIT)
            events_ns[subject] = MIN(events_ns[subject], *limit_ns);
        if (command->kind == COMMAND_RECORD)
            *limit_ns = MIN(*limit_ns, events_ns[subject]);
        if (command->kind == COMMAND_STREAM_SYNC)
            *limit_ns = MIN(*limit_ns, returned_ns);
        if (command->kind == COMMAND_DEVICE_SYNC)
            device_limit(sweep, graph->streams.items[command->stream].device, returned_ns);
        if (command->kind == COMMAND_LAUNCH) {
            task_limit(sweep, subject, *limit_ns);
            *limit_ns = sweep->run->tasks[subject].start_ns;
        }
    }
}

int run_settle(struct stage *stage, const struct plan *plan, struct error *err)
{
    const struct graph *graph = plan->graph;
    struct sweep sweep = {
        .plan = plan,
        .run = &stage->run,
        .streams_ns = zeroed_new(2 * (size_t)graph->streams.count, sizeof(int64_t)),
        .events_ns = zeroed_new(graph->event_count, sizeof(int64_t)),
        .engines_ns = zeroed_new((size_t)plan->card_count * ENGINES, sizeof(int64_t)),
        .earliest_ns = zeroed_new(graph->tasks.count, sizeof(int64_t)),
        .launch_stream = NONE,
    };
    bool failed = !sweep.streams_ns || !sweep.events_ns || !sweep.engines_ns || !sweep.earliest_ns;

    if (!failed) {
        sweep_forwards(&sweep, stage);
        sweep_backwards(&sweep);
    }
    free(sweep.streams_ns);
    free(sweep.events_ns);
    free(sweep.engines_ns);
    free(sweep.earliest_ns);
    return failed ? error_memory(err) : 0;
}
