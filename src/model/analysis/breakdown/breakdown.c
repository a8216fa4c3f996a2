/* Fills a breakdown from the trace and its explanation, and judges who sets the pace. */
#include "model/analysis/breakdown/breakdown.h"

#include "base/number.h"
#include "base/time.h"
#include "model/analysis/breakdown/parts.h"
#include "model/graph/collectives.h"

/* Shares of the scope's time that decide who sets the pace. */
#define MINOR_SHARE 0.15
#define MAJOR_SHARE (2.0 / 3)

const char *const pace_names[PACES] = {"gpu", "both", "host", "other_ranks", "unknown"};

static void steps_measure(struct breakdown *breakdown, const struct scope_options *options)
{
    const struct scope *scope = &breakdown->scope;
    time_array times = {0};

    array_each (interval, &scope->steps)
        for (uint32_t i = 0; i < interval->weight; i++)
            array_push(&times, interval->end_ns - interval->start_ns);
    breakdown->steps = distribution_of(&times);
    if (!options->by_step && !options->by_rank)
        breakdown->steps_per_s = times.count ? breakdown->summary.steps_per_s : 0;
    else if (breakdown->steps.total_ns)
        breakdown->steps_per_s =
            (double)scope->workers * times.count * NS_PER_S / (double)breakdown->steps.total_ns;
    breakdown->job_steps_per_s =
        breakdown->steps_per_s / (trace_is_job(breakdown->trace) ? MAX(scope->workers, 1) : 1);
    array_free(&times);
}

static void tally_add(struct named_total *tally, int64_t count, int64_t time_ns)
{
    tally->count += count;
    total_add(&tally->time_ns, time_ns);
}

static void ops_measure(struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;

    tallies_open(&breakdown->ops, &trace->names);
    tallies_open(&breakdown->pageable_copies, &trace->names);
    array_each (op, &trace->ops) {
        const struct shape *shape = &trace->shapes.items[op->shape];

        if (!breakdown->scope.ops[array_index(&trace->ops, op)])
            continue;
        tally_add(&breakdown->ops.items[op->name], 1, op->end_ns - op->start_ns);
        if (op->kind == OP_COPY && shape->flags & SHAPE_PAGEABLE) {
            tally_add(&breakdown->pageable_copies.items[op->name], 1, op->end_ns - op->start_ns);
            total_add(&breakdown->pageable_copies.items[op->name].bytes, MAX(shape->bytes, 0));
        }
    }
    tallies_close(&breakdown->ops);
    tallies_close(&breakdown->pageable_copies);
}

/* Adds each range's sum to the one around it, and then tallies the SUMS by label. */
static void ranges_tally(tally_array *tallies, const struct breakdown *breakdown,
                         const struct ranges *ranges, struct named_total *sums)
{
    tallies_open(tallies, &breakdown->labels);
    for (uint32_t i = breakdown->trace->annotations.count; i--;) {
        if (ranges->parents[i] != NONE)
            tally_add(&sums[ranges->parents[i]], sums[i].count, sums[i].time_ns);
        if (!ranges->recursive[i])
            tally_add(&tallies->items[ranges->labels[i]], sums[i].count, sums[i].time_ns);
    }
    tallies_close(tallies);
}

/* Each op goes to its innermost range. */
static void ranges_measure(struct breakdown *breakdown, const struct ranges *ranges)
{
    const struct trace *trace = breakdown->trace;
    struct named_total *chosen = zeroed_new(trace->annotations.count, sizeof *chosen);
    struct named_total *all = zeroed_new(trace->annotations.count, sizeof *all);
    struct range_cursor cursor = range_cursor_new(ranges);

    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;

        const struct call *call = &trace->calls.items[op->call];
        uint32_t threads[] = {call->thread, call->owner};

        for (size_t i = 0; i < LENGTH(threads); i++) {
            uint32_t range = range_cursor_at(&cursor, threads[i], call->start_ns, NULL);

            if (range == NONE)
                continue;
            tally_add(&all[range], 1, op->end_ns - op->start_ns);
            if (breakdown->scope.ops[array_index(&trace->ops, op)])
                tally_add(&chosen[range], 1, op->end_ns - op->start_ns);
        }
    }
    ranges_tally(&breakdown->ranges, breakdown, ranges, chosen);
    ranges_tally(&breakdown->all_ranges, breakdown, ranges, all);
    free(chosen);
    free(all);
}

/* The path alone would blame a host that only just keeps a busy GPU fed, and idle time alone would
 * blame the host of a GPU that has little to do. So the two must agree. */
