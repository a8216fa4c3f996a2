/* When this process records: while the launcher wants a window and the process's own condition
 * allows it. A thread of ours follows the launcher, and collects the ops. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What the thread needs of the code that calls window_allow(). */
struct window_trigger {
    bool (*needs_calls)(void); /* whether to watch calls even while the window is closed */
    void (*finish)(void);      /* the process is ending, and its last ops are in */
};

/* Opens the window if it is due, and starts the thread. */
void window_attach(bool allowed, struct window_trigger trigger);

/* Sets the process's own condition, with effect from the next call on. */
void window_allow(bool allowed);

/* Collects what has finished, and marks the spool complete. Safe in a signal handler, as it only
 * waits for our thread, and not for ever. */
void window_end(void);

extern _Atomic uint32_t window_open;
extern _Atomic int64_t window_closed_ns; /* when it last closed; it may open again */

/* The open window, or 0. */
static inline uint32_t window_current(void)
{
    return atomic_load_explicit(&window_open, memory_order_acquire);
}
