/* Finds the conflicts between ops and with the host, weighs their uncertainties, and groups
 * repeats. */
#include "base/number.h"
#include "base/text.h"
#include "model/analysis/races/race_check.h"
#include "model/graph/hidden_order.h"
#include "model/graph/host_order.h"

/* What is known of a captured op. */
struct op_context {
    uint32_t site; /* equal for repeats */
    /* The starts of the latest calls before it that may have waited to free memory, and whose order
     * the trace lacks. */
    int64_t freed_ns, hidden_ns;
};

struct race_detector {
    const struct race_check *check;
    struct op_context *contexts;
    struct map groups;             /* the two sites and the uncertainty, to the race */
    time_array kernel_accesses_ns; /* of the host, that conflict with a kernel; sorted */
};

/* What CAPTURED has in common with its repeats. */
static uint32_t site_number(const struct race_check *check, struct map *sites, uint32_t captured)
{
    const struct capture *capture = check->capture;
    const struct op *op = op_of(check, captured);
    uint32_t label = range_label_of(check, op->call), at = capture_first_frame(capture, captured);
    struct frame frame = at < capture_first_frame(capture, captured + 1) ? capture->frames.items[at]
                                                                         : (struct frame){0};
    const uint32_t fields[] = {op->name, launch_of(check, captured)->stream, label, frame.file,
                               frame.line};

    return tuple_number(sites, fields, LENGTH(fields));
}

static void contexts_find(struct race_detector *detector)
{
    const struct race_check *check = detector->check;
    const struct trace *trace = check->trace;
    const struct call *call = call_of(check, 0);
    struct op_context context = {0, INT64_MIN, INT64_MIN};
    struct map sites = {0};

    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++) {
        for (; call <= call_of(check, captured); call++) {
            if (call->role == CALL_OTHER && text_starts(trace_name(trace, call->name), "cudaFree"))
                context.freed_ns = call->start_ns;
            if (call_hides_order(trace, call))
                context.hidden_ns = call->start_ns;
        }
        context.site = site_number(check, &sites, captured);
        detector->contexts[captured] = context;
    }
    map_free(&sites);
}

static enum uncertainty conflict_uncertainty(const struct race_detector *detector,
                                             const struct conflict *conflict)
{
    const struct race_check *check = detector->check;
    const struct captured_op *captured_ops = check->capture->captured_ops.items;
    const struct op_context *second = &detector->contexts[conflict->second];
    int64_t from_ns = call_of(check, conflict->first)->start_ns;
    int64_t until_ns = call_of(check, conflict->second)->start_ns;

    if (second->hidden_ns >= from_ns)
        return UNCERTAINTY_UNMODELLED;
    if (happens_before_awaited_ns(check->order, conflict->first) <= until_ns)
        return UNCERTAINTY_THREADS;
    if (second->freed_ns > from_ns)
        return UNCERTAINTY_FREED;
    if (captured_ops[conflict->first].kind == CAPTURED_OP_OPAQUE ||
        captured_ops[conflict->second].kind == CAPTURED_OP_OPAQUE)
        return UNCERTAINTY_OPAQUE;
    return conflict->exact ? UNCERTAINTY_NONE : UNCERTAINTY_CONSERVATIVE;
}

/* A replay sees only what is left at the end, so the latest step makes the best example. */
static bool example_is_better(const struct race_check *check, const struct conflict *a,
                              const struct conflict *b)
{
    if (a->second == NONE)
        return false;

    uint32_t a_step = step_number_of(check, check->launches[a->second]);
    uint32_t b_step = step_number_of(check, check->launches[b->second]);

    if (a_step != b_step)
        return a_step > b_step;
    return times_of(check, a->second).end_ns - times_of(check, a->first).start_ns <
           times_of(check, b->second).end_ns - times_of(check, b->first).start_ns;
}

/* Pairs come by `second`, and then by `first`. Each side of a race has one stream. */
static void wait_add(captured_pair_array *waits, struct captured_pair pair)
{
    struct captured_pair *last = waits->count ? &waits->items[waits->count - 1] : NULL;

    if (!last || (pair.first > last->first && (pair.second != last->second || pair.second == NONE)))
        array_push(waits, pair);
    else
        last->first = MAX(last->first, pair.first);
}

