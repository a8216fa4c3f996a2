/* How the recorder enters a process, and leaves it. The driver loads this library by
 * CUDA_INJECTION64_PATH. It is preloaded as well, only so that it sees _exit(). */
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
#include "record/inject/graphs.h"
#include "record/inject/hooks.h"
#include "record/inject/profiler.h"
#include "record/inject/stepper.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

int InitializeInjection(void);

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    (void)unused;
    if (!spool)
        return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        call_observe(id, data);
    } else if (domain == CUPTI_CB_DOMAIN_STATE) {
        const char *message = ((const CUpti_StateData *)data)->notification.message;

        spool_fail("CUPTI gave up: %s", message ? message : "it did not say why");
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
        graph_node_cloned(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        code_loaded(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
        code_unloading(((const CUpti_ResourceData *)data)->resourceDescriptor);
    } else {
        streams_invalidate();
        if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
            session_context_destroying(((const CUpti_ResourceData *)data)->context);
    }
}

static bool resources_watch(void)
{
    static const CUpti_CallbackId resources[] = {CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                                                 CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
                                                 CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};

    for (size_t i = 0; i < LENGTH(resources); i++)
        if (!CUPTI_NEED(cuptiEnableCallback, 1, cupti.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                        resources[i]))
            return false;
    /* This fails before CUPTI 12.2, which has no way to tell. */
    cupti.cuptiEnableCallback(1, cupti.subscriber, CUPTI_CB_DOMAIN_STATE,
                              CUPTI_CBID_STATE_FATAL_ERROR);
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
    session.order = NULL;
    spool_forget();
}

/* Runs inside cuInit(). Whatever fails, the program goes on unrecorded. */
int InitializeInjection(void)
{
    static atomic_flag entered = ATOMIC_FLAG_INIT;
    struct error err = {0};

    if (atomic_flag_test_and_set(&entered) || !spool_open())
        return 1;
    if (driver_load(&err))
        spool_fail("%s", err.text);
    else if (pthread_atfork(NULL, NULL, on_fork_in_child))
        spool_fail("out of memory");
    else if (cupti_attach(on_callback) && activity_attach() && resources_watch() &&
             capture_attach() && hooks_attach())
        window_attach(stepper_attach());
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
