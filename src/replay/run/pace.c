#include "replay/run/pace.h"

#include <sched.h>
#include <time.h>

#include "base/child.h"
#include "base/number.h"
#include "base/time.h"
#include "model/sim/fit.h"

enum {
    /* A thread that is further behind was held up for real, as by a full queue. */
    MOST_DEBT_NS = 50 * NS_PER_US,
    /* How often a waiting thread asks whether its GPU work is done. Asking takes the driver's locks
     * from the threads that are at work. */
    POLL_NS = 200 * NS_PER_US,
    /* On a crowded machine, a thread sleeps while it has longer to wait than this. */
    SLEEPY_NS = 2 * NS_PER_MS,
    ACTIONS_PER_PULSE = 64,
};

static struct thread_state *thread_state_of(const struct pacer *pacer)
{
    return &pacer->shm->thread_states[pacer->thread];
}

/* What a thread does between two looks at what it waits for. */
typedef void pause_function(struct pacer *pacer, const struct wait *wait, int64_t waited_ns);

static void spin(struct pacer *pacer, const struct wait *wait, int64_t waited_ns)
{
    if (!pacer->shm->crowded)
        return;
    if ((wait->counter ? waited_ns : wait->until_ns - replay_shm_now_ns(pacer->shm)) > SLEEPY_NS)
        time_sleep(POLL_NS / 4);
    else
        sched_yield();
}

static void wait_out(struct pacer *pacer, struct wait wait, pause_function *pause)
{
    struct replay_shm *shm = pacer->shm;
    int64_t since_ns = replay_shm_now_ns(shm), poll_ns = since_ns + POLL_NS;
    bool resting = false;

    while (!replay_shm_wait_is_over(shm, &wait)) {
        int64_t now_ns = replay_shm_now_ns(shm);

        if (!resting && now_ns >= poll_ns && now_ns < wait.until_ns - POLL_NS) {
            resting = pacer->is_idle(pacer);
            poll_ns = now_ns + POLL_NS;
            if (resting)
                replay_shm_rest(shm, pacer->thread, &wait);
        }
        pause(pacer, &wait, now_ns - since_ns);
    }
    if (resting) {
        replay_shm_rise(shm);
        child_pulse();
    }
}

/* Waits until DUE_NS. Returns it, or a later time if the thread was without a CPU by then. */
static int64_t time_await(struct pacer *pacer, int64_t due_ns)
{
    if (replay_shm_now_ns(pacer->shm) >= due_ns)
        return due_ns;
    wait_out(pacer, (struct wait){.until_ns = due_ns}, spin);

    int64_t lost_ns = MAX(replay_shm_now_ns(pacer->shm) - MOST_DEBT_NS - due_ns, 0);

    thread_state_of(pacer)->lost_ns += lost_ns;
    return due_ns + lost_ns;
}

/* Waits until another thread has issued COMMAND, and returns when its call ended. */
static int64_t command_await(struct pacer *pacer, uint32_t command)
{
    struct replay_shm *shm = pacer->shm;
    uint32_t thread = pacer->plan->graph->commands.items[command].thread;

    wait_out(pacer, (struct wait){NEVER, &shm->thread_states[thread].issued, command}, spin);
    return shm->run.commands[command].end_ns;
}

static _Atomic uint32_t *unlockings_of(const struct pacer *pacer)
{
    return &pacer->shm->unlockings[pacer->plan->graph->threads.items[pacer->thread].process];
}

/* As CPython's threads do, one that wants the lock sleeps until it is signalled. What its waking
 * costs on this machine is the larger part of what the lock costs. */
static void interpreter_sleep(struct pacer *pacer, const struct wait *wait, int64_t waited_ns)
{
    struct interpreter *interpreter = pacer->interpreter;
    int64_t until_ns = time_wall_ns() + SLEEPY_NS;
    const struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};

    (void)waited_ns;
    pthread_mutex_lock(&interpreter->mutex);
    if (!replay_shm_wait_is_over(pacer->shm, wait))
        pthread_cond_timedwait(&interpreter->unlocked, &interpreter->mutex, &until);
    pthread_mutex_unlock(&interpreter->mutex);
}

/* Takes the GIL at DUE_NS, and returns when the thread had it. As in CPython, one that has just
 * released it may take it again ahead of the sleepers, until one of those has waited too long.
 * It changes hands no faster than the graph says, however soon a thread wakes here. */
