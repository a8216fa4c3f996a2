/* More streams from footprints, on small programs. spread_properties.c has the random ones. */
#include "support/unit.h"

#include "base/time.h"
#include "model/whatif/spread/layout.h"
#include "replay/verify/relocations.h"
#include "report/layout.h"
#include "support/listing.h"
#include "support/options.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

enum {
    STEPS = 6,
    BUFFER_BYTES = 4096,
    LONG_NS = 500000,
};

#define BUFFER(letter) (SKETCH_DEVICE + (uint64_t)((letter) - 'A') * 2 * BUFFER_BYTES)

/* A program is its step, as words: `name:READS>WRITES` is a kernel, and each capital a buffer that
 * it has a pointer to. `|` is a host wait, `!name` another call on the stream, and `(` and `)` go
 * around a range `branch`. */
static struct {
    struct model *model;
    struct trace *trace;
    struct graph *graph;
    struct setting setting;
    struct warnings warnings;
} bench;

static int bench_clear(void **state)
{
    (void)state;
    graph_free(bench.graph);
    if (bench.model)
        sketch_model_free(bench.model);
    setting_free(&bench.setting);
    warnings_free(&bench.warnings);
    memset(&bench, 0, sizeof bench);
    return 0;
}

static const char *word_after(const char *word)
{
    word += strcspn(word, " ");
    return word + (*word == ' ');
}

static void step_add(struct sketch *sketch, const char *step, int64_t kernel_ns)
{
    int64_t start_ns = sketch->now_ns, branch_ns = 0;

    for (const char *word = step; *word; word = word_after(word)) {
        char name[32];

        snprintf(name, sizeof name, "%.*s", (int)strcspn(word, ": "), word);
        if (*word == '|')
            sketch_sync(sketch, 0);
        else if (*word == '!')
            sketch_call(sketch, name + 1, 0, NONE);
        else if (*word == '(')
            branch_ns = sketch->now_ns;
        else if (*word == ')')
            sketch_range(sketch, "branch", branch_ns);
        else
            sketch_kernel(sketch, 0, name, 1, kernel_ns);
    }
    sketch_range(sketch, "step", start_ns);
}

static void captured_op_fill(uint32_t captured_op, const char *word)
{
    unsigned access = ACCESS_READ;

    bench.trace->capture->captured_ops.items[captured_op].function = (uint8_t)*word;
    for (; *word && *word != ' '; word++) {
        access = *word == '>' ? ACCESS_WRITE : access;
        if (*word >= 'A' && *word <= 'Z') {
            sketch_mem_access(bench.trace, captured_op, access, BUFFER(*word), BUFFER_BYTES);
            sketch_pointer(bench.trace, captured_op, BUFFER(*word));
        }
    }
}

/* Steps 2 and 3 are captured. Step 4 is ODD, unless that is NULL. */
static void bench_load_timed(const char *step, const char *odd, int64_t kernel_ns)
{
    struct sketch sketch = sketch_new();
    uint32_t captured_op = 0;

    bench_clear(NULL);
    sketch_stream(&sketch, 0, 1, STREAM_NON_BLOCKING);
    for (int i = 0; i < STEPS; i++)
        step_add(&sketch, odd && i == 4 ? odd : step, kernel_ns);
    bench.trace = sketch_finish(&sketch);
    sketch_capture(bench.trace, 2, 2);
    for (int i = 0; i < 2; i++)
        for (const char *word = step; *word; word = word_after(word))
            if (!strchr("|!()", *word))
                captured_op_fill(captured_op++, word);
    bench.model = sketch_model(bench.trace);
}

static void bench_load(const char *step)
{
    bench_load_timed(step, NULL, LONG_NS);
}

static void setting_make(const char *options)
{
    struct error err = {0};

    setting_free(&bench.setting);
    bench.setting = (struct setting){0};
    require_ok(!setting_from_options(&bench.setting, options, &err), &err);
}

/* Applies the setting in hand, and lists the commands of STEP. */
static const char *step_listing(uint32_t step)
{
    struct error err = {0};

    graph_free(bench.graph);
    warnings_free(&bench.warnings);
    bench.graph = setting_apply(&bench.setting, bench.model, &bench.warnings, &err);
    require_ok(bench.graph, &err);

    struct graph part = *bench.graph;

    while (part.commands.items->step != step)
        part.commands.items++, part.commands.count--;
    while (part.commands.items[part.commands.count - 1].step != step)
        part.commands.count--;
    return graph_listing(&part);
}

#define assert_becomes(options, want)                                                              \
    (setting_make(options), assert_string_equal(step_listing(2), want))

static bool warned(const char *part)
{
    array_each (text, &bench.warnings.texts)
        if (strstr(*text, part))
            return true;
    return false;
}

