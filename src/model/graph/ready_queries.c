/* Each thread has a vector clock of what its queries have shown to be over, and passes it on to
 * other threads along the dependency graph. */
#include "model/graph/ready_queries.h"

#include "base/number.h"
#include "model/graph/dependencies.h"
#include "model/graph/worker_map.h"

enum {
    /* A worker polls if more than one of this many of its event queries waited. */
    POLLER_RATIO = 10
};

struct query_counts {
    uint32_t all, waited;
};

/* A clock is sparse: the latest record of each stream that is known to be over, in order of streams
 * and ended by NONE. It is named by its place in `clocks`, and never changes. Clock 0 is empty. */
struct query_rewrite {
    const struct graph *graph;
    struct dep_graph deps;
    struct worker_map workers;
    struct query_counts *counts; /* for each worker */
    index_array clocks;
    uint32_t *thread_clocks;
    uint32_t *command_clocks; /* for each command, its thread's once it has been issued */
    struct map awaited;       /* (stream, other stream) to the latest record there that it awaits */
    command_array commands;
};

static void queries_count(struct query_rewrite *rewrite)
{
    for (uint32_t i = 0; i < rewrite->graph->commands.count; i++) {
        const struct command *command = &rewrite->graph->commands.items[i];
        struct query_counts *counts = &rewrite->counts[rewrite->workers.workers[i]];

        if (command->kind == COMMAND_EVENT_SYNC && command->flags & COMMAND_POLLED) {
            counts->all++;
            counts->waited += !(command->flags & COMMAND_READY_QUERY);
        }
    }
}

static bool worker_polls(const struct query_counts *counts)
{
    return (uint64_t)counts->waited * POLLER_RATIO > counts->all;
}

/* NONE at the end of a clock. */
static uint32_t stream_at(const struct query_rewrite *rewrite, uint32_t place)
{
    uint32_t record = rewrite->clocks.items[place];

    return record == NONE ? NONE : rewrite->graph->commands.items[record].stream;
}

/* A clock that has all of A and B: one of the two, if it can be. */
static uint32_t clocks_join(struct query_rewrite *rewrite, uint32_t a, uint32_t b)
{
    index_array *clocks = &rewrite->clocks;
    uint32_t at_a = a, at_b = b, joined = clocks->count;
    bool a_leads = false, b_leads = false;

    while (clocks->items[at_a] != NONE || clocks->items[at_b] != NONE) {
        uint32_t stream = MIN(stream_at(rewrite, at_a), stream_at(rewrite, at_b));
        int64_t of_a = stream_at(rewrite, at_a) == stream ? (int64_t)clocks->items[at_a++] : -1;
        int64_t of_b = stream_at(rewrite, at_b) == stream ? (int64_t)clocks->items[at_b++] : -1;

        a_leads |= of_a > of_b;
        b_leads |= of_a < of_b;
        array_push(clocks, MAX(of_a, of_b));
    }
    if (a_leads && b_leads) {
        array_push(clocks, NONE);
        return joined;
    }
    clocks->count = joined;
    return b_leads ? b : a;
}

/* Turns QUERY, which saw RECORD complete, into host time. */
static void query_relax(struct query_rewrite *rewrite, struct command *query, uint32_t record)
{
    uint32_t *clock = &rewrite->thread_clocks[query->thread], seen = rewrite->clocks.count;

    query->kind = COMMAND_GAP;
    query->operand = NONE;
    query->flags &= ~(COMMAND_POLLED | COMMAND_READY_QUERY);
    array_push(&rewrite->clocks, record);
    array_push(&rewrite->clocks, NONE);
    *clock = clocks_join(rewrite, *clock, seen);
}

