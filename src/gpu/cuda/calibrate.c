#include "gpu/calibrate.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/child.h"
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "gpu/cuda/microbench.h"

enum {
    TRIES = 9,
    CHAIN = 256, /* fits in a stream's queue */
    SMALL_GRAPH = 4,
    LARGE_GRAPH = 512,
    WIDE_THREADS = 256,
    CONTENDERS = 4,
    HOST_COPY_BYTES = 64 << 20,
    DEVICE_COPY_BYTES = 256 << 20,
    SMALL_COPY_BYTES = 256,
    /* Far longer than it takes to fill a stream's queue. */
    QUEUE_GATE_NS = 100 * NS_PER_MS,
    /* The experiment on time slices: a chain of short kernels, beside another process's long one.
     */
    SLICE_KERNELS = 1000,
    SLICE_HOLD_NS = 40 * NS_PER_US,
    OCCUPY_NS = 300 * NS_PER_MS,
    SHORTEST_TURN_NS = 200 * NS_PER_US,
};

enum calibration_request {
    REQUEST_OPEN,
    REQUEST_MEASURE,
    REQUEST_OCCUPY,
    REQUEST_MEASURE_SLICES,
};

struct calibration {
    int ordinal;
    struct gpu_profile *profile; /* shared */
    struct microbench bench;     /* each child's own */
};

static const struct work empty = {.grid = GRID_SMALLEST};

/* One try of an experiment, which gives a time. */
typedef int experiment(struct microbench *bench, int64_t *time_ns, struct error *err);

static int median_measure(struct microbench *bench, experiment *try, int64_t *median_ns,
                          struct error *err)
{
    int64_t times[TRIES];

    for (int i = 0; i < TRIES; i++) {
        if (try(bench, &times[i], err) || microbench_collect(bench, 1, err))
            return -1;
    }
    *median_ns = times_median(times, TRIES);
    return 0;
}

static int launch_try(struct microbench *bench, int64_t *time_ns, struct error *err)
{
    int64_t start_ns = time_now_ns();

    for (int i = 0; i < CHAIN; i++) {
        if (microbench_launch(bench, 0, &empty, 0, err))
            return -1;
    }
    *time_ns = (time_now_ns() - start_ns) / CHAIN;
    return 0;
}

static int round_trip_try(struct microbench *bench, int64_t *time_ns, struct error *err)
{
    int64_t start_ns = time_now_ns();

    for (int i = 0; i < CHAIN; i++) {
        if (microbench_launch(bench, 0, &empty, 0, err) ||
            CU(err, cuStreamSynchronize, bench->streams[0]))
            return -1;
    }
    *time_ns = (time_now_ns() - start_ns) / CHAIN;
    return 0;
}

/* The driver takes short cuts for a record or wait that orders nothing new, so each follows a
 * launch that has yet to run. */
static int event_calls_measure(struct microbench *bench, struct gpu_profile *profile,
                               struct error *err)
{
    int64_t records[CHAIN], waits[CHAIN];

    if (microbench_gate(bench, CHAIN, err))
        return -1;
    for (int i = 0; i < CHAIN; i++) {
        if (microbench_launch(bench, i % 2, &empty, 0, err))
            return -1;

        int64_t start_ns = time_now_ns();

        if (CU(err, cuEventRecord, bench->event, bench->streams[i % 2]))
            return -1;

        int64_t recorded_ns = time_now_ns();

        if (CU(err, cuStreamWaitEvent, bench->streams[!(i % 2)], bench->event, 0))
            return -1;
        waits[i] = time_now_ns() - recorded_ns;
        records[i] = recorded_ns - start_ns;
    }
    profile->record_ns = times_median(records, CHAIN);
    profile->stream_wait_ns = times_median(waits, CHAIN);
    return microbench_collect(bench, 1, err);
}

static int graph_launch_time(struct microbench *bench, uint32_t nodes, int64_t *median_ns,
                             struct error *err)
{
    int64_t times[TRIES];
    CUgraphExec graph;

    if (microbench_build_graph(bench, &empty, nodes, &graph, err))
        return -1;
    for (int i = 0; i < TRIES; i++) {
        int64_t start_ns = time_now_ns();

        if (CU(err, cuGraphLaunch, graph, bench->streams[0]))
            return -1;
        times[i] = time_now_ns() - start_ns;
        if (CU(err, cuStreamSynchronize, bench->streams[0]))
            return -1;
    }
    *median_ns = times_median(times, TRIES);
    return CU(err, cuGraphExecDestroy, graph);
}

static int graph_launch_measure(struct microbench *bench, struct gpu_profile *profile,
                                struct error *err)
{
    int64_t small_ns, large_ns;

    if (graph_launch_time(bench, SMALL_GRAPH, &small_ns, err) ||
        graph_launch_time(bench, LARGE_GRAPH, &large_ns, err))
        return -1;
    profile->graph_launch_node_ns = MAX((large_ns - small_ns) / (LARGE_GRAPH - SMALL_GRAPH), 1);
    profile->graph_launch_ns = MAX(small_ns - SMALL_GRAPH * profile->graph_launch_node_ns, 1);
    return 0;
}

