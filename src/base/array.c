#include "base/array.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGE_BYTES = 8 << 20
};

bool arrays_use_huge_pages;

static void *huge_pages_advise(void *items, size_t size_bytes)
{
    if (arrays_use_huge_pages && items && size_bytes >= LARGE_BYTES) {
        size_t offset = (uintptr_t)items % (size_t)getpagesize();

        madvise((char *)items - offset, size_bytes + offset, MADV_HUGEPAGE);
    }
    return items;
}

void *array_try_grow(void *items, uint32_t *capacity, size_t wanted, size_t item_bytes)
{
    size_t room = (size_t)*capacity + *capacity / 2 + 8;

    if (wanted >= NONE)
        return NULL;
    if (room < wanted || room >= NONE)
        room = wanted;
    items = reallocarray(items, room, item_bytes);
    if (items)
        *capacity = (uint32_t)room;
    return huge_pages_advise(items, room * item_bytes);
}

void *zeroed_try_new(size_t count, size_t item_bytes)
{
    return huge_pages_advise(calloc(count ? count : 1, item_bytes), count * item_bytes);
}

uint32_t *indexes_try_new(size_t count)
{
    uint32_t *indexes = zeroed_try_new(count, sizeof *indexes);

    if (indexes)
        memset(indexes, 0xff, count * sizeof *indexes);
    return indexes;
}

void *zeroed_new(size_t count, size_t item_bytes)
{
    return memory_need(zeroed_try_new(count, item_bytes));
}

uint32_t *indexes_new(size_t count)
{
    return memory_need(indexes_try_new(count));
}
