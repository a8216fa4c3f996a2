/* What the parts of the search for races share. Functions that take no error return -1 when out of
 * memory. */
#pragma once

#include "model/races.h"
#include "model/run.h"

/* The numbers of a worker's first and last captured step. */
struct stint {
    uint32_t first, last;
};

struct inquest {
    struct races *races;
    const struct model *model;
    const struct graph *graph;
    const struct trace *trace;
    const struct capture *capture;
    struct precedence *precedence;
    struct layout layout;
    struct run *run; /* simulated, as the program runs uncaptured */

    uint32_t *launches; /* for each deed, its command */
    uint32_t *deeds;    /* for each op, or NONE */
    bool *captured;     /* for each step: it has deeds, and was not only slowed by their capture */
    uint32_t foreign_ops; /* that those steps launched, and that have no deed */
    struct stint *stints; /* for each thread; zeros if it has no captured step */
    uint32_t *homes; /* for each command: its step; between steps, its thread's last; or NONE */
    uint8_t *moves;  /* for each deed: its access to buffers that change from step to step */

    /* Launches and waits have the same role if they stand at the same place in alike steps. */
    uint32_t *roles; /* for each command, or NONE */
    uint32_t role_count;
    struct map cast; /* (role, the step's number) to the command */
};

/* Fills a zeroed INQUEST, which the caller frees either way. */
int inquest_open(struct inquest *inquest, struct races *races, const struct model *model,
                 struct error *err);
void inquest_close(struct inquest *inquest);

/* The number of COMMAND's home step; 0 if it has none. */
uint32_t inquest_step(const struct inquest *inquest, uint32_t command);

/* Two launches, as commands. */
struct twins {
    uint32_t first, second;
};
typedef ARRAY(struct twins) twins_array;

/* Appends the launches that stand as those of PAIR do, for each step that has them. */
int inquest_twins(const struct inquest *inquest, struct twins pair, twins_array *twins);

/* The label of the innermost range around CALL, without its numbers. NONE when out of memory. */
uint32_t inquest_label(const struct inquest *inquest, uint32_t call);

/* Simulates GRAPH, and gives the time that it adds to the pace: a step, or the span. */
int inquest_cost(const struct inquest *inquest, const struct graph *graph, int64_t *cost_ns,
                 struct error *err);

/* Whether FIRST, of its worker's first captured step, conflicts with SECOND, of its worker's last,
 * as that was in an earlier step; or both have moves, as in a ring of more buffers than the
 * capture has steps. Their buffers then take turns, and they may meet again beyond the capture. */
bool inquest_may_meet_later(const struct inquest *inquest, uint32_t first, uint32_t second);

static inline const struct op *inquest_op(const struct inquest *inquest, uint32_t deed)
{
    return &inquest->trace->ops.items[inquest->capture->deeds.items[deed].op];
}

static inline const struct call *inquest_call(const struct inquest *inquest, uint32_t deed)
{
    return &inquest->trace->calls.items[inquest_op(inquest, deed)->call];
}

static inline const struct command *inquest_launch(const struct inquest *inquest, uint32_t deed)
{
    return &inquest->graph->commands.items[inquest->launches[deed]];
}

static inline bool inquest_captured(const struct inquest *inquest, uint32_t command)
{
    uint32_t step = inquest->graph->commands.items[command].step;

    return step != NONE && inquest->captured[step];
}

/* The parts of races_find(). */
int races_gather(const struct inquest *inquest);
int race_delay(const struct inquest *inquest, struct race *race, struct error *err);
int race_cost(const struct inquest *inquest, struct race *race, struct error *err);
int needless_find(const struct inquest *inquest, struct error *err);
int unchecked_list(const struct inquest *inquest);

/* A number for COUNT > 1 TRAITS, which is below the count of NUMBERS, and the same for equal ones.
 * NONE when out of memory. */
uint32_t traits_number(struct map *numbers, const uint32_t *traits, size_t count);
