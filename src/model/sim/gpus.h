/* The GPUs of a simulation, and the time slicing between the processes that share one.
 *
 * All processes share a GPU's copy engines. Without MPS, only one of them runs on its SMs at a
 * time. Each process therefore has a context with a scheduler of its own, and all but one of those
 * are paused. Contexts with work follow each other round-robin. One keeps the SMs until its time
 * slice ends or it has been idle for a while, and each switch leaves them unused for some time. */
#pragma once

#include "model/sim/fit.h"

/* A process on a GPU. */
struct sim_context {
    struct sim_scheduler sms;
    uint32_t gpu;
    uint32_t next; /* the GPU's next context, in a ring */
};

struct sim_gpu {
    const struct gpu_profile *profile;
    const struct gpu_fit *fit;
    struct sim_scheduler copies;
    uint32_t owner;         /* the context that has the SMs, or gets them once the switch is over */
    bool shared;            /* by several contexts */
    bool has_added_process; /* one of which a change added */
    bool switching;
    uint32_t quiet_slices;   /* since anything last happened to an op */
    int64_t idle_timeout_ns; /* the profile's idle_turn_ns, unless a run assumes another */
    int64_t slice_start_ns;
    int64_t idle_since_ns; /* when the owner's last op ended; NEVER while it has one */
    int64_t slice_due_ns;  /* when the slice or the switch ends, or NEVER */
};

struct sim_gpus {
    struct sim_gpu *items; /* for each `device.gpu` */
    struct sim_context *contexts;
    uint32_t count, context_count;
    uint32_t *context_of; /* for each device of the graph; NONE for one without streams */
};

/* The GPUs of GRAPH, with room for one op on each stream, for the caller to free. */
struct sim_gpus gpus_new(const struct model *model, const struct graph *graph);
void gpus_free(struct sim_gpus *gpus);

static inline struct sim_scheduler *gpus_scheduler_of(struct sim_gpus *gpus,
                                                      const struct execution *op)
{
    struct sim_context *context = &gpus->contexts[op->context];

    return op->unit == UNIT_SMS || op->unit == UNIT_UNRESERVED ? &context->sms
                                                               : &gpus->items[context->gpu].copies;
}

/* The time of the next event of GPU INDEX, or NEVER. Call it after any change to its schedulers. */
int64_t gpus_next_event_ns(struct sim_gpus *gpus, uint32_t index, int64_t now_ns);

/* Handles that event. Returns the op that ended, if one did. */
struct execution *gpus_advance(struct sim_gpus *gpus, uint32_t index, int64_t now_ns);

/* An op on GPU INDEX that has reached its barrier and was not taken before, or NULL. */
struct execution *gpus_take_at_barrier(struct sim_gpus *gpus, uint32_t index);

/* Starts a time slice of CONTEXT, which is paused, at once. */
void gpus_switch_to(struct sim_gpus *gpus, uint32_t context, int64_t now_ns);
