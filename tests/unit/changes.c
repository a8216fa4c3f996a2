/* What each change does to a small graph. change_properties.c checks what none may do. */
#include "support/unit.h"

#include "model/graph/steps/steps.h"
#include "support/listing.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/remarks.h"
#include "support/sketch.h"

/* The model in hand, and the outcome of the latest change to it. */
static struct {
    struct trace *trace;
    struct model *model;
    struct graph *graph;
    struct warnings warnings;
} bench;

static int bench_clear(void **state)
{
    (void)state;
    graph_free(bench.graph);
    model_free(bench.model);
    trace_free(bench.trace);
    warnings_free(&bench.warnings);
    memset(&bench, 0, sizeof bench);
    return 0;
}

/* With streams 0 to 3, whose ids are 1 to 4. */
static struct sketch sketch_with_streams(void)
{
    struct sketch sketch = sketch_new();

    for (int i = 1; i <= 4; i++)
        sketch_stream(&sketch, 0, i, STREAM_NON_BLOCKING);
    return sketch;
}

static void bench_load(struct sketch *sketch)
{
    struct error err = {0};

    bench_clear(NULL);
    bench.trace = sketch_finish(sketch);
    require_ok(!steps_find(bench.trace, NULL, NULL, &err), &err);
    bench.model = model_new(bench.trace, &(struct model_options){0}, NULL, &err);
    require_ok(bench.model, &err);
}

static const struct graph *apply(const char *options)
{
    struct error err = {0};

    graph_free(bench.graph);
    warnings_free(&bench.warnings);
    bench.graph = graph_with_options(bench.model, options, &bench.warnings, &err);
    require_ok(bench.graph, &err);
    return bench.graph;
}

#define assert_becomes(options, want) assert_string_equal(graph_listing(apply(options)), want)

static void assert_refused(const char *options, const char *message)
{
    struct error err = {0};

    assert_null(graph_with_options(bench.model, options, NULL, &err));
    assert_int_equal(err.status, STATUS_INPUT);
    assert_contains(err.text, message);
}

static bool warned(const char *part)
{
    return warnings_mention(&bench.warnings, part);
}

static void kernel_in_range(struct sketch *sketch, uint32_t stream, const char *name,
                            const char *range)
{
    int64_t start_ns = sketch->now_ns;

    sketch_kernel(sketch, stream, name, 1, 10000);
    sketch_range(sketch, range, start_ns);
}

static void blocking_copy(struct sketch *sketch, const char *call_name, int64_t bytes)
{
    struct shape shape = {.bytes = bytes, .direction = DIRECTION_DTOH, .flags = SHAPE_PAGEABLE};
    uint32_t op = sketch_op(sketch, 0, OP_COPY, "copy", &shape, bytes / 4);
    struct call *call = &sketch->trace->calls.items[sketch->trace->ops.items[op].call];

    call->flags = CALL_BLOCKS;
    call->name = names_add(&sketch->trace->names, call_name);
    call->end_ns = sketch->now_ns = sketch->trace->ops.items[op].end_ns;
}

/* `a` on stream 1; then b, c and d on streams 3, 2 and 4, of which b waits for a. */
static void fan_load(void)
{
    struct sketch sketch = sketch_with_streams();

    sketch.trace->streams.items[1].priority = -2;
    sketch_kernel(&sketch, 0, "a", 1, 10000);
    sketch_wait(&sketch, 2, sketch_record(&sketch, 0));

    int64_t start_ns = sketch.now_ns += 500;

    sketch_kernel(&sketch, 2, "b", 1, 10000);
    sketch_kernel(&sketch, 1, "c", 1, 10000);
    sketch_range(&sketch, "pair", start_ns);
    sketch_kernel(&sketch, 3, "d", 1, 10000);
    bench_load(&sketch);
}

/* A launch on stream 1 whose nodes a, b and c ran side by side on streams 1 to 3. */
static void nodes_load(void)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t call = sketch_call(&sketch, "cudaGraphLaunch", 0, NONE);

    for (uint32_t i = 0; i < 3; i++) {
        struct op op = OP_BLANK;

        op.name = names_add(&sketch.trace->names, (char[]){'a' + i, 0});
        op.end_ns = (op.start_ns = sketch.now_ns) + 1000;
        op.stream = op.node = i;
        op.call = call;
        array_push(&sketch.trace->ops, op);
    }
    sketch_range(&sketch, "launch", 0);
    bench_load(&sketch);
}

