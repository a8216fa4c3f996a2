#include "support/unit.h"

#include "base/text.h"
#include "model/graph/dependencies.h"
#include "model/graph/issue_order.h"
#include "model/graph/steps/steps.h"
#include "support/listing.h"
#include "support/oracle.h"
#include "support/random_trace.h"
#include "support/sketch.h"

enum {
    SEEDS = 300
};

/* With streams 0 to 2, whose ids are 7 to 9. */
static struct sketch sketch_with_streams(void)
{
    struct sketch sketch = sketch_new();

    for (int i = 0; i < 3; i++)
        sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING);
    return sketch;
}

static struct graph *graph_of(struct sketch *sketch)
{
    struct error err = {0};
    struct trace *trace = sketch_finish(sketch);
    struct graph *graph = NULL;

    require_ok(!steps_find(trace, NULL, NULL, &err) && (graph = graph_build(trace, NULL, &err)),
               &err);
    return graph;
}

static void both_free(struct graph *graph)
{
    struct trace *trace = (struct trace *)graph->trace;

    graph_free(graph);
    trace_free(trace);
}

static struct call *last_call(struct sketch *sketch)
{
    return &sketch->trace->calls.items[sketch->trace->calls.count - 1];
}

static void calls_become_commands_without_blocked_time(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 900000);
    sketch_wait(&sketch, 1, sketch_record(&sketch, 0));
    sketch_call(&sketch, "cudaLaunchKernel", 1, NONE);
    sketch.now_ns += 700;
    sketch_sync(&sketch, 1);
    last_call(&sketch)->end_ns = sketch.now_ns += 1500;
    sketch_sync(&sketch, NONE);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "a@7 r0@7 w0@8 . s@8 d@7");
    assert_int_equal(graph->commands.items[4].gap_ns, 700);
    assert_int_equal(graph->commands.items[4].cost_ns, 1500);
    assert_int_equal(graph->commands.items[5].cost_ns, SKETCH_CALL_NS);
    both_free(graph);
}

static void a_blocking_copy_is_a_launch_and_a_wait(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 900000);
    sketch_op(&sketch, 0, OP_COPY, "down", &(struct shape){.bytes = 4}, 2000);
    last_call(&sketch)->flags = CALL_BLOCKS;
    last_call(&sketch)->end_ns = sketch.now_ns = sketch.stream_ready_ns.items[0] + 3000;
    sketch_op(&sketch, 0, OP_COPY, "up", &(struct shape){.bytes = 4}, 2000);
    last_call(&sketch)->flags = CALL_DRAINS;

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "a@7 down@7 s@7 s@7 up@7");
    assert_int_equal(graph->commands.items[1].cost_ns, 0);
    assert_int_equal(graph->commands.items[3].gap_ns, 3000);
    assert_int_equal(graph->commands.items[4].cost_ns, SKETCH_CALL_NS);
    both_free(graph);
}

static void a_full_queue_is_not_host_work(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    for (uint32_t i = 0; i < 3000; i++) {
        sketch_kernel(&sketch, 0, "a", 1, 50000);
        if (i >= 1000 && sketch.trace->ops.items[i - 1000].end_ns > sketch.now_ns)
            last_call(&sketch)->end_ns = sketch.now_ns = sketch.trace->ops.items[i - 1000].end_ns;
    }

    struct graph *graph = graph_of(&sketch);
    const struct call *last = &graph->trace->calls.items[2999];

    assert_int_equal(last->end_ns - last->start_ns, 50000);
    assert_int_equal(graph->commands.items[2999].cost_ns, SKETCH_CALL_NS);
    assert_true(graph->commands.items[2999].flags & COMMAND_QUEUE_FULL);
    assert_false(graph->commands.items[500].flags & COMMAND_QUEUE_FULL);
    both_free(graph);
}

static void a_loop_of_queries_is_one_wait(void **state)
{
    struct sketch sketch = sketch_with_streams();
    int64_t host_ns = 0;

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000000);

    uint32_t record = sketch_record(&sketch, 0);

    for (; sketch.now_ns < 1004000; sketch.now_ns += 1000) {
        sketch_call(&sketch, "cudaEventQuery", NONE, NONE);
        last_call(&sketch)->role = CALL_OTHER;
    }
    sketch_call(&sketch, "cudaEventQuery", NONE, record);

    struct graph *graph = graph_of(&sketch);

    array_each (command, &graph->commands)
        host_ns += command->gap_ns + command->cost_ns;
    assert_in_range(host_ns, 3 * SKETCH_CALL_NS, 5 * SKETCH_CALL_NS);
    assert_int_equal(graph->commands.items[graph->commands.count - 1].flags, COMMAND_POLLED);
    both_free(graph);
}

