/* Once CUPTI has collected kernel records in a process, its launches stay slower for good. So this
 * window records nothing until the loop is steady, first times some steps as they are, and only
 * then opens. That pace shows how much the recording slows the program. Where nobody needs it,
 * recording starts with the program, so that one without a loop leaves a trace too.
 *
 * A loop can be evenly paced and still be compiling: cuDNN builds an attention kernel for each new
 * length, so every token of a first generate() takes several times as long as those of the next.
 * Such steps load GPU code. They are recorded, since the program may have no others, and the window
 * starts again when they are over. Their pace says nothing of the later steps, so that is timed
 * after the window instead, with what is left of CUPTI's cost in it.
 *
 * Programs that are run to be profiled often have only a few dozen steps. The pace and the capture
 * therefore come early and take few of them, and the window then lasts while there is more. */
#include "record/inject/steady.h"

#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "kernels/driver.h"
#include "record/inject/capture/session.h"
#include "record/inject/local.h"
#include "record/inject/writer.h"

enum {
    EARLIER_PACE_STEPS = 2, /* from before the loop was found to be steady, which showed that */
    WARMING_STEPS = 5,      /* a quick loop's first steady steps, which are still a little slow */
    FEWEST_STEPS = SPOOL_PACE_STEPS_LEAST, /* to time or to record, however long they take */
    STEPS_BEFORE_CAPTURE = 2,
    WINDOW_STEPS_LEAST = 12,
    WINDOW_STEPS_MOST = 100,
    LOADING_HISTORY = 0x7, /* the latest steps, of which all load code while the loop compiles */
    COMPILING_STEPS_MOST = 1000,
};

#define WARMING_LIMIT_NS (NS_PER_S / 4)
#define PACE_LIMIT_NS (3 * NS_PER_S)
#define WINDOW_LEAST_NS NS_PER_S /* enough to meet what a fast loop does only now and then */
#define WINDOW_LIMIT_NS (10 * NS_PER_S)
#define COMPILING_LIMIT_NS (30 * NS_PER_S)

static _Atomic bool code_was_loaded; /* since the latest step began */
static uint32_t loading_steps;       /* a bit for each step that loaded code, the latest lowest */

static struct {
    bool begun;
    uint32_t steps; /* since then, typical or not */
    int64_t total_ns;
    uint32_t own_ns, skipped; /* of the step that has just ended, as in `struct local` */
} timing;

static struct {
    bool open, closed;
    uint32_t steps;   /* that have ended since it opened */
    uint32_t timed;   /* the typical ones among them that no capture slowed */
    int64_t timed_ns; /* their time */
    bool capture_fits, capture_begun, was_capturing;
    bool out_of_patience; /* compiling is taken to be what this loop does */
} window;

static int64_t interval_ns(const struct step_tracker *tracker, uint32_t step)
{
    return step_tracker_start_ns(tracker, step + 1) - step_tracker_start_ns(tracker, step);
}

static bool capture_is_required(void)
{
    return session.request && !session.request->limit_bytes;
}

static void pace_add(int64_t step_ns)
{
    spool->pace.intervals_ns[spool->pace.steps++ % SPOOL_PACE_STEPS] = step_ns;
    timing.total_ns += step_ns;
}

static void timings_forget(void)
{
    memset(&timing, 0, sizeof timing);
    spool->pace.steps = 0;
    window.timed = 0;
    window.timed_ns = 0;
}

/* A capture follows allocations and changes to graphs from the start, so in the timed steps too. */
static void own_cost_take(void)
{
    struct local *local = local_get();

    if (!local)
        return;
    timing.own_ns = local->own_ns;
    timing.skipped = local->skipped;
    local->own_ns = local->skipped = 0;
}

/* The spool keeps the latest. A required capture must not miss a short program. */
static uint32_t pace_steps_wanted(void)
{
    bool warms = timing.total_ns < WARMING_LIMIT_NS && !capture_is_required();

    return SPOOL_PACE_STEPS + (warms ? WARMING_STEPS : 0);
}

/* Returns whether enough steps have been timed. */
static bool pace_measure(const struct step_tracker *tracker, bool settled)
{
    struct step_state state = step_tracker_state(tracker);
    uint32_t ended = state.steps - 1;

    /* Steps that compiled until just now are no measure of those to come. */
    if ((loading_steps & (LOADING_HISTORY << 1 | 1)) == LOADING_HISTORY << 1) {
        timings_forget();
        return false;
    }
    if (!timing.begun) {
        timing.begun = settled;
        for (uint32_t i = MIN(ended, state.steady ? EARLIER_PACE_STEPS : 0); i; i--)
            pace_add(interval_ns(tracker, ended - i));
        return false;
    }
    if (state.previous_typical) {
        pace_add(interval_ns(tracker, ended - 1) - timing.own_ns);
        spool->pace.skipped = timing.skipped;
    }
    return spool->pace.steps >= pace_steps_wanted() || ++timing.steps >= 2 * SPOOL_PACE_STEPS ||
           (spool->pace.steps >= FEWEST_STEPS && timing.total_ns > PACE_LIMIT_NS);
}

