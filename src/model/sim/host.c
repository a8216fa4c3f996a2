/* The engine's host threads.
 *
 * A thread spends each command's gap, waits for whatever the call blocks on, and spends its cost.
 * It has a clock of its own. Only threads of one process can affect each other, through the order
 * of their calls, the driver's locks and the GIL, so only those wait for the engine's clock. */
#include <assert.h>

#include "model/sim/state.h"

static inline int64_t host_time_ns(const struct sim_thread *thread, int64_t recorded_ns)
{
    return thread->host_scale == 1 ? recorded_ns
                                   : (int64_t)((double)recorded_ns * thread->host_scale);
}

static void thread_sleep(struct sim *sim, struct sim_thread *thread, uint32_t *sleepers,
                         const uint32_t *counter, uint32_t awaited)
{
    assert(*counter < awaited);
    thread->counter = counter;
    thread->awaited = awaited;
    thread->next = *sleepers;
    *sleepers = (uint32_t)(thread - sim->threads);
}

/* A delay is added too, but has the recorded host time of the op that it stands before. */
static bool is_guessed(const struct command *command)
{
    return command->flags & COMMAND_ADDED && command->kind != COMMAND_LAUNCH;
}

static void gap_spend(struct sim *sim, struct sim_thread *thread, const struct command *command)
{
    const uint32_t *removed_ns = sim->model->fit->removed_ns;
    double error = 1 - sim->assumed.overhead;
    int64_t gap_ns = command->gap_ns;

    if (error != 0 && removed_ns && command->call != NONE &&
        !(command->flags & (COMMAND_IMPLICIT | COMMAND_ADDED)))
        gap_ns = MAX(gap_ns + (int64_t)(error * removed_ns[command->call]), 0);
    if (is_guessed(command) && command->kind != COMMAND_GRAPH_BEGIN)
        gap_ns = (int64_t)((double)gap_ns * sim->assumed.added_work);
    thread->now_ns += command->flags & COMMAND_IDLE ? gap_ns : host_time_ns(thread, gap_ns);
}

/* Whether another thread has issued command EARLIER, which may be NONE. If not, THREAD sleeps. */
static bool issue_await(struct sim *sim, struct sim_thread *thread, uint32_t earlier)
{
    if (earlier == NONE)
        return true;

    const struct command *command = &sim->graph->commands.items[earlier];
    struct sim_thread *other = &sim->threads[command->thread];

    if (other->issued <= earlier) {
        thread_sleep(sim, thread, &other->sleepers, &other->issued, earlier + 1);
        return false;
    }

    const struct interval *issue = &sim->run->commands[earlier];

    thread->now_ns =
        MAX(thread->now_ns, command->kind == COMMAND_GIVE ? issue->end_ns : issue->start_ns);
    return true;
}

static bool has_siblings(const struct sim *sim, const struct sim_thread *thread)
{
    return &sim->threads[thread->sibling] != thread;
}

/* Whether STREAM has done what it was given before THREAD's call began. If not, THREAD sleeps. */
static bool stream_await(struct sim *sim, struct sim_thread *thread, struct sim_stream *stream)
{
    const struct interval *commands = sim->run->commands;
    uint32_t given = stream->issued;

    if (has_siblings(sim, thread)) {
        given = stream->done;
        for (uint32_t i = stream->commands.first;
             i != NONE && commands[i].start_ns <= commands[thread->command].start_ns;
             i = sim->stream_links[i])
            given++;
    }
    if (stream->done < given) {
        thread_sleep(sim, thread, &stream->sleepers, &stream->done, given);
        return false;
    }
    return true;
}

static bool event_await(struct sim *sim, struct sim_thread *thread, const struct sim_event *event)
{
    struct sim_stream *stream = &sim->streams[event->stream];

    if (event->time_ns == NEVER) {
        thread_sleep(sim, thread, &stream->sleepers, &stream->done, event->done);
        return false;
    }
    return true;
}

/* Drops empty streams from the device's list, so that a program with very many streams pays only
 * for those that it has used since it last waited. */
