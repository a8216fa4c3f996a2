/* --workers, --as and --devices: copies of all that the recorded program did, set-up included, that
 * share nothing but the GPU and, as threads, the process. Copy c of row i in a table of n rows is
 * row c * n + i. */
#include <math.h>

#include "base/number.h"
#include "model/whatif/gil.h"

enum {
    COMMAND_LIMIT = 100000000
};

/* In the order of the words in the row of --as. */
enum worker_kind {
    WORKER_THREADS,
    WORKER_GIL_THREADS,
    WORKER_PROCESSES,
};

struct replication {
    struct graph *graph;
    enum worker_kind kind;
    uint32_t workers, gpus;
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
static void strides_find(struct replication *replication)
{
    const struct graph *graph = replication->graph;
    int64_t pid = 0, tid = 0, ordinal = 0;

    array_each (process, &graph->processes)
        pid = MAX(pid, process->pid);
    array_each (thread, &graph->threads)
        tid = MAX(tid, thread->tid);
    array_each (device, &graph->devices)
        ordinal = MAX(ordinal, device->ordinal);
    replication->pid_stride = (uint64_t)pid + 1;
    replication->tid_stride = (uint64_t)tid + 1;
    replication->ordinal_stride = (uint64_t)ordinal + 1;
}

static void hosts_copy(struct replication *replication, uint32_t copy)
{
    struct graph *graph = replication->graph;
    bool own_process = replication->kind == WORKER_PROCESSES;

    for (uint32_t i = 0; own_process && i < replication->processes; i++) {
        struct process process = graph->processes.items[i];

        process.pid = (int64_t)(process.pid + copy * replication->pid_stride);
        array_push(&graph->processes, process);
    }
    for (uint32_t i = 0; i < replication->threads; i++) {
        struct thread thread = graph->threads.items[i];

        thread.tid = (int64_t)(thread.tid + copy * replication->tid_stride);
        thread.process += own_process ? copy * replication->processes : 0;
        array_push(&graph->threads, thread);
    }
    for (uint32_t i = 0; i < replication->steps; i++) {
        struct step step = graph->steps.items[i];

        step.thread += copy * replication->threads;
        array_push(&graph->steps, step);
    }
}

/* Threads on one GPU share its device; a process has its own view of it. */
static void gpus_copy(struct replication *replication, uint32_t copy)
{
    struct graph *graph = replication->graph;
    bool own_process = replication->kind == WORKER_PROCESSES;
    uint32_t gpu = copy % replication->gpus, view = own_process ? copy : gpu;

    for (uint32_t i = 0; view == copy && i < replication->devices; i++) {
        struct device device = graph->devices.items[i];

        device.process += own_process ? copy * replication->processes : 0;
        device.gpu += gpu * replication->devices;
        device.ordinal = (int32_t)(device.ordinal + gpu * replication->ordinal_stride);
        array_push(&graph->devices, device);
    }
    for (uint32_t i = 0; i < replication->streams; i++) {
        if (own_process)
            array_push(&graph->streams, graph->streams.items[i]);
        else
            graph_add_stream(graph, i);
        graph->streams.items[graph->streams.count - 1].device += view * replication->devices;
    }
    for (uint32_t i = 0; i < replication->tasks; i++)
        array_push(&graph->tasks, graph->tasks.items[i]);
}

static struct command command_copy(const struct replication *replication, struct command command,
                                   uint32_t copy)
{
    const struct graph *graph = replication->graph;
    bool is_token = command.kind == COMMAND_GIVE || command.kind == COMMAND_TAKE;
    uint32_t operands = command.kind == COMMAND_LAUNCH ? replication->tasks
                        : is_token                     ? graph->token_count
                                                       : graph->event_count;

    command.thread += copy * replication->threads;
    command.stream += command.stream == NONE ? 0 : copy * replication->streams;
    command.step += command.step == NONE ? 0 : copy * replication->steps;
    command.operand += command.operand == NONE ? 0 : copy * operands;
    return command;
}

/* Threads that sleep until they have the GIL need no CPU meanwhile. */
static void hosts_slow(struct rewrite *rewrite, const struct replication *replication)
{
    struct graph *graph = rewrite->graph;
    double gil_share =
        replication->kind == WORKER_GIL_THREADS ? gil_mark(rewrite, replication->workers) : 0;
    double awake = gil_share > 0 ? 1 + ceil(1 / gil_share) : INFINITY;
    struct slowdown slowdown =
        cpu_contention_slowdown(&rewrite->model->gpus[graph->devices.items->gpu].host,
                                (uint32_t)MIN(replication->workers, awake));

    graph->worker_slowdown = slowdown;
    if (slowdown.likely <= 1)
        return;
    array_each (command, &graph->commands) {
        double factor = command->flags & COMMAND_IDLE ? 1 : slowdown.likely;

        command->gap_ns = (int64_t)MIN((double)command->gap_ns * factor, TRACE_TIME_LIMIT_NS);
        command->cost_ns =
            (int64_t)MIN((double)command->cost_ns * slowdown.likely, TRACE_TIME_LIMIT_NS);
    }
}

/* The copies take turns in the array, as they would in time, and a graph launch stays whole. */
static void commands_copy(command_array *commands, const struct replication *replication)
{
    const command_array *recorded = &replication->graph->commands;

    array_reserve(commands, (size_t)recorded->count * replication->workers);
    for (uint32_t first = 0, last = 0; first < recorded->count; first = ++last) {
        while (recorded->items[first].kind == COMMAND_GRAPH_BEGIN &&
               recorded->items[last].kind != COMMAND_GRAPH_END)
            last++;
        for (uint32_t copy = 0; copy < replication->workers; copy++)
            for (uint32_t i = first; i <= last; i++)
                commands->items[commands->count++] =
                    command_copy(replication, recorded->items[i], copy);
    }
}

static void assumptions_report(const struct replication *replication, struct warnings *warnings)
{
    const struct graph *graph = replication->graph;

    if (graph->worker_slowdown.likely > 0)
        warnings_note(warnings,
                      "each worker's host code takes %.2f times as long as recorded, by a "
                      "benchmark of how much workers on that host slow each other",
                      graph->worker_slowdown.likely);
    else
        warnings_add(warnings,
                     "how much workers slow each other depends on the host, from hardly at all to "
                     "2.5 times. This trace does not say, so the bounds allow for all of it: "
                     "`weir calibrate` on that host measures it, for --gpu-profile");
    if (graph->gil_guessed)
        warnings_note(warnings, "the trace has too few samples of the GIL, so a thread is taken to "
                                "hold it between all calls, and the bounds allow for less");
    if (replication->kind == WORKER_PROCESSES && replication->gpus < replication->workers)
        warnings_note(warnings,
                      "processes on one GPU are taken to share it in time slices, as they "
                      "do without MPS");
    if (replication->kind != WORKER_PROCESSES)
        warnings_note(warnings, "each thread is given streams of its own; threads that share the "
                                "default stream would take turns on it");
    if (replication->gpus > 1)
        warnings_note(warnings,
                      "--devices is tested only in the simulator. It takes each GPU to have "
                      "its own link to the host, and the bounds allow for two on one link");
}

/* --as and --devices only qualify --workers. */
int workers_require(struct rewrite *rewrite, const struct change *change)
{
    (void)change;
    if (setting_find(rewrite->setting, CHANGE_WORKERS))
        return 0;
    return error_set(rewrite->err, STATUS_INPUT, "it needs --workers N");
}

int workers_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct change *kind = setting_find(rewrite->setting, CHANGE_AS);

