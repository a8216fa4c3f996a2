#include "model/sim/least_times.h"

#include "base/map.h"
#include "base/number.h"

enum {
    NEARBY_STEPS = 32 /* beyond which the work at one place may have grown, as a KV cache does */
};

/* The nth kernel of one demand on one stream, in each of some steps. */
struct step_place {
    int64_t least_ns;
    uint32_t next;         /* that of the demand's next kernel, or NONE */
    uint32_t step, latest; /* in a first place: the step and place of the last such kernel so far */
};

struct place_finder {
    const struct model *model;
    uint64_t *kinds; /* for each step, a hash that it shares with the nearby and alike ones */
    struct map firsts;
    ARRAY(struct step_place) places;
};

static bool op_has_place(const struct op *op)
{
    return op->kind == OP_KERNEL && op->step != NONE;
}

static uint64_t *step_kinds_new(const struct model *model)
{
    const struct trace *trace = model->trace;
    uint64_t *kinds = zeroed_new(trace->steps.count, sizeof *kinds);

    array_each (step, &trace->steps)
        kinds[array_index(&trace->steps, step)] = step->number / NEARBY_STEPS;
    for (uint32_t i = 0; i < trace->ops.count; i++)
        if (op_has_place(&trace->ops.items[i]))
            kinds[trace->ops.items[i].step] += hash_mix(model->fit->ops[i].demand + 1);
    return kinds;
}

static uint32_t place_add(struct place_finder *finder)
{
    array_push(&finder->places, (struct step_place){INT64_MAX, NONE, NONE, NONE});
    return finder->places.count - 1;
}

/* Takes the ops in order. */
static uint32_t place_find(struct place_finder *finder, uint32_t index)
{
    const struct op *op = &finder->model->trace->ops.items[index];
    uint64_t key = (uint64_t)finder->model->fit->ops[index].demand << 32 | op->stream;
    uint32_t first = map_get(&finder->firsts, key, finder->kinds[op->step]), place = first;

    if (first == NONE) {
        place = first = place_add(finder);
        map_put(&finder->firsts, key, finder->kinds[op->step], first);
    } else if (finder->places.items[first].step == op->step) {
        uint32_t previous = finder->places.items[first].latest;

        place = finder->places.items[previous].next;
        if (place == NONE)
            place = place_add(finder);
        finder->places.items[previous].next = place;
    }
    finder->places.items[first].step = op->step;
    return finder->places.items[first].latest = place;
}

int64_t *least_times_new(const struct model *model)
{
    const struct trace *trace = model->trace;
    struct place_finder finder = {.model = model, .kinds = step_kinds_new(model)};
    int64_t *times_ns = zeroed_new(trace->ops.count, sizeof *times_ns);
    uint32_t *places = indexes_new(trace->ops.count);

    array_reserve(&finder.places, 1);
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t place = op_has_place(op) ? place_find(&finder, i) : NONE;

        /* A part of an overlapping kernel's time is hidden, and a collective's is its peers'. */
        if (place == NONE || model->fit->ops[i].overlap_ns > 0 || op_is_collective(op))
            continue;

        int64_t *least_ns = &finder.places.items[places[i] = place].least_ns;

        *least_ns = MIN(*least_ns, op->end_ns - op->start_ns);
    }
    for (uint32_t i = 0; i < trace->ops.count; i++)
        if (places[i] != NONE)
            times_ns[i] = finder.places.items[places[i]].least_ns;
    free(places);
    free(finder.kinds);
    map_free(&finder.firsts);
    array_free(&finder.places);
    return times_ns;
}