static void the_legacy_stream_waits_through_events(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t legacy = sketch_stream(&sketch, 0, 7, STREAM_LEGACY);
    uint32_t blocking = sketch_stream(&sketch, 0, 8, STREAM_BLOCKING);

    (void)state;
    sketch_kernel(&sketch, blocking, "a", 1, 1000);
    sketch_kernel(&sketch, legacy, "b", 1, 1000);
    sketch_kernel(&sketch, blocking, "c", 1, 1000);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "a@8 r0@8 w0@7 b@7 r1@7 w1@8 c@8");
    both_free(graph);
}

static void a_hand_off_is_waiting_and_not_work(void **state)
{
    struct sketch sketch = sketch_with_streams();
    struct issue_order order;

    (void)state;
    sketch_kernel(&sketch, 0, "forward", 1, 1000);
    sketch.thread = sketch_thread(&sketch, 0);
    sketch.now_ns += 30000;
    sketch_kernel(&sketch, 0, "backward", 1, 1000);
    last_call(&sketch)->owner = 0;
    sketch.thread = 0;
    sketch.now_ns += 20000;
    sketch_kernel(&sketch, 1, "update", 1, 1000);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "forward@7 g0 T1: t0 backward@7 g1 T0: t1 update@8");
    assert_int_equal(graph->commands.items[3].gap_ns, 30000);
    assert_int_equal(graph->commands.items[6].gap_ns, 20000);
    issue_order_build(&order, graph);
    require(order.after);
    assert_int_equal(order.first[1], 2);
    assert_int_equal(order.next[1], 5);
    assert_int_equal(order.after[2].operand, 1);
    assert_int_equal(order.after[3].stream, 0);
    assert_int_equal(order.after[6].stream, NONE);
    issue_order_free(&order);
    both_free(graph);
}

/* Checks GRAPH's edges, each written as its source, a letter for its kind and its target. The
 * letter is a capital if the edge is guaranteed. Frees GRAPH and its trace. */
static void edges_check(struct graph *graph, const char *expected)
{
    struct dep_graph deps = dep_graph_build(graph);
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    for (uint32_t node = 0; node < deps.node_count; node++)
        dep_each (edge, &deps, node)
            fprintf(out, "%s%u%c%u", edge == deps.edges.items ? "" : " ", edge->from,
                    (edge->guaranteed ? "SEWHGC" : "sewhgc")[edge->kind], node);

    char *listing = text_buffer_close(&buffer);

    assert_string_equal(listing, expected);
    free(listing);
    dep_graph_free(&deps);
    both_free(graph);
}

static void streams_events_and_host_waits_have_their_edges(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);

    uint32_t record = sketch_record(&sketch, 0);

    sketch_kernel(&sketch, 1, "b", 1, 1000);
    sketch_wait(&sketch, 1, record);
    sketch_sync_event(&sketch, record);
    sketch_sync(&sketch, 1);
    sketch_sync(&sketch, NONE);
    sketch_kernel(&sketch, 0, "c", 1, 1000);
    sketch_sync(&sketch, NONE);
    edges_check(graph_of(&sketch), "0S1 2S3 1E3 1W4 3W5 1W6 3W6 1S7 6W8 7W8");
}

static void a_device_sync_only_happens_to_cover_another_threads_work(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "forward", 1, 1000);
    sketch.thread = sketch_thread(&sketch, 0);
    sketch_kernel(&sketch, 1, "backward", 1, 1000);
    last_call(&sketch)->owner = 0;
    sketch.thread = 0;
    sketch_sync(&sketch, NONE);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "forward@7 g0 T1: t0 backward@8 g1 T0: t1 d@7");
    edges_check(graph, "1H2 4H5 0W6 3w6");
}

static void a_cuda_graph_has_graph_edges(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "before", 1, 1000);

    uint32_t first = sketch_kernel(&sketch, 0, "node", 1, 1000);

    last_call(&sketch)->role = CALL_GRAPH_LAUNCH;
    sketch.trace->ops.items[first].node = 0;
    sketch_kernel(&sketch, 0, "after", 1, 1000);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "before@7 [7 node@7 ] after@7");
    edges_check(graph, "0S1 1G2 2G3 3S4");
}

static void a_collective_is_a_barrier_between_its_members(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t ops[2] = {sketch_kernel(&sketch, 0, "nccl", 1, 50000)};

    (void)state;
    sketch.thread = sketch_thread(&sketch, sketch_process(&sketch, 1, 1));
    ops[1] =
        sketch_kernel(&sketch, sketch_stream(&sketch, 1, 7, STREAM_NON_BLOCKING), "nccl", 1, 50000);
    array_push(&sketch.trace->collectives, (struct collective){0});
    sketch.trace->ops.items[ops[0]].collective = sketch.trace->ops.items[ops[1]].collective = 0;
    edges_check(graph_of(&sketch), "2C0 2C1 0C2 1C2");
}

