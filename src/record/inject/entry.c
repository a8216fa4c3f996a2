/* How the recorder enters a process, and leaves it. The driver loads this library by
 * CUDA_INJECTION64_PATH. It is preloaded as well, so that it sees _exit() and the program's own
 * calls into CUPTI. */
#include "record/inject/entry.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/driver.h"
#include "record/inject/activity.h"
#include "record/inject/calls.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/observer.h"
#include "record/inject/capture/session.h"
#include "record/inject/cupti/clients.h"
#include "record/inject/graphs.h"
#include "record/inject/hooks.h"
#include "record/inject/host/protection.h"
#include "record/inject/live/merge.h"
#include "record/inject/live/step_timer.h"
#include "record/inject/markers.h"
#include "record/inject/plan/blocks.h"
#include "record/inject/plan/detach.h"
#include "record/inject/plan/rewire.h"
#include "record/inject/profiler.h"
#include "record/inject/sampler.h"
#include "record/inject/stacks.h"
#include "record/inject/steady.h"
#include "record/inject/step_trigger.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

static void context_destroying(CUcontext context)
{
    session_context_destroying(context);
    merge_context_destroying(context);
    step_timer_context_destroying();
    rewire_context_destroying(context);
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    (void)unused;
    if (!spool)
        return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        rewire_observe(id, data, CUPTI_API_ENTER);
        call_observe(id, data);
        rewire_observe(id, data, CUPTI_API_EXIT);
    } else if (domain == CUPTI_CB_DOMAIN_STATE) {
        const char *message = ((const CUpti_StateData *)data)->notification.message;

        spool_fail("CUPTI gave up: %s", message ? message : "it did not say why");
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
        graph_node_created(((const CUpti_ResourceData *)data)->resourceDescriptor);
        blocks_node_created(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
        graph_node_cloned(((const CUpti_ResourceData *)data)->resourceDescriptor);
        blocks_node_cloned(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        steady_code_loaded();
        step_timer_code_loaded();
        rewire_code_loaded(((const CUpti_ResourceData *)data)->resourceDescriptor);
        if (session.request)
            code_loaded(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        detach_context_created();
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
        code_unloading(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else {
        streams_invalidate();
        if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
            context_destroying(((const CUpti_ResourceData *)data)->context);
    }
}

static bool resources_watch(void)
{
    static const CUpti_CallbackId resources[] = {
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};

    for (size_t i = 0; i < LENGTH(resources); i++)
        if (!callback_switch(CUPTI_CB_DOMAIN_RESOURCE, resources[i], true))
            return false;
    if ((control->mode == WINDOW_STEADY || control->times_steps) &&
        !callback_switch(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, true))
        return false;
    /* This fails before CUPTI 12.2, which has no way to tell. */
    client_enable_callback(CLIENT_RECORDER, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR,
                           true);
    return true;
}

/* A child of vfork() shares our memory, and is told by its pid. */
static void process_end(bool in_order)
{
    if (!spool || spool->pid != getpid())
        return;
    session_exit(in_order);
    window_end();
}

static void on_exit_begin(void)
{
    process_end(true);
}

/* CUDA does not work in the child of a process that has started it, and our thread is gone. */
static void on_fork_in_child(void)
{
    window_open = 0;
    session.request = NULL;
    protection_forget();
    spool_forget();
}

int InitializeInjection(void)
{
    static atomic_flag entered = ATOMIC_FLAG_INIT;
    struct error err = {0};

    if (atomic_flag_test_and_set(&entered) || !spool_open())
        return 1;
    stacks_attach();
    if (driver_load(&err)) {
        spool_fail("%s", err.text);
    } else if (pthread_atfork(NULL, NULL, on_fork_in_child)) {
        spool_fail("out of memory");
    } else if (cupti_load() && clients_attach(on_callback) && activity_attach() &&
               resources_watch() && capture_attach() && hooks_attach(capture_consider) &&
               merge_attach() && rewire_attach()) {
        step_trigger_attach();
        markers_attach();
    }
    sampler_attach();
    /* Handlers run in reverse order, so ours runs while CUPTI is still whole. */
    if (atexit(on_exit_begin))
        spool_fail("out of memory");
    return 1;
}

/* Python's forked workers leave this way. */
void _exit(int status)
{
    process_end(false);
    for (;;)
        syscall(SYS_exit_group, status);
}

void _Exit(int status)
{
    _exit(status);
}
