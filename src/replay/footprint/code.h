/* What a capture's machine code tells of accesses that the Sanitizer API does not report. */
#pragma once

#include "trace/capture/capture.h"

/* The instructions that a kernel has, whether or not a launch reaches them. */
enum {
    USES_MAP_LOADS = 1 << 0, /* through tensor maps */
    USES_MAP_STORES = 1 << 1,
    USES_MAP_REDUCTIONS = 1 << 2,
    USES_MAPS = (1 << 3) - 1,
    USES_BULK_COPIES = 1 << 3, /* which only newer versions of the API report */
    USES_UNKNOWN = 1 << 4,     /* its code was not found */
};

struct code {
    uint8_t *uses;  /* of each function */
    bool *constant; /* each region: whether it is in constant memory */
};

/* Fills zeroed CODE from the modules of TRACE's capture. Free it either way. */
int code_read(struct code *code, const struct trace *trace, struct error *err);
void code_free(struct code *code);
