/* The engine's streams, from the issue of a command to the end of its op.
 *
 * A stream takes its commands in order. Records and waits take no time, so it passes them as soon
 * as their events are known. At a launch it works out when the op is ready, and sets its timer. It
 * then submits the op to a scheduler, and goes on when that op ends. */
#include <assert.h>
#include <string.h>

#include "model/sim/cache.h"
#include "model/sim/state.h"

static const struct command *first_command(const struct sim *sim, const struct sim_stream *stream)
{
    return &sim->graph->commands.items[stream->commands.first];
}

static const struct task *first_task(const struct sim *sim, const struct sim_stream *stream)
{
    return &sim->graph->tasks.items[first_command(sim, stream)->operand];
}

static bool is_in_graph(const struct sim *sim, uint32_t command)
{
    return sim->graph_begins[command];
}

/* When the host was in the call that launched COMMAND. */
static const struct interval *call_of(const struct sim *sim, uint32_t command)
{
    return &sim->run
                ->commands[is_in_graph(sim, command) ? sim->graph_begins[command] - 1 : command];
}

/* When an op is ready. */

/* For an op that a change has put into a CUDA graph. */
static void graph_latencies(struct sim *sim, const struct gpu_profile *profile,
                            int64_t latencies_ns[LATENCIES])
{
    double factor = sim->assumed.guessed;
    double gap_ns = (double)MAX(profile->graph_gap_ns - DURATION_OVERLAP_NS, 0);

    /* These gaps are small differences between measurements, and so twice as uncertain. */
    latencies_ns[LATENCY_STREAM] = (int64_t)(gap_ns * factor * factor);
    latencies_ns[LATENCY_EVENT] =
        (int64_t)((double)MAX(profile->hop_ns - DURATION_OVERLAP_NS, 0) * factor);
}

static void op_latencies(struct sim *sim, const struct task *task, struct sim_stream *stream,
                         bool in_graph, int64_t latencies_ns[LATENCIES])
{
    const struct sim_gpu *gpu = &sim->gpus.items[stream->gpu];
    const int64_t *typical_ns = gpu->fit->latencies_ns;
    const struct op_fit *fit = &sim->model->fit->ops[task->op];
    uint32_t concurrency = sim->busy_streams[stream->gpu];
    double kept = concurrency < fit->concurrency ? (double)concurrency / fit->concurrency : 1;
    bool newly_in_graph = in_graph && !(fit->flags & FIT_IN_GRAPH);

    stream->concurrency = concurrency;
    stream->concurrency_kept = concurrency ? kept : 0;
    memcpy(latencies_ns, typical_ns, LATENCIES * sizeof *latencies_ns);
    if (newly_in_graph)
        graph_latencies(sim, gpu->profile, latencies_ns);
    /* What an op waited longer than others beside concurrent ops is put down to those. A graph has
     * gaps of its own, but nothing says that it would end a stall. */
    for (int i = 0; i < LATENCIES; i++) {
        double more_ns = fit->latencies_ns[i] - (double)typical_ns[i];

        if (more_ns > STALL_NS) {
            bool may_persist = kept < 1 && !(fit->flags & FIT_CONTENDED);
            double part = may_persist && sim->assumed.stalls_persist ? 1 : kept;

            latencies_ns[i] += (int64_t)(more_ns * part * sim->assumed.stalls);
        } else if (!newly_in_graph) {
            latencies_ns[i] += (int64_t)(more_ns > 0 ? more_ns * kept : more_ns);
        }
    }
    if (fit->overlap_ns > 0)
        latencies_ns[LATENCY_STREAM] =
            task_overlap_ns(sim->model, task) ? 0 : typical_ns[LATENCY_STREAM];
}

/* The first task that is no added delay, from STREAM's on. ADJOINS tells whether only such delays
 * come before it, and not the launch of its graph. */
