#include "record/inject/plan/detach.h"

#include <pthread.h>

#include "base/time.h"
#include "kernels/driver.h"
#include "record/inject/activity.h"
#include "record/inject/cupti/clients.h"
#include "record/inject/cupti/subscriber.h"
#include "record/inject/matcher.h"
#include "record/inject/plan/blocks.h"
#include "record/inject/plan/guard.h"
#include "record/inject/streams.h"
#include "record/inject/watch.h"
#include "record/inject/writer.h"

enum {
    /* That of CUDA 12.6. An older one can crash when it starts again in a program with graphs. */
    LEAST_CUPTI_VERSION = 24,

    /* Launches with no guarded call among them. Code that is loaded without CUPTI matches no plan,
     * so there are more while a graph of the plan may yet come. */
    QUIET_LAUNCHES = 8,
    WAITING_LAUNCHES = 1000,
    MOST_ATTEMPTS = 16,
};

/* For an event to pass on an idle GPU. */
#define IDLE_PATIENCE_NS (200 * NS_PER_US)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* held while CUPTI ends or starts */
static _Thread_local bool switching;

static struct plan_request *request;
static _Atomic bool allowed, detached;
static _Atomic uint64_t launches;
static _Atomic uint32_t attempts, contexts;

/* A thread enters the guard before it reads `detached`, and the other side sets that before it asks
 * the guard, so one of them sees the other. */
static bool cupti_ensure(void)
{
    launches = 0;
    if (!detached || switching || !spool)
        return true;
    pthread_mutex_lock(&mutex);
    switching = true;
    if (detached && clients_resume() && activity_attach())
        detached = false;
    switching = false;
    pthread_mutex_unlock(&mutex);
    return !detached;
}

static bool callbacks_watch(void)
{
    for (uint32_t callback = 0; callback < CALLBACK_LIMIT; callback++) {
        const struct driver_hook *hook = hook_of(callback);

        if (hook && (hook->role == CALL_GRAPH_LAUNCH || hook_waits(hook)) &&
            !watch_always(callback))
            return false;
    }
    return true;
}

/* Where CUPTI allows several subscribers, ending it would end the others' part too. */
bool detach_prepare(struct plan_request *plan_request)
{
    bool able = guard_attach(cupti_ensure) && spool->cupti_version >= LEAST_CUPTI_VERSION &&
                driver_has(cu.cuCtxRecordEvent) && !subscriber_has_joined();

    request = plan_request;
    if (!able)
        request->keeps_cupti = true;
    allowed = able && !control->wanted && !control->times_steps && !rules_get();
    return callback_switch(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, true) &&
           (!allowed || callbacks_watch());
}

static void cupti_keep(void)
{
    request->keeps_cupti = true;
    allowed = false;
}

void detach_check_guard(void)
{
    if (!guard_holds_caller())
        cupti_keep();
}

void detach_context_created(void)
{
    if (request && ++contexts > 1)
        cupti_keep();
}

void detach_graph_launched(void)
{
    launches++;
}

static bool context_is_idle(CUcontext context)
{
    CUevent event;

    if (cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING))
        return false;

    CUresult result = cu.cuCtxRecordEvent(context, event) ?: CUDA_ERROR_NOT_READY;

    for (int64_t until_ns = time_now_ns() + IDLE_PATIENCE_NS;
         result == CUDA_ERROR_NOT_READY && time_now_ns() < until_ns;)
        result = cu.cuEventQuery(event);
    cu.cuEventDestroy(event);
    return !result;
}

/* Each attempt takes twice as many launches, so a program that keeps making graphs, or that never
 * lets its GPU rest, is soon left in peace. */
void detach_consider(CUcontext context, bool all_rewired)
{
    uint64_t needed = (uint64_t)(all_rewired ? QUIET_LAUNCHES : WAITING_LAUNCHES) << attempts;

    if (!allowed || launches < needed || pthread_mutex_trylock(&mutex))
        return;
    if (!detached && attempts < MOST_ATTEMPTS) {
        attempts++;
        switching = true;
        detached = true;
        if (allowed && !guard_is_entered() && launches >= needed && !captures_any() &&
            !request->restored && context_is_idle(context) && clients_suspend())
            blocks_forget_nodes();
        else
            detached = false;
        switching = false;
    }
    pthread_mutex_unlock(&mutex);
}

void detach_forbid(void)
{
    allowed = false;
    cupti_ensure();
}
