/* --graph: issues each step as a CUDA graph launch, much as stream capture would record it.
 *
 * What a worker enqueues during a step is held back. It is issued as one graph launch when the step
 * ends, the host waits, or another thread needs it. The host's time inside the step goes, but
 * for pauses that are too long to be the work of launching. Helper threads then have nothing left
 * to do, so their owners make their other calls.
 *
 * A launch has one stream, which first waits for all that the held commands depended on. The other
 * streams that they used must then wait for the launch's end, but make that wait only if they are
 * used again outside such a launch. An event that is awaited outside is recorded at the end. */
#include <math.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/graph/gaps.h"
#include "model/graph/worker_map.h"
#include "model/whatif/rewrite.h"

/* The host needs tens of microseconds to get from one launch to the next. Preparing many launches
 * at once, as an optimizer does, takes longer in a step of more ops. A longer gap is other work,
 * such as compiling or logging. Before a step's first kernel the least limit holds, since that is
 * where its input is fetched. */
#define PREPARATION_PER_OP_NS (20 * NS_PER_US)
#define LEAST_OTHER_WORK_NS NS_PER_MS
#define MOST_PREPARATION_NS (10 * NS_PER_MS)

struct capturing_stream {
    uint32_t worker;                        /* that holds commands for it, or NONE */
    uint32_t pending_event, pending_stream; /* the launch's end that it has yet to wait for */
    bool busy;                              /* it has work that no launch has waited for */
    bool opened, unjoined;                  /* in the launch being written */
    uint32_t last_event;                    /* there, if its last command was a record; else NONE */
};

struct capturing_event {
    uint32_t worker; /* that holds its record, or NONE */
    uint32_t waits;  /* for it, that are not inside the launch of its record */
    uint32_t inner;  /* the event that stands for it there */
    uint32_t stream;
};

struct capturing_worker {
    command_array held;
    index_array streams; /* that those use, except inside recorded graph launches */
    uint32_t step, call; /* of its latest command */
    double kept_share;   /* of the gap before that call: other work, or between steps */
    bool steady;         /* its latest step was */
    bool computes;       /* that step has launched a kernel */
};

struct stream_capture {
    struct rewrite *rewrite;
    struct graph *graph;
    struct worker_map map;
    struct capturing_stream *streams;
    struct capturing_event *events;
    struct capturing_worker *workers;
    bool *warms_up;         /* for each step */
    uint32_t *op_counts;    /* for each step */
    int64_t *gap_starts_ns; /* for each call */
    command_array commands; /* the result */
    uint32_t launch_stream; /* of the recorded graph launch that is being held, or NONE */
    index_array opened;     /* streams, in the launch being written */

    uint32_t launches, steps, steady_steps;
    bool cut_by_threads; /* one worker made another's commands be issued */
    double removed_ns;   /* from the steady steps */
};

static void implicit_emit(struct stream_capture *capture, const struct command *beside,
                          enum command_kind kind, uint32_t stream, uint32_t operand)
{
    array_push(&capture->commands, command_implicit(beside, kind, stream, operand));
}

/* Makes stream TO wait for what FROM has been given. */
static void streams_order(struct stream_capture *capture, const struct command *beside,
                          uint32_t from, uint32_t to)
{
    uint32_t event = capture->graph->event_count++;

    implicit_emit(capture, beside, COMMAND_RECORD, from, event);
    implicit_emit(capture, beside, COMMAND_STREAM_WAIT, to, event);
}

/* Readies STREAM for a command outside a graph launch. */
static void pending_wait_emit(struct stream_capture *capture, const struct command *beside,
                              uint32_t stream)
{
    struct capturing_stream *state = &capture->streams[stream];

    if (state->pending_event != NONE)
        implicit_emit(capture, beside, COMMAND_STREAM_WAIT, stream, state->pending_event);
    state->pending_event = NONE;
    state->busy = true;
}

/* Issues COMMAND as it is, ahead of what its worker holds. */
static void command_pass(struct stream_capture *capture, const struct command *command)
{
    if (command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC)
        pending_wait_emit(capture, command, command->stream);
    array_push(&capture->commands, *command);
}

