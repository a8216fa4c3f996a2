/* What a kernel does to a tensor that it has a descriptor for. */
#pragma once

#include "replay/footprint/descriptor.h"

/* What is known of a kernel and one of its operands. */
struct evidence {
    uint8_t uses;    /* of its code (replay/footprint/code.h) */
    bool dense;      /* kernel_is_dense() */
    bool probed;     /* the rest holds */
    bool written;    /* some of the operand's bytes were */
    bool sensitive;  /* poison has shown in this kernel's results, so they are not all NaNs */
    bool influenced; /* the operand's old content showed in a result */
};

/* Whether the kernel called NAME is one of cuBLAS's dense products, which use every element of any
 * operand that they use at all. */
bool kernel_is_dense(const char *name);

/* The `access` and `exact` of all rows of OPERAND. No access means that the bytes that were written
 * are all there is to it. */
struct mem_access operand_judge(const struct operand *operand, struct evidence evidence);
