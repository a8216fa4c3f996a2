/* Builds the graph of a trace. Each call becomes one command, in order of issue.
 *
 * Whatever else orders work is spelled out as implicit commands before and after it: the legacy
 * stream's rule, the wait inside a blocking copy, a hand-off between threads, a wait for a host
 * function, and the nodes of a CUDA graph. Everything downstream then needs to know only streams,
 * events and tokens. */
#include <assert.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/build/graph_lowering.h"
#include "model/graph/build/host_function_waits.h"
#include "model/graph/build/host_time.h"
#include "model/graph/build/wakeups.h"
#include "model/graph/collectives.h"

/* What later calls need of a call. */
enum {
    MARK_RECORDS = 1 << 0, /* an event after it, for the legacy stream's order or a woken thread */
    MARK_GIVES_AT_START = 1 << 1,
    MARK_GIVES_AT_END = 1 << 2,
};

struct graph_builder {
    struct graph *graph;
    struct graph_sources sources;
    wakeup_array wakeups;
    host_function_wait_array function_waits;
    uint32_t next_legacy, next_inferred, next_wakeup, next_function_wait;
    struct host_time *times;
    struct graph_lowering *lowering; /* made for the first graph launch */
    uint8_t *marks;                  /* for each call */
    uint32_t *events;                /* for each call, the one recorded by or after it */
    struct map tokens;               /* (call, at its start) to the token given there */
    time_array given_ns;             /* for each token */
    int64_t *free_ns;                /* for each thread, up to when its time is accounted for */
    int64_t *enqueued_ns;            /* for each recorded stream, the start of its latest call */
    int64_t *rank_starts_ns;         /* for each process of a job; else NULL */
    bool *begun;                     /* for each step */
    /* One stream of each device, in a list for each process. */
    uint32_t *process_streams, *next_streams;
    uint32_t unbound_waits;
    double unbound_ns;
};

static void emit(struct graph_builder *builder, struct command command)
{
    if (command_enqueues(&command) && command.call != NONE)
        builder->enqueued_ns[command.stream] =
            builder->sources.trace->calls.items[command.call].start_ns;
    array_push(&builder->graph->commands, command);
}

/* The time of THREAD up to UNTIL_NS that no command has yet. */
static int64_t gap_take(struct graph_builder *builder, uint32_t thread, int64_t until_ns)
{
    int64_t gap_ns = MAX(until_ns - builder->free_ns[thread], 0);

    builder->free_ns[thread] += gap_ns;
    return gap_ns;
}

static void token_give(struct graph_builder *builder, const struct command *beside, bool at_start)
{
    uint32_t token = builder->graph->token_count++;

    array_push(&builder->given_ns, builder->free_ns[beside->thread]);
    map_put(&builder->tokens, beside->call, at_start, token);
    emit(builder, command_implicit(beside, COMMAND_GIVE, NONE, token));
}

static void tokens_take(struct graph_builder *builder, const struct command *beside)
{
    for (; builder->next_wakeup < builder->wakeups.count; builder->next_wakeup++) {
        const struct wakeup *wakeup = &builder->wakeups.items[builder->next_wakeup];

        if (wakeup->call != beside->call)
            break;

        uint32_t token = map_get(&builder->tokens, wakeup->source, wakeup->at_start);

        assert(token != NONE);
        gap_take(builder, beside->thread, builder->given_ns.items[token]);
        emit(builder, command_implicit(beside, COMMAND_TAKE, NONE, token));
    }
}

static void host_functions_await(struct graph_builder *builder, const struct command *beside)
{
    for (; builder->next_function_wait < builder->function_waits.count;
         builder->next_function_wait++) {
        const struct host_function_wait *wait =
            &builder->function_waits.items[builder->next_function_wait];

        if (wait->call != beside->call)
            break;

        struct command sync =
            command_implicit(beside, COMMAND_EVENT_SYNC, NONE, builder->events[wait->function]);
        int64_t pause_ns = gap_take(builder, beside->thread, wait->reached_ns);

        sync.gap_ns = builder->graph->reading == PAUSES_AWAKE ? pause_ns : 0;
        sync.flags |= COMMAND_WOKEN;
        emit(builder, sync);
    }
}

