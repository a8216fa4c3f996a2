/* A trace cannot tell a wait for requests from host work between steps, and work that is taken for
 * it flatters every speed-up. So a pause counts only if neither the worker nor its ops run in it,
 * and only for a worker that looks like a server: it does not train, and its long pauses follow no
 * pattern, as those of a data loader, a logger or a timer do. */
#include "model/graph/steps/idle.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/graph/steps/groups.h"

#define LEAST_IDLE_NS (2 * NS_PER_MS)
#define LEAST_POOL_IDLE_NS (200 * NS_PER_US)

enum {
    STEPS_PER_PAUSE = 4, /* a pause this long is long */
    STEPS_PER_RARE_PAUSE =
        2, /* and so is one this long, if it is RARE_RATIO times the short ones */
    RARE_RATIO = 5,
    LONGEST_CYCLE = 128, /* in steps, of a pattern of pauses */
};

/* Sets each step's idle time to the pause before it, and BUSY_NS to its time on host and GPU. */
static void pauses_measure(struct trace *trace, int64_t *busy_ns)
{
    int64_t *done_ns = zeroed_new(trace->calls.count, sizeof *done_ns);
    int64_t *quiet_ns = zeroed_new(trace->threads.count, sizeof *quiet_ns);

    for (uint32_t i = 0; i < trace->threads.count; i++)
        quiet_ns[i] = -TRACE_TIME_LIMIT_NS;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        done_ns[i] = trace->calls.items[i].end_ns;
    array_each (op, &trace->ops)
        if (op->call != NONE)
            done_ns[op->call] = MAX(done_ns[op->call], op->end_ns);
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        struct step *step = call->step == NONE ? NULL : &trace->steps.items[call->step];
        int64_t *since_ns = &quiet_ns[call_worker(call)];

        if (step && step->thread == call_worker(call)) {
            if (!busy_ns[call->step] && step->number && !(step->flags & STEP_CAPTURED))
                step->idle_ns = CLAMP(step->start_ns - *since_ns, 0, TRACE_TIME_LIMIT_NS);
            *since_ns = MAX(*since_ns, step->end_ns);
            busy_ns[call->step] = MAX(MAX(*since_ns, done_ns[i]) - step->start_ns, 1);
        }
        *since_ns = MAX(*since_ns, done_ns[i]);
    }
    free(done_ns);
    free(quiet_ns);
}

static int64_t pause_ns(const struct trace *trace, const index_array *steps, uint32_t position)
{
    return trace->steps.items[steps->items[position]].idle_ns;
}

/* Whether, at some distance in steps, most pauses of LEAST_NS or more come again, about as long. */
static bool pauses_are_regular(const struct trace *trace, const index_array *steps,
                               int64_t least_ns)
{
    for (uint32_t cycle = 1; cycle <= LONGEST_CYCLE && 2 * cycle < steps->count; cycle++) {
        uint32_t pairs = 0, alike = 0;

        for (uint32_t i = 1; i + cycle < steps->count; i++) {
            int64_t a_ns = pause_ns(trace, steps, i), b_ns = pause_ns(trace, steps, i + cycle);

            if (MAX(a_ns, b_ns) >= least_ns) {
                pairs++;
                alike += MIN(a_ns, b_ns) >= MAX(a_ns, b_ns) / 3 * 2;
            }
        }
        if (pairs && 3 * alike >= 2 * pairs)
            return true;
    }
    return false;
}

/* The shortest pause of THREAD's STEPS that is idle time. SCRATCH has room for the steps. */
static int64_t least_idle_ns(const struct trace *trace, uint32_t thread, const index_array *steps,
                             const int64_t *busy_ns, int64_t *scratch)
{
    for (uint32_t i = 0; i < steps->count; i++)
        scratch[i] = busy_ns[steps->items[i]];

    int64_t step_ns = times_median(scratch, steps->count);

    for (uint32_t i = 1; i < steps->count; i++)
        scratch[i - 1] = pause_ns(trace, steps, i);
    times_sort(scratch, steps->count - 1);

    const struct thread *worker = &trace->threads.items[thread];
    int64_t short_ns = times_percentile(scratch, steps->count - 1, 0.25);
    int64_t rare_ns = MAX(STEPS_PER_RARE_PAUSE * step_ns, RARE_RATIO * short_ns);
    int64_t long_ns = MAX(LEAST_IDLE_NS, MIN(STEPS_PER_PAUSE * step_ns, rare_ns));

    /* A thread of a pool that often pauses for long waits for requests in its shorter pauses too.
     */
    if (worker->tid != trace->processes.items[worker->process].pid && steps->count > 8 &&
        times_percentile(scratch, steps->count - 1, 0.75) >= MAX(LEAST_IDLE_NS, step_ns / 4) &&
        !pauses_are_regular(trace, steps, LEAST_IDLE_NS))
        return LEAST_POOL_IDLE_NS;
    return pauses_are_regular(trace, steps, long_ns) ? INT64_MAX : long_ns;
}

void steps_find_idle(struct trace *trace)
{
    int64_t *busy_ns = zeroed_new(trace->steps.count, sizeof *busy_ns);
    int64_t *scratch = zeroed_new(trace->steps.count, sizeof *scratch);
    bool *trains = zeroed_new(trace->threads.count, sizeof *trains);
    index_array *steps = worker_steps_new(trace);

    pauses_measure(trace, busy_ns);
    array_each (call, &trace->calls)
        if (call->owner != NONE && call->step != NONE && call_launches(call))
            trains[call->owner] = true;
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        if (!steps[i].count)
            continue;

        int64_t least_ns =
            trains[i] ? INT64_MAX : least_idle_ns(trace, i, &steps[i], busy_ns, scratch);

        array_each (index, &steps[i])
            if (trace->steps.items[*index].idle_ns < least_ns)
                trace->steps.items[*index].idle_ns = 0;
    }
    worker_steps_free(steps, trace);
    free(busy_ns);
    free(scratch);
    free(trains);
}
