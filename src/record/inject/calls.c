#include "record/inject/calls.h"

#include <string.h>

#include "base/text.h"
#include "base/time.h"
#include "record/inject/capture/observer.h"
#include "record/inject/capture/session.h"
#include "record/inject/delays.h"
#include "record/inject/graph_delays.h"
#include "record/inject/graphs.h"
#include "record/inject/hooks.h"
#include "record/inject/live/cost.h"
#include "record/inject/live/merge.h"
#include "record/inject/live/pdl.h"
#include "record/inject/live/priority.h"
#include "record/inject/live/step_timer.h"
#include "record/inject/matcher.h"
#include "record/inject/nccl.h"
#include "record/inject/stacks.h"
#include "record/inject/step_trigger.h"
#include "record/inject/streams.h"
#include "record/inject/watch.h"
#include "record/inject/window.h"
#include "trace/trace.h"

/* Queries this close together are one wait. Further apart, the host may be doing work between. */
#define POLL_GAP_NS (200 * NS_PER_US)

static void *argument_at(const CUpti_CallbackData *data, int16_t offset)
{
    void *argument = NULL;

    if (offset >= 0)
        memcpy(&argument, (const char *)data->functionParams + offset, sizeof argument);
    return argument;
}

static const CUlaunchConfig *config_of(const struct driver_hook *hook,
                                       const CUpti_CallbackData *data)
{
    const cuLaunchKernelEx_params *launch = data->functionParams;

    return hook->action == HOOK_KERNEL_EX ? launch->config : NULL;
}

/* NULL if the call has none. */
static CUstream stream_of(const struct driver_hook *hook, const CUpti_CallbackData *data)
{
    const CUlaunchConfig *config = config_of(hook, data);
    CUstream handle = config ? config->hStream : argument_at(data, hook->stream_at);

    if (handle || (!config && hook->stream_at == ARGUMENT_NONE))
        return handle;
    return hook->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* What tells one kernel launch of a step from the others, and is the same in the next step. */
static uint64_t signature_of(const struct driver_hook *hook, const CUpti_CallbackData *data)
{
    if (hook->action == HOOK_KERNEL_EX)
        return (uintptr_t)((const cuLaunchKernelEx_params *)data->functionParams)->f;
    return (uintptr_t)((const cuLaunchKernel_params *)data->functionParams)->f;
}

static uint32_t blocks_of(const struct driver_hook *hook, const CUpti_CallbackData *data)
{
    const CUlaunchConfig *config = config_of(hook, data);
    const cuLaunchKernel_params *plain = data->functionParams;

    if (hook->action == HOOK_KERNEL)
        return plain->gridDimX * plain->gridDimY * plain->gridDimZ;
    return config ? config->gridDimX * config->gridDimY * config->gridDimZ : 0;
}

/* Returns false for a call that neither runs work nor waits for any. */
static bool launch_describe(struct launch *launch, const struct driver_hook *hook,
                            const CUpti_CallbackData *data)
{
    CUstream stream = stream_of(hook, data);

    if (hook->action != HOOK_CALL)
        *launch = (struct launch){.kind = LAUNCH_KERNEL,
                                  .name = signature_of(hook, data),
                                  .blocks = blocks_of(hook, data),
                                  .symbol = data->symbolName};
    else if (hook->role == CALL_GRAPH_LAUNCH)
        *launch = (struct launch){.kind = LAUNCH_GRAPH,
                                  .name = (uintptr_t)argument_at(data, hook->handle_at)};
    else if (hook->role == CALL_LAUNCH)
        *launch = (struct launch){.kind = !hook->op                     ? LAUNCH_COPY
                                          : text_ends(hook->op, "HtoD") ? LAUNCH_UPLOAD
                                          : text_ends(hook->op, "DtoH") ? LAUNCH_DOWNLOAD
                                                                        : LAUNCH_COPY};
    else if (hook_waits(hook))
        *launch = (struct launch){.kind = LAUNCH_HOST_WAIT};
    else
        return false;
    return !stream || !stream_is_capturing(stream);
}

static void attributes_read(struct spool_call *call, const CUlaunchConfig *config)
{
    for (unsigned i = 0; config && config->attrs && i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];

        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
            call->priority = (int16_t)attribute->value.priority;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            attribute->value.programmaticStreamSerializationAllowed)
            call->shape_flags |= SHAPE_PROGRAMMATIC;
    }
}

