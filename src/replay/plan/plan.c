#include "replay/plan/plan.h"

#include <assert.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/issue_order.h"
#include "replay/plan/templates.h"

#define LONGEST_ROUND_NS (3600 * NS_PER_S)

enum {
    MOST_THREADS = 4096,
    MOST_PROCESSES = 256,
    MOST_STREAMS = 16384,
};

static uint32_t command_process(const struct graph *graph, const struct command *command)
{
    return graph->threads.items[command->thread].process;
}

/* Refuses what would tie the machine up for hours, and so keeps later sums from overflowing. */
static int patience_plan(struct plan *plan, struct error *err)
{
    const struct graph *graph = plan->graph;
    double gpu_ns = 0, host_ns = 0;
    bool collectives = false;

    array_each (task, &graph->tasks) {
        struct task_timing timing = plan->timings[array_index(&graph->tasks, task)];
        struct work work = work_of(graph, task, timing, false, plan->costs);

        gpu_ns +=
            work.kind == WORK_STAND_IN ? timing.duration_ns : work_transfer_ns(&work, plan->costs);
        gpu_ns += timing.stall_ns;
        collectives |= task->op != NONE && graph->trace->ops.items[task->op].collective != NONE;
    }
    array_each (command, &graph->commands)
        host_ns += (double)command->gap_ns + (double)command->cost_ns;

    /* Host time passes at once while the GPUs are idle, but a collective waits on the GPU. */
    double round_ns = gpu_ns + (collectives ? host_ns : 0);

    if (round_ns > LONGEST_ROUND_NS || host_ns > TRACE_TIME_LIMIT_NS)
        return error_set(err, STATUS_INPUT,
                         "this is too long to replay, with over an hour of work in each round: "
                         "simulate it, or record fewer steps");
    plan->patience_ns = 2 * (int64_t)round_ns;
    return 0;
}

/* GPUS and CONTEXTS hold those known, by GPU of the trace and by process and GPU. */
static void stream_add(struct plan *plan, uint32_t stream, struct map *gpus, struct map *contexts)
{
    const struct graph *graph = plan->graph;
    uint32_t index = graph->streams.items[stream].device;
    const struct device *device = &graph->devices.items[index];

    if (map_get(gpus, device->gpu, 0) == NONE)
        map_put(gpus, device->gpu, 0, plan->gpu_count++);

    struct context context = {.process = device->process, .gpu = map_get(gpus, device->gpu, 0)};

    if (map_get(contexts, context.process, context.gpu) == NONE) {
        map_put(contexts, context.process, context.gpu, plan->contexts.count);
        array_push(&plan->contexts, context);
    }
    plan->stream_contexts[stream] = plan->device_contexts[index] =
        map_get(contexts, context.process, context.gpu);
    array_push(&plan->streams, stream);
}

/* Streams come in order of first use. Those that serve only to capture graphs come last, so as to
 * take no hardware queue from the others. */
static void streams_plan(struct plan *plan)
{
    struct map gpus = {0}, contexts = {0};

    for (int captured_too = 0; captured_too < 2; captured_too++) {
        bool inside = false;

        array_each (command, &plan->graph->commands) {
            if (command_enqueues(command) && plan->stream_contexts[command->stream] == NONE &&
                (captured_too || !inside))
                stream_add(plan, command->stream, &gpus, &contexts);
            if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
                inside = !inside;
            if (command->kind == COMMAND_LAUNCH)
                plan->launches[command->operand].context = plan->stream_contexts[command->stream];
        }
    }
    map_free(&gpus);
    map_free(&contexts);
}

/* Real ops come after the latest restore, whose command is *RESTORE. */
static void action_note_bindings(struct action *action, const struct plan *plan, uint32_t *restore)
{
    for (uint32_t i = action->command; i <= action->last; i++) {
        const struct command *command = &plan->graph->commands.items[i];
        struct binding binding = command->kind == COMMAND_LAUNCH
                                     ? plan_binding(plan, command->operand)
                                     : (struct binding){.captured_op = NONE};

        if (binding.restores) {
            action->restored_to = binding.restored_to;
            *restore = action->command;
        }
        if (binding.captured_op != NONE && *restore != NONE &&
            plan->graph->commands.items[*restore].thread != command->thread)
            action->after[2] = *restore;
    }
}

