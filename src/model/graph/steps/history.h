/* One thread's launches, indexed by what recurs in them.
 *
 * A marker is anything that may come once in each iteration of a loop: a kernel's name, a name with
 * a grid size, a run of names, a kind of copy or a host wait. Each entry is linked to the previous
 * occurrence of its markers, so that a marker's iterations can be visited without a search. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/graph/steps/launch.h"

enum marker_kind {
    MARKER_NAME, /* the only kind that copies and waits have */
    MARKER_RUN,
    MARKER_SIZE,
    MARKER_KINDS
};

enum {
    RUN_LENGTH = 8,
    MARKER_LIMIT = 1 << 17, /* beyond it, only names become markers */
};

/* What a kernel's name suggests. */
enum {
    HINT_OPTIMISER = 1 << 0,
    HINT_SAMPLING = 1 << 1,
    HINT_ROUTING = 1 << 2, /* of a mixture of experts */
    HINT_AUTOTUNING = 1 << 3,
    HINT_ATTENTION = 1 << 4,
    HINT_ELEMENTWISE = 1 << 5,
    HINT_BITS = 6
};

struct marker {
    uint64_t key; /* the same in every history of the thread */
    uint32_t count;
    uint32_t first, latest; /* entries */
    uint32_t tallies[2];    /* scratch for counting names; zero between uses */
    uint8_t kind;           /* enum marker_kind */
    uint8_t hints;
};

struct history_entry {
    int64_t time_ns;
    uint32_t blocks;
    uint32_t kernels_before;         /* graph launches count as kernels */
    uint32_t kinds_before;           /* distinct kernels launched earlier */
    uint32_t markers[MARKER_KINDS];  /* or NONE */
    uint32_t previous[MARKER_KINDS]; /* the entry that had that marker last, or NONE */
    uint8_t kind;                    /* enum launch_kind */
    bool after_backward;
};

/* A zeroed history is empty. */
struct launch_history {
    ARRAY(struct history_entry) entries;
    ARRAY(struct marker) markers;
    struct map marker_index;
    uint32_t kernels, kinds;
    uint32_t optimised; /* the entries up to the latest kernel of an optimiser */
    uint64_t run;       /* a hash of the latest RUN_LENGTH kernels */
    uint64_t work;      /* entries that searches have visited, by which a caller can ration them */
};

/* O(1) on average. Returns -1 when out of memory, after which HISTORY can only be freed. */
int history_add(struct launch_history *history, const struct launch *launch);

/* Keeps the latest quarter, and renumbers it and its markers. Fails as history_add() does. */
int history_shorten(struct launch_history *history);

void history_free(struct launch_history *history);

/* The entries from `first` up to `end`. */
struct segment {
    uint32_t first, end;
};

static inline bool entry_computes(const struct history_entry *entry)
{
    return entry->kind == LAUNCH_KERNEL || entry->kind == LAUNCH_GRAPH;
}

static inline struct marker *history_name(const struct launch_history *history, uint32_t entry)
{
    return &history->markers.items[history->entries.items[entry].markers[MARKER_NAME]];
}

uint32_t segment_kernels(const struct launch_history *history, struct segment segment);

/* O(its length). */
uint64_t segment_blocks(const struct launch_history *history, struct segment segment);

/* How the kernels of two segments compare. A kind is a distinct name. */
struct kernel_overlap {
    uint32_t shared;       /* launches that can be paired by name */
    uint32_t kinds[2];     /* in each */
    uint32_t shared_kinds; /* in both */
    uint32_t single_kinds; /* just once in both */
};

/* O(their lengths). */
struct kernel_overlap segments_compare(struct launch_history *history, struct segment a,
                                       struct segment b);
