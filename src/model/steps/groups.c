/* Steps are alike when they launch nearly the same kernels at about the same size. Copies do not
 * count, so a step that also reads a result back is like the others. */
#include "model/steps/groups.h"

#include <ctype.h>
#include <math.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

enum {
    NAME_BUCKETS = 512,
    GROUP_LIMIT = 64,  /* the last takes all that fit no other */
    EXTRA_KERNELS = 2, /* that a step may add to another, however short that is */
    SIZE_RATIO = 4,    /* in blocks launched, as between a prefill and a decode step */
    WARM_UP_RATIO = 3, /* in host time, beyond nearly all other steps */
};

#define LEAST_LIKENESS 0.85
#define LEAST_WARM_UP_NS (5 * NS_PER_MS)

struct work {
    uint64_t hash; /* of its kernels' names, in any order */
    double blocks;
    uint32_t kernels;
    uint32_t first; /* kernel, in a list through `next` */
};

/* A group's first step. */
struct pattern {
    const struct work *work;
    uint64_t label;
    uint32_t names[NAME_BUCKETS];
};

struct grouping {
    struct trace *trace;
    struct work *works; /* for each step */
    uint32_t *next;     /* for each op */
    ARRAY(struct pattern) patterns;
    uint32_t group_count;
};

index_array *worker_steps_new(const struct trace *trace)
{
    index_array *steps = zeroed_new(trace->threads.count, sizeof *steps);

    for (uint32_t i = 0; steps && i < trace->steps.count; i++) {
        if (array_push(&steps[trace->steps.items[i].thread], i)) {
            worker_steps_free(steps, trace);
            return NULL;
        }
    }
    return steps;
}

void worker_steps_free(index_array *steps, const struct trace *trace)
{
    for (uint32_t i = 0; steps && i < trace->threads.count; i++)
        array_free(&steps[i]);
    free(steps);
}

static void works_measure(struct grouping *grouping)
{
    const struct trace *trace = grouping->trace;

    array_each (op, &trace->ops) {
        if (op->step == NONE || (op->kind != OP_KERNEL && op->kind != OP_GRAPH))
            continue;

        struct work *work = &grouping->works[op->step];
        const uint32_t *grid = trace->shapes.items[op->shape].grid;
        uint32_t index = array_index(&trace->ops, op);

        grouping->next[index] = work->kernels++ ? work->first : NONE;
        work->first = index;
        work->hash += hash_mix(op->name + 1);
        work->blocks += (double)grid[0] * grid[1] * grid[2];
    }
}

/* A hash of the step's name without its numbers. */
static uint64_t step_label(const struct trace *trace, const struct step *step)
{
    uint64_t label = 0;

    for (const char *at = trace_name(trace, step->name); *at; at++)
        if (!isdigit((unsigned char)*at))
            label = hash_mix(label + (unsigned char)*at);
    return label;
}

static bool are_alike(const struct pattern *a, const struct pattern *b)
{
    uint32_t fewer = MIN(a->work->kernels, b->work->kernels);
    uint32_t more = MAX(a->work->kernels, b->work->kernels), shared = 0;

    if (a->label != b->label || a->work->blocks > SIZE_RATIO * b->work->blocks ||
        b->work->blocks > SIZE_RATIO * a->work->blocks)
        return false;
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        shared += MIN(a->names[i], b->names[i]);
    return shared >= LEAST_LIKENESS * more ||
           (shared == fewer && more - fewer <= MIN(fewer, EXTRA_KERNELS));
}

/* NONE when out of memory. */
static uint32_t group_find(struct grouping *grouping, const struct work *work, uint64_t label)
{
    struct pattern pattern = {.work = work, .label = label};

    for (uint32_t op = work->kernels ? work->first : NONE; op != NONE; op = grouping->next[op])
        pattern.names[hash_mix(grouping->trace->ops.items[op].name) % NAME_BUCKETS]++;
    array_each (known, &grouping->patterns)
        if (are_alike(known, &pattern))
            return array_index(&grouping->patterns, known);
    if (grouping->patterns.count < GROUP_LIMIT && array_push(&grouping->patterns, pattern))
        return NONE;
    return grouping->patterns.count - 1;
}

