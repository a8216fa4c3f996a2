/* Finds the conflicts and the host's rewrites, weighs the doubts, and groups the repeats. */
#include "base/number.h"
#include "base/text.h"
#include "model/races/inquest.h"
#include "model/unseen.h"

/* What is known of a deed. */
struct witness {
    uint32_t site; /* equal for repeats */
    /* The starts of the latest calls before it that may have waited to free memory, and whose order
     * the trace lacks. */
    int64_t freed_ns, hidden_ns;
};

struct gathering {
    const struct inquest *inquest;
    struct witness *witnesses;
    struct map groups; /* the two sites and the doubt, to the race */
};

/* What DEED has in common with its repeats. NONE when out of memory. */
static uint32_t site_number(const struct inquest *inquest, struct map *sites, uint32_t deed)
{
    const struct capture *capture = inquest->capture;
    const struct op *op = inquest_op(inquest, deed);
    uint32_t label = inquest_label(inquest, op->call), at = capture_first_frame(capture, deed);
    struct frame frame =
        at < capture_first_frame(capture, deed + 1) ? capture->frames.items[at] : (struct frame){0};
    const uint32_t traits[] = {op->name, inquest_launch(inquest, deed)->stream, label, frame.file,
                               frame.line};

    return label == NONE ? NONE : traits_number(sites, traits, LENGTH(traits));
}

static int witnesses_hear(struct gathering *gathering)
{
    const struct inquest *inquest = gathering->inquest;
    const struct trace *trace = inquest->trace;
    const struct call *call = inquest_call(inquest, 0);
    struct witness witness = {0, INT64_MIN, INT64_MIN};
    struct map sites = {0};

    for (uint32_t deed = 0; witness.site != NONE && deed < inquest->capture->deeds.count; deed++) {
        for (; call <= inquest_call(inquest, deed); call++) {
            if (call->role == CALL_OTHER && text_starts(trace_name(trace, call->name), "cudaFree"))
                witness.freed_ns = call->start_ns;
            if (call_hides_order(trace, call))
                witness.hidden_ns = call->start_ns;
        }
        witness.site = site_number(inquest, &sites, deed);
        gathering->witnesses[deed] = witness;
    }
    map_free(&sites);
    return witness.site == NONE ? -1 : 0;
}

static enum doubt conflict_doubt(const struct gathering *gathering, const struct conflict *conflict)
{
    const struct inquest *inquest = gathering->inquest;
    const struct deed *deeds = inquest->capture->deeds.items;
    const struct witness *second = &gathering->witnesses[conflict->second];
    int64_t from_ns = inquest_call(inquest, conflict->first)->start_ns;
    int64_t until_ns = inquest_call(inquest, conflict->second)->start_ns;

    if (second->hidden_ns >= from_ns)
        return DOUBT_UNMODELLED;
    if (precedence_awaited_ns(inquest->precedence, conflict->first) <= until_ns)
        return DOUBT_THREADS;
    if (second->freed_ns > from_ns)
        return DOUBT_FREED;
    if (deeds[conflict->first].kind == DEED_OPAQUE || deeds[conflict->second].kind == DEED_OPAQUE)
        return DOUBT_OPAQUE;
    return conflict->exact ? DOUBT_NONE : DOUBT_CONSERVATIVE;
}

/* A replay sees only what is left at the end, so the latest step makes the best example. */
static bool example_is_better(const struct inquest *inquest, const struct conflict *a,
                              const struct conflict *b)
{
    const struct interval *tasks = inquest->run->tasks;
    const struct deed *deeds = inquest->capture->deeds.items;

    if (a->second == NONE)
        return false;

    uint32_t a_step = inquest_step(inquest, inquest->launches[a->second]);
    uint32_t b_step = inquest_step(inquest, inquest->launches[b->second]);

    if (a_step != b_step)
        return a_step > b_step;
    return tasks[deeds[a->second].op].end_ns - tasks[deeds[a->first].op].start_ns <
           tasks[deeds[b->second].op].end_ns - tasks[deeds[b->first].op].start_ns;
}

