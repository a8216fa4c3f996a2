/* CUPTI: callbacks for the driver's calls and resources, and records of kernels, copies and sets.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "fake.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters): the signatures are CUPTI's */

union record {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 set;
};

enum {
    MOST_SUBSCRIBERS = 4
};

/* The functions without _v2 act on the first. */
static struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *argument;
    _Atomic bool watched[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE];
    _Atomic bool collecting[CUPTI_ACTIVITY_KIND_COUNT];
    /* One of several has those of the _v2 form, with a last argument that is NULL here. */
    void (*request)(uint8_t **buffer, size_t *size, size_t *most_records, void *info);
    void (*complete)(uint8_t *buffer, size_t size, size_t valid_size, void *info);
    uint8_t *buffer;
    size_t size, used;
} subscribers[MOST_SUBSCRIBERS];
static _Atomic int subscriber_count;
static bool several;

static _Atomic uint32_t latest_correlation;
static _Atomic size_t dropped_count;

static CUpti_BuffersCallbackRequestFunc only_request;
static CUpti_BuffersCallbackCompleteFunc only_complete;
static pthread_mutex_t buffer_mutex = PTHREAD_MUTEX_INITIALIZER;

/* A bit for each subscriber. */
static unsigned watchers_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    unsigned watchers = 0;

    for (int i = 0; i < subscriber_count; i++)
        watchers |= (unsigned)subscribers[i].watched[domain][id] << i;
    return watchers;
}

static void callbacks_run(unsigned watchers, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void *data)
{
    for (int i = 0; i < subscriber_count; i++)
        if (watchers >> i & 1)
            subscribers[i].callback(subscribers[i].argument, domain, id, data);
}

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAKE_CUPTI");

    return fault && !strcmp(fault, name);
}

static uint32_t context_id(CUcontext context)
{
    return context ? 1 + fake_gpu_of(context) : 0;
}

