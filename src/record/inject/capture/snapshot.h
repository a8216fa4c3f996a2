/* Copying allocations into the hoard. The captured context must be current, and its GPU idle. */
#pragma once

#include "record/inject/capture/memory.h"

enum moment {
    MOMENT_BEFORE,
    MOMENT_AFTER
};

/* Whether ALLOCATION can be replayed on the GPU of CONTEXT. */
static inline bool allocation_is_ours(const struct allocation *allocation, CUcontext context)
{
    return allocation->kind == REGION_PINNED ||
           (allocation->kind != REGION_FOREIGN && allocation->context == context);
}

/* Saves one allocation's contents, unless it is not CONTEXT's. One that the driver cannot read is
 * left without them. */
int snapshot_one(struct allocation *allocation, enum moment moment, CUcontext context,
                 struct error *err);

/* Saves all live ones and the modules' variables, and tells the user what that takes. */
int snapshot_all(struct memory *memory, enum moment moment, CUcontext context, struct error *err);

/* CONTEXT has been destroyed, and its handle may come back. */
void snapshot_forget(CUcontext context);
