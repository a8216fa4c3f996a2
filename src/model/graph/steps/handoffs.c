/* No profiler sees one thread wake another, so a hand-off is read from its traces: the helper works
 * in bursts, on the streams of another thread, which is silent for just that long.
 *
 * Independent workers can look the same for a while, when they take turns on a lock or serve rare
 * requests. But they mark their own steps or launch the same kernels, and a helper does neither.
 * Each call of a possible helper is first given to a silent thread; then the evidence is weighed
 * for the helper as a whole. */
#include "model/graph/steps/handoffs.h"

#include <string.h>

#include "base/number.h"
#include "model/graph/steps/marks.h"
#include "trace/order.h"

enum {
    NAME_BUCKETS = 256,
    PEERS_COMPARED = 32,      /* earlier threads that each is compared with */
    STREAM_WORKERS = 64,      /* possible owners kept for one stream */
    BURST_LAUNCHES = 3,       /* the least mean; threads that run freely alternate sooner */
    SILENCE_PER_BURST = 4,    /* an owner that is silent for longer was not waiting for the burst */
    BACKWARD_PER_FORWARD = 4, /* in launches, at most */
    RESUMED_PART = 4,         /* of its launches, at least, after which a helper's owner goes on */
    WORK_PER_OWNER = 20, /* a thread that does less than this part has only started the other */
};

#define PEER_SIMILARITY 0.85
#define OWNED_SHARE 0.9

struct thread_facts {
    uint32_t *names; /* counts its ops, by a hash of their name */
    uint32_t ops, launches, waits, device;
    uint32_t first, last_launch; /* calls */
    uint32_t latest, next;       /* its calls before and after the one in hand */
    uint32_t unowned, owner;     /* its first call since one had an owner, and that owner */
    bool marks_steps, is_main, is_autograd;
    bool is_worker; /* known to be nobody's helper */
    /* The evidence that it is a helper. */
    uint32_t bursts, owned_launches, tight_launches, owner_launches;
    uint32_t resumed_launches; /* in bursts after which the owner launches again */
    bool is_helper;
};

/* A helper's calls within one silence of their owner. */
struct burst {
    int64_t start_ns, end_ns;
    uint32_t helper, owner, launches;
    uint32_t before, after; /* the owner's calls around it, or NONE */
};

struct handoff_search {
    struct trace *trace;
    struct thread_facts *threads;
    uint32_t *next;      /* for each call, its thread's next */
    index_array *owners; /* for each stream, the threads that might hand out work on it */
    ARRAY(struct burst) bursts;
    struct map burst_index;
};

static void threads_describe(struct handoff_search *search)
{
    const struct trace *trace = search->trace;

    array_each (thread, &trace->threads) {
        struct thread_facts *facts = &search->threads[array_index(&trace->threads, thread)];

        facts->first = facts->latest = facts->next = facts->unowned = facts->owner = NONE;
        facts->is_main = thread->tid == trace->processes.items[thread->process].pid;
        facts->is_autograd = strstr(trace_name(trace, thread->name), "pt_autograd");
    }
    for (uint32_t i = trace->calls.count; i--;) {
        struct thread_facts *facts = &search->threads[trace->calls.items[i].thread];

        search->next[i] = facts->first;
        facts->first = facts->next = i;
        facts->waits += call_waits(&trace->calls.items[i]);
        if (call_launches(&trace->calls.items[i]) && !facts->launches++)
            facts->last_launch = i;
    }
    array_each (range, &trace->annotations) {
        struct thread_facts *facts = &search->threads[range->thread];

        if (range_marks_step(trace_name(trace, range->name)))
            facts->marks_steps = facts->is_worker = true;
    }
    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;

        struct thread_facts *facts = &search->threads[trace->calls.items[op->call].thread];

        if (!facts->names)
            facts->names = zeroed_new(NAME_BUCKETS, sizeof *facts->names);
        facts->names[hash_mix(op->name) % NAME_BUCKETS]++;
        facts->ops++;
        facts->device = trace->streams.items[op->stream].device;
    }
}

