/* The engine's host threads. */
#include "base/number.h"
#include "model/sim/engine.h"

/* From one thread's release of Python's lock until another that slept on it runs. */
#define LOCK_HANDOVER_NS 10000.0

static inline int64_t host_time_ns(const struct engine *engine, const struct host *host,
                                   int64_t alone_ns)
{
    if (!host->crowded && !host->contends)
        return alone_ns;

    double added = host->crowded ? engine->assumptions.crowded : engine->assumptions.threaded;

    return (int64_t)((double)alone_ns * (1 + added));
}

static void host_sleep(struct engine *engine, struct host *host, uint32_t *sleepers,
                       const uint32_t *counter, uint32_t awaited)
{
    host->counter = counter;
    host->awaited = awaited;
    host->following = *sleepers;
    *sleepers = (uint32_t)(host - engine->hosts);
}

void hosts_wake(struct engine *engine, uint32_t *sleepers)
{
    while (*sleepers != NONE) {
        uint32_t thread = *sleepers;
        struct host *host = &engine->hosts[thread];

        if (*host->counter < host->awaited) {
            sleepers = &host->following;
            continue;
        }
        *sleepers = host->following;
        agenda_set(&engine->agenda, host_timer(engine, thread), engine->now_ns);
    }
}

static const struct gpu_profile *profile_of(const struct engine *engine, uint32_t stream)
{
    return engine->cards.cards[engine->lanes[stream].card].profile;
}

static bool command_leaves_interpreter(const struct command *command)
{
    return command->kind != COMMAND_GAP && command->kind != COMMAND_RECORD &&
           command->kind != COMMAND_STREAM_WAIT;
}

/* Takes the interpreter's lock for all up to the thread's next launch or wait. Threads get it in
 * the order in which they ask, and one that had to sleep for it takes time to wake. */
static void lock_take(struct engine *engine, struct host *host, uint32_t process)
{
    const struct command *commands = engine->graph->commands.items;
    int64_t *free_ns = &engine->locks_ns[process];
    int64_t held_ns = 0;
    uint32_t last = host->command;

    for (;;) {
        uint32_t next = engine->order.next[last];

        held_ns += commands[last].gap_ns;
        if (command_leaves_interpreter(&commands[last]) || next == NONE ||
            (commands[next].flags & (COMMAND_LOCKED | COMMAND_IDLE)) != COMMAND_LOCKED ||
            held_ns > TRACE_TIME_LIMIT_NS)
            break;
        held_ns += commands[last].cost_ns;
        last = next;
    }
    host->locked_to = last + 1;
    if (!held_ns)
        return;
    if (*free_ns > host->now_ns) {
        host->now_ns = *free_ns + (int64_t)(LOCK_HANDOVER_NS * engine->assumptions.locks);
        engine->reliance.locks = true;
    }
    *free_ns = host->now_ns + host_time_ns(engine, host, held_ns);
}

/* A delay is added too, but has the recorded host time of the op that it stands before. */
static bool is_guessed(const struct command *command)
{
    return command->flags & COMMAND_ADDED && command->kind != COMMAND_LAUNCH;
}

static void gap_spend(struct engine *engine, struct host *host, const struct command *command)
{
    const uint32_t *removed_ns = engine->model->fit->removed_ns;
    double error = 1 - engine->assumptions.overhead;
    int64_t gap_ns = command->gap_ns;

    if ((command->flags & (COMMAND_LOCKED | COMMAND_IDLE)) == COMMAND_LOCKED &&
        host->command >= host->locked_to)
        lock_take(engine, host, engine->graph->threads.items[command->thread].process);
    if (error != 0 && removed_ns && command->call != NONE &&
        !(command->flags & (COMMAND_IMPLICIT | COMMAND_ADDED)))
        gap_ns = MAX(gap_ns + (int64_t)(error * removed_ns[command->call]), 0);
    if (is_guessed(command) && command->kind != COMMAND_GRAPH_BEGIN && command->kind != COMMAND_GAP)
        gap_ns = (int64_t)((double)gap_ns * engine->assumptions.guessed);
    host->now_ns += command->flags & COMMAND_IDLE ? gap_ns : host_time_ns(engine, host, gap_ns);
}

