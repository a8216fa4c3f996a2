/* The state of applying one setting to a graph, and the helpers that what-ifs share.
 *
 * Selectors name recorded ops, but a what-if works on tasks, which earlier what-ifs may have added,
 * joined or renumbered. So a what-if never indexes a selection by task. It asks command_matches(),
 * which goes through the map from ops to tasks that the rewrite keeps. */
#pragma once

#include "model/graph/select.h"
#include "model/whatif/spread/layout.h"

struct rewrite {
    const struct setting *setting;
    const struct model *model;
    const struct trace *trace;
    struct graph *graph;
    struct warnings *warnings;
    struct error *err;
    struct stream_layout *layout; /* to fill, or NULL */

    /* What the selector of the change being applied matches. */
    struct selection selection;
    uint32_t *matches; /* for each task, how many of the selected ops it runs; NULL without ops */

    uint32_t *op_tasks;    /* for each recorded op, the task that runs it; made on first use */
    uint32_t *merged_into; /* for each recorded stream, where it is now; NULL before a --merge */
};

#define WHATIF(kind, function, ...) int function(struct rewrite *, const struct change *);
#include "model/whatif/whatif.def"
#undef WHATIF

/* Resolves the selector of CHANGE into the rewrite's selection and matches. This has been done
 * before a what-if is called, unless its row says `applies_once`. O(n). */
int rewrite_select(struct rewrite *rewrite, const struct change *change, bool as_calls);

/* Counts the matches again, for a what-if that has narrowed the selection's ops. */
void rewrite_count_matches(struct rewrite *rewrite);

/* How many of the selected ops COMMAND launches. */
static inline uint32_t command_matches(const struct rewrite *rewrite, const struct command *command)
{
    assert(rewrite->matches);
    return command->kind == COMMAND_LAUNCH ? rewrite->matches[command->operand] : 0;
}

/* Removes each task whose entry in SURVIVORS is another task, which runs its ops from now on, and
 * renumbers the rest. No command may still launch a removed task. O(n). */
void rewrite_join_tasks(struct rewrite *rewrite, const uint32_t *survivors);

/* Frees what the rewrite allocated for itself, which does not include its graph. */
void rewrite_free(struct rewrite *rewrite);

/* Gives TASK another duration, unless that rounds to its own. Fails if it would last for years. */
int task_set_duration(struct rewrite *rewrite, struct task *task, double duration_ns);

/* The costs of the GPU that STREAM is on. */
const struct gpu_profile *rewrite_gpu(const struct rewrite *rewrite, uint32_t stream);

/* Gives the graph COMMANDS in place of its own, which are freed. */
void rewrite_replace_commands(struct rewrite *rewrite, const command_array *commands);

/* The host's time before a call that is added among the launches whose MARKS are not NONE. */
int64_t rewrite_call_gap_ns(const struct rewrite *rewrite, const uint32_t *marks);

/* A record or a wait that a what-if adds, as a call of BESIDE's thread after GAP_NS; or, if
 * IN_GRAPH, as an edge that costs the host nothing. */
struct command command_added(const struct rewrite *rewrite, const struct command *beside,
                             enum command_kind kind, uint32_t stream, uint32_t event,
                             int64_t gap_ns, bool in_graph);

/* The host's work, on BESIDE's thread, to make another stream the current one and later to go back.
 * That counts as four calls with GAP_NS before each: `with torch.cuda.stream(s)` looks up the
 * device and the current stream, and sets a stream twice. */
static inline struct command command_stream_switch(const struct command *beside, int64_t gap_ns)
{
    struct command work = command_implicit(beside, COMMAND_GAP, NONE, NONE);

    work.gap_ns = 4 * gap_ns;
    work.flags |= COMMAND_ADDED;
    return work;
}

/* Whether a graph launch is open after COMMAND, given whether one WAS before it. */
static inline bool command_leaves_graph_open(const struct command *command, bool was)
{
    return command->kind == COMMAND_GRAPH_BEGIN || (was && command->kind != COMMAND_GRAPH_END);
}

/* Whether COMMAND is a sync that the graph holds as host work, because the trace does not say what
 * it waited for. */
bool command_is_unbound_sync(const struct graph *graph, const struct command *command);

/* Whether COMMAND's call gives the GPU work or order that the trace lacks, on an unknown stream. */
bool command_hides_order(const struct graph *graph, const struct command *command);

/* The indexes 0 to COUNT - 1, for the caller to free. */
uint32_t *identity_new(uint32_t count);

/* Moves each command to its stream's target: OUTER's outside graph launches, and INNER's inside
 * them, where whatever joins the launch stream follows that to its target in OUTER.
 *
 * Commands keep their order. A record or a sync on a merged stream covers all that it did before
 * and more, so no dependency is lost. The array is an order in which everything could run one at a
 * time, so nothing can deadlock within a rank. */
void streams_move(struct rewrite *rewrite, const uint32_t *outer, const uint32_t *inner);

/* Restores the rule that a stream inside a graph launch serves one launch stream and nothing else,
 * by adding streams where two uses have come to share one. */
void inner_streams_separate(struct graph *graph);
