/* Where the time of a trace went, within a scope: what `weir report` shows and `weir compare`
 * compares. Times are totals over the scope, as the trace has them. */
#pragma once

#include <math.h>

#include "model/explain.h"
#include "model/scope.h"

enum work {
    WORK_COMPUTE,
    WORK_COPY, /* and sets */
    WORK_COMMUNICATION,
    WORKS
};

/* Within the scope's time, whoever launched the ops. */
struct usage {
    uint32_t ops;
    int64_t busy_ns, idle_ns;
    int64_t work_ns[WORKS];
    int64_t overlap_ns; /* with another stream of the card running too */
};

struct stream_usage {
    uint32_t stream;
    struct usage usage;
};

struct card_usage {
    uint32_t device;    /* the first in the scope that is this card */
    uint32_t processes; /* that have work on it */
    struct usage usage;
    int64_t hidden_ns[WORKS];      /* of copies and communication, behind compute */
    int64_t idle_cause_ns[CAUSES]; /* these add up to the idle time */
    /* Ops that follow one of another stream, and those of them that had to wait for it. */
    uint32_t switches, ordered_switches;
    ARRAY(struct stream_usage) streams; /* those with work, the busiest first */
};

/* A card's streams hardly ever overlap, and because each waits for the one before. */
bool card_is_serial(const struct card_usage *card);
bool card_is_chain(const struct card_usage *card);

/* What the critical path consists of. The first parts are those of enum work. */
enum part {
    PART_GPU_LATENCY = WORKS, /* from one op to the next */
    PART_HOST_WORK,           /* between calls */
    PART_HOST_CALLS,
    PART_HOST_LATENCY, /* from a launch to its op, and from an op's end to the host's waking */
    PART_UNKNOWN,
    PART_OTHER_RANKS, /* outside the scope's rank */
    PARTS
};

extern const char *const part_names[PARTS];

enum pace {
    PACE_GPU,
    PACE_BOTH,
    PACE_HOST,
    PACE_OTHER_RANKS,
    PACE_UNKNOWN,
    PACES
};

extern const char *const pace_names[PACES];

struct tally {
    const char *name; /* lives as long as the review and its trace */
    int64_t count, time_ns;
    int64_t bytes;   /* of copies */
    int64_t idle_ns; /* of the GPU, from a blocking call to the first op launched after it */
};
typedef ARRAY(struct tally) tally_array; /* by time, the longest first */

struct spread {
    uint32_t count;
    int64_t total_ns, p50_ns, p95_ns, p99_ns, max_ns;
};

struct straggler {
    uint32_t process;
    uint32_t collectives; /* that it joined last */
    int64_t wait_ns;      /* from the first rank's joining to its own, over those */
};

struct review {
    const struct trace *trace; /* borrowed */
    struct scope scope;
    struct summary summary; /* of the whole trace */
    struct spread steps;
    double steps_per_s;
    enum pace pace;
    ARRAY(struct card_usage) cards;

    int64_t path_ns[PARTS]; /* these add up to the scope's time */
    tally_array path_ops[WORKS], path_calls;
    tally_array path_ranges; /* by the innermost range; "" outside all */

    /* From the op that an op follows to its start, by whether that is on its own stream. */
    struct spread gaps_within, gaps_across;

    /* Ops that were ready and had to wait, by the cause: from CAUSE_QUEUE on. */
    struct tally held[CAUSES];

    tally_array ops;        /* by name */
    tally_array ranges;     /* the ops launched inside each, at any depth */
    tally_array all_ranges; /* the same over the whole trace */
    tally_array pageable_copies, blocking_calls;
    uint32_t collectives;               /* of several ranks */
    ARRAY(struct straggler) stragglers; /* the worst first */

    struct names labels; /* of ranges: their names, with `*` for a number that counts steps */
};

/* Reviews MODEL's trace, which must outlive the result. The caller owns that. O(n log n). */
struct review *review_new(const struct model *model, const struct scope_options *options,
                          struct error *err);

/* Accepts NULL. */
void review_free(struct review *review);

/* The mean time of the scope's steps; 0 if it has none. */
static inline int64_t review_step_ns(const struct review *review)
{
    const struct spread *steps = &review->steps;

    return steps->count ? llround((double)steps->total_ns / steps->count) : 0;
}

/* The host's part of the critical path. */
static inline int64_t review_host_ns(const struct review *review)
{
    const int64_t *path_ns = review->path_ns;

    return path_ns[PART_HOST_WORK] + path_ns[PART_HOST_CALLS] + path_ns[PART_HOST_LATENCY];
}

/* The scope's time for each step of a worker: less than a step if the scope is a range. */
static inline double review_turn_ns(const struct review *review)
{
    return (double)timeset_length(&review->scope.time) / review->scope.turns;
}
