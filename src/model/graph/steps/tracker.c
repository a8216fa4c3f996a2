/* The tracker searches its history as a reader searches a trace, and then follows the loop by the
 * reader's rule. A search costs as much as the history is long, so it is made only when a marker
 * that has just come back shows a convincing loop in its latest iterations, and searches together
 * get a fixed allowance for each launch. They go on after the decision, which a later or an outer
 * loop may overturn. */
#include "model/graph/steps/tracker.h"

#include "base/number.h"
#include "base/time.h"
#include "model/graph/steps/cuts.h"
#include "model/graph/steps/marks.h"

enum {
    HISTORY_LIMIT = 1 << 19,
    KEPT_STARTS = 1 << 20,
    FIRST_LOOK = 4,         /* occurrences of a marker before it is looked at */
    LOOKS_PER_STEP = 2,     /* at markers that come back after about the same distance */
    PROMISING_FAILURES = 3, /* searches that markers may cause in vain, at first */
    RECENT_STEPS = 7,       /* from which the usual size of a step is taken */
    EVEN_STEPS = 3,         /* in a row, that make the steady state */
    PATIENT_STEPS = 10,     /* typical ones, after which an uneven pace is the program's own */
    WORK_PER_LAUNCH = 4,    /* the allowance, in entries visited */
    WORK_PER_US = 2,
    WORK_RESERVE = 1 << 22,
    WORK_DEBT = 1 << 14, /* at most, so that one long search does not blind the tracker */
    DECIDED_SAVING = 8,  /* by which the allowance falls while the steps go on */
};

struct step_size {
    uint64_t blocks;
    uint32_t kernels;
    int64_t duration_ns;
};

/* The markers that come back after about the same distance. They take turns at being looked at. */
struct distance_class {
    /* The earliest launch for the next look: for each kind, and then for the irregular markers. */
    uint64_t next_looks[MARKER_KINDS + 1];
    uint32_t failures; /* searches that they caused, and that changed nothing */
    uint64_t failed;   /* the launch of the latest of those */
};

struct step_tracker {
    struct launch_history history;
    int64_t allowance;                 /* of work for searches */
    int64_t allowed_ns;                /* the time up to which it has been granted */
    uint64_t launches;                 /* so far */
    uint64_t granted;                  /* launches for which it has been granted */
    struct distance_class classes[33]; /* by the logarithm of the distance */
    enum mark mark;                    /* that begins steps, if any */
    bool follows_loop;                 /* `loop` and `rule` are set */
    struct loop loop;                  /* its entries and marker are out of date */
    struct cut_rule rule;

    time_array starts_ns;
    uint32_t steps;
    struct step_size current, recent[RECENT_STEPS]; /* the latter by step number */
    uint32_t typical_steps, typical_in_a_row;
};

struct step_tracker *step_tracker_new(void)
{
    struct step_tracker *tracker = calloc(1, sizeof *tracker);

    if (tracker) {
        tracker->mark = MARK_NONE;
        tracker->allowance = WORK_RESERVE;
    }
    return tracker;
}

void step_tracker_free(struct step_tracker *tracker)
{
    if (!tracker)
        return;
    history_free(&tracker->history);
    array_free(&tracker->starts_ns);
    free(tracker);
}

/* Counting steps */

static bool sizes_are_alike(const struct step_tracker *tracker, const struct step_size *a,
                            const struct step_size *b)
{
    uint32_t most = MAX(a->kernels, b->kernels), difference = most - MIN(a->kernels, b->kernels);

    /* With marks the tracker need not be told of launches, and then only the times can differ. */
    if (!most)
        return MAX(a->duration_ns, b->duration_ns) / 3 <= MIN(a->duration_ns, b->duration_ns);
    if (tracker->follows_loop && tracker->loop.is_uneven)
        return true;
    if (tracker->follows_loop && tracker->loop.varies)
        return counts_are_near(a->kernels, b->kernels) &&
               (tracker->loop.features & HAS_REQUEST ||
                MAX(a->blocks, b->blocks) <= 4 * MIN(a->blocks, b->blocks));
    return difference <= 2 + most / 16 &&
           MAX(a->blocks, b->blocks) <= 2 * MIN(a->blocks, b->blocks);
}

