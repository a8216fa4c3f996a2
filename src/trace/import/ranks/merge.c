#include "trace/import/ranks/merge.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "trace/import/ranks/collectives.h"

/* Processes of one host share its clock. A smaller shift between them is the collectives' noise. */
#define SAME_HOST_NS (100 * NS_PER_US)

/* An earlier origin is no date: the file lacks its base time, or lost it to a cut. */
#define LEAST_DATE_NS (1000000000 * NS_PER_S) /* in 2001 */

/* Where a part's rows begin in the whole, and what its names, shapes and cards became. */
struct places {
    const struct trace *part;
    struct trace *whole;
    int64_t shift_ns;
    uint32_t *names, *shapes, *gpus;
    uint32_t process, thread, device, stream, collective, call, op;
};

static uint32_t moved(uint32_t index, uint32_t first)
{
    return index == NONE ? NONE : first + index;
}

/* Appends the rows of one array, and declares ROW to visit the copies. Room has been made. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name and a member take none */
#define each_copy(row, places, member)                                                             \
    array_each (original, &(places)->part->member)                                                 \
        for (__auto_type row = &(places)->whole->member.items[(places)->whole->member.count++];    \
             row && (*row = *original, true); row = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

static int room_make(struct trace *whole, const struct trace *part)
{
    return array_reserve(&whole->processes, part->processes.count) ||
           array_reserve(&whole->threads, part->threads.count) ||
           array_reserve(&whole->devices, part->devices.count) ||
           array_reserve(&whole->streams, part->streams.count) ||
           array_reserve(&whole->collectives, part->collectives.count) ||
           array_reserve(&whole->calls, part->calls.count) ||
           array_reserve(&whole->ops, part->ops.count) ||
           array_reserve(&whole->annotations, part->annotations.count) ||
           array_reserve(&whole->edges, part->edges.count);
}

static void hardware_copy(const struct places *places)
{
    each_copy (process, places, processes) {
        process->host = places->names[process->host];
        process->program = places->names[process->program];
    }
    each_copy (thread, places, threads) {
        thread->process += places->process;
        thread->name = places->names[thread->name];
    }
    each_copy (device, places, devices) {
        device->process += places->process;
        device->name = places->names[device->name];
        device->gpu = places->gpus[device->gpu];
    }
    each_copy (stream, places, streams)
        stream->device += places->device;
}

static void work_copy(const struct places *places)
{
    each_copy (collective, places, collectives)
        collective->group = places->names[collective->group];
    each_copy (call, places, calls) {
        call->start_ns += places->shift_ns;
        call->end_ns += places->shift_ns;
        call->name = places->names[call->name];
        call->thread += places->thread;
        call->stream = moved(call->stream, places->stream);
        call->record = moved(call->record, places->call);
        call->owner = call->step = NONE;
    }
    each_copy (op, places, ops) {
        op->start_ns += places->shift_ns;
        op->end_ns += places->shift_ns;
        op->name = places->names[op->name];
        op->stream += places->stream;
        op->shape = places->shapes[op->shape];
        op->call = moved(op->call, places->call);
        op->collective = moved(op->collective, places->collective);
        op->step = NONE;
    }
    each_copy (range, places, annotations) {
        range->start_ns += places->shift_ns;
        range->end_ns += places->shift_ns;
        range->name = places->names[range->name];
        range->thread += places->thread;
    }
    each_copy (edge, places, edges) {
        edge->src += places->op;
        edge->dst += places->op;
    }
}

/* Devices of two files are different cards, whatever their ordinals, unless a UUID says not. */
static int cards_place(struct merger *merger, struct places *places)
{
    const struct trace *part = places->part;

    array_each (device, &part->devices) {
        uint32_t *gpu = &places->gpus[device->gpu];
        char key[32];

        if (*gpu != NONE)
            continue;
        snprintf(key, sizeof key, META_GPU_UUID "%u", device->gpu);

        const char *uuid = trace_meta(part, key);
        uint32_t name = uuid && *uuid ? names_find(&places->whole->names, uuid) : NONE;

        *gpu = map_get(&merger->cards, name, 0);
        if (*gpu != NONE)
            continue;
        *gpu = places->device + array_index(&part->devices, device);
        snprintf(key, sizeof key, META_GPU_UUID "%u", *gpu);
        if (name != NONE && (map_put(&merger->cards, name, 0, *gpu) ||
                             trace_set_meta(places->whole, key, "%s", uuid)))
            return -1;
    }
    return 0;
}

static int indexes_place(struct merger *merger, struct places *places)
{
    const struct trace *part = places->part;

    places->names = indexes_new(names_count(&part->names));
    places->shapes = indexes_new(part->shapes.count);
    places->gpus = indexes_new(part->devices.count);
    if (!places->names || !places->shapes || !places->gpus)
        return -1;
    for (uint32_t i = 0; i < names_count(&part->names); i++)
        if ((places->names[i] = names_add(&places->whole->names, trace_name(part, i))) == NONE)
            return -1;
    for (uint32_t i = 0; i < part->shapes.count; i++)
        if ((places->shapes[i] = trace_add_shape(places->whole, &part->shapes.items[i])) == NONE)
            return -1;
    return cards_place(merger, places);
}

/* The first file that has a key gives its value. */
static int remarks_copy(struct trace *whole, const struct trace *part, const char *name)
{
    array_each (meta, &part->meta) {
        const char *key = trace_name(part, meta->key), *value = trace_name(part, meta->value);
        bool cut = !strcmp(key, META_CUT);

        if (!trace_meta(whole, key) && !text_starts(key, META_GPU_UUID) &&
            trace_set_meta(whole, key, "%s%s%s", cut ? name : "", cut ? ": " : "", value))
            return -1;
    }
    array_each (anomaly, &part->anomalies)
        if (trace_add_anomaly(whole, trace_name(part, anomaly->kind), anomaly->count,
                              trace_name(part, anomaly->detail)))
            return -1;
    return 0;
}

static int rows_copy(struct merger *merger, const struct trace *part, int64_t shift_ns)
{
    struct trace *whole = merger->trace;
    struct places places = {
        .part = part,
        .whole = whole,
        .shift_ns = shift_ns,
        .process = whole->processes.count,
        .thread = whole->threads.count,
        .device = whole->devices.count,
        .stream = whole->streams.count,
        .collective = whole->collectives.count,
        .call = whole->calls.count,
        .op = whole->ops.count,
    };
    int rc = indexes_place(merger, &places) || room_make(whole, part) ? -1 : 0;

    if (!rc) {
        hardware_copy(&places);
        work_copy(&places);
    }
    while (!rc && merger->process_parts.count < whole->processes.count)
        rc = array_push(&merger->process_parts, merger->parts.count);
    free(places.names);
    free(places.shapes);
    free(places.gpus);
    return rc;
}

/* Two windows of one rank would be matched as if they were peers. */
static int ranks_claim(struct merger *merger, const struct trace *trace, const struct part *part,
                       struct error *err)
{
    array_each (process, &trace->processes) {
        uint32_t other = map_get(&merger->ranks, process->rank, 0);

        if (process->rank < 0 || !part->has_collectives)
            continue;
        if (other < merger->parts.count)
            return error_set(err, STATUS_INPUT,
                             "%s and %s are both of rank %d: import one profile of each rank",
                             merger->parts.items[other].name, part->name, process->rank);
        if (map_put(&merger->ranks, process->rank, 0, merger->parts.count))
            return error_memory(err);
    }
    return 0;
}

static const char *meta_or_unknown(const struct trace *trace, const char *key)
{
    return trace_meta(trace, key) ? trace_meta(trace, key) : "unknown";
}

/* A file whose origin is unknown is taken to begin with the first. So are the first with a date and
 * the first without one, and the others keep their distance from that of their sort. */
static int origin_place(struct merger *merger, const struct trace *trace, struct part *part,
                        struct error *err)
{
    int64_t origin_ns;

    if (!integer_parse(meta_or_unknown(trace, META_ORIGIN_NS), 1, INT64_MAX, &origin_ns))
        return 0;

    int64_t *first_ns = origin_ns < LEAST_DATE_NS ? &merger->undated_ns : &merger->origin_ns;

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

int merger_add(struct merger *merger, const struct trace *trace, const char *name,
               struct warnings *warnings, struct error *err)
{
    struct part part = {.name = name, .has_collectives = trace_has_collectives(trace)};

    if (!merger->trace && !(merger->trace = trace_new(err)))
        return -1;
    if (origin_place(merger, trace, &part, err) || ranks_claim(merger, trace, &part, err))
        return -1;
    if (merger->parts.count && strcmp(meta_or_unknown(merger->trace, META_PRODUCER),
                                      meta_or_unknown(trace, META_PRODUCER)) != 0)
        warnings_add(warnings, "the files are from different profilers; the cost of profiling is "
                               "estimated as if all were from the first one's");
    part.captured = trace_capture_times(trace, &part.capture_from_ns, &part.capture_until_ns);
    if (trace->capture)
        warnings_add(warnings,
                     "captures stay in their own files: the joined trace has only timelines");
    if (rows_copy(merger, trace, part.origin_ns) || remarks_copy(merger->trace, trace, name) ||
        array_push(&merger->parts, part))
        return error_memory(err);
    return 0;
}

/* Adds SHIFTS_NS, by part, to all times, and returns the earliest. */
static int64_t times_shift(struct merger *merger, const int64_t *shifts_ns)
{
    struct trace *trace = merger->trace;
    const uint32_t *parts = merger->process_parts.items;
    int64_t first_ns = INT64_MAX;

    array_each (call, &trace->calls) {
        int64_t shift_ns = shifts_ns[parts[trace->threads.items[call->thread].process]];

        call->start_ns += shift_ns;
        call->end_ns += shift_ns;
        first_ns = MIN(first_ns, call->start_ns);
    }
    array_each (op, &trace->ops) {
        int64_t shift_ns = shifts_ns[parts[op_process(trace, op)]];

        op->start_ns += shift_ns;
        op->end_ns += shift_ns;
        first_ns = MIN(first_ns, op->start_ns);
    }
    array_each (range, &trace->annotations) {
        int64_t shift_ns = shifts_ns[parts[trace->threads.items[range->thread].process]];

        range->start_ns += shift_ns;
        range->end_ns += shift_ns;
        first_ns = MIN(first_ns, range->start_ns);
    }
    return first_ns == INT64_MAX ? 0 : first_ns;
}

/* Gives the parts of one host the shift of its first, unless they clearly need another. */
static int hosts_unite(const struct merger *merger, int64_t *shifts_ns)
{
    struct map first_parts = {0};
    int rc = 0;

    array_each (process, &merger->trace->processes) {
        uint32_t part =
            merger->process_parts.items[array_index(&merger->trace->processes, process)];
        uint32_t first = map_get(&first_parts, process->host, 0);

        if (first == NONE && process->host)
            rc |= map_put(&first_parts, process->host, 0, part);
        else if (first != NONE && llabs(shifts_ns[part] - shifts_ns[first]) <= SAME_HOST_NS)
            shifts_ns[part] = shifts_ns[first];
    }
    map_free(&first_parts);
    return rc;
}

/* The joined trace was held up from the first capture's beginning to the last one's end. */
static int capture_times_join(struct merger *merger, const int64_t *shifts_ns, int64_t first_ns)
{
    int64_t from_ns = INT64_MAX, until_ns = INT64_MIN;

    array_each (part, &merger->parts) {
        int64_t shift_ns =
            part->origin_ns + shifts_ns[array_index(&merger->parts, part)] - first_ns;

        from_ns = part->captured ? MIN(from_ns, part->capture_from_ns + shift_ns) : from_ns;
        until_ns = part->captured ? MAX(until_ns, part->capture_until_ns + shift_ns) : until_ns;
    }
    return from_ns != INT64_MAX &&
                   (trace_set_meta(merger->trace, META_CAPTURE_FROM_NS, "%" PRId64, from_ns) ||
                    trace_set_meta(merger->trace, META_CAPTURE_UNTIL_NS, "%" PRId64, until_ns))
               ? -1
               : 0;
}

static int clocks_align(struct merger *merger, struct flaws *flaws)
{
    struct trace *trace = merger->trace;
    int64_t *shifts_ns = zeroed_new(merger->parts.count, sizeof *shifts_ns), largest_ns = 0;

    if (!shifts_ns || collectives_group(trace) ||
        collectives_align(trace, merger->process_parts.items, merger->parts.count, shifts_ns) ||
        hosts_unite(merger, shifts_ns)) {
        free(shifts_ns);
        return -1;
    }

    int64_t first_ns = times_shift(merger, shifts_ns);
    int64_t origin_ns = merger->origin_ns ?: merger->undated_ns;
    int rc = capture_times_join(merger, shifts_ns, first_ns);

    for (uint32_t i = 0; i < merger->parts.count; i++) {
        flaws->counts[FLAW_SHIFTED_CLOCK] += shifts_ns[i] != 0;
        largest_ns = MAX(largest_ns, llabs(shifts_ns[i]));
        shifts_ns[i] = -first_ns;
    }
    times_shift(merger, shifts_ns);
    free(shifts_ns);
    if (rc || (largest_ns && trace_set_meta(trace, "clock_shift_ns", "%" PRId64, largest_ns)))
        return -1;
    if (!origin_ns || __builtin_add_overflow(origin_ns, first_ns, &origin_ns))
        return 0;
    return trace_set_meta(trace, META_ORIGIN_NS, "%" PRId64, origin_ns);
}

/* Nsight Systems knows no ranks. */
static void ranks_guess(struct merger *merger, struct flaws *flaws)
{
    struct trace *trace = merger->trace;
    int32_t rank = 0;

    array_each (part, &merger->parts)
        if (!part->has_collectives || merger->ranks.count)
            return;
    array_each (device, &trace->devices)
        if (trace->processes.items[device->process].rank < 0)
            trace->processes.items[device->process].rank = rank++;
    flaws->counts[FLAW_GUESSED_RANK] = rank;
}

struct trace *merger_finish(struct merger *merger, struct warnings *warnings, struct error *err)
{
    struct trace *trace = merger->trace;
    struct flaws flaws = {0};

    ranks_guess(merger, &flaws);
    if (clocks_align(merger, &flaws) || collectives_match(trace, &flaws) ||
        flaws_store(&flaws, trace)) {
        error_memory(err);
        return NULL;
    }
    if (trace_finish(trace, err))
        return NULL;
    if (flaws.counts[FLAW_UNMATCHED_COLLECTIVE])
        warnings_add(warnings,
                     "%" PRId64 " ops of collectives have no peer in the other files, and are "
                     "treated as ordinary kernels",
                     flaws.counts[FLAW_UNMATCHED_COLLECTIVE]);
    if (flaws.counts[FLAW_GUESSED_GROUP])
        warnings_add(warnings,
                     "the files do not name the groups of their collectives, so these were "
                     "matched by stream and order; subgroups of ranks may be confused");
    merger->trace = NULL;
    return trace;
}

void merger_free(struct merger *merger)
{
    trace_free(merger->trace);
    array_free(&merger->parts);
    array_free(&merger->process_parts);
    map_free(&merger->cards);
    map_free(&merger->ranks);
    *merger = (struct merger){0};
}
