#include "model/sim/summary.h"

#include <math.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "base/timeset.h"
#include "model/graph/collectives.h"
#include "model/sim/excerpt.h"

/* What a step's interval is measured from, the best first. */
enum basis {
    BASIS_STEADY, /* the end of a steady step */
    BASIS_UNLIKE, /* the end of some other step */
    BASIS_OWN,    /* the start of its own first op */
    BASIS_NONE
};

/* A step on the GPU. */
struct turn {
    struct interval ops; /* from the first start to the last end */
    int64_t host_end_ns; /* stands for the end of a step without ops */
    uint32_t op_count;
    bool happened;
    uint8_t basis;
    /* Its interval is from `from_ns` to `until_ns`, less `idle_ns` at the beginning. */
    int64_t from_ns, until_ns, idle_ns;
};

struct worker {
    uint32_t latest;        /* the step last seen, or NONE */
    uint8_t basis;          /* of the intervals that count */
    struct interval active; /* from the first of those to the last */
    double steps, time_ns;  /* while all workers are active */
};

struct step_tally {
    const struct trace *trace;
    const struct step *steps; /* the trace's, and then any that a change added */
    uint32_t step_count, thread_count;
    struct turn *turns;     /* for each step */
    struct worker *workers; /* for each thread */
    struct interval span;
    bool any_op;
    bool of_job; /* the workers are ranks, which make each step together */
};

static void interval_cover(struct interval *whole, struct interval part, bool first)
{
    whole->start_ns = first ? part.start_ns : MIN(whole->start_ns, part.start_ns);
    whole->end_ns = first ? part.end_ns : MAX(whole->end_ns, part.end_ns);
}

static void tally_open(struct step_tally *tally)
{
    tally->turns = zeroed_new(tally->step_count, sizeof *tally->turns);
    tally->workers = zeroed_new(tally->thread_count, sizeof *tally->workers);
}

static void tally_close(struct step_tally *tally)
{
    free(tally->turns);
    free(tally->workers);
}

static void tally_op(struct step_tally *tally, uint32_t step, struct interval op)
{
    interval_cover(&tally->span, op, !tally->any_op);
    tally->any_op = true;
    if (step != NONE) {
        struct turn *turn = &tally->turns[step];

        interval_cover(&turn->ops, op, !turn->op_count++);
        turn->happened = true;
    }
}

static void tally_call(struct step_tally *tally, uint32_t step, int64_t end_ns)
{
    if (step != NONE) {
        tally->turns[step].host_end_ns = end_ns;
        tally->turns[step].happened = true;
    }
}

static bool is_steady(const struct step_tally *tally, uint32_t step)
{
    return step_is_typical(&tally->steps[step]) && tally->turns[step].op_count;
}

static bool is_counted(const struct step_tally *tally, uint32_t step)
{
    return is_steady(tally, step) &&
           tally->turns[step].basis == tally->workers[tally->steps[step].thread].basis;
}

static int64_t turn_interval_ns(const struct turn *turn)
{
    return turn->until_ns - turn->from_ns - turn->idle_ns;
}

/* Gives each step its interval, and each worker the best basis that it has. */
static void turns_chain(struct step_tally *tally)
{
    bool any_chained = false;

    for (uint32_t i = 0; i < tally->thread_count; i++)
        tally->workers[i] = (struct worker){.latest = NONE, .basis = BASIS_NONE};
    for (uint32_t i = 0; i < tally->step_count; i++) {
        struct turn *turn = &tally->turns[i];
        struct worker *worker = &tally->workers[tally->steps[i].thread];

        if (!turn->happened)
            continue;
        if (!turn->op_count)
            turn->ops = (struct interval){turn->host_end_ns, turn->host_end_ns};
        if (worker->latest == NONE) {
            turn->basis = BASIS_OWN;
            turn->from_ns = turn->ops.start_ns;
        } else {
            turn->basis = is_steady(tally, worker->latest) ? BASIS_STEADY : BASIS_UNLIKE;
            turn->from_ns = tally->turns[worker->latest].until_ns;
        }
        turn->until_ns = MAX(turn->from_ns, turn->ops.end_ns);
        /* While the GPU still works on the last request, a waiting host is not idle time. */
        turn->idle_ns = CLAMP(turn->ops.start_ns - turn->from_ns, 0, tally->steps[i].idle_ns);
        worker->latest = i;
        if (is_steady(tally, i)) {
            worker->basis = MIN(worker->basis, turn->basis);
            any_chained = any_chained || turn->basis != BASIS_OWN;
        }
    }
    /* Beside a real loop, a thread with a single step is set-up or housekeeping. */
    for (uint32_t i = 0; any_chained && i < tally->thread_count; i++)
        if (tally->workers[i].basis == BASIS_OWN)
            tally->workers[i].basis = BASIS_NONE;
}

