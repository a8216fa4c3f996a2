/* Between the fake driver and the kernels that it runs, which are C++. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs one thread of a kernel. */
typedef void fake_code(void **arguments);

/* The code of the kernel NAME in CUBIN, or NULL. */
fake_code *fake_code_find(const char *name, const void *cubin, size_t size_bytes);

/* The code of the workloads' kernel NAME, or NULL. libfake-workloads.so defines it. */
fake_code *fake_workload_code_find(const char *name);

typedef int fake_patch(void *data, uint64_t pc, void *address, uint32_t size_bytes, uint32_t access,
                       const void *value);

/* NULL for an unknown NAME. */
fake_patch *fake_patch_find(const char *name);

extern struct fake_index {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;

/* As the Sanitizer tells a patch. */
enum fake_access {
    FAKE_READ = 1,
    FAKE_WRITE = 2,
    FAKE_ATOMIC = FAKE_READ | FAKE_WRITE,
};

/* Returns ADDRESS if the running kernel may access it, and else fails it and returns a dummy. */
void *fake_access(const void *address, size_t size_bytes, enum fake_access access);

/* The variable NAME of the running kernel's module. */
void *fake_global(const char *name);

/* __syncthreads() and __shfl_xor_sync(), for the workloads' kernels only. */
void fake_block_barrier(void);
uint32_t fake_warp_shuffle(uint32_t value, unsigned lane_mask);

#ifdef __cplusplus
}
#endif
