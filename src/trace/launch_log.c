#include "trace/launch_log.h"

static void entry_unlink(struct launch_log *log, struct logged_launch *entry)
{
    if (entry->removed)
        return;
    entry->removed = true;
    if (entry->previous != NONE)
        log->entries.items[entry->previous].next = entry->next;
    if (entry->next != NONE)
        log->entries.items[entry->next].previous = entry->previous;
    else
        log->end = entry->previous + 1;
}

bool launch_log_add(struct launch_log *log, uint32_t stream, uint32_t launch, bool inferred)
{
    uint32_t earlier = map_get(&log->by_stream, stream, 0), position = log->entries.count;

    if (earlier != NONE) {
        if (log->entries.items[earlier].launch >= launch)
            return false;
        log->entries.items[earlier].superseded = position;
        entry_unlink(log, &log->entries.items[earlier]);
    }
    if (log->end)
        log->entries.items[log->end - 1].next = position;
    array_push(&log->entries,
               (struct logged_launch){launch, stream, log->end - 1, NONE, NONE, inferred, false});
    log->end = position + 1;
    map_put(&log->by_stream, stream, 0, position);
    return true;
}

void launch_log_remove(struct launch_log *log, uint32_t stream, uint32_t launch)
{
    uint32_t position = map_get(&log->by_stream, stream, 0);

    if (position != NONE && log->entries.items[position].launch <= launch)
        entry_unlink(log, &log->entries.items[position]);
}

void launch_log_free(struct launch_log *log)
{
    array_free(&log->entries);
    map_free(&log->by_stream);
    log->end = 0;
}
