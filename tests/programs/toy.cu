#include "toy.cuh"

__device__ uint32_t tally[TOY_WORDS];
__constant__ uint32_t bias[1] = {1};

/* Its arguments have gaps between them. */
extern "C" __global__ void affine(uint32_t *to, uint8_t factor, const uint32_t *from,
                                  uint32_t offset)
{
    store(to + WORD, load(from + WORD) * factor + offset + WORD);
}

extern "C" __global__ void sum(uint32_t *to, const uint32_t *left, const uint32_t *right)
{
    store(to + WORD, load(left + WORD) + 6 * load(right + WORD));
}

/* It reads each word first. */
extern "C" __global__ void clear(uint32_t *words)
{
    if (load(words + WORD))
        store(words + WORD, 0U);
}

extern "C" __global__ void spread(spread_arguments arguments)
{
    store(arguments.to + WORD * arguments.stride, load(arguments.from + WORD));
}

/* Its source is in no argument. */
extern "C" __global__ void follow(uint32_t *to, const uint32_t *const *from)
{
    store(to + WORD, ~load(load(from) + WORD));
}

/* Along a list. */
extern "C" __global__ void advance(uint64_t *to, const uint64_t *const *from)
{
    if (!WORD)
        store(to, load(load(from)));
}

/* The result of these atomics is the same in any order. */
extern "C" __global__ void total(uint32_t *to, const uint32_t *from)
{
    add(to + threadIdx.x, load(from + WORD));
}

/* And that of these is not. */
extern "C" __global__ void ticket(uint32_t *to, uint32_t *counter)
{
    dawdle();
    store(to + WORD, add(counter, 1U));
}

/* Nor is a sum of floats, of which each thread of a block has one. */
extern "C" __global__ void blend(float *to, const uint32_t *from)
{
    dawdle();
    add(to + threadIdx.x, (float)load(from + WORD));
}

extern "C" __global__ void tallied(uint32_t *to, const uint32_t *from)
{
    uint32_t value = load(GLOBAL(tally) + WORD) + load(from + WORD) * load(GLOBAL(bias));

    store(GLOBAL(tally) + WORD, value);
    store(to + WORD, value);
}

/* A collective in name only. */
extern "C" __global__ void ncclDevKernel_AllReduce(uint32_t *to, const uint32_t *from)
{
    store(to + WORD, 2 * load(from + WORD));
}
