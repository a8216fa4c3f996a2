/* A marker shows a loop if the launches between its occurrences are alike. Loops nest (expert,
 * layer, token, request; layer, microbatch, optimiser step, logging interval) and follow each other
 * (initialisation, autotuning, training, evaluation), so each is described by what its iterations
 * hold, and the choice is made from those descriptions. Kernel names only add hints to them. */
#include "model/graph/steps/loops.h"

#include "base/number.h"
#include "base/time.h"

enum {
    MOST_MEASURED = 512, /* markers, in one search */
    TRIES = 3,           /* markers measured among those that seem to show the same loop */
    SIZE_RATIO = 4,      /* in blocks, beyond which two iterations are of different sizes */
    OWN_KINDS = 3,       /* of kernels, that make an outer loop more than an occasional extra */
    EXPERT_KINDS = 7,    /* of kernels in an expert, at most */
    ROUTED_EXPERT_KINDS = 15, /* the same with those that gather and scatter its tokens */
    GRAPH_KERNELS = 32,       /* that a graph launch is taken to stand for */
    GRAPH_WARM_UP = 12,       /* passes before a capture, at most: DDP needs eleven */
    FEW_ITERATIONS = 4,
    USUAL_MICROBATCHES = 8,
    MOST_MICROBATCHES = 32,
    TUNING_REPEATS = 100,   /* launches for one candidate, at least */
    TUNING_CANDIDATES = 16, /* in a row with no new kernel, at most */
    SCALAR_BLOCKS = 4,      /* of a kernel that only keeps the books, at most */
    TIMED_KERNELS = 3,      /* in one candidate of a library, at most */
    TUNING_KINDS = 8,       /* of kernels with which an autotuner tries one candidate, at most */
};

#define LEAST_SIMILARITY 0.8
#define LEAST_SHAPED_SIMILARITY 0.35
#define LAYERS_SHARE 0.4
/* Autotuners time one candidate for less than this. */
#define LONGEST_TUNING_NS (250 * NS_PER_MS)
/* A runtime launches the graphs of a model's layers faster than this. */
#define SHORTEST_GRAPH_STEP_NS (100 * NS_PER_US)

bool counts_are_near(uint32_t a, uint32_t b)
{
    return MAX(a, b) - MIN(a, b) <= MAX(a, b) / 4;
}

/* Describing one iteration */

/* Whether the launches from ENTRY, which follows a backward pass, seem to update the parameters:
 * the same elementwise kernels for each, or real work before the next input or result. */
static bool update_begins(const struct launch_history *history, uint32_t entry, uint32_t limit)
{
    const struct history_entry *entries = history->entries.items;
    uint32_t end = MIN(entry + limit, history->entries.count), repeats = 0;
    bool works = false;

    for (uint32_t i = entry; i < entry + 2 && i + 2 < end; i++)
        repeats += history_name(history, i)->hints & HINT_ELEMENTWISE &&
                   entries[i].blocks > SCALAR_BLOCKS &&
                   history_name(history, i) == history_name(history, i + 2);
    for (uint32_t i = entry; repeats < 2 && i < end && (i == entry || !entries[i].after_backward);
         i++) {
        if (!entry_computes(&entries[i]) && entries[i].kind != LAUNCH_COPY)
            return works;
        works |= entries[i].blocks > SCALAR_BLOCKS;
    }
    return repeats == 2;
}

