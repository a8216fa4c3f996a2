/* What the launcher asks to have captured: a file in the spool folder that every process maps. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CAPTURE_REQUEST_FILE "capture-request"
#define CHUNK_FILE_FORMAT "%010d.chunks"   /* a process's chunks, by pid */
#define MANIFEST_FILE_FORMAT "%u.manifest" /* the rest of a capture, by window */

enum {
    CAPTURE_WHOLE_WINDOW = 0, /* as a count of steps */
    CAPTURE_DEFAULT_STEPS = 2,
    /* A replay holds the captured memory twice, and the program may need a little more too. */
    CAPTURE_ROOM_PER_BYTE = 3,
};

/* Set for the program if its host may be watched, which must be known before it starts CUDA. */
#define ENV_WATCH_HOST "WEIR_WATCH_HOST"

/* For how long the pinned memory of a captured op is watched for accesses by the host. */
enum host_watch_mode {
    HOST_WATCH_PENDING, /* until the host has waited for the op */
    HOST_WATCH_ALL,     /* beyond that, until its first access */
    HOST_WATCH_OFF,
};

/* In each window, the first process to reach the steps captures them. */
struct capture_request {
    uint32_t steps;
    uint32_t warm_up_steps; /* of the window, before the capture */
    uint8_t host_watch;     /* enum host_watch_mode */
    bool awaits_steady;     /* the steps before it must also be evenly paced */
    /* In the steady state's window: no capture if more GPU memory is in use, or if a replay would
     * not fit beside the program. 0 for a capture in any case. */
    int64_t limit_bytes;

    /* The rest is the processes' to set. */
    _Atomic int64_t declined_bytes; /* in use, where that limit forbade the capture */
    _Atomic bool gpu_is_full;       /* a replay would not fit beside the program */
    _Atomic uint32_t window_steps;  /* begun in the latest window */
    _Atomic uint32_t due_window;    /* the latest in which the capture was due */
    _Atomic uint32_t claimed_window;
    _Atomic int32_t pid;        /* that claimed it */
    _Atomic uint32_t finishing; /* that process is saving the capture's end */
    char problem[512];          /* why that capture failed, or "" */
};
