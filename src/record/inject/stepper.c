/* Unless the user names a marker, it is not known at first what a step is. So everything is
 * recorded until a range marks a step or the kernels have shown their period for long enough; if
 * the steps that were asked for have begun by then, the spool's bounds pick them out. */
#include "record/inject/stepper.h"

#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "base/time.h"
#include "record/cadence.h"
#include "record/inject/capture/session.h"
#include "record/inject/window.h"

enum {
    /* More launches than the alike layers of one step make, which also repeat. */
    EVIDENCE_LAUNCHES = 8192,
    HISTORY_LIMIT = 64 * EVIDENCE_LAUNCHES,
};

/* The kernels that one thread has launched. */
struct history {
    struct history *next;
    ARRAY(uint64_t) signatures;
    time_array times_ns;
};

enum source {
    SOURCE_NONE,
    SOURCE_UNKNOWN,
    SOURCE_RANGE,
    SOURCE_KERNEL,
    SOURCE_CALL,
    SOURCE_PERIOD
};

static _Atomic enum source source;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct history *histories;
static const struct local *leader;
static uint32_t period, launches; /* of the leader, since step 0 began */
static bool steps_are_numbered;   /* the first range to begin a step was a ProfilerStep#N */

bool stepper_attach(void)
{
    static const enum source sources[] = {[MARKER_ANY] = SOURCE_UNKNOWN,
                                          [MARKER_RANGE] = SOURCE_RANGE,
                                          [MARKER_KERNEL] = SOURCE_KERNEL,
                                          [MARKER_CALL] = SOURCE_CALL};

    if (control->mode == WINDOW_STEPS ||
        (session.order && session.order->steps != ORDER_WHOLE_WINDOW))
        source = sources[control->marker % LENGTH(sources)];
    return control->mode == WINDOW_STEPS ? source == SOURCE_UNKNOWN
                                         : control->mode != WINDOW_PROFILER;
}

bool stepper_watches_calls(void)
{
    enum source now = atomic_load_explicit(&source, memory_order_relaxed);

    return now != SOURCE_NONE && now != SOURCE_RANGE;
}

/* Step NUMBER begins, or began, at TIME_NS. */
static void step_note(uint32_t number, int64_t time_ns)
{
    if (control->mode != WINDOW_STEPS)
        return;
    spool->steps_seen = number + 1;
    if (number == 0)
        spool->from_ns = INT64_MAX;
    if (number == control->skip)
        spool->from_ns = time_ns;
    if (control->steps && number == control->skip + control->steps) {
        spool->until_ns = time_ns;
        spool->steps_done = true;
        source = SOURCE_NONE;
    }
}

static void window_follow(void)
{
    if (control->mode == WINDOW_STEPS)
        window_allow(spool->steps_seen > control->skip && !spool->steps_done);
}

static void step_begin(const struct local *local)
{
    leader = leader ? leader : local;
    if (leader != local)
        return;
    session_step_ends(control->steps && spool->steps_seen == control->skip + control->steps);
    step_note(spool->steps_seen, time_wall_ns());
    window_follow();
    session_step_begins();
}

static void histories_clear(void)
{
    for (struct history *history = histories; history; history = history->next) {
        array_free(&history->signatures);
        array_free(&history->times_ns);
    }
}

/* Takes HISTORY's period for the step, if at least EVIDENCE launches show it. */
static bool period_adopt(const struct history *history, uint32_t evidence)
{
    uint32_t count = history->signatures.count, *scratch = indexes_new(count);
    struct cadence cadence;
    uint32_t shown =
        scratch ? cadence_find(&cadence, history->signatures.items, count, scratch) : 0;

    free(scratch);
    if (!shown || shown < evidence)
        return false;
    source = SOURCE_PERIOD;
    period = cadence.period;
    launches = count - cadence.first;
    for (uint32_t at = cadence.first; at < count && source; at += period)
        step_note((at - cadence.first) / period, history->times_ns.items[at]);
    histories_clear();
    return true;
}

static void history_add(struct local *local, uint64_t signature)
{
    if (!local->history && (local->history = calloc(1, sizeof *local->history))) {
        local->history->next = histories;
        histories = local->history;
    }

    struct history *history = local->history;

    if (!history || history->signatures.count == HISTORY_LIMIT ||
        array_reserve(&history->times_ns, 1) || array_push(&history->signatures, signature)) {
        if (control->mode == WINDOW_STEPS)
            spool_fail("its kernels show no steps: name what begins one with --step");
        source = SOURCE_NONE;
        histories_clear();
        return;
    }
    history->times_ns.items[history->times_ns.count++] = time_wall_ns();
    if (history->signatures.count % (2 * EVIDENCE_LAUNCHES) == 0 &&
        period_adopt(history, EVIDENCE_LAUNCHES)) {
        leader = local;
        window_follow();
    }
}

void stepper_kernel(struct local *local, uint64_t signature, const char *symbol)
{
    pthread_mutex_lock(&mutex);
    if (source == SOURCE_UNKNOWN)
        history_add(local, signature);
    else if ((source == SOURCE_PERIOD && local == leader && launches++ % period == 0) ||
             (source == SOURCE_KERNEL && symbol && text_matches(control->pattern, symbol)))
        step_begin(local);
    pthread_mutex_unlock(&mutex);
}

void stepper_call(struct local *local, const char *name)
{
    if (source != SOURCE_CALL || !text_matches(control->pattern, name))
        return;
    pthread_mutex_lock(&mutex);
    step_begin(local);
    pthread_mutex_unlock(&mutex);
}

void stepper_range(struct local *local, const char *text)
{
    if (!control || (source != SOURCE_RANGE && source != SOURCE_UNKNOWN))
        return;

    bool numbered = control->marker == MARKER_ANY && text_starts(text, "ProfilerStep#");

    if (control->marker == MARKER_ANY ? !numbered && strcmp(text, "step") != 0
                                      : !text_matches(control->pattern, text))
        return;
    pthread_mutex_lock(&mutex);
    if (source == SOURCE_UNKNOWN) {
        source = SOURCE_RANGE;
        steps_are_numbered = numbered;
        histories_clear();
    }
    if (source == SOURCE_RANGE && numbered == steps_are_numbered)
        step_begin(local);
    pthread_mutex_unlock(&mutex);
}

void stepper_end(void)
{
    const struct history *longest = NULL;

    /* The thread that exits may hold the mutex, if a signal came in a capture's pause. */
    if (source != SOURCE_UNKNOWN)
        return;
    pthread_mutex_lock(&mutex);
    for (const struct history *history = histories; history; history = history->next)
        if (!longest || history->signatures.count > longest->signatures.count)
            longest = history;
    if (source == SOURCE_UNKNOWN && longest)
        period_adopt(longest, 0);
    pthread_mutex_unlock(&mutex);
}
