/* bench-shapes SHAPE OPS OUTPUT [LANES]: writes a trace of at least OPS ops, in one of the shapes
 * that tempt an analysis into quadratic work. In each, something besides the ops grows with OPS,
 * unless LANES fixes the number of branches or workers. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/random.h"
#include "model/graph/steps/steps.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "trace/store/store.h"

enum {
    REQUEST_OPS = 20,
    BRANCH_OPS = 4,
    OPS_PER_LANE = 400, /* so 100,000 ops have 250 branches or workers */
    CAPTURED_BRANCHES = 16,
    BUFFER_BYTES = 4096,
};

struct program {
    struct sketch sketch;
    struct random random;
    uint32_t ops;   /* wanted */
    uint32_t lanes; /* side by side, in the shapes that have a width */
};

static bool program_is_done(const struct program *program)
{
    return program->sketch.trace->ops.count >= program->ops;
}

static uint32_t stream_add(struct program *program)
{
    return sketch_stream(&program->sketch, 0, 7 + program->sketch.trace->streams.count,
                         STREAM_NON_BLOCKING);
}

static void kernels_add(struct program *program, uint32_t stream, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        char name[32];

        snprintf(name, sizeof name, "kernel_%u", i);
        program->sketch.now_ns += 1000 + random_below(&program->random, 2000);
        sketch_kernel(&program->sketch, stream, name, 4 + i % 8,
                      4000 + 6000 * (i % 5) + random_below(&program->random, 1000));
    }
}

/* A new stream for each request, which ends in cudaDeviceSynchronize. */
static void requests_write(struct program *program)
{
    while (!program_is_done(program)) {
        int64_t start_ns = program->sketch.now_ns;

        kernels_add(program, stream_add(program), REQUEST_OPS);
        sketch_sync(&program->sketch, NONE);
        sketch_range(&program->sketch, "step", start_ns);
    }
}

/* A new thread and a new stream for each request. */
static void handlers_write(struct program *program)
{
    for (; !program_is_done(program); program->sketch.thread = sketch_thread(&program->sketch, 0)) {
        int64_t start_ns = program->sketch.now_ns;
        uint32_t stream = stream_add(program);

        kernels_add(program, stream, REQUEST_OPS);
        sketch_sync(&program->sketch, stream);
        sketch_range(&program->sketch, "step", start_ns);
    }
}

/* Many threads at once, each with a loop on its own stream. They pause for longer as they get
 * more, so that the GPU's load stays the same. */
static void threads_write(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    uint32_t pause_ns = 40000 * program->lanes;

    for (uint32_t lane = 0; lane < program->lanes; lane++) {
        uint32_t stream = stream_add(program);

        sketch->thread = lane ? sketch_thread(sketch, 0) : 0;
        sketch->now_ns = random_below(&program->random, pause_ns);
        for (uint32_t step = 0; step < DIVIDE_UP(program->ops, program->lanes * REQUEST_OPS);
             step++) {
            int64_t start_ns = sketch->now_ns;

            kernels_add(program, stream, REQUEST_OPS);
            sketch_sync(sketch, stream);
            sketch_range(sketch, "step", start_ns);
            sketch->now_ns += pause_ns;
        }
    }
}

/* Each step puts work on many streams, and ends in cudaDeviceSynchronize. */
static void barriers_write(struct program *program)
{
    for (uint32_t lane = 0; lane < program->lanes; lane++)
        stream_add(program);
    while (!program_is_done(program)) {
        int64_t start_ns = program->sketch.now_ns;

        for (uint32_t lane = 0; lane < program->lanes; lane++)
            kernels_add(program, lane, BRANCH_OPS);
        sketch_sync(&program->sketch, NONE);
        sketch_range(&program->sketch, "step", start_ns);
    }
}

/* A new stream for each request, which waits for an idle stream and is joined into it. */
static void relays_write(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    uint32_t relay = stream_add(program);

    while (!program_is_done(program)) {
        int64_t start_ns = sketch->now_ns;
        uint32_t stream = stream_add(program);

        sketch_wait(sketch, stream, sketch_record(sketch, relay));
        kernels_add(program, stream, REQUEST_OPS);
        sketch_wait(sketch, relay, sketch_record(sketch, stream));
        sketch_sync(sketch, relay);
        sketch_range(sketch, "step", start_ns);
    }
}

/* Each step forks to many streams, and joins them. */
static void forks_write(struct program *program)
{
    struct sketch *sketch = &program->sketch;

    for (uint32_t lane = 0; lane <= program->lanes; lane++)
        stream_add(program);
    while (!program_is_done(program)) {
        int64_t start_ns = sketch->now_ns;

        kernels_add(program, 0, 1);

        uint32_t fork = sketch_record(sketch, 0);

        for (uint32_t lane = 1; lane <= program->lanes; lane++) {
            sketch_wait(sketch, lane, fork);
            kernels_add(program, lane, BRANCH_OPS);
        }
        for (uint32_t lane = 1; lane <= program->lanes; lane++)
            sketch_wait(sketch, 0, sketch_record(sketch, lane));
        kernels_add(program, 0, 1);
        sketch_sync(sketch, 0);
        sketch_range(sketch, "step", start_ns);
    }
}

