/* A stream's launch queue, as a recording shows it: the ops that the stream has been given, and how
 * many of them were still unfinished at some time.
 *
 * The driver blocks a call on a stream whose queue is full. Which recorded calls it blocked is
 * decided once, when the graph is built, and marked as COMMAND_QUEUE_FULL. How deep the queue is,
 * and so when a changed program would block, is learnt once, when latencies are fitted. */
#pragma once

#include "trace/trace.h"

/* A zeroed queue is empty. */
struct launch_queue {
    index_array ops;   /* in order of launch */
    uint32_t finished; /* how many of them, from the first, are known to have ended */
};

/* Advances QUEUE to TIME_NS, and returns how many of its ops are unfinished. Amortised O(1). */
static inline uint32_t launch_queue_advance(struct launch_queue *queue, const struct trace *trace,
                                            int64_t time_ns)
{
    while (queue->finished < queue->ops.count &&
           trace->ops.items[queue->ops.items[queue->finished]].end_ns <= time_ns)
        queue->finished++;
    return queue->ops.count - queue->finished;
}

/* The op whose end makes room for the next launch, in a queue that holds DEPTH; NONE if there is
 * room without it. */
static inline uint32_t launch_queue_blocker(const struct launch_queue *queue, uint32_t depth)
{
    return queue->ops.count < depth ? NONE : queue->ops.items[queue->ops.count - depth];
}
