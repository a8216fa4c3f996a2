#include "model/graph/build/pace.h"

#include "base/number.h"
#include "model/graph/step_match.h"

struct pace {
    int64_t gap_ns, cost_ns;
};

struct candidate {
    int64_t duration_ns;
    uint32_t thread, step;
};

struct borrowing {
    const struct trace *trace;
    uint32_t *typical_steps; /* for each worker, its typical step */
    struct pace *paces;      /* for each call, over all its commands */
    uint32_t *matches;       /* for each call of a slowed step, its match in that step */
};

static int candidate_compare(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->thread != b->thread)
        return COMPARE(a->thread, b->thread);
    return a->duration_ns != b->duration_ns ? COMPARE(a->duration_ns, b->duration_ns)
                                            : COMPARE(a->step, b->step);
}

/* A worker's first step has no gap before its first call. */
static void typical_steps_find(struct borrowing *borrowing)
{
    const struct trace *trace = borrowing->trace;
    ARRAY(struct candidate) candidates = {0};

    array_each (step, &trace->steps)
        if (step->number && step_is_typical(step))
            array_push(&candidates, (struct candidate){step->end_ns - step->start_ns, step->thread,
                                                       array_index(&trace->steps, step)});
    array_sort(&candidates, candidate_compare);
    for (uint32_t first = 0, end = 0; first < candidates.count; first = end) {
        while (end < candidates.count &&
               candidates.items[end].thread == candidates.items[first].thread)
            end++;
        borrowing->typical_steps[candidates.items[first].thread] =
            candidates.items[(first + end - 1) / 2].step;
    }
    array_free(&candidates);
}

/* The first pass learns the calls of the typical steps, and the second looks them up. */
static void matches_find(struct borrowing *borrowing)
{
    const struct trace *trace = borrowing->trace;
    struct step_matcher matcher = {0};

    for (int pass = 0; pass < 2; pass++) {
        array_each (call, &trace->calls) {
            const struct step *step = call->step == NONE ? NULL : &trace->steps.items[call->step];
            uint32_t typical = step ? borrowing->typical_steps[step->thread] : NONE;

            if (typical == NONE || (pass ? !(step->flags & STEP_CAPTURED) : call->step != typical))
                continue;

            uint32_t index = array_index(&trace->calls, call);
            uint32_t position = step_matcher_next(&matcher, call->step, step_match_call_key(call));

            if (!pass)
                step_matcher_put(&matcher, position, typical, index);
            else
                borrowing->matches[index] = step_matcher_get(&matcher, position, typical);
        }
    }
    step_matcher_free(&matcher);
}

/* A call's gap may stand before an implicit command of it, and goes to the first that had one. */
static void paces_lend(const struct borrowing *borrowing, struct graph *graph)
{
    uint32_t paid = NONE;

    array_each (command, &graph->commands) {
        if (command->call != NONE) {
            borrowing->paces[command->call].gap_ns += command->gap_ns;
            borrowing->paces[command->call].cost_ns += command->cost_ns;
        }
    }
    array_each (command, &graph->commands) {
        if (command->call == NONE || borrowing->matches[command->call] == NONE)
            continue;

        const struct pace *pace = &borrowing->paces[borrowing->matches[command->call]];
        bool own = !(command->flags & COMMAND_IMPLICIT);
        bool first = paid != command->call && (own || command->gap_ns);

        command->gap_ns = first ? pace->gap_ns : 0;
        command->cost_ns = own ? pace->cost_ns : 0;
        paid = first ? command->call : paid;
    }
}

void pace_borrow(struct graph *graph, uint32_t *removed_ns, struct warnings *warnings)
{
    const struct trace *trace = graph->trace;

    if (!trace_meta(trace, META_CAPTURE_FROM_NS))
        return;

    struct borrowing borrowing = {
        .trace = trace,
        .typical_steps = indexes_new(trace->threads.count),
        .paces = zeroed_new(trace->calls.count, sizeof *borrowing.paces),
        .matches = indexes_new(trace->calls.count),
    };

    typical_steps_find(&borrowing);
    matches_find(&borrowing);
    paces_lend(&borrowing, graph);
    for (uint32_t i = 0; removed_ns && i < trace->calls.count; i++)
        if (borrowing.matches[i] != NONE)
            removed_ns[i] = removed_ns[borrowing.matches[i]];
    array_each (step, &trace->steps)
        if (step->flags & STEP_CAPTURED && borrowing.typical_steps[step->thread] == NONE)
            warnings_add(warnings, "the capture slowed every steady step, so the host's pace is "
                                   "uncertain: for timing, record more steps than are captured");
    free(borrowing.typical_steps);
    free(borrowing.paces);
    free(borrowing.matches);
}
