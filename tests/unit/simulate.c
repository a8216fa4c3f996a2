/* The simulator's model, on traces whose answers are known. */
#include "support/simulation.h"

/* The span of two ops that were recorded one after the other, when they may run together. */
static int64_t pair_span(enum op_kind kind, const struct shape *first, const struct shape *second)
{
    struct sketch sketch = sketch_with_streams(2);

    sketch_op(&sketch, 0, kind, "first", first, 500 * US);
    sketch_op(&sketch, 0, kind, "second", second, 500 * US);

    struct fixture fixture = fixture_of(&sketch, true);
    int64_t span_ns = span_of(&fixture, dealt(&fixture, 1));

    fixture_free(&fixture);
    return span_ns;
}

static void test_kernels_overlap_only_where_there_is_room(void **state)
{
    (void)state;
    assert_near(pair_span(OP_KERNEL, ONE_WARP, ONE_WARP), 504 * US, 0.01);
    assert_near(pair_span(OP_KERNEL, WHOLE_SMS(60), WHOLE_SMS(60)), 504 * US, 0.02);
    assert_near(pair_span(OP_KERNEL, WHOLE_SMS(132), WHOLE_SMS(132)), 1000 * US, 0.01);
    assert_near(pair_span(OP_KERNEL, STREAMING, STREAMING), 1000 * US, 0.02);
    assert_near(pair_span(OP_KERNEL, &(struct shape){0}, &(struct shape){0}), 1000 * US, 0.01);
}

static void test_a_kernel_fills_the_last_wave_of_another(void **state)
{
    (void)state;
    assert_in_range(pair_span(OP_KERNEL, WHOLE_SMS(140), WHOLE_SMS(100)), 800 * US, 860 * US);
}

static void test_a_streaming_kernel_starves_a_narrow_one(void **state)
{
    const struct shape narrow = {.grid = {8, 1, 1}, .block = {1024, 1, 1}, .registers = 32};

    (void)state;
    assert_in_range(pair_span(OP_KERNEL, &narrow, STREAMING), 850 * US, 1000 * US);
}

static void test_copies_share_an_engine_in_each_direction(void **state)
{
    (void)state;
    assert_near(pair_span(OP_COPY, COPY(HTOD), COPY(HTOD)), 1000 * US, 0.01);
    assert_in_range(pair_span(OP_COPY, COPY(HTOD), COPY(DTOH)), 520 * US, 820 * US);
}

/* Four kernels of 200 us on each stream. */
static int64_t queues_span(uint32_t queues, uint32_t streams, bool by_round)
{
    struct sketch sketch = sketch_with_streams(streams);

    for (uint32_t i = 0; i < 4 * streams; i++)
        sketch_op(&sketch, 0, OP_KERNEL, "spin", ONE_WARP, 200 * US);

    struct fixture fixture = fixture_of(&sketch, true);
    struct graph *graph = dealt(&fixture, by_round ? 1 : 4);

    graph->processes.items[0].queues = queues;

    int64_t span_ns = span_of(&fixture, graph);

    fixture_free(&fixture);
    return span_ns;
}

static void test_hardware_queues_match_an_h100(void **state)
{
    static const uint32_t streams[] = {1, 2, 4, 8, 9, 16, 32};
    static const struct {
        uint32_t queues;
        int64_t measured_us[LENGTH(streams)];
    } rows[] = {
        {1, {817, 1424, 2636, 5060, 5664, 9913, 19618}},
        {8, {818, 831, 863, 921, 1427, 1552, 2785}},
        {32, {818, 833, 869, 934, 936, 1082, 1336}},
    };

    (void)state;
    for (size_t row = 0; row < LENGTH(rows); row++) {
        for (size_t i = 0; i < LENGTH(streams); i++) {
            assert_near(queues_span(rows[row].queues, streams[i], false),
                        rows[row].measured_us[i] * US, 0.06);
            assert_in_range(queues_span(rows[row].queues, streams[i], true), 800 * US, 980 * US);
        }
    }
}

static void test_priority_gets_room_at_the_next_wave(void **state)
{
    struct sketch sketch = sketch_with_streams(2);

    (void)state;
    sketch_op(&sketch, 0, OP_KERNEL, "long", WHOLE_SMS(1320), 1000 * US);
    sketch_op(&sketch, 0, OP_KERNEL, "urgent", WHOLE_SMS(132), 50 * US);

    struct fixture fixture = fixture_of(&sketch, true);

    for (int32_t priority = 0; priority >= -1; priority--) {
        struct graph *graph = dealt(&fixture, 1);

        graph->streams.items[1].priority = priority;

        struct run *run = run_of(&fixture, graph);

        assert_near(run->tasks[1].start_ns - run->tasks[0].start_ns,
                    priority ? 100 * US : 1000 * US, 0.001);
        assert_near(span_of(&fixture, graph), 1050 * US, 0.001);
        run_free(run);
    }
    fixture_free(&fixture);
}