static uint32_t waits_describe(const struct launch_history *history, struct segment segment)
{
    const struct history_entry *entries = history->entries.items;
    uint32_t features = 0, read_backs = 0;
    bool input_follows = false;

    for (uint32_t i = MAX(segment.first, 1); i < segment.end; i++) {
        if (entries[i].kind == LAUNCH_HOST_WAIT && entry_computes(&entries[i - 1]))
            features |= HAS_SYNC;
        if (entries[i].kind == LAUNCH_HOST_WAIT && entries[i - 1].kind == LAUNCH_COPY)
            features |= HAS_READ_BACK;
        if (entries[i].kind != LAUNCH_DOWNLOAD || entries[i].previous[MARKER_NAME] == NONE)
            continue;

        uint32_t next = i;

        while (next + 1 < history->entries.count &&
               (entries[next].kind == LAUNCH_DOWNLOAD || entries[next].kind == LAUNCH_HOST_WAIT))
            next++;
        features |= HAS_READ_BACK;
        read_backs++;
        input_follows = entries[next].kind == LAUNCH_UPLOAD;
    }
    return features | (read_backs == 1 && input_follows ? HAS_REQUEST : 0);
}

/* Whether much of SEGMENT, which has FEATURES, repeats what came earlier in it. Where it waits, the
 * inner loop may be that of a layer's experts, which have fewer kinds of kernels than a layer. */
static bool has_layers(const struct launch_history *history, struct segment segment,
                       uint32_t features)
{
    uint32_t repeated = 0, kinds = 0;
    bool routes = features & HINT_ROUTING;

    for (uint32_t i = segment.first; i < segment.end; i++) {
        const struct history_entry *entry = &history->entries.items[i];

        if (entry->previous[MARKER_RUN] != NONE && entry->previous[MARKER_RUN] >= segment.first) {
            repeated++;
            kinds += !history_name(history, i)->tallies[0]++;
            routes |= entry[-1].kind == LAUNCH_HOST_WAIT || entry[-1].kind == LAUNCH_DOWNLOAD;
        }
    }
    for (uint32_t i = segment.first; i < segment.end; i++)
        history_name(history, i)->tallies[0] = 0;
    if (kinds <= (routes ? ROUTED_EXPERT_KINDS : features & HAS_READ_BACK ? EXPERT_KINDS : 2))
        return false;
    return repeated >= RUN_LENGTH && repeated >= LAYERS_SHARE * segment_kernels(history, segment);
}

static uint32_t iteration_describe(struct launch_history *history, struct segment segment)
{
    uint32_t features = waits_describe(history, segment);

    for (uint32_t i = segment.first; i < segment.end; i++) {
        const struct history_entry *entry = &history->entries.items[i];

        features |= history_name(history, i)->hints | (entry->kind == LAUNCH_GRAPH ? HAS_GRAPH : 0);

        if (entry->after_backward)
            features |=
                (features & HAS_BACKWARD ? HAS_MICROBATCHES : HAS_BACKWARD) |
                (update_begins(history, i, (segment.end - segment.first) * 2 / 3) ? HAS_UPDATE : 0);
    }
    history->work += 2 * (uint64_t)(segment.end - segment.first);
    return features | (has_layers(history, segment, features) ? HAS_LAYERS : 0);
}

/* Measuring one loop */

enum similarity {
    UNLIKE,
    RELATED, /* as the requests of a server are */
    ALIKE,   /* they launch nearly the same kernels */
};

/* Related iterations have kernels that come once in both. The rest differs as it does for inputs of
 * another size: an inner loop has another length, or libraries choose other kernels. */
static enum similarity similarity_of(struct launch_history *history, struct segment a,
                                     struct segment b)
{
    struct kernel_overlap overlap = segments_compare(history, a, b);
    uint32_t kernels_a = segment_kernels(history, a), kernels_b = segment_kernels(history, b);

    if (overlap.shared >= LEAST_SIMILARITY * MAX(kernels_a, kernels_b))
        return ALIKE;
    if (overlap.single_kinds < 2)
        return UNLIKE;
    return overlap.shared_kinds >= LEAST_SIMILARITY * MAX(overlap.kinds[0], overlap.kinds[1]) ||
                   (counts_are_near(kernels_a, kernels_b) &&
                    overlap.shared >= LEAST_SHAPED_SIMILARITY * MAX(kernels_a, kernels_b))
               ? RELATED
               : UNLIKE;
}

