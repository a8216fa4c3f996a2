#include "record/launcher/probe.h"

#include "base/child.h"
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "kernels/delay.h"
#include "record/launcher/folder.h"

enum {
    ROUNDS = 15,
    CALLS = 200
};

/* The recorded side only watches its calls until it makes this one. */
#define OPENING_CALL "cudaStreamQuery"

#define CHAIN_KERNEL_NS (2 * NS_PER_US)
#define GATE_NS (3 * NS_PER_MS) /* longer than the chain takes to launch */

enum {
    TIMED_LAUNCH,
    TIMED_CALL,
    TIMED_OP,
    TIMED_NODE,
    TIMED_WATCH, /* a launch before the window opens */
    TIMINGS
};
enum {
    REQUEST_OPEN,
    REQUEST_WATCH_ROUND,
    REQUEST_ROUND
};

/* Once CUPTI has collected in a process, its launches stay slower. So the plain side is a process
 * that the recorder never entered. */
enum {
    PLAIN,
    RECORDED,
    SIDES
};

/* One process's part, in memory that it shares with the launcher. */
struct side {
    const struct folder *folder; /* to record into, or NULL */
    const char *recorder, *cupti;
    CUstream stream;
    CUfunction delay;
    CUevent mark, begin, end;
    CUgraphExec graph;
    int rounds;
    int64_t times_ns[TIMINGS][ROUNDS];
};