struct contender {
    struct microbench bench; /* with a stream of its own */
    _Atomic int *absent;
    int64_t launch_ns;
    pthread_t thread;
};

static void *contender_run(void *argument)
{
    struct contender *contender = argument;
    struct error err = {0};
    int64_t times[TRIES];

    if (CU(&err, cuCtxSetCurrent, contender->bench.gpu.context))
        child_fail(&err);
    for (--*contender->absent; *contender->absent;)
        sched_yield();
    for (int i = 0; i < TRIES; i++) {
        if (launch_try(&contender->bench, &times[i], &err))
            child_fail(&err);
    }
    contender->launch_ns = times_median(times, TRIES);
    return NULL;
}

static int contention_measure(struct microbench *bench, struct gpu_profile *profile,
                              struct error *err)
{
    struct contender contenders[CONTENDERS];
    _Atomic int absent = CONTENDERS;
    int64_t sum_ns = 0;

    for (struct contender *one = contenders; one < contenders + CONTENDERS; one++) {
        *one = (struct contender){.bench = *bench, .absent = &absent};
        if (CU(err, cuStreamCreateWithPriority, one->bench.streams, CU_STREAM_NON_BLOCKING, 0))
            child_fail(err);

        int failure = pthread_create(&one->thread, NULL, contender_run, one);

        if (failure) {
            error_fill(err, STATUS_MISSING, failure, "cannot start a thread");
            child_fail(err);
        }
    }
    for (int i = 0; i < CONTENDERS; i++) {
        pthread_join(contenders[i].thread, NULL);
        sum_ns += contenders[i].launch_ns;
    }
    profile->contention_ns = MAX((sum_ns / CONTENDERS - profile->launch_ns) / (CONTENDERS - 1), 1);
    return microbench_collect(bench, 1, err);
}

/* Behind a long delay, the first launch that takes a good part of that delay found no room. */
static int queue_depth_measure(struct microbench *bench, struct gpu_profile *profile,
                               struct error *err)
{
    int64_t late_ns = time_now_ns() + QUEUE_GATE_NS;

    if (delay_launch(bench->gpu.delay, bench->streams[0], QUEUE_GATE_NS, err))
        return -1;
    for (int64_t queued = 1, start_ns; (start_ns = time_now_ns()) < late_ns; queued++) {
        if (microbench_launch(bench, 0, &empty, 0, err))
            return -1;
        if (time_now_ns() >= late_ns && late_ns - start_ns > QUEUE_GATE_NS / 10)
            profile->launch_queue_depth = queued;
    }
    return microbench_collect(bench, 1, err);
}

static int gap_measure(struct microbench *bench, struct grid grid, enum chain_link link,
                       int64_t *gap_ns, struct error *err)
{
    const struct work work = {.grid = grid, .hold_ns = MICROBENCH_HOLD_NS};
    struct chain chain;

    if (microbench_time_chain(bench, &work, CHAIN, link, &chain, err))
        return -1;
    *gap_ns = chain.period_ns - work.hold_ns;
    return 0;
}

static int gaps_measure(struct microbench *bench, struct gpu_profile *profile, struct error *err)
{
    struct grid wide = {.threads = WIDE_THREADS, .cluster = 1};

    if (gpu_context_resident(&bench->gpu, &wide, &wide.blocks, err) ||
        gap_measure(bench, GRID_SMALLEST, LINK_STREAM, &profile->kernel_gap_ns, err) ||
        gap_measure(bench, wide, LINK_STREAM, &profile->wide_kernel_gap_ns, err) ||
        gap_measure(bench, GRID_SMALLEST, LINK_GRAPH, &profile->graph_gap_ns, err))
        return -1;
    return gap_measure(bench, GRID_SMALLEST, LINK_EVENT, &profile->hop_ns, err);
}

static int transfers_measure(struct microbench *bench, struct gpu_profile *profile,
                             struct error *err)
{
    const struct work download = {.kind = WORK_DOWNLOAD, .bytes = HOST_COPY_BYTES};
    const struct work small = {.kind = WORK_UPLOAD, .bytes = SMALL_COPY_BYTES};
    const struct {
        int64_t *bytes_per_s;
        enum work_kind kind;
        const struct work *opposite;
    } rates[] = {
        {&profile->memory_bytes_per_s, WORK_DEVICE_COPY, NULL},
        {&profile->upload_bytes_per_s, WORK_UPLOAD, NULL},
        {&profile->download_bytes_per_s, WORK_DOWNLOAD, NULL},
        {&profile->duplex_bytes_per_s, WORK_UPLOAD, &download},
        {&profile->pageable_upload_bytes_per_s, WORK_PAGEABLE_UPLOAD, NULL},
        {&profile->pageable_download_bytes_per_s, WORK_PAGEABLE_DOWNLOAD, NULL},
    };
    int64_t bytes[TRANSFER_KINDS], each_ns;