static void conflict_record(struct race_detector *detector, const struct conflict *conflict,
                            const struct host_access *host, enum uncertainty uncertainty)
{
    struct races *races = detector->check->races;
    struct captured_pair pair = {conflict->first, conflict->second};
    uint64_t sites = (uint64_t)detector->contexts[pair.first].site << 32 |
                     (pair.second == NONE ? NONE : detector->contexts[pair.second].site);
    uint64_t kind = (host ? (uint64_t)host->stack << 16 | host->access << 8 : 0) | uncertainty;
    uint32_t index = map_get(&detector->groups, sites, kind);

    if (index == NONE) {
        index = races->races.count;
        races->certain += !uncertainty;
        array_push(&races->races, (struct race){.conflict = *conflict,
                                                .host = host,
                                                .uncertainty = uncertainty,
                                                .fixed_with = NONE});
        map_put(&detector->groups, sites, kind, index);
    }

    struct race *race = &races->races.items[index];

    if (example_is_better(detector->check, conflict, &race->conflict))
        race->conflict = *conflict;
    if (race->pair_count++ < RACE_LISTED_PAIRS)
        array_push(&race->pairs, pair);
    wait_add(&race->waits, pair);
}

static void conflicts_detect(struct race_detector *detector)
{
    const struct race_check *check = detector->check;
    index_array concurrent = {0};
    bool meet_later = false;

    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++) {
        race_candidates_find(check, captured, &concurrent);
        for (uint32_t i = 0; i < concurrent.count; i++) {
            struct conflict conflict;

            if (conflict_between(&conflict, &check->footprints, concurrent.items[i], captured))
                conflict_record(detector, &conflict, NULL,
                                conflict_uncertainty(detector, &conflict));
            else
                meet_later = meet_later || may_conflict_later(check, concurrent.items[i], captured);
        }
    }
    array_free(&concurrent);
    if (meet_later)
        warnings_add(
            &check->races->unchecked,
            "Buffers that take turns: an op of the first captured step may still run when "
            "a step after the last uses its buffer again. `record --capture=%u` shows that",
            check->races->steps + 1);
}

/* Whether the change that was seen in UPLOAD's source may be an op's work, and not the host's. */
static bool op_rewrote(const struct race_check *check, const struct conflict *upload)
{
    const struct captured_op *captured = &check->capture->captured_ops.items[upload->first];
    uint64_t end = upload->address + (uint64_t)captured_op_extent_bytes(captured, &captured->from);

    array_each (access, &check->capture->mem_accesses)
        if (mem_access_writes(access) && access->address < end &&
            upload->address < mem_access_end(access) &&
            call_of(check, access->captured_op)->start_ns < captured->rewritten_ns &&
            happens_before_awaited_ns(check->order, access->captured_op) >
                call_of(check, upload->first)->start_ns)
            return true;
    return false;
}

/* A rewrite that is seen at a host wait may be another thread's, and as late as that wait's end. */
static bool upload_was_awaited(const struct race_check *check, uint32_t upload)
{
    const struct trace *trace = check->trace;
    int64_t seen_ns = check->capture->captured_ops.items[upload].rewritten_ns;
    uint32_t at = trace_call_at(trace, seen_ns);
    const struct call *call = at < trace->calls.count ? &trace->calls.items[at] : NULL;

    if (call && call->start_ns == seen_ns && call_waits(call))
        seen_ns = MAX(seen_ns, call->end_ns - 1);
    return happens_before_awaited_ns(check->order, upload) <= seen_ns;
}

/* A kernel can signal the host through pinned memory, which then orders what it has followed. */
static enum uncertainty host_uncertainty(const struct race_detector *detector, uint32_t captured,
                                         int64_t access_ns)
{
    const struct race_check *check = detector->check;
    const struct trace *trace = check->trace;
    const time_array *flags_ns = &detector->kernel_accesses_ns;
    uint32_t end = trace_call_at(trace, access_ns);
    uint32_t flag =
        LEADING(flags_ns->count, flags_ns->items[at] < call_of(check, captured)->start_ns);

    for (uint32_t i = op_of(check, captured)->call; i < end; i++)
        if (call_hides_order(trace, &trace->calls.items[i]))
            return UNCERTAINTY_UNMODELLED;
    return flag < flags_ns->count && flags_ns->items[flag] <= access_ns ? UNCERTAINTY_FLAG
                                                                        : UNCERTAINTY_NONE;
}

