/* Nothing tells in advance that a program will mark a window, so `weir record` starts with the
 * process as usual. The first window then cuts off what came before it, a capture included. */
#include "record/inject/markers.h"

#include <pthread.h>

#include "base/time.h"
#include "record/inject/capture/session.h"
#include "record/inject/ranges.h"
#include "record/inject/step_trigger.h"
#include "record/inject/window.h"
#include "record/inject/writer.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool attached;
static bool marked; /* there has been a window */
static int open_windows;

/* The caller holds the mutex. */
static void windows_apply(void)
{
    if (!attached || !marked)
        return;
    if (!control->follows_markers) {
        control->markers_ignored = true;
        return;
    }
    if (control->mode == WINDOW_WHOLE && !spool->from_ns) {
        session_discard();
        step_trigger_recount();
        spool->from_ns = time_wall_ns();
    }
    if (!open_windows)
        session_step_ends(true);
    window_allow(open_windows);
}

static void windows_add(int count)
{
    /* A forked child does not record, and the mutex may be held in it for ever. */
    if (attached && !spool)
        return;
    pthread_mutex_lock(&mutex);
    marked = true;
    open_windows += count;
    windows_apply();
    pthread_mutex_unlock(&mutex);
}

void weir_window_begin(void)
{
    windows_add(1);
}

void weir_window_end(void)
{
    windows_add(-1);
}

/* A step is a range. In a domain of its own, it need not nest with the program's. */
static const char step_domain;

void weir_step_begin(void)
{
    weir_step_end();
    ranges_push(&step_domain, "step");
}

void weir_step_end(void)
{
    ranges_pop(&step_domain);
}

void markers_attach(void)
{
    pthread_mutex_lock(&mutex);
    attached = true;
    windows_apply();
    pthread_mutex_unlock(&mutex);
}
