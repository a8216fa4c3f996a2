/* Joins the traces of several files into one, on one clock. */
#pragma once

#include "trace/import/flaws.h"

/* The processes and the clock of one file. */
struct part {
    const char *name;                          /* borrowed */
    int64_t origin_ns;                         /* on the clock of the first file */
    int64_t capture_from_ns, capture_until_ns; /* on its own clock, if it was captured */
    bool has_collectives, captured;
};

/* A zeroed one is empty. */
struct merger {
    struct trace *trace;
    ARRAY(struct part) parts;
    index_array process_parts; /* for each process */
    struct map cards;          /* from a UUID's name to a gpu */
    struct map ranks;          /* to the part that has the rank */
    int64_t origin_ns;         /* of the first file whose origin is a date, or 0 */
    int64_t undated_ns;        /* of the first whose origin is not */
};

/* Copies the finished trace of the file NAME, without its steps. */
int merger_add(struct merger *merger, const struct trace *trace, const char *name,
               struct warnings *warnings, struct error *err);

/* Aligns the clocks, matches the collectives, and hands over the finished trace. */
struct trace *merger_finish(struct merger *merger, struct warnings *warnings, struct error *err);

void merger_free(struct merger *merger);
