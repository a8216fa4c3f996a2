/* A program with a set-up and a loop, and no ranges: loop STEPS [HOW].
 *
 * A step uploads, runs an input kernel, four layers and a head, and waits. As in scenes.c, a
 * launch's number is its grid's width: the input kernel's is 1000 plus the step. HOW is one of:
 *   linger    wait for a line of input at the end
 *   threads   run each step on a new thread, as some servers do
 *   compiling load a module in each of the first 40 steps, which takes 5 ms
 *   building  keep a stream capture open all the while, and linger */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/time.h"
#include "program.h"

enum {
    LAYERS = 4,
    COMPILING_STEPS = 40,
    BYTES = 4096
};

static CUstream stream;
static CUfunction other;
static CUdeviceptr memory;
static unsigned step;

static void launch(CUfunction function, unsigned number)
{
    int64_t duration_ns = 200 * NS_PER_US;

    MUST(cuLaunchKernel, function, number, 1, 1, 1, 1, 1, 0, stream, (void *[]){&duration_ns},
         NULL);
}

static void *step_run(void *unused)
{
    static char batch[BYTES];

    MUST(cuCtxSetCurrent, context);
    MUST(cuMemcpyHtoDAsync, memory, batch, BYTES, stream);
    launch(other, 1000 + step);
    for (int layer = 0; layer < LAYERS; layer++)
        launch(delay, 100);
    launch(delay, 2);
    MUST(cuStreamSynchronize, stream);
    return unused;
}

int main(int argc, char **argv)
{
    const char *how = argc > 2 ? argv[2] : "";
    unsigned long steps = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    struct error err = {0};

    cuda_start();
    expect(!delay_load(&other, &err));
    stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    MUST(cuMemGetInfo, &(size_t){0}, &(size_t){0});
    MUST(cuMemAlloc, &memory, BYTES);
    for (int i = 0; i < 7; i++)
        launch(delay, 1);
    if (!strcmp(how, "building"))
        MUST(cuStreamBeginCapture, stream_new(CU_STREAM_NON_BLOCKING, 0),
             CU_STREAM_CAPTURE_MODE_RELAXED);
    for (step = 0; step < steps; step++) {
        pthread_t thread;

        if (!strcmp(how, "compiling") && step < COMPILING_STEPS) {
            expect(!delay_load(&(CUfunction){0}, &err));
            time_sleep(5 * NS_PER_MS);
        }
        if (!strcmp(how, "threads"))
            expect(!pthread_create(&thread, NULL, step_run, NULL) && !pthread_join(thread, NULL));
        else
            step_run(NULL);
    }
    puts("done");
    fflush(stdout);
    if (!strcmp(how, "linger") || !strcmp(how, "building"))
        getchar();
    return 0;
}
