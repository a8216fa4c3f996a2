/* Planned against measured times of the stand-in and delay kernels. Needs a GPU.
 *
 * Usage: bench-stand_in [LONGEST DELAY, default 100ms] */
#include <stdio.h>

#ifdef WEIR_HAVE_CUDA

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "gpu/cuda/microbench.h"
#include "replay/plan/work.h"
#include "support/sketch.h"

static const struct shape shapes[] = {
    {.grid = {1}, .block = {32}, .registers = 16},
    {.grid = {32}, .block = {256}, .registers = 40},
    {.grid = {8}, .block = {1024}, .registers = 64},
    {.grid = {1056}, .block = {256}, .registers = 32},
    {.grid = {132}, .block = {384}, .registers = 168, .shared_bytes = 200000},
    {.grid = {132}, .block = {384}, .registers = 168, .shared_bytes = 200000, .cluster = {4}},
    {.grid = {300}, .block = {256}, .registers = 255, .shared_bytes = 49152},
    {.grid = {4000}, .block = {32}, .registers = 32},
    {.grid = {2112}, .block = {128}, .registers = 32},
    {.grid = {4096}, .block = {1024}, .registers = 32},
    {.grid = {1000000}, .block = {128}, .registers = 48},
};

static const int64_t durations_ns[] = {1200, 2000, 4000, 12000, 50000, 1000000};

static struct trace *trace_make(void)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);

    for (size_t i = 0; i < LENGTH(shapes); i++)
        sketch_op(&sketch, stream, OP_KERNEL, "kernel", &shapes[i], NS_PER_MS);
    return sketch_finish(&sketch);
}

static int stand_in_print(struct microbench *bench, const struct gpu_costs *costs,
                          const struct trace *trace, uint32_t op, int64_t duration_ns,
                          struct error *err)
{
    const struct graph graph = {.trace = trace};
    struct task task = {.op = op, .kind = OP_KERNEL};
    struct work work = work_of(
        &graph, &task, (struct task_timing){.duration_ns = duration_ns, .gap_ns = GAP_NATURAL},
        false, costs);
    uint32_t count = duration_ns < NS_PER_MS ? 64 : 4;
    struct chain plain, graphed, overlapped;

    task.flags = TASK_OVERLAPPED;

    struct work early =
        work_of(&graph, &task, (struct task_timing){.duration_ns = duration_ns}, false, costs);

    if (microbench_time_chain(bench, &work, count, LINK_STREAM, &plain, err) ||
        microbench_time_chain(bench, &work, count, LINK_GRAPH, &graphed, err) ||
        microbench_time_chain(bench, &early, count, LINK_STREAM, &overlapped, err))
        return -1;
    printf("%10ld %8u %+10ld %+10ld %+10ld %+10ld\n", duration_ns, work.grid.blocks,
           plain.stamped_ns + work.margin_ns - duration_ns,
           plain.period_ns - costs->gap_ns - duration_ns, graphed.period_ns - duration_ns,
           overlapped.period_ns - duration_ns);
    return 0;
}

static int stand_ins_print(struct microbench *bench, const struct gpu_costs *costs,
                           const struct trace *trace, struct error *err)
{
    printf("%s: a launch takes the host %ld ns; kernels of a stream are %ld ns apart\n"
           "Times in ns. Errors of the reported duration, and of the period in a stream (without "
           "that gap), in a graph and with overlap.\n",
           costs->name, costs->launch_ns, costs->gap_ns);
    array_each (op, &trace->ops) {
        const struct grid_cost *cost = &costs->shapes[op->shape];

        printf("\n%u blocks of %u threads, %u registers, %u shared bytes, clusters of %u: %u "
               "resident, %ld fixed, %ld a wave\n%10s %8s %10s %10s %10s %10s\n",
               cost->grid.blocks, cost->grid.threads, cost->grid.registers, cost->grid.shared_bytes,
               cost->grid.cluster, cost->resident, cost->fixed_ns, cost->wave_ns, "planned",
               "blocks", "reported", "stream", "graph", "overlap");
        for (size_t i = 0; i < LENGTH(durations_ns); i++) {
            if (stand_in_print(bench, costs, trace, array_index(&trace->ops, op), durations_ns[i],
                               err))
                return -1;
        }
    }
    return 0;
}

/* The time between two stamps that have a delay between them. */
static int delay_time(struct microbench *bench, int64_t delay_ns, int64_t *time_ns,
                      struct error *err)
{
    const struct work marker = {.grid = GRID_SMALLEST};
    int64_t times[9];
    size_t tries = delay_ns < NS_PER_MS ? LENGTH(times) : 1;

    for (size_t i = 0; i < tries; i++) {
        if (microbench_gate(bench, 3, err) || microbench_launch(bench, 0, &marker, 0, err) ||
            delay_launch(bench->gpu.delay, bench->streams[0], delay_ns, err) ||
            microbench_launch(bench, 0, &marker, 1, err) || microbench_collect(bench, 2, err))
            return -1;
        times[i] = bench->stamps[1].start_ns - bench->stamps[0].end_ns;
    }
    *time_ns = times_median(times, tries);
    return 0;
}

static int delays_print(struct microbench *bench, int64_t longest_ns, struct error *err)
{
    int64_t empty_ns, time_ns;

    if (delay_time(bench, 0, &empty_ns, err))
        return -1;
    printf("\n%14s %10s\n", "delay", "error");
    for (int64_t delay_ns = 5 * NS_PER_US;; delay_ns = MIN(delay_ns * 10, longest_ns)) {
        if (delay_time(bench, delay_ns, &time_ns, err))
            return -1;
        printf("%14ld %+10ld\n", delay_ns, time_ns - empty_ns - delay_ns);
        if (delay_ns >= longest_ns)
            return 0;
    }
}

int main(int argc, char **argv)
{
    static struct microbench bench;
    struct error err = {0};
    struct trace *trace = trace_make();
    struct gpu_costs *costs = calloc(1, gpu_costs_size(trace));
    int64_t longest_ns = 100 * NS_PER_MS;

    if (!costs)
        error_memory(&err);
    else if ((argc < 2 || !duration_parse(argv[1], &longest_ns, &err)) &&
             !gpu_costs_measure(costs, trace, &err) && !microbench_open(&bench, 0, &err) &&
             !stand_ins_print(&bench, costs, trace, &err))
        delays_print(&bench, longest_ns, &err);
    if (err.status)
        fprintf(stderr, "%s\n", err.text);
    free(costs);
    trace_free(trace);
    return (int)err.status;
}

#else

int main(void)
{
    fputs("built without a CUDA toolkit\n", stderr);
    return 3;
}

#endif