static int groups_assign(struct grouping *grouping)
{
    struct trace *trace = grouping->trace;
    struct map known = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < trace->steps.count; i++) {
        const struct work *work = &grouping->works[i];
        struct step *step = &trace->steps.items[i];
        uint64_t label = step_label(trace, step), size = (uint64_t)(4 * log2(work->blocks + 1));

        step->group = map_get(&known, work->hash, label + size);
        if (step->group == NONE) {
            step->group = group_find(grouping, work, label);
            rc = step->group == NONE ? -1 : map_put(&known, work->hash, label + size, step->group);
        }
    }
    grouping->group_count = grouping->patterns.count;
    map_free(&known);
    return rc;
}

/* Flags the steps of the worker's largest group, the later of two equal ones, and leaves only them
 * in STEPS. Where several steps all differ, that is how the program is. */
static void main_group_keep(struct trace *trace, index_array *steps)
{
    uint32_t sizes[GROUP_LIMIT] = {0}, largest = 0, kept = 0;

    array_each (index, steps) {
        uint32_t group = trace->steps.items[*index].group;

        if (++sizes[group] >= sizes[largest])
            largest = group;
    }

    bool all_differ = sizes[largest] == 1 && steps->count > 2;

    array_each (index, steps) {
        if (all_differ || trace->steps.items[*index].group == largest) {
            trace->steps.items[*index].flags |= STEP_STEADY;
            steps->items[kept++] = *index;
        }
    }
    steps->count = all_differ ? 0 : kept;
}

static void step_set_apart(struct grouping *grouping, uint32_t index)
{
    struct step *step = &grouping->trace->steps.items[index];

    step->flags &= ~STEP_STEADY;
    step->group = grouping->group_count++;
}

/* A window may cut the first and the last of a worker's COUNT steps short, and the first may
 * initialise things. STEADY has two steps or more; of just two, neither shows how many kernels are
 * usual. */
static int edges_set_apart(struct grouping *grouping, const index_array *steady, uint32_t count)
{
    const struct step *steps = grouping->trace->steps.items;
    uint32_t first = steady->items[0], last = steady->items[steady->count - 1];
    uint32_t fewest = NONE, most = 0;
    int64_t *times_ns = zeroed_new(steady->count, sizeof *times_ns);

    if (!times_ns)
        return -1;
    for (uint32_t i = 1; i < steady->count; i++) {
        uint32_t index = steady->items[i], kernels = grouping->works[index].kernels;

        times_ns[i - 1] = steps[index].end_ns - steps[index].start_ns;
        fewest = index == last ? fewest : MIN(fewest, kernels);
        most = MAX(most, kernels);
    }
    times_sort(times_ns, steady->count - 1);

    int64_t usual_ns = times_percentile(times_ns, steady->count - 1, 0.95);
    int64_t first_ns = steps[first].end_ns - steps[first].start_ns;
    uint32_t first_kernels = grouping->works[first].kernels;
    uint32_t last_kernels = grouping->works[last].kernels;
    bool sizes_tell = steady->count > 2 && first_kernels != last_kernels;

    free(times_ns);
    if (steps[first].number == 0 &&
        ((sizes_tell &&
          (first_kernels < fewest || first_kernels > most + (uint64_t)EXTRA_KERNELS)) ||
         first_ns > MAX(WARM_UP_RATIO * usual_ns, usual_ns + LEAST_WARM_UP_NS)))
        step_set_apart(grouping, first);
    if (steps[last].number == count - 1 && sizes_tell && last_kernels < fewest)
        step_set_apart(grouping, last);
    return 0;
}

int steps_group(struct trace *trace)
{
    struct grouping grouping = {
        .trace = trace,
        .works = zeroed_new(trace->steps.count, sizeof *grouping.works),
        .next = indexes_new(trace->ops.count),
    };
    index_array *steps = worker_steps_new(trace);
    int rc = grouping.works && grouping.next && steps ? 0 : -1;

    if (!rc) {
        works_measure(&grouping);
        rc = groups_assign(&grouping);
    }
    for (uint32_t i = 0; !rc && i < trace->threads.count; i++) {
        uint32_t count = steps[i].count;

        main_group_keep(trace, &steps[i]);
        if (steps[i].count > 1)
            rc = edges_set_apart(&grouping, &steps[i], count);
    }
    worker_steps_free(steps, trace);
    free(grouping.works);
    free(grouping.next);
    array_free(&grouping.patterns);
    return rc;
}
