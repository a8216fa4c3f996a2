#include "support/unit.h"

#include <stdio.h>

#include "base/time.h"
#include "model/graph/steps/steps.h"
#include "support/sketch.h"

static struct sketch sketch_with(uint32_t threads, uint32_t streams)
{
    struct sketch sketch = sketch_new();

    for (uint32_t i = 1; i < threads; i++)
        sketch_thread(&sketch, 0);
    for (uint32_t i = 0; i < streams; i++)
        sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING);
    return sketch;
}

/* Runs SCRIPT on the current thread: a letter is a kernel of that name, `<` a copy and `|` a sync.
 */
static void script_run(struct sketch *sketch, uint32_t stream, const char *script)
{
    for (const char *at = script; *at; at++) {
        if (*at == '|')
            sketch_sync(sketch, stream);
        else if (*at == '<')
            sketch_op(sketch, stream, OP_COPY, "copy", &(struct shape){.bytes = 8}, 1000);
        else
            sketch_kernel(sketch, stream, (char[]){*at, 0}, 1, 1000);
    }
}

static void step_run(struct sketch *sketch, const char *script)
{
    int64_t start_ns = sketch->now_ns;

    script_run(sketch, 0, script);
    sketch_range(sketch, "step", start_ns);
}

static void turn_run(struct sketch *sketch, uint32_t thread, uint32_t stream, const char *script)
{
    sketch->thread = thread;
    script_run(sketch, stream, script);
}

static struct trace *steps_of(struct sketch *sketch, const char *selector)
{
    struct error err = {0};
    struct trace *trace = sketch_finish(sketch);

    require_ok(!steps_find(trace, selector, NULL, &err) && !trace_check(trace, &err), &err);
    return trace;
}

/* Frees TRACE. WANT has each step's number of ops, in brackets if it is not steady. */
static void assert_steps(struct trace *trace, const char *want)
{
    char got[512] = "";

    array_each (step, &trace->steps) {
        uint32_t ops = 0;
        bool steady = step->flags & STEP_STEADY;

        array_each (op, &trace->ops)
            ops += op->step == array_index(&trace->steps, step);
        snprintf(got + strlen(got), sizeof got - strlen(got), "%s%s%u%s", *got ? " " : "",
                 steady ? "" : "(", ops, steady ? "" : ")");
    }
    trace_free(trace);
    assert_string_equal(got, want);
}

static uint32_t owned_count(const struct trace *trace, uint32_t owner)
{
    uint32_t count = 0;

    array_each (call, &trace->calls)
        count += call->owner != NONE && (owner == NONE || call->owner == owner);
    return count;
}

static void assert_period(const char *set_up, const char *step, int count, const char *rest,
                          const char *want)
{
    struct sketch sketch = sketch_with(1, 1);

    script_run(&sketch, 0, set_up);
    for (int i = 0; i < count; i++) {
        sketch.now_ns += 20000;
        script_run(&sketch, 0, step);
    }
    sketch.now_ns += 20000;
    script_run(&sketch, 0, rest);
    assert_steps(steps_of(&sketch, NULL), want);
}

static void ranges_mark_steps_and_set_up_is_in_none(void **state)
{
    struct sketch sketch = sketch_with(1, 1);

    (void)state;
    script_run(&sketch, 0, "xyxy|");
    sketch.now_ns += 3 * NS_PER_S;
    for (int i = 0; i < 3; i++)
        step_run(&sketch, "abc");
    step_run(&sketch, "|");

    struct trace *trace = steps_of(&sketch, NULL);

    assert_int_equal(trace->ops.items[3].step, NONE);
    assert_int_equal(trace->steps.items[0].idle_ns, 0);
    assert_int_equal(trace->steps.items[2].number, 2);
    assert_steps(trace, "3 3 3");
}

static void a_kernel_starts_a_step_and_a_wait_ends_one(void **state)
{
    static const char *const cases[][2] = {{"kernel:a", "3 3 3"}, {"call:*Synch*", "(7) 3 3"}};

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct sketch sketch = sketch_with(1, 1);

        script_run(&sketch, 0, "wxyzabc|abc|abc|");
        assert_steps(steps_of(&sketch, cases[i][0]), cases[i][1]);
    }
}

