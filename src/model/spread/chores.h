/* What a schedule must know of the captured stretches. */
#pragma once

#include "model/spread/loosen.h"

enum {
    LANE_LIMIT = 32 /* of one stretch: no GPU has more hardware queues */
};

/* Some of an array of deeds. */
struct slice {
    uint32_t first, count;
};

struct chore {
    int64_t duration_ns; /* with the gap to the next on its stream */
    double room;         /* the share of its time that it can gain by running beside others */
    struct slice needs;  /* the deeds of its stretch that it must follow */
};

struct chores {
    const struct stretches *stretches; /* borrowed */
    uint32_t deed_count;
    struct chore *of_deeds;
    index_array needs;
    uint32_t *widths; /* each stream's count of lanes: itself, and its share of the new ones */
};

/* Fills zeroed CHORES, for up to EXTRA new streams. Returns -1 when out of memory. Free them either
 * way. */
int chores_find(struct chores *chores, const struct loosening *loosening,
                const struct rewrite *rewrite, uint32_t extra);
void chores_free(struct chores *chores);
