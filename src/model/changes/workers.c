/* --workers, --as and --devices: copies of all that the recorded program did, set-up included, that
 * share nothing but the GPU and, as threads, the process. Copy c of row i in a table of n rows is
 * row c * n + i. */
#include "base/number.h"
#include "model/changes/rewrite.h"

enum {
    COMMAND_LIMIT = 100000000
};

struct copying {
    struct graph *graph;
    enum worker_kind kind;
    uint32_t workers, cards;
    /* The counts before. */
    uint32_t processes, threads, devices, streams, steps, tasks;
    /* Further copies have numbers this much higher. */
    uint64_t pid_stride, tid_stride, ordinal_stride;
};

static int recording_check(const struct rewrite *rewrite)
{
    const struct graph *graph = rewrite->graph;

    array_each (step, &graph->steps)
        if (step->thread != graph->steps.items[0].thread)
            return error_set(rewrite->err, STATUS_INPUT,
                             "the trace has several workers already; record one worker alone");
    if (!graph->steps.count)
        return error_set(rewrite->err, STATUS_INPUT, "the trace has no worker with steps to copy");
    if (trace_has_collectives(rewrite->trace))
        return error_set(
            rewrite->err, STATUS_INPUT,
            "the worker takes part in collectives, whose cost depends on the number of "
            "ranks; record it alone");
    return 0;
}

/* The sums wrap, as a trace may hold any number. */
static void strides_find(struct copying *copying)
{
    const struct graph *graph = copying->graph;
    int64_t pid = 0, tid = 0, ordinal = 0;

    array_each (process, &graph->processes)
        pid = MAX(pid, process->pid);
    array_each (thread, &graph->threads)
        tid = MAX(tid, thread->tid);
    array_each (device, &graph->devices)
        ordinal = MAX(ordinal, device->ordinal);
    copying->pid_stride = (uint64_t)pid + 1;
    copying->tid_stride = (uint64_t)tid + 1;
    copying->ordinal_stride = (uint64_t)ordinal + 1;
}

static int hosts_copy(struct copying *copying, uint32_t copy)
{
    struct graph *graph = copying->graph;
    bool own_process = copying->kind == WORKER_PROCESSES;

    for (uint32_t i = 0; own_process && i < copying->processes; i++) {
        struct process process = graph->processes.items[i];

        process.pid = (int64_t)(process.pid + copy * copying->pid_stride);
        if (array_push(&graph->processes, process))
            return -1;
    }
    for (uint32_t i = 0; i < copying->threads; i++) {
        struct thread thread = graph->threads.items[i];

        thread.tid = (int64_t)(thread.tid + copy * copying->tid_stride);
        thread.process += own_process ? copy * copying->processes : 0;
        if (array_push(&graph->threads, thread))
            return -1;
    }
    for (uint32_t i = 0; i < copying->steps; i++) {
        struct step step = graph->steps.items[i];

        step.thread += copy * copying->threads;
        if (array_push(&graph->steps, step))
            return -1;
    }
    return 0;
}

/* Threads on one card share its device; a process has its own view of it. */
static int gpus_copy(struct copying *copying, uint32_t copy)
{
    struct graph *graph = copying->graph;
    bool own_process = copying->kind == WORKER_PROCESSES;
    uint32_t card = copy % copying->cards, view = own_process ? copy : card;

    for (uint32_t i = 0; view == copy && i < copying->devices; i++) {
        struct device device = graph->devices.items[i];

        device.process += own_process ? copy * copying->processes : 0;
        device.gpu += card * copying->devices;
        device.ordinal = (int32_t)(device.ordinal + card * copying->ordinal_stride);
        if (array_push(&graph->devices, device))
            return -1;
    }
    for (uint32_t i = 0; i < copying->streams; i++) {
        if (own_process ? array_push(&graph->streams, graph->streams.items[i]) != 0
                        : graph_add_stream(graph, i) == NONE)
            return -1;
        graph->streams.items[graph->streams.count - 1].device += view * copying->devices;
    }
    for (uint32_t i = 0; i < copying->tasks; i++)
        if (array_push(&graph->tasks, graph->tasks.items[i]))
            return -1;
    return 0;
}

