/* A run: when each command and task of a graph happened, by either engine. */
#pragma once

#include "model/graph/graph.h"

struct interval {
    int64_t start_ns, end_ns;
};

/* Times count from any one origin. */
struct run {
    struct interval *commands; /* on the host, after the gap and with any time spent blocked */
    struct interval *tasks;    /* on the GPU */
};

/* A run of GRAPH with all times 0, for the caller to free. */
struct run *run_new(const struct graph *graph);

/* Accepts NULL. */
void run_free(struct run *run);

/* Fails unless all of RUN's intervals run forwards and lie within TRACE_TIME_LIMIT_NS. */
int run_check(const struct run *run, const struct graph *graph, struct error *err);

/* RUN as a finished trace for the caller to free, with the recorded ranges and steps moved along
 * with their calls. ENGINE becomes its producer. Each op's alone_ns is its task's duration, and
 * the legacy stream's order is spelled out as calls that take no time, so that the trace's graph
 * runs as GRAPH does. Ranges inside a step that became one graph launch are left out, and so are
 * hand-offs between threads of which neither owns the other's calls: those are inferred anew. */
struct trace *run_to_trace(const struct run *run, const struct graph *graph, const char *engine,
                           struct error *err);
