/* Streams and events: what each operation waits for. */
#include "fake.h"

enum {
    FIRST_STREAM_ID = 7,
};

struct CUevent_st {
    CUcontext context; /* NULL once it is destroyed */
    unsigned flags;
    uint32_t mark;   /* of its latest record; 0 before any */
    CUstream stream; /* if that was captured: where, into which graph, and after which nodes */
    CUgraph capture;
    index_array frontier;
};

CUstream fake_stream_new(CUcontext context, unsigned flags, int priority)
{
    static uint32_t next_id = FIRST_STREAM_ID;
    CUstream stream = fake_new(sizeof *stream);

    stream->context = context;
    stream->id = next_id++;
    stream->flags = flags;
    stream->priority = priority;
    fake_push(&context->streams, stream);
    return stream;
}

CUstream fake_stream(CUstream handle)
{
    static _Thread_local CUstream own;

    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
        return handle->context ? handle : NULL;
    if (!fake_current || handle != CU_STREAM_PER_THREAD)
        return fake_current ? fake_current->legacy : NULL;
    if (!own)
        own = fake_stream_new(fake_current, 0, 0);
    return own;
}

index_array fake_marks_of(uint32_t mark)
{
    index_array marks = {0};

    fake_push(&marks, mark);
    return marks;
}

/* The legacy stream and the blocking ones wait for each other. */
uint32_t fake_stream_queue(CUstream stream, const struct work *work, index_array after)
{
    CUcontext context = stream->context;

    array_each (one, &context->streams) {
        CUstream other = *one;

        if (other == stream || (!((stream->flags | other->flags) & CU_STREAM_NON_BLOCKING) &&
                                (stream == context->legacy || other == context->legacy)))
            fake_push(&after, other->tail);
    }
    return stream->tail = fake_schedule(work, after,
                                        (struct origin){context, stream->id, fake_correlation, 0});
}

CUresult fake_submit(CUstream handle, const struct work *work, bool blocking)
{
    CUstream stream = fake_stream(handle);

    if (!stream || stream->context != fake_current)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        fake_capture(stream, work);
        return blocking ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
    }

    uint32_t *place = &stream->queued[stream->queued_count++ % FAKE_QUEUE_DEPTH];
    CUresult result = *place && fake_mark_ns(*place) > fake_now_ns() ? fake_await(*place) : 0;

    *place = fake_stream_queue(stream, work, (index_array){0});
    return blocking ? fake_await(*place) : result;
}

