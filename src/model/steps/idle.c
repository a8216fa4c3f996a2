/* A trace cannot tell a wait for requests from host work between steps, and work that is taken for
 * it flatters every speed-up. So only a pause counts in which neither the worker nor its ops run,
 * and that either dwarfs a step or stands out from the other pauses. */
#include "model/steps/idle.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/steps/groups.h"

#define LEAST_IDLE_NS (2 * NS_PER_MS)

enum {
    STEPS_PER_PAUSE = 4,      /* a pause this long is idle, however regular */
    STEPS_PER_RARE_PAUSE = 2, /* and one this long, if it is RARE_RATIO times the short ones */
    RARE_RATIO = 5,
};

/* Sets each step's idle time to the pause before it, and BUSY_NS to its time on host and GPU. */
static int pauses_measure(struct trace *trace, int64_t *busy_ns)
{
    int64_t *done_ns = zeroed_new(trace->calls.count, sizeof *done_ns);
    int64_t *quiet_ns = zeroed_new(trace->threads.count, sizeof *quiet_ns);
    int rc = done_ns && quiet_ns ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->threads.count; i++)
        quiet_ns[i] = -TRACE_TIME_LIMIT_NS;
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++)
        done_ns[i] = trace->calls.items[i].end_ns;
    array_each (op, &trace->ops)
        if (!rc && op->call != NONE)
            done_ns[op->call] = MAX(done_ns[op->call], op->end_ns);
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++) {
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
    return rc;
}

/* Clears the pauses of one worker that are not idle time. SCRATCH has room for its steps. */
static void pauses_judge(struct trace *trace, const index_array *steps, const int64_t *busy_ns,
                         int64_t *scratch)
{
    for (uint32_t i = 0; i < steps->count; i++)
        scratch[i] = busy_ns[steps->items[i]];

    int64_t step_ns = times_median(scratch, steps->count);

    for (uint32_t i = 1; i < steps->count; i++)
        scratch[i - 1] = trace->steps.items[steps->items[i]].idle_ns;
    times_sort(scratch, steps->count - 1);

    int64_t short_ns = times_percentile(scratch, steps->count - 1, 0.25);
    int64_t rare_ns = MAX(STEPS_PER_RARE_PAUSE * step_ns, RARE_RATIO * short_ns);
    int64_t least_ns = MAX(LEAST_IDLE_NS, MIN(STEPS_PER_PAUSE * step_ns, rare_ns));

    array_each (index, steps)
        if (trace->steps.items[*index].idle_ns < least_ns)
            trace->steps.items[*index].idle_ns = 0;
}

int steps_find_idle(struct trace *trace, struct warnings *warnings)
{
    int64_t *busy_ns = zeroed_new(trace->steps.count, sizeof *busy_ns);
    int64_t *scratch = zeroed_new(trace->steps.count, sizeof *scratch);
    index_array *steps = worker_steps_new(trace);
    int rc = busy_ns && scratch && steps ? pauses_measure(trace, busy_ns) : -1;
    uint32_t pauses = 0;

    for (uint32_t i = 0; !rc && i < trace->threads.count; i++)
        if (steps[i].count)
            pauses_judge(trace, &steps[i], busy_ns, scratch);
    array_each (step, &trace->steps)
        pauses += step->idle_ns > 0;
    if (!rc && pauses)
        warnings_add(warnings,
                     "long pauses between steps (%u) are taken for waits for requests, and left "
                     "out of step times and speed-ups; if they are work, name a range that "
                     "includes them with --step",
                     pauses);
    worker_steps_free(steps, trace);
    free(busy_ns);
    free(scratch);
    return rc;
}
