/* The addresses of a capture's GPU memory, which the children of a replay will map. */
#pragma once

#include "trace/capture/capture.h"

struct address_span {
    uint64_t start, end;
};
typedef ARRAY(struct address_span) span_array;

enum {
    GRANULE_BYTES = 2 << 20 /* in which the driver maps memory */
};

/* Appends, in order, the whole granules that CAPTURE's device regions lie in. */
void granules_find(span_array *spans, const struct capture *capture);

/* The GPU memory that a replay of CAPTURE maps. */
int64_t room_bytes(const struct capture *capture);

/* For each piece of CAPTURE, whether it is of a region's `before` and the steps may change it. The
 * caller frees the result. */
bool *changing_pieces_find(const struct capture *capture);

/* The memory that a copy of those takes. */
int64_t room_backup_bytes(const struct capture *capture);

/* Appends the ranges of addresses to reserve for CAPTURE. */
void room_spans_find(span_array *spans, const struct capture *capture);

/* Whether they are free in this process, and clear of where it will map next. If not, another start
 * of the program lays it out anew. */
bool room_is_free(const struct capture *capture);
