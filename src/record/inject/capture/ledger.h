/* A capture while it is being made: intents become its deeds. The caller keeps other threads out.
 */
#pragma once

#include "record/inject/capture/code.h"
#include "record/inject/capture/intent.h"
#include "record/inject/capture/memory.h"
#include "record/inject/capture/uploads.h"

/* Start from a zeroed one, with `memory`, `context` and an empty capture in `manifest`. */
struct ledger {
    struct memory *memory; /* borrowed */
    CUcontext context;     /* the captured one */
    struct manifest manifest;
    upload_array uploads;
    struct map chunks;                  /* the hoard's to the capture's */
    struct map functions;               /* by handle and the epoch of the code */
    struct map modules;                 /* by handle */
    ARRAY(const struct cubin *) cubins; /* for each module */
};

/* Whether INTENT can be added before its call runs. If not, that call will load its kernel's
 * module, which CUPTI would not show if a callback did. */
bool intent_is_ready(const struct intent *intent);

/* Adds INTENT, whose op goes on STREAM, with the captured context current. If its call has RUN, the
 * variables of a module that is new may have been changed already. It may wait for the GPU. */
int ledger_add(struct ledger *ledger, const struct intent *intent, uint32_t correlation,
               CUstream stream, bool run, struct error *err);

/* Adds the regions, and writes the manifest to PATH. */
int ledger_close(struct ledger *ledger, const char *path, struct error *err);

/* Leaves LEDGER zeroed. */
void ledger_free(struct ledger *ledger);
