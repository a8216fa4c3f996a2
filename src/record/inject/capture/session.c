#include "record/inject/capture/session.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/time.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/files.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

enum {
    QUIET_LIMIT_S = 30 /* for other threads' calls to return */
};

struct session session;

/* A signal's handler may call exit() on the thread that holds it. */
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct {
    uint32_t admitted;
    bool paused;
    bool context_gone;      /* that of the capture */
    uint32_t window, steps; /* the latest window, and the steps begun in it */
    uint32_t last_step;     /* that the capture has */
} state;
static _Thread_local uint32_t admitted; /* more than once in a signal's handler */

/* Contexts whose memory is yet to be forgotten. The driver is never called under this mutex. */
static pthread_mutex_t destroyed_mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(CUcontext) destroyed;

/* What a pause changes of its thread. */
struct pause {
    struct local *local;
    bool was_busy;
    CUcontext context;
    int64_t start_ns;
};

int session_forget(const struct allocation *freed)
{
    uploads_forget(&session.ledger.uploads, freed->address, freed->size_bytes);
    return memory_remove(&session.memory, freed->address, 1) ? error_memory(&session.failure) : 0;
}

void session_context_destroying(CUcontext context)
{
    pthread_mutex_lock(&destroyed_mutex);
    if (session.order && array_push(&destroyed, context))
        spool_fail("out of memory");
    pthread_mutex_unlock(&destroyed_mutex);
}

/* Reading what has gone with its context would crash the program. */
static void context_forget(CUcontext context)
{
    allocation_array *live = &session.memory.live;

    snapshot_forget(context);
    state.context_gone |= context == session.ledger.context;
    for (uint32_t i = live->count; i--;) {
        const struct allocation *gone = &live->items[i];

        if (gone->context == context && !gone->outlives_context && session_forget(gone))
            session_fail();
    }
}

static void contexts_forget(void)
{
    pthread_mutex_lock(&destroyed_mutex);
    array_each (context, &destroyed)
        context_forget(*context);
    destroyed.count = 0;
    pthread_mutex_unlock(&destroyed_mutex);
}

void session_lock(void)
{
    pthread_mutex_lock(&mutex);
    contexts_forget();
}

void session_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

void session_admit(void)
{
    while (state.paused)
        pthread_cond_wait(&changed, &mutex);
    state.admitted++;
    admitted++;
}

bool session_admitted(void)
{
    return admitted;
}

void session_dismiss(void)
{
    admitted--;
    if (!--state.admitted && state.paused)
        pthread_cond_broadcast(&changed);
}

static void session_clear(void)
{
    ledger_free(&session.ledger);
    memory_settle(&session.memory);
}

void session_fail(void)
{
    if (session.order->pid == getpid())
        snprintf(session.order->problem, sizeof session.order->problem, "%s", session.failure.text);
    session_clear();
    hoard_abandon();
}

/* Stops the other threads at their next call, and makes CONTEXT current and idle unless it is NULL.
 * End the pause either way. */
static int pause_begin(struct pause *pause, CUcontext context, struct error *err)
{
    struct timespec limit = {.tv_sec = time_wall_ns() / NS_PER_S + QUIET_LIMIT_S};

    *pause = (struct pause){.local = local_get(), .start_ns = time_wall_ns()};
    state.paused = true;
    if (!pause->local)
        return error_memory(err);
    pause->was_busy = pause->local->busy;
    pause->local->busy = true;
    while (state.admitted)
        if (pthread_cond_timedwait(&changed, &mutex, &limit))
            return error_set(err, STATUS_INPUT, "a call of another thread did not return");
    if (session.failure.status)
        return -1;
    if (context && !cu.cuCtxGetCurrent(&pause->context) && !cu.cuCtxSetCurrent(context))
        cu.cuCtxSynchronize(); /* an error here is the program's own */
    return 0;
}

static void pause_end(const struct pause *pause, CUcontext context)
{
    if (pause->local) {
        if (context)
            cu.cuCtxSetCurrent(pause->context);
        pause->local->busy = pause->was_busy;
        local_charge(pause->local, time_wall_ns() - pause->start_ns);
    }
    if (session.failure.status)
        session_fail();
    state.paused = false;
    pthread_cond_broadcast(&changed);
}

