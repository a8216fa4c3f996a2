/* Turns each call into its command, with the implicit ones that come before and after it. */
#include "base/number.h"
#include "base/time.h"
#include "model/build/costs.h"
#include "model/build/nodes.h"
#include "model/build/wakes.h"

/* What later calls need of a call. */
enum {
    MARK_RECORDS = 1 << 0, /* an event after it, for the legacy stream's order */
    MARK_GIVES_AT_START = 1 << 1,
    MARK_GIVES_AT_END = 1 << 2,
};

struct builder {
    struct graph *graph;
    struct sources sources;
    wake_array wakes;
    uint32_t next_legacy, next_release, next_wake;
    struct host_time *times;
    struct unfolder *unfolder; /* made for the first graph launch */
    uint8_t *marks;            /* for each call */
    uint32_t *events;          /* for each call, the one recorded by or after it */
    struct map tokens;         /* (call, at its start) to the token given there */
    time_array given_ns;       /* for each token */
    int64_t *free_ns;          /* for each thread, up to when its time is accounted for */
    bool *begun;               /* for each step */
    /* One stream of each device, in a list for each process. */
    uint32_t *process_streams, *next_streams;
    uint32_t unbound_waits;
    double unbound_ns;
};

static int emit(struct builder *builder, struct command command)
{
    return array_push(&builder->graph->commands, command);
}

/* The time of THREAD up to UNTIL_NS that no command has yet. */
static int64_t gap_take(struct builder *builder, uint32_t thread, int64_t until_ns)
{
    int64_t gap_ns = MAX(until_ns - builder->free_ns[thread], 0);

    builder->free_ns[thread] += gap_ns;
    return gap_ns;
}

static int token_give(struct builder *builder, const struct command *beside, bool at_start)
{
    uint32_t token = builder->graph->token_count++;

    if (array_push(&builder->given_ns, builder->free_ns[beside->thread]) ||
        map_put(&builder->tokens, beside->call, at_start, token))
        return -1;
    return emit(builder, command_implicit(beside, COMMAND_GIVE, NONE, token));
}

static int tokens_take(struct builder *builder, const struct command *beside)
{
    for (; builder->next_wake < builder->wakes.count; builder->next_wake++) {
        const struct wake *wake = &builder->wakes.items[builder->next_wake];

        if (wake->call != beside->call)
            break;

        uint32_t token = map_get(&builder->tokens, wake->source, wake->at_start);

        gap_take(builder, beside->thread, builder->given_ns.items[token]);
        if (emit(builder, command_implicit(beside, COMMAND_TAKE, NONE, token)))
            return -1;
    }
    return 0;
}

static int idle_emit(struct builder *builder, const struct call *call, const struct command *beside)
{
    const struct step *step = call->step == NONE ? NULL : &builder->graph->steps.items[call->step];

    if (!step || step->thread != call_worker(call) || builder->begun[call->step])
        return 0;
    builder->begun[call->step] = true;

    struct command idle = command_implicit(beside, COMMAND_GAP, NONE, NONE);
    int64_t until_ns = builder->free_ns[call->thread] + step->idle_ns;

    idle.gap_ns = gap_take(builder, call->thread, MIN(until_ns, call->start_ns));
    idle.flags |= COMMAND_IDLE;
    idle.call = idle.step = NONE;
    return idle.gap_ns ? emit(builder, idle) : 0;
}

/* An op that started after LIMIT_NS waited on the GPU, and tells nothing of when it was launched.
 */
static int release_emit(struct builder *builder, uint32_t index, uint32_t thread, int64_t limit_ns)
{
    const struct op *op = &builder->sources.trace->ops.items[index];
    struct command launch = {
        .gap_ns = op->start_ns <= limit_ns ? gap_take(builder, thread, op->start_ns) : 0,
        .thread = thread,
        .stream = op->stream,
        .subject = index,
        .call = NONE,
        .step = op->step,
        .kind = COMMAND_LAUNCH,
        .flags = COMMAND_IMPLICIT | COMMAND_RELEASED,
    };

    return emit(builder, launch);
}

static int releases_emit(struct builder *builder, const struct call *call, uint32_t index,
                         bool after)
{
    for (; builder->next_release < builder->sources.releases.count; builder->next_release++) {
        const struct release *release = &builder->sources.releases.items[builder->next_release];

        if (release->call != index || (release->place == RELEASE_AFTER) != after)
            break;
        if (release_emit(builder, release->op, call->thread, after ? INT64_MAX : call->start_ns))
            return -1;
    }
    return 0;
}

