/* What each part of a program's source costs: its GPU time, its host time, and the idle time of
 * the GPU that it causes. Times are the trace's own. */
#pragma once

#include "base/timeset.h"
#include "trace/stacks.h"

struct site_cost {
    int64_t count;   /* of ops; or of blocking calls, in a list of those */
    int64_t gpu_ns;  /* the sum of those ops' durations */
    int64_t host_ns; /* between calls, and in those that do not wait for the GPU */
    int64_t wait_ns; /* in those that do, and asleep between calls */
    int64_t idle_ns; /* of that host time, while a GPU waited for the same worker */
    int64_t bytes;   /* of copies */
};

void site_cost_add(struct site_cost *sum, const struct site_cost *cost);

/* What to count. */
struct cost_scope {
    const bool *calls;      /* with their ops and the gaps before them; NULL for all */
    const bool *beside;     /* others, whose ops and idle time count, but not their host time */
    int64_t until_ns;       /* later host time is left out */
    const timeset *starved; /* for each thread, when a GPU waited for it; or NULL */
};

/* The cost of each stack of TRACE, without that of the stacks on top of it, and then that of all
 * that has no stack. The caller frees the result. O(n log n). */
struct site_cost *stack_costs_new(const struct trace *trace, const struct cost_scope *scope);

/* The line of SITE that a user would look at: theirs, and a library's but not a framework's. */
static inline struct site site_line(const struct trace *trace, struct site site)
{
    bool of_library =
        site.library != NONE && trace->frames.items[site.library].kind == FRAME_LIBRARY;

    return (struct site){site.frame, of_library ? site.library : NONE, NONE};
}

struct site_total {
    struct site site;
    uint32_t name; /* of a call or an op, or NONE */
    struct site_cost cost;
};

/* Costs by site and name. A zeroed table is empty. */
struct site_table {
    ARRAY(struct site_total) rows;
    struct map index;
};

void site_table_add(struct site_table *table, struct site site, uint32_t name,
                    const struct site_cost *cost);

/* Sorts the rows, the heaviest by WEIGH first. Nothing can be added afterwards. */
typedef int64_t cost_weigher(const struct site_cost *cost);
void site_table_close(struct site_table *table, cost_weigher *weigh);

void site_table_free(struct site_table *table);

/* A site's part of the step: the time in which the GPU worked for it or waited for it. */
int64_t cost_in_step_ns(const struct site_cost *cost);

/* All the time that it takes, wherever. */
int64_t cost_in_all_ns(const struct site_cost *cost);
