#include "base/number.h"
#include "base/random.h"
#include "base/time.h"
#include "model/analysis/critical_path/explanation.h"
#include "model/sim/simulate.h"
#include "model/whatif/change.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_model.h"
#include "support/unit.h"

#define US NS_PER_US

struct explained {
    struct model *model;
    const struct trace *trace;
    struct explanation *explanation;
};

/* The path covers the span, and each GPU's idle time is what its ops leave of that. */
static void sums_check(const struct explained *it)
{
    const struct trace *trace = it->trace;
    int64_t start_ns = trace->ops.items[0].start_ns, end_ns = start_ns, now_ns = start_ns;

    array_each (op, &trace->ops)
        end_ns = MAX(end_ns, op->end_ns);
    array_each (segment, &it->explanation->path) {
        assert_int_equal(segment->start_ns, now_ns);
        assert_true(segment->end_ns > now_ns);
        now_ns = segment->end_ns;
    }
    assert_int_equal(now_ns, end_ns);
    for (uint32_t gpu = 0; gpu < trace->devices.count; gpu++) {
        int64_t covered_ns = 0, until_ns = start_ns;
        bool used = false;

        array_each (op, &trace->ops) {
            if (trace_stream_device(trace, op->stream)->gpu != gpu)
                continue;
            covered_ns += MAX(op->end_ns - MAX(op->start_ns, until_ns), 0);
            until_ns = MAX(until_ns, op->end_ns);
            used = true;
        }
        array_each (idle, &it->explanation->idle)
            covered_ns += idle->gpu == gpu ? idle->end_ns - idle->start_ns : 0;
        assert_int_equal(covered_ns, used ? end_ns - start_ns : 0);
    }
}

static struct explained explained_new(struct trace *trace)
{
    struct explained it = {.model = sketch_model(trace), .trace = trace};

    it.explanation = explanation_new(it.model);
    sums_check(&it);
    return it;
}

static void explained_free(struct explained *it)
{
    explanation_free(it->explanation);
    sketch_model_free(it->model);
}

static uint32_t op_named(const struct explained *it, const char *name)
{
    array_each (op, &it->trace->ops)
        if (!strcmp(trace_name(it->trace, op->name), name))
            return array_index(&it->trace->ops, op);
    return NONE;
}

static const struct op_reason *reason_of(const struct explained *it, const char *name)
{
    require(op_named(it, name) != NONE);
    return &it->explanation->ops[op_named(it, name)];
}

static void cause_check(const struct explained *it, const char *name, enum cause cause,
                        const char *blocker)
{
    assert_string_equal(cause_names[reason_of(it, name)->cause], cause_names[cause]);
    assert_int_equal(reason_of(it, name)->blocker, op_named(it, blocker));
}

static int64_t path_time_ns(const struct explained *it, const char *name)
{
    int64_t time_ns = 0;

    array_each (segment, &it->explanation->path)
        if (segment->kind == SEGMENT_OP && segment->op == op_named(it, name))
            time_ns += segment->end_ns - segment->start_ns;
    return time_ns;
}

static struct op *last_of(struct sketch *sketch)
{
    return &sketch->trace->ops.items[sketch->trace->ops.count - 1];
}

/* Moves the op that was added last to start at START_NS. */
static void last_move(struct sketch *sketch, int64_t start_ns)
{
    struct op *op = last_of(sketch);

    op->end_ns += start_ns - op->start_ns;
    op->start_ns = start_ns;
    sketch->stream_ready_ns.items[op->stream] = op->end_ns;
}

static uint32_t stream_add(struct sketch *sketch, uint32_t device)
{
    return sketch_stream(sketch, device, 7 + sketch->trace->streams.count, STREAM_NON_BLOCKING);
}