static const struct task *delayed_task(const struct sim *sim, const struct sim_stream *stream,
                                       bool *adjoins)
{
    const struct graph *graph = sim->graph;

    *adjoins = true;
    for (uint32_t i = stream->commands.first; i != NONE; i = sim->order.next[i]) {
        const struct command *command = &graph->commands.items[i];

        *adjoins &= command->kind == COMMAND_LAUNCH && &sim->streams[command->stream] == stream;
        if (command_op(graph, command) != NONE)
            return &graph->tasks.items[command->operand];
    }
    *adjoins = false;
    return NULL;
}

/* The latencies of STREAM's first task. Returns the op that they were learnt from: its own, the one
 * that it delays, or NONE. A delay waits as its op would have, and the op then pays only the gap
 * between the two, so that the delay costs its length. */
static uint32_t task_latencies(struct sim *sim, struct sim_stream *stream,
                               int64_t latencies_ns[LATENCIES])
{
    const struct task *task = first_task(sim, stream);
    const int64_t *typical_ns = sim->gpus.items[stream->gpu].fit->latencies_ns;
    bool in_graph = is_in_graph(sim, stream->commands.first), adjoins = true;
    const struct task *source = task->op == NONE ? delayed_task(sim, stream, &adjoins) : task;

    if (source)
        op_latencies(sim, source, stream, in_graph, latencies_ns);
    else
        memcpy(latencies_ns, typical_ns, LATENCIES * sizeof *latencies_ns);
    /* The nodes of a graph do their own waiting, but a stalled launch holds up a delay too. */
    for (int i = 0; !adjoins && i < LATENCIES; i++)
        if (i != LATENCY_LAUNCH || latencies_ns[i] - typical_ns[i] <= STALL_NS)
            latencies_ns[i] = typical_ns[i];

    int64_t gap_ns = MIN(latencies_ns[LATENCY_STREAM], typical_ns[LATENCY_STREAM]);

    for (int i = 0; i < LATENCIES; i++) {
        if (stream->delayed)
            latencies_ns[i] = MIN(latencies_ns[i], typical_ns[i]);
        if (task->op == NONE)
            latencies_ns[i] -= gap_ns;
    }
    /* Its own call takes no time, and comes as the delay's ends. */
    if (stream->delayed && !in_graph)
        latencies_ns[LATENCY_LAUNCH] = MAX(latencies_ns[LATENCY_LAUNCH], 0);
    stream->delayed = task->op == NONE && adjoins;
    return source ? source->op : NONE;
}

static int64_t ready_time_ns(const struct sim *sim, const struct sim_stream *stream,
                             const int64_t latencies_ns[LATENCIES])
{
    const struct interval *call = call_of(sim, stream->commands.first);
    int64_t ready_ns = MAX(call->start_ns, call->end_ns + latencies_ns[LATENCY_LAUNCH]);

    ready_ns = MAX(ready_ns, stream->end_ns + latencies_ns[LATENCY_STREAM]);
    if (stream->event_ns > stream->end_ns)
        ready_ns = MAX(ready_ns, stream->event_ns + latencies_ns[LATENCY_EVENT]);
    return MAX(ready_ns, sim->now_ns);
}

/* Sets the timer of stream INDEX to when its first command's op is ready. */
static void launch_prepare(struct sim *sim, uint32_t index)
{
    struct sim_stream *stream = &sim->streams[index];
    uint32_t task = first_command(sim, stream)->operand;
    int64_t latencies_ns[LATENCIES];
    uint32_t op = task_latencies(sim, stream, latencies_ns);
    int64_t ready_ns = ready_time_ns(sim, stream, latencies_ns);

    if (sim->outputs.concurrency)
        sim->outputs.concurrency[task] = (uint16_t)MIN(sim->busy_streams[stream->gpu], UINT16_MAX);
    if (sim->outputs.timings) {
        const int64_t *typical_ns = sim->gpus.items[stream->gpu].fit->latencies_ns;
        int64_t late_ns = ready_ns - ready_time_ns(sim, stream, typical_ns);
        /* A real GPU makes the op wait for SMs, a copy engine or its time slice by itself. */
        bool stalled =
            late_ns > STALL_NS && !(op != NONE && sim->model->fit->ops[op].flags &
                                                      (FIT_QUEUED | FIT_SLICE_START | FIT_CROWDED));

        sim->outputs.timings[task] = (struct task_timing){
            .duration_ns = sim->graph->tasks.items[task].duration_ns,
            .gap_ns = latencies_ns[LATENCY_STREAM] > STALL_NS ? typical_ns[LATENCY_STREAM]
                                                              : latencies_ns[LATENCY_STREAM],
            .stall_ns = stalled ? late_ns : 0,
            .wall_clock = sim->model->fit->dropped.time_slicing,
        };
    }
    stream->state = SIM_STREAM_BUSY;
    sim->busy_streams[stream->gpu]++;
    event_queue_set(&sim->timers, sim_stream_timer(sim, index), ready_ns);
}