/* The current step is typical if it is like at least half of the recent ones. */
static void step_end(struct step_tracker *tracker, int64_t time_ns)
{
    uint32_t others = MIN(tracker->steps - 1, RECENT_STEPS), alike = 0;

    tracker->current.duration_ns = time_ns - tracker->starts_ns.items[tracker->starts_ns.count - 1];
    for (uint32_t i = 0; i < others; i++)
        alike += sizes_are_alike(tracker, &tracker->current, &tracker->recent[i]);

    bool is_typical = alike && 2 * alike >= others;

    tracker->typical_steps += is_typical;
    tracker->typical_in_a_row = is_typical ? tracker->typical_in_a_row + 1 : 0;
    tracker->recent[(tracker->steps - 1) % RECENT_STEPS] = tracker->current;
}

static int step_begin(struct step_tracker *tracker, int64_t time_ns)
{
    if (tracker->steps)
        step_end(tracker, time_ns);
    tracker->current = (struct step_size){0};
    tracker->starts_ns.count = MIN(tracker->starts_ns.count, KEPT_STARTS);
    if (array_try_push(&tracker->starts_ns, time_ns))
        return -1;
    tracker->steps++;
    return STEP_TRACKER_BEGINS;
}

static void step_grow(struct step_tracker *tracker, enum launch_kind kind, uint32_t blocks)
{
    tracker->current.kernels += kind == LAUNCH_KERNEL || kind == LAUNCH_GRAPH;
    tracker->current.blocks += blocks;
}

static bool is_known(const struct step_tracker *tracker)
{
    return tracker->follows_loop || tracker->mark != MARK_NONE;
}

/* Returns STEP_TRACKER_REVISED if there were steps to forget. */
static int steps_forget(struct step_tracker *tracker)
{
    int flags = is_known(tracker) ? STEP_TRACKER_REVISED : 0;

    tracker->starts_ns.count = tracker->steps = 0;
    tracker->typical_steps = tracker->typical_in_a_row = 0;
    return flags;
}

/* Searching */

/* Counts the steps of LOOP in the history, and follows it from now on. Returns flags for the latest
 * launch, or -1. */
static int loop_adopt(struct step_tracker *tracker, const struct loop *loop, bool is_over)
{
    const struct launch_history *history = &tracker->history;
    index_array cuts = {0};
    struct cut_rule rule;
    int flags = cuts_find(&cuts, &rule, &tracker->history, loop);

    if (flags || !cuts.count) {
        array_free(&cuts);
        return flags;
    }
    flags = steps_forget(tracker);
    tracker->follows_loop = true;
    tracker->loop = *loop;
    tracker->rule = rule;
    /* A step may have begun with too little to be recognised; else the last of CUTS only ends one.
     */
    cuts.count -= is_over || cuts.items[cuts.count - 1] != rule.latest;
    for (uint32_t i = cuts.items[0], next = 0; flags >= 0 && i < history->entries.count; i++) {
        const struct history_entry *entry = &history->entries.items[i];

        flags &= ~STEP_TRACKER_BEGINS;
        if (next < cuts.count && cuts.items[next] == i) {
            flags |= step_begin(tracker, entry->time_ns);
            next++;
        }
        step_grow(tracker, entry->kind, entry->blocks);
    }
    array_free(&cuts);
    return flags;
}

/* Whether the tracker's steps begin once in each iteration of LOOP. */
static bool is_followed(struct step_tracker *tracker, const struct loop *loop)
{
    struct segment latest = loop->samples[loop->sample_count - 1];

    return tracker->follows_loop && cut_rule_count(tracker->rule, &tracker->history, latest) == 1;
}

/* Whether the step under way has not gone on for so long that the loop must have stopped. */
static bool loop_runs(const struct step_tracker *tracker)
{
    return tracker->follows_loop && tracker->current.kernels <= (tracker->loop.is_uneven ? 8 : 2) *
                                                                    (uint64_t)tracker->loop.kernels;
}