static void lists_expand_and_print_for_a_shell(void **state)
{
    struct setting setting = {0};
    setting_array settings = {0};
    struct error err = {0};

    (void)state;
    require_ok(
        !setting_from_options(&setting, "--streams 1,2 --merge 3,4 --graph", &err) &&
            !setting_add(&setting, CHANGE_DELAY, "sql:id in (1,2) or id=5=0,50us,1ms", &err) &&
            !setting_expand(&setting, &settings, &err),
        &err);
    assert_int_equal(settings.count, 6);

    char *text = setting_text(&settings.items[4]);

    assert_string_equal(text,
                        "--streams 2 --merge 3,4 --graph --delay 'sql:id in (1,2) or id=5=50us'");
    free(text);
    settings_free(&settings);
    setting_free(&setting);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    fan_load();
    assert_refused("--streams 0", "--streams: '0' is not a whole number from 1");
    assert_refused("--streams 1,", "'' is not a whole number");
    assert_refused("--streams 1,2", "`weir sweep` tries lists");
    assert_refused("--streams 1 --streams 2", "only once");
    assert_refused("--delay kernel:a", "as in --delay range:backward=1ms");
    assert_refused("--delay a=1ms", "is not a selector");
    assert_refused("--delay kernel:z=0", "--delay: 'kernel:z' matches nothing");
    assert_refused("--scale kernel:a=nan", "is not a factor");
    assert_refused("--priority host=1", "work on the GPU");
    assert_refused("--merge 1", "two streams or more");
    assert_refused("--merge 1,1", "only one stream");
    assert_refused("--merge 1,9", "the trace has 1, 2, 3, 4");
    assert_refused("--workers 2", "needs --as");
    assert_refused("--workers 2 --as fibers", "is not threads");
    assert_refused("--devices 2", "needs --workers");
    assert_refused("--independent range:pair", "needs --streams");
}

static void streams_fold_in_order_of_first_use(void **state)
{
    (void)state;
    fan_load();
    assert_becomes("--streams 2", "a@1 r0@1 w0@3 b@3 c@1 d@3");
    assert_becomes("--streams 4", "a@1 r0@1 w0@3 b@3 c@2 d@4");
    assert_true(warned("changes nothing"));
    assert_refused("--streams 5", "--independent range:NAME");
}

static void merges_chain_and_keep_the_highest_priority(void **state)
{
    (void)state;
    fan_load();
    assert_becomes("--merge 3,2 --merge 4,2", "a@1 r0@1 w0@4 b@4 c@4 d@4");
    assert_int_equal(bench.graph->streams.items[3].priority, -2);
    assert_int_equal(apply("--merge 1,2 --priority kernel:a=-5")->streams.items[0].priority, -5);
    assert_false(warned("priority"));
}

/* Two ranks run collectives 0 and 1 on streams 1 and 2; the second in the opposite order if
 * SWAPPED.
 */
static void ranks_load(bool swapped)
{
    struct sketch sketch = sketch_with_streams();

    sketch_thread(&sketch, sketch_process(&sketch, 1, 1));
    sketch_stream(&sketch, 1, 1, STREAM_NON_BLOCKING);
    sketch_stream(&sketch, 1, 2, STREAM_NON_BLOCKING);
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t collective = i % 2 ^ (i >= 2 && swapped);

        sketch.thread = i / 2;

        uint32_t op = sketch_kernel(&sketch, 4 * sketch.thread + collective, "nccl", 1, 50000);

        sketch.trace->ops.items[op].collective = collective;
        if (i < 2)
            array_push(&sketch.trace->collectives, (struct collective){.sequence = i});
    }
    bench_load(&sketch);
}

