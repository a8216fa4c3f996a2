#include "model/graph/steps/periods.h"

#include "base/number.h"
#include "model/graph/steps/cuts.h"
#include "model/graph/steps/other_loops.h"
#include "model/graph/steps/steps.h"
#include "model/graph/steps/workers.h"

/* A prefill launches at least this many blocks for each of a decode step's. */
#define PREFILL_RATIO 1.5

enum {
    FEW_STEPS = 5
};

/* What was found for one worker. */
struct worker_loops {
    uint32_t thread;
    struct launch_history history;
    index_array positions; /* of each entry among the worker's calls */
    loop_array loops;
    const struct loop *main; /* one of `loops`, or NULL */
    index_array cuts;
    int64_t start_ns, end_ns;
};

static void worker_loops_free(struct worker_loops *found)
{
    history_free(&found->history);
    array_free(&found->positions);
    array_free(&found->loops);
    array_free(&found->cuts);
}

static void loops_search(struct worker_loops *found, const struct workers *workers,
                         bool with_helpers)
{
    struct launch_reader reader = {workers, found->thread, with_helpers, 0};
    struct launch launch;
    uint32_t step;

    while (launch_read(&reader, &launch)) {
        memory_check(history_add(&found->history, &launch));
        array_push(&found->positions, reader.position - 1);
    }
    memory_check(loops_find(&found->loops, &step, &found->history, 0));
    if (step != NONE) {
        found->main = &found->loops.items[step];
        found->start_ns = found->history.entries.items[found->main->extent.first].time_ns;
        found->end_ns = found->history.entries.items[found->main->extent.end].time_ns;
    }
}

/* A helper is first taken to run a backward pass. If that shows no loop around it, the helper may
 * run all of each step, as a runtime's dispatching thread does. */
static void worker_loops_find(struct worker_loops *found, const struct workers *workers)
{
    struct worker_loops with_helpers = {.thread = found->thread};

    loops_search(found, workers, false);
    if (!workers->of_thread[found->thread].has_helper ||
        (found->main && found->main->features & HAS_BACKWARD))
        return;
    loops_search(&with_helpers, workers, true);
    if (with_helpers.main && loop_is_sure(with_helpers.main)) {
        worker_loops_free(found);
        *found = with_helpers;
    } else {
        worker_loops_free(&with_helpers);
        /* A doubtful loop before a backward pass is that of the layers. */
        if (found->main && !loop_is_sure(found->main))
            found->main = NULL;
    }
}

static int64_t gap_before_ns(const struct workers *workers, uint32_t thread, uint32_t position)
{
    return worker_call(workers, thread, position)->start_ns -
           worker_call(workers, thread, position - 1)->end_ns;
}

/* The position at which to cut the calls between ENTRY and the one before: the longest pause. */
static uint32_t position_choose(const struct worker_loops *found, const struct workers *workers,
                                uint32_t entry)
{
    if (entry == found->positions.count)
        return workers->of_thread[found->thread].calls.count;

    uint32_t cut = found->positions.items[entry];
    uint32_t least = entry ? found->positions.items[entry - 1] + 1 : cut;
    uint32_t launcher = worker_call(workers, found->thread, cut)->thread;

    /* A helper's calls stay with the step that handed it the work. */
    for (uint32_t i = cut;
         i > least && worker_call(workers, found->thread, i - 1)->thread == launcher; i--)
        if (gap_before_ns(workers, found->thread, i - 1) >
            gap_before_ns(workers, found->thread, cut))
            cut = i - 1;
    return cut;
}

/* In a loop that generates tokens, a step that reads a prompt is larger than the next, and it has
 * kernels that the others lack or comes first. */
static bool is_prefill(struct worker_loops *found, uint32_t index)
{
    const index_array *cuts = &found->cuts;
    const struct loop *loop = found->main;

    if (!(loop->features & HINT_SAMPLING) || !(loop->features & (HINT_ATTENTION | HAS_GRAPH)) ||
        loop->features & (HAS_BACKWARD | HAS_REQUEST) || index + 2 >= cuts->count)
        return false;

    struct segment step = {cuts->items[index], cuts->items[index + 1]};
    struct segment next = {step.end, cuts->items[index + 2]};
    struct kernel_overlap overlap = segments_compare(&found->history, step, next);

    return (overlap.kinds[0] > overlap.shared_kinds || !index) &&
           (double)segment_blocks(&found->history, step) >
               PREFILL_RATIO * (double)MAX(segment_blocks(&found->history, next),
                                           segment_blocks(&found->history, loop->usual));
}

static void iterations_add(struct worker_loops *found, struct workers *workers)
{
    struct cut_rule rule;

    memory_check(cuts_find(&found->cuts, &rule, &found->history, found->main));
    for (uint32_t i = 0; i + 1 < found->cuts.count; i++) {
        const char *name = is_prefill(found, i) ? PREFILL_NAME : PERIOD_NAME;

        worker_add_step(workers, found->thread,
                        position_choose(found, workers, found->cuts.items[i]),
                        position_choose(found, workers, found->cuts.items[i + 1]),
                        names_add(&workers->trace->names, name));
    }
}

