/* Goes through a process's actions in order of issue, and binds each wait as it comes. A stream or
 * device sync is bound to a stream that was idle when the call returned. A wait for an event is
 * bound to the best of its candidates (candidates.c). */
#include "trace/import/infer/bind.h"

#include "base/number.h"
#include "trace/import/infer/event_ids.h"

enum {
    /* The streams that a wait is tried on, besides that of the next launch. */
    TARGET_LIMIT = 8
};

static void state_add(struct wait_binder *binder, const struct sync_action *action,
                      int64_t ready_ns)
{
    struct stream_history *history = &binder->streams[action->link.stream];
    uint32_t launches =
        history->states.count ? history->states.items[history->states.count - 1].launches : 0;
    bool is_launch = action->role == CALL_LAUNCH;
    struct stream_point state = {ready_ns,       action->call, launches + is_launch,
                                 action->joiner, is_launch,    false};

    array_push(&history->states, state);
    if (binder->shortlists)
        launch_log_add(&binder->shortlist.worked, action->link.stream, action->call, false);
    if (binder->shortlists && is_launch)
        launch_log_add(&binder->shortlist.unawaited, action->link.stream, action->call, false);
}

/* Where ACTION's thread is working: on the stream that it has just joined others into, or else on
 * that of its last launch. NONE in a process that launches nothing. */
static uint32_t likely_stream(const struct wait_binder *binder, const struct sync_action *action)
{
    const struct thread_history *thread = &binder->threads[action->thread];
    uint32_t launch = thread->last_launch != NONE ? thread->last_launch : binder->last_launch;

    if (thread->run_length >= 2)
        return thread->run_stream;
    if (launch == NONE)
        launch = action->next_launch;
    return launch == NONE ? NONE : binder->actions[launch].stated.stream;
}

static void launch_visit(struct wait_binder *binder, uint32_t index)
{
    const struct sync_action *action = &binder->actions[index];
    struct thread_history *thread = &binder->threads[action->thread];

    state_add(binder, action, action->end_ns);
    binder->streams[action->link.stream].upcoming = action->next_on_stream;
    binder->last_launch = thread->last_launch = index;
    thread->run_stream = NONE;
    thread->run_length = 0;
}

static void record_visit(struct wait_binder *binder, uint32_t index)
{
    struct sync_action *action = &binder->actions[index];

    action->likely_stream =
        action->stated.stream != NONE ? action->stated.stream : likely_stream(binder, action);
    if (action->likely_stream != NONE)
        array_push(&binder->streams[action->likely_stream].records, index);
}

static uint64_t launch_key(const struct wait_binder *binder, uint32_t launch)
{
    if (launch == NONE)
        return 0;
    return hash_mix((uint64_t)binder->actions[launch].stated.stream << 32 |
                    binder->actions[launch].name);
}

static struct waiter target_of(const struct wait_binder *binder, uint32_t wait, uint32_t stream)
{
    const struct sync_action *action = &binder->actions[wait];
    struct waiter target = {action->start_ns, action->end_ns, .wait = wait, .stream = stream};
    uint32_t next = stream == NONE ? action->next_launch : binder->streams[stream].upcoming;

    target.range = event_ids_range(binder, wait);
    target.site = launch_key(binder, binder->threads[action->thread].last_launch) +
                  hash_mix(launch_key(binder, next) + stream);
    if (stream == NONE)
        return target;
    target.free_ns = target.deadline_ns = INT64_MAX;
    if (next != NONE) {
        target.free_ns = MAX(binder->trace->calls.items[binder->actions[next].call].start_ns,
                             history_ready_ns(&binder->streams[stream]));
        target.deadline_ns = binder->actions[next].start_ns;
    }
    return target;
}

static void wait_bind(struct wait_binder *binder, uint32_t wait,
                      const struct wait_candidate *source)
{
    struct sync_action *action = &binder->actions[wait];
    struct thread_history *thread = &binder->threads[action->thread];
    struct stream_history *from = &binder->streams[source->link.source];
    uint32_t stream = source->link.stream, record = source->link.record;

    action->link = source->link;
    if (record != NONE) {
        binder->actions[record].claimed = true;
        binder->actions[record].link.stream = source->link.source;
        from->last_record = from->last_record == NONE ? record : MAX(from->last_record, record);
    }
    if (action->event >= 0)
        map_put(&binder->by_event, action->event, 0, wait);
    if (stream == NONE)
        return;
    thread->run_length = thread->run_stream == stream ? thread->run_length + 1 : 1;
    thread->run_stream = stream;
    binder->last_wait = thread->last_wait = wait;
    if (!source->adds_order)
        return;
    for (uint32_t i = source->state + 1; i-- && !from->states.items[i].awaited;)
        from->states.items[i].awaited = true;
    if (binder->shortlists) {
        launch_log_remove(&binder->shortlist.unawaited, source->link.source,
                          from->states.items[source->state].call);
        launch_log_add(&binder->shortlist.awaited, source->link.source, action->call, false);
    }
    state_add(binder, action, MAX(history_ready_ns(&binder->streams[stream]), source->ready_ns));
    map_put(&binder->known, stream, source->link.source, source->state);
}

