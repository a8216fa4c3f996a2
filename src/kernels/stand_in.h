/* What the stand-in kernels share with their launcher. */
#pragma once

#include <stdint.h>

/* There is a kernel weir_stand_in_N for each of these counts of registers. Each is the most that
 * still lets an SM hold some number of warps, so that together they give every occupancy. */
#define STAND_IN_REGISTERS(X) X(32) X(40) X(48) X(56) X(64) X(72) X(80) X(96) X(128) X(168) X(255)

/* When the first block began to hold its SM and the last one ceased, on the GPU's clock. */
struct stamp {
    int64_t start_ns, end_ns;
};

/* Addresses are the device's. */
struct stand_in_arguments {
    int64_t hold_ns; /* for each block */
    uint64_t stamp;  /* a struct stamp to fill */
    /* For a node of a graph, whose arguments are the same in each launch: `stamp` is then a pair of
     * counters that start at 0, followed by a stamp for each launch. */
    uint32_t repeated;
    uint32_t wall_clock; /* the hold goes on while another process has the GPU */

    /* For a collective: the kernel sets word `arrival` of the `arrivals` uint32_t at `barrier`, and
     * holds once all are set. After `patience_ns` it sets the uint32_t at `gave_up`, which ends
     * every such wait. */
    uint32_t arrivals, arrival;
    uint64_t barrier, gave_up;
    int64_t patience_ns;
};
