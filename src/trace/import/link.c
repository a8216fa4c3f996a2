#include "trace/import/link.h"

#include <assert.h>
#include <string.h>

#include "base/number.h"
#include "trace/import/stream_capture.h"

struct linker {
    struct import_builder *builder;
    struct trace *trace;
    struct wait_hints *hints;
    uint32_t *by_correlation; /* the calls, by process, correlation and start */
    struct map renamed; /* (process, correlation of a call that was folded) to its outer call */
    struct map by_event, by_serial; /* (process, id) to the latest record */
};

static uint32_t process_of(const struct trace *trace, const struct call *call)
{
    return trace->threads.items[call->thread].process;
}

/* Old profiles count whole microseconds, so ties are common, and ids keep the order of issue. */
static int call_compare(const void *left, const void *right)
{
    const struct call *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->correlation != b->correlation)
        return COMPARE(a->correlation, b->correlation);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(a->name, b->name);
}

/* Whether INNER, which starts no earlier, is OUTER once more. */
static bool is_repeat(const struct import_builder *builder, const struct call *outer,
                      const struct call *inner)
{
    const struct api_name *a = &builder->api_names.items[outer->name];
    const struct api_name *b = &builder->api_names.items[inner->name];
    bool alike = a->canonical == b->canonical || (a->role == b->role && a->role != CALL_OTHER);

    if (inner->correlation && inner->correlation == outer->correlation)
        return inner->start_ns <= outer->end_ns && (alike || b->driver);
    return alike && b->driver && !a->driver && inner->start_ns < outer->end_ns &&
           inner->end_ns <= outer->end_ns;
}

/* Keeps each call once, under its canonical name. */
static void calls_fold(struct linker *linker)
{
    struct trace *trace = linker->trace;
    struct call *calls = trace->calls.items;
    uint32_t *outermost = indexes_new(trace->threads.count), kept = 0;

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        uint32_t *outer = &outermost[calls[i].thread];

        if (*outer == NONE || !is_repeat(linker->builder, &calls[*outer], &calls[i])) {
            if (*outer == NONE || calls[i].end_ns >= calls[*outer].end_ns)
                *outer = kept;
            calls[kept++] = calls[i];
            continue;
        }
        if (calls[*outer].stack == NONE)
            calls[*outer].stack = calls[i].stack;
        if (calls[i].correlation != calls[*outer].correlation) {
            map_put(&linker->renamed, process_of(trace, &calls[i]), calls[i].correlation, *outer);
        } else if (calls[i].role == CALL_OTHER &&
                   !linker->builder->api_names.items[calls[i].name].driver) {
            /* Only the inner row tells that the call failed. */
            calls[*outer].role = CALL_OTHER;
        }
    }
    linker->builder->anomalies.counts[ANOMALY_CALL_TWICE] += trace->calls.count - kept;
    trace->calls.count = kept;
    array_each (call, &trace->calls)
        call->name = linker->builder->api_names.items[call->name].canonical;
    free(outermost);
}

static int correlation_compare(const void *left, const void *right, void *context)
{
    const struct trace *trace = context;
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct call *a = &trace->calls.items[i], *b = &trace->calls.items[j];

    if (process_of(trace, a) != process_of(trace, b))
        return COMPARE(process_of(trace, a), process_of(trace, b));
    return a->correlation != b->correlation ? COMPARE(a->correlation, b->correlation)
                                            : COMPARE(i, j);
}

static void calls_index(struct linker *linker)
{
    uint32_t count = linker->trace->calls.count;

    free(linker->by_correlation);
    linker->by_correlation = indexes_new(count);
    for (uint32_t i = 0; i < count; i++)
        linker->by_correlation[i] = i;
    qsort_r(linker->by_correlation, count, sizeof(uint32_t), correlation_compare, linker->trace);
}

