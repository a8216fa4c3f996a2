/* The host's side of kernels/ranges.h. All functions need one context to be current throughout. */
#pragma once

#include "base/array.h"
#include "kernels/driver.h"
#include "kernels/ranges.h"

enum range_kernel {
    RANGES_HASH,
    RANGES_COPY,
    RANGES_POISON,
    RANGE_KERNELS
};

/* A zeroed one is empty. What it takes on the GPU stays for as long as the context does. */
struct range_list {
    ARRAY(struct gpu_range) ranges;
    CUfunction kernels[RANGE_KERNELS];
    CUdeviceptr on_gpu; /* the ranges, and after them the sums */
    size_t room_bytes;
    uint32_t sum_count;
};

/* Appends SIZE_BYTES at ADDRESS, as one range for each MiB. Returns -1 when out of memory. */
int range_list_add(struct range_list *list, uint64_t address, uint64_t other, int64_t size_bytes,
                   uint32_t slot);

/* Puts the ranges on the GPU, with SUM_COUNT sums that are zero, and waits for STREAM. */
int range_list_upload(struct range_list *list, uint32_t sum_count, CUstream stream,
                      struct error *err);

/* Launches KERNEL on the uploaded ranges from FIRST up to END, if there are any. */
int range_list_launch(const struct range_list *list, enum range_kernel kernel, uint32_t first,
                      uint32_t end, CUstream stream, struct error *err);

/* Waits for STREAM, and moves the sums to SUMS, unless that is NULL. They are zero afterwards. */
int range_list_collect(const struct range_list *list, uint64_t *sums, CUstream stream,
                       struct error *err);