/* Makes the stream of COMMAND wait for what it does not yet follow of CLOCK. */
static void stream_waits_add(struct query_rewrite *rewrite, const struct command *command,
                             uint32_t clock)
{
    uint32_t stream = command->stream;

    for (const uint32_t *seen = &rewrite->clocks.items[clock]; *seen != NONE; seen++) {
        const struct command *record = &rewrite->graph->commands.items[*seen];
        uint32_t latest = map_get(&rewrite->awaited, stream, record->stream);

        if (record->stream == stream || (latest != NONE && latest >= *seen))
            continue;
        map_put(&rewrite->awaited, stream, record->stream, *seen);
        array_push(&rewrite->commands,
                   command_implicit(command, COMMAND_STREAM_WAIT, stream, record->operand));
    }
}

/* A device sync covers only what has been issued, so SYNC must still come after the records of
 * other workers that WORKER has seen. The host blocks here anyway. */
static void event_syncs_add(struct query_rewrite *rewrite, struct command *sync, uint32_t worker,
                            uint32_t clock)
{
    for (const uint32_t *seen = &rewrite->clocks.items[clock]; *seen != NONE; seen++) {
        uint32_t event = rewrite->graph->commands.items[*seen].operand;
        struct command prelude = command_implicit(sync, COMMAND_EVENT_SYNC, NONE, event);

        if (rewrite->workers.workers[*seen] == worker)
            continue;
        prelude.gap_ns = sync->gap_ns;
        sync->gap_ns = 0;
        array_push(&rewrite->commands, prelude);
    }
}

static bool commands_rewrite(struct query_rewrite *rewrite)
{
    const struct graph *graph = rewrite->graph;
    bool in_cuda_graph = false, relaxed = false;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        struct command command = graph->commands.items[i];
        uint32_t worker = rewrite->workers.workers[i];
        uint32_t *clock = &rewrite->thread_clocks[command.thread];

        if (command.flags & COMMAND_READY_QUERY && !worker_polls(&rewrite->counts[worker])) {
            query_relax(rewrite, &command, dep_record(&rewrite->deps, i));
            relaxed = true;
        } else if (command_enqueues(&command) && !in_cuda_graph) {
            stream_waits_add(rewrite, &command, *clock);
        } else if (command.kind == COMMAND_DEVICE_SYNC) {
            event_syncs_add(rewrite, &command, worker, *clock);
        }
        in_cuda_graph ^= command.kind == COMMAND_GRAPH_BEGIN || command.kind == COMMAND_GRAPH_END;
        array_push(&rewrite->commands, command);
        dep_each (edge, &rewrite->deps, i)
            if (dep_orders_threads(graph, edge, i))
                *clock = clocks_join(rewrite, *clock, rewrite->command_clocks[edge->from]);
        rewrite->command_clocks[i] = *clock;
    }
    return relaxed;
}

bool graph_has_ready_queries(const struct graph *graph)
{
    array_each (command, &graph->commands)
        if (command->flags & COMMAND_READY_QUERY)
            return true;
    return false;
}

bool graph_relax_ready_queries(struct graph *graph)
{
    if (!graph_has_ready_queries(graph))
        return false;

    struct query_rewrite rewrite = {
        .graph = graph,
        .deps = dep_graph_build(graph),
        .counts = zeroed_new(graph->threads.count, sizeof *rewrite.counts),
        .thread_clocks = zeroed_new(graph->threads.count, sizeof *rewrite.thread_clocks),
        .command_clocks = zeroed_new(graph->commands.count, sizeof *rewrite.command_clocks),
    };

    worker_map_build(&rewrite.workers, graph);
    array_push(&rewrite.clocks, NONE);
    queries_count(&rewrite);

    bool relaxed = commands_rewrite(&rewrite);

    array_free(&graph->commands);
    graph->commands = rewrite.commands;
    dep_graph_free(&rewrite.deps);
    worker_map_free(&rewrite.workers);
    free(rewrite.counts);
    array_free(&rewrite.clocks);
    free(rewrite.thread_clocks);
    free(rewrite.command_clocks);
    map_free(&rewrite.awaited);
    return relaxed;
}
