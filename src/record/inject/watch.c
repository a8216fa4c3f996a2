#include "record/inject/watch.h"

#include <pthread.h>
#include <sched.h>

#include "base/time.h"
#include "record/inject/cupti/clients.h"
#include "trace/trace.h"

#define HOLD_NS NS_PER_MS
/* No thread of the program is kept for longer, whatever CUPTI may be waiting for. */
#define PATIENCE_NS (100 * NS_PER_MS)

static struct {
    _Atomic uint32_t threads; /* that are in it */
    bool enabled, always;
} functions[CALLBACK_LIMIT];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for `enabled`, and to hold threads */
static _Atomic uint32_t enabled_count;
static _Atomic bool wary = true; /* threads must take the mutex to enter a call */
static _Thread_local const struct driver_hook *current;

bool watch_always(uint32_t callback)
{
    functions[callback].always = true;
    return callback_switch(CUPTI_CB_DOMAIN_DRIVER_API, callback, true);
}

static void function_switch(uint32_t callback, bool enable)
{
    if (functions[callback].enabled != enable &&
        (functions[callback].always ||
         callback_switch(CUPTI_CB_DOMAIN_DRIVER_API, callback, enable))) {
        functions[callback].enabled = enable;
        enabled_count += enable ? 1 : -1;
    }
}

void watch_calls(bool wanted)
{
    if (wanted ? !wary : !enabled_count)
        return;
    pthread_mutex_lock(&mutex);
    wary = !wanted;
    for (uint32_t callback = 0; callback < CALLBACK_LIMIT; callback++) {
        const struct driver_hook *hook = hook_of(callback);

        if (hook && hook->action < HOOK_CAPTURE_BEGIN && (wanted || !functions[callback].threads))
            function_switch(callback, wanted);
    }
    pthread_mutex_unlock(&mutex);
}

static bool is_launching(uint32_t callback)
{
    const struct driver_hook *hook = functions[callback].threads ? hook_of(callback) : NULL;

    return hook && (hook->role == CALL_LAUNCH || hook->role == CALL_GRAPH_LAUNCH);
}

bool watch_hold(void)
{
    int64_t deadline_ns = time_now_ns() + HOLD_NS;

    pthread_mutex_lock(&mutex);
    wary = true;
    for (uint32_t callback = 0; callback < CALLBACK_LIMIT; callback++)
        for (; is_launching(callback); sched_yield())
            if (time_now_ns() > deadline_ns)
                return false;
    return true;
}

void watch_release(void)
{
    wary = false;
    pthread_mutex_unlock(&mutex);
}

/* A thread counts itself before it reads `wary`, and the other side sets that before it reads the
 * counts, so one of them sees the other. */
void watch_enter(const struct driver_hook *hook)
{
    _Atomic uint32_t *threads = &functions[hook->callback].threads;

    watch_leave();
    current = hook;
    ++*threads;
    if (!wary)
        return;
    --*threads;

    int64_t until_ns = time_wall_ns() + PATIENCE_NS;
    bool locked = !pthread_mutex_timedlock(
        &mutex, &(struct timespec){until_ns / NS_PER_S, until_ns % NS_PER_S});

    ++*threads;
    if (locked) {
        function_switch(hook->callback, true); /* it may have been switched off meanwhile */
        pthread_mutex_unlock(&mutex);
    }
}

void watch_leave(void)
{
    if (current)
        functions[current->callback].threads--;
    current = NULL;
}
