/* --graph: holds back what a worker puts on its streams during a step, and issues it as one graph
 * launch when the step ends, the host waits, or another thread needs it. Helpers have nothing left
 * to do, so their owners make their other calls. */
#include <math.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/changes/holder.h"
#include "model/changes/roster.h"

enum {
    WARM_UP_RATIO = 2 /* to a steady step's time on the host */
};

struct worker_state {
    uint32_t step, call; /* of its latest command */
    double kept_share;   /* of the gap before that call, which lies between steps */
    bool steady;         /* its latest step was */
};

struct capture {
    struct holder holder;
    struct roster roster;
    struct worker_state *workers;
    bool *warms_up; /* for each step */
    uint32_t steps, steady_steps;
    double removed_ns; /* from the steady ones */
};

/* The share of the gap before CALL that lies outside steps. CALL is in STEP, which may be NONE, and
 * the worker's previous call was not. */
static double share_between_steps(const struct graph *graph, const struct worker_state *state,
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

/* Notes that WORKER has reached COMMAND, which is in its STEP or, for NONE, in none of its. */
static int worker_advance(struct capture *capture, uint32_t worker, const struct command *command,
                          uint32_t step)
{
    const struct graph *graph = capture->holder.rewrite->graph;
    struct worker_state *state = &capture->workers[worker];

    if (step != state->step && holder_flush(&capture->holder, worker))
        return -1;
    if (command->call == NONE || command->call == state->call)
        return 0;
    state->kept_share =
        step == state->step
            ? step == NONE
            : share_between_steps(graph, state, step, &graph->trace->calls.items[command->call]);
    if (step != state->step && step != NONE) {
        state->steady = graph->steps.items[step].flags & STEP_STEADY;
        capture->steps++;
        capture->steady_steps += state->steady;
    }
    state->step = step;
    state->call = command->call;
    return 0;
}

/* Whether COMMAND, one of the graph's, cannot be a node: a copy that blocks, a page migration, or
 * the delay of either, which carries its host time. */
static bool stays_outside(const struct capture *capture, const struct command *command)
{
    const struct graph *graph = capture->holder.rewrite->graph;

    while (command_launches_delay(graph, command))
        command++;

    uint32_t op = command->kind == COMMAND_LAUNCH ? graph->tasks.items[command->subject].op : NONE;

    if (op == NONE || capture->holder.launch_stream != NONE)
        return false;
    if (graph->trace->ops.items[op].flags & OP_MIGRATION)
        return true;
    return command->call != NONE && graph->tasks.items[op].kind == OP_COPY &&
           !(graph->tasks.items[op].flags & TASK_PINNED) && !(command->flags & COMMAND_IMPLICIT) &&
           graph->trace->calls.items[command->call].flags & (CALL_BLOCKS | CALL_DRAINS);
}

/* Whether COMMAND is a sync that the graph holds as host work, for want of what it waited for. */
static bool is_unbound_sync(const struct graph *graph, const struct command *command)
{
    if (command->kind != COMMAND_GAP || command->flags & COMMAND_IMPLICIT || command->call == NONE)
        return false;

    enum call_role role = graph->trace->calls.items[command->call].role;

    return role == CALL_EVENT_SYNC || role == CALL_STREAM_SYNC;
}

static int step_command_visit(struct capture *capture, struct command command, bool is_no_node)
{
    struct holder *holder = &capture->holder;
    struct command gap = command_implicit(&command, COMMAND_GAP, NONE, NONE);
    bool unbound = is_unbound_sync(holder->rewrite->graph, &command);
    bool outside = unbound || is_no_node;
    /* A query of earlier work waits for nothing that is held, and so may come before it. */
    bool is_early_query = command.flags & COMMAND_POLLED && command.kind == COMMAND_EVENT_SYNC &&
                          !holder_concerns(holder, &command);
    /* Of what stays outside, only a migration has no call, and holds nothing up. */
    bool cuts = outside ? command.call != NONE || holder_concerns(holder, &command)
                        : command_syncs(&command) && !is_early_query;

    gap.gap_ns = command.gap_ns;
    command.gap_ns = 0;
    if (gap.gap_ns && holder_pass(holder, &gap))
        return -1;
    if (command.kind == COMMAND_GAP && !unbound)
        return 0;
    if (command_enqueues(&command) && !outside)
        return holder_hold(holder, &command);
    if (is_early_query) {
        command.cost_ns = 0;
        command.flags |= COMMAND_IMPLICIT;
    }
    return cuts && holder_flush(holder, command.thread) ? -1 : holder_pass(holder, &command);
}

/* Whether COMMAND gives or takes a token that no longer passes between threads. */
static bool is_spent(const struct capture *capture, const struct command *command)
{
    if (command->kind != COMMAND_GIVE && command->kind != COMMAND_TAKE)
        return false;

    uint32_t giver = capture->roster.givers[command->subject];

    return giver == NONE || (command->kind == COMMAND_TAKE && giver == command->thread);
}

static int command_visit(struct capture *capture, uint32_t index)
{
    struct holder *holder = &capture->holder;
    const struct graph *graph = holder->rewrite->graph;
    struct command command = graph->commands.items[index];
    uint32_t worker = capture->roster.workers[index];
    bool in_step = command.step != NONE && graph->steps.items[command.step].thread == worker &&
                   !capture->warms_up[command.step];

    command.thread = worker;
    if (is_spent(capture, &command))
        return 0;
    /* A watchdog has no event to ask about once the event is inside a graph. */
    if (command.kind == COMMAND_EVENT_SYNC && command.flags & COMMAND_POLLED &&
        !capture->roster.enqueues[worker]) {
        holder_forget_wait(holder, command.subject);
        command.kind = COMMAND_GAP;
        command.subject = NONE;
    }
    if (worker_advance(capture, worker, &command, in_step ? command.step : NONE) ||
        holder_flush_others(holder, &command))
        return -1;
    if (in_step || command.call != NONE) {
        double removed_ns = (1 - capture->workers[worker].kept_share) * command.gap_ns;

        capture->removed_ns += capture->workers[worker].steady ? removed_ns : 0;
        command.gap_ns = MAX(command.gap_ns - llround(removed_ns), 0);
    }
    if (!in_step)
        return holder_pass(holder, &command);
    return step_command_visit(capture, command,
                              stays_outside(capture, &graph->commands.items[index]));
}

/* A program runs its slow first steps as they are, and captures a later one. */
static int warm_ups_find(struct capture *capture)
{
    const struct graph *graph = capture->holder.rewrite->graph;
    const struct step *steps = graph->steps.items;
    uint32_t *first_steady = indexes_new(graph->threads.count);
    uint32_t *steady_counts = zeroed_new(graph->threads.count, sizeof *steady_counts);
    int rc = first_steady && steady_counts ? 0 : -1;

    for (uint32_t i = graph->steps.count; !rc && i--;) {
        if (steps[i].flags & STEP_STEADY) {
            first_steady[steps[i].thread] = i;
            steady_counts[steps[i].thread]++;
        }
    }
    for (uint32_t i = 0; !rc && i < graph->steps.count; i++) {
        uint32_t steady = first_steady[steps[i].thread];

        capture->warms_up[i] = steady != NONE && i < steady &&
                               steps[i].end_ns - steps[i].start_ns >
                                   WARM_UP_RATIO * (steps[steady].end_ns - steps[steady].start_ns);
        if (capture->warms_up[i])
            warnings_add(capture->holder.rewrite->warnings,
                         "--graph leaves slow warm-up steps as they are%s",
                         steady_counts[steps[i].thread] > 1
                             ? ""
                             : ", and the only steady step's time includes the host work after "
                               "their last op; record more steps");
    }
    free(first_steady);
    free(steady_counts);
    return rc;
}

static void capture_report(const struct capture *capture)
{
    struct warnings *warnings = capture->holder.rewrite->warnings;

    if (!capture->steps) {
        warnings_add(warnings, "--graph changes nothing: the trace has no calls in steps");
        return;
    }
    warnings_add(
        warnings,
        "--graph takes away all host work inside steps, %s a step between calls; loading "
        "data or deciding what to launch would stay in a real program",
        duration_show((int64_t)(capture->removed_ns / MAX(capture->steady_steps, 1))).text);
    if (capture->holder.launches > capture->steps)
        warnings_add(warnings, "--graph makes %u launches of %u step%s, as %s cut them",
                     capture->holder.launches, capture->steps, plural(capture->steps),
                     capture->holder.intrusions ? "host waits or other threads on their streams"
                                                : "host waits");
}

static int capture_run(struct capture *capture)
{
    const struct graph *graph = capture->holder.rewrite->graph;

    if (warm_ups_find(capture) || roster_take(&capture->roster, graph))
        return -1;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        capture->workers[i].step = capture->workers[i].call = NONE;
    for (uint32_t i = 0; i < graph->commands.count; i++)
        if (command_visit(capture, i))
            return -1;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        if (holder_flush(&capture->holder, i))
            return -1;
    capture_report(capture);
    return 0;
}

int capture_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct graph *graph = rewrite->graph;
    struct capture capture = {
        .workers = zeroed_new(graph->threads.count, sizeof *capture.workers),
        .warms_up = zeroed_new(graph->steps.count, sizeof *capture.warms_up),
    };
    bool failed = holder_init(&capture.holder, rewrite) || !capture.workers || !capture.warms_up ||
                  capture_run(&capture);

    (void)change;
    holder_free(&capture.holder);
    roster_free(&capture.roster);
    free(capture.workers);
    free(capture.warms_up);
    if (rewrite_commit(rewrite, &capture.holder.commands, failed))
        return -1;
    return inner_streams_separate(rewrite);
}