static void a_merge_that_would_deadlock_is_refused(void **state)
{
    (void)state;
    ranks_load(false);
    assert_becomes("--merge */*/1,*/*/2", "nccl@1 nccl@1 T1: nccl@1 nccl@1");
    assert_refused("--merge 1,2", "PID/DEVICE/ID");
    assert_refused("--merge 100/0/1,101/0/2", "one process and device");
    ranks_load(true);
    apply("--merge 100/0/1,100/0/2");
    assert_refused("--merge */*/1,*/*/2", "would deadlock");
    assert_refused("--streams 1", "would deadlock");
    assert_refused("--workers 2 --as processes", "several workers");
}

static void collectives_without_their_peers_merge_with_a_warning(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "ncclAllReduce", 1, 1000);
    sketch_kernel(&sketch, 1, "rcclAllGather", 1, 1000);
    sketch_kernel(&sketch, 2, "gemm", 1, 1000);
    bench_load(&sketch);
    apply("--merge 1,3");
    assert_false(warned("deadlocks"));
    apply("--streams 1");
    assert_true(warned("deadlocks"));
}

/* The recorder names NCCL's kernels, and matches none with its peers. */
static void a_recorded_rank_is_not_copied(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 1, 1000);
    bench_load(&sketch);
    assert_refused("--workers 2 --as processes", "takes part in collectives");
}

static void a_group_forks_once_and_joins_once(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "before", 1, 1000);
    kernel_in_range(&sketch, 0, "a", "branch");
    kernel_in_range(&sketch, 0, "b", "other");
    kernel_in_range(&sketch, 0, "c", "branch");
    sketch_kernel(&sketch, 0, "after", 1, 1000);
    bench_load(&sketch);
    assert_becomes("--independent range:branch --independent range:other --streams 2",
                   "before@1 r0@1 w0@5 a@5 w0@6 b@6 c@5 r1@5 w1@1 r2@6 w2@1 after@1");
    assert_true(warned("on trust") && !warned("spreads nothing"));
    assert_int_equal(bench.graph->commands.items[1].flags, COMMAND_ADDED);
    assert_int_equal(bench.graph->commands.items[1].cost_ns, bench.model->gpus->record_ns);
    assert_int_equal(bench.graph->commands.items[2].cost_ns, bench.model->gpus->stream_wait_ns);
    assert_becomes("--independent range:branch --streams 2",
                   "before@1 r0@1 w0@5 a@5 r1@5 w1@1 b@1 r2@1 w2@5 c@5 r3@5 w3@1 after@1");
    assert_true(warned("spreads nothing"));
}

static void pieces_that_shared_a_side_stream_come_apart(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t fork = sketch_record(&sketch, 0);

    (void)state;
    for (int i = 0; i < 2; i++) {
        sketch_wait(&sketch, 1, fork);
        kernel_in_range(&sketch, 1, "piece", "branch");
        sketch_wait(&sketch, 0, sketch_record(&sketch, 1));
    }
    sketch_kernel(&sketch, 0, "after", 1, 1000);
    bench_load(&sketch);

    struct oracle *oracle = oracle_new(apply("--independent range:branch --streams 2"));

    assert_false(oracle_orders(oracle, 0, 1));
    assert_true(oracle_orders(oracle, 0, 2) && oracle_orders(oracle, 1, 2));
    oracle_free(oracle);
}

static void a_delay_precedes_each_match_or_range(void **state)
{
    (void)state;
    fan_load();
    assert_becomes("--delay range:pair=0", "a@1 r0@1 w0@3 b@3 c@2 d@4");
    assert_becomes("--delay range:pair&kernel:?=1ms", "a@1 r0@1 w0@3 delay@3 b@3 delay@2 c@2 d@4");
    assert_becomes("--delay range:pair&stream:2=1ms", "a@1 r0@1 w0@3 b@3 delay@2 c@2 d@4");
    assert_becomes("--delay range:pair=1ms --streams 1", "a@1 r0@1 w0@1 delay@1 b@1 c@1 d@1");

    const struct command *delay = &bench.graph->commands.items[3];

    assert_int_equal(bench.graph->tasks.items[delay->operand].duration_ns, 1000000);
    assert_int_equal(delay[0].gap_ns + delay[0].cost_ns, 500 + SKETCH_CALL_NS);
    assert_int_equal(delay[1].gap_ns + delay[1].cost_ns, 0);
}

