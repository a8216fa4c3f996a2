/* The event queue of a discrete-event simulation, as a binary heap of timers.
 *
 * Timers are numbered from 0, and each is set at most once, so an event is moved and never has to
 * be cancelled. They fire in order of time and then of number, which makes a run deterministic. */
#pragma once

#include "base/array.h"

#define NEVER INT64_MAX

struct timer_event {
    int64_t time_ns;
    uint32_t timer;
};

/* Timer 0 is the first GPU's, which moves with nearly every event. So it stays out of the heap. */
struct event_queue {
    int64_t first_ns;         /* of timer 0 */
    struct timer_event *heap; /* heap[count] is never due */
    uint32_t *positions;      /* of each timer in the heap, or NONE */
    uint32_t count;
};

/* A queue of TIMERS stopped timers, for the caller to free. */
struct event_queue event_queue_new(size_t timers);
void event_queue_free(struct event_queue *queue);

void event_queue_set_in_heap(struct event_queue *queue, uint32_t timer, int64_t time_ns);

/* Sets or moves TIMER; NEVER stops it. O(log n) in the timers that are set. */
static inline void event_queue_set(struct event_queue *queue, uint32_t timer, int64_t time_ns)
{
    if (timer)
        event_queue_set_in_heap(queue, timer, time_ns);
    else
        queue->first_ns = time_ns;
}

/* The event that fires next, whose timer stays set until it is stopped. NEVER if none is set. */
static inline struct timer_event event_queue_next(const struct event_queue *queue)
{
    return queue->first_ns <= queue->heap[0].time_ns ? (struct timer_event){queue->first_ns, 0}
                                                     : queue->heap[0];
}

static inline int64_t event_queue_next_ns(const struct event_queue *queue)
{
    return event_queue_next(queue).time_ns;
}
