/* What each GPU and stream did within the scope's time: when it was busy, with what, and beside
 * what. Each figure is the length of a union or an intersection of the ops' intervals. Ops come in
 * order of start, so a union is measured as it grows, and need not be kept. */
#include "base/number.h"
#include "model/analysis/breakdown/parts.h"
#include "model/graph/collectives.h"

/* Streams that overlap for less of the busy time than this do so only at their edges. */
#define SERIAL_OVERLAP 0.01
/* In a chain, this share of the changes of stream are ordered. */
#define CHAIN_ORDERED 0.9

/* The union of some ops' intervals, and how much of it lies in their GPU's time. */
struct op_union {
    int64_t end_ns, length_ns;
    bool begun;
};

/* When a stream or a GPU ran anything, and each kind of work. */
struct busy_times {
    uint32_t ops;
    struct op_union any, work[WORKS];
    int64_t shared_ns; /* of `any` */
};

struct gpu_times {
    struct busy_times busy;
    struct op_union with_compute[WORKS]; /* each kind of work, together with compute */
    int64_t hidden_transfers_ns;         /* behind compute */
    timeset time;                        /* that its figures cover */
    double turns;
    timeset transfers; /* when communication ran that was not known to wait for a peer */
    bool lacks_peers;
    timeset shared;       /* when several streams ran */
    uint32_t last, other; /* the op that ends last, and the same among the other streams; or NONE */
    uint32_t place;       /* in the breakdown, or NONE */
    uint32_t switches, ordered_switches;
};

enum work_category op_work(const struct op *op)
{
    if (op->kind == OP_COPY || op->kind == OP_SET)
        return WORK_COPY;
    return op_communicates(op) ? WORK_COMMUNICATION : WORK_COMPUTE;
}

/* Returns the time from which OP is new to the union. That may be after its end. */
static int64_t union_add(struct op_union *set, const struct scope *scope, const timeset *time,
                         const struct op *op)
{
    int64_t from_ns = set->begun ? MAX(set->end_ns, op->start_ns) : op->start_ns;

    set->length_ns += scope_within(scope, time, from_ns, op->end_ns);
    set->end_ns = MAX(from_ns, op->end_ns);
    set->begun = true;
    return from_ns;
}

static void op_add(struct gpu_times *gpu, struct busy_times *stream, const struct scope *scope,
                   const struct op *op)
{
    enum work_category work = op_work(op);
    const timeset *time = &gpu->time;
    int64_t new_to_stream_ns = union_add(&stream->any, scope, time, op);
    int64_t new_to_work_ns = union_add(&gpu->busy.work[work], scope, time, op);

    stream->ops++;
    stream->shared_ns += scope_within(scope, &gpu->shared, new_to_stream_ns, op->end_ns);
    union_add(&stream->work[work], scope, time, op);
    gpu->busy.ops++;
    union_add(&gpu->busy.any, scope, time, op);
    for (enum work_category other = WORK_COPY; other < WORKS; other++)
        if (work == WORK_COMPUTE || work == other)
            union_add(&gpu->with_compute[other], scope, time, op);
    if (work == WORK_COMPUTE)
        gpu->hidden_transfers_ns +=
            scope_within(scope, &gpu->transfers, new_to_work_ns, op->end_ns);
}

static struct usage usage_of(const struct busy_times *busy, int64_t time_ns)
{
    struct usage usage = {
        .ops = busy->ops,
        .busy_ns = busy->any.length_ns,
        .idle_ns = time_ns - busy->any.length_ns,
        .overlap_ns = busy->shared_ns,
    };

    for (int work = 0; work < WORKS; work++)
        usage.work_ns[work] = busy->work[work].length_ns;
    return usage;
}

/* Whether OP waits for the op SOURCE. *EDGE keeps the place among the edges, so ask in order. */
static bool has_edge(const struct trace *trace, uint32_t *edge, uint32_t source, uint32_t op)
{
    const struct edge *edges = trace->edges.items;

    for (; *edge < trace->edges.count && edges[*edge].dst <= op; ++*edge)
        if (edges[*edge].dst == op && edges[*edge].src == source && edges[*edge].kind != EDGE_DATA)
            return true;
    return false;
}

