/* The ends of the ops' accesses cut memory into segments. A segment tree over those holds the
 * number of the last op to access each, apart for the kinds of access that conflict differently. */
#include "model/graph/access_index.h"

#include "base/number.h"

enum access_kind {
    KIND_READ,
    KIND_WRITE,
    KIND_ATOMIC,
    KIND_INEXACT_ATOMIC, /* with a read, which may be of other bytes */
    KINDS
};

static const struct mem_access examples[KINDS] = {
    [KIND_READ] = {.access = ACCESS_READ},
    [KIND_WRITE] = {.access = ACCESS_WRITE},
    [KIND_ATOMIC] = {.access = ACCESS_ATOMIC},
    [KIND_INEXACT_ATOMIC] = {.access = ACCESS_ATOMIC | ACCESS_READ},
};

/* The last op that accessed all of the node's segments, and the last that accessed some. */
struct segment_node {
    uint32_t all[KINDS], some[KINDS];
};

struct access_index {
    const struct footprint_table *footprints;
    ARRAY(uint64_t) bounds; /* ascending; segment i starts at the ith */
    size_t leaves;          /* a power of two */
    /* The children of node i are 2i and 2i + 1, and segment i is node `leaves` + i. */
    struct segment_node *nodes;
};

/* Leaves, from `first` up to `end`. */
struct leaf_range {
    size_t first, end;
};

static enum access_kind kind_of(const struct mem_access *access)
{
    if (access->access & ACCESS_WRITE)
        return KIND_WRITE;
    if (!(access->access & ACCESS_ATOMIC))
        return KIND_READ;
    return access->access & ACCESS_READ && !access->exact ? KIND_INEXACT_ATOMIC : KIND_ATOMIC;
}

static int bound_compare(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct access_index *access_index_new(const struct footprint_table *footprints,
                                      const index_array *ops)
{
    struct access_index *index = zeroed_new(1, sizeof *index);
    uint32_t distinct = 0;

    index->footprints = footprints;
    array_each (op, ops) {
        for (uint32_t i = footprints->first[*op]; i < footprints->first[*op + 1]; i++) {
            array_push(&index->bounds, footprints->accesses.items[i].address);
            array_push(&index->bounds, mem_access_end(&footprints->accesses.items[i]));
        }
    }
    array_sort(&index->bounds, bound_compare);
    array_each (bound, &index->bounds)
        if (!distinct || *bound != index->bounds.items[distinct - 1])
            index->bounds.items[distinct++] = *bound;
    index->bounds.count = distinct;
    index->leaves = 1;
    while (index->leaves < distinct)
        index->leaves *= 2;
    index->nodes = zeroed_new(2 * index->leaves, sizeof *index->nodes);
    return index;
}

void access_index_free(struct access_index *index)
{
    array_free(&index->bounds);
    free(index->nodes);
    free(index);
}

/* The segments that share a byte with ACCESS. */
static struct leaf_range leaves_of(const struct access_index *index,
                                   const struct mem_access *access)
{
    const uint64_t *bounds = index->bounds.items;
    uint32_t count = index->bounds.count ? index->bounds.count - 1 : 0;
    uint32_t first = LEADING(count, bounds[at + 1] <= access->address);
    uint32_t end = LEADING(count, bounds[at] < mem_access_end(access));

    return (struct leaf_range){index->leaves + first, index->leaves + end};
}

/* A node that overlaps RANGE lies inside it, or above one of its two ends. */
static void range_set(struct segment_node *nodes, struct leaf_range range, enum access_kind kind,
                      uint32_t number)
{
    for (size_t low = range.first, high = range.end - 1; low; low /= 2, high /= 2)
        nodes[low].some[kind] = nodes[high].some[kind] = number;
    for (size_t low = range.first, end = range.end; low < end; low = (low + 1) / 2, end /= 2) {
        if (low % 2)
            nodes[low].all[kind] = nodes[low].some[kind] = number;
        if (end % 2)
            nodes[end - 1].all[kind] = nodes[end - 1].some[kind] = number;
    }
}

static uint32_t range_last(const struct segment_node *nodes, struct leaf_range range,
                           enum access_kind kind)
{
    uint32_t last = 0;

    for (size_t low = range.first, high = range.end - 1; low; low /= 2, high /= 2) {
        last = MAX(last, nodes[low].all[kind]);
        last = MAX(last, nodes[high].all[kind]);
    }
    for (size_t low = range.first, end = range.end; low < end; low = (low + 1) / 2, end /= 2) {
        if (low % 2)
            last = MAX(last, nodes[low].some[kind]);
        if (end % 2)
            last = MAX(last, nodes[end - 1].some[kind]);
    }
    return last;
}

void access_index_add(struct access_index *index, uint32_t captured, uint32_t number)
{
    const struct footprint_table *footprints = index->footprints;

    for (uint32_t i = footprints->first[captured]; i < footprints->first[captured + 1]; i++) {
        const struct mem_access *access = &footprints->accesses.items[i];
        struct leaf_range range = leaves_of(index, access);

        if (range.first < range.end)
            range_set(index->nodes, range, kind_of(access), number);
    }
}

uint32_t access_index_last_conflict(const struct access_index *index, uint32_t captured)
{
    const struct footprint_table *footprints = index->footprints;
    uint32_t last = 0;

    for (uint32_t i = footprints->first[captured]; i < footprints->first[captured + 1]; i++) {
        const struct mem_access *access = &footprints->accesses.items[i];
        struct leaf_range range = leaves_of(index, access);

        for (enum access_kind kind = 0; range.first < range.end && kind < KINDS; kind++) {
            if (index->nodes[1].some[kind] > last &&
                mem_accesses_conflict(&examples[kind], access)) {
                uint32_t found = range_last(index->nodes, range, kind);

                last = MAX(last, found);
            }
        }
    }
    return last;
}
