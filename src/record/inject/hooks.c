#include "record/inject/hooks.h"

#include <string.h>

#include "base/text.h"
#include "record/inject/profiler.h"
#include "record/inject/writer.h"
#include "trace/callname.h"

/* Functions are matched by name, so that one build serves every CUPTI. Each entry also stands for
 * its _ptsz or _ptds variant, which has the same arguments. */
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
#define ON_FIRST(pattern, role) pattern, 0, ARGUMENT_NONE, role, HOOK_CALL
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
    {ON_NOTHING("cuMemset*Async*", CALL_LAUNCH)},
    {ON_DEFAULT("cuMemcpy*", CALL_LAUNCH)},
    {ON_DEFAULT("cuMemset*", CALL_LAUNCH)},
    {ON_BOTH(cuGraphLaunch, hGraph, CALL_GRAPH_LAUNCH)},
    {ON_BOTH(cuGraphUpload, hGraph, SPOOL_CALL_GRAPH_UPLOAD)},
    {"cuGraphExecDestroy", ARGUMENT_NONE, AT(cuGraphExecDestroy, hGraphExec), SPOOL_CALL_FORGET,
     HOOK_CALL},
    {ON_BOTH(cuEventRecord, hEvent, CALL_RECORD)},
    {ON_BOTH(cuEventRecordWithFlags, hEvent, CALL_RECORD)},
    {ON_BOTH(cuStreamWaitEvent, hEvent, CALL_STREAM_WAIT)},
    {ON_EVENT(cuEventSynchronize, CALL_EVENT_SYNC)},
    {ON_EVENT(cuEventQuery, CALL_EVENT_QUERY)},
    {ON_EVENT(cuEventDestroy_v2, SPOOL_CALL_FORGET)},
    {ON_STREAM(cuStreamSynchronize, CALL_STREAM_SYNC)},
    {ON_STREAM(cuStreamQuery, CALL_STREAM_QUERY)},
    {ON_DEFAULT("cuCtxSynchronize*", CALL_DEVICE_SYNC)},
    {ON_DEFAULT("cuMemFree_v2", SPOOL_CALL_FREE)},
    {ON_DEFAULT("cuMemFreeHost", SPOOL_CALL_FREE)},
    {ON_NOTHING("cuMemAlloc_v2", CALL_OTHER)},
    {ON_NOTHING("cuMemAllocHost_v2", CALL_OTHER)},
    {ON_NOTHING("cuMemHostAlloc", CALL_OTHER)},
    {ON_NOTHING("cuMemHostRegister_v2", CALL_OTHER)},
    {ON_FIRST("cuLaunchHostFunc*", SPOOL_CALL_HOST_FUNCTION)},
    {ON_STREAM(cuStreamAddCallback, SPOOL_CALL_HOST_FUNCTION)},
    {ON_FIRST("cuStreamWaitValue*", SPOOL_CALL_UNMODELLED)},
    {ON_FIRST("cuStreamWriteValue*", SPOOL_CALL_UNMODELLED)},
    {ON_FIRST("cuStreamBatchMemOp*", SPOOL_CALL_UNMODELLED)},
    {ON_STREAM(cuLaunchGridAsync, SPOOL_CALL_UNMODELLED)},
    {ON_NOTHING("cu*CtxRecordEvent", SPOOL_CALL_UNMODELLED)},
    {ON_NOTHING("cu*CtxWaitEvent", SPOOL_CALL_UNMODELLED)},
    {ON_NOTHING("cuIpcOpenEventHandle", SPOOL_CALL_UNMODELLED)},
    {ALWAYS("cuStreamBeginCapture*", HOOK_CAPTURE_BEGIN)},
    {ALWAYS("cuStreamBeginRecapture*", HOOK_CAPTURE_BEGIN)},
    {"cuStreamEndCapture*", AT(cuStreamEndCapture, hStream), ARGUMENT_NONE, CALL_OTHER,
     HOOK_CAPTURE_END},
    {ALWAYS("cuGraphInstantiate*", HOOK_INSTANTIATE)},
    {ALWAYS("cuGraphExecUpdate*", HOOK_GRAPH_UPDATE)},
    {ALWAYS("cuProfilerStart", HOOK_PROFILER_START)},
    {ALWAYS("cuProfilerStop", HOOK_PROFILER_STOP)},
};

