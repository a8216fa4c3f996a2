/* --fuse SEL: each run of consecutive matches on a stream becomes one launch.
 *
 * A run ends wherever other work is ordered against its middle, so fusing it loses no dependency.
 * The fused op is launched where the run's last member was, when the host has done all that any
 * member needed.
 *
 * A trace cannot say how good the fused kernel would be, nor how much of the host's time between
 * the members was their own dispatch. So the answer's bounds come from the two extremes:
 *
 *                  duration                            host time saved before each later member
 *     fastest      the longest member's                all of it
 *     best guess   the geometric mean of those two     what a typical launch has before it
 *     slowest      the members' sum                    none
 *
 * The geometric mean is wrong by the same factor at either extreme. The time inside the removed
 * launch calls is always saved. */
#include <math.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/time.h"
#include "model/graph/dependencies.h"
#include "model/whatif/rewrite.h"

/* More host time than this before a launch is taken for other work than its dispatch. */
#define DISPATCH_LIMIT_NS (25 * NS_PER_US)

struct fusion {
    struct rewrite *rewrite;
    struct graph *graph;
    /* For each command: the launch before it that it could be fused with, or NONE; and whether it
     * is, because one selector matches both. */
    uint32_t *previous;
    bool *joins;
    uint32_t *survivors; /* for each task, that of its run's last member, or itself */
    uint32_t runs, members;
};

/* Whether COMMAND launches work that a kernel could do. */
static bool is_fusable(const struct graph *graph, const struct command *command)
{
    if (command_op(graph, command) == NONE || command->flags & COMMAND_INFERRED_LAUNCH)
        return false;

    const struct op *op = &graph->trace->ops.items[command_op(graph, command)];

    if (op->flags & OP_MIGRATION || op_communicates(op))
        return false;
    return op->kind == OP_KERNEL || op->kind == OP_SET ||
           (op->kind == OP_COPY &&
            graph->trace->shapes.items[op->shape].direction == DIRECTION_DTOD);
}

enum {
    FOLLOWS_OTHER_THREAD = 1 << 0,
    PRECEDES_OTHER_THREAD = 1 << 1,
};

/* Those flags for each command, for the caller to free. */
static uint8_t *thread_crossings_find(const struct graph *graph)
{
    const struct command *commands = graph->commands.items;
    uint8_t *crossings = zeroed_new(graph->commands.count, sizeof *crossings);
    struct dep_graph deps = dep_graph_build(graph);

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        dep_each (edge, &deps, i) {
            if (edge->guaranteed && edge->kind != DEP_COLLECTIVE &&
                commands[edge->from].thread != commands[i].thread) {
                crossings[i] |= FOLLOWS_OTHER_THREAD;
                crossings[edge->from] |= PRECEDES_OTHER_THREAD;
            }
        }
    }
    dep_graph_free(&deps);
    return crossings;
}

/* An allocator's query, which found its event over, holds nothing up. */
static bool ends_runs_of_thread(const struct graph *graph, const struct command *command)
{
    return (command_syncs(command) && !(command->flags & COMMAND_READY_QUERY)) ||
           command_is_unbound_sync(graph, command) || command->kind == COMMAND_GRAPH_BEGIN ||
           command->kind == COMMAND_GRAPH_END;
}

/* Fills `previous`. */
static void neighbours_find(struct fusion *fusion)
{
    const struct graph *graph = fusion->graph;
    uint8_t *crossings = thread_crossings_find(graph);
    uint32_t *latest = indexes_new(graph->streams.count); /* command, if it is fusable */
    /* No run of a thread or a process reaches back before these commands. */
    uint32_t *thread_floors = zeroed_new(graph->threads.count, sizeof *thread_floors);
    uint32_t *process_floors = zeroed_new(graph->processes.count, sizeof *process_floors);
    /* For each thread, the stream on which it has just followed another thread, or NONE. Its later
     * commands follow that thread too, so the launch must not move past them. */
    uint32_t *followed = indexes_new(graph->threads.count);

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        uint32_t *thread_floor = &thread_floors[command->thread];
        uint32_t *process_floor = &process_floors[graph->threads.items[command->thread].process];
        bool fusable = is_fusable(graph, command);
        uint32_t before = fusable ? latest[command->stream] : NONE;

        if (command->kind != COMMAND_GAP && followed[command->thread] != command->stream &&
            followed[command->thread] != NONE) {
            *thread_floor = i;
            followed[command->thread] = NONE;
        }
        if (crossings[i] & FOLLOWS_OTHER_THREAD)
            followed[command->thread] = fusable ? command->stream : NONE;
        if (crossings[i] & FOLLOWS_OTHER_THREAD || ends_runs_of_thread(graph, command))
            *thread_floor = i;
        if (command->kind == COMMAND_DEVICE_SYNC || command_hides_order(graph, command))
            *process_floor = i;
        if (before != NONE && before >= MAX(*thread_floor, *process_floor) &&
            graph->commands.items[before].step == command->step &&
            !model_op_stalls(fusion->rewrite->model, command_op(graph, command))) {
            assert(graph->commands.items[before].thread == command->thread);
            fusion->previous[i] = before;
        }
        if (crossings[i] & PRECEDES_OTHER_THREAD)
            *thread_floor = i + 1;
        if (command->stream != NONE)
            latest[command->stream] = fusable ? i : NONE;
    }
    free(crossings);
    free(latest);
    free(followed);
    free(thread_floors);
    free(process_floors);
}