/* Turns the tally of an excerpt into that of its whole trace: each step follows the one before it
 * as its representative did. */
static void turns_expand(struct step_tally *tally, const struct excerpt *excerpt)
{
    if (!excerpt->whole)
        return;

    struct turn *own = tally->turns;
    int64_t own_end_ns = tally->span.end_ns, end_ns = own_end_ns;
    bool begun = false;

    assert(excerpt->steps.count == tally->step_count);
    tally->turns = zeroed_new(tally->step_count, sizeof *tally->turns);
    for (uint32_t i = 0; i < tally->step_count; i++) {
        struct turn turn = own[excerpt->steps.items[i].representative];
        int64_t shift_ns = begun ? MIN(end_ns, 2 * TRACE_TIME_LIMIT_NS) - turn.from_ns : 0;

        if (!turn.happened)
            continue;
        begun = true;
        turn.ops = (struct interval){turn.ops.start_ns + shift_ns, turn.ops.end_ns + shift_ns};
        turn.host_end_ns += shift_ns;
        tally->turns[i] = turn;
        own_end_ns = turn.until_ns;
        end_ns = own_end_ns + shift_ns;
    }
    tally->span.end_ns += end_ns - own_end_ns;
    free(own);
    turns_chain(tally);
}

/* Measures the time in which one of the CHOSEN steps is under way, and the time in which none is
 * but one waits for its request. */
static void turns_cover(const struct step_tally *tally,
                        bool (*chosen)(const struct step_tally *, uint32_t), int64_t *busy_ns,
                        int64_t *idle_ns)
{
    timeset busy = {0}, busy_or_idle = {0};

    for (uint32_t i = 0; i < tally->step_count; i++) {
        const struct turn *turn = &tally->turns[i];
        int64_t from_ns = CLAMP(turn->from_ns, tally->span.start_ns, tally->span.end_ns);
        int64_t until_ns = CLAMP(turn->until_ns, from_ns, tally->span.end_ns);
        int64_t woken_ns = CLAMP(turn->from_ns + turn->idle_ns, from_ns, until_ns);

        if (chosen(tally, i)) {
            timeset_add_unordered(&busy, woken_ns, until_ns);
            timeset_add_unordered(&busy_or_idle, from_ns, until_ns);
        }
    }
    timeset_normalize(&busy);
    timeset_normalize(&busy_or_idle);
    *busy_ns = timeset_length(&busy);
    *idle_ns = timeset_length(&busy_or_idle) - *busy_ns;
    array_free(&busy);
    array_free(&busy_or_idle);
}

static bool has_happened(const struct step_tally *tally, uint32_t step)
{
    return tally->turns[step].happened;
}

static void idle_measure(struct summary *summary, const struct step_tally *tally)
{
    int64_t busy_ns;

    for (uint32_t i = 0; i < tally->step_count; i++)
        if (tally->turns[i].idle_ns) {
            turns_cover(tally, has_happened, &busy_ns, &summary->idle_ns);
            return;
        }
}

/* The stretch in which every worker is in its steady steps. It may run backwards. */
static struct interval window_find(struct step_tally *tally)
{
    struct interval window = tally->span;

    for (uint32_t i = 0; i < tally->thread_count; i++)
        tally->workers[i].active = (struct interval){INT64_MAX, INT64_MIN};
    for (uint32_t i = 0; i < tally->step_count; i++)
        if (is_counted(tally, i))
            interval_cover(&tally->workers[tally->steps[i].thread].active,
                           (struct interval){tally->turns[i].from_ns, tally->turns[i].until_ns},
                           false);
    for (uint32_t i = 0; i < tally->thread_count; i++) {
        if (tally->workers[i].basis != BASIS_NONE) {
            window.start_ns = MAX(window.start_ns, tally->workers[i].active.start_ns);
            window.end_ns = MIN(window.end_ns, tally->workers[i].active.end_ns);
        }
    }
    return window;
}

