/* Spans: a capture's footprints, divided among the pointers through which they were reached. A byte
 * is put down to the nearest pointer at or below it in the captured op's arguments. That is a
 * guess, which only a replay can verify. */
#pragma once

#include "trace/capture/capture.h"

struct pointer_span {
    uint64_t address,
        end; /* from the pointer, which may lie before the first access, to the last */
    uint32_t captured_op;
    uint32_t first_mem_access, mem_access_count; /* in `mem_accesses` */
    bool writes;
    bool fixed;       /* changing the captured op's pointers would not move it */
    bool end_pointer; /* the captured op also has a pointer to `end`, which has to move with it */
};

struct pointer_spans {
    ARRAY(struct pointer_span) all; /* by captured op, then by address; no two of one overlap */
    __typeof__((struct capture){0}.mem_accesses)
        mem_accesses; /* the capture's, cut where a span begins */
};

/* Fills zeroed SPANS in O(n log n). */
void spans_find(struct pointer_spans *spans, const struct capture *capture);
void spans_free(struct pointer_spans *spans);
