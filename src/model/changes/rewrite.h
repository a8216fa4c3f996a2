/* What the changes share. Each function rewrites the graph in place, or fills `err` and returns -1.
 * Until workers_apply(), task i is op i of the trace, so selections apply to tasks directly. */
#pragma once

#include "model/arrangement.h"
#include "model/select.h"

struct rewrite {
    const struct setting *setting;
    const struct model *model;
    const struct trace *trace;
    struct graph *graph;
    struct warnings *warnings;
    struct error *err;
    uint32_t *homes; /* for each recorded stream, the one it was merged into; NULL before a merge */
    struct arrangement *arrangement; /* to fill, or NULL */
};

enum worker_kind {
    WORKER_THREADS,
    WORKER_GIL_THREADS,
    WORKER_PROCESSES,
    WORKER_KINDS
};

/* A change's single value, in the field that its kind uses. */
struct value {
    int64_t number; /* a count, nanoseconds, a priority or an enum worker_kind */
    double factor;
};

/* Of a change that setting_add() accepted and that has no list. */
struct value change_value(const struct change *change);

/* The change's option, such as "--delay". */
const char *change_option(enum change_kind kind);

/* Fails if a value of SETTING is a list. */
int setting_check_single(const struct setting *setting, struct error *err);

/* Finds what CHANGE selects, as calls if AS_CALLS. Free SELECTION either way. */
int rewrite_select(struct selection *selection, const struct rewrite *rewrite,
                   const struct change *change, bool as_calls);

/* The costs of the GPU that STREAM is on. */
const struct gpu_profile *rewrite_gpu(const struct rewrite *rewrite, uint32_t stream);

/* Gives the graph COMMANDS in place of its own if RC is 0; else frees them and reports that memory
 * ran out. */
int rewrite_commit(struct rewrite *rewrite, command_array *commands, int rc);

/* The host's time before a call that is added among the launches whose MARKS are not NONE. */
int64_t rewrite_call_gap_ns(const struct rewrite *rewrite, const uint32_t *marks);

/* A record or a wait that a change adds, as a call of BESIDE's thread after GAP_NS; or, if
 * IN_GRAPH, as an edge that costs the host nothing. */
struct command command_added(const struct rewrite *rewrite, const struct command *beside,
                             enum command_kind kind, uint32_t stream, uint32_t event,
                             int64_t gap_ns, bool in_graph);

/* Whether a graph launch is open after COMMAND, given whether one WAS before it. */
static inline bool command_leaves_graph_open(const struct command *command, bool was)
{
    return command->kind == COMMAND_GRAPH_BEGIN || (was && command->kind != COMMAND_GRAPH_END);
}

/* Whether COMMAND launches one of the recorded OPS. */
static inline bool command_launches_one_of(const struct graph *graph, const struct command *command,
                                           const bool *ops)
{
    return command->kind == COMMAND_LAUNCH && command->subject < graph->trace->ops.count &&
           ops[command->subject];
}

/* Each applies CHANGE, or for those that act together, all of its kind in the setting. */
int scale_apply(struct rewrite *rewrite, const struct change *change);
int delay_apply(struct rewrite *rewrite, const struct change *change);
int pin_apply(struct rewrite *rewrite, const struct change *change);
int drop_sync_apply(struct rewrite *rewrite, const struct change *change);
int no_pdl_apply(struct rewrite *rewrite, const struct change *change);
int queues_apply(struct rewrite *rewrite, const struct change *change);
int priority_apply(struct rewrite *rewrite, const struct change *change);
int independent_apply(struct rewrite *rewrite, const struct change *change);
int merge_apply(struct rewrite *rewrite, const struct change *change);
int streams_apply(struct rewrite *rewrite, const struct change *change);
int capture_apply(struct rewrite *rewrite, const struct change *change);
int workers_apply(struct rewrite *rewrite, const struct change *change);

/* Frees the host from event queries that never held it up. Every setting gets this, with no CHANGE.
 */
int glances_apply(struct rewrite *rewrite, const struct change *change);

/* independent_apply(), checked against the footprints where there are any. */
int independent_prove(struct rewrite *rewrite, const struct change *change);

/* Spreads the captured steps, and those like them, over up to EXTRA new streams. */
int spread_apply(struct rewrite *rewrite, uint32_t extra);

/* Restores the rule that streams inside graph launches serve one launch stream and nothing else, by
 * giving them stand-ins. */
int inner_streams_separate(struct rewrite *rewrite);

/* Fails if the ranks' collectives wait for each other forever, and did not before the changes. */
int deadlock_check(const struct rewrite *rewrite);
