/* Excerpts, against simulations of every step of the same loops. */
#include "model/sim/excerpt.h"

#include <stdio.h>

#include "base/random.h"
#include "model/analysis/breakdown/report_data.h"
#include "model/analysis/compare/loop_time.h"
#include "support/simulation.h"

enum {
    STEP_OPS = 50,
    STEPS = 3000,
    QUEUE_DEPTH = 1000,
};

enum step_end {
    END_SYNC,
    END_LAGGING_SYNC, /* for the step before */
    END_RUN_AHEAD,
};

/* What differs from a plain loop. A period of 0 means never. */
struct loop {
    int64_t host_ns, kernel_ns; /* for each op */
    enum step_end end;
    uint32_t pause_period, evaluation_period, slow_step;
    int64_t pause_ns;
    double drift; /* the part by which kernels are slower in the end */
};

static bool is_due(uint32_t step, uint32_t period)
{
    return period && step % period == period - 1;
}

static void kernel_add(struct sketch *sketch, uint32_t stream, const char *name, double time_ns)
{
    const struct trace *trace = sketch->trace;

    sketch_kernel(sketch, stream, name, 16, (int64_t)time_ns);
    if (trace->ops.count > QUEUE_DEPTH) {
        int64_t room_ns = trace->ops.items[trace->ops.count - 1 - QUEUE_DEPTH].end_ns;

        sketch->now_ns = MAX(sketch->now_ns, room_ns);
        trace->calls.items[trace->calls.count - 1].end_ns = sketch->now_ns;
    }
}

/* Launches a few kernels on stream 1, and the others on stream 0. */
static void step_add(struct sketch *sketch, const struct loop *loop, uint32_t step,
                     struct random *random)
{
    bool evaluates = is_due(step, loop->evaluation_period), forks = loop->end != END_RUN_AHEAD;
    double host_ns = (double)loop->host_ns * (0.95 + 0.1 * random_real(random));
    double kernel_ns = (double)loop->kernel_ns * (1 + loop->drift * step / STEPS) *
                       (step && step == loop->slow_step ? 500 : 1);
    int64_t start_ns = sketch->now_ns;

    sketch->now_ns += is_due(step, loop->pause_period) ? loop->pause_ns : 1000;
    sketch_range(sketch, "load", start_ns);
    for (uint32_t i = 0; i < (evaluates ? 20 * STEP_OPS : STEP_OPS); i++) {
        sketch->now_ns += (int64_t)host_ns;
        kernel_add(sketch, forks && i % 5 == 1,
                   evaluates ? "evaluate"
                   : i % 2   ? "add"
                             : "gemm",
                   kernel_ns * (0.9 + 0.2 * random_real(random)));
    }
    if (forks)
        sketch_wait(sketch, 0, sketch_record(sketch, 1));
}

static struct trace *loop_new(const struct loop *loop)
{
    struct sketch sketch = sketch_with_streams(2);
    struct random random = {0};
    struct error err = {0};
    uint32_t previous = NONE;

    for (uint32_t step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch.now_ns;
        char name[32];

        step_add(&sketch, loop, step, &random);
        if (loop->end == END_SYNC)
            sketch_sync(&sketch, 0);
        if (previous != NONE)
            sketch_sync_event(&sketch, previous);
        if (loop->end == END_LAGGING_SYNC)
            previous = sketch_record(&sketch, 0);
        snprintf(name, sizeof name, "ProfilerStep#%u", step);
        sketch_range(&sketch, name, start_ns);
    }

    struct trace *trace = sketch_finish(&sketch);

    array_each (call, &trace->calls)
        call->overhead_ns = 1000;
    trace_set_meta(trace, META_OVERHEAD, "measured");
    require_ok(!steps_find(trace, NULL, NULL, &err), &err);
    assert_int_equal(trace->steps.count, STEPS);
    return trace;
}

static struct fixture fixture_with_steps(struct trace *trace)
{
    struct fixture fixture = {.trace = trace};
    struct error err = {0};

    require(trace);
    fixture.model = model_new(trace, &(struct model_options){0}, &fixture.warnings, &err);
    require_ok(fixture.model, &err);
    return fixture;
}

struct pair {
    struct fixture whole, part;
};

static struct pair pair_new(const struct loop *loop)
{
    struct pair pair = {.whole = fixture_with_steps(loop_new(loop))};

