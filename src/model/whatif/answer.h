/* What an engine says about some settings. Both engines fill the same structure. */
#pragma once

#include "model/sim/summary.h"
#include "model/whatif/change.h"
#include "model/whatif/verification.h"

struct outcome {
    struct summary summary;
    /* The baseline's span over this one, without idle time; and its bounds: the model's range in
     * a simulation. A replay widens a 95% confidence interval by what it modelled. */
    double speedup, speedup_low, speedup_high;
    /* The same for the steady steps alone, which set-up does not dilute: this one's steps_per_s
     * over the baseline's, so that added workers count. NAN without steady steps. */
    double step_speedup, step_speedup_low, step_speedup_high;
};

struct answer {
    const char *engine;  /* "simulate" or "replay" */
    const char *kernels; /* in a replay, "stand-in" or "real"; else NULL */
    const char *plan;    /* the path of one that the changed program ran with, or NULL */
    char gpu[128];       /* the GPU that ran, or that was modelled */
    uint32_t rounds;     /* timed rounds of each setting in a replay; else 0 */
    struct summary recorded;
    struct outcome baseline;
    ARRAY(struct outcome) changed; /* one for each setting */
    /* If they were asked for: the baseline's, and then one for each setting. */
    ARRAY(struct verification) verifications;
    struct trace *trace; /* the run of the last setting, if it was asked for */
};

/* Each fills OUTCOME from COUNT > 0 pairs of runs: BASELINE[i] and CHANGED[i] belong together. For
 * the baseline's own outcome, pass its runs as both.
 *
 * Variants are simulations under different assumptions. The first pair gives the figures, and the
 * extremes of all pairs the bounds.
 *
 * Rounds are measurements. Their means give the figures, and their scatter 95% intervals, which
 * have no limit for a single round. INTERVALS holds the steps of all of CHANGED, and gets sorted.
 *
 * Both widen the steady steps' bounds where few steps of several workers come in bursts.
 */
void outcome_of_variants(struct outcome *outcome, const struct summary *baseline,
                         const struct summary *changed, size_t count);
void outcome_of_rounds(struct outcome *outcome, const struct summary *baseline,
                       const struct summary *changed, size_t count, time_array *intervals);

/* The scatter between runs of a program, which neither engine sees. */
#define RUN_SCATTER 0.015

/* Widens the bounds of OUTCOME's times by the part TIME_MARGIN either way, and those of its
 * speed-ups by GAIN_MARGIN. */
void outcome_widen(struct outcome *outcome, double time_margin, double gain_margin);

/* Moves each bound of OUTCOME outwards by the factor by which that of OTHER is off its value. */
void outcome_widen_like(struct outcome *outcome, const struct outcome *other);

/* Some changes, such as --fuse, can only be bracketed. An engine then runs the list that the first
 * function returns: the fastest and the slowest estimate of each such setting, and then all COUNT
 * SETTINGS. The list borrows from them, so free it with array_free(). The second function widens
 * those settings' bounds to cover their extremes, and leaves one outcome for each of SETTINGS. */
setting_array settings_with_extremes(const struct setting *settings, size_t count);
void answer_fold_extremes(struct answer *answer, const struct setting *settings, size_t count);

/* Widens the bounds of ANSWER to cover those of OTHER, which is for the same settings. */
void answer_cover(struct answer *answer, const struct answer *other);

/* Accepts a zeroed or partly filled answer. */
void answer_free(struct answer *answer);
