/* Hashing, copying and poisoning lists of ranges. */
#include "kernels/ranges.h"

__device__ static gpu_range range_take(const range_arguments &arguments)
{
    return ((const gpu_range *)arguments.ranges)[blockIdx.x];
}

#define RANGE_THREAD ((uint64_t)blockIdx.y * blockDim.x + threadIdx.x)
#define RANGE_STRIDE ((uint64_t)gridDim.y * blockDim.x)

/* The finalizer of SplitMix64. */
__device__ static uint64_t weight_of(uint64_t address)
{
    address = (address ^ address >> 30) * 0xbf58476d1ce4e5b9;
    address = (address ^ address >> 27) * 0x94d049bb133111eb;
    return (address ^ address >> 31) | 1;
}

/* The word at AT, with zeros for the bytes outside RANGE. */
__device__ static uint32_t word_load(const gpu_range &range, uint64_t at)
{
    uint32_t word = 0;

    if (at >= range.address && at + 4 <= range.address + range.size_bytes)
        return *(const uint32_t *)at;
    for (uint32_t i = 0; i < 4; i++)
        if (at + i - range.address < range.size_bytes)
            word |= (uint32_t)((const uint8_t *)at)[i] << 8 * i;
    return word;
}

/* A hash is the sum of the 32-bit words, each times a 64-bit weight for its address. So it does not
 * depend on how the bytes are cut into ranges, a change of one word always shows, and any other
 * change hides with a chance of at most 2^-32. */
extern "C" __global__ void weir_ranges_hash(range_arguments arguments)
{
    const gpu_range range = range_take(arguments);
    unsigned long long sum = 0;

    for (uint64_t at = range.address / 4 * 4 + 4 * RANGE_THREAD;
         at < range.address + range.size_bytes; at += 4 * RANGE_STRIDE)
        sum += word_load(range, at) * weight_of(at - range.address + range.other);
    if (sum)
        atomicAdd((unsigned long long *)arguments.sums + range.slot, sum);
}

extern "C" __global__ void weir_ranges_copy(range_arguments arguments)
{
    const gpu_range range = range_take(arguments);

    for (uint64_t i = RANGE_THREAD; i < range.size_bytes; i += RANGE_STRIDE)
        ((uint8_t *)range.address)[i] = ((const uint8_t *)range.other)[i];
}

extern "C" __global__ void weir_ranges_poison(range_arguments arguments)
{
    const gpu_range range = range_take(arguments);

    for (uint64_t i = RANGE_THREAD; i < range.size_bytes; i += RANGE_STRIDE)
        ((uint8_t *)range.address)[i] = POISON;
}
