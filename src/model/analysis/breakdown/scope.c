#include "model/analysis/breakdown/scope.h"

#include "base/number.h"
#include "base/text.h"
#include "model/graph/select.h"
#include "trace/order.h"

static int processes_choose(struct scope *scope, const struct trace *trace,
                            const struct scope_options *options, struct error *err)
{
    int32_t lowest = INT32_MAX, highest = -1;
    bool found = false;

    for (uint32_t i = 0; i < trace->processes.count; i++)
        scope->processes[i] = !options->by_rank || trace->processes.items[i].rank == options->rank;
    array_each (op, &trace->ops) {
        int32_t rank = trace->processes.items[op_process(trace, op)].rank;

        found = found || scope->processes[op_process(trace, op)];
        lowest = rank < 0 ? lowest : MIN(lowest, rank);
        highest = MAX(highest, rank);
    }
    if (found)
        return 0;
    if (highest < 0)
        return error_set(err, STATUS_INPUT, "the trace has no ranks");
    return error_set(err, STATUS_INPUT, "no work of rank %d: the trace has ranks from %d to %d",
                     options->rank, lowest, highest);
}

static int interval_compare(const void *left, const void *right)
{
    const struct step_interval *a = left, *b = right;

    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->step, b->step);
}

static int steps_choose(struct scope *scope, const struct trace *trace,
                        const struct scope_options *options, struct error *err)
{
    uint32_t kept = 0, lowest = NONE, highest = 0;

    summary_step_intervals(&scope->steps, trace);
    array_each (interval, &scope->steps) {
        const struct step *step = &trace->steps.items[interval->step];
        bool named = step->number >= options->first_step && step->number <= options->last_step;

        if (!scope->processes[trace->threads.items[step->thread].process])
            continue;
        lowest = MIN(lowest, step->number);
        highest = MAX(highest, step->number);
        if (options->by_step ? named : interval->counted)
            scope->steps.items[kept++] = *interval;
    }
    scope->steps.count = kept;
    array_sort(&scope->steps, interval_compare);
    if (kept || !options->by_step)
        return 0;
    if (lowest == NONE)
        return error_set(err, STATUS_INPUT, "the trace has no step that launched work");
    return error_set(err, STATUS_INPUT, "no such step launched work: steps count from %u to %u",
                     lowest, highest);
}

/* Marks the ops and calls of the chosen steps and processes that RANGE, unless NULL, selects.
 * Returns the count of those ops. */
static uint32_t members_mark(struct scope *scope, const struct trace *trace,
                             const struct selection *range)
{
    bool *chosen = zeroed_new(trace->steps.count, sizeof *chosen), whole = !scope->steps.count;
    uint32_t count = 0;

    array_each (interval, &scope->steps)
        chosen[interval->step] = true;
    array_each (op, &trace->ops) {
        uint32_t i = array_index(&trace->ops, op);

        scope->ops[i] = (whole || (op->step != NONE && chosen[op->step])) &&
                        scope->processes[op_process(trace, op)] && (!range || range->ops[i]);
        count += scope->ops[i];
    }
    array_each (call, &trace->calls)
        scope->calls[array_index(&trace->calls, call)] =
            (whole || (call->step != NONE && chosen[call->step])) &&
            scope->processes[trace->threads.items[call->thread].process];
    free(chosen);
    return count;
}

static void time_cover(struct scope *scope, const struct trace *trace)
{
    bool *working = zeroed_new(trace->threads.count, sizeof *working);
    struct interval span = {.start_ns = INT64_MAX, .end_ns = INT64_MIN};
    double total_ns = 0;

    array_each (op, &trace->ops) {
        if (scope->processes[op_process(trace, op)]) {
            span.start_ns = MIN(span.start_ns, op->start_ns);
            span.end_ns = MAX(span.end_ns, op->end_ns);
        }
    }
    if (!scope->steps.count)
        timeset_add(&scope->time, span.start_ns, span.end_ns);
    for (uint32_t i = 0; i < scope->steps.count; i++) {
        const struct step_interval *interval = &scope->steps.items[i];
        bool *seen = &working[trace->steps.items[interval->step].thread];

        timeset_add_unordered(&scope->time, MAX(interval->start_ns, span.start_ns),
                              interval->end_ns);
        total_ns += (double)(interval->end_ns - interval->start_ns);
        scope->workers += !*seen;
        *seen = true;
        scope->turns += interval->weight;
        scope->weighted |= interval->weight > 1;
    }
    timeset_normalize(&scope->time);
    scope->turns = MAX(scope->turns, 1);
    if (scope->workers > 1 && total_ns > 0 && scope->time.count)
        scope->turns *= (double)timeset_length(&scope->time) / total_ns;
    free(working);
}

