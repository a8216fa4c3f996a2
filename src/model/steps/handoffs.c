/* No profiler sees one thread wake another, so a hand-off is read from its traces: the helper works
 * in bursts, on the streams of another thread, which is silent for just that long.
 *
 * Independent workers can look the same for a while, when they take turns on a lock or serve rare
 * requests. But they mark their own steps or launch the same kernels, and a helper does neither.
 * Each call of a possible helper is first given to a silent thread; then the evidence is weighed
 * for the helper as a whole. */
#include "model/steps/handoffs.h"

#include <string.h>

#include "base/number.h"
#include "model/steps/marks.h"
#include "trace/order.h"

enum {
    NAME_BUCKETS = 256,
    PEERS_COMPARED = 32,   /* earlier threads that each is compared with */
    STREAM_WORKERS = 64,   /* possible owners kept for one stream */
    BURST_LAUNCHES = 3,    /* the least mean; threads that run freely alternate sooner */
    SILENCE_PER_BURST = 4, /* an owner that is silent for longer was not waiting for the burst */
    WORK_PER_OWNER = 20,   /* a thread that does less than this part has only started the other */
};

#define PEER_LIKENESS 0.85
#define OWNED_SHARE 0.9

struct member {
    uint32_t *names; /* counts its ops, by a hash of their name */
    uint32_t ops, launches, device;
    uint32_t first, last_launch; /* calls */
    uint32_t latest, next;       /* its calls before and after the one in hand */
    uint32_t unowned, owner;     /* its first call since one had an owner, and that owner */
    bool marks_steps, is_main, is_autograd;
    bool is_worker; /* known to be nobody's helper */
    /* The evidence that it is a helper. */
    uint32_t bursts, owned_launches, tight_launches, owner_launches;
    bool owner_goes_on, is_helper;
};

/* A helper's calls within one silence of their owner. */
struct burst {
    int64_t start_ns, end_ns;
    uint32_t helper, owner, launches;
    uint32_t before, after; /* the owner's calls around it, or NONE */
};

struct inquiry {
    struct trace *trace;
    struct member *members;
    uint32_t *next;      /* for each call, its thread's next */
    index_array *owners; /* for each stream, the threads that might hand out work on it */
    ARRAY(struct burst) bursts;
    struct map burst_index;
};

static int members_describe(struct inquiry *inquiry)
{
    const struct trace *trace = inquiry->trace;

    array_each (thread, &trace->threads) {
        struct member *member = &inquiry->members[array_index(&trace->threads, thread)];

        member->first = member->latest = member->next = member->unowned = member->owner = NONE;
        member->is_main = thread->tid == trace->processes.items[thread->process].pid;
        member->is_autograd = strstr(trace_name(trace, thread->name), "pt_autograd");
    }
    for (uint32_t i = trace->calls.count; i--;) {
        struct member *member = &inquiry->members[trace->calls.items[i].thread];

        inquiry->next[i] = member->first;
        member->first = member->next = i;
        if (call_launches(&trace->calls.items[i]) && !member->launches++)
            member->last_launch = i;
    }
    array_each (range, &trace->annotations) {
        struct member *member = &inquiry->members[range->thread];

        if (range_marks_step(trace_name(trace, range->name)))
            member->marks_steps = member->is_worker = true;
    }
    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;

        struct member *member = &inquiry->members[trace->calls.items[op->call].thread];

        if (!member->names && !(member->names = zeroed_new(NAME_BUCKETS, sizeof *member->names)))
            return -1;
        member->names[hash_mix(op->name) % NAME_BUCKETS]++;
        member->ops++;
        member->device = trace->streams.items[op->stream].device;
    }
    return 0;
}

static bool are_peers(const struct member *a, const struct member *b)
{
    double shared = 0;

    if (!a->names || !b->names || a->device != b->device || a->is_autograd || b->is_autograd)
        return false;
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        shared += MIN((double)a->names[i] / a->ops, (double)b->names[i] / b->ops);
    return shared >= PEER_LIKENESS;
}