static enum pace_setter pace_judge(const struct breakdown *breakdown)
{
    const int64_t *path_ns = breakdown->path_ns;
    double time_ns = (double)MAX(breakdown_time_ns(breakdown), 1);
    double host = (double)breakdown_host_ns(breakdown) / time_ns;
    double starved = 0, unexplained = (double)path_ns[PART_UNKNOWN] / time_ns;

    array_each (gpu, &breakdown->gpus) {
        /* A GPU that switches between processes does so because each runs out of work. */
        int64_t starved_ns = gpu->idle_cause_ns[CAUSE_HOST] + gpu->idle_cause_ns[CAUSE_PROCESS];
        double gpu_ns = (double)MAX(gpu->time_ns, 1);

        starved = MAX(starved, (double)starved_ns / gpu_ns);
        unexplained = MAX(unexplained, (double)gpu->idle_cause_ns[CAUSE_UNKNOWN] / gpu_ns);
    }

    bool obscure = unexplained > 1 - MAJOR_SHARE;

    if (host >= MAJOR_SHARE && starved > (obscure ? unexplained : MINOR_SHARE))
        return PACE_HOST;
    if ((double)path_ns[PART_OTHER_RANKS] >= MAJOR_SHARE * time_ns)
        return PACE_OTHER_RANKS;
    if (obscure)
        return PACE_UNKNOWN;
    if (host <= MINOR_SHARE || (host < 1 - MAJOR_SHARE && starved <= MINOR_SHARE))
        return PACE_GPU;
    return PACE_BOTH;
}

static void details_measure(struct breakdown *breakdown, const struct explanation *explanation,
                            const struct ranges *ranges)
{
    gaps_measure(breakdown);
    ops_measure(breakdown);
    ranges_measure(breakdown, ranges);
    sites_measure(breakdown, explanation);
    blocking_measure(breakdown, explanation);
    transfers_measure(breakdown);
    stragglers_measure(breakdown, explanation);
    holdups_measure(breakdown, explanation);
}

static int breakdown_fill(struct breakdown *breakdown, const struct model *model,
                          const struct scope_options *options, enum breakdown_depth depth,
                          struct error *err)
{
    bool detailed = depth == BREAKDOWN_DETAILED;
    struct ranges ranges;

    if (scope_find(&breakdown->scope, breakdown->trace, options, err))
        return -1;
    summary_of_trace(&breakdown->summary, breakdown->trace, NULL);
    steps_measure(breakdown, options);
    if (detailed)
        ranges_index(&ranges, &breakdown->labels, breakdown->trace);

    struct explanation *explanation =
        path_measure(breakdown, model, detailed ? &ranges : NULL, err);
    int rc = explanation ? 0 : -1;

    if (explanation) {
        usage_measure(breakdown, explanation);
        breakdown->pace = pace_judge(breakdown);
    }
    if (explanation && detailed)
        details_measure(breakdown, explanation, &ranges);
    if (detailed)
        ranges_free(&ranges);
    explanation_free(explanation);
    return rc;
}

struct breakdown *breakdown_of_trace(const struct trace *trace, const struct model *model,
                                     const struct scope_options *options,
                                     enum breakdown_depth depth, struct error *err)
{
    struct breakdown *breakdown = zeroed_new(1, sizeof *breakdown);

    breakdown->trace = trace;
    if (breakdown_fill(breakdown, model, options, depth, err)) {
        breakdown_free(breakdown);
        return NULL;
    }
    return breakdown;
}

void breakdown_free(struct breakdown *breakdown)
{
    if (!breakdown)
        return;
    scope_free(&breakdown->scope);
    array_each (gpu, &breakdown->gpus)
        array_free(&gpu->streams);
    array_free(&breakdown->gpus);
    for (int work = 0; work < WORKS; work++)
        array_free(&breakdown->path_ops[work]);
    array_free(&breakdown->path_calls);
    array_free(&breakdown->path_ranges);
    array_free(&breakdown->ops);
    array_free(&breakdown->ranges);
    array_free(&breakdown->all_ranges);
    array_free(&breakdown->pageable_copies);
    array_free(&breakdown->blocking_calls);
    array_free(&breakdown->stragglers);
    free(breakdown->sites);
    site_table_free(&breakdown->lines);
    site_table_free(&breakdown->library_lines);
    site_table_free(&breakdown->operators);
    site_table_free(&breakdown->blocking_sites);
    site_table_free(&breakdown->pageable_sites);
    array_free(&breakdown->functions);
    names_free(&breakdown->function_names);
    names_free(&breakdown->labels);
    free(breakdown);
}
