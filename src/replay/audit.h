/* The logic of a verification: what to poison, what to compare, and what the differences mean. */
#pragma once

#include "model/flow.h"
#include "model/verification.h"
#include "replay/casting.h"

/* As a float it is no number, and as an integer -1. */
#define POISON 0xff

/* Bytes within one chunk of a region, that have one first toucher and one last writer. */
struct parcel {
    int64_t offset; /* in the region */
    uint32_t size_bytes, region;
    uint32_t writer; /* NONE for the rest of a chunk that the program changed */
    uint32_t opener; /* the deed that writes all of it before anything reads it, or NONE */
};

/* What a parcel held after a run. */
struct finding {
    uint64_t hash;
    uint32_t differing_bytes, first; /* from the program's memory, if that was compared */
};

struct audit {
    const struct trace *trace;
    bool against_program;
    ARRAY(struct parcel) parcels; /* by region, then by offset */
    dependence_array dependences;

    /* For each parcel, shared with the children: at the start, after each of two runs on one
     * stream, and after the schedule in question. */
    struct finding *initial, *serial[2], *scheduled;
    bool *real; /* for each deed, whether it runs; stand-ins' bytes are not poisoned */
};

/* Fills a zeroed AUDIT for TRACE, whose capture has footprints, with all deeds real that can be.
 * Close it either way. */
int audit_open(struct audit *audit, const struct trace *trace, bool against_program,
               struct error *err);
void audit_close(struct audit *audit);

/* Makes `real` say what ROLES, those of GRAPH, do. */
void audit_cast(struct audit *audit, const struct graph *graph, const struct role *roles);

static inline bool parcel_is_poisoned(const struct audit *audit, const struct parcel *parcel)
{
    return parcel->opener != NONE && audit->real[parcel->opener];
}

/* Compares the findings of GRAPH's run with the others. */
int audit_judge(struct verification *verification, const struct audit *audit,
                const struct graph *graph, struct error *err);