static void peers_mark(struct inquiry *inquiry)
{
    struct member *members = inquiry->members;

    for (uint32_t i = 0; i < inquiry->trace->threads.count; i++)
        for (uint32_t j = i - MIN(i, PEERS_COMPARED); j < i; j++)
            if (are_peers(&members[i], &members[j]))
                members[i].is_worker = members[j].is_worker = true;
}

/* Each of two threads that take turns is busy while the other is silent. This tells which leads. */
static bool is_senior(const struct member *a, const struct member *b)
{
    if (a->is_worker != b->is_worker)
        return a->is_worker;
    if (a->is_autograd != b->is_autograd)
        return b->is_autograd;
    return a->is_main != b->is_main ? a->is_main : a->first < b->first;
}

/* A stream's possible owners are the known workers that launch on it, else its most senior user. */
static int owners_list(struct inquiry *inquiry)
{
    array_each (call, &inquiry->trace->calls) {
        if (!call_launches(call) || call->stream == NONE)
            continue;

        const struct member *user = &inquiry->members[call->thread];
        index_array *owners = &inquiry->owners[call->stream];
        bool listed = owners->count == STREAM_WORKERS;

        if (owners->count && !inquiry->members[owners->items[0]].is_worker) {
            if (is_senior(user, &inquiry->members[owners->items[0]]))
                owners->items[0] = call->thread;
            continue;
        }
        array_each (owner, owners)
            listed |= *owner == call->thread;
        if (!listed && (user->is_worker || !owners->count) && array_push(owners, call->thread))
            return -1;
    }
    return 0;
}

static bool is_silent(const struct inquiry *inquiry, uint32_t thread, const struct call *call)
{
    const struct member *member = &inquiry->members[thread];
    const struct call *calls = inquiry->trace->calls.items;

    return (member->latest == NONE || calls[member->latest].end_ns <= call->start_ns) &&
           (member->next == NONE || calls[member->next].start_ns >= call->end_ns);
}

/* Of several silent workers, the one that has waited longest is served; but one that has yet to
 * begin, or never calls again, is hardly waiting. */
static uint32_t owner_choose(const struct inquiry *inquiry, const struct call *call)
{
    uint32_t best = NONE, best_since = NONE, previous = inquiry->members[call->thread].owner;

    if (call->stream != NONE) {
        array_each (owner, &inquiry->owners[call->stream]) {
            const struct member *member = &inquiry->members[*owner];
            uint32_t since = member->next == NONE ? NONE : member->latest;

            if (is_senior(member, &inquiry->members[call->thread]) &&
                is_silent(inquiry, *owner, call) && (best == NONE || since < best_since)) {
                best = *owner;
                best_since = since;
            }
        }
    }
    return best == NONE && previous != NONE && is_silent(inquiry, previous, call) ? previous : best;
}

static int call_give(struct inquiry *inquiry, struct call *call, uint32_t owner)
{
    const struct member *member = &inquiry->members[owner];
    uint64_t pair = (uint64_t)call->thread << 32 | owner;
    uint32_t index = map_get(&inquiry->burst_index, pair, member->latest);

    if (index == NONE) {
        struct burst burst = {.start_ns = call->start_ns,
                              .helper = call->thread,
                              .owner = owner,
                              .before = member->latest,
                              .after = member->next};

        index = inquiry->bursts.count;
        if (array_push(&inquiry->bursts, burst) ||
            map_put(&inquiry->burst_index, pair, member->latest, index))
            return -1;
    }
    inquiry->bursts.items[index].end_ns = call->end_ns;
    inquiry->bursts.items[index].launches += call_launches(call);
    call->owner = owner;
    return 0;
}

/* A burst may open with calls that name none of the owner's streams: they follow the first that
 * does. */
