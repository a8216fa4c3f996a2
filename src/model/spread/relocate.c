/* Moves only the temporaries that a new order puts in another value's way. Those that still follow
 * each other share a slot of the new memory, as they would under an allocator for each stream. */
#include "base/number.h"
#include "model/spread/loosen.h"

enum {
    /* An address keeps its remainder, and so any alignment that kernels need. */
    SLOT_ALIGNMENT = 1024
};

struct slot {
    int64_t offset, size_bytes;
    uint32_t tenant; /* the latest temporary */
};

struct mover {
    const struct trace *trace;
    const struct temporaries *temporaries;
    const struct span *spans;
    const struct precedence *before, *after;
    bool *moves; /* for each temporary */
    ARRAY(struct slot) slots;
    int64_t size_bytes;
};

static int place_compare(const void *left, const void *right, void *spans)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct span *all = spans;

    return all[a].address != all[b].address ? COMPARE(all[a].address, all[b].address)
                                            : COMPARE(a, b);
}

/* For two spans that overlap. The earlier one gives way, if it can. */
static void clash_settle(struct mover *mover, uint32_t earlier, uint32_t later)
{
    const struct span *a = &mover->spans[earlier], *b = &mover->spans[later];
    uint32_t first = mover->temporaries->of_spans[earlier];
    uint32_t second = mover->temporaries->of_spans[later];

    if (first == second || !(a->writes || b->writes) || (first != NONE && mover->moves[first]) ||
        (second != NONE && mover->moves[second]))
        return;
    if (precedence_holds(mover->before, a->deed, b->deed) &&
        !precedence_holds(mover->after, a->deed, b->deed))
        mover->moves[first != NONE ? first : second] = true;
}

static int clashes_settle(struct mover *mover)
{
    const struct span *spans = mover->spans;
    uint32_t count = mover->temporaries->spans.all.count, *sorted = indexes_new(count);

    if (!sorted)
        return -1;
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, place_compare, (void *)spans);
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t j = i + 1; j < count && spans[sorted[j]].address < spans[sorted[i]].end; j++)
            clash_settle(mover, MIN(sorted[i], sorted[j]), MAX(sorted[i], sorted[j]));
    free(sorted);
    return 0;
}

static const struct op *first_op(const struct mover *mover, uint32_t temporary)
{
    uint32_t deed = mover->spans[mover->temporaries->all.items[temporary].first_span].deed;

    return &mover->trace->ops.items[mover->trace->capture->deeds.items[deed].op];
}

/* An order between two recorded streams may be the captured steps' alone, so it does not count. */
static bool succeeds(const struct mover *mover, uint32_t later, uint32_t earlier)
{
    const struct temporary *all = mover->temporaries->all.items;
    const uint32_t *next = mover->temporaries->next_spans;

    if (first_op(mover, earlier)->stream != first_op(mover, later)->stream)
        return false;
    for (uint32_t a = all[earlier].first_span; a != NONE; a = next[a])
        for (uint32_t b = all[later].first_span; b != NONE; b = next[b])
            if (!precedence_holds(mover->after, mover->spans[a].deed, mover->spans[b].deed))
                return false;
    return true;
}

/* The offset of the smallest free slot that fits, or of a new one; -1 when out of memory. */
static int64_t slot_take(struct mover *mover, uint32_t tenant, int64_t size_bytes)
{
    struct slot *best = NULL, added = {mover->size_bytes, size_bytes, tenant};

    array_each (slot, &mover->slots)
        if (slot->size_bytes >= size_bytes && (!best || slot->size_bytes < best->size_bytes) &&
            succeeds(mover, tenant, slot->tenant))
            best = slot;
    if (best) {
        best->tenant = tenant;
        return best->offset;
    }
    mover->size_bytes += size_bytes;
    return array_push(&mover->slots, added) ? -1 : added.offset;
}

static int temporary_move(struct mover *mover, uint32_t index, struct graph *graph)
{
    const struct temporary *temporary = &mover->temporaries->all.items[index];
    uint64_t base = temporary->address - temporary->address % SLOT_ALIGNMENT;
    int64_t offset =
        slot_take(mover, index, DIVIDE_UP(temporary->end - base, SLOT_ALIGNMENT) * SLOT_ALIGNMENT);

    if (offset < 0)
        return -1;
    for (uint32_t i = temporary->first_span; i != NONE; i = mover->temporaries->next_spans[i]) {
        const struct span *span = &mover->spans[i];
        struct relocation relocation = {
            .address = span->address,
            .size_bytes = span->end - span->address + span->end_pointer,
            .offset = offset + (span->address - base),
            .deed = span->deed,
        };

        if (array_push(&graph->relocations, relocation))
            return -1;
    }
    return 0;
}

static int relocation_compare(const void *left, const void *right)
{
    const struct relocation *a = left, *b = right;

    return a->deed != b->deed ? COMPARE(a->deed, b->deed) : COMPARE(a->address, b->address);
}

int temporaries_relocate(struct graph *graph, struct arrangement *arrangement,
                         const struct loosening *loosening, const struct precedence *order)
{
    const struct temporaries *temporaries = &loosening->temporaries;
    struct mover mover = {
        .trace = graph->trace,
        .temporaries = temporaries,
        .spans = temporaries->spans.all.items,
        .before = loosening->order,
        .after = order,
        .moves = zeroed_new(temporaries->all.count, sizeof *mover.moves),
    };
    int rc = mover.moves ? clashes_settle(&mover) : -1;

    for (uint32_t i = 0; !rc && i < temporaries->all.count; i++) {
        const struct temporary *temporary = &temporaries->all.items[i];
        struct transplant transplant = {temporary->kind, temporary->end - temporary->address,
                                        array_index(&graph->trace->ops, first_op(&mover, i))};

        if (mover.moves[i] && (temporary_move(&mover, i, graph) ||
                               (arrangement && array_push(&arrangement->transplants, transplant))))
            rc = -1;
    }
    array_sort(&graph->relocations, relocation_compare);
    graph->relocated_bytes = mover.size_bytes;
    free(mover.moves);
    array_free(&mover.slots);
    return rc;
}