/* Makes a successful query start where the run of failed ones before it did. */
static void poll_note(struct local *local, struct spool_call *call, uint64_t target, bool ready)
{
    if (local->polled != target || call->start_ns - local->polled_ns > POLL_GAP_NS)
        local->polling_since_ns = call->start_ns;
    local->polled = target;
    local->polled_ns = call->end_ns;
    if (ready && local->polling_since_ns != call->start_ns) {
        call->start_ns = local->polling_since_ns;
        local->skipped = 0; /* the wait would have lasted as long without them */
    }
}

static void stack_note(struct local *local, const struct driver_hook *hook)
{
    bool asked = control->stacks == STACKS_NATIVE && (!session.request || session.memory.capturing);

    local->stack = stack_current(asked          ? NATIVE_ALWAYS
                                 : hook->blocks ? NATIVE_WITHOUT_PYTHON
                                                : NATIVE_NEVER);
}

static void call_write(struct local *local, const struct driver_hook *hook,
                       const CUpti_CallbackData *data, CUresult result)
{
    struct spool_call call = {
        .record.type = SPOOL_CALL,
        .end_ns = time_wall_ns(),
        .start_ns = local->entered_ns,
        .name = hook->name_id,
        .handle = (uintptr_t)argument_at(data, hook->handle_at),
        .correlation = data->correlationId,
        .role = hook->role,
    };
    CUstream stream = stream_of(hook, data);

    if (hook->role == CALL_EVENT_QUERY || hook->role == CALL_STREAM_QUERY)
        poll_note(local, &call, call.handle | (uintptr_t)stream, !result);
    if (result || (stream && stream_is_capturing(stream))) {
        local->skipped++;
        python_thread_mark_gap(call.end_ns, true);
        return;
    }
    if (stream)
        call.place = stream_place(local, data, stream);
    if (!hook->blocks && hook->role != SPOOL_CALL_FORGET)
        stack_note(local, hook);
    attributes_read(&call, config_of(hook, data));
    if (hook->action != HOOK_CALL && local->nccl_calls.count)
        nccl_launch_write(local, stream, call.correlation);
    if (hook->read_order)
        hook->read_order(local, &call, data);
    call.own_ns = local->own_ns;
    call.skipped = local->skipped;
    local->own_ns = local->skipped = 0;
    local->polled_ns = 0;
    local_put(local, &(struct spool_call_at){call, local->stack, python_thread_gil_use()},
              local->stack ? sizeof(struct spool_call_at) : sizeof call, NULL);
    if (call.role >= CALL_EVENT_SYNC && call.role <= CALL_STREAM_QUERY)
        capture_waited(call.start_ns, call.role == CALL_DEVICE_SYNC);
    python_thread_mark_gap(call.end_ns, hook->role == SPOOL_CALL_FORGET);
    local_charge(local, time_wall_ns() - call.end_ns);
}

static void delay_write(struct local *local, const CUpti_CallbackData *data, CUstream stream,
                        int64_t start_ns)
{
    struct spool_call call = {.record.type = SPOOL_CALL,
                              .start_ns = start_ns,
                              .end_ns = time_wall_ns(),
                              .name = spool_name(SPOOL_DELAY_CALL),
                              .place = stream_place(local, data, stream),
                              .role = SPOOL_CALL_DELAY};

    local_put(local, &call, sizeof call, NULL);
}

/* Returns whether the launch needs an empty kernel before it, which leaves it nothing to overlap.
 */
static bool overlap_prevent(const CUlaunchConfig *config)
{
    struct spool_call attributes = {0};

    attributes_read(&attributes, config);
    if (!(attributes.shape_flags & SHAPE_PROGRAMMATIC))
        return false;
    rules_get()->programmatic_launches++;
    if (pdl_clear(config))
        return false;
    live_cost.spent_ns += ADDED_OP_NS;
    return true;
}

