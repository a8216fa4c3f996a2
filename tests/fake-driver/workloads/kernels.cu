/* The workloads' kernels, compiled for the CPU. Their threads run as block.c's fibers. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>

#include "fake-driver/kernels.h"

#undef __shared__
#undef __launch_bounds__
#define __shared__ static /* blocks run one at a time */
#define __launch_bounds__(...)
#define __syncthreads fake_block_barrier
#define rsqrtf(x) (1 / sqrtf(x))

template <typename T> static T __shfl_xor_sync(unsigned, T value, unsigned lane_mask)
{
    uint32_t bits;

    static_assert(sizeof value == sizeof bits);
    memcpy(&bits, &value, sizeof bits);
    bits = fake_warp_shuffle(bits, lane_mask);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

#include "kernels/norm.cu"
#include "kernels/workloads/workload.cu"

#define ENTRY(name, Args)                                                                          \
    {#name, [](void **arguments) { name(*static_cast<const Args *>(arguments[0])); }},
#define NORM(name) ENTRY(name, norm_args) ENTRY(name##_packed, norm_args)
#define KERNEL(name) ENTRY(name, name##_args)

fake_code *fake_workload_code_find(const char *name)
{
    static const struct {
        const char *name;
        fake_code *code;
    } kernels[] = {
#include "kernels/workloads/workload.def"
        NORM(norm_fp32) NORM(norm_fp16) NORM(norm_bf16)};

    for (const auto &kernel : kernels) {
        if (!strcmp(name, kernel.name))
            return kernel.code;
    }
    return nullptr;
}
