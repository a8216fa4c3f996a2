#include "record/inject/hooks.h"

#include <string.h>

#include "base/text.h"
#include "record/inject/capture/observer.h"
#include "record/inject/profiler.h"
#include "record/inject/writer.h"
#include "trace/callname.h"

/* Functions are matched by name, so that one build serves every CUPTI. Each entry also stands for
 * its _ptsz or _ptds twin, which has the same arguments. */
struct watched {
    const char *name;
    int16_t stream_at, handle_at;
    uint8_t role, action;
};

#define AT(function, argument) offsetof(function##_params, argument)
#define ON_STREAM(function, role) #function, AT(function, hStream), ARGUMENT_NONE, role, HOOK_CALL
#define ON_BOTH(call, handle, role) #call, AT(call, hStream), AT(call, handle), role, HOOK_CALL
#define ON_EVENT(function, role) #function, ARGUMENT_NONE, AT(function, hEvent), role, HOOK_CALL
#define ON_DEFAULT(pattern, role) pattern, ARGUMENT_DEFAULT_STREAM, ARGUMENT_NONE, role, HOOK_CALL
#define ON_NOTHING(pattern, role) pattern, ARGUMENT_NONE, ARGUMENT_NONE, role, HOOK_CALL
#define KERNEL(function) #function, AT(function, hStream), ARGUMENT_NONE, CALL_LAUNCH, HOOK_KERNEL
#define ALWAYS(pattern, action) pattern, ARGUMENT_NONE, ARGUMENT_NONE, CALL_OTHER, action

/* The first pattern that matches holds. A launch's stream is taken from its op where it is not
 * given here. */
static const struct watched watched[] = {
    {KERNEL(cuLaunchKernel)},
    {KERNEL(cuLaunchCooperativeKernel)},
    {"cuLaunchKernelEx", ARGUMENT_NONE, ARGUMENT_NONE, CALL_LAUNCH, HOOK_KERNEL_EX},
    {ON_STREAM(cuMemcpyAsync, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyHtoDAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyDtoHAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyDtoDAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyHtoAAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyAtoHAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpy2DAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpy3DAsync_v2, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpyPeerAsync, CALL_LAUNCH)},
    {ON_STREAM(cuMemcpy3DPeerAsync, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD8Async, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD16Async, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD32Async, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD2D8Async, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD2D16Async, CALL_LAUNCH)},
    {ON_STREAM(cuMemsetD2D32Async, CALL_LAUNCH)},
    {ON_NOTHING("cuMemcpy*Async*", CALL_LAUNCH)},
    {ON_NOTHING("cuLaunchCooperativeKernelMultiDevice", CALL_LAUNCH)},
    {ON_DEFAULT("cuMemcpy*", CALL_LAUNCH)},
    {ON_DEFAULT("cuMemset*", CALL_LAUNCH)},
    {ON_BOTH(cuGraphLaunch, hGraph, CALL_GRAPH_LAUNCH)},
    {ON_BOTH(cuEventRecord, hEvent, CALL_RECORD)},
    {ON_BOTH(cuEventRecordWithFlags, hEvent, CALL_RECORD)},
    {ON_BOTH(cuStreamWaitEvent, hEvent, CALL_STREAM_WAIT)},
    {ON_EVENT(cuEventSynchronize, CALL_EVENT_SYNC)},
    {ON_EVENT(cuEventQuery, CALL_EVENT_QUERY)},
    {ON_EVENT(cuEventDestroy_v2, SPOOL_ROLE_FORGET)},
    {ON_STREAM(cuStreamSynchronize, CALL_STREAM_SYNC)},
    {ON_STREAM(cuStreamQuery, CALL_STREAM_QUERY)},
    {ON_DEFAULT("cuCtxSynchronize*", CALL_DEVICE_SYNC)},
    {ON_DEFAULT("cuMemFree_v2", SPOOL_ROLE_FREE)},
    {ON_DEFAULT("cuMemFreeHost", SPOOL_ROLE_FREE)},
    {ON_NOTHING("cuMemAlloc_v2", CALL_OTHER)},
    {ON_NOTHING("cuMemAllocHost_v2", CALL_OTHER)},
    {ON_NOTHING("cuMemHostAlloc", CALL_OTHER)},
    {ON_NOTHING("cuMemHostRegister_v2", CALL_OTHER)},
    {ON_STREAM(cuLaunchHostFunc, SPOOL_ROLE_UNMODELLED)},
    {ON_STREAM(cuStreamAddCallback, SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cuStreamWaitValue*", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cuStreamWriteValue*", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cuStreamBatchMemOp*", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cu*ExternalSemaphoresAsync", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cu*CtxRecordEvent", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cu*CtxWaitEvent", SPOOL_ROLE_UNMODELLED)},
    {ON_NOTHING("cuIpcOpenEventHandle", SPOOL_ROLE_UNMODELLED)},
    {ALWAYS("cuStreamBeginCapture*", HOOK_CAPTURE_BEGIN)},
    {"cuStreamEndCapture", AT(cuStreamEndCapture, hStream), ARGUMENT_NONE, CALL_OTHER,
     HOOK_CAPTURE_END},
    {ALWAYS("cuGraphInstantiate*", HOOK_INSTANTIATE)},
    {ALWAYS("cuProfilerStart", HOOK_PROFILER_START)},
    {ALWAYS("cuProfilerStop", HOOK_PROFILER_STOP)},
};

