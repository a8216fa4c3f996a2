#include "model/build/pace.h"

#include "base/number.h"

struct pace {
    int64_t gap_ns, cost_ns;
};

struct candidate {
    int64_t duration_ns;
    uint32_t thread, step;
};

struct borrowing {
    const struct trace *trace;
    uint32_t *lenders;  /* for each worker, its typical step */
    struct pace *paces; /* for each call, over all its commands */
    uint32_t *twins;    /* for each call of a slowed step, that of the lender */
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
static int lenders_find(struct borrowing *borrowing)
{
    const struct trace *trace = borrowing->trace;
    ARRAY(struct candidate) candidates = {0};
    int rc = 0;

    array_each (step, &trace->steps)
        if (!rc && step->number && step_is_typical(step))
            rc = array_push(&candidates,
                            (struct candidate){step->end_ns - step->start_ns, step->thread,
                                               array_index(&trace->steps, step)});
    array_sort(&candidates, candidate_compare);
    for (uint32_t first = 0, end = 0; first < candidates.count; first = end) {
        while (end < candidates.count &&
               candidates.items[end].thread == candidates.items[first].thread)
            end++;
        borrowing->lenders[candidates.items[first].thread] =
            candidates.items[(first + end - 1) / 2].step;
    }
    array_free(&candidates);
    return rc;
}

/* The first pass learns the lenders' calls, and the second looks them up. */
static int twins_find(struct borrowing *borrowing)
{
    const struct trace *trace = borrowing->trace;
    struct map seen = {0}, lent = {0};
    bool failed = false;

    for (int pass = 0; pass < 2; pass++) {
        array_each (call, &trace->calls) {
            const struct step *step = call->step == NONE ? NULL : &trace->steps.items[call->step];
            uint32_t lender = step ? borrowing->lenders[step->thread] : NONE;

            if (failed || lender == NONE ||
                (pass ? !(step->flags & STEP_CAPTURED) : call->step != lender))
                continue;

            uint64_t kind = (uint64_t)call->thread << 32 | call->name;
            uint32_t before = map_get(&seen, call->step, kind) + 1; /* NONE gives 0 */
            uint32_t index = array_index(&trace->calls, call);
            uint64_t place = (uint64_t)lender << 32 | before;

            failed = map_put(&seen, call->step, kind, before) ||
                     (!pass && map_put(&lent, place, kind, index));
            if (pass)
                borrowing->twins[index] = map_get(&lent, place, kind);
        }
    }
    map_free(&seen);
    map_free(&lent);
    return failed ? -1 : 0;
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
        if (command->call == NONE || borrowing->twins[command->call] == NONE)
            continue;

        const struct pace *pace = &borrowing->paces[borrowing->twins[command->call]];
        bool own = !(command->flags & COMMAND_IMPLICIT);
        bool first = paid != command->call && (own || command->gap_ns);

        command->gap_ns = first ? pace->gap_ns : 0;
        command->cost_ns = own ? pace->cost_ns : 0;
        paid = first ? command->call : paid;
    }
}

int pace_borrow(struct graph *graph, uint32_t *removed_ns, struct warnings *warnings,
                struct error *err)
{
    const struct trace *trace = graph->trace;

    if (!trace_meta(trace, META_CAPTURE_FROM_NS))
        return 0;

    struct borrowing borrowing = {
        .trace = trace,
        .lenders = indexes_new(trace->threads.count),
        .paces = zeroed_new(trace->calls.count, sizeof *borrowing.paces),
        .twins = indexes_new(trace->calls.count),
    };
    bool failed = !borrowing.lenders || !borrowing.paces || !borrowing.twins ||
                  lenders_find(&borrowing) || twins_find(&borrowing);

    if (!failed) {
        paces_lend(&borrowing, graph);
        for (uint32_t i = 0; removed_ns && i < trace->calls.count; i++)
            if (borrowing.twins[i] != NONE)
                removed_ns[i] = removed_ns[borrowing.twins[i]];
        array_each (step, &trace->steps)
            if (step->flags & STEP_CAPTURED && borrowing.lenders[step->thread] == NONE)
                warnings_add(warnings,
                             "the capture slowed every steady step, so the host's pace is "
                             "uncertain: for timing, record more steps than are captured");
    }
    free(borrowing.lenders);
    free(borrowing.paces);
    free(borrowing.twins);
    return failed ? error_memory(err) : 0;
}
