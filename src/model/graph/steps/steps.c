#include "model/graph/steps/steps.h"

#include <string.h>

#include "base/number.h"
#include "model/graph/build/inferred_launches.h"
#include "model/graph/steps/bounds.h"
#include "model/graph/steps/groups.h"
#include "model/graph/steps/handoffs.h"
#include "model/graph/steps/idle.h"
#include "model/graph/steps/other_loops.h"
#include "model/graph/steps/periods.h"
#include "model/graph/steps/slowed.h"

/* In place of the one worker of a process that has more. */
#define SEVERAL (NONE - 1)

enum {
    FEW_STEPS = 4 /* of a worker, of which a window's edges alone may take half */
};

enum step_source {
    SOURCE_SELECTOR,
    SOURCE_RANGES,
    SOURCE_LOOP,
    SOURCE_GUESS,
    SOURCE_WHOLE
};

struct step_origin {
    enum step_source source;
    enum variation variation;
};

/* The values of META_STEP_SOURCE. */
static const char *const source_names[] = {"selector", "ranges", "loop", "guess", "whole"};

static int steps_from_selector(struct trace *trace, const char *selector, struct error *err)
{
    struct selection selection;
    int rc = selection_find(&selection, trace, selector, err);

    if (!rc && selection.gaps)
        rc = error_set(err, STATUS_INPUT, "a step is a range, a kernel or a call, not 'host'");
    else if (!rc && selection.whole_ranges)
        steps_from_ranges(trace, &selection);
    else if (!rc)
        steps_from_markers(trace, &selection);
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
static void calls_assign(struct trace *trace)
{
    uint32_t *counts = zeroed_new(trace->threads.count, sizeof *counts);
    uint32_t *current = indexes_new(trace->threads.count);
    uint32_t *workers = indexes_new(trace->processes.count);
    uint32_t next = 0;

    for (uint32_t i = 0; i < trace->steps.count; i++) {
        struct step *step = &trace->steps.items[i];
        uint32_t *worker = &workers[trace->threads.items[step->thread].process];

        step->number = counts[step->thread]++;
        *worker = *worker == NONE || *worker == step->thread ? step->thread : SEVERAL;
    }
    for (uint32_t i = 0; i < trace->calls.count; i++) {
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
}

static void ops_assign(struct trace *trace)
{
    inferred_launch_array inferred = {0};

    inferred_launches_find(&inferred, trace);
    array_each (op, &trace->ops)
        if (op->call != NONE)
            op->step = trace->calls.items[op->call].step;
    array_each (launch, &inferred)
        if (launch->place != LAUNCH_BEFORE_FIRST_CALL && launch->call != NONE)
            trace->ops.items[launch->op].step = trace->calls.items[launch->call].step;
    array_free(&inferred);
}

/* A step that is the whole trace also has the ops that were launched before its first call. */
static void rest_assign(struct trace *trace)
{
    uint32_t *steps = indexes_new(trace->processes.count);

    for (uint32_t i = trace->steps.count; i--;)
        steps[trace->threads.items[trace->steps.items[i].thread].process] = i;
    array_each (op, &trace->ops)
        if (op->step == NONE && op->call == NONE)
            op->step = steps[op_process(trace, op)];
    free(steps);
}

static void members_clear(struct trace *trace)
{
    array_each (call, &trace->calls)
        call->step = NONE;
    array_each (op, &trace->ops)
        op->step = NONE;
}

static uint32_t steady_count(const struct trace *trace)
{
    uint32_t count = 0;

    array_each (step, &trace->steps)
        count += (step->flags & STEP_STEADY) != 0;
    return count;
}

/* Sorts, fills and groups steps of which only the bounds are known. */
static void steps_settle(struct trace *trace, struct step_origin origin)
{
    members_clear(trace);
    array_each (step, &trace->steps) {
        step->flags = 0;
        step->idle_ns = 0;
    }
    array_sort(&trace->steps, step_compare);
    calls_assign(trace);
    ops_assign(trace);
    if (origin.source == SOURCE_WHOLE)
        rest_assign(trace);
    steps_flag_slowed(trace);
    steps_find_idle(trace);
    steps_group(trace, origin.variation);
    /* Marked steps that nearly all differ are requests of different sizes. */
    if (origin.source != SOURCE_RANGES || trace->steps.count < 2 * FEW_STEPS ||
        steady_count(trace) > trace->steps.count / 3)
        return;
    array_each (step, &trace->steps)
        step->flags &= ~STEP_STEADY;
    steps_group(trace, VARIATION_SHAPES);
}

/* Sorts the indexes of the annotations into RANGES, by what they mark. */
static void marks_list(index_array ranges[MARK_NONE], const struct trace *trace)
{
    uint32_t *marks = indexes_new(names_count(&trace->names));

    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        uint32_t name = trace->annotations.items[i].name;

        if (marks[name] == NONE)
            marks[name] = range_mark(trace_name(trace, name));
        if (marks[name] != MARK_NONE)
            array_push(&ranges[marks[name]], i);
    }
    free(marks);
}

/* A step may run several of XLA's modules, and the recorder goes by the launches alone. So their
 * ranges decide only where the launches leave a doubt, or show a loop inside a module. */
static void steps_from_launches(struct trace *trace, const index_array *modules,
                                struct step_origin *origin)
{
    struct loop_finding finding;

    steps_from_marks(trace, MARK_XLA_MODULE, modules);

    uint32_t runs = trace->steps.count;

    trace->steps.count = 0;
    steps_from_loops(trace, &finding);
    *origin = (struct step_origin){finding.is_sure ? SOURCE_LOOP : SOURCE_GUESS, finding.variation};
    if (!runs || (finding.is_sure && (runs == 1 || trace->steps.count < 2 * runs)))
        return;
    *origin = (struct step_origin){.source = SOURCE_RANGES};
    trace->steps.count = 0;
    other_loops_clear(trace);
    steps_from_marks(trace, MARK_XLA_MODULE, modules);
}

static void steps_from_defaults(struct trace *trace, struct step_origin *origin)
{
    index_array ranges[MARK_NONE] = {0};

    marks_list(ranges, trace);
    origin->source = SOURCE_RANGES;
    for (enum mark mark = 0; !trace->steps.count && mark < MARK_XLA_MODULE; mark++)
        steps_from_marks(trace, mark, &ranges[mark]);
    if (!trace->steps.count)
        steps_from_launches(trace, &ranges[MARK_XLA_MODULE], origin);
    if (!trace->steps.count) {
        origin->source = SOURCE_WHOLE;
        steps_from_whole(trace);
    }
    for (enum mark mark = 0; mark < MARK_NONE; mark++)
        array_free(&ranges[mark]);
}

static void guess_report(const struct trace *trace, struct warnings *warnings)
{
    const char *source = trace_meta(trace, META_STEP_SOURCE);

    if (source && !strcmp(source, source_names[SOURCE_GUESS]))
        warnings_add(warnings,
                     "no range marks the steps, and the %u that were found in the order of the "
                     "kernels could be layers or set-up; if so, name a range, kernel or call with "
                     "--step",
                     trace->steps.count);
}

static void idle_report(const struct trace *trace, struct warnings *warnings)
{
    uint32_t pauses = 0;

    array_each (step, &trace->steps)
        pauses += step->idle_ns > 0;
    if (pauses)
        warnings_add(warnings,
                     "irregular pauses between steps (%u) are taken for waits for requests, and "
                     "left out of step times and speed-ups; if they are work, name a range that "
                     "includes them with --step",
                     pauses);
}

/* Steps that mostly differ are likely the parts of a longer one. */
static void minority_report(const struct trace *trace, struct warnings *warnings)
{
    uint32_t steady = steady_count(trace), most = 0;

    array_each (step, &trace->steps)
        most = MAX(most, step->number + 1);
    if (most > FEW_STEPS && steady <= trace->steps.count / 2)
        warnings_add(warnings,
                     "only %u of %u steps are alike, and step times cover those alone; if a turn "
                     "of the loop spans several, give --step something that comes once a turn",
                     steady, trace->steps.count);
}

int steps_find(struct trace *trace, const char *selector, struct warnings *warnings,
               struct error *err)
{
    struct step_origin origin = {.source = SOURCE_SELECTOR};

    trace->steps.count = 0;
    members_clear(trace);
    handoffs_find(trace);
    other_loops_clear(trace);
    if (!selector) {
        steps_from_defaults(trace, &origin);
    } else if (steps_from_selector(trace, selector, err)) {
        error_prefix(err, "--step");
        return -1;
    }
    steps_settle(trace, origin);
    trace_set_meta(trace, META_STEP_SOURCE, "%s", source_names[origin.source]);
    guess_report(trace, warnings);
    idle_report(trace, warnings);
    minority_report(trace, warnings);
    return 0;
}

int steps_ensure(struct trace *trace, const char *selector, struct warnings *warnings,
                 struct error *err)
{
    const char *producer = trace_meta(trace, META_PRODUCER);

    if (selector || !trace->steps.count)
        return steps_find(trace, selector, warnings, err);
    guess_report(trace, warnings);
    /* A prediction has the steps of its recording, which its own launches may no longer show. */
    if (trace_meta(trace, META_STEP_SOURCE) ||
        (producer && (!strcmp(producer, "simulate") || !strcmp(producer, "replay"))))
        return 0;

    const char *name = trace_name(trace, trace->steps.items[0].name);

    if (!strcmp(name, PERIOD_NAME) || !strcmp(name, WHOLE_STEP_NAME))
        return steps_find(trace, NULL, warnings, err);
    steps_settle(trace, (struct step_origin){.source = SOURCE_RANGES});
    return 0;
}
