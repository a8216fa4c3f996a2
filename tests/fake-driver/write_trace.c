/* Writes small traces whose replayed times can be worked out by hand. Each has STEPS steps.
 * A number in place of a name gives the random trace of that seed.
 *
 * Usage: write-trace NAME|SEED FILE */
#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "trace/store/store.h"

enum {
    STEPS = 6,
    BRANCHES = 4,
};

static uint32_t stream_add(struct sketch *sketch, uint32_t device)
{
    return sketch_stream(sketch, device, 7 + sketch->trace->streams.count, STREAM_NON_BLOCKING);
}

static void step_end(struct sketch *sketch, uint32_t stream, int64_t start_ns)
{
    sketch_sync(sketch, stream);
    sketch_range(sketch, "step", start_ns);
}

/* An hour of set-up, then steps of 5 ms in ten kernels. */
static void chain_build(struct sketch *sketch)
{
    uint32_t stream = stream_add(sketch, 0);

    sketch_kernel(sketch, stream, "fill", 1, 10 * NS_PER_US);
    sketch->now_ns += 3600 * NS_PER_S;
    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        for (int i = 0; i < 10; i++)
            sketch_kernel(sketch, stream, i ? "layer" : "embed", 1 + 300 * i, 500 * NS_PER_US);
        step_end(sketch, stream, start_ns);
    }
}

/* Steps of 5 ms: two kernels, and between them 3 ms that nothing explains. */
static void stalled_build(struct sketch *sketch)
{
    uint32_t stream = stream_add(sketch, 0);

    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        sketch_kernel(sketch, stream, "before", 1, NS_PER_MS);
        sketch->stream_ready_ns.items[stream] += 3 * NS_PER_MS;
        sketch_kernel(sketch, stream, "after", 1, NS_PER_MS);
        step_end(sketch, stream, start_ns);
    }
}

/* Steps of 5 ms, in which the host takes 25 us for each kernel of 3 us. */
static void hostbound_build(struct sketch *sketch)
{
    uint32_t stream = stream_add(sketch, 0);

    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        for (int i = 0; i < 200; i++) {
            sketch->now_ns += 25 * NS_PER_US - SKETCH_CALL_NS;
            sketch_kernel(sketch, stream, "small", 32, 3 * NS_PER_US);
        }
        step_end(sketch, stream, start_ns);
    }
}

/* Four branches of 4 ms side by side, each a kernel of that many BLOCKS. */
static void forks_sketch(struct sketch *sketch, uint32_t blocks)
{
    uint32_t trunk = stream_add(sketch, 0);

    for (int i = 0; i < BRANCHES; i++)
        stream_add(sketch, 0);
    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        sketch_kernel(sketch, trunk, "fork", 1, 5 * NS_PER_US);

        uint32_t forked = sketch_record(sketch, trunk);

        for (uint32_t side = trunk + 1; side <= trunk + BRANCHES; side++) {
            sketch_wait(sketch, side, forked);
            sketch_kernel(sketch, side, "branch", blocks, 4 * NS_PER_MS);
        }
        for (uint32_t side = trunk + 1; side <= trunk + BRANCHES; side++)
            sketch_wait(sketch, trunk, sketch_record(sketch, side));
        sketch_kernel(sketch, trunk, "join", 1, 5 * NS_PER_US);
        step_end(sketch, trunk, start_ns);
    }
}

/* Kernels that the model takes not to have slowed each other. */
static void branches_build(struct sketch *sketch)
{
    forks_sketch(sketch, 8);
    array_each (op, &sketch->trace->ops)
        op->flags |= OP_STAND_IN;
}

/* Kernels that fit side by side, and that it takes to have competed for memory. */
static void crowded_build(struct sketch *sketch)
{
    forks_sketch(sketch, 200);
}

/* Kernels that each fill an H100 a hundred times, which no GPU ran side by side. Their times alone
 * are given, as the model could not tell them from such a recording. */
static void wide_build(struct sketch *sketch)
{
    forks_sketch(sketch, 100 * 132 * 8);
    array_each (op, &sketch->trace->ops) {
        op->alone_ns = op->end_ns - op->start_ns;
        op->flags |= OP_STAND_IN;
    }
}

static void copy_sketch(struct sketch *sketch, uint32_t stream, enum direction direction,
                        uint8_t flags, int64_t bytes, int64_t duration_ns)
{
    const struct shape shape = {.bytes = bytes, .direction = direction, .flags = flags};

    sketch_op(sketch, stream, direction ? OP_COPY : OP_SET, direction_names[direction], &shape,
              duration_ns);
}

