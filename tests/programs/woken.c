/* A loop that learns from a host function that its kernel is done: woken KERNEL_MS WORK_MS HOW
 *
 * Each step launches a kernel and a host function, waits, and spends WORK_MS on the host. HOW is
 *   direct   the thread sleeps until the function has run;
 *   relayed  as in JAX, a second thread does, and downloads a result that the first sleeps for;
 *   never    nobody waits. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/time.h"
#include "program.h"

enum {
    STEPS = 12
};

static sem_t computed, fetched;

static void semaphore_post(void *semaphore)
{
    sem_post(semaphore);
}

static void *results_fetch(void *stream)
{
    CUdeviceptr result;
    void *pinned;

    MUST(cuCtxSetCurrent, context);
    MUST(cuMemAlloc, &result, sizeof(float));
    MUST(cuMemHostAlloc, &pinned, sizeof(float), 0);
    for (int i = 0; i < STEPS; i++) {
        expect(!sem_wait(&computed));
        MUST(cuMemcpyDtoHAsync, pinned, result, sizeof(float), stream);
        MUST(cuLaunchHostFunc, stream, semaphore_post, &fetched);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    expect(argc == 4 && !sem_init(&computed, 0, 0) && !sem_init(&fetched, 0, 0));
    cuda_start();

    int64_t kernel_ns = strtol(argv[1], NULL, 10) * NS_PER_MS;
    int64_t work_ns = strtol(argv[2], NULL, 10) * NS_PER_MS;
    bool relayed = !strcmp(argv[3], "relayed"), waits = strcmp(argv[3], "never") != 0;
    CUstream compute = stream_new(CU_STREAM_NON_BLOCKING, 0);
    CUstream callbacks = stream_new(CU_STREAM_NON_BLOCKING, 0);
    pthread_t fetcher;

    if (relayed)
        expect(
            !pthread_create(&fetcher, NULL, results_fetch, stream_new(CU_STREAM_NON_BLOCKING, 0)));
    for (int i = 0; i < STEPS; i++) {
        nvtxRangePushA("step");
        expect(!delay_launch(delay, compute, kernel_ns, &(struct error){0}));
        follow(callbacks, compute);
        MUST(cuLaunchHostFunc, callbacks, semaphore_post, &computed);
        if (waits)
            expect(!sem_wait(relayed ? &fetched : &computed));
        time_sleep(work_ns);
        nvtxRangePop();
    }
    if (relayed)
        expect(!pthread_join(fetcher, NULL));
    MUST(cuCtxSynchronize);
    return 0;
}
