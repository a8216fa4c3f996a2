#include "model/graph/steps/bounds.h"

#include "base/number.h"
#include "model/graph/steps/groups.h"
#include "model/graph/steps/steps.h"
#include "model/graph/steps/workers.h"

/* Ranges that span less of the ops than this mark something else than the main loop. */
#define LEAST_MARKED_SHARE 0.25

void steps_from_ranges(struct trace *trace, const struct selection *selection)
{
    uint32_t *latest = indexes_new(trace->threads.count); /* step, for each worker */

    for (uint32_t i = 0; i < selection->ranges.count; i++) {
        const struct annotation *range = &trace->annotations.items[selection->ranges.items[i]];
        uint32_t worker = call_worker(&trace->calls.items[selection->first_calls.items[i]]);
        struct step step = {range->start_ns, range->end_ns, .name = range->name, .thread = worker};

        if (latest[worker] != NONE) {
            struct step *previous = &trace->steps.items[latest[worker]];

            if (previous->end_ns >= step.end_ns)
                continue;
            previous->end_ns = MIN(previous->end_ns, step.start_ns);
        }
        latest[worker] = trace->steps.count;
        array_push(&trace->steps, step);
    }
    free(latest);
}

/* Leaves in SELECTION, which has ranges of XLA's modules, those of the module with most GPU time.
 */
static void main_module_keep(struct selection *selection, const struct trace *trace,
                             const uint32_t *call_ranges)
{
    int64_t *times_ns = zeroed_new(trace->annotations.count, sizeof *times_ns);
    struct map firsts = {0}; /* each module's first range, which collects its time */
    uint32_t best = selection->ranges.items[0], kept = 0;

    array_each (op, &trace->ops)
        if (op->call != NONE && call_ranges[op->call] != NONE)
            times_ns[call_ranges[op->call]] += MIN(op->end_ns - op->start_ns, INT32_MAX);
    for (uint32_t i = 0; i < selection->ranges.count; i++) {
        uint32_t range = selection->ranges.items[i];
        uint64_t label = name_label(trace, trace->annotations.items[range].name);
        uint32_t first = MIN(map_get(&firsts, label, 0), range);

        times_ns[first] += first == range ? 0 : times_ns[range];
        best = times_ns[first] > times_ns[best] ? first : best;
        map_put(&firsts, label, 0, first);
    }
    for (uint32_t i = 0; i < selection->ranges.count; i++) {
        uint32_t name = trace->annotations.items[selection->ranges.items[i]].name;

        if (map_get(&firsts, name_label(trace, name), 0) == best) {
            selection->first_calls.items[kept] = selection->first_calls.items[i];
            selection->ranges.items[kept++] = selection->ranges.items[i];
        }
    }
    selection->ranges.count = selection->first_calls.count = kept;
    free(times_ns);
    map_free(&firsts);
}

/* Fills the ranges and first calls of SELECTION with those of RANGES that launch something. */
static void launching_ranges_select(struct selection *selection, const struct trace *trace,
                                    const index_array *ranges, enum mark mark)
{
    uint32_t *call_ranges = ranges_of_calls(trace, ranges);
    uint32_t *first_calls = indexes_new(trace->annotations.count);

    array_each (op, &trace->ops)
        if (op->call != NONE && call_ranges[op->call] != NONE)
            first_calls[call_ranges[op->call]] = MIN(first_calls[call_ranges[op->call]], op->call);
    array_each (range, ranges)
        if (first_calls[*range] != NONE) {
            array_push(&selection->ranges, *range);
            array_push(&selection->first_calls, first_calls[*range]);
        }
    if (mark == MARK_XLA_MODULE && selection->ranges.count)
        main_module_keep(selection, trace, call_ranges);
    free(call_ranges);
    free(first_calls);
}

/* Gives each step the calls that its worker makes before the next one, as a range around a model's
 * execution leaves out the sampling or the optimiser that follows. */
static void steps_extend(struct trace *trace)
{
    uint32_t *current = indexes_new(trace->threads.count), next = 0;
    struct step *steps = trace->steps.items;
    int64_t *ends_ns = zeroed_new(trace->threads.count, sizeof *ends_ns);

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];

        for (; next < trace->steps.count && steps[next].start_ns <= call->start_ns; next++) {
            uint32_t thread = steps[next].thread;

            if (current[thread] != NONE)
                steps[current[thread]].end_ns =
                    CLAMP(ends_ns[thread], steps[current[thread]].end_ns, steps[next].start_ns);
            current[thread] = next;
            ends_ns[thread] = steps[next].end_ns;
        }
        /* Other calls may be a server's polling while it is idle. */
        if (call_launches(call) || call_waits(call))
            ends_ns[call_worker(call)] = MAX(call->end_ns, call->start_ns + 1);
    }
    free(current);
    free(ends_ns);
}