static void a_step_selector_that_matches_nothing_is_an_error(void **state)
{
    struct sketch sketch = sketch_with(1, 1);
    struct error err = {0};

    (void)state;
    step_run(&sketch, "ab");

    struct trace *trace = sketch_finish(&sketch);

    assert_int_equal(steps_find(trace, "range:stpe", NULL, &err), -1);
    assert_contains(err.text, "--step: 'range:stpe' matches nothing");
    trace_free(trace);
}

static void the_period_is_the_step_and_not_the_layer(void **state)
{
    (void)state;
    assert_period("xyxyxyxy|", "eabcabcabcabcabcabcabcabchm", 4, "", "27 27 27 27");
    assert_period("", "aaaaaaaa|", 3, "", "8 8 8");
    assert_period("xyz", "abaabbb", 4, "", "7 7 7 7");
    assert_period("", "<abcd", 5, "|", "5 5 5 5 5");
}

static void a_rare_readback_is_not_the_period(void **state)
{
    (void)state;
    assert_period("", "abcdeabcdeabcdeabcdem<|", 3, "abcde", "5 5 5 7 5 5 5 7 5 5 5 7 5");
}

static void a_window_may_cut_the_loop_anywhere(void **state)
{
    (void)state;
    assert_period("fgh", "abcdefgh", 3, "ab", "8 8 8 (2)");
}

/* Each digit is a launch of one kernel, with a size of its own, and a sync; a space is a pause. */
static void assert_sizes_give(const char *script, const char *want)
{
    struct sketch sketch = sketch_with(1, 1);

    for (const char *at = script; *at; at++) {
        if (*at == ' ') {
            sketch.now_ns += 50000;
        } else {
            sketch_kernel(&sketch, 0, "a", 1U << 3 * (*at - '0'), 1000);
            sketch_sync(&sketch, 0);
        }
    }
    assert_steps(steps_of(&sketch, NULL), want);
}

static void unlike_parts_that_come_in_turns_are_one_step(void **state)
{
    (void)state;
    assert_sizes_give("0123 0123 0123", "4 4 4");
    assert_sizes_give("3 0123 0123 01", "4 4 (2)");
    assert_sizes_give("01 01 01 01", "2 2 2 2");
    assert_sizes_give("300 300 300", "(1) 1 1 (1) 1 1 (1) 1 1");
    assert_sizes_give("01210312", "(1) 1 (1) 1 (1) (1) 1 (1)");
}

static void without_a_loop_the_trace_is_one_step(void **state)
{
    (void)state;
    assert_period("abcdefg", "", 0, "", "7");
    assert_period("aaaaaaa", "", 0, "", "7");
}

static void ops_with_no_calls_or_threads_are_one_step(void **state)
{
    struct sketch sketch = sketch_with(1, 1);

    (void)state;
    script_run(&sketch, 0, "abc");
    sketch.trace->calls.count = sketch.trace->threads.count = 0;
    array_each (op, &sketch.trace->ops)
        op->call = NONE;
    assert_steps(steps_of(&sketch, NULL), "3");
}

static void unlike_steps_are_grouped_apart(void **state)
{
    struct sketch sketch = sketch_with(1, 1);

    (void)state;
    for (int request = 0; request < 2; request++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, 0, "a", 512, 1000);
        script_run(&sketch, 0, "bc");
        sketch_range(&sketch, "step", start_ns);
        step_run(&sketch, "abc");
        step_run(&sketch, "abc<|");
        step_run(&sketch, "abc");
        step_run(&sketch, "xyz");
    }

    struct trace *trace = steps_of(&sketch, NULL);
    const struct step *steps = trace->steps.items;

    assert_int_equal(steps[0].group, steps[5].group);
    assert_int_not_equal(steps[0].group, steps[4].group);
    assert_steps(trace, "(3) 3 4 3 (3) (3) 3 4 3 (3)");
}

static void marked_requests_of_many_sizes_are_all_steady(void **state)
{
    struct sketch sketch = sketch_with(1, 1);

    (void)state;
    for (const char *variant = "mmnopqrstu"; *variant; variant++)
        step_run(&sketch, (char[]){'a', *variant, *variant, 'b', '|', 0});
    assert_steps(steps_of(&sketch, NULL), "4 4 4 4 4 4 4 4 4 4");
}

