#include "base/names.h"

#include <string.h>

#include "base/text.h"

/* Strings with the same hash take the keys (hash, 0), (hash, 1) and so on. When TEXT is absent,
 * *SERIAL is the first that is free. */
static uint32_t lookup(const struct names *names, const char *text, size_t size, uint64_t hash,
                       uint64_t *serial)
{
    if (!size)
        return 0;
    for (*serial = 0;; ++*serial) {
        uint32_t name = map_get(&names->by_hash, hash, *serial);

        if (name == NONE)
            return NONE;

        const char *known = names_get(names, name);

        if (strnlen(known, size + 1) == size && !memcmp(known, text, size))
            return name;
    }
}

uint32_t names_try_add_bytes(struct names *names, const char *text, size_t size)
{
    uint64_t serial, hash = hash_bytes(text, size);
    uint32_t name = lookup(names, text, size, hash, &serial);

    if (name != NONE)
        return name;

    char *copy = utf8_try_repair(text, size);

    if (!copy)
        return NONE;
    size = strlen(copy);
    hash = hash_bytes(copy, size);
    name = lookup(names, copy, size, hash, &serial);
    if (name != NONE || array_try_reserve(&names->texts, 1) ||
        map_try_put(&names->by_hash, hash, serial, names_count(names))) {
        free(copy);
        return name;
    }
    names->texts.items[names->texts.count++] = copy;
    return names->texts.count;
}

uint32_t names_try_add(struct names *names, const char *text)
{
    return names_try_add_bytes(names, text, strlen(text));
}

uint32_t names_add_bytes(struct names *names, const char *text, size_t size)
{
    uint32_t name = names_try_add_bytes(names, text, size);

    memory_check(name == NONE);
    return name;
}

uint32_t names_add(struct names *names, const char *text)
{
    return names_add_bytes(names, text, strlen(text));
}

uint32_t names_find(const struct names *names, const char *text)
{
    size_t size = strlen(text);
    uint64_t serial;

    return lookup(names, text, size, hash_bytes(text, size), &serial);
}

void names_free(struct names *names)
{
    array_each (text, &names->texts)
        free(*text);
    array_free(&names->texts);
    map_free(&names->by_hash);
}
