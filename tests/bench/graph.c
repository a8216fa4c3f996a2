/* Whether finding steps, building the graph and changing it take linear time: bench-graph [OPS]
 *
 * Times each on a program of OPS ops (10 million if left out) on 256 streams, and on one a tenth as
 * long. Exits with 1 if any takes more than twice as much processor time for an op in the longer.
 */
#include <stdio.h>
#include <time.h>

#include "base/number.h"
#include "model/graph/steps/steps.h"
#include "support/options.h"
#include "support/sketch.h"

enum {
    STREAMS = 256,
    BRANCH_OPS = 4,
    STAGES = 7,
};

static const char *const stages[STAGES] = {
    "steps_find",
    "graph_build",
    "--streams 4",
    "--independent range:branch --streams 256",
    "--delay range:branch=1us",
    "--graph",
    "--workers 2 --as threads",
};

static void branch_run(struct sketch *sketch, uint32_t stream, uint32_t fork)
{
    static const char *const names[BRANCH_OPS] = {"norm", "gemm", "gelu", "add"};

    sketch_wait(sketch, stream, fork);

    int64_t start_ns = sketch->now_ns;

    for (int i = 0; i < BRANCH_OPS; i++)
        sketch_kernel(sketch, stream, names[i], 8, 5000);
    sketch_range(sketch, "branch", start_ns);
    sketch_wait(sketch, 0, sketch_record(sketch, stream));
}

/* No range marks its steps, each of which forks to every stream and joins. */
static struct trace *program_make(int64_t ops)
{
    struct sketch sketch = sketch_new();

    for (int i = 0; i < STREAMS; i++)
        sketch_stream(&sketch, 0, i, STREAM_NON_BLOCKING);
    while (sketch.trace->ops.count < ops) {
        sketch_kernel(&sketch, 0, "embed", 8, 5000);

        uint32_t fork = sketch_record(&sketch, 0);

        for (uint32_t stream = 1; stream < STREAMS; stream++)
            branch_run(&sketch, stream, fork);
        sketch_kernel(&sketch, 0, "head", 8, 5000);
        sketch_kernel(&sketch, 0, "sample", 8, 5000);
        sketch_sync(&sketch, 0);
    }
    return sketch_finish(&sketch);
}

static int stages_time(double *op_ns, int64_t ops, struct error *err)
{
    struct trace *trace = program_make(ops);
    struct gpu_profile gpu;
    struct model model = {.trace = trace, .gpus = &gpu};

    gpu_profile_builtin(&gpu, "", NULL);
    for (int stage = 0; !err->status && stage < STAGES; stage++) {
        clock_t start = clock();

        if (stage == 0)
            steps_find(trace, NULL, NULL, err);
        else if (stage == 1)
            model.graph = graph_build(trace, NULL, err);
        else
            graph_free(graph_with_options(&model, stages[stage], NULL, err));
        op_ns[stage] = 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / trace->ops.count;
    }
    graph_free(model.graph);
    trace_free(trace);
    return err->status ? -1 : 0;
}

int main(int argc, char **argv)
{
    double short_ns[STAGES] = {0}, long_ns[STAGES] = {0};
    struct error err = {0};
    int64_t ops = 10000000;
    bool linear = true;

    if (argc > 1 && !integer_parse(argv[1], 100000, 20000000, &ops))
        error_set(&err, STATUS_INPUT, "OPS is from 100000 to 20000000");
    if (err.status || stages_time(short_ns, ops / 10, &err) || stages_time(long_ns, ops, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return err.status;
    }
    printf("%-42s %9lld %9lld\n", "ns an op, with this many", (long long)ops / 10, (long long)ops);
    for (int stage = 0; stage < STAGES; stage++) {
        printf("%-42s %9.0f %9.0f\n", stages[stage], short_ns[stage], long_ns[stage]);
        linear &= long_ns[stage] <= 2 * short_ns[stage];
    }
    return !linear;
}
