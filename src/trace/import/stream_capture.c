/* Profiles do not say which streams are captured. The calls of the thread that began a capture are
 * taken to go into it, and so are those of a thread that launches meanwhile with no op to show for
 * any of it, as autograd's does. */
#include "trace/import/stream_capture.h"

#include <string.h>

#include "base/map.h"

/* What a thread launched during another's capture. */
enum {
    ONLY_NODES,
    SOME_OPS
};

/* Of one process. Captures that nest or overlap count as one. */
struct open_captures {
    uint32_t open, latest;
};

struct capture_scan {
    struct trace *trace;
    struct open_captures *captures; /* by process */
    bool *began;                    /* by thread */
    bool *has_op;                   /* by call */
    uint32_t *during;               /* by call: another thread's capture, or NONE */
    struct map launched;            /* by (thread, capture) */
};

static void call_exclude(struct capture_scan *scan, uint32_t index)
{
    struct call *call = &scan->trace->calls.items[index];

    if (!call_waits(call) && !scan->has_op[index])
        call->role = CALL_OTHER;
}

static void call_visit(struct capture_scan *scan, uint32_t index)
{
    const struct trace *trace = scan->trace;
    const struct call *call = &trace->calls.items[index];
    struct open_captures *captures = &scan->captures[trace->threads.items[call->thread].process];
    const char *name = call->role == CALL_OTHER ? trace_name(trace, call->name) : "";

    if (strstr(name, "StreamBeginCapture")) {
        captures->latest += !captures->open++;
        scan->began[call->thread] = true;
    } else if (strstr(name, "StreamEndCapture")) {
        captures->open -= captures->open > 0;
        scan->began[call->thread] = false;
    } else if (captures->open && scan->began[call->thread]) {
        call_exclude(scan, index);
    } else if (captures->open) {
        scan->during[index] = captures->latest;
        if (call_launches(call) &&
            map_get(&scan->launched, call->thread, captures->latest) != SOME_OPS)
            map_put(&scan->launched, call->thread, captures->latest,
                    scan->has_op[index] ? SOME_OPS : ONLY_NODES);
    }
}

void captured_calls_exclude(struct trace *trace)
{
    struct capture_scan scan = {
        .trace = trace,
        .captures = zeroed_new(trace->processes.count, sizeof *scan.captures),
        .began = zeroed_new(trace->threads.count, sizeof *scan.began),
        .has_op = zeroed_new(trace->calls.count, sizeof *scan.has_op),
        .during = indexes_new(trace->calls.count),
    };

    array_each (op, &trace->ops)
        if (op->call != NONE)
            scan.has_op[op->call] = true;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(&scan, i);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (map_get(&scan.launched, trace->calls.items[i].thread, scan.during[i]) == ONLY_NODES)
            call_exclude(&scan, i);
    free(scan.captures);
    free(scan.began);
    free(scan.has_op);
    free(scan.during);
    map_free(&scan.launched);
}
