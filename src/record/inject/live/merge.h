/* Making several of the program's streams run as one. */
#pragma once

#include <cupti.h>

#include "record/inject/hooks.h"
#include "record/inject/matcher.h"

/* Starts to merge, if the rules ask for it. On failure it notes why in the spool. */
bool merge_attach(void);

/* CALL, of HOOK, is about to act on STREAM, which PENDING identifies. Calls the driver. */
void merge_order(const struct driver_hook *hook, const CUpti_CallbackData *call, CUstream stream,
                 const struct pending_call *pending);

/* Follows the calls after which a stream can take no work of ours: its end, and a capture's
 * beginning. Call it first on entry to any call, and last on exit. HOOK may be NULL. */
void merge_observe(uint32_t callback, const struct driver_hook *hook,
                   const CUpti_CallbackData *call);

/* Takes no lock, and does not call the driver. */
void merge_context_destroying(CUcontext context);
