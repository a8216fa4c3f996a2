#include "model/analysis/critical_path/timing_graph.h"

#include <assert.h>

#include "base/number.h"

static index_array nones_new(uint32_t count)
{
    return (index_array){indexes_new(count), count, count};
}

void timing_init(struct timing_graph *timing, const struct trace *trace, bool for_slack)
{
    size_t count = 2 * ((size_t)trace->ops.count + trace->calls.count);

    if (count >= NONE)
        memory_exhausted();
    *timing = (struct timing_graph){
        .trace = trace,
        .critical = nones_new(count),
        .op_ready_ns = zeroed_new(trace->ops.count, sizeof *timing->op_ready_ns),
        .arrives_on_time = zeroed_new(count, sizeof *timing->arrives_on_time),
        .has_edges = for_slack,
        .first_edges = nones_new(for_slack ? count : 0),
        .start_ns = INT64_MAX,
        .end_ns = INT64_MIN,
    };
    array_each (op, &trace->ops) {
        uint32_t index = array_index(&trace->ops, op);

        timing->op_ready_ns[index] = op->start_ns;
        timing_link(timing, op_start(index), op_end(index));
        timing->start_ns = MIN(timing->start_ns, op->start_ns);
        timing->end_ns = MAX(timing->end_ns, op->end_ns);
    }
}

void timing_free(struct timing_graph *timing)
{
    array_free(&timing->critical);
    free(timing->op_ready_ns);
    free(timing->arrives_on_time);
    array_free(&timing->first_edges);
    array_free(&timing->edges);
}

/* When the critical edge of NODE arrived; its own time if it has none. */
static int64_t node_ready_ns(const struct timing_graph *timing, uint32_t node)
{
    enum node_kind kind = node_kind_of(timing, node);
    uint32_t critical = timing->critical.items[node];

    if (kind == NODE_OP_START)
        return timing->op_ready_ns[node_subject(timing, node)];

    bool on_time = critical == NONE || kind == NODE_JOIN || timing->arrives_on_time[node];

    return node_time_ns(timing, on_time ? node : critical);
}

static void edge_push(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t arrival_ns)
{
    uint32_t *first = &timing->first_edges.items[to];

    array_push(&timing->edges, (struct timing_edge){arrival_ns, from, *first});
    *first = timing->edges.count - 1;
}

uint32_t timing_join(struct timing_graph *timing, uint32_t a, uint32_t b)
{
    if (a == NONE || b == NONE || a == b)
        return a == NONE ? b : a;

    int64_t a_ns = node_time_ns(timing, a), b_ns = node_time_ns(timing, b);
    uint32_t later = node_resolve(timing, b_ns > a_ns ? b : a), join = timing->critical.count;

    if (!timing->has_edges)
        return later;
    array_push(&timing->critical, later);
    array_push(&timing->first_edges, NONE);
    edge_push(timing, a, join, a_ns);
    edge_push(timing, b, join, b_ns);
    return join;
}

void timing_link_at(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t arrival_ns)
{
    if (from == NONE || to == NONE)
        return;

    int64_t time_ns = node_time_ns(timing, to);
    uint32_t *critical = &timing->critical.items[to];

    assert(node_kind_of(timing, to) != NODE_JOIN);
    arrival_ns = MIN(arrival_ns, time_ns);
    if (*critical == NONE || arrival_ns > node_ready_ns(timing, to)) {
        *critical = node_resolve(timing, from);
        if (node_kind_of(timing, to) == NODE_OP_START)
            timing->op_ready_ns[node_subject(timing, to)] = arrival_ns;
        else
            timing->arrives_on_time[to] = arrival_ns == time_ns;
    }
    if (timing->has_edges)
        edge_push(timing, from, to, arrival_ns);
}

void timing_link(struct timing_graph *timing, uint32_t from, uint32_t to)
{
    if (from != NONE)
        timing_link_at(timing, from, to, node_time_ns(timing, from));
}

void timing_limit(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t lag_ns)
{
    if (from == NONE || to == NONE || !timing->has_edges)
        return;

    int64_t room_ns = node_time_ns(timing, to) - node_time_ns(timing, from) - lag_ns;

    edge_push(timing, from, to, node_ready_ns(timing, to) - MAX(room_ns, 0));
}

/* The slack of host work that no op follows. */
#define UNLIMITED_NS (INT64_MAX / 2)

struct slack_pass {
    const struct timing_graph *timing;
    int64_t *slack_ns;
    uint32_t *waiting; /* edges that leave each node and are yet to be followed; NONE once done */
    uint32_t *stack;
};

/* Passes on the slack of FIRST, and of every node whose own is then final. */
static void slack_spread(struct slack_pass *pass, uint32_t first)
{
    const struct timing_edge *edges = pass->timing->edges.items;
    size_t depth = 0;

    pass->stack[depth++] = first;
    pass->waiting[first] = NONE;
    while (depth) {
        uint32_t index = pass->stack[--depth];
        int64_t ready_ns = node_ready_ns(pass->timing, index);

        for (uint32_t i = pass->timing->first_edges.items[index]; i != NONE; i = edges[i].next) {
            uint32_t from = edges[i].from;
            int64_t slack_ns = pass->slack_ns[index] + (ready_ns - edges[i].arrival_ns);

            pass->slack_ns[from] = MIN(pass->slack_ns[from], slack_ns);
            if (pass->waiting[from] != NONE && !--pass->waiting[from]) {
                pass->waiting[from] = NONE;
                pass->stack[depth++] = from;
            }
        }
    }
}

static void slack_pass_run(struct slack_pass *pass)
{
    const struct timing_graph *timing = pass->timing;
    uint32_t count = timing->critical.count;

    assert(timing->has_edges);
    for (uint32_t i = 0; i < count; i++)
        pass->slack_ns[i] = node_kind_of(timing, i) == NODE_OP_END
                                ? timing->end_ns - node_time_ns(timing, i)
                                : UNLIMITED_NS;
    array_each (edge, &timing->edges)
        pass->waiting[edge->from]++;
    for (uint32_t i = count; i--;)
        if (!pass->waiting[i])
            slack_spread(pass, i);
    /* Only times that contradict each other make a cycle. Each is broken at its latest op, as
     * every cycle holds an op. */
    for (uint32_t i = 2 * timing->trace->ops.count; i--;)
        if (pass->waiting[i] != NONE)
            slack_spread(pass, i);
}

int64_t *timing_slack_new(const struct timing_graph *timing)
{
    size_t count = timing->critical.count;
    struct slack_pass pass = {
        .timing = timing,
        .slack_ns = zeroed_new(count, sizeof *pass.slack_ns),
        .waiting = zeroed_new(count, sizeof *pass.waiting),
        .stack = zeroed_new(count, sizeof *pass.stack),
    };

    slack_pass_run(&pass);
    free(pass.waiting);
    free(pass.stack);
    return pass.slack_ns;
}
