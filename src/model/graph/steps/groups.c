/* Steps are alike when they launch nearly the same kernels at about the same size. Copies do not
 * count, so a step that also reads a result back is like the others. */
#include "model/graph/steps/groups.h"

#include <ctype.h>
#include <math.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

enum {
    NAME_BUCKETS = 512,
    GROUP_LIMIT = 64,       /* the last takes all that fit no other */
    EXTRA_KERNELS = 2,      /* that a step may add to another, however short that is */
    SIZE_RATIO = 4,         /* in blocks launched, as between a prefill and a decode step */
    WARM_UP_RATIO = 3,      /* in host time, beyond nearly all later steps */
    WARM_UP_STEPS = 10,     /* at most, and at most a third of the steps */
    COMPILATION_RATIO = 10, /* in host time, beyond all other steps */
};

#define LEAST_SIMILARITY 0.85
#define LEAST_VARIED_SIMILARITY 0.3
#define LEAST_WARM_UP_NS (5 * NS_PER_MS)
#define LEAST_COMPILATION_NS (200 * NS_PER_MS)

struct step_work {
    uint64_t hash; /* of its kernels' names, in any order */
    double blocks;
    uint32_t kernels;
    uint32_t first; /* kernel, in a list through `next` */
};

/* A group's latest step, so that the group follows steps that drift. */
struct pattern {
    const struct step_work *work;
    uint64_t label;
    uint32_t names[NAME_BUCKETS];
};

struct grouping {
    struct trace *trace;
    struct step_work *works; /* for each step */
    uint32_t *next;          /* for each op */
    ARRAY(struct pattern) patterns;
    uint32_t group_count;
    enum variation variation;
};

index_array *worker_steps_new(const struct trace *trace)
{
    index_array *steps = zeroed_new(trace->threads.count, sizeof *steps);

    for (uint32_t i = 0; i < trace->steps.count; i++)
        array_push(&steps[trace->steps.items[i].thread], i);
    return steps;
}

void worker_steps_free(index_array *steps, const struct trace *trace)
{
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&steps[i]);
    free(steps);
}

static void works_measure(struct grouping *grouping)
{
    const struct trace *trace = grouping->trace;

    array_each (op, &trace->ops) {
        if (op->step == NONE || (op->kind != OP_KERNEL && op->kind != OP_GRAPH))
            continue;

        struct step_work *work = &grouping->works[op->step];
        const uint32_t *grid = trace->shapes.items[op->shape].grid;
        uint32_t index = array_index(&trace->ops, op);

        grouping->next[index] = work->kernels++ ? work->first : NONE;
        work->first = index;
        work->hash += hash_mix(op->name + 1);
        work->blocks += (double)grid[0] * grid[1] * grid[2];
    }
}

uint64_t name_label(const struct trace *trace, uint32_t name)
{
    uint64_t label = 0;

    for (const char *at = trace_name(trace, name); *at; at++)
        if (!isdigit((unsigned char)*at))
            label = hash_mix(label + (unsigned char)*at);
    return label;
}

static bool are_alike(const struct pattern *a, const struct pattern *b, enum variation variation)
{
    uint32_t fewer = MIN(a->work->kernels, b->work->kernels);
    uint32_t more = MAX(a->work->kernels, b->work->kernels), shared = 0;

    if (a->label != b->label)
        return false;
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        shared += MIN(a->names[i], b->names[i]);
    if (variation != VARIATION_NONE)
        return shared >= LEAST_VARIED_SIMILARITY * fewer &&
               (variation == VARIATION_COUNTS || fewer >= more / 3 * 2);
    if (a->work->blocks > SIZE_RATIO * b->work->blocks ||
        b->work->blocks > SIZE_RATIO * a->work->blocks)
        return false;
    return shared >= LEAST_SIMILARITY * more ||
           (shared == fewer && more - fewer <= MIN(fewer, EXTRA_KERNELS));
}

static uint32_t group_find(struct grouping *grouping, const struct step_work *work, uint64_t label)
{
    struct pattern pattern = {.work = work, .label = label};

    for (uint32_t op = work->kernels ? work->first : NONE; op != NONE; op = grouping->next[op])
        pattern.names[hash_mix(grouping->trace->ops.items[op].name) % NAME_BUCKETS]++;
    array_each (known, &grouping->patterns) {
        if (are_alike(known, &pattern, grouping->variation)) {
            /* Only a small change is drift; an odd member must not lead the group astray. */
            if (work->kernels <= known->work->kernels + known->work->kernels / 16 + 1 &&
                known->work->kernels <= work->kernels + work->kernels / 16 + 1 &&
                work->blocks <= 2 * known->work->blocks && known->work->blocks <= 2 * work->blocks)
                *known = pattern;
            return array_index(&grouping->patterns, known);
        }
    }
    if (grouping->patterns.count < GROUP_LIMIT)
        array_push(&grouping->patterns, pattern);
    return grouping->patterns.count - 1;
}

