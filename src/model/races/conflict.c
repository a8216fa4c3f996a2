#include "model/conflict.h"

#include "base/number.h"

/* Appends TOUCH, cut where the relocations from MOVES to END begin or end. They are its deed's. */
static int touch_place(struct layout *layout, struct touch touch, const struct relocation *moves,
                       const struct relocation *end)
{
    for (uint64_t at = touch.address, stop = touch_end(&touch); at < stop;) {
        uint64_t until = stop;

        touch.address = at;
        for (const struct relocation *move = moves; move < end; move++) {
            uint64_t move_end = move->address + (uint64_t)move->size_bytes;

            if (move->address > at) {
                until = MIN(until, move->address);
            } else if (move_end > at) {
                until = MIN(until, move_end);
                touch.address = ADDRESS_LIMIT + (uint64_t)move->offset + (at - move->address);
            }
        }
        touch.size_bytes = (int64_t)(until - at);
        if (array_push(&layout->touches, touch))
            return -1;
        at = until;
    }
    return 0;
}

int layout_make(struct layout *layout, const struct graph *graph)
{
    static const struct relocation none;
    const struct capture *capture = graph->trace->capture;
    const struct relocation *moves = graph->relocations.count ? graph->relocations.items : &none;
    uint32_t touch = 0, move = 0;

    layout->first = zeroed_new((size_t)capture->deeds.count + 1, sizeof *layout->first);
    if (!layout->first || array_reserve(&layout->touches, capture->touches.count))
        return -1;
    for (uint32_t deed = 0; deed < capture->deeds.count; deed++) {
        uint32_t first_move = move;

        while (move < graph->relocations.count && moves[move].deed == deed)
            move++;
        for (; touch < capture->touches.count && capture->touches.items[touch].deed == deed;
             touch++) {
            struct touch placed = capture->touches.items[touch];

            placed.exact &= capture->deeds.items[deed].kind != DEED_OPAQUE;
            if (touch_place(layout, placed, moves + first_move, moves + move))
                return -1;
        }
        layout->first[deed + 1] = layout->touches.count;
    }
    if (graph->relocations.count)
        array_sort(&layout->touches, touch_compare);
    return 0;
}

void layout_free(struct layout *layout)
{
    array_free(&layout->touches);
    free(layout->first);
    layout->first = NULL;
}

/* Where a touch is not exact, its read may be of other bytes than its atomic update. */
static bool touches_clash(const struct touch *a, const struct touch *b)
{
    if ((a->access | b->access) & ACCESS_WRITE || (a->access ^ b->access) & ACCESS_ATOMIC)
        return true;
    return a->access & ACCESS_ATOMIC &&
           ((a->access & ACCESS_READ && !a->exact) || (b->access & ACCESS_READ && !b->exact));
}

static void overlap_add(struct conflict *conflict, const struct touch *a, const struct touch *b)
{
    uint64_t address = MAX(a->address, b->address);
    bool exact = a->exact && b->exact;

    if (!touches_clash(a, b) || exact < conflict->exact)
        return;
    if (!conflict->size_bytes || exact > conflict->exact)
        *conflict = (struct conflict){.address = address,
                                      .first = conflict->first,
                                      .second = conflict->second,
                                      .exact = exact};
    conflict->size_bytes += (int64_t)(MIN(touch_end(a), touch_end(b)) - address);
    conflict->first_access |= a->access;
    conflict->second_access |= b->access;
}

/* The first touch after FROM that ends beyond ADDRESS, or END. */
static const struct touch *touch_seek(const struct touch *from, const struct touch *end,
                                      uint64_t address)
{
    from++;
    return from + LEADING(end - from, touch_end(from + at) <= address);
}

bool conflict_between(struct conflict *conflict, const struct layout *layout, uint32_t first,
                      uint32_t second)
{
    const struct touch *touches = layout->touches.items;
    const struct touch *a = touches + layout->first[first], *b = touches + layout->first[second];
    const struct touch *a_end = touches + layout->first[first + 1];
    const struct touch *b_end = touches + layout->first[second + 1];

    *conflict = (struct conflict){.first = first, .second = second};
    while (a < a_end && b < b_end) {
        if (a->address < touch_end(b) && b->address < touch_end(a))
            overlap_add(conflict, a, b);
        if (touch_end(a) <= touch_end(b))
            a = touch_seek(a, a_end, b->address);
        else
            b = touch_seek(b, b_end, a->address);
    }
    return conflict->size_bytes;
}

int conflicts_find(conflict_array *conflicts, const struct graph *graph,
                   const struct precedence *known, uint32_t limit, struct error *err)
{
    struct precedence *precedence = precedence_new(graph, err);
    struct layout layout = {0};
    index_array rivals = {0};
    int rc = precedence ? layout_make(&layout, graph) : -1;

    for (uint32_t deed = 0; !rc && limit && deed < graph->trace->capture->deeds.count; deed++) {
        rc = precedence_rivals(precedence, deed, &rivals);
        for (uint32_t i = 0; !rc && limit && i < rivals.count; i++) {
            struct conflict conflict;

            if ((!known || precedence_holds(known, rivals.items[i], deed)) &&
                conflict_between(&conflict, &layout, rivals.items[i], deed)) {
                rc = array_push(conflicts, conflict);
                limit--;
            }
        }
    }
    array_free(&rivals);
    layout_free(&layout);
    precedence_free(precedence);
    return rc ? error_memory(err) : 0;
}