static void host_time_is_delayed_and_scaled(void **state)
{
    (void)state;
    fan_load();

    const struct command *commands =
        apply("--delay host&range:pair=1us --scale host=3 --scale call:*Record=2")->commands.items;

    assert_int_equal(commands[1].cost_ns, 2 * SKETCH_CALL_NS);
    assert_int_equal(commands[3].gap_ns, 2500);
    assert_int_equal(commands[4].gap_ns, 1000);
    assert_int_equal(commands[5].gap_ns, 0);
}

static void scaled_ops_become_stand_ins(void **state)
{
    (void)state;
    fan_load();

    const struct task *tasks = apply("--scale kernel:a=0.5 --scale kernel:b=1")->tasks.items;

    assert_int_equal(tasks[0].duration_ns, bench.model->graph->tasks.items[0].duration_ns / 2);
    assert_int_equal(tasks[0].flags, TASK_SCALED);
    assert_int_equal(tasks[1].flags | tasks[2].flags, 0);
    assert_refused("--scale kernel:a=1e6 --scale kernel:a=1e6 --scale kernel:a=1e6", "years");
}

static void scheduling_changes_set_their_fields(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 10000);
    sketch_op(&sketch, 0, OP_KERNEL, "b", &(struct shape){.flags = SHAPE_PROGRAMMATIC}, 1000);
    bench_load(&sketch);
    assert_int_equal(apply("--queues 2")->processes.items[0].queues, 2);
    assert_int_equal(bench.graph->tasks.items[1].flags, TASK_OVERLAPPED);
    assert_int_equal(apply("--no-pdl")->tasks.items[1].flags, 0);
    assert_int_equal(apply("--delay kernel:b=1us")->tasks.items[1].flags, 0);
    assert_int_equal(apply("--priority kernel:b=-1")->streams.items[0].priority, -1);
    assert_true(warned("other ops"));
}

static void waits_go_with_drop_sync_and_pin(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    blocking_copy(&sketch, "cudaMemcpy", 4096);
    blocking_copy(&sketch, "cudaMemcpyAsync", 64 << 20);
    sketch_sync(&sketch, 0);
    bench_load(&sketch);
    assert_becomes("--drop-sync call:*Synchronize", "copy@1 s@1 copy@1 s@1 .");
    assert_true(warned("blocks the host too"));
    assert_becomes("--drop-sync stream:1", "copy@1 . copy@1 . .");
    assert_true(bench.graph->commands.items[0].cost_ns >= bench.model->gpus->launch_ns);
    assert_becomes("--pin sql:pageable", "copy@1 s@1 copy@1 . s@1");
    assert_true(warned("even when pinned"));
    assert_int_equal(bench.graph->tasks.items[1].flags, TASK_PINNED);
    assert_true(bench.graph->tasks.items[1].duration_ns < (64 << 20) / 8);
    fan_load();
    apply("--pin kernel:a --drop-sync kernel:a --no-pdl");
    assert_true(warned("--pin changes nothing") && warned("--drop-sync changes nothing") &&
                warned("--no-pdl changes nothing"));
}

static void a_step_becomes_one_launch_and_time_between_steps_stays(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t helper = sketch_thread(&sketch, 0);

    (void)state;
    for (int i = 0; i < 2; i++) {
        int64_t start_ns = sketch.now_ns += 7000;

        sketch.now_ns += 30000;
        sketch_kernel(&sketch, 0, "a", 1, 1000);
        sketch.thread = helper;
        sketch_kernel(&sketch, 1, "b", 1, 1000);
        sketch.trace->calls.items[sketch.trace->calls.count - 1].owner = sketch.thread = 0;
        sketch.now_ns += 30000;
        sketch_range(&sketch, "step", start_ns);
    }
    sketch_kernel(&sketch, 1, "c", 1, 1000);
    bench_load(&sketch);
    assert_becomes("--graph", "[1 r0@1 a@1 w0@5 b@5 r1@5 w1@1 ] r2@1 . "
                              "[1 r3@1 a@1 w3@5 b@5 r4@5 w4@1 ] r5@1 w5@2 c@2");

    const struct gpu_profile *gpu = bench.model->gpus;
    const struct command *commands = bench.graph->commands.items;

    assert_int_equal(commands[9].gap_ns, 7000);
    assert_int_equal(commands[10].cost_ns, gpu->graph_launch_ns + 2 * gpu->graph_launch_node_ns);
    assert_int_equal(commands[bench.graph->commands.count - 1].gap_ns, 0);
}

