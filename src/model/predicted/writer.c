/* A run as a trace: what it takes over from the recording and from the graph. */
#include "model/predicted/writer.h"

#include <string.h>

#include "base/number.h"

/* Whether the meta KEY tells of a cost that the run did not have. */
static bool is_of_recording(const char *key)
{
    return !strcmp(key, META_OP_OVERHEAD_NS) || !strcmp(key, META_CAPTURE_FROM_NS) ||
           !strcmp(key, META_CAPTURE_UNTIL_NS);
}

/* Keeps every name's and shape's index, so that rows can be copied as they are. */
static int recording_copy(struct trace *trace, const struct trace *recorded)
{
    for (uint32_t name = 1; name < names_count(&recorded->names); name++)
        if (names_add(&trace->names, trace_name(recorded, name)) != name)
            return -1;
    trace->shapes.count = 0;
    if (array_append(&trace->shapes, &recorded->shapes) ||
        array_append(&trace->anomalies, &recorded->anomalies) ||
        array_append(&trace->collectives, &recorded->collectives))
        return -1;
    array_each (meta, &recorded->meta)
        if (!is_of_recording(trace_name(recorded, meta->key)) && array_push(&trace->meta, *meta))
            return -1;
    return 0;
}

static int graph_rows_copy(struct trace *trace, const struct graph *graph)
{
    if (array_append(&trace->processes, &graph->processes) ||
        array_append(&trace->threads, &graph->threads) ||
        array_append(&trace->devices, &graph->devices) ||
        array_append(&trace->streams, &graph->streams) ||
        array_append(&trace->steps, &graph->steps))
        return -1;
    /* The graph holds the legacy order as waits. Applied again to moved work, it would add more. */
    array_each (stream, &trace->streams)
        if (stream->kind == STREAM_BLOCKING)
            stream->kind = STREAM_NON_BLOCKING;
    return 0;
}

/* Both traces start at one time, so that they can be drawn on one axis. */
static int64_t shift_find(const struct writer *writer)
{
    const struct trace *recorded = writer->recorded;
    int64_t recorded_ns = INT64_MAX, run_ns = INT64_MAX;

    array_each (command, &writer->graph->commands) {
        uint32_t index = array_index(&writer->graph->commands, command);

        if (command->call != NONE) {
            recorded_ns = MIN(recorded_ns, writer_source(writer, command)->start_ns);
            run_ns = MIN(run_ns, writer->run->commands[index].start_ns);
        }
        if (command->kind == COMMAND_LAUNCH)
            run_ns = MIN(run_ns, writer->run->tasks[command->subject].start_ns);
    }
    if (recorded->ops.count)
        recorded_ns = MIN(recorded_ns, recorded->ops.items[0].start_ns);
    return recorded_ns == INT64_MAX || run_ns == INT64_MAX ? 0 : recorded_ns - run_ns;
}

/* A copy of a worker may also issue what a helper did, so calls without an owner decide. */
static void origins_find(struct writer *writer)
{
    for (uint32_t i = 0; i < writer->recorded->threads.count; i++)
        writer->origins[i] = i;
    array_each (command, &writer->graph->commands) {
        const struct call *source = writer_source(writer, command);
        uint32_t *origin = &writer->origins[command->thread];
        bool added = command->thread >= writer->recorded->threads.count;

        if (added && source && !(command->flags & COMMAND_IMPLICIT) &&
            (*origin == NONE || source->owner == NONE))
            *origin = source->thread;
    }
}

static int trace_fill(struct writer *writer, const char *engine)
{
    struct trace *trace = writer->trace;

    if (!writer->origins || !writer->calls || recording_copy(trace, writer->recorded) ||
        graph_rows_copy(trace, writer->graph) ||
        trace_set_meta(trace, META_PRODUCER, "%s", engine) ||
        trace_set_meta(trace, META_OVERHEAD, "none"))
        return -1;
    writer->shift_ns = shift_find(writer);
    origins_find(writer);
    return writer_add_calls(writer) || writer_add_ops(writer) || writer_add_ranges(writer) ? -1 : 0;
}

struct trace *run_to_trace(const struct run *run, const struct graph *graph, const char *engine,
                           struct error *err)
{
    struct trace *trace = run_check(run, graph, err) ? NULL : trace_new(err);

    if (!trace)
        return NULL;

    struct writer writer = {
        .run = run,
        .graph = graph,
        .recorded = graph->trace,
        .trace = trace,
        .origins = indexes_new(graph->threads.count),
        .calls = indexes_new(graph->commands.count),
    };
    int rc = trace_fill(&writer, engine) ? error_memory(err) : trace_finish(trace, err);

    free(writer.origins);
    free(writer.calls);
    if (!rc)
        return trace;
    error_prefix(err, "cannot write the run as a trace");
    trace_free(trace);
    return NULL;
}