static void call_hold(struct local *local, const struct driver_hook *hook,
                      const CUpti_CallbackData *data, bool recording)
{
    CUstream stream = stream_of(hook, data);
    struct pending_call pending = {.call = hook->name, .op = hook->op, .stream = -1, .device = -1};
    int64_t entered_ns = time_wall_ns();

    if (hook->action != HOOK_CALL) {
        pending.op = data->symbolName ? data->symbolName : "";
        pending.function = signature_of(hook, data);
    }
    if (stream)
        stream_identify(data, stream, &pending.stream, &pending.device);
    /* A captured launch will not run on this stream, and no trace counts it among the stream's. */
    if (stream && stream_is_capturing(stream))
        pending.stream = -1;

    struct holdup holdup = rules_apply(local, &pending);
    bool separate = rules_get()->no_pdl && overlap_prevent(config_of(hook, data));

    if (holdup.host_ns)
        delay_host(holdup.host_ns);
    if (holdup.priority && stream)
        priority_give(data, stream, pending.stream, holdup.priority);
    merge_order(hook, data, stream, &pending);

    int64_t start_ns = time_wall_ns();

    if (stream && (holdup.gpu_ns || separate) && delay_stream(stream, holdup.gpu_ns) && recording &&
        !stream_is_capturing(stream))
        delay_write(local, data, stream, start_ns);
    live_cost.spent_ns +=
        CLAMP(time_wall_ns() - entered_ns - holdup.host_ns, 0, ADDED_CALLS_MOST_NS);
    live_cost.calls++;
}

/* A stack is read while the GPU has work: before a call that waits for it, and after any other. */
static void call_begin(struct local *local, const struct driver_hook *hook,
                       const CUpti_CallbackData *data)
{
    local->stack = 0;
    python_thread_mark_gap(0, false);
    local->correlation = data->correlationId;
    local->entered_ns = time_wall_ns();
    if (!hook->blocks)
        return;

    int64_t start_ns = local->entered_ns;

    stack_note(local, hook);
    local->entered_ns = time_wall_ns();
    local_charge(local, local->entered_ns - start_ns);
}

static void call_enter(struct local *local, const struct driver_hook *hook,
                       const CUpti_CallbackData *data)
{
    watch_enter(hook);
    if (step_trigger_watches_calls()) {
        struct launch launch;

        step_trigger_call(hook->name, launch_describe(&launch, hook, data) ? &launch : NULL);
    }

    uint32_t window = window_current();

    local->entered_ns = 0;
    if (window)
        local_enter(local, window);
    if (control->times_steps && (hook->action != HOOK_CALL || hook->role == CALL_GRAPH_LAUNCH))
        step_timer_launch(local, data, stream_of(hook, data));
    if (control->times_steps && hook->role == CALL_GRAPH_LAUNCH)
        live_cost.nodes += graph_node_count(argument_at(data, hook->handle_at));
    if (rules_get() && hook->role != SPOOL_CALL_FORGET)
        call_hold(local, hook, data, window);
    if (capture_watches(hook->callback))
        capture_enter(local, data, hook->callback, stream_of(hook, data));
    if (window)
        call_begin(local, hook, data);
}

static void profiler_follow(bool started)
{
    if (!started)
        session_step_ends(true);
    window_allow(started);
}

static void state_follow(const struct driver_hook *hook, const CUpti_CallbackData *data,
                         CUresult result)
{
    /* Every way to instantiate starts with the same two arguments. */
    const cuGraphInstantiateWithFlags_params *instantiate = data->functionParams;

    if (hook->action == HOOK_CAPTURE_END && (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                             (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED &&
                                              !stream_is_capturing(stream_of(hook, data)))))
        result = CUDA_SUCCESS;
    if (result)
        return;
    if (hook->action == HOOK_CAPTURE_BEGIN || hook->action == HOOK_CAPTURE_END)
        captures_add(hook->action == HOOK_CAPTURE_BEGIN ? 1 : -1);
    else if (hook->action == HOOK_INSTANTIATE)
        graph_describe(*instantiate->phGraphExec, instantiate->hGraph);
    else if (hook->action != HOOK_GRAPH_UPDATE && control->mode == WINDOW_PROFILER)
        profiler_follow(hook->action == HOOK_PROFILER_START);
}

