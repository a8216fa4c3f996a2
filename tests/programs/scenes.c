/* Small CUDA programs for the recorder's tests: scenes NAME [NUMBER].
 *
 * All kernels are the delay kernel. Each launch has a number, which it shows as its grid's width,
 * so that a test can tell the ops apart. */
#include <cudaProfiler.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/time.h"
#include "program.h"

enum {
    WORKERS = 4
};

static long count;

static void launch_for(CUstream stream, unsigned number, int64_t duration_ns)
{
    MUST(cuLaunchKernel, delay, number, 1, 1, 1, 1, 1, 0, stream, (void *[]){&duration_ns}, NULL);
}

static void launch(CUstream stream, unsigned number)
{
    launch_for(stream, number, 20 * NS_PER_US);
}

static void finish(void)
{
    expect(!cu.cuCtxSynchronize());
}

/* Edges: 1 to 3 by an event, 3 to 4 by a poll, 5 to 6 and 6 to 7 by the legacy stream. The wait
 * before 8 is for an event that was never recorded, and orders nothing. */
static void scene_edges(void)
{
    CUstream a = stream_new(CU_STREAM_NON_BLOCKING, 0), b = stream_new(CU_STREAM_NON_BLOCKING, -1);
    CUstream c = stream_new(CU_STREAM_NON_BLOCKING, 0), blocking = stream_new(0, 0);
    CUevent event;

    nvtxRangePushA("outer");
    launch(a, 1);
    event = record(a);
    nvtxRangePushW(L"inn\u00e9r");
    launch(a, 2);
    nvtxRangePop();
    MUST(cuStreamWaitEvent, b, event, 0);
    launch_for(b, 3, 2 * NS_PER_MS);
    nvtxRangePop();
    MUST(cuEventRecord, event, b);
    while (cu.cuEventQuery(event) == CUDA_ERROR_NOT_READY)
        continue;
    launch(blocking, 4);
    launch(blocking, 5);
    launch(NULL, 6);
    launch(blocking, 7);
    MUST(cuEventRecord, event, blocking);
    MUST(cuEventDestroy, event);
    MUST(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    MUST(cuStreamWaitEvent, c, event, 0);
    launch(c, 8);
    finish();
}

static void scene_copies(void)
{
    enum {
        BYTES = 1 << 20
    };
    static char pageable[BYTES];
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {2, 1, 1, 64, 1, 1, 1024, stream, &overlap, 1};
    CUdeviceptr memory;
    void *pinned;

    MUST(cuMemAlloc, &memory, BYTES);
    MUST(cuMemHostAlloc, &pinned, BYTES, 0);
    MUST(cuMemcpyAsync, memory, (CUdeviceptr)pinned, BYTES, stream);
    MUST(cuMemsetD8Async, memory, 1, BYTES / 2, stream);
    launch_for(stream, 1, 2 * NS_PER_MS);
    MUST(cuMemcpyAsync, (CUdeviceptr)pageable, memory, BYTES / 4, stream);
    MUST(cuLaunchKernelEx, &config, delay, (void *[]){&(int64_t){2 * NS_PER_MS}}, NULL);
    MUST(cuMemFree, memory);
    finish();
}

/* A diamond: 1 before 2 and 3, and both before 4. */
static CUgraph diamond_capture(CUstream stream)
{
    CUstream side = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUgraph graph;

    MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    launch(stream, 1);
    follow(side, stream);
    launch(stream, 2);
    launch(side, 3);
    follow(stream, side);
    launch(stream, 4);
    MUST(cuStreamEndCapture, stream, &graph);
    return graph;
}

static void scene_graph(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUgraphExec diamond = instantiate(diamond_capture(stream));

    for (long i = 0; i < count; i++)
        MUST(cuGraphLaunch, diamond, stream);
    finish();
}

/* Two diamonds, one after the other, as child graphs. */
static void scene_nested(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUgraph diamond = diamond_capture(stream), graph;
    CUgraphNode first, second;

    expect(!DRIVERS(cuGraphCreate)(&graph, 0) &&
           !DRIVERS(cuGraphAddChildGraphNode)(&first, graph, NULL, 0, diamond) &&
           !DRIVERS(cuGraphAddChildGraphNode)(&second, graph, &first, 1, diamond));
    MUST(cuGraphLaunch, instantiate(graph), stream);
    finish();
}

/* Launches a graph that it built at the start, once for each line of its input. */
static void scene_server(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUgraphExec diamond = instantiate(diamond_capture(stream));
    char line[64];

    nvtxRangePushA("serving");
    do {
        MUST(cuGraphLaunch, diamond, stream);
        MUST(cuStreamSynchronize, stream);
        puts("served");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
}

/* Step i launches 1 + i, 100 and 100; the last as another kind of call. */
static void steps_run(CUstream stream, bool marked, int64_t pause_ns)
{
    CUlaunchConfig config = {100, 1, 1, 1, 1, 1, 0, stream, NULL, 0};
    CUfunction other;
    struct error err = {0};

    expect(!delay_load(&other, &err));
    for (long i = 0; i < count; i++) {
        if (marked)
            nvtxRangePushA("step");
        launch_for(stream, 1 + i % 64, 0);
        launch_for(stream, 100, 0);
        MUST(cuLaunchKernelEx, &config, other, (void *[]){&(int64_t){0}}, NULL);
        if (marked)
            nvtxRangePop();
        if (pause_ns)
            time_sleep(pause_ns);
    }
    MUST(cuStreamSynchronize, stream);
}

static void scene_steps(void)
{
    steps_run(stream_new(CU_STREAM_NON_BLOCKING, 0), true, 0);
}

static void scene_unmarked(void)
{
    steps_run(stream_new(CU_STREAM_NON_BLOCKING, 0), false, 0);
}

static void scene_slow(void)
{
    puts("ready");
    fflush(stdout);
    steps_run(stream_new(CU_STREAM_NON_BLOCKING, 0), true, 10 * NS_PER_MS);
}

static void *worker_run(void *unused)
{
    MUST(cuCtxSetCurrent, context);
    steps_run(CU_STREAM_PER_THREAD, true, 0);
    return unused;
}

static void threads_run(void *(*run)(void *))
{
    pthread_t threads[WORKERS];

    for (int i = 0; i < WORKERS; i++)
        expect(!pthread_create(&threads[i], NULL, run, NULL));
    for (int i = 0; i < WORKERS; i++)
        expect(!pthread_join(threads[i], NULL));
}

static void scene_threads(void)
{
    threads_run(worker_run);
}

/* Launches 1 to 16, waits for them, and pauses for NUMBER microseconds; for ever. */
static void *busy_run(void *unused)
{
    CUstream stream;

    MUST(cuCtxSetCurrent, context);
    stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    for (bool first = true;; first = false) {
        for (unsigned number = 1; number <= 16; number++)
            launch(stream, number);
        MUST(cuStreamSynchronize, stream);
        if (first)
            expect(puts("ready") > 0 && !fflush(stdout));
        if (count)
            time_sleep(count * NS_PER_US);
    }
    return unused;
}

static void scene_busy(void)
{
    alarm(60); /* in case its test is killed */
    threads_run(busy_run);
}

static void scene_profiler(void)
{
    for (unsigned number = 1; number <= 5; number++) {
        launch(NULL, number);
        expect(!(number % 2 ? DRIVERS(cuProfilerStart) : DRIVERS(cuProfilerStop))());
    }
    finish();
}

/* Each epoch has a pushed range and a started one, around the profiler's calls and NUMBER steps. */
static void scene_epochs(void)
{
    for (int epoch = 0; epoch < 2; epoch++) {
        nvtxRangePushA(epoch ? "second" : "first");
        expect(!DRIVERS(cuProfilerStart)());

        nvtxRangeId_t started = nvtxRangeStartA(epoch ? "late" : "early");

        scene_steps();
        expect(!DRIVERS(cuProfilerStop)());
        nvtxRangeEnd(started);
        nvtxRangePop();
    }
}

/* Launch 2 records the event again, by an attribute; and 3 waits for it. */
static void scene_attribute(void)
{
    CUstream a = stream_new(CU_STREAM_NON_BLOCKING, 0), b = stream_new(CU_STREAM_NON_BLOCKING, 0);

    launch(a, 1);

    CUevent event = record(a);
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT,
                                   .value.programmaticEvent.event = event};
    CUlaunchConfig config = {2, 1, 1, 1, 1, 1, 0, a, &attribute, 1};

    MUST(cuLaunchKernelEx, &config, delay, (void *[]){&(int64_t){0}}, NULL);
    MUST(cuStreamWaitEvent, b, event, 0);
    launch(b, 3);
    finish();
}

/* Its steps come after a reset, which has taken memory that it never freed. */
static void scene_reset(void)
{
    MUST(cuMemHostAlloc, &(void *){NULL}, 2 << 20, 0);
    MUST(cuDevicePrimaryCtxReset, 0);
    cuda_start();
    scene_steps();
}

/* Its context goes before it exits, as the runtime's does; a pool's memory outlives that. */
static void scene_released(void)
{
    MUST(cuMemAllocAsync, &(CUdeviceptr){0}, 4096, NULL);
    scene_steps();
    MUST(cuDevicePrimaryCtxRelease, 0);
}

/* Its steps come after a graph that could not be built. */
static void scene_unjoined(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUstream side = stream_new(CU_STREAM_NON_BLOCKING, 0);

    MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    follow(side, stream);
    launch(side, 1);
    expect(DRIVERS(cuStreamEndCapture)(stream, &(CUgraph){NULL}) ==
           CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    scene_steps();
}

/* Each step has both kinds of range, as under PyTorch's profiler. */
static void scene_doubled(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "ProfilerStep#%ld", i);
        nvtxRangePushA(name);
        nvtxRangePushA("step");
        launch(stream, 1 + i);
        nvtxRangePop();
        nvtxRangePop();
    }
    finish();
}

