/* Made-up programs of each kind, given to the reader and to a tracker. Each runs twice: with kernel
 * names as the libraries have them, and with names that say nothing. */
#include "support/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/time.h"
#include "model/graph/steps/marks.h"
#include "model/graph/steps/steps.h"
#include "model/graph/steps/tracker.h"
#include "support/sketch.h"
#include "support/tracking.h"

#define LAYER "norm q k v rope attention out add norm up act down add"
#define WIDE_LAYER "norm1 cast q k v rope1 rope2 cat attention out add1 norm2 gate softmax topk"

struct program {
    struct sketch sketch;
    struct random random;
    bool has_names;
    uint32_t blocks; /* of the kernels to come */
};

static struct program program_new(void **state)
{
    struct program program = {sketch_new(), {1}, *(bool *)*state, 64};

    sketch_thread(&program.sketch, 0);
    sketch_stream(&program.sketch, 0, 7, STREAM_NON_BLOCKING);
    return program;
}

static void kernel_launch(struct program *program, const char *name, uint32_t blocks)
{
    char plain[32];

    snprintf(plain, sizeof plain, "k%" PRIu64, hash_bytes(name, strlen(name)));
    sketch_kernel(&program->sketch, 0, program->has_names ? name : plain, blocks, 1000);
}

static void word_run(struct program *program, const char *word)
{
    struct sketch *sketch = &program->sketch;

    if (!strcmp(word, "UP") || !strcmp(word, "DOWN")) {
        struct shape shape = {.bytes = 8,
                              .direction = *word == 'U' ? DIRECTION_HTOD : DIRECTION_DTOH};

        sketch_op(sketch, 0, OP_COPY, word, &shape, 1000);
    } else if (!strcmp(word, "WAIT")) {
        sketch_sync(sketch, 0);
    } else if (!strcmp(word, "GRAPH")) {
        sketch_op(sketch, 0, OP_GRAPH, word, &(struct shape){0}, 1000);
    } else if (!strcmp(word, "BACKWARD")) {
        sketch->thread = 1;
        for (int i = 0; i < 12; i++)
            kernel_launch(program, i % 2 ? "dgrad" : "wgrad", program->blocks);
        sketch->thread = 0;
    } else {
        kernel_launch(program, word, *word == '.' ? 1 : program->blocks);
    }
}

/* Runs the words of SCRIPT, TIMES times. One in lower case is a kernel, which is of one block if it
 * starts with a dot. */
static void run(struct program *program, uint32_t times, const char *script)
{
    for (uint32_t i = 0; i < times; i++) {
        char word[32];

        for (int at = 0, length; sscanf(script + at, "%31s%n", word, &length) == 1; at += length)
            word_run(program, word);
    }
}

static void pause_us(struct program *program, int64_t duration_us)
{
    program->sketch.now_ns += duration_us * NS_PER_US;
}

/* Returns the trace, having checked that the reader is sure of STEPS steps, and that a tracker knew
 * them after at most PATIENCE, never changed its mind, and cut where the reader does. */
static struct trace *found(struct program *program, uint32_t steps, uint32_t patience)
{
    struct trace *trace = sketch_finish(&program->sketch);
    struct error err = {0};

    require_ok(!steps_find(trace, NULL, NULL, &err) && !trace_check(trace, &err), &err);
    assert_int_equal(trace->steps.count, steps);
    assert_string_equal(trace_meta(trace, META_STEP_SOURCE), "loop");

    struct tracking tracking = tracking_run(trace, 0, true);

    assert_in_range(tracking.known_after, 2, patience);
    assert_int_equal(tracking.revisions, 0);
    assert_int_equal(tracking.missed, 0);
    assert_int_equal(tracking.matched, tracking.begun);
    assert_int_equal(tracking.counted, steps);
    return trace;
}

static uint32_t steady_count(const struct trace *trace)
{
    uint32_t count = 0;

    array_each (step, &trace->steps)
        count += step_is_typical(step);
    return count;
}

static void a_short_loop_with_a_wait_is_decided(void **state)
{
    static const char *const steps[] = {"a b c WAIT",
                                        "UP a b c DOWN WAIT",
                                        "a b DOWN",
                                        "GRAPH WAIT",
                                        "a b a b a b a b a b a b a b a b WAIT",
                                        "a b c d e a b c d DOWN WAIT"};

    for (size_t i = 0; i < LENGTH(steps); i++) {
        struct program program = program_new(state);

        run(&program, 1, "UP WAIT fill fill");
        run(&program, 12, steps[i]);
        trace_free(found(&program, 12, 5));
    }
}