static int64_t gil_take(struct pacer *pacer, int64_t due_ns)
{
    struct interpreter *interpreter = pacer->interpreter;
    _Atomic uint32_t *unlockings = unlockings_of(pacer);
    int64_t asked_ns = due_ns = time_await(pacer, due_ns);
    bool starving = false;

    pthread_mutex_lock(&interpreter->mutex);
    while (interpreter->locked || (interpreter->starving && !starving)) {
        struct wait wait = {NEVER, unlockings, *unlockings};

        if (!starving && due_ns - asked_ns >= GIL_SWITCH_INTERVAL_NS) {
            starving = true;
            interpreter->starving++;
            continue;
        }
        pthread_mutex_unlock(&interpreter->mutex);
        wait_out(pacer, wait, interpreter_sleep);
        pthread_mutex_lock(&interpreter->mutex);
        due_ns = replay_shm_now_ns(pacer->shm);
    }
    interpreter->starving -= starving;
    interpreter->locked = pacer->has_gil = true;
    if (interpreter->holder && interpreter->holder != pacer)
        due_ns = MAX(due_ns, interpreter->released_ns + pacer->plan->graph->gil_handover_ns);
    interpreter->holder = pacer;
    pthread_mutex_unlock(&interpreter->mutex);
    return due_ns;
}

/* Returns the time that this took, as waking another thread is a cost that the recorded worker did
 * not have. */
static int64_t gil_release(struct pacer *pacer)
{
    struct interpreter *interpreter = pacer->interpreter;
    int64_t before_ns = replay_shm_now_ns(pacer->shm);

    pthread_mutex_lock(&interpreter->mutex);
    interpreter->locked = pacer->has_gil = false;
    interpreter->released_ns = before_ns;
    ++*unlockings_of(pacer);
    (interpreter->starving ? pthread_cond_broadcast : pthread_cond_signal)(&interpreter->unlocked);
    pthread_mutex_unlock(&interpreter->mutex);
    return replay_shm_now_ns(pacer->shm) - before_ns;
}

/* Each round has a clock of its own. */
static void interpreter_reset(struct interpreter *interpreter)
{
    pthread_mutex_lock(&interpreter->mutex);
    interpreter->holder = NULL;
    pthread_mutex_unlock(&interpreter->mutex);
}

/* Spends the gap of COMMAND from DUE_NS on, and returns when that ended. */
static int64_t gap_spend(struct pacer *pacer, const struct command *command, int64_t due_ns)
{
    if (command->flags & COMMAND_LOCKED && !pacer->has_gil)
        due_ns = gil_take(pacer, due_ns);
    due_ns = time_await(pacer, due_ns + command->gap_ns);
    if (pacer->has_gil && !(command->flags & COMMAND_KEEPS_GIL))
        due_ns += gil_release(pacer);
    return due_ns;
}

static bool is_pageable(const struct plan *plan, const struct command *command)
{
    uint8_t kind = command->kind == COMMAND_LAUNCH ? plan->launches[command->operand].work.kind
                                                   : WORK_STAND_IN;

    return kind == WORK_PAGEABLE_UPLOAD || kind == WORK_PAGEABLE_DOWNLOAD;
}

/* The time that the program's pageable copy COMMAND held up its thread for, apart from earlier
 * work.
 *
 * The CPU stages such a copy, at a speed that depends on the pages and caches that the data is in.
 * Those of a replay are not the program's, so like other host work it takes at least its recorded
 * time. A capture slows the copies that it sees, which so have no time to keep. */
static int64_t staging_ns(const struct graph *graph, const struct command *command)
{
    const struct command *next = command + 1;
    const struct task *task = &graph->tasks.items[command->operand];
    bool blocks = array_index(&graph->commands, next) < graph->commands.count &&
                  command_syncs(next) && next->call == command->call;

    return blocks && !copy_is_captured(graph->trace, &graph->trace->ops.items[task->op])
               ? task->duration_ns
               : 0;
}

