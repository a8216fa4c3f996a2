#include "record/inject/delays.h"

#include <pthread.h>

#include "base/time.h"
#include "kernels/delay.h"
#include "record/inject/streams.h"

/* A sleep overshoots by up to about this much. */
#define SLEEP_MARGIN_NS (200 * NS_PER_US)

static CUkernel kernel;

void delay_host(int64_t duration_ns)
{
    int64_t until_ns = time_now_ns() + duration_ns;

    if (duration_ns > SLEEP_MARGIN_NS)
        time_sleep(duration_ns - SLEEP_MARGIN_NS);
    while (time_now_ns() < until_ns)
        continue;
}

static void kernel_load(void)
{
    struct error err = {0};

    if (delay_load_injected(&kernel, &err))
        spool_fail("no delay can be injected: %s", err.text);
}

void delay_prepare(CUcontext context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local CUcontext prepared;

    pthread_once(&once, kernel_load);
    if (kernel && context && context != prepared) {
        prepared = context;
        cu.cuKernelGetFunction(&(CUfunction){0}, kernel); /* else the first delay tries again */
    }
}

bool delay_stream(CUstream stream, int64_t duration_ns)
{
    struct error err = {0};

    if (!kernel)
        return false;
    if (delay_launch((CUfunction)kernel, stream, duration_ns, &err))
        spool_fail("a delay could not be injected: %s", err.text);
    return !err.status;
}

int delay_node_add(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                   int64_t duration_ns, struct error *err)
{
    CUDA_KERNEL_NODE_PARAMS params = {NULL, 1, 1, 1,
                                      1,    1, 1, .kernelParams = (void *[]){&duration_ns}};

    if (CU(err, cuKernelGetFunction, &params.func, kernel))
        return -1;
    return CU(err, cuGraphAddKernelNode, node, graph, count ? dependencies : NULL, count, &params);
}

/* An error here is the program's own, which its next call will meet. */
void device_drain(void)
{
    if (!captures_any())
        cu.cuCtxSynchronize();
}
