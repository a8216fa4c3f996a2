/* Joins the traces of several files into one, on one clock. */
#pragma once

#include "trace/import/anomalies.h"

struct merged_file {
    const char *name;                          /* borrowed */
    int64_t origin_ns;                         /* on the clock of the first file */
    int64_t capture_from_ns, capture_until_ns; /* on its own clock, if it was captured */
    uint32_t clock;
    bool dated, has_collectives, captured;
};

/* From the start of a process's first op in one file to the end of its last. */
struct process_span {
    int64_t start_ns, end_ns;
};

typedef ARRAY(struct process_span) span_array;

/* A zeroed one is empty. A clock is known by the first part that is on it. */
struct merger {
    struct trace *trace;
    ARRAY(struct merged_file) parts;
    index_array clocks;                              /* for each process */
    ARRAY(span_array) windows;                       /* for each process */
    struct map processes, threads, devices, streams; /* from the producer's numbers to rows */
    struct map gpus;                                 /* from a UUID's name to a gpu */
    struct map hosts;                                /* from a name to a clock */
    struct map ranks;                                /* to the part that has the rank */
    int64_t origin_ns;   /* of the first file whose origin is a date, or 0 */
    int64_t undated_ns;  /* of the first whose origin is not */
    bool guesses_clocks; /* see clocks_find_shifts() */
};

/* Copies the finished trace of the file NAME, without its steps. Successive profiles of one
 * process become one process. */
int merger_add(struct merger *merger, const struct trace *trace, const char *name,
               struct warnings *warnings, struct error *err);

/* Aligns the clocks, matches the collectives, and hands over the finished trace. */
struct trace *merger_finish(struct merger *merger, struct error *err);

void merger_free(struct merger *merger);