    pair.part = fixture_with_steps(excerpt_new(pair.whole.trace));
    assert_in_range(pair.part.trace->ops.count, 1, pair.whole.trace->ops.count / 2);
    return pair;
}

static void pair_free(struct pair *pair)
{
    fixture_free(&pair->part);
    fixture_free(&pair->whole);
}

/* False if the fixture is an excerpt that says it cannot answer. */
static bool summary_of(struct summary *summary, const struct fixture *fixture, const char *options)
{
    struct setting setting = {0};
    struct error err = {0};

    require_ok(!setting_from_options(&setting, options, &err), &err);

    struct graph *graph = changed(fixture, options);
    bool answers = !setting_check_excerpt(&setting, fixture->model, &err) &&
                   !simulate_summary(summary, fixture->model, graph, &err);

    require_ok(answers || err.status == STATUS_UNDECIDED, &err);
    graph_free(graph);
    setting_free(&setting);
    return answers;
}

/* Whether the excerpt answers for OPTIONS. If so, that must be within the margin that it adds to
 * the bounds, and the counts exact. */
static bool answers_alike(const struct pair *pair, const char *options)
{
    struct summary whole, part;

    if (!summary_of(&part, &pair->part, options))
        return false;
    require(summary_of(&whole, &pair->whole, options));
    assert_near(part.span_ns, whole.span_ns, EXCERPT_MARGIN);
    assert_near(part.step_ns, whole.step_ns, EXCERPT_MARGIN);
    assert_near(part.steps_per_s, whole.steps_per_s, EXCERPT_MARGIN);
    assert_near(part.idle_ns, whole.idle_ns, EXCERPT_MARGIN);
    assert_near(part.step_p50_ns, whole.step_p50_ns, 0.03);
    assert_near(part.step_p99_ns, whole.step_p99_ns, 0.03);
    assert_int_equal(part.steps, whole.steps);
    assert_int_equal(part.other_steps, whole.other_steps);
    assert_int_equal(part.group_count, whole.group_count);
    for (uint32_t i = 0; i < whole.group_count; i++)
        assert_near(part.groups[i].step_ns, whole.groups[i].step_ns, 0.05);
    assert_true(pair->part.model->fit_error >= EXCERPT_MARGIN);
    return true;
}

static void reports_agree(const struct pair *pair)
{
    struct report_data whole = {0}, part = {0};
    struct error err = {0};

    require_ok(
        !report_data_build(&whole, pair->whole.model, &(struct scope_options){0}, NULL, &err) &&
            !report_data_build(&part, pair->part.model, &(struct scope_options){0}, NULL, &err),
        &err);
    assert_memory_equal(part.recorded->path_ns, whole.recorded->path_ns, sizeof(int64_t[PARTS]));
    assert_near(part.overhead_ns, whole.overhead_ns, EXCERPT_MARGIN);

    const struct breakdown *a = part.unprofiled, *b = whole.unprofiled;
    struct loop_time loops[2] = {0};

    assert_int_equal(a->steps.count, b->steps.count);
    assert_int_equal(a->pace, b->pace);
    assert_near(breakdown_per_step_ns(a), breakdown_per_step_ns(b), EXCERPT_MARGIN);
    assert_near(breakdown_host_ns(a), breakdown_host_ns(b), 2 * EXCERPT_MARGIN);
    assert_near(a->gpus.items->usage.busy_ns, b->gpus.items->usage.busy_ns, EXCERPT_MARGIN);
    loop_time_measure(&loops[0], a, true);
    loop_time_measure(&loops[1], b, true);
    assert_int_equal(loops[0].steps.count, loops[1].steps.count);
    assert_near(loops[0].mean_ns, loops[1].mean_ns, 0.002);
    assert_near(1e6 * loops[0].margin, 1e6 * loops[1].margin, 0.1);
    loop_time_free(&loops[0]);
    loop_time_free(&loops[1]);
    report_data_free(&whole);
    report_data_free(&part);
}

static void plain_steps_are_represented(void **state)
{
    struct pair pair = pair_new(&(struct loop){.host_ns = 10 * US, .kernel_ns = 5 * US});

    (void)state;
    assert_true(answers_alike(&pair, "--graph"));
    assert_true(answers_alike(&pair, "--streams 1 --scale kernel:gemm=8"));
    assert_true(answers_alike(&pair, "--delay range:ProfilerStep#*=1ms"));
    /* These depend on which steps were left out. */
    assert_false(answers_alike(&pair, "--workers 2 --as threads"));
    assert_false(excerpt_covers_selector(pair.part.trace, "range:ProfilerStep#15??", 1));
    assert_false(excerpt_covers_selector(pair.part.trace, "range:ProfilerStep#*7", 1));
    pair_free(&pair);
}