/* The order of commands. */

static void fifo_append(struct command_fifo *fifo, uint32_t *links, uint32_t command)
{
    links[command] = NONE;
    if (fifo->first == NONE)
        fifo->first = command;
    else
        links[fifo->last] = command;
    fifo->last = command;
}

static void stream_wake(struct sim *sim, uint32_t index)
{
    struct sim_stream *stream = &sim->streams[index];

    assert(stream->state != SIM_STREAM_RUNNABLE && stream->state != SIM_STREAM_BUSY);
    stream->state = SIM_STREAM_RUNNABLE;
    stream->next = sim->runnable;
    sim->runnable = index;
}

/* The hardware queue that COMMAND shares with other streams, or NULL. */
static struct sim_hardware_queue *shared_queue_of(const struct sim *sim, uint32_t command)
{
    uint32_t queue =
        hardware_queue_of(&sim->assigned_queues, sim->graph, &sim->graph->commands.items[command]);

    return queue == NONE || is_in_graph(sim, command) ? NULL : &sim->hardware_queues[queue];
}

void sim_stream_append(struct sim *sim, uint32_t index, uint32_t graph_begin)
{
    const struct command *command = &sim->graph->commands.items[index];
    struct sim_stream *stream = &sim->streams[command->stream];

    if (graph_begin != NONE) /* pages that are never written take no memory */
        sim->graph_begins[index] = graph_begin + 1;
    fifo_append(&stream->commands, sim->stream_links, index);
    if (!stream->active) {
        stream->active = true;
        stream->next_active = sim->active_streams[stream->device];
        sim->active_streams[stream->device] = command->stream;
    }
    stream->issued++;
    stream->launches_issued += command_uses_launch_queue(command);
    if (command->kind == COMMAND_RECORD)
        sim->events[command->operand] =
            (struct sim_event){NEVER, command->stream, stream->issued, NONE};

    struct sim_hardware_queue *queue = shared_queue_of(sim, index);

    if (queue)
        fifo_append(&queue->commands, sim->hardware_queue_links, index);
    if (stream->state == SIM_STREAM_EMPTY)
        stream_wake(sim, command->stream);
}

static void stream_pop(struct sim *sim, struct sim_stream *stream)
{
    stream->commands.first = sim->stream_links[stream->commands.first];
    stream->done++;
    sim_threads_wake(sim, &stream->sleepers);
}

/* Takes STREAM's first command, which waits for nothing else, out of its hardware queue. False if
 * another is ahead of it there. */
static bool hardware_queue_pass(struct sim *sim, struct sim_stream *stream)
{
    uint32_t command = stream->commands.first;
    struct sim_hardware_queue *queue = shared_queue_of(sim, command);

    if (!queue)
        return true;
    if (queue->commands.first != command) {
        stream->state = SIM_STREAM_QUEUED;
        return false;
    }
    stream->event_ns = MAX(stream->event_ns, queue->passed_ns);
    queue->passed_ns = MAX(stream->event_ns, stream->end_ns);
    queue->commands.first = sim->hardware_queue_links[command];
    if (queue->commands.first != NONE) {
        uint32_t next = sim->graph->commands.items[queue->commands.first].stream;

        if (sim->streams[next].state == SIM_STREAM_QUEUED)
            stream_wake(sim, next);
    }
    return true;
}

