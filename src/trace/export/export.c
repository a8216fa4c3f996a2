/* The first half of this file writes the events, and the second the document around them. */
#include "trace/export/export.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio_ext.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "trace/export/extension.h"
#include "trace/export/gzip.h"
#include "trace/export/tracks.h"

/* HolisticTraceAnalysis keeps row numbers in the narrowest type that holds the correlations. */
enum {
    FIRST_CORRELATION = 1000000
};

struct exporter {
    struct json json;
    const struct trace *trace;
    struct tracks tracks;
    int32_t rank;     /* or EXPORT_ALL_RANKS */
    int64_t shift_ns; /* added to every time */
};

static bool exporter_has_process(const struct exporter *exporter, uint32_t process)
{
    return exporter->rank == EXPORT_ALL_RANKS ||
           exporter->rank == exporter->trace->processes.items[process].rank;
}

static bool exporter_has_track(const struct exporter *exporter, const struct track *track)
{
    const struct trace *trace = exporter->trace;

    if (track->kind == TRACK_THREAD)
        return exporter_has_process(exporter, trace->threads.items[track->owner].process);
    if (track->kind == TRACK_STREAM)
        return exporter_has_process(exporter, trace_stream_device(trace, track->owner)->process);
    return exporter_has_process(exporter, trace->devices.items[track->owner].process);
}

static const struct track *track_of(const struct exporter *exporter, enum slice_kind kind,
                                    uint32_t index)
{
    return &exporter->tracks.all.items[exporter->tracks.of_slice[kind][index]];
}

static void event_open(struct exporter *exporter, const char *phase, const char *category,
                       const char *name, const struct track *track, int64_t time_ns)
{
    struct json *json = &exporter->json;

    json_break(json);
    json_open_object(json, NULL);
    json_string(json, "ph", phase);
    if (category)
        json_string(json, "cat", category);
    json_string(json, "name", name);
    json_integer(json, "pid", track->pid);
    json_integer(json, "tid", track->tid);
    json_thousandths(json, "ts", time_ns + exporter->shift_ns);
}

/* Leaves the arguments open. */
static void slice_open(struct exporter *exporter, const char *category, const char *name,
                       const struct track *track, int64_t start_ns, int64_t end_ns)
{
    event_open(exporter, "X", category, name, track, start_ns);
    json_thousandths(&exporter->json, "dur", end_ns - start_ns);
    json_open_object(&exporter->json, "args");
}

static void arguments_close(struct exporter *exporter)
{
    json_close_object(&exporter->json);
    json_close_object(&exporter->json);
}

static void row_write(struct exporter *exporter, enum event_table which, uint32_t id)
{
    if (exporter->rank == EXPORT_ALL_RANKS)
        extension_write_row(&exporter->json, exporter->trace, extension_table(which), id);
}

/* Names TRACK, or its process, as KIND says. */
__attribute__((format(printf, 4, 5))) static void label_write(struct exporter *exporter,
                                                              const char *kind,
                                                              const struct track *track,
                                                              const char *format, ...)
{
    char label[256];
    va_list args;

    va_start(args, format);
    vsnprintf(label, sizeof label, format, args);
    va_end(args);
    event_open(exporter, "M", NULL, kind, track, -exporter->shift_ns);
    json_open_object(&exporter->json, "args");
    json_string(&exporter->json, "name", label);
    arguments_close(exporter);
}

static void process_label_write(struct exporter *exporter, uint32_t pid, uint32_t index,
                                const char *what)
{
    const struct process *process = &exporter->trace->processes.items[index];
    const struct track whole = {.pid = (int32_t)pid};
    char rank[32] = "";

    if (process->rank >= 0)
        snprintf(rank, sizeof rank, "rank %d, ", process->rank);
    if (exporter_has_process(exporter, index))
        label_write(exporter, "process_name", &whole, "%s (%spid %" PRId64 ")", what, rank,
                    process->pid);
}