static void groups_assign(struct grouping *grouping)
{
    struct trace *trace = grouping->trace;
    struct map known = {0};

    for (uint32_t i = 0; i < trace->steps.count; i++) {
        const struct step_work *work = &grouping->works[i];
        struct step *step = &trace->steps.items[i];
        uint64_t label = name_label(trace, step->name);
        uint64_t size = (uint64_t)(4 * log2(work->blocks + 1));

        step->group = map_get(&known, work->hash, label + size);
        if (step->group == NONE) {
            step->group = group_find(grouping, work, label);
            map_put(&known, work->hash, label + size, step->group);
        }
    }
    grouping->group_count = grouping->patterns.count;
    map_free(&known);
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
 * initialise things. Of just two STEADY steps, neither shows how many kernels are usual. */
static void edges_set_apart(struct grouping *grouping, const index_array *steady, uint32_t count)
{
    const struct step *steps = grouping->trace->steps.items;
    uint32_t first = steady->items[0], last = steady->items[steady->count - 1];
    uint32_t first_kernels = grouping->works[first].kernels;
    uint32_t last_kernels = grouping->works[last].kernels, fewest = NONE, most = last_kernels;

    if (steady->count <= 2 || first_kernels == last_kernels)
        return;
    for (uint32_t i = 1; i < steady->count - 1; i++) {
        fewest = MIN(fewest, grouping->works[steady->items[i]].kernels);
        most = MAX(most, grouping->works[steady->items[i]].kernels);
    }
    if (steps[first].number == 0 &&
        (first_kernels < fewest || first_kernels > most + (uint64_t)EXTRA_KERNELS))
        step_set_apart(grouping, first);
    if (steps[last].number == count - 1 && last_kernels < fewest)
        step_set_apart(grouping, last);
}

/* A step's time on the host, with the pause before it unless that is idle time or a capture's. */
static int64_t host_time_ns(const struct trace *trace, const index_array *all, uint32_t index)
{
    const struct step *step = &trace->steps.items[index];

    if (step->flags & STEP_CAPTURED)
        return 0;
    return step->end_ns - step->idle_ns -
           (step->number ? trace->steps.items[all->items[step->number - 1]].end_ns
                         : step->start_ns);
}

/* How many of the first steps, up to half, are each far slower than most of the later half, as in a
 * first request for whose every token something is compiled. SCRATCH has room for that half. */
static uint32_t slow_start_count(const struct trace *trace, const index_array *steady,
                                 const index_array *all, int64_t *scratch)
{
    uint32_t half = steady->count / 2, count = 0;

    for (uint32_t i = 0; i < half; i++)
        scratch[i] = host_time_ns(trace, all, steady->items[steady->count - 1 - i]);
    times_sort(scratch, half);

    int64_t usual_ns = times_percentile(scratch, half, 0.75);

    while (half >= WARM_UP_STEPS && count < half &&
           (trace->steps.items[steady->items[count]].flags & STEP_CAPTURED ||
            host_time_ns(trace, all, steady->items[count]) >
                MAX(2 * usual_ns, usual_ns + LEAST_WARM_UP_NS)))
        count++;
    return count;
}

/* Sets apart the first steps up to the last that is far slower than the later ones, and one step
 * anywhere that dwarfs all others, as for a compilation. What is slow again and again is steady. */
static void slow_steps_set_apart(struct grouping *grouping, const index_array *steady,
                                 const index_array *all)
{
    struct trace *trace = grouping->trace;
    uint32_t early = CLAMP(steady->count / 3, 1, WARM_UP_STEPS), later = steady->count - early;
    int64_t *times_ns = zeroed_new(later, sizeof *times_ns);
    uint32_t warm_up = slow_start_count(trace, steady, all, times_ns);

    for (uint32_t i = 0; i < later; i++)
        times_ns[i] = host_time_ns(trace, all, steady->items[early + i]);
    times_sort(times_ns, later);

    int64_t usual_ns = times_percentile(times_ns, later, 0.95), longest_ns = times_ns[later - 1];
    int64_t second_ns = later > WARM_UP_STEPS ? times_ns[later - 2] : longest_ns;
    bool compiles =
        longest_ns > MAX(COMPILATION_RATIO * second_ns, second_ns + LEAST_COMPILATION_NS);

    free(times_ns);
    /* Beyond the first step, being slower than the slowest rules out a regular pause. */
    for (uint32_t i = 0; usual_ns && i < early; i++) {
        int64_t bar_ns = !trace->steps.items[steady->items[i]].number ? usual_ns
                         : compiles                                   ? second_ns
                                                                      : longest_ns;

        if (host_time_ns(trace, all, steady->items[i]) >
            MAX(WARM_UP_RATIO * bar_ns, bar_ns + LEAST_WARM_UP_NS))
            warm_up = MAX(warm_up, i + 1);
    }

    uint32_t group = NONE;

    for (uint32_t i = 0; i < steady->count; i++) {
        uint32_t index = steady->items[i];

        if (step_is_typical(&trace->steps.items[index]) &&
            (i < warm_up || (compiles && host_time_ns(trace, all, index) == longest_ns))) {
            group = group == NONE ? grouping->group_count++ : group;
            trace->steps.items[index].flags &= ~STEP_STEADY;
            trace->steps.items[index].group = group;
        }
    }
}

static void steady_flag(struct grouping *grouping, const index_array *all)
{
    index_array steady = {0};

    array_append(&steady, all);
    main_group_keep(grouping->trace, &steady);
    if (steady.count > 1) {
        edges_set_apart(grouping, &steady, all->count);
        slow_steps_set_apart(grouping, &steady, all);
    }
    array_free(&steady);
}

void steps_group(struct trace *trace, enum variation variation)
{
    struct grouping grouping = {
        .trace = trace,
        .variation = variation,
        .works = zeroed_new(trace->steps.count, sizeof *grouping.works),
        .next = indexes_new(trace->ops.count),
    };
    index_array *steps = worker_steps_new(trace);

    works_measure(&grouping);
    groups_assign(&grouping);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        if (steps[i].count)
            steady_flag(&grouping, &steps[i]);
    worker_steps_free(steps, trace);
    free(grouping.works);
    free(grouping.next);
    array_free(&grouping.patterns);
}
