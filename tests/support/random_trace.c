#include "support/random_trace.h"

#include <stdio.h>

#include "base/number.h"
#include "base/random.h"
#include "model/graph/steps/steps.h"
#include "support/must.h"
#include "support/sketch.h"

enum {
    MAIN,
    HELPER,
    SECOND_WORKER,
    SIDE,
    THREADS
};

enum {
    MOST_NODES = 8
};

struct program {
    struct sketch sketch;
    struct random random;
    index_array records;
    uint32_t stream_count, node_streams; /* the latter is the first of MOST_NODES more */
    bool has_helper, has_second_worker, has_side, has_waits, has_graphs, has_releases;
};

static uint32_t below(struct program *program, uint32_t limit)
{
    return random_below(&program->random, limit);
}

static bool one_in(struct program *program, uint32_t odds)
{
    return !below(program, odds);
}

static int64_t duration_pick_ns(struct program *program)
{
    return 1000 + below(program, one_in(program, 4) ? 200000 : 10000);
}

static const char *name_pick(struct program *program)
{
    static const char *const names[] = {"k0", "k1", "k2", "k3", "k4", "k5"};

    return names[below(program, LENGTH(names))];
}

/* Picks a stream for the next call, and makes it wait as the legacy stream's rule says. */
static uint32_t stream_pick(struct program *program)
{
    const struct stream *streams = program->sketch.trace->streams.items;
    int64_t *ready_ns = program->sketch.stream_ready_ns.items;
    uint32_t picked = below(program, program->stream_count);

    for (uint32_t i = 0; i < program->stream_count; i++)
        if (streams[i].device == streams[picked].device &&
            streams[i].kind + streams[picked].kind == STREAM_BLOCKING + STREAM_LEGACY)
            ready_ns[picked] = MAX(ready_ns[picked], ready_ns[i]);
    return picked;
}

static void kernel_launch(struct program *program, uint32_t stream)
{
    const char *name = name_pick(program);
    uint32_t blocks = 1 + below(program, 4);

    sketch_kernel(&program->sketch, stream, name, blocks, duration_pick_ns(program));
}

static void copy_launch(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    uint32_t stream = stream_pick(program);
    struct shape shape = {.bytes = 4096, .direction = DIRECTION_DTOH, .flags = SHAPE_PAGEABLE};
    uint32_t index = sketch_op(sketch, stream, OP_COPY, "copy", &shape, duration_pick_ns(program));
    const struct op *op = &sketch->trace->ops.items[index];
    struct call *call = &sketch->trace->calls.items[op->call];

    call->flags = one_in(program, 2) ? CALL_BLOCKS : CALL_DRAINS;
    call->end_ns = sketch->now_ns = call->flags == CALL_BLOCKS ? op->end_ns : op->start_ns;
}

/* Each node has a stream of its own, so that the edges alone order them. */
static void graph_launch(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    struct trace *trace = sketch->trace;
    uint32_t stream = stream_pick(program), count = 1 + below(program, MOST_NODES);

    if (trace->streams.items[stream].device)
        return;

    uint32_t call = sketch_call(sketch, "cudaGraphLaunch", stream, NONE), first = trace->ops.count;
    int64_t *ready_ns = &sketch->stream_ready_ns.items[stream];
    int64_t start_ns = MAX(*ready_ns, sketch->now_ns);

    for (uint32_t node = 0; node < count; node++) {
        struct op op = OP_BLANK;

        op.start_ns = start_ns;
        for (uint32_t source = first; source < first + node; source++) {
            if (one_in(program, 3)) {
                array_push(&trace->edges, (struct edge){source, first + node, EDGE_GRAPH});
                op.start_ns = MAX(op.start_ns, trace->ops.items[source].end_ns);
            }
        }
        op.end_ns = op.start_ns + duration_pick_ns(program);
        op.name = names_add(&trace->names, name_pick(program));
        op.stream = node ? program->node_streams + node : stream;
        op.call = call;
        op.node = node;
        op.shape = trace_add_shape(trace, &(struct shape){.grid = {1, 1, 1}, .block = {32, 1, 1}});
        must(op.name != NONE && op.shape != NONE);
        array_push(&trace->ops, op);
        *ready_ns = MAX(*ready_ns, op.end_ns);
    }
}

static void host_wait(struct program *program, uint32_t record)
{
    struct sketch *sketch = &program->sketch;
    uint32_t choice = below(program, 4);
    bool alone = !program->has_second_worker && !program->has_side;

    if (choice < 2 && record != NONE)
        sketch_sync_event(sketch, record);
    else
        sketch_sync(sketch, choice == 2 && alone ? NONE : stream_pick(program));
    if (choice == 0 && record != NONE) {
        struct call *call = &sketch->trace->calls.items[sketch->trace->calls.count - 1];

        call->role = CALL_EVENT_QUERY;
        call->name = names_add(&sketch->trace->names, "cudaEventQuery");
        must(call->name != NONE);
    }
}

