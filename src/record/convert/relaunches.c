/* CUDA orders the launches of one executable graph, even on different streams.
 *
 * That is written as the event records and stream waits that would make the same order, so that no
 * reader of a trace needs another rule. These calls take no time, and are appended out of order. */
#include "base/number.h"
#include "record/convert/source.h"

/* Makes the stream of call WAITER wait, just before it, for the stream of the earlier call AWAITED,
 * up to and including that. */
static void wait_add(struct trace *trace, uint32_t waiter, uint32_t awaited)
{
    if (awaited == NONE)
        return;

    const struct call later = trace->calls.items[waiter], earlier = trace->calls.items[awaited];

    if (later.stream == earlier.stream || later.stream == NONE || earlier.stream == NONE ||
        earlier.start_ns == later.start_ns)
        return;

    struct call wait =
        call_implied(trace, "weirGraphOrder", CALL_STREAM_WAIT, later.thread, later.start_ns - 1);
    struct call record = call_implied(trace, "weirGraphOrder", CALL_RECORD, earlier.thread,
                                      MIN(earlier.end_ns, wait.start_ns));

    record.stream = earlier.stream;
    wait.stream = later.stream;
    wait.record = trace->calls.count;
    array_push(&trace->calls, record);
    array_push(&trace->calls, wait);
}

void source_order_relaunches(struct source *source)
{
    array_each (relaunch, &source->relaunches)
        wait_add(source->trace, relaunch->call, relaunch->previous);
}
