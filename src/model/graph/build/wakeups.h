/* Where one thread's pause was a wait for another. */
#pragma once

#include "trace/trace.h"

/* The thread of `call` sleeps, before it, until another thread gets to `source`. */
struct wakeup {
    uint32_t call, source;
    bool at_start; /* until the start of that call's gap, not the call's end */
    bool follows;  /* the thread has no steps, and follows the worker of `source` */
};
typedef ARRAY(struct wakeup) wakeup_array;

/* Appends the wakeups of TRACE, which has its steps, in order of `call`. Each source is an earlier
 * call. O(n). */
void wakeups_find(wakeup_array *wakeups, const struct trace *trace);
