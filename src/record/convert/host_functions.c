#include "record/convert/host_functions.h"

#include "record/convert/source.h"
#include "trace/host_functions.h"

/* The host functions of one stream. */
struct callback_stream {
    uint32_t stream;
    index_array calls;
    uint32_t reached; /* how many of them the stream had got to, at the call in hand */
};

struct query_scan {
    struct trace *trace;
    int64_t *reached_ns; /* for each call: when its stream had done all up to and including it */
    ARRAY(struct callback_stream) streams;
    struct map stream_places; /* a stream to its index in `streams` */
    struct map queried;       /* (thread, stream) to the latest host function that it has queried */
};

static bool is_host_function(const struct trace *trace, const struct call *call)
{
    return call->role == CALL_RECORD && call->flags & CALL_HIDES_ORDER &&
           call_launches_host_function(trace, call);
}

static void host_functions_list(struct query_scan *scan)
{
    const struct trace *trace = scan->trace;

    array_each (call, &trace->calls) {
        if (!is_host_function(trace, call))
            continue;

        uint32_t place = map_get(&scan->stream_places, call->stream, 0);

        if (place >= scan->streams.count) {
            place = scan->streams.count;
            map_put(&scan->stream_places, call->stream, 0, place);
            array_push(&scan->streams, (struct callback_stream){.stream = call->stream});
        }
        array_push(&scan->streams.items[place].calls, array_index(&trace->calls, call));
    }
}

/* LAUNCH is a copy, as the calls move when they grow. */
static void launch_visit(struct query_scan *scan, const struct call *launch)
{
    struct trace *trace = scan->trace;
    int64_t time_ns = launch->start_ns - 1;

    array_each (one, &scan->streams) {
        if (one->stream == launch->stream || trace_stream_device(trace, one->stream)->process !=
                                                 trace->threads.items[launch->thread].process)
            continue;
        while (one->reached < one->calls.count &&
               scan->reached_ns[one->calls.items[one->reached]] < time_ns)
            one->reached++;

        uint32_t latest = one->reached ? one->calls.items[one->reached - 1] : NONE;

        if (latest == map_get(&scan->queried, launch->thread, one->stream))
            continue;

        struct call query =
            call_implied(trace, "weirHostFunctionRan", CALL_EVENT_QUERY, launch->thread, time_ns);

        query.record = latest;
        map_put(&scan->queried, launch->thread, one->stream, latest);
        array_push(&trace->calls, query);
    }
}

bool host_function_queries_add(struct trace *trace)
{
    struct query_scan scan = {.trace = trace};
    uint32_t count = trace->calls.count;

    host_functions_list(&scan);
    if (!scan.streams.count)
        return false;
    scan.reached_ns = reached_times_new(trace);
    for (uint32_t i = 0; i < count; i++) {
        const struct call call = trace->calls.items[i];

        if (call_launches(&call))
            launch_visit(&scan, &call);
    }
    array_each (one, &scan.streams)
        array_free(&one->calls);
    array_free(&scan.streams);
    map_free(&scan.stream_places);
    map_free(&scan.queried);
    free(scan.reached_ns);
    return trace->calls.count > count;
}
