/* Whether a graph is one that a plan was made for. Addresses differ from run to run, so pointers
 * match by their offset in their buffer, and by which other pointers share that. */
#pragma once

#include "record/plan/outline.h"

/* Sets DIFFERING[i], for each word i of PLANNED, to the halves in which SEEN differs, and returns
 * how many words do. Returns NONE if their kernels, shapes or edges differ, if all of a node's
 * pointers into a buffer that it was seen to use do, or when out of memory. DIFFERING may be NULL.
 * O(pointers * words) for each node. */
uint32_t outline_differences(const struct outline *planned, const struct outline *seen,
                             uint8_t *differing);

/* If SEEN matches, gives it the fields that are a plan's; otherwise returns NONE.
 *
 * A struct's padding can be the same in all of `tune`'s runs and differ in a later one. So up to
 * MOST_DIFFERING nodes may differ inside their structs, and their count is returned. Those bytes
 * could be real arguments, so these nodes keep their order with every other. */
uint32_t outline_match(const struct outline *planned, struct outline *seen,
                       uint32_t most_differing);
