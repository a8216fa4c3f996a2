#include "record/inject/capture/memory.h"

#include <string.h>

#include "base/number.h"
#include "base/time.h"

/* The index of the first live allocation that ends beyond ADDRESS. */
static uint32_t place_find(const struct memory *memory, uint64_t address)
{
    const struct allocation *live = memory->live.items;

    return LEADING(memory->live.count, live[at].address + (uint64_t)live[at].size_bytes <= address);
}

struct allocation *memory_find(const struct memory *memory, uint64_t address)
{
    uint32_t place = place_find(memory, address);

    return place < memory->live.count && memory->live.items[place].address <= address
               ? &memory->live.items[place]
               : NULL;
}

int memory_remove(struct memory *memory, uint64_t address, int64_t size_bytes)
{
    allocation_array *live = &memory->live;
    uint32_t first = place_find(memory, address), end = first;

    for (; end < live->count && live->items[end].address < address + (uint64_t)size_bytes; end++) {
        struct allocation freed = live->items[end];

        freed.freed_ns = time_wall_ns();
        freed.spared_start = freed.address;
        freed.spared_end = freed.address + (uint64_t)freed.size_bytes;
        if (memory->capturing && array_try_push(&memory->others, freed))
            return -1;
    }
    if (end > first)
        memmove(live->items + first, live->items + end, (live->count - end) * sizeof *live->items);
    live->count -= end - first;
    return 0;
}

/* A verification compares each address once, after its last use. So the contents of a FREED
 * allocation are of no use once all its addresses have been given out again. */
static void addresses_reuse(struct allocation *freed, uint64_t start, uint64_t end)
{
    if (start <= freed->spared_start)
        freed->spared_start = MAX(freed->spared_start, end);
    if (end >= freed->spared_end)
        freed->spared_end = MIN(freed->spared_end, start);
    if (freed->spared_start >= freed->spared_end)
        spooled_blob_free(&freed->after);
}

/* What lay there has gone, if only with its context. */
int memory_add(struct memory *memory, struct allocation allocation)
{
    allocation_array *live = &memory->live;

    if (!allocation.address || allocation.size_bytes <= 0)
        return 0;
    if (memory_remove(memory, allocation.address, allocation.size_bytes) ||
        array_try_reserve(live, 1))
        return -1;
    array_each (other, &memory->others)
        if (other->freed_ns)
            addresses_reuse(other, allocation.address,
                            allocation.address + (uint64_t)allocation.size_bytes);

    uint32_t place = place_find(memory, allocation.address);

    memmove(live->items + place + 1, live->items + place,
            (live->count - place) * sizeof *live->items);
    live->items[place] = allocation;
    live->count++;
    return 0;
}

static void allocations_settle(allocation_array *allocations)
{
    array_each (allocation, allocations) {
        spooled_blob_free(&allocation->before);
        spooled_blob_free(&allocation->after);
        allocation->used = allocation->written = false;
    }
}

void memory_settle(struct memory *memory)
{
    allocations_settle(&memory->live);
    allocations_settle(&memory->others);
    array_free(&memory->others);
    memory->capturing = false;
}
