#include "trace/import/infer/shortlist.h"

#include "base/number.h"
#include "trace/import/infer/bind.h"

enum {
    FEW_STREAMS = 32,
    ENDS_TRIED = 16,
    RECENT_STREAMS = 6, /* from each log */
};

static int end_compare(const void *left, const void *right)
{
    const struct launch_end *a = left, *b = right;

    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->stream, b->stream);
}

static void logs_free(struct shortlist *shortlist)
{
    launch_log_free(&shortlist->worked);
    launch_log_free(&shortlist->unawaited);
    launch_log_free(&shortlist->awaited);
}

void shortlist_restart(struct wait_binder *binder)
{
    struct shortlist *shortlist = &binder->shortlist;

    logs_free(shortlist);
    binder->shortlists = binder->active_streams.count > FEW_STREAMS;
    if (!binder->shortlists || shortlist->ends.count)
        return;
    for (uint32_t i = binder->first; i < binder->end; i++)
        if (binder->actions[i].role == CALL_LAUNCH)
            array_push(&shortlist->ends, (struct launch_end){binder->actions[i].end_ns,
                                                             binder->actions[i].stated.stream});
    array_sort(&shortlist->ends, end_compare);
}

void shortlist_free(struct shortlist *shortlist)
{
    logs_free(shortlist);
    array_free(&shortlist->ends);
    map_free(&shortlist->confirmed);
    array_free(&shortlist->streams);
}

void shortlist_confirm(struct shortlist *shortlist, uint64_t site, uint32_t stream)
{
    uint32_t last = map_get(&shortlist->confirmed, site, 0);

    if (last == stream)
        return;
    map_put(&shortlist->confirmed, site, 0, stream);
    if (last != NONE)
        map_put(&shortlist->confirmed, site, 1, last);
}

static void stream_add(struct shortlist *shortlist, uint32_t stream)
{
    array_each (listed, &shortlist->streams)
        if (*listed == stream)
            return;
    if (stream != NONE)
        array_push(&shortlist->streams, stream);
}

static void recent_add(struct shortlist *shortlist, const struct launch_log *log)
{
    const struct logged_launch *entry = NULL;

    for (int i = 0; i < RECENT_STREAMS && (entry = launch_log_back(log, entry, 0)); i++)
        stream_add(shortlist, entry->stream);
}

static void record_add(struct wait_binder *binder, uint32_t action)
{
    if (action == NONE || binder->actions[action].role != CALL_RECORD)
        return;
    stream_add(&binder->shortlist, binder->actions[action].link.stream);
    stream_add(&binder->shortlist, binder->actions[action].likely_stream);
}

const index_array *shortlist_make(struct wait_binder *binder, const struct waiter *target,
                                  uint32_t loose_record, bool only_tight)
{
    struct shortlist *shortlist = &binder->shortlist;
    const struct launch_end *ends = shortlist->ends.items;

    if (!binder->shortlists)
        return &binder->active_streams;

    uint32_t ended = LEADING(shortlist->ends.count, ends[at].end_ns <= target->deadline_ns);

    shortlist->streams.count = 0;
    for (uint32_t i = ended; i-- && ended - i <= ENDS_TRIED && ends[i].end_ns > target->free_ns;)
        stream_add(shortlist, ends[i].stream);
    if (only_tight)
        return &shortlist->streams;
    record_add(binder, binder->actions[target->wait].stated.record);
    record_add(binder, target->range.earliest);
    record_add(binder, target->range.latest);
    record_add(binder, loose_record);
    stream_add(shortlist, map_get(&shortlist->confirmed, target->site, 0));
    stream_add(shortlist, map_get(&shortlist->confirmed, target->site, 1));
    recent_add(shortlist, &shortlist->worked);
    recent_add(shortlist, &shortlist->unawaited);
    recent_add(shortlist, &shortlist->awaited);
    return &shortlist->streams;
}