static void track_label_write(struct exporter *exporter, const struct track *track)
{
    const struct trace *trace = exporter->trace;
    const char *more = track->depth ? " (overlapping)" : "";

    if (track->kind == TRACK_THREAD) {
        const struct thread *thread = &trace->threads.items[track->owner];

        label_write(exporter, "thread_name", track, "%s %" PRId64 "%s",
                    thread->name ? trace_name(trace, thread->name) : "thread", thread->tid, more);
    } else if (track->kind == TRACK_STREAM) {
        label_write(exporter, "thread_name", track, "stream %" PRId64 "%s",
                    trace->streams.items[track->owner].id, more);
    } else {
        label_write(exporter, "thread_name", track, "waits%s", more);
    }
}

static void labels_write(struct exporter *exporter)
{
    const struct trace *trace = exporter->trace;
    const struct tracks *tracks = &exporter->tracks;

    for (uint32_t i = 0; i < trace->processes.count; i++) {
        uint32_t program = trace->processes.items[i].program;

        process_label_write(exporter, tracks->process_pids[i], i,
                            program ? trace_name(trace, program) : "host");
    }
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        char gpu[32];

        snprintf(gpu, sizeof gpu, "GPU %d", trace->devices.items[i].ordinal);
        process_label_write(exporter, tracks->device_pids[i], trace->devices.items[i].process, gpu);
    }
    array_each (track, &tracks->all)
        if (exporter_has_track(exporter, track))
            track_label_write(exporter, track);
}

/* The producer's numbers may repeat between processes or be missing, so calls are numbered anew. */
static int64_t correlation_of(uint32_t call)
{
    return call == NONE ? 0 : (int64_t)call + FIRST_CORRELATION;
}

static void range_write(struct exporter *exporter, uint32_t index)
{
    const struct annotation *range = &exporter->trace->annotations.items[index];

    slice_open(exporter, "user_annotation", trace_name(exporter->trace, range->name),
               track_of(exporter, SLICE_RANGE, index), range->start_ns, range->end_ns);
    row_write(exporter, EVENTS_ANNOTATION, index);
    arguments_close(exporter);
}

/* A stream of NONE is written as PyTorch writes it. */
static void stream_write(struct exporter *exporter, const char *key, uint32_t stream)
{
    json_integer(&exporter->json, key,
                 stream == NONE ? -1 : exporter->trace->streams.items[stream].id);
}

static void context_write(struct exporter *exporter, uint32_t stream)
{
    const struct trace *trace = exporter->trace;

    json_integer(&exporter->json, "device", trace_stream_device(trace, stream)->ordinal);
    json_integer(&exporter->json, "context", trace->streams.items[stream].context);
}

static void sync_write(struct exporter *exporter, uint32_t index, const struct track *track)
{
    static const char *const kinds[CALL_ROLES] = {
        [CALL_STREAM_WAIT] = "Stream Wait Event", [CALL_EVENT_SYNC] = "Event Sync",
        [CALL_EVENT_QUERY] = "Event Sync",        [CALL_STREAM_SYNC] = "Stream Sync",
        [CALL_STREAM_QUERY] = "Stream Sync",      [CALL_DEVICE_SYNC] = "Context Sync",
    };
    const struct call *calls = exporter->trace->calls.items, *call = &calls[index];
    struct json *json = &exporter->json;

    slice_open(exporter, "cuda_sync", kinds[call->role], track, call->start_ns, call->end_ns);
    json_string(json, "cuda_sync_kind", kinds[call->role]);
    context_write(exporter, call->stream == NONE ? calls[call->record].stream : call->stream);
    stream_write(exporter, "stream", call->role == CALL_DEVICE_SYNC ? NONE : call->stream);
    json_integer(json, "correlation", correlation_of(index));
    if (call->record != NONE) {
        stream_write(exporter, "wait_on_stream", calls[call->record].stream);
        json_integer(json, "wait_on_cuda_event_record_corr_id", correlation_of(call->record));
        json_integer(json, "wait_on_cuda_event_id", correlation_of(call->record));
    }
    arguments_close(exporter);
}

static void call_write(struct exporter *exporter, uint32_t index)
{
    const struct call *call = &exporter->trace->calls.items[index];
    uint32_t sync = exporter->tracks.of_sync[index];

    slice_open(exporter, "cuda_runtime", trace_name(exporter->trace, call->name),
               track_of(exporter, SLICE_CALL, index), call->start_ns, call->end_ns);
    json_integer(&exporter->json, "correlation", correlation_of(index));
    row_write(exporter, EVENTS_CALL, index);
    arguments_close(exporter);
    if (sync != NONE)
        sync_write(exporter, index, &exporter->tracks.all.items[sync]);
}

