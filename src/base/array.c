#include "base/array.h"

#include <string.h>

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
    return items;
}

void *zeroed_try_new(size_t count, size_t item_bytes)
{
    return calloc(count ? count : 1, item_bytes);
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
