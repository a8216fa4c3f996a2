/* Small CUDA programs with real data, to be captured and replayed: toy SCENE[+SCENE...] [STEPS].
 *
 * Each step is a range named "step" that makes a new `state` from the old one, with each SCENE in
 * turn and a wait for the GPU after each. The program prints a checksum of the last state. A scene
 * with a race gives the right answer by luck; SCENE-fixed is its repaired twin. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/embed.h"
#include "base/time.h"
#include "program.h"
#include "toy.h"

extern const char toy_fatbin[], times3_fatbin[], times5_fatbin[];
EMBED(toy_fatbin, "toy.fatbin");
EMBED(times3_fatbin, "times3.fatbin");
EMBED(times5_fatbin, "times5.fatbin");

#define LUCK_NS (300 * NS_PER_US) /* by which a race is won */
#define GRANULE_BYTES ((size_t)2 << 20)
#define LARGE_BYTES ((size_t)5 << 20)

enum {
    BLOCKS = TOY_WORDS / TOY_THREADS,
    BRANCHES = 4,
    DEFAULT_STEPS = 12,
    MOST_SCENES = 32,
};

/* As the runtime does, it launches handles of a library that is loaded at the first launch. */
static CUlibrary library;
#define MEMBER(name) CUkernel name;
static struct {
    TOY_KERNELS(MEMBER)
} kernels;

static CUstream trunk, sides[BRANCHES];
static CUdeviceptr state, a, b, c, d, parts[BRANCHES]; /* of TOY_BYTES each */
static uint32_t *pinned;
static unsigned step;
static bool fixed;

/* Each argument is a device's address. */
#define LAUNCH(stream, kernel, ...)                                                                \
    launch(stream, (CUfunction)(kernel), (CUdeviceptr[3]){__VA_ARGS__})

static void launch_with(CUstream stream, CUfunction kernel, void **arguments)
{
    MUST(cuLaunchKernel, kernel, BLOCKS, 1, 1, TOY_THREADS, 1, 1, 0, stream, arguments, NULL);
}

static void launch(CUstream stream, CUfunction kernel, CUdeviceptr addresses[3])
{
    launch_with(stream, kernel, (void *[]){addresses, addresses + 1, addresses + 2});
}

static void affine(CUstream stream, CUdeviceptr to, CUdeviceptr from, uint8_t factor)
{
    launch_with(stream, (CUfunction)kernels.affine, (void *[]){&to, &factor, &from, &(int){11}});
}

/* Makes the next state of what is at FROM. */
static void absorb(CUdeviceptr from)
{
    LAUNCH(trunk, kernels.sum, state, state, from);
}

static void linger(CUstream stream)
{
    expect(!delay_launch(delay, stream, LUCK_NS, &(struct error){0}));
}

static CUdeviceptr buffer_new(size_t size_bytes)
{
    CUdeviceptr buffer;

    MUST(cuMemAlloc, &buffer, size_bytes);
    MUST(cuMemsetD8Async, buffer, 0, size_bytes, trunk);
    return buffer;
}

static void host_fill(uint32_t *words, uint32_t seed)
{
    for (uint32_t i = 0; i < TOY_WORDS; i++)
        words[i] = (seed + 1) * 2654435761U + i;
}

/* It leaves every byte as the step before did. */
static void scene_still(void)
{
    affine(trunk, a, state, 3);
    affine(trunk, b, a, 5);
    LAUNCH(trunk, kernels.sum, c, a, b);
}

/* With one stream, the branches share a temporary, as under a caching allocator. */
static void branches_run(const CUstream *streams, const CUdeviceptr *temporaries)
{
    affine(trunk, a, state, 3);
    for (int i = 0; i < BRANCHES; i++) {
        if (streams[i] != trunk)
            follow(streams[i], trunk);
        nvtxRangePushA("branch");
        affine(streams[i], temporaries[i], a, 5 + 2 * i);
        affine(streams[i], parts[i], temporaries[i], 13);
        nvtxRangePop();
    }
    for (int i = 0; i < BRANCHES; i++) {
        if (streams[i] != trunk)
            follow(trunk, streams[i]);
        absorb(parts[i]);
    }
}