/* The releases that are left are in processes whose launches the trace lacks altogether. */
static int orphans_emit(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct trace *trace = graph->trace;
    uint32_t *threads = indexes_new(trace->processes.count);
    int rc = threads ? 0 : -1;

    for (uint32_t i = builder->next_release; !rc && i < builder->sources.releases.count; i++) {
        uint32_t op = builder->sources.releases.items[i].op;
        uint32_t process = op_process(trace, &trace->ops.items[op]);

        if (threads[process] == NONE) {
            threads[process] = graph->threads.count;
            rc = array_push(&graph->threads, (struct thread){.process = process});
        }
        if (!rc)
            rc = release_emit(builder, op, threads[process], INT64_MAX);
    }
    free(threads);
    return rc;
}

/* Emits an implicit command that CALL makes first. It may block, so the call's gap precedes it. */
static int prelude_emit(struct builder *builder, const struct call *call, struct command prelude)
{
    prelude.gap_ns = gap_take(builder, call->thread, call->start_ns);
    return emit(builder, prelude);
}

static int legacy_waits_emit(struct builder *builder, const struct call *call,
                             const struct command *beside)
{
    for (; builder->next_legacy < builder->sources.legacy.count; builder->next_legacy++) {
        const struct legacy_wait *wait = &builder->sources.legacy.items[builder->next_legacy];
        uint32_t event = builder->events[wait->after];

        if (wait->call != beside->call)
            break;
        if (prelude_emit(builder, call,
                         command_implicit(beside, COMMAND_STREAM_WAIT, call->stream, event)))
            return -1;
    }
    return 0;
}

static bool ops_form_graph(const struct trace *trace, const uint32_t *ops, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++)
        if (trace->ops.items[ops[i]].node != NONE ||
            trace->ops.items[ops[i]].stream != trace->ops.items[ops[0]].stream)
            return true;
    return false;
}

static int launch_emit(struct builder *builder, const struct call *call, struct command command)
{
    const struct launches *launches = &builder->sources.launches;
    const uint32_t *ops = &launches->ops[launches->first[command.call]];
    uint32_t count = launches->first[command.call + 1] - launches->first[command.call];

    if (!count)
        return emit(builder, command);
    command.stream = call->stream;
    if (call->role == CALL_GRAPH_LAUNCH || ops_form_graph(builder->sources.trace, ops, count)) {
        command.kind = COMMAND_GRAPH_BEGIN;
        if (!builder->unfolder)
            builder->unfolder = unfolder_new(builder->graph);
        if (!builder->unfolder || emit(builder, command))
            return -1;
        return unfolder_run(builder->unfolder, &command, ops, count);
    }
    command.kind = COMMAND_LAUNCH;
    command.subject = ops[0];
    for (uint32_t i = 0; i < count; i++)
        if (emit(builder,
                 i ? command_implicit(&command, COMMAND_LAUNCH, call->stream, ops[i]) : command))
            return -1;
    return 0;
}

static int host_wait_emit(struct builder *builder, const struct call *call, struct command command)
{
    uint32_t process = builder->graph->threads.items[call->thread].process, other = NONE;
    uint32_t event = call->record == NONE ? NONE : builder->events[call->record];

    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY) {
        command.kind = COMMAND_EVENT_SYNC;
        command.subject = event;
    } else if (call->role != CALL_DEVICE_SYNC || call->stream != NONE) {
        command.kind = call->role == CALL_DEVICE_SYNC ? COMMAND_DEVICE_SYNC : COMMAND_STREAM_SYNC;
        command.stream = call->stream;
    } else if (builder->process_streams[process] != NONE) {
        command.kind = COMMAND_DEVICE_SYNC;
        command.stream = builder->process_streams[process];
        other = builder->next_streams[command.stream];
    }

    bool polls = call->role == CALL_EVENT_QUERY || call->role == CALL_STREAM_QUERY;

    if (command.stream == NONE && command.subject == NONE) {
        command.kind = COMMAND_GAP;
        builder->unbound_waits += !polls;
        builder->unbound_ns += polls ? 0 : command.cost_ns;
    } else if (polls) {
        command.flags |= COMMAND_POLLED;
        if (command.kind == COMMAND_EVENT_SYNC && !builder->times[command.call].waited)
            command.flags |= COMMAND_GLANCE;
    }
    if (emit(builder, command))
        return -1;
    for (; other != NONE; other = builder->next_streams[other])
        if (emit(builder, command_implicit(&command, COMMAND_DEVICE_SYNC, other, NONE)))
            return -1;
    return 0;
}