static int call_visit(struct inquiry *inquiry, uint32_t index)
{
    struct call *calls = inquiry->trace->calls.items;
    struct member *member = &inquiry->members[calls[index].thread];

    member->latest = index;
    member->next = inquiry->next[index];
    if (member->is_worker || !member->launches)
        return 0;
    member->owner = owner_choose(inquiry, &calls[index]);
    member->unowned = MIN(member->unowned, index);
    if (member->owner == NONE)
        return 0;
    for (uint32_t i = member->unowned; i <= index; i = inquiry->next[i])
        if (is_silent(inquiry, member->owner, &calls[i]) &&
            call_give(inquiry, &calls[i], member->owner))
            return -1;
    member->unowned = NONE;
    return 0;
}

static int evidence_gather(struct inquiry *inquiry)
{
    const struct call *calls = inquiry->trace->calls.items;
    struct map counted = {0};
    int rc = 0;

    array_each (burst, &inquiry->bursts) {
        struct member *helper = &inquiry->members[burst->helper];
        const struct member *owner = &inquiry->members[burst->owner];
        int64_t from_ns = burst->before == NONE ? burst->start_ns : calls[burst->before].end_ns;
        int64_t until_ns = burst->after == NONE ? burst->end_ns : calls[burst->after].start_ns;

        helper->bursts += burst->launches > 0;
        helper->owned_launches += burst->launches;
        if (until_ns - from_ns <= SILENCE_PER_BURST * (burst->end_ns - burst->start_ns))
            helper->tight_launches += burst->launches;
        helper->owner_goes_on |=
            owner->marks_steps || (burst->before != NONE && burst->after <= owner->last_launch);
        if (map_get(&counted, burst->helper, burst->owner) == NONE) {
            helper->owner_launches += owner->launches;
            rc |= map_put(&counted, burst->helper, burst->owner, 0);
        }
    }
    map_free(&counted);
    return rc;
}

static bool is_convincing(const struct member *member)
{
    return member->owned_launches >= OWNED_SHARE * member->launches &&
           member->owned_launches / BURST_LAUNCHES >= member->bursts &&
           member->tight_launches >= member->launches / 2 &&
           member->owner_launches >= member->launches / WORK_PER_OWNER && member->owner_goes_on;
}

static int inquiry_run(struct inquiry *inquiry)
{
    struct trace *trace = inquiry->trace;
    struct member *members = inquiry->members;
    int64_t owned = 0;

    if (members_describe(inquiry))
        return -1;
    peers_mark(inquiry);
    if (owners_list(inquiry))
        return -1;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (call_visit(inquiry, i))
            return -1;
    if (evidence_gather(inquiry))
        return -1;
    for (struct member *member = members; member < members + trace->threads.count; member++)
        member->is_helper = member->bursts && (member->is_autograd || is_convincing(member));
    array_each (call, &trace->calls) {
        if (call->owner != NONE &&
            (!members[call->thread].is_helper || members[call->owner].is_helper))
            call->owner = NONE;
        owned += call->owner != NONE;
    }
    return owned ? trace_derive_edges(trace) : 0;
}

int handoffs_find(struct trace *trace, struct error *err)
{
    if (trace->threads.count < 2)
        return 0;
    array_each (call, &trace->calls)
        if (call->owner != NONE)
            return 0;

    struct inquiry inquiry = {
        .trace = trace,
        .members = zeroed_new(trace->threads.count, sizeof *inquiry.members),
        .next = indexes_new(trace->calls.count),
        .owners = zeroed_new(trace->streams.count, sizeof *inquiry.owners),
    };
    bool failed = !inquiry.members || !inquiry.next || !inquiry.owners || inquiry_run(&inquiry);

    for (uint32_t i = 0; inquiry.members && i < trace->threads.count; i++)
        free(inquiry.members[i].names);
    for (uint32_t i = 0; inquiry.owners && i < trace->streams.count; i++)
        array_free(&inquiry.owners[i]);
    free(inquiry.members);
    free(inquiry.next);
    free(inquiry.owners);
    array_free(&inquiry.bursts);
    map_free(&inquiry.burst_index);
    return failed ? error_memory(err) : 0;
}