static struct command command_copy(const struct copying *copying, struct command command,
                                   uint32_t copy)
{
    const struct graph *graph = copying->graph;
    bool is_token = command.kind == COMMAND_GIVE || command.kind == COMMAND_TAKE;
    uint32_t subjects = command.kind == COMMAND_LAUNCH ? copying->tasks
                        : is_token                     ? graph->token_count
                                                       : graph->event_count;

    command.thread += copy * copying->threads;
    command.stream += command.stream == NONE ? 0 : copy * copying->streams;
    command.step += command.step == NONE ? 0 : copy * copying->steps;
    command.subject += command.subject == NONE ? 0 : copy * subjects;
    return command;
}

/* Only the steady steps of the worker's own thread count as the interpreter's work. Helpers run
 * native code, and set-up is mostly spent outside the lock. */
static void gaps_lock(struct graph *graph)
{
    array_each (command, &graph->commands) {
        const struct step *step = command->step == NONE ? NULL : &graph->steps.items[command->step];

        if (step && step->flags & STEP_STEADY && step->thread == command->thread && command->gap_ns)
            command->flags |= COMMAND_LOCKED;
    }
}

/* The copies take turns in the array, as they would in time, and a graph launch stays whole. */
static int commands_copy(command_array *commands, const struct copying *copying)
{
    const command_array *recorded = &copying->graph->commands;

    if (array_reserve(commands, (size_t)recorded->count * copying->workers))
        return -1;
    for (uint32_t first = 0, last = 0; first < recorded->count; first = ++last) {
        while (recorded->items[first].kind == COMMAND_GRAPH_BEGIN &&
               recorded->items[last].kind != COMMAND_GRAPH_END)
            last++;
        for (uint32_t copy = 0; copy < copying->workers; copy++)
            for (uint32_t i = first; i <= last; i++)
                commands->items[commands->count++] =
                    command_copy(copying, recorded->items[i], copy);
    }
    return 0;
}

static void assumptions_report(const struct copying *copying, struct warnings *warnings)
{
    warnings_add(warnings,
                 "how much workers slow each other depends on the host, from hardly at all "
                 "to 2.5 times. No trace shows that, and only the simulator's bounds allow "
                 "for it: where the host sets the pace, try two real workers");
    if (copying->kind == WORKER_PROCESSES && copying->cards < copying->workers)
        warnings_add(warnings, "processes on one GPU are taken to share it in time slices, as they "
                               "do without MPS");
    if (copying->kind != WORKER_PROCESSES)
        warnings_add(warnings, "each thread is given streams of its own; threads that share the "
                               "default stream would take turns on it");
    if (copying->cards > 1)
        warnings_add(warnings, "--devices is tested only in the simulator, and takes each GPU to "
                               "have its own link to the host");
}

int workers_apply(struct rewrite *rewrite, const struct change *change)
{
    struct graph *graph = rewrite->graph;
    const struct change *devices = setting_find(rewrite->setting, CHANGE_DEVICES);
    struct copying copying = {
        .graph = graph,
        .kind = change_value(setting_find(rewrite->setting, CHANGE_AS)).number,
        .workers = (uint32_t)change_value(change).number,
        .cards = devices ? (uint32_t)change_value(devices).number : 1,
        .processes = graph->processes.count,
        .threads = graph->threads.count,
        .devices = graph->devices.count,
        .streams = graph->streams.count,
        .steps = graph->steps.count,
        .tasks = graph->tasks.count,
    };
    command_array commands = {0};
    int rc = 0;

    if (recording_check(rewrite))
        return -1;
    if (copying.workers == 1)
        return 0;
    if ((uint64_t)MAX(graph->commands.count, graph->event_count) * copying.workers > COMMAND_LIMIT)
        return error_set(rewrite->err, STATUS_INPUT,
                         "%u copies of this trace are too large; record fewer steps",
                         copying.workers);
    strides_find(&copying);
    if (copying.kind == WORKER_GIL_THREADS)
        gaps_lock(graph);
    for (uint32_t copy = 1; !rc && copy < copying.workers; copy++)
        rc = hosts_copy(&copying, copy) || gpus_copy(&copying, copy);
    if (rewrite_commit(rewrite, &commands, rc || commands_copy(&commands, &copying)))
        return -1;
    graph->event_count *= copying.workers;
    graph->token_count *= copying.workers;
    assumptions_report(&copying, rewrite->warnings);
    return 0;
}
