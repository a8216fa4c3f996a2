#include "support/unit.h"

#include "model/graph/select.h"
#include "support/sketch.h"

/* Rank 0 runs gemm, then in `backward` a helper runs grad and a copy, then update and a sync.
 * Rank 1 runs reduce on a stream with the same id as rank 0's first. */
static int trace_make(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t first = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    uint32_t second = sketch_stream(&sketch, 0, 13, STREAM_NON_BLOCKING);

    sketch.trace->processes.items[0].rank = 0;
    sketch_kernel(&sketch, first, "void gemm<float const&>(int)", 1, 1000);

    int64_t start_ns = sketch.now_ns;

    sketch.thread = sketch_thread(&sketch, 0);
    sketch_kernel(&sketch, second, "grad", 64, 1000);
    sketch_op(&sketch, first, OP_COPY, "copy", &(struct shape){.bytes = 12}, 1000);
    sketch.trace->calls.items[1].owner = sketch.trace->calls.items[2].owner = 0;
    sketch.thread = 0;
    sketch_range(&sketch, "backward", start_ns);
    sketch_kernel(&sketch, first, "update", 1, 1000);
    start_ns = sketch.now_ns;
    sketch_sync(&sketch, first);
    sketch_range(&sketch, "logging", start_ns);
    sketch_range(&sketch, "step", 0);
    sketch.thread = sketch_thread(&sketch, sketch_process(&sketch, 1, 1));
    sketch_kernel(&sketch, sketch_stream(&sketch, 1, 7, STREAM_NON_BLOCKING), "reduce", 1, 1000);
    *state = sketch_finish(&sketch);
    return 0;
}

static int trace_drop(void **state)
{
    trace_free(*state);
    return 0;
}

/* WANT has a digit for each op, or for each call. */
static void assert_selects(const struct trace *trace, const char *selector, const char *want)
{
    struct selection selection;
    struct error err = {0};
    char got[8] = "";

    require_ok(!selection_find(&selection, trace, selector, &err), &err);
    for (uint32_t i = 0; i < (selection.ops ? trace->ops.count : trace->calls.count); i++)
        got[i] = '0' + (selection.ops ? selection.ops : selection.calls)[i];
    selection_free(&selection);
    assert_string_equal(got, want);
}

static void assert_refused(const struct trace *trace, const char *selector, const char *message)
{
    struct selection selection;
    struct error err = {0};

    assert_int_equal(selection_find(&selection, trace, selector, &err), -1);
    selection_free(&selection);
    assert_int_equal(err.status, STATUS_INPUT);
    assert_contains(err.text, message);
}

static void each_term_names_its_ops(void **state)
{
    assert_selects(*state, "kernel:*gemm*", "10000");
    assert_selects(*state, "range:backward", "01100");
    assert_selects(*state, "stream:13", "01000");
    assert_selects(*state, "stream:101/0/7", "00001");
    assert_selects(*state, "stream:*/*/7", "10111");
    assert_selects(*state, "device:0", "11111");
    assert_selects(*state, "rank:1", "00001");
    assert_selects(*state, "sql:grid_x > 8 or kind = 'copy' -- wide", "01100");
}

static void calls_and_gaps_are_host_time(void **state)
{
    assert_selects(*state, "call:*Synchronize", "000010");
    assert_selects(*state, "call:cuLaunchKernelEx", "110101");
    assert_selects(*state, "host&range:backward", "011000");
    assert_selects(*state, "call:*&kernel:update", "000100");
    assert_selects(*state, "rank:1 & host", "000001");
}

static void an_ampersand_joins_only_before_a_term(void **state)
{
    assert_selects(*state, "range:backward&stream:7&rank:0", "00100");
    assert_selects(*state, "kernel:void gemm<float const&>(int)&range:step", "10000");
    assert_selects(*state, "sql:bytes & 4 & range:step", "00100");
}

static void the_innermost_range_counts(void **state)
{
    static const char *const selectors[] = {"range:step&range:backward", "range:backward&range:*p"};
    const struct trace *trace = *state;

    for (size_t i = 0; i < LENGTH(selectors); i++) {
        struct selection selection;
        struct error err = {0};

        require_ok(!selection_find(&selection, trace, selectors[i], &err), &err);
        require(selection.ranges.count == 1 && selection.whole_ranges);
        assert_string_equal(
            trace_name(trace, trace->annotations.items[selection.ranges.items[0]].name),
            "backward");
        assert_int_equal(selection.first_calls.items[0], 1);
        selection_free(&selection);
    }
}

static void a_range_can_name_its_calls(void **state)
{
    struct selection selection;
    struct error err = {0};

    require_ok(!selection_find_as(&selection, *state, "range:logging", true, PAUSES_LIKELY, &err),
               &err);
    assert_memory_equal(selection.calls, ((bool[]){0, 0, 0, 0, 1, 0}), 6);
    selection_free(&selection);
    assert_refused(*state, "range:logging", "add &host");
}

static void no_match_lists_what_is_near(void **state)
{
    assert_refused(*state, "range:backwrad", "near names:\n  backward\n");
    assert_refused(*state, "kernel:gemm", "add * around a part. Near names:\n  void gemm<");
    assert_refused(*state, "call:cudaStreamSyncronize", ":\n  cudaStreamSynchronize\n");
    assert_refused(*state, "stream:8", "the trace has 7, 13");
    assert_refused(*state, "stream:100/1/7", "100/0/7, 100/0/13, 101/0/7");
    assert_refused(*state, "rank:2", "the trace has 0, 1");
    assert_refused(*state, "rank:1&kernel:grad", "each of its terms");
    assert_refused(*state, "stream:7", "such as 100/0/7 or 101/0/7");
}

static void bad_syntax_is_refused(void **state)
{
    assert_refused(*state, "", "is not a selector");
    assert_refused(*state, "&host", "is not a selector");
    assert_refused(*state, "backward", "is not a selector");
    assert_refused(*state, "host&", "no selector follows");
    assert_refused(*state, "kernel:", "nothing follows");
    assert_refused(*state, "stream:1/2", "is not a stream");
    assert_refused(*state, "device:-1", "whole number");
}

static void a_condition_only_reads_and_ends(void **state)
{
    assert_refused(*state, "sql:nonesuch", "no such column");
    assert_refused(*state, "sql:1); delete from stored_op where (1", "not one expression");
    assert_refused(*state, "sql:0) union select (99", "matches nothing");
    assert_refused(*state, "sql:length(zeroblob(1e9) || id)", "too big");
    assert_refused(*state,
                   "sql:(with recursive n(i) as (select 1 union all select i from n) "
                   "select count(*) from n)",
                   "was stopped");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_term_names_its_ops),
        cmocka_unit_test(calls_and_gaps_are_host_time),
        cmocka_unit_test(an_ampersand_joins_only_before_a_term),
        cmocka_unit_test(the_innermost_range_counts),
        cmocka_unit_test(a_range_can_name_its_calls),
        cmocka_unit_test(no_match_lists_what_is_near),
        cmocka_unit_test(bad_syntax_is_refused),
        cmocka_unit_test(a_condition_only_reads_and_ends),
    };

    return cmocka_run_group_tests(tests, trace_make, trace_drop);
}
