#include "model/sim/queues.h"

#include "model/sim/fit.h"

/* Lists the streams that need a queue, in order of first use. A CUDA graph brings its own. */
static int streams_list(index_array *queued, const struct graph *graph)
{
    bool *seen = zeroed_new(graph->streams.count, sizeof *seen);
    bool in_graph = false;
    int rc = seen ? 0 : -1;

    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];

        if (command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END)
            in_graph = command->kind == COMMAND_GRAPH_BEGIN;
        if (!in_graph && command->kind == COMMAND_LAUNCH && !seen[command->stream] &&
            command_queues(graph, command)) {
            seen[command->stream] = true;
            rc = array_push(queued, command->stream);
        }
    }
    free(seen);
    return rc;
}

/* Whether STREAM's device would hand out its queues anew, so that the recorded ones say nothing. */
static bool stream_renews(const struct graph *graph, uint32_t stream)
{
    const struct trace *trace = graph->trace;

    if (stream >= trace->streams.count)
        return true;

    uint32_t process = trace_stream_device(trace, stream)->process;

    return process_queues(&graph->processes.items[process]) !=
           process_queues(&trace->processes.items[process]);
}

struct handout {
    uint32_t given; /* queues so far */
    bool renewed;
};

/* The queue of STREAM among those of its device, or NONE for one of its own. */
static uint32_t queue_choose(const struct model *model, const struct graph *graph, uint32_t stream,
                             struct handout *handouts)
{
    uint32_t device = graph->streams.items[stream].device;
    struct handout *handout = &handouts[device];

    if (!handout->renewed) {
        if (model->fit->unshared_queues[device])
            return NONE;
        if (model->fit->channels[stream] != NO_CHANNEL)
            return model->fit->channels[stream];
    }
    return NO_CHANNEL +
           handout->given++ %
               process_queues(&graph->processes.items[graph->devices.items[device].process]);
}

static int queues_assign(struct queues *queues, const struct model *model,
                         const struct graph *graph, const index_array *queued)
{
    struct handout *handouts = zeroed_new(graph->devices.count, sizeof *handouts);
    struct map users = {0}; /* the first stream on each queue */
    int rc = -1;

    if (!handouts)
        goto done;
    array_each (stream, queued)
        handouts[graph->streams.items[*stream].device].renewed |= stream_renews(graph, *stream);
    array_each (stream, queued) {
        uint32_t device = graph->streams.items[*stream].device;
        uint32_t queue = queue_choose(model, graph, *stream, handouts);
        uint32_t first = map_get(&users, device, queue);

        if (queue == NONE)
            continue;
        if (first == NONE) {
            if (map_put(&users, device, queue, *stream))
                goto done;
            continue;
        }
        if (queues->of_stream[first] == NONE)
            queues->of_stream[first] = queues->count++;
        queues->of_stream[*stream] = queues->of_stream[first];
    }
    rc = 0;
done:
    map_free(&users);
    free(handouts);
    return rc;
}

int queues_find(struct queues *queues, const struct model *model, const struct graph *graph)
{
    index_array queued = {0};

    *queues = (struct queues){.of_stream = indexes_new(graph->streams.count)};

    bool failed = !queues->of_stream || streams_list(&queued, graph) ||
                  queues_assign(queues, model, graph, &queued);

    array_free(&queued);
    return failed ? -1 : 0;
}

void queues_free(struct queues *queues)
{
    free(queues->of_stream);
}