static void a_fork_has_one_critical_branch(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t first = stream_add(&sketch, 0), side = stream_add(&sketch, 0);

    (void)state;
    sketch_kernel(&sketch, first, "fork", 1, 100 * US);
    sketch_wait(&sketch, side, sketch_record(&sketch, first));
    sketch_kernel(&sketch, first, "short", 1, 200 * US);
    sketch_kernel(&sketch, side, "long", 1, 500 * US);
    sketch_wait(&sketch, first, sketch_record(&sketch, side));
    sketch_kernel(&sketch, first, "join", 1, 50 * US);
    sketch_sync(&sketch, first);
    sketch.now_ns += 300 * US;
    sketch_kernel(&sketch, first, "late", 1, 10 * US);

    struct explained it = explained_new(sketch_finish(&sketch));

    cause_check(&it, "short", CAUSE_STREAM, "fork");
    cause_check(&it, "long", CAUSE_EVENT, "fork");
    cause_check(&it, "join", CAUSE_EVENT, "long");
    cause_check(&it, "late", CAUSE_HOST, "");
    assert_int_equal(reason_of(&it, "join")->wait_ns, 300 * US);
    assert_int_equal(reason_of(&it, "short")->slack_ns, 300 * US);
    assert_int_equal(reason_of(&it, "long")->slack_ns, 0);
    assert_int_equal(path_time_ns(&it, "long"), 500 * US);
    assert_int_equal(path_time_ns(&it, "short"), 0);
    assert_int_equal(it.explanation->idle.count, 1);
    assert_int_equal(it.explanation->idle.items[0].cause, CAUSE_HOST);
    explained_free(&it);
}

static void rivals_explain_a_late_start(void **state)
{
    const struct shape upload = {.bytes = 1 << 20, .direction = DIRECTION_HTOD};
    struct sketch sketch = sketch_new();
    uint32_t a = stream_add(&sketch, 0), b = stream_add(&sketch, 0);
    uint32_t other = sketch_process(&sketch, -1, 0), c = stream_add(&sketch, other);

    (void)state;
    sketch_kernel(&sketch, a, "wide", 100000, 996 * US);
    sketch_kernel(&sketch, b, "squeezed", 1000, 100 * US);
    last_move(&sketch, 1001 * US);

    sketch.now_ns = 2000 * US;
    sketch_op(&sketch, a, OP_COPY, "upload", &upload, 996 * US);
    sketch_op(&sketch, b, OP_COPY, "second upload", &upload, 100 * US);
    last_move(&sketch, 3001 * US);

    sketch.now_ns = 4000 * US;
    sketch_kernel(&sketch, a, "ahead", 1, 996 * US);
    sketch_kernel(&sketch, a, "head", 1, 100 * US);
    last_of(&sketch)->channel = 3;
    sketch_kernel(&sketch, b, "behind", 1, 100 * US);
    last_of(&sketch)->channel = 3;
    last_move(&sketch, 5001 * US);

    sketch.now_ns = 6000 * US;
    sketch_kernel(&sketch, a, "narrow", 1, 996 * US);
    sketch_kernel(&sketch, b, "mystery", 1, 100 * US);
    last_move(&sketch, 7500 * US);

    sketch.now_ns = 8000 * US;
    sketch_kernel(&sketch, a, "mine", 1, 996 * US);
    sketch.thread = sketch_thread(&sketch, other);
    sketch_kernel(&sketch, c, "theirs", 1, 100 * US);
    last_move(&sketch, 9010 * US);

    struct explained it = explained_new(sketch_finish(&sketch));

    cause_check(&it, "squeezed", CAUSE_SMS, "wide");
    cause_check(&it, "second upload", CAUSE_COPY_ENGINE, "upload");
    cause_check(&it, "behind", CAUSE_QUEUE, "head");
    cause_check(&it, "mystery", CAUSE_UNKNOWN, "");
    cause_check(&it, "theirs", CAUSE_PROCESS, "mine");
    assert_int_equal(path_time_ns(&it, "mine"), 996 * US);
    explained_free(&it);
}

static void the_path_follows_a_hand_off(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = stream_add(&sketch, 0), helper = sketch_thread(&sketch, 0);
    int64_t helper_ns = 0;

    (void)state;
    for (int step = 0; step < 4; step++) {
        int64_t start_ns = sketch.now_ns;

        for (int i = 0; i < 30; i++) {
            sketch.thread = i / 10 == 1 ? helper : 0;
            sketch.now_ns += 50 * US;
            sketch_kernel(&sketch, stream, sketch.thread ? "backward" : "forward", 1, US);
        }
        sketch_range(&sketch, "step", start_ns);
    }

    struct explained it = explained_new(sketch_finish(&sketch));

    array_each (segment, &it.explanation->path)
        if (segment->kind == SEGMENT_CALL && it.trace->calls.items[segment->call].thread == helper)
            helper_ns += segment->end_ns - segment->start_ns;
    assert_int_equal(helper_ns, 40 * SKETCH_CALL_NS);
    explained_free(&it);
}