static void rare_steps_and_pauses_count(void **state)
{
    struct pair pair = pair_new(&(struct loop){.host_ns = 10 * US,
                                               .kernel_ns = 5 * US,
                                               .pause_period = 1300,
                                               .pause_ns = 300 * NS_PER_MS,
                                               .evaluation_period = 500,
                                               .slow_step = 777});

    (void)state;
    assert_true(answers_alike(&pair, "--scale kernel:evaluate=30"));
    assert_true(answers_alike(&pair, "--scale host&range:load=0"));
    reports_agree(&pair);
    pair_free(&pair);
}

static void frequent_pauses_count_as_often_as_they_came(void **state)
{
    struct pair pair = pair_new(&(struct loop){
        .host_ns = 2 * US, .kernel_ns = 9 * US, .pause_period = 8, .pause_ns = 3 * NS_PER_MS});

    (void)state;
    assert_true(answers_alike(&pair, "--drop-sync call:*"));
    assert_true(answers_alike(&pair, "--scale host&range:load=0.5"));
    reports_agree(&pair);
    pair_free(&pair);
}

/* These pauses are under 1% of the recorded time, and far more of what a graph leaves. */
static void short_pauses_count_once_launches_are_gone(void **state)
{
    struct pair pair = pair_new(&(struct loop){
        .host_ns = 80 * US, .kernel_ns = 2 * US, .pause_period = 200, .pause_ns = 3 * NS_PER_MS});

    (void)state;
    assert_true(answers_alike(&pair, "--graph"));
    pair_free(&pair);
}

static void steps_that_grow_slower_are_represented(void **state)
{
    struct pair pair = pair_new(&(struct loop){
        .host_ns = 2 * US, .kernel_ns = 20 * US, .end = END_LAGGING_SYNC, .drift = 0.1});

    (void)state;
    assert_true(answers_alike(&pair, "--streams 1"));
    assert_int_equal(pair.part.warnings.texts.count, pair.whole.warnings.texts.count);
    pair_free(&pair);
}

/* The recording hides these pauses behind the launch queue, and faster kernels lay them bare. */
static void hidden_pauses_count(void **state)
{
    struct pair pair = pair_new(&(struct loop){.host_ns = 2 * US,
                                               .kernel_ns = 40 * US,
                                               .end = END_RUN_AHEAD,
                                               .pause_period = 700,
                                               .pause_ns = 30 * NS_PER_MS});

    (void)state;
    assert_true(answers_alike(&pair, "--scale kernel:*=0.05"));
    assert_true(answers_alike(&pair, "--scale kernel:*=2"));
    pair_free(&pair);
}

/* With slower kernels the host gains a little in each step, and that hides a part of each pause. */
static void a_backlog_that_builds_slowly_needs_every_step(void **state)
{
    struct pair pair = pair_new(&(struct loop){.host_ns = 6 * US,
                                               .kernel_ns = 5 * US,
                                               .end = END_RUN_AHEAD,
                                               .pause_period = 410,
                                               .pause_ns = 20 * NS_PER_MS});

    (void)state;
    assert_true(answers_alike(&pair, "--scale kernel:*=0.5"));
    assert_false(answers_alike(&pair, "--scale kernel:*=1.85"));
    pair_free(&pair);
}

static void unlike_steps_have_no_excerpt(void **state)
{
    struct trace *trace = loop_new(&(struct loop){.host_ns = US, .kernel_ns = 9 * US, .drift = 20});

    (void)state;
    assert_null(excerpt_new(trace));
    trace_free(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_steps_are_represented),
        cmocka_unit_test(rare_steps_and_pauses_count),
        cmocka_unit_test(frequent_pauses_count_as_often_as_they_came),
        cmocka_unit_test(short_pauses_count_once_launches_are_gone),
        cmocka_unit_test(steps_that_grow_slower_are_represented),
        cmocka_unit_test(hidden_pauses_count),
        cmocka_unit_test(a_backlog_that_builds_slowly_needs_every_step),
        cmocka_unit_test(unlike_steps_have_no_excerpt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
