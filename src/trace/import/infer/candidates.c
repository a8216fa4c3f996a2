/* Which record, on which stream, did a wait wait for? The times rule some candidates out, and the
 * rest are scored by the evidence for them. */
#include "base/number.h"
#include "trace/import/infer/bind.h"

/* The times outweigh the event ids, and those the idioms of programs. */
enum {
    /* The times. */
    SCORE_TIGHT = 100,    /* the target went on right after it */
    SCORE_PROMPT = 30,    /* up to this much more, the sooner it did */
    SCORE_CONFIRMED = 30, /* it did so at a repetition */
    SCORE_HOST_LATE = 25, /* the host was still waiting when it ended */
    SCORE_LATE = 3,       /* the stream would have been free before it ended */
    SCORE_REFUTED = -70,  /* it contradicted the times at repetitions */

    /* The event ids. */
    SCORE_COUNTED = 200,      /* they count the records, and so all but state which it is */
    SCORE_FORCED = 40,        /* their order leaves no other record */
    SCORE_OUT_OF_ORDER = -40, /* their order rules it out */

    /* The idioms. */
    SCORE_ADJACENT = 20,           /* the record came right before the wait */
    SCORE_LIKELY = 15,             /* it is on the stream that its thread last used */
    SCORE_ADJACENT_ELSEWHERE = 12, /* it came right before, but is on another stream */
    SCORE_FAN_OUT = 10,            /* the thread's previous wait had the same source */
    SCORE_NOT_AWAITED = 8,         /* a branch that has yet to be joined */
    SCORE_BRANCH_END = 6,          /* nothing more was launched there, for now */
    SCORE_RELAYED = -15,           /* another stream's work, which this one only waited for */
    SCORE_JOINED_LATER = -30,      /* another stream goes on to join it with its siblings */
    SCORE_REDUNDANT = -35,         /* the wait would be needless */
};

enum {
    PROMPT_NS = 3000,   /* about the least that it takes one stream to release another */
    RECORD_DEPTH = 16,  /* records looked at, going back from a starting point */
    RECORD_CHOICES = 4, /* of those, how many are weighed */
    ACTION_DEPTH = 2 * STREAM_LIMIT,
    EVIDENCE_LIMIT = 1 << 19,
};

struct candidate_search {
    struct wait_binder *binder;
    const struct waiter *target;
    const struct sync_action *wait;
    struct candidate_filter search;
    struct wait_candidate best;
    bool has_hint; /* the profile says something of the wait's event */
};

/* The last state of STREAM up to and including CALL, or NONE. */
static uint32_t state_at(const struct wait_binder *binder, uint32_t stream, uint32_t call)
{
    const struct stream_history *history = &binder->streams[stream];
    uint32_t count = history->states.count;

    if (!count || history->states.items[count - 1].call <= call)
        return count - 1;
    return LEADING(count, history->states.items[at].call <= call) - 1;
}

/* How many launches STREAM has had since STATE. */
static uint32_t lag_of(const struct wait_binder *binder, uint32_t stream, uint32_t state)
{
    const struct stream_history *history = &binder->streams[stream];

    return history->states.items[history->states.count - 1].launches -
           history->states.items[state].launches;
}

static uint64_t candidate_key(const struct wait_binder *binder, uint32_t stream, uint32_t state)
{
    return (uint64_t)stream << 32 | lag_of(binder, stream, state);
}

static uint32_t evidence_get(const struct map *counts, uint64_t site, uint64_t candidate)
{
    return map_get(counts, site, candidate) + 1; /* an absent key gives NONE */
}

static void evidence_add(struct wait_binder *binder, struct map *counts, uint64_t site,
                         uint64_t candidate)
{
    if (binder->learning && counts->count < EVIDENCE_LIMIT)
        map_put(counts, site, candidate, evidence_get(counts, site, candidate));
}

