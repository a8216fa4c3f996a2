/* A run as a trace: what it takes over from the recording and from the graph. */
#include "model/sim/run_trace/writer.h"

#include <string.h>

#include "base/number.h"

/* Whether the meta KEY tells of a cost that the run did not have. */
static bool is_of_recording(const char *key)
{
    return !strcmp(key, META_OP_OVERHEAD_NS) || !strcmp(key, META_CAPTURE_FROM_NS) ||
           !strcmp(key, META_CAPTURE_UNTIL_NS);
}

static void recording_copy(struct trace *trace, const struct trace *recorded)
{
    trace->excerpt.whole = recorded->excerpt.whole;
    array_append(&trace->excerpt.steps, &recorded->excerpt.steps);
    array_each (meta, &recorded->meta)
        if (!is_of_recording(trace_name(recorded, meta->key)))
            array_push(&trace->meta, *meta);
}

static void graph_rows_copy(struct trace *trace, const struct graph *graph)
{
    array_append(&trace->processes, &graph->processes);
    array_append(&trace->threads, &graph->threads);
    array_append(&trace->devices, &graph->devices);
    array_append(&trace->streams, &graph->streams);
    array_append(&trace->steps, &graph->steps);
    /* The graph holds the legacy order as waits. Applied again to moved work, it would add more. */
    array_each (stream, &trace->streams)
        if (stream->kind == STREAM_BLOCKING)
            stream->kind = STREAM_NON_BLOCKING;
}

/* Both traces start at one time, so that they can be drawn on one axis. */
static int64_t shift_find(const struct run_writer *writer)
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
            run_ns = MIN(run_ns, writer->run->tasks[command->operand].start_ns);
    }
    if (recorded->ops.count)
        recorded_ns = MIN(recorded_ns, recorded->ops.items[0].start_ns);
    return recorded_ns == INT64_MAX || run_ns == INT64_MAX ? 0 : recorded_ns - run_ns;
}

/* A copy of a worker may also issue what a helper did, so calls without an owner decide. */
static void origins_find(struct run_writer *writer)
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

struct trace *run_to_trace(const struct run *run, const struct graph *graph, const char *engine,
                           struct error *err)
{
    if (run_check(run, graph, err))
        return NULL;

    struct trace *trace = trace_new_like(graph->trace);
    struct run_writer writer = {
        .run = run,
        .graph = graph,
        .recorded = graph->trace,
        .trace = trace,
        .origins = indexes_new(graph->threads.count),
        .calls = indexes_new(graph->commands.count),
    };

    recording_copy(trace, graph->trace);
    graph_rows_copy(trace, graph);
    trace_set_meta(trace, META_PRODUCER, "%s", engine);
    trace_set_meta(trace, META_OVERHEAD, "none");
    writer.shift_ns = shift_find(&writer);
    origins_find(&writer);
    writer_add_calls(&writer);
    writer_add_ops(&writer);
    writer_add_ranges(&writer);
    free(writer.origins);
    free(writer.calls);
    if (!trace_finish(trace, err))
        return trace;
    error_prefix(err, "cannot write the run as a trace");
    trace_free(trace);
    return NULL;
}
