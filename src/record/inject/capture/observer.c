#include "record/inject/capture/observer.h"

#include <stdio.h>
#include <string.h>

#include "base/time.h"
#include "record/inject/capture/blueprints.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/followers.h"
#include "record/inject/capture/session.h"
#include "record/inject/files.h"
#include "record/inject/hooks.h"
#include "record/inject/profiler.h"
#include "record/inject/stacks.h"
#include "record/inject/streams.h"

static struct watch {
    intent_reader *read;             /* for a launch of one op */
    const struct follower *follower; /* for another call */
    bool launches_graph, per_thread;
} watches[CALLBACK_LIMIT];

/* Of this thread's call in progress. */
static _Thread_local bool deferred;

bool capture_attach(void)
{
    session.order = folder_file_map(ORDER_FILE, sizeof *session.order);
    if (session.order &&
        !(cu.cuFuncGetParamInfo && cu.cuKernelGetParamInfo && cu.cuFuncGetName &&
          cu.cuKernelGetName && cu.cuModuleEnumerateFunctions && cu.cuModuleGetFunctionCount)) {
        snprintf(session.order->problem, sizeof session.order->problem,
                 "it needs a driver for CUDA 12.4 or later");
        session.order = NULL;
    }
    return !session.order ||
           (CUPTI_NEED(cuptiEnableCallback, 1, cupti.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                       CUPTI_CBID_RESOURCE_MODULE_LOADED) &&
            CUPTI_NEED(cuptiEnableCallback, 1, cupti.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                       CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING));
}

bool capture_watches(uint32_t callback)
{
    const struct watch *watch = &watches[callback < CALLBACK_LIMIT ? callback : 0];

    return watch->read || watch->follower || watch->launches_graph;
}

bool capture_consider(uint32_t callback, const char *function, bool per_thread)
{
    if (session.order)
        watches[callback] = (struct watch){intent_reader_of(function), follower_of(function),
                                           !strcmp(function, "cuGraphLaunch"), per_thread};
    return !capture_watches(callback) || CUPTI_NEED(cuptiEnableCallback, 1, cupti.subscriber,
                                                    CUPTI_CB_DOMAIN_DRIVER_API, callback);
}

/* Adds the intents that are ready; or once the call has RUN, the others. */
static int intent_offer(const struct intent *intent, const CUpti_CallbackData *data,
                        CUstream stream, bool run)
{
    if (!run && !intent_is_ready(intent)) {
        deferred = true;
        return 0;
    }
    /* The host's buffer may be another's by now. */
    if (intent->kind == DEED_COPY)
        uploads_check(&session.ledger.uploads, session.ledger.manifest.capture, time_wall_ns());
    return ledger_add(&session.ledger, intent, data->correlationId, stream, run, &session.failure);
}

/* Instantiation has loaded a graph's modules. */
static int graph_add(const CUpti_CallbackData *data, CUstream stream)
{
    const struct blueprint *blueprint =
        blueprint_of(((const cuGraphLaunch_params *)data->functionParams)->hGraph);

    if (!blueprint)
        return 0;
    array_each (allocation, &blueprint->allocations) {
        struct allocation own = *allocation;

        own.context = data->context;
        if (array_push(&session.memory.others, own))
            return error_memory(&session.failure);
    }
    array_each (node, &blueprint->nodes)
        if (ledger_add(&session.ledger, &node->intent, data->correlationId, stream, false,
                       &session.failure))
            return -1;
    return 0;
}

static int launch_add(const struct watch *watch, const CUpti_CallbackData *data, CUstream stream,
                      bool run)
{
    struct intent intent = {0};

    if (!session.memory.capturing || data->context != session.ledger.context ||
        (stream && stream_is_capturing(stream)))
        return 0;
    if (watch->launches_graph)
        return graph_add(data, stream);

    int rc = watch->read(&intent, data->functionParams) ? error_memory(&session.failure)
                                                        : intent_offer(&intent, data, stream, run);

    intent_free(&intent);
    return rc;
}

void capture_enter(struct local *local, const CUpti_CallbackData *data, uint32_t callback,
                   CUstream stream)
{
    const struct watch *watch = &watches[callback];
    const struct follower *follower = watch->follower;

    code_await();
    deferred = false;
    session_lock();
    if (!follower)
        session_launching();
    if (follower && follower->ends_capture)
        session_end(true);
    session_admit();

    int64_t start_ns = session.memory.capturing ? time_wall_ns() : 0;
    struct sighting sighting = {local, data, watch->per_thread};

    if (follower ? follower->before && follower->before(&sighting)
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
    const struct follower *follower = watch->follower;
    struct sighting sighting = {local, data, watch->per_thread};
    bool succeeded = !*(const CUresult *)data->functionReturnValue;

    if (!session_admitted())
        return;
    session_lock();
    if (succeeded && follower && follower->after && follower->after(&sighting)) {
        error_memory(&session.failure);
        session_fail();
    }
    if (succeeded && deferred && launch_add(watch, data, stream, true))
        session_fail();
    session_dismiss();

    bool captured = succeeded && !follower && session.memory.capturing && session.order->stacks;

    session_unlock();
    /* Only now, as a thread that holds Python's lock may be waiting for this call to be over. */
    if (captured)
        local_charge(local, stack_note(data->correlationId));
}

void capture_waited(int64_t start_ns, bool for_device)
{
    if (!session.order)
        return;
    session_lock();
    uploads_check(&session.ledger.uploads, session.ledger.manifest.capture, start_ns);
    if (for_device)
        session.ledger.uploads.count = 0;
    session_unlock();
}
