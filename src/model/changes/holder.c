/* A launch has one stream. That first waits for all that the held commands depended on, and the
 * other streams that they used owe a wait for its end, which they make only if they are used again
 * outside such a launch. An event that is awaited outside is recorded at the launch's end. */
#include "model/changes/holder.h"

struct stream_state {
    uint32_t worker;            /* that holds commands for it, or NONE */
    uint32_t owed, owed_stream; /* the event that it has yet to wait for, or NONE; and its stream */
    bool busy;                  /* it has work that no launch has waited for */
    bool opened, unjoined;      /* in the launch being written */
    uint32_t last_event;        /* there, if its last command was a record; else NONE */
};

struct event_state {
    uint32_t worker; /* that holds its record, or NONE */
    uint32_t waits;  /* for it, that are not inside the launch of its record */
    uint32_t inner;  /* the event that stands for it there */
    uint32_t stream;
};

struct batch {
    command_array held;
    index_array streams; /* that they use, but for those inside recorded graph launches */
};

int holder_init(struct holder *holder, struct rewrite *rewrite)
{
    const struct graph *graph = rewrite->graph;

    *holder = (struct holder){
        .rewrite = rewrite,
        .launch_stream = NONE,
        .streams = zeroed_new(graph->streams.count, sizeof *holder->streams),
        .events = zeroed_new(graph->event_count, sizeof *holder->events),
        .batches = zeroed_new(graph->threads.count, sizeof *holder->batches),
    };
    if (!holder->streams || !holder->events || !holder->batches)
        return -1;
    for (uint32_t i = 0; i < graph->streams.count; i++)
        holder->streams[i].worker = holder->streams[i].owed = NONE;
    for (uint32_t i = 0; i < graph->event_count; i++)
        holder->events[i].worker = NONE;
    array_each (command, &graph->commands)
        if (command_awaits_event(command))
            holder->events[command->subject].waits++;
    return 0;
}

void holder_free(struct holder *holder)
{
    for (uint32_t i = 0; holder->batches && i < holder->rewrite->graph->threads.count; i++) {
        array_free(&holder->batches[i].held);
        array_free(&holder->batches[i].streams);
    }
    free(holder->streams);
    free(holder->events);
    free(holder->batches);
    array_free(&holder->opened);
}

static int emit(struct holder *holder, const struct command *beside, enum command_kind kind,
                uint32_t stream, uint32_t subject)
{
    return array_push(&holder->commands, command_implicit(beside, kind, stream, subject));
}

/* Makes stream TO wait for what FROM has been given. */
static int streams_order(struct holder *holder, const struct command *beside, uint32_t from,
                         uint32_t to)
{
    uint32_t event = holder->rewrite->graph->event_count++;

    return emit(holder, beside, COMMAND_RECORD, from, event) ||
                   emit(holder, beside, COMMAND_STREAM_WAIT, to, event)
               ? -1
               : 0;
}

/* Readies STREAM for a command outside a graph launch. */
static int debt_settle(struct holder *holder, const struct command *beside, uint32_t stream)
{
    struct stream_state *state = &holder->streams[stream];
    uint32_t owed = state->owed;

    state->owed = NONE;
    state->busy = true;
    return owed == NONE ? 0 : emit(holder, beside, COMMAND_STREAM_WAIT, stream, owed);
}

int holder_pass(struct holder *holder, const struct command *command)
{
    if ((command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC) &&
        debt_settle(holder, command, command->stream))
        return -1;
    return array_push(&holder->commands, *command);
}

static int prologue_emit(struct holder *holder, uint32_t worker, const struct command *begin)
{
    if (debt_settle(holder, begin, begin->stream))
        return -1;
    array_each (stream, &holder->batches[worker].streams) {
        const struct stream_state *state = &holder->streams[*stream];

        if (*stream == begin->stream)
            continue;
        if (state->busy && streams_order(holder, begin, *stream, begin->stream))
            return -1;
        if (state->owed != NONE && state->owed_stream != begin->stream &&
            emit(holder, begin, COMMAND_STREAM_WAIT, begin->stream, state->owed))
            return -1;
    }
    array_each (command, &holder->batches[worker].held) {
        if (command->kind != COMMAND_STREAM_WAIT)
            continue;
        if (holder->events[command->subject].worker == worker)
            holder->events[command->subject].waits--;
        else if (emit(holder, begin, COMMAND_STREAM_WAIT, begin->stream, command->subject))
            return -1;
    }
    return 0;
}

static int node_emit(struct holder *holder, const struct command *held, uint32_t launch_stream,
                     uint32_t fork)
{
    struct stream_state *state = &holder->streams[held->stream];
    struct command command = *held;

    if (!state->opened && command.stream != launch_stream) {
        if (array_push(&holder->opened, command.stream) ||
            (command.kind != COMMAND_STREAM_WAIT &&
             emit(holder, &command, COMMAND_STREAM_WAIT, command.stream, fork)))
            return -1;
        state->opened = true;
    }
    state->unjoined = true;
    state->last_event = command.kind == COMMAND_RECORD ? command.subject : NONE;
    if (command.kind != COMMAND_LAUNCH) {
        struct event_state *event = &holder->events[command.subject];

        if (command.kind == COMMAND_RECORD) {
            event->inner = event->waits ? holder->rewrite->graph->event_count++ : command.subject;
            event->stream = command.stream;
        } else if (holder->streams[event->stream].last_event == command.subject) {
            holder->streams[event->stream].unjoined = false;
        }
        command.subject = event->inner;
    }
    command.flags |= COMMAND_IMPLICIT;
    return array_push(&holder->commands, command);
}

