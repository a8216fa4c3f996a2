#include "model/unseen.h"

#include <string.h>

#include "base/text.h"

bool call_hides_order(const struct trace *trace, const struct call *call)
{
    static const char *const patterns[] = {
        "cudaLaunchHostFunc",  "cudaStreamAddCallback", "cudaStreamWaitValue*",
        "cudaStreamBatchMem*", "cudaWaitExternalSem*",  "cuda*CtxWaitEvent",
    };

    if (call->role == CALL_GRAPH_LAUNCH)
        return anomaly_count(trace, "unmodelled_node");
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
    return anomaly_count(trace, "unmodelled_call") || anomaly_count(trace, "unmodelled_node") ||
           anomaly_count(trace, "call_without_stream");
}

int64_t anomaly_count(const struct trace *trace, const char *kind)
{
    array_each (anomaly, &trace->anomalies)
        if (!strcmp(trace_name(trace, anomaly->kind), kind))
            return anomaly->count;
    return 0;
}
