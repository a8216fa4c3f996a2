/* The parts of a replay that need no GPU: stand-ins' shapes, plans, the shared state, and settling.
 */
#include "base/number.h"
#include "base/time.h"
#include "model/graph/steps/steps.h"
#include "replay/run/settle.h"
#include "replay/run/turns.h"
#include "support/gpu_costs.h"
#include "support/options.h"
#include "support/sketch.h"
#include "support/unit.h"

struct fixture {
    struct trace *trace;
    struct model *model;
    struct graph *graph;
    struct gpu_costs *costs;
    struct task_timing *timings;
    struct plan *plan; /* NULL if planning failed, with `err` */
    struct error err;
};

static struct fixture fixture_new(struct sketch *sketch, const char *options)
{
    struct fixture fixture = {.trace = sketch_finish(sketch)};

    require_ok(!steps_find(fixture.trace, NULL, NULL, &fixture.err) &&
                   (fixture.model =
                        model_new(fixture.trace, &(struct model_options){0}, NULL, &fixture.err)) &&
                   (fixture.graph = graph_with_options(fixture.model, options, NULL, &fixture.err)),
               &fixture.err);
    fixture.costs = gpu_costs_invent(fixture.trace);
    fixture.timings = task_timings_invent(fixture.graph);
    fixture.plan = plan_new(fixture.graph, fixture.timings, NULL, fixture.costs, &fixture.err);
    return fixture;
}

static void fixture_free(struct fixture *fixture)
{
    plan_free(fixture->plan);
    free(fixture->timings);
    free(fixture->costs);
    graph_free(fixture->graph);
    model_free(fixture->model);
    trace_free(fixture->trace);
}

static struct work kernel_work(uint32_t blocks, int64_t duration_ns)
{
    struct sketch sketch = sketch_new();

    sketch_kernel(&sketch, sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING), "k", blocks,
                  duration_ns);

    struct fixture fixture = fixture_new(&sketch, "");

    require_ok(fixture.plan, &fixture.err);

    struct work work = fixture.plan->launches[0].work;

    fixture_free(&fixture);
    return work;
}

static void stand_ins_take_their_kernels_time(void **state)
{
    static const uint32_t grids[] = {1, 999, 1000, 1001, 7500, 100000, 2000000000};

    (void)state;
    for (size_t i = 0; i < LENGTH(grids); i++) {
        for (int64_t duration_ns = 2000; duration_ns < NS_PER_S; duration_ns *= 7) {
            struct work work = kernel_work(grids[i], duration_ns);
            int64_t waves = (work.grid.blocks + INVENTED_RESIDENT - 1) / INVENTED_RESIDENT;

            assert_in_range(INVENTED_FIXED_NS + waves * work.hold_ns +
                                (waves - 1) * INVENTED_WAVE_NS,
                            duration_ns - waves, duration_ns);
            assert_in_range(work.grid.blocks, MIN(grids[i], INVENTED_RESIDENT), grids[i]);
            assert_int_equal(work.grid.threads, 256);
        }
    }
}

static void only_short_waves_are_merged(void **state)
{
    (void)state;
    assert_int_equal(kernel_work(2500, 300 * NS_PER_US).grid.blocks, 2500);
    assert_int_equal(kernel_work(1000000, 25 * NS_PER_US).grid.blocks, 2 * INVENTED_RESIDENT);
}

static void a_kernel_shorter_than_its_grid_allows_gives_the_grid_up(void **state)
{
    struct work work = kernel_work(1000, 1000);

    (void)state;
    assert_int_equal(work.grid.blocks, 1);
    assert_int_equal(work.hold_ns, 1000 - INVENTED_SMALLEST_NS);
}

static void a_stand_in_holds_for_the_programs_longer_gap(void **state)
{
    struct sketch sketch = sketch_new();

    (void)state;
    sketch_kernel(&sketch, sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING), "k", 1, 5000);

    struct fixture fixture = fixture_new(&sketch, "");

    for (int in_graph = 0; in_graph < 2; in_graph++) {
        struct work work = work_of(fixture.graph, fixture.graph->tasks.items,
                                   (struct task_timing){.duration_ns = 5000, .gap_ns = 1700},
                                   in_graph, fixture.costs);
        int64_t own_gap_ns = in_graph ? GRAPH_GAP_NS : INVENTED_GAP_NS;

        assert_int_equal(own_gap_ns + INVENTED_FIXED_NS + work.hold_ns, 5000 + 1700);
        assert_int_equal(INVENTED_FIXED_NS + work.hold_ns + work.margin_ns, 5000);
    }
    fixture_free(&fixture);
}