/* Whether call INDEX sorts no later than a call with these fields would. */
static bool sorts_within(const struct trace *trace, uint32_t index, uint32_t process,
                         int64_t correlation, int64_t start_ns)
{
    assert(trace->calls.items && index < trace->calls.count);

    const struct call *call = &trace->calls.items[index];
    int order = COMPARE(process_of(trace, call), process);

    order = order ? order : COMPARE(call->correlation, correlation);
    return order ? order < 0 : call->start_ns <= start_ns;
}

/* The number of indexed calls that do. */
static uint32_t place_find(const struct linker *linker, uint32_t process, int64_t correlation,
                           int64_t start_ns)
{
    const struct trace *trace = linker->trace;

    return LEADING(trace->calls.count,
                   sorts_within(trace, linker->by_correlation[at], process, correlation, start_ns));
}

/* The call at PLACE in the index if it is of PROCESS, else NONE. */
static uint32_t call_at(const struct linker *linker, uint32_t place, uint32_t process)
{
    const struct trace *trace = linker->trace;
    uint32_t call = place < trace->calls.count ? linker->by_correlation[place] : NONE;

    return call != NONE && process_of(trace, &trace->calls.items[call]) == process ? call : NONE;
}

/* Ids wrap around, so of several calls this takes the last that started by TIME_NS. */
static uint32_t call_find(const struct linker *linker, uint32_t process, int64_t correlation,
                          int64_t time_ns)
{
    if (correlation <= 0)
        return NONE;

    uint32_t place = place_find(linker, process, correlation, time_ns);
    const uint32_t near[] = {call_at(linker, place - 1, process), call_at(linker, place, process)};

    for (size_t i = 0; i < LENGTH(near); i++)
        if (near[i] != NONE && linker->trace->calls.items[near[i]].correlation == correlation)
            return near[i];
    return map_get(&linker->renamed, process, correlation);
}

/* The call with the nearest id below CORRELATION, or NONE. */
static uint32_t call_before(const struct linker *linker, uint32_t process, int64_t correlation)
{
    return call_at(linker, place_find(linker, process, correlation, INT64_MIN) - 1, process);
}

/* Gives each stream wait that was logged only on the GPU's side a call, on the thread of the call
 * before it. Returns how many it appended. */
static uint32_t missing_waits_add(struct linker *linker)
{
    struct import_builder *builder = linker->builder;
    ARRAY(struct call) added = {0};

    array_each (sync, &builder->syncs) {
        if (!sync->is_stream_wait || sync->correlation <= 0 ||
            call_find(linker, sync->process, sync->correlation, sync->start_ns) != NONE)
            continue;

        uint32_t before = call_before(linker, sync->process, sync->correlation);
        struct call call = CALL_BLANK;

        if (before == NONE)
            continue;
        call.start_ns = sync->start_ns;
        call.end_ns = sync->end_ns;
        call.correlation = sync->correlation;
        call.thread = linker->trace->calls.items[before].thread;
        call.name = names_add(&linker->trace->names, "cudaStreamWaitEvent");
        array_push(&added, call);
    }
    array_each (call, &added)
        builder_add_call(builder, *call, false);
    builder->anomalies.counts[ANOMALY_WAIT_WITHOUT_CALL] += added.count;

    uint32_t count = added.count;

    array_free(&added);
    return count;
}

static void calls_prepare(struct linker *linker)
{
    array_sort(&linker->trace->calls, call_compare);
    calls_index(linker);

    uint32_t added = missing_waits_add(linker);
    uint32_t count = linker->trace->calls.count;

    if (added)
        array_sort(&linker->trace->calls, call_compare);
    calls_fold(linker);
    if (added || count != linker->trace->calls.count)
        calls_index(linker);
}

