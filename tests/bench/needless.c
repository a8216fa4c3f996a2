/* The CPU time of the whole race check, which is mostly the search for needless waits, on captures
 * with a wait for every two ops: bench-needless [OPS...]. */
#include <stdio.h>
#include <time.h>

#include "base/number.h"
#include "base/random.h"
#include "base/time.h"
#include "model/analysis/races/races.h"
#include "support/must.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

enum {
    STEPS = 6,
    CAPTURED_STEPS = 2,
    BUFFER_BYTES = 4096
};

struct program {
    uint32_t streams;
    bool host_waits;
    uint32_t sharing_percent; /* of the ops that follow a wait, those that need it */
};

/* Work moves to a random other stream after every two ops, and waits for the stream that it left.
 */
static struct trace *trace_make(struct program program, uint32_t step_ops)
{
    struct sketch sketch = sketch_new();

    for (uint32_t i = 0; i < program.streams; i++)
        sketch_stream(&sketch, 0, i, STREAM_NON_BLOCKING);
    for (int step = 0; step < STEPS; step++) {
        struct random random = {1};
        int64_t start_ns = sketch.now_ns;

        for (uint32_t op = 0, stream = 0; op < step_ops; op += 2) {
            uint32_t next =
                (stream + 1 + random_below(&random, program.streams - 1)) % program.streams;

            sketch_kernel(&sketch, stream, "first", 1, 20 * NS_PER_US);
            sketch_kernel(&sketch, stream, "second", 1, 20 * NS_PER_US);
            if (op + 2 >= step_ops)
                sketch_sync(&sketch, NONE);
            else if (program.host_waits)
                sketch_sync(&sketch, stream);
            else
                sketch_wait(&sketch, next, sketch_record(&sketch, stream));
            stream = next;
        }
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch_finish(&sketch);
}

/* Each op reads the same weights and writes a buffer of its own. Some read the previous op's. */
static void accesses_add(struct trace *trace, struct program program, uint32_t step_ops)
{
    for (uint32_t op = 0; op < trace->capture->captured_ops.count; op++) {
        uint32_t place = op % step_ops;
        uint64_t own = SKETCH_DEVICE + BUFFER_BYTES * (place + UINT64_C(1));

        sketch_mem_access(trace, op, ACCESS_READ, SKETCH_DEVICE, BUFFER_BYTES);
        if (place && random_below(&(struct random){place}, 100) < program.sharing_percent)
            sketch_mem_access(trace, op, ACCESS_READ, own - BUFFER_BYTES, BUFFER_BYTES);
        sketch_mem_access(trace, op, ACCESS_WRITE, own, BUFFER_BYTES);
    }
}

static void measure(struct program program, uint32_t ops)
{
    uint32_t step_ops = 2 * DIVIDE_UP(ops, 2 * CAPTURED_STEPS), needless = 0;
    struct trace *trace = trace_make(program, step_ops);
    struct races races = {0};

    sketch_capture(trace, STEPS / 2, CAPTURED_STEPS);
    accesses_add(trace, program, step_ops);

    struct model *model = sketch_model(trace);
    clock_t since = clock();

    must(!races_find(&races, model, 0, &(struct error){0}));
    array_each (wait, &races.needless)
        needless += wait->count;
    printf("%7u  %7u  %-7s  %6u%%  %6u of %-6u  %4u  %5.2f\n", trace->capture->captured_ops.count,
           program.streams, program.host_waits ? "host" : "stream", program.sharing_percent,
           needless, step_ops / 2, races.needless.count,
           (double)(clock() - since) / CLOCKS_PER_SEC);
    races_free(&races);
    sketch_model_free(model);
}

static void programs_measure(uint32_t ops)
{
    static const struct program programs[] = {
        {2, false, 0}, {2, false, 50}, {2, false, 100}, {2, true, 50},
        {8, false, 0}, {8, false, 50}, {8, true, 50},
    };

    for (size_t i = 0; i < LENGTH(programs); i++)
        measure(programs[i], ops);
}

int main(int argc, char **argv)
{
    puts("    ops  streams  waiting  sharing  needless a step   rows  CPU s");
    if (argc < 2)
        programs_measure(20000);
    for (int i = 1; i < argc; i++) {
        int64_t ops;

        if (!integer_parse(argv[i], 4, 500000, &ops)) {
            fprintf(stderr, "%s is no number of ops from 4 to 500000\n", argv[i]);
            return STATUS_INPUT;
        }
        programs_measure((uint32_t)ops);
    }
    return 0;
}
