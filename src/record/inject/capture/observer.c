#include "record/inject/capture/observer.h"

#include <stdio.h>
#include <string.h>

#include "base/time.h"
#include "record/inject/capture/checkpoints.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/graph_params.h"
#include "record/inject/capture/handlers.h"
#include "record/inject/capture/session.h"
#include "record/inject/cupti/clients.h"
#include "record/inject/files.h"
#include "record/inject/host/protection.h"
#include "record/inject/streams.h"
#include "record/inject/watch.h"

static struct watch {
    launch_params_reader *read;         /* for a launch of one op */
    const struct call_handler *handler; /* for another call */
    bool launches_graph, per_thread;
} watches[CALLBACK_LIMIT];

/* Of this thread's call in progress. */
static _Thread_local bool deferred;
static _Thread_local struct {
    uint32_t first, end; /* its captured ops */
    int64_t capture_ns;  /* when their capture began */
    bool order_outside;
} added;

bool capture_attach(void)
{
    session.request = folder_file_map(CAPTURE_REQUEST_FILE, sizeof *session.request);
    /* None of the functions that a capture calls is newer. */
    if (session.request && !driver_has(cu.cuFuncGetParamInfo)) {
        snprintf(session.request->problem, sizeof session.request->problem,
                 "it needs a driver for CUDA 12.4 or later");
        session.request = NULL;
    }
    if (session.request)
        host_watch_attach();
    return !session.request ||
           (callback_switch(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, true) &&
            callback_switch(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                            true));
}

bool capture_watches(uint32_t callback)
{
    const struct watch *watch = &watches[callback < CALLBACK_LIMIT ? callback : 0];

    return watch->read || watch->handler || watch->launches_graph;
}

bool capture_consider(uint32_t callback, const char *function, bool per_thread)
{
    if (session.request)
        watches[callback] =
            (struct watch){launch_params_reader_of(function), call_handler_of(function),
                           !strcmp(function, "cuGraphLaunch"), per_thread};
    return !capture_watches(callback) || watch_always(callback);
}

/* Adds the launches that are ready; or once the call has RUN, the others. */
static int params_offer(const struct launch_params *params, const CUpti_CallbackData *data,
                        CUstream stream, bool run)
{
    if (!run && !launch_params_is_ready(params)) {
        deferred = true;
        return 0;
    }
    /* The host's buffer may be another's by now. */
    if (params->kind == CAPTURED_OP_COPY)
        uploads_check(&session.builder.uploads, session.builder.manifest.capture, time_wall_ns());
    return capture_builder_add(&session.builder, params, data->correlationId, stream, run,
                               &session.failure);
}

/* Instantiation has loaded a graph's modules. */
static int graph_add(const CUpti_CallbackData *data, CUstream stream)
{
    const struct graph_params *graph_params =
        graph_params_of(((const cuGraphLaunch_params *)data->functionParams)->hGraph);

    if (!graph_params)
        return 0;
    added.order_outside = graph_params->orders_outside;
    array_each (allocation, &graph_params->allocations) {
        struct allocation own = *allocation;

        own.context = data->context;
        if (array_try_push(&session.memory.others, own))
            return error_memory(&session.failure);
    }
    array_each (node, &graph_params->nodes)
        if (capture_builder_add(&session.builder, &node->params, data->correlationId, stream, false,
                                &session.failure))
            return -1;
    return 0;
}

static int launch_add(const struct watch *watch, const CUpti_CallbackData *data, CUstream stream,
                      bool run)
{
    struct launch_params params = {0};

    if (!session.memory.capturing || data->context != session.builder.context ||
        (stream && stream_is_capturing(stream)))
        return 0;

    uint32_t first = session.builder.manifest.capture->captured_ops.count;
    int rc = watch->launches_graph ? graph_add(data, stream)
             : watch->read(&params, data->functionParams)
                 ? error_memory(&session.failure)
                 : params_offer(&params, data, stream, run);

    if (!rc && !run)
        checkpoint_begin(&session.builder, first);
    added.first = first;
    added.end = session.builder.manifest.capture->captured_ops.count;
    added.capture_ns = session.builder.manifest.from_ns;
    launch_params_free(&params);
    return rc;
}

/* Outside the captured steps, only handlers take time: XLA amends each node of its graph in every
 * step. Returns 0 for a call that is not worth timing. */
static int64_t charge_start_ns(const struct watch *watch)
{
    return session.memory.capturing || watch->handler ? time_wall_ns() : 0;
}

void capture_enter(struct local *local, const CUpti_CallbackData *data, uint32_t callback,
                   CUstream stream)
{
    const struct watch *watch = &watches[callback];
    const struct call_handler *handler = watch->handler;

    code_await();
    deferred = false;
    session_lock();
    if (!handler)
        session_launching();
    if (handler && handler->ends_capture)
        session_end(true);
    session_admit();

    int64_t start_ns = charge_start_ns(watch);
    struct callback_data seen = {local, data, watch->per_thread};

    if (handler ? handler->before && handler->before(&seen)
                : launch_add(watch, data, stream, false))
        session_fail();
    session_unlock();
    if (start_ns)
        local_charge(local, time_wall_ns() - start_ns);
}

void capture_leave(struct local *local, const CUpti_CallbackData *data, uint32_t callback,
                   CUstream stream)
{
    const struct watch *watch = &watches[callback];
    const struct call_handler *handler = watch->handler;
    struct callback_data seen = {local, data, watch->per_thread};
    bool succeeded = !*(const CUresult *)data->functionReturnValue;

    if (!session_admitted())
        return;
    session_lock();

    int64_t start_ns = charge_start_ns(watch);

    if (succeeded && handler && handler->after && handler->after(&seen)) {
        error_memory(&session.failure);
        session_fail();
    }
    if (succeeded && deferred && launch_add(watch, data, stream, true))
        session_fail();
    if (succeeded && session.memory.capturing && checkpoint_end(&session.builder, &session.failure))
        session_fail();
    checkpoint_forget();
    session_dismiss();
    session_unlock();
    if (start_ns)
        local_charge(local, time_wall_ns() - start_ns);
}

void capture_waited(int64_t start_ns, bool for_device)
{
    if (!session.request)
        return;
    session_lock();
    uploads_check(&session.builder.uploads, session.builder.manifest.capture, start_ns);
    if (for_device)
        session.builder.uploads.count = 0;
    session_unlock();
}

void capture_returned(struct local *local, struct host_call *call)
{
    int64_t start_ns = time_wall_ns();

    session_lock();
    if (call && added.capture_ns == session.builder.manifest.from_ns) {
        call->first_op = added.first;
        call->ops_end = added.end;
        call->role = added.order_outside ? SPOOL_CALL_UNMODELLED : call->role;
    }
    memset(&added, 0, sizeof added);
    if (call && host_watch_follow(call)) {
        error_memory(&session.failure);
        session_fail();
    }
    session_unlock();
    protection_renew();
    local_charge(local, time_wall_ns() - start_ns);
}
