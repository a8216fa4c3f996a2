/* The driver itself: its lock and faults, devices and contexts. */
#include <cudaProfiler.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "fake.h"

enum {
    NS_PER_S = 1000000000,
    SPIN_NS = 200000, /* a sleep can overrun by this much */
    SLOW_CALL_NS = 40000,
};

struct CUctx_st fake_contexts[FAKE_MOST_GPUS];
_Thread_local CUcontext fake_current;
_Thread_local uint32_t fake_correlation;
CUresult fake_sticky;
bool fake_random_order, fake_heap_memory, fake_prompt_callbacks;

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static const char *fault;
static int gpu_count, log_file = -1;
static pid_t initialised_by;

bool fake_lock(void)
{
    return !pthread_mutex_lock(&lock);
}

void fake_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static bool fault_is(const char *how, const char *function)
{
    return fault && !strncmp(fault, how, strlen(how)) && !strcmp(fault + strlen(how), function);
}

bool call_enter(struct call *call)
{
    const char *function = call->data.functionName;

    call->result = CUDA_ERROR_NOT_INITIALIZED; /* also in a child that was forked too late */
    if (initialised_by != getpid())
        return false;
    fake_cupti_call(call, CUPTI_API_ENTER);
    call->result = CUDA_ERROR_NOT_PERMITTED; /* in a host function or a resource's callback */
    if (!(call->locked = fake_lock()))
        return false;
    while (fault_is("hang:", function))
        pause();
    if (fault_is("slow:", function))
        fake_sleep_until(fake_now_ns() + SLOW_CALL_NS);
    if (fault_is("crash:", function))
        raise(SIGKILL);
    if (fault_is("interrupt:", function))
        raise(SIGINT);
    fake_correlation = call->data.correlationId;
    call->result = fault_is("fail:", function) ? CUDA_ERROR_LAUNCH_FAILED : fake_sticky;
    return !call->result;
}

CUresult call_leave(struct call *call)
{
    if (call->locked)
        fake_unlock();
    if (call->data.correlationId)
        fake_cupti_call(call, CUPTI_API_EXIT);
    return call->result;
}

int64_t fake_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void fake_sleep_until(int64_t until_ns)
{
    const struct timespec nearly = {(until_ns - SPIN_NS) / NS_PER_S,
                                    (until_ns - SPIN_NS) % NS_PER_S};

    fake_unlock();
    if (until_ns - SPIN_NS > fake_now_ns())
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &nearly, NULL);
    while (fake_now_ns() < until_ns)
        continue;
    fake_lock();
}

void fake_log(const char *format, ...)
{
    char what[256];
    va_list arguments;

    if (log_file < 0)
        return;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    dprintf(log_file, "%d %d %s\n", getpid(), gettid(), what);
}

void *fake_new(size_t size_bytes)
{
    static ARRAY(void *) kept; /* from being taken for leaks */
    void *memory = calloc(1, size_bytes);

    must(memory);
    fake_push(&kept, memory);
    return memory;
}

static int setting(const char *variable, int otherwise)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static bool setting_is(const char *variable, const char *value)
{
    const char *text = getenv(variable);

    return text && !strcmp(text, value);
}

int fake_architecture(void)
{
    return setting("FAKE_CUDA_ARCH", 90);
}

static bool injection_start(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    int (*initialize)(void) = path ? dlsym(dlopen(path, RTLD_NOW), "InitializeInjection") : NULL;

    return !initialize || initialize();
}

CUresult cuInit(unsigned Flags)
{
    const char *log = getenv("FAKE_CUDA_LOG"), *queues = getenv("CUDA_DEVICE_MAX_CONNECTIONS");

    if (initialised_by)
        return initialised_by == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    gpu_count = setting("FAKE_CUDA_GPUS", 1);
    if (gpu_count < 1 || gpu_count > FAKE_MOST_GPUS)
        return CUDA_ERROR_NO_DEVICE;
    if (Flags || !injection_start())
        return CUDA_ERROR_INVALID_VALUE;
    if (log)
        log_file = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    fake_space_note_taken();
    fault = getenv("FAKE_CUDA_FAULT");
    fake_random_order = setting_is("FAKE_CUDA_ORDER", "random");
    fake_heap_memory = setting_is("FAKE_CUDA_MEMORY", "heap");
    fake_prompt_callbacks = setting_is("FAKE_CUDA_CALLBACKS", "prompt");
    initialised_by = getpid();
    fake_log("start queues=%s", queues ? queues : "default");
    return CUDA_SUCCESS;
}

