/* Predicts settings with the simulator: applies each to the model, runs the result under every
 * variant of the assumptions, and turns those runs into speed-ups with bounds. */
#pragma once

#include "model/whatif/answer.h"

/* Predicts the baseline and each of COUNT settings, with bounds, on all cores. Fills a zeroed
 * ANSWER, which the caller frees either way. Without settings, the trace is the baseline's. */
int simulate_settings(struct answer *answer, const struct model *model,
                      const struct setting *settings, size_t count, bool want_trace,
                      struct warnings *warnings, struct error *err);

/* Fails if MODEL is of an excerpt that cannot answer for SETTING. O(n) in the whole trace. */
int setting_check_excerpt(const struct setting *setting, const struct model *model,
                          struct error *err);

/* Widens the bounds of ANSWER, which is for COUNT SETTINGS, to cover what MODEL's alternatives
 * predict. simulate_settings() has done so already. */
int alternatives_cover(struct answer *answer, const struct model *model,
                       const struct setting *settings, size_t count, struct error *err);