/* Two ranges around each op, each named after a request's random id. */
static void names_write(struct program *program)
{
    struct sketch *sketch = &program->sketch;
    uint32_t stream = stream_add(program);

    while (!program_is_done(program)) {
        int64_t step_ns = sketch->now_ns;

        for (uint32_t i = 0; i < REQUEST_OPS; i++) {
            int64_t start_ns = sketch->now_ns;

            kernels_add(program, stream, 1);
            for (int depth = 0; depth < 2; depth++) {
                char name[32];

                snprintf(name, sizeof name, "request %" PRIx64,
                         hash_mix(sketch->trace->annotations.count));
                sketch_range(sketch, name, start_ns);
            }
        }
        sketch_sync(sketch, stream);
        sketch_range(sketch, "step", step_ns);
    }
}

/* Steps on one stream, whose footprints will show branches that are independent. */
static void capture_write(struct program *program)
{
    uint32_t stream = stream_add(program);

    while (!program_is_done(program)) {
        int64_t start_ns = program->sketch.now_ns;

        for (uint32_t branch = 0; branch < CAPTURED_BRANCHES; branch++)
            kernels_add(program, stream, BRANCH_OPS);
        sketch_sync(&program->sketch, stream);
        sketch_range(&program->sketch, "step", start_ns);
    }
}

static void buffer_use(struct trace *trace, uint32_t captured_op, unsigned access, uint32_t buffer)
{
    uint64_t address = SKETCH_DEVICE + (uint64_t)buffer * 2 * BUFFER_BYTES;

    sketch_pointer(trace, captured_op, address);
    sketch_mem_access(trace, captured_op, access, address, BUFFER_BYTES);
}

/* Captures half of the steps. Each branch has a buffer of its own, and all use one temporary. */
static void footprints_add(struct trace *trace)
{
    sketch_capture(trace, trace->steps.count / 4, trace->steps.count / 2);
    for (uint32_t i = 0; i < trace->capture->captured_ops.count; i++) {
        buffer_use(trace, i, i % BRANCH_OPS ? ACCESS_READ : ACCESS_WRITE, 0);
        buffer_use(trace, i, ACCESS_READ | ACCESS_WRITE, 1 + i / BRANCH_OPS % CAPTURED_BRANCHES);
    }
}

/* Two threads with nothing to order them, and all their steps captured. */
static void workers_write(struct program *program)
{
    program->lanes = 2;
    threads_write(program);
}

/* Each worker reads the same weights, and changes a buffer of its own. */
static void worker_footprints_add(struct trace *trace)
{
    sketch_capture(trace, 0, trace->steps.count);
    for (uint32_t i = 0; i < trace->capture->captured_ops.count; i++) {
        const struct op *op = &trace->ops.items[trace->capture->captured_ops.items[i].op];

        buffer_use(trace, i, ACCESS_READ, 0);
        buffer_use(trace, i, ACCESS_READ | ACCESS_WRITE, 1 + op->stream);
    }
}

static const struct shape_writer {
    const char *name;
    void (*write)(struct program *);
} writers[] = {
    {"requests", requests_write}, {"handlers", handlers_write}, {"threads", threads_write},
    {"barriers", barriers_write}, {"relays", relays_write},     {"forks", forks_write},
    {"names", names_write},       {"capture", capture_write},   {"workers", workers_write},
};

static const struct shape_writer *writer_find(const char *name)
{
    for (size_t i = 0; i < LENGTH(writers); i++)
        if (!strcmp(writers[i].name, name))
            return &writers[i];
    return NULL;
}

int main(int argc, char **argv)
{
    const struct shape_writer *writer = argc == 4 || argc == 5 ? writer_find(argv[1]) : NULL;
    struct error err = {0};
    int64_t ops, lanes = 0;

    if (!writer || !integer_parse(argv[2], OPS_PER_LANE, 10000000, &ops) ||
        (argc == 5 && !integer_parse(argv[4], 1, 10000, &lanes))) {
        fputs("Usage: bench-shapes SHAPE OPS OUTPUT [LANES]\n", stderr);
        return STATUS_INPUT;
    }

    struct program program = {sketch_new(), .ops = ops, .lanes = lanes ?: ops / OPS_PER_LANE};

    writer->write(&program);

    struct trace *trace = sketch_finish(&program.sketch);
    struct outfile *out = outfile_open(argv[3], NULL, &err);
    int rc = out ? steps_find(trace, NULL, NULL, &err) : -1;

    if (!rc && writer->write == capture_write)
        footprints_add(trace);
    if (!rc && writer->write == workers_write)
        worker_footprints_add(trace);
    if (rc || trace_save(trace, out, &err))
        fprintf(stderr, "%s\n", err.text);
    outfile_close(out);
    trace_free(trace);
    return err.status;
}