void candidate_confirm(struct wait_binder *binder, const struct waiter *target,
                       const struct wait_candidate *source)
{
    if (source->tight)
        evidence_add(binder, &binder->confirmed, target->site,
                     candidate_key(binder, source->link.source, source->state));
    if (source->tight && binder->shortlists && binder->learning)
        shortlist_confirm(&binder->shortlist, target->site, source->link.source);
}

/* What the record's place among the calls says. */
static int record_score(const struct wait_binder *binder, const struct waiter *target,
                        struct wait_candidate *source)
{
    const struct record_range *range = &target->range;
    const struct sync_action *record = &binder->actions[source->link.record];
    uint32_t stream = source->link.source;
    bool likely = record->link.stream == stream || record->likely_stream == stream;
    int score = likely ? SCORE_LIKELY : 0;

    source->adjacent =
        binder->actions[target->wait].previous == source->link.record && !record->claimed;
    if (range->latest != NONE &&
        (source->link.record < range->earliest || source->link.record > range->latest))
        score += SCORE_OUT_OF_ORDER;
    else if (source->adjacent)
        score += likely ? SCORE_ADJACENT : SCORE_ADJACENT_ELSEWHERE;
    if (source->link.record == range->earliest && source->link.record == range->latest)
        score += binder->count_records ? SCORE_COUNTED : SCORE_FORCED;
    return score;
}

/* What the work that it stands for says. */
static int state_score(const struct wait_binder *binder, const struct waiter *target,
                       const struct wait_candidate *source)
{
    const struct thread_history *thread = &binder->threads[binder->actions[target->wait].thread];
    uint32_t stream = source->link.source, record = source->link.record;
    uint32_t next = record == NONE ? NONE : binder->actions[record].next_launch;
    const struct stream_point *state = &binder->streams[stream].states.items[source->state];
    uint32_t joiner = state->joiner;
    int score = source->awaited ? 0 : SCORE_NOT_AWAITED;

    if (!lag_of(binder, stream, source->state) ||
        (next != NONE && binder->actions[next].stated.stream != stream))
        score += SCORE_BRANCH_END;
    if (!state->is_launch && (record == NONE || binder->actions[record].likely_stream != stream))
        score += SCORE_RELAYED;
    if (joiner != NONE && target->stream != NONE && joiner != target->stream)
        score += SCORE_JOINED_LATER;
    if (record == NONE && thread->last_launch != NONE &&
        binder->actions[thread->last_launch].stated.stream == stream)
        score += SCORE_LIKELY;
    if (thread->last_wait != NONE) {
        const struct wait_link *last = &binder->actions[thread->last_wait].link;

        if (last->source == stream && state_at(binder, stream, last->after) == source->state)
            score += SCORE_FAN_OUT;
    }
    return score;
}

static bool is_tight(const struct waiter *target, int64_t ready_ns)
{
    return ready_ns > target->free_ns &&
           ready_ns >= target->deadline_ns - (target->stream == NONE ? WAKE_NS : HOP_NS);
}

/* What the times say, here and at the site's repetitions. */
static int time_score(const struct wait_binder *binder, const struct waiter *target,
                      struct wait_candidate *source)
{
    uint64_t candidate = candidate_key(binder, source->link.source, source->state);
    uint32_t confirmed =
        binder->learning ? 0 : evidence_get(&binder->confirmed, target->site, candidate);
    uint32_t refuted =
        binder->learning ? 0 : evidence_get(&binder->refuted, target->site, candidate);
    bool on_host = target->stream == NONE, late = source->ready_ns > target->free_ns;

    source->tight = is_tight(target, source->ready_ns);
    if (refuted > confirmed && !on_host)
        return source->tight ? SCORE_TIGHT + SCORE_REFUTED : SCORE_REFUTED;
    if (source->tight)
        return SCORE_TIGHT + (int64_t)SCORE_PROMPT * PROMPT_NS /
                                 MAX(target->deadline_ns - source->ready_ns, PROMPT_NS);
    return (confirmed ? SCORE_CONFIRMED : 0) + (!late ? 0 : on_host ? SCORE_HOST_LATE : SCORE_LATE);
}

