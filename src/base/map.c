#include "base/map.h"

#include <stdbool.h>
#include <string.h>

#include "base/array.h"

struct map_slot {
    uint64_t high, low;
    uint32_t value;
    bool used;
};

/* The finaliser of SplitMix64. */
uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = size, word;

    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    word = 0;
    if (size)
        memcpy(&word, at, size);
    return hash_mix(hash ^ word);
}

/* The key's slot, or the free one where it belongs. */
static struct map_slot *slot_find(const struct map *map, uint64_t high, uint64_t low)
{
    for (size_t at = hash_mix(hash_mix(high) + low);; at++) {
        struct map_slot *slot = &map->slots[at & (map->capacity - 1)];

        if (!slot->used || (slot->high == high && slot->low == low))
            return slot;
    }
}

static int map_grow(struct map *map)
{
    struct map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};

    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return -1;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].used)
            *slot_find(&larger, map->slots[i].high, map->slots[i].low) = map->slots[i];
    free(map->slots);
    *map = larger;
    return 0;
}

uint32_t map_get(const struct map *map, uint64_t high, uint64_t low)
{
    const struct map_slot *slot = map->count ? slot_find(map, high, low) : NULL;

    return slot && slot->used ? slot->value : NONE;
}

int map_try_put(struct map *map, uint64_t high, uint64_t low, uint32_t value)
{
    if (map->count * 4 >= map->capacity * 3 && map_grow(map))
        return -1;

    struct map_slot *slot = slot_find(map, high, low);

    map->count += !slot->used;
    *slot = (struct map_slot){.high = high, .low = low, .value = value, .used = true};
    return 0;
}

void map_put(struct map *map, uint64_t high, uint64_t low, uint32_t value)
{
    memory_check(map_try_put(map, high, low, value));
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