static void prologue_emit(struct stream_capture *capture, uint32_t worker,
                          const struct command *begin)
{
    pending_wait_emit(capture, begin, begin->stream);
    array_each (stream, &capture->workers[worker].streams) {
        const struct capturing_stream *state = &capture->streams[*stream];

        if (*stream == begin->stream)
            continue;
        if (state->busy)
            streams_order(capture, begin, *stream, begin->stream);
        if (state->pending_event != NONE && state->pending_stream != begin->stream)
            implicit_emit(capture, begin, COMMAND_STREAM_WAIT, begin->stream, state->pending_event);
    }
    array_each (command, &capture->workers[worker].held) {
        if (command->kind != COMMAND_STREAM_WAIT)
            continue;
        if (capture->events[command->operand].worker == worker)
            capture->events[command->operand].waits--;
        else
            implicit_emit(capture, begin, COMMAND_STREAM_WAIT, begin->stream, command->operand);
    }
}

static void node_emit(struct stream_capture *capture, struct command command,
                      uint32_t launch_stream, uint32_t fork)
{
    struct capturing_stream *state = &capture->streams[command.stream];

    if (!state->opened && command.stream != launch_stream) {
        array_push(&capture->opened, command.stream);
        if (command.kind != COMMAND_STREAM_WAIT)
            implicit_emit(capture, &command, COMMAND_STREAM_WAIT, command.stream, fork);
        state->opened = true;
    }
    state->unjoined = true;
    state->last_event = command.kind == COMMAND_RECORD ? command.operand : NONE;
    if (command.kind != COMMAND_LAUNCH) {
        struct capturing_event *event = &capture->events[command.operand];

        if (command.kind == COMMAND_RECORD) {
            event->inner = event->waits ? capture->graph->event_count++ : command.operand;
            event->stream = command.stream;
        } else if (capture->streams[event->stream].last_event == command.operand) {
            capture->streams[event->stream].unjoined = false;
        }
        command.operand = event->inner;
    }
    command.flags |= COMMAND_IMPLICIT;
    array_push(&capture->commands, command);
}

static void body_emit(struct stream_capture *capture, uint32_t worker, const struct command *begin)
{
    const command_array *held = &capture->workers[worker].held;
    uint32_t fork = NONE;

    array_push(&capture->commands, *begin);
    array_each (command, held) {
        if (fork == NONE && command->stream != begin->stream) {
            fork = capture->graph->event_count++;
            implicit_emit(capture, begin, COMMAND_RECORD, begin->stream, fork);
        }
    }
    array_each (command, held)
        if (command->kind == COMMAND_LAUNCH ||
            ((command->kind == COMMAND_RECORD || command->kind == COMMAND_STREAM_WAIT) &&
             capture->events[command->operand].worker == worker))
            node_emit(capture, *command, begin->stream, fork);
    array_each (stream, &capture->opened) {
        capture->streams[*stream].opened = false;
        if (capture->streams[*stream].unjoined)
            streams_order(capture, begin, *stream, begin->stream);
    }
    capture->opened.count = 0;
    implicit_emit(capture, begin, COMMAND_GRAPH_END, begin->stream, NONE);
}

static void epilogue_emit(struct stream_capture *capture, uint32_t worker,
                          const struct command *begin)
{
    const struct capturing_worker *state = &capture->workers[worker];

    array_each (command, &state->held)
        if (command->kind == COMMAND_RECORD && capture->events[command->operand].waits)
            implicit_emit(capture, begin, COMMAND_RECORD, begin->stream, command->operand);
    if (state->streams.count < 2)
        return;

    uint32_t end = capture->graph->event_count++;

    array_each (stream, &state->streams) {
        if (*stream != begin->stream) {
            capture->streams[*stream].pending_event = end;
            capture->streams[*stream].pending_stream = begin->stream;
            capture->streams[*stream].busy = false;
        }
    }
    implicit_emit(capture, begin, COMMAND_RECORD, begin->stream, end);
}

/* Fills BEGIN for HELD, unless they launch nothing. One recorded launch stays what it was, and
 * delays cost the host nothing. */
