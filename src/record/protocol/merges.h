/* The streams that a running program is to use as one. This is a part of its rules. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MERGE_LIMIT = 1024, /* of named streams, and of the streams that all are folded onto */
    MERGE_PATIENCE_S = 5,
};

struct merge_member {
    int64_t stream;
    int64_t device;    /* -1 for any */
    uint32_t group;    /* below the count of members; equal for those that become one */
    _Atomic bool used; /* the program has run an op on it */
};

/* A zeroed one merges nothing. It has `folded` or members, and not both. */
struct merges {
    uint32_t folded; /* a context's stream i, in order of their first ops, joins group i mod this */
    uint32_t count;
    struct merge_member members[MERGE_LIMIT];
    _Atomic uint64_t switches; /* from one stream of a group to another, over all processes */
};

static inline bool merges_any(const struct merges *merges)
{
    return merges->folded || merges->count;
}
