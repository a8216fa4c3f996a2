/* What graphed.c shares with its kernels. Each of their threads works on one word. */
#pragma once

#include <stdint.h>

enum {
    PAGE_WORDS = 64, /* and the threads of a block */
    ROW_PAGES = 4,
    ROW_WORDS = ROW_PAGES * PAGE_WORDS,
    OVERFLOW_WORD = 0xffff,
};

/* clang-format off */
#define GRAPHED_KERNELS(X) \
    X(row_mix) X(row_join) X(row_padded) X(cache_append) X(cache_attend) X(expert_apply) \
    X(overflow_flag) X(overflow_first) X(overflow_row) X(row_hidden) X(row_indirect)
/* clang-format on */

/* As in PyTorch, whose kernels get arrays of which only the start is initialised. */
struct padded_arguments {
    uint32_t *to;
    const uint32_t *from;
    uint64_t unused[40];
};
