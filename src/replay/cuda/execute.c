/* One process of a replay: its CUDA objects, and the calls that its threads make. */
#include <stdio.h>

#include "base/child.h"
#include "base/number.h"
#include "base/time.h"
#include "gpu/cuda/gpu_context.h"
#include "gpu/cuda/loaded_capture.h"
#include "replay/cuda/checker.h"
#include "replay/machine.h"
#include "replay/run/pace.h"

/* How much longer than the plan's patience a collective waits for its peers. */
#define COLLECTIVE_GRACE_NS (10 * NS_PER_S)

/* A context of the plan. */
struct open_context {
    struct gpu_context gpu;
    struct loaded_capture *loaded; /* NULL unless it runs ops of the capture */
    CUdeviceptr arrivals;
    struct stamp *stamps;               /* their copy on the host */
    struct clock_reading before, after; /* the round */
};

struct issuer {
    struct pacer pacer; /* first, so that a pacer is its issuer */
    struct executor *executor;
    uint32_t context;    /* the current one */
    index_array streams; /* those that it gives work */
    pthread_t thread;
};

/* The arrays follow the plan's, and are filled only for this process. */
struct executor {
    const struct plan *plan;
    struct replay_shm *shm;
    uint32_t process;
    struct open_context *sites;
    CUstream *streams;
    CUevent *events;
    CUgraphExec *graphs;
    struct interpreter interpreter;
    ARRAY(struct issuer) issuers;
    struct checker checker; /* its `state` is NULL unless this is a verification */
    bool played;            /* the memory is no longer as it was loaded */
};

static bool is_ours(const struct executor *executor, uint32_t context)
{
    return context != NONE && executor->plan->contexts.items[context].process == executor->process;
}

static int context_enter(struct issuer *issuer, uint32_t context, struct error *err)
{
    if (issuer->context == context)
        return 0;
    issuer->context = context;
    return CU(err, cuCtxSetCurrent, issuer->executor->sites[context].gpu.context);
}

static int real_launch(const struct executor *executor, const struct open_context *site,
                       const struct work *work, CUstream stream, struct error *err)
{
    struct launch_options options = {
        CLAMP(work->priority, site->gpu.highest_priority, site->gpu.lowest_priority),
        work->overlapped, work->pinned};

    return executor->checker.state
               ? checker_launch(&executor->checker, work->captured_op, stream, options, err)
               : loaded_capture_launch(site->loaded, work->captured_op, stream, options, err);
}

/* A collective's results come before its stand-in, whose end is timed. In a verification they come
 * after it, so that an op which does not wait for them goes wrong. */
static int task_launch(const struct executor *executor, const struct planned_launch *launch,
                       CUstream stream, bool captured, struct error *err)
{
    const struct open_context *site = &executor->sites[launch->context];
    bool stands_in = launch->work.kind == WORK_STAND_IN;
    bool delivers_last = stands_in && launch->work.real && executor->checker.state;

    if ((launch->work.stall_ns &&
         delay_launch(site->gpu.delay, stream, launch->work.stall_ns, err)) ||
        (launch->work.real && !delivers_last
             ? real_launch(executor, site, &launch->work, stream, err)
             : !stands_in && gpu_context_transfer(&site->gpu, stream, &launch->work, err)))
        return -1;
    if (launch->stamp == NONE)
        return 0;

    struct stand_in_arguments arguments = {
        .stamp = gpu_context_stamp(&site->gpu, launch->stamp - captured),
        .repeated = captured,
        .arrivals = launch->arrivals,
        .arrival = launch->arrival,
        .barrier = site->arrivals + (1 + (size_t)launch->barrier) * sizeof(uint32_t),
        .gave_up = site->arrivals,
        .patience_ns = executor->plan->patience_ns + COLLECTIVE_GRACE_NS,
    };

    if (gpu_context_stand_in(&site->gpu, stream, stands_in ? &launch->work : &WORK_MARKER,
                             arguments, err))
        return -1;
    return delivers_last ? real_launch(executor, site, &launch->work, stream, err) : 0;
}

/* The context in which COMMAND is called; NONE if it calls nothing. */
static uint32_t command_context(const struct plan *plan, const struct command *command)
{
    switch (command->kind) {
    case COMMAND_GAP:
    case COMMAND_GIVE:
    case COMMAND_TAKE:
        return NONE;
    case COMMAND_EVENT_SYNC:
        return plan->slot_contexts.items[plan->event_slots[command->operand]];
    case COMMAND_DEVICE_SYNC:
        return plan->device_contexts[plan->graph->streams.items[command->stream].device];
    default:
        return plan->stream_contexts[command->stream];
    }
}