/* For the caller to free. */
static char *shown_new(void)
{
    struct error err = {0};
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    require_ok(out && !layout_print(out, &bench.setting, bench.model, &err) && !fclose(out), &err);
    return text;
}

#define BRANCHES "a:A>B b:B>C c:D>E d:E>F e:G>H f:H>I g:J>K h:K>L z:CFIL>M"

static void branches_fork_once_and_join_once(void **state)
{
    (void)state;
    bench_load(BRANCHES);
    assert_becomes("--streams 2", "r0@1 a@1 b@1 w0@2 c@2 d@2 e@1 f@1 g@2 h@2 r1@2 w1@1 z@1");
    assert_becomes("--streams 4", "r0@1 a@1 b@1 w0@2 c@2 d@2 r1@2 w0@3 e@3 f@3 r2@3 w0@4 g@4 h@4 "
                                  "r3@4 w1@1 w2@1 w3@1 z@1");
    assert_int_equal(bench.graph->relocations.count, 0);

    char *four = strdup(step_listing(2));

    for (uint32_t step = 0; step < STEPS; step++)
        assert_string_equal(step_listing(step), four);
    assert_becomes("--streams 100", four);
    free(four);
}

static void a_wait_near_the_end_serves_as_the_join(void **state)
{
    (void)state;
    bench_load("a:A>B b:B>C c:D>E d:E>F z:CE>G");
    array_each (task, &bench.model->graph->tasks)
        task->duration_ns = task->op % 5 == 4 ? NS_PER_US : task->duration_ns;
    assert_becomes("--streams 2", "r0@1 a@1 b@1 w0@2 c@2 d@2 r1@2 w1@1 z@1");
}

static void a_chain_stays(void **state)
{
    (void)state;
    bench_load("a:A>B b:B>C c:C>D");
    assert_becomes("--streams 4", "a@1 b@1 c@1");
    assert_true(warned("each op needs the one before it"));
}

static void steps_and_host_waits_join(void **state)
{
    (void)state;
    bench_load("a:A>B b:C>D | c:E>F d:G>H");
    assert_becomes("--streams 2", "r0@1 a@1 w0@2 b@2 r1@2 w1@1 s@1 r2@1 c@1 w2@2 d@2 r3@2 w3@1");
}

static void unknown_ops_keep_their_order(void **state)
{
    (void)state;
    bench_load_timed("a:A>B b:C>D c:B>E d:D>F", "a b stranger c d", LONG_NS);
    assert_becomes("--streams 2", "r0@1 a@1 w0@2 b@2 c@1 d@2 r1@2 w1@1");
    assert_string_equal(step_listing(4), "r0@1 a@1 w0@2 b@2 r1@2 w1@1 stranger@1 "
                                         "r2@1 c@1 w2@2 d@2 r3@2 w3@1");

    bench_load("a:A>B b:C>D c:E>F d:G>H");
    bench.trace->capture->captured_ops.items[1].kind = CAPTURED_OP_OPAQUE;
    assert_becomes("--streams 2", "a@1 b@1 r0@1 c@1 w0@2 d@2 r1@2 w1@1");
}

/* A host function may turn what `b` wrote into what `c` reads, and so may a kernel that is lost. */
static void nothing_moves_past_work_that_the_trace_lacks(void **state)
{
    static const char *const steps[] = {
        "a:A>B b:C>D !cudaLaunchHostFunc c:E>F d:G>H",
        "a:A>B b:C>D !cudaStreamWaitValue32 c:E>F d:G>H",
        "a:A>B b:C>D !cudaStreamWriteValue32 c:E>F d:G>H",
        "a:A>B b:C>D !cudaLaunchKernel c:E>F d:G>H",
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(steps); i++) {
        bench_load(steps[i]);
        setting_make("--streams 2");
        assert_contains(step_listing(2), "b@2 r1@2 w1@1 ");
        assert_contains(step_listing(2), " r2@1 c@1 w2@2 d@2");
    }
    assert_false(warned("trace lacks"));
    trace_add_anomaly(bench.trace, "unmodelled_call", 1, "");
    step_listing(2);
    assert_true(warned("trace lacks"));
}

static void a_moved_kernel_overlaps_no_other(void **state)
{
    (void)state;
    bench_load("a:A>B b:B>C c:D>E d:E>F z:CF>G");
    array_each (task, &bench.model->graph->tasks)
        task->flags |= TASK_OVERLAPPED;
    assert_becomes("--streams 2", "r0@1 a@1 b@1 w0@2 c@2 d@2 r1@2 w1@1 z@1");
    for (uint32_t i = 0; i < 5; i++)
        assert_int_equal(!!(bench.graph->tasks.items[i].flags & TASK_OVERLAPPED), i == 1 || i == 3);
}

