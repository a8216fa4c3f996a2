#include "model/analysis/critical_path/explanation.h"
#include "support/simulation.h"

#define KERNEL_NS (1000 * US)
#define WAKE_NS (100 * US)

enum {
    STEPS = 24,
    COMPUTE = 0,
    CALLBACKS,
    DOWNLOADS,
    UPLOADS,
    STREAMS,
    POOL = 3,
};

/* A loop whose steps launch a kernel and a host function. */
struct woken_loop {
    int64_t work_ns;   /* at the end of each step */
    int64_t varies_ns; /* every other kernel is longer by this */
    bool waits;
    bool relayed; /* a pool's thread wakes first, and downloads the result */
    bool uploads; /* a pool's thread starts an upload, which outlasts the pause */
};

static void host_function_launch(struct sketch *sketch, uint32_t stream)
{
    sketch_call(sketch, "cudaLaunchHostFunc", stream, NONE);
}

static void sleep_for(struct sketch *sketch, uint32_t stream)
{
    sketch->now_ns = MAX(sketch->now_ns, sketch->stream_ready_ns.items[stream]) + WAKE_NS;
}

static struct fixture loop_sketch(struct woken_loop loop)
{
    struct sketch sketch = sketch_with_streams(STREAMS);

    for (int i = 0; i < POOL; i++)
        sketch_thread(&sketch, 0);
    for (int i = 0; i < STEPS; i++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, COMPUTE, "train", 1, KERNEL_NS + i % 2 * loop.varies_ns);
        sketch_wait(&sketch, CALLBACKS, sketch_record(&sketch, COMPUTE));
        host_function_launch(&sketch, CALLBACKS);
        if (loop.waits)
            sleep_for(&sketch, CALLBACKS);
        if (loop.relayed) {
            sketch.thread = 1 + i % POOL;
            sketch_op(&sketch, DOWNLOADS, OP_COPY, "loss", COPY(DTOH), 2 * US);
            host_function_launch(&sketch, DOWNLOADS);
            sketch.thread = 0;
            sleep_for(&sketch, DOWNLOADS);
        }
        if (loop.uploads) {
            sketch.thread = 1 + i % POOL;
            sketch_op(&sketch, UPLOADS, OP_COPY, "batch", COPY(HTOD), 30 * US);
            host_function_launch(&sketch, UPLOADS);
            sketch.thread = 0;
        }
        sketch.now_ns += loop.work_ns;
        sketch_range(&sketch, "step", start_ns);
    }
    return fixture_of(&sketch, true);
}

static struct outcome loop_predict(struct woken_loop loop, const char *options)
{
    struct fixture fixture = loop_sketch(loop);
    struct outcome outcome = outcome_of(&fixture, options);

    fixture_free(&fixture);
    return outcome;
}

static uint32_t syncs_count(const struct model *model)
{
    uint32_t count = 0;

    array_each (command, &model->graph->commands)
        count += command_syncs(command);
    return count;
}

static void a_pause_that_ends_with_the_function_is_a_wait(void **state)
{
    const struct woken_loop loop = {.waits = true};

    (void)state;
    assert_near(loop_predict(loop, "--scale kernel:*=2").summary.step_ns, 2100 * US, 0.02);
    assert_near(loop_predict(loop, "--scale kernel:*=0.5").summary.step_ns, 600 * US, 0.02);
    assert_near(loop_predict(loop, "--scale host=0.5").summary.step_ns, 1050 * US, 0.02);
}

static void a_wait_passes_through_a_pool_of_threads(void **state)
{
    const struct woken_loop loop = {.work_ns = 1000 * US, .waits = true, .relayed = true};

    (void)state;
    assert_near(loop_predict(loop, "--scale kernel:*=2").summary.step_ns, 3200 * US, 0.02);
    assert_near(loop_predict(loop, "--scale kernel:*=0.5").summary.step_ns, 1700 * US, 0.02);
}