/* TEMPLATE is the graph that COMMAND launches; or for the others, that they are captured into. */
static int command_issue(struct issuer *issuer, const struct command *command, uint32_t template,
                         struct error *err)
{
    const struct executor *executor = issuer->executor;
    const struct plan *plan = executor->plan;
    const CUstream *streams = executor->streams;
    uint32_t context = command_context(plan, command), operand = command->operand;

    if (context == NONE)
        return 0;
    if (context_enter(issuer, context, err))
        return -1;
    switch (command->kind) {
    case COMMAND_LAUNCH:
        return task_launch(executor, &plan->launches[operand], streams[command->stream],
                           template != NONE, err);
    case COMMAND_RECORD:
        return CU(err, cuEventRecord, executor->events[plan->event_slots[operand]],
                  streams[command->stream]);
    case COMMAND_STREAM_WAIT:
        return CU(err, cuStreamWaitEvent, streams[command->stream],
                  executor->events[plan->event_slots[operand]], 0);
    case COMMAND_EVENT_SYNC:
        return CU(err, cuEventSynchronize, executor->events[plan->event_slots[operand]]);
    case COMMAND_STREAM_SYNC:
        return CU(err, cuStreamSynchronize, streams[command->stream]);
    case COMMAND_DEVICE_SYNC:
        return CU(err, cuCtxSynchronize);
    default:
        return CU(err, cuGraphLaunch, executor->graphs[template], streams[command->stream]);
    }
}

static void action_issue(struct pacer *pacer, const struct action *action)
{
    static _Thread_local struct error err; /* too large to clear for each call */

    if (command_issue((struct issuer *)pacer, &pacer->plan->graph->commands.items[action->command],
                      action->template, &err))
        child_fail(&err);
}

static bool streams_are_idle(struct pacer *pacer)
{
    struct issuer *issuer = (struct issuer *)pacer;
    struct error err = {0};

    array_each (stream, &issuer->streams) {
        if (context_enter(issuer, pacer->plan->stream_contexts[*stream], &err))
            child_fail(&err);

        CUresult result = cu.cuStreamQuery(issuer->executor->streams[*stream]);

        if (result == CUDA_ERROR_NOT_READY)
            return false;
        if (result) {
            driver_fail(result, "cuStreamQuery", __FILE_NAME__, __LINE__, &err);
            child_fail(&err);
        }
    }
    return true;
}

/* The context of this process that runs the capture's ops, or NONE. */
static uint32_t real_context(const struct executor *executor)
{
    for (uint32_t i = 0; i < executor->plan->contexts.count; i++)
        if (executor->sites[i].loaded)
            return i;
    return NONE;
}

/* The captured ops before CAPTURED_OP are those of a step that the capture began in the middle of.
 */
static int64_t memory_restore(struct pacer *pacer, uint32_t captured_op)
{
    struct issuer *issuer = (struct issuer *)pacer;
    uint32_t context = real_context(issuer->executor);
    struct error err = {0};

    if (context == NONE)
        return 0;
    if (context_enter(issuer, context, &err) || CU(&err, cuCtxSynchronize))
        child_fail(&err);

    int64_t start_ns = time_now_ns();
    struct loaded_capture *loaded = issuer->executor->sites[context].loaded;

    if (loaded_capture_restore(loaded, &err) || loaded_capture_run(loaded, captured_op, &err))
        child_fail(&err);
    return time_now_ns() - start_ns;
}

static int capture_open(struct executor *executor, struct open_context *site, struct error *err)
{
    const struct plan *plan = executor->plan;
    struct checker *checker = &executor->checker;

    if (!(site->loaded = loaded_capture_open(plan->graph->trace, plan->graph, err)))
        return -1;
    checker->loaded = site->loaded;
    checker->graph = plan->graph;
    if (checker->state && checker_load(checker, err))
        return -1;
    return plan->costs->cramped ? 0 : loaded_capture_back_up(site->loaded, false, err);
}