/* Whether to follow LOOP, which a search has chosen while the program runs. */
static bool is_better(struct step_tracker *tracker, const struct loop *loop)
{
    uint32_t since = tracker->history.entries.count - loop->extent.end;

    if (since > 2 * (uint64_t)(loop->usual.end - loop->usual.first) || !loop_is_sure(loop))
        return false;
    tracker->loop.iterations = tracker->loop.unbroken = tracker->loop.settled = tracker->steps;
    return !tracker->follows_loop || loop_runs(tracker) || loop_supersedes(loop, &tracker->loop);
}

/* Searches among the loops that ran in the latest DISTANCE entries; with NONE, among all, and the
 * program is over. Returns flags for the latest launch, or -1. */
static int search(struct step_tracker *tracker, uint32_t distance)
{
    struct launch_history *history = &tracker->history;
    loop_array loops = {0};
    uint32_t step, since = history->entries.count - MIN(history->entries.count, distance);
    int flags = loops_find(&loops, &step, history, since);

    if (!flags && step != NONE && !is_followed(tracker, &loops.items[step]) &&
        (distance == NONE || is_better(tracker, &loops.items[step])))
        flags = loop_adopt(tracker, &loops.items[step], distance == NONE);
    array_free(&loops);
    return flags;
}

/* Whether a marker is due for a look: each time at first, and then ever more rarely. */
static bool is_due(uint32_t count)
{
    uint32_t spacing = count < 16 ? 1 : 1U << (28 - __builtin_clz(count));

    return count >= FIRST_LOOK && count % spacing == 0;
}

/* Half of the reserve is kept for promising markers at times when no loop is followed. */
static bool may_work(struct step_tracker *tracker, int64_t time_ns, bool is_promising)
{
    int64_t elapsed_us = CLAMP(time_ns - tracker->allowed_ns, 0, NS_PER_S) / NS_PER_US;
    int64_t grant = (int64_t)(tracker->launches - tracker->granted) * WORK_PER_LAUNCH +
                    elapsed_us * WORK_PER_US;

    if (loop_runs(tracker))
        grant /= DECIDED_SAVING;
    tracker->allowance += grant - (int64_t)tracker->history.work;
    tracker->allowance = CLAMP(tracker->allowance, -WORK_DEBT, WORK_RESERVE);
    tracker->history.work = 0;
    tracker->granted = tracker->launches;
    tracker->allowed_ns = time_ns;
    return tracker->allowance > (is_promising && !loop_runs(tracker) ? 0 : WORK_RESERVE / 2);
}

/* Whether the latest three distances between the occurrences of a marker are about the same. */
static bool is_regular(const struct launch_history *history, uint32_t entry, enum marker_kind kind)
{
    uint32_t distance = entry - history->entries.items[entry].previous[kind];

    for (int i = 1; i < FIRST_LOOK - 1; i++) {
        entry = history->entries.items[entry].previous[kind];
        if (!counts_are_near(distance, entry - history->entries.items[entry].previous[kind]))
            return false;
    }
    return true;
}

/* Whether MARKER's latest iterations are those of a loop to search for: 1, 0, or -1. */
static int shows_new_loop(struct step_tracker *tracker, uint32_t marker)
{
    struct loop loop;
    int found = loop_measure(&loop, &tracker->history, marker, FIRST_LOOK);

    if (found <= 0)
        return found;
    /* So few iterations show what the loop is like, and the marker's count how long it has run. */
    if (loop.iterations == FIRST_LOOK)
        loop.iterations = loop.unbroken = tracker->history.markers.items[marker].count - 1;
    if (loop.settled == FIRST_LOOK)
        loop.settled = loop.iterations;
    return loop_is_sure(&loop) && !is_followed(tracker, &loop);
}

/* Looks at the latest entry's marker of KIND, and searches if that shows a new loop. Returns flags
 * for the entry, or -1. */