static void a_polling_host_waits_for_the_gpu(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = stream_add(&sketch, 0);

    (void)state;
    sketch_kernel(&sketch, stream, "polled", 1, 1000 * US);
    while (sketch.now_ns < 1010 * US) {
        uint32_t call = sketch_call(&sketch, "cudaStreamQuery", NONE, NONE);

        sketch.trace->calls.items[call].role = CALL_OTHER;
        sketch.now_ns += 20 * US;
    }
    sketch_call(&sketch, "cudaStreamQuery", stream, NONE);
    sketch_kernel(&sketch, stream, "next", 1, 10 * US);

    struct explained it = explained_new(sketch_finish(&sketch));

    assert_int_equal(path_time_ns(&it, "polled"), 1000 * US);
    assert_int_equal(reason_of(&it, "polled")->slack_ns, 0);
    explained_free(&it);
}

static void the_path_leads_to_the_straggler(void **state)
{
    static const char *const names[2][2] = {{"quick", "early"}, {"slow", "late"}};
    struct sketch sketch = sketch_new();

    (void)state;
    sketch.trace->processes.items[0].rank = 0;
    sketch_thread(&sketch, sketch_process(&sketch, 1, 1));
    array_push(&sketch.trace->collectives, (struct collective){0});
    for (uint32_t rank = 0; rank < 2; rank++) {
        uint32_t stream = stream_add(&sketch, rank);

        sketch.thread = rank;
        sketch.now_ns = 0;
        sketch_kernel(&sketch, stream, names[rank][0], 1, (rank ? 900 : 100) * US);

        uint32_t op = sketch_kernel(&sketch, stream, names[rank][1], 1, (rank ? 50 : 851) * US);

        sketch.trace->ops.items[op].collective = 0;
    }

    struct explained it = explained_new(sketch_finish(&sketch));

    assert_int_equal(it.explanation->stragglers[0], op_named(&it, "late"));
    assert_int_equal(path_time_ns(&it, "slow"), 900 * US);
    assert_int_equal(path_time_ns(&it, "early"), 51 * US);
    assert_int_equal(reason_of(&it, "quick")->slack_ns, 800 * US);
    explained_free(&it);
}

static int64_t span_simulate(const struct model *model, uint32_t op, int64_t delay_ns)
{
    struct error err = {0};
    struct setting setting = {0};
    struct summary summary;
    char argument[64];

    snprintf(argument, sizeof argument, "kernel:op%u=%lldns", op, (long long)delay_ns);
    require_ok(op == NONE || !setting_add(&setting, CHANGE_DELAY, argument, &err), &err);

    struct graph *graph = setting_apply(&setting, model, NULL, &err);
    struct run *run = graph ? simulate_graph(model, graph, &err) : NULL;

    require_ok(run && !summary_of_run(&summary, run, graph, NULL, &err), &err);
    run_free(run);
    graph_free(graph);
    setting_free(&setting);
    return summary.span_ns;
}

/* Gives each op a name of its own, and takes away all that ops could compete for. */
static struct trace *ops_isolate(struct trace *trace)
{
    array_each (op, &trace->ops) {
        char name[32];

        snprintf(name, sizeof name, "op%u", array_index(&trace->ops, op));
        op->name = names_add(&trace->names, name);
        op->kind = OP_DELAY;
        require(op->name != NONE);
    }
    trace->processes.items[0].queues = 32;
    return trace;
}

/* Independent threads compete for their streams: a delay may change the order of their work. */
static bool has_one_worker(const struct trace *trace)
{
    array_each (call, &trace->calls)
        if (call_worker(call) != call_worker(&trace->calls.items[0]))
            return false;
    return true;
}

/* A wait for something that the trace lacks may absorb a delay, which slack does not count on. */
static bool is_all_explained(const struct explained *it)
{
    const struct trace *trace = it->trace;

    array_each (op, &trace->ops) {
        uint32_t blocker = it->explanation->ops[array_index(&trace->ops, op)].blocker;

        if ((blocker == NONE || op->start_ns > trace->ops.items[blocker].end_ns) &&
            (op->call == NONE || op->start_ns > trace->calls.items[op->call].end_ns))
            return false;
    }
    return true;
}

