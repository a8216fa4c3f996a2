/* Shaking: runs a program under delays until it behaves differently, and finds which delays did it.
 * doc/shake.md describes the procedure. */
#pragma once

#include "base/warnings.h"
#include "shake/attempt.h"
#include "shake/expectation.h"
#include "shake/holds.h"

struct shake_options {
    struct subject_program program; /* with no recorder yet; a timeout of 0 is chosen */
    uint32_t runs, baselines;
    uint64_t seed;
    struct rules *given; /* the only delays to try, or NULL; gets how often each was applied */
    bool no_pdl;         /* in every run with delays */
};

/* Failures among runs. */
struct rate {
    uint32_t failed, runs;
};

/* How a run differed. */
struct symptom {
    enum {
        SYMPTOM_NONE,
        SYMPTOM_HANG,
        SYMPTOM_STATUS,
        SYMPTOM_CHECK,
        SYMPTOM_OUTPUT
    } kind;
    int status, expected_status; /* of the program, or of the check */
    struct deviation deviation;
    char errors[sizeof((struct attempt *)0)->errors];
};

enum shake_verdict {
    SHAKE_STEADY,   /* no run differed */
    SHAKE_EXPOSED,  /* delays make it fail, or fail more often */
    SHAKE_UNSTEADY, /* it fails by itself, and no delays were found to matter */
};

struct shake {
    enum shake_verdict verdict;
    struct rate undisturbed, shaken; /* `shaken` counts the seeded runs up to the exposing one */
    /* With the delays that were found, if any: as they are, serialised, and without overlap. */
    struct rate reproduced, serial, no_pdl;
    struct symptom symptom;
    hold_array holds;  /* empty if the recorder's presence was enough, or the delays were given */
    bool needs_serial; /* it failed in every undisturbed run, and then in no serialised one */
    int expected_status;
    struct expectation expectation;
    struct trace *trace; /* of a run with no delays */
    struct terrain terrain;
};

/* Fills a zeroed SHAKE, which the caller frees either way. Tells its progress on stderr. Forks. */
int shake_program(struct shake *shake, const struct shake_options *options,
                  struct warnings *warnings, struct error *err);

void shake_free(struct shake *shake);
