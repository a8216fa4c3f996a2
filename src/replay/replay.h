/* The replayer: runs graphs on a real GPU. */
#pragma once

#include "model/whatif/answer.h"

struct replay_options {
    int32_t rank;    /* replay only this rank; -1 for all */
    uint32_t rounds; /* timed rounds of each setting; 0 to choose */
    bool want_trace;
    bool stand_in, verify; /* as the options of these names ask */
    bool real; /* run the kernels of the trace's capture, for which room_is_free() holds */
};

/* Measures the baseline and each of COUNT settings, in alternating rounds after a warm-up. Fills a
 * zeroed ANSWER, which the caller frees either way. Fails with STATUS_MISSING when this machine has
 * too few GPUs. It forks, so call it with no other threads and before any use of CUDA. */
int replay_settings(struct answer *answer, const struct model *model,
                    const struct setting *settings, size_t count,
                    const struct replay_options *options, struct warnings *warnings,
                    struct error *err);
