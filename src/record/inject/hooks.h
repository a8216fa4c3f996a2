/* The driver functions that the recorder watches, and where their arguments are. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "record/inject/cupti/clients.h"
#include "record/inject/order.h"
#include "trace/trace.h"

enum hook_action {
    /* While a window is open, or the step trigger needs them. */
    HOOK_CALL,
    HOOK_KERNEL,    /* its arguments start as cuLaunchKernel's do */
    HOOK_KERNEL_EX, /* cuLaunchKernelEx */
    /* Always. */
    HOOK_CAPTURE_BEGIN,
    HOOK_CAPTURE_END,
    HOOK_INSTANTIATE,
    HOOK_GRAPH_UPDATE,
    HOOK_PROFILER_START,
    HOOK_PROFILER_STOP,
};

/* In place of an argument's offset. */
enum {
    ARGUMENT_NONE = -1,
    ARGUMENT_DEFAULT_STREAM = -2
};

struct driver_hook {
    uint32_t callback; /* CUPTI's id */
    const char *name;  /* canonical */
    const char *op;    /* the start of the name of its op, if it launches other than a kernel */
    order_reader *read_order; /* or NULL */
    uint32_t name_id;         /* in the spool */
    int16_t stream_at, handle_at;
    uint8_t action; /* enum hook_action */
    uint8_t role;   /* as in struct spool_call */
    bool per_thread;
    bool blocks; /* the host usually waits for the GPU in it */
};

/* Sees a driver FUNCTION, which is named without its _ptsz or _ptds. Returns false to give up. */
typedef bool function_visitor(uint32_t callback, const char *function, bool per_thread);

/* Finds the functions that this CUPTI knows, shows each to VISIT, and starts to watch those that
 * are always watched. */
bool hooks_attach(function_visitor *visit);

/* NULL for a function that is not watched. */
const struct driver_hook *hook_of(uint32_t callback);

/* Whether it is a synchronisation with an event, a stream or a device. */
static inline bool hook_waits(const struct driver_hook *hook)
{
    return hook->role >= CALL_EVENT_SYNC && hook->role <= CALL_DEVICE_SYNC;
}