static void a_function_that_is_launched_in_the_pause_is_no_backlog(void **state)
{
    const struct woken_loop loop = {.waits = true, .uploads = true};

    (void)state;
    assert_near(loop_predict(loop, "--scale kernel:*=0.5").summary.step_ns, 610 * US, 0.03);
}

static void a_pause_that_follows_a_varying_kernel_leaves_no_doubt(void **state)
{
    const struct woken_loop loop = {.work_ns = 2000 * US, .varies_ns = 400 * US, .waits = true};
    struct outcome outcome = loop_predict(loop, "--scale kernel:*=2");

    (void)state;
    assert_near(outcome.summary.step_ns, 4500 * US, 0.02);
    assert_true(outcome.step_speedup_high < 0.8);
}

/* This is also the trace of a loop that waits, and then works for 1.5 ms. */
static void the_bounds_cover_both_readings_of_a_long_pause(void **state)
{
    const struct woken_loop loop = {.work_ns = 2500 * US};
    struct outcome slower = loop_predict(loop, "--scale kernel:*=2");
    struct outcome faster = loop_predict(loop, "--scale kernel:*=0.5");

    (void)state;
    assert_near(slower.summary.step_ns, 2500 * US, 0.02);
    assert_true(slower.step_speedup_low < 2.5 / 3.5 && slower.step_speedup_high >= 1);
    assert_true(faster.step_speedup_low <= 1 && faster.step_speedup_high > 2.5 / 2);
}

/* The host is ever further ahead, and functions come due all through its pauses. */
static void a_backlog_of_functions_is_no_sign_of_a_wait(void **state)
{
    struct sketch sketch = sketch_with_streams(STREAMS);

    (void)state;
    for (int i = 0; i < STEPS; i++) {
        int64_t start_ns = sketch.now_ns;

        for (int kernel = 0; kernel < 20; kernel++) {
            sketch_kernel(&sketch, COMPUTE, "train", 1, KERNEL_NS);
            host_function_launch(&sketch, COMPUTE);
        }
        sketch.now_ns += (8000 + i % 5 * 1370) * US;
        sketch_range(&sketch, "step", start_ns);
    }

    struct fixture fixture = fixture_of(&sketch, true);

    assert_int_equal(syncs_count(fixture.model), 0);
    fixture_free(&fixture);
}

static void the_critical_path_runs_through_the_kernels(void **state)
{
    struct fixture fixture =
        loop_sketch((struct woken_loop){.work_ns = 1000 * US, .waits = true, .relayed = true});
    struct explanation *explanation = explanation_new(fixture.model);
    int64_t kernels_ns = 0;

    (void)state;
    array_each (segment, &explanation->path)
        if (segment->kind == SEGMENT_OP && fixture.trace->ops.items[segment->op].kind == OP_KERNEL)
            kernels_ns += segment->end_ns - segment->start_ns;
    assert_int_equal(kernels_ns, STEPS * KERNEL_NS);
    explanation_free(explanation);
    fixture_free(&fixture);
}

static void the_stated_order_has_no_inferred_wait(void **state)
{
    struct fixture fixture = loop_sketch((struct woken_loop){.waits = true});
    struct error err = {0};
    struct model *stated =
        model_new(fixture.trace, &(struct model_options){.stated_order = true}, NULL, &err);

    (void)state;
    require_ok(stated, &err);
    assert_int_equal(syncs_count(fixture.model), STEPS - 1);
    assert_int_equal(syncs_count(stated), 0);
    model_free(stated);
    fixture_free(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_that_ends_with_the_function_is_a_wait),
        cmocka_unit_test(a_wait_passes_through_a_pool_of_threads),
        cmocka_unit_test(a_function_that_is_launched_in_the_pause_is_no_backlog),
        cmocka_unit_test(a_pause_that_follows_a_varying_kernel_leaves_no_doubt),
        cmocka_unit_test(the_bounds_cover_both_readings_of_a_long_pause),
        cmocka_unit_test(a_backlog_of_functions_is_no_sign_of_a_wait),
        cmocka_unit_test(the_critical_path_runs_through_the_kernels),
        cmocka_unit_test(the_stated_order_has_no_inferred_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
