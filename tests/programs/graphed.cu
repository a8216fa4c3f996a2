#include "graphed.h"
#include "toy.cuh"

#ifndef SCRAMBLE_ROUNDS
#define SCRAMBLE_ROUNDS 2000
#endif

/* For a programmatic dependent launch. */
#ifdef __CUDACC__
#define previous_await() cudaGridDependencySynchronize()
#else
#define previous_await()
#endif

/* On a GPU, a kernel has to take a while for its order to matter. */
__device__ static uint32_t scramble(uint32_t word)
{
#ifdef __CUDACC__
    for (int i = 0; i < SCRAMBLE_ROUNDS; i++)
        word = (word ^ word >> 13) * 0x9e3779b1 + i;
#endif
    return (word ^ word >> 15) * 0x85ebca6b + 1;
}

extern "C" __global__ void row_mix(uint32_t *to, const uint32_t *from, uint32_t salt)
{
    previous_await();
    store(to + WORD, scramble(load(from + WORD) + salt) + load(from + (WORD + 1) % ROW_WORDS));
}

extern "C" __global__ void row_join(uint32_t *to, const uint32_t *left, const uint32_t *right)
{
    previous_await();
    store(to + WORD, scramble(load(left + WORD)) + load(right + WORD));
}

extern "C" __global__ void row_padded(padded_arguments arguments)
{
    store(arguments.to + WORD, scramble(load(arguments.from + WORD)));
}

/* It reads through a pointer that looks like none. */
extern "C" __global__ void row_hidden(uint32_t *to, const uint32_t *from, uint64_t inverted)
{
    store(to + WORD, scramble(load(from + WORD)) + load((const uint32_t *)~inverted + WORD));
}

/* A block table says which pages of the cache are a sequence's. */
extern "C" __global__ void cache_append(uint32_t *cache, const uint32_t *table,
                                        const uint32_t *from)
{
    store(cache + load(table + blockIdx.x) * PAGE_WORDS + threadIdx.x, load(from + WORD));
}

extern "C" __global__ void cache_attend(uint32_t *to, const uint32_t *table, const uint32_t *cache)
{
    store(to + WORD, scramble(load(cache + load(table + blockIdx.x) * PAGE_WORDS + threadIdx.x)));
}

/* It updates only the tokens that are routed to it. */
extern "C" __global__ void expert_apply(uint32_t *tokens, const uint32_t *routes,
                                        const uint32_t *from)
{
    if (load(routes + WORD))
        store(tokens + WORD, scramble(load(tokens + WORD)) + load(from + WORD));
}

/* The first does not touch the flag unless there is an overflow, and the second only reads it. */
extern "C" __global__ void overflow_flag(uint32_t *flag, const uint32_t *checked,
                                         const uint32_t *from)
{
    if (!WORD && load(checked) == OVERFLOW_WORD)
        store(flag, load(from));
}

extern "C" __global__ void overflow_first(uint32_t *flag, const uint32_t *checked,
                                          const uint32_t *from)
{
    if (!WORD && !load(flag) && load(checked) == OVERFLOW_WORD)
        store(flag, load(from));
}

/* It reads a whole row, and writes that only on overflow. */
extern "C" __global__ void overflow_row(uint32_t *row, const uint32_t *checked,
                                        const uint32_t *from)
{
    uint32_t word = load(row + WORD);

    if (load(checked) == OVERFLOW_WORD)
        store(row + WORD, scramble(word) + load(from + WORD));
}

/* The row that it updates is in no argument. */
extern "C" __global__ void row_indirect(uint32_t *const *rows, const uint32_t *index,
                                        const uint32_t *from)
{
    uint32_t *row = load(rows + load(index));

    store(row + WORD, scramble(load(row + WORD)) + load(from + WORD));
}