/* Whether the launches around the only whole iteration, SEGMENT, make up a second one. */
static bool repeats_around(struct launch_history *history, struct segment segment)
{
    uint32_t length = segment.end - segment.first, before = 0, after = 0;

    while (before < MIN(segment.first, length) &&
           history_name(history, segment.first - before - 1) ==
               history_name(history, segment.end - before - 1))
        before++;
    while (after < MIN(history->entries.count - segment.end, length) &&
           history_name(history, segment.first + after) ==
               history_name(history, segment.end + after))
        after++;
    history->work += before + after;
    return before + after >= LEAST_SIMILARITY * length;
}

static struct segment iteration_at(const index_array *starts, uint32_t index)
{
    return (struct segment){starts->items[index], starts->items[index + 1]};
}

/* How pairs of successive iterations differ. A size is blocks and kernels together. */
struct changes {
    uint32_t grown, shrunk;      /* pairs, by their size */
    uint32_t resized, recounted; /* pairs that differ by much, in blocks or in kernels */
    uint64_t latest_size;
    bool rises, falls; /* the size does, within a pair or between two */
};

static void changes_add(struct changes *changes, const struct launch_history *history,
                        struct segment a, struct segment b)
{
    uint32_t kernels_a = segment_kernels(history, a), kernels_b = segment_kernels(history, b);
    uint64_t blocks_a = segment_blocks(history, a), blocks_b = segment_blocks(history, b);
    uint64_t size_a = blocks_a + kernels_a, size_b = blocks_b + kernels_b;

    changes->grown += size_b > size_a;
    changes->shrunk += size_b < size_a;
    changes->resized += MAX(blocks_a, blocks_b) > SIZE_RATIO * MIN(blocks_a, blocks_b);
    changes->recounted += !counts_are_near(kernels_a, kernels_b);
    changes->rises |= size_b > size_a || (changes->latest_size && size_a > changes->latest_size);
    changes->falls |= size_b < size_a || size_a < changes->latest_size;
    changes->latest_size = size_b;
}

/* Compares pairs of successive iterations, and keeps the later of each alike pair as a sample.
 * Returns whether those are most, or nearly all are related. The pairs are unevenly spaced, so that
 * they do not all fall on the same place of an outer loop. */
static bool samples_take(struct loop *loop, struct launch_history *history,
                         const index_array *starts)
{
    uint32_t pairs = starts->count - 2, taken = MIN(pairs, LOOP_SAMPLES), alike = 0;
    bool by_name = history->markers.items[loop->marker].kind == MARKER_NAME;
    struct changes changes = {0};

    if (!pairs) {
        loop->samples[loop->sample_count++] = iteration_at(starts, 0);
        return repeats_around(history, loop->samples[0]);
    }
    for (uint32_t i = 0; i < taken; i++) {
        uint32_t pair = (uint64_t)i * pairs / taken + hash_mix(i) % (pairs / taken);
        struct segment a = iteration_at(starts, pair), b = iteration_at(starts, pair + 1);
        enum similarity similarity = similarity_of(history, a, b);

        alike += similarity == ALIKE;
        /* There are so many runs and sizes that some come at such places by chance. */
        if (similarity >= (by_name ? RELATED : ALIKE)) {
            loop->samples[loop->sample_count++] = b;
            changes_add(&changes, history, a, b);
        } else if (2 * (i + 1 - loop->sample_count) > taken) {
            return false;
        }
    }

    uint32_t count = loop->sample_count;
    bool changes_often = 2 * (changes.grown + changes.shrunk) > count;

    loop->fluctuates = changes_often && changes.rises && changes.falls;
    loop->drifts = changes_often && !loop->fluctuates;
    loop->varies =
        (changes_often && 4 * MIN(changes.grown, changes.shrunk) >= count) || 2 * alike < count;
    loop->is_uneven = 3 * changes.recounted > count;
    loop->alternates = 4 * changes.resized > 3 * count;
    return 2 * alike >= taken || 6 * count >= 5 * taken;
}