static void many_thin_blocks_are_joined(void **state)
{
    const struct grid_limits limits = {132, 2048, 100000, 8};
    struct shape shape = {.grid = {4001}, .block = {20}, .shared_bytes = 100};
    struct grid grid = grid_of(&shape, &limits);

    (void)state;
    assert_true(grid.blocks == 1001 && grid.threads == 128 && grid.shared_bytes == 400);
    shape.grid[0] = 132;
    assert_int_equal(grid_of(&shape, &limits).threads, 20);
}

static void absurd_shapes_are_brought_within_limits(void **state)
{
    const struct grid_limits limits = {132, 2048, 100000, 8};
    struct shape shape;

    (void)state;
    memset(&shape, 0xff, sizeof shape);

    struct grid grid = grid_of(&shape, &limits);

    assert_true(grid.blocks <= INT32_MAX && grid.blocks % grid.cluster == 0);
    assert_true(grid.threads == 1024 && grid.shared_bytes == 100000 && grid.registers == 255);
    grid = grid_of(&(struct shape){0}, &limits);
    assert_int_equal(grid.blocks * grid.threads, 132 * 2048);
}

/* Steps of two kernels, each of that step's duration, and joined by events. */
static struct sketch steps_sketch(const int64_t *durations_ns, size_t count)
{
    struct sketch sketch = sketch_new();
    uint32_t first = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    uint32_t second = sketch_stream(&sketch, 0, 8, STREAM_NON_BLOCKING);

    for (size_t i = 0; i < count; i++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, first, "a", 1, durations_ns[i]);
        sketch_wait(&sketch, second, sketch_record(&sketch, first));
        sketch_kernel(&sketch, second, "b", 1, durations_ns[i]);
        sketch_wait(&sketch, first, sketch_record(&sketch, second));
        sketch_sync(&sketch, first);
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch;
}

static const int64_t durations_ns[] = {100000, 102000, 300000, 98000, 300000};

static void events_are_reused(void **state)
{
    struct sketch sketch = steps_sketch(durations_ns, LENGTH(durations_ns));
    struct fixture fixture = fixture_new(&sketch, "");

    (void)state;
    require_ok(fixture.plan, &fixture.err);
    assert_int_equal(fixture.graph->event_count, 10);
    assert_int_equal(fixture.plan->slot_contexts.count, 1);
    fixture_free(&fixture);
}

static void alike_graph_launches_share_a_graph_and_unlike_ones_do_not(void **state)
{
    struct sketch sketch = steps_sketch(durations_ns, LENGTH(durations_ns));
    struct fixture fixture = fixture_new(&sketch, "--graph");

    (void)state;
    require_ok(fixture.plan && fixture.plan->templates.count == 2, &fixture.err);
    assert_int_equal(fixture.plan->templates.items[0].launches, 3);
    for (size_t i = 0; i < 2 * LENGTH(durations_ns); i++)
        assert_int_equal(fixture.plan->launches[i].work.hold_ns + INVENTED_FIXED_NS,
                         durations_ns[i / 2] < 200000 ? 100000 : 300000);
    fixture_free(&fixture);
}

/* What the first of two processes on one GPU runs, if their long kernels start APART_NS apart. */
static struct work sharing_work(int64_t apart_ns)
{
    struct sketch sketch = sketch_new();

    for (uint32_t process = 0; process < 2; process++) {
        if (process)
            sketch.thread = sketch_thread(&sketch, sketch_process(&sketch, 1, 0));
        sketch.now_ns = process * apart_ns;

        uint32_t stream = sketch_stream(&sketch, process, 7, STREAM_NON_BLOCKING);
        uint32_t op = sketch_kernel(&sketch, stream, "k", 1, 40 * NS_PER_MS);

        sketch.trace->ops.items[op].alone_ns = 40 * NS_PER_MS;
    }