/* This thread's context, or else that of the largest allocation. */
static CUcontext context_choose(void)
{
    const struct allocation *largest = NULL;
    CUcontext context = NULL;

    if (!cu.cuCtxGetCurrent(&context) && context)
        return context;
    array_each (allocation, &session.memory.live)
        if (allocation->kind == REGION_DEVICE &&
            (!largest || allocation->size_bytes > largest->size_bytes))
            largest = allocation;
    return largest ? largest->context : NULL;
}

static bool window_claim(uint32_t window)
{
    struct order *order = session.order;
    uint32_t claimed = order->claimed_window;

    if (claimed >= window ||
        !atomic_compare_exchange_strong(&order->claimed_window, &claimed, window))
        return false;
    order->pid = getpid();
    *order->problem = '\0';
    return true;
}

/* Waiting for the GPU would ruin a graph that is being built, so that puts the capture off. */
static void capture_begin(uint32_t window)
{
    struct error *err = &session.failure;
    struct ledger *ledger = &session.ledger;
    struct pause pause;

    if (session.order->claimed_window >= window || captures_any() || admitted)
        return;

    CUcontext context = context_choose();

    if (!context || !window_claim(window))
        return;
    state.window = window;
    state.context_gone = false;
    state.last_step = state.steps + session.order->steps - 1;
    if (!pause_begin(&pause, context, err) && !code_check(err)) {
        *ledger = (struct ledger){
            .memory = &session.memory,
            .context = context,
            .manifest = {zeroed_new(1, sizeof(struct capture)), .from_ns = time_wall_ns(),
                         .pid = getpid()},
        };
        session.memory.capturing = true;
        if (ledger->manifest.capture)
            snapshot_all(&session.memory, MOMENT_BEFORE, context, err);
        else
            error_memory(err);
    }
    pause_end(&pause, context);
}

void session_end(bool snapshot)
{
    struct error *err = &session.failure;
    struct ledger *ledger = &session.ledger;
    char path[PATH_MAX];
    struct pause pause;

    /* A pause would wait for ever for a call that a signal has interrupted. */
    if (!session.memory.capturing || state.paused || admitted)
        return;

    /* Ops that came after the window are not in the trace, but what they wrote is in memory. */
    CUcontext context =
        snapshot && window_current() == state.window && !state.context_gone && !captures_any()
            ? ledger->context
            : NULL;

    session.order->finishing = true;
    folder_file_path(path, MANIFEST_FILE_FORMAT, state.window);
    if (!pause_begin(&pause, context, err)) {
        uploads_check(&ledger->uploads, ledger->manifest.capture, pause.start_ns);
        if (!context || !snapshot_all(&session.memory, MOMENT_AFTER, context, err)) {
            ledger->manifest.until_ns = time_wall_ns();
            ledger_close(ledger, path, err);
        }
    }
    session_clear();
    pause_end(&pause, context);
    session.order->finishing = false;
}

void session_launching(void)
{
    uint32_t window = window_current();

    if (window != state.window || state.context_gone)
        session_end(false);
    /* A window of steps is also open until it is known what a step is. */
    if (window && session.order->steps == ORDER_WHOLE_WINDOW && !session.memory.capturing &&
        (control->mode != WINDOW_STEPS || spool->steps_seen > control->skip))
        capture_begin(window);
}

void session_step_ends(bool last)
{
    if (!session.order)
        return;
    session_lock();
    if (last || window_current() != state.window ||
        (session.order->steps != ORDER_WHOLE_WINDOW && state.steps >= state.last_step &&
         !captures_any()))
        session_end(true);
    session_unlock();
}

void session_step_begins(void)
{
    struct order *order = session.order;
    uint32_t window = window_current();

    if (!order || !window || order->steps == ORDER_WHOLE_WINDOW)
        return;
    session_lock();
    if (!session.memory.capturing && state.window != window) {
        state.window = window;
        state.steps = 0;
    }
    order->steps_seen = ++state.steps;
    if (!session.memory.capturing && state.steps > order->after)
        capture_begin(window);
    session_unlock();
}

void session_exit(bool in_order)
{
    if (!session.order || (in_order ? pthread_mutex_lock(&mutex) : pthread_mutex_trylock(&mutex)))
        return;
    contexts_forget();
    if (in_order || !state.admitted)
        session_end(in_order);
    session_unlock();
}
