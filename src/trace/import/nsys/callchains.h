/* The backtraces of CUDA calls in an export of Nsight Systems, as stacks. A frame has a module and
 * a function, and no line. The rows may come in any order. A zeroed collection is empty. */
#pragma once

#include "trace/trace.h"

struct callchain_row {
    int64_t id;
    uint32_t depth;            /* 0 is the innermost */
    uint32_t module, function; /* the trace's names */
};

struct callchains {
    ARRAY(struct callchain_row) rows;
    struct map omitted; /* a module's name, to whether its frames are left out */
    struct map stacks;  /* an id, to its innermost frame */
};

/* Whether the frames in MODULE, a name of TRACE, say anything of the program. */
bool callchains_want(struct callchains *chains, const struct trace *trace, uint32_t module);

/* Adds the frames of all rows to TRACE, in O(n log n), and drops the rows. */
void callchains_build(struct callchains *chains, struct trace *trace);

/* The stack of that ID once they are built, or NONE. */
uint32_t callchains_find(const struct callchains *chains, int64_t id);

void callchains_free(struct callchains *chains);