static bool begin_make(struct command *begin, const struct stream_capture *capture,
                       const command_array *held)
{
    const struct command *first = NULL;
    int64_t nodes = 0;
    bool one_call = true;

    array_each (command, held) {
        if (command->kind != COMMAND_GRAPH_BEGIN && command_op(capture->graph, command) == NONE)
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

    const struct gpu_profile *gpu = rewrite_gpu(capture->rewrite, first->stream);

    *begin = command_implicit(first, COMMAND_GRAPH_BEGIN, first->stream, NONE);
    begin->flags = COMMAND_ADDED;
    begin->cost_ns = gpu->graph_launch_ns + nodes * gpu->graph_launch_node_ns;
    return true;
}

/* Issues what WORKER holds. */
static void worker_flush(struct stream_capture *capture, uint32_t worker)
{
    struct capturing_worker *state = &capture->workers[worker];
    struct command begin;

    if (begin_make(&begin, capture, &state->held)) {
        array_each (command, &state->held)
            command->cost_ns = 0;
        prologue_emit(capture, worker, &begin);
        body_emit(capture, worker, &begin);
        epilogue_emit(capture, worker, &begin);
        capture->launches += step_weight(capture->graph->trace, begin.step);
    } else {
        array_each (command, &state->held)
            command_pass(capture, command);
    }
    array_each (command, &state->held)
        if (command->kind == COMMAND_RECORD)
            capture->events[command->operand].worker = NONE;
    array_each (stream, &state->streams)
        capture->streams[*stream].worker = NONE;
    state->held.count = state->streams.count = 0;
}

/* Issues what other workers hold and COMMAND has to follow. */
static void other_workers_flush(struct stream_capture *capture, const struct command *command)
{
    bool uses_stream = command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC;
    uint32_t workers[] = {
        uses_stream ? capture->streams[command->stream].worker : NONE,
        command_awaits_event(command) ? capture->events[command->operand].worker : NONE,
    };

    for (size_t i = 0; i < LENGTH(workers); i++) {
        if (workers[i] != NONE && workers[i] != command->thread) {
            capture->cut_by_threads = true;
            worker_flush(capture, workers[i]);
        }
    }
}

static void command_hold(struct stream_capture *capture, const struct command *command)
{
    uint32_t worker = command->thread;
    bool inner = capture->launch_stream != NONE && command->stream != capture->launch_stream;

    assert(command_enqueues(command) && !command->gap_ns);
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        capture->launch_stream = command->kind == COMMAND_GRAPH_BEGIN ? command->stream : NONE;
    if (command->kind == COMMAND_RECORD)
        capture->events[command->operand].worker = worker;
    if (!inner && capture->streams[command->stream].worker != worker) {
        capture->streams[command->stream].worker = worker;
        array_push(&capture->workers[worker].streams, command->stream);
    }
    array_push(&capture->workers[worker].held, *command);
}

/* Whether COMMAND names a stream or an event for which its worker holds something. */
static bool names_held_work(const struct stream_capture *capture, const struct command *command)
{
    return (command->stream != NONE &&
            capture->streams[command->stream].worker == command->thread) ||
           (command_awaits_event(command) &&
            capture->events[command->operand].worker == command->thread);
}

/* The share of the gap before CALL that lies outside steps. CALL is in STEP, which may be NONE, and
 * the worker's previous call was not. */
static double share_between_steps(const struct graph *graph, const struct capturing_worker *state,
                                  uint32_t step, const struct call *call)
{
    const struct step *steps = graph->steps.items;
    int64_t from_ns =
        state->call == NONE ? graph->origin_ns : graph->trace->calls.items[state->call].end_ns;
    int64_t left_ns = state->step == NONE ? from_ns : steps[state->step].end_ns;
    int64_t entered_ns = step == NONE ? call->start_ns : steps[step].start_ns;
    int64_t idle_ns = step == NONE ? 0 : steps[step].idle_ns;
    int64_t between_ns = entered_ns - MAX(from_ns, left_ns) - idle_ns;
    int64_t whole_ns = call->start_ns - from_ns - idle_ns;

    return between_ns >= whole_ns ? 1 : between_ns > 0 ? (double)between_ns / whole_ns : 0;
}

static bool follows_other_work(const struct stream_capture *capture, const struct command *command)
{
    int64_t gap_ns = capture->graph->trace->calls.items[command->call].start_ns -
                     capture->gap_starts_ns[command->call];
    int64_t ops =
        capture->workers[command->thread].computes ? capture->op_counts[command->step] : 0;

    return gap_ns >= CLAMP(ops * PREPARATION_PER_OP_NS, LEAST_OTHER_WORK_NS, MOST_PREPARATION_NS);
}

/* Notes that COMMAND's worker has reached it, in STEP or, for NONE, outside the captured steps. */
static void worker_advance(struct stream_capture *capture, const struct command *command,
                           uint32_t step)
{
    const struct graph *graph = capture->graph;
    struct capturing_worker *state = &capture->workers[command->thread];

    if (step != state->step)
        worker_flush(capture, command->thread);
    if (command->call == NONE || command->call == state->call)
        return;
    state->kept_share =
        step == state->step
            ? step == NONE
            : share_between_steps(graph, state, step, &graph->trace->calls.items[command->call]);
    if (step != state->step && step != NONE) {
        state->steady = graph->steps.items[step].flags & STEP_STEADY;
        capture->steps += step_weight(graph->trace, step);
        capture->steady_steps += state->steady * step_weight(graph->trace, step);
        state->computes = false;
    }
    if (step != NONE && follows_other_work(capture, command)) {
        worker_flush(capture, command->thread);
        state->kept_share = 1;
    }
    state->step = step;
    state->call = command->call;
}

/* Whether COMMAND, one of the graph's, cannot be a node: a copy that blocks, a page migration, or
 * the delay of either, which carries its host time. */
static bool cannot_be_node(const struct stream_capture *capture, const struct command *command)
{
    const struct graph *graph = capture->graph;

    while (command_launches_delay(graph, command))
        command++;
    if (command->kind != COMMAND_LAUNCH || capture->launch_stream != NONE)
        return false;

    const struct task *task = &graph->tasks.items[command->operand];

    if (graph->trace->ops.items[task->op].flags & OP_MIGRATION)
        return true;
    return command->call != NONE && task->kind == OP_COPY && !(task->flags & TASK_PINNED) &&
           !(command->flags & COMMAND_IMPLICIT) &&
           graph->trace->calls.items[command->call].flags & (CALL_BLOCKS | CALL_DRAINS);
}

static void step_command_visit(struct stream_capture *capture, struct command command,
                               bool is_no_node)
{
    struct command gap = command_implicit(&command, COMMAND_GAP, NONE, NONE);
    bool unbound = command_is_unbound_sync(capture->graph, &command);
    bool outside = unbound || is_no_node;
    /* A query of earlier work waits for nothing that is held, and so may come before it. */
    bool is_early_query = command.flags & COMMAND_POLLED && command.kind == COMMAND_EVENT_SYNC &&
                          !names_held_work(capture, &command);
    /* Of what stays outside, only a migration has no call, and holds nothing up. */
    bool cuts = outside ? command.call != NONE || names_held_work(capture, &command)
                        : command_syncs(&command) && !is_early_query;

    gap.gap_ns = command.gap_ns;
    command.gap_ns = 0;
    if (gap.gap_ns)
        command_pass(capture, &gap);
    if (command.kind == COMMAND_GAP && !unbound)
        return;
    if (command_enqueues(&command) && !outside) {
        command_hold(capture, &command);
        return;
    }
    if (is_early_query) {
        command.cost_ns = 0;
        command.flags |= COMMAND_IMPLICIT;
    }
    if (cuts)
        worker_flush(capture, command.thread);
    command_pass(capture, &command);
}

/* Whether COMMAND gives or takes a token that no longer passes between threads. */
static bool is_needless_handoff(const struct stream_capture *capture, const struct command *command)
{
    if (command->kind != COMMAND_GIVE && command->kind != COMMAND_TAKE)
        return false;

    uint32_t giver = capture->map.givers[command->operand];

    return giver == NONE || (command->kind == COMMAND_TAKE && giver == command->thread);
}

static void command_visit(struct stream_capture *capture, uint32_t index)
{
    const struct graph *graph = capture->graph;
    struct command command = graph->commands.items[index];
    uint32_t worker = command.thread = capture->map.workers[index];
    bool in_step = command.step != NONE && graph->steps.items[command.step].thread == worker &&
                   !capture->warms_up[command.step];

    if (is_needless_handoff(capture, &command))
        return;
    /* A watchdog has no event to ask about once the event is inside a graph. */
    if (command.kind == COMMAND_EVENT_SYNC && command.flags & COMMAND_POLLED &&
        !capture->map.enqueues[worker]) {
        capture->events[command.operand].waits--;
        command.kind = COMMAND_GAP;
        command.operand = NONE;
    }
    worker_advance(capture, &command, in_step ? command.step : NONE);
    other_workers_flush(capture, &command);
    if (in_step || command.call != NONE) {
        double removed_ns = (1 - capture->workers[worker].kept_share) * command.gap_ns;

        capture->removed_ns += capture->workers[worker].steady
                                   ? removed_ns * step_weight(graph->trace, command.step)
                                   : 0;
        command.gap_ns = MAX(command.gap_ns - llround(removed_ns), 0);
    }
    if (command.kind == COMMAND_LAUNCH && graph->tasks.items[command.operand].kind == OP_KERNEL)
        capture->workers[worker].computes = true;
    if (in_step)
        step_command_visit(capture, command,
                           cannot_be_node(capture, &graph->commands.items[index]));
    else
        command_pass(capture, &command);
}

/* A program runs its warm-up as it is, and captures a later step. The warm-up is whatever comes
 * before a worker's first steady step. */
static void warm_ups_find(struct stream_capture *capture)
{
    const struct graph *graph = capture->graph;
    uint32_t *first_steady = indexes_new(graph->threads.count);
    uint32_t *steady_counts = zeroed_new(graph->threads.count, sizeof *steady_counts);

    array_each (step, &graph->steps)
        if (step->flags & STEP_STEADY && !steady_counts[step->thread]++)
            first_steady[step->thread] = array_index(&graph->steps, step);
    for (uint32_t i = 0; i < graph->steps.count; i++) {
        uint32_t worker = graph->steps.items[i].thread;

        capture->warms_up[i] = steady_counts[worker] && i < first_steady[worker];
        if (capture->warms_up[i])
            warnings_add_if(steady_counts[worker] == 1, capture->rewrite->warnings,
                            "--graph leaves warm-up steps as they are%s",
                            steady_counts[worker] > 1
                                ? ""
                                : ", and the only steady step's time includes the host work after "
                                  "their last op; record more steps");
    }
    free(first_steady);
    free(steady_counts);
}

static void assumptions_warn(const struct stream_capture *capture)
{
    struct warnings *warnings = capture->rewrite->warnings;

    if (!capture->steps) {
        warnings_add(warnings, "--graph changes nothing: the trace has no calls in steps");
        return;
    }
    warnings_add(
        warnings,
        "--graph takes away %s of the host's work in a step; whatever part of that is not "
        "launching would stay in a real program",
        duration_show((int64_t)(capture->removed_ns / MAX(capture->steady_steps, 1))).text);
    if (capture->launches > capture->steps)
        warnings_note(warnings, "--graph makes %u launches of %u step%s, as %s cut them",
                      capture->launches, capture->steps, plural(capture->steps),
                      capture->cut_by_threads
                          ? "host waits, long pauses or other threads on their streams"
                          : "host waits or long pauses");
}

int cuda_graph_apply(struct rewrite *rewrite, const struct change *change)
{
    struct graph *graph = rewrite->graph;
    struct stream_capture capture = {
        .rewrite = rewrite,
        .graph = graph,
        .streams = zeroed_new(graph->streams.count, sizeof *capture.streams),
        .events = zeroed_new(graph->event_count, sizeof *capture.events),
        .workers = zeroed_new(graph->threads.count, sizeof *capture.workers),
        .warms_up = zeroed_new(graph->steps.count, sizeof *capture.warms_up),
        .op_counts = zeroed_new(graph->steps.count, sizeof *capture.op_counts),
        .gap_starts_ns = gap_starts_new(graph->trace),
        .launch_stream = NONE,
    };

    (void)change;
    worker_map_build(&capture.map, graph);
    warm_ups_find(&capture);
    for (uint32_t i = 0; i < graph->streams.count; i++)
        capture.streams[i].worker = capture.streams[i].pending_event = NONE;
    for (uint32_t i = 0; i < graph->event_count; i++)
        capture.events[i].worker = NONE;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        capture.workers[i].step = capture.workers[i].call = NONE;
    array_each (command, &graph->commands) {
        if (command_awaits_event(command))
            capture.events[command->operand].waits++;
        if (command->kind == COMMAND_LAUNCH && command->step != NONE)
            capture.op_counts[command->step]++;
    }

    for (uint32_t i = 0; i < graph->commands.count; i++)
        command_visit(&capture, i);
    for (uint32_t i = 0; i < graph->threads.count; i++) {
        worker_flush(&capture, i);
        array_free(&capture.workers[i].held);
        array_free(&capture.workers[i].streams);
    }
    assumptions_warn(&capture);
    rewrite_replace_commands(rewrite, &capture.commands);
    inner_streams_separate(graph);

    worker_map_free(&capture.map);
    array_free(&capture.opened);
    free(capture.streams);
    free(capture.events);
    free(capture.workers);
    free(capture.warms_up);
    free(capture.op_counts);
    free(capture.gap_starts_ns);
    return 0;
}