static void actions_plan(struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct issue_order order = {0};
    uint32_t restore = NONE;

    issue_order_build(&order, graph);

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        struct action action = {
            .command = i, .template = NONE, .after = {NONE, NONE, NONE}, .restored_to = NONE};

        if (order.after) {
            action.after[0] = order.after[i].stream;
            action.after[1] = order.after[i].operand;
        }
        while (command->kind == COMMAND_GRAPH_BEGIN &&
               graph->commands.items[i].kind != COMMAND_GRAPH_END)
            i++;
        action.last = i;
        action_note_bindings(&action, plan, &restore);
        array_push(&plan->threads[command->thread], action);
    }
    issue_order_free(&order);
}

static int processes_plan(struct plan *plan, struct error *err)
{
    const struct graph *graph = plan->graph;
    bool *active = zeroed_new(graph->processes.count, sizeof *active);
    uint32_t threads = 0;

    for (uint32_t i = 0; i < graph->threads.count; i++) {
        uint32_t process = graph->threads.items[i].process;

        if (!plan->threads[i].count)
            continue;
        threads++;
        if (!active[process])
            array_push(&plan->processes, process);
        active[process] = true;
    }
    free(active);
    if (threads > MOST_THREADS || plan->processes.count > MOST_PROCESSES ||
        plan->streams.count > MOST_STREAMS)
        return error_set(err, STATUS_INPUT,
                         "a replay takes at most %d processes, %d threads and %d streams, and this "
                         "has %u, %u and %u: simulate it, or choose one process with --rank N",
                         MOST_PROCESSES, MOST_THREADS, MOST_STREAMS, plan->processes.count, threads,
                         plan->streams.count);
    return 0;
}

/* Goes backwards, to know which launch is the last of its stream. */
static void launches_plan(struct plan *plan)
{
    const struct graph *graph = plan->graph;
    bool *followed = zeroed_new(graph->streams.count, sizeof *followed), inside = false;

    for (uint32_t i = graph->commands.count; i-- > 0;) {
        const struct command *command = &graph->commands.items[i];

        if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END) {
            inside = !inside;
            followed[command->stream] = true;
        }
        if (command->kind != COMMAND_LAUNCH)
            continue;

        const struct task *task = &graph->tasks.items[command->operand];
        struct planned_launch *launch = &plan->launches[command->operand];
        struct context *context = &plan->contexts.items[launch->context];
        struct work *work = &launch->work;
        struct binding binding = plan_binding(plan, command->operand);

        if (!inside) {
            *work = work_of_captured_op(graph, task, binding.captured_op,
                                        plan->timings[command->operand], false, plan->costs);
            launch->stamp =
                work->kind == WORK_STAND_IN || binding.marked || !followed[command->stream]
                    ? context->stamp_count++
                    : NONE;
            followed[command->stream] = true;
        }
        context->real |= work->real;
        if (work->kind != WORK_STAND_IN && !work->real)
            context->transfer_bytes[work->kind] =
                MAX(context->transfer_bytes[work->kind], work->bytes);
    }
    free(followed);
}

/* A collective's tasks meet. Where workers were copied, the nth copies of its ops do. */
static void barriers_plan(struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct map copies = {0}, barriers = {0};
    index_array sizes = {0}, firsts = {0};

    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        uint32_t op = graph->tasks.items[i].op;
        uint32_t collective = op == NONE ? NONE : graph->trace->ops.items[op].collective;
        struct planned_launch *launch = &plan->launches[i];

        launch->barrier = NONE;
        if (collective == NONE || launch->work.kind != WORK_STAND_IN)
            continue;

        uint32_t copy = map_get(&copies, op, 0) + 1; /* NONE gives 0 */

        launch->barrier = MIN(map_get(&barriers, collective, copy), sizes.count);
        map_put(&copies, op, 0, copy);
        map_put(&barriers, collective, copy, launch->barrier);
        if (launch->barrier == sizes.count)
            array_push(&sizes, 0);
        launch->arrival = sizes.items[launch->barrier]++;
    }
    array_each (size, &sizes) {
        array_push(&firsts, plan->arrival_count);
        plan->arrival_count += *size > 1 ? *size : 0;
    }
    for (uint32_t i = 0; firsts.count && i < graph->tasks.count; i++) {
        struct planned_launch *launch = &plan->launches[i];

        if (launch->barrier == NONE || sizes.items[launch->barrier] == 1)
            continue;
        launch->arrivals = sizes.items[launch->barrier];
        launch->barrier = firsts.items[launch->barrier];
        if (graph->trace->ops.items[graph->tasks.items[i].op].flags & OP_BUFFERED) {
            /* It sets its own flag, and looks at no other. */
            launch->barrier += launch->arrival;
            launch->arrivals = 1;
            launch->arrival = 0;
        }
    }
    map_free(&copies);
    map_free(&barriers);
    array_free(&sizes);
    array_free(&firsts);
}