static void the_layers_of_a_deep_model_are_no_steps(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 8; step++) {
        pause_us(&program, 100);
        run(&program, 1, "embed");
        run(&program, 126, LAYER);
        run(&program, 1, "head loss");
    }
    trace_free(found(&program, 8, 5));
}

static void only_a_pause_longer_than_a_launch_begins_a_step(void **state)
{
    for (int is_long = 0; is_long < 2; is_long++) {
        struct program program = program_new(state);

        for (int step = 0; step < 40; step++) {
            run(&program, 1, "a b");
            pause_us(&program, is_long ? 50 : 6);
            run(&program, 1, "c");
        }

        struct trace *trace = sketch_finish(&program.sketch);
        struct error err = {0};

        require_ok(!steps_find(trace, NULL, NULL, &err), &err);
        assert_int_equal(trace->ops.items[31].step != trace->ops.items[32].step, is_long);
        assert_int_equal(trace->ops.items[32].step != trace->ops.items[33].step, !is_long);
        trace_free(trace);
    }
}

static void experts_run(struct program *program, uint32_t layers)
{
    for (uint32_t layer = 0; layer < layers; layer++) {
        run(program, 1, WIDE_LAYER " DOWN WAIT");
        for (uint64_t experts = 5 + random_below(&program->random, 4); experts--;) {
            program->blocks = 8 + random_below(&program->random, 64);
            run(program, 1, "nonzero DOWN WAIT gather up act down scatter");
        }
        program->blocks = 64;
        run(program, 1, "add2");
    }
}

static void a_mixture_of_experts_generates_tokens(void **state)
{
    struct program program = program_new(state);

    for (int request = 0; request < 3; request++) {
        run(&program, 1, "UP WAIT");
        for (int token = 0; token < 10; token++) {
            run(&program, 1, "embed");
            experts_run(&program, 60);
            run(&program, 1, "head argmax .done DOWN WAIT");
        }
    }
    trace_free(found(&program, 30, program.has_names ? 5 : 10));
}

static void a_mixture_of_experts_trains(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 16; step++) {
        run(&program, 1, "UP WAIT embed");
        experts_run(&program, 12);
        run(&program, 1, "head loss BACKWARD adam");
    }

    struct trace *trace = found(&program, 16, program.has_names ? 5 : 10);

    assert_in_range(steady_count(trace), 14, 16);
    trace_free(trace);
}

static void the_optimiser_step_spans_its_microbatches(void **state)
{
    static const uint32_t accumulations[] = {2, 4, 16, 32};

    for (size_t i = 0; i < LENGTH(accumulations); i++) {
        struct program program = program_new(state);

        for (int step = 0; step < 8; step++) {
            for (uint32_t microbatch = 0; microbatch < accumulations[i]; microbatch++) {
                run(&program, 1, "UP WAIT embed");
                run(&program, 4, LAYER);
                run(&program, 1, "head loss BACKWARD .sum DOWN WAIT");
            }
            run(&program, 1, "clip adam");
        }
        trace_free(found(&program, 8, 6));
    }
}

static void logging_and_evaluation_are_not_the_step(void **state)
{
    struct program program = program_new(state);

    for (int step = 1; step <= 45; step++) {
        run(&program, 1, "UP embed");
        run(&program, 4, LAYER);
        run(&program, 1, "head loss BACKWARD adam");
        run(&program, step % 5 == 0, ".mean DOWN WAIT");
        run(&program, step % 10 ? 0 : 3, "UP WAIT infer1 infer2 infer3 .score DOWN WAIT");
    }

    struct trace *trace = found(&program, 45, program.has_names ? 5 : 10);

    assert_in_range(steady_count(trace), 40, 45);
    trace_free(trace);
}

static void waits_of_the_first_steps_do_not_mislead(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 40; step++) {
        run(&program, step < 10, "WAIT WAIT");
        run(&program, 1, "first second third loss BACKWARD sgd");
    }
    trace_free(found(&program, 40, 5));
}

static struct trace *generation(struct program *program)
{
    for (int request = 0; request < 3; request++) {
        run(program, 1, "UP WAIT .mask .positions .check DOWN WAIT");
        for (uint32_t token = 0; token < 16; token++) {
            program->blocks = token ? 8 + token : 512;
            run(program, 1, token ? ".advance embed" : "embed");
            run(program, 8, LAYER);
            run(program, 1, "head argmax .done DOWN WAIT");
        }
    }
    return found(program, 48, 6);
}

