/* An engine's answer for one setting, and for a sweep of several. */
#pragma once

#include <stdio.h>

#include "model/whatif/answer.h"

struct prediction {
    const struct model *model;
    const struct answer *answer;
    const struct setting *settings; /* one for each of the answer's changed outcomes */
    const struct warnings *warnings;
};

/* Row 0 is the baseline, and row i + 1 setting i. Gives a row's changes as options, for the caller
 * to free. */
static inline char *row_changes(const struct setting *settings, uint32_t row)
{
    return setting_text(row ? &settings[row - 1] : &(struct setting){0});
}

/* Whether ROW was put to verification and did not pass: bytes differ, or too few were checked. */
static inline bool row_is_unverified(const struct answer *answer, uint32_t row)
{
    return row < answer->verifications.count &&
           !verification_passed(&answer->verifications.items[row]);
}

static inline bool row_failed_verification(const struct answer *answer, uint32_t row)
{
    return row < answer->verifications.count &&
           verification_failed(&answer->verifications.items[row]);
}

/* Each fails only if a layout cannot be made; write errors stay on OUT. Warnings go into JSON
 * alone. */
typedef int prediction_printer(const struct prediction *prediction, FILE *out, struct error *err);

/* For the first setting. */
prediction_printer prediction_print, prediction_print_json;

/* For the baseline and all settings. */
prediction_printer sweep_print, sweep_print_json, sweep_print_csv;

/* Parts of the answer for one setting: what its CHANGES gain, in the steps and in the whole SOURCE,
 * which is "trace" or "run"; and a table of COUNT RUNS. */
void headline_print(const struct answer *answer, const char *changes, const char *source,
                    FILE *out);
void runs_print(const struct summary *const *runs, const char *const *names, uint32_t count,
                FILE *out);