/* Slots that may be recorded again, for each thread and context. */
struct slot_pool {
    struct map newest;
    index_array older; /* for each slot */
};

/* Sets, for each event, the last command to name it; NONE if several threads name it, as nothing
 * then orders all their uses before another record. */
static int last_uses_find(const struct plan *plan, uint32_t *last_uses, struct error *err)
{
    const struct graph *graph = plan->graph;
    const struct command *commands = graph->commands.items;

    array_each (command, &graph->commands) {
        if (command->kind == COMMAND_RECORD)
            last_uses[command->operand] = array_index(&graph->commands, command);
        if (!command_awaits_event(command) || last_uses[command->operand] == NONE)
            continue;

        const struct command *last = &commands[last_uses[command->operand]];

        if (command_process(graph, last) != command_process(graph, command))
            return error_set(err, STATUS_INPUT,
                             "a process waits for another's event, which only the simulator can "
                             "follow");
        last_uses[command->operand] =
            last->kind == COMMAND_RECORD || last->thread == command->thread
                ? array_index(&graph->commands, command)
                : NONE;
    }
    return 0;
}

static void slot_take(struct plan *plan, struct slot_pool *pool, const struct command *record)
{
    uint32_t context = plan->stream_contexts[record->stream];
    uint32_t slot = map_get(&pool->newest, record->thread, context);

    plan->event_slots[record->operand] = MIN(slot, plan->slot_contexts.count);
    if (slot < pool->older.count) {
        map_put(&pool->newest, record->thread, context, pool->older.items[slot]);
        return;
    }
    array_push(&plan->slot_contexts, context);
    array_push(&pool->older, NONE);
}

static void slot_return(struct plan *plan, struct slot_pool *pool, const struct command *last_use)
{
    uint32_t slot = plan->event_slots[last_use->operand];

    assert(slot < pool->older.count);

    uint32_t context = plan->slot_contexts.items[slot];

    pool->older.items[slot] = map_get(&pool->newest, last_use->thread, context);
    map_put(&pool->newest, last_use->thread, context, slot);
}

/* A wait binds to its event's latest record when it is called, so the thread that made the last
 * wait may record that slot again at once. Graphs are captured one by one before any round, so
 * their insides can draw on the same slots. */
static int slots_plan(struct plan *plan, struct error *err)
{
    const struct graph *graph = plan->graph;
    uint32_t *last_uses = indexes_new(graph->event_count);
    struct slot_pool pool = {0};
    int rc = last_uses_find(plan, last_uses, err);

    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        bool records = command->kind == COMMAND_RECORD;

        if (records)
            slot_take(plan, &pool, command);
        if ((records || command_awaits_event(command)) && last_uses[command->operand] == i)
            slot_return(plan, &pool, command);
    }
    free(last_uses);
    map_free(&pool.newest);
    array_free(&pool.older);
    return rc;
}

static int plan_fill(struct plan *plan, struct error *err)
{
    if (patience_plan(plan, err))
        return -1;
    streams_plan(plan);
    actions_plan(plan);
    if (processes_plan(plan, err))
        return -1;
    templates_plan(plan);
    launches_plan(plan);
    barriers_plan(plan);
    return slots_plan(plan, err);
}

struct plan *plan_new(const struct graph *graph, const struct task_timing *timings,
                      const struct binding *bindings, const struct gpu_costs *costs,
                      struct error *err)
{
    struct plan *plan = zeroed_new(1, sizeof *plan);

    *plan = (struct plan){
        .graph = graph,
        .costs = costs,
        .timings = timings,
        .bindings = bindings,
        .threads = zeroed_new(graph->threads.count, sizeof *plan->threads),
        .launches = zeroed_new(graph->tasks.count, sizeof *plan->launches),
        .stream_contexts = indexes_new(graph->streams.count),
        .device_contexts = indexes_new(graph->devices.count),
        .event_slots = indexes_new(graph->event_count),
    };
    if (!plan_fill(plan, err))
        return plan;
    plan_free(plan);
    return NULL;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    for (uint32_t i = 0; i < plan->graph->threads.count; i++)
        array_free(&plan->threads[i]);
    free(plan->threads);
    free(plan->launches);
    array_free(&plan->templates);
    array_free(&plan->contexts);
    array_free(&plan->processes);
    array_free(&plan->streams);
    free(plan->stream_contexts);
    free(plan->device_contexts);
    free(plan->event_slots);
    array_free(&plan->slot_contexts);
    free(plan);
}
