/* No change loses a dependency: checked on random programs, against the oracle. */
#include "support/unit.h"

#include "base/number.h"
#include "base/random.h"
#include "model/graph/select.h"
#include "model/graph/steps/steps.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/random_trace.h"

enum {
    SEEDS = 240
};

struct subject {
    uint64_t seed;
    struct trace *trace;
    struct model *model;
    struct oracle *recorded;
};

typedef void property(const struct subject *subject);

static void for_all_seeds(property *check)
{
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct error err = {0};
        struct subject subject = {.seed = seed, .trace = random_trace(seed)};

        subject.model = model_new(subject.trace, &(struct model_options){0}, NULL, &err);
        require_ok(subject.model, &err);
        subject.recorded = oracle_new(subject.model->graph);
        check(&subject);
        oracle_free(subject.recorded);
        model_free(subject.model);
        trace_free(subject.trace);
    }
}

static struct graph *changed(const struct subject *subject, const char *options)
{
    struct error err = {0};
    struct graph *graph = graph_with_options(subject->model, options, NULL, &err);

    if (!graph)
        print_error("seed %lu, %s\n", subject->seed, options);
    require_ok(graph, &err);
    return graph;
}

/* Work that the user called independent. */
struct pieces {
    uint32_t *of_ops; /* NONE for an op outside them */
    bool hold_calls;  /* such as records and syncs, which then cover their own piece alone */
};

static bool is_excused(const struct pieces *pieces, uint32_t earlier, uint32_t later)
{
    return pieces && pieces->of_ops[earlier] != NONE &&
           pieces->of_ops[earlier] != pieces->of_ops[later] &&
           (pieces->hold_calls || pieces->of_ops[later] != NONE);
}

static void assert_order_kept(const struct subject *subject, const char *options,
                              const struct pieces *pieces)
{
    struct graph *graph = changed(subject, options);
    struct oracle *oracle = oracle_new(graph);

    for (uint32_t a = 0; a < subject->trace->ops.count; a++) {
        for (uint32_t b = 0; b < subject->trace->ops.count; b++) {
            if (!is_excused(pieces, a, b) && oracle_orders(subject->recorded, a, b) &&
                !oracle_orders(oracle, a, b))
                fail_msg("seed %lu, %s: op %u no longer precedes %u", subject->seed, options, a, b);
        }
    }
    oracle_free(oracle);
    graph_free(graph);
}

static void order_is_kept(const struct subject *subject)
{
    static const char *const settings[] = {
        "--streams 1",
        "--streams 2",
        "--merge 10,11",
        "--merge 12,11 --merge 10,12 --priority stream:11=-2",
        "--delay range:branch=1ms --delay kernel:k*&device:0=5us --delay host=1us",
        "--scale kernel:*=0 --scale host=3 --no-pdl --queues 1",
        "--graph",
        "--graph --streams 2 --delay kernel:k*=1us",
        "--graph --merge 11,12",
    };

    for (size_t i = 0; i < LENGTH(settings); i++)
        assert_order_kept(subject, settings[i], NULL);
}

static void no_change_loses_a_dependency(void **state)
{
    (void)state;
    for_all_seeds(order_is_kept);
}

static void one_stream_orders_all(const struct subject *subject)
{
    const struct trace *trace = subject->trace;
    struct graph *graph = changed(subject, "--streams 1");
    struct oracle *oracle = oracle_new(graph);

    for (uint32_t a = 0; a < trace->ops.count; a++)
        for (uint32_t b = 0; b < a; b++)
            if (trace_stream_device(trace, trace->ops.items[a].stream) ==
                trace_stream_device(trace, trace->ops.items[b].stream))
                assert_true(oracle_orders(oracle, a, b) || oracle_orders(oracle, b, a));
    oracle_free(oracle);
    graph_free(graph);
}

static void one_stream_leaves_nothing_concurrent(void **state)
{
    (void)state;
    for_all_seeds(one_stream_orders_all);
}