/* The sum of the workers' rates in the window; 0 unless each of them worked in it. */
static double window_rate(struct step_tally *tally)
{
    struct interval window = window_find(tally);
    double steps_per_s = 0;

    for (uint32_t i = 0; i < tally->step_count; i++) {
        const struct turn *turn = &tally->turns[i];
        struct worker *worker = &tally->workers[tally->steps[i].thread];
        int64_t whole_ns = turn_interval_ns(turn);
        int64_t inside_ns = MIN(turn->until_ns, window.end_ns) -
                            MAX(turn->from_ns + turn->idle_ns, window.start_ns);

        if (is_counted(tally, i) && inside_ns >= 0) {
            worker->steps += whole_ns ? (double)inside_ns / (double)whole_ns : 1;
            worker->time_ns += (double)inside_ns;
        }
    }
    for (uint32_t i = 0; i < tally->thread_count; i++) {
        const struct worker *worker = &tally->workers[i];

        if (worker->basis == BASIS_NONE)
            continue;
        if (worker->time_ns <= 0)
            return 0;
        steps_per_s += worker->steps * NS_PER_S / worker->time_ns;
    }
    return steps_per_s;
}

static void steady_measure(struct summary *summary, struct step_tally *tally, time_array *intervals)
{
    int64_t busy_ns, idle_ns;
    double total_ns = 0;

    for (uint32_t i = 0; i < tally->thread_count; i++)
        summary->workers += tally->workers[i].basis != BASIS_NONE;
    for (uint32_t i = 0; i < tally->step_count; i++) {
        summary->steps +=
            is_steady(tally, i) && tally->workers[tally->steps[i].thread].basis != BASIS_NONE;
        if (!is_counted(tally, i))
            continue;
        array_push(intervals, turn_interval_ns(&tally->turns[i]));
        total_ns += (double)turn_interval_ns(&tally->turns[i]);
    }
    if (!intervals->count)
        return;
    summary->step_ns = llround(total_ns / intervals->count);
    summary->steps_per_s = tally->of_job && total_ns > 0
                               ? (double)summary->workers * intervals->count * NS_PER_S / total_ns
                               : window_rate(tally);
    if (summary->steps_per_s > 0)
        return;
    /* Workers that take turns have no time in common, and their rates must not be added up. */
    turns_cover(tally, is_counted, &busy_ns, &idle_ns);
    summary->steps_per_s = busy_ns ? (double)intervals->count * NS_PER_S / (double)busy_ns : 0;
}

struct group_sum {
    struct step_group group;
    double ops, time_ns;
};

static int group_compare(const void *left, const void *right)
{
    const struct step_group *a = left, *b = right;

    return a->steps != b->steps ? COMPARE(b->steps, a->steps) : COMPARE(a->group, b->group);
}

/* A replay may leave steady steps untimed, which makes them no other kind of step. */
static bool is_other(const struct step_tally *tally, uint32_t step)
{
    const struct step *recorded =
        step < tally->trace->steps.count ? &tally->trace->steps.items[step] : &tally->steps[step];

    return tally->turns[step].op_count && !(recorded->flags & (STEP_STEADY | STEP_CAPTURED));
}

static void groups_measure(struct summary *summary, const struct step_tally *tally)
{
    struct group_sum *sums = zeroed_new(tally->step_count, sizeof *sums);
    uint32_t count = 0;

    for (uint32_t i = 0; i < tally->step_count; i++) {
        const struct step *step = &tally->steps[i];
        struct group_sum *sum = &sums[step->group];

        if (!is_other(tally, i))
            continue;
        if (!sum->group.steps)
            sum->group = (struct step_group){.group = step->group, .name = step->name};
        sum->group.steps++;
        sum->ops += tally->turns[i].op_count;
        sum->time_ns += (double)turn_interval_ns(&tally->turns[i]);
        summary->other_steps++;
    }
    for (uint32_t i = 0; i < tally->step_count; i++)
        if (sums[i].group.steps)
            sums[count++] = sums[i];
    qsort(sums, count, sizeof *sums, group_compare);
    summary->group_count = MIN(count, SUMMARY_GROUPS);
    for (uint32_t i = 0; i < summary->group_count; i++) {
        struct step_group *group = &summary->groups[i];

        *group = sums[i].group;
        group->ops = (uint32_t)llround(sums[i].ops / group->steps);
        group->step_ns = llround(sums[i].time_ns / group->steps);
    }
    free(sums);
}