static void sizes_write(struct json *json, const char *key, const uint32_t sizes[3])
{
    json_open_array(json, key);
    for (int i = 0; i < 3; i++)
        json_integer(json, NULL, sizes[i]);
    json_close_array(json);
}

static void shape_write(struct json *json, const struct op *op, const struct shape *shape)
{
    if (shape->grid[0]) {
        sizes_write(json, "grid", shape->grid);
        sizes_write(json, "block", shape->block);
        json_integer(json, "registers per thread", shape->registers);
        json_integer(json, "shared memory", shape->shared_bytes);
    }
    if (shape->bytes)
        json_integer(json, "bytes", shape->bytes);
    if (shape->bytes && op->end_ns > op->start_ns)
        json_real(json, "memory bandwidth (GB/s)",
                  (double)shape->bytes / (double)(op->end_ns - op->start_ns));
}

/* Each end of an arrow binds to the slice that starts at its time. Leaves the head's event open. */
static void arrow_open(struct exporter *exporter, const char *category, const char *name,
                       int64_t id, const struct track *from, int64_t from_ns, uint32_t to_op)
{
    event_open(exporter, "s", category, name, from, from_ns);
    json_integer(&exporter->json, "id", id);
    json_close_object(&exporter->json);
    event_open(exporter, "f", category, name, track_of(exporter, SLICE_OP, to_op),
               exporter->trace->ops.items[to_op].start_ns);
    json_integer(&exporter->json, "id", id);
    json_string(&exporter->json, "bp", "e");
}

static void op_write(struct exporter *exporter, uint32_t index)
{
    const struct trace *trace = exporter->trace;
    const struct op *op = &trace->ops.items[index];
    const char *category = op->kind == OP_COPY  ? "gpu_memcpy"
                           : op->kind == OP_SET ? "gpu_memset"
                                                : "kernel";

    slice_open(exporter, category, trace_name(trace, op->name), track_of(exporter, SLICE_OP, index),
               op->start_ns, op->end_ns);
    context_write(exporter, op->stream);
    stream_write(exporter, "stream", op->stream);
    json_integer(&exporter->json, "correlation", correlation_of(op->call));
    shape_write(&exporter->json, op, &trace->shapes.items[op->shape]);
    row_write(exporter, EVENTS_OP, index);
    arguments_close(exporter);
    if (op->call == NONE)
        return;
    arrow_open(exporter, "ac2g", "ac2g", (int64_t)index + 1,
               track_of(exporter, SLICE_CALL, op->call), trace->calls.items[op->call].start_ns,
               index);
    json_close_object(&exporter->json);
}

static void edge_write(struct exporter *exporter, uint32_t index)
{
    const struct trace *trace = exporter->trace;
    const struct edge *edge = &trace->edges.items[index];
    const struct track *from = track_of(exporter, SLICE_OP, edge->src);

    if (!exporter_has_track(exporter, from) ||
        !exporter_has_track(exporter, track_of(exporter, SLICE_OP, edge->dst)))
        return;
    arrow_open(exporter, "edge", edge_kind_names[edge->kind], (int64_t)trace->ops.count + index + 1,
               from, trace->ops.items[edge->src].start_ns, edge->dst);
    json_open_object(&exporter->json, "args");
    row_write(exporter, EVENTS_EDGE, index);
    arguments_close(exporter);
}

/* Writes the elements of "traceEvents": the tracks' names, then slices and arrows by time, so that
 * a file that is cut short holds a whole beginning. */
static void events_write(struct exporter *exporter)
{
    static void (*const writers[SLICE_KINDS])(struct exporter *, uint32_t) = {
        [SLICE_RANGE] = range_write, [SLICE_CALL] = call_write, [SLICE_OP] = op_write};
    const struct trace *trace = exporter->trace;
    uint32_t edge = 0;

    labels_write(exporter);
    for (struct slices at = {.trace = trace}; slices_next(&at) && !ferror(exporter->json.out);) {
        if (exporter_has_track(exporter, track_of(exporter, at.kind, at.index)))
            writers[at.kind](exporter, at.index);
        while (edge < trace->edges.count && trace->edges.items[edge].dst < at.passed[SLICE_OP])
            edge_write(exporter, edge++);
    }
}

