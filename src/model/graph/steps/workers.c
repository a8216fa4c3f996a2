#include "model/graph/steps/workers.h"

#include "base/number.h"

/* A thread that launches less than this part of what the busiest does only serves the others. */
enum {
    BUSIEST_PER_WORKER = 10
};

static bool op_computes(const struct op *op)
{
    return op->kind == OP_KERNEL || op->kind == OP_GRAPH;
}

void workers_gather(struct workers *workers, struct trace *trace)
{
    *workers = (struct workers){
        .trace = trace,
        .of_thread = zeroed_new(trace->threads.count, sizeof *workers->of_thread),
    };
    launches_index(&workers->launches, trace);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        array_push(&workers->of_thread[call_worker(&trace->calls.items[i])].calls, i);
    array_each (op, &trace->ops) {
        if (op->call == NONE)
            continue;

        struct worker_calls *worker =
            &workers->of_thread[call_worker(&trace->calls.items[op->call])];

        worker->ops++;
        worker->has_helper |= trace->calls.items[op->call].owner != NONE;
        worker->kernels += op_computes(op);
        workers->most_ops = MAX(workers->most_ops, worker->ops);
        workers->most_kernels = MAX(workers->most_kernels, worker->kernels);
    }
}

void workers_free(struct workers *workers)
{
    for (uint32_t i = 0; i < workers->trace->threads.count; i++)
        array_free(&workers->of_thread[i].calls);
    free(workers->of_thread);
    launches_free(&workers->launches);
}

bool worker_is_busy(const struct workers *workers, uint32_t thread)
{
    const struct worker_calls *worker = &workers->of_thread[thread];

    return workers->most_kernels ? worker->kernels > workers->most_kernels / BUSIEST_PER_WORKER
                                 : worker->ops > workers->most_ops / BUSIEST_PER_WORKER;
}

/* Queries are left out: an allocator makes them at no fixed place. */
static bool call_synchronises(const struct call *call)
{
    return call->role == CALL_EVENT_SYNC || call->role == CALL_STREAM_SYNC ||
           call->role == CALL_DEVICE_SYNC;
}

static enum launch_kind copy_kind(const struct shape *shape)
{
    if (shape->direction == DIRECTION_HTOD)
        return LAUNCH_UPLOAD;
    return shape->direction == DIRECTION_DTOH ? LAUNCH_DOWNLOAD : LAUNCH_COPY;
}

/* Sets the kind, name and size of LAUNCH from its COUNT OPS. */
static void launch_describe(struct launch *launch, const struct launch_reader *reader,
                            const struct call *call, const uint32_t *ops, uint32_t count)
{
    const struct trace *trace = reader->workers->trace;
    const struct op *op = &trace->ops.items[ops[0]];
    const struct shape *shape = &trace->shapes.items[op->shape];

    if (call->role == CALL_GRAPH_LAUNCH) {
        launch->kind = LAUNCH_GRAPH;
        for (uint32_t i = 0; i < count; i++)
            launch->name += hash_mix(trace->ops.items[ops[i]].name + 1);
    } else if (op_computes(op) || !reader->workers->of_thread[reader->thread].kernels) {
        double blocks = (double)shape->grid[0] * shape->grid[1] * shape->grid[2];

        /* For a worker that only copies, the copies are the work. */
        launch->kind = LAUNCH_KERNEL;
        launch->name = op->name;
        launch->symbol = trace_name(trace, op->name);
        launch->blocks = (uint32_t)MIN(blocks, UINT32_MAX);
    } else {
        launch->kind = copy_kind(shape);
    }
}

bool launch_read(struct launch_reader *reader, struct launch *launch)
{
    const struct trace *trace = reader->workers->trace;
    const struct launches *launches = &reader->workers->launches;
    const index_array *calls = &reader->workers->of_thread[reader->thread].calls;

    *launch = (struct launch){.kind = LAUNCH_HOST_WAIT};
    while (reader->position < calls->count) {
        uint32_t index = calls->items[reader->position++];
        uint32_t count = launches->first[index + 1] - launches->first[index];
        const uint32_t *ops = &launches->ops[launches->first[index]];
        const struct call *call = &trace->calls.items[index];

        if (call->thread != reader->thread && !reader->with_helpers) {
            launch->after_backward |= count > 0;
        } else if (count || call_synchronises(call)) {
            launch->time_ns = call->start_ns;
            if (count)
                launch_describe(launch, reader, call, ops, count);
            return true;
        }
    }
    return false;
}

void worker_add_step(struct workers *workers, uint32_t thread, uint32_t first, uint32_t end,
                     uint32_t name)
{
    const index_array *calls = &workers->of_thread[thread].calls;
    const uint32_t *first_ops = workers->launches.first;
    bool launches = false;

    for (uint32_t i = first; i < end && !launches; i++)
        launches = first_ops[calls->items[i]] < first_ops[calls->items[i] + 1];
    if (!launches)
        return;

    const struct call *last = worker_call(workers, thread, end - 1);
    struct step step = {
        .start_ns = worker_call(workers, thread, first)->start_ns,
        /* A step holds the calls that start before its end, even one that takes no time. */
        .end_ns = MIN(MAX(last->end_ns, last->start_ns + 1), TRACE_TIME_LIMIT_NS),
        .name = name,
        .thread = thread,
    };

    if (end < calls->count)
        step.end_ns = MIN(step.end_ns, worker_call(workers, thread, end)->start_ns);

    array_push(&workers->trace->steps, step);
}