static int site_open(struct executor *executor, uint32_t index, bool first, struct error *err)
{
    const struct context *context = &executor->plan->contexts.items[index];
    struct open_context *site = &executor->sites[index];
    struct replay_shm *shm = executor->shm;

    if (gpu_context_open(&site->gpu, context->gpu, err) ||
        (context->real && capture_open(executor, site, err)) ||
        gpu_context_reserve_stamps(&site->gpu, context->stamp_count, err) ||
        gpu_context_reserve_transfers(&site->gpu, context->transfer_bytes, err))
        return -1;
    site->stamps = zeroed_new(context->stamp_count, sizeof *site->stamps);
    if (!executor->plan->arrival_count)
        return 0;
    if (first && CU(err, cuMemHostRegister, shm->arrivals, shm->arrivals_bytes,
                    CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
        return -1;
    return CU(err, cuMemHostGetDevicePointer, &site->arrivals, shm->arrivals, 0);
}

static int template_build(struct issuer *builder, uint32_t index, struct error *err)
{
    struct executor *executor = builder->executor;
    const struct plan *plan = executor->plan;
    const struct template *template = &plan->templates.items[index];
    const struct command *commands = plan->graph->commands.items;
    uint32_t context = plan->stream_contexts[commands[template->begin].stream];
    CUstream stream = executor->streams[commands[template->begin].stream];
    unsigned long long flags = 0;
    CUgraph captured;

    if (!is_ours(executor, context))
        return 0;
    if (context_enter(builder, context, err) ||
        CU(err, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return -1;
    for (uint32_t i = template->begin + 1; i < template->end; i++) {
        if (commands[i].kind == COMMAND_LAUNCH && plan->launches[commands[i].operand].work.priority)
            flags = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
        if (command_issue(builder, &commands[i], index, err))
            return -1;
    }
    if (context_enter(builder, context, err) || CU(err, cuStreamEndCapture, stream, &captured) ||
        CU(err, cuGraphInstantiateWithFlags, &executor->graphs[index], captured, flags))
        return -1;
    child_pulse();
    return CU(err, cuGraphDestroy, captured);
}

static int objects_create(struct executor *executor, struct error *err)
{
    const struct plan *plan = executor->plan;
    struct issuer builder = {.executor = executor, .context = NONE};

    for (uint32_t i = 0, opened = 0; i < plan->contexts.count; i++) {
        if (is_ours(executor, i) && site_open(executor, i, !opened++, err))
            return -1;
    }
    array_each (stream, &plan->streams) {
        if (is_ours(executor, plan->stream_contexts[*stream]) &&
            (context_enter(&builder, plan->stream_contexts[*stream], err) ||
             CU(err, cuStreamCreateWithPriority, &executor->streams[*stream],
                CU_STREAM_NON_BLOCKING, plan->graph->streams.items[*stream].priority)))
            return -1;
    }
    for (uint32_t i = 0; i < plan->slot_contexts.count; i++) {
        if (is_ours(executor, plan->slot_contexts.items[i]) &&
            (context_enter(&builder, plan->slot_contexts.items[i], err) ||
             CU(err, cuEventCreate, &executor->events[i], CU_EVENT_DISABLE_TIMING)))
            return -1;
    }
    for (uint32_t i = 0; i < plan->templates.count; i++) {
        if (template_build(&builder, i, err))
            return -1;
    }
    return 0;
}

/* FEEDERS holds, for each stream, the last thread that was found to give it work. */
static void issuer_add(struct executor *executor, uint32_t thread, uint32_t *feeders)
{
    const struct plan *plan = executor->plan;
    struct issuer issuer = {
        .pacer = {plan, executor->shm, &executor->interpreter, thread, action_issue,
                  streams_are_idle, memory_restore, .has_gil = false},
        .executor = executor,
    };

    array_each (action, &plan->threads[thread]) {
        const struct command *command = &plan->graph->commands.items[action->command];

        if ((command->kind != COMMAND_LAUNCH && command->kind != COMMAND_GRAPH_BEGIN) ||
            feeders[command->stream] == thread)
            continue;
        feeders[command->stream] = thread;
        array_push(&issuer.streams, command->stream);
    }
    array_push(&executor->issuers, issuer);
}

static void issuers_add(struct executor *executor)
{
    const struct graph *graph = executor->plan->graph;
    uint32_t *feeders = indexes_new(graph->streams.count);

    for (uint32_t i = 0; i < graph->threads.count; i++) {
        if (graph->threads.items[i].process == executor->process &&
            executor->plan->threads[i].count)
            issuer_add(executor, i, feeders);
    }
    free(feeders);
}

/* The driver reads the count of hardware queues once, when it starts. */
static void queues_set(uint32_t queues)
{
    char count[16];

    snprintf(count, sizeof count, "%u", queues);
    memory_check(queues ? setenv(ENV_QUEUES, count, 1) : unsetenv(ENV_QUEUES));
}

int machine_prepare(struct executor **made, const struct plan *plan, struct replay_shm *shm,
                    uint32_t process, const struct verify_state *state, struct error *err)
{
    struct executor *executor = *made = zeroed_new(1, sizeof *executor);

    *executor = (struct executor){
        .plan = plan,
        .shm = shm,
        .process = process,
        .sites = zeroed_new(plan->contexts.count, sizeof *executor->sites),
        .streams = zeroed_new(plan->graph->streams.count, sizeof *executor->streams),
        .events = zeroed_new(plan->slot_contexts.count, sizeof *executor->events),
        .graphs = zeroed_new(plan->templates.count, sizeof *executor->graphs),
        .interpreter = INTERPRETER_NEW,
        .checker.state = state,
    };
    queues_set(plan->graph->processes.items[process].queues);
    if (objects_create(executor, err))
        return -1;
    issuers_add(executor);
    return 0;
}

static void *issuer_run(void *argument)
{
    struct issuer *issuer = argument;

    /* A thread's first call into the driver is slow, so it is made before the clock starts. */
    issuer->context = NONE;
    streams_are_idle(&issuer->pacer);
    pacer_run(&issuer->pacer);
    return NULL;
}

/* The two clocks drift apart by some parts in a million. */
static int64_t site_host_ns(const struct open_context *site, int64_t gpu_ns)
{
    double rate = (double)(site->after.host_ns - site->before.host_ns) /
                  (double)(site->after.gpu_ns - site->before.gpu_ns);

    return site->before.host_ns + (int64_t)((double)(gpu_ns - site->before.gpu_ns) * rate);
}

static int stamps_publish(const struct executor *executor, struct error *err)
{
    const struct plan *plan = executor->plan;

    for (uint32_t i = 0; i < plan->graph->tasks.count; i++) {
        const struct planned_launch *launch = &plan->launches[i];

        if (launch->stamp == NONE || !is_ours(executor, launch->context))
            continue;

        const struct open_context *site = &executor->sites[launch->context];
        struct stamp stamp = site->stamps[launch->stamp];

        if (MIN(stamp.start_ns, stamp.end_ns) < site->before.gpu_ns ||
            MAX(stamp.start_ns, stamp.end_ns) > site->after.gpu_ns)
            return error_set(err, STATUS_MISSING,
                             "a kernel left no time within its round: it did not run, or the GPU's "
                             "clock was set meanwhile");
        executor->shm->run.tasks[i] =
            (struct interval){site_host_ns(site, stamp.start_ns), site_host_ns(site, stamp.end_ns)};
    }
    return 0;
}

static int site_begin(struct open_context *site, size_t stamp_bytes, struct error *err)
{
    if (CU(err, cuMemsetD8Async, site->gpu.stamps, 0, stamp_bytes, NULL))
        return -1;
    return gpu_context_read_clocks(&site->gpu, &site->before, err);
}

static int site_end(struct open_context *site, size_t stamp_bytes, struct error *err)
{
    if (CU(err, cuCtxSynchronize) || gpu_context_read_clocks(&site->gpu, &site->after, err))
        return -1;
    return CU(err, cuMemcpyDtoH, site->stamps, site->gpu.stamps, stamp_bytes);
}

static int sites_visit(struct executor *executor,
                       int (*visit)(struct open_context *, size_t, struct error *),
                       struct error *err)
{
    for (uint32_t i = 0; i < executor->plan->contexts.count; i++) {
        struct open_context *site = &executor->sites[i];
        size_t stamp_bytes = executor->plan->contexts.items[i].stamp_count * sizeof *site->stamps;

        if (is_ours(executor, i) &&
            (CU(err, cuCtxSetCurrent, site->gpu.context) || visit(site, stamp_bytes, err)))
            return -1;
    }
    return 0;
}

int machine_play(struct executor *executor, struct error *err)
{
    if (sites_visit(executor, site_begin, err))
        return -1;
    array_each (issuer, &executor->issuers) {
        int failure = pthread_create(&issuer->thread, NULL, issuer_run, issuer);

        if (failure) {
            error_fill(err, STATUS_MISSING, failure, "cannot start a thread");
            return -1;
        }
    }
    array_each (issuer, &executor->issuers)
        pthread_join(issuer->thread, NULL);
    return 0;
}

int machine_collect(struct executor *executor, struct error *err)
{
    return sites_visit(executor, site_end, err) ? -1 : stamps_publish(executor, err);
}

int machine_rewind(struct executor *executor, struct error *err)
{
    uint32_t context = real_context(executor);

    if (context == NONE)
        return 0;
    if (CU(err, cuCtxSetCurrent, executor->sites[context].gpu.context) ||
        (executor->played && loaded_capture_restore(executor->sites[context].loaded, err)))
        return -1;
    executor->played = true;
    return executor->checker.state ? checker_poison(&executor->checker, err) : 0;
}

int machine_inspect(struct executor *executor, struct error *err)
{
    struct checker *checker = &executor->checker;
    const struct verify_state *state = checker->state;
    uint32_t context = real_context(executor);

    if (context == NONE)
        return 0;
    if (CU(err, cuCtxSetCurrent, executor->sites[context].gpu.context) ||
        checker_hash(checker, err))
        return -1;
    checker_note(checker, state->scheduled, state->scheduled_inputs);
    return state->against_program ? checker_compare(checker, state->scheduled, err) : 0;
}