static void prefills_are_apart_from_tokens(void **state)
{
    struct program program = program_new(state);
    struct trace *trace = generation(&program);

    array_each (step, &trace->steps) {
        assert_int_equal(step_is_typical(step), step->number % 16 != 0);
        if (program.has_names)
            assert_string_equal(trace_name(trace, step->name),
                                step->number % 16 ? PERIOD_NAME : PREFILL_NAME);
    }
    trace_free(trace);
}

static void each_other_loop_can_be_selected(void **state)
{
    struct program program = program_new(state);
    struct trace *trace = generation(&program);
    struct other_loop loops[OTHER_LOOP_LIMIT];
    struct error err = {0};

    assert_int_equal(steps_other_loops(loops, trace), 2);
    assert_true(loops[0].per_step == 8 && loops[1].per_step == 1.0 / 16);
    require_ok(!steps_find(trace, loops[0].selector, NULL, &err), &err);
    assert_int_equal(trace->steps.count, 48 * 8);
    require_ok(!steps_find(trace, loops[1].selector, NULL, &err), &err);
    assert_int_equal(trace->steps.count, 3);
    assert_int_equal(steps_other_loops(loops, trace), 0);
    trace_free(trace);
}

static void set_up_and_autotuning_are_not_the_loop(void **state)
{
    struct program program = program_new(state);

    run(&program, 300, "UP WAIT convert");
    run(&program, 200, "normal zero");
    for (int candidate = 0; candidate < 20; candidate++) {
        char timed[64], waited[64];

        snprintf(timed, sizeof timed, "clear triton%d", candidate);
        snprintf(waited, sizeof waited, "conv%d WAIT", candidate);
        pause_us(&program, 50000);
        run(&program, 200, timed);
        run(&program, 1, "WAIT");
        run(&program, 10, waited);
    }
    /* cuDNN tries slow candidates, and the same kernels at several sizes. */
    for (int candidate = 0; candidate < 120; candidate++) {
        char timed[64];

        snprintf(timed, sizeof timed, candidate < 60 ? "plan%d WAIT" : "pad%d conv WAIT",
                 candidate / 8);
        program.blocks = 70 + candidate % 5;
        for (int i = 0; i < 3; i++) {
            pause_us(&program, 4000);
            run(&program, 1, timed);
        }
    }
    for (int step = 0; step < 30; step++) {
        pause_us(&program, 2000);
        run(&program, 1, "GRAPH");
    }
    trace_free(found(&program, 30, 6));
}

/* PyTorch asks for three passes before a capture, and for eleven with DDP. */
static void the_warm_up_of_a_graph_is_not_the_loop(void **state)
{
    for (int passes = 3; passes <= 11; passes += 8) {
        struct program program = program_new(state);
        struct error err = {0};

        for (int pass = 0; pass < passes; pass++) {
            pause_us(&program, 300000);
            run(&program, 1, "a b c loss BACKWARD adam");
        }
        run(&program, 40, "GRAPH WAIT");

        struct trace *trace = sketch_finish(&program.sketch);

        require_ok(!steps_find(trace, NULL, NULL, &err), &err);
        assert_int_equal(trace->steps.count, 40);
        assert_int_equal(tracking_run(trace, 0, true).counted, 40);
        trace_free(trace);
    }
}

static void slow_first_steps_and_a_late_compilation_are_not_steady(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 40; step++) {
        run(&program, 1, "UP a b");
        pause_us(&program, step == 0 || step == 2 || step == 25 ? 900000 : 1000);
        run(&program, 1, "c DOWN WAIT");
    }

    struct trace *trace = found(&program, 40, 5);

    array_each (step, &trace->steps)
        assert_int_equal(step_is_typical(step), step->number > 2 && step->number != 25);
    assert_int_equal(tracking_run(trace, 0, true).steady_after, 6);
    trace_free(trace);
}

static void a_slow_first_request_is_not_steady(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 60; step++) {
        run(&program, 1, "embed a b");
        pause_us(&program, step < 20 ? 60000 : 10000);
        run(&program, 1, "argmax DOWN WAIT");
    }

    struct trace *trace = found(&program, 60, 5);

    array_each (step, &trace->steps)
        assert_int_equal(step_is_typical(step), step->number >= 20);
    trace_free(trace);
}

static void steps_may_drift(void **state)
{
    struct program program = program_new(state);

    for (uint32_t step = 0; step < 100; step++) {
        program.blocks = 20 + 4 * step;
        run(&program, 1, "UP predict");
        run(&program, 20 + step / 2, "sweep");
        run(&program, 1, "correct DOWN WAIT");
    }

    struct trace *trace = found(&program, 100, 5);

    assert_in_range(steady_count(trace), 99, 100);
    trace_free(trace);
}