static void a_warm_up_step_is_not_captured(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "init", 1, 1000);
    sketch.now_ns += 500000000;
    sketch_kernel(&sketch, 0, "b", 1, 1000);
    sketch_range(&sketch, "step", 0);
    kernel_in_range(&sketch, 0, "a", "step");
    kernel_in_range(&sketch, 0, "a", "step");
    bench_load(&sketch);
    assert_becomes("--graph", "init@1 b@1 [1 a@1 ] [1 a@1 ]");
    assert_int_equal(bench.graph->commands.items[1].gap_ns, 500000000);
    assert_false(warned("only steady step"));
}

static void a_lone_step_after_a_warm_up_gets_a_warning(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);
    sketch.now_ns += 500000000;
    sketch_range(&sketch, "step", 0);
    kernel_in_range(&sketch, 0, "a", "step");
    bench_load(&sketch);
    apply("--graph");
    assert_true(warned("only steady step"));
}

static void host_waits_cut_a_graph(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);

    uint32_t record = sketch_record(&sketch, 0);

    sketch_kernel(&sketch, 0, "b", 1, 1000);
    sketch_sync_event(&sketch, record);
    sketch_kernel(&sketch, 0, "c", 1, 1000);
    blocking_copy(&sketch, "cudaMemcpyAsync", 4096);
    bench_load(&sketch);
    assert_becomes("--graph", "[1 a@1 r0@1 b@1 ] r1@1 e1 [1 c@1 ] copy@1 s@1");
    assert_true(warned("2 launches"));
    assert_becomes("--graph --drop-sync call:*Event* --pin kernel:copy",
                   "[1 a@1 r0@1 b@1 c@1 copy@1 ]");
}

static int64_t host_cost_ns(const char *options)
{
    int64_t cost_ns = 0;

    apply(options);
    array_each (command, &bench.graph->commands)
        cost_ns += command->cost_ns;
    return cost_ns;
}

static void a_delay_leaves_the_hosts_cost_under_a_graph_alone(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);
    blocking_copy(&sketch, "cudaMemcpy", 4096);
    bench_load(&sketch);
    assert_becomes("--graph --delay kernel:*=1ns --delay kernel:copy=1ns",
                   "[1 delay@1 a@1 ] delay@1 delay@1 copy@1 s@1");
    assert_int_equal(host_cost_ns("--graph --delay kernel:*=1ns"), host_cost_ns("--graph"));
    nodes_load();
    assert_int_equal(host_cost_ns("--graph --delay range:launch=1ns"), host_cost_ns("--graph"));
}

static void the_host_work_that_a_graph_takes_is_that_of_a_steady_step(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    for (int i = 0; i < 3; i++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, 0, i == 1 ? "evaluate" : "a", 1, 1000);
        sketch.now_ns += i == 1 ? 9000000 : 30000;
        sketch_kernel(&sketch, 0, "b", 1, 1000);
        sketch_range(&sketch, "step", start_ns);
    }
    bench_load(&sketch);
    apply("--graph");
    assert_true(warned("30.0 us of the host's work in a step"));
}

static void a_wait_for_an_unknown_event_cuts_a_graph_and_keeps_its_time(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);
    sketch_call(&sketch, "cudaEventSynchronize", NONE, NONE);
    sketch_kernel(&sketch, 0, "b", 1, 1000);
    sketch_call(&sketch, "cudaEventQuery", NONE, NONE);
    sketch_kernel(&sketch, 0, "c", 1, 1000);
    bench_load(&sketch);
    assert_becomes("--graph", "[1 a@1 ] . [1 b@1 c@1 ]");
    assert_int_equal(bench.graph->commands.items[3].cost_ns, SKETCH_CALL_NS);
}

