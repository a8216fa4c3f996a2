#include "record/inject/streams.h"

#include <pthread.h>
#include <string.h>

#include "kernels/driver.h"
#include "record/inject/profiler.h"
#include "trace/trace.h"

static _Atomic uint32_t epoch;
static _Atomic int captures;

/* 0, which a trace reads as unknown, if the driver does not say. */
static int32_t attribute_get(CUdevice device, CUdevice_attribute attribute)
{
    int value;

    return cu.cuDeviceGetAttribute(&value, attribute, device) ? 0 : value;
}

#define ATTRIBUTE(name) attribute_get(device, CU_DEVICE_ATTRIBUTE_##name)

static void device_describe(uint32_t ordinal, CUdevice device)
{
    struct spool_device record = {
        .record.type = SPOOL_DEVICE,
        .ordinal = ordinal,
        /* Two transfers a cycle, of a bus's width in bits, at a rate in kHz. */
        .memory_bytes_per_s =
            INT64_C(250) * ATTRIBUTE(MEMORY_CLOCK_RATE) * ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH),
        .l2_bytes = ATTRIBUTE(L2_CACHE_SIZE),
        .compute_major = ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR),
        .compute_minor = ATTRIBUTE(COMPUTE_CAPABILITY_MINOR),
        .sm_count = ATTRIBUTE(MULTIPROCESSOR_COUNT),
        .copy_engines = ATTRIBUTE(ASYNC_ENGINE_COUNT),
        .threads_per_sm = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR),
        .blocks_per_sm = ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR),
        .registers_per_sm = ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR),
        .shared_bytes_per_sm = ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
    };
    char name[256];
    size_t memory_bytes;
    CUuuid uuid;

    if (cu.cuDeviceGetName(name, sizeof name, device))
        *name = '\0';
    if (!cu.cuDeviceTotalMem(&memory_bytes, device))
        record.memory_bytes = (int64_t)memory_bytes;
    if (!cu.cuDeviceGetUuid(&uuid, device))
        memcpy(record.uuid, &uuid, sizeof record.uuid);
    writer_put(definitions_lock(), SPOOL_ALWAYS, &record, sizeof record, name);
    definitions_unlock();
}

static void devices_describe(void)
{
    int count = 0;
    CUdevice device;

    if (cu.cuDeviceGetCount(&count))
        return;
    for (int ordinal = 0; ordinal < count; ordinal++)
        if (!cu.cuDeviceGet(&device, ordinal))
            device_describe(ordinal, device);
}

static bool stream_number(CUcontext context, CUstream handle, uint32_t *id, uint32_t *device)
{
    bool per_thread = handle == CU_STREAM_PER_THREAD;

    return context && !cupti.cuptiGetDeviceId(context, device) &&
           !cupti.cuptiGetStreamIdEx(
               context, per_thread || handle == CU_STREAM_LEGACY ? NULL : handle, per_thread, id);
}

void stream_identify(const CUpti_CallbackData *call, CUstream handle, int64_t *id, int64_t *device)
{
    uint32_t number, ordinal;

    if (stream_number(call->context, handle, &number, &ordinal)) {
        *id = number;
        *device = ordinal;
    }
}

static struct spool_place stream_describe(struct local *local, CUcontext context, CUstream handle)
{
    static pthread_once_t devices_once = PTHREAD_ONCE_INIT;
    struct spool_stream record = {.record.type = SPOOL_STREAM, .kind = STREAM_BLOCKING};
    bool per_thread = handle == CU_STREAM_PER_THREAD;
    unsigned flags = 0;

    pthread_once(&devices_once, devices_describe);
    if (handle == CU_STREAM_LEGACY)
        record.kind = STREAM_LEGACY;
    else if (!per_thread &&
             (cu.cuStreamGetCtx(handle, &context) || cu.cuStreamGetFlags(handle, &flags) ||
              cu.cuStreamGetPriority(handle, &record.priority)))
        return (struct spool_place){0};
    if (flags & CU_STREAM_NON_BLOCKING)
        record.kind = STREAM_NON_BLOCKING;
    if (!stream_number(context, handle, &record.place.stream, &record.device) ||
        cupti.cuptiGetContextId(context, &record.place.context))
        return (struct spool_place){0};
    local_put(local, &record, sizeof record, NULL);
    return record.place;
}

struct spool_place stream_place(struct local *local, const CUpti_CallbackData *call,
                                CUstream handle)
{
    uint32_t now = epoch;

    if (local->streams_epoch != now) {
        local->streams_epoch = now;
        map_free(&local->stream_index);
        local->streams.count = 0;
    }

    uint32_t known = map_get(&local->stream_index, (uintptr_t)handle, (uintptr_t)call->context);

    if (known != NONE)
        return local->streams.items[known];

    struct spool_place place = stream_describe(local, call->context, handle);

    /* If memory runs out, the stream is described again next time. */
    if (place.context && !array_try_push(&local->streams, place))
        map_try_put(&local->stream_index, (uintptr_t)handle, (uintptr_t)call->context,
                    local->streams.count - 1);
    return place;
}

void streams_invalidate(void)
{
    epoch++;
}

/* A capture that began by a function that is not known must not hide the next one. */
void captures_add(int change)
{
    int count = captures;

    while (!atomic_compare_exchange_weak(&captures, &count, MAX(count + change, 0)))
        continue;
}

bool captures_any(void)
{
    return captures > 0;
}

bool stream_is_capturing(CUstream handle)
{
    CUstreamCaptureStatus status;

    return captures_any() && handle != CU_STREAM_LEGACY &&
           !cu.cuStreamIsCapturing(handle, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}
