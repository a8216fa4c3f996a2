/* Times the steps of a thread on the GPU's clock, without CUPTI's records, and spools the times. */
#pragma once

#include <cupti.h>

#include "model/graph/steps/tracker.h"
#include "record/inject/local.h"

struct step_timer;

/* The calling thread begins a step of TRACKER, whose timer is *TIMER, or is made there if that is
 * NULL. REVISED says that what a step is has changed since the last one. */
void step_timer_begin(struct step_timer **timer, const struct step_tracker *tracker, bool revised);

/* The calling thread is about to launch a kernel or a graph on STREAM, by CALL. */
void step_timer_launch(struct local *local, const CUpti_CallbackData *call, CUstream stream);

/* The calling thread has waited for the GPU. */
void step_timer_collect(void);

/* Any thread may call these at any time. */
void step_timer_code_loaded(void);
void step_timer_context_destroying(void);