static void steps_that_mostly_differ_get_a_warning(void **state)
{
    struct sketch sketch = sketch_with(1, 1);
    struct warnings warnings = {0};
    struct error err = {0};

    (void)state;
    script_run(&sketch, 0, "abc|<|abc|<|abc|<|abc|<|abc|<|");

    struct trace *trace = sketch_finish(&sketch);

    require_ok(!steps_find(trace, "kernel:a", &warnings, &err), &err);
    assert_int_equal(warnings.texts.count, 0);
    require_ok(!steps_find(trace, "call:*Synchronize", &warnings, &err), &err);
    require(warnings.texts.count == 1);
    assert_contains(warnings.texts.items[0], "only 5 of 10 steps");
    warnings_free(&warnings);
    trace_free(trace);
}

static void cut_steps_and_a_slow_first_one_are_not_steady(void **state)
{
    static const char whole[] = "abcdefghijklmnopqrst";
    struct sketch sketch = sketch_with(1, 1);

    (void)state;
    step_run(&sketch, whole + 1);
    for (int i = 0; i < 3; i++)
        step_run(&sketch, whole);
    step_run(&sketch, "abcdefghijklmnopqr");
    assert_steps(steps_of(&sketch, NULL), "(19) 20 20 20 (18)");

    sketch = sketch_with(1, 1);
    script_run(&sketch, 0, "ab");
    sketch.now_ns += 200 * NS_PER_MS;
    sketch_range(&sketch, "step", 0);
    for (int i = 0; i < 3; i++)
        step_run(&sketch, "ab");
    assert_steps(steps_of(&sketch, NULL), "(2) 2 2 2");
}

static void the_first_of_two_steps_is_set_apart_only_if_it_is_slow(void **state)
{
    (void)state;
    for (int slow = 0; slow < 2; slow++) {
        struct sketch sketch = sketch_with(1, 1);

        script_run(&sketch, 0, "abcdefghijklmnopqrstuvwxyz");
        sketch.now_ns += slow ? 200 * NS_PER_MS : 0;
        sketch_range(&sketch, "step", 0);
        step_run(&sketch, "abcdefghijklmnopqrstuvw");
        assert_steps(steps_of(&sketch, NULL), slow ? "(26) 23" : "26 23");
    }
}

static int64_t idle_with_pauses_ns(const int64_t *pauses_ms, size_t count)
{
    struct sketch sketch = sketch_with(1, 1);
    int64_t idle_ns = 0;

    for (size_t i = 0; i < count; i++) {
        int64_t start_ns = sketch.now_ns += pauses_ms[i] * NS_PER_MS;

        sketch_kernel(&sketch, 0, "a", 1, 4 * NS_PER_MS);
        sketch_sync(&sketch, 0);
        sketch_range(&sketch, "step", start_ns);
    }

    struct trace *trace = steps_of(&sketch, NULL);

    array_each (step, &trace->steps)
        idle_ns += step->idle_ns;
    trace_free(trace);
    return idle_ns;
}

static void a_server_idles_and_a_data_loader_does_not(void **state)
{
    (void)state;
    assert_int_equal(idle_with_pauses_ns((int64_t[]){900, 0, 0, 10, 0, 70}, 6), 80 * NS_PER_MS);
    assert_int_equal(idle_with_pauses_ns((int64_t[]){0, 50, 50, 50}, 4), 0);
    assert_int_equal(idle_with_pauses_ns((int64_t[]){0, 0, 90, 0, 0, 80, 0, 0, 95, 0}, 10), 0);
    assert_int_equal(idle_with_pauses_ns((int64_t[]){0, 10, 11, 10, 12}, 5), 0);
}

static void the_backward_thread_works_for_the_main_one(void **state)
{
    struct sketch sketch = sketch_with(2, 2);

    (void)state;
    for (int i = 0; i < 3; i++) {
        turn_run(&sketch, 0, 1, "f");
        turn_run(&sketch, 0, 0, "abc|");
        sketch.thread = 1;
        sketch_call(&sketch, "cudaGetLastError", NONE, NONE);
        turn_run(&sketch, 1, 1, "uvwxy");
        turn_run(&sketch, 0, 0, "o");
    }

    struct trace *trace = steps_of(&sketch, NULL);
    bool sync_reaches_helper = false;

    assert_int_equal(owned_count(trace, 0), 18);
    array_each (edge, &trace->edges)
        sync_reaches_helper |=
            edge->kind == EDGE_HOST && *trace_name(trace, trace->ops.items[edge->dst].name) == 'u';
    assert_true(sync_reaches_helper);
    assert_steps(trace, "10 10 10");
}