/* COMMAND comes as a gap, and stays one if the call orders nothing. */
static int action_emit(struct builder *builder, const struct call *call, struct command command)
{
    uint32_t awaited = call->record == NONE ? NONE : builder->events[call->record];

    if (call_waits(call))
        return host_wait_emit(builder, call, command);
    if (call_launches(call))
        return launch_emit(builder, call, command);
    if (call->stream != NONE && call->role == CALL_RECORD) {
        command.kind = COMMAND_RECORD;
        command.stream = call->stream;
        command.subject = builder->events[command.call] = builder->graph->event_count++;
    } else if (call->stream != NONE && call->role == CALL_STREAM_WAIT && awaited != NONE) {
        command.kind = COMMAND_STREAM_WAIT;
        command.stream = call->stream;
        command.subject = awaited;
    }
    return emit(builder, command);
}

static int call_emit(struct builder *builder, const struct call *call, struct command command)
{
    const struct host_time *time = &builder->times[command.call];
    struct command sync = command_implicit(&command, COMMAND_STREAM_SYNC, call->stream, NONE);
    uint8_t blocking = call->stream == NONE ? 0 : call->flags;
    /* Calls of one thread overlap only where one is made inside another. */
    int64_t room_ns = MAX(call->end_ns - builder->free_ns[call->thread], 0);

    if (blocking & CALL_DRAINS && prelude_emit(builder, call, sync))
        return -1;
    command.gap_ns = gap_take(builder, call->thread, call->start_ns);
    command.cost_ns = MIN(time->cost_ns, room_ns);
    gap_take(builder, call->thread, time->done_ns);
    if (action_emit(builder, call, command))
        return -1;
    if (builder->marks[command.call] & MARK_RECORDS && builder->events[command.call] == NONE) {
        uint32_t event = builder->events[command.call] = builder->graph->event_count++;

        if (emit(builder, command_implicit(&command, COMMAND_RECORD, call->stream, event)))
            return -1;
    }
    return blocking & CALL_BLOCKS ? emit(builder, sync) : 0;
}

static int call_visit(struct builder *builder, uint32_t index)
{
    const struct call *call = &builder->sources.trace->calls.items[index];
    uint8_t marks = builder->marks[index];
    struct command command = {
        .thread = call->thread,
        .stream = NONE,
        .subject = NONE,
        .call = index,
        .step = call->step,
        .kind = COMMAND_GAP,
        .flags = call->flags & CALL_INFERRED ? COMMAND_GUESSED : 0,
    };

    if (tokens_take(builder, &command) || idle_emit(builder, call, &command) ||
        releases_emit(builder, call, index, false) ||
        (marks & MARK_GIVES_AT_START && token_give(builder, &command, true)) ||
        legacy_waits_emit(builder, call, &command) || call_emit(builder, call, command) ||
        (marks & MARK_GIVES_AT_END && token_give(builder, &command, false)))
        return -1;
    return releases_emit(builder, call, index, true);
}

/* An op overlaps its stream's previous one if it was launched to, or was seen to. */
static int tasks_add(struct graph *graph)
{
    const struct trace *trace = graph->trace;
    uint32_t *latest = indexes_new(graph->streams.count);

    if (!latest || array_reserve(&graph->tasks, trace->ops.count)) {
        free(latest);
        return -1;
    }
    graph->tasks.count = trace->ops.count;
    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH)
            continue;

        const struct op *op = &trace->ops.items[command->subject];
        uint32_t previous = latest[command->stream];
        bool overlaps = trace->shapes.items[op->shape].flags & SHAPE_PROGRAMMATIC ||
                        (previous != NONE && op->start_ns < trace->ops.items[previous].end_ns);

        graph->tasks.items[command->subject] = (struct task){
            op->end_ns - op->start_ns, command->subject, op->kind, overlaps ? TASK_OVERLAPPED : 0};
        latest[command->stream] = command->subject;
    }
    free(latest);
    return 0;
}

