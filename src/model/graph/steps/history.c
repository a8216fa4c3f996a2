#include "model/graph/steps/history.h"

#include <string.h>

#include "base/number.h"

/* Parts of names that mangling leaves as they are, in lower case. */
static const struct {
    const char *text;
    uint8_t hint;
} name_hints[] = {
    {"multi_tensor_apply", HINT_OPTIMISER},
    {"adam", HINT_OPTIMISER},
    {"sgd", HINT_OPTIMISER},
    {"optimizer", HINT_OPTIMISER},
    {"amp_update_scale", HINT_OPTIMISER},
    {"argmax", HINT_SAMPLING},
    {"multinomial", HINT_SAMPLING},
    {"sampling", HINT_SAMPLING},
    {"topk", HINT_ROUTING},
    {"nonzero", HINT_ROUTING},
    {"deviceselect", HINT_ROUTING},
    {"moe", HINT_ROUTING},
    {"expert", HINT_ROUTING},
    {"router", HINT_ROUTING},
    {"redzone", HINT_AUTOTUNING},
    {"xla_fp_comparison", HINT_AUTOTUNING},
    {"attention", HINT_ATTENTION},
    {"attn", HINT_ATTENTION},
    {"flash", HINT_ATTENTION},
    {"fmha", HINT_ATTENTION},
    {"sdpa", HINT_ATTENTION},
    {"softmax", HINT_ATTENTION},
    {"elementwise", HINT_ELEMENTWISE},
};

static uint8_t symbol_hints(const char *symbol)
{
    uint8_t hints = 0;

    for (size_t i = 0; symbol && i < LENGTH(name_hints); i++)
        if (strcasestr(symbol, name_hints[i].text))
            hints |= name_hints[i].hint;
    return hints;
}

/* Links the latest entry to the marker with KEY, which is added if it is new. */
static int marker_link(struct launch_history *history, enum marker_kind kind, uint64_t key)
{
    uint32_t position = history->entries.count - 1;
    uint32_t index = map_get(&history->marker_index, key, kind);
    struct history_entry *entry = &history->entries.items[position];

    if (index == NONE) {
        struct marker marker = {.key = key, .first = position, .latest = NONE, .kind = kind};

        index = history->markers.count;
        if (kind != MARKER_NAME && index >= MARKER_LIMIT)
            return 0;
        if (array_try_push(&history->markers, marker) ||
            map_try_put(&history->marker_index, key, kind, index))
            return -1;
    }

    struct marker *marker = &history->markers.items[index];

    entry->markers[kind] = index;
    /* Several uploads or waits in a row are one occurrence. */
    if (!entry_computes(entry) && marker->count &&
        history->entries.items[marker->latest].kernels_before == entry->kernels_before)
        return 0;
    entry->previous[kind] = marker->latest;
    marker->latest = position;
    marker->count++;
    return 0;
}

/* HINTS are those of the name if the caller knows them, else NONE. */
static int entry_add(struct launch_history *history, const struct launch *launch, uint64_t key,
                     uint32_t hints)
{
    struct history_entry entry = {
        .time_ns = launch->time_ns,
        .blocks = launch->blocks,
        .kernels_before = history->kernels,
        .kinds_before = history->kinds,
        .markers = {NONE, NONE, NONE},
        .previous = {NONE, NONE, NONE},
        .kind = launch->kind,
        .after_backward = launch->after_backward,
    };

    if (array_try_push(&history->entries, entry) || marker_link(history, MARKER_NAME, key))
        return -1;
    if (!entry_computes(&entry))
        return 0;

    struct marker *name = history_name(history, history->entries.count - 1);

    if (name->count == 1)
        name->hints = hints == NONE ? symbol_hints(launch->symbol) : hints;
    if (name->hints & HINT_OPTIMISER)
        history->optimised = history->entries.count;
    history->kernels++;
    history->kinds += name->count == 1;
    /* Each shift pushes a part of the older names out, and the last of them after RUN_LENGTH. */
    history->run = (history->run << 64 / RUN_LENGTH) + key;
    if (marker_link(history, MARKER_RUN, history->run))
        return -1;
    return marker_link(history, MARKER_SIZE, key + launch->blocks);
}

int history_add(struct launch_history *history, const struct launch *launch)
{
    bool is_named = launch->kind == LAUNCH_KERNEL || launch->kind == LAUNCH_GRAPH;

    return entry_add(history, launch, is_named ? hash_mix(~launch->name) : launch->kind, NONE);
}

int history_shorten(struct launch_history *history)
{
    struct launch_history old = *history;
    int rc = 0;

    *history = (struct launch_history){.work = old.work};
    for (uint32_t i = old.entries.count / 4 * 3; !rc && i < old.entries.count; i++) {
        const struct history_entry *entry = &old.entries.items[i];
        const struct marker *name = history_name(&old, i);
        struct launch launch = {.time_ns = entry->time_ns,
                                .blocks = entry->blocks,
                                .kind = entry->kind,
                                .after_backward = entry->after_backward};

        rc = entry_add(history, &launch, name->key, name->hints);
    }
    history_free(&old);
    return rc;
}

void history_free(struct launch_history *history)
{
    array_free(&history->entries);
    array_free(&history->markers);
    map_free(&history->marker_index);
}

static uint32_t kernels_before(const struct launch_history *history, uint32_t entry)
{
    return entry < history->entries.count ? history->entries.items[entry].kernels_before
                                          : history->kernels;
}

uint32_t segment_kernels(const struct launch_history *history, struct segment segment)
{
    return kernels_before(history, segment.end) - kernels_before(history, segment.first);
}

uint64_t segment_blocks(const struct launch_history *history, struct segment segment)
{
    uint64_t blocks = 0;

    for (uint32_t i = segment.first; i < segment.end; i++)
        blocks += history->entries.items[i].blocks;
    return blocks;
}

struct kernel_overlap segments_compare(struct launch_history *history, struct segment a,
                                       struct segment b)
{
    const struct segment segments[] = {a, b};
    struct kernel_overlap overlap = {0};

    for (int side = 0; side < 2; side++) {
        for (uint32_t i = segments[side].first; i < segments[side].end; i++)
            if (entry_computes(&history->entries.items[i]))
                overlap.kinds[side] += !history_name(history, i)->tallies[side]++;
        history->work += segments[side].end - segments[side].first;
    }
    for (int side = 0; side < 2; side++) {
        for (uint32_t i = segments[side].first; i < segments[side].end; i++) {
            uint32_t *tallies = history_name(history, i)->tallies;

            overlap.shared += MIN(tallies[0], tallies[1]);
            overlap.shared_kinds += tallies[0] && tallies[1];
            overlap.single_kinds += tallies[0] == 1 && tallies[1] == 1;
            tallies[0] = tallies[1] = 0;
        }
    }
    return overlap;
}
