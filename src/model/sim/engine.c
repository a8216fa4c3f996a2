#include "model/sim/engine.h"

#include <assert.h>
#include <inttypes.h>

#include "model/sim/state.h"

/* The factor on the host time of added workers. */
static double worker_scale(const struct sim *sim, bool shares_gpu)
{
    const struct assumptions *assumed = &sim->assumed;
    struct slowdown measured = sim->graph->worker_slowdown;

    if (measured.likely <= 0)
        return 1 + (shares_gpu ? assumed->process_slowdown : assumed->worker_slowdown);
    if (!assumed->slowdown_side)
        return 1;
    return (assumed->slowdown_side > 0 ? measured.most : 1) / measured.likely;
}

/* Recorded times hold what the recorded workers did to each other, so only added ones count here.
 * MEMBERS has the last thread of each process. */
static void host_scales_set(struct sim *sim, const uint32_t *members)
{
    const struct graph *graph = sim->graph;
    bool *shares_gpu = zeroed_new(graph->processes.count, sizeof *shares_gpu);
    bool added = graph->threads.count > sim->model->graph->threads.count;

    array_each (device, &graph->devices)
        shares_gpu[device->process] |= sim->gpus.items[device->gpu].has_added_process;
    for (uint32_t i = 0; i < graph->threads.count; i++) {
        uint32_t process = graph->threads.items[i].process;

        sim->threads[i].host_scale =
            sim->assumed.host * (added ? worker_scale(sim, shares_gpu[process]) : 1);
        sim->threads[i].contends = process < graph->trace->processes.count &&
                                   members[process] != NONE &&
                                   members[process] >= sim->model->graph->threads.count;
    }
    free(shares_gpu);
}

static bool has_added_gpu(const struct graph *graph)
{
    array_each (device, &graph->devices)
        if (graph_recorded_gpu(graph, device->gpu) != device->gpu)
            return true;
    return false;
}

static void threads_init(struct sim *sim)
{
    const struct graph *graph = sim->graph;
    uint32_t *members = indexes_new(graph->processes.count); /* the last thread of each */

    sim->threads = zeroed_new(graph->threads.count, sizeof *sim->threads);
    sim->gils = zeroed_new(graph->processes.count, sizeof *sim->gils);
    for (uint32_t i = 0; i < graph->processes.count; i++)
        sim->gils[i] = (struct sim_gil){.released_ns = LONG_AGO_NS, .sleepers = NONE};
    for (uint32_t i = 0; i < graph->threads.count; i++) {
        uint32_t *member = &members[graph->threads.items[i].process];
        struct sim_thread *thread = &sim->threads[i];

        *thread = (struct sim_thread){.gil = &sim->gils[graph->threads.items[i].process],
                                      .gil_ticket = NONE,
                                      .command = sim->order.first[i],
                                      .graph_begin = NONE,
                                      .sleepers = NONE,
                                      .sibling = i};
        if (thread->command == NONE)
            continue;
        if (*member != NONE) {
            thread->sibling = sim->threads[*member].sibling;
            sim->threads[*member].sibling = i;
        }
        *member = i;
        event_queue_set(&sim->timers, sim_thread_timer(sim, i), 0);
    }
    host_scales_set(sim, members);
    free(members);
}

static void streams_init(struct sim *sim)
{
    const struct graph *graph = sim->graph;
    struct hardware_queues queues = hardware_queues_assign(sim->model, graph);

    sim->assigned_queues = queues;
    sim->runnable = NONE;
    sim->streams = zeroed_new(graph->streams.count, sizeof *sim->streams);
    sim->active_streams = indexes_new(graph->devices.count);
    sim->stream_links = zeroed_new(graph->commands.count, sizeof(uint32_t));
    sim->hardware_queue_links =
        zeroed_new(queues.count ? graph->commands.count : 0, sizeof(uint32_t));
    sim->graph_begins = zeroed_new(graph->commands.count, sizeof(uint32_t));
    sim->hardware_queues = zeroed_new(queues.count, sizeof *sim->hardware_queues);
    sim->events = zeroed_new(graph->event_count, sizeof *sim->events);
    sim->busy_streams = zeroed_new(sim->gpus.count, sizeof *sim->busy_streams);
    for (uint32_t i = 0; i < queues.count; i++)
        sim->hardware_queues[i] = (struct sim_hardware_queue){{NONE, NONE}, LONG_AGO_NS};
    for (uint32_t i = 0; i < graph->streams.count; i++) {
        uint32_t device = graph->streams.items[i].device;
        uint32_t gpu = graph->devices.items[device].gpu;

        sim->streams[i] = (struct sim_stream){
            .execution.context = sim->gpus.context_of[device],
            .commands = {NONE, NONE},
            .end_ns = LONG_AGO_NS,
            .event_ns = LONG_AGO_NS,
            .sleepers = NONE,
            .device = device,
            .gpu = gpu,
            .launch_queue_depth = sim->gpus.items[gpu].fit->queue_depth,
        };
    }
}

/* Where workers were copied, the nth copies of a collective's ops share a barrier. */
static void barriers_init(struct sim *sim)
{
    const struct graph *graph = sim->graph;
    const struct trace *trace = graph->trace;

    if (!trace->collectives.count)
        return;

    uint32_t *copies = zeroed_new(trace->ops.count, sizeof *copies);
    struct map known = {0};

    sim->barrier_of = indexes_new(graph->tasks.count);
    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        uint32_t op = graph->tasks.items[i].op;

        if (op == NONE || !(sim->model->fit->ops[op].flags & FIT_COLLECTIVE))
            continue;

        uint32_t collective = trace->ops.items[op].collective, copy = copies[op]++;
        uint32_t barrier = map_get(&known, collective, copy);

        if (barrier == NONE) {
            barrier = sim->barriers.count;
            array_push(&sim->barriers, (struct sim_barrier){.streams = NONE});
            map_put(&known, collective, copy, barrier);
        }
        sim->barriers.items[barrier].absent++;
        sim->barrier_of[i] = barrier;
    }
    map_free(&known);
    free(copies);
}