/* Any other function that takes a stream is watched as this, unless it is known to order nothing.
 * A capture follows the order that memory pools make. */
static const struct watched unknown = {ON_NOTHING("*", SPOOL_CALL_UNMODELLED)};
static const char *const orderless[] = {
    "cuStreamGet*",
    "cuStreamSetAttribute",
    "cuStreamCopyAttributes",
    "cuStreamIsCapturing",
    "cuStreamUpdateCaptureDependencies*",
    "cuMemAllocAsync",
    "cuMemAllocFromPoolAsync",
    "cuMemFreeAsync",
};

static ARRAY(struct driver_hook) hooks;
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

static bool function_blocks(const char *function, uint8_t role)
{
    return (role >= CALL_EVENT_SYNC && role <= CALL_DEVICE_SYNC) || role == SPOOL_CALL_FREE ||
           (text_starts(function, "cuMemcpy") && !strstr(function, "Async"));
}

/* NULL for an id that this CUPTI does not have. */
static const char *callback_name(uint32_t callback)
{
    const char *name = NULL;

    return cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, callback, &name) ? NULL : name;
}

/* Exactly those functions that act on a stream have a twin for the per-thread default stream. */
static bool takes_stream(const char *function, const char *const *names)
{
    size_t length = strlen(function);

    for (uint32_t callback = 1; callback < CALLBACK_LIMIT; callback++)
        if (names[callback] && !strncmp(names[callback], function, length) &&
            text_starts(names[callback] + length, "_pt"))
            return true;
    return false;
}

static const struct watched *watched_find(const char *function, const char *const *names)
{
    for (const struct watched *entry = watched; entry < watched + LENGTH(watched); entry++)
        if (text_matches(entry->name, function))
            return entry;
    for (size_t i = 0; i < LENGTH(orderless); i++)
        if (text_matches(orderless[i], function))
            return NULL;
    return takes_stream(function, names) ? &unknown : NULL;
}

/* NAMES has that of each callback, or NULL. */
static bool hook_add(uint32_t callback, const char *const *names, function_visitor *visit)
{
    const char *spelled = names[callback];
    bool per_thread = text_ends(spelled, "_ptsz") || text_ends(spelled, "_ptds");
    char *plain = strndupa(spelled, strlen(spelled) - (per_thread ? strlen("_ptsz") : 0));
    const struct watched *entry = watched_find(plain, names);

    if (!visit(callback, plain, per_thread))
        return false;
    if (!entry)
        return true;

    struct driver_hook hook = {.callback = callback,
                               .name = strdup(call_name_canonical(spelled).text),
                               .op = op_of(spelled),
                               .read_order = order_reader_of(plain),
                               .stream_at = entry->stream_at,
                               .handle_at = entry->handle_at,
                               .action = entry->action,
                               .role = entry->role,
                               .per_thread = per_thread,
                               .blocks = function_blocks(plain, entry->role)};

    if (!hook.name || array_try_reserve(&hooks, 1)) {
        free((void *)hook.name);
        spool_fail("out of memory");
        return false;
    }
    hook.name_id = spool_name(hook.name);
    hooks.items[hooks.count++] = hook;
    hook_places[callback] = hooks.count;
    return true;
}

bool hooks_attach(function_visitor *visit)
{
    static const char *names[CALLBACK_LIMIT];

    for (uint32_t callback = 1; callback < CALLBACK_LIMIT; callback++)
        names[callback] = callback_name(callback);
    for (uint32_t callback = 1; callback < CALLBACK_LIMIT; callback++)
        if (names[callback] && !hook_add(callback, names, visit))
            return false;
    if (!hooks.count) {
        spool_fail("%s names none of the driver's functions: name another CUPTI in " ENV_CUPTI,
                   spool->cupti_path);
        return false;
    }
    array_each (hook, &hooks)
        if (hook->action >= HOOK_CAPTURE_BEGIN &&
            !callback_switch(CUPTI_CB_DOMAIN_DRIVER_API, hook->callback, true))
            return false;
    return true;
}

const struct driver_hook *hook_of(uint32_t callback)
{
    return callback < CALLBACK_LIMIT && hook_places[callback]
               ? &hooks.items[hook_places[callback] - 1]
               : NULL;
}
