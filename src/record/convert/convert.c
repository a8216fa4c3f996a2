#include "record/convert/convert.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "record/convert/host_functions.h"
#include "record/convert/losses.h"
#include "record/convert/source.h"
#include "trace/blocking.h"
#include "trace/import/infer/graphs.h"
#include "trace/import/ranks/collectives.h"

static void definition_visit(void *source, const struct spool_chunk *chunk,
                             const struct spool_record *record)
{
    (void)chunk;
    source_define(source, record);
}

static void call_keep(struct source *source, const struct spool_chunk *chunk,
                      const struct spool_call *call)
{
    const struct spool_header *header = &source->spool->header;
    struct seen_call seen = {.call = *call, .serial = source->seen_calls.count};

    if (!time_is_sound(call->start_ns) || !time_is_sound(call->end_ns)) {
        source->losses.unsound++;
        return;
    }
    if (call->start_ns < header->from_ns || call->start_ns >= header->until_ns)
        return;
    seen.call.end_ns = MAX(call->end_ns, call->start_ns); /* the clock can be set back */
    if (call->record.size >= sizeof(struct spool_call_at)) {
        seen.frame = ((const struct spool_call_at *)call)->frame;
        seen.gil = ((const struct spool_call_at *)call)->gil;
    }
    seen.thread = source_thread(source, chunk);
    array_push(&source->seen_calls, seen);
}

static void mark_keep(struct source *source, const struct spool_chunk *chunk,
                      const struct spool_range *range)
{
    struct seen_mark mark = {range->id, range->time_ns, NONE, NONE};

    if (!time_is_sound(range->time_ns)) {
        source->losses.unsound++;
        return;
    }
    if (range->record.type == SPOOL_RANGE_BEGIN) {
        mark.name = names_add(&source->trace->names, range->text);
        mark.thread = source_thread(source, chunk);
    }
    array_push(&source->seen_marks, mark);
}

static void host_visit(void *source, const struct spool_chunk *chunk,
                       const struct spool_record *record)
{
    if (record->type == SPOOL_CALL)
        call_keep(source, chunk, (const void *)record);
    else if (record->type == SPOOL_RANGE_BEGIN || record->type == SPOOL_RANGE_END)
        mark_keep(source, chunk, (const void *)record);
    else if (record->type == SPOOL_SAMPLE)
        array_push(&((struct source *)source)->seen_samples, *(const struct spool_sample *)record);
    else
        source_define(source, record);
}

static void op_visit(void *source, const struct spool_chunk *chunk,
                     const struct spool_record *record)
{
    const struct spool_place *own = &((struct source *)source)->spool->header.own_place;
    const struct spool_op *op = (const void *)record;

    (void)chunk;
    if (record->type == SPOOL_OP && (!own->context || memcmp(&op->place, own, sizeof *own) != 0))
        source_add_op(source, op);
}

static void process_add(struct trace *trace, const struct spool_header *header)
{
    struct process process = {.pid = header->pid,
                              .rank = MAX(header->rank, -1),
                              .queues = header->queues,
                              .host = names_add(&trace->names, header->host),
                              .program = names_add(&trace->names, header->program)};

    array_push(&trace->processes, process);
    trace_set_meta(trace, "cupti_version", "%u", header->cupti_version);
}

static int source_read(struct source *source, uint32_t window, struct error *err)
{
    struct trace *trace = source->trace;
    struct spool_file *spool = source->spool;
    uint32_t first_thread = trace->threads.count;

    if (spool_visit(spool, SPOOL_ALWAYS, definition_visit, source, err))
        return -1;
    source->losses.unsound += spool->damaged_chunks;
    if (spool_visit(spool, window, host_visit, source, err))
        return -1;
    source->losses.unsound += spool->damaged_chunks;
    source_add_calls(source);
    if (trace->calls.count == source->first_call) {
        trace->threads.count = first_thread;
        return 0;
    }
    process_add(trace, &spool->header);
    source_add_ranges(source);
    if (spool_visit(spool, window, op_visit, source, err))
        return -1;
    source_add_strays(source);
    source_add_collectives(source);
    source_add_stacks(source);
    topologies_apply(&source->topologies, trace, &source->graph_launches, &source->graph_ops);
    source_add_delays(source);
    source_settle_frees(source);
    source_add_captured_ops(source);
    source_add_pace(source);
    source_charge_graphs(source);
    source_order_relaunches(source);
    return 0;
}