/* The event of TARGET's wait was waited for before, at the action EARLIER. Was it recorded since?
 */
static struct wait_candidate source_renew(struct wait_binder *binder, const struct waiter *target,
                                          uint32_t earlier)
{
    const struct sync_action *before = &binder->actions[earlier];
    struct wait_candidate kept = candidate_score(binder, target, before->link), renewed;
    bool same_turn = target->stream == NONE ? before->link.stream != NONE
                                            : kept.adds_order || earlier == binder->last_wait ||
                                                  event_is_single_use(binder, before->event);

    if (kept.found && binder->count_records)
        return kept;
    if (kept.found && same_turn) {
        renewed =
            candidate_find(binder, target, (struct candidate_filter){earlier, .only_spare = true});
        return renewed.found && (renewed.adjacent || (renewed.tight && !kept.adds_order)) ? renewed
                                                                                          : kept;
    }
    renewed = candidate_find(binder, target, (struct candidate_filter){.after = earlier});
    return renewed.found ? renewed : kept;
}

static struct wait_candidate source_choose(struct wait_binder *binder, const struct waiter *target)
{
    const struct sync_action *action = &binder->actions[target->wait];
    uint32_t earlier = action->event < 0 ? NONE : map_get(&binder->by_event, action->event, 0);
    bool has_hint = action->stated.source != NONE || action->stated.record != NONE;

    if (earlier != NONE && !has_hint && !action->optional)
        return source_renew(binder, target, earlier);

    /* Where other waits have their links, one without was for something that the profile missed.
     * Where records are not logged, the order of the host's calls says nothing about events. */
    bool only_tight = action->optional || (!has_hint && binder->has_links) ||
                      (!has_hint && target->stream == NONE && !binder->has_records);

    return candidate_find(binder, target,
                          (struct candidate_filter){.after = NONE, .only_tight = only_tight});
}

/* Lists the streams that launch next and have no wait yet, the sooner first, and returns their
 * number. */
static uint32_t targets_list(const struct wait_binder *binder, uint32_t streams[TARGET_LIMIT])
{
    uint32_t count = 0;

    array_each (stream, &binder->active_streams) {
        const struct stream_history *history = &binder->streams[*stream];
        uint32_t upcoming = history->upcoming, at = count;

        if (upcoming == NONE ||
            (history->states.count && !history->states.items[history->states.count - 1].is_launch))
            continue;
        count += count < TARGET_LIMIT;
        for (; at && binder->streams[streams[at - 1]].upcoming > upcoming; at--)
            if (at < TARGET_LIMIT)
                streams[at] = streams[at - 1];
        if (at < TARGET_LIMIT)
            streams[at] = *stream;
    }
    return count;
}

/* Whether no stream wait comes between the action WAIT and the next launch on STREAM. */
static bool is_last_chance(const struct wait_binder *binder, uint32_t wait, uint32_t stream)
{
    uint32_t launch = binder->streams[stream].upcoming;

    for (uint32_t i = wait + 1; i < launch; i++)
        if (binder->actions[i].role == CALL_STREAM_WAIT)
            return false;
    return true;
}

/* Finds a stream other than NEAR whose next op was held up in a way that this wait explains. */
static struct wait_candidate held_target_find(struct wait_binder *binder, uint32_t wait,
                                              uint32_t near, bool urgent, struct waiter *target)
{
    uint32_t streams[TARGET_LIMIT], count = targets_list(binder, streams);

    for (uint32_t i = 0; i < count; i++) {
        if (urgent && !is_last_chance(binder, wait, streams[i]))
            break;
        if (streams[i] == near)
            continue;
        *target = target_of(binder, wait, streams[i]);

        struct wait_candidate source = candidate_find(
            binder, target, (struct candidate_filter){.after = NONE, .only_tight = true});

        if (source.found && source.score > 0)
            return source;
    }
    return (struct wait_candidate){.found = false};
}

