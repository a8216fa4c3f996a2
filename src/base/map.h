/* A hash map from a pair of 64-bit integers to an index. A zeroed map is empty. Operations take
 * constant time on average. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

/* Returns NONE when the key is absent. */
uint32_t map_get(const struct map *map, uint64_t high, uint64_t low);

/* Adds or replaces; a VALUE of NONE makes the key absent. */
void map_put(struct map *map, uint64_t high, uint64_t low, uint32_t value);

/* The same, but returns -1 when out of memory. */
int map_try_put(struct map *map, uint64_t high, uint64_t low, uint32_t value);

/* Leaves MAP empty and usable. */
void map_free(struct map *map);

/* Hashes for tables, not for secrets. They may change between releases, so store none. */
uint64_t hash_mix(uint64_t value);
uint64_t hash_bytes(const void *bytes, size_t size);
