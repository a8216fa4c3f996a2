/* How the launcher steers the injected library: a file in the spool folder that both map. The
 * launcher holds a lock on it, so that recording stops if the launcher dies. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CONTROL_FILE "control"
#define ENV_SPOOL "WEIR_SPOOL" /* the folder */
#define ENV_CUPTI "WEIR_CUPTI" /* the CUPTI to load if the program has loaded none */

/* What must hold, beside `wanted`, for a process to record. */
enum window_mode {
    WINDOW_WHOLE,    /* nothing, and the window is never closed before the end */
    WINDOW_TIMED,    /* nothing */
    WINDOW_WAIT,     /* nothing */
    WINDOW_STEPS,    /* it is within the steps that were asked for */
    WINDOW_PROFILER, /* it is between cudaProfilerStart() and cudaProfilerStop() */
    WINDOW_STEADY,   /* its loop is steady, has been timed, and has not been recorded enough */
};

enum step_marker {
    MARKER_ANY, /* whatever the step finder takes for a step */
    MARKER_RANGE,
    MARKER_KERNEL,
    MARKER_CALL,
    MARKER_AT, /* this and the next, in Python's stack */
    MARKER_FUNC,
};

enum stack_mode {
    STACKS_DEFAULT, /* Python's for every call; in other programs, native ones for blocking calls */
    STACKS_NONE,
    STACKS_NATIVE, /* native ones for all calls with no other, or with a capture for those in it */
};

/* What recording adds, as record/launcher/probe.h measures it. All zeros until then. */
struct recording_cost {
    int64_t launch_ns;  /* to a kernel launch, on the host */
    int64_t call_ns;    /* to any other call that it watches */
    int64_t op_ns;      /* to a kernel in a chain, on the GPU */
    int64_t typical_ns; /* a launch, between the recorder's two clock readings */
    int64_t node_ns;    /* to a graph launch, on the host, for each of its nodes */
    int64_t watch_ns;   /* to a launch that is only watched, before anything has been recorded */
};

struct control {
    _Atomic uint32_t wanted; /* the window to be open, from 1; 0 for none */
    uint32_t mode;           /* enum window_mode */
    uint32_t skip, steps;    /* 0 steps: all the rest */
    uint32_t marker;         /* enum step_marker */
    char pattern[1020];      /* for the marker's name */
    uint32_t discarded;      /* the latest window whose records are gone, or going */
    /* The error of a process that could not even make its spool. */
    _Atomic int32_t spool_errno;
    struct recording_cost cost; /* kept here for whoever converts the spools */
    /* The steady state's window times some steps first, and records nothing before them. */
    bool times_pace;
    uint8_t stacks;               /* enum stack_mode */
    bool follows_markers;         /* the windows that a process marks itself are its only ones */
    _Atomic bool markers_ignored; /* a process marked one, and that was not so */
    bool times_steps; /* each loop's steady steps go to the spool; needs rules, and no window */
};

/* Whether the processes themselves decide when their window is over. */
static inline bool window_counts_steps(const struct control *control)
{
    return control->mode == WINDOW_STEPS || control->mode == WINDOW_STEADY;
}