static bool device_await(struct sim *sim, struct sim_thread *thread, uint32_t device)
{
    for (uint32_t *link = &sim->active_streams[device]; *link != NONE;) {
        struct sim_stream *stream = &sim->streams[*link];

        if (!stream_await(sim, thread, stream))
            return false;
        stream->active = stream->commands.first != NONE;
        if (stream->active)
            link = &stream->next_active;
        else
            *link = stream->next_active;
    }
    return true;
}

/* Whether STREAM's launch queue has a free slot. If not, THREAD sleeps. */
static bool launch_queue_await(struct sim *sim, struct sim_thread *thread,
                               struct sim_stream *stream)
{
    if (stream->launches_issued - stream->launches_done < stream->launch_queue_depth)
        return true;
    thread_sleep(sim, thread, &stream->sleepers, &stream->launches_done,
                 stream->launches_issued - stream->launch_queue_depth + 1);
    return false;
}

/* Whether all that COMMAND blocks on has happened. If not, THREAD sleeps. */
static bool call_unblocked(struct sim *sim, struct sim_thread *thread,
                           const struct command *command)
{
    switch (command->kind) {
    case COMMAND_LAUNCH:
        return !command_uses_launch_queue(command) ||
               launch_queue_await(sim, thread, &sim->streams[command->stream]);
    case COMMAND_EVENT_SYNC:
        return event_await(sim, thread, &sim->events[command->operand]);
    case COMMAND_STREAM_SYNC:
        return stream_await(sim, thread, &sim->streams[command->stream]);
    case COMMAND_DEVICE_SYNC:
        return device_await(sim, thread, sim->streams[command->stream].device);
    default:
        return true;
    }
}

/* Launches pass through locks of the driver, so each is slower for every other one under way. The
 * first counts twice, as a lock that nobody wants is far cheaper than one that somebody does. */
static int64_t contention_ns(struct sim *sim, struct sim_thread *thread,
                             const struct command *command)
{
    const struct sim_gpu *gpu = &sim->gpus.items[sim->streams[command->stream].gpu];
    int64_t others = 0;

    for (struct sim_thread *other = &sim->threads[thread->sibling]; other != thread;
         other = &sim->threads[other->sibling])
        others += other->launching_ns > thread->now_ns;
    if (!others)
        return 0;
    return (int64_t)((double)((others + 1) * gpu->profile->contention_ns) * sim->assumed.locks);
}

static void call_finish(struct sim *sim, struct sim_thread *thread, const struct command *command)
{
    uint32_t index = thread->command;
    int64_t cost_ns = command->cost_ns;
    bool launches = command->kind == COMMAND_LAUNCH || command->kind == COMMAND_GRAPH_BEGIN;

    if (is_guessed(command) && cost_ns)
        cost_ns = (int64_t)((double)cost_ns * sim->assumed.guessed);
    if (thread->contends && launches && cost_ns) {
        cost_ns += contention_ns(sim, thread, command);
        thread->launching_ns = thread->now_ns + cost_ns;
    }
    thread->now_ns += host_time_ns(thread, cost_ns);
    sim->run->commands[index].end_ns = thread->now_ns;
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        thread->graph_begin = command->kind == COMMAND_GRAPH_BEGIN ? index : NONE;
    else if (command->kind >= COMMAND_LAUNCH && command->kind <= COMMAND_STREAM_WAIT)
        sim_stream_append(sim, index, thread->graph_begin);
    thread->issued = index + 1;
    thread->command = sim->order.next[index];
    sim_threads_wake(sim, &thread->sleepers);
}

/* Whether THREAD has to let earlier things happen first. */
static bool thread_yields(struct sim *sim, struct sim_thread *thread, uint32_t index)
{
    if (thread->now_ns <= sim->now_ns)
        return false;
    if (thread->now_ns <= TRACE_TIME_LIMIT_NS) {
        if (!has_siblings(sim, thread) || thread->graph_begin != NONE)
            return false;
        sim_streams_run(sim);
        if (thread->now_ns < event_queue_next_ns(&sim->timers)) {
            sim->now_ns = thread->now_ns;
            return false;
        }
    }
    event_queue_set(&sim->timers, sim_thread_timer(sim, index), thread->now_ns);
    return true;
}

