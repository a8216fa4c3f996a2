/* What every reader may take for granted, checked once. */
#include "trace/trace.h"

/* The first row that broke a rule. */
struct violation {
    const struct trace *trace;
    const char *table, *rule;
    uint32_t row;
};

/* Each row_* function returns the rule that its row breaks, or NULL. */
#define CHECK_ROWS(violation, table_name, rows, check)                                             \
    for (uint32_t i = 0; !(violation)->rule && i < (rows)->count; i++) {                           \
        (violation)->rule = check((violation)->trace, &(rows)->items[i]);                          \
        (violation)->table = (table_name);                                                         \
        (violation)->row = i;                                                                      \
    }

static const char bad_index[] = "refers to a row that is not there";
static const char bad_value[] = "holds a value that is out of range";
static const char bad_times[] = "has times that run backwards or are out of range";
static const char bad_order[] = "is out of order";

static bool is_name(const struct trace *trace, uint32_t name)
{
    return name < names_count(&trace->names);
}

static bool is_optional(uint32_t index, uint32_t count)
{
    return index == NONE || index < count;
}

static bool is_interval(int64_t start_ns, int64_t end_ns)
{
    return -TRACE_TIME_LIMIT_NS <= start_ns && start_ns <= end_ns && end_ns <= TRACE_TIME_LIMIT_NS;
}

static const char *row_meta(const struct trace *trace, const struct meta *meta)
{
    return is_name(trace, meta->key) && is_name(trace, meta->value) ? NULL : bad_index;
}

static const char *row_anomaly(const struct trace *trace, const struct anomaly *anomaly)
{
    if (!is_name(trace, anomaly->kind) || !is_name(trace, anomaly->detail))
        return bad_index;
    return anomaly->count >= 0 && anomaly->count <= TRACE_TIME_LIMIT_NS ? NULL : bad_value;
}

static const char *row_process(const struct trace *trace, const struct process *process)
{
    return is_name(trace, process->host) && is_name(trace, process->program) ? NULL : bad_index;
}

static const char *row_thread(const struct trace *trace, const struct thread *thread)
{
    return thread->process < trace->processes.count && is_name(trace, thread->name) ? NULL
                                                                                    : bad_index;
}

static const char *row_device(const struct trace *trace, const struct device *device)
{
    if (device->process >= trace->processes.count || device->gpu >= trace->devices.count ||
        !is_name(trace, device->name))
        return bad_index;
    if (device->memory_bytes < 0 || device->memory_bytes_per_s < 0 || device->l2_bytes < 0)
        return bad_value;
    return NULL;
}

static const char *row_stream(const struct trace *trace, const struct stream *stream)
{
    if (stream->device >= trace->devices.count)
        return bad_index;
    return stream->kind < STREAM_KINDS ? NULL : bad_value;
}

static const char *row_shape(const struct trace *trace, const struct shape *shape)
{
    (void)trace;
    return shape->direction < DIRECTIONS && shape->bytes >= 0 ? NULL : bad_value;
}

static const char *row_collective(const struct trace *trace, const struct collective *collective)
{
    if (!is_name(trace, collective->group))
        return bad_index;
    return collective->kind < COLLECTIVE_KINDS && collective->bytes >= 0 ? NULL : bad_value;
}

static const char *row_step(const struct trace *trace, const struct step *step)
{
    if (step->thread >= trace->threads.count || step->group >= trace->steps.count ||
        !is_name(trace, step->name))
        return bad_index;
    return is_interval(step->start_ns, step->end_ns) && is_interval(0, step->idle_ns) ? NULL
                                                                                      : bad_times;
}

static const char *row_frame(const struct trace *trace, const struct stack_frame *frame)
{
    if (!is_optional(frame->caller, array_index(&trace->frames, frame)) ||
        !is_name(trace, frame->file) || !is_name(trace, frame->function))
        return bad_index;
    return frame->kind < FRAME_KINDS ? NULL : bad_value;
}

static const char *row_call(const struct trace *trace, const struct call *call)
{
    const struct thread *threads = trace->threads.items;
    uint32_t index = array_index(&trace->calls, call);

    if (!is_name(trace, call->name) || call->thread >= trace->threads.count ||
        !is_optional(call->owner, trace->threads.count) ||
        !is_optional(call->stream, trace->streams.count) ||
        !is_optional(call->stack, trace->frames.count) ||
        !is_optional(call->step, trace->steps.count))
        return bad_index;
    if (call->role >= CALL_ROLES)
        return bad_value;
    if (!is_interval(call->start_ns, call->end_ns))
        return bad_times;
    if (index && call[-1].start_ns > call->start_ns)
        return bad_order;
    if (call->record != NONE &&
        (call->record >= index || trace->calls.items[call->record].role != CALL_RECORD))
        return "waits for something that is not an earlier event record";

    uint32_t process = threads[call->thread].process;

    if ((call->stream != NONE && trace_stream_device(trace, call->stream)->process != process) ||
        (call->owner != NONE && threads[call->owner].process != process))
        return "names a stream or thread of another process";
    return NULL;
}

