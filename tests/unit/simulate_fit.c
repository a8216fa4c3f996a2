/* What the simulator learns from a trace, and what holds for any trace. */
#include "base/random.h"
#include "model/sim/fit.h"
#include "model/whatif/verdict.h"
#include "support/oracle.h"
#include "support/random_trace.h"
#include "support/simulation.h"
#include "trace/store/store.h"

static void test_a_recording_overrules_a_guess_about_queues(void **state)
{
    struct sketch sketch = sketch_with_streams(16);

    (void)state;
    for (uint32_t i = 0; i < 64; i++)
        sketch_op(&sketch, i / 4, OP_KERNEL, "spin", ONE_WARP, 200 * US);

    struct fixture fixture = fixture_of(&sketch, true);

    assert_near(span_of(&fixture, graph_of(&fixture)), 1040 * US, 0.001);
    fixture_free(&fixture);
}

static void test_time_blocked_on_a_full_queue_counts_once(void **state)
{
    struct sketch sketch = sketch_with_streams(2);

    (void)state;
    for (uint32_t i = 0; i < 1500; i++) {
        uint32_t op = sketch_kernel(&sketch, 0, "backlog", 1, 100 * US);

        if (op >= 1022) {
            sketch.now_ns = MAX(sketch.now_ns, sketch.trace->ops.items[op - 1022].end_ns + US);
            sketch.trace->calls.items[op].end_ns = sketch.now_ns;
        }
    }
    sketch_kernel(&sketch, 1, "last", 1, 200000 * US);

    int64_t recorded_ns =
        sketch.trace->ops.items[1500].end_ns - sketch.trace->ops.items[0].start_ns;
    struct fixture fixture = fixture_of(&sketch, true);

    assert_near(span_of(&fixture, graph_of(&fixture)), recorded_ns, 0.001);
    assert_int_equal(fixture.warnings.texts.count, 0);
    fixture_free(&fixture);
}

static void test_a_long_backlog_shows_the_true_depth_of_a_queue(void **state)
{
    enum {
        DEPTH = 1100
    };
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    for (uint32_t i = 0; i < 10 * DEPTH; i++) {
        uint32_t op = sketch_kernel(&sketch, 0, "backlog", 1, 100 * US);

        if (op >= DEPTH) {
            sketch.now_ns = MAX(sketch.now_ns, sketch.trace->ops.items[op - DEPTH].end_ns + US);
            sketch.trace->calls.items[op].end_ns = sketch.now_ns;
        }
    }

    struct fixture fixture = fixture_of(&sketch, true);

    assert_int_equal(fixture.model->fit->gpus[0].queue_depth, DEPTH);
    fixture_free(&fixture);
}

static void test_waiting_for_sms_is_no_part_of_the_time_alone(void **state)
{
    struct sketch sketch = sketch_with_streams(4);

    (void)state;
    for (uint32_t i = 0; i < 4; i++) {
        struct op *op;

        sketch_op(&sketch, i, OP_KERNEL, "gemm", WHOLE_SMS(132), 0);
        op = &sketch.trace->ops.items[i];
        /* Each starts as the first blocks of the one before end. */
        op->start_ns = i ? (200 * i - 40) * US : 4 * US;
        op->end_ns = (200 * i + 204) * US;
    }

    struct fixture fixture = fixture_of(&sketch, true);

    array_each (task, &fixture.model->graph->tasks)
        assert_near(task->duration_ns, 200 * US, 0.001);
    assert_near(span_of(&fixture, changed(&fixture, "--streams 1")), 800 * US, 0.01);
    fixture_free(&fixture);
}

/* The time alone of a kernel that took 100 us once alone, and BESIDE_US on four streams at once. */
static int64_t alone_after(int64_t beside_us, int64_t measured_us)
{
    struct sketch sketch = sketch_with_streams(4);

    sketch_kernel(&sketch, 0, "narrow", 32, 100 * US);
    sketch_sync(&sketch, NONE);
    for (uint32_t i = 0; i < 40; i++)
        sketch_kernel(&sketch, i % 4, "narrow", 32, beside_us * US);
    sketch.trace->ops.items[20].alone_ns = measured_us * US;

    struct fixture fixture = fixture_of(&sketch, true);
    int64_t alone_ns = fixture.model->graph->tasks.items[20].duration_ns;

    fixture_free(&fixture);
    return alone_ns;
}

