#include "model/steps.h"

#include "base/number.h"
#include "model/build/releases.h"
#include "model/steps/bounds.h"
#include "model/steps/groups.h"
#include "model/steps/handoffs.h"
#include "model/steps/idle.h"
#include "model/steps/marks.h"
#include "model/steps/slowed.h"
#include "model/steps/turns.h"

/* In place of the one worker of a process that has more. */
#define SEVERAL (NONE - 1)

enum {
    FEW_STEPS = 4 /* of a worker, of which a window's edges alone may take half */
};

static int steps_from_selector(struct trace *trace, const char *selector, struct error *err)
{
    struct selection selection;
    int rc = selection_find(&selection, trace, selector, err);

    if (!rc && selection.gaps)
        rc = error_set(err, STATUS_INPUT, "a step is a range, a kernel or a call, not 'host'");
    if (!rc && (selection.whole_ranges ? steps_from_ranges(trace, &selection)
                                       : steps_from_markers(trace, &selection)))
        rc = error_memory(err);
    if (!rc && !trace->steps.count)
        rc = error_set(err, STATUS_INPUT, "no GPU work is launched between the matches of '%s'",
                       selector);
    selection_free(&selection);
    return rc;
}

static int step_compare(const void *left, const void *right)
{
    const struct step *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->end_ns, b->end_ns);
}

/* Numbers the steps and gives each call its own. A thread with no steps, such as one that
 * prefetches data, shares those of its process's worker if there is only one. */
static int calls_assign(struct trace *trace)
{
    uint32_t *counts = zeroed_new(trace->threads.count, sizeof *counts);
    uint32_t *current = indexes_new(trace->threads.count);
    uint32_t *workers = indexes_new(trace->processes.count);
    int rc = counts && current && workers ? 0 : -1;
    uint32_t next = 0;

    for (uint32_t i = 0; !rc && i < trace->steps.count; i++) {
        struct step *step = &trace->steps.items[i];
        uint32_t *worker = &workers[trace->threads.items[step->thread].process];

        step->number = counts[step->thread]++;
        *worker = *worker == NONE || *worker == step->thread ? step->thread : SEVERAL;
    }
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++) {
        struct call *call = &trace->calls.items[i];
        const struct step *steps = trace->steps.items;
        uint32_t worker = call_worker(call);

        for (; next < trace->steps.count && steps[next].start_ns <= call->start_ns; next++)
            current[steps[next].thread] = next;
        if (!counts[worker])
            worker = workers[trace->threads.items[worker].process];
        if (worker < SEVERAL && current[worker] != NONE &&
            call->start_ns < steps[current[worker]].end_ns)
            call->step = current[worker];
    }
    free(counts);
    free(current);
    free(workers);
    return rc;
}

static int ops_assign(struct trace *trace)
{
    release_array releases = {0};
    int rc = releases_find(&releases, trace);

    array_each (op, &trace->ops)
        if (op->call != NONE)
            op->step = trace->calls.items[op->call].step;
    array_each (release, &releases)
        if (release->place != RELEASE_EARLIER && release->call != NONE)
            trace->ops.items[release->op].step = trace->calls.items[release->call].step;
    array_free(&releases);
    return rc;
}

/* A step that is the whole trace also has the ops that were launched before its first call. */
static int rest_assign(struct trace *trace)
{
    uint32_t *steps = indexes_new(trace->processes.count);

    if (!steps)
        return -1;
    for (uint32_t i = trace->steps.count; i--;)
        steps[trace->threads.items[trace->steps.items[i].thread].process] = i;
    array_each (op, &trace->ops)
        if (op->step == NONE && op->call == NONE)
            op->step = steps[op_process(trace, op)];
    free(steps);
    return 0;
}

static void members_clear(struct trace *trace)
{
    array_each (call, &trace->calls)
        call->step = NONE;
    array_each (op, &trace->ops)
        op->step = NONE;
}

/* Sorts, fills and groups steps of which only the bounds are known. */
static int steps_settle(struct trace *trace, bool whole)
{
    members_clear(trace);
    array_each (step, &trace->steps)
        step->flags = 0;
    array_sort(&trace->steps, step_compare);
    if (calls_assign(trace) || ops_assign(trace) || (whole && rest_assign(trace)))
        return -1;
    return steps_group(trace);
}

/* Leaves the steps settled, or none. */
static int periods_find(struct trace *trace)
{
    if (steps_from_period(trace))
        return -1;

    uint32_t parts = trace->steps.count;

    if (parts && (steps_settle(trace, false) || steps_join_turns(trace)))
        return -1;
    return trace->steps.count < parts ? steps_settle(trace, false) : 0;
}

static int steps_from_defaults(struct trace *trace, struct warnings *warnings, struct error *err)
{
    for (size_t i = 0; i < LENGTH(default_step_selectors); i++) {
        struct error absent = {0};

        if (!steps_from_selector(trace, default_step_selectors[i], &absent))
            return steps_settle(trace, false) ? error_memory(err) : 0;
        if (absent.status != STATUS_INPUT)
            return error_pass(err, &absent);
    }
    if (periods_find(trace))
        return error_memory(err);
    if (!trace->steps.count)
        return steps_from_whole(trace) || steps_settle(trace, true) ? error_memory(err) : 0;
    warnings_add(warnings,
                 "no range marks the steps, so %u were found in the order of the kernels; if that "
                 "is wrong, name a range, kernel or call with --step",
                 trace->steps.count);
    return 0;
}

/* Steps that mostly differ are likely the parts of a longer one. */
static void minority_report(const struct trace *trace, struct warnings *warnings)
{
    uint32_t steady = 0, most = 0;

    array_each (step, &trace->steps) {
        steady += (step->flags & STEP_STEADY) != 0;
        most = MAX(most, step->number + 1);
    }
    if (most > FEW_STEPS && steady <= trace->steps.count / 2)
        warnings_add(warnings,
                     "only %u of %u steps are alike, and step times cover those alone; if a turn "
                     "of the loop spans several, give --step something that comes once a turn",
                     steady, trace->steps.count);
}

int steps_find(struct trace *trace, const char *selector, struct warnings *warnings,
               struct error *err)
{
    trace->steps.count = 0;
    members_clear(trace);
    if (handoffs_find(trace, err))
        return -1;
    if (!selector && steps_from_defaults(trace, warnings, err))
        return -1;
    if (selector && steps_from_selector(trace, selector, err)) {
        error_prefix(err, "--step");
        return -1;
    }
    if ((selector && steps_settle(trace, false)) || steps_flag_slowed(trace) ||
        steps_find_idle(trace, warnings))
        return error_memory(err);
    minority_report(trace, warnings);
    return 0;
}
