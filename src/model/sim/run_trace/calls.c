/* A run's commands as the calls that would have issued them. */
#include "base/number.h"
#include "model/sim/run_trace/writer.h"

struct issuing_thread {
    uint32_t command; /* its latest that has a call, or NONE */
    uint32_t giver;   /* the thread that last handed it work, or NONE */
    int64_t free_ns;  /* the end of its latest call, or of the one that it waited for */
};

struct given_token {
    uint32_t thread;
    int64_t time_ns;
};

struct call_walk {
    struct run_writer *writer;
    struct issuing_thread *hosts;
    struct given_token *tokens; /* for each token */
    uint32_t *records;          /* for each event, its call */
    uint32_t *enqueuers;        /* for each stream, the latest call that put something on it */
    bool *claimed;              /* for each recorded call: its correlation id is in use */
    int64_t next_correlation;
};

static const struct {
    enum call_role role;
    const char *name;
} plain_calls[COMMAND_KINDS] = {
    [COMMAND_LAUNCH] = {CALL_LAUNCH, "cudaLaunchKernel"},
    [COMMAND_RECORD] = {CALL_RECORD, "cudaEventRecord"},
    [COMMAND_STREAM_WAIT] = {CALL_STREAM_WAIT, "cudaStreamWaitEvent"},
    [COMMAND_EVENT_SYNC] = {CALL_EVENT_SYNC, "cudaEventSynchronize"},
    [COMMAND_STREAM_SYNC] = {CALL_STREAM_SYNC, "cudaStreamSynchronize"},
    [COMMAND_DEVICE_SYNC] = {CALL_DEVICE_SYNC, "cudaDeviceSynchronize"},
    [COMMAND_GRAPH_BEGIN] = {CALL_GRAPH_LAUNCH, "cudaGraphLaunch"},
};

static const char *const launch_names[OP_KINDS] = {
    [OP_KERNEL] = "cudaLaunchKernel", [OP_COPY] = "cudaMemcpyAsync",   [OP_SET] = "cudaMemsetAsync",
    [OP_GRAPH] = "cudaGraphLaunch",   [OP_DELAY] = "cudaLaunchKernel",
};

static bool has_call(const struct command *command)
{
    if (command->kind == COMMAND_GAP)
        return command->call != NONE && !(command->flags & (COMMAND_IMPLICIT | COMMAND_ADDED));
    if (command->kind == COMMAND_LAUNCH)
        return !(command->flags & COMMAND_INFERRED_LAUNCH);
    return plain_calls[command->kind].name;
}

static enum call_role role_of(const struct graph *graph, const struct command *command)
{
    if (command->kind == COMMAND_LAUNCH && graph->tasks.items[command->operand].kind == OP_GRAPH)
        return CALL_GRAPH_LAUNCH;
    if (command->kind == COMMAND_EVENT_SYNC && command->flags & COMMAND_POLLED)
        return CALL_EVENT_QUERY;
    if (command->kind == COMMAND_STREAM_SYNC && command->flags & COMMAND_POLLED)
        return CALL_STREAM_QUERY;
    return plain_calls[command->kind].role;
}

/* Gives CALL its role, and the recorded call's name and id where it still is that call. */
static void call_identify(struct call_walk *walk, struct call *call, const struct command *command)
{
    const struct graph *graph = walk->writer->graph;
    const struct call *source = writer_source(walk->writer, command);

    call->role = role_of(graph, command);
    call->stack = source ? source->stack : NONE;
    if (source && !(command->flags & COMMAND_ADDED) &&
        (source->role == call->role || command->kind == COMMAND_GAP)) {
        call->name = source->name;
        call->correlation =
            walk->claimed[command->call] ? walk->next_correlation++ : source->correlation;
        walk->claimed[command->call] = true;
        return;
    }
    call->name = names_add(&walk->writer->trace->names,
                           command->kind == COMMAND_LAUNCH
                               ? launch_names[graph->tasks.items[command->operand].kind]
                               : plain_calls[command->kind].name);
    call->correlation = walk->next_correlation++;
}

static uint32_t owner_of(const struct call_walk *walk, const struct command *command)
{
    const struct call *source = writer_source(walk->writer, command);

    if (!source || source->owner == NONE || source->owner == walk->writer->origins[command->thread])
        return NONE;
    return command->thread == source->thread ? source->owner : walk->hosts[command->thread].giver;
}

/* A trace's order of issue is that of its start times, which a thread's wait for another's turn
 * would upset. */
static void call_start_after(struct call *call, const struct trace *trace, uint32_t earlier)
{
    if (earlier != NONE)
        call->start_ns = MAX(call->start_ns, trace->calls.items[earlier].start_ns);
}

