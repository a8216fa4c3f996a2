/* What --fuse does to small graphs, worked out by hand. change_properties.c has its properties. */
#include "support/unit.h"

#include "base/time.h"
#include "support/listing.h"
#include "support/options.h"
#include "support/remarks.h"
#include "support/sketch.h"
#include "support/sketch_model.h"

#define US NS_PER_US

static struct model *model;
static struct graph *graph; /* the latest change to it */
static struct warnings warnings;

static int state_clear(void **state)
{
    (void)state;
    graph_free(graph);
    if (model)
        sketch_model_free(model);
    warnings_free(&warnings);
    graph = NULL;
    model = NULL;
    return 0;
}

/* With streams 0 and 1, whose ids are 1 and 2. */
static struct sketch sketch_begin(void)
{
    struct sketch sketch = sketch_new();

    state_clear(NULL);
    sketch_stream(&sketch, 0, 1, STREAM_NON_BLOCKING);
    sketch_stream(&sketch, 0, 2, STREAM_NON_BLOCKING);
    trace_set_meta(sketch.trace, META_OVERHEAD, "none");
    return sketch;
}

/* All of SKETCH is one step. */
static void model_load(struct sketch *sketch)
{
    sketch_range(sketch, "step", 0);
    model = sketch_model(sketch_finish(sketch));
}

static const char *apply_as(enum estimate_kind estimate, const char *options)
{
    struct setting setting = {.estimate = estimate};
    struct error err = {0};

    graph_free(graph);
    warnings_free(&warnings);
    require_ok(!setting_from_options(&setting, options, &err), &err);
    require_ok((graph = setting_apply(&setting, model, &warnings, &err)), &err);
    setting_free(&setting);
    return graph_listing(graph);
}

#define assert_becomes(options, want) assert_string_equal(apply_as(ESTIMATE_BEST, options), want)

static bool warned(const char *part)
{
    return warnings_mention(&warnings, part);
}

static int64_t host_time_ns(void)
{
    int64_t sum_ns = 0;

    array_each (command, &graph->commands)
        sum_ns += command->gap_ns + command->cost_ns;
    return sum_ns;
}

static void kernel(struct sketch *sketch, uint32_t stream, const char *name, int64_t duration_us)
{
    sketch_kernel(sketch, stream, name, 1, duration_us * US);
}

/* x, then a1 to a3 of 20, 40 and 30 us, then y; with 6 us of host work before all but x. */
static void chain_load(void)
{
    static const char *const names[] = {"a1", "a2", "a3", "y"};
    static const int64_t durations_us[] = {20, 40, 30, 10};
    struct sketch sketch = sketch_begin();

    kernel(&sketch, 0, "x", 10);
    for (size_t i = 0; i < LENGTH(names); i++) {
        sketch.now_ns += 6 * US;
        kernel(&sketch, 0, names[i], durations_us[i]);
    }
    model_load(&sketch);
}

static void a_run_takes_between_its_longest_member_and_their_sum(void **state)
{
    static const struct {
        enum estimate_kind estimate;
        int64_t duration_us, host_us;
    } cases[] = {
        /* The host took 5 calls of 4 us and 4 gaps of 6 us. */
        {ESTIMATE_FASTEST, 40, 3 * 4 + 2 * 6},
        {ESTIMATE_BEST, 60, 3 * 4 + 2 * 6},
        {ESTIMATE_SLOWEST, 90, 3 * 4 + 4 * 6},
    };

    (void)state;
    chain_load();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_string_equal(apply_as(cases[i].estimate, "--fuse kernel:a*"), "x@1 . . a2@1 y@1");
        assert_int_equal(graph->tasks.count, 3);
        assert_int_equal(graph->tasks.items[1].duration_ns, cases[i].duration_us * US);
        assert_int_equal(graph->tasks.items[1].flags, TASK_FUSED | TASK_SCALED);
        assert_int_equal(host_time_ns(), cases[i].host_us * US);
    }
}

static void other_host_work_between_members_stays_in_the_estimate(void **state)
{
    struct sketch sketch = sketch_begin();

    (void)state;
    kernel(&sketch, 0, "a", 1);
    for (int i = 0; i < 4; i++) {
        sketch.now_ns += i == 2 ? 5000 * US : 3 * US;
        sketch_call(&sketch, "cudaGetDevice", NONE, NONE);
        kernel(&sketch, 0, "a", 1);
    }
    model_load(&sketch);
    /* A launch typically has 3 + 4 us before it, and one call of 4 us is left. */
    apply_as(ESTIMATE_BEST, "--fuse kernel:a");
    assert_int_equal(host_time_ns(), (5004 - 7 + 4) * US);
    apply_as(ESTIMATE_FASTEST, "--fuse kernel:a");
    assert_int_equal(host_time_ns(), 4 * US);
}

static void between_nothing(struct sketch *sketch)
{
    kernel(sketch, 1, "x", 10);
    sketch_record(sketch, 1);
}

