/* Derives the edges between ops by going through the calls in order of issue.
 *
 * The derivation speaks of launches, not ops, as a graph launch acts as one piece of work on its
 * stream. Each stream has a frontier: the launches that whatever comes next on it must wait for. An
 * event is a copy of a frontier.
 *
 * A host thread keeps a log of what it has waited for, and a launch follows the part of that log
 * which is new to its stream. When N streams go on after a wait for N streams, that makes N * N
 * edges, none of which implies another. So a long part is stored as a range of the log (`struct
 * host_join`), which only SQL spells out. */
#include <assert.h>

#include "base/number.h"
#include "trace/launch_log.h"
#include "trace/order.h"

enum {
    SEARCHED_SOURCES = 8, /* for most frontiers, which are no longer, a search beats a map */
    /* Up to so many streams, each direct edge is cheap enough to keep, and the plainest to read. */
    FEW_STREAMS = 16,
};

struct frontier_entry {
    uint32_t launch; /* a call that has ops */
    uint8_t kind;    /* of the edge that it would make */
};

/* At most one source for each stream: the latest. */
typedef ARRAY(struct frontier_entry) frontier;

/* A launch, and the part of its worker's log that it follows. */
struct logged_join {
    uint32_t launch, first, end;
};

/* What one worker has waited for. */
struct host_waits {
    struct launch_log awaited;
    uint32_t implied;     /* the entries before this position precede some later entry */
    uint32_t followed;    /* those before this precede one of its launches */
    uint32_t latest_wait; /* the call that last added to the log */
    uint32_t last_launch; /* of the whole trace; a wait after it orders nothing */
    /* Of the sure entries and of the inferred ones, the launch that ended last. */
    struct {
        uint32_t launch;
        int64_t end_ns;
    } last_ended[2];
    ARRAY(struct logged_join) joins;
};

/* A stream's frontier as it was after some call, as a slice of `saved`. */
struct saved_frontier {
    uint32_t first, count;
};

struct edge_deriver {
    const struct trace *trace;
    /* What to fill: one of the two. */
    struct trace *edges_of;
    struct host_joins *joins;
    bool prunes; /* drops what is implied wherever it can, as there are many streams */

    struct launches launches;
    legacy_wait_array legacy;
    uint32_t next_legacy;
    frontier *streams;
    uint32_t *latest; /* for each stream, its latest launch */
    struct host_waits *hosts;
    struct launch_log *devices; /* what a sync waits for, less what precedes another of those */
    uint32_t *first_device, *next_device; /* for each process; for each device, in its process */
    uint32_t *awaited_before;             /* for each launch, the length of its worker's log then */
    struct saved_frontier *snapshots;     /* for each call */
    bool *wanted;                         /* for each call: a later wait needs its snapshot */
    frontier saved;
    bool *has_in, *has_out; /* for each op: edges within its own launch */
    struct map known;       /* (waiting stream, awaited stream) to the latest launch awaited */
    struct map seen;        /* (worker, stream) to the length of its log at its last launch there */
    struct map synced; /* (worker, device) to the length of the device's log at its last sync */
    struct map places; /* (frontier, stream) to its index there, past SEARCHED_SOURCES */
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

/* Borrows the frontier that was saved at CALL, which may be NONE. */
static frontier snapshot_of(const struct edge_deriver *deriver, uint32_t call)
{
    if (call == NONE || !deriver->snapshots[call].count)
        return (frontier){0};
    return (frontier){.items = deriver->saved.items + deriver->snapshots[call].first,
                      .count = deriver->snapshots[call].count};
}

/* Whether some launch on STREAM has already waited for SOURCE. */
static bool is_known(const struct edge_deriver *deriver, uint32_t stream,
                     struct frontier_entry source)
{
    uint32_t known = map_get(&deriver->known, stream, source_stream(deriver, source));

    return known != NONE && known >= source.launch;
}

/* Drops from SOURCES what the launch AWAITED follows. Without this, a stream that only relays one
 * request's end to the next would gather them all. */
static void frontier_prune(const struct edge_deriver *deriver, frontier *sources,
                           struct frontier_entry awaited)
{
    uint32_t stream = source_stream(deriver, awaited), kept = 0;