/* Emits the time of BESIDE's thread up to UNTIL_NS as no work of the program's. */
static void idle_emit(struct graph_builder *builder, const struct command *beside, int64_t until_ns)
{
    struct command idle = command_implicit(beside, COMMAND_GAP, NONE, NONE);

    idle.gap_ns = gap_take(builder, beside->thread, until_ns);
    idle.flags |= COMMAND_IDLE;
    idle.call = idle.step = NONE;
    if (idle.gap_ns)
        emit(builder, idle);
}

/* CALL may be the first of a rank whose profiler started late, or of a step after a wait. */
static void idles_emit(struct graph_builder *builder, const struct call *call,
                       const struct command *beside)
{
    const struct graph *graph = builder->graph;
    const struct step *step = call->step == NONE ? NULL : &graph->steps.items[call->step];

    if (builder->rank_starts_ns)
        idle_emit(builder, beside,
                  builder->rank_starts_ns[graph->threads.items[call->thread].process]);
    if (!step || step->thread != call_worker(call) || builder->begun[call->step])
        return;
    builder->begun[call->step] = true;
    idle_emit(builder, beside, MIN(builder->free_ns[call->thread] + step->idle_ns, call->start_ns));
}

/* An op that started after LIMIT_NS waited on the GPU, and tells nothing of when it was launched.
 * That was still after the latest call on its stream, which another thread may have made. */
static void inferred_launch_emit(struct graph_builder *builder, uint32_t index, uint32_t thread,
                                 int64_t limit_ns)
{
    const struct op *op = &builder->sources.trace->ops.items[index];
    int64_t launch_ns =
        op->start_ns <= limit_ns ? op->start_ns : MIN(builder->enqueued_ns[op->stream], limit_ns);
    struct command launch = {
        .gap_ns = gap_take(builder, thread, launch_ns),
        .thread = thread,
        .stream = op->stream,
        .operand = index,
        .call = NONE,
        .step = op->step,
        .kind = COMMAND_LAUNCH,
        .flags = COMMAND_IMPLICIT | COMMAND_INFERRED_LAUNCH,
    };

    emit(builder, launch);
}

static void inferred_launches_emit(struct graph_builder *builder, const struct call *call,
                                   uint32_t index, bool after)
{
    for (; builder->next_inferred < builder->sources.inferred.count; builder->next_inferred++) {
        const struct inferred_launch *launch =
            &builder->sources.inferred.items[builder->next_inferred];

        if (launch->call != index || (launch->place == LAUNCH_AFTER_LAST_CALL) != after)
            break;
        inferred_launch_emit(builder, launch->op, call->thread, after ? INT64_MAX : call->start_ns);
    }
}

/* The inferred launches that are left are in processes whose launches the trace lacks altogether.
 */
static void orphans_emit(struct graph_builder *builder)
{
    struct graph *graph = builder->graph;
    const struct trace *trace = graph->trace;
    uint32_t *threads = indexes_new(trace->processes.count);

    for (uint32_t i = builder->next_inferred; i < builder->sources.inferred.count; i++) {
        uint32_t op = builder->sources.inferred.items[i].op;
        uint32_t process = op_process(trace, &trace->ops.items[op]);

        if (threads[process] == NONE) {
            threads[process] = graph->threads.count;
            array_push(&graph->threads, (struct thread){.process = process});
        }
        inferred_launch_emit(builder, op, threads[process], INT64_MAX);
    }
    free(threads);
}

/* Emits an implicit command that CALL makes first. It may block, so the call's gap precedes it. */
static void prelude_emit(struct graph_builder *builder, const struct call *call,
                         struct command prelude)
{
    prelude.gap_ns = gap_take(builder, call->thread, call->start_ns);
    emit(builder, prelude);
}