/* A launch that the profiler missed. Its op keeps the id that the call had. */
static void release(struct program *program)
{
    struct trace *trace = program->sketch.trace;
    uint32_t stream = stream_pick(program);

    if (trace->streams.items[stream].kind != STREAM_NON_BLOCKING)
        return;
    kernel_launch(program, stream);

    struct op *op = &trace->ops.items[trace->ops.count - 1];

    trace->calls.items[op->call].role = CALL_OTHER;
    trace->calls.items[op->call].stream = NONE;
    op->call = NONE;
}

static void action_run(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    uint32_t choice = below(program, 20), known = program->records.count;
    uint32_t record =
        known ? program->records.items[known - 1 - below(program, MIN(known, 4))] : NONE;

    sketch->now_ns += below(program, 3000);
    if (choice < 3)
        array_push(&program->records, sketch_record(sketch, stream_pick(program)));
    else if (choice < 6 && record != NONE)
        sketch_wait(sketch, stream_pick(program), record);
    else if (choice == 6 && program->has_waits)
        host_wait(program, record);
    else if (choice == 7 && program->has_waits)
        copy_launch(program);
    else if (choice == 8 && program->has_graphs)
        graph_launch(program);
    else if (choice == 9 && program->has_releases && sketch->thread == MAIN)
        release(program);
    else if (choice == 10)
        sketch_call(sketch, "cudaGetLastError", NONE, NONE);
    else
        kernel_launch(program, stream_pick(program));
}

static void actions_run(struct program *program, uint32_t thread, uint32_t most)
{
    struct sketch *sketch = &program->sketch;
    uint32_t first = sketch->trace->calls.count;

    sketch->thread = thread;
    for (uint32_t left = 1 + below(program, most); left; left--)
        action_run(program);
    for (uint32_t i = first; thread == HELPER && i < sketch->trace->calls.count; i++)
        sketch->trace->calls.items[i].owner = MAIN;
    sketch->thread = MAIN;
}

static void branches_run(struct program *program)
{
    for (uint32_t left = 2 + below(program, 3); left; left--) {
        int64_t start_ns = program->sketch.now_ns;

        kernel_launch(program, stream_pick(program));
        actions_run(program, MAIN, 3);
        sketch_range(&program->sketch, "branch", start_ns);
        if (one_in(program, 4))
            actions_run(program, program->has_side && one_in(program, 2) ? SIDE : MAIN, 2);
    }
}

static void step_run(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    int64_t start_ns = sketch->now_ns += below(program, 50000);

    for (int i = 0; i < 3; i++)
        kernel_launch(program, stream_pick(program));
    branches_run(program);
    if (program->has_helper)
        actions_run(program, HELPER, 8);

    int64_t second_start_ns = sketch->now_ns;

    for (int turn = 0; turn < 2; turn++) {
        if (program->has_second_worker)
            actions_run(program, SECOND_WORKER, 4);
        actions_run(program, MAIN, 6);
    }
    sketch_range(sketch, "step", start_ns);
    sketch->thread = SECOND_WORKER;
    sketch_range(sketch, "step", second_start_ns);
    sketch->thread = MAIN;
}

static void machine_build(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    struct device second = sketch->trace->devices.items[0];
    bool has_legacy = one_in(program, 2), has_second_gpu = one_in(program, 4);

    second.ordinal = second.gpu = 1;
    if (has_second_gpu)
        array_push(&sketch->trace->devices, second);
    while (sketch->trace->threads.count < THREADS)
        sketch_thread(sketch, 0);
    program->stream_count = program->node_streams = 3 + below(program, 4);
    for (uint32_t i = 0; i < program->stream_count; i++) {
        enum stream_kind kind = one_in(program, 2) ? STREAM_BLOCKING : STREAM_NON_BLOCKING;

        sketch_stream(sketch, has_second_gpu && i >= 3, 10 + i,
                      has_legacy && !i ? STREAM_LEGACY : kind);
    }
    for (uint32_t i = 0; program->has_graphs && i < MOST_NODES; i++)
        sketch_stream(sketch, 0, 100 + i, STREAM_NON_BLOCKING);
}

struct trace *random_trace(uint64_t seed)
{
    struct program program = {.sketch = sketch_new(), .random = {seed}};
    struct error err = {0};

    program.has_helper = one_in(&program, 2);
    program.has_second_worker = one_in(&program, 4);
    program.has_side = one_in(&program, 4);
    program.has_waits = !one_in(&program, 3);
    program.has_graphs = one_in(&program, 2);
    program.has_releases = one_in(&program, 4);
    machine_build(&program);
    for (uint32_t stream = 0; stream < program.stream_count; stream++) {
        kernel_launch(&program, stream);
        sketch_sync(&program.sketch, stream);
    }
    for (uint32_t left = 2 + below(&program, 4); left; left--) {
        step_run(&program);
        if (one_in(&program, 4))
            actions_run(&program, program.has_helper && one_in(&program, 2) ? HELPER : MAIN, 3);
    }
    array_free(&program.records);

    struct trace *trace = sketch_finish(&program.sketch);

    if (steps_find(trace, NULL, NULL, &err)) {
        fprintf(stderr, "%s\n", err.text);
        abort();
    }
    return trace;
}
