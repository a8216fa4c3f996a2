#include "support/tracking.h"

#include <string.h>

#include "model/graph/steps/tracker.h"
#include "model/graph/steps/workers.h"

static void must(bool holds)
{
    if (!holds)
        abort();
}

/* Whether THREAD's helper is not autograd's, so that the recorder would track its launches too. */
static bool has_other_helper(const struct trace *trace, uint32_t thread)
{
    array_each (call, &trace->calls) {
        const char *name = trace_name(trace, trace->threads.items[call->thread].name);

        if (call->owner == thread && call_launches(call) && *name && !strstr(name, "autograd"))
            return true;
    }
    return false;
}

struct tracking tracking_run(struct trace *trace, uint32_t thread, bool with_names)
{
    struct tracking result = {.known_after = NONE, .steady_after = NONE};
    struct step_tracker *tracker = step_tracker_new();
    struct workers workers;
    struct launch_reader reader = {&workers, thread, has_other_helper(trace, thread), 0};
    struct launch launch;
    uint32_t current = NONE;

    must(tracker);
    workers_gather(&workers, trace);
    while (launch_read(&reader, &launch)) {
        if (!with_names)
            launch.symbol = NULL;

        uint32_t step = worker_call(&workers, thread, reader.position - 1)->step;
        bool begins = step != NONE && step != current;
        int flags = step_tracker_add(tracker, &launch);

        must(flags >= 0);
        current = step;
        result.steps += begins;
        result.revisions += (flags & STEP_TRACKER_REVISED) != 0;
        result.begun += (flags & STEP_TRACKER_BEGINS) != 0;
        result.matched += begins && flags & STEP_TRACKER_BEGINS;
        result.missed += begins && result.known_after != NONE && !(flags & STEP_TRACKER_BEGINS);

        struct step_state state = step_tracker_state(tracker);
        uint32_t ended = result.steps - (step != NONE);

        if (state.known && result.known_after == NONE)
            result.known_after = ended;
        if (state.steady && result.steady_after == NONE)
            result.steady_after = ended;
        result.launches++;
    }
    must(!step_tracker_finish(tracker));
    result.counted = step_tracker_state(tracker).steps;
    step_tracker_free(tracker);
    workers_free(&workers);
    return result;
}