static void source_free(struct source *source)
{
    map_free(&source->names);
    map_free(&source->devices);
    map_free(&source->streams);
    map_free(&source->threads);
    map_free(&source->launches);
    map_free(&source->launch_attributes);
    array_free(&source->known_devices);
    array_free(&source->known_streams);
    array_free(&source->seen_calls);
    array_free(&source->seen_samples);
    array_free(&source->seen_marks);
    map_free(&source->stuck);
    map_free(&source->unclaimed);
    array_free(&source->strays);
    array_free(&source->frees);
    array_free(&source->delay_calls);
    array_free(&source->delay_ops);
    array_free(&source->graph_launches);
    array_free(&source->graph_ops);
    array_free(&source->relaunches);
    array_free(&source->seen_collectives);
    map_free(&source->collectives);
    map_free(&source->own_calls);
    topologies_free(&source->topologies);
    spool_stacks_free(&source->stacks);
}

/* Makes the first call time 0. A range that was open long before a window starts with it. */
static void origin_set(struct trace *trace, bool clip_ranges, int64_t *chosen_ns)
{
    int64_t origin_ns = INT64_MAX;

    array_each (call, &trace->calls)
        origin_ns = MIN(origin_ns, call->start_ns);
    array_each (op, &trace->ops)
        origin_ns = MIN(origin_ns, op->start_ns);
    array_each (range, &trace->annotations)
        origin_ns = clip_ranges ? origin_ns : MIN(origin_ns, range->start_ns);
    array_each (call, &trace->calls) {
        call->start_ns -= origin_ns;
        call->end_ns -= origin_ns;
    }
    array_each (op, &trace->ops) {
        op->start_ns -= origin_ns;
        op->end_ns -= origin_ns;
    }
    array_each (range, &trace->annotations) {
        range->start_ns = MAX(range->start_ns - origin_ns, 0);
        range->end_ns = MAX(range->end_ns - origin_ns, 0);
    }
    array_each (sample, &trace->samples) {
        sample->start_ns = CLAMP(sample->start_ns - origin_ns, 0, TRACE_TIME_LIMIT_NS);
        sample->end_ns = CLAMP(sample->end_ns - origin_ns, 0, TRACE_TIME_LIMIT_NS);
    }
    *chosen_ns = origin_ns;
    trace_set_meta(trace, META_ORIGIN_NS, "%" PRId64, origin_ns);
}

static void meta_set(struct trace *trace, const struct recording_cost *cost)
{
    trace_set_meta(trace, META_PRODUCER, "record");
    if (cost->typical_ns <= 0)
        return;
    trace_set_meta(trace, META_OVERHEAD, "measured");
    trace_set_meta(trace, META_OP_OVERHEAD_NS, "%" PRId64, cost->op_ns);
}

static int trace_fill(struct trace *trace, spool_array *spools, const struct control *control,
                      uint32_t window, struct manifest *manifest, struct warnings *warnings,
                      struct error *err)
{
    struct gpu_numbers gpus = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < spools->count; i++) {
        struct source source = {.trace = trace,
                                .gpus = &gpus,
                                .control = control,
                                .spool = &spools->items[i],
                                .manifest = manifest,
                                .process = trace->processes.count,
                                .first_call = trace->calls.count,
                                .first_op = trace->ops.count};

        rc = source_read(&source, window, err);
        if (!rc)
            losses_note(&source, window, warnings);
        source_free(&source);
    }
    map_free(&gpus.by_uuid);
    if (rc || !trace->ops.count)
        return rc ? -1 : emptiness_explain(trace, spools, control, warnings, err);

    struct anomaly_counts anomalies = {0};
    int64_t origin_ns = 0;

    losses_note_absent(trace, control, warnings);
    graphs_infer(trace, &anomalies);
    anomalies_store(&anomalies, trace);
    origin_set(trace, control->mode != WINDOW_WHOLE && !window_counts_steps(control), &origin_ns);
    meta_set(trace, &control->cost);
    trace_mark_blocking(trace);
    if (trace_finish(trace, err) || (host_function_queries_add(trace) && trace_finish(trace, err)))
        return -1;
    if (trace->collectives.count) {
        anomalies = (struct anomaly_counts){0};
        collectives_match(trace, &anomalies);
        anomalies_store(&anomalies, trace);
    }
    captured_ops_settle(trace, manifest, origin_ns, warnings);
    capture_sites_add(trace, control->stacks == STACKS_NATIVE ? warnings : NULL);
    return 0;
}

int spools_convert(struct trace **trace, spool_array *spools, const struct control *control,
                   uint32_t window, struct manifest *manifest, struct warnings *warnings,
                   struct error *err)
{
    *trace = trace_new();

    int rc = trace_fill(*trace, spools, control, window, manifest, warnings, err);

    if (rc || !(*trace)->ops.count) {
        trace_free(*trace);
        *trace = NULL;
    }
    return rc;
}