/* The index of a median of COUNT values, which are few. */
static uint32_t median_index(const int64_t *values, uint32_t count)
{
    for (uint32_t i = count; i--;) {
        uint32_t below = 0, above = 0;

        for (uint32_t j = 0; j < count; j++) {
            below += values[j] < values[i];
            above += values[j] > values[i];
        }
        if (2 * below < count && 2 * above <= count)
            return i;
    }
    return 0;
}

/* Chooses the usual iteration, and drops the samples in which the marker serves another loop. */
static void usual_choose(struct loop *loop, struct launch_history *history)
{
    int64_t lengths[LOOP_SAMPLES];
    uint32_t kept = 0;

    for (uint32_t i = 0; i < loop->sample_count; i++)
        lengths[i] = loop->samples[i].end - loop->samples[i].first;
    loop->usual = loop->samples[median_index(lengths, loop->sample_count)];
    loop->kernels = segment_kernels(history, loop->usual);
    loop->kinds = segments_compare(history, loop->usual, (struct segment){0}).kinds[0];
    for (uint32_t i = loop->usual.first; i < loop->usual.end; i++)
        loop->graphs += history->entries.items[i].kind == LAUNCH_GRAPH;
    loop->fewest_kernels = loop->kernels;
    for (uint32_t i = 0; i < loop->sample_count; i++) {
        uint32_t kernels = segment_kernels(history, loop->samples[i]);

        loop->fewest_kernels = MIN(loop->fewest_kernels, kernels);
        if (loop->is_uneven || counts_are_near(kernels, loop->kernels))
            loop->samples[kept++] = loop->samples[i];
    }
    loop->sample_count = kept;
}

static void samples_describe(struct loop *loop, struct launch_history *history)
{
    const struct history_entry *entries = history->entries.items;
    int64_t times_ns[LOOP_SAMPLES];
    uint32_t votes[FEATURE_BITS] = {0};

    for (uint32_t i = 0; i < loop->sample_count; i++) {
        struct segment sample = loop->samples[i];
        uint32_t features = iteration_describe(history, sample);

        times_ns[i] = entries[sample.end].time_ns - entries[sample.first].time_ns;
        for (int bit = 0; bit < FEATURE_BITS; bit++)
            votes[bit] += features >> bit & 1;
    }
    /* Over two thirds, as what comes in every second iteration belongs to an outer loop. */
    for (int bit = 0; bit < FEATURE_BITS; bit++)
        if (3 * votes[bit] > 2 * loop->sample_count)
            loop->features |= 1U << bit;
    loop->iteration_ns = times_ns[median_index(times_ns, loop->sample_count)];
}

/* Whether ITERATION launches a kernel for the first time; or, in a loop that only times a few
 * kernels, at other sizes than the PREVIOUS one did. */
static bool tries_something(const struct loop *loop, struct launch_history *history,
                            struct segment iteration, struct segment previous)
{
    const struct history_entry *entries = history->entries.items;

    if (entries[iteration.end].kinds_before > entries[iteration.first].kinds_before)
        return true;
    if (loop->kernels > TIMED_KERNELS || loop->drifts ||
        (loop->features & (HAS_SYNC | HAS_READ_BACK)) != HAS_SYNC)
        return false;
    history->work += 2 * (uint64_t)(iteration.end - iteration.first);
    return segment_blocks(history, iteration) != segment_blocks(history, previous);
}