/* Adds the time from the first start to the last end of the chosen ops that RANGE launched. */
static void instance_cover(struct scope *scope, const struct trace *trace,
                           const struct annotation *range, const struct launches *launches,
                           bool *held)
{
    struct interval work = {.start_ns = INT64_MAX, .end_ns = INT64_MIN};
    uint32_t end = trace_call_at(trace, range->end_ns);

    for (uint32_t call = trace_call_at(trace, range->start_ns); call < end; call++) {
        if (!annotation_holds(range, &trace->calls.items[call]))
            continue;
        held[call] = true;
        for (uint32_t i = launches->first[call]; i < launches->first[call + 1]; i++) {
            const struct op *op = &trace->ops.items[launches->ops[i]];

            if (scope->ops[launches->ops[i]]) {
                work.start_ns = MIN(work.start_ns, op->start_ns);
                work.end_ns = MAX(work.end_ns, op->end_ns);
            }
        }
    }
    timeset_add_unordered(&scope->time, work.start_ns, work.end_ns);
}

/* Narrows the time and the calls to those of the RANGES. */
static void ranges_cover(struct scope *scope, const struct trace *trace, const index_array *ranges)
{
    bool *held = zeroed_new(trace->calls.count, sizeof *held);
    uint32_t *outer = indexes_new(trace->threads.count); /* each thread's latest instance */
    struct launches launches = {0};

    launches_index(&launches, trace);
    scope->by_range = true;
    scope->time.count = 0;
    array_each (index, ranges) {
        const struct annotation *range = &trace->annotations.items[*index];

        if (outer[range->thread] != NONE &&
            range->end_ns <= trace->annotations.items[outer[range->thread]].end_ns)
            continue;
        outer[range->thread] = *index;
        instance_cover(scope, trace, range, &launches, held);
    }
    timeset_normalize(&scope->time);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        scope->calls[i] = scope->calls[i] && held[i];
    launches_free(&launches);
    free(outer);
    free(held);
}

static int range_select(struct selection *selection, const struct trace *trace, const char *glob,
                        struct error *err)
{
    char *selector = text_format("range:%s", glob);
    int rc = selection_find(selection, trace, selector, err);

    free(selector);
    if (!rc && !selection->ops)
        return error_set(err, STATUS_INPUT, "'%s' is not the name of a range", glob);
    return rc;
}

static int scope_fill(struct scope *scope, const struct trace *trace,
                      const struct scope_options *options, const struct selection *range,
                      struct error *err)
{
    if (processes_choose(scope, trace, options, err) ||
        (!options->whole && steps_choose(scope, trace, options, err)))
        return -1;

    uint32_t count = members_mark(scope, trace, range);

    if (!count && !options->by_step) {
        scope->steps.count = 0;
        count = members_mark(scope, trace, range);
    }
    if (!count)
        return error_set(err, STATUS_INPUT, "the range launched no work in that step or rank");
    time_cover(scope, trace);
    if (range)
        ranges_cover(scope, trace, &range->ranges);
    return 0;
}

int scope_find(struct scope *scope, const struct trace *trace, const struct scope_options *options,
               struct error *err)
{
    struct selection range = {0};
    int rc = -1;

    *scope = (struct scope){
        .ops = zeroed_new(trace->ops.count, sizeof *scope->ops),
        .calls = zeroed_new(trace->calls.count, sizeof *scope->calls),
        .processes = zeroed_new(trace->processes.count, sizeof *scope->processes),
    };
    if (!options->range || !range_select(&range, trace, options->range, err))
        rc = scope_fill(scope, trace, options, options->range ? &range : NULL, err);
    selection_free(&range);
    return rc;
}

int64_t scope_weighted_within(const struct scope *scope, const timeset *set, int64_t start_ns,
                              int64_t end_ns)
{
    const struct step_interval *steps = scope->steps.items;
    int64_t time_ns = 0;

    for (uint32_t i = LEADING(scope->steps.count, steps[at].end_ns <= start_ns);
         i < scope->steps.count && steps[i].start_ns < end_ns; i++)
        time_ns += steps[i].weight * timeset_within(set, MAX(start_ns, steps[i].start_ns),
                                                    MIN(end_ns, steps[i].end_ns));
    return time_ns;
}

void scope_free(struct scope *scope)
{
    array_free(&scope->time);
    array_free(&scope->steps);
    free(scope->ops);
    free(scope->calls);
    free(scope->processes);
}
