/* Cuts the kept stretches out of a trace, and joins them in time.
 *
 * The host and the GPU are seldom equally far apart on both sides of a cut, so the first step after
 * it gets a gap or a stall that the program never had. That step only leads up to a representative,
 * and stands for no step itself. */
#include "model/sim/excerpt.h"

#include "base/number.h"
#include "model/sim/excerpt/stretches.h"

/* Where a stretch lies in the excerpt. One that is left out has the times of the cut. */
struct placement {
    int64_t shift_ns;
    int64_t cut_start_ns, cut_end_ns;
    uint32_t calls_before; /* that are left out */
};

struct cutting {
    const struct stretches *stretches;
    const struct trace *whole;
    struct trace *excerpt;
    struct placement *placements;
};

/* Closes each cut as far as it can be with no call or op after it overlapping one before it. */
static void stretches_place(struct cutting *cutting)
{
    const struct stretch *all = cutting->stretches->items;
    int64_t shift_ns = 0, calls_end_ns = -TRACE_TIME_LIMIT_NS, ops_end_ns = -TRACE_TIME_LIMIT_NS;
    uint32_t cut = 0, calls_before = 0; /* the stretch after the last that was kept */

    for (uint32_t i = 0; i < cutting->stretches->count; i++) {
        if (!all[i].kept)
            continue;
        if (cut < i) {
            int64_t cut_ns = all[cut].start_ns - shift_ns;
            int64_t most_ns =
                MIN(all[i].start_ns - MAX(cut_ns, calls_end_ns), all[i].ops_start_ns - ops_end_ns);

            shift_ns = MAX(shift_ns, most_ns);
            calls_before += all[i].first_call - all[cut].first_call;
            for (; cut < i; cut++)
                cutting->placements[cut] = (struct placement){
                    .cut_start_ns = cut_ns, .cut_end_ns = all[i].start_ns - shift_ns};
        }
        cutting->placements[cut++] =
            (struct placement){.shift_ns = shift_ns, .calls_before = calls_before};
        calls_end_ns = MAX(calls_end_ns, all[i].calls_end_ns - shift_ns);
        ops_end_ns = MAX(ops_end_ns, all[i].ops_end_ns - shift_ns);
    }
}

/* Moves an interval on the host, and returns whether anything is left of it. */
static bool interval_move(const struct cutting *cutting, int64_t *start_ns, int64_t *end_ns)
{
    const struct stretch *all = cutting->stretches->items;
    uint32_t first = stretch_at(cutting->stretches, *start_ns);
    uint32_t last = stretch_at(cutting->stretches, *end_ns);
    const struct placement *from = &cutting->placements[first], *to = &cutting->placements[last];

    *start_ns = all[first].kept ? *start_ns - from->shift_ns : from->cut_end_ns;
    *end_ns = MAX(*start_ns, all[last].kept ? *end_ns - to->shift_ns : to->cut_start_ns);
    return all[first].kept || *start_ns < *end_ns;
}

/* A wait for a record that is left out gets the one that now comes as many calls before it. */
static void record_move(const struct cutting *cutting, struct call *call, uint32_t index)
{
    const struct trace *excerpt = cutting->excerpt;
    uint32_t stretch = stretch_of_call(cutting->stretches, call->record);

    if (cutting->stretches->items[stretch].kept) {
        call->record -= cutting->placements[stretch].calls_before;
        return;
    }

    uint32_t stream = cutting->whole->calls.items[call->record].stream;
    uint32_t like = excerpt->calls.count - (index - call->record);
    bool found = like < excerpt->calls.count && excerpt->calls.items[like].role == CALL_RECORD &&
                 excerpt->calls.items[like].stream == stream;

    call->record = found ? like : NONE;
    call->role = found ? call->role : CALL_OTHER;
}

static void calls_copy(struct cutting *cutting)
{
    const struct stretches *stretches = cutting->stretches;

    for (uint32_t i = 0; i < stretches->count; i++) {
        uint32_t end = i + 1 < stretches->count ? stretches->items[i + 1].first_call
                                                : cutting->whole->calls.count;

        for (uint32_t at = stretches->items[i].first_call; stretches->items[i].kept && at < end;
             at++) {
            struct call call = cutting->whole->calls.items[at];

            call.start_ns -= cutting->placements[i].shift_ns;
            call.end_ns -= cutting->placements[i].shift_ns;
            if (call.record != NONE)
                record_move(cutting, &call, at);
            array_push(&cutting->excerpt->calls, call);
        }
    }
}

