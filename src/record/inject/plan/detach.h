/* Ends CUPTI while a program under a plan only launches its graphs.
 *
 * Each graph launch costs the host CUPTI_NODE_NS a node for as long as CUPTI is in the process,
 * whatever it is asked for, and that can undo a plan's gain. Only cuptiFinalize() ends it. The
 * guard then starts CUPTI again before any call that a plan has to see.
 *
 * cuptiFinalize() waits for the GPU, which could be waiting for the program. So it is called only
 * after one of the program's own waits has left its only context idle. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#include "record/protocol/plan_request.h"

/* Says in REQUEST if CUPTI has to stay. On failure it notes why in the spool. */
bool detach_prepare(struct plan_request *request);

/* CUPTI has reported a call that the guard should have seen too. */
void detach_check_guard(void);

void detach_context_created(void);
void detach_graph_launched(void);

/* From the callback at the end of a wait for the GPU in CONTEXT. ALL_REWIRED says that no graph of
 * the plan is yet to come. */
void detach_consider(CUcontext context, bool all_rewired);

/* Starts CUPTI again if need be, and keeps it for good, as the program uses it too. */
void detach_forbid(void);