static void a_thread_without_steps_follows_the_worker(void **state)
{
    struct sketch sketch = sketch_with_streams();
    uint32_t loader = sketch_thread(&sketch, 0);

    (void)state;
    for (int step = 0; step < 2; step++) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, 0, "a", 1, 1000);
        sketch.now_ns += 1000000;
        sketch_kernel(&sketch, 0, "b", 1, 1000);
        sketch_range(&sketch, "step", start_ns);
        sketch.thread = loader;
        sketch.now_ns += 500;
        sketch_op(&sketch, 1, OP_COPY, "up", &(struct shape){.bytes = 4}, 2000);
        sketch.thread = 0;
    }

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "a@7 b@7 g0 T1: t0 up@8 T0: a@7 b@7 g1 T1: t1 up@8");
    assert_int_equal(graph->commands.items[9].gap_ns, 500);
    both_free(graph);
}

static void an_op_with_no_call_keeps_its_place_on_its_stream(void **state)
{
    struct sketch sketch = sketch_with_streams();
    struct op lost = OP_BLANK;

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 100000);
    lost.name = names_add(&sketch.trace->names, "lost");
    lost.start_ns = sketch.stream_ready_ns.items[0];
    lost.end_ns = sketch.stream_ready_ns.items[0] += 1000;
    array_push(&sketch.trace->ops, lost);
    sketch_kernel(&sketch, 0, "b", 1, 1000);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "a@7 lost@7 b@7");
    assert_true(graph->commands.items[1].flags & COMMAND_INFERRED_LAUNCH);
    assert_int_equal(graph->commands.items[1].gap_ns, 0);
    both_free(graph);
}

static void ops_with_no_calls_at_all_keep_their_times(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 1000);
    sketch.now_ns += 50000;
    sketch_kernel(&sketch, 1, "b", 1, 1000);
    sketch.trace->calls.count = 0;
    array_each (op, &sketch.trace->ops)
        op->call = NONE;

    struct graph *graph = graph_of(&sketch);

    assert_int_equal(graph->commands.count, 2);
    assert_int_equal(graph->commands.items[1].gap_ns, 54000);
    both_free(graph);
}

/* Launches the nodes a, b, c and d on stream 0, recorded on STREAMS and one after another. */
static void nodes_launch(struct sketch *sketch, const uint32_t streams[4], bool as_diamond)
{
    static const uint32_t diamond[][2] = {{0, 1}, {0, 2}, {1, 3}, {2, 3}, {0, 3}};
    uint32_t call = sketch_call(sketch, "cudaGraphLaunch", 0, NONE);
    uint32_t first = sketch->trace->ops.count;

    for (uint32_t i = 0; i < 4; i++) {
        struct op op = OP_BLANK;

        op.name = names_add(&sketch->trace->names, (char[]){'a' + i, 0});
        op.start_ns = sketch->now_ns;
        op.end_ns = sketch->now_ns += 1000;
        op.stream = streams[i];
        op.call = call;
        op.node = i;
        array_push(&sketch->trace->ops, op);
    }
    for (size_t i = 0; as_diamond && i < LENGTH(diamond); i++)
        array_push(&sketch->trace->edges,
                   (struct edge){first + diamond[i][0], first + diamond[i][1], EDGE_GRAPH});
}

static void a_graph_launch_takes_few_streams_and_reuses_them(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    nodes_launch(&sketch, (uint32_t[]){0, 0, 0, 0}, true);
    nodes_launch(&sketch, (uint32_t[]){0, 1, 2, 0}, true);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "[7 a@7 r0@7 b@7 w0@10 c@10 r1@10 w1@7 d@7 ] "
                                              "[7 a@7 r2@7 b@7 w2@10 c@10 r3@10 w3@7 d@7 ]");
    both_free(graph);
}

static void without_edges_the_nodes_keep_their_streams_order(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    nodes_launch(&sketch, (uint32_t[]){0, 1, 1, 0}, false);

    struct graph *graph = graph_of(&sketch);

    assert_string_equal(graph_listing(graph), "[7 r0@7 a@7 w0@8 b@8 c@8 r1@8 d@7 w1@7 ]");
    both_free(graph);
}

