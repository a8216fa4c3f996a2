/* Each thread feeds a step tracker, which finds its loop by the rules that readers of a trace use.
 * A marker that the user names replaces those rules, but the tracker still numbers the steps.
 *
 * Without such a marker it is not known at first what a step is. A window of steps therefore
 * records everything until it is, and the spool's bounds then pick out the steps that were asked
 * for. */
#include "record/inject/step_trigger.h"

#include <pthread.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/graph/steps/marks.h"
#include "record/inject/capture/session.h"
#include "record/inject/live/step_timer.h"
#include "record/inject/local.h"
#include "record/inject/steady.h"
#include "record/inject/step_site.h"
#include "record/inject/window.h"
#include "record/inject/writer.h"

enum {
    /* A thread that launches less than this part of the busiest one's kernels only serves it. */
    BUSIEST_PER_WORKER = 10,
    /* A loop that is not evenly paced this many steps after it was found never will be. */
    UNEVEN_STEPS = 8,
    /* Another thread takes over once it has made this many steps to none of the leader's. */
    TAKEOVER_STEPS = 16,
};

/* A launching thread, or several that follow each other, as in a server with one for each request.
 */
struct launch_thread {
    struct launch_thread *next;
    struct step_tracker *tracker;
    uint64_t kernels;
    int64_t latest_ns;          /* of its launches */
    uint32_t backward_seen;     /* `backward_launches` at its latest launch */
    uint32_t leader_step, laps; /* its steps since the leader began that one */
    bool marked, vacant;
    bool in_site;             /* for step_site_launch() */
    struct step_timer *timer; /* or NULL */
    bool revised;             /* what a step is has changed since the timer heard of one */
};

static _Atomic bool following;
static _Atomic bool marks_suffice; /* a range marks the steps, so calls need no watching */
static _Atomic uint32_t backward_launches;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct launch_thread *threads, *leader;
static pthread_key_t own_thread; /* the calling thread's entry in `threads` */
static struct {
    uint32_t steps;       /* that the leader has begun */
    uint32_t known_steps; /* those of them since it was last decided what a step is */
    uint32_t window, steps_before_window;
    uint32_t first; /* the number of a window of steps' first */
    bool capture_due;
} progress;

static bool capture_counts_steps(void)
{
    return session.request && session.request->steps != CAPTURE_WHOLE_WINDOW;
}

bool step_trigger_watches_calls(void)
{
    return atomic_load_explicit(&following, memory_order_relaxed) &&
           !atomic_load_explicit(&marks_suffice, memory_order_relaxed);
}

/* Sets the spool's bounds for --skip and --steps, and returns whether the window is open. A revised
 * count cannot bring back steps that went unrecorded, so the window then starts late. */
static bool bounds_set(const struct step_tracker *tracker, uint32_t steps)
{
    if (spool->from_ns == INT64_MAX && steps > progress.first)
        progress.first = steps - 1;
    spool->steps_seen = steps;
    if (steps <= progress.first) {
        spool->from_ns = INT64_MAX;
        return false;
    }
    if (steps == progress.first + 1 || progress.known_steps <= 1)
        spool->from_ns = step_tracker_start_ns(tracker, progress.first);
    if (control->steps && steps > progress.first + control->steps) {
        spool->until_ns = step_tracker_start_ns(tracker, progress.first + control->steps);
        spool->steps_done = true;
    }
    return !spool->steps_done;
}

/* Steps that were recorded before the loop was known count towards --capture-after too. */
static bool capture_is_due(bool settled)
{
    uint32_t window = window_current();

    if (!window || !capture_counts_steps())
        return false;
    if (window != progress.window) {
        bool from_start = control->mode == WINDOW_WHOLE || control->mode == WINDOW_STEPS;

        progress.window = window;
        progress.steps_before_window = from_start ? progress.first : progress.steps - 1;
        progress.capture_due = false;
    }

    struct capture_request *request = session.request;
    uint32_t steps = progress.steps - MIN(progress.steps_before_window, progress.steps);

    request->window_steps = steps;
    if (control->mode == WINDOW_STEADY)
        return progress.capture_due |= steady_wants_capture();
    return progress.capture_due |=
           steps > request->warm_up_steps && (settled || leader->marked || !request->awaits_steady);
}