/* How long an idle process keeps the GPU is not measured, and each gap that is longer costs added
 * processes a switch. */
static void idle_timeouts_assume(struct sim *sim)
{
    for (struct sim_gpu *gpu = sim->gpus.items; gpu < sim->gpus.items + sim->gpus.count; gpu++) {
        if (!gpu->has_added_process)
            continue;
        sim->used.time_slicing = true;
        gpu->idle_timeout_ns = (int64_t)((double)gpu->idle_timeout_ns / sim->assumed.guessed);
    }
}

/* On some hosts uploads and downloads do not slow each other, and on some they take turns. The
 * scheduler multiplies that loss by the assumed interference. */
static void duplex_assume(struct sim *sim)
{
    for (struct sim_gpu *gpu = sim->gpus.items; gpu < sim->gpus.items + sim->gpus.count; gpu++)
        if (sim->assumed.duplex_slowdown > 0 && gpu->fit && !gpu->fit->saw_duplex)
            gpu->copies.duplex_slowdown =
                1 + (sim->assumed.duplex_slowdown - 1) / sim->assumed.interference;
}

/* Leaves the run. */
static void sim_free(struct sim *sim)
{
    event_queue_free(&sim->timers);
    issue_order_free(&sim->order);
    free(sim->threads);
    free(sim->gils);
    free(sim->streams);
    free(sim->active_streams);
    free(sim->stream_links);
    free(sim->hardware_queue_links);
    free(sim->graph_begins);
    hardware_queues_free(&sim->assigned_queues);
    free(sim->hardware_queues);
    free(sim->events);
    gpus_free(&sim->gpus);
    free(sim->busy_streams);
    array_free(&sim->barriers);
    free(sim->barrier_of);
}

/* All other waits are for what was issued earlier, so only a collective can close a cycle. */
static int deadlock_report(const struct sim *sim, struct error *err)
{
    const struct graph *graph = sim->graph;

    array_each (barrier, &sim->barriers) {
        if (!barrier->absent || barrier->streams == NONE)
            continue;

        const struct sim_stream *stream = &sim->streams[barrier->streams];
        const struct command *command = &graph->commands.items[stream->commands.first];
        const struct op *op = &graph->trace->ops.items[command_op(graph, command)];
        const struct process *process =
            &graph->processes.items[graph->devices.items[stream->device].process];

        return error_set_kind(err, STATUS_INPUT, ERROR_DEADLOCK,
                              "this schedule deadlocks: %.200s on stream %" PRId64
                              " of process %" PRId64 " waits for a peer that is held up behind it",
                              trace_name(graph->trace, op->name),
                              graph->streams.items[command->stream].id, process->pid);
    }
    return error_set_kind(err, STATUS_INPUT, ERROR_DEADLOCK,
                          "this schedule deadlocks: its waits form a cycle");
}

static int event_loop(struct sim *sim, struct error *err)
{
    uint32_t first_stream = sim_stream_timer(sim, 0), first_thread = sim_thread_timer(sim, 0);

    for (struct timer_event next; (next = event_queue_next(&sim->timers)).time_ns != NEVER;) {
        if (next.time_ns > TRACE_TIME_LIMIT_NS)
            return error_set(err, STATUS_INPUT, "this schedule would run for over three years");
        assert(next.time_ns >= sim->now_ns);
        sim->now_ns = next.time_ns;
        if (next.timer >= first_stream) /* a GPU's timer is moved instead */
            event_queue_set(&sim->timers, next.timer, NEVER);
        if (next.timer < first_stream)
            sim_gpu_advance(sim, next.timer);
        else if (next.timer < first_thread)
            sim_stream_submit(sim, next.timer - first_stream);
        else
            sim_thread_run(sim, next.timer - first_thread);
        sim_streams_run(sim);
    }

    bool ended = sim->tasks_done == sim->graph->tasks.count;

    for (uint32_t i = 0; i < sim->graph->threads.count; i++)
        ended &= sim->threads[i].command == NONE;
    return ended ? 0 : deadlock_report(sim, err);
}

struct run *engine_run(const struct model *model, const struct graph *graph,
                       const struct assumptions *assumptions, struct engine_outputs outputs,
                       struct error *err)
{
    struct sim sim = {.model = model,
                      .graph = graph,
                      .assumed = *assumptions,
                      .outputs = outputs,
                      .run = run_new(graph),
                      .gpus = gpus_new(model, graph)};

    sim.used.added_gpus = has_added_gpu(graph);
    sim.link_scale = sim.used.added_gpus ? assumptions->shared_link : 1;
    issue_order_build(&sim.order, graph);
    sim.timers = event_queue_new((size_t)sim_thread_timer(&sim, 0) + graph->threads.count);
    streams_init(&sim);
    threads_init(&sim);
    barriers_init(&sim);
    idle_timeouts_assume(&sim);
    duplex_assume(&sim);

    int rc = event_loop(&sim, err);

    if (outputs.used)
        *outputs.used = sim.used;
    sim_free(&sim);
    if (rc)
        run_free(sim.run);
    return rc ? NULL : sim.run;
}