static void test_waiting_for_a_time_slice_is_no_stall(void **state)
{
    struct error err = {0};
    struct trace *trace = trace_load(SOURCE_ROOT "/traces/decode-processes.sqlite", &err);

    (void)state;
    require_ok(trace, &err);

    struct fixture fixture = fixture_from(trace, true);
    struct task_timing *timings = zeroed_new(trace->ops.count, sizeof *timings);
    int64_t stalls_ns = 0;

    require_ok(!simulate_task_timings(fixture.model, fixture.model->graph, timings, &err), &err);
    for (uint32_t i = 0; i < trace->ops.count; i++)
        stalls_ns += timings[i].stall_ns;
    assert_in_range(stalls_ns, 0, span_of(&fixture, graph_of(&fixture)) / 50);
    free(timings);
    fixture_free(&fixture);
}

/* Three kernels that each fill the GPU. The second to be launched gets the SMs last. */
static void test_waiting_for_sms_is_no_stall(void **state)
{
    struct sketch sketch = sketch_with_streams(3);
    struct task_timing timings[3];
    struct error err = {0};

    (void)state;
    sketch_kernel(&sketch, 0, "first", 1 << 20, 500 * US);
    sketch.stream_ready_ns.items[1] = sketch.stream_ready_ns.items[0] + 502 * US;
    sketch_kernel(&sketch, 1, "overtaken", 1 << 20, 500 * US);
    sketch.now_ns += 300 * US;
    sketch.stream_ready_ns.items[2] = sketch.stream_ready_ns.items[0];
    sketch_kernel(&sketch, 2, "second", 1 << 20, 500 * US);

    struct fixture fixture = fixture_of(&sketch, true);

    require_ok(!simulate_task_timings(fixture.model, fixture.model->graph, timings, &err), &err);
    for (size_t i = 0; i < LENGTH(timings); i++)
        assert_int_equal(timings[i].stall_ns, 0);
    fixture_free(&fixture);
}

/* The model has room for all of these kernels, but the GPU held the third back until the first had
 * ended. */
static void test_a_wait_among_other_kernels_is_no_stall(void **state)
{
    struct sketch sketch = sketch_with_streams(2);
    struct task_timing timings[3];
    struct error err = {0};

    (void)state;
    sketch_op(&sketch, 0, OP_KERNEL, "long", ONE_WARP, 600 * US);
    sketch_op(&sketch, 1, OP_KERNEL, "short", ONE_WARP, 100 * US);
    sketch.stream_ready_ns.items[1] = sketch.stream_ready_ns.items[0] - 5 * US;
    sketch_op(&sketch, 1, OP_KERNEL, "held", ONE_WARP, 100 * US);

    struct fixture fixture = fixture_of(&sketch, true);

    require_ok(!simulate_task_timings(fixture.model, fixture.model->graph, timings, &err), &err);
    assert_int_equal(timings[2].stall_ns, 0);
    assert_near(span_of(&fixture, graph_of(&fixture)), 700 * US, 0.02);
    assert_near(span_of(&fixture, changed(&fixture, "--streams 1")), 800 * US, 0.02);
    fixture_free(&fixture);
}

/* Four kernels of 100 us. The first starts 5 ms after its launch, and the third 1 ms late. */
static struct fixture stalled_new(void)
{
    struct sketch sketch = sketch_with_streams(1);

    for (int i = 0; i < 4; i++) {
        sketch.stream_ready_ns.items[0] += (i == 0 ? 5000 : i == 2 ? 1000 : 0) * US;
        sketch_kernel(&sketch, 0, i == 0 ? "first" : "later", 1, 100 * US);
    }
    sketch_range(&sketch, "step", 0);
    return fixture_of(&sketch, true);
}