static void scene_branches(void)
{
    branches_run(sides, parts);
}

static void scene_serial(void)
{
    branches_run((CUstream[]){trunk, trunk, trunk, trunk}, (CUdeviceptr[]){b, b, b, b});
}

static void scene_copies(void)
{
    static uint32_t pageable[TOY_WORDS];
    const CUDA_MEMCPY2D columns = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .srcDevice = a,
                                   .srcPitch = 256,
                                   .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .dstDevice = c + 16,
                                   .dstPitch = 512,
                                   .WidthInBytes = 100,
                                   .Height = 16};

    host_fill(pinned, step);
    host_fill(pageable, 100 + step);
    MUST(cuMemcpyHtoDAsync, a, pinned, TOY_BYTES, trunk);
    MUST(cuMemcpyAsync, b, (CUdeviceptr)pageable, TOY_BYTES, trunk);
    MUST(cuMemsetD32Async, c, 0x01020304 + step, TOY_WORDS, trunk);
    MUST(cuMemsetD2D16Async, c + 256, 512, 0x0506, 10, 16, trunk);
    MUST(cuMemcpy2DAsync, &columns, trunk);
    MUST(cuMemcpyAsync, d, c, TOY_BYTES, trunk);
    absorb(a);
    absorb(b);
    absorb(d);
    MUST(cuMemcpyDtoHAsync, pinned + TOY_WORDS, state, TOY_BYTES, trunk);
    MUST(cuMemcpyDtoHAsync, pageable, state, TOY_BYTES, trunk);
}