static void legacy_waits_emit(struct graph_builder *builder, const struct call *call,
                              const struct command *beside)
{
    for (; builder->next_legacy < builder->sources.legacy.count; builder->next_legacy++) {
        const struct legacy_wait *wait = &builder->sources.legacy.items[builder->next_legacy];
        uint32_t event = builder->events[wait->after];

        if (wait->call != beside->call)
            break;
        prelude_emit(builder, call,
                     command_implicit(beside, COMMAND_STREAM_WAIT, call->stream, event));
    }
}

static bool ops_form_graph(const struct trace *trace, const uint32_t *ops, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++)
        if (trace->ops.items[ops[i]].node != NONE ||
            trace->ops.items[ops[i]].stream != trace->ops.items[ops[0]].stream)
            return true;
    return false;
}

static void launch_emit(struct graph_builder *builder, const struct call *call,
                        struct command command)
{
    const struct launches *launches = &builder->sources.launches;
    const uint32_t *ops = &launches->ops[launches->first[command.call]];
    uint32_t count = launches->first[command.call + 1] - launches->first[command.call];

    if (!count) {
        emit(builder, command);
        return;
    }
    command.stream = call->stream;
    if (call->role == CALL_GRAPH_LAUNCH || ops_form_graph(builder->sources.trace, ops, count)) {
        command.kind = COMMAND_GRAPH_BEGIN;
        if (!builder->lowering)
            builder->lowering = graph_lowering_new(builder->graph);
        emit(builder, command);
        graph_lowering_run(builder->lowering, &command, ops, count);
        return;
    }
    command.kind = COMMAND_LAUNCH;
    command.operand = ops[0];
    for (uint32_t i = 0; i < count; i++)
        emit(builder,
             i ? command_implicit(&command, COMMAND_LAUNCH, call->stream, ops[i]) : command);
}

static void host_wait_emit(struct graph_builder *builder, const struct call *call,
                           struct command command)
{
    uint32_t process = builder->graph->threads.items[call->thread].process, other = NONE;
    uint32_t event = call->record == NONE ? NONE : builder->events[call->record];

    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY) {
        command.kind = COMMAND_EVENT_SYNC;
        command.operand = event;
    } else if (call->role != CALL_DEVICE_SYNC || call->stream != NONE) {
        command.kind = call->role == CALL_DEVICE_SYNC ? COMMAND_DEVICE_SYNC : COMMAND_STREAM_SYNC;
        command.stream = call->stream;
    } else if (builder->process_streams[process] != NONE) {
        command.kind = COMMAND_DEVICE_SYNC;
        command.stream = builder->process_streams[process];
        other = builder->next_streams[command.stream];
    }

    bool polls = call->role == CALL_EVENT_QUERY || call->role == CALL_STREAM_QUERY;

    if (command.stream == NONE && command.operand == NONE) {
        uint32_t weight = polls ? 0 : step_weight(builder->sources.trace, call->step);

        command.kind = COMMAND_GAP;
        builder->unbound_waits += weight;
        builder->unbound_ns += (double)command.cost_ns * weight;
    } else if (polls) {
        command.flags |= COMMAND_POLLED;
        if (command.kind == COMMAND_EVENT_SYNC && !builder->times[command.call].waited)
            command.flags |= COMMAND_READY_QUERY;
    }
    emit(builder, command);
    for (; other != NONE; other = builder->next_streams[other])
        emit(builder, command_implicit(&command, COMMAND_DEVICE_SYNC, other, NONE));
}

/* COMMAND comes as a gap, and stays one if the call orders nothing. */
static void action_emit(struct graph_builder *builder, const struct call *call,
                        struct command command)
{
    uint32_t awaited = call->record == NONE ? NONE : builder->events[call->record];

    if (call_waits(call)) {
        host_wait_emit(builder, call, command);
        return;
    }
    if (call_launches(call)) {
        launch_emit(builder, call, command);
        return;
    }
    if (call->stream != NONE && call->role == CALL_RECORD) {
        command.kind = COMMAND_RECORD;
        command.stream = call->stream;
        command.operand = builder->events[command.call] = builder->graph->event_count++;
    } else if (call->stream != NONE && call->role == CALL_STREAM_WAIT && awaited != NONE) {
        command.kind = COMMAND_STREAM_WAIT;
        command.stream = call->stream;
        command.operand = awaited;
    }
    emit(builder, command);
}

