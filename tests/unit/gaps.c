/* Whose time a gap is, in a loop like JAX's: it loads a batch, has a pool's thread upload that,
 * launches a kernel, and sleeps until a host function tells it that the kernel is done. */
#include "model/analysis/advise/site_hotspots.h"
#include "model/analysis/breakdown/breakdown.h"
#include "support/simulation.h"

#define LOAD_NS (3000 * US)
#define KERNEL_NS (1000 * US)
#define WAKE_NS (100 * US)

enum {
    STEPS = 24,
    POOL = 3,
};

/* The lines of train.py. Each is the frame of that index too. */
enum line {
    IMPORTS,
    LOADS,
    LAUNCHES,
    WAITS,
    LINES,
};

static void spend(struct sketch *sketch, enum line line, int64_t until_ns)
{
    array_push(&sketch->trace->samples, (struct sample){sketch->now_ns, until_ns, 0, line});
    sketch->now_ns = until_ns;
}

static struct fixture loop_sketch(void)
{
    struct sketch sketch = sketch_with_streams(2);
    struct trace *trace = sketch.trace;
    uint32_t file = names_add(&trace->names, "/my/train.py");
    uint32_t function = names_add(&trace->names, "main");

    for (uint32_t line = 0; line < LINES; line++)
        trace_add_frame(trace, (struct stack_frame){NONE, file, function, line, FRAME_USER});
    for (int i = 0; i < POOL; i++)
        sketch_thread(&sketch, 0);
    for (int i = 0; i < STEPS; i++) {
        int64_t start_ns = sketch.now_ns;

        spend(&sketch, LOADS, start_ns + LOAD_NS);
        sketch.thread = 1 + i % POOL;
        sketch_op(&sketch, 1, OP_COPY, "batch", COPY(HTOD), 2 * US);

        uint32_t uploaded = sketch_record(&sketch, 1);

        sketch_call(&sketch, "cudaLaunchHostFunc", 1, NONE);
        sketch.now_ns += 2 * US;
        sketch.thread = 0;
        sketch_wait(&sketch, 0, uploaded);
        sketch_kernel(&sketch, 0, "train", 1, KERNEL_NS + i % 2 * (400 * US));
        sketch_call(&sketch, "cudaLaunchHostFunc", 0, NONE);
        spend(&sketch, WAITS, sketch.stream_ready_ns.items[0] + WAKE_NS);
        sketch_range(&sketch, "step", start_ns);
    }
    array_each (call, &trace->calls)
        call->stack = LAUNCHES;
    return fixture_of(&sketch, true);
}

static void a_sleep_is_a_wait_and_a_pools_pause_is_no_work(void **state)
{
    struct fixture fixture = loop_sketch();
    struct site_cost *costs =
        stack_costs_new(fixture.trace, &(struct cost_scope){.until_ns = INT64_MAX});

    (void)state;
    assert_near(costs[LOADS].host_ns, (STEPS - 1) * LOAD_NS, 0.01);
    assert_near(costs[WAITS].wait_ns, (STEPS - 1) * (1200 * US), 0.02);
    assert_near(costs[WAITS].host_ns, (STEPS - 1) * WAKE_NS, 0.1);
    assert_int_equal(costs[LINES].host_ns, 0);
    free(costs);
    fixture_free(&fixture);
}

static void the_gpus_wait_for_the_pool_goes_to_the_line_that_loads(void **state)
{
    struct fixture fixture = loop_sketch();
    struct error err = {0};
    struct breakdown *breakdown = breakdown_new(fixture.model, &(struct scope_options){0}, &err);

    (void)state;
    require_ok(breakdown, &err);
    assert_int_equal(breakdown->lines.rows.items->site.frame, LOADS);
    assert_near(breakdown->lines.rows.items->cost.idle_ns, breakdown->scope.steps.count * LOAD_NS,
                0.01);
    breakdown_free(breakdown);
    fixture_free(&fixture);
}

static void advice_looks_at_the_line_that_loads(void **state)
{
    struct fixture fixture = loop_sketch();
    struct site *sites = sites_find(fixture.trace);
    struct site_table loader = {0}, others = {0};

    (void)state;
    long_gaps_by_site(&loader, &others, fixture.trace, sites);
    require(others.rows.count);
    assert_int_equal(others.rows.items->site.frame, LOADS);
    site_table_free(&loader);
    site_table_free(&others);
    free(sites);
    fixture_free(&fixture);
}

static void a_lines_host_time_can_be_scaled_past_the_pool(void **state)
{
    struct fixture fixture = loop_sketch();
    struct outcome removed = outcome_of(&fixture, "--scale host&at:train.py:1=0");

    (void)state;
    assert_near(removed.summary.step_ns, 1320 * US, 0.03);
    assert_true(removed.step_speedup_low > 1.5);
    assert_near(outcome_of(&fixture, "--scale host&at:train.py:1=2").summary.step_ns, 7320 * US,
                0.03);
    fixture_free(&fixture);
}

static void scaling_a_line_that_sleeps_leaves_its_wait(void **state)
{
    struct fixture fixture = loop_sketch();

    (void)state;
    assert_near(outcome_of(&fixture, "--scale host&at:train.py:3=0").summary.step_ns, 4220 * US,
                0.02);
    fixture_free(&fixture);
}

static void a_worker_that_another_thread_sets_up_keeps_its_own_time(void **state)
{
    struct sketch sketch = sketch_with_streams(1);

    (void)state;
    sketch_call(&sketch, "cudaMalloc", NONE, NONE);
    sketch.thread = sketch_thread(&sketch, 0);
    for (int i = 0; i < STEPS; i++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, 0, "train", 1, KERNEL_NS);
        sketch.now_ns += LOAD_NS;
        sketch_range(&sketch, "step", start_ns);
    }

    struct fixture fixture = fixture_of(&sketch, true);
    struct site_cost *cost =
        stack_costs_new(fixture.trace, &(struct cost_scope){.until_ns = INT64_MAX});

    assert_near(cost->host_ns, (STEPS - 1) * LOAD_NS, 0.01);
    free(cost);
    fixture_free(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sleep_is_a_wait_and_a_pools_pause_is_no_work),
        cmocka_unit_test(the_gpus_wait_for_the_pool_goes_to_the_line_that_loads),
        cmocka_unit_test(advice_looks_at_the_line_that_loads),
        cmocka_unit_test(a_lines_host_time_can_be_scaled_past_the_pool),
        cmocka_unit_test(scaling_a_line_that_sleeps_leaves_its_wait),
        cmocka_unit_test(a_worker_that_another_thread_sets_up_keeps_its_own_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