static void a_few_kernels_that_grow_are_no_autotuning(void **state)
{
    struct program program = program_new(state);

    for (program.blocks = 1000; program.blocks < 1012; program.blocks++)
        run(&program, 1, "UP a b WAIT");
    trace_free(found(&program, 12, 5));
}

static void requests_may_be_uneven(void **state)
{
    struct program program = program_new(state);
    int64_t paused_ns = 0, idle_ns = 0;

    for (int request = 0; request < 60; request++) {
        int64_t wait_us = request ? 3000 << random_below(&program.random, 6) : 0;

        pause_us(&program, wait_us);
        paused_ns += wait_us * NS_PER_US;
        run(&program, 1, "UP WAIT embed");
        run(&program, 1 + random_below(&program.random, 12), "attend mix norm");
        run(&program, 1, "pool scale DOWN WAIT");
    }

    struct trace *trace = found(&program, 60, 10);

    array_each (step, &trace->steps)
        idle_ns += step->idle_ns;
    assert_int_equal(idle_ns, paused_ns);
    assert_in_range(steady_count(trace), 58, 60);
    trace_free(trace);
}

static void a_training_loop_is_never_idle(void **state)
{
    struct program program = program_new(state);

    for (int step = 0; step < 20; step++) {
        pause_us(&program, 3000 << random_below(&program.random, 6));
        run(&program, 1, "UP a b loss BACKWARD adam");
    }

    struct trace *trace = found(&program, 20, 10);

    array_each (step, &trace->steps)
        assert_int_equal(step->idle_ns, 0);
    trace_free(trace);
}

static void a_thread_for_each_request_is_a_step(void **state)
{
    struct program program = program_new(state);
    struct error err = {0};

    run(&program, 400, "normal zero");
    for (int request = 0; request < 9; request++) {
        program.sketch.thread = sketch_thread(&program.sketch, 0);
        pause_us(&program, 5000);
        run(&program, 1, "UP embed");
        run(&program, 4, LAYER);
        run(&program, 1, "pool DOWN WAIT");
    }

    struct trace *trace = sketch_finish(&program.sketch);

    require_ok(!steps_find(trace, NULL, NULL, &err), &err);
    assert_int_equal(trace->steps.count, 9);
    assert_int_equal(steady_count(trace), 9);
    trace_free(trace);
}

static void one_pass_is_one_step_of_one_worker(void **state)
{
    static const char *const endings[] = {"loss BACKWARD WAIT", "loss BACKWARD",
                                          "loss BACKWARD adam"};

    for (size_t i = 0; i < LENGTH(endings); i++) {
        struct program program = program_new(state);
        struct error err = {0};

        run(&program, 6, "conv norm relu");
        run(&program, 1, endings[i]);

        struct trace *trace = sketch_finish(&program.sketch);

        require_ok(!steps_find(trace, NULL, NULL, &err), &err);
        assert_int_equal(trace->steps.count, 1);
        assert_int_equal(tracking_run(trace, 0, true).known_after, NONE);
        trace_free(trace);
    }
}

static void ranges_mark_iterations(void **state)
{
    static const char *const marks[] = {"training_step_%d", "Iteration %d", "step[DECODE bs=%d]",
                                        "execute_context_0(0)_generation_%d(8)",
                                        "XlaModule:#hlo_module=jit_f,run_id=%d#"};

    for (size_t i = 0; i < LENGTH(marks); i++) {
        struct program program = program_new(state);
        struct error err = {0};

        for (int step = 0; step < 3; step++) {
            const char *number = strstr(marks[i], "%d");
            int64_t start_ns = program.sketch.now_ns;
            char name[64];

            snprintf(name, sizeof name, "%.*s%d%s", (int)(number - marks[i]), marks[i], step,
                     number + 2);
            run(&program, 5, "a b c WAIT");
            sketch_range(&program.sketch, name, start_ns);
        }

        struct trace *trace = sketch_finish(&program.sketch);

        require_ok(!steps_find(trace, NULL, NULL, &err), &err);
        assert_int_equal(steady_count(trace), 3);
        trace_free(trace);
    }
    assert_false(range_marks_step("Optimizer.step#AdamW.step"));
    assert_false(range_marks_step("step 1: load the data"));
    assert_false(range_marks_step("iterator"));
}

