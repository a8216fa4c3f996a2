/* What the stages of the race check share: the happens-before relation, the footprints, one
 * simulated run, and which commands of different steps match. */
#pragma once

#include "model/analysis/races/races.h"
#include "model/graph/step_match.h"
#include "model/graph/wait_removal.h"
#include "model/sim/run.h"

/* The numbers of a worker's first and last captured step. */
struct step_range {
    uint32_t first, last;
};

struct race_check {
    struct races *races;
    const struct model *model;
    const struct graph *graph;
    const struct trace *trace;
    const struct capture *capture;
    struct happens_before *order;
    struct footprint_table footprints;
    struct chain_footprints chains;
    struct run *run; /* simulated, as the program runs uncaptured */

    uint32_t *launches;    /* for each captured op, its command */
    uint32_t *captured_of; /* for each op, its index in the capture or NONE */
    /* For each step: it has captured ops, and was not only slowed by their capture. */
    bool *captured;
    uint32_t uncaptured_ops;           /* that those steps launched */
    struct step_range *captured_steps; /* for each thread; zeros if it has no captured step */
    /* For each command: its step; between steps, its thread's last; or NONE. */
    uint32_t *home_steps;
    /* For each captured op: its access to buffers that change from step to step. */
    uint8_t *moving_access;
    struct map moving_chains; /* has each chain and worker with such an op */
    bool *races_host;         /* for each captured op: an access of the host races with it */

    struct step_matcher matcher; /* of launches and waits, which are put by their step's number */
    uint32_t *positions;         /* for each command, or NONE */
};

/* Fills CHECK, which the caller frees either way. */
int race_check_init(struct race_check *check, struct races *races, const struct model *model,
                    struct error *err);
void race_check_free(struct race_check *check);

/* The number of COMMAND's home step; 0 if it has none. */
uint32_t step_number_of(const struct race_check *check, uint32_t command);

/* The captured steps of COMMAND's worker; zeros if it has none. */
struct step_range captured_steps_of(const struct race_check *check, uint32_t command);

/* The captured op that stands in the step of that number as CAPTURED does in its own, or NONE. */
uint32_t step_match_of(const struct race_check *check, uint32_t captured, uint32_t step);

/* Two launches, as commands. */
struct launch_pair {
    uint32_t first, second;
};
typedef ARRAY(struct launch_pair) launch_pair_array;

/* Appends the launches that stand as those of PAIR do, for each step that has them. */
void repeats_find(const struct race_check *check, struct launch_pair pair,
                  launch_pair_array *repeats);

/* The label of the innermost range around CALL, without its numbers. */
uint32_t range_label_of(const struct race_check *check, uint32_t call);

/* Simulates GRAPH, and gives the time that it adds to the pace: a step, or the span. */
int change_cost(const struct race_check *check, const struct graph *graph, int64_t *cost_ns,
                struct error *err);

/* Whether FIRST, of its worker's first captured step, conflicts with SECOND, of its worker's last,
 * as that was in an earlier step; or both use moving buffers, as in a ring of more buffers than the
 * capture has steps. Their buffers then take turns, and they may meet again beyond the capture. */
bool may_conflict_later(const struct race_check *check, uint32_t first, uint32_t second);

/* Replaces CANDIDATES with the ops that are concurrent with SECOND and issued before it: at least
 * those that conflict with it, or may do so later. */
void race_candidates_find(const struct race_check *check, uint32_t second, index_array *candidates);

/* Requires of REMOVAL, which has the recorded graph, all the order between ops that their data
 * needs. O(n log n) in the accesses, for each stream. */
void needed_order_require(const struct race_check *check, struct wait_removal *removal);

static inline const struct op *op_of(const struct race_check *check, uint32_t captured)
{
    return &check->trace->ops.items[check->capture->captured_ops.items[captured].op];
}

/* The simulated times of a captured op. */
static inline struct interval times_of(const struct race_check *check, uint32_t captured)
{
    return check->run->tasks[check->graph->commands.items[check->launches[captured]].operand];
}

static inline const struct call *call_of(const struct race_check *check, uint32_t captured)
{
    return &check->trace->calls.items[op_of(check, captured)->call];
}

static inline const struct command *launch_of(const struct race_check *check, uint32_t captured)
{
    return &check->graph->commands.items[check->launches[captured]];
}

static inline bool in_captured_step(const struct race_check *check, uint32_t command)
{
    uint32_t step = check->graph->commands.items[command].step;

    return step != NONE && check->captured[step];
}

/* The stages of races_find(), in their order. */
void races_detect(const struct race_check *check);
void unchecked_list(const struct race_check *check);
int race_delay(const struct race_check *check, struct race *race, struct error *err);
int race_cost(const struct race_check *check, struct race *race, struct error *err);
int needless_find(const struct race_check *check, struct error *err);

/* Adds to SETTING a delay before the recorded OP. */
int setting_add_delay(struct setting *setting, uint32_t op, int64_t delay_ns, struct error *err);

/* A number for COUNT > 1 FIELDS, which is below the count of NUMBERS, and the same for equal ones.
 */
uint32_t tuple_number(struct map *numbers, const uint32_t *fields, size_t count);
