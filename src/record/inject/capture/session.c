#include "record/inject/capture/session.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/time.h"
#include "record/inject/capture/code.h"
#include "record/inject/capture/collectives.h"
#include "record/inject/capture/host_watch.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/files.h"
#include "record/inject/host/protection.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

enum {
    QUIET_LIMIT_S = 30 /* for other threads' calls to return */
};

struct capture_session session;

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
    host_watch_forget(freed);
    uploads_forget(&session.builder.uploads, freed->address, freed->size_bytes);
    return memory_remove(&session.memory, freed->address, 1) ? error_memory(&session.failure) : 0;
}

void session_context_destroying(CUcontext context)
{
    protection_abandon();
    pthread_mutex_lock(&destroyed_mutex);
    if (session.request && array_try_push(&destroyed, context))
        spool_fail("out of memory");
    pthread_mutex_unlock(&destroyed_mutex);
}

/* Reading what has gone with its context would crash the program. */
static void context_forget(CUcontext context)
{
    allocation_array *live = &session.memory.live;

    snapshot_forget(context);
    state.context_gone |= context == session.builder.context;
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
    host_watch_end();
    collectives_close(&session.builder, false, NULL);
    capture_builder_free(&session.builder);
    memory_settle(&session.memory);
}

void session_fail(void)
{
    if (session.request->pid == getpid())
        snprintf(session.request->problem, sizeof session.request->problem, "%s",
                 session.failure.text);
    session_clear();
    chunk_writer_abandon();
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
    struct capture_request *request = session.request;
    uint32_t claimed = request->claimed_window;

    if (claimed >= window ||
        !atomic_compare_exchange_strong(&request->claimed_window, &claimed, window))
        return false;
    request->pid = getpid();
    *request->problem = '\0';
    return true;
}

/* Waiting for the GPU would ruin a graph that is being built, so that puts the capture off. */
static void capture_begin(uint32_t window)
{
    struct error *err = &session.failure;
    struct capture_builder *builder = &session.builder;
    struct pause pause;

    if (session.request->claimed_window >= window || captures_any() || admitted)
        return;

    CUcontext context = context_choose();

    if (!context || !window_claim(window))
        return;
    state.window = window;
    state.context_gone = false;
    state.last_step = state.steps + session.request->steps - 1;
    if (!pause_begin(&pause, context, err) && !code_check(err)) {
        *builder = (struct capture_builder){
            .memory = &session.memory,
            .context = context,
            .manifest = {zeroed_try_new(1, sizeof(struct capture)), .from_ns = time_wall_ns(),
                         .pid = getpid()},
        };
        session.memory.capturing = true;
        if (!builder->manifest.capture)
            error_memory(err);
        else if (!snapshot_all(&session.memory, SNAPSHOT_BEFORE, context, err))
            host_watch_begin(builder, session.request->host_watch);
    }
    pause_end(&pause, context);
}

void session_end(bool snapshot)
{
    struct error *err = &session.failure;
    struct capture_builder *builder = &session.builder;
    char path[PATH_MAX];
    struct pause pause;

    /* A pause would wait for ever for a call that a signal has interrupted. */
    if (!session.memory.capturing || state.paused || admitted)
        return;

    /* Ops that came after the window are not in the trace, but what they wrote is in memory. */
    CUcontext context =
        snapshot && window_current() == state.window && !state.context_gone && !captures_any()
            ? builder->context
            : NULL;

    session.request->finishing = true;
    folder_file_path(path, MANIFEST_FILE_FORMAT, state.window);
    if (host_watch_end())
        error_memory(err);
    if (!pause_begin(&pause, context, err)) {
        uploads_check(&builder->uploads, builder->manifest.capture, pause.start_ns);
        if (!context || (!collectives_close(builder, true, err) &&
                         !snapshot_all(&session.memory, SNAPSHOT_AFTER, context, err))) {
            builder->manifest.until_ns = time_wall_ns();
            capture_builder_close(builder, path, err);
        }
    }
    session_clear();
    pause_end(&pause, context);
    session.request->finishing = false;
}

void session_launching(void)
{
    uint32_t window = window_current();

    if (window != state.window || state.context_gone)
        session_end(false);
    /* A window of steps is also open until it is known what a step is. */
    if (window && session.request->steps == CAPTURE_WHOLE_WINDOW && !session.memory.capturing &&
        (control->mode != WINDOW_STEPS || spool->steps_seen > control->skip))
        capture_begin(window);
}

void session_step_ends(bool last)
{
    if (!session.request)
        return;
    session_lock();
    if (last || window_current() != state.window ||
        (session.request->steps != CAPTURE_WHOLE_WINDOW && state.steps >= state.last_step &&
         !captures_any()))
        session_end(true);
    session_unlock();
}

void session_step_begins(void)
{
    struct capture_request *request = session.request;
    uint32_t window = window_current();

    if (!request || !window || request->steps == CAPTURE_WHOLE_WINDOW)
        return;
    session_lock();
    if (!session.memory.capturing && state.window != window) {
        state.window = window;
        state.steps = 0;
    }
    state.steps++;
    if (!session.memory.capturing)
        capture_begin(window);
    session_unlock();
}

void session_discard(void)
{
    struct capture_request *request = session.request;
    char path[PATH_MAX];

    if (!request)
        return;
    session_lock();
    while (state.paused)
        pthread_cond_wait(&changed, &mutex);
    session_end(false);
    if (request->pid == getpid() && !session.failure.status) {
        folder_file_path(path, MANIFEST_FILE_FORMAT, request->claimed_window);
        unlink(path);
        request->pid = 0;
        request->claimed_window--;
    }
    session_unlock();
}

void session_exit(bool in_order)
{
    if (!session.request || (in_order ? pthread_mutex_lock(&mutex) : pthread_mutex_trylock(&mutex)))
        return;
    contexts_forget();
    if (in_order || !state.admitted)
        session_end(in_order);
    session_unlock();
}
