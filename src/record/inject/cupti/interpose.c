/* The functions of CUPTI with which a profiler in the program would displace the recorder.
 *
 * This library is preloaded, so a program that links CUPTI, as PyTorch does, calls these in place
 * of CUPTI's own, and becomes the second client of the recorder's subscription. One that looks the
 * functions up with dlsym(), as JAX does, is not seen here. */
#include "record/inject/cupti/clients.h"
#include "record/inject/cupti/program_buffers.h"
#include "record/inject/cupti/subscriber.h"
#include "record/inject/entry.h"
#include "record/inject/plan/detach.h"
#include "record/inject/profiler.h"
#include "record/inject/writer.h"

/* The program may call CUPTI before CUDA, and the recorder has to subscribe first. */
static bool is_shared(void)
{
    InitializeInjection();
    detach_forbid();
    return spool && clients_subscriber();
}

/* A profiler that subscribed as one of several has a handle of its own. */
static bool handle_is_shared(CUpti_SubscriberHandle subscriber)
{
    return is_shared() && subscriber == clients_subscriber();
}

static void *function_find(const char *name)
{
    return (is_shared() ? subscriber_adapter(name) : NULL) ?: cupti_symbol(name);
}

/* Calls CUPTI's own function, or its form for the recorder's subscription. */
#define FORWARD(function, ...)                                                                     \
    ({                                                                                             \
        static __typeof__(function) *_Atomic own_;                                                 \
        if (!own_)                                                                                 \
            own_ = function_find(#function);                                                       \
        own_ ? own_(__VA_ARGS__) : CUPTI_ERROR_NOT_INITIALIZED;                                    \
    })

/* A program with another version of CUPTI than the recorder's could not read its records. */
CUptiResult CUPTIAPI cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                                    void *userdata)
{
    if (!is_shared())
        return FORWARD(cuptiSubscribe, subscriber, callback, userdata);
    if (!subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (cupti_is_ambiguous() || !client_subscribe(CLIENT_PROGRAM, callback, userdata))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *subscriber = clients_subscriber();
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    if (!handle_is_shared(subscriber))
        return FORWARD(cuptiUnsubscribe, subscriber);
    client_unsubscribe(CLIENT_PROGRAM);
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                         CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    if (!handle_is_shared(subscriber))
        return FORWARD(cuptiEnableCallback, enable, subscriber, domain, cbid);
    return client_enable_callback(CLIENT_PROGRAM, domain, cbid, enable);
}

CUptiResult CUPTIAPI cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                       CUpti_CallbackDomain domain)
{
    if (!handle_is_shared(subscriber))
        return FORWARD(cuptiEnableDomain, enable, subscriber, domain);
    client_enable_domain(CLIENT_PROGRAM, domain, enable);
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle subscriber)
{
    if (!handle_is_shared(subscriber))
        return FORWARD(cuptiEnableAllDomains, enable, subscriber);
    for (CUpti_CallbackDomain domain = 1; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        client_enable_domain(CLIENT_PROGRAM, domain, enable);
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI
cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                               CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    if (!is_shared())
        return FORWARD(cuptiActivityRegisterCallbacks, funcBufferRequested, funcBufferCompleted);
    if (!funcBufferRequested || !funcBufferCompleted)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (cupti_is_ambiguous())
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    program_buffers_register(funcBufferRequested, funcBufferCompleted);
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI
cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    if (!is_shared())
        return FORWARD(cuptiActivityRegisterTimestampCallback, funcTimestamp);
    program_buffers_set_clock(funcTimestamp);
    return CUPTI_SUCCESS;
}

CUptiResult CUPTIAPI cuptiGetTimestamp(uint64_t *timestamp)
{
    if (!is_shared() || !timestamp)
        return FORWARD(cuptiGetTimestamp, timestamp);
    *timestamp = program_buffers_now();
    return CUPTI_SUCCESS;
}

/* Whether each thread has buffers of its own cannot change once the recorder has lent any. */
CUptiResult CUPTIAPI cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize,
                                               void *value)
{
    if (is_shared() && attr == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER)
        return CUPTI_SUCCESS;
    return FORWARD(cuptiActivitySetAttribute, attr, valueSize, value);
}

CUptiResult CUPTIAPI cuptiActivityEnable(CUpti_ActivityKind kind)
{
    if (!is_shared())
        return FORWARD(cuptiActivityEnable, kind);

    CUptiResult result = client_enable_kind(CLIENT_PROGRAM, kind, true);

    if (!result)
        program_buffers_expect(kind);
    return result;
}

CUptiResult CUPTIAPI cuptiActivityDisable(CUpti_ActivityKind kind)
{
    if (!is_shared())
        return FORWARD(cuptiActivityDisable, kind);
    return client_enable_kind(CLIENT_PROGRAM, kind, false);
}

CUptiResult CUPTIAPI cuptiActivityFlushAll(uint32_t flag)
{
    CUptiResult result = FORWARD(cuptiActivityFlushAll, flag);

    if (is_shared())
        program_buffers_flush();
    return result;
}

/* CUPTI stays, and only the program's part in it ends. */
CUptiResult CUPTIAPI cuptiFinalize(void)
{
    if (!is_shared())
        return FORWARD(cuptiFinalize);
    client_unsubscribe(CLIENT_PROGRAM);
    for (int kind = 0; kind < KIND_LIMIT; kind++)
        client_enable_kind(CLIENT_PROGRAM, kind, false);
    program_buffers_flush();
    program_buffers_set_clock(NULL);
    return CUPTI_SUCCESS;
}

/* The rest do the recorder no harm, but must name its subscription if it is one of several. */

CUptiResult CUPTIAPI cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable)
{
    return FORWARD(cuptiActivityEnableDriverApi, cbid, enable);
}

CUptiResult CUPTIAPI cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable)
{
    return FORWARD(cuptiActivityEnableRuntimeApi, cbid, enable);
}

CUptiResult CUPTIAPI cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                                CUpti_Activity **record)
{
    return FORWARD(cuptiActivityGetNextRecord, buffer, validBufferSizeBytes, record);
}

CUptiResult CUPTIAPI cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                           uint64_t *lastId)
{
    return FORWARD(cuptiActivityPopExternalCorrelationId, kind, lastId);
}

CUptiResult CUPTIAPI cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                            uint64_t id)
{
    return FORWARD(cuptiActivityPushExternalCorrelationId, kind, id);
}

CUptiResult CUPTIAPI cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    return FORWARD(cuptiSetThreadIdType, type);
}