static void workers_share_one_backward_thread(void **state)
{
    struct sketch sketch = sketch_with(3, 2);

    (void)state;
    for (int i = 0; i < 3; i++) {
        turn_run(&sketch, 0, 0, "abc");
        turn_run(&sketch, 1, 1, "abc");
        for (int j = 0; j < 4; j++)
            turn_run(&sketch, 2, j % 2, j < 2 ? "uvw" : "xyz");
        turn_run(&sketch, 0, 0, "o");
        turn_run(&sketch, 1, 1, "o");
    }

    struct trace *trace = steps_of(&sketch, NULL);

    array_each (call, &trace->calls)
        assert_int_equal(call->owner, call->thread == 2 ? call->stream : NONE);
    assert_steps(trace, "10 10 10 10 10 10");
}

static void assert_independent(const char *first, const char *second, uint32_t second_stream,
                               int64_t pause_ns)
{
    struct sketch sketch = sketch_with(2, 2);

    for (int i = 0; i < 8; i++) {
        turn_run(&sketch, 0, 0, first);
        sketch.now_ns += pause_ns;
        turn_run(&sketch, 1, second_stream, second);
        sketch.now_ns += pause_ns;
    }

    struct trace *trace = steps_of(&sketch, NULL);

    assert_int_equal(owned_count(trace, NONE), 0);
    trace_free(trace);
}

static void independent_threads_are_no_hand_off(void **state)
{
    (void)state;
    assert_independent("abcdef", "abcdef", 0, 0);         /* the same work, in turns */
    assert_independent("abcdef", "uvwxyz", 1, 0);         /* on streams of their own */
    assert_independent("a", "xy", 0, 0);                  /* finely mixed */
    assert_independent("abcdef", "uvwxyz", 0, NS_PER_MS); /* rare requests */
}

static void a_main_thread_that_only_sets_up_owns_no_worker(void **state)
{
    struct sketch sketch = sketch_with(3, 1);

    (void)state;
    turn_run(&sketch, 0, 0, "i");
    for (int i = 0; i < 8; i++)
        turn_run(&sketch, 1 + i % 2, 0, "abcde");
    turn_run(&sketch, 0, 0, "<|");

    struct trace *trace = steps_of(&sketch, NULL);

    assert_int_equal(owned_count(trace, NONE), 0);
    assert_steps(trace, "5 5 5 5 5 5 5 5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_mark_steps_and_set_up_is_in_none),
        cmocka_unit_test(a_kernel_starts_a_step_and_a_wait_ends_one),
        cmocka_unit_test(a_step_selector_that_matches_nothing_is_an_error),
        cmocka_unit_test(the_period_is_the_step_and_not_the_layer),
        cmocka_unit_test(a_rare_readback_is_not_the_period),
        cmocka_unit_test(a_window_may_cut_the_loop_anywhere),
        cmocka_unit_test(unlike_parts_that_come_in_turns_are_one_step),
        cmocka_unit_test(without_a_loop_the_trace_is_one_step),
        cmocka_unit_test(ops_with_no_calls_or_threads_are_one_step),
        cmocka_unit_test(unlike_steps_are_grouped_apart),
        cmocka_unit_test(marked_requests_of_many_sizes_are_all_steady),
        cmocka_unit_test(steps_that_mostly_differ_get_a_warning),
        cmocka_unit_test(cut_steps_and_a_slow_first_one_are_not_steady),
        cmocka_unit_test(the_first_of_two_steps_is_set_apart_only_if_it_is_slow),
        cmocka_unit_test(a_server_idles_and_a_data_loader_does_not),
        cmocka_unit_test(the_backward_thread_works_for_the_main_one),
        cmocka_unit_test(workers_share_one_backward_thread),
        cmocka_unit_test(independent_threads_are_no_hand_off),
        cmocka_unit_test(a_main_thread_that_only_sets_up_owns_no_worker),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