/* A word of memory tells of the end of 1. */
static void scene_flag(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    atomic_uint *flag;

    MUST(cuMemHostAlloc, (void **)&flag, sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP);
    *flag = 0;
    launch(stream, 1);
    MUST(cuStreamWriteValue32, stream, (CUdeviceptr)flag, 1, 0);
    finish();
    expect(*flag);
}

static void scene_environment(void)
{
    expect(!setenv("WEIR_SPOOL", "/no/folder", 1));
    scene_steps();
}

static void destructor_run(void)
{
    DRIVERS(cuMemFree)(0);
}

/* Ctrl-C makes it call exit(), as many programs do. */
static void scene_handler(void)
{
    expect(!atexit(destructor_run));
    signal(SIGINT, exit); /* NOLINT(bugprone-signal-handler) */
    scene_steps();
}

/* Does 10 steps, and a moment later gets the signal NUMBER. */
static void scene_signal(void)
{
    int number = (int)count;

    count = 10;
    scene_steps();
    time_sleep(500 * NS_PER_MS);
    signal(number, SIG_DFL);
    raise(number);
}

/* Each worker leaves as Python's do. Its own child, forked after CUDA started, must not record. */
static void scene_workers(void)
{
    int status;

    for (int i = 0; i < 2; i++) {
        if (fork())
            continue;
        cuda_start();
        if (!fork()) {
            nvtxRangePushA("stray");
            _exit(0);
        }
        wait(NULL);
        scene_steps();
        _exit(0);
    }
    while (wait(&status) > 0)
        expect(!status);
}