/* Kernels read and write the host's memory: the driver's, and the program's own. */
static void scene_pinned(void)
{
    static _Alignas(4096) uint32_t own[TOY_WORDS];
    static CUdeviceptr registered;
    static uint32_t *given;

    if (!step) {
        MUST(cuMemHostAlloc, (void **)&given, (size_t)2 * TOY_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
        host_fill(given, 1);
        host_fill(own, 2);
        MUST(cuMemHostRegister, own, sizeof own, CU_MEMHOSTREGISTER_DEVICEMAP);
        MUST(cuMemHostGetDevicePointer, &registered, own, 0);
    }
    LAUNCH(trunk, kernels.sum, a, (CUdeviceptr)given, registered);
    affine(trunk, (CUdeviceptr)(given + TOY_WORDS), state, 3);
    absorb(a);
}

static void scene_globals(void)
{
    CUdeviceptr bias;

    if (!step) {
        MUST(cuLibraryGetGlobal, &bias, NULL, library, "bias");
        MUST(cuMemsetD32Async, bias, 9, 1, trunk);
    }
    LAUNCH(trunk, kernels.tallied, a, state);
    absorb(a);
}

/* Each step uploads a constant. */
static void scene_symbol(void)
{
    CUdeviceptr bias;

    MUST(cuLibraryGetGlobal, &bias, NULL, library, "bias");
    MUST(cuMemcpyHtoDAsync, bias, &step, sizeof step, trunk);
    LAUNCH(trunk, kernels.tallied, a, state);
    absorb(a);
}

/* Each step has a library of its own, whose code and variables come with its first launch. */
static void scene_late(void)
{
    CUlibrary own;
    CUkernel tallied;

    MUST(cuLibraryLoadData, &own, toy_fatbin, NULL, NULL, 0, NULL, NULL, 0);
    MUST(cuLibraryGetKernel, &tallied, own, "tallied");
    LAUNCH(trunk, tallied, a, state);
    LAUNCH(trunk, tallied, b, a);
    absorb(b);
}

/* Each step's module is gone by its end, and its variables with it. */
static void scene_unloaded(void)
{
    CUmodule module;
    CUfunction tallied;

    MUST(cuModuleLoadData, &module, toy_fatbin);
    MUST(cuModuleGetFunction, &tallied, module, "tallied");
    LAUNCH(trunk, tallied, a, state);
    absorb(a);
    MUST(cuStreamSynchronize, trunk);
    MUST(cuModuleUnload, module);
}

static void scene_namesakes(void)
{
    static CUfunction times[2];
    CUmodule module;

    for (int i = 0; !step && i < 2; i++) {
        MUST(cuModuleLoadData, &module, i ? times5_fatbin : times3_fatbin);
        MUST(cuModuleGetFunction, &times[i], module, TIMES_NAME);
    }
    LAUNCH(trunk, times[0], a, state);
    LAUNCH(trunk, times[1], b, state);
    absorb(a);
    absorb(b);
}

/* Addresses in a structure and in the device's memory. */
static void scene_hidden(void)
{
    static CUdeviceptr wide, table;

    if (!step) {
        wide = buffer_new((size_t)3 * TOY_BYTES);
        table = buffer_new(sizeof wide);
        MUST(cuMemcpyHtoDAsync, table, &wide, sizeof wide, trunk);
    }
    launch_with(trunk, (CUfunction)kernels.spread,
                (void *[]){&(struct spread_arguments){(void *)wide, 3, (void *)state}});
    LAUNCH(trunk, kernels.follow, a, table);
    absorb(a);
}

/* The branches share a temporary that they read through an address in memory. It lies just beyond
 * their results, so the pointers to those seem to reach it. */
static void scene_misleading(void)
{
    static CUdeviceptr results, temporary;

    if (!step) {
        results = buffer_new((size_t)(BRANCHES + 1) * TOY_BYTES);
        temporary = results + (size_t)BRANCHES * TOY_BYTES;
        MUST(cuMemcpyHtoDAsync, d, &temporary, sizeof temporary, trunk);
    }
    for (CUdeviceptr result = results; result < temporary; result += TOY_BYTES) {
        nvtxRangePushA("branch");
        affine(trunk, temporary, state, 3 + 2 * (result - results) / TOY_BYTES);
        LAUNCH(trunk, kernels.follow, result, d);
        nvtxRangePop();
    }
    for (CUdeviceptr result = results; result < temporary; result += TOY_BYTES)
        absorb(result);
}

/* Each of COUNT words points to the next, and TOY_BYTES may be read from any. */
static CUdeviceptr list_new(unsigned count)
{
    CUdeviceptr list = buffer_new((size_t)2 * TOY_BYTES), links[DEFAULT_STEPS];

    for (unsigned i = 0; i < count; i++)
        links[i] = i + 1 < count ? list + (i + 1) * sizeof list : 0;
    MUST(cuMemcpyHtoDAsync, list, links, count * sizeof list, trunk);
    return list;
}

/* As a cache that fills: a pointer moves on in each step, and the host rewinds it just in time. */
static void cursor_run(unsigned room)
{
    static CUdeviceptr list;

    if (!step)
        list = list_new(room);
    if (step % room == 0)
        MUST(cuMemcpyHtoDAsync, d, &list, sizeof list, trunk);
    LAUNCH(trunk, kernels.follow, a, d);
    LAUNCH(trunk, kernels.advance, d, d);
    absorb(a);
}

static void scene_cursor(void)
{
    cursor_run(DEFAULT_STEPS);
}

static void scene_ring(void)
{
    cursor_run(DEFAULT_STEPS / 3);
}

/* Packed arguments, a cluster, and more shared memory than a kernel may have unasked. */
static void scene_attributes(void)
{
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {2, 1, 1}};
    const CUlaunchConfig config = {BLOCKS, 1, 1, TOY_THREADS, 1, 1, 60 << 10, trunk, &cluster, 1};
    CUdeviceptr packed[] = {a, state, state};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &(size_t){sizeof packed}, CU_LAUNCH_PARAM_END};
    CUfunction sum;

    MUST(cuKernelGetFunction, &sum, kernels.sum);
    if (!step)
        MUST(cuFuncSetAttribute, sum, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
             (int)config.sharedMemBytes);
    MUST(cuLaunchKernelEx, &config, sum, NULL, extra);
    absorb(a);
}