/* ROCm 6 logs a kernel's grid and a copy's size with the call. */
static void shape_complete(struct linker *linker, struct op *op, uint32_t process)
{
    struct trace *trace = linker->trace;
    uint32_t given = map_get(&linker->builder->launch_shapes, process, op->correlation);

    if (given == NONE)
        return;

    struct shape shape = trace->shapes.items[op->shape];
    const struct shape *from = &trace->shapes.items[given];

    if (op->kind == OP_KERNEL && !shape.grid[0]) {
        memcpy(shape.grid, from->grid, sizeof shape.grid);
        memcpy(shape.block, from->block, sizeof shape.block);
    }
    if (op->kind == OP_KERNEL && !shape.shared_bytes)
        shape.shared_bytes = from->shared_bytes;
    if (op->kind != OP_KERNEL && !shape.bytes)
        shape.bytes = from->bytes;
    op->shape = trace_add_shape(trace, &shape);
}

static void ops_link(struct linker *linker)
{
    struct trace *trace = linker->trace;
    int64_t *anomalies = linker->builder->anomalies.counts;

    array_each (op, &trace->ops) {
        uint32_t process = op_process(trace, op);
        uint32_t index = call_find(linker, process, op->correlation, op->start_ns);
        struct call *call = index == NONE ? NULL : &trace->calls.items[index];

        if (op->flags & OP_MIGRATION)
            continue;
        /* A profiler that is older than CUDA has no name for a new way to launch. */
        if (call && call->role == CALL_OTHER)
            call->role = strstr(trace_name(trace, call->name), "GraphLaunch") ? CALL_GRAPH_LAUNCH
                                                                              : CALL_LAUNCH;
        if (!call || !call_launches(call)) {
            anomalies[ANOMALY_OP_WITHOUT_CALL]++;
            continue;
        }
        op->call = index;
        anomalies[ANOMALY_OP_BEFORE_CALL] += op->start_ns < call->start_ns;
        shape_complete(linker, op, process);
    }
}

/* A profiler whose buffers are full drops ops, and keeps their launches. Copies and sets do not
 * count, as one of no bytes has no op either. The last launches may just have been waiting. */
static void lost_ops_count(struct import_builder *builder)
{
    const struct trace *trace = builder->trace;
    bool *has_op = zeroed_new(trace->calls.count, sizeof *has_op);
    bool *went_on = zeroed_new(trace->processes.count, sizeof *went_on);

    array_each (op, &trace->ops)
        if (op->call != NONE)
            has_op[op->call] = true;
    for (uint32_t i = trace->calls.count; i--;) {
        const struct call *call = &trace->calls.items[i];
        bool *done = &went_on[process_of(trace, call)];

        if (has_op[i] || call->role == CALL_DEVICE_SYNC || call->role == CALL_STREAM_SYNC)
            *done = true;
        else if (call_launches(call) && strstr(trace_name(trace, call->name), "Launch"))
            builder->anomalies.counts[*done ? ANOMALY_LOST_OP : ANOMALY_UNFINISHED_LAUNCH]++;
    }
    free(has_op);
    free(went_on);
}

/* Stream ids are unique in a process, and an awaited stream may be on another device than SYNC. */
static uint32_t stream_resolve(struct linker *linker, const struct sync_activity *sync, int64_t id)
{
    if (id == UNKNOWN)
        return NONE;

    struct import_builder *builder = linker->builder;
    uint32_t device = map_get(&builder->devices, sync->process, sync->ordinal);
    uint32_t stream =
        device == NONE ? NONE : builder_find_stream(builder, device, sync->context, id);

    if (stream == NONE)
        stream = map_get(&builder->streams_by_id, sync->process, id);
    if (stream != NONE || sync->ordinal == UNKNOWN)
        return stream;
    return builder_stream(builder, builder_device(builder, sync->process, sync->ordinal),
                          sync->context, id);
}

static void record_link(struct linker *linker, const struct sync_activity *sync, uint32_t call)
{
    if (sync->event != UNKNOWN)
        map_put(&linker->by_event, sync->process, sync->event, call);
    if (sync->serial != UNKNOWN)
        map_put(&linker->by_serial, sync->process, sync->serial, call);
    linker->trace->calls.items[call].stream = stream_resolve(linker, sync, sync->stream);
}