/* Returns whether the timing is over. It waits for CUPTI to stop collecting. */
static bool late_pace_measure(const struct step_tracker *tracker, bool restart)
{
    if (restart || (loading_steps & LOADING_HISTORY) == LOADING_HISTORY) {
        timings_forget();
        return true;
    }
    if (timing.begun)
        return pace_measure(tracker, true);
    timing.begun = spool->drained == spool->opened;
    return false;
}

static bool pace_is_missing(void)
{
    return control->times_pace && !spool->pace.steps && !spool->compiling;
}

/* A capture that the command can do without must be quick, and leave room for its own replay beside
 * the program. */
static bool capture_fits(void)
{
    size_t free_bytes = 0, total_bytes = 0;

    if (cu.cuMemGetInfo(&free_bytes, &total_bytes))
        return capture_is_required();

    int64_t used_bytes = (int64_t)(total_bytes - free_bytes);

    session.request->gpu_is_full = (int64_t)free_bytes < CAPTURE_ROOM_PER_BYTE * used_bytes;
    if (capture_is_required() ||
        (used_bytes <= session.request->limit_bytes && !session.request->gpu_is_full))
        return true;
    session.request->declined_bytes = used_bytes;
    return false;
}

/* A capture that was asked for in any case has no use for a better pace. */
static bool window_awaits_compiling(void)
{
    return spool->compiling && !window.out_of_patience && !capture_is_required();
}

static void compiling_follow(int64_t now_ns)
{
    bool awaited = window_awaits_compiling();

    if (awaited && (window.timed_ns > COMPILING_LIMIT_NS || window.timed > COMPILING_STEPS_MOST)) {
        window.out_of_patience = true;
        window.steps = 1;
    } else if (awaited && !(loading_steps & LOADING_HISTORY)) {
        spool->compiling = false;
        spool->from_ns = now_ns;
        window.steps = 1;
        timings_forget();
    } else if (!window.capture_begun && (loading_steps & LOADING_HISTORY) == LOADING_HISTORY) {
        spool->compiling = true;
    }
}

static bool window_is_over(void)
{
    uint32_t capture_end =
        window.capture_fits ? STEPS_BEFORE_CAPTURE + session.request->steps + 2 : 0;

    if (window.timed < FEWEST_STEPS || window.steps <= capture_end || session.memory.capturing ||
        window_awaits_compiling())
        return false;
    return window.timed >= WINDOW_STEPS_MOST || window.timed_ns > WINDOW_LIMIT_NS ||
           (window.timed >= WINDOW_STEPS_LEAST &&
            window.timed_ns > (pace_is_missing() ? WINDOW_LEAST_NS / 4 : WINDOW_LEAST_NS));
}

/* The window's first step pays for starting CUPTI's records, and is left out. */
static void window_follow(const struct step_tracker *tracker)
{
    struct step_state state = step_tracker_state(tracker);
    int64_t now_ns = step_tracker_start_ns(tracker, state.steps - 1);
    bool slowed = window.was_capturing || session.memory.capturing;

    window.was_capturing = session.memory.capturing;
    if (++window.steps == 1) {
        spool->from_ns = now_ns;
        window.capture_fits = session.request && capture_fits();
    } else if (!slowed && state.steps > 1 && (state.previous_typical || spool->compiling)) {
        window.timed++;
        window.timed_ns += interval_ns(tracker, state.steps - 2);
    }
    compiling_follow(now_ns);
    if (window_is_over()) {
        spool->until_ns = now_ns;
        window.closed = true;
        spool->steps_done = !pace_is_missing();
    }
}

void steady_code_loaded(void)
{
    code_was_loaded = true;
}

bool steady_step(const struct step_tracker *tracker, bool settled, bool restart)
{
    loading_steps = loading_steps << 1 | atomic_exchange(&code_was_loaded, false);
    if (restart) {
        timings_forget();
        window.steps = window.capture_begun ? window.steps : 0;
    }
    if (control->times_pace && (!window.open || window.closed))
        own_cost_take();
    if (window.closed)
        spool->steps_done = late_pace_measure(tracker, restart);
    else if (window.open)
        window_follow(tracker);
    else
        window.open = control->times_pace ? pace_measure(tracker, settled) : settled;
    return (window.open || !control->times_pace) && !window.closed;
}

bool steady_wants_capture(void)
{
    window.capture_begun |=
        window.capture_fits && window.steps > STEPS_BEFORE_CAPTURE && !window_awaits_compiling();
    return window.capture_begun;
}