/* Whether another thread has issued command EARLIER, which may be NONE. If not, HOST sleeps. */
static bool issue_await(struct engine *engine, struct host *host, uint32_t earlier)
{
    if (earlier == NONE)
        return true;

    const struct command *command = &engine->graph->commands.items[earlier];
    struct host *other = &engine->hosts[command->thread];

    if (other->issued <= earlier) {
        host_sleep(engine, host, &other->sleepers, &other->issued, earlier + 1);
        return false;
    }

    const struct interval *issue = &engine->run->commands[earlier];

    host->now_ns =
        MAX(host->now_ns, command->kind == COMMAND_GIVE ? issue->end_ns : issue->start_ns);
    return true;
}

static bool has_siblings(const struct engine *engine, const struct host *host)
{
    return &engine->hosts[host->sibling] != host;
}

/* Whether LANE has done what it was given before HOST's call began. If not, HOST sleeps. */
static bool lane_await(struct engine *engine, struct host *host, struct lane *lane)
{
    const struct interval *commands = engine->run->commands;
    uint32_t given = lane->issued;

    if (has_siblings(engine, host)) {
        given = lane->done;
        for (uint32_t i = lane->commands.first;
             i != NONE && commands[i].start_ns <= commands[host->command].start_ns;
             i = engine->lane_links[i])
            given++;
    }
    if (lane->done < given) {
        host_sleep(engine, host, &lane->sleepers, &lane->done, given);
        return false;
    }
    return true;
}

static bool event_await(struct engine *engine, struct host *host, const struct event *event)
{
    struct lane *lane = &engine->lanes[event->lane];

    if (event->time_ns == NEVER) {
        host_sleep(engine, host, &lane->sleepers, &lane->done, event->done);
        return false;
    }
    return true;
}

/* Drops empty lanes from the device's list, so that a program with very many streams pays only for
 * those that it has used since it last waited. */
static bool device_await(struct engine *engine, struct host *host, uint32_t device)
{
    for (uint32_t *link = &engine->used_lanes[device]; *link != NONE;) {
        struct lane *lane = &engine->lanes[*link];

        if (!lane_await(engine, host, lane))
            return false;
        lane->listed = lane->commands.first != NONE;
        if (lane->listed)
            link = &lane->sibling;
        else
            *link = lane->sibling;
    }
    return true;
}

/* Whether LANE's launch queue has a place. If not, HOST sleeps. */
static bool place_await(struct engine *engine, struct host *host, struct lane *lane)
{
    if (lane->calls_issued - lane->calls_done < lane->queue_depth)
        return true;
    host_sleep(engine, host, &lane->sleepers, &lane->calls_done,
               lane->calls_issued - lane->queue_depth + 1);
    return false;
}

/* Whether all that COMMAND blocks on has happened. If not, HOST sleeps. */
static bool call_unblocked(struct engine *engine, struct host *host, const struct command *command)
{
    switch (command->kind) {
    case COMMAND_LAUNCH:
        return !command_takes_place(command) ||
               place_await(engine, host, &engine->lanes[command->stream]);
    case COMMAND_EVENT_SYNC:
        return event_await(engine, host, &engine->events[command->subject]);
    case COMMAND_STREAM_SYNC:
        return lane_await(engine, host, &engine->lanes[command->stream]);
    case COMMAND_DEVICE_SYNC:
        return device_await(engine, host, engine->lanes[command->stream].device);
    default:
        return true;
    }
}

/* Launches pass through locks of the driver, so each is slower for every other one under way. The
 * first counts twice, as a lock that nobody wants is far cheaper than one that somebody does. */
