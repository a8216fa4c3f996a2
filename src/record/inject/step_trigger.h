/* Follows the program's steps as they begin. It opens and closes a window on them, and tells a
 * capture when it is due. One thread's steps count: the first busy one whose loop is known. */
#pragma once

#include "model/graph/steps/launch.h"

/* Also starts the window, which is open from the start unless it awaits something. */
void step_trigger_attach(void);

/* Whether it needs step_trigger_call(), even while the window is closed. */
bool step_trigger_watches_calls(void);

/* The thread is about to make the call NAME. LAUNCH is NULL if that neither launches nor waits. */
void step_trigger_call(const char *name, struct launch *launch);

/* The thread is about to begin a range. */
void step_trigger_range(const char *text);

/* The window starts afresh: --capture-after counts from here. */
void step_trigger_recount(void);
