/* Ranks that use the fake NCCL: ranks SCENE PROCESSES [STEPS].
 *
 * The job has four ranks, of which the first PROCESSES run. Each step is a range named "step", and
 * the program prints a checksum of its state. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/embed.h"
#include "fake-driver/nccl/nccl.h"
#include "program.h"
#include "toy.h"

extern const char toy_fatbin[];
EMBED(toy_fatbin, "toy.fatbin");

enum {
    RANKS = 4,
    PART_BYTES = TOY_BYTES / RANKS,
    LAYERS = 20,
};

static int rank;
static pthread_barrier_t *barrier;
static ncclComm_t world, row, column;
static CUfunction affine_kernel, sum_kernel;
static CUstream trunk, side;
static CUdeviceptr state, a, b, c, d; /* of TOY_BYTES each */

static void launch(CUfunction kernel, void **arguments)
{
    MUST(cuLaunchKernel, kernel, TOY_WORDS / TOY_THREADS, 1, 1, TOY_THREADS, 1, 1, 0, trunk,
         arguments, NULL);
}

static void affine(CUdeviceptr to, CUdeviceptr from)
{
    launch(affine_kernel, (void *[]){&to, &(uint8_t){3}, &from, &(int){11}});
}

static void absorb(CUdeviceptr from)
{
    launch(sum_kernel, (void *[]){&state, &state, &from});
}

/* Starts a range NAME, which holds one collective, together with the other ranks. */
static void together(const char *name)
{
    MUST(cuCtxSynchronize);
    pthread_barrier_wait(barrier);
    nvtxRangePushA(name);
}

#define TOGETHER(name, ...) (together(name), __VA_ARGS__, nvtxRangePop())

static void all_to_all(void)
{
    ncclGroupStart();
    for (int peer = 0; peer < RANKS; peer++) {
        ncclSend(a + (size_t)peer * PART_BYTES, PART_BYTES, 0, peer, world, trunk);
        ncclRecv(b + (size_t)peer * PART_BYTES, PART_BYTES, 0, peer, world, trunk);
    }
    ncclGroupEnd();
}

/* The two sides put their calls in opposite orders, as in a 1F1B pipeline. */
static void exchange(void)
{
    ncclGroupStart();
    ncclSend(a, TOY_BYTES, 0, rank ^ 1, world, trunk);
    ncclRecv(b, TOY_BYTES, 0, rank ^ 1, world, trunk);
    ncclGroupEnd();
}

static void two_communicators(void)
{
    ncclGroupStart();
    ncclAllReduce(a, a, PART_BYTES, 0, 0, row, trunk);
    ncclAllReduce(b, b, TOY_BYTES, 0, 0, column, side);
    ncclGroupStart();
    ncclAllReduce(c, c, PART_BYTES, 0, 0, row, trunk);
    ncclGroupEnd();
    affine(d, state);
    ncclGroupEnd();
}

/* Every kind of call, on one stream, with 2x2 parallelism. */
static void scene_grid(void)
{
    static CUgraphExec graphed;
    CUgraph graph;

    if (!graphed) {
        MUST(cuStreamBeginCapture, trunk, CU_STREAM_CAPTURE_MODE_GLOBAL);
        affine(a, state);
        ncclReduceScatter(a, b, PART_BYTES, 0, 0, world, trunk);
        MUST(cuStreamEndCapture, trunk, &graph);
        graphed = instantiate(graph);
    }
    TOGETHER("row", ncclAllReduce(a, a, TOY_BYTES, 0, 0, row, trunk));
    TOGETHER("column", ncclAllGather(a, b, PART_BYTES, 0, column, trunk));
    TOGETHER("broadcast", ncclBroadcast(a, a, PART_BYTES, 0, 1, world, trunk));
    TOGETHER("pipeline", rank < 2 ? ncclSend(a, PART_BYTES, 0, rank + 2, world, trunk)
                                  : ncclRecv(a, PART_BYTES, 0, rank - 2, world, trunk));
    TOGETHER("exchange", exchange());
    TOGETHER("all-to-all", all_to_all());
    TOGETHER("two", two_communicators());
    TOGETHER("graph", MUST(cuGraphLaunch, graphed, trunk));
}

/* A gradient is reduced in place on a stream of its own, beside more compute. */
static void overlap(bool waits)
{
    affine(a, state);
    follow(side, trunk);
    ncclAllReduce(a, a, TOY_BYTES, 0, 0, world, side);
    affine(b, state);
    affine(c, b);
    if (waits)
        follow(trunk, side);
    absorb(a);
    absorb(c);
}

static void scene_overlapped(void)
{
    overlap(true);
}

static void scene_unawaited(void)
{
    overlap(false);
}

