#include "record/inject/window.h"

#include <pthread.h>
#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "record/inject/activity.h"
#include "record/inject/host/protection.h"
#include "record/inject/matcher.h"
#include "record/inject/own_thread.h"
#include "record/inject/watch.h"
#include "record/inject/writer.h"

#define TICK_NS (5 * NS_PER_MS)
#define FLUSH_NS (100 * NS_PER_MS) /* about as much as a crash loses */
#define READER_CHECK_NS NS_PER_S
#define DRAIN_LIMIT_NS (10 * NS_PER_S) /* for the ops of a closed window to end */
#define END_LIMIT_NS (5 * NS_PER_S)

_Atomic uint32_t window_open;
_Atomic int64_t window_closed_ns;

static _Atomic bool ending, serving;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct window_trigger trigger;
    bool allowed, orphaned;
    uint32_t collecting; /* the window whose ops CUPTI is asked for; it outlasts the calls' */
    uint64_t drain_mark; /* valid once `drain_deadline_ns` is set */
    int64_t drain_deadline_ns;
} state;

/* Brings recording into line with what is asked. The caller holds the mutex. */
static void window_settle(void)
{
    uint32_t wanted = control->wanted;
    bool able = !state.orphaned && !spool_failed();
    uint32_t due = able && state.allowed ? wanted : 0;

    watch_calls(due || state.collecting ||
                (able && (rules_get() || (wanted && state.trigger.needs_calls()))));
    if (due && state.collecting != due && activity_start(due))
        state.collecting = due;
    if (due && spool->opened != due)
        spool->dropped = spool->untimed = 0; /* the launcher is done with the window before */
    if (window_open && !due) {
        window_closed_ns = time_wall_ns();
        protection_abandon(); /* the waits that would end it are no longer seen */
    }
    if (due) {
        state.drain_deadline_ns = 0;
        spool->drained = MIN(spool->drained, due - 1); /* a window may open again */
        spool->opened = due;
    }
    window_open = due;
}

void window_allow(bool allowed)
{
    pthread_mutex_lock(&mutex);
    state.allowed = allowed;
    window_settle();
    pthread_mutex_unlock(&mutex);
}

/* Stops collecting once the ops of the closed window are in, at a moment when no thread is inside a
 * launch. The mutex is not held while flushing, as a thread inside the driver may be waiting for
 * it. */
static void window_drain(void)
{
    activity_flush(false);
    pthread_mutex_lock(&mutex);
    if (!window_open && !state.drain_deadline_ns) {
        state.drain_mark = activity_mark();
        state.drain_deadline_ns = time_now_ns() + DRAIN_LIMIT_NS;
    }

    uint32_t window = state.collecting;
    bool complete = activity_reached(state.drain_mark);
    bool late = time_now_ns() > state.drain_deadline_ns, over = false;

    if (!window_open && (complete || late)) {
        over = watch_hold() || late;
        if (over) {
            activity_stop();
            state.collecting = 0;
        }
        watch_release();
    }
    pthread_mutex_unlock(&mutex);
    if (!over)
        return;
    activity_flush(!complete);
    pthread_mutex_lock(&mutex);
    if (state.collecting != window)
        spool->drained = window;
    pthread_mutex_unlock(&mutex);
}

static void *serve(void *unused)
{
    int64_t flush_at_ns = 0, check_at_ns = 0;

    for (; !ending; time_sleep(TICK_NS)) {
        int64_t now_ns = time_now_ns();

        pthread_mutex_lock(&mutex);
        if (now_ns >= check_at_ns) {
            state.orphaned = !spool_has_reader();
            if (state.orphaned && control->wanted && !spool->steps_done)
                spool_fail("`weir record` was killed");
            check_at_ns = now_ns + READER_CHECK_NS;
        }
        window_settle();

        bool collecting = state.collecting;

        pthread_mutex_unlock(&mutex);
        if (window_current())
            spool_prepare();
        if (collecting && !window_current()) {
            window_drain();
        } else if (collecting && now_ns >= flush_at_ns) {
            activity_flush(false);
            flush_at_ns = now_ns + FLUSH_NS;
        }
    }
    window_closed_ns = time_wall_ns();
    window_open = 0;
    if (spool->opened)
        activity_flush(true);
    state.trigger.finish();
    spool->drained = spool->opened;
    spool->ended = true;
    return unused;
}

void window_attach(bool allowed, struct window_trigger trigger)
{
    state.trigger = trigger;
    window_allow(allowed);

    int failure = own_thread_start(serve, "weir");

    if (failure) {
        spool_fail("cannot start a thread: %s", strerror(failure));
        window_allow(false);
        return;
    }
    serving = true;
}

void window_end(void)
{
    int64_t deadline_ns = time_now_ns() + END_LIMIT_NS;

    ending = true;
    while (serving && !spool->ended && time_now_ns() < deadline_ns)
        time_sleep(NS_PER_MS);
}