/* Every kind of transfer, around a kernel of 1 ms, at the fake driver's speeds: 6.2 ms. */
static void copies_build(struct sketch *sketch)
{
    uint32_t stream = stream_add(sketch, 0);

    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        /* First, so that no copy that a busy machine timed as too slow can crowd it out. */
        copy_sketch(sketch, stream, DIRECTION_HTOD, 0, 100000000, 2 * NS_PER_MS);
        copy_sketch(sketch, stream, DIRECTION_HTOD, SHAPE_PAGEABLE, 10000000, NS_PER_MS);
        copy_sketch(sketch, stream, DIRECTION_NONE, 0, 100000000, 100 * NS_PER_US);
        sketch_kernel(sketch, stream, "compute", 64, NS_PER_MS);
        copy_sketch(sketch, stream, DIRECTION_DTOD, 0, 100000000, 100 * NS_PER_US);
        copy_sketch(sketch, stream, DIRECTION_PEER, 0, 100000000, NS_PER_MS);
        copy_sketch(sketch, stream, DIRECTION_DTOH, 0, 50000000, NS_PER_MS);
        step_end(sketch, stream, start_ns);
    }
}

/* Steps of 6 ms on one stream, whose middle third a second thread launches. */
static void threads_build(struct sketch *sketch)
{
    uint32_t stream = stream_add(sketch, 0), helper = sketch_thread(sketch, 0);
    const char *const names[] = {"forward", "backward", "update"};

    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch->now_ns;

        for (int i = 0; i < 12; i++) {
            sketch->thread = i / 4 == 1 ? helper : 0;
            sketch->now_ns += 20 * NS_PER_US;
            sketch_kernel(sketch, stream, names[i / 4], 16, 500 * NS_PER_US);
        }
        step_end(sketch, stream, start_ns);
    }
}

/* Two ranks that compute for 2 and 4 ms, and then meet in a collective of 1 ms. */
static void job_build(struct sketch *sketch, uint32_t second_gpu)
{
    struct trace *trace = sketch->trace;

    trace->processes.items[0].rank = 0;
    sketch_thread(sketch, sketch_process(sketch, 1, second_gpu));
    for (uint32_t rank = 0; rank < 2; rank++) {
        uint32_t stream = stream_add(sketch, rank);

        sketch->thread = rank;
        sketch->now_ns = 0;
        for (uint32_t step = 0; step < STEPS; step++) {
            int64_t start_ns = sketch->now_ns;

            sketch_kernel(sketch, stream, "compute", 64, (rank ? 4 : 2) * NS_PER_MS);

            uint32_t op =
                sketch_kernel(sketch, stream, "ncclAllReduce", 8, (rank ? 1 : 3) * NS_PER_MS);

            trace->ops.items[op].collective = step;
            if (!rank)
                array_push(&trace->collectives, (struct collective){.sequence = step});
            step_end(sketch, stream, start_ns);
        }
    }
}

static void ranks_build(struct sketch *sketch)
{
    job_build(sketch, 1);
}

static void neighbours_build(struct sketch *sketch)
{
    job_build(sketch, 0);
}

static const struct {
    const char *name;
    void (*build)(struct sketch *sketch);
} named_traces[] = {
    {"chain", chain_build},           {"hostbound", hostbound_build}, {"branches", branches_build},
    {"crowded", crowded_build},       {"wide", wide_build},           {"copies", copies_build},
    {"threads", threads_build},       {"stalled", stalled_build},     {"ranks", ranks_build},
    {"neighbours", neighbours_build},
};

/* NULL for an unknown NAME. */
static struct trace *trace_build_named(const char *name)
{
    int64_t seed;

    if (integer_parse(name, 0, INT64_MAX, &seed))
        return random_trace(seed);
    for (size_t i = 0; i < LENGTH(named_traces); i++) {
        if (!strcmp(name, named_traces[i].name)) {
            struct sketch sketch = sketch_new();

            named_traces[i].build(&sketch);
            return sketch_finish(&sketch);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    struct trace *trace = argc == 3 ? trace_build_named(argv[1]) : NULL;
    struct outfile *out = trace ? outfile_open(argv[2], NULL, &err) : NULL;

    if (!trace)
        error_set(&err, STATUS_INPUT, "usage: write-trace NAME|SEED FILE");
    if (!out || trace_save(trace, out, &err))
        fprintf(stderr, "%s\n", err.text);
    outfile_close(out);
    trace_free(trace);
    return (int)err.status;
}
