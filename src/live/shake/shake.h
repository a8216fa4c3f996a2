/* Shaking: runs a program under delays until it behaves differently, and finds which delays did it.
 * doc/shake.md describes the procedure. */
#pragma once

#include "base/warnings.h"
#include "live/attempt.h"
#include "live/shake/delays.h"
#include "live/shake/expectation.h"

struct shake;

struct shake_options {
    struct program_under_test program; /* with no recorder yet; a timeout of 0 is chosen */
    uint32_t runs, baselines;
    uint64_t seed;
    struct rules *given; /* the only delays to try, or NULL; gets how often each was applied */
    bool no_pdl;         /* in every run with delays */
    /* For all the runs that follow the first proof of a failure. A negative one is chosen. */
    int64_t shrink_time_ns;
    /* Called once, with that proof, before those runs. SHAKE has a verdict and a symptom. */
    void (*on_failure)(const struct shake *shake);
};

/* Failures among runs. */
struct failure_rate {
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
    SHAKE_UNCLEAR,  /* no run failed, but that is no pass */
};

/* Why a verdict is unclear. With the last two, the symptom has the lines. */
enum shake_doubt {
    SHAKE_NO_DOUBT,
    SHAKE_ALL_IGNORED,    /* no line of the output could show a wrong result */
    SHAKE_DIFFERED_ONCE,  /* undisturbed output varied, and then never did so again */
    SHAKE_SERIAL_DIFFERS, /* the output is steady, and so is another with one op at a time */
};

struct shake {
    enum shake_verdict verdict;
    enum shake_doubt doubt;
    struct failure_rate undisturbed,
        shaken; /* `shaken` counts the seeded runs up to the exposing one */
    /* With the delays that were found, if any: as they are, serialised, and without overlap. */
    struct failure_rate reproduced, serial, no_pdl;
    struct symptom symptom;
    shake_delay_array
        delays;        /* empty if the recorder's presence was enough, or the delays were given */
    bool needs_serial; /* it failed in every undisturbed run, and then in no serialised one */
    /* Output that varies undisturbed is steady serialised, and is judged by the latter. */
    bool varies_with_order;
    bool out_of_time; /* the shrink time ended before all runs were made */
    int expected_status;
    struct expectation expectation;
    struct trace *trace; /* of a run with no delays */
    struct delay_sites sites;
    struct graph_branch held[GRAPH_BRANCH_LIMIT]; /* as in the latest run that failed */
};

static inline bool shake_failed(const struct shake *shake)
{
    return shake->verdict == SHAKE_EXPOSED || shake->verdict == SHAKE_UNSTEADY;
}

/* Fills a zeroed SHAKE, which the caller frees either way. Tells its progress on stderr. Forks. */
int shake_program(struct shake *shake, const struct shake_options *options,
                  struct warnings *warnings, struct error *err);

void shake_free(struct shake *shake);