static void overlap_on_a_stream_is_kept(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    sketch_kernel(&sketch, 0, "a", 1, 100000);
    sketch.stream_ready_ns.items[0] -= 2000;
    sketch_kernel(&sketch, 0, "seen", 1, 100000);
    sketch_op(&sketch, 0, OP_KERNEL, "asked", &(struct shape){.flags = SHAPE_PROGRAMMATIC}, 1000);
    sketch_kernel(&sketch, 0, "b", 1, 1000);

    struct graph *graph = graph_of(&sketch);

    for (uint32_t i = 0; i < 4; i++)
        assert_int_equal(graph->tasks.items[i].flags, i == 1 || i == 2 ? TASK_OVERLAPPED : 0);
    both_free(graph);
}

static void assert_unsound(const struct graph *graph, uint32_t index, struct command damaged,
                           const char *fault)
{
    struct error err = {0};
    struct graph *copy = graph_copy(graph);

    require_ok(copy && !graph_check(copy, &err), &err);
    copy->commands.items[index] = damaged;
    assert_int_equal(graph_check(copy, &err), -1);
    assert_contains(err.text, fault);
    graph_free(copy);
}

static void the_check_finds_broken_rules(void **state)
{
    struct sketch sketch = sketch_with_streams();

    (void)state;
    nodes_launch(&sketch, (uint32_t[]){0, 1, 1, 0}, false);
    sketch_call(&sketch, "cudaGetLastError", NONE, NONE);

    struct graph *graph = graph_of(&sketch);
    const struct command *begin = graph->commands.items, *fork = begin + 1;

    assert_unsound(graph, 2, command_implicit(begin, COMMAND_LAUNCH, 0, 3), "a second time");
    assert_unsound(graph, 2, command_implicit(begin, COMMAND_STREAM_SYNC, 0, NONE), "not belong");
    assert_unsound(graph, 3, command_implicit(begin, COMMAND_LAUNCH, 1, 1), "before that has");
    assert_unsound(graph, 8, command_implicit(begin, COMMAND_STREAM_WAIT, 0, fork->operand),
                   "not joined back");
    assert_unsound(graph, 10, command_implicit(begin, COMMAND_EVENT_SYNC, NONE, fork->operand),
                   "across the edge");
    assert_unsound(graph, 10, command_implicit(begin, COMMAND_TAKE, NONE, 0), "before it is given");
    assert_unsound(graph, 10, (struct command){.gap_ns = INT64_MAX}, "century");
    both_free(graph);
}

static void every_edge_follows_from_the_graph_and_none_is_made_up(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct error err = {0};
        struct trace *trace = random_trace(seed);
        struct graph *graph = graph_build(trace, NULL, &err);

        require_ok(graph, &err);

        struct oracle *oracle = oracle_new(graph);
        const struct op *ops = trace->ops.items;

        array_each (edge, &trace->edges)
            if (!oracle_orders(oracle, edge->src, edge->dst))
                fail_msg("seed %lu loses the edge from op %u to %u", seed, edge->src, edge->dst);
        for (uint32_t a = 0; a < trace->ops.count; a++) {
            for (uint32_t b = 0; b < trace->ops.count; b++) {
                bool queued = a < b && ops[a].stream == ops[b].stream && ops[a].node == NONE &&
                              ops[b].node == NONE;

                if (oracle_orders(oracle, a, b) ? ops[a].end_ns > ops[b].start_ns : queued)
                    fail_msg("seed %lu has the order of ops %u and %u wrong", seed, a, b);
            }
        }
        oracle_free(oracle);
        both_free(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_become_commands_without_blocked_time),
        cmocka_unit_test(a_blocking_copy_is_a_launch_and_a_wait),
        cmocka_unit_test(a_full_queue_is_not_host_work),
        cmocka_unit_test(a_loop_of_queries_is_one_wait),
        cmocka_unit_test(the_legacy_stream_waits_through_events),
        cmocka_unit_test(a_hand_off_is_waiting_and_not_work),
        cmocka_unit_test(streams_events_and_host_waits_have_their_edges),
        cmocka_unit_test(a_device_sync_only_happens_to_cover_another_threads_work),
        cmocka_unit_test(a_cuda_graph_has_graph_edges),
        cmocka_unit_test(a_collective_is_a_barrier_between_its_members),
        cmocka_unit_test(a_thread_without_steps_follows_the_worker),
        cmocka_unit_test(an_op_with_no_call_keeps_its_place_on_its_stream),
        cmocka_unit_test(ops_with_no_calls_at_all_keep_their_times),
        cmocka_unit_test(a_graph_launch_takes_few_streams_and_reuses_them),
        cmocka_unit_test(without_edges_the_nodes_keep_their_streams_order),
        cmocka_unit_test(overlap_on_a_stream_is_kept),
        cmocka_unit_test(the_check_finds_broken_rules),
        cmocka_unit_test(every_edge_follows_from_the_graph_and_none_is_made_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