static void step_begin(bool revised)
{
    struct step_state state = step_tracker_state(leader->tracker);

    progress.steps = state.steps;
    progress.known_steps = revised ? 1 : progress.known_steps + 1;

    bool settled = state.steady || progress.known_steps > UNEVEN_STEPS;

    if (window_counts_steps(control)) {
        bool open = control->mode == WINDOW_STEPS
                        ? bounds_set(leader->tracker, state.steps)
                        : steady_step(leader->tracker, settled, progress.known_steps == 1);

        session_step_ends(spool->steps_done);
        window_allow(open);
        following = !spool->steps_done;
    } else {
        session_step_ends(false);
    }
    spool->steps_seen = state.steps;
    if (capture_is_due(settled)) {
        session.request->due_window = progress.window;
        session_step_begins();
    }
}

/* Of the threads that have launched since SINCE_NS, the one with the most kernels in all. */
static struct launch_thread *busiest_find(int64_t since_ns)
{
    struct launch_thread *busiest = NULL;

    for (struct launch_thread *thread = threads; thread; thread = thread->next)
        if (thread->latest_ns >= since_ns && (!busiest || thread->kernels > busiest->kernels))
            busiest = thread;
    return busiest;
}

/* Threads that were busy only in the set-up, as XLA's autotuners are, do not count. */
static bool only_serves(const struct launch_thread *thread)
{
    uint32_t steps = step_tracker_state(thread->tracker).steps;
    const struct launch_thread *busiest =
        busiest_find(step_tracker_start_ns(thread->tracker, MAX(steps, 2) - 2));

    return busiest && thread->kernels < busiest->kernels / BUSIEST_PER_WORKER;
}

/* THREAD has begun a step. The numbers of --skip are one thread's, so no other takes that over.
 */
static bool lead_take(struct launch_thread *thread)
{
    if (!thread->marked && only_serves(thread))
        return false;
    if (leader) {
        thread->laps = thread->leader_step == progress.steps ? thread->laps + 1 : 1;
        thread->leader_step = progress.steps;
        if (thread->laps < TAKEOVER_STEPS || control->mode == WINDOW_STEPS)
            return false;
    }
    leader = thread;
    return true;
}

static void give_up(void)
{
    following = false;
    spool_fail("out of memory");
}

/* Acts on the EVENTS that THREAD's tracker has returned. */
static void events_follow(struct launch_thread *thread, int events)
{
    if (events < 0) {
        give_up();
        return;
    }
    if (thread == leader && events & STEP_TRACKER_REVISED)
        progress.known_steps = 0;
    thread->revised |= events & STEP_TRACKER_REVISED;
    if (!(events & STEP_TRACKER_BEGINS) || !step_tracker_state(thread->tracker).known)
        return;
    if (control->times_steps) {
        step_timer_begin(&thread->timer, thread->tracker, thread->revised);
        thread->revised = false;
        return;
    }
    if (thread == leader)
        step_begin(false);
    else if (lead_take(thread))
        step_begin(true);
    marks_suffice |= leader && leader->marked && control->marker == MARKER_ANY;
}

/* NULL when out of memory. */
static struct launch_thread *launch_thread_get(void)
{
    struct launch_thread *thread = pthread_getspecific(own_thread);

    for (struct launch_thread *other = threads; !thread && other; other = other->next)
        thread = other->vacant ? other : NULL;
    if (!thread) {
        thread = calloc(1, sizeof *thread);
        if (!thread || !(thread->tracker = step_tracker_new())) {
            free(thread);
            give_up();
            return NULL;
        }
        thread->next = threads;
        threads = thread;
    }
    thread->vacant = false;
    pthread_setspecific(own_thread, thread);
    return thread;
}

static void mark_add(const char *name)
{
    pthread_mutex_lock(&mutex);

    struct launch_thread *thread = following ? launch_thread_get() : NULL;

    if (thread) {
        thread->marked = true;
        events_follow(thread, step_tracker_mark(thread->tracker, time_wall_ns(), name));
    }
    pthread_mutex_unlock(&mutex);
}