/* Pairs come by `second`, and then by `first`. Each side of a race has one stream. */
static int wait_add(deed_pair_array *waits, struct deed_pair pair)
{
    struct deed_pair *last = waits->count ? &waits->items[waits->count - 1] : NULL;

    if (!last || (pair.first > last->first && (pair.second != last->second || pair.second == NONE)))
        return array_push(waits, pair);
    last->first = MAX(last->first, pair.first);
    return 0;
}

static int conflict_file(struct gathering *gathering, const struct conflict *conflict,
                         enum doubt doubt)
{
    struct races *races = gathering->inquest->races;
    struct deed_pair pair = {conflict->first, conflict->second};
    uint64_t sites = (uint64_t)gathering->witnesses[pair.first].site << 32 |
                     (pair.second == NONE ? NONE : gathering->witnesses[pair.second].site);
    uint32_t index = map_get(&gathering->groups, sites, doubt);

    if (index == NONE) {
        index = races->races.count;
        races->certain += !doubt;
        if (array_push(&races->races,
                       (struct race){.conflict = *conflict, .doubt = doubt, .fixed_with = NONE}) ||
            map_put(&gathering->groups, sites, doubt, index))
            return -1;
    }

    struct race *race = &races->races.items[index];

    if (example_is_better(gathering->inquest, conflict, &race->conflict))
        race->conflict = *conflict;
    if (race->pair_count++ < RACE_LISTED_PAIRS && array_push(&race->pairs, pair))
        return -1;
    return wait_add(&race->waits, pair);
}

static int conflicts_gather(struct gathering *gathering)
{
    const struct inquest *inquest = gathering->inquest;
    index_array rivals = {0};
    bool meet_later = false;
    int rc = 0;

    for (uint32_t deed = 0; !rc && deed < inquest->capture->deeds.count; deed++) {
        rc = precedence_rivals(inquest->precedence, deed, &rivals);
        for (uint32_t i = 0; !rc && i < rivals.count; i++) {
            struct conflict conflict;

            if (conflict_between(&conflict, &inquest->layout, rivals.items[i], deed))
                rc = conflict_file(gathering, &conflict, conflict_doubt(gathering, &conflict));
            else
                meet_later = meet_later || inquest_may_meet_later(inquest, rivals.items[i], deed);
        }
    }
    array_free(&rivals);
    if (meet_later)
        warnings_add(
            &inquest->races->unchecked,
            "Buffers that take turns: an op of the first captured step may still run when "
            "a step after the last uses its buffer again. `record --capture=%u` shows that",
            inquest->races->steps + 1);
    return rc;
}

/* Whether the change that was seen in UPLOAD's source may be an op's work, and not the host's. */
static bool op_rewrote(const struct inquest *inquest, const struct conflict *upload)
{
    const struct deed *deed = &inquest->capture->deeds.items[upload->first];
    uint64_t end = upload->address + (uint64_t)deed_extent_bytes(deed, &deed->from);

    array_each (touch, &inquest->capture->touches)
        if (touch_writes(touch) && touch->address < end && upload->address < touch_end(touch) &&
            inquest_call(inquest, touch->deed)->start_ns < deed->rewritten_ns &&
            precedence_awaited_ns(inquest->precedence, touch->deed) >
                inquest_call(inquest, upload->first)->start_ns)
            return true;
    return false;
}

/* A rewrite that is seen at a host wait may be another thread's, and as late as that wait's end. */
static bool upload_was_awaited(const struct inquest *inquest, uint32_t upload)
{
    const struct trace *trace = inquest->trace;
    int64_t seen_ns = inquest->capture->deeds.items[upload].rewritten_ns;
    uint32_t at = trace_call_at(trace, seen_ns);
    const struct call *call = at < trace->calls.count ? &trace->calls.items[at] : NULL;

    if (call && call->start_ns == seen_ns && call_waits(call))
        seen_ns = MAX(seen_ns, call->end_ns - 1);
    return precedence_awaited_ns(inquest->precedence, upload) <= seen_ns;
}

