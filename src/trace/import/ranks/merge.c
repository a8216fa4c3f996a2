#include "trace/import/ranks/merge.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "trace/import/ranks/clocks.h"
#include "trace/import/ranks/collectives.h"
#include "trace/stacks.h"

/* An earlier origin is no date: the file lacks its base time, or lost it to a cut. */
#define LEAST_DATE_NS (1000000000 * NS_PER_S) /* in 2001 */

/* Where a part's rows begin in the whole, and what its names, shapes, frames and GPUs became. */
struct row_mapping {
    const struct trace *part;
    struct trace *whole;
    int64_t shift_ns;
    uint32_t *names, *shapes, *frames, *gpus;
    uint32_t *processes, *threads, *devices, *streams;
    uint32_t collective, call, op;
};

static uint32_t moved(uint32_t index, uint32_t first)
{
    return index == NONE ? NONE : first + index;
}

/* Appends the rows of one array, and declares ROW to visit the copies. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name and a member take none */
#define each_copy(row, mapping, member)                                                            \
    array_each (original, &(mapping)->part->member)                                                \
        for (__auto_type row =                                                                     \
                 (array_push(&(mapping)->whole->member, *original),                                \
                  &(mapping)->whole->member.items[(mapping)->whole->member.count - 1]);            \
             row; row = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Two files give the same GPU if they give the same UUID, whatever their ordinals. */
static uint32_t gpu_place(struct merger *merger, const struct row_mapping *mapping, uint32_t gpu)
{
    char key[32];

    snprintf(key, sizeof key, META_GPU_UUID "%u", gpu);

    const char *uuid = trace_meta(mapping->part, key);
    uint32_t name = uuid && *uuid ? names_find(&mapping->whole->names, uuid) : NONE;
    uint32_t placed = map_get(&merger->gpus, name, 0);

    if (placed != NONE)
        return placed;
    placed = mapping->whole->devices.count;
    snprintf(key, sizeof key, META_GPU_UUID "%u", placed);
    if (name != NONE) {
        map_put(&merger->gpus, name, 0, placed);
        trace_set_meta(mapping->whole, key, "%s", uuid);
    }
    return placed;
}

/* The index that ROWS has for a key, which becomes COUNT if it has none. */
static uint32_t row_claim(struct map *rows, uint64_t high, uint64_t low, uint32_t count)
{
    if (map_get(rows, high, low) == NONE)
        map_put(rows, high, low, count);
    return map_get(rows, high, low);
}

/* A process that an earlier file has too keeps its threads, devices and streams. */
static void hardware_copy(struct merger *merger, const struct row_mapping *mapping)
{
    const struct trace *part = mapping->part;
    struct trace *whole = mapping->whole;

    for (uint32_t i = 0; i < part->threads.count; i++) {
        struct thread thread = part->threads.items[i];

        thread.process = mapping->processes[thread.process];
        thread.name = mapping->names[thread.name];
        mapping->threads[i] =
            row_claim(&merger->threads, thread.process, thread.tid, whole->threads.count);
        if (mapping->threads[i] == whole->threads.count)
            array_push(&whole->threads, thread);
    }
    for (uint32_t i = 0; i < part->devices.count; i++) {
        struct device device = part->devices.items[i];
        uint32_t *gpu = &mapping->gpus[device.gpu];

        device.process = mapping->processes[device.process];
        device.name = mapping->names[device.name];
        mapping->devices[i] =
            row_claim(&merger->devices, device.process, device.ordinal, whole->devices.count);
        if (mapping->devices[i] != whole->devices.count)
            continue;
        device.gpu = *gpu = *gpu != NONE ? *gpu : gpu_place(merger, mapping, device.gpu);
        array_push(&whole->devices, device);
    }
    for (uint32_t i = 0; i < part->streams.count; i++) {
        struct stream stream = part->streams.items[i];

        stream.device = mapping->devices[stream.device];
        mapping->streams[i] = row_claim(&merger->streams, hash_mix(stream.context) + stream.device,
                                        stream.id, whole->streams.count);
        if (mapping->streams[i] == whole->streams.count)
            array_push(&whole->streams, stream);
    }
}

static uint32_t frame_mapped(const struct row_mapping *mapping, uint32_t frame)
{
    return frame == NONE ? NONE : mapping->frames[frame];
}

/* Ranks run the same code, and so share their frames. */
static void frames_copy(const struct row_mapping *mapping)
{
    for (uint32_t i = 0; i < mapping->part->frames.count; i++) {
        struct stack_frame frame = mapping->part->frames.items[i];

        frame.caller = frame_mapped(mapping, frame.caller);
        frame.file = mapping->names[frame.file];
        frame.function = mapping->names[frame.function];
        mapping->frames[i] = trace_add_frame(mapping->whole, frame);
    }
}

static void work_copy(const struct row_mapping *mapping)
{
    each_copy (collective, mapping, collectives)
        collective->group = mapping->names[collective->group];
    each_copy (call, mapping, calls) {
        call->start_ns += mapping->shift_ns;
        call->end_ns += mapping->shift_ns;
        call->name = mapping->names[call->name];
        call->thread = mapping->threads[call->thread];
        call->stream = call->stream == NONE ? NONE : mapping->streams[call->stream];
        call->record = moved(call->record, mapping->call);
        call->owner = call->step = NONE;
        call->stack = frame_mapped(mapping, call->stack);
    }
    each_copy (op, mapping, ops) {
        op->start_ns += mapping->shift_ns;
        op->end_ns += mapping->shift_ns;
        op->name = mapping->names[op->name];
        op->stream = mapping->streams[op->stream];
        op->shape = mapping->shapes[op->shape];
        op->call = moved(op->call, mapping->call);
        op->stack = frame_mapped(mapping, op->stack);
        op->collective = moved(op->collective, mapping->collective);
        op->step = NONE;
    }
    each_copy (range, mapping, annotations) {
        range->start_ns += mapping->shift_ns;
        range->end_ns += mapping->shift_ns;
        range->name = mapping->names[range->name];
        range->thread = mapping->threads[range->thread];
    }
    each_copy (sample, mapping, samples) {
        sample->start_ns += mapping->shift_ns;
        sample->end_ns += mapping->shift_ns;
        sample->thread = mapping->threads[sample->thread];
        sample->stack = mapping->frames[sample->stack];
    }
    each_copy (edge, mapping, edges) {
        edge->src += mapping->op;
        edge->dst += mapping->op;
    }
}

static void indexes_place(struct row_mapping *mapping)
{
    const struct trace *part = mapping->part;

    mapping->names = indexes_new(names_count(&part->names));
    mapping->shapes = indexes_new(part->shapes.count);
    mapping->frames = indexes_new(part->frames.count);
    mapping->gpus = indexes_new(part->devices.count);
    mapping->processes = indexes_new(part->processes.count);
    mapping->threads = indexes_new(part->threads.count);
    mapping->devices = indexes_new(part->devices.count);
    mapping->streams = indexes_new(part->streams.count);
    for (uint32_t i = 0; i < names_count(&part->names); i++)
        mapping->names[i] = names_add(&mapping->whole->names, trace_name(part, i));
    for (uint32_t i = 0; i < part->shapes.count; i++)
        mapping->shapes[i] = trace_add_shape(mapping->whole, &part->shapes.items[i]);
}

/* The first file that has a key gives its value. */
static void metadata_copy(struct trace *whole, const struct trace *part, const char *name)
{
    array_each (meta, &part->meta) {
        const char *key = trace_name(part, meta->key), *value = trace_name(part, meta->value);
        bool cut = !strcmp(key, META_CUT);

        if (!trace_meta(whole, key) && !text_starts(key, META_GPU_UUID))
            trace_set_meta(whole, key, "%s%s%s", cut ? name : "", cut ? ": " : "", value);
    }
    /* The collectives are matched anew, and counted then. */
    array_each (anomaly, &part->anomalies) {
        const char *kind = trace_name(part, anomaly->kind);

        if (strcmp(kind, anomaly_name(ANOMALY_GUESSED_GROUP)) != 0 &&
            strcmp(kind, anomaly_name(ANOMALY_UNMATCHED_COLLECTIVE)) != 0)
            trace_add_anomaly(whole, kind, anomaly->count, trace_name(part, anomaly->detail));
    }
}

static uint64_t process_key(const struct process *process)
{
    return (uint64_t)process->host << 32 | (uint32_t)process->rank;
}

/* The process of which an earlier file has another window than SPAN, or NONE. The processes of
 * different containers may have one pid and no host, but they run at the same time. */
static uint32_t window_find(const struct merger *merger, const struct process *process,
                            const struct process_span *span)
{
    uint32_t index = map_get(&merger->processes, process->pid, process_key(process));

    if (index == NONE)
        return NONE;
    array_each (window, &merger->windows.items[index])
        if (window->start_ns <= span->end_ns && span->start_ns <= window->end_ns)
            return NONE;
    return index;
}

/* Two processes of one rank would be matched as if they were peers. */
static int rank_claim(struct merger *merger, int32_t rank, const struct merged_file *part,
                      struct error *err)
{
    uint32_t other = map_get(&merger->ranks, rank, 0);

    if (rank < 0 || !part->has_collectives)
        return 0;
    if (other < merger->parts.count)
        return error_set(err, STATUS_INPUT,
                         "%s and %s are both of rank %d, but not of one process: import the "
                         "profiles of one run",
                         merger->parts.items[other].name, part->name, rank);
    map_put(&merger->ranks, rank, 0, merger->parts.count);
    return 0;
}

/* Processes of one host share its clock, and so do those of one file. */
static uint32_t clock_find(struct merger *merger, const struct process *process,
                           const struct merged_file *part)
{
    return process->host && part->dated
               ? row_claim(&merger->hosts, process->host, 0, merger->parts.count)
               : merger->parts.count;
}

static int processes_place(struct merger *merger, const struct row_mapping *mapping,
                           const struct process_span *spans, struct merged_file *part,
                           struct error *err)
{
    for (uint32_t i = 0; i < mapping->part->processes.count; i++) {
        struct process process = mapping->part->processes.items[i];
        struct process_span span = {spans[i].start_ns + part->origin_ns,
                                    spans[i].end_ns + part->origin_ns};

        process.host = mapping->names[process.host];
        process.program = mapping->names[process.program];

        uint32_t index = part->dated ? window_find(merger, &process, &span) : NONE;

        if (index == NONE) {
            if (rank_claim(merger, process.rank, part, err))
                return -1;
            index = mapping->whole->processes.count;
            array_push(&mapping->whole->processes, process);
            array_push(&merger->clocks, clock_find(merger, &process, part));
            array_push(&merger->windows, (span_array){0});
            if (part->dated)
                map_put(&merger->processes, process.pid, process_key(&process), index);
        }
        array_push(&merger->windows.items[index], span);
        mapping->processes[i] = index;
        part->clock = merger->clocks.items[index];
    }
    return 0;
}

static int rows_copy(struct merger *merger, const struct trace *trace,
                     const struct process_span *spans, struct merged_file *part, struct error *err)
{
    struct trace *whole = merger->trace;
    struct row_mapping mapping = {
        .part = trace,
        .whole = whole,
        .shift_ns = part->origin_ns,
        .collective = whole->collectives.count,
        .call = whole->calls.count,
        .op = whole->ops.count,
    };

    indexes_place(&mapping);

    int rc = processes_place(merger, &mapping, spans, part, err);

    if (!rc) {
        hardware_copy(merger, &mapping);
        frames_copy(&mapping);
        work_copy(&mapping);
    }
    free(mapping.names);
    free(mapping.shapes);
    free(mapping.frames);
    free(mapping.gpus);
    free(mapping.processes);
    free(mapping.threads);
    free(mapping.devices);
    free(mapping.streams);
    return rc;
}

static const char *meta_or_unknown(const struct trace *trace, const char *key)
{
    return trace_meta(trace, key) ? trace_meta(trace, key) : "unknown";
}

/* A file whose origin is unknown is taken to begin with the first. So are the first with a date and
 * the first without one, and the others keep their distance from that of their sort. */
static int origin_place(struct merger *merger, const struct trace *trace, struct merged_file *part,
                        struct error *err)
{
    int64_t origin_ns;

    if (!integer_parse(meta_or_unknown(trace, META_ORIGIN_NS), 1, INT64_MAX, &origin_ns))
        return 0;

    part->dated = origin_ns >= LEAST_DATE_NS;

    int64_t *first_ns = part->dated ? &merger->origin_ns : &merger->undated_ns;

    if (!*first_ns)
        *first_ns = origin_ns;
    part->origin_ns = origin_ns - *first_ns;
    if (llabs(part->origin_ns) > TRACE_TIME_LIMIT_NS / 4)
        return error_set(err, STATUS_INPUT,
                         "%s and %s were made %" PRId64 " days apart: import them one by one",
                         merger->parts.items->name, part->name,
                         (int64_t)llabs(part->origin_ns) / (86400 * NS_PER_S));
    return 0;
}

/* When each process of TRACE worked, for the caller to free. */
static struct process_span *spans_measure(const struct trace *trace)
{
    struct process_span *spans = zeroed_new(trace->processes.count, sizeof *spans);
    bool *seen = zeroed_new(trace->processes.count, sizeof *seen);

    array_each (op, &trace->ops) {
        uint32_t process = op_process(trace, op);

        if (!seen[process])
            spans[process].start_ns = op->start_ns;
        spans[process].end_ns = MAX(spans[process].end_ns, op->end_ns);
        seen[process] = true;
    }
    free(seen);
    return spans;
}

int merger_add(struct merger *merger, const struct trace *trace, const char *name,
               struct warnings *warnings, struct error *err)
{
    struct merged_file part = {.name = name, .has_collectives = trace_has_collectives(trace)};

    if (!merger->trace)
        merger->trace = trace_new();
    if (origin_place(merger, trace, &part, err))
        return -1;
    if (merger->parts.count && strcmp(meta_or_unknown(merger->trace, META_PRODUCER),
                                      meta_or_unknown(trace, META_PRODUCER)) != 0)
        warnings_add(warnings, "the files are from different profilers; the cost of profiling is "
                               "estimated as if all were from the first one's");
    part.captured = trace_capture_times(trace, &part.capture_from_ns, &part.capture_until_ns);
    if (trace->capture)
        warnings_add(warnings,
                     "captures stay in their own files: the joined trace has only timelines");

    struct process_span *spans = spans_measure(trace);
    int rc = rows_copy(merger, trace, spans, &part, err);

    free(spans);
    metadata_copy(merger->trace, trace, name);
    array_push(&merger->parts, part);
    return rc;
}

/* Adds SHIFTS_NS, by clock, to all times, and returns the earliest. */
static int64_t times_shift(struct merger *merger, const int64_t *shifts_ns)
{
    struct trace *trace = merger->trace;
    const uint32_t *clocks = merger->clocks.items;
    int64_t first_ns = INT64_MAX;

    array_each (call, &trace->calls) {
        int64_t shift_ns = shifts_ns[clocks[trace->threads.items[call->thread].process]];

        call->start_ns += shift_ns;
        call->end_ns += shift_ns;
        first_ns = MIN(first_ns, call->start_ns);
    }
    array_each (op, &trace->ops) {
        int64_t shift_ns = shifts_ns[clocks[op_process(trace, op)]];

        op->start_ns += shift_ns;
        op->end_ns += shift_ns;
        first_ns = MIN(first_ns, op->start_ns);
    }
    array_each (range, &trace->annotations) {
        int64_t shift_ns = shifts_ns[clocks[trace->threads.items[range->thread].process]];

        range->start_ns += shift_ns;
        range->end_ns += shift_ns;
        first_ns = MIN(first_ns, range->start_ns);
    }
    array_each (sample, &trace->samples) {
        int64_t shift_ns = shifts_ns[clocks[trace->threads.items[sample->thread].process]];

        sample->start_ns += shift_ns;
        sample->end_ns += shift_ns;
    }
    return first_ns == INT64_MAX ? 0 : first_ns;
}

/* The joined trace was held up from the first capture's beginning to the last one's end. */
static void capture_times_join(struct merger *merger, const int64_t *shifts_ns, int64_t first_ns)
{
    int64_t from_ns = INT64_MAX, until_ns = INT64_MIN;

    array_each (part, &merger->parts) {
        int64_t shift_ns = part->origin_ns + shifts_ns[part->clock] - first_ns;

        from_ns = part->captured ? MIN(from_ns, part->capture_from_ns + shift_ns) : from_ns;
        until_ns = part->captured ? MAX(until_ns, part->capture_until_ns + shift_ns) : until_ns;
    }
    if (from_ns == INT64_MAX)
        return;
    trace_set_meta(merger->trace, META_CAPTURE_FROM_NS, "%" PRId64, from_ns);
    trace_set_meta(merger->trace, META_CAPTURE_UNTIL_NS, "%" PRId64, until_ns);
}

static void clocks_align(struct merger *merger, struct anomaly_counts *anomalies)
{
    struct trace *trace = merger->trace;
    int64_t *shifts_ns = zeroed_new(merger->parts.count, sizeof *shifts_ns), largest_ns = 0;

    collectives_describe(trace);
    clocks_find_shifts(trace, merger->clocks.items, merger->parts.count, merger->guesses_clocks,
                       shifts_ns);

    int64_t first_ns = times_shift(merger, shifts_ns);
    int64_t origin_ns = merger->origin_ns ?: merger->undated_ns;

    capture_times_join(merger, shifts_ns, first_ns);
    for (uint32_t i = 0; i < merger->parts.count; i++) {
        anomalies->counts[ANOMALY_SHIFTED_CLOCK] += shifts_ns[i] != 0;
        largest_ns = MAX(largest_ns, llabs(shifts_ns[i]));
        shifts_ns[i] = -first_ns;
    }
    times_shift(merger, shifts_ns);
    free(shifts_ns);
    if (largest_ns)
        trace_set_meta(trace, "clock_shift_ns", "%" PRId64, largest_ns);
    if (origin_ns && !__builtin_add_overflow(origin_ns, first_ns, &origin_ns))
        trace_set_meta(trace, META_ORIGIN_NS, "%" PRId64, origin_ns);
}

/* Nsight Systems knows no ranks. */
static void ranks_guess(struct merger *merger, struct anomaly_counts *anomalies)
{
    struct trace *trace = merger->trace;
    int32_t rank = 0;

    array_each (part, &merger->parts)
        if (!part->has_collectives || merger->ranks.count || trace->processes.count < 2)
            return;
    array_each (device, &trace->devices)
        if (trace->processes.items[device->process].rank < 0)
            trace->processes.items[device->process].rank = rank++;
    anomalies->counts[ANOMALY_GUESSED_RANK] = rank;
}

struct trace *merger_finish(struct merger *merger, struct error *err)
{
    struct trace *trace = merger->trace;
    struct anomaly_counts anomalies = {0};

    ranks_guess(merger, &anomalies);
    clocks_align(merger, &anomalies);
    if (trace_finish(trace, err))
        return NULL;
    collectives_match(trace, &anomalies);
    anomalies_store(&anomalies, trace);
    merger->trace = NULL;
    return trace;
}

void merger_free(struct merger *merger)
{
    trace_free(merger->trace);
    array_free(&merger->parts);
    array_free(&merger->clocks);
    array_each (windows, &merger->windows)
        array_free(windows);
    array_free(&merger->windows);
    map_free(&merger->processes);
    map_free(&merger->threads);
    map_free(&merger->devices);
    map_free(&merger->streams);
    map_free(&merger->hosts);
    map_free(&merger->gpus);
    map_free(&merger->ranks);
    *merger = (struct merger){0};
}