    for (int kind = 0; kind < TRANSFER_KINDS; kind++)
        bytes[kind] = kind == WORK_DEVICE_COPY ? DEVICE_COPY_BYTES : HOST_COPY_BYTES;
    if (gpu_context_reserve_transfers(&bench->gpu, bytes, err))
        return -1;
    for (size_t i = 0; i < LENGTH(rates); i++) {
        const struct work work = {.kind = rates[i].kind, .bytes = bytes[rates[i].kind]};
        int64_t passes = work.kind == WORK_DEVICE_COPY || rates[i].opposite ? 2 : 1;

        if (microbench_time_transfer(bench, &work, rates[i].opposite, 4, &each_ns, err))
            return -1;
        *rates[i].bytes_per_s = passes * work.bytes * NS_PER_S / each_ns;
    }
    return microbench_time_transfer(bench, &small, NULL, CHAIN, &profile->copy_latency_ns, err);
}

static int costs_measure(struct microbench *bench, struct gpu_profile *profile, struct error *err)
{
    if (CU(err, cuDeviceGetName, profile->name, sizeof profile->name, bench->gpu.device) ||
        queue_depth_measure(bench, profile, err) ||
        median_measure(bench, launch_try, &profile->launch_ns, err) ||
        median_measure(bench, round_trip_try, &profile->round_trip_ns, err) ||
        event_calls_measure(bench, profile, err) || graph_launch_measure(bench, profile, err) ||
        gaps_measure(bench, profile, err) || transfers_measure(bench, profile, err))
        return -1;
    profile->measured = true;
    return contention_measure(bench, profile, err);
}

/* While the other process runs, the chain stands still for that one's turn and two switches. */
static int slices_measure(struct microbench *bench, struct gpu_profile *profile, struct error *err)
{
    const struct work work = {.grid = GRID_SMALLEST, .hold_ns = SLICE_HOLD_NS};
    int64_t period_ns = work.hold_ns + profile->kernel_gap_ns, away_ns = 0;
    uint32_t first = 0, last = 0, turns = 0;

    for (uint32_t i = 0; i < SLICE_KERNELS; i++) {
        if (microbench_launch(bench, 0, &work, i, err))
            return -1;
    }
    if (microbench_collect(bench, SLICE_KERNELS, err))
        return -1;
    for (uint32_t i = 1; i < SLICE_KERNELS; i++) {
        int64_t stopped_ns = bench->stamps[i].start_ns - bench->stamps[i - 1].start_ns - period_ns;

        if (stopped_ns < SHORTEST_TURN_NS)
            continue;
        if (first) {
            away_ns += stopped_ns;
            turns++;
        } else {
            first = i;
        }
        last = i;
    }
    if (turns >= 3) {
        profile->time_slice_ns = (last - first) * period_ns / turns;
        profile->switch_ns = MAX((away_ns / turns - profile->time_slice_ns) / 2, 1);
    }
    return 0;
}

static int request_serve(void *context, uint8_t request, struct error *err)
{
    struct calibration *calibration = context;
    struct microbench *bench = &calibration->bench;
    int count;

    switch (request) {
    case REQUEST_OPEN:
        if (driver_open(err) || CU(err, cuDeviceGetCount, &count))
            return -1;
        if (calibration->ordinal >= count)
            return error_set(err, STATUS_MISSING, "no GPU %d: this machine has %d, from 0",
                             calibration->ordinal, count);
        return microbench_open(bench, calibration->ordinal, err);
    case REQUEST_MEASURE:
        return costs_measure(bench, calibration->profile, err);
    case REQUEST_OCCUPY:
        return delay_launch(bench->gpu.delay, bench->streams[0], OCCUPY_NS, err);
    default:
        return slices_measure(bench, calibration->profile, err);
    }
}

static int request_make(const struct child *child, enum calibration_request request,
                        struct error *err)
{
    return children_ask(child, 1, request, 0, "the calibration", err);
}

int gpu_calibrate(struct gpu_profile *profile, int ordinal, struct warnings *warnings,
                  struct error *err)
{
    struct calibration calibration = {.ordinal = ordinal, .profile = shared_new(sizeof *profile)};
    struct child children[2] = {0}, *measurer = &children[0], *occupier = &children[1];
    struct error shut_out = {0};
    int rc = -1;

    if (child_start(measurer, request_serve, &calibration, err) ||
        child_start(occupier, request_serve, &calibration, err) ||
        request_make(measurer, REQUEST_OPEN, err) || request_make(measurer, REQUEST_MEASURE, err))
        goto done;
    if (!request_make(occupier, REQUEST_OPEN, &shut_out) &&
        (request_make(occupier, REQUEST_OCCUPY, err) ||
         request_make(measurer, REQUEST_MEASURE_SLICES, err)))
        goto done;
    *profile = *calibration.profile;
    if (!profile->time_slice_ns)
        warnings_add(warnings, "time slices were not measured: %s",
                     shut_out.status ? shut_out.text : "two processes took no turns, as under MPS");
    if (!profile->launch_queue_depth)
        warnings_add(warnings, "the depth of the launch queue was not measured: it never filled");
    rc = 0;
done:
    children_stop(children, LENGTH(children));
    shared_free(calibration.profile);
    return rc;
}
