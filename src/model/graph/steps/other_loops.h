/* The loops inside and around that of the steps, each with a selector for --step. */
#pragma once

#include "model/graph/steps/loops.h"
#include "model/graph/steps/workers.h"

struct loop_nest {
    const struct workers *workers;
    uint32_t thread;
    struct launch_history *history;
    const index_array *positions; /* of each entry among the worker's calls */
    const loop_array *loops;
    const struct loop *main; /* one of `loops` */
    const index_array *cuts; /* of the main one */
};

/* Notes in the trace's meta those loops that a kernel's name can select. Both return -1 when out of
 * memory. */
void other_loops_note(const struct loop_nest *nest);
void other_loops_clear(struct trace *trace);
