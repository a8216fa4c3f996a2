/* Checking that a capture's steps, under a changed schedule, leave the memory that they should.
 *
 * Each run starts from the captured memory. The first runs are on one stream in order of issue:
 * bytes that differ between them are nondeterministic, whatever the schedule.
 * replay/verify/verify_state.h says what becomes of those. */
#pragma once

#include "model/whatif/change.h"
#include "replay/verify/verify_state.h"

enum verify_reference {
    VERIFY_PROGRAM, /* the memory that the recorded program left */
    VERIFY_SERIAL,  /* what the runs on one stream leave */
};

/* Set the first three, and zero the rest. The model's trace needs a capture with footprints. */
struct verifier {
    const struct model *model;
    enum verify_reference reference;
    int32_t rank; /* run only this one, which is the captured one; -1 for all */
    /* The first check makes these, with the runs on one stream. */
    struct gpu_costs *costs;
    struct verify_state state;
};

/* Verifies SETTING, which is empty for the recorded schedule. A difference is no failure. It forks,
 * so call it with no other threads and before any use of CUDA. */
int verifier_check(struct verifier *verifier, struct verification *verification,
                   const struct setting *setting, struct warnings *warnings, struct error *err);
void verifier_close(struct verifier *verifier);

/* Fills a verification for each of COUNT settings, with a VERIFIER that has made no check. */
int verify_settings(struct verification *verifications, struct verifier verifier,
                    const struct setting *settings, size_t count, struct warnings *warnings,
                    struct error *err);
