#include "model/analysis/critical_path/timing_graph.h"

#include "base/number.h"

void timing_init(struct timing_graph *timing, const struct trace *trace)
{
    *timing = (struct timing_graph){.trace = trace, .start_ns = INT64_MAX, .end_ns = INT64_MIN};
    array_each (op, &trace->ops) {
        uint32_t index = array_index(&trace->ops, op);
        uint32_t start = timing_add(timing, NODE_OP_START, index, op->start_ns);

        timing_link(timing, start, timing_add(timing, NODE_OP_END, index, op->end_ns));
        timing->start_ns = MIN(timing->start_ns, op->start_ns);
        timing->end_ns = MAX(timing->end_ns, op->end_ns);
    }
}

void timing_free(struct timing_graph *timing)
{
    array_free(&timing->nodes);
    array_free(&timing->edges);
}

uint32_t timing_add(struct timing_graph *timing, enum node_kind kind, uint32_t subject,
                    int64_t time_ns)
{
    struct timing_node node = {time_ns, time_ns, NONE, NONE, subject, kind};

    array_push(&timing->nodes, node);
    return timing->nodes.count - 1;
}

uint32_t timing_join(struct timing_graph *timing, uint32_t a, uint32_t b)
{
    if (a == NONE || b == NONE || a == b)
        return a == NONE ? b : a;

    const struct timing_node *nodes = timing->nodes.items;
    int64_t time_ns = MAX(nodes[a].time_ns, nodes[b].time_ns);
    uint32_t join = timing_add(timing, NODE_JOIN, NONE, time_ns);

    timing_link(timing, a, join);
    timing_link(timing, b, join);
    return join;
}

static void edge_push(struct timing_graph *timing, uint32_t from, struct timing_node *to,
                      int64_t arrival_ns)
{
    array_push(&timing->edges, (struct timing_edge){arrival_ns, from, to->edges});
    to->edges = timing->edges.count - 1;
}

void timing_link_at(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t arrival_ns)
{
    if (from == NONE || to == NONE)
        return;

    const struct timing_node *source = &timing->nodes.items[from];
    struct timing_node *target = &timing->nodes.items[to];

    arrival_ns = MIN(arrival_ns, target->time_ns);
    if (target->critical == NONE || arrival_ns > target->ready_ns) {
        target->critical = source->kind == NODE_JOIN ? source->critical : from;
        target->ready_ns = arrival_ns;
    }
    edge_push(timing, from, target, arrival_ns);
}

void timing_link(struct timing_graph *timing, uint32_t from, uint32_t to)
{
    if (from != NONE)
        timing_link_at(timing, from, to, timing->nodes.items[from].time_ns);
}

void timing_limit(struct timing_graph *timing, uint32_t from, uint32_t to, int64_t lag_ns)
{
    if (from == NONE || to == NONE)
        return;

    struct timing_node *target = &timing->nodes.items[to];
    int64_t room_ns = target->time_ns - timing->nodes.items[from].time_ns - lag_ns;

    edge_push(timing, from, target, target->ready_ns - MAX(room_ns, 0));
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
        const struct timing_node *node = &pass->timing->nodes.items[index];

        for (uint32_t i = node->edges; i != NONE; i = edges[i].next) {
            uint32_t from = edges[i].from;
            int64_t slack_ns = pass->slack_ns[index] + (node->ready_ns - edges[i].arrival_ns);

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
    uint32_t count = timing->nodes.count;

    for (uint32_t i = 0; i < count; i++) {
        const struct timing_node *node = &timing->nodes.items[i];

        pass->slack_ns[i] =
            node->kind == NODE_OP_END ? timing->end_ns - node->time_ns : UNLIMITED_NS;
    }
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
    size_t count = timing->nodes.count;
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