static void ops_copy(struct cutting *cutting)
{
    const struct trace *whole = cutting->whole;
    uint32_t *moved = indexes_new(whole->ops.count);

    array_each (source, &whole->ops) {
        uint32_t stretch = stretch_of_op(cutting->stretches, source);
        const struct placement *placement = &cutting->placements[stretch];

        if (!cutting->stretches->items[stretch].kept)
            continue;

        struct op op = *source;

        op.start_ns -= placement->shift_ns;
        op.end_ns -= placement->shift_ns;
        op.call -= op.call == NONE ? 0 : placement->calls_before;
        moved[array_index(&whole->ops, source)] = cutting->excerpt->ops.count;
        array_push(&cutting->excerpt->ops, op);
    }
    array_each (edge, &whole->edges)
        if (moved[edge->src] != NONE && moved[edge->dst] != NONE)
            array_push(&cutting->excerpt->edges,
                       (struct edge){moved[edge->src], moved[edge->dst], edge->kind});
    free(moved);
}

static void intervals_copy(struct cutting *cutting)
{
    struct trace *excerpt = cutting->excerpt;

    array_each (step, &excerpt->steps)
        interval_move(cutting, &step->start_ns, &step->end_ns);
    array_each (source, &cutting->whole->annotations) {
        struct annotation range = *source;

        if (interval_move(cutting, &range.start_ns, &range.end_ns))
            array_push(&excerpt->annotations, range);
    }
    array_each (source, &cutting->whole->samples) {
        struct sample sample = *source;

        if (interval_move(cutting, &sample.start_ns, &sample.end_ns))
            array_push(&excerpt->samples, sample);
    }
}

static int step_compare(const void *left, const void *right, void *context)
{
    const struct stretch_step *steps = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return COMPARE(steps[a].signature, steps[b].signature)
               ?: COMPARE(steps[a].interval_ns, steps[b].interval_ns) ?: COMPARE(a, b);
}

/* Pairs the steps of each stretch with those of its representative, by work and then by time. */
static void steps_pair(struct excerpt *excerpt, const struct stretches *stretches)
{
    uint32_t count = stretches->trace->steps.count, length = stretches->length;
    uint32_t *order = zeroed_new(count, sizeof *order), last = (stretches->count - 1) * length;

    excerpt->whole = stretches->trace;
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
        array_push(&excerpt->steps, (struct excerpt_step){.representative = i});
    }
    for (uint32_t first = 0; first < last; first += length)
        qsort_r(order + first, length, sizeof *order, step_compare, stretches->steps);
    for (uint32_t i = 0; i < last; i++)
        excerpt->steps.items[order[i]].representative =
            order[stretches->items[i / length].representative * length + i % length];
    array_each (step, &excerpt->steps)
        excerpt->steps.items[step->representative].weight++;
    free(order);
}

static struct trace *excerpt_cut(const struct stretches *stretches)
{
    const struct trace *whole = stretches->trace;
    struct trace *excerpt = trace_new_like(whole);
    struct cutting cutting = {stretches, whole, excerpt,
                              zeroed_new(stretches->count, sizeof *cutting.placements)};

    array_append(&excerpt->meta, &whole->meta);
    array_append(&excerpt->processes, &whole->processes);
    array_append(&excerpt->threads, &whole->threads);
    array_append(&excerpt->devices, &whole->devices);
    array_append(&excerpt->streams, &whole->streams);
    array_append(&excerpt->steps, &whole->steps);
    stretches_place(&cutting);
    calls_copy(&cutting);
    ops_copy(&cutting);
    intervals_copy(&cutting);
    steps_pair(&excerpt->excerpt, stretches);
    free(cutting.placements);
    if (!trace_finish(excerpt, &(struct error){0}))
        return excerpt;
    trace_free(excerpt);
    return NULL;
}

bool trace_has_one_worker(const struct trace *trace)
{
    array_each (step, &trace->steps)
        if (step->thread != trace->steps.items[0].thread)
            return false;
    return true;
}

struct trace *excerpt_new(const struct trace *trace)
{
    if (trace->capture || trace_meta(trace, META_CAPTURE_FROM_NS) || !trace_has_one_worker(trace))
        return NULL;

    struct stretches stretches;
    bool chosen = stretches_find(&stretches, trace) && stretches_choose(&stretches);
    struct trace *excerpt = chosen ? excerpt_cut(&stretches) : NULL;

    stretches_free(&stretches);
    return excerpt;
}

uint32_t excerpt_count_representatives(const struct trace *excerpt)
{
    uint32_t count = 0;

    array_each (step, &excerpt->excerpt.steps)
        count += step->weight > 0;
    return count;
}
