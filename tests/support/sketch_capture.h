/* Captures with footprints, written by hand for a sketch or any other trace. They have no code and
 * no memory to replay. Every function aborts on failure. */
#pragma once

#include "trace/capture/capture.h"

/* A sketched capture has two regions of SKETCH_REGION_BYTES: on the device, and pinned. */
#define SKETCH_DEVICE UINT64_C(0x7f0000000000)
#define SKETCH_PINNED UINT64_C(0x7e0000000000)
#define SKETCH_REGION_BYTES (INT64_C(1) << 30)

enum {
    SKETCH_CONSERVATIVE = 1 << 7 /* with an access: the access is not exact */
};

/* Captures COUNT steps of a finished TRACE from FIRST_STEP on, and finds its steps if it has none.
 * Each op in or between them that has a call gets a kernel's captured op, with no arguments or
 * touches. */
void sketch_capture(struct trace *trace, uint32_t first_step, uint32_t count);

/* The captured op of the Nth captured op that is called NAME, from 0; or NONE. */
uint32_t sketch_captured_op(const struct trace *trace, const char *name, uint32_t nth);

/* Adds an access to CAPTURED_OP, in any order. It must overlap none of the captured op's others. */
void sketch_mem_access(struct trace *trace, uint32_t captured_op, unsigned access, uint64_t address,
                       int64_t size_bytes);

/* The same for every captured op that is called NAME, of which there must be one. */
void sketch_mem_accesses(struct trace *trace, const char *name, unsigned access, uint64_t address,
                         int64_t size_bytes);

/* Appends a pointer to the arguments of the captured op at INDEX. */
void sketch_pointer(struct trace *trace, uint32_t index, uint64_t pointer);

/* Gives each captured op up to four touches, of any kind, in the device's first SPAN_BYTES (8 or
 * more). */
void sketch_random_mem_accesses(struct trace *trace, uint64_t seed, uint32_t span_bytes);