static CUresult context_mark(CUcontext context, uint32_t *mark)
{
    index_array tails = {0};

    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    array_each (stream, &context->streams) {
        if ((*stream)->capture)
            return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    array_each (stream, &context->streams)
        fake_push(&tails, (*stream)->tail);
    *mark = fake_schedule(FAKE_NO_WORK, tails, (struct origin){0});
    return CUDA_SUCCESS;
}

CUresult fake_context_drain(CUcontext context)
{
    uint32_t mark = 0;

    return context_mark(context, &mark) ?: fake_await(mark);
}

DRIVER(cuCtxRecordEvent, hCtx, hEvent)
{
    return context_mark(p->hCtx, &p->hEvent->mark);
}

static CUresult mark_query(uint32_t mark)
{
    return fake_mark_ns(mark) > fake_now_ns() ? CUDA_ERROR_NOT_READY : fake_await(mark);
}

DRIVER(cuStreamCreateWithPriority, phStream, flags, priority)
{
    if (!fake_current)
        return CUDA_ERROR_INVALID_CONTEXT;
    fake_log("stream gpu=%d priority=%d", fake_gpu_of(fake_current), p->priority);
    *p->phStream = fake_stream_new(fake_current, p->flags, p->priority);
    return CUDA_SUCCESS;
}

/* Declares `stream`, or returns. */
#define STREAM_OF(handle)                                                                          \
    CUstream stream = fake_stream(handle);                                                         \
    if (!stream)                                                                                   \
    return CUDA_ERROR_INVALID_HANDLE

DRIVER(cuStreamDestroy, hStream)
{
    STREAM_OF(p->hStream);
    fake_cupti_resource(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, NULL);
    stream->context = NULL;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamGetCtx, hStream, pctx)
{
    STREAM_OF(p->hStream);
    *p->pctx = stream->context;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamGetFlags, hStream, flags)
{
    STREAM_OF(p->hStream);
    *p->flags = stream->flags;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamGetPriority, hStream, priority)
{
    STREAM_OF(p->hStream);
    *p->priority = stream->priority;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamIsCapturing, hStream, captureStatus)
{
    STREAM_OF(p->hStream);
    *p->captureStatus =
        stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

DRIVER(cuStreamQuery, hStream)
{
    STREAM_OF(p->hStream);
    return stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : mark_query(stream->tail);
}

DRIVER(cuStreamSynchronize, hStream)
{
    STREAM_OF(p->hStream);
    return stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                           : fake_await(fake_stream_queue(stream, FAKE_NO_WORK, (index_array){0}));
}

/* As in the real driver, the handle of a destroyed event comes back. */
static ARRAY(CUevent) destroyed;

DRIVER(cuEventCreate, phEvent, Flags)
{
    CUevent event = destroyed.count ? destroyed.items[--destroyed.count] : fake_new(sizeof *event);

    *event = (struct CUevent_st){.context = fake_current, .flags = p->Flags};
    *p->phEvent = event;
    return fake_current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

DRIVER(cuEventDestroy, hEvent)
{
    if (!p->hEvent->context)
        return CUDA_ERROR_INVALID_HANDLE;
    p->hEvent->context = NULL;
    array_free(&p->hEvent->frontier);
    fake_push(&destroyed, p->hEvent);
    return CUDA_SUCCESS;
}

CUresult fake_event_record(CUevent event, CUstream handle)
{
    STREAM_OF(handle);
    if (event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    event->stream = stream;
    event->capture = stream->capture;
    event->frontier.count = 0;
    if (stream->capture)
        array_append(&event->frontier, &stream->frontier);
    else
        event->mark = fake_stream_queue(stream, FAKE_NO_WORK, (index_array){0});
    return CUDA_SUCCESS;
}

DRIVER(cuEventRecord, hEvent, hStream)
{
    return fake_event_record(p->hEvent, p->hStream);
}

/* The real driver lets a wait for an event that was never recorded pass. A recorded program may
 * rely on that; in weir it is a fault. */
static CUresult event_check(CUevent event)
{
    return event->context && (event->stream || getenv("CUDA_INJECTION64_PATH"))
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER(cuStreamWaitEvent, hStream, hEvent, Flags)
{
    CUevent event = p->hEvent;

    STREAM_OF(p->hStream);
    if (event_check(event) || (event->capture && event->capture != event->stream->capture))
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture && stream->capture != event->capture)
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    stream->capture = event->capture;
    if (stream->capture)
        fake_capture_follow(stream, &event->frontier);
    else
        fake_stream_queue(stream, FAKE_NO_WORK, fake_marks_of(event->mark));
    return CUDA_SUCCESS;
}

static CUresult event_check_for_host(CUevent event)
{
    return event->capture ? CUDA_ERROR_CAPTURED_EVENT : event_check(event);
}

DRIVER(cuEventSynchronize, hEvent)
{
    CUresult result = event_check_for_host(p->hEvent);

    return result ? result : fake_await(p->hEvent->mark);
}

DRIVER(cuEventQuery, hEvent)
{
    CUresult result = event_check_for_host(p->hEvent);

    return result ? result : mark_query(p->hEvent->mark);
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);

DRIVER(cuEventElapsedTime, pMilliseconds, hStart, hEnd)
{
    if (!p->hStart->mark || !p->hEnd->mark ||
        (p->hStart->flags | p->hEnd->flags) & CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_INVALID_HANDLE;

    int64_t start_ns = fake_mark_ns(p->hStart->mark), end_ns = fake_mark_ns(p->hEnd->mark);

    *p->pMilliseconds = (float)(end_ns - start_ns) / 1e6F;
    return MAX(start_ns, end_ns) > fake_now_ns() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

DRIVER(cuEventElapsedTime_v2, pMilliseconds, hStart, hEnd)
{
    return cuEventElapsedTime_body(
        &(cuEventElapsedTime_params){p->pMilliseconds, p->hStart, p->hEnd});
}