    /* Only for a stream's latest launch does `known` hold no more than it follows. */
    if (!deriver->prunes || sources->count > SEARCHED_SOURCES || awaited.kind == EDGE_INFERRED ||
        deriver->latest[stream] != awaited.launch)
        return;
    array_each (source, sources)
        if (source->kind == EDGE_GRAPH || source_stream(deriver, *source) == stream ||
            !is_known(deriver, stream, *source))
            sources->items[kept++] = *source;
    sources->count = kept;
}

/* Makes STREAM wait for the frontier that was saved at CALL. */
static void stream_wait(struct edge_deriver *deriver, uint32_t stream, uint32_t call,
                        enum edge_kind kind)
{
    const struct stream *streams = deriver->trace->streams.items;
    frontier awaited = snapshot_of(deriver, call);

    array_each (source, &awaited) {
        /* A guess stays a guess, however many sure waits follow it. */
        struct frontier_entry added = {source->launch,
                                       source->kind == EDGE_INFERRED ? EDGE_INFERRED : kind};
        uint32_t from = source_stream(deriver, added);

        frontier_prune(deriver, &deriver->streams[stream], added);
        frontier_add(deriver, &deriver->streams[stream], added);
        if (streams[from].device != streams[stream].device)
            launch_log_add(&deriver->devices[streams[stream].device], from, added.launch,
                           added.kind == EDGE_INFERRED);
    }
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
                array_push(&deriver->edges_of->edges, (struct edge){ops[i], ops[j], from.kind});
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

static struct frontier_entry host_source(uint32_t launch, bool inferred)
{
    return (struct frontier_entry){launch, inferred ? EDGE_INFERRED : EDGE_HOST};
}

/* Adds to SOURCES, for the launch INDEX, what HOST has waited for from the position FIRST on. */
static void host_sources_add(struct edge_deriver *deriver, frontier *sources,
                             struct host_waits *host, uint32_t index, uint32_t first)
{
    const struct logged_launch *entry = NULL;
    uint32_t count = 0;

    while (count <= FEW_STREAMS && (entry = launch_log_back(&host->awaited, entry, first)))
        count++;
    if (count <= FEW_STREAMS) {
        while ((entry = launch_log_back(&host->awaited, entry, first)))
            frontier_add(deriver, sources, host_source(entry->launch, entry->inferred));
        return;
    }
    array_push(&host->joins, (struct logged_join){index, first, host->awaited.entries.count});
    for (int inferred = 0; inferred < 2; inferred++)
        if (host->last_ended[inferred].launch != NONE)
            frontier_add(deriver, sources,
                         host_source(host->last_ended[inferred].launch, inferred));
}

static void launch_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    uint32_t worker = call_worker(call);
    frontier *sources = &deriver->streams[call->stream];
    struct host_waits *host = &deriver->hosts[worker];
    struct launch_log *device =
        &deriver->devices[deriver->trace->streams.items[call->stream].device];
    const struct logged_launch *entry = NULL;
    uint32_t seen = map_get(&deriver->seen, worker, call->stream),
             end = host->awaited.entries.count;

    if (seen != end && !follows_host_wait(deriver, sources, worker)) {
        host_sources_add(deriver, sources, host, index,
                         MAX(seen == NONE ? 0 : seen, host->implied));
        map_put(&deriver->seen, worker, call->stream, end);
    }
    while (deriver->prunes && (entry = launch_log_back(&host->awaited, entry, host->followed)))
        if (!entry->inferred)
            launch_log_remove(device, entry->stream, entry->launch);
    deriver->awaited_before[index] = host->followed = end;
    array_each (source, sources) {
        uint32_t stream = source_stream(deriver, *source);

        assert(source->launch < index);
        if (is_known(deriver, call->stream, *source))
            continue;
        if (deriver->edges_of)
            launches_join(deriver, *source, index);
        map_put(&deriver->known, call->stream, stream, source->launch);
        if (deriver->prunes && source->kind != EDGE_INFERRED && stream != call->stream)
            launch_log_remove(device, stream, source->launch);
    }
    launch_log_add(device, call->stream, index, false);
    deriver->latest[call->stream] = index;
    /* The order on one stream makes an edge only where a graph's nodes ran on others. */
    sources->count = 0;
    array_push(sources, (struct frontier_entry){index, EDGE_GRAPH});
}

static void host_await(struct edge_deriver *deriver, uint32_t worker, uint32_t launch,
                       bool inferred)
{
    const struct launches *launches = &deriver->launches;
    const struct call *call = &deriver->trace->calls.items[launch];
    struct host_waits *host = &deriver->hosts[worker];

    if (!launch_log_add(&host->awaited, call->stream, launch, inferred))
        return;
    if (deriver->prunes && !inferred && call_worker(call) == worker)
        host->implied = MAX(host->implied, deriver->awaited_before[launch]);
    for (uint32_t i = launches->first[launch]; i < launches->first[launch + 1]; i++) {
        int64_t end_ns = deriver->trace->ops.items[launches->ops[i]].end_ns;

        if (host->last_ended[inferred].launch == NONE ||
            end_ns >= host->last_ended[inferred].end_ns) {
            host->last_ended[inferred].launch = launch;
            host->last_ended[inferred].end_ns = end_ns;
        }
    }
}

static void device_await(struct edge_deriver *deriver, const struct call *call, uint32_t device)
{
    const struct launch_log *log = &deriver->devices[device];
    uint32_t worker = call_worker(call), synced = map_get(&deriver->synced, worker, device);
    const struct logged_launch *entry = NULL;

    while ((entry = launch_log_back(log, entry, synced == NONE ? 0 : synced)))
        host_await(deriver, worker, entry->launch, entry->inferred || call->flags & CALL_INFERRED);
    map_put(&deriver->synced, worker, device, log->entries.count);
}

static void host_wait_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    const struct trace *trace = deriver->trace;
    uint32_t worker = call_worker(call);
    frontier sources = {0};