static bool is_main_thread(const struct trace *trace, uint32_t thread)
{
    const struct thread *own = &trace->threads.items[thread];

    return own->tid == trace->processes.items[own->process].pid;
}

/* Whether the loop of OTHER only prepared for that of LEADER, as an autotuner's thread does. */
static bool is_preparation(const struct trace *trace, const struct worker_loops *other,
                           const struct worker_loops *leader)
{
    const struct thread *threads = trace->threads.items;

    return threads[other->thread].process == threads[leader->thread].process &&
           other->end_ns < leader->start_ns &&
           (!counts_are_near(other->main->kernels, leader->main->kernels) ||
            (is_main_thread(trace, other->thread) &&
             2 * other->main->iterations < leader->main->iterations));
}

static struct worker_loops *leader_choose(struct worker_loops *all, uint32_t count)
{
    struct worker_loops *leader = NULL;

    for (struct worker_loops *found = all; found < all + count; found++)
        if (found->main && (!leader || (found->start_ns > leader->end_ns
                                            ? loop_supersedes(found->main, leader->main)
                                            : !loop_supersedes(leader->main, found->main))))
            leader = found;
    return leader;
}

/* Whether THREAD launches kernels, waits for a result, and lives for under half of the trace. */
static bool serves_one_request(const struct workers *workers, uint32_t thread)
{
    const struct trace *trace = workers->trace;
    const struct worker_calls *worker = &workers->of_thread[thread];
    bool waits = false;

    if (!worker->kernels || is_main_thread(trace, thread))
        return false;
    array_each (call, &worker->calls)
        waits |=
            call_waits(&trace->calls.items[*call]) || trace->calls.items[*call].flags & CALL_BLOCKS;

    int64_t life_ns = worker_call(workers, thread, worker->calls.count - 1)->start_ns -
                      worker_call(workers, thread, 0)->start_ns;

    return waits && 2 * life_ns < trace->calls.items[trace->calls.count - 1].start_ns -
                                      trace->calls.items[0].start_ns;
}

/* If a server starts a thread for each request, and no thread goes on after those, adds a step for
 * each of them. */
static void requests_add(struct workers *workers)
{
    struct trace *trace = workers->trace;
    uint32_t last = NONE;
    bool last_serves = false;

    array_each (op, &trace->ops)
        if (op->kind == OP_KERNEL && op->call != NONE)
            last = call_worker(&trace->calls.items[op->call]);
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        if (!serves_one_request(workers, i))
            continue;
        last_serves |= i == last;
        worker_add_step(workers, i, 0, workers->of_thread[i].calls.count,
                        names_add(&trace->names, PERIOD_NAME));
    }
    if (!last_serves || trace->steps.count < FEW_STEPS)
        trace->steps.count = 0;
}

void steps_from_loops(struct trace *trace, struct loop_finding *finding)
{
    struct workers workers;
    struct worker_loops *all = zeroed_new(trace->threads.count, sizeof *all);

    workers_gather(&workers, trace);
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        all[i].thread = i;
        if (worker_is_busy(&workers, i))
            worker_loops_find(&all[i], &workers);
    }

    struct worker_loops *leader = leader_choose(all, trace->threads.count);

    *finding = (struct loop_finding){.is_sure = leader && loop_is_sure(leader->main)};
    if (leader && finding->is_sure && (leader->main->is_uneven || leader->main->varies))
        finding->variation = leader->main->is_uneven ? VARIATION_COUNTS : VARIATION_SHAPES;
    if (!finding->is_sure)
        requests_add(&workers);
    if (trace->steps.count) {
        *finding = (struct loop_finding){true, VARIATION_COUNTS};
        leader = NULL;
    }
    for (uint32_t i = 0; leader && i < trace->threads.count; i++)
        if (all[i].main && !is_preparation(trace, &all[i], leader))
            iterations_add(&all[i], &workers);
    /* Layers and set-up have something before or after them, and a window of steps has not. */
    if (leader && leader->cuts.count > FEW_STEPS) {
        struct segment steps = {leader->cuts.items[0], leader->cuts.items[leader->cuts.count - 1]};

        finding->is_sure |= segment_kernels(&leader->history, steps) == leader->history.kernels;
    }
    if (leader) {
        struct loop_nest nest = {.workers = &workers,
                                 .thread = leader->thread,
                                 .history = &leader->history,
                                 .positions = &leader->positions,
                                 .loops = &leader->loops,
                                 .main = leader->main,
                                 .cuts = &leader->cuts};

        other_loops_note(&nest);
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        worker_loops_free(&all[i]);
    free(all);
    workers_free(&workers);
}