/* Numbers the ops of SELECTOR by their range, or each on its own if it names none. */
static struct pieces pieces_find(const struct trace *trace, const char *selector)
{
    struct selection selection;
    struct error err = {0};
    uint32_t *pieces = indexes_new(trace->ops.count), *ranges;

    require_ok(!selection_find(&selection, trace, selector, &err), &err);
    ranges = ranges_of_calls(trace, &selection.ranges);
    for (uint32_t i = 0; i < trace->ops.count; i++)
        if (selection.ops[i])
            pieces[i] = selection.ranges.count ? ranges[trace->ops.items[i].call] : i;
    free(ranges);

    struct pieces found = {pieces, selection.whole_ranges};

    selection_free(&selection);
    return found;
}

static void only_pieces_come_apart(const struct subject *subject)
{
    static const char *const selectors[] = {"range:branch", "kernel:k*", "stream:10",
                                            "range:branch&kernel:k*"};
    static const char *const rests[] = {"1", "3", "2 --graph", "2 --merge 10,11"};

    for (size_t i = 0; i < LENGTH(selectors); i++) {
        struct pieces pieces = pieces_find(subject->trace, selectors[i]);

        for (size_t j = 0; j < LENGTH(rests); j++) {
            char options[128];

            snprintf(options, sizeof options, "--independent %s --streams %s", selectors[i],
                     rests[j]);
            assert_order_kept(subject, options, &pieces);
        }
        free(pieces.of_ops);
    }
}

static void independent_loses_only_the_order_among_its_pieces(void **state)
{
    (void)state;
    for_all_seeds(only_pieces_come_apart);
}

static void copies_are_alike_and_apart(const struct subject *subject)
{
    const struct trace *trace = subject->trace;
    uint32_t count = trace->ops.count;

    array_each (step, &trace->steps)
        if (step->thread != trace->steps.items[0].thread)
            return;

    struct graph *graph =
        changed(subject, subject->seed % 2 ? "--workers 3 --as processes"
                                           : "--workers 3 --as gil-threads --devices 2");
    struct oracle *oracle = oracle_new(graph);

    assert_int_equal(graph->tasks.count, 3 * count);
    for (uint32_t a = 0; a < count; a++) {
        for (uint32_t b = 0; b < count; b++) {
            assert_int_equal(oracle_orders(oracle, 2 * count + a, 2 * count + b),
                             oracle_orders(subject->recorded, a, b));
            assert_false(oracle_orders(oracle, a, count + b));
        }
    }
    oracle_free(oracle);
    graph_free(graph);
}

static void workers_keep_their_own_order_and_share_none(void **state)
{
    (void)state;
    for_all_seeds(copies_are_alike_and_apart);
}

/* The graph with `--fuse SELECTOR` and the options REST, in which a fused op takes its members'
 * sum.
 */
static struct graph *fused(const struct subject *subject, const char *selector, const char *rest)
{
    struct setting setting = {.estimate = ESTIMATE_SLOWEST};
    struct error err = {0};

    require_ok(!setting_add(&setting, CHANGE_FUSE, selector, &err) &&
                   !setting_from_options(&setting, rest, &err),
               &err);

    struct graph *graph = setting_apply(&setting, subject->model, NULL, &err);

    require_ok(graph, &err);
    setting_free(&setting);
    return graph;
}

/* For each op, the task of GRAPH that runs it, found from durations alone: on each stream, a task
 * must last exactly as long as the next few recorded ops. The caller frees the result. */
static uint32_t *tasks_of_ops(const struct graph *recorded, const struct graph *graph)
{
    uint32_t *tasks = indexes_new(recorded->tasks.count);
    uint32_t *next = zeroed_new(recorded->streams.count, sizeof *next);

    array_each (launch, &graph->commands) {
        if (launch->kind != COMMAND_LAUNCH)
            continue;

        int64_t left_ns = graph->tasks.items[launch->operand].duration_ns;

        do {
            require(next[launch->stream] < recorded->commands.count);

            const struct command *member = &recorded->commands.items[next[launch->stream]++];

            if (member->kind == COMMAND_LAUNCH && member->stream == launch->stream) {
                left_ns -= recorded->tasks.items[member->operand].duration_ns;
                tasks[command_op(recorded, member)] = launch->operand;
            }
        } while (left_ns);
    }
    for (uint32_t op = 0; op < recorded->tasks.count; op++)
        require(tasks[op] != NONE);
    free(next);
    return tasks;
}

