/* What the kernels of ranges.cu share with the host. They hash, copy and poison lists of byte
 * ranges, of any number and alignment, in one launch. */
#pragma once

#include <stdint.h>

enum {
    RANGE_THREADS = 256,
    /* As a float of any width it is a NaN, and as an integer -1. */
    POISON = 0xff,
};

struct gpu_range {
    uint64_t address;
    /* A copy's source. A hash takes the bytes to lie here, so that moving them does not change it.
     */
    uint64_t other;
    uint32_t size_bytes;
    uint32_t slot; /* of the sum to which its hash is added */
};

/* For a grid with a range for each x, whose blocks in y share the work. */
struct range_arguments {
    uint64_t ranges; /* of struct gpu_range */
    uint64_t sums;   /* of uint64_t */
};
