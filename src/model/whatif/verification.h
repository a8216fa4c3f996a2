/* What came of comparing the memory after a replay of the captured steps with what it should be. */
#pragma once

#include "trace/capture/capture.h"

struct verification {
    /* What collectives wrote last. A replay delivers those bytes from the capture, so they are not
     * among the rest, though a difference there fails the verification. */
    int64_t received_bytes;
    int64_t written_bytes; /* by the captured steps, each counted once */
    /* Those of them that were compared, and would have differed had they not been written. */
    int64_t checked_bytes;
    /* Those left out because they depend on a stand-in, or on a kernel whose results vary. */
    int64_t stand_in_bytes, varying_bytes;
    uint32_t varying_op; /* the first such kernel, or NONE */
    /* Those of which the capture lacks the program's values, and those that the run left as they
     * were though they could not be poisoned. */
    int64_t unsaved_bytes, unchanged_bytes;

    /* Those that differ from the program's though no op is known to write them, and the first. */
    int64_t unexplained_bytes;
    uint64_t unexplained_address;

    int64_t differing_bytes; /* of those that were checked */
    uint32_t op;             /* the earliest to be the last writer of one of them, or NONE */
    uint64_t address;        /* the first of those */
    uint64_t buffer;         /* where the range begins that the op wrote there, and its size */
    int64_t buffer_bytes;
    bool serial_differs; /* so does a run on one stream: the schedule is not the cause */
    bool inputs_differ;  /* that op is nondeterministic or a collective, and was seen to read wrong
                            bytes */
    bool after_atomics;  /* that op, or one whose results it uses, makes atomic updates */
    bool faulted;        /* an op failed or hung, as on poison; then nothing else is known */
};

static inline bool verification_failed(const struct verification *verification)
{
    return verification->differing_bytes || verification->unexplained_bytes ||
           verification->faulted;
}

/* Whether some bytes were checked, and none is wrong. */
static inline bool verification_agrees(const struct verification *verification)
{
    return verification->checked_bytes && !verification->differing_bytes &&
           !verification->unexplained_bytes;
}

/* A verification that checked under half of the bytes has not passed. */
static inline bool verification_passed(const struct verification *verification)
{
    return verification_agrees(verification) &&
           2 * verification->checked_bytes >= verification->written_bytes;
}
