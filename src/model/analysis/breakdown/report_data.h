/* A trace broken down as it was recorded, and as it would have run without the profiler. */
#pragma once

#include "model/analysis/breakdown/breakdown.h"

struct report_data {
    struct breakdown *recorded;

    /* These are 0 unless a profiler's cost was subtracted, which takes a simulation. */
    struct breakdown *unprofiled;
    struct trace *simulated; /* that `unprofiled` describes; it may be an excerpt */
    int64_t overhead_ns;     /* host time, over the whole trace and all threads */
    bool estimated;          /* that cost was not measured */
    double margin;           /* how far the simulated step time may be off, as a share of it */
};

/* Fills a zeroed DATA, which the caller frees either way, before MODEL's trace. A simulation that
 * fails is only a warning, unless MODEL is of an excerpt. */
int report_data_build(struct report_data *data, const struct model *model,
                      const struct scope_options *options, struct warnings *warnings,
                      struct error *err);
void report_data_free(struct report_data *data);

/* The breakdown that best describes the program itself. */
static inline const struct breakdown *report_data_breakdown(const struct report_data *data)
{
    return data->unprofiled ? data->unprofiled : data->recorded;
}
