/* A run that is written as a trace must be the same program again. */
#include "support/unit.h"

#include "model/sim/simulate.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/random_trace.h"

enum {
    SEEDS = 60,
    TAGS = 1024, /* a task's duration ends in its index, by which its op is found again */
};

struct round_trip {
    struct trace *recorded, *predicted;
    struct model *model;
    struct graph *changed, *rebuilt;
    struct run *run;
};

static uint32_t task_of(const struct op *op)
{
    return (uint32_t)(op->alone_ns % TAGS);
}

/* False if the changes do not apply to this program. */
static bool round_trip_make(struct round_trip *trip, const char *options, uint64_t seed)
{
    struct error err = {0};

    trip->recorded = random_trace(seed);
    trip->model = model_new(trip->recorded, &(struct model_options){0}, NULL, &err);
    require_ok(trip->model, &err);
    trip->changed = graph_with_options(trip->model, options, NULL, &err);
    if (!trip->changed)
        return false;
    require(trip->changed->tasks.count < TAGS);
    array_each (task, &trip->changed->tasks)
        task->duration_ns += array_index(&trip->changed->tasks, task) - task->duration_ns % TAGS;
    require_ok((trip->run = simulate_graph(trip->model, trip->changed, &err)), &err);
    require_ok((trip->predicted = run_to_trace(trip->run, trip->changed, "simulate", &err)), &err);
    require_ok((trip->rebuilt = graph_build(trip->predicted, NULL, &err)), &err);
    return true;
}

static void round_trip_free(struct round_trip *trip)
{
    graph_free(trip->rebuilt);
    trace_free(trip->predicted);
    run_free(trip->run);
    graph_free(trip->changed);
    model_free(trip->model);
    trace_free(trip->recorded);
}

static void assert_same_figures(const struct round_trip *trip)
{
    struct error err = {0};
    struct summary of_run, of_trace;

    require_ok(!summary_of_run(&of_run, trip->run, trip->changed, NULL, &err), &err);
    summary_of_trace(&of_trace, trip->predicted, NULL);
    assert_int_equal(trip->predicted->ops.count, trip->changed->tasks.count);
    assert_int_equal(of_trace.span_ns, of_run.span_ns);
    assert_int_equal(of_trace.steps, of_run.steps);
    assert_int_equal(of_trace.step_ns, of_run.step_ns);
}

/* How one worker wakes another is inferred from times, which is ambiguous among copies. */
static bool wakes_are_ambiguous(const struct round_trip *trip)
{
    const struct trace *recorded = trip->recorded;

    array_each (call, &recorded->calls)
        if (call_worker(call) != call_worker(recorded->calls.items))
            return trip->changed->threads.count > trip->model->graph->threads.count;
    return false;
}

static uint32_t stepless_wakes_count(const struct graph *graph)
{
    uint32_t count = 0;

    array_each (command, &graph->commands) {
        bool stepless =
            command->kind == COMMAND_TAKE && graph->trace->calls.items[command->call].owner == NONE;

        array_each (step, &graph->steps)
            stepless &= step->thread != command->thread;
        count += stepless;
    }
    return count;
}

/* When a thread with no steps wakes, and which thread launched an op that has no call, are guessed
 * again from the new times. */
static bool guesses_differ(const struct round_trip *trip)
{
    array_each (before, &trip->changed->commands)
        array_each (after, &trip->rebuilt->commands)
            if (before->flags & after->flags & COMMAND_INFERRED_LAUNCH &&
                before->thread != after->thread &&
                before->operand == task_of(&trip->predicted->ops.items[after->operand]))
                return true;
    return stepless_wakes_count(trip->rebuilt) < stepless_wakes_count(trip->changed);
}

/* An op without a call has only its start, which stands for whatever it waited for. */
static void assert_order_kept(const struct round_trip *trip, uint64_t seed)
{
    struct oracle *before = oracle_new(trip->changed), *after = oracle_new(trip->rebuilt);
    const struct trace *trace = trip->predicted;

    array_each (a, &trace->ops)
        array_each (b, &trace->ops)
            if (a->call != NONE && b->call != NONE &&
                oracle_orders(before, task_of(a), task_of(b)) &&
                !oracle_orders(after, array_index(&trace->ops, a), array_index(&trace->ops, b)))
                fail_msg("seed %d: task %u no longer precedes %u", (int)seed, task_of(a),
                         task_of(b));
    oracle_free(before);
    oracle_free(after);
}

static uint32_t ranges_holding(const struct trace *trace, const struct op *op, const char *name)
{
    uint32_t count = 0;

    array_each (range, &trace->annotations)
        count += op->call != NONE && !strcmp(trace_name(trace, range->name), name) &&
                 annotation_holds(range, &trace->calls.items[op->call]);
    return count;
}

static void assert_ranges_kept(const struct round_trip *trip, const char *name, uint64_t seed)
{
    array_each (op, &trip->predicted->ops) {
        uint32_t source = trip->changed->tasks.items[task_of(op)].op;

        if (source == NONE || trip->recorded->ops.items[source].call == NONE)
            continue;
        if (ranges_holding(trip->predicted, op, name) !=
            ranges_holding(trip->recorded, &trip->recorded->ops.items[source], name))
            fail_msg("seed %d: op %u changed its `%s` ranges", (int)seed, source, name);
    }
}

static void a_run_survives_as_a_trace(void **state)
{
    const char *options = *state;
    int compared = 0;

    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct round_trip trip = {0};

        if (round_trip_make(&trip, options, seed)) {
            assert_same_figures(&trip);
            /* The usual seeds keep their order even where the guesses differ. */
            if (!wakes_are_ambiguous(&trip) && (seed < SEEDS || !guesses_differ(&trip))) {
                compared++;
                assert_order_kept(&trip, seed);
            }
            assert_ranges_kept(&trip, "step", seed);
            if (!strstr(options, "--graph"))
                assert_ranges_kept(&trip, "branch", seed);
        }
        round_trip_free(&trip);
    }
    assert_in_range(compared, SEEDS / 4, seeds_wanted(SEEDS));
}

/* clang-format off */
#define WITH(options) {"changes: " options, a_run_survives_as_a_trace, NULL, NULL, options}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH(""),
        WITH("--streams 1"),
        WITH("--independent range:branch --streams 3"),
        WITH("--delay range:branch=50us --delay host=1us"),
        WITH("--scale host=0"),
        WITH("--drop-sync call:*"),
        WITH("--graph"),
        WITH("--workers 2 --as threads"),
        WITH("--graph --workers 2 --as processes"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
