/* Waiting within the scope: between ops, on the host, and for other ranks. */
#include "base/number.h"
#include "base/text.h"
#include "model/review/parts.h"

/* Of the ops on other streams that the op INDEX waits for, the one that ended last; or NONE. *EDGE
 * keeps the place among the edges, so ask in order. */
static uint32_t source_find(const struct trace *trace, uint32_t *edge, uint32_t index)
{
    const struct op *ops = trace->ops.items;
    uint32_t latest = NONE;

    for (; *edge < trace->edges.count && trace->edges.items[*edge].dst <= index; ++*edge) {
        const struct edge *in = &trace->edges.items[*edge];

        if (in->dst == index && in->kind != EDGE_DATA && ops[in->src].stream != ops[index].stream &&
            (latest == NONE || ops[in->src].end_ns > ops[latest].end_ns))
            latest = in->src;
    }
    return latest;
}

int gaps_measure(struct review *review)
{
    const struct trace *trace = review->trace;
    const struct op *ops = trace->ops.items;
    uint32_t *previous = indexes_new(trace->streams.count), edge = 0;
    time_array within = {0}, across = {0};
    int rc = previous ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        uint32_t own = previous[ops[i].stream], source = source_find(trace, &edge, i);
        bool crosses = source != NONE && (own == NONE || ops[source].end_ns > ops[own].end_ns);
        uint32_t before = crosses ? source : own;

        previous[ops[i].stream] = i;
        if (!review->scope.ops[i] || before == NONE || ops[i].flags & OP_MIGRATION)
            continue;

        int64_t gap_ns = timeset_within(&review->scope.time, ops[before].end_ns, ops[i].start_ns);

        /* One that lies outside the scope, as before a range's first op, is no gap of 0. */
        if (gap_ns || ops[i].start_ns <= ops[before].end_ns)
            rc = array_push(crosses ? &across : &within, gap_ns);
    }
    review->gaps_within = spread_of(&within);
    review->gaps_across = spread_of(&across);
    array_free(&within);
    array_free(&across);
    free(previous);
    return rc;
}

void holdups_measure(struct review *review, const struct explanation *explanation)
{
    const struct op *ops = review->trace->ops.items;

    for (uint32_t i = 0; i < review->trace->ops.count; i++) {
        const struct op_reason *reason = &explanation->ops[i];
        /* Before its first op, a trace does not show what the GPU did. */
        int64_t held_ns = MIN(reason->held_ns, ops[i].start_ns - ops[0].start_ns);

        /* An op without a call may only have been launched late. */
        if (reason->cause == CAUSE_UNKNOWN && ops[i].call == NONE)
            continue;
        if (review->scope.ops[i] && reason->cause >= CAUSE_QUEUE && held_ns) {
            review->held[reason->cause].count++;
            total_add(&review->held[reason->cause].time_ns, held_ns);
        }
    }
}

/* Allocations count: they take long, and freeing waits for the device. */
static bool call_blocks(const struct trace *trace, const struct call *call)
{
    if (call->role != CALL_OTHER)
        return call->flags & (CALL_BLOCKS | CALL_DRAINS) ||
               (call->role >= CALL_EVENT_SYNC && call->role <= CALL_DEVICE_SYNC);

    const char *name = trace_name(trace, call->name);

    return text_ends(name, "Malloc") || text_ends(name, "Free") || text_ends(name, "HostAlloc") ||
           text_ends(name, "MallocHost") || text_ends(name, "FreeHost");
}

static int64_t call_duration_ns(const struct call *call)
{
    return call->end_ns - call->start_ns;
}

int blocking_measure(struct review *review, const struct explanation *explanation)
{
    const struct trace *trace = review->trace;
    const struct call *calls = trace->calls.items;
    /* The longest blocking call since the previous launch: for each worker, and for each launch. */
    uint32_t *pending = indexes_new(trace->threads.count),
             *follows = indexes_new(trace->calls.count);
    int rc = pending && follows ? tallies_open(&review->blocking_calls, &trace->names) : -1;

    for (uint32_t i = 0; !rc && i < trace->calls.count; i++) {
        uint32_t *longest = &pending[call_worker(&calls[i])];
        struct tally *tally = &review->blocking_calls.items[calls[i].name];

        if (call_launches(&calls[i])) {
            follows[i] = *longest;
            *longest = NONE;
        }
        if (!call_blocks(trace, &calls[i]))
            continue;
        if (*longest == NONE || call_duration_ns(&calls[i]) > call_duration_ns(&calls[*longest]))
            *longest = i;
        if (review->scope.calls[i]) {
            tally->count++;
            total_add(&tally->time_ns, call_duration_ns(&calls[i]));
        }
    }
    for (uint32_t i = 0; !rc && i < explanation->idle.count; i++) {
        const struct idle *idle = &explanation->idle.items[i];
        uint32_t launch = idle->op == NONE ? NONE : trace->ops.items[idle->op].call;

        if (idle->cause != CAUSE_HOST || launch == NONE || follows[launch] == NONE ||
            !review->scope.ops[idle->op])
            continue;

        const struct call *blocking = &calls[follows[launch]];
        struct tally *tally = &review->blocking_calls.items[blocking->name];
        int64_t from_ns = MAX(idle->start_ns, blocking->start_ns);

        if (tally->count)
            total_add(&tally->idle_ns, timeset_within(&review->scope.time, from_ns, idle->end_ns));
    }
    tallies_close(&review->blocking_calls);
    free(pending);
    free(follows);
    return rc;
}

static int straggler_compare(const void *left, const void *right)
{
    const struct straggler *a = left, *b = right;

    return a->wait_ns != b->wait_ns ? COMPARE(b->wait_ns, a->wait_ns)
                                    : COMPARE(a->process, b->process);
}

/* For each collective, whether several ops were the last to join it: then none is to blame. */
static bool *ties_find(const struct trace *trace, const uint32_t *stragglers)
{
    bool *tied = zeroed_new(trace->collectives.count, sizeof *tied);

    for (uint32_t i = 0; tied && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t last = op->collective == NONE ? NONE : stragglers[op->collective];

        if (last != NONE && last != i && trace->ops.items[last].start_ns == op->start_ns)
            tied[op->collective] = true;
    }
    return tied;
}

int stragglers_measure(struct review *review, const struct explanation *explanation)
{
    const struct trace *trace = review->trace;
    struct straggler *all = zeroed_new(trace->processes.count, sizeof *all);
    bool *counted = zeroed_new(trace->collectives.count, sizeof *counted);
    bool *tied = ties_find(trace, explanation->stragglers);
    int rc = all && counted && tied ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t index = op->collective == NONE ? NONE : explanation->stragglers[op->collective];

        if (index == NONE || !review->scope.ops[i] || counted[op->collective])
            continue;

        const struct op *last = &trace->ops.items[index];
        struct straggler *straggler = &all[op_process(trace, last)];

        counted[op->collective] = true;
        review->collectives++;
        if (tied[op->collective])
            continue;
        straggler->collectives++;
        total_add(&straggler->wait_ns, MIN(last->start_ns, op->end_ns) - op->start_ns);
    }
    for (uint32_t i = 0; !rc && i < trace->processes.count; i++) {
        all[i].process = i;
        if (all[i].collectives)
            rc = array_push(&review->stragglers, all[i]);
    }
    array_sort(&review->stragglers, straggler_compare);
    free(all);
    free(counted);
    free(tied);
    return rc;
}
