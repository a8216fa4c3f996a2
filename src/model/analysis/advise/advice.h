/* Advice: the changes that a trace's structure suggests, simulated and ranked. */
#pragma once

#include "model/whatif/verdict.h"
#include "trace/stacks.h"

enum idea_kind {
    IDEA_GRAPH,
    IDEA_MORE_STREAMS,  /* `count` of them, for the instances of `range` if that is not NONE */
    IDEA_SPREAD,        /* `count` streams in all, filled as the footprints allow */
    IDEA_OWN_STREAM,    /* collectives run beside what does not need them */
    IDEA_FEWER_STREAMS, /* `count` of them */
    IDEA_QUEUES,        /* `count` of them */
    IDEA_DROP_SYNC,     /* the calls `name` in `range` at `site`; NONE for any */
    IDEA_PIN,
    IDEA_FASTER_HOST,   /* twice as fast */
    IDEA_FASTER_RANGE,  /* the host's time in `range`, twice as fast */
    IDEA_FASTER_SITE,   /* likewise at `site` */
    IDEA_LOAD_AHEAD,    /* PyTorch's DataLoader takes no time */
    IDEA_FUSE,          /* the elementwise kernels in the function of `site` */
    IDEA_FASTER_KERNEL, /* `name`, twice as fast */
    IDEA_FASTER_COPY,   /* likewise */
    IDEA_FASTER_COMM,   /* the transfers of collectives, twice as fast */
    IDEA_BALANCE,       /* the same compute on each rank */
    IDEA_TOGETHER,      /* the ideas that are `combined` */
    IDEA_KINDS
};

extern const char *const idea_kind_names[IDEA_KINDS];

enum idea_state {
    IDEA_ADVISED,  /* it gains enough to matter, and its bounds lie above 1 */
    IDEA_BOUNDED,  /* it seemed to, but its bounds allow no gain */
    IDEA_SCREENED, /* it gains too little to be worth bounds, so those of its outcome are void */
    IDEA_REFUSED,  /* it cannot be applied, for the reason in its notes */
};

struct idea {
    uint8_t kind;         /* enum idea_kind */
    uint8_t state;        /* enum idea_state */
    bool numbered;        /* `range` stands for all that differ from it only in their numbers */
    bool combined;        /* it is a part of the advice's `together` */
    uint32_t name, range; /* names in the trace */
    uint32_t count;
    struct site site; /* where most of what it changes is */
    float site_share; /* how much; 0 if it has no site */
    struct setting setting;
    struct outcome outcome;
    struct warnings notes; /* what applying it guessed */
};

static inline bool idea_adds_streams(const struct idea *idea)
{
    return idea->kind == IDEA_MORE_STREAMS || idea->kind == IDEA_SPREAD;
}

/* Whether IDEA rests on a guess that some ranges are independent. */
static inline bool idea_is_guess(const struct idea *idea)
{
    return idea->kind == IDEA_MORE_STREAMS && idea->range != NONE;
}

static inline bool steps_repeat(const struct summary *run)
{
    return run->steps > run->workers;
}

struct advice {
    ARRAY(struct idea) ideas; /* by state, and then the greatest gain first */
    uint32_t advised;         /* how many of them are */
    struct idea together;     /* two or three of those; its `count` is 0 if no two add up */
    struct answer answer;     /* the recorded run and the baseline */
};

/* Fills a zeroed ADVICE, which the caller frees either way. INDEPENDENT holds the user's
 * --independent changes; without any, footprints say what is independent, and failing those,
 * ranges that repeat back to back are tried.
 * Takes a simulation for each idea and each combination, and up to five more for one that gains,
 * on all cores. */
int advice_find(struct advice *advice, const struct model *model, const struct setting *independent,
                struct warnings *warnings, struct error *err);

void advice_free(struct advice *advice);
