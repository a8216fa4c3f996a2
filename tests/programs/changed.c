/* Programs for `weir run` to change: changed SCENE [ARGUMENT...]. Each prints what it saw. As in
 * scenes.c, a launch's number is its grid's width. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/time.h"
#include "program.h"

#define LONG_NS (300 * NS_PER_MS)

static char **arguments;
static CUdeviceptr words;

static bool is_given(const char *word)
{
    for (char **argument = arguments; *argument; argument++)
        if (!strcmp(*argument, word))
            return true;
    return false;
}

static void launch(CUstream stream, unsigned number, int64_t duration_ns)
{
    MUST(cuLaunchKernel, delay, number, 1, 1, 1, 1, 1, 0, stream, (void *[]){&duration_ns}, NULL);
}

static CUstream stream_of_kind(const char *kind)
{
    if (!strcmp(kind, "legacy"))
        return CU_STREAM_LEGACY;
    if (!strcmp(kind, "per-thread"))
        return CU_STREAM_PER_THREAD;
    return stream_new(!strcmp(kind, "blocking") ? 0 : CU_STREAM_NON_BLOCKING, 0);
}

/* Two branches, which the capture joins. */
static CUgraphExec graph_make(CUstream first, CUstream second)
{
    CUgraph graph;

    MUST(cuStreamBeginCapture, first, CU_STREAM_CAPTURE_MODE_GLOBAL);
    launch(first, 7, 0);
    follow(second, first);
    launch(first, 8, 0);
    launch(second, 9, 0);
    follow(first, second);
    MUST(cuStreamEndCapture, first, &graph);
    return instantiate(graph);
}

static void *word_copy(void *stream)
{
    MUST(cuCtxSetCurrent, context);
    MUST(cuMemcpyAsync, words + sizeof(uint32_t), words, sizeof(uint32_t), stream);
    return NULL;
}

/* overtake KIND KIND [HOW...]: the first stream sets a word late, and the second copies it at once,
 * with no wait between them. HOW says what comes between the two. */
static void scene_overtake(void)
{
    CUstream first = stream_of_kind(arguments[0]), second = stream_of_kind(arguments[1]);
    CUstream third = stream_of_kind("blocking");
    CUgraphExec graph = NULL;
    uint32_t copied;
    pthread_t thread;

    /* Loading a kernel, and the first copy, may wait for the GPU. */
    launch(first, 1, 0);
    launch(second, 2, 0);
    word_copy(second);
    MUST(cuCtxSynchronize);
    launch(first, 1, LONG_NS);
    MUST(cuMemsetD32Async, words, 1, 1, first);
    if (is_given("third"))
        launch(third, 3, 0);
    if (is_given("destroy"))
        MUST(cuStreamDestroy, first);
    if (is_given("capture"))
        graph = graph_make(first, second);
    if (is_given("thread"))
        expect(!pthread_create(&thread, NULL, word_copy, second) && !pthread_join(thread, NULL));
    else
        word_copy(second);
    if (is_given("launch"))
        MUST(cuGraphLaunch, graph, first);
    while (is_given("poll") && (DRIVERS(cuStreamQuery)(first) || DRIVERS(cuStreamQuery)(second)))
        time_sleep(NS_PER_MS);
    MUST(cuCtxSynchronize);
    MUST(cuMemcpyDtoH, &copied, words + sizeof copied, sizeof copied);
    puts(copied ? "in order" : "overtaken");
}

/* A stream waits for a word that later work on another sets, as a collective waits for its peer. */
static void scene_handshake(void)
{
    CUstream first = stream_of_kind("plain"), second = stream_of_kind("plain");

    launch(first, 1, 0);
    launch(second, 2, 0);
    for (uint32_t turn = 1; turn <= 3; turn++) {
        MUST(cuStreamWaitValue32, first, words, turn, CU_STREAM_WAIT_VALUE_GEQ);
        launch(second, 2, 0);
        MUST(cuStreamWriteValue32, second, words, turn, 0);
    }
    MUST(cuCtxSynchronize);
    puts("met");
}

static void scene_priority(void)
{
    CUstream streams[] = {stream_of_kind("plain"), stream_of_kind("plain")};
    int priorities[2];

    nvtxRangePushA("first");
    launch(streams[0], 1, 0);
    nvtxRangePop();
    launch(streams[1], 2, 0);
    launch(streams[0], 1, 0);
    if (is_given("capture"))
        graph_make(streams[0], streams[1]);
    MUST(cuCtxSynchronize);
    for (size_t i = 0; i < LENGTH(streams); i++)
        MUST(cuStreamGetPriority, streams[i], &priorities[i]);
    printf("%d %d\n", priorities[0], priorities[1]);
}

/* Programmatic launches, with the attribute on the stack or in read-only memory. */
static void scene_pdl(void)
{
    static const CUlaunchAttribute constant = {
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchAttribute own = constant;
    CUlaunchConfig config = {2, 1, 1, 1, 1, 1, 0, stream_of_kind("plain"), &own, 1};
    int64_t duration_ns = 0;

    if (is_given("constant"))
        config.attrs = (CUlaunchAttribute *)&constant;
    for (int i = 0; i < 2; i++)
        MUST(cuLaunchKernelEx, &config, delay, (void *[]){&duration_ns}, NULL);
    MUST(cuCtxSynchronize);
    printf("allowed %d\n", config.attrs->value.programmaticStreamSerializationAllowed);
}

/* fork STEPS [marked] [waiting] [growing]: a step is 1 ms, and then two branches of 10 ms side by
 * side. Unless it is waiting, the host gets far ahead, and its pace shows nothing of the GPU's. */
static void scene_fork(void)
{
    CUstream main = stream_of_kind("plain"), side = stream_of_kind("plain");

    for (int64_t step = 0; step < strtol(arguments[0], NULL, 10); step++) {
        if (is_given("marked"))
            nvtxRangePushA("step");
        MUST(cuMemsetD32Async, words, 1, 1, main);
        launch(main, 1, NS_PER_MS + (is_given("growing") ? step * NS_PER_MS : 0));
        follow(side, main);
        launch(main, 2, 10 * NS_PER_MS);
        launch(side, 3, 10 * NS_PER_MS);
        follow(main, side);
        if (is_given("marked"))
            nvtxRangePop();
        if (is_given("waiting"))
            MUST(cuStreamSynchronize, main);
    }
    MUST(cuCtxSynchronize);
    puts("done");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
        int least_arguments;
    } scenes[] = {
        {"overtake", scene_overtake, 2}, {"handshake", scene_handshake, 0},
        {"priority", scene_priority, 0}, {"pdl", scene_pdl, 0},
        {"fork", scene_fork, 1},
    };

    for (size_t i = 0; i < LENGTH(scenes); i++) {
        if (argc < 2 + scenes[i].least_arguments || strcmp(argv[1], scenes[i].name) != 0)
            continue;
        arguments = argv + 2;
        cuda_start();
        MUST(cuMemAlloc, &words, 2 * sizeof(uint32_t));
        MUST(cuMemcpyHtoD, words, (uint32_t[2]){0}, 2 * sizeof(uint32_t));
        MUST(cuCtxSynchronize);
        scenes[i].run();
        return 0;
    }
    return 2;
}