static void test_a_full_launch_queue_blocks_the_host(void **state)
{
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    for (int i = 0; i < 3000; i++)
        sketch_kernel(&sketch, 0, "short", 1, 2 * US);

    struct fixture fixture = fixture_of(&sketch, true);
    struct graph *graph = changed(&fixture, "--scale kernel:short=50");
    struct run *run = run_of(&fixture, graph);
    int64_t depth = fixture.model->gpus[0].launch_queue_depth;

    assert_near(run->commands[2999].end_ns, run->tasks[2999 - depth].end_ns, 0.001);
    run_free(run);
    graph_free(graph);
    fixture_free(&fixture);
}

static void test_task_timings_hold_interference_but_no_waiting(void **state)
{
    const struct shape narrow = {.grid = {32, 1, 1}, .block = {1024, 1, 1}, .registers = 32};
    struct sketch sketch = sketch_with_streams(3);
    struct task_timing timings[3];
    struct error err = {0};

    (void)state;
    sketch_op(&sketch, 0, OP_KERNEL, "narrow", &narrow, 500 * US);
    sketch_op(&sketch, 0, OP_KERNEL, "narrow", &narrow, 500 * US);
    sketch_op(&sketch, 0, OP_KERNEL, "gemm", WHOLE_SMS(132), 100 * US);

    struct fixture fixture = fixture_of(&sketch, true);
    struct graph *graph = dealt(&fixture, 1);

    require_ok(!simulate_task_timings(fixture.model, graph, timings, &err), &err);
    assert_in_range(timings[0].duration_ns, 550 * US, 700 * US);
    assert_near(timings[2].duration_ns, 100 * US, 0.05);
    assert_int_equal(timings[2].stall_ns, 0);
    graph_free(graph);
    fixture_free(&fixture);
}

/* Two ranks each compute and then reduce; the first is early. */
static struct sketch ranks_new(bool crossed)
{
    struct sketch sketch = sketch_new();
    struct trace *trace = sketch.trace;

    sketch_thread(&sketch, sketch_process(&sketch, 1, 1));
    array_push(&trace->collectives, (struct collective){0});
    array_push(&trace->collectives, (struct collective){.sequence = 1});
    for (uint32_t rank = 0; rank < 2; rank++) {
        uint32_t stream = sketch_stream(&sketch, rank, 7, STREAM_NON_BLOCKING);
        uint32_t other = sketch_stream(&sketch, rank, 8, STREAM_NON_BLOCKING);

        sketch.thread = rank;
        sketch.now_ns = 0;
        sketch_kernel(&sketch, stream, rank ? "late" : "early", 8, rank ? 300 * US : 100 * US);

        uint32_t op = sketch_kernel(&sketch, stream, "reduce", 4, rank ? 50 * US : 250 * US);

        trace->ops.items[op].collective = crossed && rank;
        if (crossed) {
            op = sketch_kernel(&sketch, other, "gather", 4, 342 * US);
            trace->ops.items[op].collective = !rank;
        }
    }
    return sketch;
}

static void test_a_delay_on_one_rank_reaches_the_others(void **state)
{
    struct sketch sketch = ranks_new(false);
    struct fixture fixture = fixture_of(&sketch, true);

    (void)state;
    assert_near(span_of(&fixture, changed(&fixture, "--delay kernel:early=150us")), 350 * US, 0.02);
    assert_near(span_of(&fixture, changed(&fixture, "--scale kernel:late=0.5")), 200 * US, 0.01);
    assert_near(span_of(&fixture, changed(&fixture, "--scale kernel:early=10")), 1050 * US, 0.01);
    fixture_free(&fixture);
}

static void test_a_deadlock_is_an_error(void **state)
{
    struct sketch sketch = ranks_new(true);
    struct fixture fixture = fixture_of(&sketch, true);
    struct graph *graph = graph_of(&fixture);
    struct error err = {0};

    (void)state;
    array_each (command, &graph->commands)
        command->stream &= ~1U;
    assert_null(simulate_graph(fixture.model, graph, &err));
    assert_contains(err.text, "deadlocks: reduce on stream 7");
    graph_free(graph);
    fixture_free(&fixture);
}