struct wait_candidate candidate_score(const struct wait_binder *binder, const struct waiter *target,
                                      struct wait_link link)
{
    struct wait_candidate source = {
        .link = link, .state = state_at(binder, link.source, link.after), .ready_ns = INT64_MIN};

    source.link.stream = target->stream;
    if (source.state != NONE) {
        const struct stream_point *state = &binder->streams[link.source].states.items[source.state];

        if (state->ready_ns > target->deadline_ns)
            return source;

        uint32_t known = map_get(&binder->known, target->stream, link.source);

        source.ready_ns = state->ready_ns;
        source.awaited = state->awaited;
        source.joins = state->joiner != NONE && state->joiner == target->stream;
        source.adds_order =
            link.source != target->stream && (known == NONE || source.state > known);
    }
    source.found = true;
    source.score = source.adds_order
                       ? time_score(binder, target, &source) + state_score(binder, target, &source)
                       : SCORE_REDUNDANT;
    if (link.record != NONE)
        source.score += record_score(binder, target, &source);
    return source;
}

/* Of equals, the later work is the likelier, and of two records of the same work the earlier. */
static bool is_better(const struct wait_binder *binder, const struct wait_candidate *a,
                      const struct wait_candidate *b)
{
    if (!b->found || a->score != b->score)
        return !b->found || a->score > b->score;
    if (a->tight && b->tight && a->ready_ns != b->ready_ns)
        return a->ready_ns > b->ready_ns;
    if (a->state == NONE || b->state == NONE)
        return b->state == NONE && a->link.after > b->link.after;

    uint32_t a_call = binder->streams[a->link.source].states.items[a->state].call;
    uint32_t b_call = binder->streams[b->link.source].states.items[b->state].call;

    return a_call != b_call ? a_call > b_call : a->link.after < b->link.after;
}

static void consider(struct candidate_search *finder, struct wait_link link)
{
    struct wait_candidate source = candidate_score(finder->binder, finder->target, link);

    /* A wait that the profile says nothing about may be needless, or concern an idle stream. */
    if (!source.found || (!finder->has_hint && (!source.adds_order || source.score <= 0)) ||
        (finder->search.only_tight && !source.tight))
        return;
    if (is_better(finder->binder, &source, &finder->best))
        finder->best = source;
}

static bool record_is_free(const struct candidate_search *finder, uint32_t index, uint32_t stream)
{
    const struct sync_action *record = &finder->binder->actions[index];

    if (record->link.stream != NONE && record->link.stream != stream)
        return false;
    if (finder->wait->stated.record != NONE)
        return index == finder->wait->stated.record;
    if (finder->search.after != NONE && index < finder->search.after)
        return false;
    /* With an id, a record that is claimed is another event's. */
    return finder->search.only_spare ? record->spare && !record->claimed
                                     : !record->claimed || finder->wait->event < 0;
}

/* Returns whether the record could be taken. */
static bool record_consider(struct candidate_search *finder, uint32_t record, uint32_t stream)
{
    if (record == NONE || !record_is_free(finder, record, stream))
        return false;
    consider(finder,
             (struct wait_link){NONE, record, stream, finder->binder->actions[record].call});
    return true;
}

/* The last of the sorted RECORDS that come before the call END. */
static void records_consider(struct candidate_search *finder, const index_array *records,
                             uint32_t first, uint32_t end, uint32_t stream)
{
    const struct sync_action *actions = finder->binder->actions;
    uint32_t count = LEADING(records->count, actions[records->items[at]].call < end);
    uint32_t wanted = finder->search.only_tight ? 2 : RECORD_CHOICES;

    for (uint32_t i = count, taken = 0; i-- && count - i <= RECORD_DEPTH && taken < wanted;) {
        if (actions[records->items[i]].call < first)
            break;
        taken += record_consider(finder, records->items[i], stream);
    }
}