static void changes_reach_inside_graph_launches(void **state)
{
    (void)state;
    nodes_load();
    assert_becomes("--merge 2,3", "[1 r0@1 a@1 w0@2 b@2 r1@2 w0@2 c@2 r2@2 w2@1 w1@1 ]");
    assert_becomes("--streams 2", "[1 r0@1 a@1 w0@2 b@2 r1@2 w0@1 c@1 r2@1 w2@1 w1@1 ]");
    assert_becomes("--delay kernel:c=1us --delay range:launch=1us",
                   "delay@1 [1 r0@1 a@1 w0@2 b@2 r1@2 w0@3 delay@3 c@3 r2@3 w2@1 w1@1 ]");
    assert_int_equal(apply("--priority stream:3=-1")->streams.items[2].priority, -1);
    assert_int_equal(apply("--graph")->commands.items[0].cost_ns, SKETCH_CALL_NS);
}

static void query_at(struct sketch *sketch, uint32_t record, int64_t start_ns)
{
    sketch->now_ns = start_ns;
    sketch_call(sketch, "cudaEventQuery", NONE, record);
}

static void an_allocators_queries_hold_up_streams_and_not_the_host(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);

    uint32_t first = sketch_record(&sketch, 0), second = sketch_record(&sketch, 0);

    query_at(&sketch, first, 100000);
    query_at(&sketch, second, 110000);
    sketch_kernel(&sketch, 0, "b", 1, 1000);
    sketch_kernel(&sketch, 1, "c", 1, 1000);
    sketch_kernel(&sketch, 1, "d", 1, 1000);
    bench_load(&sketch);
    assert_becomes("", "a@1 r0@1 r1@1 . . b@1 w1@2 c@2 d@2");
    assert_false(warned("allocator"));
    apply("--delay kernel:a=1ms");
    assert_true(warned("allocator"));
}

/* A worker glances at an event, and then another thread wakes, which launches if it PREFETCHES. */
static void follower_load(bool prefetches)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t follower = sketch_thread(&sketch, 0);

    sketch_kernel(&sketch, 0, "a", 1, 1000);
    query_at(&sketch, sketch_record(&sketch, 0), 100000);
    sketch_range(&sketch, "step", 0);
    sketch.thread = follower;
    if (prefetches)
        sketch_kernel(&sketch, 1, "fetch", 1, 1000);
    else
        sketch_call(&sketch, "cudaEventQuery", NONE, NONE);
    bench_load(&sketch);
}

static void an_allocators_queries_hold_up_the_streams_of_a_thread_that_wakes(void **state)
{
    (void)state;
    follower_load(false);
    assert_becomes("", "a@1 r0@1 . g0 T1: t0 .");
    follower_load(true);
    assert_becomes("", "a@1 r0@1 . g0 T1: t0 w0@2 fetch@2");
}

static void an_allocators_queries_hold_up_a_worker_that_follows_on_a_shared_stream(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t other = sketch_thread(&sketch, 0);

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);
    query_at(&sketch, sketch_record(&sketch, 0), 100000);
    sketch_kernel(&sketch, 1, "b", 1, 1000);
    sketch_range(&sketch, "step", 0);
    sketch.thread = other;
    sketch_kernel(&sketch, 3, "free", 1, 1000);
    sketch_kernel(&sketch, 1, "c", 1, 1000);
    sketch_kernel(&sketch, 2, "d", 1, 1000);
    sketch_range(&sketch, "step", 0);
    bench_load(&sketch);
    assert_becomes("", "a@1 r0@1 . w0@2 b@2 T1: free@4 c@2 w0@3 d@3");
}

static void a_device_sync_still_covers_what_preceded_another_workers_event(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t other = sketch_thread(&sketch, 0);

    (void)state;
    sketch_kernel(&sketch, 1, "a", 1, 1000);

    uint32_t record = sketch_record(&sketch, 0);

    sketch_range(&sketch, "step", 0);
    sketch.thread = other;
    query_at(&sketch, record, 100000);
    sketch_sync(&sketch, NONE);
    sketch_kernel(&sketch, 2, "b", 1, 1000);
    sketch_range(&sketch, "step", 0);
    bench_load(&sketch);

    struct oracle *oracle = oracle_new(apply(""));

    assert_true(oracle_orders(oracle, 0, 1));
    oracle_free(oracle);
}