/* Adds the runs of one selector to `joins`. */
static int runs_mark(struct fusion *fusion, const struct change *change)
{
    struct rewrite *rewrite = fusion->rewrite;
    const struct command *commands = fusion->graph->commands.items;
    uint32_t unfusable = 0;
    bool any = false;

    if (rewrite_select(rewrite, change, false))
        return -1;
    for (uint32_t i = 0; i < fusion->graph->commands.count; i++) {
        if (!command_matches(rewrite, &commands[i]))
            continue;
        if (!is_fusable(fusion->graph, &commands[i]))
            unfusable += step_weight(rewrite->trace, commands[i].step);
        if (fusion->previous[i] != NONE && command_matches(rewrite, &commands[fusion->previous[i]]))
            fusion->joins[i] = any = true;
    }
    if (!any)
        warnings_add(rewrite->warnings,
                     "--fuse changes nothing: no two matches of '%s' follow each other on a stream "
                     "without a wait or an event between them",
                     change->selector);
    if (unfusable)
        warnings_add(
            rewrite->warnings,
            "--fuse leaves %u op%s of '%s' alone: it fuses only kernels, memsets and copies "
            "within a GPU, and neither collectives nor ops whose launch the trace lacks",
            unfusable, plural(unfusable), change->selector);
    return 0;
}

/* Whether the fused op should have the name and launch shape of task A rather than B's. */
static bool dominates(const struct task *a, const struct task *b)
{
    if ((a->kind == OP_KERNEL) != (b->kind == OP_KERNEL))
        return a->kind == OP_KERNEL;
    return a->duration_ns >= b->duration_ns;
}

/* Makes the task of command LAST stand for the whole run that it ends. */
static void run_fuse(struct fusion *fusion, uint32_t last)
{
    const struct command *commands = fusion->graph->commands.items;
    struct task *tasks = fusion->graph->tasks.items, *survivor = &tasks[commands[last].operand];
    const struct task *first = survivor, *dominant = survivor;
    int64_t longest_ns = 0, sum_ns = 0;

    for (uint32_t i = last; i != NONE; i = fusion->joins[i] ? fusion->previous[i] : NONE) {
        first = &tasks[commands[i].operand];
        dominant = dominates(first, dominant) ? first : dominant;
        longest_ns = MAX(longest_ns, first->duration_ns);
        sum_ns = MIN(sum_ns + first->duration_ns, TRACE_TIME_LIMIT_NS);
        fusion->survivors[commands[i].operand] = commands[last].operand;
        fusion->members += step_weight(fusion->graph->trace, commands[i].step);
    }
    /* The engines find a stall by its op, and the run still has to wait for it. */
    if (model_op_stalls(fusion->rewrite->model, first->op))
        dominant = first;

    const int64_t durations_ns[] = {
        [ESTIMATE_BEST] = llround(sqrt((double)longest_ns * (double)sum_ns)),
        [ESTIMATE_FASTEST] = longest_ns,
        [ESTIMATE_SLOWEST] = sum_ns,
    };

    *survivor = (struct task){
        .duration_ns = durations_ns[fusion->rewrite->setting->estimate],
        .op = dominant->op,
        .kind = dominant->kind,
        .flags = TASK_FUSED | TASK_SCALED | (first->flags & TASK_OVERLAPPED),
    };
    fusion->runs += step_weight(fusion->graph->trace, commands[last].step);
}

/* The median host time before a launch: since its thread's previous command that was more than host
 * time, and so including calls such as cudaGetDevice. */
static int64_t dispatch_median_ns(const struct graph *graph)
{
    int64_t *elapsed_ns = zeroed_new(graph->threads.count, sizeof *elapsed_ns);
    time_array samples = {0};

    array_each (command, &graph->commands) {
        int64_t *since_ns = &elapsed_ns[command->thread];

        if (is_fusable(graph, command) && !(command->flags & COMMAND_IMPLICIT))
            array_push(&samples, *since_ns + command->gap_ns);
        *since_ns = command->kind == COMMAND_GAP
                        ? MIN(*since_ns + command->gap_ns + command->cost_ns, DISPATCH_LIMIT_NS)
                        : 0;
    }

    int64_t median_ns = times_median(samples.items, samples.count);

    array_free(&samples);
    free(elapsed_ns);
    return MIN(median_ns, DISPATCH_LIMIT_NS);
}