/* Notes where the op INDEX ran beside another stream's. */
static void overlap_note(struct gpu_times *gpu, const struct op *ops, uint32_t index)
{
    const struct op *op = &ops[index];
    bool switched = gpu->last != NONE && ops[gpu->last].stream != op->stream;
    uint32_t beside = switched ? gpu->last : gpu->other;

    if (gpu->last == NONE || op->end_ns > ops[gpu->last].end_ns) {
        gpu->other = beside;
        gpu->last = index;
    } else if (switched && (gpu->other == NONE || op->end_ns > ops[gpu->other].end_ns)) {
        gpu->other = index;
    }
    if (beside != NONE)
        timeset_add(&gpu->shared, op->start_ns, MIN(op->end_ns, ops[beside].end_ns));
}

static bool op_counts(const struct breakdown *breakdown, const struct op *op)
{
    const struct scope *scope = &breakdown->scope;

    return scope->ops[array_index(&breakdown->trace->ops, op)] ||
           timeset_within(&scope->time, op->start_ns, MAX(op->end_ns, op->start_ns + 1)) > 0;
}

/* Gives each GPU of a job the part of the scope's time in which its rank was in a step. */
static void rank_times_find(struct gpu_times *gpus, const struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;
    timeset *times = zeroed_new(trace->processes.count, sizeof *times);
    double *turns = zeroed_new(trace->processes.count, sizeof *turns);
    uint32_t *devices = zeroed_new(trace->devices.count, sizeof *devices); /* for each GPU */
    step_interval_array steps = {0};

    summary_step_intervals(&steps, trace);
    array_each (step, &steps) {
        uint32_t process = trace->threads.items[trace->steps.items[step->step].thread].process;
        int64_t inside_ns = timeset_within(&breakdown->scope.time, step->start_ns, step->end_ns);

        timeset_add_unordered(&times[process], step->start_ns, step->end_ns);
        turns[process] += (double)inside_ns / (double)MAX(step->end_ns - step->start_ns, 1);
    }
    for (uint32_t i = 0; i < trace->processes.count; i++)
        timeset_normalize(&times[i]);
    array_each (device, &trace->devices)
        devices[device->gpu]++;
    array_each (device, &trace->devices) {
        if (devices[device->gpu] == 1 && turns[device->process] > 0) {
            timeset_intersect(&gpus[device->gpu].time, &times[device->process]);
            gpus[device->gpu].turns = turns[device->process];
        }
    }
    for (uint32_t i = 0; i < trace->processes.count; i++)
        array_free(&times[i]);
    array_free(&steps);
    free(times);
    free(turns);
    free(devices);
}

static void transfer_note(struct gpu_times *gpu, const struct op *op,
                          const struct collective_times *all)
{
    const struct collective_times *times = op->collective == NONE ? NULL : &all[op->collective];

    timeset_add_unordered(&gpu->transfers, times ? transfer_start_ns(times, op) : op->start_ns,
                          op->end_ns);
    gpu->lacks_peers |= op_is_collective(op) && !(times && times->complete);
}

/* Finds what depends on later ops too: when streams overlapped, and when data was in transfer. */
static void ops_survey(const struct breakdown *breakdown, struct gpu_times *gpus)
{
    const struct trace *trace = breakdown->trace;
    struct collective_times *collectives = collective_times_new(trace);
    uint32_t edge = 0;

    array_each (op, &trace->ops) {
        struct gpu_times *gpu = &gpus[op_gpu(trace, op)];
        uint32_t index = array_index(&trace->ops, op);

        if (!op_counts(breakdown, op))
            continue;
        if (op_work(op) == WORK_COMMUNICATION)
            transfer_note(gpu, op, collectives);
        if (gpu->last != NONE && trace->ops.items[gpu->last].stream != op->stream) {
            gpu->switches++;
            gpu->ordered_switches += has_edge(trace, &edge, gpu->last, index);
        }
        overlap_note(gpu, trace->ops.items, index);
    }
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        timeset_intersect(&gpus[i].shared, &gpus[i].time);
        gpus[i].busy.shared_ns = scope_length_ns(&breakdown->scope, &gpus[i].shared);
        timeset_normalize(&gpus[i].transfers);
        timeset_intersect(&gpus[i].transfers, &gpus[i].time);
    }
    free(collectives);
}

