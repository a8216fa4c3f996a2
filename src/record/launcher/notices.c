#include "record/launcher/notices.h"

#include <inttypes.h>

#include "base/time.h"

/* Loading and compiling can take minutes, so each reminder waits this many times as long. */
enum {
    REMINDER_FACTOR = 6
};

#define SEARCH_PATIENCE_NS (10 * NS_PER_S)
#define DELAY_PATIENCE_NS NS_PER_S

static void search_tell(struct notices *notices, const struct folder *folder,
                        const spool_array *spools, int64_t now_ns)
{
    int64_t patience_ns = SEARCH_PATIENCE_NS;
    bool found = false;

    array_each (spool, spools)
        found |= spool->header.steps_seen > 0;
    if (found || !spools->count)
        return;
    notices->searching_since_ns = notices->searching_since_ns ?: now_ns;
    for (uint32_t i = 0; i < notices->searches_told; i++)
        patience_ns *= REMINDER_FACTOR;
    if (now_ns - notices->searching_since_ns < patience_ns)
        return;
    notices->searches_told++;
    diagnostic_print("%s: no step in the %" PRId64 " s since CUDA started; %s",
                     folder->control->mode == WINDOW_STEADY ? "still waiting for the loop"
                     : folder->capture                      ? "the capture has not begun"
                                                            : "still waiting for the steps",
                     patience_ns / NS_PER_S,
                     folder->control->marker == MARKER_ANY
                         ? "if the loop is running already, name what begins a step with --step"
                     : folder->control->marker >= MARKER_AT
                         ? "no launch has had a Python frame that matches --step"
                         : "nothing has matched --step");
}

static void capture_tell(struct notices *notices, const struct capture_request *request,
                         uint32_t window, int64_t now_ns)
{
    if (*request->problem && !notices->problem_told) {
        notices->problem_told = true;
        diagnostic_print("the capture has failed, and the program goes on: %.*s",
                         (int)sizeof request->problem, request->problem);
    }
    if (request->due_window != window || request->claimed_window >= window) {
        notices->due_since_ns = 0;
        return;
    }
    notices->due_since_ns = notices->due_since_ns ?: now_ns;
    if (now_ns - notices->due_since_ns > DELAY_PATIENCE_NS && !notices->delay_told) {
        notices->delay_told = true;
        diagnostic_print("the capture is due but has not begun: each step so far began while a "
                         "CUDA graph was being built, or outside a context");
    }
}

void notices_print(struct notices *notices, const struct folder *folder, const spool_array *spools,
                   uint32_t window)
{
    const struct capture_request *request = folder->capture;
    int64_t now_ns = time_now_ns();

    if (window_counts_steps(folder->control) || (request && request->steps != CAPTURE_WHOLE_WINDOW))
        search_tell(notices, folder, spools, now_ns);
    if (request)
        capture_tell(notices, request, window, now_ns);
}