static void tally_sum(struct summary *summary, struct step_tally *tally, time_array *intervals)
{
    int64_t span_ns = tally->span.end_ns - tally->span.start_ns;
    time_array own = {0};

    *summary =
        (struct summary){.span_ns = span_ns, .span_low_ns = span_ns, .span_high_ns = span_ns};

    summary->of_job = tally->of_job;
    idle_measure(summary, tally);
    groups_measure(summary, tally);
    steady_measure(summary, tally, &own);
    if (intervals)
        array_append(intervals, &own);

    summary->steps_per_s_low = summary->steps_per_s_high = summary->steps_per_s;
    summary_set_percentiles(summary, &own);
    array_free(&own);
}

void summary_set_percentiles(struct summary *summary, time_array *intervals)
{
    summary->step_p50_ns = times_median(intervals->items, intervals->count);
    summary->step_p95_ns = times_percentile(intervals->items, intervals->count, 0.95);
    summary->step_p99_ns = times_percentile(intervals->items, intervals->count, 0.99);
}

static bool has_step_without_ops(const struct step_tally *tally)
{
    for (uint32_t i = 0; i < tally->step_count; i++)
        if (!tally->turns[i].op_count)
            return true;
    return false;
}

/* Fills a zeroed TALLY, which the caller closes either way. */
static void tally_trace(struct step_tally *tally, const struct trace *trace)
{
    tally->trace = trace;
    tally->steps = trace->steps.items;
    tally->step_count = trace->steps.count;
    tally->thread_count = trace->threads.count;
    tally->of_job = trace_is_job(trace);
    tally_open(tally);
    array_each (op, &trace->ops)
        tally_op(tally, op->step, (struct interval){op->start_ns, op->end_ns});
    if (has_step_without_ops(tally))
        array_each (call, &trace->calls)
            tally_call(tally, call->step, call->end_ns);
    turns_chain(tally);
}

void summary_of_trace(struct summary *summary, const struct trace *trace, time_array *intervals)
{
    struct step_tally tally = {0};

    tally_trace(&tally, trace);
    turns_expand(&tally, &trace->excerpt);
    tally_sum(summary, &tally, intervals);
    tally_close(&tally);
}

void summary_step_intervals(step_interval_array *intervals, const struct trace *trace)
{
    struct step_tally tally = {0};

    tally_trace(&tally, trace);

    for (uint32_t i = 0; i < tally.step_count; i++) {
        const struct turn *turn = &tally.turns[i];
        struct step_interval interval = {turn->from_ns + turn->idle_ns, turn->until_ns, i,
                                         step_weight(trace, i), is_counted(&tally, i)};

        if (turn->op_count && interval.weight)
            array_push(intervals, interval);
    }
    tally_close(&tally);
}

int summary_of_run(struct summary *summary, const struct run *run, const struct graph *graph,
                   time_array *intervals, struct error *err)
{
    struct step_tally tally = {.trace = graph->trace,
                               .steps = graph->steps.items,
                               .step_count = graph->steps.count,
                               .thread_count = graph->threads.count,
                               .of_job = trace_is_job(graph->trace)};

    if (run_check(run, graph, err) || excerpt_check_run(run, graph, err))
        return -1;
    tally_open(&tally);
    array_each (command, &graph->commands) {
        if (command->kind == COMMAND_LAUNCH)
            tally_op(&tally, command->step, run->tasks[command->operand]);
        tally_call(&tally, command->step,
                   run->commands[array_index(&graph->commands, command)].end_ns);
    }
    turns_chain(&tally);
    turns_expand(&tally, &graph->trace->excerpt);
    tally_sum(summary, &tally, intervals);
    tally_close(&tally);
    return 0;
}
