/* bench-synthetic OPS OUTPUT [--python]: writes a trace of at least OPS ops, shaped like a
 * recording of a model whose layers fork over four streams, for the benchmarks and tests that need
 * a large one. With --python, each call has a stack, and the recorder's cost counts as measured. */
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/random.h"
#include "model/graph/steps/steps.h"
#include "support/sketch.h"
#include "trace/stacks.h"
#include "trace/store/store.h"

enum {
    STREAMS = 4,
    LAYERS = 5,
    BRANCH_KERNELS = 12,
    KERNEL_NAMES = 96,
    STACK_DEPTH = 20,
};

static void kernel_add(struct sketch *sketch, struct random *random, uint32_t stream, uint32_t kind)
{
    char name[256];

    snprintf(name, sizeof name,
             "void at::native::kernel_%u<4, at::native::BinaryFunctor<float, float, float>, "
             "std::array<char*, 3ul> >(int, at::native::BinaryFunctor<float, float, float>)",
             kind % KERNEL_NAMES);
    sketch->now_ns += 1000 + random_below(random, 2000);
    sketch_kernel(sketch, stream, name, 4 + kind % 24,
                  4000 + 6000 * (kind % 7) + random_below(random, 1000));
}

static void layer_add(struct sketch *sketch, struct random *random, uint32_t layer)
{
    int64_t start_ns = sketch->now_ns;
    uint32_t fork = sketch_record(sketch, 0);

    for (uint32_t stream = 1; stream < STREAMS; stream++)
        sketch_wait(sketch, stream, fork);
    for (uint32_t i = 0; i < STREAMS * BRANCH_KERNELS; i++)
        kernel_add(sketch, random, i / BRANCH_KERNELS, layer * STREAMS * BRANCH_KERNELS + i);
    for (uint32_t stream = 1; stream < STREAMS; stream++)
        sketch_wait(sketch, 0, sketch_record(sketch, stream));
    sketch_range(sketch, "layer", start_ns);
}

static void step_add(struct sketch *sketch, struct random *random)
{
    const struct shape upload = {.bytes = 1 << 20, .direction = DIRECTION_HTOD};
    int64_t start_ns = sketch->now_ns;

    sketch_op(sketch, 0, OP_COPY, "Memcpy HtoD (Pinned -> Device)", &upload, 30000);
    sketch_range(sketch, "input", start_ns);
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        layer_add(sketch, random, layer);
    sketch_sync(sketch, 0);
    sketch_range(sketch, "step", start_ns);
}

/* Each call of a step has a stack of its own, through the user's code, a library and PyTorch. */
static uint32_t stack_add(struct trace *trace, uint32_t place)
{
    static const char *const files[] = {
        [FRAME_USER] = "/work/train.py",
        [FRAME_LIBRARY] = "/site-packages/transformers/modeling.py",
        [FRAME_FRAMEWORK] = "/site-packages/torch/nn/modules/module.py",
    };
    struct stack_frame frames[STACK_DEPTH];

    for (uint32_t i = 0; i < STACK_DEPTH; i++) {
        enum frame_kind kind = i >= STACK_DEPTH - 4 ? FRAME_USER
                               : i % 3              ? FRAME_FRAMEWORK
                                                    : FRAME_LIBRARY;

        frames[i] = (struct stack_frame){.file = names_add(&trace->names, files[kind]),
                                         .function = names_add(&trace->names, "forward"),
                                         .line = 100 * i + 1 + (place >> i / 3),
                                         .kind = kind};
    }
    return trace_add_stack(trace, frames, STACK_DEPTH);
}

static void stacks_add(struct trace *trace, uint32_t step_calls)
{
    struct call *calls = trace->calls.items;

    for (uint32_t i = 0; i < trace->calls.count; i++)
        calls[i].stack = i < step_calls ? stack_add(trace, i) : calls[i - step_calls].stack;
}

int main(int argc, char **argv)
{
    struct random random = {0};
    struct error err = {0};
    bool python = argc == 4 && !strcmp(argv[3], "--python");
    int64_t ops;

    if (argc != 3 + python || !integer_parse(argv[1], 1, 100000000, &ops)) {
        fputs("Usage: bench-synthetic OPS OUTPUT [--python]\n", stderr);
        return STATUS_INPUT;
    }

    struct sketch sketch = sketch_new();

    for (int stream = 0; stream < STREAMS; stream++)
        sketch_stream(&sketch, 0, 7 + 6 * stream, STREAM_NON_BLOCKING);
    step_add(&sketch, &random);

    uint32_t step_calls = sketch.trace->calls.count;

    while (sketch.trace->ops.count < ops)
        step_add(&sketch, &random);

    struct trace *trace = sketch_finish(&sketch);
    struct outfile *out = outfile_open(argv[2], NULL, &err);

    /* A recording has these too, and they take room. */
    array_each (call, &trace->calls)
        call->overhead_ns = 500 + random_below(&random, 200);
    array_each (op, &trace->ops)
        op->channel = 8 + op->stream;
    if (python) {
        stacks_add(trace, step_calls);
        trace_set_meta(trace, META_OVERHEAD, "measured");
    }
    if (!out || steps_find(trace, NULL, NULL, &err) || trace_save(trace, out, &err))
        fprintf(stderr, "%s\n", err.text);
    outfile_close(out);
    trace_free(trace);
    return err.status;
}
