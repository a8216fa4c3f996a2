/* Vector clocks, carried along the dependency graph of the captured steps. The captured ops on one
 * stream form a chain, and a clock counts for each chain how many of its ops have ended.
 *
 * Each command has a row of clocks. The first is the work that the command follows on the GPU, its
 * own op included. The others are what its thread knows once it has been issued: what has ended,
 * and for each device, what has been issued and so would be covered by a sync. A row depends only
 * on earlier rows, so it can be computed again after a change. */
#pragma once

#include "model/graph/dependencies.h"
#include "trace/capture/capture.h"

struct clock_pass {
    const struct graph *graph;
    uint32_t *captured_of;            /* for each task, or NONE */
    uint32_t *chain_of, *position_of; /* for each captured op */
    uint32_t begin, end;              /* the commands that matter */
    struct dep_graph deps;            /* among those */
    size_t width, row_length;         /* of a clock and of a row */

    /* For each command, and set by the caller. */
    uint32_t **rows; /* borrowed */
    bool *dropped;   /* it is a wait, and counts as after command_drop() */
};

/* GRAPH's trace has a capture. The caller frees the result, and keeps GRAPH until then. */
struct clock_pass clock_pass_new(const struct graph *graph);
void clock_pass_free(struct clock_pass *pass);

/* Fills the ROW of command INDEX, which is no gap, from the rows that its edges come from and from
 * PREVIOUS. That is the row of its thread's previous such command, or NULL. */
void clock_pass_visit(const struct clock_pass *pass, uint32_t index, const uint32_t *previous,
                      uint32_t *row);

/* The captured op that command INDEX launches, or NONE. */
static inline uint32_t clock_pass_launched(const struct clock_pass *pass, uint32_t index)
{
    const struct command *command = &pass->graph->commands.items[index];

    return command->kind == COMMAND_LAUNCH ? pass->captured_of[command->operand] : NONE;
}
