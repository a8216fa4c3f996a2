#include "model/sim/hardware_queues.h"

#include "model/sim/fit.h"

/* The streams that need a queue, in order of first use. A CUDA graph brings its own. */
static index_array streams_list(const struct graph *graph)
{
    index_array streams = {0};
    bool *seen = zeroed_new(graph->streams.count, sizeof *seen);
    bool in_graph = false;

    array_each (command, &graph->commands) {
        if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
            in_graph = command->kind == COMMAND_GRAPH_BEGIN;
        if (!in_graph && command->kind == COMMAND_LAUNCH && !seen[command->stream] &&
            command_uses_hardware_queue(graph, command)) {
            seen[command->stream] = true;
            array_push(&streams, command->stream);
        }
    }
    free(seen);
    return streams;
}

/* Whether STREAM's device would assign its queues anew, so that the recorded ones say nothing. */
static bool stream_forces_reassignment(const struct graph *graph, uint32_t stream)
{
    const struct trace *trace = graph->trace;

    if (stream >= trace->streams.count)
        return true;

    uint32_t process = trace_stream_device(trace, stream)->process;

    return process_queues(&graph->processes.items[process]) !=
           process_queues(&trace->processes.items[process]);
}

struct device_queues {
    uint32_t assigned; /* round-robin, so far */
    bool reassigned;
};

/* The queue of STREAM among those of its device, or NONE for one of its own. */
static uint32_t queue_choose(const struct model *model, const struct graph *graph, uint32_t stream,
                             struct device_queues *devices)
{
    uint32_t device = graph->streams.items[stream].device;
    const struct process *process = &graph->processes.items[graph->devices.items[device].process];

    if (!devices[device].reassigned) {
        if (model->fit->unshared_queues[device])
            return NONE;
        if (model->fit->channels[stream] != NO_CHANNEL)
            return model->fit->channels[stream];
    }
    return NO_CHANNEL + devices[device].assigned++ % process_queues(process);
}

struct hardware_queues hardware_queues_assign(const struct model *model, const struct graph *graph)
{
    struct hardware_queues queues = {.of_stream = indexes_new(graph->streams.count),
                                     .of_copies = indexes_new(graph->devices.count)};
    struct device_queues *devices = zeroed_new(graph->devices.count, sizeof *devices);
    index_array streams = streams_list(graph);
    struct map first_streams = {0}; /* by device and queue */

    array_each (stream, &streams)
        devices[graph->streams.items[*stream].device].reassigned |=
            stream_forces_reassignment(graph, *stream);
    array_each (stream, &streams) {
        uint32_t device = graph->streams.items[*stream].device;
        uint32_t queue = queue_choose(model, graph, *stream, devices);
        uint32_t first = map_get(&first_streams, device, queue);

        if (queue == NONE)
            continue;
        if (first == NONE) {
            map_put(&first_streams, device, queue, *stream);
            continue;
        }
        if (queues.of_stream[first] == NONE)
            queues.of_stream[first] = queues.count++;
        queues.of_stream[*stream] = queues.of_stream[first];
    }
    for (uint32_t i = 0; i < graph->devices.count; i++)
        if (device_has_one_copy_engine(&graph->devices.items[i]) &&
            !model->fit->unshared_queues[i % graph->trace->devices.count])
            queues.of_copies[i] = queues.count++;
    map_free(&first_streams);
    array_free(&streams);
    free(devices);
    return queues;
}

void hardware_queues_free(struct hardware_queues *queues)
{
    free(queues->of_stream);
    free(queues->of_copies);
}