static int marker_look(struct step_tracker *tracker, enum marker_kind kind)
{
    const struct launch_history *history = &tracker->history;
    uint32_t position = history->entries.count - 1;
    const struct history_entry *entry = &history->entries.items[position];

    if (entry->previous[kind] == NONE)
        return 0;

    const struct marker *marker = &history->markers.items[entry->markers[kind]];

    if (!is_due(marker->count))
        return 0;

    uint32_t distance = position - entry->previous[kind];
    struct distance_class *class = &tracker->classes[32 - __builtin_clz(distance)];
    bool regular = is_regular(history, position, kind);
    bool ends_step = kind == MARKER_NAME &&
                     (entry->after_backward || marker->hints & (HINT_OPTIMISER | HINT_SAMPLING));
    uint64_t *next_look = &class->next_looks[regular ? kind : MARKER_KINDS];

    if ((!regular && kind != MARKER_NAME) || (!ends_step && tracker->launches < *next_look))
        return 0;
    /* After a few failures, a marker gets another try each time that it has doubled its age. */
    uint64_t age = position - marker->first, since_failure = tracker->launches - class->failed;

    if (regular && age < since_failure)
        class->failures = 0;
    if (!may_work(tracker, entry->time_ns,
                  (regular || ends_step) &&
                      (class->failures < PROMISING_FAILURES || age < 2 * since_failure)))
        return 0;
    *next_look = tracker->launches + distance / LOOKS_PER_STEP;

    int flags = shows_new_loop(tracker, entry->markers[kind]);

    if (flags <= 0 || since_failure < distance)
        return MIN(flags, 0);
    flags = search(tracker, distance);
    if (!flags) {
        class->failures++;
        class->failed = tracker->launches;
    }
    return flags;
}

int step_tracker_add(struct step_tracker *tracker, const struct launch *launch)
{
    struct launch_history *history = &tracker->history;
    int flags = 0, found = 0;

    if (tracker->mark != MARK_NONE) {
        step_grow(tracker, launch->kind, launch->blocks);
        return 0;
    }
    if ((history->entries.count == HISTORY_LIMIT || history->markers.count >= MARKER_LIMIT) &&
        history_shorten(history))
        return -1;
    if (history_add(history, launch))
        return -1;
    tracker->launches++;
    if (tracker->follows_loop &&
        cut_rule_advance(&tracker->rule, history, history->entries.count - 1))
        flags = step_begin(tracker, launch->time_ns);
    step_grow(tracker, launch->kind, launch->blocks);
    /* Nothing overturns the loop of an optimiser or a sampler while it runs. */
    if (flags < 0 ||
        (tracker->loop.features & (HINT_OPTIMISER | HINT_SAMPLING) && loop_runs(tracker)))
        return flags;
    for (enum marker_kind kind = 0; !found && kind < MARKER_KINDS; kind++)
        found = marker_look(tracker, kind);
    return found ? found : flags;
}

int step_tracker_mark(struct step_tracker *tracker, int64_t time_ns, const char *name)
{
    enum mark mark = range_mark(name);
    int flags = 0;

    if (!range_marks_step(name) || mark > tracker->mark)
        return 0;
    if (mark < tracker->mark) {
        flags = steps_forget(tracker);
        tracker->mark = mark;
        tracker->follows_loop = false;
        history_free(&tracker->history);
    }
    return flags | step_begin(tracker, time_ns);
}

struct step_state step_tracker_state(const struct step_tracker *tracker)
{
    struct step_state state = {
        .known = is_known(tracker),
        .previous_typical = tracker->typical_in_a_row > 0,
        .steps = tracker->steps,
    };
    int64_t shortest_ns = INT64_MAX, longest_ns = 0;

    if (tracker->typical_in_a_row >= EVEN_STEPS) {
        for (uint32_t i = 0; i < EVEN_STEPS; i++) {
            int64_t step_ns = tracker->recent[(tracker->steps - 2 - i) % RECENT_STEPS].duration_ns;

            shortest_ns = MIN(shortest_ns, step_ns);
            longest_ns = MAX(longest_ns, step_ns);
        }
        state.steady = longest_ns / 2 <= shortest_ns;
    }
    state.steady |= state.previous_typical && tracker->typical_steps >= PATIENT_STEPS;
    return state;
}

int64_t step_tracker_start_ns(const struct step_tracker *tracker, uint32_t step)
{
    return tracker->starts_ns.items[MIN(step, tracker->starts_ns.count - 1)];
}

int step_tracker_finish(struct step_tracker *tracker)
{
    return tracker->mark == MARK_NONE && search(tracker, NONE) < 0 ? -1 : 0;
}
