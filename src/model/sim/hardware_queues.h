/* Which streams of a graph share a hardware queue.
 *
 * The driver maps a device's streams onto a few queues, eight unless CUDA_DEVICE_MAX_CONNECTIONS
 * says otherwise. A queue is served in order, so a kernel that waits at its head holds up the other
 * streams on it. This false dependency is why a ninth stream can be slower than eight.
 *
 * A device with one copy engine also has one queue for all uploads and downloads. */
#pragma once

#include "model/sim/model.h"

struct hardware_queues {
    uint32_t *of_stream; /* a queue that it shares with another, or NONE */
    uint32_t *of_copies; /* for each device, the one that its copies share, or NONE */
    uint32_t count;
};

/* A stream keeps its recorded queue. Where that is unknown, or a change adds streams or sets the
 * number of queues, they are assigned round-robin by first use. O(n). */
struct hardware_queues hardware_queues_assign(const struct model *model, const struct graph *graph);

void hardware_queues_free(struct hardware_queues *queues);

/* Whether COMMAND takes a slot in its stream's launch queue, which blocks the host when full. */
static inline bool command_uses_launch_queue(const struct command *command)
{
    return command->kind == COMMAND_LAUNCH && !(command->flags & COMMAND_IMPLICIT);
}

/* Whether COMMAND, outside a CUDA graph, holds up those behind it in its hardware queue until all
 * that it waits for has ended. Copies have queues of their own. */
static inline bool command_uses_hardware_queue(const struct graph *graph,
                                               const struct command *command)
{
    return command->kind == COMMAND_STREAM_WAIT ||
           (command->kind == COMMAND_LAUNCH &&
            graph->tasks.items[command->operand].kind != OP_COPY);
}

/* The queue that COMMAND, which is on a stream and outside a CUDA graph, shares with other streams;
 * or NONE. */
static inline uint32_t hardware_queue_of(const struct hardware_queues *queues,
                                         const struct graph *graph, const struct command *command)
{
    if (!queues->count)
        return NONE;
    if (command_uses_hardware_queue(graph, command))
        return queues->of_stream[command->stream];
    if (command->kind != COMMAND_LAUNCH)
        return NONE;

    enum direction direction = task_shape(graph, &graph->tasks.items[command->operand])->direction;

    return direction == DIRECTION_HTOD || direction == DIRECTION_DTOH
               ? queues->of_copies[graph->streams.items[command->stream].device]
               : NONE;
}