    struct fixture fixture = fixture_new(&sketch, "");
    struct task_timing *timings = task_timings_new(fixture.model, fixture.graph, &fixture.err);

    require_ok(timings, &fixture.err);

    struct work work =
        work_of(fixture.graph, fixture.graph->tasks.items, *timings, false, fixture.costs);

    free(timings);
    fixture_free(&fixture);
    return work;
}

static void processes_that_ran_side_by_side_are_not_slowed_by_time_slices(void **state)
{
    (void)state;
    assert_true(sharing_work(NS_PER_MS).wall_clock);
    assert_false(sharing_work(50 * NS_PER_MS).wall_clock);
}

/* Four processes on one GPU start kernels in the order 0, 2, 3, 1, each APART_NS after the last. */
static void turns_check(int64_t apart_ns, const uint32_t wanted[4])
{
    static const uint32_t turns[] = {0, 2, 3, 1};
    struct sketch sketch = sketch_new();
    uint32_t threads[4] = {0}, streams[4];

    for (uint32_t process = 0; process < 4; process++) {
        if (process)
            threads[process] = sketch_thread(&sketch, sketch_process(&sketch, (int32_t)process, 0));
        streams[process] = sketch_stream(&sketch, process, 7, STREAM_NON_BLOCKING);
    }
    for (uint32_t turn = 0; turn < 12; turn++) {
        sketch.thread = threads[turns[turn % 4]];
        sketch.now_ns = turn * apart_ns;
        sketch_kernel(&sketch, streams[turns[turn % 4]], "k", 1, 100 * NS_PER_US);
    }

    struct fixture fixture = fixture_new(&sketch, "");

    turns_order(&fixture.plan->processes, fixture.model);
    assert_memory_equal(fixture.plan->processes.items, wanted, 4 * sizeof *wanted);
    fixture_free(&fixture);
}

static void processes_take_their_turns_in_the_recorded_order(void **state)
{
    (void)state;
    turns_check(NS_PER_MS, (uint32_t[]){0, 2, 3, 1});
    turns_check(50 * NS_PER_MS, (uint32_t[]){0, 1, 2, 3});
}

static void a_round_of_hours_is_refused(void **state)
{
    struct sketch sketch = steps_sketch((int64_t[]){3600 * NS_PER_S}, 1);
    struct fixture fixture = fixture_new(&sketch, "");

    (void)state;
    assert_null(fixture.plan);
    assert_contains(fixture.err.text, "too long to replay");
    fixture_free(&fixture);
}

static void the_clock_skips_only_when_every_thread_rests(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);

    (void)state;
    for (uint32_t i = 0; i < 2; i++) {
        sketch.thread = i ? sketch_thread(&sketch, 0) : 0;
        sketch_kernel(&sketch, stream, "k", 1, 1000);
        sketch.now_ns += NS_PER_S;
        sketch_kernel(&sketch, stream, "k", 1, 1000);
    }

    struct fixture fixture = fixture_new(&sketch, "");
    struct replay_shm *shm = fixture.plan ? replay_shm_new(fixture.plan) : NULL;

    require_ok(shm, &fixture.err);
    replay_shm_reset(shm);
    shm->origin_ns = time_now_ns();
    replay_shm_rest(shm, 0, &(struct wait){.until_ns = 1000 * NS_PER_S});
    assert_int_equal(shm->skipped_ns, 0);

    /* A thread whose wait is over is about to work, though it has not risen yet. */
    shm->thread_states[0].issued = 1;
    replay_shm_rest(shm, 1, &(struct wait){NEVER, &shm->thread_states[0].issued, 0});
    assert_int_equal(shm->skipped_ns, 0);
    replay_shm_rise(shm);

    replay_shm_rest(shm, 1, &(struct wait){.until_ns = 500 * NS_PER_S});
    assert_in_range(replay_shm_now_ns(shm), 499 * NS_PER_S, 600 * NS_PER_S);
    assert_int_equal(replay_shm_time_ns(shm, shm->origin_ns), 0);
    assert_true(replay_shm_time_ns(shm, time_now_ns() + NS_PER_MS) >= 500 * NS_PER_S);
    replay_shm_free(shm);
    fixture_free(&fixture);
}

