/* Programs whose streams are ordered by something other than an event: ordered SCENE [racy]
 *
 * In each step, one stream lingers and then writes, and another reads what it wrote. The program
 * prints in how many of its steps the reader got the new value, so on a GPU it shows whether CUDA
 * really keeps that order. With `racy`, it does something similar that orders nothing. */
#include <nvtx3/nvToolsExt.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/time.h"
#include "program.h"

#define LINGER_NS (100 * NS_PER_MS)

enum {
    STEPS = 2,
    WORDS = 256,
    BYTES = WORDS * sizeof(uint32_t),
};

static CUcontext other;
static CUstream writer, reader;
static CUdeviceptr written, passed, result, flag; /* of BYTES each */
static uint32_t value;                            /* of this step */
static bool racy;

static void linger(CUstream stream)
{
    expect(!delay_launch(delay, stream, LINGER_NS, &(struct error){0}));
}

static void write_late(CUstream stream)
{
    linger(stream);
    MUST(cuMemsetD32Async, written, value, WORDS, stream);
}

static void read_from(CUdeviceptr source)
{
    MUST(cuMemcpyAsync, result, source, BYTES, reader);
}

static void finish(void)
{
    expect(!cu.cuCtxSynchronize());
}

/* It reads what its previous launch wrote last. */
static CUgraphExec relay_new(void)
{
    CUgraph graph;

    MUST(cuStreamBeginCapture, writer, CU_STREAM_CAPTURE_MODE_GLOBAL);
    MUST(cuMemcpyAsync, result, passed, BYTES, writer);
    linger(writer);
    MUST(cuMemcpyAsync, passed, written, BYTES, writer);
    MUST(cuStreamEndCapture, writer, &graph);
    return instantiate(graph);
}

/* The launches of one executable graph are ordered, and those of two are not. */
static void scene_graph(void)
{
    static CUgraphExec first, second;

    if (!first) {
        first = relay_new();
        second = racy ? relay_new() : first;
    }
    MUST(cuMemsetD32Async, written, value, WORDS, writer);
    finish();
    MUST(cuGraphLaunch, first, writer);
    MUST(cuGraphLaunch, second, reader);
}

/* A memset blocks the host if its memory is pinned. */
static void scene_memset(void)
{
    static void *pinned;

    if (!pinned)
        MUST(cuMemHostAlloc, &pinned, BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    write_late(CU_STREAM_LEGACY);
    MUST(cuMemsetD8, racy ? passed : (CUdeviceptr)pinned, 1, BYTES);
    read_from(written);
}

/* That of the last GPU, or a second one if there is only one GPU. */
static void other_context_make(void)
{
    int count;

    MUST(cuDeviceGetCount, &count);
    if (count > 1)
        MUST(cuDevicePrimaryCtxRetain, &other, count - 1);
    else
        expect(!((CUresult(*)(CUcontext *, unsigned, CUdevice))driver_find("cuCtxCreate_v2"))(
            &other, 0, 0));
    MUST(cuCtxSetCurrent, context);
}

/* Replaces the two streams with ones that the legacy stream orders. */
static void streams_make_blocking(void)
{
    writer = stream_new(0, 0);
    reader = stream_new(0, 0);
}

/* A copy that is made from another context orders this one's blocking streams, and no others. */
static void scene_peer(void)
{
    if (!other)
        other_context_make();
    if (value == 1 && !racy)
        streams_make_blocking();
    write_late(writer);
    MUST(cuCtxSetCurrent, other);
    MUST(cuMemcpyPeer, flag, context, passed, context, BYTES);
    MUST(cuCtxSetCurrent, context);
    read_from(written);
}

#if CUDA_VERSION >= 13000
/* The wait is for the context that it names, and not for the current one. */
static void scene_context(void)
{
    if (!other)
        other_context_make();
    write_late(writer);
    MUST(cuCtxSetCurrent, racy ? context : other);
    MUST(cuCtxSynchronize_v2, racy ? other : context);
    MUST(cuCtxSetCurrent, context);
    read_from(written);
}
#endif

static void CUDA_CB semaphore_post(void *semaphore)
{
    sem_post(semaphore);
}

/* As in JAX, a third stream waits for the writer and runs the function. */
static void scene_host(void)
{
    static CUstream callbacks;
    static sem_t ran;

    if (!callbacks) {
        callbacks = stream_new(CU_STREAM_NON_BLOCKING, 0);
        sem_init(&ran, 0, 0);
    }
    for (int i = 0; racy && i < 4; i++)
        linger(writer); /* so that the function has not run by chance on a busy machine */
    write_late(writer);
    follow(callbacks, writer);
    MUST(cuLaunchHostFunc, callbacks, semaphore_post, &ran);
    if (!racy)
        expect(!sem_wait(&ran));
    read_from(written);
}

static void scene_value(void)
{
    write_late(writer);
    MUST(cuStreamWriteValue32, writer, flag, value, 0);
    MUST(cuStreamWaitValue32, reader, flag, value - racy, CU_STREAM_WAIT_VALUE_GEQ);
    read_from(written);
}

static void scene_batch(void)
{
    CUstreamBatchMemOpParams writes[] = {
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flag, .value = value}},
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flag + 8, .value = value}},
    };
    CUstreamBatchMemOpParams wait = {
        .waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, flag + 8, .value = value - racy}};

    write_late(writer);
    MUST(cuStreamBatchMemOp, writer, LENGTH(writes), writes, 0);
    MUST(cuStreamBatchMemOp, reader, 1, &wait, 0);
    read_from(written);
}