static void call_add(struct call_walk *walk, const struct command *command, struct interval when)
{
    struct trace *trace = walk->writer->trace;
    struct call call = CALL_BLANK;
    uint32_t index = trace->calls.count;

    call_identify(walk, &call, command);
    call.thread = command->thread;
    call.owner = owner_of(walk, command);
    call.step = command->step;
    call.flags = command->flags & COMMAND_GUESSED ? CALL_INFERRED : 0;
    call.start_ns = MAX(when.start_ns, walk->hosts[command->thread].free_ns);
    if (command->kind != COMMAND_GAP && command->kind != COMMAND_EVENT_SYNC)
        call.stream = command->stream;
    if (command->kind == COMMAND_STREAM_WAIT || command->kind == COMMAND_EVENT_SYNC)
        call.record = walk->records[command->operand];
    if (command->kind == COMMAND_RECORD)
        walk->records[command->operand] = index;
    call_start_after(&call, trace, call.record);
    if (call.stream != NONE && !call_waits(&call)) {
        call_start_after(&call, trace, walk->enqueuers[call.stream]);
        walk->enqueuers[call.stream] = index;
    }
    array_push(&trace->calls, call);
}

/* One recorded launch may be several commands: its ops, and the waits of a blocking copy. Makes
 * COMMAND part of the thread's previous call if it is, and says whether it was. */
static bool call_extend(struct call_walk *walk, const struct command *command)
{
    const struct run_writer *writer = walk->writer;
    uint32_t latest = walk->hosts[command->thread].command;
    const struct call *source = writer_source(writer, command);

    if (latest == NONE || !source || !call_launches(source) || command->flags & COMMAND_ADDED)
        return false;

    const struct command *previous = &writer->graph->commands.items[latest];
    struct call *call = &writer->trace->calls.items[writer->calls[latest]];

    if (previous->call != command->call || previous->flags & COMMAND_ADDED ||
        call->stream != command->stream)
        return false;
    if (call_launches(call) && command->flags & COMMAND_IMPLICIT) {
        call->flags |= command->kind == COMMAND_STREAM_SYNC ? CALL_BLOCKS : 0;
        return command->kind == COMMAND_LAUNCH || command->kind == COMMAND_STREAM_SYNC;
    }
    if (call->role == CALL_STREAM_SYNC && command->kind == COMMAND_LAUNCH) {
        call->flags |= CALL_DRAINS;
        call_start_after(call, writer->trace, walk->enqueuers[call->stream]);
        walk->enqueuers[call->stream] = writer->calls[latest];
        call_identify(walk, call, command);
        return true;
    }
    return false;
}

static void command_visit(struct call_walk *walk, const struct command *command, uint32_t index)
{
    struct run_writer *writer = walk->writer;
    struct issuing_thread *host = &walk->hosts[command->thread];
    struct interval when = writer_shift(writer, writer->run->commands[index]);

    if (command->kind == COMMAND_GIVE)
        walk->tokens[command->operand] = (struct given_token){command->thread, host->free_ns};
    if (command->kind == COMMAND_TAKE) {
        host->giver = walk->tokens[command->operand].thread;
        host->free_ns = MAX(host->free_ns, walk->tokens[command->operand].time_ns);
    }
    if (!has_call(command))
        return;

    bool extended = call_extend(walk, command);

    if (!extended)
        call_add(walk, command, when);
    writer->calls[index] = extended ? writer->calls[host->command] : writer->trace->calls.count - 1;
    host->command = index;

    struct call *call = &writer->trace->calls.items[writer->calls[index]];

    /* A launch that took no time would be outside a range that ends with it. */
    call->end_ns = MAX(when.end_ns, call->start_ns + call_launches(call));
    host->free_ns = call->end_ns;
}

static void walk_run(struct call_walk *walk)
{
    struct run_writer *writer = walk->writer;
    uint32_t launch = NONE; /* the call of the graph launch that the walk is in */

    for (uint32_t i = 0; i < writer->graph->threads.count; i++)
        walk->hosts[i] = (struct issuing_thread){NONE, NONE, INT64_MIN};
    array_each (call, &writer->recorded->calls)
        if (call->correlation < TRACE_TIME_LIMIT_NS)
            walk->next_correlation = MAX(walk->next_correlation, call->correlation + 1);
    array_each (command, &writer->graph->commands) {
        uint32_t index = array_index(&writer->graph->commands, command);

        writer->calls[index] = launch;
        if (launch == NONE)
            command_visit(walk, command, index);
        if (command->kind == COMMAND_GRAPH_BEGIN)
            launch = writer->calls[index];
        if (command->kind == COMMAND_GRAPH_END)
            launch = NONE;
    }
}

void writer_add_calls(struct run_writer *writer)
{
    const struct graph *graph = writer->graph;
    struct call_walk walk = {
        .writer = writer,
        .hosts = zeroed_new(graph->threads.count, sizeof *walk.hosts),
        .records = indexes_new(graph->event_count),
        .tokens = zeroed_new(graph->token_count, sizeof *walk.tokens),
        .enqueuers = indexes_new(graph->streams.count),
        .claimed = zeroed_new(writer->recorded->calls.count, sizeof *walk.claimed),
        .next_correlation = 1,
    };

    walk_run(&walk);
    free(walk.hosts);
    free(walk.records);
    free(walk.tokens);
    free(walk.enqueuers);
    free(walk.claimed);
}
