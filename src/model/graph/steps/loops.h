/* The loops in a thread's launches, and which of them is the step. */
#pragma once

#include "model/graph/steps/history.h"

enum {
    LOOP_SAMPLES = 12,
    MOST_LAYERS = 130, /* of a model: a loop that runs longer without a break is something else */
};

/* What most iterations of a loop have, besides the HINT_* of their kernels. */
enum {
    HAS_BACKWARD = 1 << HINT_BITS,
    HAS_MICROBATCHES = HAS_BACKWARD << 1, /* several backward passes */
    HAS_UPDATE = HAS_BACKWARD << 2,       /* kernels where an optimiser's would be */
    HAS_GRAPH = HAS_BACKWARD << 3,
    HAS_SYNC = HAS_BACKWARD << 4,      /* a host wait that serves no copy */
    HAS_READ_BACK = HAS_BACKWARD << 5, /* a download, on which the host may decide something */
    HAS_REQUEST = HAS_BACKWARD << 6,   /* one read-back, and then new input */
    HAS_LAYERS = HAS_BACKWARD << 7,    /* an inner loop like that of a model's layers */
    FEATURE_BITS = HINT_BITS + 8
};

/* An iteration runs from one occurrence of the loop's marker to the next, wherever in the program's
 * own iteration that lies. */
struct loop {
    uint32_t marker;
    struct segment extent; /* from the first usual iteration to the last */
    struct segment usual;  /* one of median length */
    struct segment samples[LOOP_SAMPLES];
    uint32_t sample_count;
    uint32_t iterations; /* usual ones */
    uint32_t unbroken;   /* the most of those in a row */
    uint32_t settled;    /* the most in a row with nothing that an autotuner would be trying */
    uint32_t kernels, kinds, graphs; /* in the usual one */
    uint32_t fewest_kernels;         /* in a sample */
    int64_t iteration_ns;            /* the median */
    uint32_t features;
    bool drifts;      /* its launches grow steadily, or shrink */
    bool fluctuates;  /* they change in most iterations, and not always in one direction */
    bool varies;      /* they change as much one way as the other, or in their names */
    bool is_uneven;   /* the number of its kernels often changes by much */
    bool alternates;  /* nearly every iteration has another size than the one before */
    bool accumulates; /* it has a backward pass, and now and then something like an optimiser */
    bool is_enclosed; /* an outer loop only adds something occasional, such as logging */
};
typedef ARRAY(struct loop) loop_array;

/* Whether two numbers of kernels are about the same. */
bool counts_are_near(uint32_t a, uint32_t b);

/* Fills LOOP from the latest LIMIT iterations of MARKER, in time linear in LIMIT and in the length
 * of one. Returns 1 if they are a loop, 0 if not, and -1 when out of memory. */
int loop_measure(struct loop *loop, struct launch_history *history, uint32_t marker,
                 uint32_t limit);

/* Whether LOOP has shown enough to rule out layers, microbatches, set-up and autotuning. */
bool loop_is_sure(const struct loop *loop);

/* Whether one of the two loops runs within the other. */
bool loops_nest(const struct loop *a, const struct loop *b);

/* Whether the LATER of two loops that do not nest is more likely the program's main one. */
bool loop_supersedes(const struct loop *later, const struct loop *earlier);

/* Fills LOOPS, the shortest iteration first, and sets STEP to the index of the one that a user
 * would call the step, or to NONE. Leaves out loops that ended before the entry SINCE. O(n).
 * Returns -1 when out of memory; free LOOPS either way. */
int loops_find(loop_array *loops, uint32_t *step, struct launch_history *history, uint32_t since);