/* Counts the iterations that are about as long as the usual one, or as the one before. */
static void iterations_count(struct loop *loop, struct launch_history *history,
                             const index_array *starts)
{
    uint32_t unbroken = 0, settled = 0, longer = 0;

    for (uint32_t i = 0; i + 1 < starts->count; i++) {
        struct segment iteration = iteration_at(starts, i),
                       previous = iteration_at(starts, i - !!i);
        uint32_t kernels = segment_kernels(history, iteration);

        if (!loop->is_uneven && !counts_are_near(kernels, loop->kernels) &&
            !(unbroken && counts_are_near(kernels, segment_kernels(history, previous)))) {
            unbroken = settled = 0;
            continue;
        }
        if (!loop->iterations++)
            loop->extent.first = iteration.first;
        loop->extent.end = iteration.end;
        longer += kernels > loop->kernels;
        unbroken++;
        settled = tries_something(loop, history, iteration, previous) ? 0 : settled + 1;
        loop->unbroken = MAX(loop->unbroken, unbroken);
        loop->settled = MAX(loop->settled, settled);
    }
    loop->accumulates = loop->features & HAS_BACKWARD &&
                        (history->optimised > loop->extent.first ||
                         (longer && !loop->varies && !(loop->features & HAS_UPDATE)));
}

int loop_measure(struct loop *loop, struct launch_history *history, uint32_t marker, uint32_t limit)
{
    const struct marker *chosen = &history->markers.items[marker];
    uint32_t count = MIN(chosen->count - 1, limit) + 1;
    index_array starts = {0};

    *loop = (struct loop){.marker = marker};
    if (count < 2)
        return 0;
    if (array_try_reserve(&starts, count))
        return -1;
    starts.count = count;
    for (uint32_t entry = chosen->latest; count--;) {
        starts.items[count] = entry;
        entry = history->entries.items[entry].previous[chosen->kind];
    }
    history->work += starts.count;

    bool repeats = samples_take(loop, history, &starts);

    if (repeats) {
        usual_choose(loop, history);
        samples_describe(loop, history);
        iterations_count(loop, history, &starts);
    }
    array_free(&starts);
    /* One kernel again and again is no loop worth the name. */
    return repeats && !(loop->features & HINT_AUTOTUNING) &&
           (loop->kinds > 1 ||
            loop->features & (HAS_GRAPH | HAS_SYNC | HAS_READ_BACK | HAS_BACKWARD));
}

/* Judging loops */

static bool has(const struct loop *loop, uint32_t features)
{
    return loop->features & features;
}

static bool waits(const struct loop *loop)
{
    return has(loop, HAS_SYNC | HAS_READ_BACK);
}

/* A layer waits for the GPU only to learn where its tokens go, so it either runs a router or
 * launches something different each time. */
static bool may_be_routing_layer(const struct loop *loop)
{
    /* A few random sizes may well be in order. */
    bool differs =
        loop->varies || loop->fluctuates || (loop->drifts && loop->iterations < 2 * FEW_ITERATIONS);

    return waits(loop) && !has(loop, HAS_LAYERS | HINT_SAMPLING | HAS_REQUEST) &&
           (has(loop, HINT_ROUTING) || (differs && !has(loop, HAS_SYNC)));
}

/* Whether an iteration shows by itself that it is more than a layer. */
static bool is_whole_pass(const struct loop *loop)
{
    if (waits(loop))
        return !may_be_routing_layer(loop);
    return has(loop, HAS_LAYERS | HINT_SAMPLING) ||
           (3 * loop->graphs >= loop->kernels && loop->iteration_ns >= SHORTEST_GRAPH_STEP_NS);
}

static double loop_ns(const struct loop *loop)
{
    return (double)loop->iterations * (double)loop->iteration_ns;
}

static double loop_kernels(const struct loop *loop)
{
    return (loop->iterations + 1.0) * loop->kernels;
}

/* An autotuner times a candidate by repeating it, perhaps with a kernel that clears the cache, and
 * then goes on to the next. */