/* The send does not wait for its data, and nothing on this rank shows whether it was in time. */
static void scene_early(void)
{
    affine(a, state);
    ncclSend(a, TOY_BYTES, 0, 1, world, side);
    follow(trunk, side);
    absorb(a);
}

/* Each collective uses parts of allocations whose other parts a kernel uses meanwhile. */
static void scene_sharded(void)
{
    affine(a, state);
    follow(side, trunk);
    ncclReduceScatter(a, b, PART_BYTES, 0, 0, world, side);
    ncclSend(a, TOY_BYTES, 0, 1, world, side);
    ncclRecv(d, TOY_BYTES, 0, 1, world, side);
    MUST(cuMemsetD8Async, b + PART_BYTES, 7, TOY_BYTES - PART_BYTES, trunk);
    affine(c, a);
    follow(trunk, side);
    absorb(b);
    absorb(c);
    absorb(d);
    affine(d, state);
}

/* The layers need not wait for the collective, but are on its stream. */
static void scene_exposed(void)
{
    affine(a, state);
    ncclAllReduce(a, a, TOY_BYTES, 0, 0, world, trunk);
    affine(b, state);
    for (int i = 1; i < LAYERS; i++)
        affine(b, b);
    absorb(a);
    absorb(b);
}

static void scene_needed(void)
{
    affine(a, state);
    ncclAllReduce(a, a, TOY_BYTES, 0, 0, world, trunk);
    affine(b, a);
    absorb(b);
}

/* As JAX calls NCCL. */
static void scene_looked_up(void)
{
    __typeof__(ncclAllReduce) *reduce = dlsym(dlopen("libnccl.so.2", RTLD_NOW), "ncclAllReduce");

    affine(a, state);
    TOGETHER("world", reduce(a, a, TOY_BYTES, 0, 0, world, trunk));
    TOGETHER("row", reduce(a, a, TOY_BYTES, 0, 0, row, trunk));
    absorb(a);
}

static void rank_run(void (*scene)(void), unsigned long steps)
{
    uint32_t words[TOY_WORDS], checksum = 0;
    CUmodule module;

    cuda_start();
    MUST(cuModuleLoadData, &module, toy_fatbin);
    MUST(cuModuleGetFunction, &affine_kernel, module, "affine");
    MUST(cuModuleGetFunction, &sum_kernel, module, "sum");
    trunk = stream_new(CU_STREAM_NON_BLOCKING, 0);
    side = stream_new(CU_STREAM_NON_BLOCKING, 0);
    ncclCommInitRank(&world, RANKS, 0xc0, rank);
    ncclCommSplit(world, 2, 1, &row);
    ncclCommSplit(world, 2, 2, &column);
    ncclMemAlloc(&c, TOY_BYTES);
    for (CUdeviceptr **each = (CUdeviceptr *[]){&state, &a, &b, &d, NULL}; *each; each++) {
        MUST(cuMemAlloc, *each, TOY_BYTES);
        MUST(cuMemsetD8Async, **each, 1 + rank, TOY_BYTES, trunk);
    }
    for (unsigned long step = 0; step < steps; step++) {
        TOGETHER("step", scene(), MUST(cuCtxSynchronize));
    }
    MUST(cuMemcpyDtoH, words, state, TOY_BYTES);
    for (int i = 0; i < TOY_WORDS; i++)
        checksum = 31 * checksum + words[i];
    printf("%d %08x\n", rank, checksum);
}

static void barrier_make(unsigned processes)
{
    pthread_barrierattr_t shared;

    barrier =
        mmap(NULL, sizeof *barrier, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(barrier != MAP_FAILED && !pthread_barrierattr_init(&shared) &&
           !pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED) &&
           !pthread_barrier_init(barrier, &shared, processes));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"grid", scene_grid},           {"overlapped", scene_overlapped},
        {"unawaited", scene_unawaited}, {"sharded", scene_sharded},
        {"exposed", scene_exposed},     {"needed", scene_needed},
        {"looked-up", scene_looked_up}, {"early", scene_early},
    };
    int processes = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0, status = 0;
    size_t scene = 0;

    expect(processes > 0 && processes <= RANKS);
    while (strcmp(scenes[scene].name, argv[1]) != 0)
        expect(++scene < LENGTH(scenes));
    barrier_make((unsigned)processes);
    for (rank = processes - 1; rank && fork();)
        rank--;
    expect(!setenv("RANK", (char[]){(char)('0' + rank), 0}, true));
    rank_run(scenes[scene].run, argc > 3 ? strtoul(argv[3], NULL, 10) : 12);
    while (wait(&status) > 0)
        expect(!status);
    return 0;
}