/* Returns whether ACCESS is a race. */
static bool host_access_detect(struct race_detector *detector, const struct host_access *access)
{
    const struct race_check *check = detector->check;
    const struct mem_access *range = host_access_conflict(check->capture, access);

    if (!range || happens_before_awaited_ns(check->order, access->captured_op) <= access->time_ns)
        return false;

    struct conflict conflict = {
        .address = range->address,
        .size_bytes = range->size_bytes,
        .first = access->captured_op,
        .second = NONE,
        .first_access = range->access,
        .second_access = access->access,
        .exact = range->exact,
    };

    conflict_record(detector, &conflict, access,
                    host_uncertainty(detector, conflict.first, access->time_ns));
    return true;
}

/* A changed source shows a write where the host was not watched. */
static void rewrite_detect(struct race_detector *detector, uint32_t index)
{
    const struct race_check *check = detector->check;
    const struct captured_op *captured = &check->capture->captured_ops.items[index];
    struct conflict upload = {
        .address = captured->from.address,
        .first = index,
        .second = NONE,
        .first_access = ACCESS_READ,
        .second_access = ACCESS_WRITE,
        .exact = true,
    };

    if (!captured->rewritten_ns || captured->kind != CAPTURED_OP_COPY ||
        upload_was_awaited(check, index))
        return;
    upload.size_bytes = captured->width_bytes * captured->rows * captured->slices;
    if (!op_rewrote(check, &upload))
        conflict_record(detector, &upload, NULL,
                        host_uncertainty(detector, index, captured->rewritten_ns));
}

static int time_compare(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Each op is reported with the first access that races with it. */
static void host_races_detect(struct race_detector *detector)
{
    const struct capture *capture = detector->check->capture;
    const host_access_array *accesses = &capture->host_accesses;

    array_each (access, accesses)
        if (capture->captured_ops.items[access->captured_op].kind == CAPTURED_OP_KERNEL &&
            host_access_conflict(capture, access))
            array_push(&detector->kernel_accesses_ns, access->time_ns);
    array_sort(&detector->kernel_accesses_ns, time_compare);
    for (uint32_t captured = 0, at = 0; captured < capture->captured_ops.count; captured++) {
        for (; at < accesses->count && accesses->items[at].captured_op == captured; at++)
            if (!detector->check->races_host[captured])
                detector->check->races_host[captured] =
                    host_access_detect(detector, &accesses->items[at]);
        if (!detector->check->races_host[captured])
            rewrite_detect(detector, captured);
    }
    array_free(&detector->kernel_accesses_ns);
}

/* Whether the waits of FIXED order all of RACE's pairs. */
static bool race_fixes(const struct race_check *check, const struct race *fixed,
                       const struct race *race)
{
    const struct conflict *a = &fixed->conflict, *b = &race->conflict;
    uint32_t at = 0;

    if (race_has_host(fixed) || race_has_host(race) ||
        launch_of(check, a->first)->stream != launch_of(check, b->first)->stream ||
        launch_of(check, a->second)->stream != launch_of(check, b->second)->stream)
        return false;
    array_each (wait, &race->waits) {
        while (at < fixed->waits.count && fixed->waits.items[at].first < wait->first)
            at++;
        if (at == fixed->waits.count || fixed->waits.items[at].second > wait->second)
            return false;
    }
    return true;
}

static void fixes_share(const struct race_check *check)
{
    struct race *races = check->races->races.items;

    for (uint32_t i = 0; i < check->races->races.count; i++) {
        races[i].fixed_with = NONE;
        for (uint32_t j = 0; j < i && races[i].fixed_with == NONE; j++)
            if (races[j].fixed_with == NONE && race_fixes(check, &races[j], &races[i]))
                races[i].fixed_with = j;
    }
}

/* A wait fixes most if it comes early and waits for much. */
static int race_compare(const void *left, const void *right)
{
    const struct race *a = left, *b = right;
    const struct captured_pair *p = a->waits.items, *q = b->waits.items;

    if (!a->uncertainty != !b->uncertainty)
        return a->uncertainty ? 1 : -1;
    if ((a->fixed_with == NONE) != (b->fixed_with == NONE))
        return a->fixed_with == NONE ? -1 : 1;
    return p->second != q->second ? COMPARE(p->second, q->second) : COMPARE(q->first, p->first);
}

void races_detect(const struct race_check *check)
{
    struct race_detector detector = {
        .check = check,
        .contexts = zeroed_new(check->capture->captured_ops.count, sizeof *detector.contexts),
    };

    contexts_find(&detector);
    conflicts_detect(&detector);
    host_races_detect(&detector);
    free(detector.contexts);
    map_free(&detector.groups);
    /* The second round puts the races that need a wait of their own first. */
    for (int round = 0; round < 2; round++) {
        array_sort(&check->races->races, race_compare);
        fixes_share(check);
    }
}