static void test_a_recording_never_deadlocks(void **state)
{
    struct sketch sketch = ranks_new(true);
    struct call wait = CALL_BLANK, record = CALL_BLANK;

    (void)state;
    /* On both ranks, a wrongly inferred wait puts the second collective behind the first. */
    for (uint32_t rank = 0; rank < 2; rank++) {
        record.thread = wait.thread = rank;
        record.start_ns = record.end_ns = wait.start_ns = wait.end_ns = 2 * SKETCH_CALL_NS - 1;
        record.role = CALL_RECORD;
        record.stream = 2 * rank;
        wait.role = CALL_STREAM_WAIT;
        wait.stream = 2 * rank + 1;
        wait.record = sketch.trace->calls.count;
        array_push(&sketch.trace->calls, record);
        array_push(&sketch.trace->calls, wait);
    }

    struct fixture fixture = fixture_of(&sketch, true);

    require(fixture.warnings.texts.count);
    assert_contains(fixture.warnings.texts.items[fixture.warnings.texts.count - 1], "form a cycle");
    assert_true(span_of(&fixture, graph_of(&fixture)) > 0);
    fixture_free(&fixture);
}

static struct fixture worker_new(int64_t gap_ns, const struct shape *shape, int64_t duration_ns)
{
    struct sketch sketch = sketch_with_streams(1);

    for (int step = 0; step < 20; step++) {
        int64_t start_ns = sketch.now_ns;

        for (int i = 0; i < 50; i++) {
            sketch.now_ns += gap_ns;
            sketch_op(&sketch, 0, OP_KERNEL, "work", shape, duration_ns);
        }
        sketch_range(&sketch, "step", start_ns);
    }
    return fixture_of(&sketch, true);
}

/* The throughput of WORKERS over that of one. */
static double workers_gain(const struct fixture *fixture, int workers, const char *setup)
{
    char options[64];

    snprintf(options, sizeof options, "--workers %d --as %s", workers, setup);
    return workers * (double)span_of(fixture, graph_of(fixture)) /
           (double)span_of(fixture, changed(fixture, options));
}

static void test_threads_contend_in_the_driver_and_for_the_lock(void **state)
{
    struct fixture c = worker_new(0, ONE_WARP, US), python = worker_new(8 * US, ONE_WARP, US);

    (void)state;
    /* On an H100, four threads launch 1.6 times as fast as one, and eight 1.95 times. */
    assert_near(100 * workers_gain(&c, 4, "threads"), 160, 0.1);
    assert_near(100 * workers_gain(&c, 8, "threads"), 195, 0.15);
    assert_true(workers_gain(&python, 2, "threads") > 1.7);
    assert_true(workers_gain(&python, 2, "gil-threads") < 0.9);
    fixture_free(&c);
    fixture_free(&python);
}

/* What their locks cost depends on the host, and may be next to nothing. */
static void test_the_bounds_allow_for_threads_with_cheap_locks(void **state)
{
    struct fixture c = worker_new(0, ONE_WARP, US), python = worker_new(8 * US, ONE_WARP, US);

    (void)state;
    assert_true(outcome_of(&c, "--workers 2 --as threads").step_speedup_high > 1.95);
    /* The trace does not say how much of a gap holds the GIL. */
    assert_true(outcome_of(&python, "--workers 2 --as gil-threads").step_speedup_high > 1.95);
    fixture_free(&c);
    fixture_free(&python);
}

static void test_processes_are_time_sliced(void **state)
{
    struct fixture fixture = worker_new(0, ONE_WARP, 100 * US);

    (void)state;
    assert_true(workers_gain(&fixture, 2, "threads") > 1.95);
    assert_in_range(100 * workers_gain(&fixture, 2, "processes"), 80, 99);
    fixture_free(&fixture);
}

static void test_a_gain_from_processes_is_not_promised(void **state)
{
    struct fixture fixture = worker_new(8 * US, ONE_WARP, US);
    struct setting settings[2] = {0};
    struct answer answer = {0};
    struct error err = {0};

    (void)state;
    require_ok(
        !setting_from_options(&settings[0], "--workers 2 --as processes", &err) &&
            !setting_from_options(&settings[1], "--workers 2 --as processes --devices 2", &err) &&
            !simulate_settings(&answer, fixture.model, settings, 2, false, NULL, &err),
        &err);
    assert_true(answer.changed.items[0].step_speedup > 1.2);
    assert_true(answer.changed.items[0].step_speedup_low < 1.1);
    assert_true(answer.changed.items[1].step_speedup > 1.9);
    assert_true(answer.changed.items[1].step_speedup_low < 1.3);
    answer_free(&answer);
    setting_free(&settings[0]);
    setting_free(&settings[1]);
    fixture_free(&fixture);
}

static void test_the_bounds_cover_when_an_idle_process_loses_the_gpu(void **state)
{
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    for (int i = 0; i < 200; i++) {
        sketch.stream_ready_ns.items[0] += 6 * US;
        sketch_kernel(&sketch, 0, "work", 1, 100 * US);
    }

    struct fixture fixture = fixture_of(&sketch, true);
    struct summary got = outcome_of(&fixture, "--workers 2 --as processes").summary;

    assert_true(got.span_ns > 400 * (250 * US));
    assert_true(got.span_low_ns < 400 * (125 * US));
    fixture_free(&fixture);
}

