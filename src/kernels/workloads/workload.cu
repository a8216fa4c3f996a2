/* The kernels of weir-workload, as one module. workload_args.h says what each does. */
#include "kernels/device.cuh"

#include "kernels/workloads/workload_args.h"

#include "kernels/workloads/workload_decode.cuh"
#include "kernels/workloads/workload_train.cuh"

extern "C" __global__ void fill_normal(fill_normal_args args)
{
    const int64_t i = element_index();

    if (i >= args.count)
        return;

    /* Box and Muller's method, on two hashes of the index. */
    const uint32_t first = bits_mix(bits_mix(args.seed + uint32_t(i >> 32)) + uint32_t(i));
    const uint32_t second = bits_mix(first + 1);
    const float radius = sqrtf(-2 * logf(float((first >> 8) + 1) * 0x1p-24f));
    const float angle = float(second >> 8) * 0x1p-24f * 6.2831853f;
    const float value = args.mean + args.deviation * radius * cosf(angle);

    if (args.floats)
        args.floats[i] = value;
    else
        args.halves[i] = fp16(value);
}

extern "C" __global__ void dag_node(dag_node_args args)
{
    const int64_t i = element_index();

    if (i < args.count)
        args.out[i] = dag_word(args.salt, i, args.a ? args.a[i] : 0, args.b ? args.b[i] : 0);
}
