/* Runs a step tracker over a trace, as the recorder would have, and compares it with the reader. */
#pragma once

#include "trace/trace.h"

struct tracking {
    uint32_t steps;        /* that the reader found for the thread */
    uint32_t known_after;  /* of those had ended when the tracker first knew the loop, or NONE */
    uint32_t steady_after; /* likewise, when it first called it steady */
    uint32_t revisions;
    uint32_t begun;   /* steps that it announced as they began */
    uint32_t matched; /* of those, at the first launch of one of the reader's */
    uint32_t missed;  /* of the reader's, after the decision */
    uint32_t counted; /* steps in all, after step_tracker_finish() */
    uint32_t launches;
};

/* TRACE must have its steps. Without WITH_NAMES, the tracker gets no symbols. Aborts on failure. */
struct tracking tracking_run(struct trace *trace, uint32_t thread, bool with_names);
