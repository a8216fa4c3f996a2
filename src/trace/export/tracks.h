/* Where a trace's slices go in a Chrome trace. Viewers drop a slice that overlaps another on its
 * track without nesting in it, so a stream or thread gets as many tracks as it needs. */
#pragma once

#include "trace/trace.h"

enum slice_kind {
    SLICE_RANGE,
    SLICE_CALL,
    SLICE_OP,
    SLICE_KINDS
};

/* Visits ranges, calls and ops together, in order of start. Start from {.trace = TRACE}. */
struct slices {
    const struct trace *trace;
    uint32_t passed[SLICE_KINDS];
    enum slice_kind kind; /* of the current one */
    uint32_t index;
};

/* Moves to the next slice; false after the last. */
bool slices_next(struct slices *slices);

enum track_kind {
    TRACK_THREAD,
    TRACK_STREAM,
    TRACK_SYNC, /* of a device: PyTorch's format repeats the calls that wait there */
    TRACK_KINDS
};

struct track {
    int32_t pid, tid;
    enum track_kind kind;
    uint32_t owner;     /* the thread, stream or device */
    uint32_t depth;     /* 0 for the owner's first track */
    uint32_t next;      /* the owner's next track, or NONE */
    time_array open_ns; /* the ends of the slices that were open last, outermost first */
};

/* Numbers are the producer's where those are distinct and fit 31 bits. */
struct tracks {
    ARRAY(struct track) all;
    uint32_t *of_slice[SLICE_KINDS];
    uint32_t *of_sync; /* for each call, or NONE */
    uint32_t *process_pids, *device_pids;
};

/* Fills TRACKS, for the caller to free. O(n).  */
void tracks_assign(struct tracks *tracks, const struct trace *trace);
void tracks_free(struct tracks *tracks);