static int graph_make(struct side *side, struct error *err)
{
    CUgraph graph;

    if (CU(err, cuStreamBeginCapture, side->stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return -1;
    for (int i = 0; i < CALLS; i++)
        if (delay_launch(side->delay, side->stream, 0, err))
            return -1;
    if (CU(err, cuStreamEndCapture, side->stream, &graph))
        return -1;
    return CU(err, cuGraphInstantiateWithFlags, &side->graph, graph, 0);
}

static int side_open(struct side *side, struct error *err)
{
    CUdevice device;
    CUcontext context;

    if (side->folder)
        memory_check(setenv(ENV_CUPTI, side->cupti, 1));
    else
        folder_unexport();
    if ((side->folder && folder_export(side->folder, side->recorder, err)) || driver_open(err) ||
        CU(err, cuDeviceGet, &device, 0) || CU(err, cuDevicePrimaryCtxRetain, &context, device) ||
        CU(err, cuCtxSetCurrent, context) || delay_load(&side->delay, err) ||
        CU(err, cuStreamCreateWithPriority, &side->stream, CU_STREAM_NON_BLOCKING, 0) ||
        CU(err, cuEventCreate, &side->mark, CU_EVENT_DISABLE_TIMING) ||
        CU(err, cuEventCreate, &side->begin, 0) || CU(err, cuEventCreate, &side->end, 0))
        return -1;
    return graph_make(side, err);
}

/* The chain waits behind a gate, so that the host's pace is not in its time. */
static int chain_time(struct side *side, struct error *err)
{
    float elapsed_ms;

    if (delay_launch(side->delay, side->stream, GATE_NS, err) ||
        CU(err, cuEventRecord, side->begin, side->stream))
        return -1;
    for (int i = 0; i < CALLS; i++)
        if (delay_launch(side->delay, side->stream, CHAIN_KERNEL_NS, err))
            return -1;
    if (CU(err, cuEventRecord, side->end, side->stream) || CU(err, cuEventSynchronize, side->end) ||
        CU(err, cuEventElapsedTime, &elapsed_ms, side->begin, side->end))
        return -1;
    side->times_ns[TIMED_OP][side->rounds % ROUNDS] =
        (int64_t)(elapsed_ms * (float)NS_PER_MS / CALLS);
    return 0;
}

static int calls_time(struct side *side, int timing, struct error *err)
{
    int64_t start_ns = time_now_ns();

    if (timing == TIMED_NODE && CU(err, cuGraphLaunch, side->graph, side->stream))
        return -1;
    for (int i = 0; timing != TIMED_NODE && i < CALLS; i++)
        if (timing == TIMED_CALL ? CU(err, cuEventRecord, side->mark, side->stream)
                                 : delay_launch(side->delay, side->stream, 0, err))
            return -1;
    side->times_ns[timing][side->rounds % ROUNDS] = (time_now_ns() - start_ns) / CALLS;
    return CU(err, cuStreamSynchronize, side->stream);
}

/* The chain comes first, as it also wakes the core. */
static int side_serve(void *context, uint8_t request, struct error *err)
{
    struct side *side = context;

    if (request == REQUEST_OPEN)
        return side_open(side, err);
    if (request == REQUEST_ROUND && side->rounds == ROUNDS &&
        CU(err, cuStreamQuery, side->stream)) /* which is OPENING_CALL */
        return -1;
    if (chain_time(side, err) ||
        calls_time(side, request == REQUEST_ROUND ? TIMED_LAUNCH : TIMED_WATCH, err))
        return -1;
    if (request == REQUEST_ROUND &&
        (calls_time(side, TIMED_CALL, err) || calls_time(side, TIMED_NODE, err)))
        return -1;
    side->rounds++;
    return 0;
}

static int sides_run(struct side *sides, struct error *err)
{
    static const char doing[] = "measuring the recorder";
    struct child children[SIDES] = {0};
    int rc = child_start(&children[PLAIN], side_serve, &sides[PLAIN], err) ||
                     child_start(&children[RECORDED], side_serve, &sides[RECORDED], err)
                 ? -1
                 : children_ask(children, SIDES, REQUEST_OPEN, 0, doing, err);

    for (int turn = 0; !rc && turn < 2 * ROUNDS * SIDES; turn++)
        rc = children_ask(&children[turn % SIDES], 1,
                          turn < ROUNDS * SIDES ? REQUEST_WATCH_ROUND : REQUEST_ROUND, 0, doing,
                          err);
    children_stop(children, SIDES);
    return rc;
}

/* Without a working recorder the two sides would have been alike, and the cost none. */
static int spool_check(const struct folder *folder, struct error *err)
{
    spool_array spools = {0};
    int rc = spools_list(&spools, folder->path, err);

    if (!rc && !spools.count)
        rc = error_set(err, STATUS_MISSING, "the recorder did not start");
    else if (!rc && spools.items[0].header.problem_claimed)
        rc = error_set(err, STATUS_MISSING, "%s", spools.items[0].header.problem);
    spools_free(&spools);
    return rc;
}

static struct recording_cost cost_of(struct side *sides)
{
    int64_t recorded_ns[TIMINGS], added_ns[TIMINGS];

    for (int timing = 0; timing < TIMINGS; timing++) {
        int64_t plain_ns = times_median(sides[PLAIN].times_ns[timing], ROUNDS);

        recorded_ns[timing] = times_median(sides[RECORDED].times_ns[timing], ROUNDS);
        added_ns[timing] = MAX(recorded_ns[timing] - plain_ns, 0);
    }
    /* What any watched call gains lies outside the times that the recorder takes of it. */
    return (struct recording_cost){.launch_ns = added_ns[TIMED_LAUNCH],
                                   .call_ns = added_ns[TIMED_CALL],
                                   .op_ns = added_ns[TIMED_OP],
                                   .node_ns = added_ns[TIMED_NODE],
                                   .watch_ns = added_ns[TIMED_WATCH],
                                   .typical_ns =
                                       MAX(recorded_ns[TIMED_LAUNCH] - added_ns[TIMED_CALL], 1)};
}

int probe_measure(struct recording_cost *cost, const char *recorder, const char *cupti,
                  struct error *err)
{
    static const struct control control = {
        .wanted = 1, .mode = WINDOW_STEPS, .marker = MARKER_CALL, .pattern = OPENING_CALL};
    struct folder folder;

    if (folder_create(&folder, NULL, &control, err))
        return -1;

    struct side *sides = memory_need(shared_new(SIDES * sizeof *sides));

    sides[RECORDED] = (struct side){.folder = &folder, .recorder = recorder, .cupti = cupti};

    int rc = sides_run(sides, err) ? -1 : spool_check(&folder, err);

    if (!rc)
        *cost = cost_of(sides);
    shared_free(sides);
    folder_close(&folder);
    return rc;
}