static void call_emit(struct graph_builder *builder, const struct call *call,
                      struct command command)
{
    const struct host_time *time = &builder->times[command.call];
    struct command sync = command_implicit(&command, COMMAND_STREAM_SYNC, call->stream, NONE);
    uint8_t blocking = call->stream == NONE ? 0 : call->flags;
    /* Calls of one thread overlap only where one is made inside another. */
    int64_t room_ns = MAX(call->end_ns - builder->free_ns[call->thread], 0);

    if (blocking & CALL_DRAINS)
        prelude_emit(builder, call, sync);
    command.gap_ns = gap_take(builder, call->thread, call->start_ns);
    command.cost_ns = MIN(time->cost_ns, room_ns);
    command.flags |= time->queue_full ? COMMAND_QUEUE_FULL : 0;
    gap_take(builder, call->thread, time->done_ns);
    action_emit(builder, call, command);
    if (builder->marks[command.call] & MARK_RECORDS && builder->events[command.call] == NONE) {
        uint32_t event = builder->events[command.call] = builder->graph->event_count++;

        emit(builder, command_implicit(&command, COMMAND_RECORD, call->stream, event));
    }
    if (time->blocks)
        emit(builder, sync);
}

static void call_visit(struct graph_builder *builder, uint32_t index)
{
    const struct call *call = &builder->sources.trace->calls.items[index];
    uint8_t marks = builder->marks[index];
    struct command command = {
        .thread = call->thread,
        .stream = NONE,
        .operand = NONE,
        .call = index,
        .step = call->step,
        .kind = COMMAND_GAP,
        .flags = call->flags & CALL_INFERRED ? COMMAND_GUESSED : 0,
    };

    tokens_take(builder, &command);
    host_functions_await(builder, &command);
    idles_emit(builder, call, &command);
    inferred_launches_emit(builder, call, index, false);
    if (marks & MARK_GIVES_AT_START)
        token_give(builder, &command, true);
    legacy_waits_emit(builder, call, &command);
    call_emit(builder, call, command);
    if (marks & MARK_GIVES_AT_END)
        token_give(builder, &command, false);
    inferred_launches_emit(builder, call, index, true);
}

/* An op overlaps its stream's previous one if it was launched to, or was seen to. */
static void tasks_add(struct graph *graph)
{
    const struct trace *trace = graph->trace;
    uint32_t *latest = indexes_new(graph->streams.count);

    array_reserve(&graph->tasks, trace->ops.count);
    graph->tasks.count = trace->ops.count;
    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH)
            continue;

        const struct op *op = &trace->ops.items[command->operand];
        uint32_t previous = latest[command->stream];
        bool overlaps = trace->shapes.items[op->shape].flags & SHAPE_PROGRAMMATIC ||
                        (previous != NONE && op->start_ns < trace->ops.items[previous].end_ns);

        graph->tasks.items[command->operand] = (struct task){
            op->end_ns - op->start_ns, command->operand, op->kind, overlaps ? TASK_OVERLAPPED : 0};
        latest[command->stream] = command->operand;
    }
    free(latest);
}

static void device_streams_list(struct graph_builder *builder)
{
    const struct trace *trace = builder->sources.trace;
    bool *listed = zeroed_new(trace->devices.count, sizeof *listed);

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
}

