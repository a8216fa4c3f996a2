/* A cost table of a GPU that is not there. */
#pragma once

#include "replay/plan/work.h"

enum {
    INVENTED_RESIDENT = 1000, /* blocks, of any shape */
    INVENTED_SMALLEST_NS = 800,
    INVENTED_FIXED_NS = 1400,
    INVENTED_WAVE_NS = 500,
    INVENTED_GAP_NS = 1000,
};

/* For TRACE, with one byte copied in a nanosecond. The caller frees it. Aborts on failure. */
struct gpu_costs *gpu_costs_invent(const struct trace *trace);

/* Timings in which GRAPH's tasks take their time alone. The caller frees them. */
struct task_timing *task_timings_invent(const struct graph *graph);