/* One stream's third launch produces what another's consumes. The consumer waits for it only if
 * NUMBER is 0; otherwise it just comes later. Prints which of the two ended first. */
static void scene_race(void)
{
    CUstream producer = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUstream consumer = stream_new(CU_STREAM_NON_BLOCKING, 0);
    int64_t start_ns = time_now_ns();
    CUevent produced, consumed;
    float lead_ms;

    MUST(cuEventCreate, &produced, 0);
    MUST(cuEventCreate, &consumed, 0);
    launch(consumer, 1);
    launch(producer, 2);
    launch(producer, 3);
    finish();
    nvtxRangePushA("produce");
    launch(producer, 4);
    nvtxRangePop();
    MUST(cuEventRecord, produced, producer);
    launch(producer, 5);
    if (!count)
        MUST(cuStreamWaitEvent, consumer, produced, 0);
    launch_for(consumer, 6, 500 * NS_PER_US);
    MUST(cuEventRecord, consumed, consumer);
    finish();
    MUST(cuEventElapsedTime, &lead_ms, produced, consumed);
    printf("consumed %d after %.3f ms\n", lead_ms > 0, (double)(time_now_ns() - start_ns) / 1e6);
}

static void *helper_run(void *stream)
{
    MUST(cuCtxSetCurrent, context);
    time_sleep(20 * NS_PER_MS);
    launch(stream, 2);
    launch(stream, 3);
    return NULL;
}