/* The last kernel waits 5 ms, of which only the first 100 us are beside another. */
static void test_the_bounds_keep_a_stall_whose_concurrent_ops_are_gone(void **state)
{
    struct sketch sketch = sketch_with_streams(2);

    (void)state;
    sketch_kernel(&sketch, 0, "beside", 1, 100 * US);
    sketch_kernel(&sketch, 1, "first", 1, 50 * US);
    sketch.stream_ready_ns.items[1] += 5000 * US;
    sketch_kernel(&sketch, 1, "stalled", 1, 50 * US);

    struct fixture fixture = fixture_of(&sketch, true);

    assert_true(outcome_of(&fixture, "--scale kernel:beside=0.1").summary.span_high_ns > 5000 * US);
    fixture_free(&fixture);
}

static void test_a_delay_follows_a_stall(void **state)
{
    struct fixture fixture = stalled_new();

    (void)state;
    assert_near(span_of(&fixture, changed(&fixture, "--delay kernel:*=10us")), 1440 * US, 0.005);
    assert_near(span_of(&fixture, changed(&fixture, "--delay kernel:*=10us --delay stream:10=5us")),
                1460 * US, 0.005);
    fixture_free(&fixture);
}

static void test_a_graph_keeps_stalls(void **state)
{
    struct fixture fixture = stalled_new();

    (void)state;
    assert_near(span_of(&fixture, changed(&fixture, "--graph")), 1400 * US, 0.005);
    fixture_free(&fixture);
}

/* Uploads take 600 us in the first step, which is captured, 400 us alone in the second, and then
 * 620 us beside a download. */
static void test_captured_copies_say_nothing_of_the_others(void **state)
{
    struct sketch sketch = sketch_with_streams(2);
    uint32_t last = NONE;

    (void)state;
    for (int step = 0; step < 4; step++) {
        int64_t start_ns = sketch.now_ns;

        for (int i = 0; i < 8; i++) {
            last = sketch_op(&sketch, 0, OP_COPY, "up", COPY(HTOD),
                             (step == 0   ? 600
                              : step == 1 ? 400
                                          : 620) *
                                 US);
            if (step < 2)
                sketch_sync(&sketch, NONE);
            sketch_op(&sketch, 1, OP_COPY, "down", COPY(DTOH), (step < 2 ? 400 : 620) * US);
            sketch_sync(&sketch, NONE);
        }
        sketch_range(&sketch, "step", start_ns);
        if (!step) {
            trace_set_meta(sketch.trace, META_CAPTURE_FROM_NS, "0");
            trace_set_meta(sketch.trace, META_CAPTURE_UNTIL_NS, "%lld",
                           (long long)(sketch.now_ns - US));
        }
    }

    struct fixture fixture = fixture_of(&sketch, true);

    assert_near(fixture.model->graph->tasks.items[last].duration_ns, 400 * US, 0.02);
    fixture_free(&fixture);
}

static void test_interference_is_learnt_from_the_recording(void **state)
{
    (void)state;
    assert_near(alone_after(100, 0), 100 * US, 0.02);
    assert_near(alone_after(140, 0), 100 * US, 0.04);
    assert_int_equal(alone_after(140, 77), 77 * US);
}

static struct fixture profiled_new(const char *overhead, bool keep_overhead)
{
    struct sketch sketch = sketch_with_streams(1);

    trace_set_meta(sketch.trace, META_PRODUCER, "pytorch");
    if (overhead)
        trace_set_meta(sketch.trace, META_OVERHEAD, "%s", overhead);
    else
        sketch.trace->meta.items[0].key = 0;
    for (int i = 0; i <= 100; i++) {
        sketch.now_ns += 16 * US;
        sketch_kernel(&sketch, 0, "short", 1, 0);
        sketch.trace->calls.items[i].overhead_ns = 3 * US;
        sketch.trace->calls.items[i].framework_events = 1;
    }
    return fixture_of(&sketch, keep_overhead);
}

static void test_overhead_is_subtracted_unless_kept(void **state)
{
    struct fixture kept = profiled_new("measured", true), known = profiled_new("measured", false);
    struct fixture guessed = profiled_new(NULL, false);

    (void)state;
    assert_int_equal(span_of(&kept, graph_of(&kept)), 2000 * US);
    assert_near(span_of(&known, graph_of(&known)), 1700 * US, 0.001);
    assert_in_range(span_of(&guessed, graph_of(&guessed)), 1000 * US, 1500 * US);
    assert_int_equal(known.warnings.notes.count, 0);
    require(guessed.warnings.notes.count == 1);
    assert_contains(guessed.warnings.notes.items[0], "is estimated to have cost");
    fixture_free(&kept);
    fixture_free(&known);
    fixture_free(&guessed);
}

