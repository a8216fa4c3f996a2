/* Whose code a frame is, and which frames of a stack are shown and captured. */
#include "support/unit.h"

#include "record/convert/stacks.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "trace/stacks.h"

#define PACKAGES "/v/lib/python3.12/site-packages/"

/* Two captured kernels. The second is launched from FILES, which go from the outside in; a native
 * frame has an address in place of its line. */
static struct trace *trace_with(const char *const *files, size_t count, const char *function)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    struct spool_stacks stacks = {0};
    stack_use_array uses = {0};

    sketch_kernel(&sketch, stream, "first", 1, 1000);
    sketch_kernel(&sketch, stream, "second", 1, 1000);

    struct trace *trace = sketch_finish(&sketch);
    uint32_t *stack = &trace->calls.items[trace->ops.items[1].call].stack;

    sketch_capture(trace, 0, 1);
    for (uint32_t i = 0; i < count; i++)
        spool_stacks_add(&stacks,
                         (struct spool_frame){.id = i + 1,
                                              .caller = i,
                                              .file = names_add(&trace->names, files[i]),
                                              .function = names_add(&trace->names, function),
                                              .place = 16 + i});
    *stack = spool_stacks_find(&stacks, count);
    array_push(&uses, stack);
    require(!spool_stacks_move(&stacks, &uses, trace));
    array_free(&uses);
    spool_stacks_free(&stacks);
    return trace;
}

static void files_are_told_apart(void **state)
{
    static const struct {
        const char *file;
        enum frame_kind kind;
    } cases[] = {
        {"/home/me/train.py", FRAME_USER},
        {"/home/me/torch/train.py", FRAME_USER},
        {"/home/me/bin/train.py", FRAME_USER},
        {"/tmp/ipykernel_7/123.py", FRAME_USER},
        {"<string>", FRAME_USER},
        {PACKAGES "transformers/trainer.py", FRAME_LIBRARY},
        {PACKAGES "torchvision/models/resnet.py", FRAME_LIBRARY},
        {"/usr/lib/python3/dist-packages/torch/nn/linear.py", FRAME_FRAMEWORK},
        {"/usr/lib/python3.12/threading.py", FRAME_SYSTEM},
        {"/v/bin/torchrun", FRAME_SYSTEM},
        {"/tmp/torchinductor_me/ab/cab.py", FRAME_SYSTEM},
        {"<frozen runpy>", FRAME_SYSTEM},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(python_frame_kind(NULL, cases[i].file, NONE), cases[i].kind);
}

static void a_site_is_the_users_line_and_the_librarys(void **state)
{
    static const char *const files[] = {
        "<frozen runpy>",
        "/my/train.py",
        PACKAGES "lightning/loop.py",
        "/my/model.py",
        PACKAGES "transformers/generation.py",
        "<string>",
        PACKAGES "transformers/llama.py",
        PACKAGES "torch/nn/linear.py",
    };
    struct trace *trace = trace_with(files, LENGTH(files), "forward");
    struct site *sites = sites_find(trace);
    struct site site = site_of(sites, trace->calls.items[trace->ops.items[1].call].stack);
    struct warnings warnings = {0};

    (void)state;
    assert_int_equal(trace->frames.items[site.frame].line, 16 + 3);
    assert_int_equal(trace->frames.items[site.library].line, 16 + 6);

    capture_sites_add(trace, &warnings);
    require(trace->capture->frames.count == 3 && warnings.texts.count == 1);
    assert_int_equal(capture_first_frame(trace->capture, 1), 0);
    assert_string_equal(capture_name(trace->capture, trace->capture->frames.items->file), files[6]);
    assert_int_equal(trace->capture->frames.items[1].line, 16 + 3);
    assert_int_equal(trace->capture->frames.items[2].line, 16 + 1);
    assert_contains(*warnings.texts.items, "no launch site");
    warnings_free(&warnings);
    free(sites);
    trace_free(trace);
}

static void code_without_lines_keeps_its_address(void **state)
{
    static const char *const files[] = {"/no/such/solver", "/usr/lib/libcuda.so.1"};
    struct trace *trace = trace_with(files, LENGTH(files), "");
    struct warnings warnings = {0};

    (void)state;
    require(trace->frames.count == 1);
    assert_string_equal(trace_name(trace, trace->frames.items->file), "/no/such/solver+0x10");
    capture_sites_add(trace, &warnings);
    require(warnings.texts.count);
    assert_contains(warnings.texts.items[warnings.texts.count - 1], "with -g");
    warnings_free(&warnings);
    trace_free(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_told_apart),
        cmocka_unit_test(a_site_is_the_users_line_and_the_librarys),
        cmocka_unit_test(code_without_lines_keeps_its_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
