/* A program with a profiler of its own, which uses CUPTI as torch.profiler does: profiled [HOW]
 *
 * It makes 20 rounds of 100 launches, each with its round's number as the grid's width. It profiles
 * rounds 5 to 8 and, after cuptiFinalize(), 15 and 16, and prints what it got as JSON. If HOW is
 * `early`, it subscribes before CUDA has started. If it is `several`, it is one of several
 * subscribers, which takes CUPTI 13.3. */
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/time.h"
#include "program.h"

/* As the dynamic linker would find it. */
#define CUPTI(function, ...) ((__typeof__(function) *)dlsym(RTLD_DEFAULT, #function))(__VA_ARGS__)

/* The form for several subscribers, whose arguments are all passed as pointers or integers are. */
#define CUPTI_V2(function, first, second, third, fourth)                                           \
    ((CUptiResult(*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t))dlsym(                            \
        RTLD_DEFAULT, #function "_v2"))((uintptr_t)(first), (uintptr_t)(second),                   \
                                        (uintptr_t)(third), (uintptr_t)(fourth))

enum {
    ROUNDS = 20,
    LAUNCHES = 100,
    BUFFER_BYTES = 32 << 10,
    TICKS_PER_NS = 3,
    SKEW_TICKS = TICKS_PER_NS * NS_PER_MS,
};

static struct {
    uint64_t start, end;
    int kernels, mistimed;
} rounds[ROUNDS + 1];
static int callbacks, other_records, lent_buffers;
static CUpti_SubscriberHandle subscriber;
static bool several;

/* Its own differs from CUPTI's clock in both its origin and its rate. */
static uint64_t CUPTIAPI clock_read(void)
{
    return several ? time_wall_ns() : TICKS_PER_NS * time_now_ns();
}

static void CUPTIAPI on_callback(void *count, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    expect(domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    *(int *)count += ((const CUpti_CallbackData *)data)->callbackSite == CUPTI_API_ENTER;
}

static void CUPTIAPI buffer_lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(*size = BUFFER_BYTES);
    *most_records = 0;
    lent_buffers++;
}

static void kernel_count(const CUpti_ActivityKernel9 *kernel)
{
    __typeof__(*rounds) *round = &rounds[kernel->gridX];

    round->kernels++;
    round->mistimed += kernel->start + SKEW_TICKS < round->start || kernel->end <= kernel->start ||
                       kernel->end > (round->end ?: clock_read()) + SKEW_TICKS;
}

static void CUPTIAPI buffer_take_back(CUcontext unused_context, uint32_t stream, uint8_t *buffer,
                                      size_t size, size_t valid_size)
{
    CUpti_Activity *record = NULL;

    (void)unused_context, (void)stream, (void)size;
    while (!(several ? CUPTI_V2(cuptiActivityGetNextRecord, subscriber, buffer, valid_size, &record)
                     : CUPTI(cuptiActivityGetNextRecord, buffer, valid_size, &record))) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            kernel_count((const void *)record);
        else
            other_records++;
    }
    free(buffer);
    lent_buffers--;
}

static void subscribe(void)
{
    expect(subscriber || !CUPTI(cuptiSubscribe, &subscriber, on_callback, &callbacks));
}

static void launches_watch(bool enable)
{
    expect(!CUPTI(cuptiEnableCallback, enable, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                  CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void profile_start(void)
{
    subscribe();
    launches_watch(true);
    expect(!CUPTI(cuptiActivityRegisterTimestampCallback, clock_read));
    expect(!CUPTI(cuptiActivityRegisterCallbacks, buffer_lend, buffer_take_back));
    expect(!CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

static void profile_stop(void)
{
    launches_watch(false);
    expect(!CUPTI(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    if (lent_buffers)
        expect(!CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    expect(!CUPTI(cuptiFinalize));
    subscriber = NULL;
}

static void CUPTIAPI buffer_take_back_v2(uint8_t *buffer, size_t size, size_t valid_size)
{
    buffer_take_back(NULL, 0, buffer, size, valid_size);
}

static void profile_start_v2(void)
{
    const struct {
        size_t size;
        const char *name, *holder;
        size_t holder_size;
        uint8_t allow_several;
    } params = {sizeof params, "profiled", .allow_several = 1};

    if (!subscriber) {
        expect(!CUPTI_V2(cuptiSubscribe, &subscriber, on_callback, &callbacks, &params));
        expect(!CUPTI_V2(cuptiActivityRegisterCallbacks, subscriber, buffer_lend,
                         buffer_take_back_v2, 0));
    }
    launches_watch(true);
    expect(!CUPTI_V2(cuptiActivityEnable, subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 0, 0));
}

static void profile_stop_v2(void)
{
    launches_watch(false);
    expect(!CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    expect(
        !CUPTI_V2(cuptiActivityDisable, subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 0, 0));
}

static void round_run(CUstream stream, CUdeviceptr memory, int number)
{
    nvtxRangePushA("step");
    rounds[number].start = clock_read();
    MUST(cuMemsetD8Async, memory, 0, 1, stream);
    for (int i = 0; i < LAUNCHES; i++)
        MUST(cuLaunchKernel, delay, number, 1, 1, 1, 1, 1, 0, stream,
             (void *[]){&(int64_t){20 * NS_PER_US}}, NULL);
    MUST(cuStreamSynchronize, stream);
    rounds[number].end = clock_read();
    nvtxRangePop();
}

int main(int argc, char **argv)
{
    CUdeviceptr memory;
    int mistimed = 0;

    several = argc > 1 && !strcmp(argv[1], "several");
    expect(dlopen(getenv("WEIR_CUPTI"), RTLD_NOW | RTLD_GLOBAL));
    if (argc > 1 && !several)
        subscribe();
    cuda_start();
    MUST(cuMemAlloc, &memory, 1);

    CUstream stream = stream_new(CU_STREAM_NON_BLOCKING, 0);

    for (int number = 1; number <= ROUNDS; number++) {
        if (number == 5 || number == 15)
            (several ? profile_start_v2 : profile_start)();
        round_run(stream, memory, number);
        if (number == 8 || number == 16)
            (several ? profile_stop_v2 : profile_stop)();
    }
    printf("{\"kernels\": [");
    for (int number = 1; number <= ROUNDS; number++) {
        printf("%s%d", number > 1 ? ", " : "", rounds[number].kernels);
        mistimed += rounds[number].mistimed;
    }
    printf("], \"mistimed\": %d, \"callbacks\": %d, \"other_records\": %d, \"lent_buffers\": %d}\n",
           mistimed, callbacks, other_records, lent_buffers);
    return 0;
}