static void test_overhead_is_taken_from_the_gap_before_an_implied_call(void **state)
{
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    trace_set_meta(sketch.trace, META_OVERHEAD, "measured");
    for (int i = 0; i <= 10; i++) {
        sketch.now_ns += 3000 * US - 2L * SKETCH_CALL_NS;

        uint32_t implied = sketch_record(&sketch, 0);

        sketch_kernel(&sketch, 0, "short", 1, 0);
        sketch.trace->calls.items[implied].flags |= CALL_IMPLIED;
        sketch.trace->calls.items[implied + 1].overhead_ns = i ? 2000 * US : 0;
    }

    struct fixture fixture = fixture_of(&sketch, false);

    assert_near(span_of(&fixture, graph_of(&fixture)), 10000 * US, 0.001);
    fixture_free(&fixture);
}

static double bounds_width(struct fixture fixture)
{
    struct answer answer = {0};
    struct error err = {0};

    require_ok(!simulate_settings(&answer, fixture.model, NULL, 0, false, NULL, &err), &err);

    struct summary got = answer.baseline.summary;

    assert_in_range(got.span_ns, got.span_low_ns, got.span_high_ns);
    answer_free(&answer);
    fixture_free(&fixture);
    return (double)(got.span_high_ns - got.span_low_ns) / (double)got.span_ns;
}

static void test_a_guess_widens_the_bounds(void **state)
{
    (void)state;
    assert_true(bounds_width(profiled_new(NULL, true)) < 0.04);
    assert_true(bounds_width(profiled_new(NULL, false)) > 0.25);
}

/* Steps of 100 us on the host, of which the recorder took COST_NS. One has a capture's pause. */
static struct fixture captured_new(int64_t cost_ns)
{
    struct sketch sketch = sketch_with_streams(1);

    trace_set_meta(sketch.trace, META_OVERHEAD, "measured");
    for (int step = 0; step < 8; step++) {
        int64_t start_ns = sketch.now_ns, pause_ns = step == 2 ? 50000 * US : 0;

        sketch.now_ns += 100 * US + pause_ns;
        sketch_kernel(&sketch, 0, "short", 1, US);
        sketch.trace->calls.items[step].overhead_ns = cost_ns + pause_ns;
        sketch_range(&sketch, "step", start_ns);
        if (pause_ns) {
            trace_set_meta(sketch.trace, META_CAPTURE_FROM_NS, "%lld", (long long)start_ns);
            trace_set_meta(sketch.trace, META_CAPTURE_UNTIL_NS, "%lld",
                           (long long)(sketch.now_ns - US));
        }
    }
    return fixture_of(&sketch, false);
}

static void test_a_capture_s_pause_leaves_the_bounds_alone(void **state)
{
    (void)state;
    assert_true(bounds_width(captured_new(0)) < 0.04);
}

static bool baseline_is_warned_of(const struct fixture *fixture, int64_t step_ns)
{
    struct answer answer = {.recorded.step_ns = 100 * US, .baseline.summary.step_ns = step_ns};
    struct warnings warnings = {0};

    answer_add_warnings(&answer, fixture->model, &warnings);

    bool warned = warnings.texts.count;

    warnings_free(&warnings);
    return warned;
}

static void test_only_the_cost_in_a_step_excuses_a_faster_baseline(void **state)
{
    struct fixture fixture = captured_new(20 * US);

    (void)state;
    assert_true(baseline_is_warned_of(&fixture, 115 * US));
    assert_false(baseline_is_warned_of(&fixture, 105 * US));
    assert_false(baseline_is_warned_of(&fixture, 75 * US));
    assert_true(baseline_is_warned_of(&fixture, 65 * US));
    fixture_free(&fixture);
}