/* Gives the source of the thread's previous wait to the next stream that lacks it. */
static struct wait_candidate fan_out_find(struct wait_binder *binder, uint32_t wait,
                                          struct waiter *target)
{
    const struct wait_link *last =
        &binder->actions[binder->threads[binder->actions[wait].thread].last_wait].link;
    uint32_t streams[TARGET_LIMIT], count = targets_list(binder, streams);

    for (uint32_t i = 0; i < count; i++) {
        *target = target_of(binder, wait, streams[i]);

        struct wait_candidate source = candidate_score(binder, target, *last);

        if (source.found && source.adds_order && source.score > 0)
            return source;
    }
    return (struct wait_candidate){.found = false};
}

/* A wait whose own stream is unknown. It is usually for the stream of the thread's next launch; of
 * several in a row, the others join more branches into that, or fork more. */
static struct wait_candidate target_choose(struct wait_binder *binder, uint32_t wait,
                                           struct waiter *target)
{
    const struct sync_action *action = &binder->actions[wait];
    const struct thread_history *thread = &binder->threads[action->thread];
    uint32_t near = binder->actions[action->next_launch].stated.stream;
    struct waiter other;

    *target = target_of(binder, wait, near);

    struct wait_candidate source = source_choose(binder, target);
    bool by_idiom = binder->has_records && !binder->has_links;

    if (source.found && source.tight)
        return source;
    if (thread->run_length && !source.joins && (!by_idiom || source.awaited))
        source.found = false;

    struct wait_candidate held = held_target_find(binder, wait, near, source.found, &other);

    if (!held.found && !source.found && thread->run_length && by_idiom)
        held = fan_out_find(binder, wait, &other);
    if (!held.found)
        return source;
    *target = other;
    return held;
}

static void event_wait_visit(struct wait_binder *binder, uint32_t wait)
{
    struct sync_action *action = &binder->actions[wait];
    bool has_target = action->role != CALL_STREAM_WAIT || action->stated.stream != NONE;
    struct waiter target = target_of(binder, wait, action->stated.stream);
    struct wait_candidate source = {.found = false};

    if (has_target && action->stated.source != NONE && action->stated.after != NONE) {
        /* What the profile states holds whatever the times say, but a query may have failed. */
        if (!action->optional)
            target.deadline_ns = INT64_MAX;
        source = candidate_score(binder, &target, action->stated);
    } else if (has_target) {
        source = source_choose(binder, &target);
    } else if (action->next_launch != NONE) {
        source = target_choose(binder, wait, &target);
    }
    if (source.found) {
        candidate_confirm(binder, &target, &source);
        wait_bind(binder, wait, &source);
    } else {
        action->link.source = NONE;
    }
}

enum {
    /* cudaFree is taken to have waited for the device only if that took longer than this. */
    FREE_WAIT_NS = 30000
};

/* The stream that became idle last while ACTION was waiting, or NONE. */
static uint32_t last_idle_find(const struct wait_binder *binder, const struct sync_action *action)
{
    int64_t latest_ns = action->start_ns;
    uint32_t found = NONE;

    array_each (stream, &binder->active_streams) {
        int64_t ready_ns = history_ready_ns(&binder->streams[*stream]);

        if (ready_ns > latest_ns && ready_ns <= action->end_ns) {
            latest_ns = ready_ns;
            found = *stream;
        }
    }
    return found;
}

static uint32_t synced_stream_find(const struct wait_binder *binder,
                                   const struct sync_action *action)
{
    uint32_t likely = likely_stream(binder, action), idle = last_idle_find(binder, action);
    int64_t likely_ns = likely == NONE ? INT64_MAX : history_ready_ns(&binder->streams[likely]);

    if (action->optional)
        return idle;
    /* With one stream there is no choice, even if the two clocks have drifted apart. */
    if (binder->active_streams.count == 1)
        return likely;
    if (likely_ns > action->end_ns)
        return idle;
    if (idle == NONE || likely_ns >= action->end_ns - WAKE_NS)
        return likely;
    return history_ready_ns(&binder->streams[idle]) >= action->end_ns - WAKE_NS ? idle : likely;
}

/* Whether ACTION returned only once the device of STREAM had run out of work, which took a while.
 */
static bool device_was_drained(const struct wait_binder *binder, const struct sync_action *action,
                               uint32_t stream)
{
    const struct stream *streams = binder->trace->streams.items;

    array_each (other, &binder->active_streams)
        if (streams[*other].device == streams[stream].device &&
            history_ready_ns(&binder->streams[*other]) > action->end_ns)
            return false;
    return !action->optional ||
           history_ready_ns(&binder->streams[stream]) > action->start_ns + FREE_WAIT_NS;
}