static struct gpu_usage gpu_usage_of(const struct gpu_times *gpu, const struct scope *scope,
                                     uint32_t device)
{
    int64_t time_ns = scope_length_ns(scope, &gpu->time);
    struct gpu_usage usage = {
        .device = device,
        .time_ns = time_ns,
        .turns = gpu->turns,
        .lacks_peers = gpu->lacks_peers,
        .usage = usage_of(&gpu->busy, time_ns),
        .switches = gpu->switches,
        .ordered_switches = gpu->ordered_switches,
    };
    const int64_t *work_ns = usage.usage.work_ns;

    for (int work = WORK_COPY; work < WORKS; work++)
        usage.hidden_ns[work] =
            work_ns[work] + work_ns[WORK_COMPUTE] - gpu->with_compute[work].length_ns;
    usage.peer_wait_ns =
        gpu_exposed_ns(&usage) - scope_length_ns(scope, &gpu->transfers) + gpu->hidden_transfers_ns;
    return usage;
}

static int stream_compare(const void *left, const void *right)
{
    const struct stream_usage *a = left, *b = right;

    return a->usage.busy_ns != b->usage.busy_ns ? COMPARE(b->usage.busy_ns, a->usage.busy_ns)
                                                : COMPARE(a->stream, b->stream);
}

/* Lists the GPUs on which the scope's processes have work, with their streams. */
static void gpus_list(struct breakdown *breakdown, struct gpu_times *gpus,
                      const struct busy_times *streams)
{
    const struct trace *trace = breakdown->trace;
    bool *working = zeroed_new(trace->devices.count, sizeof *working);

    for (uint32_t i = 0; i < trace->streams.count; i++)
        working[trace->streams.items[i].device] |= streams[i].ops > 0;
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        struct gpu_times *gpu = &gpus[trace->devices.items[i].gpu];

        if (!working[i] || !breakdown->scope.processes[trace->devices.items[i].process] ||
            gpu->place != NONE)
            continue;
        gpu->place = breakdown->gpus.count;
        array_push(&breakdown->gpus, gpu_usage_of(gpu, &breakdown->scope, i));
    }
    for (uint32_t i = 0; i < trace->devices.count; i++)
        if (working[i] && gpus[trace->devices.items[i].gpu].place != NONE)
            breakdown->gpus.items[gpus[trace->devices.items[i].gpu].place].processes++;
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        uint32_t place = gpus[trace_stream_device(trace, i)->gpu].place;
        struct gpu_usage *gpu = place == NONE ? NULL : &breakdown->gpus.items[place];

        if (streams[i].ops && gpu)
            array_push(&gpu->streams,
                       (struct stream_usage){i, usage_of(&streams[i], gpu->time_ns)});
    }
    array_each (gpu, &breakdown->gpus)
        array_sort(&gpu->streams, stream_compare);
    free(working);
}

void usage_measure(struct breakdown *breakdown, const struct explanation *explanation)
{
    const struct trace *trace = breakdown->trace;
    struct gpu_times *gpus = zeroed_new(trace->devices.count, sizeof *gpus);
    struct busy_times *streams = zeroed_new(trace->streams.count, sizeof *streams);

    for (uint32_t i = 0; i < trace->devices.count; i++) {
        gpus[i].last = gpus[i].other = gpus[i].place = NONE;
        gpus[i].turns = breakdown->scope.turns;
        array_append(&gpus[i].time, &breakdown->scope.time);
    }
    if (trace_is_job(trace) && breakdown->scope.steps.count && !breakdown->scope.by_range)
        rank_times_find(gpus, breakdown);
    ops_survey(breakdown, gpus);
    array_each (op, &trace->ops)
        if (op_counts(breakdown, op))
            op_add(&gpus[op_gpu(trace, op)], &streams[op->stream], &breakdown->scope, op);
    gpus_list(breakdown, gpus, streams);
    array_each (idle, &explanation->idle)
        if (gpus[idle->gpu].place != NONE)
            breakdown->gpus.items[gpus[idle->gpu].place].idle_cause_ns[idle->cause] += scope_within(
                &breakdown->scope, &gpus[idle->gpu].time, idle->start_ns, idle->end_ns);

    for (uint32_t i = 0; i < trace->devices.count; i++) {
        array_free(&gpus[i].time);
        array_free(&gpus[i].transfers);
        array_free(&gpus[i].shared);
    }
    free(gpus);
    free(streams);
}

bool gpu_is_serial(const struct gpu_usage *gpu)
{
    return gpu->processes == 1 && gpu->streams.count > 1 &&
           (double)gpu->usage.overlap_ns <= SERIAL_OVERLAP * (double)gpu->usage.busy_ns;
}

bool gpu_is_chain(const struct gpu_usage *gpu)
{
    return gpu_is_serial(gpu) && gpu->ordered_switches >= CHAIN_ORDERED * gpu->switches;
}