static void between_other_op(struct sketch *sketch)
{
    kernel(sketch, 0, "x", 10);
}

static void between_record(struct sketch *sketch)
{
    sketch_record(sketch, 0);
}

static void between_wait(struct sketch *sketch)
{
    kernel(sketch, 1, "x", 10);
    sketch_wait(sketch, 0, sketch_record(sketch, 1));
}

static void between_sync_of_other_stream(struct sketch *sketch)
{
    kernel(sketch, 1, "x", 10);
    sketch_sync(sketch, 1);
}

static void between_host_function(struct sketch *sketch)
{
    sketch_call(sketch, "cudaLaunchHostFunc", NONE, NONE);
}

static void between_download(struct sketch *sketch)
{
    sketch_op(sketch, 0, OP_COPY, "a", &(struct shape){.bytes = 4, .direction = DIRECTION_DTOH},
              US);
}

static void between_memset(struct sketch *sketch)
{
    sketch_op(sketch, 0, OP_SET, "a_set", &(struct shape){.bytes = 4}, 50 * US);
}

static void between_collective(struct sketch *sketch)
{
    kernel(sketch, 0, "ncclDevKernel_AllReduce_Sum_f32_RING_LL_a", 10);
}

static void between_stall(struct sketch *sketch)
{
    sketch->stream_ready_ns.items[0] += 900 * US;
}

static void a_run_ends_where_other_work_is_ordered_against_it(void **state)
{
    static const struct {
        void (*between)(struct sketch *sketch);
        uint32_t fused; /* 1 if the two pairs join, else 2 */
    } cases[] = {
        {between_nothing, 1},       {between_memset, 1},   {between_other_op, 2},
        {between_record, 2},        {between_wait, 2},     {between_sync_of_other_stream, 2},
        {between_host_function, 2}, {between_download, 2}, {between_collective, 2},
        {between_stall, 2},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct sketch sketch = sketch_begin();
        uint32_t fused = 0;

        kernel(&sketch, 0, "a", 10);
        kernel(&sketch, 0, "a", 10);
        cases[i].between(&sketch);
        kernel(&sketch, 0, "a", 10);
        kernel(&sketch, 0, "a", 20);
        model_load(&sketch);
        apply_as(ESTIMATE_BEST, "--fuse kernel:*a*");
        array_each (task, &graph->tasks) {
            fused += !!(task->flags & TASK_FUSED);
            assert_true(!(task->flags & TASK_FUSED) || task->kind == OP_KERNEL);
        }
        if (fused != cases[i].fused)
            fail_msg("case %zu: %s", i, graph_listing(graph));
        assert_int_equal(warned("leaves 1 op"), cases[i].between == between_download ||
                                                    cases[i].between == between_collective);
        if (cases[i].between == between_stall)
            assert_true(model_op_stalls(model, graph->tasks.items[1].op));
    }
}

static void a_run_ends_with_its_step(void **state)
{
    struct sketch sketch = sketch_begin();

    (void)state;
    for (int step = 0; step < 3; step++) {
        int64_t start_ns = sketch.now_ns;

        kernel(&sketch, 0, "a", 10);
        kernel(&sketch, 0, "a", 10);
        sketch_range(&sketch, "step", start_ns);
    }
    model = sketch_model(sketch_finish(&sketch));
    assert_becomes("--fuse kernel:a", ". a@1 . a@1 . a@1");
    assert_true(warned("makes 3 ops out of 6"));
}

static void each_selector_has_runs_of_its_own(void **state)
{
    (void)state;
    chain_load();
    assert_becomes("--fuse sql:id<2 --fuse sql:id>=2", ". a1@1 . . a2@1");
    assert_becomes("--fuse sql:id>=2 --fuse sql:id<=2", ". . . . a2@1");
    assert_becomes("--fuse kernel:a2", "x@1 a1@1 a2@1 a3@1 y@1");
    assert_true(warned("changes nothing"));
}

static void delays_go_before_the_op_that_runs_their_match(void **state)
{
    (void)state;
    chain_load();
    assert_becomes("--fuse kernel:a* --delay kernel:y=1ms", "x@1 . . a2@1 delay@1 y@1");
    assert_becomes("--delay kernel:a1=1ms --fuse kernel:a*", "x@1 . . delay@1 a2@1 y@1");
    assert_becomes("--fuse kernel:a* --delay kernel:a*=1ms",
                   "x@1 . . delay@1 delay@1 delay@1 a2@1 y@1");
    assert_int_equal(host_time_ns(), 24 * US);
    apply_as(ESTIMATE_BEST, "--fuse kernel:a* --delay call:*&kernel:a1=1ms");
    assert_int_equal(host_time_ns(), 1024 * US);
}

