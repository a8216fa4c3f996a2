/* The scope's time by source line and by operator. */
#include <string.h>

#include "base/text.h"
#include "model/analysis/breakdown/parts.h"

/* For each worker, the part of TIME in which a GPU was idle until that worker launched something.
 */
static timeset *starved_find(const struct trace *trace, const timeset *time,
                             const struct explanation *explanation)
{
    timeset *starved = zeroed_new(trace->threads.count, sizeof *starved);

    array_each (idle, &explanation->idle) {
        uint32_t launch = idle->op == NONE ? NONE : trace->ops.items[idle->op].call;

        if (idle->cause == CAUSE_HOST && launch != NONE)
            timeset_add_unordered(&starved[call_worker(&trace->calls.items[launch])],
                                  idle->start_ns, idle->end_ns);
    }
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        timeset_normalize(&starved[i]);
        if (starved[i].count)
            timeset_intersect(&starved[i], time);
    }
    return starved;
}

/* The calls of no step in the scope's time, such as those of XLA's threads. */
static bool *calls_beside_new(const struct trace *trace, const struct scope *scope)
{
    bool *beside = zeroed_new(trace->calls.count, sizeof *beside);

    array_each (call, &trace->calls)
        beside[array_index(&trace->calls, call)] =
            call->step == NONE && scope->processes[trace->threads.items[call->thread].process] &&
            timeset_within(&scope->time, call->start_ns, call->start_ns + 1);
    return beside;
}

static void function_charge(struct breakdown *breakdown, uint32_t index,
                            const struct site_cost *cost)
{
    const struct trace *trace = breakdown->trace;
    const struct stack_frame *frame = &trace->frames.items[index];
    char *text = text_format("%s in %s", basename(trace_name(trace, frame->file)),
                             trace_name(trace, frame->function));
    uint32_t name = names_add(&breakdown->function_names, text);

    while (breakdown->functions.count <= name)
        array_push(&breakdown->functions,
                   (struct named_total){
                       .name = names_get(&breakdown->function_names, breakdown->functions.count)});
    breakdown->functions.items[name].count += cost->count;
    total_add(&breakdown->functions.items[name].time_ns, cost_in_step_ns(cost));
    free(text);
}

static void costs_group(struct breakdown *breakdown, const struct site_cost *costs)
{
    uint32_t unknown = breakdown->trace->frames.count;

    for (uint32_t stack = 0; stack <= unknown; stack++) {
        struct site site = site_of(breakdown->sites, stack == unknown ? NONE : stack);
        const struct site_cost *cost = &costs[stack];

        if (!cost->count && !cost_in_all_ns(cost))
            continue;
        site_table_add(&breakdown->lines, (struct site){site.frame, NONE, NONE}, NONE, cost);
        if (site.frame != NONE) {
            struct site line = site_line(breakdown->trace, site);

            function_charge(breakdown, line.library != NONE ? line.library : line.frame, cost);
        }
        if (site.library != NONE)
            site_table_add(&breakdown->library_lines, (struct site){site.frame, site.library, NONE},
                           NONE, cost);
        if (site.operation != NONE)
            site_table_add(&breakdown->operators, (struct site){NONE, NONE, site.operation}, NONE,
                           cost);
    }
    tallies_close(&breakdown->functions);
    site_table_close(&breakdown->lines, cost_in_step_ns);
    site_table_close(&breakdown->library_lines, cost_in_step_ns);
    site_table_close(&breakdown->operators, cost_in_step_ns);
}

static void pageable_measure(struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;

    array_each (op, &trace->ops) {
        const struct shape *shape = &trace->shapes.items[op->shape];
        struct site_cost cost = {1, op->end_ns - op->start_ns, .bytes = shape->bytes};

        if (op->kind == OP_COPY && shape->flags & SHAPE_PAGEABLE &&
            breakdown->scope.ops[array_index(&trace->ops, op)])
            site_table_add(&breakdown->pageable_sites,
                           site_of(breakdown->sites, op_stack(trace, op)), op->name, &cost);
    }
    site_table_close(&breakdown->pageable_sites, cost_in_all_ns);
}

void sites_measure(struct breakdown *breakdown, const struct explanation *explanation)
{
    const struct trace *trace = breakdown->trace;

    breakdown->sites = sites_find(trace);
    if (!trace->frames.count)
        return;

    /* The scope's time is the GPU's. The host may work on its steps earlier, but what it does after
     * the last has ended is none of theirs. */
    const timeset *time = &breakdown->scope.time;
    timeset *starved = starved_find(trace, time, explanation);
    bool *beside = calls_beside_new(trace, &breakdown->scope);
    struct cost_scope scope = {breakdown->scope.calls, beside,
                               time->count ? time->items[time->count - 1].end_ns : 0, starved};
    struct site_cost *costs = stack_costs_new(trace, &scope);

    costs_group(breakdown, costs);
    pageable_measure(breakdown);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&starved[i]);
    free(starved);
    free(beside);
    free(costs);
}