static bool has_allocator_queries(const struct graph *graph)
{
    array_each (command, &graph->commands)
        if (command->flags & COMMAND_READY_QUERY)
            return true;
    return false;
}

/* No op outside a run is ordered against only some of its members. */
static void assert_runs_whole(const struct subject *subject, const uint32_t *tasks)
{
    uint32_t count = subject->trace->ops.count;
    bool host_waits_are_real = !has_allocator_queries(subject->model->graph);

    for (uint32_t a = 0; a < count; a++) {
        for (uint32_t b = 0; b < a; b++) {
            for (uint32_t x = 0; tasks[a] == tasks[b] && x < count; x++) {
                const struct oracle *order = subject->recorded;

                if (tasks[x] != tasks[a] &&
                    (oracle_orders(order, a, x) != oracle_orders(order, b, x) ||
                     (host_waits_are_real &&
                      oracle_orders(order, x, a) != oracle_orders(order, x, b))))
                    fail_msg("seed %lu: op %u is between %u and %u", subject->seed, x, b, a);
            }
        }
    }
}

/* Each op of GRAPH follows as many delays on its stream as it runs ops named k1. */
static void assert_delays_placed(const struct graph *graph, const uint32_t *tasks)
{
    uint32_t *wanted = zeroed_new(graph->tasks.count, sizeof *wanted);
    uint32_t *delays = zeroed_new(graph->streams.count, sizeof *delays);

    for (uint32_t op = 0; op < graph->trace->ops.count; op++)
        wanted[tasks[op]] += !strcmp(trace_op_name(graph->trace, op), "k1");
    array_each (command, &graph->commands) {
        if (command_launches_delay(graph, command)) {
            delays[command->stream]++;
        } else if (command->kind == COMMAND_LAUNCH) {
            assert_int_equal(delays[command->stream], wanted[command->operand]);
            delays[command->stream] = 0;
        }
    }
    free(wanted);
    free(delays);
}

static uint32_t fused_away; /* over all seeds */

static void fusion_is_sound(const struct subject *subject)
{
    static const char *const selectors[] = {"kernel:*", "range:branch", "sql:name<'k4'"};
    static const char *const rests[] = {"", "--streams 1", "--graph --merge 11,12",
                                        "--delay kernel:k1*=1us",
                                        "--delay kernel:k1*=1us --graph --streams 2"};
    uint32_t count = subject->trace->ops.count;
    bool has_k1 = names_find(&subject->trace->names, "k1") != NONE;

    for (size_t i = 0; i < LENGTH(selectors); i++) {
        struct graph *alone = fused(subject, selectors[i], "");
        uint32_t *tasks = tasks_of_ops(subject->model->graph, alone);

        fused_away += count - alone->tasks.count;
        assert_runs_whole(subject, tasks);
        for (size_t j = 0; j < LENGTH(rests) && (has_k1 || !strstr(rests[j], "k1")); j++) {
            struct graph *graph = fused(subject, selectors[i], rests[j]);
            struct oracle *oracle = oracle_new(graph);

            for (uint32_t a = 0; a < count; a++)
                for (uint32_t b = 0; b < count; b++)
                    if (tasks[a] != tasks[b] && oracle_orders(subject->recorded, a, b) &&
                        !oracle_orders(oracle, tasks[a], tasks[b]))
                        fail_msg("seed %lu, --fuse %s %s: op %u no longer precedes %u",
                                 subject->seed, selectors[i], rests[j], a, b);
            if (strstr(rests[j], "--delay"))
                assert_delays_placed(graph, tasks);
            oracle_free(oracle);
            graph_free(graph);
        }
        free(tasks);
        graph_free(alone);
    }
}