/* As in decoding, the kernels are shorter than their launches. */
static void what_does_not_pay_is_only_named(void **state)
{
    (void)state;
    bench_load_timed("n:A>B q:B>C k:B>D v:B>E z:CDE>A", NULL, 2 * NS_PER_US);
    assert_becomes("--streams 3", "n@1 q@1 k@1 v@1 z@1");
    assert_true(warned("would not pay"));

    char *shown = shown_new();

    assert_contains(shown, "independent, but stays");
    assert_contains(shown, "2 new   1 ");
    assert_contains(shown, "3 new   1 ");
    free(shown);
    assert_becomes("--streams 3 --graph", "[1 r0@1 n@1 r1@1 q@1 w1@2 k@2 r2@2 w1@3 v@3 r3@3 "
                                          "w2@1 w3@1 z@1 ] r4@1");
}

#define SHARED "a:A>T b:T>B c:C>T d:T>D e:E>T f:T>F g:G>T h:T>H z:BDFH>I"
#define CHAINED "a@1 b@1 c@1 d@1 z@1"
#define PAIR "a:A>T b:T>B c:C>T d:T>D z:BD>I"
#define SPLIT "r0@1 a@1 b@1 w0@2 c@2 d@2 r1@2 w1@1 z@1"

static void a_reused_block_is_relocated_but_for_its_last_user(void **state)
{
    (void)state;
    bench_load(PAIR);
    assert_becomes("--streams 2", SPLIT);
    assert_true(warned("unverified"));
    assert_int_equal(bench.graph->relocated_bytes, BUFFER_BYTES);
    assert_int_equal(bench.graph->relocations.count, 4);
    array_each (relocation, &bench.graph->relocations) {
        assert_true(relocation->captured_op % 5 < 2);
        assert_int_equal(relocation->address, BUFFER('T'));
        assert_int_equal(relocation->size_bytes, BUFFER_BYTES);
    }
}

static void temporaries_that_follow_each_other_share_memory(void **state)
{
    (void)state;
    bench_load(SHARED);
    assert_becomes("--streams 2", "r0@1 a@1 b@1 w0@2 c@2 d@2 e@1 f@1 g@2 h@2 r1@2 w1@1 z@1");
    assert_true(bench.graph->relocated_bytes <= 2L * BUFFER_BYTES);
    setting_make("--streams 4");
    step_listing(2);
    assert_int_equal(bench.graph->relocated_bytes, 3 * BUFFER_BYTES);
}

static struct mem_access *shared_mem_access(uint32_t captured_op)
{
    array_each (mem_access, &bench.trace->capture->mem_accesses)
        if (mem_access->captured_op == captured_op && mem_access->address == BUFFER('T'))
            return mem_access;
    abort();
}

static void what_is_not_a_whole_value_stays(void **state)
{
    (void)state;
    bench_load(PAIR);
    shared_mem_access(0)->exact = shared_mem_access(5)->exact = false;
    assert_becomes("--streams 2", CHAINED);

    bench_load(PAIR);
    shared_mem_access(0)->size_bytes = shared_mem_access(5)->size_bytes = BUFFER_BYTES / 2;
    assert_becomes("--streams 2", CHAINED);

    /* The second user leaves half of the block, which the next step reads. */
    bench_load("y:T>Y " PAIR);
    for (uint32_t captured_op = 3; captured_op < 12; captured_op += 6)
        shared_mem_access(captured_op)->size_bytes =
            shared_mem_access(captured_op + 1)->size_bytes = BUFFER_BYTES / 2;
    assert_becomes("--streams 2", "y@1 " CHAINED);
}

static void what_no_argument_points_to_stays(void **state)
{
    (void)state;
    bench_load(PAIR);
    for (uint32_t captured_op = 1; captured_op < 10; captured_op += 5)
        bench.trace->capture->captured_ops.items[captured_op].argument_bytes = 0;
    assert_becomes("--streams 2", CHAINED);
}

static void pointers_before_and_after_a_value_move_with_it(void **state)
{
    (void)state;
    bench_load(PAIR);
    for (uint32_t captured_op = 0; captured_op < 10; captured_op += 5) {
        struct mem_access *read = shared_mem_access(captured_op + 1);

        sketch_pointer(bench.trace, captured_op, BUFFER('T') + BUFFER_BYTES);
        read->address += 100;
        read->size_bytes = 200;
    }
    assert_becomes("--streams 2", SPLIT);

    const struct relocation *moved = bench.graph->relocations.items;

    assert_int_equal(moved[0].size_bytes, BUFFER_BYTES + 1);
    assert_int_equal(moved[1].address, BUFFER('T'));
    assert_int_equal(moved[1].size_bytes, 300);
    assert_int_equal(moved[1].offset, moved[0].offset);
}

