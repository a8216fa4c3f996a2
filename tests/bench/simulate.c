/* The simulator's speed and memory: bench-simulate [OPS [STREAMS...]]
 *
 * Each row is a program of mixed kernels that forks to its streams and joins them in every step. It
 * runs in a process of its own, so that its peak memory is known. Times are CPU time. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/number.h"
#include "base/random.h"
#include "base/time.h"
#include "model/graph/steps/steps.h"
#include "model/sim/simulate.h"
#include "support/sketch.h"

enum {
    BRANCH_OPS = 32,
    REPEATS = 3,
};

static const struct kind {
    const char *name;
    struct shape shape;
    int64_t duration_ns;
} kinds[] = {
    {"tiny", {.grid = {1, 1, 1}, .block = {128, 1, 1}, .registers = 32}, 2000},
    {"small", {.grid = {16, 1, 1}, .block = {128, 1, 1}, .registers = 32}, 8000},
    {"narrow", {.grid = {8, 1, 1}, .block = {1024, 1, 1}, .registers = 32}, 60000},
    {"norm", {.grid = {32, 1, 1}, .block = {128, 1, 1}, .registers = 40}, 30000},
    {"gemm", {.grid = {64, 1, 1}, .block = {384, 1, 1}, .registers = 168}, 20000},
    {"add", {.grid = {8192, 1, 1}, .block = {128, 1, 1}, .registers = 32}, 15000},
};

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static struct trace *program_new(uint32_t ops, uint32_t streams)
{
    struct sketch sketch = sketch_new();
    struct random random = {1};

    for (uint32_t i = 0; i < streams; i++)
        sketch_stream(&sketch, 0, i, STREAM_NON_BLOCKING);
    while (sketch.trace->ops.count < ops) {
        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, 0, "prepare", 1, 2000);

        uint32_t fork = sketch_record(&sketch, 0);

        for (uint32_t stream = 1; stream < streams; stream++)
            sketch_wait(&sketch, stream, fork);
        for (uint32_t i = 0; i < BRANCH_OPS * streams; i++) {
            const struct kind *kind = &kinds[random_below(&random, LENGTH(kinds))];

            sketch_op(&sketch, i % streams, OP_KERNEL, kind->name, &kind->shape, kind->duration_ns);
        }
        for (uint32_t stream = 1; stream < streams; stream++)
            sketch_wait(&sketch, 0, sketch_record(&sketch, stream));
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch_finish(&sketch);
}

/* The least time of a few runs of GRAPH, or -1. */
static double run_seconds(const struct model *model, const struct graph *graph, struct error *err)
{
    double least = -1;

    for (int i = 0; i < REPEATS; i++) {
        double start = cpu_seconds();
        struct run *run = simulate_graph(model, graph, err);
        double taken = cpu_seconds() - start;

        if (!run)
            return -1;
        run_free(run);
        least = i ? MIN(least, taken) : taken;
    }
    return least;
}

static int row_print(uint32_t wanted_ops, uint32_t streams, struct error *err)
{
    struct trace *trace = program_new(wanted_ops, streams);
    struct model *model = NULL;
    struct graph *graph = NULL;
    struct rusage usage;
    double ops = trace->ops.count;
    int rc = -1;

    if (steps_find(trace, NULL, NULL, err))
        goto done;

    double start = cpu_seconds();

    model = model_new(trace, &(struct model_options){0}, NULL, err);

    double model_seconds = cpu_seconds() - start;

    graph = model ? graph_copy(model->graph) : NULL;
    if (!graph)
        goto done;
    /* Far longer kernels keep all streams busy and the launch queues full. */
    array_each (task, &graph->tasks)
        task->duration_ns *= 20;

    double recorded = run_seconds(model, model->graph, err), busy = run_seconds(model, graph, err);

    if (recorded < 0 || busy < 0 || getrusage(RUSAGE_SELF, &usage))
        goto done;
    printf("%10.0f %8u %12.2f %12.2f %12.2f %10.0f\n", ops, streams, ops / model_seconds / 1e6,
           ops / recorded / 1e6, ops / busy / 1e6, (double)usage.ru_maxrss * 1024 / ops);
    rc = 0;
done:
    graph_free(graph);
    model_free(model);
    trace_free(trace);
    return rc;
}

static int row_fork(uint32_t ops, uint32_t streams)
{
    int status;

    fflush(stdout);

    pid_t child = fork();

    if (!child) {
        struct error err = {0};
        int rc = row_print(ops, streams, &err);

        if (rc)
            fprintf(stderr, "%s\n", err.text);
        exit(rc != 0);
    }
    return child < 0 || waitpid(child, &status, 0) < 0 || status ? -1 : 0;
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {"1", "8", "32", "256"};
    const char *const *counts = argc > 2 ? (const char *const *)argv + 2 : usual;
    size_t rows = argc > 2 ? (size_t)argc - 2 : LENGTH(usual);
    int64_t ops = 1000000, streams;

    printf("%19s %38s\n", "", "million ops a second");
    printf("%10s %8s %12s %12s %12s %10s\n", "ops", "streams", "model", "as recorded", "saturated",
           "bytes/op");
    for (size_t i = 0; i < rows; i++) {
        if ((argc > 1 && !integer_parse(argv[1], 1, 100000000, &ops)) ||
            !integer_parse(counts[i], 1, 4096, &streams)) {
            fputs("usage: bench-simulate [OPS [STREAMS...]]\n", stderr);
            return 2;
        }
        if (row_fork((uint32_t)ops, (uint32_t)streams))
            return 1;
    }
    return 0;
}
