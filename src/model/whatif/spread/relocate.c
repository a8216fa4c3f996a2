#include "model/whatif/spread/relocate.h"

#include "base/number.h"

enum {
    /* An address keeps its remainder, and so any alignment that kernels need. */
    SLOT_ALIGNMENT = 1024
};

struct memory_slot {
    int64_t offset, size_bytes;
    uint32_t occupant; /* the latest temporary */
};

struct relocator {
    const struct trace *trace;
    const struct temporaries *temporaries;
    const struct pointer_span *spans;
    const struct happens_before *before, *after;
    bool *moves; /* for each temporary */
    ARRAY(struct memory_slot) slots;
    int64_t size_bytes;
};

static int place_compare(const void *left, const void *right, void *spans)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct pointer_span *all = spans;

    return all[a].address != all[b].address ? COMPARE(all[a].address, all[b].address)
                                            : COMPARE(a, b);
}

/* For two spans that overlap. The earlier one gives way, if it can. */
static void overlap_resolve(struct relocator *relocator, uint32_t earlier, uint32_t later)
{
    const struct pointer_span *a = &relocator->spans[earlier], *b = &relocator->spans[later];
    uint32_t first = relocator->temporaries->of_spans[earlier];
    uint32_t second = relocator->temporaries->of_spans[later];

    if (first == second || !(a->writes || b->writes) ||
        (first != NONE && relocator->moves[first]) || (second != NONE && relocator->moves[second]))
        return;
    if (happens_before(relocator->before, a->captured_op, b->captured_op) &&
        !happens_before(relocator->after, a->captured_op, b->captured_op))
        relocator->moves[first != NONE ? first : second] = true;
}

/* For each captured op, one beyond which no op has lost its order with it or an earlier op. */
static uint32_t *horizons_find(const struct relocator *relocator)
{
    uint32_t count = relocator->trace->capture->captured_ops.count;
    uint32_t *horizons = happens_before_horizons(relocator->before, relocator->after, count);

    for (uint32_t i = 1; i < count; i++)
        horizons[i] = MAX(horizons[i], horizons[i - 1]);
    return horizons;
}

/* Pairs the span INDEX with those of the COUNT spans in GROUP, which have one address, that may be
 * concurrent with it. A buffer has spans in every captured step, so to try all would be quadratic.
 */
static void group_resolve(struct relocator *relocator, const uint32_t *horizons, uint32_t index,
                          const uint32_t *group, uint32_t count)
{
    const struct pointer_span *spans = relocator->spans;
    uint32_t own = spans[index].captured_op;

    for (uint32_t i = LEADING(count, horizons[spans[group[at]].captured_op] < own);
         i < count && spans[group[i]].captured_op <= horizons[own]; i++)
        overlap_resolve(relocator, MIN(index, group[i]), MAX(index, group[i]));
}

static void overlaps_resolve(struct relocator *relocator)
{
    const struct pointer_span *spans = relocator->spans;
    uint32_t count = relocator->temporaries->spans.all.count, *sorted = indexes_new(count);
    uint32_t *horizons = horizons_find(relocator);

    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, place_compare, (void *)spans);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = i + 1; j < count && spans[sorted[j]].address < spans[sorted[i]].end;) {
            uint32_t alike =
                LEADING(count - j, spans[sorted[j + at]].address == spans[sorted[j]].address);

            group_resolve(relocator, horizons, sorted[i], sorted + j, alike);
            j += alike;
        }
    }
    free(sorted);
    free(horizons);
}

static const struct op *first_op(const struct relocator *relocator, uint32_t temporary)
{
    uint32_t captured_op =
        relocator->spans[relocator->temporaries->all.items[temporary].first_span].captured_op;

    return &relocator->trace->ops
                .items[relocator->trace->capture->captured_ops.items[captured_op].op];
}

/* An order between two recorded streams may be the captured steps' alone, so it does not count. */
static bool succeeds(const struct relocator *relocator, uint32_t later, uint32_t earlier)
{
    const struct temporary *all = relocator->temporaries->all.items;
    const uint32_t *next = relocator->temporaries->next_spans;

    if (first_op(relocator, earlier)->stream != first_op(relocator, later)->stream)
        return false;
    for (uint32_t a = all[earlier].first_span; a != NONE; a = next[a])
        for (uint32_t b = all[later].first_span; b != NONE; b = next[b])
            if (!happens_before(relocator->after, relocator->spans[a].captured_op,
                                relocator->spans[b].captured_op))
                return false;
    return true;
}

/* The offset of the smallest free slot that fits, or of a new one. */
static int64_t slot_take(struct relocator *relocator, uint32_t occupant, int64_t size_bytes)
{
    struct memory_slot *best = NULL, added = {relocator->size_bytes, size_bytes, occupant};

    array_each (slot, &relocator->slots)
        if (slot->size_bytes >= size_bytes && (!best || slot->size_bytes < best->size_bytes) &&
            succeeds(relocator, occupant, slot->occupant))
            best = slot;
    if (best) {
        best->occupant = occupant;
        return best->offset;
    }
    relocator->size_bytes += size_bytes;
    array_push(&relocator->slots, added);
    return added.offset;
}

static void temporary_move(struct relocator *relocator, uint32_t index, struct graph *graph)
{
    const struct temporary *temporary = &relocator->temporaries->all.items[index];
    uint64_t base = temporary->address - temporary->address % SLOT_ALIGNMENT;
    int64_t offset = slot_take(relocator, index,
                               DIVIDE_UP(temporary->end - base, SLOT_ALIGNMENT) * SLOT_ALIGNMENT);

    for (uint32_t i = temporary->first_span; i != NONE; i = relocator->temporaries->next_spans[i]) {
        const struct pointer_span *span = &relocator->spans[i];
        struct relocation relocation = {
            .address = span->address,
            .size_bytes = span->end - span->address + span->end_pointer,
            .offset = offset + (span->address - base),
            .captured_op = span->captured_op,
        };

        array_push(&graph->relocations, relocation);
    }
}

static int relocation_compare(const void *left, const void *right)
{
    const struct relocation *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->address, b->address);
}

void temporaries_relocate(struct graph *graph, struct stream_layout *layout,
                          const struct temporaries *temporaries,
                          const struct happens_before *before, const struct happens_before *after)
{
    struct relocator relocator = {
        .trace = graph->trace,
        .temporaries = temporaries,
        .spans = temporaries->spans.all.items,
        .before = before,
        .after = after,
        .moves = zeroed_new(temporaries->all.count, sizeof *relocator.moves),
    };

    overlaps_resolve(&relocator);
    for (uint32_t i = 0; i < temporaries->all.count; i++) {
        const struct temporary *temporary = &temporaries->all.items[i];
        struct relocated_value value = {temporary->kind, temporary->end - temporary->address,
                                        array_index(&graph->trace->ops, first_op(&relocator, i))};

        if (!relocator.moves[i])
            continue;
        temporary_move(&relocator, i, graph);
        if (layout)
            array_push(&layout->relocated, value);
    }
    array_sort(&graph->relocations, relocation_compare);
    graph->relocated_bytes = relocator.size_bytes;
    free(relocator.moves);
    array_free(&relocator.slots);
}