static bool takes_graph(const struct driver_hook *hook)
{
    return hook->action == HOOK_INSTANTIATE || hook->action == HOOK_GRAPH_UPDATE;
}

static CUgraph graph_of(const struct driver_hook *hook, const CUpti_CallbackData *data)
{
    if (hook->action == HOOK_GRAPH_UPDATE)
        return ((const cuGraphExecUpdate_v2_params *)data->functionParams)->hGraph;
    return ((const cuGraphInstantiateWithFlags_params *)data->functionParams)->hGraph;
}

/* A program that fails because of our nodes must not be taken for one that lost a race. An update
 * is different: programs expect that to fail when the topology changes. */
static void graph_restore(const struct driver_hook *hook, CUresult result)
{
    if (graph_delays_remove() && result && hook->action == HOOK_INSTANTIATE)
        spool_fail("a CUDA graph with injected delays or edges could not be instantiated: error %d",
                   result);
}

static void call_leave(struct local *local, const struct driver_hook *hook,
                       const CUpti_CallbackData *data)
{
    CUresult result = *(const CUresult *)data->functionReturnValue;

    if (hook->blocks)
        step_timer_collect();
    if (hook->action >= HOOK_CAPTURE_BEGIN)
        state_follow(hook, data, result);
    else if (local->entered_ns && local->correlation == data->correlationId &&
             local->window == window_current())
        call_write(local, hook, data, result);
    local->entered_ns = 0;
    if (rules_get() && rules_get()->serial &&
        (hook->role == CALL_LAUNCH || hook->role == CALL_GRAPH_LAUNCH))
        device_drain();
    watch_leave();
}

static void host_follow(struct local *local, const struct driver_hook *hook,
                        const CUpti_CallbackData *data)
{
    if (!hook || hook->action >= HOOK_CAPTURE_BEGIN ||
        *(const CUresult *)data->functionReturnValue) {
        capture_returned(local, NULL);
        return;
    }

    struct host_call call = {.role = hook->role,
                             .synchronous = hook->stream_at == ARGUMENT_DEFAULT_STREAM,
                             .stream = stream_of(hook, data),
                             .event = argument_at(data, hook->handle_at)};
    const CUlaunchConfig *config = config_of(hook, data);

    /* A wait for the launch's own event would not be followed. */
    for (unsigned i = 0; config && config->attrs && i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
            config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            call.role = SPOOL_CALL_UNMODELLED;
    capture_returned(local, call.stream && stream_is_capturing(call.stream) ? NULL : &call);
}

void call_observe(uint32_t callback, const CUpti_CallbackData *data)
{
    const struct driver_hook *hook = hook_of(callback);
    struct local *local = local_get();

    if (local && local->busy)
        local->own_correlation = data->correlationId;
    if (!local || local->busy)
        return;
    local->busy = true;
    if (data->callbackSite == CUPTI_API_ENTER) {
        pdl_forget();
        merge_observe(callback, hook, data);
        if (hook && rules_get())
            delay_prepare(data->context);
        if (hook && rules_get() && takes_graph(hook))
            graph_delays_insert(graph_of(hook, data), rules_get());
        if (hook && hook->action < HOOK_CAPTURE_BEGIN)
            call_enter(local, hook, data);
        else if (capture_watches(callback))
            capture_enter(local, data, callback, NULL);
        local->skipped += !hook; /* a call that only a capture follows costs as much as any other */
    } else {
        if (hook)
            call_leave(local, hook, data);
        if (capture_watches(callback))
            capture_leave(local, data, callback, hook ? stream_of(hook, data) : NULL);
        if (host_watch_is_on())
            host_follow(local, hook, data);
        if (hook && takes_graph(hook))
            graph_restore(hook, *(const CUresult *)data->functionReturnValue);
        merge_observe(callback, hook, data);
        pdl_restore();
    }
    local->busy = false;
}
