/* A program whose footprints are known. Each launch of a step is in a range of its own name, and
 * works on a buffer of its own, whose name and address it prints. Hopper only.
 *
 * With the argument `fragile`, the first kernel is one that poison makes fail. With `stale`,
 * it also needs the result of a collective. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

#include "accesses.h"
#include "base/array.h"
#include "base/embed.h"
#include "program.h"

extern const char accesses_fatbin[];
EMBED(accesses_fatbin, "accesses.fatbin");

enum {
    STEPS = 12,
    BUFFER_BYTES = 512 << 10,
    SOURCE_AT = 384 << 10,
    ROWS = 8,
    THREADS = 256,
};

#define MEMBER(name) CUfunction name;
static struct {
    ACCESS_KERNELS(MEMBER)
} kernels;

static CUstream stream;

static void launch(CUfunction kernel, unsigned blocks, unsigned threads, void **arguments)
{
    MUST(cuLaunchKernel, kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
}

static void scatter(CUdeviceptr to, CUdeviceptr from, uint32_t stride, uint32_t count)
{
    launch(kernels.scatter, count / THREADS + 1, THREADS, (void *[]){&to, &from, &stride, &count});
}

static void odd(CUdeviceptr buffer)
{
    scatter(buffer + 3, buffer + SOURCE_AT + 1, 1, 70001);
}

static void strided(CUdeviceptr buffer)
{
    scatter(buffer, buffer + SOURCE_AT, 3, 1000);
}

static void crowded(CUdeviceptr buffer)
{
    scatter(buffer, buffer + SOURCE_AT, 2, 40000);
}

static void counted(CUdeviceptr buffer)
{
    static uint32_t expected = 0x01010101;

    launch(kernels.tick, 1, 1, (void *[]){&buffer, &expected});
    expected++;
}

static void mixed(CUdeviceptr buffer)
{
    launch(kernels.mixed, 1, 1, (void *[]){&buffer, &(uint32_t){0}});
}

/* Two tensors of ROWS rows that take turns, with a gap after each pair of rows. */
static void maps_make(CUtensorMap maps[2], CUdeviceptr buffer)
{
    for (size_t i = 0; i < 2; i++)
        MUST(cuTensorMapEncodeTiled, &maps[i], CU_TENSOR_MAP_DATA_TYPE_UINT32, 2,
             (void *)(uintptr_t)(buffer + i * TILE_BYTES), (cuuint64_t[]){TILE_WORDS, ROWS},
             (cuuint64_t[]){(cuuint64_t)4 * TILE_BYTES}, (cuuint32_t[]){TILE_WORDS, 1},
             (cuuint32_t[]){1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
             CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static void tiles(CUfunction kernel, CUdeviceptr buffer, unsigned rows, uint32_t accumulate)
{
    CUtensorMap maps[2];

    maps_make(maps, buffer);
    launch(kernel, rows, 1, (void *[]){&maps[0], &maps[1], &accumulate});
}

/* It writes what the step before wrote. */
static void stored(CUdeviceptr buffer)
{
    tiles(kernels.tiles, buffer, ROWS, false);
}

static void partial(CUdeviceptr buffer)
{
    tiles(kernels.tiles, buffer, 3, false);
}

static void accumulated(CUdeviceptr buffer)
{
    tiles(kernels.tiles, buffer, ROWS, true);
}

static void dense(CUdeviceptr buffer)
{
    tiles(kernels.nvjet_tiles, buffer, ROWS, true);
}

static void reduced(CUdeviceptr buffer)
{
    tiles(kernels.tiles_reduce, buffer, ROWS, false);
}

static void loaded(CUdeviceptr buffer)
{
    CUtensorMap maps[2];

    maps_make(maps, buffer);
    launch(kernels.tiles_read, ROWS, 1, (void *[]){&maps[1], &(CUdeviceptr){buffer + SOURCE_AT}});
}

/* Puts the descriptors of maps_make() in the GPU's memory, the first time. */
static void table_make(CUdeviceptr *table, CUdeviceptr buffer)
{
    CUtensorMap maps[2];

    if (!*table) {
        maps_make(maps, buffer);
        MUST(cuMemAlloc, table, sizeof maps);
        MUST(cuMemcpyHtoDAsync, *table, maps, sizeof maps, stream);
    }
}

static void far(CUdeviceptr buffer)
{
    static CUdeviceptr table;

    table_make(&table, buffer);
    launch(kernels.tiles_far, ROWS, 1, (void *[]){&table});
}

static void made(CUdeviceptr buffer)
{
    static CUdeviceptr table;
    CUtensorMap maps[2];

    table_make(&table, buffer);
    maps_make(maps, buffer);
    launch(kernels.tiles_made, 1, 32, (void *[]){&maps[1], &table});
}

static void fragile(CUdeviceptr buffer)
{
    tiles(kernels.tiles_fragile, buffer, ROWS, 0x01010101);
}

static void stale(CUdeviceptr buffer)
{
    MUST(cuMemsetD8Async, buffer + TILE_BYTES, 0, 4, stream);
    launch(kernels.ncclKernel_fill, 1, 1,
           (void *[]){&(CUdeviceptr){buffer + TILE_BYTES}, &(uint32_t){0x01010101}});
    fragile(buffer);
}

int main(int argc, char **argv)
{
#define CASE(name) #name, name, 0
    static struct {
        const char *name;
        void (*run)(CUdeviceptr buffer);
        CUdeviceptr buffer;
    } cases[] = {
        {CASE(odd)},    {CASE(strided)}, {CASE(crowded)},     {CASE(counted)}, {CASE(mixed)},
        {CASE(stored)}, {CASE(partial)}, {CASE(accumulated)}, {CASE(dense)},   {CASE(reduced)},
        {CASE(loaded)}, {CASE(far)},     {CASE(made)},
    };
    CUmodule module;

    if (argc > 1) {
        cases[0].name = argv[1];
        cases[0].run = !strcmp(argv[1], "stale") ? stale : fragile;
    }
    cuda_start();
    stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    MUST(cuModuleLoadData, &module, accesses_fatbin);
#define FIND(name) MUST(cuModuleGetFunction, &kernels.name, module, #name);
    ACCESS_KERNELS(FIND)
    for (size_t i = 0; i < LENGTH(cases); i++) {
        MUST(cuMemAlloc, &cases[i].buffer, BUFFER_BYTES);
        MUST(cuMemsetD8Async, cases[i].buffer, 1, BUFFER_BYTES, stream);
        printf("%s %llu\n", cases[i].name, cases[i].buffer);
    }
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA("step");
        for (size_t i = 0; i < LENGTH(cases); i++) {
            nvtxRangePushA(cases[i].name);
            cases[i].run(cases[i].buffer);
            nvtxRangePop();
        }
        MUST(cuCtxSynchronize);
        nvtxRangePop();
    }
    return 0;
}
