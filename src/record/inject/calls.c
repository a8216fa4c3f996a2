#include "record/inject/calls.h"

#include <string.h>

#include "base/time.h"
#include "record/inject/capture/observer.h"
#include "record/inject/capture/session.h"
#include "record/inject/delays.h"
#include "record/inject/graphs.h"
#include "record/inject/hooks.h"
#include "record/inject/matcher.h"
#include "record/inject/stepper.h"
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

static const CUlaunchConfig *config_of(const struct hook *hook, const CUpti_CallbackData *data)
{
    const cuLaunchKernelEx_params *launch = data->functionParams;

    return hook->action == HOOK_KERNEL_EX ? launch->config : NULL;
}

/* NULL if the call has none. */
static CUstream stream_of(const struct hook *hook, const CUpti_CallbackData *data)
{
    const CUlaunchConfig *config = config_of(hook, data);
    CUstream handle = config ? config->hStream : argument_at(data, hook->stream_at);

    if (handle || (!config && hook->stream_at == ARGUMENT_NONE))
        return handle;
    return hook->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* What tells one kernel launch of a step from the others, and is the same in the next step. */
static uint64_t signature_of(const struct hook *hook, const CUpti_CallbackData *data)
{
    if (hook->action == HOOK_KERNEL_EX)
        return (uintptr_t)((const cuLaunchKernelEx_params *)data->functionParams)->f;
    return (uintptr_t)((const cuLaunchKernel_params *)data->functionParams)->f;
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
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
            call->handle = (uintptr_t)attribute->value.programmaticEvent.event;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            call->handle = (uintptr_t)attribute->value.launchCompletionEvent.event;
    }
}

/* Makes a successful query start where the run of failed ones before it did. */
static void poll_note(struct local *local, struct spool_call *call, uint64_t subject, bool ready)
{
    if (local->polled != subject || call->start_ns - local->polled_ns > POLL_GAP_NS)
        local->polling_since_ns = call->start_ns;
    local->polled = subject;
    local->polled_ns = call->end_ns;
    if (ready && local->polling_since_ns != call->start_ns) {
        call->start_ns = local->polling_since_ns;
        local->skipped = 0; /* the wait would have lasted as long without them */
    }
}

static void call_write(struct local *local, const struct hook *hook, const CUpti_CallbackData *data,
                       CUresult result)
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
        return;
    }
    if (stream)
        call.place = stream_place(local, data, stream);
    attributes_read(&call, config_of(hook, data));
    call.own_ns = local->own_ns;
    call.skipped = local->skipped;
    local->own_ns = local->skipped = 0;
    local->polled_ns = 0;
    local_put(local, &call, sizeof call, NULL);
    if (call.role >= CALL_EVENT_SYNC && call.role <= CALL_STREAM_QUERY)
        capture_waited(call.start_ns, call.role == CALL_DEVICE_SYNC);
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
                              .role = SPOOL_ROLE_DELAY};

    local_put(local, &call, sizeof call, NULL);
}

/* An empty kernel before one that may overlap its predecessor leaves it nothing to overlap. */
static void call_hold(struct local *local, const struct hook *hook, const CUpti_CallbackData *data,
                      bool recording)
{
    CUstream stream = stream_of(hook, data);
    struct occasion occasion = {.call = hook->name, .op = hook->op, .stream = -1, .device = -1};
    struct spool_call attributes = {0};

    if (hook->action != HOOK_CALL) {
        occasion.op = data->symbolName ? data->symbolName : "";
        occasion.function = signature_of(hook, data);
    }
    if (stream)
        stream_identify(data, stream, &occasion.stream, &occasion.device);
    attributes_read(&attributes, config_of(hook, data));

    struct holdup holdup = rules_apply(local, &occasion);
    bool separate = rules_get()->no_pdl && attributes.shape_flags & SHAPE_PROGRAMMATIC;

    if (holdup.host_ns)
        delay_host(holdup.host_ns);

    int64_t start_ns = time_wall_ns();

    if (stream && (holdup.gpu_ns || separate) && delay_stream(stream, holdup.gpu_ns) && recording &&
        !stream_is_capturing(stream))
        delay_write(local, data, stream, start_ns);
}

static void call_enter(struct local *local, const struct hook *hook, const CUpti_CallbackData *data)
{
    watch_enter(hook);
    if (stepper_watches_calls()) {
        if (hook->action != HOOK_CALL)
            stepper_kernel(local, signature_of(hook, data), data->symbolName);
        else if (hook->role == CALL_GRAPH_LAUNCH)
            stepper_kernel(local, (uintptr_t)argument_at(data, hook->handle_at), NULL);
        stepper_call(local, hook->name);
    }

    uint32_t window = window_current();

    local->entered_ns = 0;
    if (window)
        local_enter(local, window);
    if (rules_get() && hook->role != SPOOL_ROLE_FORGET)
        call_hold(local, hook, data, window);
    if (capture_watches(hook->callback))
        capture_enter(local, data, hook->callback, stream_of(hook, data));
    if (window) {
        local->correlation = data->correlationId;
        local->entered_ns = time_wall_ns();
    }
}

static void profiler_follow(bool started)
{
    if (!started)
        session_step_ends(true);
    window_allow(started);
}

static void state_follow(const struct hook *hook, const CUpti_CallbackData *data, CUresult result)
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
    else if (control->mode == WINDOW_PROFILER)
        profiler_follow(hook->action == HOOK_PROFILER_START);
}

static void call_leave(struct local *local, const struct hook *hook, const CUpti_CallbackData *data)
{
    CUresult result = *(const CUresult *)data->functionReturnValue;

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

void call_observe(uint32_t callback, const CUpti_CallbackData *data)
{
    const struct hook *hook = hook_of(callback);
    struct local *local = local_get();

    if (!local || local->busy)
        return;
    local->busy = true;
    if (data->callbackSite == CUPTI_API_ENTER) {
        if (hook && rules_get())
            delay_prepare();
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
    }
    local->busy = false;
}
