#include "gpu/cuda/microbench.h"

#include <assert.h>

#include "base/child.h"
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

enum {
    LONGEST_CHAIN = 512,
    SLOW_CALL_NS = 10 * NS_PER_US,
    /* A chain that the host queued too slowly is run again behind a gate twice as long. */
    MOST_GATE_FACTOR = 1024,
    TRANSFER_TRIES = 3,
};

int microbench_open(struct microbench *bench, int ordinal, struct error *err)
{
    if (gpu_context_open(&bench->gpu, ordinal, err) ||
        gpu_context_reserve_stamps(&bench->gpu, MICROBENCH_STAMPS, err) ||
        CU(err, cuEventCreate, &bench->event, CU_EVENT_DISABLE_TIMING))
        return -1;
    for (size_t i = 0; i < LENGTH(bench->streams); i++) {
        if (CU(err, cuStreamCreateWithPriority, &bench->streams[i], CU_STREAM_NON_BLOCKING, 0) ||
            microbench_launch(bench, i, &WORK_MARKER, 0, err))
            return -1;
    }
    bench->stamps = zeroed_new(MICROBENCH_STAMPS, sizeof *bench->stamps);
    return microbench_gate(bench, 1, err) || microbench_collect(bench, 1, err) ? -1 : 0;
}

int microbench_gate(struct microbench *bench, uint32_t calls, struct error *err)
{
    int64_t gate_ns = (calls + INT64_C(4)) * SLOW_CALL_NS;

    bench->opens_ns = time_now_ns() + gate_ns;
    return delay_launch(bench->gpu.delay, bench->streams[0], gate_ns, err);
}

int microbench_launch(struct microbench *bench, int stream, const struct work *work, uint32_t index,
                      struct error *err)
{
    struct stand_in_arguments arguments = {.stamp = gpu_context_stamp(&bench->gpu, index)};

    assert(index < MICROBENCH_STAMPS);
    return gpu_context_stand_in(&bench->gpu, bench->streams[stream], work, arguments, err);
}

int microbench_collect(struct microbench *bench, uint32_t count, struct error *err)
{
    bench->queued_ns = time_now_ns();
    child_pulse();
    if (CU(err, cuCtxSynchronize))
        return -1;
    return CU(err, cuMemcpyDtoH, bench->stamps, bench->gpu.stamps, count * sizeof *bench->stamps);
}

int microbench_build_graph(struct microbench *bench, const struct work *work, uint32_t count,
                           CUgraphExec *graph, struct error *err)
{
    CUgraph captured;

    if (CU(err, cuStreamBeginCapture, bench->streams[0], CU_STREAM_CAPTURE_MODE_RELAXED))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        if (microbench_launch(bench, 0, work, i, err))
            return -1;
    }
    if (CU(err, cuStreamEndCapture, bench->streams[0], &captured) ||
        CU(err, cuGraphInstantiateWithFlags, graph, captured, 0) ||
        CU(err, cuGraphUpload, *graph, bench->streams[0]))
        return -1;
    return CU(err, cuGraphDestroy, captured);
}

/* Has the other stream wait for STREAM. */
static int stream_hand_over(struct microbench *bench, int stream, struct error *err)
{
    if (CU(err, cuEventRecord, bench->event, bench->streams[stream]))
        return -1;
    return CU(err, cuStreamWaitEvent, bench->streams[!stream], bench->event, 0);
}

/* The mean of the middle half of TIMES: as robust as a median, but finer than the timer's step. */
static int64_t times_typical(int64_t *times, size_t count)
{
    size_t skipped = count / 4;
    int64_t sum_ns = 0;

    times_sort(times, count);
    for (size_t i = skipped; i < count - skipped; i++)
        sum_ns += times[i];
    return sum_ns / (int64_t)(count - 2 * skipped);
}

