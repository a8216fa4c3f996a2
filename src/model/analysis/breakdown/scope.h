/* The part of a trace that a breakdown covers. */
#pragma once

#include "base/timeset.h"
#include "model/sim/summary.h"

/* A zeroed one asks for the steady steps. */
struct scope_options {
    bool whole; /* set-up and every step too */
    bool by_step, by_rank;
    uint32_t first_step, last_step; /* as in step.number */
    int32_t rank;
    const char *range; /* a glob, or NULL */
};

struct scope {
    timeset time;              /* within the span, and without a server's waits for requests */
    bool *ops, *calls;         /* for each: it belongs to the chosen steps, range and rank */
    bool *processes;           /* for each: it is of the chosen rank */
    step_interval_array steps; /* the chosen ones, by end; none if the whole span is covered */
    bool by_range;             /* `time` is that of a range's instances */
    bool weighted;             /* some of those steps stand for several */
    uint32_t workers;          /* that made those steps */
    double turns;              /* steps of one worker that `time` stands for; 1 without steps */
};

/* TRACE needs its steps, and an op. Where the steady steps are asked for and there are none, or the
 * range lies outside them, the whole span is covered. Fails if OPTIONS name nothing in the trace.
 * Free SCOPE either way. */
int scope_find(struct scope *scope, const struct trace *trace, const struct scope_options *options,
               struct error *err);
void scope_free(struct scope *scope);

int64_t scope_weighted_within(const struct scope *scope, const timeset *set, int64_t start_ns,
                              int64_t end_ns);

/* timeset_within() for a SET that lies in the scope's time, with each step at its weight. */
static inline int64_t scope_within(const struct scope *scope, const timeset *set, int64_t start_ns,
                                   int64_t end_ns)
{
    return scope->weighted ? scope_weighted_within(scope, set, start_ns, end_ns)
                           : timeset_within(set, start_ns, end_ns);
}

static inline int64_t scope_length_ns(const struct scope *scope, const timeset *set)
{
    return scope_within(scope, set, INT64_MIN, INT64_MAX);
}
