/* The spool's stacks as the trace's, and as the launch sites of a capture. */
#pragma once

#include "base/warnings.h"
#include "record/protocol/spool.h"
#include "trace/trace.h"

/* The frames that one spool defines. A zeroed one is empty. */
struct spool_stacks {
    ARRAY(struct spool_frame) frames; /* with the trace's names, and callers as indexes or NONE */
    struct map indexes;               /* by id */
    struct map by_node; /* the id of a graph's node, to the index of the frame that made it */
};

/* Takes in FRAME, whose names must be the trace's already. */
void spool_stacks_add(struct spool_stacks *stacks, struct spool_frame frame);

/* The index of the frame ID, or NONE. */
static inline uint32_t spool_stacks_find(const struct spool_stacks *stacks, uint32_t id)
{
    return map_get(&stacks->indexes, id, 0);
}

typedef ARRAY(uint32_t *) stack_use_array;

/* Each of USES points to an index of STACKS, or to NONE. Adds those stacks to TRACE, and makes each
 * its index there. Native frames of CUDA's libraries are left out, and the others get their lines
 * from addr2line. Returns 0, or an errno if that could not be run, so that they stay addresses. */
int spool_stacks_move(const struct spool_stacks *stacks, const stack_use_array *uses,
                      struct trace *trace);

void spool_stacks_free(struct spool_stacks *stacks);

/* Gives each op of TRACE's capture, if it has one, the innermost frames of its launch that are no
 * framework's. Unless WARNINGS is NULL, it is told of ops that lack them. */
void capture_sites_add(struct trace *trace, struct warnings *warnings);
