#include "record/inject/plan/detach.h"

#include <pthread.h>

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
    MOST_DETACHMENTS = 16,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* held while CUPTI ends or starts */
static _Thread_local bool switching;

static struct plan_request *request;
static _Atomic bool allowed, detached;
static _Atomic uint64_t launches;
static _Atomic uint32_t detachments;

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

/* Where CUPTI allows several subscribers, ending it would end the others' part too. */
bool detach_prepare(struct plan_request *plan_request)
{
    bool able = guard_attach(cupti_ensure) && spool->cupti_version >= LEAST_CUPTI_VERSION &&
                !subscriber_has_joined();

    request = plan_request;
    if (!able)
        request->keeps_cupti = true;
    allowed = able && !control->wanted && !control->times_steps && !rules_get();
    return !allowed || (watch_always(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch) &&
                        watch_always(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz));
}

void detach_check_guard(void)
{
    if (guard_holds_caller())
        return;
    request->keeps_cupti = true;
    allowed = false;
}

/* Each time takes twice as many launches, so a program that keeps making graphs keeps CUPTI. */
void detach_consider(bool all_rewired)
{
    uint64_t needed = (uint64_t)(all_rewired ? QUIET_LAUNCHES : WAITING_LAUNCHES) << detachments;

    if (!allowed || ++launches < needed || pthread_mutex_trylock(&mutex))
        return;
    if (!detached && detachments < MOST_DETACHMENTS) {
        switching = detached = true;
        if (allowed && !guard_is_entered() && launches >= needed && !captures_any() &&
            !request->restored && clients_suspend()) {
            blocks_forget_nodes();
            detachments++;
        } else {
            detached = false;
        }
        switching = false;
    }
    pthread_mutex_unlock(&mutex);
}

void detach_forbid(void)
{
    allowed = false;
    cupti_ensure();
}
