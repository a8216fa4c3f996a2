/* Waiting within the scope: between ops, and on the host. */
#include "base/number.h"
#include "base/text.h"
#include "model/analysis/breakdown/parts.h"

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

void gaps_measure(struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;
    const struct op *ops = trace->ops.items;
    uint32_t *previous = indexes_new(trace->streams.count), edge = 0;
    time_array within = {0}, across = {0};

    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t own = previous[ops[i].stream], source = source_find(trace, &edge, i);
        bool crosses = source != NONE && (own == NONE || ops[source].end_ns > ops[own].end_ns);
        uint32_t before = crosses ? source : own;

        previous[ops[i].stream] = i;
        if (!breakdown->scope.ops[i] || before == NONE || ops[i].flags & OP_MIGRATION)
            continue;

        int64_t gap_ns =
            timeset_within(&breakdown->scope.time, ops[before].end_ns, ops[i].start_ns);

        /* One that lies outside the scope, as before a range's first op, is no gap of 0. */
        if (gap_ns || ops[i].start_ns <= ops[before].end_ns)
            array_push(crosses ? &across : &within, gap_ns);
    }
    breakdown->gaps_within = distribution_of(&within);
    breakdown->gaps_across = distribution_of(&across);
    array_free(&within);
    array_free(&across);
    free(previous);
}

void holdups_measure(struct breakdown *breakdown, const struct explanation *explanation)
{
    const struct op *ops = breakdown->trace->ops.items;

    for (uint32_t i = 0; i < breakdown->trace->ops.count; i++) {
        const struct op_reason *reason = &explanation->ops[i];
        /* Before its first op, a trace does not show what the GPU did. */
        int64_t held_ns = MIN(reason->held_ns, ops[i].start_ns - ops[0].start_ns);

        /* An op without a call may only have been launched late. */
        if (reason->cause == CAUSE_UNKNOWN && ops[i].call == NONE)
            continue;
        if (breakdown->scope.ops[i] && reason->cause >= CAUSE_QUEUE && held_ns) {
            breakdown->held[reason->cause].count++;
            total_add(&breakdown->held[reason->cause].time_ns, held_ns);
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

static void blocking_add(struct breakdown *breakdown, const struct call *call,
                         struct site_cost cost)
{
    struct named_total *tally = &breakdown->blocking_calls.items[call->name];

    tally->count += cost.count;
    total_add(&tally->time_ns, cost.wait_ns);
    total_add(&tally->idle_ns, cost.idle_ns);
    if (breakdown->trace->frames.count)
        site_table_add(&breakdown->blocking_sites, site_of(breakdown->sites, call->stack),
                       call->name, &cost);
}

/* Steps are timed on the GPU, so a call of a chosen step may lie outside their time, as a cudaFree
 * after the last one does. With steps, only the part of a call inside their time counts, and only
 * if that is most of the call or of a step. */
static void blocking_tally(struct breakdown *breakdown, uint32_t index)
{
    const struct scope *scope = &breakdown->scope;
    const struct call *call = &breakdown->trace->calls.items[index];
    int64_t time_ns = call_duration_ns(call);
    bool counts = scope->calls[index];

    if (scope->steps.count && !scope->by_range && time_ns) {
        time_ns = timeset_within(&scope->time, call->start_ns, call->end_ns);
        counts = scope->processes[breakdown->trace->threads.items[call->thread].process] &&
                 2.0 * (double)time_ns >
                     fmin((double)call_duration_ns(call), breakdown_per_step_ns(breakdown));
    }
    if (counts)
        blocking_add(breakdown, call, (struct site_cost){.count = 1, .wait_ns = time_ns});
}

void blocking_measure(struct breakdown *breakdown, const struct explanation *explanation)
{
    const struct trace *trace = breakdown->trace;
    const struct call *calls = trace->calls.items;
    /* The longest blocking call since the previous launch: for each worker, and for each launch. */
    uint32_t *pending = indexes_new(trace->threads.count),
             *follows = indexes_new(trace->calls.count);

    tallies_open(&breakdown->blocking_calls, &trace->names);
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        uint32_t *longest = &pending[call_worker(&calls[i])];

        if (call_launches(&calls[i])) {
            follows[i] = *longest;
            *longest = NONE;
        }
        if (!call_blocks(trace, &calls[i]))
            continue;
        if (*longest == NONE || call_duration_ns(&calls[i]) > call_duration_ns(&calls[*longest]))
            *longest = i;
        blocking_tally(breakdown, i);
    }
    for (uint32_t i = 0; i < explanation->idle.count; i++) {
        const struct idle *idle = &explanation->idle.items[i];
        uint32_t launch = idle->op == NONE ? NONE : trace->ops.items[idle->op].call;

        if (idle->cause != CAUSE_HOST || launch == NONE || follows[launch] == NONE ||
            !breakdown->scope.ops[idle->op])
            continue;

        const struct call *blocking = &calls[follows[launch]];
        struct named_total *tally = &breakdown->blocking_calls.items[blocking->name];
        int64_t from_ns = MAX(idle->start_ns, blocking->start_ns);

        if (tally->count)
            blocking_add(breakdown, blocking,
                         (struct site_cost){.idle_ns = timeset_within(&breakdown->scope.time,
                                                                      from_ns, idle->end_ns)});
    }
    tallies_close(&breakdown->blocking_calls);
    site_table_close(&breakdown->blocking_sites, cost_in_all_ns);
    free(pending);
    free(follows);
}
