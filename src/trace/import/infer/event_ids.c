/* PyTorch creates an event when it first records it, and CUPTI numbers events as they are created.
 * So the ids of events that are used once follow the order of their records. */
#include "trace/import/infer/event_ids.h"

#include "base/number.h"

enum {
    NEIGHBOUR_LIMIT = 64,
    LIFETIME_SHARE = 4, /* an event that outlives a quarter of the trace may be reused */
};

static int event_compare(const void *left, const void *right)
{
    return COMPARE(((const struct single_use_event *)left)->event,
                   ((const struct single_use_event *)right)->event);
}

/* Lists every event. One that is kept for reuse is waited for throughout the trace, with others in
 * between. */
static void events_list(struct wait_binder *binder)
{
    struct map by_event = {0};
    int64_t last_event = -1;

    for (uint32_t i = binder->first; i < binder->end; i++) {
        struct sync_action *action = &binder->actions[i];
        struct single_use_event single_use = {action->event, i,
                                              (int64_t)binder->all_records.count - 1, false};

        action->place = action->role == CALL_RECORD ? binder->all_records.count : NONE;
        if (action->role == CALL_RECORD)
            array_push(&binder->all_records, i);
        if (!action_awaits_event(action) || action->event < 0)
            continue;

        uint32_t seen = map_get(&by_event, action->event, 0);

        if (seen >= binder->single_use.count) {
            map_put(&by_event, action->event, 0, binder->single_use.count);
            array_push(&binder->single_use, single_use);
        } else if (action->event != last_event && !binder->count_records &&
                   i - binder->single_use.items[seen].wait >
                       (binder->end - binder->first) / LIFETIME_SHARE) {
            binder->single_use.items[seen].reused = true;
        }
        last_event = action->event;
    }
    map_free(&by_event);
}

/* The least number of records from that of the single-use event FROM to that of the later one TO.
 */
static int64_t distance(const struct wait_binder *binder, uint32_t from, uint32_t to)
{
    const struct single_use_event *single_use = binder->single_use.items;

    return binder->count_records ? MIN(single_use[to].event - single_use[from].event, NONE)
                                 : to - from;
}

void event_ids_order(struct wait_binder *binder)
{
    uint32_t kept = 0;

    events_list(binder);
    array_each (single_use, &binder->single_use)
        if (!single_use->reused && single_use->latest >= 0)
            binder->single_use.items[kept++] = *single_use;
    binder->single_use.count = kept;
    array_sort(&binder->single_use, event_compare);
    for (uint32_t i = kept; i--;) {
        struct single_use_event *single_use = &binder->single_use.items[i];

        binder->actions[single_use->wait].place = i;
        if (i + 1 < kept)
            single_use->latest =
                MAX(MIN(single_use->latest, single_use[1].latest - distance(binder, i, i + 1)), -1);
    }
}

static int id_compare(const void *event, const void *single_use)
{
    return COMPARE(*(const int64_t *)event, ((const struct single_use_event *)single_use)->event);
}

bool event_is_single_use(const struct wait_binder *binder, int64_t event)
{
    return binder->single_use.count &&
           bsearch(&event, binder->single_use.items, binder->single_use.count,
                   sizeof(struct single_use_event), id_compare);
}

/* The place of the record that the single-use event at PLACE was bound to before the action NOW, or
 * -1. */
static int64_t bound_place(const struct wait_binder *binder, uint32_t place, uint32_t now)
{
    uint32_t wait = binder->single_use.items[place].wait,
             record = binder->actions[wait].link.record;

    return wait < now && record != NONE ? (int64_t)binder->actions[record].place : -1;
}

struct record_range event_ids_range(const struct wait_binder *binder, uint32_t wait)
{
    uint32_t place = binder->actions[wait].place;
    uint32_t row = wait;

    if (place == NONE || binder->single_use.items[place].latest < 0)
        return (struct record_range){NONE, NONE};

    int64_t latest = binder->single_use.items[place].latest,
            earliest = binder->count_records ? latest : place;

    /* The waits of one row take their records in any order, and event_ids_assign_rows() sorts them.
     */
    while (row > binder->first && wait - row < STREAM_LIMIT &&
           binder->actions[row - 1].role == CALL_STREAM_WAIT)
        row--;
    for (uint32_t below = place; below-- && place - below < NEIGHBOUR_LIMIT;) {
        int64_t bound = bound_place(binder, below, row);

        if (bound >= 0) {
            if (bound + distance(binder, below, place) <= latest)
                earliest = MAX(earliest, bound + distance(binder, below, place));
            break;
        }
    }
    return (struct record_range){binder->all_records.items[MIN(earliest, latest)],
                                 binder->all_records.items[latest]};
}

static bool is_reassignable(const struct sync_action *action)
{
    return action->role == CALL_STREAM_WAIT && action->place != NONE &&
           action->stated.source == NONE && action->stated.record == NONE &&
           action->link.record != NONE;
}

static int link_compare(const void *left, const void *right)
{
    return COMPARE(((const struct wait_link *)left)->record,
                   ((const struct wait_link *)right)->record);
}

void event_ids_assign_rows(struct wait_binder *binder)
{
    struct sync_action *actions = binder->actions;
    ARRAY(struct wait_link) links = {0};

    for (uint32_t first = binder->first; first < binder->end; first += MAX(links.count, 1)) {
        links.count = 0;
        for (uint32_t i = first; i < binder->end && is_reassignable(&actions[i]); i++) {
            if (i > first && (actions[i].link.stream != actions[first].link.stream ||
                              actions[i].event < actions[i - 1].event))
                break;
            array_push(&links, actions[i].link);
        }
        array_sort(&links, link_compare);
        for (uint32_t i = 0; i < links.count; i++)
            actions[first + i].link = links.items[i];
    }
    array_free(&links);
}
