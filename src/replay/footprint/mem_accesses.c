#include "replay/footprint/mem_accesses.h"

#include <string.h>

#include "base/number.h"

enum {
    ACCESS_KINDS = 3
};

static int access_compare(const void *left, const void *right)
{
    const struct mem_access *a = left, *b = right;

    return a->access != b->access ? COMPARE(a->access, b->access) : COMPARE(a->address, b->address);
}

/* Joins alike neighbours among COUNT accesses, and any that are less than GAP_BYTES apart. Returns
 * how many remain. */
static uint32_t neighbours_join(struct mem_access *mem_accesses, uint32_t count, uint64_t gap_bytes)
{
    struct mem_access *last = mem_accesses;

    for (const struct mem_access *next = mem_accesses + 1; next < mem_accesses + count; next++) {
        bool seamless = next->address == mem_access_end(last) && next->exact == last->exact;

        if (seamless || next->address < mem_access_end(last) + gap_bytes) {
            last->size_bytes =
                (int64_t)(MAX(mem_access_end(last), mem_access_end(next)) - last->address);
            last->exact &= seamless;
        } else {
            *++last = *next;
        }
    }
    return (uint32_t)(last + 1 - mem_accesses);
}

void mem_accesses_thin(mem_access_array *mem_accesses)
{
    struct mem_access *items = mem_accesses->items;
    uint32_t kept = 0;

    array_sort(mem_accesses, access_compare);
    for (uint32_t first = 0, end = 0; first < mem_accesses->count; first = end) {
        while (end < mem_accesses->count && items[end].access == items[first].access)
            end++;

        uint32_t count = neighbours_join(items + first, end - first, 0);

        for (uint64_t gap_bytes = 1; count > RANGE_LIMIT; gap_bytes *= 2)
            count = neighbours_join(items + first, count, gap_bytes);
        memmove(items + kept, items + first, count * sizeof *items);
        kept += count;
    }
    mem_accesses->count = kept;
}

/* Where an access begins, with a `step` of 1, or ends, with -1. */
struct border {
    uint64_t address;
    uint32_t captured_op;
    uint8_t access, exact;
    int8_t step;
};

static int border_compare(const void *left, const void *right)
{
    const struct border *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->address, b->address);
}

/* DEPTHS counts the accesses that are open, for each kind of access. */
static uint8_t access_open(const int32_t depths[ACCESS_KINDS])
{
    return (depths[0] > 0) | (depths[1] > 0) << 1 | (depths[2] > 0) << 2;
}

static void mem_access_append(mem_access_array *mem_accesses, struct mem_access mem_access)
{
    struct mem_access *last =
        mem_accesses->count ? &mem_accesses->items[mem_accesses->count - 1] : NULL;

    if (!last || last->captured_op != mem_access.captured_op ||
        mem_access_end(last) != mem_access.address || last->access != mem_access.access ||
        last->exact != mem_access.exact) {
        array_push(mem_accesses, mem_access);
        return;
    }
    last->size_bytes += mem_access.size_bytes;
}

static void borders_walk(mem_access_array *mem_accesses, const struct border *borders, size_t count)
{
    int32_t depths[2][ACCESS_KINDS] = {0};

    for (const struct border *border = borders; border + 1 < borders + count; border++) {
        for (int kind = 0; kind < ACCESS_KINDS; kind++)
            depths[border->exact][kind] += border->access >> kind & 1 ? border->step : 0;

        uint8_t certain = access_open(depths[true]), access = certain | access_open(depths[false]);
        struct mem_access mem_access = {border->address,
                                        (int64_t)(border[1].address - border->address),
                                        border->captured_op, access, access == certain};

        if (access && mem_access.size_bytes)
            mem_access_append(mem_accesses, mem_access);
    }
}

void mem_accesses_settle(mem_access_array *mem_accesses)
{
    struct border *borders = zeroed_new((size_t)mem_accesses->count * 2, sizeof *borders);
    size_t count = 0;

    array_each (it, mem_accesses) {
        borders[count++] = (struct border){it->address, it->captured_op, it->access, it->exact, 1};
        borders[count++] =
            (struct border){mem_access_end(it), it->captured_op, it->access, it->exact, -1};
    }
    qsort(borders, count, sizeof *borders, border_compare);
    mem_accesses->count = 0;

    borders_walk(mem_accesses, borders, count);

    free(borders);
}

static int shift_compare(const void *left, const void *right)
{
    const struct shift *a = left, *b = right;

    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->offset, b->offset);
}

void shifts_settle(shift_array *shifts)
{
    uint64_t reach = 0;
    uint32_t kept = 0;

    array_sort(shifts, shift_compare);
    array_each (shift, shifts) {
        if (shift->end <= reach)
            continue;
        shift->start = MAX(shift->start, reach);
        reach = shift->end;
        shifts->items[kept++] = *shift;
    }
    shifts->count = kept;
}

void mem_accesses_add_shifted(mem_access_array *mem_accesses, struct mem_access mem_access,
                              const shift_array *shifts)
{
    uint64_t start = mem_access.address, end = mem_access_end(&mem_access);

    for (uint32_t low = LEADING(shifts->count, shifts->items[at].end <= start);
         low < shifts->count && shifts->items[low].start < end; low++) {
        const struct shift *shift = &shifts->items[low];
        uint64_t first = MAX(start, shift->start);

        mem_access.address = first + shift->offset;
        mem_access.size_bytes = (int64_t)(MIN(end, shift->end) - first);
        array_push(mem_accesses, mem_access);
    }
}

void mem_accesses_add_named(mem_access_array *mem_accesses, const struct capture *capture,
                            const uint8_t *bytes, size_t size_bytes, uint32_t captured_op,
                            uint8_t access)
{
    const struct region *regions = capture->regions.items;
    uint64_t word;

    for (size_t at = 0; at + sizeof word <= size_bytes; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        for (uint32_t i = capture_region_at(capture, word);
             i < capture->regions.count && regions[i].address <= word; i++) {
            struct mem_access mem_access = {regions[i].address, regions[i].size_bytes, captured_op,
                                            access, false};

            if (word < mem_access_end(&mem_access))
                array_push(mem_accesses, mem_access);
        }
    }
}

void mem_accesses_add_arguments(mem_access_array *mem_accesses, const struct capture *capture,
                                uint32_t captured_op, uint8_t access)
{
    const struct captured_op *it = &capture->captured_ops.items[captured_op];

    if (it->argument_bytes)
        mem_accesses_add_named(mem_accesses, capture, captured_op_arguments(capture, it),
                               it->argument_bytes, captured_op, access);
}