/* A thread keeps its id for as long as it has not been seen to leave a call. */
void fake_cupti_call(struct call *call, CUpti_ApiCallbackSite site)
{
    static _Thread_local uint32_t correlation, depth;
    static _Thread_local bool muted;
    static atomic_flag any_muted = ATOMIC_FLAG_INIT;
    CUpti_CallbackData *data = &call->data;

    if (site == CUPTI_API_ENTER) {
        if (!depth && !muted && !(correlation && fault_is("stuck")))
            correlation = ++latest_correlation;
        data->correlationId = correlation;
    }
    if (call->id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel && fault_is("muted"))
        muted |= !atomic_flag_test_and_set(&any_muted);

    unsigned watchers = watchers_of(CUPTI_CB_DOMAIN_DRIVER_API, call->id);

    if (muted || !watchers)
        return;
    if (site == CUPTI_API_ENTER && fault_is("late"))
        usleep(2000); /* in which the callback may be switched off */
    depth = site == CUPTI_API_ENTER ? depth + 1 : depth - (depth > 0);
    if (call->id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        data->symbolName = ((const cuLaunchKernel_params *)data->functionParams)->f->name;
    if (call->id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
        data->symbolName = ((const cuLaunchKernelEx_params *)data->functionParams)->f->name;
    data->callbackSite = site;
    data->context = fake_current;
    data->contextUid = context_id(fake_current);
    data->correlationData = &call->subscribers_own;
    data->functionReturnValue = site == CUPTI_API_EXIT ? &call->result : NULL;
    callbacks_run(watchers, CUPTI_CB_DOMAIN_DRIVER_API, call->id, data);
}

void fake_cupti_resource(CUpti_CallbackId id, void *descriptor)
{
    const CUpti_ResourceData data = {.context = fake_current, .resourceDescriptor = descriptor};

    callbacks_run(watchers_of(CUPTI_CB_DOMAIN_RESOURCE, id), CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void buffer_deliver(CUpti_SubscriberHandle to)
{
    if (to->buffer && several)
        to->complete(to->buffer, to->size, to->used, NULL);
    else if (to->buffer)
        only_complete(NULL, 0, to->buffer, to->size, to->used);
    to->buffer = NULL;
    to->used = 0;
}

static void record_put_for(CUpti_SubscriberHandle to, const union record *record)
{
    static unsigned serial;
    size_t most_records;

    if (fault_is("drop") && ++serial % 10 == 0) {
        dropped_count++;
        return;
    }
    pthread_mutex_lock(&buffer_mutex);
    if (to->used + sizeof *record > to->size)
        buffer_deliver(to);
    if (!to->buffer && several)
        to->request(&to->buffer, &to->size, &most_records, NULL);
    else if (!to->buffer)
        only_request(&to->buffer, &to->size, &most_records);
    memcpy(to->buffer + to->used, record, sizeof *record);
    to->used += sizeof *record;
    pthread_mutex_unlock(&buffer_mutex);
}

static void record_put(const union record *record)
{
    for (int i = 0; i < subscriber_count; i++)
        if (subscribers[i].collecting[record->kernel.kind])
            record_put_for(&subscribers[i], record);
}

static CUpti_ActivityKernel9 kernel_record(const struct kernel *kernel)
{
    const CUlaunchConfig *config = &kernel->config;
    CUpti_ActivityKernel9 record = {
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        .name = kernel->function->name,
        .registersPerThread = kernel->function->attributes[CU_FUNC_ATTRIBUTE_NUM_REGS],
        .dynamicSharedMemory = (int32_t)config->sharedMemBytes,
        .gridX = (int32_t)config->gridDimX,
        .gridY = (int32_t)config->gridDimY,
        .gridZ = (int32_t)config->gridDimZ,
        .blockX = (int32_t)config->blockDimX,
        .blockY = (int32_t)config->blockDimY,
        .blockZ = (int32_t)config->blockDimZ,
    };

    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (kernel->attributes[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            record.clusterX = kernel->attributes[i].value.clusterDim.x;
            record.clusterY = record.clusterZ = 1;
        }
    }
    return record;
}

static const uint8_t memory_kinds[] = {[MEMORY_PAGEABLE] = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                       [MEMORY_PINNED] = CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
                                       [MEMORY_MANAGED] = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
                                       [MEMORY_DEVICE] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};

static CUpti_ActivityMemcpy5 copy_record(const CUDA_MEMCPY3D *copy)
{
    static const uint8_t directions[2][2] = {
        {CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD},
        {CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD}};
    enum memory from = fake_memory_at(copy->srcDevice, 1), to = fake_memory_at(copy->dstDevice, 1);

    return (CUpti_ActivityMemcpy5){.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                   .copyKind = directions[from > MEMORY_PINNED][to > MEMORY_PINNED],
                                   .srcKind = memory_kinds[from],
                                   .dstKind = memory_kinds[to],
                                   .bytes = copy->WidthInBytes * copy->Height * copy->Depth};
}

static CUpti_ActivityMemset4 set_record(const CUDA_MEMSET_NODE_PARAMS *set)
{
    return (CUpti_ActivityMemset4){.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                   .memoryKind = memory_kinds[fake_memory_at(set->dst, 1)],
                                   .bytes = set->width * set->elementSize * set->height};
}

void fake_cupti_activity(const struct work *work, const struct origin *origin, struct stamp times)
{
#define PUT(member)                                                                                \
    do {                                                                                           \
        union record record = {.member = member##_record(&work->member)};                          \
        record.member.start = times.start_ns - work->lead_ns;                                      \
        record.member.end = times.end_ns;                                                          \
        record.member.deviceId = fake_gpu_of(origin->context);                                     \
        record.member.contextId = context_id(origin->context);                                     \
        record.member.streamId = origin->stream;                                                   \
        record.member.correlationId = origin->correlation;                                         \
        record.member.graphNodeId = origin->node;                                                  \
        record_put(&record);                                                                       \
    } while (0)

    if (fault_is("stolen"))
        return;
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL)
        PUT(kernel);
    if (work->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        PUT(copy);
    if (work->type == CU_GRAPH_NODE_TYPE_MEMSET)
        PUT(set);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    pthread_mutex_lock(&buffer_mutex);
    for (int i = 0; i < subscriber_count; i++)
        buffer_deliver(&subscribers[i]);
    pthread_mutex_unlock(&buffer_mutex);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;

    *record = (CUpti_Activity *)next;
    return next < buffer + validBufferSizeBytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    *dropped = dropped_count;
    dropped_count -= *dropped;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    only_request = funcBufferRequested;
    only_complete = funcBufferCompleted;
    return several ? CUPTI_ERROR_NOT_COMPATIBLE : CUPTI_SUCCESS;
}

static CUptiResult kind_switch(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind kind,
                               bool enable)
{
    subscriber->collecting[kind] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return several ? CUPTI_ERROR_NOT_COMPATIBLE : kind_switch(subscribers, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return several ? CUPTI_ERROR_NOT_COMPATIBLE : kind_switch(subscribers, kind, false);
}

static CUptiResult subscriber_add(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                  void *argument)
{
    must(subscriber_count < MOST_SUBSCRIBERS);
    *handle = &subscribers[subscriber_count];
    (*handle)->callback = callback;
    (*handle)->argument = argument;
    subscriber_count++;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    return subscriber_count || fault_is("taken") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                                 : subscriber_add(subscriber, callback, userdata);
}

CUptiResult cuptiFinalize(void)
{
    fake_log("finalize");
    subscriber_count = 0;
    memset(subscribers, 0, sizeof subscribers);
    return CUPTI_SUCCESS;
}

/* The functions for several subscribers. Their C names differ from their symbols, as a newer
 * cupti.h declares those with types that an older one lacks. */
#define V2(function, ...)                                                                          \
    CUptiResult function##_several(__VA_ARGS__) __asm__(#function "_v2");                          \
    CUptiResult function##_several(__VA_ARGS__)

V2(cuptiSubscribe, CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata,
   void *params)
{
    several = fault_is("several") && (several || !subscriber_count);
    return several ? subscriber_add(subscriber, callback, userdata)
                   : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

V2(cuptiActivityRegisterCallbacks, CUpti_SubscriberHandle subscriber, void *request, void *complete)
{
    subscriber->request = request;
    subscriber->complete = complete;
    return CUPTI_SUCCESS;
}

V2(cuptiActivityEnable, CUpti_SubscriberHandle subscriber, CUpti_ActivityKind kind, void *config)
{
    return kind_switch(subscriber, kind, true);
}

V2(cuptiActivityDisable, CUpti_SubscriberHandle subscriber, CUpti_ActivityKind kind, void *config)
{
    return kind_switch(subscriber, kind, false);
}

V2(cuptiActivityGetNextRecord, CUpti_SubscriberHandle subscriber, uint8_t *buffer,
   size_t valid_size, CUpti_Activity **record)
{
    return cuptiActivityGetNextRecord(buffer, valid_size, record);
}

V2(cuptiActivityGetNumDroppedRecords, CUpti_SubscriberHandle subscriber, CUcontext context,
   uint32_t stream, size_t *dropped)
{
    return cuptiActivityGetNumDroppedRecords(context, stream, dropped);
}

/* The recorder looks for these too. */
#define V2_UNSUPPORTED(function)                                                                   \
    V2(function, void)                                                                             \
    {                                                                                              \
        return CUPTI_ERROR_NOT_SUPPORTED;                                                          \
    }
V2_UNSUPPORTED(cuptiActivityEnableDriverApi)
V2_UNSUPPORTED(cuptiActivityEnableRuntimeApi)
V2_UNSUPPORTED(cuptiActivityPopExternalCorrelationId)
V2_UNSUPPORTED(cuptiActivityPushExternalCorrelationId)
V2_UNSUPPORTED(cuptiActivitySetAttribute)

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    if (cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE ||
        (fault_is("newer") && cbid == CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph))
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber->watched[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function,

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
#include "callbacks.def"
    };

    static const char *const newer_names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
        [CUPTI_DRIVER_TRACE_CBID_cuLaunchHostFunc] = "cuLaunchHostFunc_v2",
        [CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2] = "cuStreamBeginRecaptureToGraph",
        [CUPTI_DRIVER_TRACE_CBID_cuMemPrefetchAsync_v2] = "cuUnheardOf",
        [CUPTI_DRIVER_TRACE_CBID_cuMemPrefetchAsync_v2_ptsz] = "cuUnheardOf_ptsz",
    };

    if (cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE || fault_is("nameless"))
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = fault_is("newer") && newer_names[cbid] ? newer_names[cbid] : names[cbid];
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *contextId)
{
    *contextId = context_id(context);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
    *deviceId = fake_gpu_of(context);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t perThreadStream,
                               uint32_t *streamId)
{
    must(fake_lock());

    CUstream found = fake_stream(!stream && perThreadStream ? CU_STREAM_PER_THREAD : stream);

    fake_unlock();
    *streamId = found ? found->id : 0;
    return found ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_STREAM;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
    *str = "a fake error";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */
