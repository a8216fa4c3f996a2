/* The logic of a verification: what to poison, what to compare, and what the differences mean. It
 * needs no GPU.
 *
 * A byte counts as checked only if a wrong value there would fail the verification, and if it would
 * have been wrong had the steps not written it. So the bytes that ops overwrite are poisoned first.
 *
 * A nondeterministic op taints all that is computed from its results, which in a training step is
 * nearly everything. Where the capture has a checkpoint, the program's own bytes are therefore
 * substituted for such results. Those bytes are not checked, but what follows from them is. A
 * substitution would hide an op that ran too early, so that op's inputs are hashed instead. */
#pragma once

#include "model/graph/data_flow.h"
#include "model/whatif/verification.h"
#include "replay/plan/binding.h"

/* Bytes within one chunk of a region, that have one first toucher and one last writer. */
struct verify_range {
    int64_t offset; /* in the region */
    uint32_t size_bytes, region;
    uint32_t writer; /* NONE for the rest of a chunk that the program changed */
    uint32_t opener; /* the captured op that writes all of it before anything reads it, or NONE */
    bool overwritten, atomic; /* the writer writes all of it without reading; or updates it so */
};

/* What a range held after a run. */
struct finding {
    uint64_t hash;
    uint32_t differing_bytes, first; /* from the program's memory, if that was compared */
};

/* What a verification does on an op's stream, in this order. */
enum hook_kind {
    HOOK_POISON,
    HOOK_HASH_BEFORE,
    /* Here the op runs. */
    HOOK_SUBSTITUTE,
    HOOK_HASH_AFTER,
    HOOK_KINDS
};

struct verify_hook {
    uint64_t address; /* the program's */
    int64_t size_bytes;
    uint32_t captured_op;
    /* Of a hash, the slot that it is added to. Of a substitution, a captured op whose checkpoints
     * hold the bytes; where they do not, the program left them as they were. */
    uint32_t subject;
    uint8_t kind; /* enum hook_kind */
};

struct verify_state {
    const struct trace *trace;
    bool against_program;
    ARRAY(struct verify_range) ranges; /* each region's together, by offset */
    struct cells cells;
    bool *real; /* for each captured op, whether it runs; stand-ins' bytes are not poisoned */

    /* The plan of the next run. */
    uint8_t *flags;                  /* for each captured op */
    ARRAY(struct verify_hook) hooks; /* by captured op, then by kind */

    /* The rest is shared with the children. For each range: at the start (or if it ends so, before
     * its last writer), after a run on one stream, and after the schedule in question. */
    struct finding *initial, *serial, *scheduled;
    uint64_t *serial_inputs, *scheduled_inputs; /* for each captured op, a hash; 0 if it has none */
    bool *nondeterministic;                     /* for each captured op */
};

/* The slots for hashes: one for each range, and then those of each captured op's inputs and
 * outputs. */
static inline uint32_t verify_state_input_slot(const struct verify_state *state,
                                               uint32_t captured_op)
{
    return state->ranges.count + captured_op;
}

static inline uint32_t verify_state_output_slot(const struct verify_state *state,
                                                uint32_t captured_op)
{
    return verify_state_input_slot(state, state->trace->capture->captured_ops.count + captured_op);
}

/* The last slots have each range as it was just before its last writer. */
static inline uint32_t verify_state_prior_slot(const struct verify_state *state, uint32_t range)
{
    return verify_state_output_slot(state, state->trace->capture->captured_ops.count) + range;
}

static inline uint32_t verify_state_slot_count(const struct verify_state *state)
{
    return verify_state_prior_slot(state, state->ranges.count);
}

/* Fills a zeroed STATE for TRACE, whose capture has footprints, with all captured ops real that can
 * be. */
void verify_state_open(struct verify_state *state, const struct trace *trace, bool against_program);
void verify_state_close(struct verify_state *state);

/* Makes `real` say what BINDINGS, those of GRAPH, do. */
void verify_state_bind(struct verify_state *state, const struct graph *graph,
                       const struct binding *bindings);

/* Plans the hooks of a run of GRAPH. For NULL the run is on one stream, and also hashes what each
 * captured op writes. Takes a step for each cell of each access, as the next does. */
void verify_state_plan(struct verify_state *state, const struct graph *graph);

/* After runs on one stream with one plan: DIFFERS says for each slot whether they disagreed there.
 * Marks the captured ops that were the first to disagree as nondeterministic, and sets *REPLAN if
 * another plan would substitute more. The runs must then be made again. */
void verify_state_note_differences(struct verify_state *state, const bool *differs, bool *replan);

static inline uint64_t verify_range_address(const struct verify_state *state,
                                            const struct verify_range *range)
{
    return state->trace->capture->regions.items[range->region].address + (uint64_t)range->offset;
}

/* Whether RANGE is poisoned before the run. */
static inline bool verify_range_is_poisoned(const struct verify_state *state,
                                            const struct verify_range *range)
{
    return range->opener != NONE && state->real[range->opener];
}

/* Whether its writer leaves some of it elsewhere in GRAPH, which may be NULL. That memory is used
 * again, so a hook hashes it. */
bool verify_range_is_relocated(const struct verify_state *state, const struct verify_range *range,
                               const struct graph *graph);

/* Compares the findings of the planned run with the others. */
void verify_state_judge(struct verification *verification, const struct verify_state *state);