static void a_range_that_starts_inside_a_run_is_delayed_once(void **state)
{
    struct sketch sketch = sketch_begin();

    (void)state;
    kernel(&sketch, 0, "a", 10);

    int64_t start_ns = sketch.now_ns;

    kernel(&sketch, 0, "a", 10);
    kernel(&sketch, 0, "a", 10);
    kernel(&sketch, 0, "y", 10);
    sketch_range(&sketch, "tail", start_ns);
    model_load(&sketch);
    assert_becomes("--fuse kernel:a --delay range:tail=1ms", ". . delay@1 a@1 y@1");
}

static void a_setting_can_keep_its_ops_apart(void **state)
{
    struct setting setting = {.keeps_ops_apart = true};
    struct error err = {0};

    (void)state;
    chain_load();
    require_ok(!setting_from_options(&setting, "--fuse kernel:a* --delay kernel:y=1ms", &err),
               &err);
    require_ok((graph = setting_apply(&setting, model, NULL, &err)), &err);
    assert_string_equal(graph_listing(graph), "x@1 a1@1 a2@1 a3@1 delay@1 y@1");
    setting_free(&setting);
}

static void members_are_scaled_before_they_are_fused(void **state)
{
    (void)state;
    chain_load();
    assert_string_equal(apply_as(ESTIMATE_SLOWEST, "--fuse kernel:a* --scale kernel:a1=5"),
                        "x@1 . . a1@1 y@1");
    assert_int_equal(graph->tasks.items[1].duration_ns, 170 * US);
}

static void merged_streams_keep_their_own_runs(void **state)
{
    struct sketch sketch = sketch_begin();

    (void)state;
    for (int i = 0; i < 4; i++)
        kernel(&sketch, i % 2, i % 2 ? "b" : "a", 10);
    model_load(&sketch);
    assert_becomes("--fuse kernel:* --streams 1", ". . a@1 b@1");
    assert_becomes("--fuse kernel:* --merge 2,1", ". . a@2 b@2");
}

static void independent_pieces_are_fused_one_by_one(void **state)
{
    struct sketch sketch = sketch_begin();

    (void)state;
    for (int i = 0; i < 2; i++) {
        int64_t start_ns = sketch.now_ns;

        kernel(&sketch, 0, "a", 10);
        kernel(&sketch, 0, "a", 10);
        sketch_range(&sketch, "branch", start_ns);
    }
    model_load(&sketch);
    assert_becomes("--fuse kernel:a --independent range:branch --streams 2",
                   "r0@1 w0@3 . a@3 w0@4 . a@4 r1@3 w1@1 r2@4 w2@1");
}

/* One call that launches a, a and y in a row, as graph nodes or as plain ops. */
static void one_call_load(bool is_graph)
{
    struct sketch sketch = sketch_begin();
    uint32_t call =
        sketch_call(&sketch, is_graph ? "cudaGraphLaunch" : "cudaLaunchKernel", 0, NONE);

    for (uint32_t i = 0; i < 3; i++) {
        struct op op = OP_BLANK;

        op.name = names_add(&sketch.trace->names, i < 2 ? "a" : "y");
        op.start_ns = sketch.now_ns + 10 * US * i;
        op.end_ns = op.start_ns + 10 * US;
        op.node = is_graph ? i : NONE;
        op.call = call;
        array_push(&sketch.trace->ops, op);
    }
    model_load(&sketch);
}

static void the_nodes_of_a_graph_launch_are_fused(void **state)
{
    (void)state;
    one_call_load(true);
    assert_becomes("--fuse kernel:a", "[1 a@1 y@1 ]");
    /* A third of what the launch costs beyond an empty one's. */
    assert_int_equal(host_time_ns(), 4 * US - (4 * US - model->gpus->graph_launch_ns) / 3);
    assert_becomes("--fuse kernel:a --delay kernel:y=1ms", "[1 a@1 delay@1 y@1 ]");
}

static void a_call_that_still_launches_something_keeps_its_cost(void **state)
{
    (void)state;
    one_call_load(false);
    assert_becomes("--fuse kernel:a", "a@1 y@1");
    assert_int_equal(host_time_ns(), 4 * US);
    assert_false(graph->commands.items->flags & COMMAND_IMPLICIT);
}

#define TEST(name) cmocka_unit_test_teardown(name, state_clear)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_run_takes_between_its_longest_member_and_their_sum),
        TEST(other_host_work_between_members_stays_in_the_estimate),
        TEST(a_run_ends_where_other_work_is_ordered_against_it),
        TEST(a_run_ends_with_its_step),
        TEST(each_selector_has_runs_of_its_own),
        TEST(delays_go_before_the_op_that_runs_their_match),
        TEST(a_range_that_starts_inside_a_run_is_delayed_once),
        TEST(a_setting_can_keep_its_ops_apart),
        TEST(members_are_scaled_before_they_are_fused),
        TEST(merged_streams_keep_their_own_runs),
        TEST(independent_pieces_are_fused_one_by_one),
        TEST(the_nodes_of_a_graph_launch_are_fused),
        TEST(a_call_that_still_launches_something_keeps_its_cost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
