/* Conflicts: two captured ops access the same byte, at least one changes it, and the one that the
 * program issued later does not have to wait for the other. Two atomic updates do not conflict, nor
 * do the reads that go with them in a compare-and-swap loop. */
#pragma once

#include "base/timeset.h"
#include "model/graph/happens_before.h"

struct conflict {
    uint64_t address;       /* of the first byte; ADDRESS_LIMIT + its offset, if relocated */
    int64_t size_bytes;     /* in all */
    uint32_t first, second; /* captured ops, in the program's order of issue */
    uint8_t first_access, second_access; /* what each does to those bytes */
    /* Both footprints are exact there, and the other bytes are left out. If not, the two may access
     * no byte in common. */
    bool exact;
};
typedef ARRAY(struct conflict) conflict_array;

/* Appends up to LIMIT of GRAPH's conflicts, by `second`, but for pairs that KNOWN leaves unordered
 * too. GRAPH's trace has a capture with footprints, and its relocations are honoured. KNOWN is
 * NULL, or the relation of the model's graph to get only what a change has broken.
 *
 * With no conflict, every run of GRAPH does what a run in order of issue does, as far as the
 * footprints go: those of opaque ops are incomplete. Takes a step for each unordered pair of which
 * one conflicts with anything on the other's chain. */
void conflicts_find(conflict_array *conflicts, const struct graph *graph,
                    const struct happens_before *known, uint32_t limit);

/* The footprints of a graph's captured ops, after its relocations. */
struct footprint_table {
    ARRAY(struct mem_access) accesses; /* by captured op, then by address */
    uint32_t *first;                   /* for each captured op and one more, its first access */
};

/* Fills zeroed FOOTPRINTS, for the caller to free. */
void footprint_table_build(struct footprint_table *footprints, const struct graph *graph);
void footprint_table_free(struct footprint_table *footprints);

struct chain_footprint {
    timeset accessed, changed;
};

/* The addresses that each chain of a happens-before relation uses. With them, an op need not be
 * compared with each op of a stream that runs beside its own and shares nothing with it. */
struct chain_footprints {
    const struct footprint_table *footprints;
    ARRAY(struct chain_footprint) chains;
};

/* The caller frees the result, before FOOTPRINTS. O(n log n) in the accesses. */
struct chain_footprints chain_footprints_build(const struct footprint_table *footprints,
                                               const struct happens_before *order);
void chain_footprints_free(struct chain_footprints *chains);

/* A chain_test, with such CHAINS: false if CAPTURED conflicts with no op of CHAIN. */
bool chain_may_conflict(const void *chains, uint32_t chain, uint32_t captured);

/* Whether A and B conflict if they share a byte. */
bool mem_accesses_conflict(const struct mem_access *a, const struct mem_access *b);

/* Whether ops FIRST and SECOND conflict if nothing orders them. Fills CONFLICT either way.
 */
bool conflict_between(struct conflict *conflict, const struct footprint_table *footprints,
                      uint32_t first, uint32_t second);
