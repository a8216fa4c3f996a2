/* The driver calls that a capture follows. With one asked for, they are watched from the start. */
#pragma once

#include <cupti.h>

#include "record/inject/capture/host_watch.h"
#include "record/inject/local.h"

/* Finds out whether a capture is asked for, and if so watches the loading of modules. */
bool capture_attach(void);

/* Starts to watch CALLBACK if a capture needs FUNCTION, which is named without its _ptsz or _ptds.
 */
bool capture_consider(uint32_t callback, const char *function, bool per_thread);

bool capture_watches(uint32_t callback);

/* For a watched call, before it is timed and after it is written. STREAM is NULL if it has none. */
void capture_enter(struct local *local, const CUpti_CallbackData *data, uint32_t callback,
                   CUstream stream);
void capture_leave(struct local *local, const CUpti_CallbackData *data, uint32_t callback,
                   CUstream stream);

/* The host has come through a wait that began at START_NS. */
void capture_waited(int64_t start_ns, bool for_device);

/* Last of all after each call, while the host is watched. CALL is NULL if it ordered no work. Its
 * ops are filled in here. */
void capture_returned(struct local *local, struct host_call *call);
