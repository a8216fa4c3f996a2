#include "support/sketch.h"

#include <stdio.h>

#include "base/number.h"
#include "support/must.h"
#include "trace/callname.h"

static uint32_t name_of(struct sketch *sketch, const char *text)
{
    uint32_t name = names_add(&sketch->trace->names, text);

    must(name != NONE);
    return name;
}

struct sketch sketch_new(void)
{
    struct sketch sketch = {.trace = trace_new()};

    must(sketch.trace);
    trace_set_meta(sketch.trace, META_OVERHEAD, "none");
    sketch_thread(&sketch, sketch_process(&sketch, -1, 0));
    return sketch;
}

uint32_t sketch_process(struct sketch *sketch, int32_t rank, uint32_t gpu)
{
    struct trace *trace = sketch->trace;
    uint32_t process = trace->processes.count;
    struct device h100 = {
        .process = process,
        .gpu = gpu,
        .name = name_of(sketch, "NVIDIA H100 80GB HBM3"),
        .memory_bytes = INT64_C(80) << 30,
        .l2_bytes = 50 << 20,
        .compute_major = 9,
        .sm_count = 132,
        .threads_per_sm = 2048,
        .blocks_per_sm = 32,
        .registers_per_sm = 65536,
        .shared_bytes_per_sm = 228 << 10,
    };

    array_push(&trace->processes, (struct process){.pid = 100 + process, .rank = rank});
    array_push(&trace->devices, h100);
    return process;
}

uint32_t sketch_thread(struct sketch *sketch, uint32_t process)
{
    uint32_t thread = sketch->trace->threads.count;

    array_push(&sketch->trace->threads, (struct thread){.tid = 1000 + thread, .process = process});
    return thread;
}

uint32_t sketch_stream(struct sketch *sketch, uint32_t device, int64_t id, enum stream_kind kind)
{
    struct stream stream = {.id = id, .context = 1, .device = device, .kind = kind};

    array_push(&sketch->trace->streams, stream);
    array_push(&sketch->stream_ready_ns, 0);
    return sketch->trace->streams.count - 1;
}

uint32_t sketch_call(struct sketch *sketch, const char *name, uint32_t stream, uint32_t record)
{
    struct call call = CALL_BLANK;

    call.start_ns = sketch->now_ns;
    call.end_ns = sketch->now_ns += SKETCH_CALL_NS;
    call.correlation = sketch->trace->calls.count + 1;
    call.name = name_of(sketch, name);
    call.role = call_name_role(name);
    call.thread = sketch->thread;
    call.stream = stream;
    call.record = record;
    array_push(&sketch->trace->calls, call);
    array_push(&sketch->record_ready_ns, 0);
    return sketch->trace->calls.count - 1;
}

uint32_t sketch_op(struct sketch *sketch, uint32_t stream, enum op_kind kind, const char *name,
                   const struct shape *shape, int64_t duration_ns)
{
    static const char *const calls[OP_KINDS] = {"cudaLaunchKernel", "cudaMemcpyAsync",
                                                "cudaMemsetAsync", "cudaGraphLaunch",
                                                "cudaLaunchKernel"};
    struct op op = OP_BLANK;

    op.call = sketch_call(sketch, calls[kind], stream, NONE);
    op.correlation = op.call + 1;
    op.kind = kind;
    op.name = name_of(sketch, name);
    op.stream = stream;
    op.shape = trace_add_shape(sketch->trace, shape);
    op.start_ns = MAX(sketch->now_ns, sketch->stream_ready_ns.items[stream]);
    op.end_ns = sketch->stream_ready_ns.items[stream] = op.start_ns + duration_ns;
    must(op.shape != NONE);
    array_push(&sketch->trace->ops, op);
    return sketch->trace->ops.count - 1;
}

uint32_t sketch_kernel(struct sketch *sketch, uint32_t stream, const char *name, uint32_t blocks,
                       int64_t duration_ns)
{
    struct shape shape = {.grid = {blocks, 1, 1}, .block = {256, 1, 1}, .registers = 32};

    return sketch_op(sketch, stream, OP_KERNEL, name, &shape, duration_ns);
}

uint32_t sketch_record(struct sketch *sketch, uint32_t stream)
{
    uint32_t record = sketch_call(sketch, "cudaEventRecord", stream, NONE);

    sketch->record_ready_ns.items[record] = sketch->stream_ready_ns.items[stream];
    return record;
}

void sketch_wait(struct sketch *sketch, uint32_t stream, uint32_t record)
{
    int64_t *ready_ns = &sketch->stream_ready_ns.items[stream];

    sketch_call(sketch, "cudaStreamWaitEvent", stream, record);
    *ready_ns = MAX(*ready_ns, sketch->record_ready_ns.items[record]);
}

static void block_until(struct sketch *sketch, uint32_t call, int64_t until_ns)
{
    sketch->trace->calls.items[call].end_ns = sketch->now_ns = MAX(sketch->now_ns, until_ns);
}

void sketch_sync_event(struct sketch *sketch, uint32_t record)
{
    uint32_t call = sketch_call(sketch, "cudaEventSynchronize", NONE, record);

    block_until(sketch, call, sketch->record_ready_ns.items[record]);
}

void sketch_sync(struct sketch *sketch, uint32_t stream)
{
    const char *name = stream == NONE ? "cudaDeviceSynchronize" : "cudaStreamSynchronize";
    uint32_t call = sketch_call(sketch, name, stream, NONE);
    uint32_t process = sketch->trace->threads.items[sketch->thread].process;

    for (uint32_t i = 0; i < sketch->stream_ready_ns.count; i++)
        if (stream == NONE ? trace_stream_device(sketch->trace, i)->process == process
                           : stream == i)
            block_until(sketch, call, sketch->stream_ready_ns.items[i]);
}

void sketch_range(struct sketch *sketch, const char *name, int64_t start_ns)
{
    struct annotation range = {start_ns, sketch->now_ns, name_of(sketch, name), sketch->thread};

    array_push(&sketch->trace->annotations, range);
}

struct trace *sketch_finish(struct sketch *sketch)
{
    struct error err = {0};

    if (trace_finish(sketch->trace, &err)) {
        fprintf(stderr, "%s\n", err.text);
        abort();
    }
    array_free(&sketch->stream_ready_ns);
    array_free(&sketch->record_ready_ns);
    return sketch->trace;
}
