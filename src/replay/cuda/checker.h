/* The GPU's side of a verification, in a child process: it poisons memory, runs the planned
 * hooks around each op, hashes the results, and compares them with the program's.
 *
 * A run is checker_poison(), checker_launch() for each op, and checker_hash(). */
#pragma once

#include "gpu/cuda/loaded_capture.h"
#include "kernels/range_list.h"
#include "replay/verify/verify_state.h"

/* Set the first three, and zero the rest. */
struct checker {
    const struct verify_state *state;
    const struct loaded_capture *loaded;
    const struct graph *graph; /* whose relocations the loaded capture follows, or NULL */

    /* The ranges of each captured op's hooks of each kind, then those to poison, then those to
     * hash. */
    struct range_list list;
    uint32_t *firsts;         /* where each of those begins in the list, and where the last ends */
    uint64_t *hashes;         /* for each slot, of the latest run */
    struct map chunk_indexes; /* (blob, piece) to its place among the chunks of checkpoints */
    ARRAY(CUdeviceptr) chunk_addresses;
};

/* Puts the planned hooks on the GPU, with the program's bytes that they need. */
int checker_load(struct checker *checker, struct error *err);

/* Needs an idle GPU, and leaves it so. */
int checker_poison(const struct checker *checker, struct error *err);

/* As loaded_capture_launch(), with the captured op's hooks. */
int checker_launch(const struct checker *checker, uint32_t captured_op, CUstream stream,
                   struct launch_options options, struct error *err);

/* Waits for the GPU, and fills `hashes`. */
int checker_hash(struct checker *checker, struct error *err);

/* Starts FINDINGS, one for each range, from those hashes; and INPUTS too, unless it is NULL. */
void checker_note(const struct checker *checker, struct finding *findings, uint64_t *inputs);

/* Adds to FINDINGS how the memory differs from the program's. */
int checker_compare(const struct checker *checker, struct finding *findings, struct error *err);