/* Binds a wait, sync or query to its record, and leaves a hint for what is still open. */
static void event_link(struct linker *linker, const struct sync_activity *sync, uint32_t index)
{
    struct call *calls = linker->trace->calls.items, *call = &calls[index];
    struct wait_hint hint = {.call = index, .event = sync->event, .after = NONE};
    uint32_t record = call_find(linker, sync->process, sync->source_correlation, call->start_ns);

    hint.source = stream_resolve(linker, sync, sync->source_stream);
    if (record == NONE)
        record = map_get(&linker->by_serial, sync->process, sync->serial);
    if (record == NONE)
        record = map_get(&linker->by_event, sync->process, sync->event);
    if (record < index && calls[record].role == CALL_RECORD) {
        call->record = record;
        if (calls[record].stream == NONE)
            calls[record].stream = hint.source;
    } else if (sync->source_correlation > 0 && sync->source_correlation < sync->correlation) {
        hint.after = call_before(linker, sync->process, sync->source_correlation);
        /* With no call before it, the record came before all that the profile holds. */
        if (hint.after >= index)
            hint = (struct wait_hint){
                .call = index, .event = sync->event, .after = NONE, .source = NONE};
    }
    if (sync->serial != UNKNOWN) {
        hint.event = sync->serial;
        linker->hints->count_records = true;
    }
    array_push(&linker->hints->list, hint);
}

struct placed_sync {
    uint32_t call, sync;
};

static int placed_compare(const void *left, const void *right)
{
    const struct placed_sync *a = left, *b = right;

    return a->call != b->call ? COMPARE(a->call, b->call) : COMPARE(a->sync, b->sync);
}

static void syncs_link(struct linker *linker)
{
    struct import_builder *builder = linker->builder;
    struct trace *trace = linker->trace;
    uint32_t device_count = trace->devices.count, previous = NONE;
    uint32_t *first_streams = indexes_new(device_count);
    ARRAY(struct placed_sync) placed = {0};

    for (uint32_t i = trace->streams.count; i--;)
        first_streams[trace->streams.items[i].device] = i;
    array_each (sync, &builder->syncs) {
        uint32_t call = call_find(linker, sync->process, sync->correlation, sync->end_ns);

        if (call != NONE)
            array_push(&placed, (struct placed_sync){call, array_index(&builder->syncs, sync)});
    }
    array_sort(&placed, placed_compare);
    for (uint32_t i = 0; i < placed.count; previous = placed.items[i++].call) {
        const struct sync_activity *sync = &builder->syncs.items[placed.items[i].sync];
        uint32_t index = placed.items[i].call;
        uint32_t device = map_get(&builder->devices, sync->process, sync->ordinal);
        struct call *call = &trace->calls.items[index];
        enum call_role role = index == previous ? CALL_OTHER : call->role;

        if (role == CALL_STREAM_WAIT || role == CALL_STREAM_SYNC || role == CALL_STREAM_QUERY)
            call->stream = stream_resolve(linker, sync, sync->stream);
        if (role == CALL_RECORD)
            record_link(linker, sync, index);
        else if (role == CALL_DEVICE_SYNC && device < device_count)
            call->stream = first_streams[device]; /* which stands for its device */
        else if (role == CALL_STREAM_WAIT || role == CALL_EVENT_SYNC || role == CALL_EVENT_QUERY)
            event_link(linker, sync, index);
    }
    free(first_streams);
    array_free(&placed);
}

void builder_link(struct import_builder *builder, struct wait_hints *hints)
{
    struct linker linker = {.builder = builder, .trace = builder->trace, .hints = hints};

    calls_prepare(&linker);
    ops_link(&linker);
    captured_calls_exclude(builder->trace);
    lost_ops_count(builder);
    syncs_link(&linker);
    free(linker.by_correlation);
    map_free(&linker.renamed);
    map_free(&linker.by_event);
    map_free(&linker.by_serial);
}