static void random_work_add(struct sketch *sketch, struct random *random, uint32_t streams)
{
    const struct shape *shapes[] = {ONE_WARP, WHOLE_SMS(40), WHOLE_SMS(300), STREAMING};
    uint32_t stream = random_below(random, streams), other = random_below(random, streams);
    int64_t duration_ns = random_below(random, 200 * US);

    switch (random_below(random, 12)) {
    case 0:
    case 1:
        sketch_wait(sketch, stream, sketch_record(sketch, other));
        break;
    case 2:
        sketch_sync(sketch, stream == other ? NONE : stream);
        break;
    case 3:
        sketch_op(sketch, stream, OP_COPY, "copy", other % 2 ? COPY(HTOD) : COPY(DTOH),
                  duration_ns);
        break;
    default:
        sketch_op(sketch, stream, OP_KERNEL, "kernel", shapes[random_below(random, 4)],
                  duration_ns);
    }
}

/* No task starts before its call, or before one that it has to follow has ended. */
static void order_check(const struct graph *graph, const struct run *run)
{
    struct oracle *oracle = oracle_new(graph);

    array_each (command, &graph->commands)
        if (command->kind == COMMAND_LAUNCH && !(command->flags & COMMAND_IMPLICIT))
            assert_true(run->tasks[command->operand].start_ns >=
                        run->commands[array_index(&graph->commands, command)].start_ns);
    for (uint32_t a = 0; a < graph->tasks.count; a++)
        for (uint32_t b = 0; b < graph->tasks.count; b++)
            if (run->tasks[b].start_ns < run->tasks[a].end_ns && oracle_orders(oracle, a, b))
                fail_msg("task %u started before task %u had ended", b, a);
    oracle_free(oracle);
}

/* Of crowded work on one thread, or of all kinds of calls on several. */
static struct fixture random_fixture(uint64_t seed)
{
    if (seed % 2)
        return fixture_from(random_trace(seed), true);

    struct random random = {seed};
    uint32_t streams = 1 + random_below(&random, 12);
    struct sketch sketch = sketch_with_streams(streams);

    for (int i = 0; i < 150; i++)
        random_work_add(&sketch, &random, streams);
    return fixture_of(&sketch, true);
}

static void test_random_programs_keep_their_order_and_repeat(void **state)
{
    static const char *const setups[] = {"--workers 2 --as threads", "--workers 2 --as gil-threads",
                                         "--workers 3 --as processes", "--queues 1", "--graph"};

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(120); seed++) {
        struct fixture fixture = random_fixture(seed);
        struct random random = {seed};
        struct error err = {0};
        /* Some traces have several workers already. */
        struct graph *graph =
            graph_with_options(fixture.model, setups[seed % LENGTH(setups)], NULL, &err)
                ?: graph_of(&fixture);

        array_each (stream, &graph->streams)
            stream->priority = -(int32_t)random_below(&random, 3);

        struct run *run = run_of(&fixture, graph), *again = run_of(&fixture, graph);

        order_check(graph, run);
        assert_memory_equal(run->tasks, again->tasks, graph->tasks.count * sizeof *run->tasks);
        run_free(run);
        run_free(again);
        graph_free(graph);
        fixture_free(&fixture);
    }
}

static bool has_every_launch(const struct trace *trace)
{
    array_each (op, &trace->ops)
        if (op->call == NONE)
            return false;
    return true;
}

/* Ops that compete for nothing run exactly as recorded, whatever kinds of calls order them. That
 * takes a trace with every launch in it, as the time of a missing one is a guess. */
static void test_ops_that_do_not_compete_keep_their_recorded_times(void **state)
{
    uint64_t checked = 0;

    (void)state;
    for (uint64_t seed = 0; checked < seeds_wanted(600); seed++) {
        struct trace *trace = random_trace(seed);

        if (!has_every_launch(trace)) {
            trace_free(trace);
            continue;
        }
        array_each (op, &trace->ops)
            op->flags |= op->kind == OP_COPY ? OP_MIGRATION : OP_STAND_IN;

        struct fixture fixture = fixture_from(trace, true);
        struct run *run = run_of(&fixture, fixture.model->graph);
        int64_t origin_ns = fixture.model->graph->origin_ns;

        for (uint32_t i = 0; i < trace->ops.count; i++) {
            assert_int_equal(origin_ns + run->tasks[i].start_ns, trace->ops.items[i].start_ns);
            assert_int_equal(origin_ns + run->tasks[i].end_ns, trace->ops.items[i].end_ns);
        }
        run_free(run);
        fixture_free(&fixture);
        checked++;
    }
}

