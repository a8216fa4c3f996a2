/* Fitting the recorder's cost to a program's own pace. */
#include "model/sim/anchor.h"

#include "model/graph/steps/steps.h"
#include "model/sim/simulate.h"
#include "support/sketch.h"
#include "support/sketch_model.h"
#include "support/unit.h"
#include "trace/pace.h"

enum {
    KERNELS = 50,
    GAP_NS = 16000,
    ESTIMATE_NS = 2000,
    /* The host's time for a step, as recorded. */
    RECORDED_NS = KERNELS * (GAP_NS + SKETCH_CALL_NS),
};

static struct trace *loop_sketch(int64_t kernel_ns, int pace_ns, int error_ns, int watch_ns)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    struct error err = {0};

    for (int step = 0; step < 10; step++) {
        int64_t start_ns = sketch.now_ns;

        for (int i = 0; i < KERNELS; i++) {
            sketch.now_ns += GAP_NS;
            sketch_kernel(&sketch, stream, "small", 1, kernel_ns);
        }
        sketch_range(&sketch, "step", start_ns);
    }

    struct trace *trace = sketch_finish(&sketch);

    array_each (call, &trace->calls)
        call->overhead_ns = ESTIMATE_NS;
    trace_set_meta(trace, META_OVERHEAD, "measured");
    trace_set_meta(trace, META_PACE_NS, "%d", pace_ns);
    trace_set_meta(trace, META_PACE_ERROR_NS, "%d", error_ns);
    trace_set_meta(trace, META_PACE_WATCH_NS, "%d", watch_ns);
    require_ok(!steps_find(trace, NULL, NULL, &err) && !overhead_anchor(trace, &err), &err);
    return trace;
}

/* Frees TRACE. */
static void step_expect(struct trace *trace, int64_t step_ns)
{
    struct model *model = sketch_model(trace);
    struct summary summary;
    struct error err = {0};

    require_ok(!simulate_summary(&summary, model, model->graph, &err), &err);
    assert_in_range(summary.step_p50_ns, step_ns - step_ns / 200, step_ns + step_ns / 200);
    sketch_model_free(model);
}

/* Frees TRACE. */
static void estimate_expect(struct trace *trace)
{
    array_each (call, &trace->calls)
        assert_int_equal(call->overhead_ns, ESTIMATE_NS);
    trace_free(trace);
}

static void a_launch_bound_step_takes_the_pace(void **state)
{
    (void)state;
    step_expect(loop_sketch(3000, RECORDED_NS * 8 / 10, 1000, 0), RECORDED_NS * 8 / 10);
    step_expect(loop_sketch(3000, RECORDED_NS * 19 / 20, 1000, 0), RECORDED_NS * 19 / 20);
}

static void what_watching_cost_the_timed_steps_goes_too(void **state)
{
    (void)state;
    step_expect(loop_sketch(3000, RECORDED_NS * 8 / 10, 1000, 500),
                RECORDED_NS * 8 / 10 - KERNELS * 500);
}

static void an_estimate_inside_the_scatter_stands(void **state)
{
    (void)state;
    estimate_expect(loop_sketch(3000, RECORDED_NS / 100 * 88, RECORDED_NS / 100 * 3, 0));
}

/* The host runs ahead of 30 us kernels, so its pace is not the step's. */
static void a_step_that_the_gpu_limits_keeps_the_estimate(void **state)
{
    (void)state;
    estimate_expect(loop_sketch(30000, RECORDED_NS * 8 / 10, 1000, 0));
}

static void a_program_that_changed_its_pace_keeps_the_estimate(void **state)
{
    (void)state;
    estimate_expect(loop_sketch(3000, RECORDED_NS / 2, 1000, 0));
    estimate_expect(loop_sketch(3000, RECORDED_NS * 2, 1000, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launch_bound_step_takes_the_pace),
        cmocka_unit_test(what_watching_cost_the_timed_steps_goes_too),
        cmocka_unit_test(an_estimate_inside_the_scatter_stands),
        cmocka_unit_test(a_step_that_the_gpu_limits_keeps_the_estimate),
        cmocka_unit_test(a_program_that_changed_its_pace_keeps_the_estimate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