static int body_emit(struct holder *holder, uint32_t worker, const struct command *begin)
{
    const command_array *held = &holder->batches[worker].held;
    uint32_t fork = NONE;

    if (array_push(&holder->commands, *begin))
        return -1;
    array_each (command, held) {
        if (fork == NONE && command->stream != begin->stream) {
            fork = holder->rewrite->graph->event_count++;
            if (emit(holder, begin, COMMAND_RECORD, begin->stream, fork))
                return -1;
        }
    }
    array_each (command, held) {
        bool is_node = command->kind == COMMAND_LAUNCH ||
                       ((command->kind == COMMAND_RECORD || command->kind == COMMAND_STREAM_WAIT) &&
                        holder->events[command->subject].worker == worker);

        if (is_node && node_emit(holder, command, begin->stream, fork))
            return -1;
    }
    array_each (stream, &holder->opened) {
        holder->streams[*stream].opened = false;
        if (holder->streams[*stream].unjoined &&
            streams_order(holder, begin, *stream, begin->stream))
            return -1;
    }
    holder->opened.count = 0;
    return emit(holder, begin, COMMAND_GRAPH_END, begin->stream, NONE);
}

static int epilogue_emit(struct holder *holder, uint32_t worker, const struct command *begin)
{
    const struct batch *state = &holder->batches[worker];

    array_each (command, &state->held)
        if (command->kind == COMMAND_RECORD && holder->events[command->subject].waits &&
            emit(holder, begin, COMMAND_RECORD, begin->stream, command->subject))
            return -1;
    if (state->streams.count < 2)
        return 0;

    uint32_t end = holder->rewrite->graph->event_count++;

    array_each (stream, &state->streams) {
        if (*stream != begin->stream) {
            holder->streams[*stream].owed = end;
            holder->streams[*stream].owed_stream = begin->stream;
            holder->streams[*stream].busy = false;
        }
    }
    return emit(holder, begin, COMMAND_RECORD, begin->stream, end);
}

/* Fills BEGIN for HELD, unless they launch nothing. One recorded launch stays what it was, and
 * delays cost the host nothing. */
static bool begin_make(struct command *begin, const struct holder *holder,
                       const command_array *held)
{
    const struct command *first = NULL;
    int64_t nodes = 0;
    bool one_call = true;

    array_each (command, held) {
        if ((command->kind != COMMAND_LAUNCH && command->kind != COMMAND_GRAPH_BEGIN) ||
            command_launches_delay(holder->rewrite->graph, command))
            continue;
        first = first ? first : command;
        one_call &= command->call == first->call;
        nodes += command->kind == COMMAND_LAUNCH;
    }
    if (!first)
        return false;
    *begin = *first;
    if (first->kind == COMMAND_GRAPH_BEGIN && one_call)
        return true;

    const struct gpu_profile *gpu = rewrite_gpu(holder->rewrite, first->stream);

    *begin = command_implicit(first, COMMAND_GRAPH_BEGIN, first->stream, NONE);
    begin->flags = COMMAND_ADDED;
    begin->cost_ns = gpu->graph_launch_ns + nodes * gpu->graph_launch_node_ns;
    return true;
}

int holder_flush(struct holder *holder, uint32_t worker)
{
    struct batch *state = &holder->batches[worker];
    struct command begin;
    bool launches = begin_make(&begin, holder, &state->held);

    holder->launches += launches;
    array_each (command, &state->held) {
        command->cost_ns = launches ? 0 : command->cost_ns;
        if (!launches && holder_pass(holder, command))
            return -1;
    }
    if (launches && (prologue_emit(holder, worker, &begin) || body_emit(holder, worker, &begin) ||
                     epilogue_emit(holder, worker, &begin)))
        return -1;
    array_each (command, &state->held)
        if (command->kind == COMMAND_RECORD)
            holder->events[command->subject].worker = NONE;
    array_each (stream, &state->streams)
        holder->streams[*stream].worker = NONE;
    state->held.count = state->streams.count = 0;
    return 0;
}

int holder_flush_others(struct holder *holder, const struct command *command)
{
    bool uses_stream = command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC;
    uint32_t workers[] = {
        uses_stream ? holder->streams[command->stream].worker : NONE,
        command_awaits_event(command) ? holder->events[command->subject].worker : NONE,
    };

    for (size_t i = 0; i < LENGTH(workers); i++) {
        if (workers[i] == NONE || workers[i] == command->thread)
            continue;
        holder->intrusions++;
        if (holder_flush(holder, workers[i]))
            return -1;
    }
    return 0;
}

int holder_hold(struct holder *holder, const struct command *command)
{
    uint32_t worker = command->thread;
    struct batch *state = &holder->batches[worker];
    bool inner = holder->launch_stream != NONE && command->stream != holder->launch_stream;

    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        holder->launch_stream = command->kind == COMMAND_GRAPH_BEGIN ? command->stream : NONE;
    if (command->kind == COMMAND_RECORD)
        holder->events[command->subject].worker = worker;
    if (!inner && holder->streams[command->stream].worker != worker) {
        holder->streams[command->stream].worker = worker;
        if (array_push(&state->streams, command->stream))
            return -1;
    }
    return array_push(&state->held, *command);
}

bool holder_concerns(const struct holder *holder, const struct command *command)
{
    return (command->stream != NONE &&
            holder->streams[command->stream].worker == command->thread) ||
           (command_awaits_event(command) &&
            holder->events[command->subject].worker == command->thread);
}

void holder_forget_wait(struct holder *holder, uint32_t event)
{
    holder->events[event].waits--;
}
