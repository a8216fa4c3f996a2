#include "model/analysis/sites/costs.h"

#include "base/number.h"
#include "model/graph/gaps.h"
#include "trace/host_functions.h"

/* Absurd times must not overflow a sum, nor the sum of a few sums. */
static void amount_add(int64_t *sum, int64_t amount)
{
    *sum = MIN(*sum + MIN(amount, INT64_MAX / 8), INT64_MAX / 8);
}

void site_cost_add(struct site_cost *sum, const struct site_cost *cost)
{
    amount_add(&sum->count, cost->count);
    amount_add(&sum->gpu_ns, cost->gpu_ns);
    amount_add(&sum->host_ns, cost->host_ns);
    amount_add(&sum->wait_ns, cost->wait_ns);
    amount_add(&sum->idle_ns, cost->idle_ns);
    amount_add(&sum->bytes, cost->bytes);
}

struct cost_ledger {
    const struct trace *trace;
    const struct cost_scope *scope;
    struct site_cost *costs;
    timeset *pending; /* as from pending_times_new() */
};

static bool call_is_chosen(const struct cost_scope *scope, uint32_t call)
{
    return !scope->calls || scope->calls[call];
}

static bool call_counts(const struct cost_scope *scope, uint32_t call)
{
    return call_is_chosen(scope, call) || (scope->beside && scope->beside[call]);
}

/* Charges STACK with a SPAN of CALL's worker, which spent it waiting for the GPU or working. Only a
 * thread's OWN time counts as the host's. */
static void span_charge(const struct cost_ledger *ledger, const struct call *call,
                        struct gap_part span, bool waits, bool own)
{
    const struct trace *trace = ledger->trace;
    const struct cost_scope *scope = ledger->scope;
    int64_t start_ns = span.start_ns, end_ns = MAX(MIN(span.end_ns, scope->until_ns), start_ns);
    struct site_cost cost = {0};

    if (scope->starved)
        cost.idle_ns = timeset_within(&scope->starved[call_worker(call)], start_ns, end_ns);
    if (own) {
        /* A thread that seems to sleep until its own upload has run is still preparing that. */
        if (span.asleep && ledger->pending)
            cost.wait_ns = timeset_within(
                &ledger->pending[trace->threads.items[call->thread].process], start_ns, end_ns);
        else if (waits)
            cost.wait_ns = end_ns - start_ns;
        cost.host_ns = end_ns - start_ns - cost.wait_ns;
    }
    site_cost_add(&ledger->costs[MIN(span.stack, trace->frames.count)], &cost);
}

struct site_cost *stack_costs_new(const struct trace *trace, const struct cost_scope *scope)
{
    uint32_t unknown = trace->frames.count;
    struct site_cost *costs = zeroed_new((size_t)unknown + 1, sizeof *costs);
    struct cost_ledger ledger = {trace, scope, costs, pending_times_new(trace)};
    struct gaps gaps = gaps_find(trace);

    array_each (call, &trace->calls) {
        uint32_t index = array_index(&trace->calls, call);

        if (!call_counts(scope, index))
            continue;

        struct gap gap = gap_before(&gaps, call);
        bool chosen = call_is_chosen(scope, index);

        gap_each_part (part, trace, &gap, gap.start_ns)
            span_charge(&ledger, call, part, false, chosen && gap.leader == NONE);
        span_charge(&ledger, call,
                    (struct gap_part){call->start_ns, call->end_ns, call->stack, false},
                    call_waits(call) || call->flags & (CALL_BLOCKS | CALL_DRAINS), chosen);
    }
    array_each (op, &trace->ops) {
        if (op->call != NONE && call_counts(scope, op->call))
            site_cost_add(&costs[MIN(op_stack(trace, op), unknown)],
                          &(struct site_cost){.count = 1, .gpu_ns = op->end_ns - op->start_ns});
    }
    for (uint32_t i = 0; ledger.pending && i < trace->processes.count; i++)
        array_free(&ledger.pending[i]);
    free(ledger.pending);
    gaps_free(&gaps);
    return costs;
}

void site_table_add(struct site_table *table, struct site site, uint32_t name,
                    const struct site_cost *cost)
{
    uint64_t high = (uint64_t)site.frame << 32 | site.library;
    uint64_t low = (uint64_t)site.operation << 32 | name;
    uint32_t row = map_get(&table->index, high, low);

    if (row == NONE) {
        map_put(&table->index, high, low, row = table->rows.count);
        array_push(&table->rows, (struct site_total){.site = site, .name = name});
    }
    site_cost_add(&table->rows.items[row].cost, cost);
}

static int total_compare(const void *left, const void *right, void *context)
{
    cost_weigher *weigh = *(cost_weigher **)context;
    const struct site_total *a = left, *b = right;
    const int64_t keys[][2] = {
        {weigh(&b->cost), weigh(&a->cost)},     {b->cost.host_ns, a->cost.host_ns},
        {a->site.frame, b->site.frame},         {a->site.library, b->site.library},
        {a->site.operation, b->site.operation}, {a->name, b->name},
    };

    for (size_t i = 0; i < LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1])
            return COMPARE(keys[i][0], keys[i][1]);
    return 0;
}

void site_table_close(struct site_table *table, cost_weigher *weigh)
{
    map_free(&table->index);
    if (table->rows.count)
        qsort_r(table->rows.items, table->rows.count, sizeof *table->rows.items, total_compare,
                &weigh);
}

void site_table_free(struct site_table *table)
{
    array_free(&table->rows);
    map_free(&table->index);
}

int64_t cost_in_step_ns(const struct site_cost *cost)
{
    return cost->gpu_ns + cost->idle_ns;
}

int64_t cost_in_all_ns(const struct site_cost *cost)
{
    return cost->gpu_ns + cost->host_ns + cost->wait_ns;
}