/* These programs were timed as on a GPU with no limits, which the model cannot follow. */
static void test_the_bounds_hold_a_recording_that_the_model_misses(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(200); seed++) {
        struct fixture fixture = random_fixture(2 * seed);
        struct answer answer = {0};
        struct error err = {0};

        require_ok(!simulate_settings(&answer, fixture.model, NULL, 0, false, NULL, &err), &err);
        assert_in_range(answer.recorded.span_ns, answer.baseline.summary.span_low_ns,
                        answer.baseline.summary.span_high_ns);
        answer_free(&answer);
        fixture_free(&fixture);
    }
}

static uint32_t absurd_count(struct random *random)
{
    static const uint32_t counts[] = {0, 1, 31, 1024, 1 << 20, UINT32_MAX};

    return counts[random_below(random, LENGTH(counts))];
}

static void trace_spoil(struct trace *trace, struct random *random)
{
    int64_t stretch = INT64_C(1) << random_below(random, 34);

    array_each (device, &trace->devices) {
        device->sm_count = absurd_count(random);
        device->threads_per_sm = absurd_count(random);
        device->blocks_per_sm = absurd_count(random);
        device->registers_per_sm = absurd_count(random);
    }
    array_each (shape, &trace->shapes) {
        shape->grid[0] = shape->grid[1] = absurd_count(random);
        shape->block[0] = absurd_count(random);
        shape->registers = absurd_count(random);
        shape->bytes = (int64_t)absurd_count(random) << 30;
        shape->flags |= random_below(random, 2) ? SHAPE_COOPERATIVE : 0;
    }
    array_each (op, &trace->ops) {
        op->end_ns = op->start_ns + (op->end_ns - op->start_ns) * stretch * random_below(random, 2);
        op->alone_ns = random_below(random, 8) ? 0 : absurd_count(random);
    }
}

static void test_absurd_values_get_an_answer(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(150); seed++) {
        struct random random = {seed};
        struct trace *trace = random_trace(seed);
        struct answer answer = {0};
        struct error err = {0};

        trace_spoil(trace, &random);

        struct fixture fixture = fixture_from(trace, true);

        require_ok(!simulate_settings(&answer, fixture.model, NULL, 0, false, NULL, &err), &err);
        assert_true(answer.baseline.summary.span_ns > 0);
        answer_free(&answer);
        fixture_free(&fixture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_recording_overrules_a_guess_about_queues),
        cmocka_unit_test(test_time_blocked_on_a_full_queue_counts_once),
        cmocka_unit_test(test_a_long_backlog_shows_the_true_depth_of_a_queue),
        cmocka_unit_test(test_waiting_for_sms_is_no_part_of_the_time_alone),
        cmocka_unit_test(test_waiting_for_a_time_slice_is_no_stall),
        cmocka_unit_test(test_waiting_for_sms_is_no_stall),
        cmocka_unit_test(test_a_wait_among_other_kernels_is_no_stall),
        cmocka_unit_test(test_a_delay_follows_a_stall),
        cmocka_unit_test(test_a_graph_keeps_stalls),
        cmocka_unit_test(test_captured_copies_say_nothing_of_the_others),
        cmocka_unit_test(test_interference_is_learnt_from_the_recording),
        cmocka_unit_test(test_overhead_is_subtracted_unless_kept),
        cmocka_unit_test(test_overhead_is_taken_from_the_gap_before_an_implied_call),
        cmocka_unit_test(test_only_the_cost_in_a_step_excuses_a_faster_baseline),
        cmocka_unit_test(test_a_guess_widens_the_bounds),
        cmocka_unit_test(test_random_programs_keep_their_order_and_repeat),
        cmocka_unit_test(test_ops_that_do_not_compete_keep_their_recorded_times),
        cmocka_unit_test(test_the_bounds_hold_a_recording_that_the_model_misses),
        cmocka_unit_test(test_absurd_values_get_an_answer),
        cmocka_unit_test(test_a_capture_s_pause_leaves_the_bounds_alone),
        cmocka_unit_test(test_the_bounds_keep_a_stall_whose_concurrent_ops_are_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