/* The document around the events. */

/* Viewers drop times below zero, and HolisticTraceAnalysis adds small ones in narrow types. A round
 * number leaves the trace's own digits to be read. */
#define LEAST_TIME_NS (10000 * NS_PER_S)

static int64_t shift_find(const struct trace *trace)
{
    int64_t first_ns = 0;

    if (trace->annotations.count)
        first_ns = MIN(first_ns, trace->annotations.items[0].start_ns);
    if (trace->calls.count)
        first_ns = MIN(first_ns, trace->calls.items[0].start_ns);
    if (trace->ops.count)
        first_ns = MIN(first_ns, trace->ops.items[0].start_ns);
    return LEAST_TIME_NS - first_ns;
}

/* The one rank that the file holds; below zero if it holds none, or several. */
static int32_t sole_rank(const struct exporter *exporter)
{
    int32_t rank = -1;

    if (exporter->rank != EXPORT_ALL_RANKS)
        return exporter->rank;
    array_each (process, &exporter->trace->processes) {
        if (process->rank >= 0 && rank >= 0 && process->rank != rank)
            return -1;
        rank = MAX(rank, process->rank);
    }
    return rank;
}

static void device_write(struct json *json, const struct trace *trace, const struct device *device)
{
    json_break(json);
    json_open_object(json, NULL);
    json_integer(json, "id", device->ordinal);
    json_string(json, "name", trace_name(trace, device->name));
    json_integer(json, "totalGlobalMem", device->memory_bytes);
    json_integer(json, "computeMajor", device->compute_major);
    json_integer(json, "computeMinor", device->compute_minor);
    json_integer(json, "numSms", device->sm_count);
    json_integer(json, "maxThreadsPerMultiprocessor", device->threads_per_sm);
    json_integer(json, "regsPerMultiprocessor", device->registers_per_sm);
    json_integer(json, "sharedMemPerMultiprocessor", device->shared_bytes_per_sm);
    json_close_object(json);
}

static void header_write(struct exporter *exporter)
{
    const struct trace *trace = exporter->trace;
    const char *origin = trace_meta(trace, META_ORIGIN_NS);
    struct json *json = &exporter->json;
    int64_t origin_ns;

    json_integer(json, "schemaVersion", 1);
    json_string(json, "displayTimeUnit", "ns");
    if (origin && integer_parse(origin, exporter->shift_ns, INT64_MAX, &origin_ns))
        json_integer(json, "baseTimeNanoseconds", origin_ns - exporter->shift_ns);
    if (sole_rank(exporter) >= 0) {
        json_open_object(json, "distributedInfo");
        json_integer(json, "rank", sole_rank(exporter));
        json_close_object(json);
    }
    json_open_array(json, "deviceProperties");
    array_each (device, &trace->devices)
        if (exporter_has_process(exporter, device->process))
            device_write(json, trace, device);
    json_close_array(json);
}

static void document_write(struct exporter *exporter)
{
    struct json *json = &exporter->json;

    /* One thread writes many small pieces, and need not lock for each. */
    __fsetlocking(json->out, FSETLOCKING_BYCALLER);
    json_open_object(json, NULL);
    if (exporter->rank == EXPORT_ALL_RANKS)
        extension_write_head(json, exporter->trace, exporter->shift_ns);
    else
        json_integer(json, RANK_EXPORT_KEY, exporter->rank);
    json_break(json);
    header_write(exporter);
    json_break(json);
    json_open_array(json, "traceEvents");
    events_write(exporter);
    json_close_array(json);
    json_close_object(json);
}

int trace_export(const struct trace *trace, int32_t rank, struct outfile *out, struct error *err)
{
    struct exporter exporter = {.trace = trace, .rank = rank, .shift_ns = shift_find(trace)};
    bool compressed = text_ends(outfile_path(out), ".gz");

    tracks_assign(&exporter.tracks, trace);
    exporter.json.out = compressed ? gzip_open(outfile_stream(out)) : outfile_stream(out);
    document_write(&exporter);
    tracks_free(&exporter.tracks);
    if (compressed && fclose(exporter.json.out))
        return error_system(err, errno, "cannot write %s", outfile_path(out));
    return outfile_commit(out, err);
}