static void launch_add(struct launch *launch)
{
    pthread_mutex_lock(&mutex);

    struct launch_thread *thread = following ? launch_thread_get() : NULL;

    if (thread) {
        uint32_t backward = backward_launches;

        thread->kernels += launch->kind == LAUNCH_KERNEL || launch->kind == LAUNCH_GRAPH;
        thread->latest_ns = launch->time_ns = time_wall_ns();
        launch->after_backward = backward != thread->backward_seen;
        thread->backward_seen = backward;
        events_follow(thread, step_tracker_add(thread->tracker, launch));
    }
    pthread_mutex_unlock(&mutex);
}

static bool site_is_entered(void)
{
    pthread_mutex_lock(&mutex);

    struct launch_thread *thread = following ? launch_thread_get() : NULL;
    int entered = thread ? step_site_launch(&thread->in_site) : 0;

    if (entered < 0)
        give_up();
    pthread_mutex_unlock(&mutex);
    return entered > 0;
}

static bool is_marker(const char *name, const struct launch *launch)
{
    if (control->marker == MARKER_AT || control->marker == MARKER_FUNC)
        return launch && launch->kind != LAUNCH_HOST_WAIT && !thread_runs_backward() &&
               site_is_entered();

    const char *text = control->marker == MARKER_CALL ? name : launch ? launch->symbol : NULL;

    return text && text_matches(control->pattern, text);
}

void step_trigger_call(const char *name, struct launch *launch)
{
    if (control->marker != MARKER_ANY) {
        if (is_marker(name, launch))
            mark_add("step");
    } else if (launch && thread_runs_backward()) {
        atomic_fetch_add_explicit(&backward_launches, 1, memory_order_relaxed);
    } else if (launch) {
        launch_add(launch);
    }
}

void step_trigger_range(const char *text)
{
    if (!following)
        return;
    if (control->marker == MARKER_ANY && range_marks_step(text))
        mark_add(text);
    else if (control->marker == MARKER_RANGE && text_matches(control->pattern, text))
        mark_add("step");
}

/* THREAD ends, and the next new one goes on with its steps. */
static void thread_vacate(void *thread)
{
    if (!spool) /* the mutex may be held for ever in a forked child */
        return;
    pthread_mutex_lock(&mutex);
    ((struct launch_thread *)thread)->vacant = true;
    pthread_mutex_unlock(&mutex);
}

/* A capture that only waits for the loop to warm up has its use for the earlier steps. */
void step_trigger_recount(void)
{
    if (!capture_counts_steps() || session.request->awaits_steady)
        return;
    pthread_mutex_lock(&mutex);
    progress.window = control->wanted;
    progress.steps_before_window = progress.steps;
    progress.capture_due = false;
    pthread_mutex_unlock(&mutex);
}

/* The process is ending: settles the window on what has been seen. */
static void bounds_finish(void)
{
    /* The thread that exits may hold the mutex, if a signal came in a capture's pause. */
    if (control->mode != WINDOW_STEPS || pthread_mutex_trylock(&mutex))
        return;

    struct launch_thread *busiest = following && !leader ? busiest_find(0) : NULL;

    if (busiest && !step_tracker_finish(busiest->tracker) &&
        step_tracker_state(busiest->tracker).known)
        bounds_set(busiest->tracker, step_tracker_state(busiest->tracker).steps);
    pthread_mutex_unlock(&mutex);
}

static bool opens_at_start(void)
{
    if (control->mode == WINDOW_STEPS)
        return control->marker == MARKER_ANY;
    if (control->mode == WINDOW_STEADY)
        return !control->times_pace;
    return control->mode != WINDOW_PROFILER;
}

void step_trigger_attach(void)
{
    if (pthread_key_create(&own_thread, thread_vacate)) {
        give_up();
        return;
    }
    marks_suffice = control->marker == MARKER_RANGE;
    progress.first = control->skip;
    following = window_counts_steps(control) || capture_counts_steps() || control->times_steps;
    window_attach(opens_at_start(),
                  (struct window_trigger){step_trigger_watches_calls, bounds_finish});
}
