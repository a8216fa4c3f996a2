/* A trace's calls, sorted by the worker that they were made for. */
#pragma once

#include "model/graph/steps/launch.h"
#include "trace/order.h"

/* A position is an index into `calls`. */
struct worker_calls {
    index_array calls;
    uint32_t ops, kernels;
    bool has_helper;
};

struct workers {
    struct trace *trace;
    struct worker_calls *of_thread;
    struct launches launches;
    uint32_t most_ops, most_kernels; /* of any worker */
};

/* Fills WORKERS, for the caller to free. O(n). */
void workers_gather(struct workers *workers, struct trace *trace);
void workers_free(struct workers *workers);

/* Whether THREAD launches enough to do more than serve the others. */
bool worker_is_busy(const struct workers *workers, uint32_t thread);

static inline struct call *worker_call(const struct workers *workers, uint32_t thread,
                                       uint32_t position)
{
    return &workers->trace->calls.items[workers->of_thread[thread].calls.items[position]];
}

/* Goes through a worker's launches, as the recorder would tell a step tracker of them. */
struct launch_reader {
    const struct workers *workers;
    uint32_t thread;
    bool with_helpers; /* as the worker's own launches, and not as a backward pass */
    uint32_t position; /* after that of the launch last read */
};

/* Fills LAUNCH with the next, or returns false. */
bool launch_read(struct launch_reader *reader, struct launch *launch);

/* Adds a step of the calls from position FIRST up to END, if they launch anything. */
void worker_add_step(struct workers *workers, uint32_t thread, uint32_t first, uint32_t end,
                     uint32_t name);
