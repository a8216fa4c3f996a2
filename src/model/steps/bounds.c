#include "model/steps/bounds.h"

#include "base/number.h"
#include "model/steps.h"
#include "model/steps/period.h"

/* A thread that launches less than this part of what the busiest does only serves the others. */
enum {
    BUSIEST_PER_WORKER = 10
};

#define WHOLE_STEP_NAME "trace"

struct worker {
    index_array calls;
    uint32_t ops, kernels;
};

struct crew {
    struct trace *trace;
    struct worker *workers; /* for each thread */
    uint32_t *first_ops;    /* for each call: its first kernel, else its first op, else NONE */
    uint32_t most_ops, most_kernels;
};

static bool op_computes(const struct op *op)
{
    return op->kind == OP_KERNEL || op->kind == OP_GRAPH;
}

static void crew_free(struct crew *crew)
{
    for (uint32_t i = 0; crew->workers && i < crew->trace->threads.count; i++)
        array_free(&crew->workers[i].calls);
    free(crew->workers);
    free(crew->first_ops);
}

/* Free CREW whether or not this fails. */
static int crew_gather(struct crew *crew, struct trace *trace)
{
    *crew = (struct crew){
        .trace = trace,
        .workers = zeroed_new(trace->threads.count, sizeof *crew->workers),
        .first_ops = indexes_new(trace->calls.count),
    };
    if (!crew->workers || !crew->first_ops)
        return -1;
    array_each (call, &trace->calls)
        if (array_push(&crew->workers[call_worker(call)].calls, array_index(&trace->calls, call)))
            return -1;
    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;

        struct worker *worker = &crew->workers[call_worker(&trace->calls.items[op->call])];
        uint32_t *first = &crew->first_ops[op->call];

        if (*first == NONE || (op_computes(op) && !op_computes(&trace->ops.items[*first])))
            *first = array_index(&trace->ops, op);
        worker->ops++;
        worker->kernels += op_computes(op);
        crew->most_ops = MAX(crew->most_ops, worker->ops);
        crew->most_kernels = MAX(crew->most_kernels, worker->kernels);
    }
    return 0;
}

static bool is_busy(const struct crew *crew, const struct worker *worker)
{
    return crew->most_kernels ? worker->kernels > crew->most_kernels / BUSIEST_PER_WORKER
                              : worker->ops > crew->most_ops / BUSIEST_PER_WORKER;
}

static const struct call *worker_call(const struct crew *crew, const struct worker *worker,
                                      uint32_t position)
{
    return &crew->trace->calls.items[worker->calls.items[position]];
}

/* Adds a step of the worker's calls from position FIRST up to END, if they launch anything. */
static int step_add(struct crew *crew, const struct worker *worker, uint32_t first, uint32_t end,
                    uint32_t name)
{
    bool launches = false;

    for (uint32_t i = first; i < end && !launches; i++)
        launches = crew->first_ops[worker->calls.items[i]] != NONE;
    if (!launches)
        return 0;

    const struct call *last = worker_call(crew, worker, end - 1);
    struct step step = {
        .start_ns = worker_call(crew, worker, first)->start_ns,
        /* A step holds the calls that start before its end, even one that takes no time. */
        .end_ns = MIN(MAX(last->end_ns, last->start_ns + 1), TRACE_TIME_LIMIT_NS),
        .name = name,
        .thread = worker - crew->workers,
    };

    if (end < worker->calls.count)
        step.end_ns = MIN(step.end_ns, worker_call(crew, worker, end)->start_ns);
    return name == NONE ? -1 : array_push(&crew->trace->steps, step);
}

int steps_from_ranges(struct trace *trace, const struct selection *selection)
{
    uint32_t *latest = indexes_new(trace->threads.count); /* step, for each worker */
    int rc = latest ? 0 : -1;

    for (uint32_t i = 0; !rc && i < selection->ranges.count; i++) {
        const struct annotation *range = &trace->annotations.items[selection->ranges.items[i]];
        uint32_t worker = call_worker(&trace->calls.items[selection->first_calls.items[i]]);
        struct step step = {range->start_ns, range->end_ns, .name = range->name, .thread = worker};

        if (latest[worker] != NONE) {
            struct step *previous = &trace->steps.items[latest[worker]];

            if (previous->end_ns >= step.end_ns)
                continue;
            previous->end_ns = MIN(previous->end_ns, step.start_ns);
        }
        latest[worker] = trace->steps.count;
        rc = array_push(&trace->steps, step);
    }
    free(latest);
    return rc;
}

/* NAMES has, for each call, the name by which it is a marker, or NONE. */
static int markers_follow(struct crew *crew, const struct worker *worker, const uint32_t *names)
{
    uint32_t first = 0, name = NONE;
    bool open = false;

    for (uint32_t i = 0; i < worker->calls.count; i++) {
        uint32_t marker = names[worker->calls.items[i]];
        bool ends = call_waits(worker_call(crew, worker, i));

        if (marker == NONE)
            continue;
        if ((open || ends) && step_add(crew, worker, first, i + ends, open ? name : marker))
            return -1;
        first = i + ends;
        name = marker;
        open = !ends;
    }
    return open ? step_add(crew, worker, first, worker->calls.count, name) : 0;
}

