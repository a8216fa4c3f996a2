/* A loop as stretches of consecutive steps, and the choice of those that represent the others. */
#pragma once

#include "trace/trace.h"

/* A change may hide any of these times and lay another bare, so each has to be represented. */
enum measure {
    MEASURE_INTERVAL, /* from the end of the previous stretch's ops to the end of its own */
    MEASURE_OPS,
    MEASURE_CALLS,  /* but for host waits */
    MEASURE_GAPS,   /* between calls */
    MEASURE_PAUSES, /* those of the gaps that are long, begin a step or follow a wait */
    MEASURE_IDLE,
    TOTALS,
    MEASURE_LONGEST_STEP = TOTALS,
    MEASURES
};

struct stretch {
    uint32_t first_call;
    int64_t start_ns, calls_end_ns; /* on the host */
    int64_t ops_start_ns, ops_end_ns;
    uint64_t signature; /* of its work, in whatever order its steps come */
    double measures_ns[MEASURES];
    uint32_t representative; /* a stretch */
    bool kept;
};

struct stretch_step {
    uint64_t signature;
    int64_t end_ns; /* of its ops and all earlier ones */
    int64_t interval_ns;
};

struct stretches {
    const struct trace *trace;
    struct stretch *items;
    uint32_t count;
    uint32_t length; /* in steps; the last stretch also has those that are left over */
    struct stretch_step *steps;
};

/* Divides and measures TRACE. False if its loop is too short, or its work does not fall into
 * consecutive steps. Free STRETCHES either way. */
bool stretches_find(struct stretches *stretches, const struct trace *trace);
void stretches_free(struct stretches *stretches);

/* Sets each one's `representative` and `kept`. False if no choice keeps at most half of them, and
 * meets the totals within EXCERPT_TOLERANCE. */
bool stretches_choose(struct stretches *stretches);

uint32_t stretch_of_op(const struct stretches *stretches, const struct op *op);
uint32_t stretch_of_call(const struct stretches *stretches, uint32_t call);
uint32_t stretch_at(const struct stretches *stretches, int64_t time_ns);
