#include "model/sim/event_queue.h"

#include <stdbool.h>

struct event_queue event_queue_new(size_t timers)
{
    struct event_queue queue = {.first_ns = NEVER,
                                .heap = zeroed_new(timers + 1, sizeof(struct timer_event)),
                                .positions = indexes_new(timers)};

    for (size_t i = 0; i <= timers; i++)
        queue.heap[i].time_ns = NEVER;
    return queue;
}

void event_queue_free(struct event_queue *queue)
{
    free(queue->heap);
    free(queue->positions);
}

/* Without branches, which would be mispredicted half of the time. */
static bool is_earlier(struct timer_event a, struct timer_event b)
{
    return a.time_ns - (a.timer < b.timer) < b.time_ns;
}

static void heap_put(struct event_queue *queue, size_t at, struct timer_event event)
{
    queue->heap[at] = event;
    queue->positions[event.timer] = (uint32_t)at;
}

/* Fills the hole AT with EVENT, and sifts that up or down. */
static void heap_sift(struct event_queue *queue, size_t at, struct timer_event event)
{
    const struct timer_event *heap = queue->heap;

    for (; at && is_earlier(event, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap_put(queue, at, heap[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child += is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], event))
            break;
        heap_put(queue, at, heap[child]);
    }
    heap_put(queue, at, event);
}

void event_queue_set_in_heap(struct event_queue *queue, uint32_t timer, int64_t time_ns)
{
    uint32_t at = queue->positions[timer];

    if (at != NONE && queue->heap[at].time_ns == time_ns)
        return;
    if (time_ns != NEVER) {
        heap_sift(queue, at == NONE ? queue->count++ : at, (struct timer_event){time_ns, timer});
    } else if (at != NONE) {
        struct timer_event last = queue->heap[--queue->count];

        queue->heap[queue->count].time_ns = NEVER;
        queue->positions[timer] = NONE;
        if (at != queue->count)
            heap_sift(queue, at, last);
    }
}