static bool may_be_autotuning(const struct loop *loop)
{
    if (has(loop, HAS_BACKWARD | HAS_REQUEST | HINT_SAMPLING))
        return false;
    if (loop->settled < FEW_ITERATIONS - 1 && loop->settled + 1 < loop->iterations)
        return true;
    if (has(loop, HAS_GRAPH) || loop->kinds > TUNING_KINDS)
        return false;
    if (loop->kinds <= (waits(loop) ? 1 : 2))
        return (double)loop->settled * (double)loop->iteration_ns < LONGEST_TUNING_NS;
    if (loop->kernels <= TIMED_KERNELS && has(loop, HAS_SYNC) && loop->settled < FEW_ITERATIONS)
        return true;
    return loop->kernels >= TUNING_REPEATS && loop->settled < TUNING_CANDIDATES;
}

bool loop_is_sure(const struct loop *loop)
{
    if (loop->is_uneven && loop->iterations < 2 * FEW_ITERATIONS)
        return false;
    if (has(loop, HAS_BACKWARD) && has(loop, HINT_OPTIMISER | HAS_MICROBATCHES))
        return loop->iterations >= FEW_ITERATIONS;
    if (has(loop, HAS_BACKWARD) && loop->accumulates)
        return loop->is_enclosed;
    if (has(loop, HAS_BACKWARD) && has(loop, HAS_SYNC))
        return loop->iterations >= FEW_ITERATIONS;
    if (has(loop, HAS_BACKWARD))
        return loop->unbroken > (has(loop, HAS_UPDATE) ? USUAL_MICROBATCHES : MOST_MICROBATCHES);
    if (loop->iterations < (loop->alternates ? 3 : 1) * FEW_ITERATIONS || may_be_autotuning(loop))
        return false;
    if (is_whole_pass(loop) || (loop->is_enclosed && !waits(loop)))
        return true;
    /* Initialisation loops over parameters, of which there are more than layers. */
    return loop->unbroken > MOST_LAYERS && !loop->is_uneven &&
           (has(loop, HAS_GRAPH) || loop_ns(loop) >= LONGEST_TUNING_NS);
}

bool loops_nest(const struct loop *a, const struct loop *b)
{
    return MAX(a->extent.first, b->extent.first) < MIN(a->extent.end, b->extent.end);
}

/* Whether INNER is only a part of a step, given that OUTER encloses it. */
static bool is_part(struct launch_history *history, const struct loop *inner,
                    const struct loop *outer)
{
    struct kernel_overlap overlap = segments_compare(history, inner->usual, outer->usual);
    uint32_t own_kinds = overlap.kinds[1] - overlap.shared_kinds;
    uint32_t own_features = outer->features & ~inner->features;
    double share = loop_kernels(inner) / loop_kernels(outer);

    if (has(inner, HAS_BACKWARD)) {
        if (own_features & HINT_OPTIMISER)
            return true;
        /* Logging has a few kernels of its own too, and then reads their result. */
        return !has(inner, HINT_OPTIMISER | HAS_UPDATE | HAS_MICROBATCHES) &&
               own_kinds >= (own_features & (HAS_SYNC | HAS_READ_BACK) ? OWN_KINDS : 1) &&
               outer->kernels <= (MOST_MICROBATCHES + 1.0) * inner->kernels;
    }
    if (own_features & HAS_BACKWARD || share < 0.5)
        return true;
    if (inner->alternates && !outer->varies && outer->iterations > 1)
        return true;
    if (is_whole_pass(inner))
        return own_features & HINT_SAMPLING && !has(inner, HAS_LAYERS | HAS_SYNC | HAS_REQUEST) &&
               inner->unbroken <= MOST_LAYERS;
    /* Unlike stages, a few like ones, or layers, up to the wait that ends a step. */
    if (waits(outer) && !waits(inner) &&
        (inner->is_uneven ||
         outer->kernels < (has(outer, HAS_SYNC | HAS_REQUEST) ? MOST_LAYERS : FEW_ITERATIONS) *
                              (uint64_t)inner->kernels))
        return true;
    return share < 0.9 || own_features & HINT_SAMPLING ||
           (own_kinds >= MIN(inner->kinds, OWN_KINDS) && outer->iterations > 1) ||
           (own_kinds && waits(inner));
}