/* As PyTorch's backward pass: another thread launches while this one waits inside a range. */
static void scene_helper(void)
{
    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    pthread_t helper;

    launch(stream, 1);
    nvtxRangePushA("backward");
    expect(!pthread_create(&helper, NULL, helper_run, stream) && !pthread_join(helper, NULL));
    nvtxRangePop();
    launch(stream, 4);
    finish();
}

static void peak_memory_print(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");

    expect(status);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
            fputs(line, stdout);
    fclose(status);
}

static void scene_memory(void)
{
    scene_steps();
    peak_memory_print();
}

/* The ranges of two domains overlap NUMBER times, so that the one that ends is never the inner. */
static void scene_domains(void)
{
    static char text[1000];
    const nvtxEventAttributes_t range = {.messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = memset(text, 'x', sizeof text - 1)};
    const nvtxDomainHandle_t domains[] = {nvtxDomainCreateA("a"), nvtxDomainCreateA("b")};

    for (long i = 0; i < count; i++) {
        nvtxDomainRangePushEx(domains[i % 2], &range);
        nvtxDomainRangePop(domains[1 - i % 2]);
    }
    peak_memory_print();
}

static atomic_bool soaked;
static atomic_long soak_launches;

static void *soaker_run(void *unused)
{
    MUST(cuCtxSetCurrent, context);
    while (!soaked) {
        nvtxRangePushA("step");
        for (unsigned number = 1; number <= 10; number++, soak_launches++)
            launch(CU_STREAM_PER_THREAD, number);
        MUST(cuStreamSynchronize, CU_STREAM_PER_THREAD);
        nvtxRangePop();
        usleep(5000);
    }
    return unused;
}

/* Eight threads launch for NUMBER seconds. Prints the peak memory each second, then the launches.
 */
static void scene_soak(void)
{
    pthread_t threads[8];

    for (size_t i = 0; i < LENGTH(threads); i++)
        expect(!pthread_create(&threads[i], NULL, soaker_run, NULL));
    for (long second = 0; second < count; second++) {
        sleep(1);
        peak_memory_print();
    }
    soaked = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        expect(!pthread_join(threads[i], NULL));
    printf("%ld\n", (long)soak_launches);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"edges", scene_edges},       {"copies", scene_copies},
        {"graph", scene_graph},       {"nested", scene_nested},
        {"server", scene_server},     {"steps", scene_steps},
        {"slow", scene_slow},         {"unmarked", scene_unmarked},
        {"threads", scene_threads},   {"signal", scene_signal},
        {"profiler", scene_profiler}, {"workers", scene_workers},
        {"memory", scene_memory},     {"idle", finish},
        {"race", scene_race},         {"helper", scene_helper},
        {"busy", scene_busy},         {"soak", scene_soak},
        {"epochs", scene_epochs},     {"attribute", scene_attribute},
        {"reset", scene_reset},       {"environment", scene_environment},
        {"handler", scene_handler},   {"domains", scene_domains},
        {"released", scene_released}, {"unjoined", scene_unjoined},
        {"doubled", scene_doubled},   {"flag", scene_flag},
    };

    count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    for (size_t i = 0; argc > 1 && i < LENGTH(scenes); i++) {
        if (!strcmp(argv[1], scenes[i].name)) {
            if (scenes[i].run != scene_workers)
                cuda_start();
            scenes[i].run();
            return 0;
        }
    }
    fputs("usage: scenes NAME [NUMBER]\n", stderr);
    return 2;
}
