/* A set of launches that keeps the latest of each stream, and remembers the order in which they
 * came. So "all that was added since" is a position, which takes no room to keep, and listing it
 * takes time only for what is still in the set. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/map.h"

struct logged_launch {
    uint32_t launch; /* a call */
    uint32_t stream;
    uint32_t previous, next; /* its neighbours among those still in the set, or NONE */
    uint32_t superseded;     /* the position of its stream's next entry, or NONE */
    bool inferred, removed;
};

/* A zeroed log is empty. */
struct launch_log {
    ARRAY(struct logged_launch) entries;
    struct map by_stream;
    uint32_t end; /* one past the last entry that is still in the set */
};

/* Adds LAUNCH in place of STREAM's earlier one. Returns false if it, or a later one, came before.
 */
bool launch_log_add(struct launch_log *log, uint32_t stream, uint32_t launch, bool inferred);

/* Takes STREAM's entry out of the set, unless that is later than LAUNCH. */
void launch_log_remove(struct launch_log *log, uint32_t stream, uint32_t launch);

/* Leaves LOG empty and usable. */
void launch_log_free(struct launch_log *log);

/* Goes back through the entries that are still in the set. Returns the one before ENTRY, or for
 * NULL the last; and NULL once that would lie before the position FIRST. */
static inline const struct logged_launch *
launch_log_back(const struct launch_log *log, const struct logged_launch *entry, uint32_t first)
{
    uint32_t position = entry ? entry->previous : log->end - 1;

    return position != NONE && position >= first ? &log->entries.items[position] : NULL;
}