    if (index > deriver->hosts[worker].last_launch)
        return;
    deriver->hosts[worker].latest_wait = index;
    if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY)
        sources = snapshot_of(deriver, call->record);
    else if (call->role != CALL_DEVICE_SYNC && call->stream != NONE)
        sources = deriver->streams[call->stream];
    else if (call->role == CALL_DEVICE_SYNC && call->stream != NONE)
        device_await(deriver, call, trace->streams.items[call->stream].device);
    else if (call->role == CALL_DEVICE_SYNC)
        for (uint32_t device = deriver->first_device[trace->threads.items[call->thread].process];
             device != NONE; device = deriver->next_device[device])
            device_await(deriver, call, device);
    array_each (source, &sources)
        host_await(deriver, worker, source->launch,
                   source->kind == EDGE_INFERRED || call->flags & CALL_INFERRED);
}

static void stream_visit(struct edge_deriver *deriver, const struct call *call, uint32_t index)
{
    frontier *sources = &deriver->streams[call->stream];
    const struct legacy_wait *legacy = deriver->legacy.items;

    for (;
         deriver->next_legacy < deriver->legacy.count && legacy[deriver->next_legacy].call == index;
         deriver->next_legacy++)
        stream_wait(deriver, call->stream, legacy[deriver->next_legacy].after, EDGE_LEGACY);
    if (call->flags & CALL_DRAINS)
        host_wait_visit(deriver, call, index);
    if (deriver->launches.first[index] < deriver->launches.first[index + 1])
        launch_visit(deriver, call, index);
    if (call->role == CALL_STREAM_WAIT)
        stream_wait(deriver, call->stream, call->record,
                    call->flags & CALL_INFERRED ? EDGE_INFERRED : EDGE_EVENT);
    if (!deriver->wanted[index])
        return;
    deriver->snapshots[index] = (struct saved_frontier){deriver->saved.count, sources->count};
    array_each (source, sources)
        array_push(&deriver->saved, *source);
}

static bool edge_is_within_launch(const struct trace *trace, const struct edge *edge)
{
    uint32_t launch = trace->ops.items[edge->src].call;

    return edge->kind != EDGE_DATA && launch != NONE && launch == trace->ops.items[edge->dst].call;
}

