#include "model/review.h"

#include "base/number.h"
#include "base/time.h"
#include "model/review/parts.h"

/* Shares of the scope's time that decide who sets the pace. */
#define MINOR_SHARE 0.15
#define MAJOR_SHARE (2.0 / 3)

const char *const pace_names[PACES] = {"gpu", "both", "host", "other_ranks", "unknown"};

static int steps_measure(struct review *review, const struct scope_options *options)
{
    const struct scope *scope = &review->scope;
    time_array times = {0};

    if (array_reserve(&times, scope->steps.count))
        return -1;
    array_each (interval, &scope->steps)
        times.items[times.count++] = interval->end_ns - interval->start_ns;
    review->steps = spread_of(&times);
    if (!options->by_step && !options->by_rank)
        review->steps_per_s = times.count ? review->summary.steps_per_s : 0;
    else if (review->steps.total_ns)
        review->steps_per_s =
            (double)scope->workers * times.count * NS_PER_S / (double)review->steps.total_ns;
    array_free(&times);
    return 0;
}

static void tally_add(struct tally *tally, int64_t count, int64_t time_ns)
{
    tally->count += count;
    total_add(&tally->time_ns, time_ns);
}

static int ops_measure(struct review *review)
{
    const struct trace *trace = review->trace;

    if (tallies_open(&review->ops, &trace->names) ||
        tallies_open(&review->pageable_copies, &trace->names))
        return -1;
    array_each (op, &trace->ops) {
        const struct shape *shape = &trace->shapes.items[op->shape];

        if (!review->scope.ops[array_index(&trace->ops, op)])
            continue;
        tally_add(&review->ops.items[op->name], 1, op->end_ns - op->start_ns);
        if (op->kind == OP_COPY && shape->flags & SHAPE_PAGEABLE) {
            tally_add(&review->pageable_copies.items[op->name], 1, op->end_ns - op->start_ns);
            total_add(&review->pageable_copies.items[op->name].bytes, MAX(shape->bytes, 0));
        }
    }
    tallies_close(&review->ops);
    tallies_close(&review->pageable_copies);
    return 0;
}

/* Each op goes to its innermost range, and each range's sum to the one around it. Counts the
 * CHOSEN ops, or all for NULL. */
static int ranges_measure(tally_array *tallies, const struct review *review,
                          const struct ranges *ranges, const bool *chosen)
{
    const struct trace *trace = review->trace;
    struct tally *sums = zeroed_new(trace->annotations.count, sizeof *sums);

    if (!sums || tallies_open(tallies, &review->labels)) {
        free(sums);
        return -1;
    }
    array_each (op, &trace->ops) {
        if (op->call == NONE || (chosen && !chosen[array_index(&trace->ops, op)]))
            continue;

        const struct call *call = &trace->calls.items[op->call];
        uint32_t threads[] = {call->thread, call->owner};

        for (size_t i = 0; i < LENGTH(threads); i++) {
            uint32_t range = ranges_at(ranges, threads[i], call->start_ns, NULL);

            if (range != NONE)
                tally_add(&sums[range], 1, op->end_ns - op->start_ns);
        }
    }
    for (uint32_t i = trace->annotations.count; i--;) {
        if (ranges->parents[i] != NONE)
            tally_add(&sums[ranges->parents[i]], sums[i].count, sums[i].time_ns);
        if (!ranges->recursive[i])
            tally_add(&tallies->items[ranges->labels[i]], sums[i].count, sums[i].time_ns);
    }
    tallies_close(tallies);
    free(sums);
    return 0;
}

/* The path alone would blame a host that only just keeps a busy GPU fed, and idle time alone would
 * blame the host of a card that has little to do. So the two must agree. */
static enum pace pace_judge(const struct review *review)
{
    const int64_t *path_ns = review->path_ns;
    double time_ns = (double)MAX(timeset_length(&review->scope.time), 1);
    double host = (double)review_host_ns(review) / time_ns;
    double starved = 0, unexplained = (double)path_ns[PART_UNKNOWN] / time_ns;

    array_each (card, &review->cards) {
        /* A card that switches between processes does so because each runs out of work. */
        int64_t starved_ns = card->idle_cause_ns[CAUSE_HOST] + card->idle_cause_ns[CAUSE_PROCESS];

        starved = MAX(starved, (double)starved_ns / time_ns);
        unexplained = MAX(unexplained, (double)card->idle_cause_ns[CAUSE_UNKNOWN] / time_ns);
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

static int review_fill(struct review *review, const struct model *model,
                       const struct scope_options *options, struct error *err)
{
    struct ranges ranges;

    if (scope_find(&review->scope, review->trace, options, err) ||
        summary_of_trace(&review->summary, review->trace, NULL, err))
        return -1;

    struct explanation *explanation = explanation_new(model, err);

    if (!explanation)
        return -1;

    bool failed = ranges_index(&ranges, &review->labels, review->trace) ||
                  steps_measure(review, options) || usage_measure(review, explanation) ||
                  path_measure(review, explanation, &ranges) || gaps_measure(review) ||
                  ops_measure(review) ||
                  ranges_measure(&review->ranges, review, &ranges, review->scope.ops) ||
                  ranges_measure(&review->all_ranges, review, &ranges, NULL) ||
                  blocking_measure(review, explanation) || stragglers_measure(review, explanation);

    holdups_measure(review, explanation);
    ranges_free(&ranges);
    explanation_free(explanation);
    review->pace = pace_judge(review);
    return failed ? error_memory(err) : 0;
}

struct review *review_new(const struct model *model, const struct scope_options *options,
                          struct error *err)
{
    struct review *review = zeroed_new(1, sizeof *review);

    if (!review) {
        error_memory(err);
        return NULL;
    }
    review->trace = model->trace;
    if (review_fill(review, model, options, err)) {
        review_free(review);
        return NULL;
    }
    return review;
}

void review_free(struct review *review)
{
    if (!review)
        return;
    scope_free(&review->scope);
    array_each (card, &review->cards)
        array_free(&card->streams);
    array_free(&review->cards);
    for (int work = 0; work < WORKS; work++)
        array_free(&review->path_ops[work]);
    array_free(&review->path_calls);
    array_free(&review->path_ranges);
    array_free(&review->ops);
    array_free(&review->ranges);
    array_free(&review->all_ranges);
    array_free(&review->pageable_copies);
    array_free(&review->blocking_calls);
    array_free(&review->stragglers);
    names_free(&review->labels);
    free(review);
}
