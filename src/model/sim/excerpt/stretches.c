/* Divides a loop into stretches, and gives each a signature of its work and its measures. */
#include "model/sim/excerpt/stretches.h"

#include <math.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/ranges.h"

enum {
    /* A stretch has to fill a few launch queues for the one after it. */
    LEAST_OPS = 4096,
    LEAST_STEPS = 4,
    LEAST_STRETCHES = 16,
    MOST_STRETCHES = 2048,
};

/* Where a thread was in a pause tells pauses apart, if that lasted this part of its stretch. */
#define NOTABLE_PAUSE 0.05

static uint64_t hash_add(uint64_t hash, uint32_t high, uint32_t low)
{
    return hash_mix(hash + ((uint64_t)high << 32 | low));
}

static uint32_t stretch_of_step(const struct stretches *stretches, uint32_t step)
{
    return MIN(step / stretches->length, stretches->count - 1);
}

uint32_t stretch_of_call(const struct stretches *stretches, uint32_t call)
{
    return LEADING(stretches->count, stretches->items[at].first_call <= call) - 1;
}

uint32_t stretch_at(const struct stretches *stretches, int64_t time_ns)
{
    return LEADING(stretches->count, stretches->items[at].start_ns <= time_ns) - 1;
}

uint32_t stretch_of_op(const struct stretches *stretches, const struct op *op)
{
    if (op->step != NONE)
        return stretch_of_step(stretches, op->step);
    return op->call != NONE ? stretch_of_call(stretches, op->call)
                            : stretch_at(stretches, op->start_ns);
}

static void stretch_set_apart(struct stretches *stretches, uint32_t index)
{
    stretches->items[index].signature += hash_add(1, index, NONE);
}

/* Times the steps on the GPU. Returns the most steps by which the host was ahead of that. */
static uint32_t steps_time(struct stretches *stretches)
{
    const struct trace *trace = stretches->trace;
    struct stretch_step *steps = stretches->steps;
    int64_t end_ns = trace->ops.items[0].start_ns;
    uint32_t most_ahead = 0, running = 0;

    for (uint32_t i = 0; i < trace->steps.count; i++)
        steps[i].end_ns = end_ns;
    array_each (op, &trace->ops)
        if (op->step != NONE)
            steps[op->step].end_ns = MAX(steps[op->step].end_ns, op->end_ns);
    for (uint32_t i = 0; i < trace->steps.count; i++) {
        const struct step *step = &trace->steps.items[i];

        steps[i].signature = hash_add(0, step->group, step->flags);
        steps[i].interval_ns = MAX(steps[i].end_ns - end_ns, 0);
        steps[i].end_ns = end_ns += steps[i].interval_ns;
        while (running < i && steps[running].end_ns <= step->start_ns)
            running++;
        most_ahead = MAX(most_ahead, i - running);
    }
    return most_ahead;
}

/* Finds where each stretch begins among the calls. */
static bool calls_divide(struct stretches *stretches)
{
    const struct trace *trace = stretches->trace;
    uint32_t latest = 0;

    stretches->items[0].start_ns = INT64_MIN;
    array_each (call, &trace->calls) {
        uint32_t own = call->step == NONE ? latest : stretch_of_step(stretches, call->step);

        if (own == latest)
            continue;
        if (own != ++latest || call == trace->calls.items)
            return false;
        stretches->items[own].first_call = array_index(&trace->calls, call);
        stretches->items[own].start_ns =
            CLAMP(trace->steps.items[call->step].start_ns, call[-1].start_ns, call->start_ns);
    }
    return latest == stretches->count - 1;
}

static void call_sign(struct stretches *stretches, uint32_t own, const struct call *call)
{
    uint64_t hash =
        hash_add(hash_add(call->flags, call->name, call->stack), call->role, call->stream);

    if (call->record != NONE) {
        uint32_t recorder = call->record >= stretches->items[own].first_call
                                ? own
                                : stretch_of_call(stretches, call->record);

        hash = hash_add(hash, stretches->trace->calls.items[call->record].stream, 0);
        if (recorder && recorder + 1 < own) { /* its record could be left out */
            stretch_set_apart(stretches, recorder);
            stretch_set_apart(stretches, own);
        }
    }
    if (call->step == NONE)
        stretches->items[own].signature += hash;
    else
        stretches->steps[call->step].signature =
            hash_mix(stretches->steps[call->step].signature + hash);
}

/* False if a thread gives the GPU work at a pace of its own, once the loop is under way. Calls that
 * order nothing are not in the signature, as a loop that polls makes any number of them. */
static bool calls_measure(struct stretches *stretches)
{
    const struct trace *trace = stretches->trace;
    int64_t free_ns = trace->calls.items[0].start_ns;
    const struct call *previous = trace->calls.items;
    uint32_t own = 0;

    array_each (call, &trace->calls) {
        own += own + 1 < stretches->count &&
               array_index(&trace->calls, call) == stretches->items[own + 1].first_call;

        struct stretch *stretch = &stretches->items[own];

        stretch->calls_end_ns = MAX(stretch->calls_end_ns, call->end_ns);
        if (call_worker(call) != trace->steps.items[0].thread) {
            if (own && call->role != CALL_OTHER && !call_waits(call))
                return false;
            continue;
        }

        int64_t gap_ns = MAX(call->start_ns - free_ns, 0);

        stretch->measures_ns[MEASURE_GAPS] += (double)gap_ns;
        if (gap_ns >= NS_PER_MS || call->step != previous->step || call_waits(previous))
            stretch->measures_ns[MEASURE_PAUSES] += (double)gap_ns;
        previous = call;
        free_ns = MAX(free_ns, call->end_ns);
        if (!call_waits(call))
            stretch->measures_ns[MEASURE_CALLS] += (double)(call->end_ns - call->start_ns);
        if (call->role != CALL_OTHER)
            call_sign(stretches, own, call);
    }
    return true;
}