static int device_streams_list(struct builder *builder)
{
    const struct trace *trace = builder->sources.trace;
    bool *listed = zeroed_new(trace->devices.count, sizeof *listed);

    if (!listed)
        return -1;
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        uint32_t device = trace->streams.items[i].device;
        uint32_t *first = &builder->process_streams[trace->devices.items[device].process];

        if (!listed[device]) {
            builder->next_streams[i] = *first;
            *first = i;
        }
        listed[device] = true;
    }
    free(listed);
    return 0;
}

static int builder_prepare(struct builder *builder)
{
    struct sources *sources = &builder->sources;
    const struct trace *trace = sources->trace;
    size_t thread_count = (size_t)trace->threads.count + trace->processes.count;
    int64_t first_call_ns = trace->calls.count ? trace->calls.items[0].start_ns : INT64_MAX;
    int64_t first_op_ns = trace->ops.count ? trace->ops.items[0].start_ns : 0;

    builder->marks = zeroed_new(trace->calls.count, sizeof *builder->marks);
    builder->events = indexes_new(trace->calls.count);
    builder->free_ns = zeroed_new(thread_count, sizeof *builder->free_ns);
    builder->begun = zeroed_new(trace->steps.count, sizeof *builder->begun);
    builder->process_streams = indexes_new(trace->processes.count);
    builder->next_streams = indexes_new(trace->streams.count);
    if (!builder->marks || !builder->events || !builder->free_ns || !builder->begun ||
        !builder->process_streams || !builder->next_streams || device_streams_list(builder) ||
        launches_index(&sources->launches, trace) || legacy_waits_find(&sources->legacy, trace) ||
        releases_find(&sources->releases, trace) || wakes_find(&builder->wakes, trace))
        return -1;
    builder->graph->origin_ns = MIN(first_call_ns, first_op_ns);
    for (size_t i = 0; i < thread_count; i++)
        builder->free_ns[i] = builder->graph->origin_ns;
    array_each (wait, &sources->legacy)
        builder->marks[wait->after] |= MARK_RECORDS;
    array_each (wake, &builder->wakes)
        builder->marks[wake->source] |= wake->at_start ? MARK_GIVES_AT_START : MARK_GIVES_AT_END;
    builder->times = host_times_new(sources);
    return builder->times ? array_reserve(&builder->graph->commands, trace->calls.count) : -1;
}

static void builder_free(struct builder *builder)
{
    launches_free(&builder->sources.launches);
    array_free(&builder->sources.legacy);
    array_free(&builder->sources.releases);
    array_free(&builder->wakes);
    free(builder->times);
    unfolder_free(builder->unfolder);
    free(builder->marks);
    free(builder->events);
    map_free(&builder->tokens);
    array_free(&builder->given_ns);
    free(builder->free_ns);
    free(builder->begun);
    free(builder->process_streams);
    free(builder->next_streams);
}

static void guesses_report(const struct builder *builder, struct warnings *warnings)
{
    const struct trace *trace = builder->sources.trace;
    uint32_t released = 0;

    array_each (release, &builder->sources.releases)
        released += !(trace->ops.items[release->op].flags & OP_MIGRATION);
    if (released)
        warnings_add(warnings,
                     "the trace has no launch for %u of its ops; their place among the calls is a "
                     "guess, and ranges do not select them",
                     released);
    if (builder->unbound_ns >= NS_PER_MS)
        warnings_add(warnings,
                     "the trace does not say what %u of its host waits waited for; their %s count "
                     "as host work, which a faster GPU does not shorten",
                     builder->unbound_waits,
                     duration_show((int64_t)MIN(builder->unbound_ns, TRACE_TIME_LIMIT_NS)).text);
}

struct graph *graph_build(const struct trace *trace, struct warnings *warnings, struct error *err)
{
    struct graph *graph = graph_new(trace, err);
    struct builder builder = {.graph = graph, .sources.trace = trace};
    int rc = graph ? builder_prepare(&builder) : -1;

    for (uint32_t i = 0; !rc && i < trace->calls.count; i++)
        rc = call_visit(&builder, i);
    if (!rc && !(rc = orphans_emit(&builder)))
        guesses_report(&builder, warnings);
    builder_free(&builder);
    if (rc || tasks_add(graph))
        error_memory(err);
    else if (!graph_check(graph, err))
        return graph;
    graph_free(graph);
    return NULL;
}