/* It knows only what the tests ask for. */
CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus)
{
    *pfn = !strcmp(symbol, "cuGetProcAddress") ? (void *)cuGetProcAddress_v2
           : !strcmp(symbol, "cuGraphExecKernelNodeSetParams")
               ? (void *)cuGraphExecKernelNodeSetParams
               : NULL;
    (void)cudaVersion, (void)flags, (void)symbolStatus;
    return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult first_lookup(void) __asm__("cuGetProcAddress");
CUresult first_lookup(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    static _Thread_local char text[32];

    snprintf(text, sizeof text, "fake error %d", error);
    *pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : text;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult device_check(CUdevice device)
{
    return device >= 0 && device < gpu_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult context_check(void)
{
    return fake_current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

DRIVER(cuDeviceGetCount, count)
{
    *p->count = gpu_count;
    return CUDA_SUCCESS;
}

DRIVER(cuDeviceGet, device, ordinal)
{
    *p->device = p->ordinal;
    return device_check(p->ordinal);
}

DRIVER(cuDeviceGetName, name, len, dev)
{
    snprintf(p->name, p->len, "Fake GPU");
    return device_check(p->dev);
}

DRIVER(cuDeviceGetUuid, uuid, dev)
{
    *p->uuid = (CUuuid){{'f', 'a', 'k', 'e', (char)p->dev}};
    return device_check(p->dev);
}

DRIVER(cuDeviceTotalMem, bytes, dev)
{
    *p->bytes = FAKE_MEMORY_BYTES;
    return device_check(p->dev);
}

DRIVER(cuMemGetInfo, free, total)
{
    static int answers;
    int free_bytes = answers++ ? setting("FAKE_CUDA_FREE", 0) : 0;

    *p->total = FAKE_MEMORY_BYTES;
    *p->free = free_bytes ? (size_t)free_bytes : FAKE_MEMORY_BYTES;
    return context_check();
}

DRIVER(cuDeviceGetAttribute, pi, attrib, dev)
{
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = fake_architecture() / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = fake_architecture() % 10,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = FAKE_SMS,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 64 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = FAKE_SHARED_BYTES + 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = FAKE_SHARED_BYTES,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_MODE] =
            getenv("FAKE_CUDA_EXCLUSIVE") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0,
    };

    *p->pi = values[p->attrib];
    return device_check(p->dev);
}

DRIVER(cuDevicePrimaryCtxRetain, pctx, dev)
{
    const char *exclusive = getenv("FAKE_CUDA_EXCLUSIVE");

    if (device_check(p->dev))
        return device_check(p->dev);

    CUcontext context = *p->pctx = &fake_contexts[p->dev];

    if (context->legacy)
        return CUDA_SUCCESS;
    if (exclusive && flock(open(exclusive, O_RDWR | O_CREAT | O_CLOEXEC, 0600), LOCK_EX | LOCK_NB))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    context->legacy = fake_stream_new(context, 0, 0);
    fake_cupti_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, NULL);
    return CUDA_SUCCESS;
}

DRIVER(cuCtxGetStreamPriorityRange, leastPriority, greatestPriority)
{
    *p->leastPriority = 0;
    *p->greatestPriority = -5;
    return context_check();
}

DRIVER(cuCtxSetCurrent, ctx)
{
    fake_current = p->ctx;
    return CUDA_SUCCESS;
}

DRIVER(cuCtxGetCurrent, pctx)
{
    *p->pctx = fake_current;
    return CUDA_SUCCESS;
}

DRIVER(cuCtxGetDevice, device)
{
    if (fake_current)
        *p->device = fake_gpu_of(fake_current);
    return context_check();
}

DRIVER_WITHOUT_ARGUMENTS(cuCtxSynchronize)
{
    return fake_context_drain(fake_current);
}

#if CUDA_VERSION >= 13000
DRIVER(cuCtxSynchronize_v2, ctx)
{
    return fake_context_drain(p->ctx ?: fake_current);
}
#endif

DRIVER_WITHOUT_ARGUMENTS(cuProfilerStart)
{
    return context_check();
}

DRIVER_WITHOUT_ARGUMENTS(cuProfilerStop)
{
    return context_check();
}
