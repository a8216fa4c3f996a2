/* Switching CUPTI's callbacks for calls on and off. If CUPTI sees a thread enter a call and not
 * leave it, it gives all of that thread's later calls and ops one correlation id. In the end
 * it stops reporting the calls. So neither callbacks nor activities are switched off under a call
 * in progress. One thread at a time may use the first four functions. */
#pragma once

#include "record/inject/hooks.h"

/* Watches a function for good. Call it before the others. */
bool watch_always(uint32_t callback);

/* Starts or stops watching the functions that are not always watched. One that is in use stays
 * watched until a later call of this finds it idle. */
void watch_calls(bool wanted);

/* While calls are watched: keeps threads from entering them, and waits a moment for the launches
 * in progress to return. Returns whether they did. Release the threads either way, and soon. */
bool watch_hold(void);
void watch_release(void);

/* The calling thread enters or leaves a watched call. It may leave one unseen, or only leave it. */
void watch_enter(const struct driver_hook *hook);
void watch_leave(void);