static int graph_chain_run(struct microbench *bench, const struct work *work, uint32_t count,
                           uint32_t gate_factor, struct error *err)
{
    CUgraphExec graph;

    if (microbench_build_graph(bench, work, count, &graph, err) ||
        microbench_gate(bench, gate_factor * count / 4, err) ||
        CU(err, cuGraphLaunch, graph, bench->streams[0]) || microbench_collect(bench, count, err))
        return -1;
    return CU(err, cuGraphExecDestroy, graph);
}

static int stream_chain_run(struct microbench *bench, const struct work *work, uint32_t count,
                            bool hops, uint32_t gate_factor, int64_t *call_ns, struct error *err)
{
    int64_t times[LONGEST_CHAIN];

    if (microbench_gate(bench, gate_factor * count, err))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        int stream = hops && i % 2;
        int64_t start_ns = time_now_ns();

        if (microbench_launch(bench, stream, work, i, err))
            return -1;
        times[i] = time_now_ns() - start_ns;
        if (hops && stream_hand_over(bench, stream, err))
            return -1;
    }
    *call_ns = times_typical(times, count);
    return microbench_collect(bench, count, err);
}

static int chain_run(struct microbench *bench, const struct work *work, uint32_t count,
                     enum chain_link link, int64_t *call_ns, struct error *err)
{
    for (uint32_t gate_factor = 1; gate_factor <= MOST_GATE_FACTOR; gate_factor *= 2) {
        if (link == LINK_GRAPH ? graph_chain_run(bench, work, count, gate_factor, err)
                               : stream_chain_run(bench, work, count, link == LINK_EVENT,
                                                  gate_factor, call_ns, err))
            return -1;
        if (bench->queued_ns <= bench->opens_ns)
            return 0;
    }
    return error_set(err, STATUS_MISSING, "the host is too busy to time the GPU's launches");
}

int microbench_time_chain(struct microbench *bench, const struct work *work, uint32_t count,
                          enum chain_link link, struct chain *chain, struct error *err)
{
    int64_t periods[LONGEST_CHAIN], stamped[LONGEST_CHAIN];

    assert(count >= 3 && count <= LONGEST_CHAIN);
    *chain = (struct chain){0};
    if (chain_run(bench, work, count, link, &chain->call_ns, err))
        return -1;
    for (uint32_t i = 0; i + 1 < count; i++) {
        periods[i] = bench->stamps[i + 1].start_ns - bench->stamps[i].start_ns;
        stamped[i] = bench->stamps[i].end_ns - bench->stamps[i].start_ns;
    }
    chain->period_ns = times_typical(periods, count - 1);
    chain->stamped_ns = times_typical(stamped, count - 1);
    return 0;
}

static int transfers_run(struct microbench *bench, const struct work *work,
                         const struct work *opposite, uint32_t count, struct error *err)
{
    if (microbench_gate(bench, 2 * count, err) ||
        microbench_launch(bench, 0, &WORK_MARKER, 0, err) ||
        (opposite && stream_hand_over(bench, 0, err)))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        if (gpu_context_transfer(&bench->gpu, bench->streams[0], work, err) ||
            (opposite && gpu_context_transfer(&bench->gpu, bench->streams[1], opposite, err)))
            return -1;
    }
    if ((opposite && stream_hand_over(bench, 1, err)) ||
        microbench_launch(bench, 0, &WORK_MARKER, 1, err))
        return -1;
    return microbench_collect(bench, 2, err);
}

int microbench_time_transfer(struct microbench *bench, const struct work *work,
                             const struct work *opposite, uint32_t count, int64_t *each_ns,
                             struct error *err)
{
    int64_t times[TRANSFER_TRIES];

    for (int i = 0; i < TRANSFER_TRIES; i++) {
        if (transfers_run(bench, work, opposite, count, err))
            return -1;
        times[i] = (bench->stamps[1].start_ns - bench->stamps[0].end_ns) / count;
    }
    *each_ns = MAX(times_median(times, TRANSFER_TRIES), 1);
    return 0;
}
