/* Rows of bytes at regular distances: what a copy moves, or a tensor map describes. */
#pragma once

#include "replay/footprint/mem_accesses.h"

enum {
    TENSOR_AXES = 4
};

/* It has no padding, so that tensors compare as bytes. */
struct tensor {
    uint64_t address;
    int64_t row_bytes;
    struct axis {
        int64_t count, stride_bytes; /* a count of 0 stands for 1 */
    } axes[TENSOR_AXES];
};

/* The bytes from its first to its last; a double, as those of a damaged one fit no integer. */
double tensor_extent_bytes(const struct tensor *tensor);

/* Sorts the axes by stride, and drops those that only repeat or continue the rows. Two descriptions
 * of one tensor then tend to be equal. Its extent must be below ADDRESS_LIMIT. */
void tensor_simplify(struct tensor *tensor);

/* Appends the rows of such a TENSOR as accesses that are otherwise like LIKE. Beyond RANGE_LIMIT
 * rows, the nearest are taken together with their gaps, and are not exact. */
void mem_accesses_add_tensor(mem_access_array *mem_accesses, struct tensor tensor,
                             struct mem_access like);