/* Takes as much as *BUDGET_NS allows off *TIME_NS. */
static void time_take(int64_t *time_ns, int64_t *budget_ns)
{
    int64_t taken_ns = MIN(*time_ns, *budget_ns);

    *time_ns -= taken_ns;
    *budget_ns -= taken_ns;
}

/* Saves up to DISPATCH_NS of the host time before each member but a run's first, and the removed
 * nodes' share of what a graph launch costs. */
static void host_time_save(struct fusion *fusion, int64_t dispatch_ns)
{
    struct graph *graph = fusion->graph;
    int64_t *budgets_ns = zeroed_new(graph->threads.count, sizeof *budgets_ns);
    uint32_t nodes = 0, removed = 0; /* since the end of the graph launch, going backwards */

    for (uint32_t i = graph->commands.count; i--;) {
        struct command *command = &graph->commands.items[i];
        int64_t *budget_ns = &budgets_ns[command->thread];

        if (command->kind == COMMAND_GAP && !(command->flags & COMMAND_IDLE))
            time_take(&command->cost_ns, budget_ns);
        else
            *budget_ns = fusion->joins[i] ? dispatch_ns : 0;
        time_take(&command->gap_ns, budget_ns);

        if (command->kind == COMMAND_GRAPH_END)
            nodes = removed = 0;
        nodes += command->kind == COMMAND_LAUNCH;
        removed += fusion->joins[i];
        if (command->kind == COMMAND_GRAPH_BEGIN && removed) {
            int64_t fixed_ns = rewrite_gpu(fusion->rewrite, command->stream)->graph_launch_ns;

            command->cost_ns -= MAX(command->cost_ns - fixed_ns, 0) / nodes * removed;
        }
    }
    free(budgets_ns);
}

/* Removes every member's launch but the last's. The gap before it stays, and so does a call that
 * launches further ops. */
static void launches_remove(struct fusion *fusion)
{
    command_array *commands = &fusion->graph->commands;
    uint32_t kept = 0;
    bool in_graph = false;

    for (uint32_t i = 0; i < commands->count; i++) {
        struct command command = commands->items[i], *next = &commands->items[i + 1];

        in_graph = command_leaves_graph_open(&command, in_graph);
        if (command.kind == COMMAND_LAUNCH &&
            fusion->survivors[command.operand] != command.operand) {
            assert(i + 1 < commands->count);
            if (in_graph)
                continue;
            if (next->kind == COMMAND_LAUNCH && next->call == command.call) {
                next->gap_ns += command.gap_ns;
                next->cost_ns += command.cost_ns;
                next->flags &= command.flags | ~COMMAND_IMPLICIT;
                continue;
            }
            command_drop(&command);
        }
        commands->items[kept++] = command;
    }
    commands->count = kept;
}

static void runs_fuse(struct fusion *fusion)
{
    struct rewrite *rewrite = fusion->rewrite;
    enum estimate_kind estimate = rewrite->setting->estimate;

    for (uint32_t i = fusion->graph->commands.count; i--;) {
        uint32_t task = fusion->graph->commands.items[i].operand;

        if (fusion->joins[i] && fusion->survivors[task] == task)
            run_fuse(fusion, i);
    }
    if (!fusion->runs)
        return;
    if (estimate != ESTIMATE_SLOWEST)
        host_time_save(fusion,
                       estimate == ESTIMATE_BEST ? dispatch_median_ns(fusion->graph) : INT64_MAX);
    launches_remove(fusion);
    rewrite_join_tasks(rewrite, fusion->survivors);
    warnings_note(
        rewrite->warnings,
        "--fuse makes %u op%s out of %u. The bounds allow each to take from its longest "
        "member's time to their sum, and the host's time between the members to go or stay",
        fusion->runs, plural(fusion->runs), fusion->members);
}

int fuse_apply(struct rewrite *rewrite, const struct change *change)
{
    struct graph *graph = rewrite->graph;
    struct fusion fusion = {
        .rewrite = rewrite,
        .graph = graph,
        .previous = indexes_new(graph->commands.count),
        .joins = zeroed_new(graph->commands.count, sizeof *fusion.joins),
        .survivors = identity_new(graph->tasks.count),
    };
    int rc = 0;

    neighbours_find(&fusion);
    array_each (other, &rewrite->setting->changes)
        if (!rc && other->kind == change->kind)
            rc = runs_mark(&fusion, other);
    if (!rc)
        runs_fuse(&fusion);
    free(fusion.previous);
    free(fusion.joins);
    free(fusion.survivors);
    return rc;
}
