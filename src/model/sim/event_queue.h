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

struct event_queue {
    struct timer_event *heap; /* heap[0] fires first, and stays set until it is stopped */
    uint32_t *positions;      /* of each timer in the heap, or NONE */
    uint32_t count;
};

/* A queue of TIMERS stopped timers, for the caller to free. */
struct event_queue event_queue_new(size_t timers);
void event_queue_free(struct event_queue *queue);

/* Sets or moves TIMER; NEVER stops it. O(log n) in the timers that are set. */
void event_queue_set(struct event_queue *queue, uint32_t timer, int64_t time_ns);

static inline int64_t event_queue_next_ns(const struct event_queue *queue)
{
    return queue->count ? queue->heap[0].time_ns : NEVER;
}
