/* Which op or call of one step is the match of one in another step.
 *
 * Steps repeat, but not exactly: one logs a loss, another skips an expert. Counting all of a step's
 * ops would let one extra op shift the rest, so each is counted only among those with the same key.
 * The nth item with a key in one step matches the nth in any other, and the two have the same
 * position. Positions are numbered from 0 as they are first met, so they can index an array.
 *
 * Give each step's items in order of issue; steps may be interleaved. Each call takes O(1). */
#pragma once

#include "base/map.h"
#include "trace/trace.h"

/* A zeroed one is empty. */
struct step_matcher {
    struct map counts;    /* (step, key) to how many such items it has had, less one */
    struct map positions; /* (key, how many came before) to the position */
    struct map items;     /* (position, step) to what was put there */
    uint32_t position_count;
};

/* The keys that make two ops, or two calls, alike. To keep groups of steps
 * apart, such as those of two workers, refine a key with the group's number. */
uint64_t step_match_op_key(const struct trace *trace, const struct op *op);
uint64_t step_match_call_key(const struct call *call);
uint64_t step_match_refine(uint64_t key, uint32_t group);

/* The position of the next item with KEY in STEP. */
uint32_t step_matcher_next(struct step_matcher *matcher, uint32_t step, uint64_t key);

/* Remembers that ITEM has POSITION in STEP. */
void step_matcher_put(struct step_matcher *matcher, uint32_t position, uint32_t step,
                      uint32_t item);

/* The item that was put at POSITION in STEP, or NONE. */
uint32_t step_matcher_get(const struct step_matcher *matcher, uint32_t position, uint32_t step);

/* Leaves MATCHER empty. */
void step_matcher_free(struct step_matcher *matcher);
