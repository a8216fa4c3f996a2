#include "base/names.h"

#include <string.h>

#include "base/text.h"

struct name_slot {
    uint32_t hash;
    uint32_t name; /* 0 in a free slot */
};

static uint32_t lookup(const struct names *names, const char *text, size_t size, uint32_t hash)
{
    if (!size)
        return 0;
    for (size_t at = hash; names->slot_count; at++) {
        const struct name_slot *slot = &names->slots[at & (names->slot_count - 1)];

        if (!slot->name)
            break;
        if (slot->hash != hash)
            continue;

        const char *known = names_get(names, slot->name);

        if (strnlen(known, size + 1) == size && !memcmp(known, text, size))
            return slot->name;
    }
    return NONE;
}

static void slot_put(struct name_slot *slots, size_t count, struct name_slot slot)
{
    size_t at = slot.hash;

    while (slots[at & (count - 1)].name)
        at++;
    slots[at & (count - 1)] = slot;
}

/* Makes room for one more name. */
static int slots_try_reserve(struct names *names)
{
    if ((size_t)names_count(names) * 4 <= names->slot_count * 3)
        return 0;

    size_t count = names->slot_count ? 2 * names->slot_count : 16;
    struct name_slot *slots = zeroed_try_new(count, sizeof *slots);

    if (!slots)
        return -1;
    for (size_t i = 0; i < names->slot_count; i++)
        if (names->slots[i].name)
            slot_put(slots, count, names->slots[i]);
    free(names->slots);
    names->slots = slots;
    names->slot_count = count;
    return 0;
}

uint32_t names_try_add_bytes(struct names *names, const char *text, size_t size)
{
    uint32_t hash = hash_bytes(text, size), name = lookup(names, text, size, hash);

    if (name != NONE)
        return name;

    char *copy = utf8_try_repair(text, size);

    if (!copy)
        return NONE;
    /* Any repair makes it longer. */
    if (copy[size]) {
        size = strlen(copy);
        hash = hash_bytes(copy, size);
        name = lookup(names, copy, size, hash);
    }
    if (name != NONE || array_try_reserve(&names->texts, 1) || slots_try_reserve(names)) {
        free(copy);
        return name;
    }
    names->texts.items[names->texts.count++] = copy;
    slot_put(names->slots, names->slot_count, (struct name_slot){hash, names->texts.count});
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

    return lookup(names, text, size, hash_bytes(text, size));
}

void names_free(struct names *names)
{
    array_each (text, &names->texts)
        free(*text);
    array_free(&names->texts);
    free(names->slots);
    *names = (struct names){0};
}
