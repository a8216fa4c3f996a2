/* The GPUs of a graph. Each has copy engines that all processes share, and SMs that they take turns
 * on: a process keeps them until its time slice ends or it has been idle for a while. */
#pragma once

#include "model/graph.h"
#include "model/sim/pool.h"

struct gpu_fit;
struct model;

/* A process on a card. */
struct context {
    struct pool sms;
    uint32_t card;
    uint32_t following; /* the card's next context, in a ring */
};

struct card {
    const struct gpu_profile *profile;
    const struct gpu_fit *fit;
    struct pool copies;
    uint32_t owner; /* the context whose turn it is, or comes once the switch is over */
    bool shared;    /* by several contexts */
    bool crowded;   /* one of which a change added */
    bool switching;
    uint32_t quiet_turns; /* since anything last happened to a job */
    int64_t idle_turn_ns; /* the profile's, unless a run assumes another */
    int64_t turn_ns;      /* when that turn starts */
    int64_t idle_ns;      /* when the owner's last job ended */
    int64_t check_ns;     /* when the turn next has to be looked at, or NEVER */
};

struct cards {
    struct card *cards;
    struct context *contexts;
    uint32_t card_count, context_count;
    uint32_t *context_of; /* for each device of the graph */
};

/* Makes room for a job on each stream. Returns -1 when out of memory. Free CARDS either way. */
int cards_init(struct cards *cards, const struct model *model, const struct graph *graph);
void cards_free(struct cards *cards);

static inline uint32_t cards_card_of(const struct cards *cards, const struct job *job)
{
    return cards->contexts[job->context].card;
}

static inline struct pool *cards_pool_of(struct cards *cards, const struct job *job)
{
    struct context *context = &cards->contexts[job->context];

    return job->unit == UNIT_SMS || job->unit == UNIT_BESIDE ? &context->sms
                                                             : &cards->cards[context->card].copies;
}

/* Call this after any change to a pool of card INDEX. Returns the time of its next event, or NEVER.
 */
int64_t cards_review(struct cards *cards, uint32_t index, int64_t now_ns);

/* Handles that event. Returns the job that ended, if one did. */
struct job *cards_advance(struct cards *cards, uint32_t index, int64_t now_ns);

/* An open job on card INDEX that has started and was not taken before, or NULL. */
struct job *cards_take_opened(struct cards *cards, uint32_t index);

/* Starts a turn of CONTEXT at once, unless it is running. Returns whether it did. */
bool cards_grant(struct cards *cards, uint32_t context, int64_t now_ns);
