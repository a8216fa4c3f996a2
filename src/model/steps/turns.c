/* The period goes by names, so a loop that waits after each of several launches of one kernel, at
 * different sizes, is cut at every wait. The groups of those parts show the whole turn. */
#include "model/steps/turns.h"

#include "model/steps/groups.h"

enum {
    MOST_PARTS = 64
};

static struct step *step_at(const struct trace *trace, const index_array *steps, uint32_t position)
{
    return &trace->steps.items[steps->items[position]];
}

/* The least distance at which groups repeat, or 1. The first and the last step may be cut short. */
static uint32_t parts_count(const struct trace *trace, const index_array *steps)
{
    for (uint32_t parts = 1; parts <= MOST_PARTS && 2 * parts + 2 <= steps->count; parts++) {
        uint32_t i = 1 + parts;

        while (i < steps->count - 1 &&
               step_at(trace, steps, i)->group == step_at(trace, steps, i - parts)->group)
            i++;
        if (i == steps->count - 1)
            return parts;
    }
    return 1;
}

/* A turn starts after the longest pause. The parts that follow lose their thread. */
static void parts_join(struct trace *trace, const index_array *steps)
{
    uint32_t parts = parts_count(trace, steps), steady = 0, first = 0;
    int64_t longest_ns = -1;

    if (parts < 2)
        return;
    for (uint32_t i = 1; i <= parts; i++) {
        const struct step *step = step_at(trace, steps, i);
        int64_t pause_ns = step->start_ns - step_at(trace, steps, i - 1)->end_ns;

        steady += (step->flags & STEP_STEADY) != 0;
        if (pause_ns >= longest_ns) {
            longest_ns = pause_ns;
            first = i % parts;
        }
    }
    if (steady > parts / 2)
        return;
    for (uint32_t i = steps->count - 1; i; i--) {
        if (i % parts != first) {
            step_at(trace, steps, i - 1)->end_ns = step_at(trace, steps, i)->end_ns;
            step_at(trace, steps, i)->thread = NONE;
        }
    }
}

int steps_join_turns(struct trace *trace)
{
    index_array *steps = worker_steps_new(trace);
    uint32_t kept = 0;

    if (!steps)
        return -1;
    for (uint32_t i = 0; i < trace->threads.count; i++)
        parts_join(trace, &steps[i]);
    array_each (step, &trace->steps)
        if (step->thread != NONE)
            trace->steps.items[kept++] = *step;
    trace->steps.count = kept;
    worker_steps_free(steps, trace);
    return 0;
}
