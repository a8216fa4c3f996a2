/* When this process captures, and the pauses in which it saves its memory. A failure ends the
 * capture, is told to the launcher, and leaves the program and its timeline alone. */
#pragma once

#include "record/inject/capture/builder.h"
#include "record/protocol/capture_request.h"

extern struct capture_session {
    struct capture_request *request; /* NULL if no capture is asked for */
    struct memory memory;
    struct capture_builder builder; /* while `memory.capturing` */
    struct error failure;           /* the first; there are no captures after it */
} session;

/* Guards `session`, and all that says its caller keeps other threads out. The driver may be called
 * under it. */
void session_lock(void);
void session_unlock(void);

/* These need the lock. A call that launches or allocates is between the first two, so that no
 * pause meets it half done; the first waits for the end of a pause. */
void session_admit(void);
void session_dismiss(void);

/* Drops a live allocation. Fills `failure` if it returns -1. */
int session_forget(const struct allocation *freed);

/* Ends a capture whose window or context has gone, and begins one of a whole window if due. */
void session_launching(void);

/* Ends the capture, if there is one. Without SNAPSHOT, it makes no CUDA call. */
void session_end(bool snapshot);

/* Gives the capture up, after `failure` has been filled. */
void session_fail(void);

/* These take the lock. The step trigger calls the first two at each boundary between steps, around
 * its change of the window; LAST says that it will close it. */
void session_step_ends(bool last);
void session_step_begins(void);

/* Drops what this process has captured, so that the window can have another capture. It takes the
 * lock. */
void session_discard(void);

/* The process is ending, perhaps in a signal's handler. Unless it does so IN_ORDER, by exit(),
 * this makes no CUDA call. */
void session_exit(bool in_order);

/* These take no lock that is held across the driver's calls. The first is for CUPTI's callback. */
void session_context_destroying(CUcontext context);
bool session_admitted(void); /* whether the calling thread is */
