/* The host's side of kernels/marks.h. All work goes to the legacy stream, and addresses are those
 * of this process. Nothing is given back before the child is stopped. */
#pragma once

#include "kernels/driver.h"
#include "kernels/marks.h"
#include "replay/footprint/mem_accesses.h"

enum marker_kernel {
    MARKS_COLLECT,
    MARKS_CLEAR,
    OUTPUT_RANGES_SAVE,
    OUTPUT_RANGES_RESTORE,
    OUTPUT_RANGES_POISON,
    OUTPUT_RANGES_JUDGE,
    OUTPUT_RANGES_COMPARE,
    MARKER_KERNELS
};

struct access_marker {
    struct collect_arguments job;
    CUdeviceptr on, off; /* a struct marks for the patches, and one with which they do nothing */
    CUfunction kernels[MARKER_KERNELS];
    struct mark_run *runs; /* room for the job's capacity */
    bool cramped;          /* a page has had to take a coarse slot */
};

/* Makes empty marks for the kernels of CAPTURE, in at most a third of the free memory. */
int marker_open(struct access_marker *marker, const struct capture *capture, struct error *err);

/* ARGUMENTS are those that KERNEL takes. */
int marker_launch(const struct access_marker *marker, enum marker_kernel kernel, uint32_t blocks,
                  void *arguments, struct error *err);

/* Waits for the GPU, makes the marks CAPTURED_OP's thinned MEM_ACCESSES in place of their old
 * content, and clears the marks. Sets INFLUENCED, unless it is NULL, from the tally. */
int marker_collect(struct access_marker *marker, uint32_t captured_op,
                   mem_access_array *mem_accesses, bool *influenced, struct error *err);
