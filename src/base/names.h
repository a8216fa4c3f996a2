/* A pool of distinct strings, each known by an index. A zeroed pool holds only "", at index 0.
 * Its strings are valid UTF-8, never move, and live as long as the pool. */
#pragma once

#include "base/array.h"
#include "base/map.h"

struct names {
    ARRAY(char *) texts;     /* name i is at i - 1 */
    struct name_slot *slots; /* a hash table; a trace may have millions of names, so it is narrow */
    size_t slot_count;
};

/* The index of TEXT, which is added if new. Bytes that are not UTF-8, and NULs, become U+FFFD. */
uint32_t names_add(struct names *names, const char *text);
uint32_t names_add_bytes(struct names *names, const char *text, size_t size);

/* The same, but they return NONE when out of memory. */
uint32_t names_try_add(struct names *names, const char *text);
uint32_t names_try_add_bytes(struct names *names, const char *text, size_t size);

/* The index of TEXT, or NONE. */
uint32_t names_find(const struct names *names, const char *text);

static inline uint32_t names_count(const struct names *names)
{
    return names->texts.count + 1;
}

static inline const char *names_get(const struct names *names, uint32_t name)
{
    return name ? names->texts.items[name - 1] : "";
}

void names_free(struct names *names);