static void an_allocators_query_of_spread_work_does_not_hold_the_host(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    kernel_in_range(&sketch, 0, "a", "branch");
    sketch.now_ns += 1000;

    uint32_t record = sketch_record(&sketch, 0);

    kernel_in_range(&sketch, 0, "b", "branch");
    query_at(&sketch, record, 100000);
    sketch_kernel(&sketch, 1, "c", 1, 1000);
    bench_load(&sketch);

    struct oracle *oracle = oracle_new(apply("--independent range:branch --streams 2"));

    array_each (command, &bench.graph->commands)
        assert_false(command_syncs(command));
    assert_true(oracle_orders(oracle, 0, 2));
    oracle_free(oracle);
}

static void a_worker_that_polls_waits_in_all_its_queries(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 10000);

    uint32_t record = sketch_record(&sketch, 0);

    query_at(&sketch, record, sketch.stream_ready_ns.items[0] - 1000);
    query_at(&sketch, record, 100000);
    sketch_kernel(&sketch, 1, "b", 1, 1000);
    bench_load(&sketch);
    assert_becomes("", "a@1 r0@1 e0 e0 b@2");
}

static void workers_are_threads_or_processes(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "init", 1, 1000);
    sketch.now_ns += 1000;
    kernel_in_range(&sketch, 0, "a", "step");
    bench_load(&sketch);
    assert_becomes("--workers 2 --as threads", "init@1 T1: init@5 T0: a@1 T1: a@5");
    assert_int_equal(bench.graph->processes.count + bench.graph->devices.count, 2);
    assert_int_equal(bench.graph->steps.items[1].thread, 1);
    assert_int_equal(bench.graph->commands.items[3].flags, 0);
    assert_int_equal(apply("--workers 2 --as gil-threads")->commands.items[3].flags,
                     COMMAND_LOCKED);
    assert_int_equal(apply("--workers 3 --as processes --devices 2")->processes.count, 3);
    assert_true(warned("MPS"));
    for (uint32_t i = 0; i < 3; i++) {
        assert_int_equal(bench.graph->devices.items[i].gpu, i % 2);
        assert_int_equal(bench.graph->devices.items[i].process, i);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, bench_clear)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lists_expand_and_print_for_a_shell),
        TEST(bad_options_are_refused),
        TEST(streams_fold_in_order_of_first_use),
        TEST(merges_chain_and_keep_the_highest_priority),
        TEST(a_merge_that_would_deadlock_is_refused),
        TEST(collectives_without_their_peers_merge_with_a_warning),
        TEST(a_recorded_rank_is_not_copied),
        TEST(a_group_forks_once_and_joins_once),
        TEST(pieces_that_shared_a_side_stream_come_apart),
        TEST(a_delay_precedes_each_match_or_range),
        TEST(host_time_is_delayed_and_scaled),
        TEST(scaled_ops_become_stand_ins),
        TEST(scheduling_changes_set_their_fields),
        TEST(waits_go_with_drop_sync_and_pin),
        TEST(a_step_becomes_one_launch_and_time_between_steps_stays),
        TEST(a_warm_up_step_is_not_captured),
        TEST(a_lone_step_after_a_warm_up_gets_a_warning),
        TEST(host_waits_cut_a_graph),
        TEST(a_delay_leaves_the_hosts_cost_under_a_graph_alone),
        TEST(the_host_work_that_a_graph_takes_is_that_of_a_steady_step),
        TEST(a_wait_for_an_unknown_event_cuts_a_graph_and_keeps_its_time),
        TEST(changes_reach_inside_graph_launches),
        TEST(an_allocators_queries_hold_up_streams_and_not_the_host),
        TEST(an_allocators_queries_hold_up_the_streams_of_a_thread_that_wakes),
        TEST(an_allocators_queries_hold_up_a_worker_that_follows_on_a_shared_stream),
        TEST(a_device_sync_still_covers_what_preceded_another_workers_event),
        TEST(an_allocators_query_of_spread_work_does_not_hold_the_host),
        TEST(a_worker_that_polls_waits_in_all_its_queries),
        TEST(workers_are_threads_or_processes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
