#include "support/unlinked.h"

#include "support/must.h"
#include "trace/import/infer/infer.h"
#include "trace/order.h"

/* The inference changes only the calls, the edges and the ops' calls, and adds a name. */
static struct trace *trace_copy(const struct trace *truth)
{
    struct trace *copy = trace_new();

    must(copy);
    for (uint32_t i = 1; i < names_count(&truth->names); i++)
        must(names_add(&copy->names, trace_name(truth, i)) == i);
    copy->shapes.count = 0;
#define COPY(rows)                                                                                 \
    array_each (row, &truth->rows)                                                                 \
    array_push(&copy->rows, *row)
    COPY(processes);
    COPY(threads);
    COPY(devices);
    COPY(streams);
    COPY(shapes);
    COPY(collectives);
    COPY(steps);
    COPY(calls);
    COPY(ops);
    COPY(edges);
#undef COPY
    return copy;
}

/* Each record gets an event of its own, as in PyTorch, and ids follow the order of the records. */
static void links_remove(struct trace *trace, enum unlinked kind, struct wait_hints *hints)
{
    array_each (call, &trace->calls) {
        struct wait_hint hint = {call->record, array_index(&trace->calls, call), NONE, NONE};

        if (kind == UNLINKED_WITH_IDS && call->record != NONE)
            array_push(&hints->list, hint);
        if (call->role == CALL_RECORD || (kind != UNLINKED_WITH_IDS && !call_launches(call)))
            call->stream = NONE;
        if (call->role == CALL_RECORD && kind == UNLINKED_NO_RECORDS)
            call->role = CALL_OTHER;
        call->record = call->owner = NONE;
    }
}

/* A trace's order between ops. */
struct order {
    const struct trace *trace;
    uint32_t *previous;   /* for each op, on its stream */
    uint32_t *first_edge; /* for each op, of those that lead to it */
    uint32_t *visits, visit;
};

static struct order order_new(const struct trace *trace)
{
    uint32_t count = trace->ops.count, *by_stream = ops_by_stream(trace);
    struct order order = {trace, indexes_new(count), indexes_new(count), indexes_new(count), 0};

    for (uint32_t i = 1; i < count; i++)
        if (trace->ops.items[by_stream[i]].stream == trace->ops.items[by_stream[i - 1]].stream)
            order.previous[by_stream[i]] = by_stream[i - 1];
    for (uint32_t i = trace->edges.count; i--;)
        order.first_edge[trace->edges.items[i].dst] = i;
    free(by_stream);
    return order;
}

static void order_free(struct order *order)
{
    free(order->previous);
    free(order->first_edge);
    free(order->visits);
}

/* Whether a path leads from SRC to DST. None passes an op that starts before SRC. */
static bool order_holds(struct order *order, uint32_t src, uint32_t dst)
{
    const struct trace *trace = order->trace;
    index_array open = {0};
    bool found = false;

    order->visit++;
    array_push(&open, dst);
    while (open.count && !found) {
        uint32_t op = open.items[--open.count];

        found = op == src;
        if (op == NONE || op < src || order->visits[op] == order->visit)
            continue;
        order->visits[op] = order->visit;
        array_push(&open, order->previous[op]);
        for (uint32_t i = order->first_edge[op];
             i < trace->edges.count && trace->edges.items[i].dst == op; i++)
            array_push(&open, trace->edges.items[i].src);
    }
    array_free(&open);
    return found;
}

/* Whether EDGE's source ended after its target's launch and all else that the target waited for. */
static bool edge_delayed(const struct order *order, const struct edge *edge)
{
    const struct trace *trace = order->trace;
    const struct op *ops = trace->ops.items;
    int64_t end_ns = ops[edge->src].end_ns;
    uint32_t previous = order->previous[edge->dst];

    for (uint32_t i = order->first_edge[edge->dst];
         i < trace->edges.count && trace->edges.items[i].dst == edge->dst; i++)
        if (ops[trace->edges.items[i].src].end_ns > end_ns)
            return false;
    return end_ns > trace->calls.items[ops[edge->dst].call].end_ns &&
           (previous == NONE || end_ns > ops[previous].end_ns);
}

void inference_measure(const struct trace *truth, enum unlinked kind, struct inference_score *score)
{
    struct trace *guess = trace_copy(truth);
    struct wait_hints hints = {0};
    struct anomaly_counts anomalies = {0};
    struct error err = {0};

    links_remove(guess, kind, &hints);
    must(!trace_finish(guess, &err) && !waits_infer(guess, &hints, &anomalies, &err));

    struct order true_order = order_new(truth), guessed_order = order_new(guess);

    array_each (edge, &truth->edges) {
        if (edge->kind != EDGE_EVENT)
            continue;

        bool found = order_holds(&guessed_order, edge->src, edge->dst);
        bool delayed = edge_delayed(&true_order, edge);

        score->waits++;
        score->waits_found += found;
        score->delaying += delayed;
        score->delaying_found += delayed && found;
    }
    array_each (edge, &guess->edges) {
        const struct op *src = &guess->ops.items[edge->src], *dst = &guess->ops.items[edge->dst];

        if (edge->kind != EDGE_INFERRED || src->call == dst->call)
            continue;
        score->inferred++;
        score->unfounded += !order_holds(&true_order, edge->src, edge->dst);
        score->contradicting += src->end_ns > dst->start_ns;
    }
    order_free(&true_order);
    order_free(&guessed_order);
    array_free(&hints.list);
    trace_free(guess);
}