static void the_layout_names_ranges_waits_and_memory(void **state)
{
    (void)state;
    bench_load("( a:A>T b:T>B ) ( c:C>T d:T>D ) z:BD>I");
    setting_make("--streams 2");

    char *shown = shown_new();

    assert_contains(shown, "1 new stream, with 2 events and 2 waits:\n"
                           "  piece  stream  waits for  range      ops     time  first op\n"
                           "      1  1                  branch #1  1-2  1.00 ms  a\n"
                           "      2  2 new   start      branch #2  1-2  1.00 ms  c\n"
                           "      3  1       2          step #1      1   500 us  z\n");
    assert_contains(shown, "4.00 KiB more memory (unverified)");
    assert_contains(shown, "1  written by a\n");
    free(shown);
}

static uint32_t tests_run;

/* As if the pointers of kernel `c` could not be changed. */
static int fails_with_c(struct verifier *verifier, const struct setting *setting, struct error *err)
{
    const struct model *model = verifier->model;
    struct graph *graph = setting_apply(setting, model, NULL, err);
    int passes = 1;

    require_ok(graph, err);
    tests_run++;
    array_each (relocation, &graph->relocations)
        passes &=
            model->trace->capture->captured_ops.items[relocation->captured_op].function != 'c';
    graph_free(graph);
    return passes;
}

static int crashes(struct verifier *verifier, const struct setting *setting, struct error *err)
{
    (void)verifier;
    (void)setting;
    return error_set(err, STATUS_INPUT, "an illegal address");
}

static int vet(const char *options, vet_test *test, struct error *err)
{
    setting_make(options);
    warnings_free(&bench.warnings);
    tests_run = 0;
    return setting_vet(&bench.setting, &(struct verifier){.model = bench.model}, test,
                       &bench.warnings, err);
}

static void only_relocations_that_verify_are_kept(void **state)
{
    struct error err = {0};

    (void)state;
    bench_load(PAIR);
    require_ok(!vet("--streams 2", fails_with_c, &err), &err);
    assert_int_equal(tests_run, 1);
    assert_string_equal(step_listing(2), SPLIT);
    assert_false(warned("unverified"));

    require_ok(!vet("--streams 2", crashes, &err), &err);
    assert_string_equal(step_listing(2), CHAINED);

    bench_load(SHARED);
    require_ok(!vet("--streams 4", fails_with_c, &err), &err);
    assert_true(warned("1 of 3 kinds"));
    step_listing(2);
    assert_int_equal(bench.graph->relocations.count, 8);
    assert_int_equal(fails_with_c(&(struct verifier){.model = bench.model}, &bench.setting, &err),
                     1);
}

#define INDEPENDENT "--independent range:branch --streams 2"

static void independent_pieces_run_only_if_footprints_agree(void **state)
{
    struct error err = {0};

    (void)state;
    bench_load("( a:A>T b:T>B ) ( c:C>T d:T>D ) z:BD>I");
    require_ok(!vet(INDEPENDENT, fails_with_c, &err), &err);
    step_listing(2);
    assert_int_equal(bench.graph->relocations.count, 4);
    assert_int_equal(bench.warnings.texts.count, 0);

    assert_int_equal(vet(INDEPENDENT, crashes, &err), -1);
    assert_contains(err.text, "did not pass verification");

    err = (struct error){0};
    bench_load("( a:A>B ) ( b:B>C ) z:C>D");
    assert_int_equal(vet(INDEPENDENT, fails_with_c, &err), -1);
    assert_int_equal(tests_run, 0);
    assert_contains(err.text, "op 7 (b) reads 4.00 KiB that op 6 (a) writes");
    assert_contains(err.text, "--stand-in");
    step_listing(2);
    assert_true(warned("has a race"));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, bench_clear)
    const struct CMUnitTest tests[] = {
        TEST(branches_fork_once_and_join_once),
        TEST(a_wait_near_the_end_serves_as_the_join),
        TEST(a_chain_stays),
        TEST(steps_and_host_waits_join),
        TEST(unknown_ops_keep_their_order),
        TEST(nothing_moves_past_work_that_the_trace_lacks),
        TEST(a_moved_kernel_overlaps_no_other),
        TEST(what_does_not_pay_is_only_named),
        TEST(a_reused_block_is_relocated_but_for_its_last_user),
        TEST(temporaries_that_follow_each_other_share_memory),
        TEST(what_is_not_a_whole_value_stays),
        TEST(what_no_argument_points_to_stays),
        TEST(pointers_before_and_after_a_value_move_with_it),
        TEST(the_layout_names_ranges_waits_and_memory),
        TEST(only_relocations_that_verify_are_kept),
        TEST(independent_pieces_run_only_if_footprints_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