/* The state goes by way of TEMPORARY. */
static void detour(CUdeviceptr temporary, uint8_t factor)
{
    affine(trunk, temporary, state, factor);
    absorb(temporary);
}

static void scene_pool(void)
{
    CUdeviceptr block;

    for (int i = 0; i < 2; i++) {
        MUST(cuMemAllocAsync, &block, TOY_BYTES, trunk);
        detour(block, 3 + 2 * i);
        MUST(cuMemFreeAsync, block, trunk);
    }
}

/* Each step allocates what the next one reads and frees. */
static void scene_allocations(void)
{
    static CUdeviceptr fresh;
    CUdeviceptr old = step ? fresh : buffer_new(TOY_BYTES);

    MUST(cuMemAlloc, &fresh, TOY_BYTES);
    detour(fresh, 3);
    absorb(old);
    MUST(cuMemFree, old);
}

/* A segment that grows in each step, with a buffer across the seam. */
static void scene_mapped(void)
{
    const CUmemLocation gpu = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
    const CUmemAccessDesc access = {gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    static CUdeviceptr end;

    if (!step)
        MUST(cuMemAddressReserve, &end, 1024 * GRANULE_BYTES, 0, 0, 0);
    for (int i = 0; i < (step ? 1 : 2); i++, end += GRANULE_BYTES) {
        CUmemGenericAllocationHandle memory;

        MUST(cuMemCreate, &memory, GRANULE_BYTES, &kind, 0);
        MUST(cuMemMap, end, GRANULE_BYTES, 0, memory, 0);
        MUST(cuMemSetAccess, end, GRANULE_BYTES, &access, 1);
    }
    detour(end - GRANULE_BYTES - TOY_BYTES / 2, 3);
}

/* A segment that is mapped and unmapped in each step. */
static void scene_unmapped(void)
{
    const CUmemLocation gpu = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
    const CUmemAccessDesc access = {gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    static CUdeviceptr segment;
    CUmemGenericAllocationHandle memory;

    if (!step)
        MUST(cuMemAddressReserve, &segment, GRANULE_BYTES, 0, 0, 0);
    MUST(cuMemCreate, &memory, GRANULE_BYTES, &kind, 0);
    MUST(cuMemMap, segment, GRANULE_BYTES, 0, memory, 0);
    MUST(cuMemSetAccess, segment, GRANULE_BYTES, &access, 1);
    detour(segment, 3);
    MUST(cuStreamSynchronize, trunk);
    MUST(cuMemUnmap, segment, GRANULE_BYTES);
    MUST(cuMemRelease, memory);
}

/* Memory of many chunks: zeros, a pattern that repeats, and a few words that change. */
static void scene_large(void)
{
    static CUdeviceptr zeros, pattern;

    if (!step) {
        zeros = buffer_new(LARGE_BYTES);
        pattern = buffer_new(LARGE_BYTES + 4);
        MUST(cuMemsetD32Async, pattern, 0x12345678, LARGE_BYTES / 4 + 1, trunk);
    }
    absorb(zeros + LARGE_BYTES - TOY_BYTES);
    absorb(pattern + LARGE_BYTES + 4 - TOY_BYTES);
    detour(pattern + GRANULE_BYTES - TOY_BYTES / 2, 3);
}

static CUgraph graph_of(void (*issue)(void))
{
    CUgraph graph;

    MUST(cuStreamBeginCapture, trunk, CU_STREAM_CAPTURE_MODE_GLOBAL);
    issue();
    MUST(cuStreamEndCapture, trunk, &graph);
    return graph;
}

static void every_kind_issue(void)
{
    MUST(cuMemsetD32Async, c, 17, TOY_WORDS, trunk);
    MUST(cuMemcpyHtoDAsync, d, pinned, TOY_BYTES, trunk);
    scene_branches();
    absorb(c);
    absorb(d);
}

static void scene_graph(void)
{
    static CUgraphExec executable;

    if (!step)
        executable = instantiate(graph_of(every_kind_issue));
    host_fill(pinned, step);
    MUST(cuGraphLaunch, executable, trunk);
    detour(b, 3);
}

static void relay_issue(void)
{
    affine(trunk, a, state, 3);
    MUST(cuMemcpyDtoHAsync, pinned + TOY_WORDS, a, TOY_BYTES, trunk);
    MUST(cuMemcpyHtoDAsync, b, pinned + TOY_WORDS, TOY_BYTES, trunk);
    absorb(b);
}

/* A graph uploads what it has itself downloaded. */
static void scene_relayed(void)
{
    static CUgraphExec executable;

    if (!step)
        executable = instantiate(graph_of(relay_issue));
    MUST(cuGraphLaunch, executable, trunk);
}

static void staged_issue(void)
{
    affine(trunk, (CUdeviceptr)(pinned + TOY_WORDS), state, 3);
    MUST(cuMemcpyHtoDAsync, b, pinned + TOY_WORDS, TOY_BYTES, trunk);
    MUST(cuMemcpyHtoDAsync, c, pinned, TOY_BYTES, trunk);
    absorb(b);
    absorb(c);
}

/* A graph uploads what its kernel has written, and what the host has put beside that. */
static void scene_staged(void)
{
    static CUgraphExec executable;

    if (!step)
        executable = instantiate(graph_of(staged_issue));
    host_fill(pinned, step);
    MUST(cuGraphLaunch, executable, trunk);
}

/* One kernel, whose arguments differ from step to step. */
static void varied_issue(void)
{
    affine(trunk, a, state, 3 + 2 * step);
}

static void scene_updated(void)
{
    static CUgraphExec executable;
    CUgraph graph = graph_of(varied_issue);

    if (!step)
        MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
    MUST(cuGraphExecUpdate, executable, graph, &(CUgraphExecUpdateResultInfo){0});
    MUST(cuGraphDestroy, graph);
    MUST(cuGraphLaunch, executable, trunk);
    absorb(a);
}

static void scene_amended(void)
{
    static CUgraphExec executable;
    static CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS parameters;

    if (!step) {
        CUgraph graph = graph_of(varied_issue);

        MUST(cuGraphGetNodes, graph, &node, &(size_t){1});
        MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
    }
    MUST(cuGraphKernelNodeGetParams, node, &parameters);
    parameters.kernelParams = (void *[]){&a, &(uint8_t){3}, &state, &step};
    MUST(cuGraphExecKernelNodeSetParams, executable, node, &parameters);
    MUST(cuGraphLaunch, executable, trunk);
    absorb(a);
}

/* These two need a real GPU. */
static void scene_nested(void)
{
    static CUgraphExec executable;
    CUgraph graph;

    if (!step) {
        MUST(cuGraphCreate, &graph, 0);
        MUST(cuGraphAddChildGraphNode, &(CUgraphNode){0}, graph, NULL, 0, graph_of(scene_serial));
        executable = instantiate(graph);
    }
    MUST(cuGraphLaunch, executable, trunk);
}

static void scene_graph_pool(void)
{
    static CUgraphExec executable;

    if (!step)
        executable = instantiate(graph_of(scene_pool));
    MUST(cuGraphLaunch, executable, trunk);
}

static sem_t asked, answered;

static void *helper_run(void *unused)
{
    MUST(cuCtxSetCurrent, context);
    while (!sem_wait(&asked)) {
        follow(sides[0], trunk);
        affine(sides[0], b, a, 5);
        follow(trunk, sides[0]);
        sem_post(&answered);
    }
    return unused;
}

/* As PyTorch's backward pass: another thread launches while this one waits. */
static void scene_threads(void)
{
    pthread_t helper;

    if (!step)
        expect(!sem_init(&asked, 0, 0) && !sem_init(&answered, 0, 0) &&
               !pthread_create(&helper, NULL, helper_run, NULL) && !pthread_detach(helper));
    affine(trunk, a, state, 3);
    expect(!sem_post(&asked) && !sem_wait(&answered));
    absorb(b);
}

/* The state does not depend on the tickets. */
static void scene_tickets(void)
{
    MUST(cuMemsetD32Async, d, 0, 1, trunk);
    LAUNCH(trunk, kernels.ticket, b, d);
    affine(trunk, c, b, 5);
    detour(a, 3);
}

/* As a training step: all that follows depends on a gradient that atomics add up. */
static void scene_gradient(void)
{
    MUST(cuMemsetD32Async, d, 0, TOY_WORDS, trunk);
    LAUNCH(trunk, kernels.blend, d, state);
    affine(trunk, a, d, 3);
    absorb(a);
}

/* The gradient is overwritten before the graph ends, and one branch does not depend on it. */
static void hidden_gradient_issue(void)
{
    MUST(cuMemsetD32Async, d, 0, TOY_WORDS, trunk);
    LAUNCH(trunk, kernels.blend, d, state);
    affine(trunk, a, d, 3);
    affine(trunk, d, state, 5);
}

static void scene_graph_gradient(void)
{
    static CUgraphExec executable;

    if (!step)
        executable = instantiate(graph_of(hidden_gradient_issue));
    MUST(cuGraphLaunch, executable, trunk);
    affine(trunk, b, a, 7);
    absorb(b);
}

/* A buffer is read, used for something else, and then given its old values again. */
static void scene_rewriting(void)
{
    absorb(b);
    affine(trunk, b, d, 3);
}

/* As a gradient: it is added to, used, and cleared in place. */
static void scene_cleared(void)
{
    LAUNCH(trunk, kernels.sum, c, c, state);
    absorb(c);
    launch_with(trunk, (CUfunction)kernels.clear, (void *[]){&c});
}

/* As under a caching allocator, a temporary takes the place of the input that a step began with: an
 * address, which the step before has put there. Every third step ends in another way. */
static void scene_recycled(void)
{
    static CUdeviceptr list;

    if (!step)
        list = list_new(1);
    if (step % 3 == 2 || !step)
        MUST(cuMemcpyHtoDAsync, d, &list, sizeof list, trunk);
    LAUNCH(trunk, kernels.follow, a, d);
    absorb(a);
    if (step % 3 == 1)
        affine(trunk, d, state, 3);
}

/* As a cache that grows: each step has a larger grid. */
static void scene_growing(void)
{
    MUST(cuLaunchKernel, (CUfunction)kernels.sum, 1 + step % BLOCKS, 1, 1, TOY_THREADS, 1, 1, 0,
         trunk, (void *[]){&a, &state, &state}, NULL);
    absorb(a);
}

/* The state does not depend on what these three write. */
static void scene_managed(void)
{
    static CUdeviceptr managed;

    if (!step)
        MUST(cuMemAllocManaged, &managed, TOY_BYTES, CU_MEM_ATTACH_GLOBAL);
    affine(trunk, managed, d, 3);
    affine(trunk, b, managed, 5);
    affine(trunk, c, b, 7);
    detour(a, 3);
}

static void scene_collective(void)
{
    LAUNCH(trunk, kernels.ncclDevKernel_AllReduce, b, d);
    affine(trunk, c, b, 7);
    detour(a, 3);
}

static void callback_run(void *words)
{
    host_fill(words, step);
}

static void scene_callback(void)
{
    MUST(cuLaunchHostFunc, trunk, callback_run, pinned);
    MUST(cuMemcpyHtoDAsync, b, pinned, TOY_BYTES, trunk);
    affine(trunk, c, b, 7);
    detour(a, 3);
}

static void produce(CUdeviceptr to)
{
    nvtxRangePushA("produce");
    affine(sides[0], to, state, 3);
    nvtxRangePop();
}

static void consume(CUdeviceptr from)
{
    linger(trunk);
    nvtxRangePushA("consume");
    absorb(from);
    nvtxRangePop();
}

static void race_unawaited(void)
{
    produce(a);
    if (fixed)
        follow(trunk, sides[0]);
    consume(a);
}

/* What is produced goes only to a kernel whose results vary anyway. */
static void race_blended(void)
{
    produce(a);
    if (fixed)
        follow(trunk, sides[0]);
    linger(trunk);
    MUST(cuMemsetD32Async, d, 0, TOY_WORDS, trunk);
    LAUNCH(trunk, kernels.blend, d, a);
    absorb(d);
}

static void race_early(void)
{
    CUevent early = record(sides[0]);

    produce(a);
    if (fixed)
        MUST(cuEventRecord, early, sides[0]);
    MUST(cuStreamWaitEvent, trunk, early, 0);
    MUST(cuEventDestroy, early);
    consume(a);
}

/* Two streams write views of one buffer that share a word; the twin's are only neighbours. */
static void race_views(void)
{
    static CUdeviceptr both;

    if (!step) {
        both = buffer_new((size_t)2 * TOY_BYTES);
        follow(sides[0], trunk);
    }
    produce(both);
    linger(trunk);
    affine(trunk, both + TOY_BYTES - (fixed ? 0 : sizeof(uint32_t)), state, 5);
    follow(trunk, sides[0]);
    absorb(both);
}

/* A block is freed and handed out again while another stream reads it. */
static void race_reused(void)
{
    CUdeviceptr block;

    MUST(cuMemAllocAsync, &block, TOY_BYTES, trunk);
    affine(trunk, block, state, 3);
    follow(sides[0], trunk);
    nvtxRangePushA("read");
    affine(sides[0], a, block, 5);
    nvtxRangePop();
    if (fixed)
        follow(trunk, sides[0]);
    MUST(cuMemFreeAsync, block, trunk);
    MUST(cuMemAllocAsync, &block, TOY_BYTES, trunk);
    linger(trunk);
    detour(block, 7);
    MUST(cuMemFreeAsync, block, trunk);
    follow(trunk, sides[0]);
    absorb(a);
}

/* What is produced is an address. */
static void race_pointer(void)
{
    if (!step) {
        MUST(cuMemcpyHtoDAsync, c, &(CUdeviceptr){list_new(2)}, sizeof c, trunk);
        MUST(cuCtxSynchronize);
    }
    nvtxRangePushA("produce");
    LAUNCH(sides[0], kernels.advance, d, c);
    nvtxRangePop();
    if (fixed || !step)
        follow(trunk, sides[0]);
    linger(trunk);
    LAUNCH(trunk, kernels.follow, a, d);
    absorb(a);
}

/* The host prepares the next upload while this one may be pending. The fake GPU has no luck. */
static void race_rewritten(void)
{
    MUST(cuMemcpyHtoDAsync, a, pinned, TOY_BYTES, trunk);
    absorb(a);
    if (fixed)
        MUST(cuStreamSynchronize, trunk);
    time_sleep(LUCK_NS);
    host_fill(pinned, step);
}

/* The same, and then a free is what waits for the upload. */
static void race_freed(void)
{
    CUdeviceptr spare = buffer_new(TOY_BYTES);

    race_rewritten();
    MUST(cuMemFree, spare);
}

/* No race, though nothing orders the two. */
static void scene_totals(void)
{
    LAUNCH(sides[0], kernels.total, a, state);
    LAUNCH(trunk, kernels.total, a, state);
    follow(trunk, sides[0]);
    absorb(a);
}

typedef void scene_function(void);

static void toy_start(void)
{
    CUdeviceptr *buffers[] = {&state, &a, &b, &c, &d};

    cuda_start();
    MUST(cuLibraryLoadData, &library, toy_fatbin, NULL, NULL, 0, NULL, NULL, 0);
#define FIND(name) MUST(cuLibraryGetKernel, &kernels.name, library, #name);
    TOY_KERNELS(FIND)
    trunk = stream_new(CU_STREAM_NON_BLOCKING, 0);
    for (size_t i = 0; i < LENGTH(buffers); i++)
        *buffers[i] = buffer_new(TOY_BYTES);
    for (int i = 0; i < BRANCHES; i++) {
        sides[i] = stream_new(CU_STREAM_NON_BLOCKING, 0);
        parts[i] = buffer_new(TOY_BYTES);
    }
    MUST(cuMemHostAlloc, (void **)&pinned, (size_t)2 * TOY_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    host_fill(pinned, 1000);
    MUST(cuMemcpyHtoDAsync, state, pinned, TOY_BYTES, trunk);
    MUST(cuStreamSynchronize, trunk);
}

static void steps_run(scene_function *const *scenes, unsigned long count)
{
    uint32_t checksum = 0;

    toy_start();
    for (step = 0; step < count; step++) {
        nvtxRangePushA("step");
        for (scene_function *const *scene = scenes; *scene; scene++) {
            (*scene)();
            MUST(cuCtxSynchronize);
        }
        nvtxRangePop();
    }
    MUST(cuMemcpyDtoH, pinned, state, TOY_BYTES);
    for (int i = 0; i < TOY_WORDS; i++)
        checksum = checksum * 31 + pinned[i];
    printf("checksum %08x\n", checksum);
}

/* NULL for an unknown NAME. */
static scene_function *scene_find(const char *name)
{
    static const struct {
        const char *name;
        scene_function *run;
    } scenes[] = {
        {"still", scene_still},
        {"branches", scene_branches},
        {"serial", scene_serial},
        {"copies", scene_copies},
        {"pinned", scene_pinned},
        {"globals", scene_globals},
        {"symbol", scene_symbol},
        {"late", scene_late},
        {"unloaded", scene_unloaded},
        {"namesakes", scene_namesakes},
        {"hidden", scene_hidden},
        {"misleading", scene_misleading},
        {"cursor", scene_cursor},
        {"ring", scene_ring},
        {"attributes", scene_attributes},
        {"pool", scene_pool},
        {"allocations", scene_allocations},
        {"mapped", scene_mapped},
        {"large", scene_large},
        {"graph", scene_graph},
        {"relayed", scene_relayed},
        {"staged", scene_staged},
        {"updated", scene_updated},
        {"amended", scene_amended},
        {"nested", scene_nested},
        {"graph-pool", scene_graph_pool},
        {"threads", scene_threads},
        {"tickets", scene_tickets},
        {"gradient", scene_gradient},
        {"graph-gradient", scene_graph_gradient},
        {"rewriting", scene_rewriting},
        {"cleared", scene_cleared},
        {"recycled", scene_recycled},
        {"growing", scene_growing},
        {"unmapped", scene_unmapped},
        {"blended", race_blended},
        {"managed", scene_managed},
        {"collective", scene_collective},
        {"callback", scene_callback},
        {"totals", scene_totals},
        {"unawaited", race_unawaited},
        {"early", race_early},
        {"views", race_views},
        {"reused", race_reused},
        {"pointer", race_pointer},
        {"rewritten", race_rewritten},
        {"freed", race_freed},
    };

    for (size_t i = 0; i < LENGTH(scenes); i++) {
        if (!strcmp(scenes[i].name, name))
            return scenes[i].run;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    scene_function *scenes[MOST_SCENES + 1] = {0};
    char *names = argv[1], *suffix = names ? strstr(names, "-fixed") : NULL;
    bool known = names;

    fixed = suffix;
    if (suffix)
        *suffix = '\0';
    for (int i = 0; known && names; i++)
        known = i < MOST_SCENES && (scenes[i] = scene_find(strsep(&names, "+")));
    if (!known) {
        fputs("usage: toy SCENE[+SCENE...][-fixed] [STEPS]\n", stderr);
        return 2;
    }
    steps_run(scenes, argc > 2 ? strtoul(argv[2], NULL, 10) : DEFAULT_STEPS);
    return 0;
}
