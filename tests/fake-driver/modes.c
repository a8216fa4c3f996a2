/* Settings of a stream or a thread that change nothing of the timeline. */
#include "fake.h"

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): it is CUPTI's */
DRIVER(cuStreamSetAttribute, hStream, attr, param)
{
    CUstream stream = fake_stream(p->hStream);

    if (!stream || p->attr != CU_STREAM_ATTRIBUTE_PRIORITY)
        return CUDA_ERROR_INVALID_VALUE;
    stream->priority = p->param->priority;
    return CUDA_SUCCESS;
}

DRIVER(cuThreadExchangeStreamCaptureMode, mode)
{
    static _Thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUstreamCaptureMode old = own;

    own = *p->mode;
    *p->mode = old;
    return CUDA_SUCCESS;
}