/* Makes the call of ACTION, which is due at DUE_NS. Returns when it is due to end. */
static int64_t call_make(struct pacer *pacer, const struct action *action, int64_t due_ns)
{
    const struct gpu_costs *costs = pacer->plan->costs;
    const struct command *command = &pacer->plan->graph->commands.items[action->command];
    int64_t cost_ns = command->cost_ns;
    bool pageable = is_pageable(pacer->plan, command);
    int64_t *graph_call_ns =
        action->template == NONE ? NULL : &pacer->shm->graph_calls_ns[action->template];
    int64_t own_ns = command->kind == COMMAND_LAUNCH && !pageable ? costs->launch_ns : 0;

    own_ns = graph_call_ns ? *graph_call_ns : own_ns;
    /* A launch reaches the GPU at the end of its call, and the recorded call may be the longer. */
    if (own_ns && cost_ns > own_ns) {
        due_ns = time_await(pacer, due_ns + cost_ns - own_ns);
        cost_ns = own_ns;
    }

    int64_t called_ns = replay_shm_now_ns(pacer->shm);

    pacer->issue(pacer, action);

    int64_t returned_ns = replay_shm_now_ns(pacer->shm), woken_ns = returned_ns - costs->wake_ns;

    if (graph_call_ns && (!own_ns || returned_ns - called_ns < own_ns))
        *graph_call_ns = returned_ns - called_ns;
    /* The cost of a wait counts from the end of what it waited for. */
    if (command_syncs(command) && woken_ns - called_ns > costs->wake_ns)
        due_ns = MAX(due_ns, woken_ns);
    if (pageable)
        cost_ns += staging_ns(pacer->plan->graph, command);
    return MAX(due_ns + cost_ns, pageable ? woken_ns : returned_ns - MOST_DEBT_NS);
}

/* The threads that help this one may have real ops of the last step left to issue. */
static void memory_restore(struct pacer *pacer, const struct action *action)
{
    const struct graph *graph = pacer->plan->graph;

    for (uint32_t thread = 0; thread < graph->threads.count; thread++) {
        const action_array *others = &pacer->plan->threads[thread];
        uint32_t earlier = LEADING(others->count, others->items[at].command < action->command);

        if (earlier && thread != pacer->thread)
            command_await(pacer, others->items[earlier - 1].command);
    }
    pacer->shm->restoring_ns += pacer->restore(pacer, action->restored_to);
}

/* Returns when the action is due to end, given when the one before it was. */
static int64_t action_run(struct pacer *pacer, const struct action *action, int64_t due_ns)
{
    const struct command *command = &pacer->plan->graph->commands.items[action->command];
    struct interval *times = pacer->shm->run.commands;

    due_ns = gap_spend(pacer, command, due_ns);
    if (action->restored_to != NONE) {
        memory_restore(pacer, action);
        due_ns = replay_shm_now_ns(pacer->shm);
    }

    int64_t start_ns = replay_shm_now_ns(pacer->shm);

    for (size_t i = 0; i < LENGTH(action->after); i++) {
        if (action->after[i] != NONE) {
            int64_t issued_ns = command_await(pacer, action->after[i]);

            due_ns = MAX(due_ns, issued_ns);
        }
    }
    /* Only a take lasts while it waits: other calls stand in the order in which they were made. */
    if (command->kind != COMMAND_TAKE)
        start_ns = replay_shm_now_ns(pacer->shm);
    due_ns = time_await(pacer, call_make(pacer, action, due_ns));

    int64_t end_ns = replay_shm_now_ns(pacer->shm);

    times[action->last] = (struct interval){end_ns, end_ns};
    times[action->command] = (struct interval){start_ns, end_ns};
    atomic_store_explicit(&thread_state_of(pacer)->issued, action->last + 1, memory_order_release);
    return due_ns;
}

void pacer_run(struct pacer *pacer)
{
    const action_array *actions = &pacer->plan->threads[pacer->thread];
    int64_t due_ns = 0;

    interpreter_reset(pacer->interpreter);
    replay_shm_enter(pacer->shm);
    array_each (action, actions) {
        due_ns = action_run(pacer, action, due_ns);
        if (array_index(actions, action) % ACTIONS_PER_PULSE == 0)
            child_pulse();
    }
    if (pacer->has_gil)
        gil_release(pacer);
    while (!pacer->is_idle(pacer))
        time_sleep(POLL_NS);
    replay_shm_rest(pacer->shm, pacer->thread, &(struct wait){.until_ns = NEVER});
}