static bool are_peers(const struct thread_facts *a, const struct thread_facts *b)
{
    double shared = 0;

    if (!a->names || !b->names || a->device != b->device || a->is_autograd || b->is_autograd)
        return false;
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        shared += MIN((double)a->names[i] / a->ops, (double)b->names[i] / b->ops);
    return shared >= PEER_SIMILARITY;
}

static void peers_mark(struct handoff_search *search)
{
    struct thread_facts *threads = search->threads;

    for (uint32_t i = 0; i < search->trace->threads.count; i++)
        for (uint32_t j = i - MIN(i, PEERS_COMPARED); j < i; j++)
            if (are_peers(&threads[i], &threads[j]))
                threads[i].is_worker = threads[j].is_worker = true;
}

/* Each of two threads that take turns is busy while the other is silent. This tells which leads. */
static bool leads(const struct thread_facts *a, const struct thread_facts *b)
{
    if (a->is_worker != b->is_worker)
        return a->is_worker;
    if (a->is_autograd != b->is_autograd)
        return b->is_autograd;
    return a->is_main != b->is_main ? a->is_main : a->first < b->first;
}

/* A stream's possible owners are the known workers that launch on it, else its most senior user. */
static void owners_list(struct handoff_search *search)
{
    array_each (call, &search->trace->calls) {
        if (!call_launches(call) || call->stream == NONE)
            continue;

        const struct thread_facts *user = &search->threads[call->thread];
        index_array *owners = &search->owners[call->stream];
        bool listed = owners->count == STREAM_WORKERS;

        if (owners->count && !search->threads[owners->items[0]].is_worker) {
            if (leads(user, &search->threads[owners->items[0]]))
                owners->items[0] = call->thread;
            continue;
        }
        array_each (owner, owners)
            listed |= *owner == call->thread;
        if (!listed && (user->is_worker || !owners->count))
            array_push(owners, call->thread);
    }
}

static bool is_silent(const struct handoff_search *search, uint32_t thread, const struct call *call)
{
    const struct thread_facts *facts = &search->threads[thread];
    const struct call *calls = search->trace->calls.items;

    return (facts->latest == NONE || calls[facts->latest].end_ns <= call->start_ns) &&
           (facts->next == NONE || calls[facts->next].start_ns >= call->end_ns);
}

/* Of several silent workers, the one that has waited longest is served; but one that has yet to
 * begin, or never calls again, is hardly waiting. */
static uint32_t owner_choose(const struct handoff_search *search, const struct call *call)
{
    uint32_t best = NONE, best_since = NONE, previous = search->threads[call->thread].owner;

    if (call->stream != NONE) {
        array_each (owner, &search->owners[call->stream]) {
            const struct thread_facts *facts = &search->threads[*owner];
            uint32_t since = facts->next == NONE ? NONE : facts->latest;

            if (leads(facts, &search->threads[call->thread]) && is_silent(search, *owner, call) &&
                (best == NONE || since < best_since)) {
                best = *owner;
                best_since = since;
            }
        }
    }
    return best == NONE && previous != NONE && is_silent(search, previous, call) ? previous : best;
}

static void call_give(struct handoff_search *search, struct call *call, uint32_t owner)
{
    const struct thread_facts *facts = &search->threads[owner];
    uint64_t pair = (uint64_t)call->thread << 32 | owner;
    uint32_t index = map_get(&search->burst_index, pair, facts->latest);

    if (index == NONE) {
        struct burst burst = {.start_ns = call->start_ns,
                              .helper = call->thread,
                              .owner = owner,
                              .before = facts->latest,
                              .after = facts->next};

        index = search->bursts.count;
        array_push(&search->bursts, burst);
        map_put(&search->burst_index, pair, facts->latest, index);
    }
    search->bursts.items[index].end_ns = call->end_ns;
    search->bursts.items[index].launches += call_launches(call);
    call->owner = owner;
}

/* A burst may open with calls that name none of the owner's streams: they follow the first that
 * does. */
