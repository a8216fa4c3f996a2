#include "replay/cuda/measure.h"

#include <assert.h>

#include "base/child.h"
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

enum {
    LONGEST_CHAIN = 512,
    SLOW_CALL_NS = 10 * NS_PER_US,
    /* A chain that the host queued too slowly is run again behind a gate twice as long. */
    LONGEST_STRETCH = 1024,
    TRANSFER_TRIES = 3,
};

int lab_open(struct lab *lab, int ordinal, struct error *err)
{
    if (card_open(&lab->card, ordinal, err) || card_reserve_stamps(&lab->card, LAB_STAMPS, err) ||
        CU(err, cuEventCreate, &lab->event, CU_EVENT_DISABLE_TIMING))
        return -1;
    for (size_t i = 0; i < LENGTH(lab->streams); i++) {
        if (CU(err, cuStreamCreateWithPriority, &lab->streams[i], CU_STREAM_NON_BLOCKING, 0) ||
            lab_launch(lab, i, &WORK_MARKER, 0, err))
            return -1;
    }
    if (!(lab->stamps = zeroed_new(LAB_STAMPS, sizeof *lab->stamps)))
        return error_memory(err);
    return lab_gate(lab, 1, err) || lab_collect(lab, 1, err) ? -1 : 0;
}

int lab_gate(struct lab *lab, uint32_t calls, struct error *err)
{
    int64_t gate_ns = (calls + INT64_C(4)) * SLOW_CALL_NS;

    lab->opens_ns = time_now_ns() + gate_ns;
    return delay_launch(lab->card.delay, lab->streams[0], gate_ns, err);
}

int lab_launch(struct lab *lab, int stream, const struct work *work, uint32_t index,
               struct error *err)
{
    struct stand_in_arguments arguments = {.stamp = card_stamp(&lab->card, index)};

    assert(index < LAB_STAMPS);
    return card_stand_in(&lab->card, lab->streams[stream], work, arguments, err);
}

int lab_collect(struct lab *lab, uint32_t count, struct error *err)
{
    lab->queued_ns = time_now_ns();
    child_pulse();
    if (CU(err, cuCtxSynchronize))
        return -1;
    return CU(err, cuMemcpyDtoH, lab->stamps, lab->card.stamps, count * sizeof *lab->stamps);
}

int lab_build_graph(struct lab *lab, const struct work *work, uint32_t count, CUgraphExec *graph,
                    struct error *err)
{
    CUgraph captured;

    if (CU(err, cuStreamBeginCapture, lab->streams[0], CU_STREAM_CAPTURE_MODE_RELAXED))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        if (lab_launch(lab, 0, work, i, err))
            return -1;
    }
    if (CU(err, cuStreamEndCapture, lab->streams[0], &captured) ||
        CU(err, cuGraphInstantiateWithFlags, graph, captured, 0) ||
        CU(err, cuGraphUpload, *graph, lab->streams[0]))
        return -1;
    return CU(err, cuGraphDestroy, captured);
}

/* Has the other stream wait for STREAM. */
static int stream_hand_over(struct lab *lab, int stream, struct error *err)
{
    if (CU(err, cuEventRecord, lab->event, lab->streams[stream]))
        return -1;
    return CU(err, cuStreamWaitEvent, lab->streams[!stream], lab->event, 0);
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

static int graph_chain_run(struct lab *lab, const struct work *work, uint32_t count,
                           uint32_t stretch, struct error *err)
{
    CUgraphExec graph;

    if (lab_build_graph(lab, work, count, &graph, err) || lab_gate(lab, stretch * count / 4, err) ||
        CU(err, cuGraphLaunch, graph, lab->streams[0]) || lab_collect(lab, count, err))
        return -1;
    return CU(err, cuGraphExecDestroy, graph);
}

static int stream_chain_run(struct lab *lab, const struct work *work, uint32_t count, bool hops,
                            uint32_t stretch, int64_t *call_ns, struct error *err)
{
    int64_t times[LONGEST_CHAIN];

    if (lab_gate(lab, stretch * count, err))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        int stream = hops && i % 2;
        int64_t start_ns = time_now_ns();

        if (lab_launch(lab, stream, work, i, err))
            return -1;
        times[i] = time_now_ns() - start_ns;
        if (hops && stream_hand_over(lab, stream, err))
            return -1;
    }
    *call_ns = times_typical(times, count);
    return lab_collect(lab, count, err);
}

static int chain_run(struct lab *lab, const struct work *work, uint32_t count, enum link link,
                     int64_t *call_ns, struct error *err)
{
    for (uint32_t stretch = 1; stretch <= LONGEST_STRETCH; stretch *= 2) {
        if (link == LINK_GRAPH
                ? graph_chain_run(lab, work, count, stretch, err)
                : stream_chain_run(lab, work, count, link == LINK_EVENT, stretch, call_ns, err))
            return -1;
        if (lab->queued_ns <= lab->opens_ns)
            return 0;
    }
    return error_set(err, STATUS_MISSING, "the host is too busy to time the GPU's launches");
}

int lab_time_chain(struct lab *lab, const struct work *work, uint32_t count, enum link link,
                   struct chain *chain, struct error *err)
{
    int64_t periods[LONGEST_CHAIN], stamped[LONGEST_CHAIN];

    assert(count >= 3 && count <= LONGEST_CHAIN);
    *chain = (struct chain){0};
    if (chain_run(lab, work, count, link, &chain->call_ns, err))
        return -1;
    for (uint32_t i = 0; i + 1 < count; i++) {
        periods[i] = lab->stamps[i + 1].start_ns - lab->stamps[i].start_ns;
        stamped[i] = lab->stamps[i].end_ns - lab->stamps[i].start_ns;
    }
    chain->period_ns = times_typical(periods, count - 1);
    chain->stamped_ns = times_typical(stamped, count - 1);
    return 0;
}

static int transfers_run(struct lab *lab, const struct work *work, const struct work *opposite,
                         uint32_t count, struct error *err)
{
    if (lab_gate(lab, 2 * count, err) || lab_launch(lab, 0, &WORK_MARKER, 0, err) ||
        (opposite && stream_hand_over(lab, 0, err)))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        if (card_transfer(&lab->card, lab->streams[0], work, err) ||
            (opposite && card_transfer(&lab->card, lab->streams[1], opposite, err)))
            return -1;
    }
    if ((opposite && stream_hand_over(lab, 1, err)) || lab_launch(lab, 0, &WORK_MARKER, 1, err))
        return -1;
    return lab_collect(lab, 2, err);
}

int lab_time_transfer(struct lab *lab, const struct work *work, const struct work *opposite,
                      uint32_t count, int64_t *each_ns, struct error *err)
{
    int64_t times[TRANSFER_TRIES];

    for (int i = 0; i < TRANSFER_TRIES; i++) {
        if (transfers_run(lab, work, opposite, count, err))
            return -1;
        times[i] = (lab->stamps[1].start_ns - lab->stamps[0].end_ns) / count;
    }
    *each_ns = MAX(times_median(times, TRANSFER_TRIES), 1);
    return 0;
}
