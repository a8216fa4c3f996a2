/* Profiles do not say which streams are captured. The calls of the thread that began a capture are
 * taken to go into it, and so are those of a thread that launches meanwhile with no op to show for
 * any of it, as autograd's does. */
#include "trace/import/mute.h"

#include <string.h>

#include "base/map.h"

/* What a thread launched during another's capture. */
enum {
    ONLY_NODES,
    SOME_OPS
};

/* Of one process. Captures that nest or overlap count as one. */
struct captures {
    uint32_t open, latest;
};

struct muter {
    struct trace *trace;
    struct captures *captures; /* by process */
    bool *began;               /* by thread */
    bool *has_op;              /* by call */
    uint32_t *during;          /* by call: another thread's capture, or NONE */
    struct map launched;       /* by (thread, capture) */
};

static void call_mute(struct muter *muter, uint32_t index)
{
    struct call *call = &muter->trace->calls.items[index];

    if (!call_waits(call) && !muter->has_op[index])
        call->role = CALL_OTHER;
}

static int call_visit(struct muter *muter, uint32_t index)
{
    const struct trace *trace = muter->trace;
    const struct call *call = &trace->calls.items[index];
    struct captures *captures = &muter->captures[trace->threads.items[call->thread].process];
    const char *name = call->role == CALL_OTHER ? trace_name(trace, call->name) : "";

    if (strstr(name, "StreamBeginCapture")) {
        captures->latest += !captures->open++;
        muter->began[call->thread] = true;
    } else if (strstr(name, "StreamEndCapture")) {
        captures->open -= captures->open > 0;
        muter->began[call->thread] = false;
    } else if (captures->open && muter->began[call->thread]) {
        call_mute(muter, index);
    } else if (captures->open) {
        muter->during[index] = captures->latest;
        if (call_launches(call) &&
            map_get(&muter->launched, call->thread, captures->latest) != SOME_OPS)
            return map_put(&muter->launched, call->thread, captures->latest,
                           muter->has_op[index] ? SOME_OPS : ONLY_NODES);
    }
    return 0;
}

int stream_captures_mute(struct trace *trace)
{
    struct muter muter = {
        .trace = trace,
        .captures = zeroed_new(trace->processes.count, sizeof *muter.captures),
        .began = zeroed_new(trace->threads.count, sizeof *muter.began),
        .has_op = zeroed_new(trace->calls.count, sizeof *muter.has_op),
        .during = indexes_new(trace->calls.count),
    };
    int rc = muter.captures && muter.began && muter.has_op && muter.during ? 0 : -1;

    array_each (op, &trace->ops)
        if (!rc && op->call != NONE)
            muter.has_op[op->call] = true;
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++)
        rc = call_visit(&muter, i);
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++)
        if (map_get(&muter.launched, trace->calls.items[i].thread, muter.during[i]) == ONLY_NODES)
            call_mute(&muter, i);
    free(muter.captures);
    free(muter.began);
    free(muter.has_op);
    free(muter.during);
    map_free(&muter.launched);
    return rc;
}