static const char *row_op(const struct trace *trace, const struct op *op)
{
    if (!is_name(trace, op->name) || op->stream >= trace->streams.count ||
        op->shape >= trace->shapes.count || !is_optional(op->call, trace->calls.count) ||
        !is_optional(op->collective, trace->collectives.count) ||
        !is_optional(op->stack, trace->frames.count) || !is_optional(op->step, trace->steps.count))
        return bad_index;
    if (op->kind >= OP_KINDS)
        return bad_value;
    if (!is_interval(op->start_ns, op->end_ns) || !is_interval(0, op->alone_ns))
        return bad_times;
    if (op != trace->ops.items && op[-1].start_ns > op->start_ns)
        return bad_order;
    if (op->call == NONE)
        return NULL;

    const struct call *call = &trace->calls.items[op->call];
    uint32_t process = op_process(trace, op);

    if (!call_launches(call) || call->stream == NONE ||
        trace->threads.items[call->thread].process != process)
        return "has a call that is not a launch by its process";
    return NULL;
}

static const char *row_annotation(const struct trace *trace, const struct annotation *range)
{
    if (!is_name(trace, range->name) || range->thread >= trace->threads.count)
        return bad_index;
    if (range != trace->annotations.items && range[-1].start_ns > range->start_ns)
        return bad_order;
    return is_interval(range->start_ns, range->end_ns) ? NULL : bad_times;
}

static const char *row_sample(const struct trace *trace, const struct sample *sample)
{
    if (sample->thread >= trace->threads.count || sample->stack >= trace->frames.count)
        return bad_index;
    if (sample != trace->samples.items &&
        (sample[-1].thread != sample->thread ? sample[-1].thread > sample->thread
                                             : sample[-1].end_ns > sample->start_ns))
        return bad_order;
    return is_interval(sample->start_ns, sample->end_ns) ? NULL : bad_times;
}

static const char *row_edge(const struct trace *trace, const struct edge *edge)
{
    if (edge->src >= trace->ops.count || edge->dst >= trace->ops.count)
        return bad_index;
    if (edge->kind >= EDGE_KINDS)
        return bad_value;
    if (edge != trace->edges.items && edge[-1].dst > edge->dst)
        return bad_order;

    const struct op *src = &trace->ops.items[edge->src], *dst = &trace->ops.items[edge->dst];
    bool in_graph = src->call == dst->call && src->call != NONE && edge->kind != EDGE_DATA;

    if (src == dst || (in_graph && (dst->node == NONE || src->node >= dst->node)))
        return "runs backwards through its graph launch, as in a cycle";
    return NULL;
}

int trace_check(const struct trace *trace, struct error *err)
{
    struct violation violation = {.trace = trace};

    /* Each table is checked before those that look into it. */
    CHECK_ROWS(&violation, "meta", &trace->meta, row_meta)
    CHECK_ROWS(&violation, "anomaly", &trace->anomalies, row_anomaly)
    CHECK_ROWS(&violation, "process", &trace->processes, row_process)
    CHECK_ROWS(&violation, "thread", &trace->threads, row_thread)
    CHECK_ROWS(&violation, "device", &trace->devices, row_device)
    CHECK_ROWS(&violation, "stream", &trace->streams, row_stream)
    CHECK_ROWS(&violation, "shape", &trace->shapes, row_shape)
    CHECK_ROWS(&violation, "collective", &trace->collectives, row_collective)
    CHECK_ROWS(&violation, "step", &trace->steps, row_step)
    CHECK_ROWS(&violation, "frame", &trace->frames, row_frame)
    CHECK_ROWS(&violation, "call", &trace->calls, row_call)
    CHECK_ROWS(&violation, "op", &trace->ops, row_op)
    CHECK_ROWS(&violation, "annotation", &trace->annotations, row_annotation)
    CHECK_ROWS(&violation, "sample", &trace->samples, row_sample)
    CHECK_ROWS(&violation, "edge", &trace->edges, row_edge)
    if (violation.rule)
        return error_set(err, STATUS_INPUT, "the trace is damaged: %s %u %s", violation.table,
                         violation.row, violation.rule);
    if (!trace->shapes.count)
        return error_set(err, STATUS_INPUT, "the trace is damaged: it lacks the empty shape");
    return 0;
}