static void a_tracker_follows_the_best_kind_of_mark(void **state)
{
    struct step_tracker *tracker = step_tracker_new();

    (void)state;
    require(tracker);
    assert_int_equal(step_tracker_mark(tracker, 0, "XlaModule:#hlo_module=jit_f#"), 0);
    assert_int_equal(step_tracker_mark(tracker, 1, "step"), STEP_TRACKER_BEGINS);
    assert_int_equal(step_tracker_mark(tracker, 2, "ProfilerStep#0"),
                     STEP_TRACKER_BEGINS | STEP_TRACKER_REVISED);
    for (int64_t step = 1; step <= 4; step++) {
        assert_false(step_tracker_state(tracker).steady);
        assert_int_equal(step_tracker_mark(tracker, 1000 * step, "ProfilerStep#1"),
                         STEP_TRACKER_BEGINS);
        assert_int_equal(step_tracker_mark(tracker, 1000 * step + 1, "step"), 0);
    }
    assert_true(step_tracker_state(tracker).steady);
    assert_int_equal(step_tracker_state(tracker).steps, 5);
    assert_int_equal(step_tracker_start_ns(tracker, 3), 3000);
    step_tracker_free(tracker);
}

/* More set-up than the history holds, and then a loop that outlasts it too. */
static void a_tracker_outlasts_its_history(void **state)
{
    struct step_tracker *tracker = step_tracker_new();
    struct random random = {1};
    struct launch launch = {0};
    uint32_t begun = 0;

    (void)state;
    require(tracker);
    for (int i = 0; i < 600000; i++) {
        launch = (struct launch){
            launch.time_ns + 5000, random_below(&random, 500), 1, LAUNCH_KERNEL, false, NULL};
        assert_int_equal(step_tracker_add(tracker, &launch), 0);
    }
    for (int i = 0; i < 600000; i++) {
        launch = (struct launch){launch.time_ns + 5000,
                                 1000 + i % 100,
                                 1,
                                 i % 100 == 99 ? LAUNCH_HOST_WAIT : LAUNCH_KERNEL,
                                 false,
                                 NULL};

        bool was_known = step_tracker_state(tracker).known;
        int flags = step_tracker_add(tracker, &launch);

        if (was_known)
            assert_int_equal(flags, i % 100 ? 0 : STEP_TRACKER_BEGINS);
        else
            assert_in_range(begun, 0, 30);
        begun += i % 100 == 0;
    }
    assert_int_equal(step_tracker_state(tracker).steps, begun);
    step_tracker_free(tracker);
}

static int names_on(void **state)
{
    static bool has_names = true;

    *state = &has_names;
    return 0;
}

static int names_off(void **state)
{
    static bool has_names = false;

    *state = &has_names;
    return 0;
}

int main(void)
{
    const struct CMUnitTest programs[] = {
        cmocka_unit_test(a_short_loop_with_a_wait_is_decided),
        cmocka_unit_test(the_layers_of_a_deep_model_are_no_steps),
        cmocka_unit_test(only_a_pause_longer_than_a_launch_begins_a_step),
        cmocka_unit_test(a_mixture_of_experts_generates_tokens),
        cmocka_unit_test(a_mixture_of_experts_trains),
        cmocka_unit_test(the_optimiser_step_spans_its_microbatches),
        cmocka_unit_test(logging_and_evaluation_are_not_the_step),
        cmocka_unit_test(waits_of_the_first_steps_do_not_mislead),
        cmocka_unit_test(prefills_are_apart_from_tokens),
        cmocka_unit_test(each_other_loop_can_be_selected),
        cmocka_unit_test(set_up_and_autotuning_are_not_the_loop),
        cmocka_unit_test(the_warm_up_of_a_graph_is_not_the_loop),
        cmocka_unit_test(slow_first_steps_and_a_late_compilation_are_not_steady),
        cmocka_unit_test(a_slow_first_request_is_not_steady),
        cmocka_unit_test(steps_may_drift),
        cmocka_unit_test(a_few_kernels_that_grow_are_no_autotuning),
        cmocka_unit_test(requests_may_be_uneven),
        cmocka_unit_test(a_training_loop_is_never_idle),
        cmocka_unit_test(a_thread_for_each_request_is_a_step),
        cmocka_unit_test(one_pass_is_one_step_of_one_worker),
        cmocka_unit_test(ranges_mark_iterations),
    };
    const struct CMUnitTest trackers[] = {
        cmocka_unit_test(a_tracker_follows_the_best_kind_of_mark),
        cmocka_unit_test(a_tracker_outlasts_its_history),
    };

    return cmocka_run_group_tests_name("with names", programs, names_on, NULL) +
           cmocka_run_group_tests_name("without names", programs, names_off, NULL) +
           cmocka_run_group_tests(trackers, NULL, NULL);
}
