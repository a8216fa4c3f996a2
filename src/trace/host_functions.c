#include "trace/host_functions.h"

#include <string.h>

#include "base/number.h"
#include "trace/order.h"

bool call_launches_host_function(const struct trace *trace, const struct call *call)
{
    if (call->stream == NONE || (call->role != CALL_RECORD && call->role != CALL_OTHER))
        return false;

    const char *name = trace_name(trace, call->name);

    return !strcmp(name, "cudaLaunchHostFunc") || !strcmp(name, "cudaStreamAddCallback");
}

int64_t *reached_times_new(const struct trace *trace)
{
    int64_t *reached_ns = zeroed_new(trace->calls.count, sizeof *reached_ns);
    int64_t *stream_ns = zeroed_new(trace->streams.count, sizeof *stream_ns);
    legacy_wait_array legacy = {0};
    uint32_t next = 0;

    legacy_waits_find(&legacy, trace);
    array_each (op, &trace->ops)
        if (op->call != NONE)
            reached_ns[op->call] = MAX(reached_ns[op->call], op->end_ns);
    array_each (call, &trace->calls) {
        uint32_t index = array_index(&trace->calls, call);

        if (call->stream == NONE)
            continue;

        int64_t time_ns = MAX(stream_ns[call->stream], MAX(reached_ns[index], call->start_ns));

        for (; next < legacy.count && legacy.items[next].call == index; next++)
            time_ns = MAX(time_ns, reached_ns[legacy.items[next].after]);
        if (call->role == CALL_STREAM_WAIT && call->record != NONE)
            time_ns = MAX(time_ns, reached_ns[call->record]);
        reached_ns[index] = stream_ns[call->stream] = time_ns;
    }
    array_free(&legacy);
    free(stream_ns);
    return reached_ns;
}

timeset *pending_times_new(const struct trace *trace)
{
    timeset *pending = NULL;
    int64_t *reached_ns = NULL;

    array_each (call, &trace->calls) {
        if (!call_launches_host_function(trace, call))
            continue;
        reached_ns = reached_ns ?: reached_times_new(trace);
        pending = pending ?: zeroed_new(trace->processes.count, sizeof *pending);
        timeset_add(&pending[trace->threads.items[call->thread].process], call->start_ns,
                    reached_ns[array_index(&trace->calls, call)]);
    }
    free(reached_ns);
    return pending;
}
