/* The calls, other than launches, that change what a capture must know: those that allocate and
 * free memory, load modules, and make and update graphs. They run under the session's lock. */
#pragma once

#include <cupti.h>

#include "record/inject/local.h"

struct callback_data {
    struct local *local;
    const CUpti_CallbackData *data;
    bool per_thread; /* a null stream is the thread's own */
};

struct call_handler {
    const char *pattern;
    int (*after)(const struct callback_data *);  /* its success; returns -1 when out of memory */
    int (*before)(const struct callback_data *); /* fills the session's failure if it returns -1 */
    bool ends_capture;
};

/* That of the driver's FUNCTION, named without its _ptsz or _ptds; or NULL. */
const struct call_handler *call_handler_of(const char *function);
