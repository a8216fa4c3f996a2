/* What the step finder knows of a thread: its launches and host waits, in order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum launch_kind {
    LAUNCH_KERNEL,
    LAUNCH_GRAPH,
    LAUNCH_UPLOAD,    /* a copy from the host */
    LAUNCH_DOWNLOAD,  /* a copy to the host */
    LAUNCH_COPY,      /* any other copy, one of unknown direction, or a memset */
    LAUNCH_HOST_WAIT, /* an event, stream or device synchronisation; not a query */
};

struct launch {
    int64_t time_ns;
    uint64_t name;       /* equal for one kernel function or graph; unused for other kinds */
    uint32_t blocks;     /* of a kernel; 0 if unknown */
    uint8_t kind;        /* enum launch_kind */
    bool after_backward; /* an autograd thread has launched since this thread's previous launch */
    const char *symbol;  /* a kernel's name, mangled or not; may be NULL; read only in the call */
};
