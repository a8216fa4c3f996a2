/* The window that waits for the program's steady state. The caller keeps other threads out. */
#pragma once

#include "model/graph/steps/tracker.h"

/* A step of TRACKER begins. SETTLED says that the warm-up is over, and RESTART that what a step is
 * has just been decided. Sets the spool's pace and bounds, and returns whether to record. */
bool steady_step(const struct step_tracker *tracker, bool settled, bool restart);

/* The program has loaded GPU code. Any thread may call this at any time. */
void steady_code_loaded(void);

/* Whether the window has reached the steps that a capture should have. */
bool steady_wants_capture(void);
