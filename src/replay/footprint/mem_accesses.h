/* Lists of accesses that may be in any order and overlap, on their way into a capture. */
#pragma once

#include "trace/capture/capture.h"

typedef __typeof__(((struct capture *)0)->mem_accesses) mem_access_array;

enum {
    RANGE_LIMIT = 1 << 15 /* for one kind of access by one captured op, or for one tensor */
};

/* Joins the MEM_ACCESSES of one captured op, of which those with the same access do not overlap.
 * Where more than RANGE_LIMIT of those remain, the narrowest gaps are bridged, and so are no longer
 * exact. */
void mem_accesses_thin(mem_access_array *mem_accesses);

/* Orders MEM_ACCESSES as a capture's are, and keeps what they say of each byte. O(n log n). */
void mem_accesses_settle(mem_access_array *mem_accesses);

/* The addresses from `start` to `end`, and what to add to them. */
struct shift {
    uint64_t start, end, offset;
};
typedef ARRAY(struct shift) shift_array;

/* Sorts SHIFTS and cuts off their overlaps. */
void shifts_settle(shift_array *shifts);

/* Appends the parts of MEM_ACCESS that settled SHIFTS cover, at their new addresses. */
void mem_accesses_add_shifted(mem_access_array *mem_accesses, struct mem_access mem_access,
                              const shift_array *shifts);

/* Appends, as CAPTURED_OP's conservative ACCESS, each region that a word of BYTES points into. */
void mem_accesses_add_named(mem_access_array *mem_accesses, const struct capture *capture,
                            const uint8_t *bytes, size_t size_bytes, uint32_t captured_op,
                            uint8_t access);

/* The same for the words of CAPTURED_OP's arguments. */
void mem_accesses_add_arguments(mem_access_array *mem_accesses, const struct capture *capture,
                                uint32_t captured_op, uint8_t access);
