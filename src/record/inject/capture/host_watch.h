/* Watches the pinned memory that captured ops use for accesses by the host.
 *
 * An op's memory is protected from its launch until the host has waited for it. A correct program
 * leaves those bytes alone meanwhile, so it meets a protected page only through their neighbours or
 * a kernel's argument. Whether an access is a race is decided later, from the trace.
 *
 * The caller keeps other threads out. */
#pragma once

#include "record/inject/capture/builder.h"
#include "record/protocol/capture_request.h"

/* Looks at how the program was loaded. It takes the loader's lock. */
void host_watch_attach(void);

/* For the capture that BUILDER has begun, whose context is current. If the host cannot be watched
 * without harm, it says why in the spool. */
void host_watch_begin(struct capture_builder *builder, enum host_watch_mode mode);

/* Whether the next function has anything to do. Any thread may ask. */
bool host_watch_is_on(void);

/* A call that has succeeded, and is not building a graph. */
struct host_call {
    uint8_t role;     /* as in struct spool_call */
    bool synchronous; /* it is a copy or set without Async in its name */
    CUstream stream;  /* or NULL */
    const void *event;
    uint32_t first_op, ops_end; /* the captured ops that it has added */
};

/* Returns -1 when out of memory. */
int host_watch_follow(const struct host_call *call);

/* ALLOCATION is about to be freed. */
void host_watch_forget(const struct allocation *allocation);

/* Gives the capture what was seen, if there is a watch. Returns -1 when out of memory. */
int host_watch_end(void);
