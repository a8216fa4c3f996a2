/* Finds the last of a sequence of ops that conflicts with another op, without a look at each. */
#pragma once

#include "model/graph/conflict.h"

struct access_index;

/* An empty index, with room for the captured OPS. The caller owns it, and keeps FOOTPRINTS until it
 * is freed. O(n log n) in their accesses. */
struct access_index *access_index_new(const struct footprint_table *footprints,
                                      const index_array *ops);
void access_index_free(struct access_index *index);

/* Adds CAPTURED, one of those ops. NUMBER is above 0 and above all earlier ones. */
void access_index_add(struct access_index *index, uint32_t captured, uint32_t number);

/* The highest number of an added op for which conflict_between() holds with CAPTURED, or 0. This
 * and the above take O(log n) for each access of CAPTURED. */
uint32_t access_index_last_conflict(const struct access_index *index, uint32_t captured);