static void slack_agrees_with_delays(void **state)
{
    /* The simulator puts a latency between ops that a delay brings together, and sketches none. */
    const int64_t excess_ns = 1000 * US, latencies_ns = 25 * US;
    uint32_t with_slack = 0, without = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(300); seed++) {
        struct explained it = explained_new(ops_isolate(random_trace(seed)));
        int64_t span_ns = span_simulate(it.model, NONE, 0);
        bool exact = is_all_explained(&it);

        for (uint32_t op = seed % 13; has_one_worker(it.trace) && op < it.trace->ops.count;
             op += 13) {
            int64_t slack_ns = it.explanation->ops[op].slack_ns;
            int64_t cost_ns = span_simulate(it.model, op, slack_ns + excess_ns) - span_ns;

            if (cost_ns > excess_ns + latencies_ns || (exact && cost_ns < excess_ns - latencies_ns))
                fail_msg("seed %d, op %u: the excess cost %lld ns", (int)seed, op,
                         (long long)cost_ns);
            if (slack_ns > latencies_ns)
                assert_int_equal(span_simulate(it.model, op, slack_ns - latencies_ns), span_ns);
            *(slack_ns > latencies_ns ? &with_slack : &without) += exact;
        }
        explained_free(&it);
    }
    assert_true(with_slack > 300 && without > 300);
}

static void slack_ends_where_the_launch_queue_is_full(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = stream_add(&sketch, 0);

    (void)state;
    for (int i = 0; i < 4000; i++) {
        sketch.now_ns += 100 * US;
        sketch_kernel(&sketch, stream, "tiny", 1, 2 * US);
    }

    struct explained it = explained_new(ops_isolate(sketch_finish(&sketch)));
    int64_t span_ns = span_simulate(it.model, NONE, 0), slack_ns = it.explanation->ops[10].slack_ns;

    /* The delay takes a place in the queue too, which is worth one launch. */
    assert_int_equal(span_simulate(it.model, 10, slack_ns - 200 * US), span_ns);
    assert_true(span_simulate(it.model, 10, slack_ns + 200 * US) > span_ns);
    explained_free(&it);
}

/* The host is 1,000 launches ahead of stream 0 and blocked by it, and then launches a long kernel
 * on stream 1. So it is the GPU's work on stream 0 that delays that kernel, and not the host's
 * calls. */
static void the_path_leads_through_a_full_launch_queue(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t busy = stream_add(&sketch, 0), other = stream_add(&sketch, 0);
    int64_t calls_ns = 0, ops_ns = 0;

    (void)state;
    for (uint32_t i = 0; i < 3000; i++) {
        sketch_kernel(&sketch, busy, "short", 1, 50 * US);
        if (i >= 1000 && sketch.trace->ops.items[i - 1000].end_ns > sketch.now_ns)
            sketch.trace->calls.items[i].end_ns = sketch.now_ns =
                sketch.trace->ops.items[i - 1000].end_ns;
    }
    sketch_kernel(&sketch, other, "long", 1, NS_PER_S);

    struct explained it = explained_new(sketch_finish(&sketch));

    array_each (segment, &it.explanation->path) {
        calls_ns += segment->kind == SEGMENT_CALL ? segment->end_ns - segment->start_ns : 0;
        ops_ns += segment->kind == SEGMENT_OP ? segment->end_ns - segment->start_ns : 0;
    }
    assert_int_equal(ops_ns, NS_PER_S + 2000 * (50 * US));
    assert_true(calls_ns <= 2 * (int64_t)SKETCH_CALL_NS);
    explained_free(&it);
}

/* Times that contradict the graph, as clocks that disagree give, make cycles of waits. */
static void sums_hold_whatever_the_times(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(100); seed++) {
        struct trace *trace = random_trace(seed);
        struct random random = {seed};
        struct error err = {0};

        array_each (op, &trace->ops) {
            op->start_ns += (int64_t)random_below(&random, 400 * US) - 200 * US;
            op->end_ns =
                op->start_ns + random_below(&random, 3) * (int64_t)random_below(&random, 50 * US);
        }
        require_ok(!trace_finish(trace, &err), &err);

        struct explained it = explained_new(trace);

        for (uint32_t op = 0; op < trace->ops.count; op++)
            assert_in_range(it.explanation->ops[op].slack_ns, 0, 10 * NS_PER_MS);
        explained_free(&it);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fork_has_one_critical_branch),
        cmocka_unit_test(rivals_explain_a_late_start),
        cmocka_unit_test(the_path_follows_a_hand_off),
        cmocka_unit_test(a_polling_host_waits_for_the_gpu),
        cmocka_unit_test(the_path_leads_to_the_straggler),
        cmocka_unit_test(slack_agrees_with_delays),
        cmocka_unit_test(slack_ends_where_the_launch_queue_is_full),
        cmocka_unit_test(the_path_leads_through_a_full_launch_queue),
        cmocka_unit_test(sums_hold_whatever_the_times),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