static ARRAY(struct hook) hooks;
static uint16_t hook_places[CALLBACK_LIMIT]; /* 1 + the index in `hooks`, or 0 */

static const char *op_of(const char *function)
{
    static const char *const ops[][2] = {
        {"cuMemcpyHto*", "Memcpy HtoD"}, {"cuMemcpy?toH*", "Memcpy DtoH"},
        {"cuMemcpy?to*", "Memcpy DtoD"}, {"cuMemcpy*", "Memcpy"},
        {"cuMemset*", "Memset"},         {"cuGraphLaunch*", "Graph"},
    };

    for (size_t i = 0; i < LENGTH(ops); i++)
        if (text_matches(ops[i][0], function))
            return ops[i][1];
    return NULL;
}

static bool hook_add(uint32_t callback, const char *spelled)
{
    bool per_thread = text_ends(spelled, "_ptsz") || text_ends(spelled, "_ptds");
    char *plain = strndupa(spelled, strlen(spelled) - (per_thread ? strlen("_ptsz") : 0));

    if (!capture_consider(callback, plain, per_thread))
        return false;
    for (const struct watched *entry = watched; entry < watched + LENGTH(watched); entry++) {
        if (!text_matches(entry->name, plain))
            continue;

        struct hook hook = {.callback = callback,
                            .name = strdup(call_name_canonical(spelled).text),
                            .op = op_of(spelled),
                            .stream_at = entry->stream_at,
                            .handle_at = entry->handle_at,
                            .action = entry->action,
                            .role = entry->role,
                            .per_thread = per_thread};

        if (!hook.name || array_reserve(&hooks, 1)) {
            free((void *)hook.name);
            spool_fail("out of memory");
            return false;
        }
        hook.name_id = spool_name(hook.name);
        hooks.items[hooks.count++] = hook;
        hook_places[callback] = hooks.count;
        break;
    }
    return true;
}

bool hooks_attach(void)
{
    for (uint32_t callback = 1; callback < CALLBACK_LIMIT; callback++) {
        const char *name = NULL;

        if (!cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, callback, &name) && name &&
            !hook_add(callback, name))
            return false;
    }
    array_each (hook, &hooks)
        if (hook->action >= HOOK_CAPTURE_BEGIN &&
            !CUPTI_NEED(cuptiEnableCallback, 1, cupti.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                        hook->callback))
            return false;
    return true;
}

const struct hook *hook_of(uint32_t callback)
{
    return callback < CALLBACK_LIMIT && hook_places[callback]
               ? &hooks.items[hook_places[callback] - 1]
               : NULL;
}