static void fusion_keeps_every_order_and_every_delay(void **state)
{
    (void)state;
    for_all_seeds(fusion_is_sound);
    assert_true(fused_away > seeds_wanted(SEEDS));
}

static void call_scramble(struct call *call, const struct trace *trace, struct random *random)
{
    bool launches = call_launches(call);

    call->flags = random_below(random, 8);
    call->thread = random_below(random, trace->threads.count);
    call->owner = random_below(random, 2) ? NONE : random_below(random, trace->threads.count);
    call->end_ns = random_below(random, 20) ? call->end_ns + 50000 : TRACE_TIME_LIMIT_NS;
    if (launches || random_below(random, 2))
        call->stream = random_below(random, trace->streams.count);
    else
        call->stream = NONE;
    if (!launches && call->role != CALL_RECORD)
        call->role = random_below(random, CALL_ROLES);
}

static void op_scramble(struct op *op, const struct trace *trace, struct random *random)
{
    op->stream = random_below(random, trace->streams.count);
    op->kind = random_below(random, OP_KINDS);
    op->flags = random_below(random, 4);
    op->start_ns = random_below(random, 20) ? random_below(random, 99999) : -TRACE_TIME_LIMIT_NS;
    op->end_ns = MAX(op->start_ns, op->end_ns);
    if (op->node == NONE && random_below(random, 2))
        op->call = NONE;
}

/* Well-formed, but nothing that a program could have done. */
static struct trace *scrambled_trace(uint64_t seed)
{
    struct trace *trace = random_trace(seed);
    struct random random = {seed};
    struct error err = {0};

    array_each (call, &trace->calls) {
        if (!random_below(&random, 8))
            call_scramble(call, trace, &random);
        call->owner = seed % 2 ? call->owner : NONE;
    }
    array_each (op, &trace->ops)
        if (!random_below(&random, 8))
            op_scramble(op, trace, &random);
    trace->annotations.count *= seed % 3 > 0;
    require_ok(!trace_finish(trace, &err) && !steps_find(trace, NULL, NULL, &err) &&
                   !trace_check(trace, &err),
               &err);
    return trace;
}

static void nonsense_gives_a_sound_graph_or_a_plain_error(void **state)
{
    static const char *const settings[] = {
        "--streams 2 --delay kernel:*=1us --delay range:*=1us --scale host=2",
        "--graph --merge 10,11 --pin call:*",
        "--independent range:branch --streams 2 --graph",
        "--independent kernel:k* --streams 3 --drop-sync stream:10",
        "--workers 2 --as gil-threads --graph --priority kernel:*=-1",
        "--fuse kernel:* --delay range:*=1us --merge 10,11 --graph",
        "--fuse range:branch --independent kernel:k1 --streams 2 --drop-sync call:*",
    };

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct trace *trace = scrambled_trace(seed);
        struct error err = {0};
        struct gpu_profile gpus[2] = {0};
        struct model model = {
            .trace = trace, .graph = graph_build(trace, NULL, &err), .gpus = gpus};

        require_ok(model.graph, &err);
        for (size_t i = 0; i < LENGTH(settings); i++) {
            err = (struct error){0};
            graph_free(graph_with_options(&model, settings[i], NULL, &err));
            if (strstr(err.text, "unsound"))
                fail_msg("seed %lu, %s: %s", seed, settings[i], err.text);
        }
        graph_free(model.graph);
        trace_free(trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_change_loses_a_dependency),
        cmocka_unit_test(one_stream_leaves_nothing_concurrent),
        cmocka_unit_test(independent_loses_only_the_order_among_its_pieces),
        cmocka_unit_test(workers_keep_their_own_order_and_share_none),
        cmocka_unit_test(fusion_keeps_every_order_and_every_delay),
        cmocka_unit_test(nonsense_gives_a_sound_graph_or_a_plain_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