static enum doubt rewrite_doubt(const struct inquest *inquest, uint32_t upload)
{
    const struct trace *trace = inquest->trace;
    uint32_t end = trace_call_at(trace, inquest->capture->deeds.items[upload].rewritten_ns);

    for (uint32_t i = inquest_op(inquest, upload)->call; i < end; i++)
        if (call_hides_order(trace, &trace->calls.items[i]))
            return DOUBT_UNMODELLED;
    return DOUBT_NONE;
}

static int rewrites_gather(struct gathering *gathering)
{
    const struct inquest *inquest = gathering->inquest;

    array_each (deed, &inquest->capture->deeds) {
        struct conflict upload = {
            .address = deed->from.address,
            .first = array_index(&inquest->capture->deeds, deed),
            .second = NONE,
            .first_access = ACCESS_READ,
            .second_access = ACCESS_WRITE,
            .exact = true,
        };

        if (!deed->rewritten_ns || deed->kind != DEED_COPY ||
            upload_was_awaited(inquest, upload.first))
            continue;
        upload.size_bytes = deed->width_bytes * deed->rows * deed->slices;
        if (op_rewrote(inquest, &upload))
            warnings_add(&inquest->races->unchecked,
                         "The host's rewrites of pinned buffers that the GPU writes too");
        else if (conflict_file(gathering, &upload, rewrite_doubt(inquest, upload.first)))
            return -1;
    }
    return 0;
}

/* Whether the waits of FIXED order all of RACE's pairs. */
static bool race_fixes(const struct inquest *inquest, const struct race *fixed,
                       const struct race *race)
{
    const struct conflict *a = &fixed->conflict, *b = &race->conflict;
    uint32_t at = 0;

    if (race_is_rewrite(fixed) || race_is_rewrite(race) ||
        inquest_launch(inquest, a->first)->stream != inquest_launch(inquest, b->first)->stream ||
        inquest_launch(inquest, a->second)->stream != inquest_launch(inquest, b->second)->stream)
        return false;
    array_each (wait, &race->waits) {
        while (at < fixed->waits.count && fixed->waits.items[at].first < wait->first)
            at++;
        if (at == fixed->waits.count || fixed->waits.items[at].second > wait->second)
            return false;
    }
    return true;
}

static void fixes_share(const struct inquest *inquest)
{
    struct race *races = inquest->races->races.items;

    for (uint32_t i = 0; i < inquest->races->races.count; i++) {
        races[i].fixed_with = NONE;
        for (uint32_t j = 0; j < i && races[i].fixed_with == NONE; j++)
            if (races[j].fixed_with == NONE && race_fixes(inquest, &races[j], &races[i]))
                races[i].fixed_with = j;
    }
}

/* A wait fixes most if it comes early and waits for much. */
static int race_compare(const void *left, const void *right)
{
    const struct race *a = left, *b = right;
    const struct deed_pair *p = a->waits.items, *q = b->waits.items;

    if (!a->doubt != !b->doubt)
        return a->doubt ? 1 : -1;
    if ((a->fixed_with == NONE) != (b->fixed_with == NONE))
        return a->fixed_with == NONE ? -1 : 1;
    return p->second != q->second ? COMPARE(p->second, q->second) : COMPARE(q->first, p->first);
}

int races_gather(const struct inquest *inquest)
{
    struct gathering gathering = {
        .inquest = inquest,
        .witnesses = zeroed_new(inquest->capture->deeds.count, sizeof *gathering.witnesses),
    };
    bool failed = !gathering.witnesses || witnesses_hear(&gathering) ||
                  conflicts_gather(&gathering) || rewrites_gather(&gathering);

    free(gathering.witnesses);
    map_free(&gathering.groups);
    /* The second round puts the races that need a wait of their own first. */
    for (int round = 0; !failed && round < 2; round++) {
        array_sort(&inquest->races->races, race_compare);
        fixes_share(inquest);
    }
    return failed ? -1 : 0;
}
