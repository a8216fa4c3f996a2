#include "model/graph/conflict.h"

#include "base/number.h"

/* Appends ACCESS, cut where the relocations from MOVES to END begin or end. They are its captured
 * op's. */
static void access_place(struct footprint_table *footprints, struct mem_access access,
                         const struct relocation *moves, const struct relocation *end)
{
    for (uint64_t at = access.address, stop = mem_access_end(&access); at < stop;) {
        uint64_t until = stop;

        access.address = at;
        for (const struct relocation *move = moves; move < end; move++) {
            uint64_t move_end = move->address + (uint64_t)move->size_bytes;

            if (move->address > at) {
                until = MIN(until, move->address);
            } else if (move_end > at) {
                until = MIN(until, move_end);
                access.address = ADDRESS_LIMIT + (uint64_t)move->offset + (at - move->address);
            }
        }
        access.size_bytes = (int64_t)(until - at);
        array_push(&footprints->accesses, access);
        at = until;
    }
}

void footprint_table_build(struct footprint_table *footprints, const struct graph *graph)
{
    static const struct relocation none;
    const struct capture *capture = graph->trace->capture;
    const struct relocation *moves = graph->relocations.count ? graph->relocations.items : &none;
    uint32_t access = 0, move = 0;

    footprints->first =
        zeroed_new((size_t)capture->captured_ops.count + 1, sizeof *footprints->first);
    array_reserve(&footprints->accesses, capture->mem_accesses.count);
    for (uint32_t captured = 0; captured < capture->captured_ops.count; captured++) {
        uint32_t first_move = move;

        while (move < graph->relocations.count && moves[move].captured_op == captured)
            move++;
        for (; access < capture->mem_accesses.count &&
               capture->mem_accesses.items[access].captured_op == captured;
             access++) {
            struct mem_access placed = capture->mem_accesses.items[access];

            placed.exact &= capture->captured_ops.items[captured].kind != CAPTURED_OP_OPAQUE;
            access_place(footprints, placed, moves + first_move, moves + move);
        }
        footprints->first[captured + 1] = footprints->accesses.count;
    }
    if (graph->relocations.count)
        array_sort(&footprints->accesses, mem_access_compare);
}

void footprint_table_free(struct footprint_table *footprints)
{
    array_free(&footprints->accesses);
    free(footprints->first);
    footprints->first = NULL;
}

struct chain_footprints chain_footprints_build(const struct footprint_table *footprints,
                                               const struct happens_before *order)
{
    struct chain_footprints built = {.footprints = footprints};

    while (built.chains.count < happens_before_chain_count(order))
        array_push(&built.chains, (struct chain_footprint){0});
    array_each (access, &footprints->accesses) {
        uint32_t chain = happens_before_chain(order, access->captured_op);
        int64_t start = (int64_t)access->address, end = (int64_t)mem_access_end(access);

        if (chain == NONE)
            continue;
        timeset_add_unordered(&built.chains.items[chain].accessed, start, end);
        if (mem_access_writes(access))
            timeset_add_unordered(&built.chains.items[chain].changed, start, end);
    }
    array_each (chain, &built.chains) {
        timeset_normalize(&chain->accessed);
        timeset_normalize(&chain->changed);
    }
    return built;
}

void chain_footprints_free(struct chain_footprints *chains)
{
    array_each (chain, &chains->chains) {
        array_free(&chain->accessed);
        array_free(&chain->changed);
    }
    array_free(&chains->chains);
}

bool chain_may_conflict(const void *chains, uint32_t chain, uint32_t captured)
{
    const struct chain_footprints *all = chains;
    const struct chain_footprint *other = &all->chains.items[chain];
    const struct footprint_table *footprints = all->footprints;

    for (uint32_t i = footprints->first[captured]; i < footprints->first[captured + 1]; i++) {
        const struct mem_access *access = &footprints->accesses.items[i];

        if (timeset_within(mem_access_writes(access) ? &other->accessed : &other->changed,
                           (int64_t)access->address, (int64_t)mem_access_end(access)))
            return true;
    }
    return false;
}

/* Where an access is not exact, its read may be of other bytes than its atomic update. */
bool mem_accesses_conflict(const struct mem_access *a, const struct mem_access *b)
{
    if ((a->access | b->access) & ACCESS_WRITE || (a->access ^ b->access) & ACCESS_ATOMIC)
        return true;
    return a->access & ACCESS_ATOMIC &&
           ((a->access & ACCESS_READ && !a->exact) || (b->access & ACCESS_READ && !b->exact));
}

static void overlap_add(struct conflict *conflict, const struct mem_access *a,
                        const struct mem_access *b)
{
    uint64_t address = MAX(a->address, b->address);
    bool exact = a->exact && b->exact;

    if (!mem_accesses_conflict(a, b) || exact < conflict->exact)
        return;
    if (!conflict->size_bytes || exact > conflict->exact)
        *conflict = (struct conflict){.address = address,
                                      .first = conflict->first,
                                      .second = conflict->second,
                                      .exact = exact};
    conflict->size_bytes += (int64_t)(MIN(mem_access_end(a), mem_access_end(b)) - address);
    conflict->first_access |= a->access;
    conflict->second_access |= b->access;
}

/* The first access after FROM that ends beyond ADDRESS, or END. */
static const struct mem_access *access_seek(const struct mem_access *from,
                                            const struct mem_access *end, uint64_t address)
{
    from++;
    return from + LEADING(end - from, mem_access_end(from + at) <= address);
}

bool conflict_between(struct conflict *conflict, const struct footprint_table *footprints,
                      uint32_t first, uint32_t second)
{
    const struct mem_access *accesses = footprints->accesses.items;
    const struct mem_access *a = accesses + footprints->first[first],
                            *b = accesses + footprints->first[second];
    const struct mem_access *a_end = accesses + footprints->first[first + 1];
    const struct mem_access *b_end = accesses + footprints->first[second + 1];

    *conflict = (struct conflict){.first = first, .second = second};
    while (a < a_end && b < b_end) {
        if (a->address < mem_access_end(b) && b->address < mem_access_end(a))
            overlap_add(conflict, a, b);
        if (mem_access_end(a) <= mem_access_end(b))
            a = access_seek(a, a_end, b->address);
        else
            b = access_seek(b, b_end, a->address);
    }
    return conflict->size_bytes;
}

void conflicts_find(conflict_array *conflicts, const struct graph *graph,
                    const struct happens_before *known, uint32_t limit)
{
    struct happens_before *order = happens_before_new(graph);
    struct footprint_table footprints = {0};
    index_array concurrent = {0};

    footprint_table_build(&footprints, graph);

    struct chain_footprints chains = chain_footprints_build(&footprints, order);

    for (uint32_t captured = 0; limit && captured < graph->trace->capture->captured_ops.count;
         captured++) {
        happens_before_concurrent(order, captured, chain_may_conflict, &chains, &concurrent);
        for (uint32_t i = 0; limit && i < concurrent.count; i++) {
            struct conflict conflict;

            if ((!known || happens_before(known, concurrent.items[i], captured)) &&
                conflict_between(&conflict, &footprints, concurrent.items[i], captured)) {
                array_push(conflicts, conflict);
                limit--;
            }
        }
    }
    array_free(&concurrent);
    chain_footprints_free(&chains);
    footprint_table_free(&footprints);
    happens_before_free(order);
}
