#include "model/analysis/sites/costs.h"

#include "base/number.h"
#include "model/graph/gaps.h"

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

static bool call_is_chosen(const struct cost_scope *scope, uint32_t call)
{
    return !scope->calls || scope->calls[call];
}

static bool call_counts(const struct cost_scope *scope, uint32_t call)
{
    return call_is_chosen(scope, call) || (scope->beside && scope->beside[call]);
}

/* Adds to COST the idle time that CALL's worker caused in this span. Returns the span's end in
 * SCOPE. */
static int64_t idle_charge(struct site_cost *cost, const struct cost_scope *scope,
                           const struct call *call, int64_t start_ns, int64_t end_ns)
{
    end_ns = MAX(MIN(end_ns, scope->until_ns), start_ns);
    if (scope->starved)
        amount_add(&cost->idle_ns,
                   timeset_within(&scope->starved[call_worker(call)], start_ns, end_ns));
    return end_ns;
}

/* Charges CALL and its gap; their host time only if it is CHOSEN. */
static void call_charge(struct site_cost *costs, const struct gaps *gaps,
                        const struct cost_scope *scope, const struct call *call, bool chosen)
{
    uint32_t unknown = gaps->trace->frames.count;
    struct gap gap = gap_before(gaps, call);

    gap_each_part (part, gaps->trace, &gap, gap.start_ns) {
        struct site_cost *cost = &costs[MIN(part.stack, unknown)];
        int64_t end_ns = idle_charge(cost, scope, call, part.start_ns, part.end_ns);
        int64_t work_ns = gap_work_ns(gaps, &gap, part.start_ns, end_ns);

        if (chosen && gap.leader == NONE) {
            amount_add(&cost->wait_ns, end_ns - part.start_ns - work_ns);
            amount_add(&cost->host_ns, work_ns);
        }
    }

    struct site_cost *cost = &costs[MIN(call->stack, unknown)];
    int64_t end_ns = idle_charge(cost, scope, call, call->start_ns, call->end_ns);
    bool waits = call_waits(call) || call->flags & (CALL_BLOCKS | CALL_DRAINS);

    if (chosen)
        amount_add(waits ? &cost->wait_ns : &cost->host_ns, end_ns - call->start_ns);
}

struct site_cost *stack_costs_new(const struct trace *trace, const struct cost_scope *scope)
{
    uint32_t unknown = trace->frames.count;
    struct site_cost *costs = zeroed_new((size_t)unknown + 1, sizeof *costs);
    struct gaps gaps = gaps_find(trace, PAUSES_LIKELY);

    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (call_counts(scope, i))
            call_charge(costs, &gaps, scope, &trace->calls.items[i], call_is_chosen(scope, i));
    array_each (op, &trace->ops) {
        if (op->call != NONE && call_counts(scope, op->call))
            site_cost_add(&costs[MIN(op_stack(trace, op), unknown)],
                          &(struct site_cost){.count = 1, .gpu_ns = op->end_ns - op->start_ns});
    }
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