/* A device sync with no stream waits for all devices, which is wrong if one of them stayed busy. */
static uint32_t synced_device_find(const struct wait_binder *binder,
                                   const struct sync_action *action)
{
    uint32_t idle = last_idle_find(binder, action), likely = likely_stream(binder, action);
    bool several = false;

    array_each (stream, &binder->active_streams)
        several |= trace_stream_device(binder->trace, *stream) !=
                   trace_stream_device(binder->trace, binder->active_streams.items[0]);
    if (!several && !action->optional)
        return NONE;
    if (idle != NONE && device_was_drained(binder, action, idle))
        return idle;
    return action->optional ? NONE : likely;
}

/* Binds a sync or query of a stream or a device. */
static void sync_visit(const struct wait_binder *binder, struct sync_action *action)
{
    uint32_t stream = action->stated.stream;

    if (stream == NONE && action->role == CALL_DEVICE_SYNC)
        action->link.stream = synced_device_find(binder, action);
    else if (stream == NONE)
        action->link.stream = synced_stream_find(binder, action);
    else if (action->optional && history_ready_ns(&binder->streams[stream]) > action->end_ns)
        action->link.stream = NONE;
}

static void history_clear(struct wait_binder *binder, uint32_t stream)
{
    if (stream == NONE)
        return;

    struct stream_history *history = &binder->streams[stream];

    history->states.count = history->records.count = 0;
    history->last_record = history->upcoming = NONE;
}

/* Notes the process's streams, and where each launches first. */
static void round_prepare(struct wait_binder *binder)
{
    for (uint32_t i = binder->first; i < binder->end; i++) {
        history_clear(binder, binder->actions[i].stated.stream);
        history_clear(binder, binder->actions[i].stated.source);
    }
    binder->active_streams.count = 0;
    binder->last_launch = binder->last_wait = NONE;
    map_free(&binder->known);
    map_free(&binder->by_event);
    for (uint32_t i = binder->first; i < binder->end; i++) {
        struct sync_action *action = &binder->actions[i];

        binder->threads[action->thread] = (struct thread_history){NONE, NONE, NONE, 0};
        binder->has_records |= action->role == CALL_RECORD;
        binder->has_links |= action->role == CALL_STREAM_WAIT && action->stated.source != NONE;
        action->link = action->stated;
        action->spare = !binder->learning && !action->claimed;
        action->claimed = false;
        if (action->role != CALL_LAUNCH || binder->streams[action->stated.stream].upcoming != NONE)
            continue;
        binder->streams[action->stated.stream].upcoming = i;
        if (binder->active_streams.count < STREAM_LIMIT)
            array_push(&binder->active_streams, action->stated.stream);
    }
}

static void round_run(struct wait_binder *binder, bool learning)
{
    binder->learning = learning;
    round_prepare(binder);
    shortlist_restart(binder);
    for (uint32_t i = binder->first; i < binder->end; i++) {
        struct sync_action *action = &binder->actions[i];

        if (action->role == CALL_LAUNCH)
            launch_visit(binder, i);
        else if (action->role == CALL_RECORD)
            record_visit(binder, i);
        else if (action_awaits_event(action))
            event_wait_visit(binder, i);
        else
            sync_visit(binder, action);
    }
}

void actions_bind(action_array *actions, const struct trace *trace, bool count_records)
{
    struct stream_history *streams = zeroed_new(trace->streams.count, sizeof *streams);
    struct thread_history *threads = zeroed_new(trace->threads.count, sizeof *threads);

    for (uint32_t first = 0, end = 0; first < actions->count; first = end) {
        while (end < actions->count && action_process(trace, &actions->items[end]) ==
                                           action_process(trace, &actions->items[first]))
            end++;

        struct wait_binder binder = {
            trace, actions->items, first, end, streams, threads, .count_records = count_records};

        event_ids_order(&binder);
        round_run(&binder, true);
        round_run(&binder, false);
        event_ids_assign_rows(&binder);
        array_free(&binder.active_streams);
        array_free(&binder.all_records);
        shortlist_free(&binder.shortlist);
        array_free(&binder.single_use);
        map_free(&binder.known);
        map_free(&binder.by_event);
        map_free(&binder.confirmed);
        map_free(&binder.refuted);
    }
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        array_free(&streams[i].states);
        array_free(&streams[i].records);
    }
    free(streams);
    free(threads);
}