/* Whether COMMAND launches the op of the delay that THREAD has just launched. Other threads must
 * see the two as one call, or they would wait for the end of it where they waited for its start. */
static bool call_continues(const struct sim *sim, const struct sim_thread *thread,
                           const struct command *command)
{
    if (!has_siblings(sim, thread) || !thread->issued || command->kind != COMMAND_LAUNCH)
        return false;

    const struct command *previous = &sim->graph->commands.items[thread->issued - 1];

    return command_launches_delay(sim->graph, previous) &&
           thread->now_ns == sim->run->commands[thread->issued - 1].end_ns;
}

/* Whether THREAD may go on with the GIL. If not, it yields or sleeps. Threads get it in the order
 * in which they ask, and it takes time to change hands. */
static bool gil_await(struct sim *sim, struct sim_thread *thread, uint32_t index)
{
    struct sim_gil *gil = thread->gil;

    if (thread->has_gil || (sim->assumed.gil_unused && sim->graph->gil_guessed))
        return true;
    if (thread->gil_ticket == NONE) {
        if (thread_yields(sim, thread, index))
            return false;
        thread->gil_ticket = gil->tickets++;
    }
    if (gil->releases < thread->gil_ticket) {
        thread_sleep(sim, thread, &gil->sleepers, &gil->releases, thread->gil_ticket);
        return false;
    }
    if (gil->holder != thread) {
        int64_t handover_ns =
            (int64_t)((double)sim->graph->gil_handover_ns * sim->assumed.gil_handover);

        thread->now_ns = MAX(thread->now_ns, gil->released_ns + host_time_ns(thread, handover_ns));
    }
    gil->holder = thread;
    thread->gil_ticket = NONE;
    return thread->has_gil = true;
}

/* The thread's clock may be ahead of the engine's, and the next holder goes by that. */
static void gil_release(struct sim *sim, struct sim_thread *thread)
{
    thread->has_gil = false;
    thread->gil->released_ns = thread->now_ns;
    thread->gil->releases++;
    sim_threads_wake(sim, &thread->gil->sleepers);
}

void sim_thread_run(struct sim *sim, uint32_t index)
{
    struct sim_thread *thread = &sim->threads[index];
    const struct issue_after *after = sim->order.after;
    struct interval *calls = sim->run->commands;

    if (thread->phase == SIM_THREAD_IN_CALL) /* it slept there until now */
        thread->now_ns = MAX(thread->now_ns, sim->now_ns);
    while (thread->command != NONE) {
        const struct command *command = &sim->graph->commands.items[thread->command];

        if (thread->phase == SIM_THREAD_BEFORE_GAP) {
            if (command->flags & COMMAND_LOCKED && !gil_await(sim, thread, index))
                return;
            gap_spend(sim, thread, command);
            if (thread->has_gil && !(command->flags & COMMAND_KEEPS_GIL))
                gil_release(sim, thread);
            thread->phase = SIM_THREAD_BEFORE_CALL;
        }
        if (thread->phase == SIM_THREAD_BEFORE_CALL) {
            if (after && (!issue_await(sim, thread, after[thread->command].stream) ||
                          !issue_await(sim, thread, after[thread->command].operand)))
                return;
            if (call_continues(sim, thread, command))
                calls[thread->command].start_ns = calls[thread->issued - 1].start_ns;
            else if (thread_yields(sim, thread, index))
                return;
            else
                calls[thread->command].start_ns = thread->now_ns;
            thread->phase = SIM_THREAD_IN_CALL;
        }
        if (!call_unblocked(sim, thread, command))
            return;
        call_finish(sim, thread, command);
        thread->phase = SIM_THREAD_BEFORE_GAP;
    }
    if (thread->has_gil)
        gil_release(sim, thread);
}