static void test_a_delay_costs_threads_that_share_a_stream_nothing(void **state)
{
    struct sketch sketch = sketch_with_streams(1);
    uint32_t other = sketch_thread(&sketch, 0);

    (void)state;
    /* Each launch starts halfway through the other thread's. */
    for (int64_t i = 0; i < 200; i++) {
        sketch.thread = i % 2 ? other : 0;
        sketch.now_ns = i * SKETCH_CALL_NS / 2;
        sketch_kernel(&sketch, 0, "short", 1, US / 10);
    }

    struct fixture fixture = fixture_of(&sketch, true);

    assert_near(span_of(&fixture, changed(&fixture, "--delay kernel:*=1ns")),
                span_of(&fixture, graph_of(&fixture)), 0.02);
    fixture_free(&fixture);
}

static void test_a_change_that_rewrites_nothing_has_exact_bounds(void **state)
{
    struct sketch sketch = sketch_with_streams(2);

    (void)state;
    for (uint32_t i = 0; i < 20; i++)
        sketch_kernel(&sketch, i % 2, "work", 1, 100 * US);

    struct fixture fixture = fixture_of(&sketch, true);
    struct outcome same = outcome_of(&fixture, "--streams 2");

    assert_true(same.speedup_low == 1 && same.speedup_high == 1);
    assert_true(outcome_of(&fixture, "--priority stream:10=-1").speedup_high > 1.02);
    fixture_free(&fixture);
}

static void test_absurd_lengths_end(void **state)
{
    struct fixture fixture = worker_new(0, STREAMING, 100 * US);
    struct graph *graph = changed(&fixture, "--workers 2 --as processes");
    struct error err = {0};

    (void)state;
    array_each (task, &graph->tasks)
        task->duration_ns = task->op < 2 ? TRACE_TIME_LIMIT_NS / 100 : 0;
    assert_in_range(span_of(&fixture, graph), TRACE_TIME_LIMIT_NS / 25, TRACE_TIME_LIMIT_NS / 20);
    graph = graph_of(&fixture);
    array_each (task, &graph->tasks)
        task->duration_ns = TRACE_TIME_LIMIT_NS;
    assert_null(simulate_graph(fixture.model, graph, &err));
    assert_contains(err.text, "over three years");
    graph_free(graph);
    fixture_free(&fixture);
}

static void test_overlapping_launches_can_be_turned_off(void **state)
{
    struct shape overlapping = *ONE_WARP;
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    overlapping.flags = SHAPE_PROGRAMMATIC;
    for (int i = 0; i < 100; i++) {
        sketch_op(&sketch, 0, OP_KERNEL, "early", &overlapping, 20 * US);
        sketch.trace->ops.items[i].start_ns -= i ? 8 * US : 0;
    }

    struct fixture fixture = fixture_of(&sketch, true);
    struct run *run = run_of(&fixture, fixture.model->graph);

    assert_int_equal(run->tasks[50].end_ns - run->tasks[51].start_ns, 8 * US);
    assert_int_equal(span_of(&fixture, graph_of(&fixture)), 2000 * US);
    assert_in_range(span_of(&fixture, changed(&fixture, "--no-pdl")), 2100 * US, 2800 * US);
    run_free(run);
    fixture_free(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kernels_overlap_only_where_there_is_room),
        cmocka_unit_test(test_a_kernel_fills_the_last_wave_of_another),
        cmocka_unit_test(test_a_streaming_kernel_starves_a_narrow_one),
        cmocka_unit_test(test_copies_share_an_engine_in_each_direction),
        cmocka_unit_test(test_hardware_queues_match_an_h100),
        cmocka_unit_test(test_priority_gets_room_at_the_next_wave),
        cmocka_unit_test(test_a_full_launch_queue_blocks_the_host),
        cmocka_unit_test(test_task_timings_hold_interference_but_no_waiting),
        cmocka_unit_test(test_a_delay_on_one_rank_reaches_the_others),
        cmocka_unit_test(test_a_deadlock_is_an_error),
        cmocka_unit_test(test_a_recording_never_deadlocks),
        cmocka_unit_test(test_threads_contend_in_the_driver_and_for_the_lock),
        cmocka_unit_test(test_the_bounds_allow_for_threads_with_cheap_locks),
        cmocka_unit_test(test_processes_are_time_sliced),
        cmocka_unit_test(test_a_gain_from_processes_is_not_promised),
        cmocka_unit_test(test_absurd_lengths_end),
        cmocka_unit_test(test_overlapping_launches_can_be_turned_off),
        cmocka_unit_test(test_the_bounds_cover_when_an_idle_process_loses_the_gpu),
        cmocka_unit_test(test_a_delay_costs_threads_that_share_a_stream_nothing),
        cmocka_unit_test(test_a_change_that_rewrites_nothing_has_exact_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