/* Time spent, weighted by how much the loop looks like a program's purpose. */
static double loop_weight(const struct loop *loop)
{
    return loop_ns(loop) * (has(loop, HAS_BACKWARD) ? 16 : 1) * (loop_is_sure(loop) ? 16 : 1) *
           ((loop->kinds > 2 || has(loop, HAS_GRAPH)) && !may_be_autotuning(loop) ? 16 : 1);
}

bool loop_supersedes(const struct loop *later, const struct loop *earlier)
{
    /* The passes before a graph's capture start cold, and can outlast all of its launches. */
    if (has(later, HAS_GRAPH) && !has(earlier, HAS_GRAPH) && loop_is_sure(later) &&
        earlier->iterations <= GRAPH_WARM_UP && later->iterations > earlier->iterations)
        return true;
    /* Set-up and warm-up come first, so the later loop has the benefit of the doubt. */
    return 2 * loop_weight(later) >= loop_weight(earlier);
}

/* Whether LOOP is too small a part of the history, or the layers of its only pass. */
static bool is_incidental(const struct launch_history *history, const struct loop *loop)
{
    double own =
        loop_kernels(loop) * (has(loop, HAS_GRAPH) && loop->iterations > 1 ? GRAPH_KERNELS : 1);
    struct segment rest = {loop->extent.end, history->entries.count};

    if (has(loop, HAS_BACKWARD))
        return false;
    if (loop_is_sure(loop) && (waits(loop) || has(loop, HAS_GRAPH) || loop->unbroken > MOST_LAYERS))
        return segment_kernels(history, rest) > 2 * own;
    for (uint32_t i = rest.first; !is_whole_pass(loop) && i < rest.end; i++)
        if (history->entries.items[i].after_backward ||
            history_name(history, i)->hints & HINT_SAMPLING)
            return true;
    return 2 * own < history->kernels;
}

/* Searching */

/* Markers with the same count over about the same stretch most likely show the same loop. */
static uint64_t marker_class(const struct marker *marker)
{
    uint32_t scale = 1;

    while (scale < (marker->latest - marker->first) / 2)
        scale *= 2;
    return hash_mix(scale) + marker->first / scale;
}

struct ranked_marker {
    uint32_t marker, reach;
    uint8_t rank; /* kernels' names make the most reliable markers */
};

static int candidate_compare(const void *left, const void *right)
{
    const struct ranked_marker *a = left, *b = right;

    if (a->rank != b->rank)
        return COMPARE(a->rank, b->rank);
    return a->reach != b->reach ? COMPARE(b->reach, a->reach) : COMPARE(a->marker, b->marker);
}

/* Iterations that the marker shows, less its occurrences elsewhere. */
static int64_t loop_clarity(const struct launch_history *history, const struct loop *loop)
{
    return 4 * (int64_t)loop->iterations - history->markers.items[loop->marker].count;
}

/* Adds LOOP, unless LOOPS has it already by a marker that shows it as clearly. */
static int loop_keep(loop_array *loops, const struct launch_history *history,
                     const struct loop *loop)
{
    array_each (known, loops) {
        bool is_same = known->is_uneven || loop->is_uneven
                           ? counts_are_near(known->iterations, loop->iterations)
                           : counts_are_near(known->kernels, loop->kernels);

        if (!is_same || !loops_nest(known, loop) ||
            (known->features ^ loop->features) & (HAS_BACKWARD | HINT_SAMPLING))
            continue;
        if (known->is_uneven != loop->is_uneven
                ? known->is_uneven
                : loop_clarity(history, loop) > loop_clarity(history, known))
            *known = *loop;
        return 0;
    }
    return array_try_push(loops, *loop);
}