    if (!kind)
        return error_set(rewrite->err, STATUS_INPUT,
                         "it needs --as threads, gil-threads (for Python) or processes");

    struct graph *graph = rewrite->graph;
    const struct change *devices = setting_find(rewrite->setting, CHANGE_DEVICES);
    struct replication replication = {
        .graph = graph,
        .kind = kind->number,
        .workers = (uint32_t)change->number,
        .gpus = devices ? (uint32_t)devices->number : 1,
        .processes = graph->processes.count,
        .threads = graph->threads.count,
        .devices = graph->devices.count,
        .streams = graph->streams.count,
        .steps = graph->steps.count,
        .tasks = graph->tasks.count,
    };
    command_array commands = {0};

    if (recording_check(rewrite))
        return -1;
    if (replication.workers == 1)
        return 0;
    if ((uint64_t)MAX(graph->commands.count, graph->event_count) * replication.workers >
        COMMAND_LIMIT)
        return error_set(rewrite->err, STATUS_INPUT,
                         "%u copies of this trace are too large; record fewer steps",
                         replication.workers);
    strides_find(&replication);
    hosts_slow(rewrite, &replication);
    for (uint32_t copy = 1; copy < replication.workers; copy++) {
        hosts_copy(&replication, copy);
        gpus_copy(&replication, copy);
    }
    commands_copy(&commands, &replication);
    rewrite_replace_commands(rewrite, &commands);
    graph->event_count *= replication.workers;
    graph->token_count *= replication.workers;
    assumptions_report(&replication, rewrite->warnings);
    return 0;
}