static void transfers_are_placed_between_what_was_timed(void **state)
{
    const struct shape upload = {.bytes = 50000, .direction = DIRECTION_HTOD};
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);

    (void)state;
    for (int i = 0; i < 3; i++) {
        sketch_kernel(&sketch, stream, "k", 1, 10000);
        sketch_op(&sketch, stream, OP_COPY, "upload", &upload, 50000);
    }

    struct fixture fixture = fixture_new(&sketch, "");
    struct replay_shm *shm = fixture.plan ? replay_shm_new(fixture.plan) : NULL;
    /* The first copy has room, the second was faster than surveyed, and the third slower. */
    const struct interval stamped[] = {
        {0, 10000}, {0}, {100000, 110000}, {0}, {130000, 140000}, {300000, 300000}};
    const struct interval settled[] = {stamped[0],       {11000, 61000}, stamped[2],
                                       {111000, 130000}, stamped[4],     {249000, 299000}};

    require_ok(shm, &fixture.err);
    assert_int_equal(fixture.plan->launches[3].stamp, NONE);
    memcpy(shm->run.tasks, stamped, sizeof stamped);
    run_settle(shm, fixture.plan);
    assert_memory_equal(shm->run.tasks, settled, sizeof settled);
    replay_shm_free(shm);
    fixture_free(&fixture);
}

/* A measurement on a busy host can find a margin that is longer than the gap between two kernels.
 */
static void a_margin_neither_breaks_an_order_nor_hides_a_broken_one(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    /* The second starts just after its call, the third just after the second, the fourth before. */
    const struct interval stamped[] = {{0, 10000}, {51000, 61000}, {62000, 72000}, {69000, 99000}};
    const struct interval settled[] = {{0, 10000}, {50000, 62000}, {62000, 70000}, {69000, 99000}};
    const int32_t margins_ns[] = {0, 4000, 4000, 0};

    (void)state;
    for (size_t i = 0; i < LENGTH(stamped); i++)
        sketch_kernel(&sketch, stream, "k", 1, 10000);

    struct fixture fixture = fixture_new(&sketch, "");
    struct replay_shm *shm = fixture.plan ? replay_shm_new(fixture.plan) : NULL;

    require_ok(shm, &fixture.err);
    array_each (command, &fixture.graph->commands) {
        if (command->kind == COMMAND_LAUNCH && command->operand == 1)
            shm->run.commands[array_index(&fixture.graph->commands, command)] =
                (struct interval){50000, 50500};
    }
    for (size_t i = 0; i < LENGTH(stamped); i++)
        fixture.plan->launches[i].work.margin_ns = margins_ns[i];
    memcpy(shm->run.tasks, stamped, sizeof stamped);
    run_settle(shm, fixture.plan);
    assert_memory_equal(shm->run.tasks, settled, sizeof settled);
    replay_shm_free(shm);
    fixture_free(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stand_ins_take_their_kernels_time),
        cmocka_unit_test(only_short_waves_are_merged),
        cmocka_unit_test(a_kernel_shorter_than_its_grid_allows_gives_the_grid_up),
        cmocka_unit_test(a_stand_in_holds_for_the_programs_longer_gap),
        cmocka_unit_test(many_thin_blocks_are_joined),
        cmocka_unit_test(absurd_shapes_are_brought_within_limits),
        cmocka_unit_test(events_are_reused),
        cmocka_unit_test(alike_graph_launches_share_a_graph_and_unlike_ones_do_not),
        cmocka_unit_test(processes_that_ran_side_by_side_are_not_slowed_by_time_slices),
        cmocka_unit_test(processes_take_their_turns_in_the_recorded_order),
        cmocka_unit_test(a_round_of_hours_is_refused),
        cmocka_unit_test(the_clock_skips_only_when_every_thread_rests),
        cmocka_unit_test(transfers_are_placed_between_what_was_timed),
        cmocka_unit_test(a_margin_neither_breaks_an_order_nor_hides_a_broken_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