/* Notes what the calls will ask for. */
static void deriver_prepare(struct edge_deriver *deriver)
{
    const struct trace *trace = deriver->trace;

    array_each (edge, &trace->edges)
        if (edge_is_within_launch(trace, edge))
            deriver->has_out[edge->src] = deriver->has_in[edge->dst] = true;
    array_each (call, &trace->calls) {
        if (call->record != NONE)
            deriver->wanted[call->record] = true;
        if (call_launches(call))
            deriver->hosts[call_worker(call)].last_launch = array_index(&trace->calls, call);
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        deriver->hosts[i].last_ended[0].launch = deriver->hosts[i].last_ended[1].launch = NONE;
    for (uint32_t i = trace->devices.count; i--;) {
        deriver->next_device[i] = deriver->first_device[trace->devices.items[i].process];
        deriver->first_device[trace->devices.items[i].process] = i;
    }
    array_each (wait, &deriver->legacy)
        deriver->wanted[wait->after] = true;
}

/* Writes HOST's log and joins in terms of ops. */
static void joins_write(const struct edge_deriver *deriver, const struct host_waits *host)
{
    struct host_joins *out = deriver->joins;
    const uint32_t *first = deriver->launches.first, *ops = deriver->launches.ops;
    const struct logged_launch *entries = host->awaited.entries.items;
    uint32_t count = host->awaited.entries.count, *rows = indexes_new((size_t)count + 1);

    for (uint32_t at = 0; at < count; at++) {
        rows[at] = out->awaited.count;
        for (uint32_t i = first[entries[at].launch]; i < first[entries[at].launch + 1]; i++)
            if (!deriver->has_out[ops[i]])
                array_push(&out->awaited,
                           (struct awaited_op){.op = ops[i],
                                               .superseded = MIN(entries[at].superseded, count),
                                               .kind = host_source(0, entries[at].inferred).kind});
    }
    rows[count] = out->awaited.count;
    for (uint32_t row = rows[0]; row < rows[count]; row++)
        out->awaited.items[row].superseded = rows[out->awaited.items[row].superseded];
    array_each (join, &host->joins)
        for (uint32_t i = first[join->launch]; i < first[join->launch + 1]; i++)
            if (!deriver->has_in[ops[i]])
                array_push(&out->joins,
                           (struct host_join){ops[i], rows[join->first], rows[join->end]});
    free(rows);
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
    for (uint32_t i = 0; deriver->joins && i < deriver->trace->threads.count; i++)
        if (deriver->hosts[i].joins.count)
            joins_write(deriver, &deriver->hosts[i]);
}

static bool has_many_streams(const struct trace *trace)
{
    uint32_t *streams = zeroed_new(trace->processes.count, sizeof *streams);
    bool many = false;

    for (uint32_t i = 0; i < trace->streams.count; i++)
        many |= ++streams[trace_stream_device(trace, i)->process] > FEW_STREAMS;
    free(streams);
    return many;
}

static void derive(const struct trace *trace, struct trace *edges_of, struct host_joins *joins)
{
    struct edge_deriver deriver = {
        .trace = trace,
        .edges_of = edges_of,
        .joins = joins,
        .prunes = has_many_streams(trace),
        .streams = zeroed_new(trace->streams.count, sizeof *deriver.streams),
        .latest = indexes_new(trace->streams.count),
        .hosts = zeroed_new(trace->threads.count, sizeof *deriver.hosts),
        .devices = zeroed_new(trace->devices.count, sizeof *deriver.devices),
        .first_device = indexes_new(trace->processes.count),
        .next_device = indexes_new(trace->devices.count),
        .awaited_before = indexes_new(trace->calls.count),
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
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        launch_log_free(&deriver.hosts[i].awaited);
        array_free(&deriver.hosts[i].joins);
    }
    for (uint32_t i = 0; i < trace->devices.count; i++)
        launch_log_free(&deriver.devices[i]);
    free(deriver.streams);
    free(deriver.latest);
    free(deriver.hosts);
    free(deriver.devices);
    free(deriver.first_device);
    free(deriver.next_device);
    free(deriver.awaited_before);
    free(deriver.snapshots);
    free(deriver.wanted);
    free(deriver.has_in);
    free(deriver.has_out);
    launches_free(&deriver.launches);
    array_free(&deriver.legacy);
    array_free(&deriver.saved);
    map_free(&deriver.known);
    map_free(&deriver.seen);
    map_free(&deriver.synced);
    map_free(&deriver.places);
}

void trace_derive_edges(struct trace *trace)
{
    uint32_t kept = 0;

    array_each (edge, &trace->edges)
        if (edge->kind == EDGE_DATA || edge_is_within_launch(trace, edge))
            trace->edges.items[kept++] = *edge;
    trace->edges.count = kept;
    derive(trace, trace, NULL);
    edges_sort(trace);
}

void host_joins_find(struct host_joins *joins, const struct trace *trace)
{
    if (has_many_streams(trace))
        derive(trace, NULL, joins);
}

void host_joins_free(struct host_joins *joins)
{
    array_free(&joins->awaited);
    array_free(&joins->joins);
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