static bool steps_span_enough(const struct trace *trace)
{
    int64_t start_ns = trace->steps.items[0].start_ns, end_ns = start_ns;
    uint32_t launched = 0, spanned = 0;

    array_each (step, &trace->steps)
        end_ns = MAX(end_ns, step->end_ns);
    array_each (op, &trace->ops) {
        if (op->call != NONE) {
            int64_t call_ns = trace->calls.items[op->call].start_ns;

            launched++;
            spanned += call_ns >= start_ns && call_ns < end_ns;
        }
    }
    return spanned >= LEAST_MARKED_SHARE * launched;
}

void steps_from_marks(struct trace *trace, enum mark mark, const index_array *ranges)
{
    struct selection selection = {0};

    if (!ranges->count)
        return;
    launching_ranges_select(&selection, trace, ranges, mark);
    steps_from_ranges(trace, &selection);
    selection_free(&selection);
    /* These two are put around a whole step, by someone who means it. */
    if (!trace->steps.count || mark == MARK_PROFILER_STEP || mark == MARK_STEP)
        return;
    if (!steps_span_enough(trace))
        trace->steps.count = 0;
    steps_extend(trace);
}

/* NAMES has, for each call, the name by which it is a marker, or NONE. */
static void markers_follow(struct workers *workers, uint32_t thread, const uint32_t *names)
{
    const index_array *calls = &workers->of_thread[thread].calls;
    uint32_t first = 0, name = NONE;
    bool open = false;

    for (uint32_t i = 0; i < calls->count; i++) {
        uint32_t marker = names[calls->items[i]];
        bool ends = call_waits(worker_call(workers, thread, i));

        if (marker == NONE)
            continue;
        if (open || ends)
            worker_add_step(workers, thread, first, i + ends, open ? name : marker);
        first = i + ends;
        name = marker;
        open = !ends;
    }
    if (open)
        worker_add_step(workers, thread, first, calls->count, name);
}

void steps_from_markers(struct trace *trace, const struct selection *selection)
{
    struct workers workers;
    uint32_t *names = indexes_new(trace->calls.count);

    workers_gather(&workers, trace);
    for (uint32_t i = 0; selection->calls && i < trace->calls.count; i++)
        if (selection->calls[i])
            names[i] = trace->calls.items[i].name;
    for (uint32_t i = 0; selection->ops && i < trace->ops.count; i++)
        if (selection->ops[i] && trace->ops.items[i].call != NONE &&
            (!selection->entries || selection->entries[trace->ops.items[i].call]))
            names[trace->ops.items[i].call] = trace->ops.items[i].name;
    for (uint32_t i = 0; i < trace->threads.count; i++)
        markers_follow(&workers, i, names);
    workers_free(&workers);
    free(names);
}

/* Each step needs a thread, so a process that has none gets one. */
static void steps_from_ops(struct trace *trace)
{
    uint32_t *steps = indexes_new(trace->processes.count);
    uint32_t *threads = indexes_new(trace->processes.count);
    uint32_t name = names_add(&trace->names, WHOLE_STEP_NAME);

    for (uint32_t i = trace->threads.count; i--;)
        threads[trace->threads.items[i].process] = i;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t process = op_process(trace, op);

        if (threads[process] == NONE) {
            threads[process] = trace->threads.count;
            array_push(&trace->threads, (struct thread){.process = process});
        }
        if (steps[process] == NONE) {
            steps[process] = trace->steps.count;
            array_push(&trace->steps, (struct step){op->start_ns, op->start_ns, .name = name,
                                                    .thread = threads[process]});
        }
        trace->steps.items[steps[process]].end_ns = op->start_ns;
    }
    free(steps);
    free(threads);
}

void steps_from_whole(struct trace *trace)
{
    struct workers workers;

    workers_gather(&workers, trace);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        if (worker_is_busy(&workers, i))
            worker_add_step(&workers, i, 0, workers.of_thread[i].calls.count,
                            names_add(&trace->names, WHOLE_STEP_NAME));
    workers_free(&workers);
    if (!trace->steps.count)
        steps_from_ops(trace);
}