static void call_visit(struct handoff_search *search, uint32_t index)
{
    struct call *calls = search->trace->calls.items;
    struct thread_facts *facts = &search->threads[calls[index].thread];

    facts->latest = index;
    facts->next = search->next[index];
    if (facts->is_worker || !facts->launches)
        return;
    facts->owner = owner_choose(search, &calls[index]);
    facts->unowned = MIN(facts->unowned, index);
    if (facts->owner == NONE)
        return;
    for (uint32_t i = facts->unowned; i <= index; i = search->next[i])
        if (is_silent(search, facts->owner, &calls[i]))
            call_give(search, &calls[i], facts->owner);
    facts->unowned = NONE;
}

static void evidence_gather(struct handoff_search *search)
{
    const struct call *calls = search->trace->calls.items;
    struct map counted = {0};

    array_each (burst, &search->bursts) {
        struct thread_facts *helper = &search->threads[burst->helper];
        const struct thread_facts *owner = &search->threads[burst->owner];
        int64_t from_ns = burst->before == NONE ? burst->start_ns : calls[burst->before].end_ns;
        int64_t until_ns = burst->after == NONE ? burst->end_ns : calls[burst->after].start_ns;

        helper->bursts += burst->launches > 0;
        helper->owned_launches += burst->launches;
        if (until_ns - from_ns <= SILENCE_PER_BURST * (burst->end_ns - burst->start_ns))
            helper->tight_launches += burst->launches;
        if (owner->marks_steps || (burst->before != NONE && burst->after <= owner->last_launch))
            helper->resumed_launches += burst->launches;
        if (map_get(&counted, burst->helper, burst->owner) == NONE) {
            helper->owner_launches += owner->launches;
            map_put(&counted, burst->helper, burst->owner, 0);
        }
    }
    map_free(&counted);
}

/* A trace of one pass shows no owner that goes on. But a backward pass is about as long as the
 * forward one and never waits for the GPU, unlike a worker that a main thread has only set up. */
static bool is_only_backward_pass(const struct thread_facts *facts)
{
    return facts->bursts == 1 && !facts->waits &&
           facts->launches <= BACKWARD_PER_FORWARD * (uint64_t)facts->owner_launches;
}

static bool acts_as_helper(const struct thread_facts *facts)
{
    return !facts->is_main && facts->owned_launches >= OWNED_SHARE * facts->launches &&
           facts->owned_launches / BURST_LAUNCHES >= facts->bursts &&
           facts->tight_launches >= facts->launches / 2 &&
           facts->owner_launches >= facts->launches / WORK_PER_OWNER &&
           (facts->resumed_launches >= facts->launches / RESUMED_PART + 1 ||
            is_only_backward_pass(facts));
}

static void search_run(struct handoff_search *search)
{
    struct trace *trace = search->trace;
    struct thread_facts *threads = search->threads;
    int64_t owned = 0;

    threads_describe(search);
    peers_mark(search);
    owners_list(search);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(search, i);
    evidence_gather(search);
    for (struct thread_facts *facts = threads; facts < threads + trace->threads.count; facts++)
        facts->is_helper = facts->bursts && (facts->is_autograd || acts_as_helper(facts));
    array_each (call, &trace->calls) {
        if (call->owner != NONE &&
            (!threads[call->thread].is_helper || threads[call->owner].is_helper))
            call->owner = NONE;
        owned += call->owner != NONE;
    }
    if (owned)
        trace_derive_edges(trace);
}

void handoffs_find(struct trace *trace)
{
    if (trace->threads.count < 2)
        return;
    array_each (call, &trace->calls)
        if (call->owner != NONE)
            return;

    struct handoff_search search = {
        .trace = trace,
        .threads = zeroed_new(trace->threads.count, sizeof *search.threads),
        .next = indexes_new(trace->calls.count),
        .owners = zeroed_new(trace->streams.count, sizeof *search.owners),
    };

    search_run(&search);

    for (uint32_t i = 0; search.threads && i < trace->threads.count; i++)
        free(search.threads[i].names);
    for (uint32_t i = 0; search.owners && i < trace->streams.count; i++)
        array_free(&search.owners[i]);
    free(search.threads);
    free(search.next);
    free(search.owners);
    array_free(&search.bursts);
    map_free(&search.burst_index);
}
