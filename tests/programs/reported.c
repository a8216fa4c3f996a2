/* Stream races from public bug reports about C++ programs, each cut down to a few ops, with
 * repaired twins: reported PROGRAM [--repaired].
 *
 * As in reported.py, the side that should come second has other work to do first. Step N must leave
 * the number N in its result, and the status is 1 if one does not. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/embed.h"
#include "base/time.h"
#include "program.h"
#include "toy.h"

extern const char toy_fatbin[];
EMBED(toy_fatbin, "toy.fatbin");

#define OTHER_WORK_NS (300 * NS_PER_US)
#define HOST_WORK_NS NS_PER_MS

enum {
    STEPS = 12
};

static bool repaired;
static CUfunction sum;
static CUstream compute, side;
static CUdeviceptr zeros, input, spare, results;
static uint32_t *pinned;

static void forward(CUstream stream, CUdeviceptr to, CUdeviceptr from)
{
    MUST(cuLaunchKernel, sum, TOY_WORDS / TOY_THREADS, 1, 1, TOY_THREADS, 1, 1, 0, stream,
         (void *[]){&to, &from, &zeros}, NULL);
}

static CUdeviceptr result_of(uint32_t number)
{
    return results + (number - 1) * (size_t)TOY_BYTES;
}

static void input_upload(CUstream stream, uint32_t number)
{
    for (int i = 0; i < TOY_WORDS; i++)
        pinned[i] = number;
    MUST(cuMemcpyHtoDAsync, input, pinned, TOY_BYTES, stream);
}

/* ggml-org/llama.cpp#8897: the CPU's part of the next batch overwrites the source of an upload. */
static void step_cpu_split(uint32_t number)
{
    static CUevent consumed;

    if (!consumed)
        consumed = record(compute);
    if (repaired)
        MUST(cuEventSynchronize, consumed);
    input_upload(compute, number);
    forward(compute, result_of(number), input);
    MUST(cuEventRecord, consumed, compute);
    time_sleep(HOST_WORK_NS);
}

/* ggml-org/llama.cpp#27572, as a comment there explains it: the next batch's input is uploaded on
 * the per-thread stream, which does not wait for the kernels that read the previous one. */
static void step_next_input(uint32_t number)
{
    if (repaired)
        MUST(cuStreamSynchronize, compute);
    input_upload(CU_STREAM_PER_THREAD, number);
    MUST(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    forward(compute, result_of(number), input);
    time_sleep(HOST_WORK_NS);
}

/* ggml-org/llama.cpp#21897: the allocator gives one branch of a graph the memory of a tensor that
 * another still reads. Each step captures the graph again, and updates the executable one. */
static void step_recycled_tensor(uint32_t number)
{
    static CUgraphExec executable;
    CUgraph graph;
    size_t nodes = 0;

    MUST(cuStreamBeginCapture, compute, CU_STREAM_CAPTURE_MODE_GLOBAL);
    forward(compute, spare, zeros);
    follow(side, compute);
    forward(side, result_of(number), input);
    expect(!delay_launch(delay, compute, OTHER_WORK_NS, &(struct error){0}));
    forward(compute, repaired ? spare : input, zeros);
    follow(compute, side);
    MUST(cuStreamEndCapture, compute, &graph);
    if (executable)
        MUST(cuGraphExecUpdate, executable, graph, &(CUgraphExecUpdateResultInfo){0});
    else
        MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
    /* Whatever a tool has done to the graph, the program must not see it. */
    MUST(cuGraphGetNodes, graph, NULL, &nodes);
    expect(nodes == 4);
    MUST(cuGraphDestroy, graph);
    input_upload(compute, number);
    MUST(cuGraphLaunch, executable, compute);
    MUST(cuStreamSynchronize, compute);
}

static void set_up(void)
{
    CUmodule module;

    cuda_start();
    MUST(cuModuleLoadData, &module, toy_fatbin);
    MUST(cuModuleGetFunction, &sum, module, "sum");
    compute = stream_new(CU_STREAM_NON_BLOCKING, 0);
    side = stream_new(CU_STREAM_NON_BLOCKING, 0);
    MUST(cuMemHostAlloc, (void **)&pinned, TOY_BYTES, 0);
    MUST(cuMemAlloc, &zeros, TOY_BYTES);
    MUST(cuMemAlloc, &input, TOY_BYTES);
    MUST(cuMemAlloc, &spare, TOY_BYTES);
    MUST(cuMemAlloc, &results, STEPS * (size_t)TOY_BYTES);
    MUST(cuMemsetD8Async, zeros, 0, TOY_BYTES, compute);
    MUST(cuCtxSynchronize);
}

static bool result_is_wrong(uint32_t number)
{
    uint32_t words[TOY_WORDS];

    MUST(cuMemcpyDtoH, words, result_of(number), TOY_BYTES);
    for (int i = 0; i < TOY_WORDS; i++)
        if (words[i] != number)
            return true;
    return false;
}

static int steps_run(void (*step)(uint32_t number))
{
    int wrong = 0;

    set_up();
    for (uint32_t number = 1; number <= STEPS; number++) {
        nvtxRangePushA("step");
        step(number);
        nvtxRangePop();
    }
    MUST(cuCtxSynchronize);
    for (uint32_t number = 1; number <= STEPS; number++)
        wrong += result_is_wrong(number);
    if (wrong)
        printf("WRONG in %d of %d steps\n", wrong, STEPS);
    else
        puts("correct");
    return wrong > 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(uint32_t number);
    } programs[] = {
        {"cpu_split", step_cpu_split},
        {"next_input", step_next_input},
        {"recycled_tensor", step_recycled_tensor},
    };

    repaired = argc == 3 && !strcmp(argv[2], "--repaired");
    for (size_t i = 0; argc == 2 + repaired && i < LENGTH(programs); i++)
        if (!strcmp(argv[1], programs[i].name))
            return steps_run(programs[i].step);
    fputs("usage: reported PROGRAM [--repaired]\n", stderr);
    return 2;
}