static int loops_measure(loop_array *loops, struct launch_history *history, uint32_t since)
{
    ARRAY(struct ranked_marker) candidates = {0};
    struct map tried = {0};
    uint32_t measured = 0;
    int rc = 0;

    array_each (marker, &history->markers) {
        if (rc || marker->count < 2 ||
            marker->latest + (uint64_t)(marker->latest - marker->first) / (marker->count - 1) <
                since)
            continue;

        bool computes = entry_computes(&history->entries.items[marker->first]);
        struct ranked_marker candidate = {array_index(&history->markers, marker),
                                          marker->latest - marker->first,
                                          computes ? marker->kind : MARKER_KINDS};

        rc = array_try_push(&candidates, candidate);
    }
    array_sort(&candidates, candidate_compare);
    history->work += 16 * (uint64_t)candidates.count + history->markers.count;
    for (uint32_t i = 0; !rc && i < candidates.count; i++) {
        const struct ranked_marker *candidate = &candidates.items[i];
        const struct marker *marker = &history->markers.items[candidate->marker];
        uint32_t tries = map_get(&tried, marker_class(marker), marker->count) + 1;
        struct loop loop;

        if (i && candidate->rank != candidate[-1].rank)
            measured = 0;
        if (tries >= TRIES || measured++ >= MOST_MEASURED)
            continue;

        int found = loop_measure(&loop, history, candidate->marker, NONE);

        if (found < 0 || (found && loop_keep(loops, history, &loop)) ||
            map_try_put(&tried, marker_class(marker), marker->count, tries + found))
            rc = -1;
    }
    array_free(&candidates);
    map_free(&tried);
    return rc;
}

static int loop_compare(const void *left, const void *right)
{
    const struct loop *a = left, *b = right;

    return a->kernels != b->kernels ? COMPARE(a->kernels, b->kernels)
                                    : COMPARE(a->marker, b->marker);
}

/* Whether OUTER has whole iterations of INNER, for most of the time in which that runs. */
static bool encloses(const struct loop *outer, const struct loop *inner)
{
    uint32_t length = outer->usual.end - outer->usual.first;
    uint32_t first =
        MAX(outer->extent.first - MIN(outer->extent.first, length), inner->extent.first);
    uint64_t end = MIN((uint64_t)outer->extent.end + length, inner->extent.end);

    return outer->kernels > inner->kernels && loops_nest(outer, inner) &&
           2 * (end - first) >= inner->extent.end - inner->extent.first;
}

int loops_find(loop_array *loops, uint32_t *step, struct launch_history *history, uint32_t since)
{
    index_array steps = {0}; /* the innermost loops that are no part of a step */
    int rc = loops_measure(loops, history, since);

    *step = NONE;
    array_sort(loops, loop_compare);
    for (uint32_t i = 0; !rc && i < loops->count; i++) {
        struct loop *loop = &loops->items[i];
        bool is_step = true;

        array_each (inner, &steps)
            is_step &= !loops_nest(&loops->items[*inner], loop) ||
                       4 * loop_kernels(&loops->items[*inner]) < loop_kernels(loop);
        for (uint32_t j = i + 1; is_step && j < loops->count; j++) {
            const struct loop *outer = &loops->items[j];

            if (encloses(outer, loop)) {
                is_step = !is_part(history, loop, outer);
                loop->is_enclosed |= is_step && waits(outer) && !waits(loop) &&
                                     outer->kinds < loop->kinds + OWN_KINDS;
            }
        }
        if (is_step && !is_incidental(history, loop))
            rc = array_try_push(&steps, i);
    }
    array_each (index, &steps) {
        const struct loop *loop = &loops->items[*index];
        const struct loop *best = *step == NONE ? NULL : &loops->items[*step];

        if (!best || (loop->extent.end > best->extent.end ? loop_supersedes(loop, best)
                                                          : !loop_supersedes(best, loop)))
            *step = *index;
    }
    array_free(&steps);
    return rc;
}
