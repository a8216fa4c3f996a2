/* Running a capture's kernels to see what they touch. Call these only in a child (base/child.h)
 * that has not used CUDA, in this order. Each appends the accesses of all kernels, in any order. */
#pragma once

#include "replay/footprint/code.h"
#include "replay/footprint/mem_accesses.h"

struct pass;

/* In memory that the parent shares. */
struct pass_status {
    uint32_t running;  /* the kernel's captured op that is being observed, or NONE */
    uint32_t unprobed; /* kernels that await their probes */
    bool cramped;      /* ranges were left conservative for lack of memory on the GPU */
    uint32_t mem_access_count;
};

struct pass_order {
    const struct trace *trace;
    const struct code *code;
    const bool *spared; /* each captured op: a kernel that is not to be run */
    struct pass_status *status;
};

/* Runs each captured op once. What a kernel may write through tensor maps stays conservative. Fails
 * with STATUS_MISSING without a GPU or the Sanitizer API. ORDER must outlive the pass. */
int pass_observe(struct pass **made, const struct pass_order *order, mem_access_array *mem_accesses,
                 struct error *err);

/* Runs the captured ops again, and the unprobed kernels several times, to learn how they use each
 * tensor.
 */
int pass_probe(struct pass *pass, mem_access_array *mem_accesses, struct error *err);

/* Fails unless the Sanitizer API can be loaded. Needs no GPU. */
int pass_check(struct error *err);
