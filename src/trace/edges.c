/* Derives the edges between ops by going through the calls in order of issue.
 *
 * The derivation speaks of launches, not ops, as a graph launch acts as one piece of work on its
 * stream. Each stream has a frontier: the launches that whatever comes next on it must wait for. An
 * event is a copy of a frontier, and a host thread has a frontier of what it has waited for. */
#include <assert.h>

#include "base/number.h"
#include "trace/order.h"

enum {
    SEARCHED_SOURCES = 8 /* for most frontiers, which are no longer, a search beats a map */
};

struct frontier_entry {
    uint32_t launch; /* a call that has ops */
    uint8_t kind;    /* of the edge that it would make */
};

/* At most one source for each stream: the latest. */
typedef ARRAY(struct frontier_entry) frontier;

struct host_frontier {
    frontier awaited;
    uint32_t latest_wait; /* the call that last added to it */
};

/* A stream's frontier as it was after some call, as a slice of `saved`. */
struct saved_frontier {
    uint32_t first, count;
};

struct edge_deriver {
    struct trace *trace;
    struct launches launches;
    legacy_wait_array legacy;
    uint32_t next_legacy;
    frontier *streams;
    struct host_frontier *hosts;
    struct saved_frontier *snapshots; /* for each call */
    bool *wanted;                     /* for each call: a later wait needs its snapshot */
    frontier saved;
    bool *has_in, *has_out; /* for each op: edges within its own launch */
    struct map known;       /* (waiting stream, awaited stream) to the latest launch awaited */
    struct map places;      /* (frontier, stream) to its index there, past SEARCHED_SOURCES */
};

static uint32_t source_stream(const struct edge_deriver *deriver, struct frontier_entry source)
{
    return deriver->trace->calls.items[source.launch].stream;
}

/* The source of STREAM among SOURCES, or NULL. */
static struct frontier_entry *frontier_find(const struct edge_deriver *deriver, frontier *sources,
                                            uint32_t stream)
{
    for (uint32_t i = 0; i < MIN(sources->count, SEARCHED_SOURCES); i++)
        if (source_stream(deriver, sources->items[i]) == stream)
            return &sources->items[i];
    if (sources->count <= SEARCHED_SOURCES)
        return NULL;

    uint32_t place = map_get(&deriver->places, (uintptr_t)sources, stream);

    /* A place may date from before the frontier was last emptied. */
    if (place < sources->count && source_stream(deriver, sources->items[place]) == stream)
        return &sources->items[place];
    return NULL;
}

static void frontier_add(struct edge_deriver *deriver, frontier *sources,
                         struct frontier_entry added)
{
    uint32_t stream = source_stream(deriver, added);
    struct frontier_entry *source = frontier_find(deriver, sources, stream);

    if (source) {
        if (added.launch > source->launch)
            *source = added;
        return;
    }
    if (sources->count >= SEARCHED_SOURCES)
        map_put(&deriver->places, (uintptr_t)sources, stream, sources->count);
    array_push(sources, added);
}

/* A guess stays a guess, however many sure waits follow it. */
static void frontier_merge(struct edge_deriver *deriver, frontier *into,
                           const struct frontier_entry *sources, uint32_t count,
                           enum edge_kind kind)
{
    for (uint32_t i = 0; i < count; i++) {
        bool guessed = sources[i].kind == EDGE_INFERRED;
        struct frontier_entry added = {sources[i].launch, guessed ? EDGE_INFERRED : kind};

        frontier_add(deriver, into, added);
    }
}

static void snapshot_merge(struct edge_deriver *deriver, frontier *into, uint32_t call,
                           enum edge_kind kind)
{
    if (call == NONE || !deriver->snapshots[call].count)
        return;
    frontier_merge(deriver, into, deriver->saved.items + deriver->snapshots[call].first,
                   deriver->snapshots[call].count, kind);
}

/* Joins the last ops of one launch to the first of another. */
static void launches_join(struct edge_deriver *deriver, struct frontier_entry from, uint32_t to)
{
    const uint32_t *first = deriver->launches.first, *ops = deriver->launches.ops;
    const struct op *all = deriver->trace->ops.items;

    for (uint32_t i = first[from.launch]; i < first[from.launch + 1]; i++) {
        for (uint32_t j = first[to]; !deriver->has_out[ops[i]] && j < first[to + 1]; j++) {
            bool in_stream_order = all[ops[i]].stream == all[ops[j]].stream;

            if (!deriver->has_in[ops[j]] && !in_stream_order)
                array_push(&deriver->trace->edges, (struct edge){ops[i], ops[j], from.kind});
        }
    }
}

/* Whether SOURCES has a launch that WORKER made after its latest host wait. */
static bool follows_host_wait(const struct edge_deriver *deriver, const frontier *sources,
                              uint32_t worker)
{
    array_each (source, sources)
        if (source->launch > deriver->hosts[worker].latest_wait &&
            call_worker(&deriver->trace->calls.items[source->launch]) == worker)
            return true;
    return false;
}

static void launch_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    frontier *sources = &deriver->streams[call->stream];
    const frontier *awaited = &deriver->hosts[call_worker(call)].awaited;

    if (!follows_host_wait(deriver, sources, call_worker(call)))
        frontier_merge(deriver, sources, awaited->items, awaited->count, EDGE_HOST);
    array_each (source, sources) {
        uint32_t stream = source_stream(deriver, *source);
        uint32_t known = map_get(&deriver->known, call->stream, stream);

        assert(source->launch < index);
        if (known != NONE && known >= source->launch)
            continue;
        launches_join(deriver, *source, index);
        map_put(&deriver->known, call->stream, stream, source->launch);
    }
    /* The order on one stream makes an edge only where a graph's nodes ran on others. */
    sources->count = 0;
    array_push(sources, (struct frontier_entry){index, EDGE_GRAPH});
}