/* Shapes count as alike within a factor of two in their size, so that a growing cache of keys does
 * not set every step apart. */
static uint64_t shape_signature(const struct shape *shape)
{
    double size = (double)shape->grid[0] * shape->grid[1] * shape->grid[2] + (double)shape->bytes;
    struct shape rest = *shape;

    rest.grid[0] = rest.grid[1] = rest.grid[2] = 0;
    rest.bytes = ilogb(fmax(size, 1));
    return hash_bytes(&rest, sizeof rest);
}

/* False if an op is of another stretch than its call. */
static bool ops_measure(struct stretches *stretches)
{
    const struct trace *trace = stretches->trace;
    uint64_t *shapes = zeroed_new(trace->shapes.count, sizeof *shapes);
    bool divided = true;

    for (uint32_t i = 0; i < trace->shapes.count; i++)
        shapes[i] = shape_signature(&trace->shapes.items[i]);
    array_each (op, &trace->ops) {
        uint32_t own = stretch_of_op(stretches, op);
        struct stretch *stretch = &stretches->items[own];

        if (op->call == NONE)
            stretch_set_apart(stretches, own);
        else
            divided &= op->call >= stretch->first_call &&
                       (own + 1 == stretches->count || op->call < stretch[1].first_call);
        *(op->step == NONE ? &stretch->signature : &stretches->steps[op->step].signature) +=
            hash_add(shapes[op->shape], op->name, op->stream);
        stretch->ops_start_ns = MIN(stretch->ops_start_ns, op->start_ns);
        stretch->ops_end_ns = MAX(stretch->ops_end_ns, op->end_ns);
        stretch->measures_ns[MEASURE_OPS] += (double)(op->end_ns - op->start_ns);
    }
    free(shapes);
    return divided;
}

static void steps_measure(struct stretches *stretches)
{
    for (uint32_t i = 0; i < stretches->trace->steps.count; i++) {
        struct stretch *stretch = &stretches->items[stretch_of_step(stretches, i)];
        double *measures_ns = stretch->measures_ns;
        double interval_ns = (double)stretches->steps[i].interval_ns;

        stretch->signature += hash_mix(stretches->steps[i].signature);
        measures_ns[MEASURE_INTERVAL] += interval_ns;
        measures_ns[MEASURE_IDLE] += (double)stretches->trace->steps.items[i].idle_ns;
        measures_ns[MEASURE_LONGEST_STEP] = MAX(measures_ns[MEASURE_LONGEST_STEP], interval_ns);
    }
}

/* Adds what selectors can name: the ranges that are open in each stretch, but for their numbers,
 * and the stacks of its long pauses. */
static void places_sign(struct stretches *stretches)
{
    const struct trace *trace = stretches->trace;
    uint32_t *labels = indexes_new(names_count(&trace->names));
    uint64_t *changes = zeroed_new((size_t)stretches->count + 1, sizeof *changes), open = 0;
    struct names pool = {0};

    array_each (range, &trace->annotations) {
        if (labels[range->name] == NONE)
            labels[range->name] = label_add(&pool, trace_name(trace, range->name), true);

        uint64_t hash = hash_add(2, labels[range->name], range->thread);

        changes[stretch_at(stretches, range->start_ns)] += hash;
        changes[stretch_at(stretches, MAX(range->end_ns - 1, range->start_ns)) + 1] -= hash;
    }
    for (uint32_t i = 0; i < stretches->count; i++)
        stretches->items[i].signature += open += changes[i];
    array_each (sample, &trace->samples) {
        struct stretch *stretch = &stretches->items[stretch_at(stretches, sample->start_ns)];

        if ((double)(sample->end_ns - sample->start_ns) >
            NOTABLE_PAUSE * stretch->measures_ns[MEASURE_INTERVAL])
            stretch->signature += hash_add(3, sample->stack, sample->thread);
    }
    names_free(&pool);
    free(labels);
    free(changes);
}

bool stretches_find(struct stretches *stretches, const struct trace *trace)
{
    uint32_t steps = trace->steps.count;

    *stretches = (struct stretches){.trace = trace};
    if (!trace->calls.count || trace->ops.count < LEAST_STRETCHES * LEAST_OPS)
        return false;
    stretches->steps = zeroed_new(steps, sizeof *stretches->steps);

    uint32_t ahead = steps_time(stretches);
    uint32_t enough = (uint32_t)((uint64_t)LEAST_OPS * steps / trace->ops.count) + 1;

    stretches->length = MAX(MAX(enough, LEAST_STEPS), MAX(2 * ahead, steps / MOST_STRETCHES));
    stretches->count = steps / stretches->length;
    if (stretches->count < LEAST_STRETCHES)
        return false;
    stretches->items = zeroed_new(stretches->count, sizeof *stretches->items);
    for (uint32_t i = 0; i < stretches->count; i++)
        stretches->items[i] = (struct stretch){.calls_end_ns = -TRACE_TIME_LIMIT_NS,
                                               .ops_start_ns = TRACE_TIME_LIMIT_NS,
                                               .ops_end_ns = -TRACE_TIME_LIMIT_NS};
    if (!calls_divide(stretches) || !calls_measure(stretches) || !ops_measure(stretches))
        return false;
    steps_measure(stretches);
    places_sign(stretches);
    stretch_set_apart(stretches, 0);
    stretch_set_apart(stretches, stretches->count - 1);
    return true;
}

void stretches_free(struct stretches *stretches)
{
    free(stretches->items);
    free(stretches->steps);
}
