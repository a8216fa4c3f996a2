/* What weir has done in this process so far, which a comparison must allow for. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/time.h"

/* The most that the GPU is taken to lose over an added wait or empty kernel. */
#define ADDED_OP_NS (10 * NS_PER_US)

/* A call of ours that takes longer than this has waited for room in a queue, as the program's next
 * call would have. */
#define ADDED_CALLS_MOST_NS (50 * NS_PER_US)

extern struct live_cost {
    _Atomic uint64_t calls;    /* that were watched */
    _Atomic uint64_t switches; /* between merged streams */
    _Atomic int64_t nodes;     /* of the graphs that were launched */
    _Atomic int64_t spent_ns;  /* on following the rules, beyond the delays that they ask for */
} live_cost;
