#include "model/graph/hidden_order.h"

#include "base/text.h"

bool call_hides_order(const struct trace *trace, const struct call *call)
{
    /* For traces that were imported, or recorded without the flag. */
    static const char *const patterns[] = {
        "cudaLaunchHostFunc",    "cudaStreamAddCallback",  "cudaStreamWaitValue*",
        "cudaStreamBatchMem*",   "cudaWaitExternalSem*",   "cuda*CtxWaitEvent",
        "cudaStreamWriteValue*", "cudaSignalExternalSem*", "cuda*CtxRecordEvent",
    };

    if (call->flags & CALL_HIDES_ORDER)
        return true;
    if (call->role == CALL_GRAPH_LAUNCH)
        return trace_anomaly_count(trace, "unmodelled_node");
    if (call->role != CALL_OTHER)
        return call->stream == NONE &&
               (call->role == CALL_RECORD || call->role == CALL_STREAM_WAIT ||
                call->role == CALL_STREAM_SYNC);
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (text_matches(patterns[i], trace_name(trace, call->name)))
            return true;
    return false;
}

bool trace_hides_order(const struct trace *trace)
{
    return trace_anomaly_count(trace, "unmodelled_call") ||
           trace_anomaly_count(trace, "host_function") ||
           trace_anomaly_count(trace, "value_wait") ||
           trace_anomaly_count(trace, "unmodelled_node") ||
           trace_anomaly_count(trace, "call_without_stream");
}
