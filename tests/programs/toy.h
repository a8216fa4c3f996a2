/* What toy.c shares with its kernels. Each of their threads works on one word. */
#pragma once

#include <stdint.h>

enum {
    TOY_THREADS = 64,
    TOY_WORDS = 2048,
    TOY_BYTES = TOY_WORDS * sizeof(uint32_t),
};

/* clang-format off */
#define TOY_KERNELS(X) \
    X(affine) X(sum) X(spread) X(follow) X(advance) X(total) X(ticket) X(blend) X(clear) X(tallied) \
    X(ncclDevKernel_AllReduce)
/* clang-format on */

/* times(unsigned *, const unsigned *), which is in two modules. */
#define TIMES_NAME "_Z5timesPjPKj"

struct spread_arguments {
    uint32_t *to;
    uint16_t stride;
    const uint32_t *from;
};