/* The thread's latest record that is unclaimed and tells nothing of its stream by its place: as in
 * `a.wait_stream(b)`, or in a row of records. */
static uint32_t loose_record_find(const struct candidate_search *finder)
{
    const struct sync_action *actions = finder->binder->actions;
    uint32_t at = finder->wait->previous;

    for (int depth = 0; at != NONE && depth < ACTION_DEPTH; depth++, at = actions[at].previous) {
        uint32_t before = actions[at].previous;

        if (actions[at].role == CALL_RECORD && !actions[at].claimed &&
            (!depth || before == NONE || actions[before].role != CALL_LAUNCH))
            return at;
    }
    return NONE;
}

static void stream_consider(struct candidate_search *finder, uint32_t stream, uint32_t loose_record)
{
    struct wait_binder *binder = finder->binder;
    const struct waiter *target = finder->target;
    const struct stream_history *history = &binder->streams[stream];
    const struct stream_point *states = history->states.items;
    uint32_t count = history->states.count, end = finder->wait->call;
    uint32_t ended = history_ready_ns(history) <= target->deadline_ns
                         ? count
                         : LEADING(count, states[at].ready_ns <= target->deadline_ns);
    bool late = ended && states[ended - 1].ready_ns > target->free_ns;
    bool tight = ended && is_tight(target, states[ended - 1].ready_ns);

    if (ended < count) {
        end = states[ended].call;
        if (!finder->search.only_tight && stream != target->stream)
            evidence_add(binder, &binder->refuted, target->site,
                         candidate_key(binder, stream, count - 1));
    }
    if (finder->search.only_tight && !tight)
        return;
    /* An absent key gives NONE, and so 0. */
    if (!finder->has_hint && ended <= map_get(&binder->known, target->stream, stream) + 1)
        return;
    if (!binder->has_records) {
        if (ended && (ended == count || late || finder->wait->stated.source != NONE))
            consider(finder, (struct wait_link){NONE, NONE, stream, states[ended - 1].call});
        return;
    }
    records_consider(finder, &history->records, 0, end, stream);
    record_consider(finder, history->last_record, stream);
    record_consider(finder, loose_record, stream);
    record_consider(finder, finder->wait->stated.record, stream);
    if (target->range.latest != NONE) {
        uint32_t latest = target->range.latest;

        if (binder->actions[latest].call + 1 < end)
            records_consider(finder, &history->records, 0, binder->actions[latest].call + 1,
                             stream);
        if (binder->count_records)
            record_consider(finder, latest, stream);
    }
    /* If the times speak for this stream, any record made meanwhile may have been on it. */
    if (tight)
        records_consider(finder, &binder->all_records, states[ended - 1].call, end, stream);
}

struct wait_candidate candidate_find(struct wait_binder *binder, const struct waiter *target,
                                     struct candidate_filter search)
{
    const struct sync_action *wait = &binder->actions[target->wait];
    struct candidate_search finder = {binder, target, wait, search,
                                      .has_hint = wait->event >= 0 || wait->stated.source != NONE ||
                                                  wait->stated.record != NONE};
    uint32_t loose_record = loose_record_find(&finder);

    if (wait->stated.source != NONE) {
        stream_consider(&finder, wait->stated.source, loose_record);
    } else {
        const index_array *streams =
            shortlist_make(binder, target, loose_record, search.only_tight);

        array_each (stream, streams)
            stream_consider(&finder, *stream, loose_record);
    }

    /* Work that has a claimed record already needs no second, which a later wait may. */
    struct wait_candidate *best = &finder.best;
    uint32_t other = best->found ? binder->streams[best->link.source].last_record : NONE;

    if (other != NONE && best->link.record != NONE && wait->event < 0 &&
        wait->stated.record == NONE &&
        binder->actions[best->link.record].likely_stream != best->link.source &&
        state_at(binder, best->link.source, binder->actions[other].call) == best->state) {
        best->link.record = other;
        best->link.after = binder->actions[other].call;
    }
    return *best;
}