static void host_wait_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    const struct trace *trace = deriver->trace;
    struct host_frontier *host = &deriver->hosts[call_worker(call)];
    enum edge_kind kind = call->flags & CALL_INFERRED ? EDGE_INFERRED : EDGE_HOST;

    host->latest_wait = index;
    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY) {
        snapshot_merge(deriver, &host->awaited, call->record, kind);
        return;
    }
    if (call->role != CALL_DEVICE_SYNC) {
        const frontier *sources = call->stream == NONE ? NULL : &deriver->streams[call->stream];

        if (sources)
            frontier_merge(deriver, &host->awaited, sources->items, sources->count, kind);
        return;
    }
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        const struct device *device = trace_stream_device(trace, i);
        const frontier *sources = &deriver->streams[i];
        bool covered = call->stream == NONE
                           ? device->process == trace->threads.items[call->thread].process
                           : device == trace_stream_device(trace, call->stream);

        if (covered)
            frontier_merge(deriver, &host->awaited, sources->items, sources->count, kind);
    }
}

static void stream_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    frontier *sources = &deriver->streams[call->stream];
    const struct legacy_wait *legacy = deriver->legacy.items;

    for (;
         deriver->next_legacy < deriver->legacy.count && legacy[deriver->next_legacy].call == index;
         deriver->next_legacy++)
        snapshot_merge(deriver, sources, legacy[deriver->next_legacy].after, EDGE_LEGACY);
    if (call->flags & CALL_DRAINS)
        host_wait_visit(deriver, call, index);
    if (deriver->launches.first[index] < deriver->launches.first[index + 1])
        launch_visit(deriver, call, index);
    if (call->role == CALL_STREAM_WAIT)
        snapshot_merge(deriver, sources, call->record,
                       call->flags & CALL_INFERRED ? EDGE_INFERRED : EDGE_EVENT);
    if (!deriver->wanted[index])
        return;
    deriver->snapshots[index] = (struct saved_frontier){deriver->saved.count, sources->count};
    array_each (source, sources)
        array_push(&deriver->saved, *source);
}

/* Keeps only the edges that no call implies, and notes what the calls will ask for. */
static void deriver_prepare(struct edge_deriver *deriver)
{
    struct trace *trace = deriver->trace;
    uint32_t kept = 0;

    array_each (edge, &trace->edges) {
        uint32_t launch = trace->ops.items[edge->src].call;

        if (edge->kind != EDGE_DATA) {
            if (launch == NONE || launch != trace->ops.items[edge->dst].call)
                continue;
            deriver->has_out[edge->src] = deriver->has_in[edge->dst] = true;
        }
        trace->edges.items[kept++] = *edge;
    }
    trace->edges.count = kept;
    array_each (call, &trace->calls)
        if (call->record != NONE)
            deriver->wanted[call->record] = true;
    array_each (wait, &deriver->legacy)
        deriver->wanted[wait->after] = true;
}

static void deriver_run(struct edge_deriver *deriver)
{
    deriver_prepare(deriver);
    array_each (call, &deriver->trace->calls) {
        uint32_t index = array_index(&deriver->trace->calls, call);

        if (call->stream != NONE)
            stream_visit(deriver, call, index);
        if (call_waits(call) || call->flags & CALL_BLOCKS)
            host_wait_visit(deriver, call, index);
    }
    edges_sort(deriver->trace);
}

void trace_derive_edges(struct trace *trace)
{
    struct edge_deriver deriver = {
        .trace = trace,
        .streams = zeroed_new(trace->streams.count, sizeof *deriver.streams),
        .hosts = zeroed_new(trace->threads.count, sizeof *deriver.hosts),
        .snapshots = zeroed_new(trace->calls.count, sizeof *deriver.snapshots),
        .wanted = zeroed_new(trace->calls.count, sizeof *deriver.wanted),
        .has_in = zeroed_new(trace->ops.count, sizeof *deriver.has_in),
        .has_out = zeroed_new(trace->ops.count, sizeof *deriver.has_out),
    };

    launches_index(&deriver.launches, trace);
    legacy_waits_find(&deriver.legacy, trace);
    deriver_run(&deriver);
    for (uint32_t i = 0; i < trace->streams.count; i++)
        array_free(&deriver.streams[i]);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&deriver.hosts[i].awaited);
    free(deriver.streams);
    free(deriver.hosts);
    free(deriver.snapshots);
    free(deriver.wanted);
    free(deriver.has_in);
    free(deriver.has_out);
    launches_free(&deriver.launches);
    array_free(&deriver.legacy);
    array_free(&deriver.saved);
    map_free(&deriver.known);
    map_free(&deriver.places);
}

static int edge_compare(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;

    if (a->dst != b->dst)
        return COMPARE(a->dst, b->dst);
    return a->src != b->src ? COMPARE(a->src, b->src) : COMPARE(a->kind, b->kind);
}

void edges_sort(struct trace *trace)
{
    uint32_t kept = 0;

    array_sort(&trace->edges, edge_compare);
    array_each (edge, &trace->edges)
        if (!kept || edge_compare(edge, &trace->edges.items[kept - 1]))
            trace->edges.items[kept++] = *edge;
    trace->edges.count = kept;
}
