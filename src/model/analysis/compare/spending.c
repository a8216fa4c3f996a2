#include "model/analysis/compare/spending.h"

#include "base/number.h"

const char *const spending_names[SPENDINGS] = {"inside_calls", "between_calls", "time_slicing",
                                               "gpu"};

/* A worker's host time. A helper thread's calls are its owner's. */
struct worker_times {
    timeset steps;
    timeset calls;   /* with the waiting */
    timeset waiting; /* for the GPU; also after its last call, when that is all that is left */
    int64_t last_call_ns;
};

struct host_accounts {
    const struct trace *trace;
    struct worker_times *workers; /* for each thread */
    double spent_ns[SPENDINGS];
};

static void steps_gather(struct host_accounts *accounts, const struct scope *scope)
{
    const struct step *steps = accounts->trace->steps.items;
    struct interval common = {.start_ns = INT64_MIN, .end_ns = INT64_MAX};

    array_each (interval, &scope->steps)
        timeset_add_unordered(&accounts->workers[steps[interval->step].thread].steps,
                              interval->start_ns, interval->end_ns);
    for (uint32_t i = 0; i < accounts->trace->threads.count; i++) {
        timeset *own = &accounts->workers[i].steps;

        timeset_normalize(own);
        if (own->count) {
            common.start_ns = MAX(common.start_ns, own->items[0].start_ns);
            common.end_ns = MIN(common.end_ns, own->items[own->count - 1].end_ns);
        }
    }
    for (uint32_t i = 0; common.start_ns < common.end_ns && i < accounts->trace->threads.count;
         i++) {
        timeset *own = &accounts->workers[i].steps;

        array_each (interval, own) {
            interval->start_ns = MAX(interval->start_ns, common.start_ns);
            interval->end_ns = MIN(interval->end_ns, common.end_ns);
        }
        timeset_normalize(own);
    }
}

/* The graph knows how much of a launch was spent behind a full queue or a copy. */
static void calls_gather(struct host_accounts *accounts, const struct graph *graph)
{
    const struct trace *trace = accounts->trace;
    int64_t *cost_ns = zeroed_new(trace->calls.count, sizeof *cost_ns);

    array_each (command, &graph->commands)
        if (command->call != NONE)
            cost_ns[command->call] += command->cost_ns;
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        struct worker_times *worker = &accounts->workers[call_worker(call)];

        worker->last_call_ns =
            worker->calls.count ? MAX(worker->last_call_ns, call->end_ns) : call->end_ns;
        timeset_add(&worker->calls, call->start_ns, call->end_ns);
        if (call->role != CALL_OTHER && cost_ns[i] < call->end_ns - call->start_ns)
            timeset_add_unordered(&worker->waiting, call->start_ns + cost_ns[i], call->end_ns);
    }
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        struct worker_times *worker = &accounts->workers[i];

        if (worker->calls.count) {
            timeset_add_unordered(&worker->waiting, worker->last_call_ns, TRACE_TIME_LIMIT_NS);
            timeset_add(&worker->calls, worker->last_call_ns, TRACE_TIME_LIMIT_NS);
        }
        timeset_normalize(&worker->waiting);
    }
    free(cost_ns);
}

/* When PROCESS had ops running, and when others had on the GPUs that it uses. Returns the count of
 * processes on those GPUs. */
static int running_gather(const struct trace *trace, uint32_t process, timeset *own,
                          timeset *others)
{
    bool *used = zeroed_new(trace->devices.count, sizeof *used);
    bool *seen = zeroed_new(trace->processes.count, sizeof *seen);
    int count = 0;

    for (uint32_t i = 0; i < trace->streams.count; i++)
        used[trace_stream_device(trace, i)->gpu] |=
            trace_stream_device(trace, i)->process == process;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        const struct device *device = trace_stream_device(trace, op->stream);

        if (!used[device->gpu])
            continue;
        count += !seen[device->process];
        seen[device->process] = true;
        timeset_add(device->process == process ? own : others, op->start_ns, op->end_ns);
    }
    free(used);
    free(seen);
    return count;
}

static bool gpu_is_shared(const struct trace *trace, uint32_t process)
{
    array_each (own, &trace->devices)
        for (uint32_t i = 0; own->process == process && i < trace->devices.count; i++)
            if (trace->devices.items[i].gpu == own->gpu &&
                trace->devices.items[i].process != process)
                return true;
    return false;
}

/* The part of WAITING in which another process had the GPU. A kernel that
 * was preempted still seems to run, so time in which several do is shared out evenly. */
static double slicing_measure(const struct trace *trace, uint32_t process, const timeset *waiting)
{
    if (!gpu_is_shared(trace, process))
        return 0;

    timeset own = {0}, lost = {0};
    int processes = running_gather(trace, process, &own, &lost);

    timeset_intersect(&lost, waiting);

    double slicing_ns =
        (double)timeset_length(&lost) - (double)timeset_common(&lost, &own) / MAX(processes, 1);

    array_free(&own);
    array_free(&lost);
    return slicing_ns;
}

static void worker_charge(struct host_accounts *accounts, uint32_t thread)
{
    const struct trace *trace = accounts->trace;
    struct worker_times *worker = &accounts->workers[thread];

    timeset_intersect(&worker->waiting, &worker->steps);

    int64_t calls_ns = timeset_common(&worker->steps, &worker->calls);
    int64_t waiting_ns = timeset_length(&worker->waiting);
    double slicing_ns =
        slicing_measure(trace, trace->threads.items[thread].process, &worker->waiting);

    accounts->spent_ns[SPENDING_CALLS] += (double)(calls_ns - waiting_ns);
    accounts->spent_ns[SPENDING_BETWEEN] += (double)(timeset_length(&worker->steps) - calls_ns);
    accounts->spent_ns[SPENDING_SLICING] += slicing_ns;
    accounts->spent_ns[SPENDING_GPU] += (double)waiting_ns - slicing_ns;
}

int spending_measure(double shares[SPENDINGS], const struct breakdown *breakdown, struct error *err)
{
    const struct trace *trace = breakdown->trace;
    struct graph *graph = graph_build(trace, NULL, err);

    if (!graph)
        return -1;

    struct host_accounts accounts = {
        trace, zeroed_new(trace->threads.count, sizeof *accounts.workers), {0}};
    double total_ns = 0;

    steps_gather(&accounts, &breakdown->scope);
    calls_gather(&accounts, graph);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        if (accounts.workers[i].steps.count)
            worker_charge(&accounts, i);
    for (int i = 0; i < SPENDINGS; i++)
        total_ns += accounts.spent_ns[i];
    for (int i = 0; i < SPENDINGS; i++)
        shares[i] = total_ns > 0 ? accounts.spent_ns[i] / total_ns : i == SPENDING_GPU;
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        array_free(&accounts.workers[i].steps);
        array_free(&accounts.workers[i].calls);
        array_free(&accounts.workers[i].waiting);
    }
    free(accounts.workers);
    graph_free(graph);
    return 0;
}