int steps_from_markers(struct trace *trace, const struct selection *selection)
{
    struct crew crew;
    uint32_t *names = indexes_new(trace->calls.count);
    int rc = crew_gather(&crew, trace) || !names ? -1 : 0;

    for (uint32_t i = 0; !rc && selection->calls && i < trace->calls.count; i++)
        if (selection->calls[i])
            names[i] = trace->calls.items[i].name;
    for (uint32_t i = 0; !rc && selection->ops && i < trace->ops.count; i++)
        if (selection->ops[i] && trace->ops.items[i].call != NONE)
            names[trace->ops.items[i].call] = trace->ops.items[i].name;
    for (uint32_t i = 0; !rc && i < trace->threads.count; i++)
        rc = markers_follow(&crew, &crew.workers[i], names);
    crew_free(&crew);
    free(names);
    return rc;
}

static int64_t gap_before_ns(const struct crew *crew, const struct worker *worker,
                             uint32_t position)
{
    return position ? worker_call(crew, worker, position)->start_ns -
                          worker_call(crew, worker, position - 1)->end_ns
                    : 0;
}

/* Queries are left out: an allocator makes them at no fixed place. */
static bool call_synchronises(const struct call *call)
{
    return call->role == CALL_EVENT_SYNC || call->role == CALL_STREAM_SYNC ||
           call->role == CALL_DEVICE_SYNC || call->flags & CALL_BLOCKS;
}

/* A beat's `call` is a position among the worker's. */
static int beats_list(beat_array *beats, const struct crew *crew, const struct worker *worker)
{
    struct beat beat = {0};

    for (uint32_t i = 0; i < worker->calls.count; i++) {
        uint32_t first = crew->first_ops[worker->calls.items[i]];
        const struct op *op = first == NONE ? NULL : &crew->trace->ops.items[first];
        int64_t gap_ns = gap_before_ns(crew, worker, i);

        beat.gap_ns = MAX(beat.gap_ns, gap_ns);
        if (op && (op_computes(op) || !worker->kernels)) {
            beat.name = op->name;
            beat.call = i;
            beat.is_graph = worker_call(crew, worker, i)->role == CALL_GRAPH_LAUNCH;
            if (array_push(beats, beat))
                return -1;
            beat = (struct beat){0};
        }
        beat.after_wait |= call_synchronises(worker_call(crew, worker, i));
    }
    return 0;
}

/* The position at which to cut the calls between a beat and the one before: after the last host
 * wait, at the longest pause. */
static uint32_t cut_find(const struct crew *crew, const struct worker *worker,
                         const beat_array *beats, uint32_t beat)
{
    if (beat >= beats->count)
        return worker->calls.count;

    uint32_t cut = beats->items[beat].call, least = beat ? beats->items[beat - 1].call + 1 : cut;

    for (uint32_t i = cut; i > least && !call_synchronises(worker_call(crew, worker, i - 1)); i--)
        if (gap_before_ns(crew, worker, i - 1) > gap_before_ns(crew, worker, cut))
            cut = i - 1;
    return cut;
}

static int period_follow(struct crew *crew, const struct worker *worker)
{
    beat_array beats = {0};
    index_array bounds = {0};
    int rc = beats_list(&beats, crew, worker) || period_find(&bounds, &beats) ? -1 : 0;

    for (uint32_t i = 1; !rc && i < bounds.count; i++)
        rc = step_add(crew, worker, cut_find(crew, worker, &beats, bounds.items[i - 1]),
                      cut_find(crew, worker, &beats, bounds.items[i]),
                      names_add(&crew->trace->names, PERIOD_NAME));
    array_free(&beats);
    array_free(&bounds);
    return rc;
}

static int whole_follow(struct crew *crew, const struct worker *worker)
{
    return step_add(crew, worker, 0, worker->calls.count,
                    names_add(&crew->trace->names, WHOLE_STEP_NAME));
}

static int busy_workers_follow(struct trace *trace,
                               int (*follow)(struct crew *crew, const struct worker *worker))
{
    struct crew crew;
    int rc = crew_gather(&crew, trace);

    for (uint32_t i = 0; !rc && i < trace->threads.count; i++)
        if (is_busy(&crew, &crew.workers[i]))
            rc = follow(&crew, &crew.workers[i]);
    crew_free(&crew);
    return rc;
}

int steps_from_period(struct trace *trace)
{
    return busy_workers_follow(trace, period_follow);
}

/* Each step needs a thread, so a process that has none gets one. */
static int steps_from_ops(struct trace *trace)
{
    uint32_t *steps = indexes_new(trace->processes.count);
    uint32_t *threads = indexes_new(trace->processes.count);
    uint32_t name = names_add(&trace->names, WHOLE_STEP_NAME);
    int rc = steps && threads && name != NONE ? 0 : -1;

    for (uint32_t i = trace->threads.count; !rc && i--;)
        threads[trace->threads.items[i].process] = i;
    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t process = op_process(trace, op);

        if (threads[process] == NONE) {
            threads[process] = trace->threads.count;
            rc = array_push(&trace->threads, (struct thread){.process = process});
        }
        if (!rc && steps[process] == NONE) {
            steps[process] = trace->steps.count;
            rc = array_push(&trace->steps, (struct step){op->start_ns, op->start_ns, .name = name,
                                                         .thread = threads[process]});
        }
        if (!rc)
            trace->steps.items[steps[process]].end_ns = op->start_ns;
    }
    free(steps);
    free(threads);
    return rc;
}

int steps_from_whole(struct trace *trace)
{
    if (busy_workers_follow(trace, whole_follow))
        return -1;
    return trace->steps.count ? 0 : steps_from_ops(trace);
}