static void event_complete(struct sim *sim, struct sim_event *event, int64_t time_ns)
{
    event->time_ns = time_ns;
    while (event->waiters != NONE) {
        uint32_t waiter = event->waiters;

        event->waiters = sim->streams[waiter].next;
        stream_wake(sim, waiter);
    }
}

static void stream_run(struct sim *sim, uint32_t index)
{
    struct sim_stream *stream = &sim->streams[index];

    for (; stream->commands.first != NONE; stream_pop(sim, stream)) {
        const struct command *command = first_command(sim, stream);

        if (command->kind == COMMAND_LAUNCH) {
            if (hardware_queue_pass(sim, stream))
                launch_prepare(sim, index);
            return;
        }

        struct sim_event *event = &sim->events[command->operand];

        if (command->kind == COMMAND_RECORD) {
            event_complete(sim, event, MAX(stream->end_ns, stream->event_ns));
            continue;
        }
        if (event->time_ns == NEVER) {
            stream->state = SIM_STREAM_WAITING;
            stream->next = event->waiters;
            event->waiters = index;
            return;
        }
        stream->event_ns = MAX(stream->event_ns, event->time_ns);
        if (!hardware_queue_pass(sim, stream))
            return;
    }
    stream->state = SIM_STREAM_EMPTY;
}

void sim_streams_run(struct sim *sim)
{
    while (sim->runnable != NONE) {
        uint32_t index = sim->runnable;

        sim->runnable = sim->streams[index].next;
        stream_run(sim, index);
    }
}

/* An op on the GPU. */

static void gpu_timer_set(struct sim *sim, uint32_t gpu)
{
    event_queue_set(&sim->timers, gpu, gpus_next_event_ns(&sim->gpus, gpu, sim->now_ns));
}

static void barrier_leave(struct sim *sim, struct sim_stream *stream)
{
    struct execution *op = &stream->execution;

    scheduler_release(gpus_scheduler_of(&sim->gpus, op), op, sim->now_ns);
    gpu_timer_set(sim, stream->gpu);
}

/* A collective's ops wait for the last to start, and then each takes its own time. */
static void barrier_arrive(struct sim *sim, struct sim_stream *stream)
{
    struct sim_barrier *barrier =
        &sim->barriers.items[sim->barrier_of[first_command(sim, stream)->operand]];

    assert(barrier->absent);
    if (sim->graph->trace->ops.items[first_task(sim, stream)->op].flags & OP_BUFFERED) {
        barrier_leave(sim, stream);
    } else {
        stream->next = barrier->streams;
        barrier->streams = (uint32_t)(stream - sim->streams);
    }
    if (--barrier->absent)
        return;
    for (uint32_t i = barrier->streams; i != NONE; i = sim->streams[i].next)
        barrier_leave(sim, &sim->streams[i]);
}

/* Follows every change to GPU. */
static void gpu_update(struct sim *sim, uint32_t gpu)
{
    if (sim->barrier_of)
        for (struct execution *op; (op = gpus_take_at_barrier(&sim->gpus, gpu));)
            barrier_arrive(sim, (struct sim_stream *)op);
    gpu_timer_set(sim, gpu);
}

