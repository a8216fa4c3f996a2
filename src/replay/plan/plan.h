/* A plan: a graph as the threads, streams, events, CUDA graphs and launches that will replay it.
 * It needs no GPU, only the costs of one. */
#pragma once

#include "replay/plan/binding.h"
#include "replay/plan/work.h"

/* One call of a thread: a command, or all of a graph launch. */
struct action {
    uint32_t command, last; /* the commands that it issues */
    uint32_t template;      /* that it launches, or NONE */
    uint32_t after[3];      /* commands of other threads to be issued first, or NONE */
    uint32_t restored_to;   /* NONE, or as in the binding of one of its tasks */
};
typedef ARRAY(struct action) action_array;

/* A GPU as one process uses it. */
struct context {
    uint32_t process;
    uint32_t gpu; /* counts from 0 the GPUs that the graph uses */
    uint32_t stamp_count;
    bool real;                              /* it runs ops of the capture */
    int64_t transfer_bytes[TRANSFER_KINDS]; /* the largest */
};

/* How a task is run. */
struct planned_launch {
    struct work work;
    uint32_t context;
    /* Where in its context a stand-in leaves its times. Other work has none, as timing it would
     * slow it; but where it is marked or ends its stream, a stand-in follows that has. Else NONE.
     */
    uint32_t stamp;
    uint32_t barrier;           /* in a collective, the first of its arrival flags */
    uint32_t arrivals, arrival; /* how many those are, or 0; and which of them is its own */
};

/* A CUDA graph, captured once from commands BEGIN to END and launched for all that are alike. The
 * stamp before each of its stand-ins' own is their counter (kernels/stand_in.h). */
struct template
{
    uint32_t begin, end;
    uint32_t launches;
};

struct plan {
    const struct graph *graph;         /* borrowed */
    const struct gpu_costs *costs;     /* borrowed */
    const struct task_timing *timings; /* borrowed */
    const struct binding *bindings;    /* borrowed; NULL for stand-ins alone */
    action_array *threads;             /* for each thread of the graph */
    struct planned_launch *launches;   /* for each task */
    ARRAY(struct template) templates;
    ARRAY(struct context) contexts;
    index_array processes; /* those with actions */
    uint32_t gpu_count, arrival_count;

    /* The streams that are given something, in the order in which to create them; that decides
     * their hardware queues. The others have no context, and waiting for them is doing nothing. */
    index_array streams;
    uint32_t *stream_contexts; /* for each stream of the graph, or NONE */
    uint32_t *device_contexts; /* for each device, or NONE */

    /* A slot is a CUDA event, which serves one event of the graph after another. */
    uint32_t *event_slots;
    index_array slot_contexts;

    /* No thread of a sound replay stands still for longer. */
    int64_t patience_ns;
};

/* Plans GRAPH, with a timing and perhaps a binding for each task, in O(n). Fails if a round could
 * take hours. The caller owns the result. */
struct plan *plan_new(const struct graph *graph, const struct task_timing *timings,
                      const struct binding *bindings, const struct gpu_costs *costs,
                      struct error *err);

static inline struct binding plan_binding(const struct plan *plan, uint32_t task)
{
    return plan->bindings ? plan->bindings[task] : (struct binding){.captured_op = NONE};
}

/* Whether two of its processes use the same GPU. */
static inline bool plan_shares_gpu(const struct plan *plan)
{
    return plan->contexts.count > plan->gpu_count;
}

/* Accepts NULL. */
void plan_free(struct plan *plan);
