/* Which copies count as having held up the host. */
#include "trace/blocking.h"
#include "support/sketch.h"
#include "support/unit.h"
#include "trace/capture/capture.h"

enum {
    BUSY_NS = 500000,
    COPY_NS = 100000,
    BEFORE_BOTH = 10000,
    AFTER_KERNEL = BUSY_NS + 20000,
    AFTER_COPY = BUSY_NS + COPY_NS + 20000,
    LARGE = 1 << 20,
};

/* A copy behind a kernel, whose call returns at `returns_ns`. */
static const struct example {
    const char *call;
    struct shape shape;
    int64_t returns_ns;
    uint8_t flags;
} examples[] = {
    {"cudaMemcpy", {LARGE, .direction = DIRECTION_DTOH}, AFTER_COPY, CALL_BLOCKS},
    {"cudaMemcpy", {LARGE, .direction = DIRECTION_DTOH}, BEFORE_BOTH, 0},
    {"cudaMemcpy", {LARGE, .direction = DIRECTION_DTOD}, AFTER_COPY, 0},
    {"cudaMemcpyAsync", {LARGE, .direction = DIRECTION_HTOD}, AFTER_COPY, 0},
    {"cudaMemcpyAsync",
     {8, .direction = DIRECTION_DTOH, .flags = SHAPE_PAGEABLE},
     AFTER_COPY,
     CALL_BLOCKS},
    {"cudaMemcpyAsync", {8, .direction = DIRECTION_HTOD, .flags = SHAPE_PAGEABLE}, BEFORE_BOTH, 0},
    {"cudaMemcpyAsync",
     {LARGE, .direction = DIRECTION_HTOD, .flags = SHAPE_PAGEABLE},
     AFTER_KERNEL,
     CALL_DRAINS},
    {"cudaMemcpyAsync",
     {LARGE, .direction = DIRECTION_HTOD, .flags = SHAPE_PAGEABLE},
     AFTER_COPY,
     CALL_BLOCKS},
    {"hipMemcpyAsync", {8, .direction = DIRECTION_DTOH}, AFTER_COPY, CALL_BLOCKS},
    {"hipMemcpyAsync", {8, .direction = DIRECTION_DTOH}, BEFORE_BOTH, 0},
};

static uint8_t flags_find(const struct example *example, bool captured)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);

    sketch_kernel(&sketch, stream, "busy", 1, BUSY_NS);
    sketch_op(&sketch, stream, OP_COPY, "copy", &example->shape, COPY_NS);

    struct trace *trace = sketch_finish(&sketch);
    struct call *call = &trace->calls.items[1];

    call->name = names_add(&trace->names, example->call);
    call->end_ns = example->returns_ns;
    trace->capture = captured ? calloc(1, sizeof *trace->capture) : NULL;
    trace_mark_blocking(trace);

    uint8_t flags = call->flags;

    trace_free(trace);
    return flags;
}

static void rules_and_times_must_agree(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(examples); i++)
        if (flags_find(&examples[i], false) != examples[i].flags)
            fail_msg("example %zu has flags %d", i, flags_find(&examples[i], false));
}

static void a_slow_call_in_a_capture_is_no_wait(void **state)
{
    const struct example slow = {"cudaMemcpyAsync",
                                 {8, .direction = DIRECTION_HTOD, .flags = SHAPE_PAGEABLE},
                                 AFTER_KERNEL,
                                 CALL_DRAINS};

    (void)state;
    assert_int_equal(flags_find(&slow, false), slow.flags);
    assert_int_equal(flags_find(&slow, true), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rules_and_times_must_agree),
                                       cmocka_unit_test(a_slow_call_in_a_capture_is_no_wait)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