static void launch_with(CUlaunchAttribute attribute)
{
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, writer, &attribute, 1};

    MUST(cuLaunchKernelEx, &config, delay, (void *[]){&(int64_t){0}}, NULL);
}

/* The event comes after what the stream was given before the launch. */
static void scene_launch_event(void)
{
    CUevent event = record(writer);

    if (!racy)
        write_late(writer);
    launch_with((CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
                                    .value.launchCompletionEvent.event = event});
    if (racy)
        write_late(writer);
    MUST(cuStreamWaitEvent, reader, event, 0);
    read_from(written);
}

/* A prefetch on the legacy stream orders the blocking streams, as any work there does. */
static void scene_prefetch(void)
{
    static CUdeviceptr managed;

    if (!managed) {
        streams_make_blocking();
        MUST(cuMemAllocManaged, &managed, BYTES, CU_MEM_ATTACH_GLOBAL);
    }
    write_late(writer);
    if (!racy)
        MUST(cuMemPrefetchAsync_v2, managed, BYTES,
             (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE}, 0, CU_STREAM_LEGACY);
    read_from(written);
}

/* Only the fake driver takes this attribute, which stands for one of a later release. */
static void scene_new_attribute(void)
{
    write_late(writer);
    launch_with((CUlaunchAttribute){.id = racy ? CU_LAUNCH_ATTRIBUTE_PRIORITY : 100});
    read_from(written);
}

static int steps_run(void (*scene)(void))
{
    CUdeviceptr *buffers[] = {&written, &passed, &result, &flag};
    int fresh = 0;

    cuda_start();
    writer = stream_new(CU_STREAM_NON_BLOCKING, 0);
    reader = stream_new(CU_STREAM_NON_BLOCKING, 0);
    for (size_t i = 0; i < LENGTH(buffers); i++) {
        MUST(cuMemAlloc, buffers[i], BYTES);
        MUST(cuMemsetD32Async, *buffers[i], 0, WORDS, writer);
    }
    finish();
    for (value = 1; value <= STEPS; value++) {
        uint32_t seen;

        nvtxRangePushA("step");
        scene();
        finish();
        MUST(cuMemcpyDtoH, &seen, result, sizeof seen);
        nvtxRangePop();
        fresh += seen == value;
    }
    return fresh;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"graph", scene_graph},
        {"memset", scene_memset},
        {"peer", scene_peer},
#if CUDA_VERSION >= 13000
        {"context", scene_context},
#endif
        {"host", scene_host},
        {"value", scene_value},
        {"batch", scene_batch},
        {"launch-event", scene_launch_event},
        {"prefetch", scene_prefetch},
        {"new-attribute", scene_new_attribute},
    };

    racy = argc > 2;
    for (size_t i = 0; argc > 1 && i < LENGTH(scenes); i++) {
        if (!strcmp(argv[1], scenes[i].name)) {
            printf("%d of %d\n", steps_run(scenes[i].run), STEPS);
            return 0;
        }
    }
    fputs("usage: ordered SCENE [racy]\n", stderr);
    return 2;
}