/* Sets up the execution of STREAM's first task, from its fit and the run's assumptions. */
static void execution_prepare(struct sim *sim, struct sim_stream *stream)
{
    const struct task *task = first_task(sim, stream);
    const struct stream *row = &sim->graph->streams.items[first_command(sim, stream)->stream];
    struct execution *op = &stream->execution;

    if (task->op == NONE) {
        *op = (struct execution){.demand = &demand_of_delay,
                                 .alone_ns = (double)task->duration_ns,
                                 .context = op->context,
                                 .priority = row->priority,
                                 .unit = demand_of_delay.unit,
                                 .end = END_WITH_BLOCKS};
        return;
    }

    const struct op_fit *fit = &sim->model->fit->ops[task->op];
    double alone_ns = (double)(task->duration_ns - task_hidden_ns(sim->model, task));

    if (fit->interference > 0) {
        /* Had concurrent ops slowed it more, it would be faster alone. */
        alone_ns /= 1 + fit->interference * (sim->assumed.interference - 1);
        sim->used.interference = true;
    }
    alone_ns *= 1 - fit->overrated * stream->concurrency_kept;
    execution_init(op, sim->model->fit, task->op, alone_ns, row);
    op->sensitivity *= sim->assumed.interference;
    op->end = fit->flags & FIT_COLLECTIVE ? END_AFTER_BARRIER : END_WITH_BLOCKS;

    double miss_cost = sim->assumed.miss_costs[op->demand->cache_share_known];

    if (op->unit < COPY_UNITS) /* one that a change has pinned has another host's speed */
        op->alone_ns *= sim->link_scale *
                        (task->flags & TASK_PINNED ? sim->assumed.pinned : sim->assumed.copies);
    else if (miss_cost > 0 && !sim->outputs.concurrency) /* that run is to learn the recorded one */
        op->alone_ns *=
            cache_slowdown(op->demand, fit->concurrency, stream->concurrency, miss_cost);
}

void sim_stream_submit(struct sim *sim, uint32_t index)
{
    struct sim_stream *stream = &sim->streams[index];

    assert(stream->state == SIM_STREAM_BUSY);
    execution_prepare(sim, stream);

    struct sim_scheduler *scheduler = gpus_scheduler_of(&sim->gpus, &stream->execution);

    sim->used.interference |= scheduler->op_count > 0;
    scheduler_submit(scheduler, &stream->execution, sim->now_ns);
    gpu_update(sim, stream->gpu);
}

/* OP's time alone, at the speed that it had on average. */
static int64_t slowed_duration_ns(const struct execution *op)
{
    double slowdown = op->progress_ns > 0 ? op->ran_ns / op->progress_ns : 1;

    return (int64_t)(op->alone_ns * slowdown + 0.5);
}

static void op_finish(struct sim *sim, struct sim_stream *stream)
{
    const struct command *launch = first_command(sim, stream);
    const struct task *task = first_task(sim, stream);
    int64_t start_ns = stream->execution.start_ns, overlap_ns = task_overlap_ns(sim->model, task);

    if (overlap_ns && stream->end_ns != LONG_AGO_NS) {
        int64_t called_ns = call_of(sim, stream->commands.first)->start_ns;
        int64_t earliest_ns = MAX(MAX(stream->start_ns, stream->event_ns), called_ns);

        start_ns = CLAMP(stream->end_ns - overlap_ns, earliest_ns, start_ns);
    }
    assert(start_ns <= sim->now_ns);
    if (sim->outputs.timings && (task->kind == OP_KERNEL || task->kind == OP_GRAPH) &&
        task->op != NONE &&
        !(sim->model->fit->ops[task->op].flags & (FIT_COLLECTIVE | FIT_UNRESERVED)))
        sim->outputs.timings[launch->operand].duration_ns = slowed_duration_ns(&stream->execution);
    stream->start_ns = task->kind == OP_DELAY ? sim->now_ns : start_ns; /* none overlaps a delay */
    stream->end_ns = sim->now_ns;
    sim->run->tasks[launch->operand] = (struct interval){start_ns, sim->now_ns};
    sim->tasks_done++;
    sim->busy_streams[stream->gpu]--;
    stream->launches_done += command_uses_launch_queue(launch);
    stream_pop(sim, stream);
    stream_run(sim, launch->stream);
}

void sim_gpu_advance(struct sim *sim, uint32_t gpu)
{
    struct execution *ended = gpus_advance(&sim->gpus, gpu, sim->now_ns);

    gpu_update(sim, gpu);
    if (ended)
        op_finish(sim, (struct sim_stream *)ended);
}
