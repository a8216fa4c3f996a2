#include "record/inject/cupti/subscriber.h"

#include <string.h>

#include "base/array.h"
#include "record/inject/profiler.h"

/* The toolkit that builds weir may be too old to declare what follows. */

struct subscriber_params {
    size_t size;
    const char *name;
    char *holder;
    size_t holder_size;
    uint8_t allow_several, padding[7];
};

enum {
    ATTRIBUTE_THREAD_ID_TYPE = 21
};

typedef void CUPTIAPI buffer_request_v2(uint8_t **buffer, size_t *size, size_t *most_records,
                                        void *info);
typedef void CUPTIAPI buffer_complete_v2(uint8_t *buffer, size_t size, size_t valid_size,
                                         void *info);

/* Each function, and its parameters after the subscriber. */
#define V2_FUNCTIONS(X)                                                                            \
    X(cuptiActivityDisable, CUpti_ActivityKind, void *)                                            \
    X(cuptiActivityEnable, CUpti_ActivityKind, void *)                                             \
    X(cuptiActivityEnableDriverApi, CUpti_CallbackId, uint8_t)                                     \
    X(cuptiActivityEnableRuntimeApi, CUpti_CallbackId, uint8_t)                                    \
    X(cuptiActivityGetNextRecord, uint8_t *, size_t, CUpti_Activity **)                            \
    X(cuptiActivityGetNumDroppedRecords, CUcontext, uint32_t, size_t *)                            \
    X(cuptiActivityPopExternalCorrelationId, CUpti_ExternalCorrelationKind, uint64_t *)            \
    X(cuptiActivityPushExternalCorrelationId, CUpti_ExternalCorrelationKind, uint64_t)             \
    X(cuptiActivityRegisterCallbacks, buffer_request_v2 *, buffer_complete_v2 *)                   \
    X(cuptiActivitySetAttribute, CUpti_ActivityAttribute, size_t *, void *)

static struct {
#define MEMBER(function, ...)                                                                      \
    CUptiResult (*function)(CUpti_SubscriberHandle, __VA_ARGS__); /* NOLINT */
    V2_FUNCTIONS(MEMBER)
} v2;

static CUpti_SubscriberHandle subscriber;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;

static CUptiResult kind_disable(CUpti_ActivityKind kind)
{
    return v2.cuptiActivityDisable(subscriber, kind, NULL);
}

static CUptiResult kind_enable(CUpti_ActivityKind kind)
{
    return v2.cuptiActivityEnable(subscriber, kind, NULL);
}

static CUptiResult driver_function_enable(CUpti_CallbackId id, uint8_t enable)
{
    return v2.cuptiActivityEnableDriverApi(subscriber, id, enable);
}

static CUptiResult runtime_function_enable(CUpti_CallbackId id, uint8_t enable)
{
    return v2.cuptiActivityEnableRuntimeApi(subscriber, id, enable);
}

static CUptiResult record_next(uint8_t *buffer, size_t valid_size, CUpti_Activity **record)
{
    return v2.cuptiActivityGetNextRecord(subscriber, buffer, valid_size, record);
}

static CUptiResult dropped_count(CUcontext context, uint32_t stream, size_t *dropped)
{
    return v2.cuptiActivityGetNumDroppedRecords(subscriber, context, stream, dropped);
}

static CUptiResult correlation_pop(CUpti_ExternalCorrelationKind kind, uint64_t *id)
{
    return v2.cuptiActivityPopExternalCorrelationId(subscriber, kind, id);
}

static CUptiResult correlation_push(CUpti_ExternalCorrelationKind kind, uint64_t id)
{
    return v2.cuptiActivityPushExternalCorrelationId(subscriber, kind, id);
}

static CUptiResult attribute_set(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
    return v2.cuptiActivitySetAttribute(subscriber, attribute, size, value);
}

static CUptiResult thread_id_type_set(CUpti_ActivityThreadIdType type)
{
    return attribute_set((CUpti_ActivityAttribute)ATTRIBUTE_THREAD_ID_TYPE, &(size_t){sizeof type},
                         &type);
}

static void CUPTIAPI on_request(uint8_t **buffer, size_t *size, size_t *most_records, void *info)
{
    (void)info;
    request(buffer, size, most_records);
}

static void CUPTIAPI on_complete(uint8_t *buffer, size_t size, size_t valid_size, void *info)
{
    (void)info;
    complete(NULL, 0, buffer, size, valid_size);
}

static CUptiResult buffers_register(CUpti_BuffersCallbackRequestFunc request_callback,
                                    CUpti_BuffersCallbackCompleteFunc complete_callback)
{
    request = request_callback;
    complete = complete_callback;
    return v2.cuptiActivityRegisterCallbacks(subscriber, on_request, on_complete);
}

bool subscriber_join(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback)
{
    CUptiResult (*subscribe)(CUpti_SubscriberHandle *, CUpti_CallbackFunc, void *,
                             struct subscriber_params *) = cupti_symbol("cuptiSubscribe_v2");
    struct subscriber_params params = {sizeof params, "weir", .allow_several = 1};
    bool found = subscribe;

#define FIND(function, ...) found = found && (v2.function = cupti_symbol(#function "_v2"));
    V2_FUNCTIONS(FIND)
    if (!found || subscribe(handle, callback, NULL, &params))
        return false;
    subscriber = *handle;
    cupti.cuptiActivityDisable = kind_disable;
    cupti.cuptiActivityEnable = kind_enable;
    cupti.cuptiActivityGetNextRecord = record_next;
    cupti.cuptiActivityGetNumDroppedRecords = dropped_count;
    cupti.cuptiActivityRegisterCallbacks = buffers_register;
    return true;
}

bool subscriber_has_joined(void)
{
    return subscriber;
}

void *subscriber_adapter(const char *name)
{
    static const struct {
        const char *name;
        void *adapter;
    } adapters[] = {
        {"cuptiActivityEnableDriverApi", driver_function_enable},
        {"cuptiActivityEnableRuntimeApi", runtime_function_enable},
        {"cuptiActivityGetNextRecord", record_next},
        {"cuptiActivityPopExternalCorrelationId", correlation_pop},
        {"cuptiActivityPushExternalCorrelationId", correlation_push},
        {"cuptiActivitySetAttribute", attribute_set},
        {"cuptiSetThreadIdType", thread_id_type_set},
    };

    for (size_t i = 0; subscriber && i < LENGTH(adapters); i++)
        if (!strcmp(adapters[i].name, name))
            return adapters[i].adapter;
    return NULL;
}