static void builder_prepare(struct graph_builder *builder)
{
    struct graph_sources *sources = &builder->sources;
    const struct trace *trace = sources->trace;
    size_t thread_count = (size_t)trace->threads.count + trace->processes.count;
    int64_t first_call_ns = trace->calls.count ? trace->calls.items[0].start_ns : INT64_MAX;
    int64_t first_op_ns = trace->ops.count ? trace->ops.items[0].start_ns : 0;

    builder->marks = zeroed_new(trace->calls.count, sizeof *builder->marks);
    builder->events = indexes_new(trace->calls.count);
    builder->free_ns = zeroed_new(thread_count, sizeof *builder->free_ns);
    builder->enqueued_ns = zeroed_new(trace->streams.count, sizeof *builder->enqueued_ns);
    builder->begun = zeroed_new(trace->steps.count, sizeof *builder->begun);
    builder->rank_starts_ns = trace_is_job(trace) ? process_starts_new(trace) : NULL;
    builder->process_streams = indexes_new(trace->processes.count);
    builder->next_streams = indexes_new(trace->streams.count);
    device_streams_list(builder);
    launches_index(&sources->launches, trace);
    legacy_waits_find(&sources->legacy, trace);
    inferred_launches_find(&sources->inferred, trace);
    wakeups_find(&builder->wakeups, trace);
    host_function_waits_find(&builder->function_waits, trace, builder->graph->reading);
    builder->graph->origin_ns = MIN(first_call_ns, first_op_ns);
    for (size_t i = 0; i < thread_count; i++)
        builder->free_ns[i] = builder->graph->origin_ns;
    for (uint32_t i = 0; i < trace->streams.count; i++)
        builder->enqueued_ns[i] = builder->graph->origin_ns;
    array_each (wait, &sources->legacy)
        builder->marks[wait->after] |= MARK_RECORDS;
    array_each (wait, &builder->function_waits)
        builder->marks[wait->function] |= MARK_RECORDS;
    array_each (wakeup, &builder->wakeups)
        builder->marks[wakeup->source] |=
            wakeup->at_start ? MARK_GIVES_AT_START : MARK_GIVES_AT_END;
    builder->times = host_times_new(sources);
    array_reserve(&builder->graph->commands, trace->calls.count);
}

static void builder_free(struct graph_builder *builder)
{
    launches_free(&builder->sources.launches);
    array_free(&builder->sources.legacy);
    array_free(&builder->sources.inferred);
    array_free(&builder->wakeups);
    array_free(&builder->function_waits);
    free(builder->times);
    graph_lowering_free(builder->lowering);
    free(builder->marks);
    free(builder->events);
    map_free(&builder->tokens);
    array_free(&builder->given_ns);
    free(builder->free_ns);
    free(builder->enqueued_ns);
    free(builder->begun);
    free(builder->rank_starts_ns);
    free(builder->process_streams);
    free(builder->next_streams);
}

static void guesses_report(const struct graph_builder *builder, struct warnings *warnings)
{
    const struct trace *trace = builder->sources.trace;
    uint32_t uncalled = 0;

    array_each (launch, &builder->sources.inferred)
        uncalled += !(trace->ops.items[launch->op].flags & OP_MIGRATION);
    if (uncalled)
        warnings_add_if(
            uncalled > trace_whole(trace)->ops.count / 4, warnings,
            "the trace has no launch for %u of its ops; their place among the calls is a "
            "guess, and ranges do not select them",
            uncalled);
    if (builder->unbound_ns >= NS_PER_MS)
        warnings_add(warnings,
                     "the trace does not say what %u of its host waits waited for; their %s count "
                     "as host work, which a faster GPU does not shorten",
                     builder->unbound_waits,
                     duration_show((int64_t)MIN(builder->unbound_ns, TRACE_TIME_LIMIT_NS)).text);
}

struct graph *graph_build(const struct trace *trace, struct warnings *warnings, struct error *err)
{
    return graph_build_as(trace, PAUSES_LIKELY, warnings, err);
}

struct graph *graph_build_as(const struct trace *trace, enum pause_reading reading,
                             struct warnings *warnings, struct error *err)
{
    struct graph *graph = graph_new(trace);
    struct graph_builder builder = {.graph = graph, .sources.trace = trace};

    graph->reading = reading;
    builder_prepare(&builder);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(&builder, i);
    orphans_emit(&builder);
    guesses_report(&builder, warnings);
    builder_free(&builder);
    tasks_add(graph);
    if (!graph_check(graph, err))
        return graph;
    graph_free(graph);
    return NULL;
}