static int64_t contention_ns(struct engine *engine, struct host *host,
                             const struct command *command)
{
    int64_t rivals = 0;

    for (struct host *other = &engine->hosts[host->sibling]; other != host;
         other = &engine->hosts[other->sibling])
        rivals += other->launching_ns > host->now_ns;
    if (!rivals)
        return 0;
    engine->reliance.locks = true;
    return (int64_t)((double)((rivals + 1) * profile_of(engine, command->stream)->contention_ns) *
                     engine->assumptions.locks);
}

static void call_finish(struct engine *engine, struct host *host, const struct command *command)
{
    uint32_t index = host->command;
    int64_t cost_ns = command->cost_ns;
    bool launches = command->kind == COMMAND_LAUNCH || command->kind == COMMAND_GRAPH_BEGIN;

    if (is_guessed(command) && cost_ns) {
        cost_ns = (int64_t)((double)cost_ns * engine->assumptions.guessed);
        engine->reliance.guessed = true;
    }
    if (host->contends && launches && cost_ns) {
        cost_ns += contention_ns(engine, host, command);
        host->launching_ns = host->now_ns + cost_ns;
    }
    host->now_ns += host_time_ns(engine, host, cost_ns);
    engine->run->commands[index].end_ns = host->now_ns;
    if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
        host->graph = command->kind == COMMAND_GRAPH_BEGIN ? index : NONE;
    else if (command->kind >= COMMAND_LAUNCH && command->kind <= COMMAND_STREAM_WAIT)
        lane_append(engine, index, host->graph);
    host->issued = index + 1;
    host->command = engine->order.next[index];
    if (host->sleepers != NONE)
        hosts_wake(engine, &host->sleepers);
}

/* Whether HOST has to let earlier things happen first. */
static bool host_yields(struct engine *engine, struct host *host, uint32_t thread)
{
    if (host->now_ns <= engine->now_ns)
        return false;
    if (host->now_ns <= TRACE_TIME_LIMIT_NS) {
        if (!has_siblings(engine, host) || host->graph != NONE)
            return false;
        lanes_run(engine);
        if (host->now_ns < agenda_next_ns(&engine->agenda)) {
            engine->now_ns = host->now_ns;
            return false;
        }
    }
    agenda_set(&engine->agenda, host_timer(engine, thread), host->now_ns);
    return true;
}

/* Whether COMMAND launches the op of the delay that HOST has just launched. Other threads must see
 * the two as one call, or they would wait for the end of it where they waited for its start. */
static bool call_continues(const struct engine *engine, const struct host *host,
                           const struct command *command)
{
    if (!has_siblings(engine, host) || !host->issued || command->kind != COMMAND_LAUNCH)
        return false;

    const struct command *previous = &engine->graph->commands.items[host->issued - 1];

    return command_launches_delay(engine->graph, previous) &&
           host->now_ns == engine->run->commands[host->issued - 1].end_ns;
}

void host_run(struct engine *engine, uint32_t thread)
{
    struct host *host = &engine->hosts[thread];
    const struct issue_after *after = engine->order.after;
    struct interval *calls = engine->run->commands;

    if (host->phase == HOST_IN_CALL) /* it slept there until now */
        host->now_ns = MAX(host->now_ns, engine->now_ns);
    while (host->command != NONE) {
        const struct command *command = &engine->graph->commands.items[host->command];

        if (host->phase == HOST_BEFORE_GAP) {
            if (command->flags & COMMAND_LOCKED && host_yields(engine, host, thread))
                return;
            gap_spend(engine, host, command);
            host->phase = HOST_BEFORE_CALL;
        }
        if (host->phase == HOST_BEFORE_CALL) {
            if (after && (!issue_await(engine, host, after[host->command].stream) ||
                          !issue_await(engine, host, after[host->command].subject)))
                return;
            if (call_continues(engine, host, command))
                calls[host->command].start_ns = calls[host->issued - 1].start_ns;
            else if (host_yields(engine, host, thread))
                return;
            else
                calls[host->command].start_ns = host->now_ns;
            host->phase = HOST_IN_CALL;
        }
        if (!call_unblocked(engine, host, command))
            return;
        call_finish(engine, host, command);
        host->phase = HOST_BEFORE_GAP;
    }
}
